"""The releases of a package that stand for all, and the range of them that has a set of names."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from gpuenv.errors import InputError
from gpuenv.python_api.api import Api
from gpuenv.python_api.catalog import Catalog
from gpuenv.python_api.search import first_passing
from gpuenv.tools.releases import Release

_FIRST_DAY = date(2018, 1, 1)
# From a day on, the least days between the releases that are read: across series, and within one.
_STEPS = ((date(2024, 1, 1), 20, 60), (date(2021, 1, 1), 45, 100), (_FIRST_DAY, 150, 200))
_RECENT = timedelta(days=900)
_LONG_LIVED = timedelta(days=600)


class Name(NamedTuple):
    """A dotted name, and a keyword that it is called with."""

    dotted: str
    keyword: str = ""

    def __str__(self) -> str:
        """Return the name, as in `av.open(metadata_errors=)`."""
        return f"{self.dotted}({self.keyword}=)" if self.keyword else self.dotted


class Edge(NamedTuple):
    """Where a package stops having a name."""

    allowed: str  # ">=2.4.0" or "<5.0.0"
    name: Name
    is_certain: bool  # the source says that it is missing, and does not just fail to show it
    beyond: Version  # the nearest release that lacks it


def readable(releases: Sequence[Release]) -> list[Release]:
    """Return the releases without those of a compiled package that are only source."""
    is_compiled = bool(releases) and releases[-1].is_compiled
    return [release for release in releases if release.wheels or not is_compiled]


def sampled(releases: Sequence[Release]) -> list[Release]:
    """Return the releases worth reading: the last of most series, and some within long ones."""
    days = {each.version.release[:2]: each.day for each in reversed(releases) if each.day}
    chosen: list[Release] = []
    for release in reversed(readable(releases)):
        if not chosen:
            chosen.append(release)
            continue
        later = chosen[-1]
        ends_series = release.version.release[:2] != later.version.release[:2]
        if not release.day or not later.day:
            is_wanted = ends_series
        elif release.day < _FIRST_DAY:
            is_wanted = False
        else:
            _, across, inside = next(step for step in _STEPS if release.day >= step[0])
            if ends_series:
                gap = days[later.version.release[:2]] - days[release.version.release[:2]]
                is_wanted = gap.days >= across
            else:
                is_wanted = (later.day - release.day).days >= inside
            is_wanted = is_wanted or release.version.major != later.version.major
        if is_wanted:
            chosen.append(release)
    return chosen[::-1]


class Timeline:
    """One package's releases, as the provider of names that others use."""

    def __init__(
        self, catalog: Catalog, projects: Sequence[str], only: Version | None = None
    ) -> None:
        """List the releases, each from the first of the projects that has it.

        With `only`, no release but that one is held against a user's.
        """
        self._catalog, self._projects, self._only = catalog, projects, only
        self._sources: dict[Version, str] = {}
        releases = []
        for project in projects:
            for release in readable(catalog.releases(project)):
                if release.version not in self._sources:
                    self._sources[release.version] = project
                    releases.append(release)
        self._releases = sorted(releases, key=lambda release: release.version)
        self._versions = [release.version for release in self._releases]
        self._samples = [release.version for release in sampled(self._releases)]
        self._mentions: dict[tuple[Version, str], set[str]] = {}
        self._answers: dict[tuple[Version, Name], bool | None] = {}

    def current(self, day: date | None, declared: SpecifierSet) -> Version | None:
        """Return the release that a user of this day was written for, within what it declares."""
        allowed = [each for each in self._releases if each.version in declared]
        out = [each for each in allowed if day and each.day and each.day <= day]
        if out:
            return out[-1].version
        return allowed[0].version if allowed and day and declared else None

    def has_recent_floor(self, allowed: SpecifierSet, day: date | None) -> bool:
        """Return whether the lowest release in a range was still recent on a day."""
        lowest = next((each for each in self._releases if each.version in allowed), None)
        if not lowest or lowest is self._releases[0] or not lowest.day or not day:
            return False
        return day - lowest.day < _RECENT

    def api(self, version: Version) -> Api:
        """Return the API of one release."""
        return self._catalog.api(self._sources.get(version, self._projects[0]), version)

    def has(self, version: Version, name: Name) -> bool | None:
        """Return whether a release has a name, or None if that cannot be told."""
        if (version, name) not in self._answers:
            try:
                api = self.api(version)
                answer = api.takes(*name) if name.keyword else api.has(name.dotted)
            except (InputError, RecursionError):
                answer = None
            self._answers[version, name] = answer
        return self._answers[version, name]

    def edge(
        self,
        names: Sequence[Name],
        start: Version,
        within: SpecifierSet,
        *,
        later: bool,
        sure: bool,
    ) -> Edge | None:
        """Return where the first of the names goes missing, before `start` or else `later`.

        Only releases `within` a range are looked at. With `sure`, a name that merely cannot be seen
        is not missing, except a keyword after a new major version. Return None if the farthest
        release has them all.
        """

        def on_the_way(versions: Sequence[Version]) -> list[Version]:
            """Return the versions on this side of `start`, the nearest first."""
            side = [each for each in versions if each != start and (each > start) == later]
            return [each for each in sorted(side, reverse=not later) if each in within]

        side = on_the_way([self._only] if self._only else self._samples)
        found = None
        for name in names:
            if not side or self.has(side[-1], name):
                continue
            beyond = self._first_without(name, side)
            is_stub = not later and self.api(start).is_compiled(name.dotted)
            if is_stub and self._is_mentioned(beyond, name):
                rest = [each for each in side if each < beyond]
                beyond = next((each for each in rest if not self._is_mentioned(each, name)), start)
                if beyond == start:
                    continue
            is_across_majors = later and bool(name.keyword) and beyond.major > start.major
            if not sure or self.has(beyond, name) is False or is_across_majors:
                place = side.index(beyond)
                found = name, beyond, side[place - 1] if place else start
                side = side[:place]  # only a nearer edge matters now
        if found is None:
            return None
        name, beyond, last_with = found
        sample, every = beyond, on_the_way(self._versions)
        if not self._only:
            first = every.index(last_with) + 1 if last_with != start else 0
            between = every[first : every.index(beyond) + 1]
            is_seen = self.has(last_with, name)
            beyond = self._first_without(name, between) if is_seen else beyond
        # An index may lack the first release of a series, so an edge between two is put there.
        if later:
            lower, upper = max(each for each in (start, *every) if each < beyond), beyond
        else:
            lower, upper = beyond, min(each for each in (start, *every) if each > beyond)
        same_series = lower.release[:2] == upper.release[:2]
        limit = str(upper) if same_series else f"{upper.major}.{upper.minor}"
        series = upper.major, upper.minor
        if not later and series not in ((lower.major, lower.minor + 1), (lower.major + 1, 0)):
            limit = (
                limit if same_series else f"{lower.major}.{lower.minor + 1}"
            )  # a gap tells nothing
        allowed = f"<{limit}" if later else f">={limit}"
        # A series' first release may only fail to show what its later ones refuse in so many words.
        witnesses = (beyond, sample) if sample.release[:2] == beyond.release[:2] else (beyond,)
        is_gone = any(self.has(witness, name) is False for witness in witnesses)
        is_certain = is_gone and not self.api(beyond).only_raises(name.dotted)
        return Edge(allowed, name, is_certain, beyond)

    def _is_mentioned(self, version: Version, name: Name) -> bool:
        """Return whether a release itself uses a top-level name, which its stub may omit."""
        if name.keyword or name.dotted.count(".") != 1:
            return False
        key = version, name.dotted.partition(".")[0]
        if key not in self._mentions:
            self._mentions[key] = self.api(version).own_uses(key[1])
        return name.dotted in self._mentions[key]

    def _first_without(self, name: Name, versions: Sequence[Version]) -> Version:
        """Return the first of the versions that is not seen to have a name, as the last is not."""
        return first_passing(versions, lambda version: not self.has(version, name))

    def next_major(self, start: Version) -> Version | None:
        """Return the first release of the major version after that of `start`, if it is an event.

        A package that raises its major version every year means little by it.
        """
        days: dict[int, Release] = {}
        for release in self._releases:
            days.setdefault(release.version.major, release)
        following = days.get(start.major + 1)
        if not following or not following.day:
            return None
        opened = days[start.major].day
        return following.version if opened and following.day - opened > _LONG_LIVED else None
