"""Ways out in words: what each is, its steps, its cost and its command."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gpuenv.index.load import Index
from gpuenv.index.records import LIBRARIES, Build
from gpuenv.model.issue import Issue, Reason
from gpuenv.model.machine import Machine
from gpuenv.model.report import Alternative
from gpuenv.model.solution import Solution
from gpuenv.numbers import num, series
from gpuenv.reporting.names import fact_in_words
from gpuenv.reporting.wording import findings
from gpuenv.rules.bridge import runs_tensorflow1
from gpuenv.rules.case import Case
from gpuenv.rules.stack import judge, libraries_of
from gpuenv.rules.verdict import WayOut
from gpuenv.solver.arguments import to_args
from gpuenv.solver.attempts import Change, release_named
from gpuenv.solver.candidates import without_companions
from gpuenv.solver.pinned import stack_of
from gpuenv.solver.ways_out import ClusterPart, NewEnvironment, RepairedFile, WithRepository
from gpuenv.text import listed

# The solver's changes under their public names. A combination goes by its costliest.
_PUBLIC = {
    Change.BUILD: "build",
    Change.RISK: "build",
    Change.MINOR_COMPAT: "minor-compat",
    Change.PACKAGES: "python",
    Change.PYTHON: "python",
    Change.FORK: "fork",
    Change.FRAMEWORK: "framework",
    Change.REPAIR: "driver",
    Change.DRIVER: "driver",
    Change.OS: "os",
    Change.ONE_GPU: "gpu",
    Change.GPU: "gpu",
}
_COSTS = {
    Change.REPAIR: "Needs root.",
    Change.DRIVER: "Needs root.",
    Change.OS: "Needs administrator rights once. It uses your Windows driver.",
    Change.ONE_GPU: "Hide the other GPUs from it with CUDA_VISIBLE_DEVICES.",
    Change.GPU: "Needs another machine.",
    Change.PYTHON: "Your other packages need wheels for that Python.",
}
# The commonest risks in a few words, by their code.
_RISKS = {
    "arch-too-new": "Its CUDA is older than the GPU.",
    "jit": "Its first start can take many minutes.",
    "known-bad": "It has a known bug.",
    "minor-compat": "That usually works, but is not guaranteed.",
}
_RUNS_SETUP = "Installing the repository runs its setup code."
_LIBRARY_STEPS = ("cudatoolkit", "cudnn")


class _Step(NamedTuple):
    """One version that a way out changes."""

    name: str
    old: str
    new: str


def alternative(way: WayOut, *, brief: bool = False) -> Alternative:
    """Return a way out of any kind in words.

    With `brief`, a new environment's steps leave out what its summary says, and its risks are only
    named, since its command prints them in full.
    """
    if isinstance(way, NewEnvironment):
        return _new_environment(way, brief)
    if isinstance(way, RepairedFile):
        return _repaired_file(way)
    if isinstance(way, WithRepository):
        return _with_repository(way)
    if isinstance(way, ClusterPart):
        return _cluster_part(way)
    from gpuenv.reporting.plans import in_place

    return in_place(way, brief=brief)


def release_costs(old: Build | None, new: Build, case: Case) -> Iterator[str]:
    """Yield sentences on what a move to another release or to a fork means for the user's code.

    With no `old` build, the move starts from the release that the case asks for.
    """
    framework = case.index.frameworks[new.framework]
    before = old.release if old else release_named(case.manifest.wanted(new.framework))
    if framework.fork_of and (not old or old.framework != new.framework):
        yield (f"{framework.title} keeps the API. gpuenv has not tried it.")
    elif runs_tensorflow1(new, case):
        yield "Your TensorFlow 1 code runs unchanged, through a package that gpuenv adds."
    elif before and series(before) != series(new.release):
        low, high = sorted((num(before)[:2], num(new.release)[:2]))
        crossed = {at: text for at, text in framework.api_breaks.items() if low < num(at) <= high}
        if low == num(before)[:2]:
            yield from crossed.values() or ["Deprecated functions may have been removed."]
        else:
            yield "Features of later releases are missing."
            yield from (
                f"Code for {at} or later may not run, since the API changed there."
                for at in crossed
            )


def _new_environment(way: NewEnvironment, brief: bool) -> Alternative:
    """Return the solver's proposal in words."""
    changes = _changes_to_tell(way)
    summary = listed(_phrase(change, way) for change in changes)
    summary = summary[0].upper() + summary[1:]
    if way.if_coming_from:
        title = way.case.index.frameworks[way.if_coming_from[0].framework].title
        releases = dict.fromkeys(series(build.release) for build in way.if_coming_from)
        summary = f"If you have {title} {' to '.join(releases)}: {summary}"
    kind = _PUBLIC[changes[-1]]
    steps = [] if kind == "gpu" else list(_steps(way))
    if brief:
        steps = [step for step in steps if step.name in _LIBRARY_STEPS]
    return Alternative(
        change=kind,
        summary=summary,
        args=(*way.command, *to_args(way.flags, _machine_for_command(way)), *way.ending),
        status=way.status,
        steps=tuple(f"{step.name} {step.old} → {step.new}" for step in steps),
        cost=_cost(way, changes, brief),
    )


