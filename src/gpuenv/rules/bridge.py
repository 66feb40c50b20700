"""When old code needs the bridge, and which of its names the bridge then supplies."""

from collections.abc import Iterator, Mapping
from datetime import date

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from gpuenv import bridge
from gpuenv.errors import InputError
from gpuenv.index.absent_names import absence, measured_series
from gpuenv.index.load import Index, per_index
from gpuenv.index.ranges import within
from gpuenv.index.records import ApiName, Build, LastReleases
from gpuenv.model.issue import NOTE, WARNING, Issue, Reason, issue
from gpuenv.model.manifest import Manifest
from gpuenv.model.recipe import Recipe
from gpuenv.model.requirement import ANY, are_disjoint, parse
from gpuenv.model.solution import Solution
from gpuenv.model.use import Need, Use, Uses
from gpuenv.numbers import num
from gpuenv.rules.case import Case
from gpuenv.rules.idioms import outdated

# The share of its uses of TensorFlow that shows a project to be for TensorFlow 1, where none of
# them is sure to run. A TensorFlow 2 project may have an old script left over.
_TELLING_SHARE = 0.2


def is_allowed(case: Case) -> bool:
    """Return whether gpuenv may add the bridge: it chooses the stack, and is not told not to."""
    return not case.given and bridge.NAME not in case.manifest.without


def requested_mode(manifest: Manifest) -> str:
    """Return the mode that a request names, as in `gpuenv-bridge[tensorflow1]`, or "" if none."""
    modes: set[str] = set()
    for package in manifest.packages:
        if package.name == bridge.NAME:
            modes.update(package.extras or [bridge.ALIASES])
    if unknown := modes - {*bridge.MODES}:
        raise InputError(
            f"{bridge.NAME} has no [{min(unknown)}]: use [{bridge.TENSORFLOW1}], [{bridge.TORCH1}]"
            " or none"
        )
    return max(modes, key=bridge.MODES.index, default="")


def runs_tensorflow1(build: Build, case: Case) -> bool:
    """Return whether the bridge will make this build stand in for TensorFlow 1."""
    is_possible = build.framework == "tensorflow" and within(build.release, bridge.TENSORFLOWS)
    if not (is_possible and is_allowed(case)):
        return False
    manifest = case.manifest
    if requested_mode(manifest) == bridge.TENSORFLOW1 or runs_old_keras(build, case):
        return True
    old, new = _by_generation(case.index, manifest.uses)
    if any(use.need <= Need.IN_PROGRAM for use in old):
        return True
    uses = manifest.uses.of("tensorflow")
    # Under TensorFlow 1.14, code could have the names of compat.v1 and never turn eager mode off.
    ran_on_1 = num(manifest.uses.ran_on.get("tensorflow", "2"))[0] < 2
    if ran_on_1 and not new and any(".compat.v1." in use.dotted for use in uses):
        return True
    return not new and len(old) > _TELLING_SHARE * len(uses)


def runs_old_keras(build: Build, case: Case) -> bool:
    """Return whether the bridge will run Keras from before 2.4, itself, on this build."""
    is_bridged = build.framework == "tensorflow" and within(build.release, bridge.TENSORFLOWS)
    return is_bridged and _wants_old_keras(case) and _has_room_for_old_keras(build.release, case)


def check_old_keras(build: Build, case: Case) -> Iterator[Issue]:
    """Yield a warning if code for an old Keras gets a TensorFlow that must have a later one."""
    is_bridged = build.framework == "tensorflow" and within(build.release, bridge.TENSORFLOWS)
    is_in_between = is_bridged and not _has_room_for_old_keras(build.release, case)
    if is_in_between and case.manifest.uses.of("keras") and _wants_old_keras(case):
        yield issue("api-break", WARNING, Reason.KERAS_UNBRIDGED, subject=build)


def _wants_old_keras(case: Case) -> bool:
    """Return whether the code is for Keras from before 2.4, and the bridge may be added."""
    manifest, asked = case.manifest, versions_asked("keras", case)
    if not is_allowed(case) or _by_generation(case.index, manifest.uses)[1]:
        return False
    if is_old_keras(asked):
        return True
    names_keras = any(package.name == "keras" for package in case.packages())
    was_newest = bool(manifest.era and manifest.era.day < date.fromisoformat(bridge.NEW_KERAS_DAY))
    is_admitted = not are_disjoint(asked, SpecifierSet(f"<{bridge.NEW_KERAS}"))
    return names_keras and was_newest and is_admitted


