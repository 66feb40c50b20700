"""Which packages of the toolkit, cuDNN and NCCL to scan, and what the others inherit."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

from gpuenv.index.load import Index
from gpuenv.index.ranges import version
from gpuenv.index.records import Library
from gpuenv.measure.libraries import measure_library
from gpuenv.measure.upstream import Upstream
from gpuenv.network.pages import Link
from gpuenv.numbers import begins, num, series
from indexing.conda import channel_records

Row = dict[str, Any]


class Libraries:
    def __init__(self, documented: Index, upstream: Upstream, keep: Collection[str]) -> None:
        self.documented, self.upstream, self.keep = documented, upstream, keep
        self._wheels: dict[str, dict[Any, Link]] = {}

    def rows(self) -> Iterator[Row]:
        families: dict[object, list[tuple[Library, Link]]] = {}
        for name in ("cudnn", "nccl", "cuda"):
            for library in self.documented.libraries(name):
                if link := self._link(library):
                    family = name, library.provider, num(library.cuda_min)[0]
                    families.setdefault(family, []).append((library, link))
        for members in families.values():
            members.sort(key=lambda member: (num(member[0].version), num(member[0].cuda_min)))
            for (library, _), fields in zip(members, self._bisect(members), strict=True):
                if fields:
                    key = ("name", "version", "provider", "cuda_min", "cuda_max")
                    yield {field: getattr(library, field) for field in key} | fields

    def _bisect(self, members: list[tuple[Library, Link]]) -> list[Row]:
        """Scan both ends, and between two for different GPUs until they are neighbours."""
        found: dict[int, Row] = {}

        def targets(at: int) -> object:
            if at not in found:
                library, link = members[at]
                found[at] = measure_library(library.name, link, self.upstream)
            # Only the least target of each major decides which GPUs it runs on.
            return {num(target)[0]: target for target in reversed(found[at].get("sass", ()))}

        starts = {0, len(members) - 1}
        for at, (library, link) in enumerate(members):
            before = members[at - 1][0]
            if link.filename in self.keep:
                starts.add(at)
            if at and before.sass and library.sass and before.sass != library.sass:
                starts |= {at - 1, at}  # a documented change
        spans = list(pairwise(sorted(starts))) or [(0, 0)]
        while spans:
            low, high = spans.pop()
            if targets(low) == targets(high):
                ptx = [t for t in found[high].get("ptx", ()) if t in found[low]["ptx"]]
                for at in range(low + 1, high):
                    found[at] = found[high] and found[high] | {"ptx": ptx, "evidence": "inherited"}
            elif high - low > 1:
                spans += [(low, (low + high) // 2), ((low + high) // 2, high)]
        return [found[at] for at in range(len(members))]

    def _link(self, library: Library) -> Link | None:
        if "linux-64" not in library.platforms or any("::" in spec for spec in library.specs):
            return None
        if library.provider == "conda":
            return self._conda_link(library)
        package, _, number = library.specs[0].partition("==")
        if package not in self._wheels:
            releases = self.upstream.releases(package)
            self._wheels[package] = {
                r.version: r.wheel for r in releases if (r.os, r.arch) == ("linux", "x86_64")
            }
        return self._wheels[package].get(version(number))

    def _conda_link(self, library: Library) -> Link | None:
        name, _, number = library.specs[0].partition("=")
        if name == "cuda-version":
            name, number = "cublas", ""
        records = [
            record
            for record in self._conda_records
            if record["name"].removeprefix("lib") == name
            and begins(record["version"], number)
            and (name == "cudatoolkit" or _is_for(record, library))
        ]
        if not records:
            return None
        # From 9.10, cudnn is an empty package that depends on libcudnn.
        best = max(records, key=lambda r: (num(r["version"]), r["build_number"], r["size"]))
        link: Link = best["link"]
        return link

    @cached_property
    def _conda_records(self) -> list[Row]:
        names = ("cudatoolkit", "libcublas", "cudnn", "libcudnn", "nccl")
        return [record for record in channel_records(self.upstream) if record["name"] in names]


def _is_for(record: Row, library: Library) -> bool:
    """Whether a conda package was built for the toolkits that the library's record names."""
    for needed in record["depends"] + record.get("constrains", []):
        name, _, bounds = needed.partition(" ")
        if name in ("cudatoolkit", "cuda-version"):
            least = series(bounds.lstrip(">="))
            exact = library.cuda_min == library.cuda_max
            return (
                least == library.cuda_min if exact else num(least)[:1] == num(library.cuda_min)[:1]
            )
    return False