def _repaired_file(way: RepairedFile) -> Alternative:
    """Return in words the way out that has `solve` repair a project's file."""
    recipe = way.solved.recipe
    assert recipe
    pins = [pin.spec for pin in (*recipe.pip, *recipe.conda) if pin.role not in ("user", "python")]
    args = ("solve", *to_args(way.flags, way.solved.case.machine))
    return Alternative("build", f"Repair the file: {listed(pins)}", args, way.solved.status)


def _with_repository(way: WithRepository) -> Alternative:
    """Return in words the way out that installs a repository's own package."""
    args = (*way.command, *to_args(way.flags, way.machine), *way.ending)
    return Alternative("python", "Install the repository too", args, way.status, cost=_RUNS_SETUP)


def _cluster_part(way: ClusterPart) -> Alternative:
    """Return in words the stack for a part of a cluster, and how to select its nodes."""
    from gpuenv.machine.hostlist import summarize_node_names

    stack = stack_of(way.solved)
    assert stack
    pins = listed(f"{pin.name} {pin.version}" for pin in stack.frameworks)
    if stack.cuda and stack.cuda.version:
        pins += f" with CUDA {series(stack.cuda.version)}"
    return Alternative(
        change="gpu",
        summary=f"On {summarize_node_names(way.nodes)}: {pins}",
        args=("solve", *to_args(way.flags, way.machine)),
        status=way.solved.status,
        steps=(f"select these nodes with {way.selector}",) if way.selector else (),
        nodes=way.nodes,
        selector=way.selector,
    )


def _cost(way: NewEnvironment, changes: list[Change], brief: bool) -> str:
    """Return what a way out asks of the user, and what risks it leaves."""
    kind = _PUBLIC[changes[-1]]
    costs: list[str] = []
    if kind != "gpu":
        for old, new in _replaced_builds(way):
            costs += release_costs(old, new, way.case)
    costs += [_COSTS[change] for change in changes if change in _COSTS]
    for risk in findings(_main_risks(way)):
        costs.append(_RISKS.get(risk.code, risk.message) if brief else risk.message)
    if way.release_unknown and kind == "build" and way.status == "ok":
        costs = ["A new environment, perhaps with another release than yours."]
    if not costs:
        costs = ["A new environment; your code stays as it is."]
    if way.flags.with_repository and not way.case.manifest.with_repository:
        costs.append(_RUNS_SETUP)
    if way.machine_unknown:
        costs.append("Add --gpu and --driver, or it may not suit your machine.")
    return " ".join(dict.fromkeys(costs))


def _main_risks(way: NewEnvironment) -> list[Issue]:
    """Return the proposal's risks, with only the first of several that the driver's age causes."""
    risks = way.proposal.risks
    of_the_driver = [risk for risk in risks if risk.reason is Reason.MINOR_COMPAT]
    return [risk for risk in risks if risk not in of_the_driver[1:]]


def _machine_for_command(way: NewEnvironment) -> Machine:
    """Return the proposal's machine, without its glibc if that makes no difference."""
    proposal, index = way.proposal, way.case.index
    machine = proposal.machine
    if not machine.glibc or proposal.manifest.file:
        return machine
    if _does_glibc_limit(machine.glibc, proposal.solution, index):
        return machine
    plain = replace(machine, glibc=None)
    with_glibc = judge(proposal.solution, Case(proposal.manifest, machine, index))
    without_glibc = judge(proposal.solution, Case(proposal.manifest, plain, index))
    return plain if with_glibc == without_glibc else machine


def _does_glibc_limit(glibc: str, solution: Solution, index: Index) -> bool:
    """Return whether any library, or any build of the stack's frameworks, needs a newer glibc."""
    needs: set[str | None] = set()
    for chosen in solution.builds:
        needs.update(build.glibc for build in index.builds(chosen.framework))
    for name in LIBRARIES:
        needs.update(library.glibc for library in index.libraries(name))
    return any(num(need) > num(glibc) for need in needs if need)