def versions_asked(name: str, case: Case) -> SpecifierSet:
    """Return the versions of a package that a flag asks for, or else that the project did.

    A project's Keras that cannot be installed beside TensorFlow 2 becomes the last of its series.
    """
    packages = [package for package in case.packages() if package.name == name]
    is_projects = all(package.origin for package in packages)
    if case.manifest.file and is_projects:
        packages += (pin for pin in case.manifest.file.followers if pin.name == name)
    allowed = ANY
    for package in packages:
        allowed &= package.specifier
    clashes = name == "keras" and allowed.is_subset(SpecifierSet(bridge.CLASHING_KERAS))
    if is_projects and clashes:
        return SpecifierSet(bridge.KERAS_INSTEAD)
    return allowed


def displaced_in(versions: Mapping[str, Version], index: Index) -> set[tuple[str, str]]:
    """Return the requirements that an environment with these packages leaves unmet on purpose.

    Each is a framework's package with the name of what it requires, such as keras-nightly.
    """
    displaced: set[tuple[str, str]] = set()
    for remedy in index.quirks:
        wanted = parse(remedy.instead) if remedy.instead else None
        if (
            not wanted
            or wanted.name not in versions
            or versions[wanted.name] not in wanted.specifier
        ):
            continue
        for package in index.frameworks[remedy.frameworks[0]].distributions & versions.keys():
            release = versions[package].base_version
            holds = within(release, remedy.when.get("release", ""))
            if "bridge" in remedy.when:
                holds = bridge.NAME in versions and within(release, bridge.TENSORFLOWS)
            if holds:
                displaced.update((package, name) for name in remedy.displaces)
    return displaced


def _has_room_for_old_keras(release: str, case: Case) -> bool:
    """Return whether the code can do without the `keras` that a TensorFlow requires."""
    if not within(release, bridge.TENSORFLOWS_ON_KERAS):
        return True
    for use in case.manifest.uses.of("tensorflow"):
        part = use.dotted.removeprefix("tensorflow.").removeprefix("compat.v1.")
        if use.need <= Need.IN_BRANCH and part.startswith(bridge.PARTS_ON_KERAS):
            return False
    return True


def is_old_keras(allowed: SpecifierSet) -> bool:
    """Return whether a requirement on Keras allows only releases made for TensorFlow 1."""
    return are_disjoint(allowed, SpecifierSet(f">={bridge.NEW_KERAS}"))


@per_index
def _by_generation(index: Index, uses: Uses) -> tuple[list[Use], list[Use]]:
    """Return the unguarded uses that only TensorFlow 1 has, and those that only 2 has."""
    old, new = [], []
    listed: set[str] = set()  # such as tf.summary, which TensorFlow 2 takes from another package
    for row in index.table(ApiName, "api_names"):
        if row.framework == "tensorflow" and row.releases == "<2":
            listed.update(row.names)
    for use in uses.of("tensorflow"):
        if use.need is Need.GUARDED:
            continue
        in_1, in_2 = (_has(index, release, use) for release in ("1.15", "2.1"))
        is_known_in_1 = in_1 or use.dotted.startswith("tensorflow.contrib")
        if (is_known_in_1 and not in_2) or use.dotted in listed:
            old.append(use)
        elif not is_known_in_1 and _has(index, "2.15", use):
            new.append(use)
    return old, new


def _has(index: Index, release: str, use: Use) -> bool:
    """Return whether a release may have a use's name and all of its keywords."""
    return not any(absence(index, release, use.dotted, word) for word in ("", *use.keywords))


def supplies(build: Build, release: str, dotted: str, keyword: str | None, case: Case) -> bool:
    """Return whether the bridge, beside a build, makes a name or a keyword of it work.

    `release` is that of the name's own package, which may be one that the build requires.
    """
    from gpuenv.bridge.gpuenv_bridge import table

    module, _, rest = dotted.partition(".")
    if module == "keras":
        return runs_old_keras(build, case)
    if not is_allowed(case) or (module == "tensorflow" and not runs_tensorflow1(build, case)):
        return False
    known = table.load(module, release)
    if keyword in known.keywords.get(dotted, ()):
        return True
    if entry := known.entry_for(dotted):
        return not entry.refused
    if dotted in known.modules and not keyword:
        return True
    if module != "tensorflow" or rest.startswith(("contrib", "examples", "python.")):
        return False
    # compat.v1 has all of 1.15 but the few names that the table refuses.
    return not any(absence(case.index, "1.15", dotted, word) for word in ("", keyword or ""))


def mode_for(solution: Solution, case: Case) -> str:
    """Return the mode in which a stack needs the bridge, or "" if it needs none."""
    if not is_allowed(case) or not solution.python or solution.python.startswith("2."):
        return ""
    if any(runs_tensorflow1(build, case) for build in solution.builds):
        return bridge.TENSORFLOW1
    if _has_tensorflow1_aside(solution, case):
        return bridge.TENSORFLOW1
    modes = {idiom.bridge for idiom, _ in outdated(solution, case)}
    modes.add(requested_mode(case.manifest))
    if _is_torch1_moved(solution, case):
        modes.add(bridge.TORCH1)
    if aliased(solution, case) or _has_older_packages(solution, case):
        modes.add(bridge.ALIASES)
    return max(modes.intersection(bridge.MODES), key=bridge.MODES.index, default="")


