"""Which framework a repository computes with, and which of its releases."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from gpuenv.formats.entry import Entry, Kind
from gpuenv.index.load import Index
from gpuenv.index.records import ApiName, Build, Framework
from gpuenv.model.requirement import ANY, admits, are_disjoint
from gpuenv.numbers import num, series
from gpuenv.projects.lines import framework_of
from gpuenv.projects.repository.code import Mention
from gpuenv.projects.repository.declared import Declared

# What a program that computes with another framework still takes from this one.
_SERVICES = re.compile(
    r"tensorflow(\.compat\.v[12])?\.(io|data|summary|gfile|config|logging|flags|app|image|errors"
    r"|core|python_io|contrib\.training|train\.(Example|Feature|\w+List))|torch\.utils\."
)
_BUILT_ON = {
    "tensorflow": ("keras", "tflearn", "tensorlayer", "tensorpack", "tf_slim", "bert4keras"),
    "torch": ("torchvision", "pytorch_lightning", "lightning", "fastai", "timm", "mmcv", "mmdet"),
    "jax": ("flax", "haiku", "optax", "equinox"),
    "paddle": ("paddlenlp", "paddleocr", "paddlehub"),
}
_SHARE_OF_A_SECOND = 0.4  # of the first framework's weight, for both to need the GPU
_FLOOR_IS_RECENT = timedelta(days=730)


class Releases(NamedTuple):
    allowed: SpecifierSet
    tested: Entry | None  # what the authors ran, if that is known and no file pins it
    reasons: list[str]
    where: str


def weights(mentions: Sequence[Mention], index: Index) -> Counter[str]:
    """For each framework, how much the code computes with it."""
    modules = {one.module: one.name for one in index.main_frameworks.values() if one.packages}
    modules |= {module: name for name, users in _BUILT_ON.items() for module in users}
    found: Counter[str] = Counter()
    for mention in mentions:
        if name := modules.get(mention.top):
            is_slight = mention.is_aside or _SERVICES.match(mention.name.dotted)
            found[name] += 1 if is_slight else 50
    return found


def computing(weights: Counter[str], declared: Declared, index: Index) -> list[Framework]:
    """Those that need the GPU, the foremost first. Without any in the code, the files decide."""
    named = {}
    for entry in declared.entries:
        if framework := main_framework(entry, index):
            named[framework.name] = entry.name
    if not weights:
        hinted = (main_framework(one, index) for one in (*declared.elsewhere, *declared.told))
        return [index.frameworks[name] for name in named] or list(filter(None, hinted))[:1]
    (first, most), *others = weights.most_common()
    names = [first]
    for name, weight in others:
        asks_for_gpu = named.get(name, "").endswith("-gpu") and name == "onnxruntime"
        if asks_for_gpu or (name in named and weight >= most * _SHARE_OF_A_SECOND):
            names.append(name)
    return [index.frameworks[name] for name in names]


def main_framework(entry: Entry, index: Index) -> Framework | None:
    """The framework that a line installs, which for a fork is the original."""
    framework = framework_of(entry, index) if entry.kind is not Kind.CONSTRAINT else None
    if not framework or framework.name not in index.main_frameworks:
        return None
    return index.frameworks[framework.fork_of or framework.name]


def releases_of(
    framework: Framework,
    declared: Declared,
    mentions: Sequence[Mention],
    worked_on: str | None,
    index: Index,
) -> Releases:
    """A dependency file's range holds. The code's API narrows it, and then what else is said."""

    def its_own(entries: Sequence[Entry]) -> list[Entry]:
        named = (entry for entry in entries if entry.name != "jaxlib" and entry.specifier)
        return [entry for entry in named if main_framework(entry, index) == framework]

    builds = index.builds(framework.name)
    own = its_own(declared.entries)[-1:]
    allowed = _without_prereleases(own[0].specifier) if own else ANY
    reasons = [f"{entry.where} has {entry.text}" for entry in own]
    if is_one_series(allowed):
        return Releases(allowed, None, reasons, own[0].where)
    places = [entry.where for entry in own]
    for releases, mention in _apis(framework, mentions, index):
        if not are_disjoint(allowed, releases) and not _is_within(allowed, releases):
            allowed &= releases
            reasons.append(f"{mention.where} uses {mention.name.dotted}, which needs {releases}")
            places.append(mention.where)
    hints = its_own([*declared.elsewhere, *declared.told]) or its_own(declared.remote)
    tested = None
    for hint in hints:
        said = _without_prereleases(hint.specifier)
        if not _admitted(allowed & said, builds) or _is_within(allowed, said):
            continue
        if is_one_series(said):
            tested = _series_entry(hint, _admitted(allowed & said, builds)[0], framework)
            allowed &= _from_series_on(_admitted(allowed & said, builds)[0], framework)
        else:
            allowed &= said
        reasons.append(f"{hint.where} has {hint.text}")
        places.append(hint.where)
        if tested:
            break
    where = places[0] if places else ""
    if not tested and (floor := _recent_floor(allowed, builds, worked_on)):
        tested = _series_entry(Entry(Kind.PIP, where=where), floor, framework)
    return Releases(_simplest(allowed), tested, reasons, where)


def day_of(releases: SpecifierSet, framework: Framework, index: Index, *, last: bool) -> str | None:
    """When the first or the last series in a range came out. An open end has no day."""
    is_open = not are_disjoint(releases, SpecifierSet(">=999" if last else "<0.0.1"))
    admitted = _admitted(releases, index.builds(framework.name))
    if is_open or not admitted:
        return None
    wanted = series(admitted[0 if last else -1].release)
    return min((b.date for b in admitted if b.date and series(b.release) == wanted), default=None)


def _apis(
    framework: Framework, mentions: Sequence[Mention], index: Index
) -> Iterator[tuple[SpecifierSet, Mention]]:
    """The ranges that the code's names need. Those that most files need come first."""
    rows = (row for row in index.table(ApiName, "api_names") if row.framework == framework.name)
    ranges = {name: row.releases for row in rows for name in row.names}
    found: dict[str, list[Mention]] = {}
    for mention in mentions:
        if mention.top == framework.module and not (mention.is_aside or mention.name.in_branch):
            parts = mention.name.dotted.split(".")
            for length in range(2, len(parts) + 1):
                if releases := ranges.get(".".join(parts[:length])):
                    found.setdefault(releases, []).append(mention)
    for releases in sorted(found, key=lambda one: -len({use.file for use in found[one]})):
        yield SpecifierSet(releases), found[releases][0]


