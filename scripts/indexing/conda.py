"""conda-forge's own builds of the frameworks: one package is scanned for each release and CUDA."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from gpuenv.index.load import Index
from gpuenv.measure.kernels import general_kernels
from gpuenv.measure.upstream import Upstream
from gpuenv.network.http import session
from gpuenv.network.pages import Link
from gpuenv.network.repodata import repodata
from gpuenv.numbers import num, series

Row = dict[str, Any]

CHANNEL = "conda-forge"
# The packages that can hold a framework's GPU code. The first that a release has is scanned.
HOLDERS = {
    "jax": ("jaxlib",),
    "torch": ("libtorch", "pytorch"),
    "tensorflow": ("tensorflow-base",),
}

_CUDA = re.compile(r"cuda(\d+)(\d)")


def channel_records(upstream: Upstream) -> list[Row]:
    """Every package for Linux on x86-64, each with its `link`."""
    url = upstream.settings.channel_url(CHANNEL) + "linux-64/"
    upstream.cache.mkdir(parents=True, exist_ok=True)
    path = repodata(session(upstream.settings, conda=True), url, upstream.cache, fresh=False)
    listing = json.loads(path.read_bytes()) if path else {}
    return [
        record | {"link": Link(filename, url + filename, record.get("sha256"))}
        for kind in ("packages", "packages.conda")
        for filename, record in listing.get(kind, {}).items()
    ]


def conda_builds(
    framework: str, records: Iterable[Row], upstream: Upstream, index: Index
) -> Iterator[Row]:
    """Newest first, since the old .tar.bz2 packages take a minute each to unpack."""
    holders = HOLDERS[framework]
    builds: dict[tuple[str, str], list[Row]] = {}
    for record in records:
        if record["name"] in holders and (cuda := _CUDA.match(record["build"])):
            builds.setdefault((record["version"], ".".join(cuda.groups())), []).append(record)
    for release, cuda in sorted(builds, key=lambda key: num(key[0]), reverse=True):
        packages = builds[release, cuda]
        holder = max(packages, key=lambda one: (-holders.index(one["name"]), one["build_number"]))
        kernels = general_kernels(upstream.binaries(holder["link"]))
        if kernels is None:
            continue
        # A mirror can lack a release's builds for some of the Pythons that the vendor's wheel has.
        pythons = {p for b in index.builds(framework) if b.release == release for p in b.pythons}
        pythons.update(filter(None, (_least("python", one) for one in packages)))
        published = datetime.fromtimestamp(min(one["timestamp"] for one in packages) / 1000, UTC)
        yield {
            **{"framework": framework, "package": index.frameworks[framework].packages[0]},
            **{"version": release, "release": release, "os": "linux", "arch": "x86_64"},
            **{"cuda": cuda, "pythons": sorted(pythons, key=num)},
            **{"sass": kernels.sass, "ptx": kernels.ptx},
            **{"cudnn": _least("(lib)?cudnn", holder), "nccl": _least("nccl", holder)},
            **{"glibc": _least("__glibc", holder), "channel": CHANNEL},
            **{"date": published.date().isoformat(), "evidence": "measured"},
            "source": holder["link"].filename,
        }


def _least(name: str, record: Row) -> str | None:
    """The oldest series of a dependency that a package accepts."""
    for needed in record["depends"]:
        if bound := re.match(rf"{name} >=(?P<version>[\d.]+)", needed):
            return series(bound["version"])
    return None