def _has_tensorflow1_aside(solution: Solution, case: Case) -> bool:
    """Return whether code for another framework also uses TensorFlow 1, as for its logs.

    Where the stack's Python is too new for TensorFlow 1, the code will be given TensorFlow 2.
    """
    if solution.build_of("tensorflow") or num(solution.python or "0") < num(bridge.PYTHON_PAST_TF1):
        return False
    old, new = _by_generation(case.index, case.manifest.uses)
    return not new and any(use.need <= Need.IN_BRANCH for use in old)


def _is_torch1_moved(solution: Solution, case: Case) -> bool:
    """Return whether code for torch 1 or older gets a later series than its authors had.

    Much of what torch has stopped accepting depends on values, so no pattern can find it.
    """
    build, manifest = solution.build_of("torch"), case.manifest
    if not (build and manifest.uses.of("torch")):
        return False
    if theirs := manifest.uses.ran_on.get("torch"):
        return num(theirs) < num(bridge.NEW_TORCH) and num(theirs)[:2] < num(build.release)[:2]
    era = manifest.era
    return bool(era and era.day.isoformat() < bridge.NEW_TORCH_DAY and not era.includes(build.date))


def _has_older_packages(solution: Solution, case: Case) -> bool:
    """Return whether a move of the framework has put old packages on a Python that breaks them."""
    era, day = case.manifest.era, bridge.PYTHON_FOR_ALIASES_DAY
    if not (era and era.day.isoformat() < day and case.manifest.uses and solution.python):
        return False
    is_moved = any(build.date and build.date > day for build in solution.builds)
    return is_moved and num(solution.python) >= num(bridge.PYTHON_FOR_ALIASES)


def aliased(solution: Solution, case: Case) -> list[Use]:
    """Return the uses of removed names of torch, torchvision and NumPy that the bridge supplies."""
    if not case.manifest.uses:
        return []
    from gpuenv.bridge.gpuenv_bridge import table

    releases = {"numpy": _newest_numpy(solution, case)}
    for build in solution.builds:
        releases[case.index.frameworks[build.framework].module] = build.release
    releases.pop("tensorflow", None)
    found = []
    for module, release in releases.items():
        for use in case.manifest.uses.of(module) if release else ():
            renamed = table.load(module, release).keywords.get(use.dotted, {})
            if renamed.keys() & use.keywords and use.need is not Need.GUARDED:
                found.append(use)
            entry = table.load(module, release).entry_for(use.dotted)
            if not entry or entry.refused or use.need is Need.GUARDED:
                continue
            if entry.replaces:  # only a call shows the function torch.fft from the module
                is_gone = bool(use.attribute) and use.dotted in table.load(module, release).entries
            else:
                is_measured = measured_series(case.index, module)
                is_gone = not is_measured or bool(absence(case.index, release, use.dotted))
            if is_gone:
                found.append(use)
    return found


def _newest_numpy(solution: Solution, case: Case) -> str:
    """Return the newest series of NumPy that the request and the stack's Python allow, or ""."""
    allowed = ANY
    for package in case.packages(solution.python):
        if package.name == "numpy":
            allowed &= package.specifier
    for known in case.index.table(LastReleases, "last_releases"):
        if known.name == "numpy" and solution.python and solution.python in known.last:
            allowed &= f"<={known.last[solution.python]}"
    for series in reversed(measured_series(case.index, "numpy")):
        if not are_disjoint(allowed, SpecifierSet(f"=={series}.*")):
            return series
    return ""


def about_bridge(solution: Solution, recipe: Recipe, case: Case) -> Iterator[Issue]:
    """Yield a note that says why a stack has the bridge, if it does."""
    if not recipe.bridge:
        return
    moved = [build for build in solution.builds if runs_tensorflow1(build, case)]
    if moved:
        keras = recipe.instead if runs_old_keras(moved[0], case) else ""
        yield issue("bridge", NOTE, Reason.BRIDGED_TENSORFLOW, subject=moved[0], keras=keras)
    else:
        places: dict[str, str] = {}
        for use in aliased(solution, case):
            places.setdefault(use.dotted, use.where)
        for idiom, sightings in outdated(solution, case):
            if idiom.bridge:
                places.setdefault(idiom.what, sightings[0].where)
        yield issue("bridge", NOTE, Reason.BRIDGED_NAMES, places=places)
