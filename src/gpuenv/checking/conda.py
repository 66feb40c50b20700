"""What conda's package names, versions and build strings say about a GPU stack."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpuenv.index.load import Index
from gpuenv.index.records import LIBRARIES, CondaName
from gpuenv.model.requirement import CondaSpec
from gpuenv.specs import cuda_in

STACK_ROLES = ("framework", "selector", *LIBRARIES)

_CUDNN_IN_BUILD = re.compile(r"cudnn(\d+(?:\.\d+)*)")


class CondaBuild(NamedTuple):
    """What the specs say of conda's own build of a framework."""

    variant: str = ""  # cpu or gpu; empty where they leave it to conda
    cuda: str | None = None  # the series that it was compiled for, if a build string says
    channel: str = ""  # where a spec or the style of its build string says


def meaning(spec: CondaSpec, index: Index) -> CondaName:
    """What a package is. One that the index does not name is judged by its build string."""
    found = index.conda_name(spec.name)
    if found.needs_gpu_build and variant(spec.build) != "gpu":
        return CondaName("python")
    if not found.names and re.fullmatch(r"h[0-9a-f]{7}_\d+", spec.build):
        return CondaName("native")
    return found


def variant(build: str) -> str:
    """Whether a build string is that of a `gpu` or a `cpu` build. Empty if it does not say."""
    if re.search("gpu|cuda", build) or cuda_in(build):
        return "gpu"
    return "cpu" if re.search("cpu|mkl|eigen", build) else ""


def build_of(framework: str, specs: Iterable[CondaSpec], index: Index) -> CondaBuild:
    # A build string outranks a name: tensorflow-gpu has been published over a CPU tensorflow.
    by_build, by_name, cudas, channels = [], [], [], []
    for spec in specs:
        record = meaning(spec, index)
        stands_for = index.framework_called(record.stands_for)
        if stands_for and stands_for.name == framework:
            by_name.append(record.variant or variant(spec.build))
            if record.role == "framework":
                by_build.append(variant(spec.build))
                cudas.append(cuda_in(spec.build))
                channels.append(spec.channel or _channel_of(spec.build))
    kind, channel = (next(filter(None, found), "") for found in (by_build + by_name, channels))
    return CondaBuild(kind, next(filter(None, cudas), None), channel)


def _channel_of(build: str) -> str:
    styles = {"pytorch": r"py\d\.\d+_cuda", "conda-forge": r"cuda\d+", "defaults": "gpu_"}
    return next((channel for channel, style in styles.items() if re.match(style, build)), "")


def library_versions(specs: Sequence[CondaSpec], index: Index) -> dict[str, str]:
    """The leading numbers to which the specs fix cuda, cudnn and nccl."""

    def credit(spec: CondaSpec) -> tuple[bool, int]:
        """Of several packages that state a version, the one that the index names first holds."""
        record = meaning(spec, index)
        return record.compiles, record.names.index(spec.name) if spec.name in record.names else -1

    versions: dict[str, str] = {}
    for spec in sorted(specs, key=credit):
        role = meaning(spec, index).role
        if role in LIBRARIES and (version := cuda_in(spec.name) or spec.pinned):
            versions.setdefault(role, version)
    for spec in specs:
        role = meaning(spec, index).role
        if role in ("framework", "cudnn") and (cuda := cuda_in(spec.build)):
            versions.setdefault("cuda", cuda)
        if role == "framework" and (cudnn := _CUDNN_IN_BUILD.search(spec.build)):
            versions.setdefault("cudnn", cudnn[1])
    return versions