def _admitted(releases: SpecifierSet, builds: Sequence[Build]) -> list[Build]:
    return [build for build in builds if admits(releases, build.release)]


def _is_within(inner: SpecifierSet, outer: SpecifierSet) -> bool:
    return (inner & outer).to_range() == inner.to_range()


def is_one_series(releases: SpecifierSet) -> bool:
    return any(c.operator in ("==", "===") and re.match(r"\d+\.\d", c.version) for c in releases)


def _without_prereleases(releases: SpecifierSet) -> SpecifierSet:
    """A release candidate is often withdrawn, and its release then stands for it."""
    for clause in releases:
        try:
            if clause.operator == "==" and Version(clause.version).is_prerelease:
                return SpecifierSet(f"=={Version(clause.version).base_version}")
        except InvalidVersion:
            continue
    return releases


def _series_entry(hint: Entry, build: Build, framework: Framework) -> Entry:
    """JAX changes its API from one release to the next, where the others do so between series."""
    versions = (
        f"=={build.release}" if num(build.release)[0] == 0 else f"=={series(build.release)}.*"
    )
    return Entry(Kind.PIP, framework.packages[0], where=hint.where).limited_to(versions)


def _from_series_on(build: Build, framework: Framework) -> SpecifierSet:
    """The releases to which a GPU may move it: the later ones with the same API."""
    following = f"{num(build.release)[0] + 1}.0"
    ceiling = f",<{following}" if following in framework.api_breaks else ""
    return SpecifierSet(f">={series(build.release)}{ceiling}")


def _recent_floor(allowed: SpecifierSet, builds: Sequence[Build], day: str | None) -> Build | None:
    """Code for an API that has since ended was written on the oldest release that it names."""
    admitted = _admitted(allowed, builds)
    is_closed = all(are_disjoint(allowed, SpecifierSet(end)) for end in ("<0.0.1", ">=999"))
    if not is_closed or not admitted or not admitted[-1].date:
        return None
    is_recent = not day or day <= str(date.fromisoformat(admitted[-1].date) + _FLOOR_IS_RECENT)
    return admitted[-1] if is_recent else None


def _simplest(releases: SpecifierSet) -> SpecifierSet:
    clauses = sorted(map(str, releases), key=len, reverse=True)
    for clause in list(clauses):
        rest = [other for other in clauses if other != clause]
        if _is_within(SpecifierSet(",".join(rest)), SpecifierSet(clause)):
            clauses = rest
    return SpecifierSet(",".join(clauses))