def _changes_to_tell(way: NewEnvironment) -> list[Change]:
    """Return the proposal's changes, mildest first, without a change of build that is implied."""
    changes = set(way.proposal.changes)
    changes_series = any(
        old and series(old.release) != series(new.release) for old, new in _replaced_builds(way)
    )
    if changes & {Change.FORK, Change.FRAMEWORK} or (len(changes) > 1 and not any(_steps(way))):
        changes.discard(Change.BUILD)
    elif Change.BUILD in changes and changes_series:
        changes.remove(Change.BUILD)
        changes.add(Change.FRAMEWORK)
    return [change for change in Change if change in changes]


def _phrase(change: Change, way: NewEnvironment) -> str:
    """Return one change as a phrase in the imperative: "move to tensorflow 2.4.4"."""
    proposal, case = way.proposal, way.case
    if change is Change.GPU:
        return f"use a GPU of compute capability {_capabilities(way)}"
    builds = without_companions(proposal.solution.builds, case.index)
    present_builds = way.present.builds if way.present else ()
    kept = {(build.framework, build.release) for build in present_builds}
    moved = [build for build in builds if (build.framework, build.release) not in kept]
    stack = listed(map(fact_in_words, moved or builds))
    unpinned = [str(pin) for pin in case.manifest.packages if pin not in proposal.manifest.packages]
    libraries = libraries_of(builds[0], proposal.solution, case)
    toolkits = [fact_in_words(library) for library in libraries if library.name == "cuda"]
    gpus = listed(map(fact_in_words, proposal.machine.gpus))
    return {
        Change.BUILD: " with ".join([f"use {stack}", *toolkits]),
        Change.RISK: "accept the risk, without --strict",
        Change.MINOR_COMPAT: "allow a CUDA that is slightly newer than the driver",
        Change.PACKAGES: f"remove the pin {listed(unpinned)}",
        Change.PYTHON: f"use Python {proposal.solution.python}",
        Change.FORK: f"switch to the fork {stack}",
        Change.FRAMEWORK: f"move to {stack}",
        Change.REPAIR: "get the driver working",
        Change.DRIVER: f"install driver {proposal.machine.driver}",
        Change.OS: "run it under WSL2",
        Change.ONE_GPU: f"make an environment for {gpus} alone: {stack}",
    }[change]


def _capabilities(way: NewEnvironment) -> str:
    """Return the capabilities that would do, with an example GPU for the first and the last."""
    known = [gpu for gpu in way.case.index.capabilities if gpu.cc in way.proposal.capabilities]
    words = [gpu.cc for gpu in known]
    for end in (0, -1):
        words[end] = f"{known[end].cc} ({known[end].example})"
    return listed(words, "or")


def _replaced_builds(way: NewEnvironment) -> Iterator[tuple[Build | None, Build]]:
    """Yield (old, new) for each framework of the proposal; old is None if it replaces nothing."""
    before = way.present or Solution((), None)
    for new in without_companions(way.proposal.solution.builds, way.case.index):
        original = way.case.index.frameworks[new.framework].fork_of
        yield before.build_of(new.framework) or before.build_of(original), new


def _steps(way: NewEnvironment) -> Iterator[_Step]:
    """Yield each version that changes."""
    proposal, present, case = way.proposal, way.present, way.case
    # Unless the user has or names a build, the present one is only our nearest miss.
    is_users_build = case.given or Change.BUILD in proposal.changes
    before = {"python": case.manifest.python or ""}
    for old, new in _replaced_builds(way):
        if old is None or not present or (old.release == new.release and not is_users_build):
            continue
        if old.package != new.package:
            yield _Step(old.package, series(old.release), f"{new.package} {_label(new, old)}")
        elif old.version != new.version:
            yield _Step(old.package, _label(old, new), _label(new, old))
        before = {**_library_series(present, case), **before}
    before.update(driver=case.machine.driver or "", os=case.machine.os)
    after = _library_series(proposal.solution, case)
    after["python"] = proposal.solution.python or ""
    after.update(driver=proposal.machine.driver or "", os=proposal.machine.os)
    for name, old_value in before.items():
        if old_value and after.get(name, old_value) not in (old_value, ""):
            yield _Step(name, old_value, after[name])


def _label(build: Build, other: Build) -> str:
    """Return a build's series, or its whole version if the series does not tell it from `other`."""
    is_same_series = series(build.release) == series(other.release)
    return build.version if is_same_series or "+nv" in build.version else series(build.release)


def _library_series(solution: Solution, case: Case) -> dict[str, str]:
    """Return the series of the toolkit and cuDNN that a stack's first build loads."""
    build = solution.builds[0]
    loaded = {library.name: library.version for library in libraries_of(build, solution, case)}
    return {
        "cudatoolkit": series(loaded.get("cuda") or build.version_of("cuda") or ""),
        "cudnn": series(loaded.get("cudnn") or build.version_of("cudnn") or ""),
    }
