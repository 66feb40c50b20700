"""From the names of a shelf's files to the builds that they make up."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from gpuenv.index.records import Build
from gpuenv.network.pages import Link
from gpuenv.numbers import num

_PLATFORMS = {
    ("windows", "x86_64"): re.compile("win_amd64|any"),
    ("linux", "x86_64"): re.compile("(many)?linux.*_x86_64|any"),
    ("linux", "aarch64"): re.compile("(many)?linux.*_aarch64|any"),
}
_ORDINARY_ABI = re.compile(r"none|cp\d+(m|mu)?")  # not a free-threaded one
_ONE_PYTHON = re.compile(r"-cp\d+-(?!abi3)")
_PYTHON_TAG = re.compile(r"-cp(?:27-cp27mu|3\d+-cp3\d+m?)-")  # as solve fills in "{tag}"


class Offer(NamedTuple):
    """The wheels of one version for one platform."""

    version: Version
    os: str
    arch: str
    wheels: dict[str, Link]  # by Python

    @property
    def pythons(self) -> tuple[str, ...]:
        return tuple(sorted(self.wheels, key=num))

    @property
    def newest(self) -> Link:
        return self.wheels[self.pythons[-1]]

    @property
    def glibc(self) -> str | None:
        found = re.search(r"manylinux_2_(\d+)", self.newest.filename)
        return f"2.{found[1]}" if found else None

    def pythons_beside(self, build: Build) -> tuple[str, ...]:
        """A wheel that is for no one Python serves those of the build that it goes with."""
        if _ONE_PYTHON.search(self.newest.filename):
            return self.pythons
        return tuple(python for python in self.pythons if python in build.pythons)

    def lies_in(self, folder: str) -> bool:
        return folder in urlsplit(self.newest.url).path.split("/")

    def by_file_name(self) -> dict[str, tuple[str, ...]]:
        """The Pythons that each file name serves, with "{tag}" for the part that differs."""
        names: dict[str, tuple[str, ...]] = {}
        for python in self.pythons:
            name = _PYTHON_TAG.sub("-{tag}-", self.wheels[python].filename)
            names[name] = (*names.get(name, ()), python)
        return names


def offers_in(links: Iterable[Link], package: str, pythons: Sequence[str]) -> list[Offer]:
    """`pythons` are those that count for a wheel that takes any, or any later one."""
    offers: dict[tuple[Version, str, str], Offer] = {}
    for link in sorted(links, key=lambda link: link.filename):
        try:
            name, version, _, tags = parse_wheel_filename(link.filename)
        except InvalidWheelFilename:
            continue
        if name != canonicalize_name(package):
            continue
        for tag in tags:
            for platform, pattern in _PLATFORMS.items():
                if pattern.fullmatch(tag.platform) and (served := _served_by(tag, pythons)):
                    offer = offers.setdefault((version, *platform), Offer(version, *platform, {}))
                    offer.wheels.update(dict.fromkeys(served, link))
    return list(offers.values())


def _served_by(tag: Tag, pythons: Sequence[str]) -> list[str]:
    found = re.fullmatch(r"(?:cp|py)([23])(\d{0,2})", tag.interpreter)
    if not found:
        return []
    major, minor = found.groups()
    if tag.abi == "abi3" or not minor:
        least = (int(major), int(minor or 0))
        return [python for python in pythons if least <= num(python) < (least[0] + 1,)]
    return [f"{major}.{minor}"] if _ORDINARY_ABI.fullmatch(tag.abi) else []
