"""When each release of a package came out, and whether a target has a wheel of it."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from gpuenv.locking.wheels import WheelTarget, is_compiled
from gpuenv.network.pages import Link

_ARCHIVES = (".tar.gz", ".zip", ".tar.bz2", ".tgz")


class Release(NamedTuple):
    version: Version
    day: date | None  # of its first file, if the index tells
    wheels: tuple[str, ...]
    has_source: bool
    yanked: bool

    @property
    def is_compiled(self) -> bool:
        return any(map(is_compiled, self.wheels))

    def has_wheel_for(self, target: WheelTarget) -> bool:
        return any(target.rank(filename) is not None for filename in self.wheels)


def releases_in(project: str, links: Iterable[Link]) -> list[Release]:
    """The releases on a project's pages, oldest version first."""
    files: dict[str, list[Link]] = {}
    for link in links:
        files.setdefault(_version_in(link.filename, project), []).append(link)
    by_version: dict[Version, list[Link]] = {}
    for text, same in files.items():
        with suppress(InvalidVersion):
            by_version.setdefault(Version(text), []).extend(same)
    return [_release(version, by_version[version]) for version in sorted(by_version)]


def _version_in(filename: str, project: str) -> str:
    if filename.endswith(".whl"):
        return filename.partition("-")[2].partition("-")[0]
    for ending in _ARCHIVES:
        if filename.endswith(ending):
            return filename.removesuffix(ending)[len(project) + 1 :]
    return ""


def _release(version: Version, links: list[Link]) -> Release:
    days = [date.fromisoformat(link.uploaded) for link in links if link.uploaded]
    wheels = tuple(link.filename for link in links if link.filename.endswith(".whl"))
    yanked = all(link.yanked for link in links)
    return Release(version, min(days, default=None), wheels, len(wheels) < len(links), yanked)
