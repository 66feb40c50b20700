"""Reading companions.jsonl, in which a user's records can give torchvision and its like in short.

One such record stands for a build beside each build of its framework.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpuenv.index.ranges import within
from gpuenv.index.records import Build, Framework


class Companion(NamedTuple):
    name: str
    version: str
    framework: str
    releases: str  # the range of the framework's releases that it was made for
    published_with: tuple[str, ...] = ()  # of several in the range, the releases it came out with
    os: tuple[str, ...] = ("linux", "windows")
    suffixed: bool = True  # whether the vendor's index gives it the build's +cuNNN
    missing_pythons: tuple[str, ...] = ()  # the framework has wheels for these and it has none
    source: str = ""


def as_framework(companion: Companion) -> Framework:
    name = companion.name
    return Framework(name, name, name, (name,), (name,), name, companion_of=companion.framework)


def as_builds(companion: Companion, framework_builds: Iterable[Build]) -> Iterator[Build]:
    """Of two builds with one key, the first is the one that came out with the companion."""
    partners = [
        build
        for build in framework_builds
        if within(build.release, companion.releases) and build.os in companion.os
    ]
    partners.sort(key=lambda b: (b.release not in companion.published_with, not b.confirmed))
    for partner in partners:
        yield _beside(partner, companion)


def _beside(partner: Build, companion: Companion) -> Build:
    name, release = companion.name, companion.version
    pythons = tuple(p for p in partner.pythons if p not in companion.missing_pythons)
    build = Build(name, name, release, release, partner.os, partner.arch, "", pythons)._replace(
        cuda_from="none",
        cudnn_from="none",
        nccl_from="none",
        requires=(partner.package + companion.releases.split("|")[0],),
        date=partner.date,
        source=companion.source,
    )
    if not companion.suffixed:
        return build
    old_name, new_name = f"/{partner.package}-{partner.version}-", f"/{name}-{release}-"
    return build._replace(
        version=release + partner.cuda_suffix if "+" in partner.version else release,
        cuda=partner.cuda,
        index_url=partner.index_url,
        find_links=partner.find_links,
        url=partner.url and partner.url.replace(old_name, new_name),
        confirmed=partner.confirmed,
    )
