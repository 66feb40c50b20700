"""The GPU code of a package's wheel, as the fields of one Build or of one for each CUDA."""

import re
from collections.abc import Sequence
from typing import Any

from gpuenv.index.load import Index
from gpuenv.measure.binary import Binary
from gpuenv.measure.contents import loaded
from gpuenv.measure.kernels import (
    cuda_of_ptx,
    general_kernels,
    groups,
    in_order,
    is_nvidias,
)
from gpuenv.numbers import num, series

Fields = dict[str, Any]

_RUNTIME = re.compile(r"libcudart\.so\.(\d+)(?:\.(\d))?|cudart64_(1\d|[7-9])(\d?)\.dll")
_CUDNN = re.compile(r"libcudnn(?:-\w+)?\.so\.(\d[.\d]*)$|cudnn64_(\d+)\.dll$")
_IN_NAME = re.compile(r"-cu(?:da)?(1\d|[7-9])(\d)$")


def cuda_in_name(package: str) -> str | None:
    """The series of spconv-cu126 or cupy-cuda102. A name with only a major gives none."""
    found = _IN_NAME.search(package)
    return f"{found[1]}.{found[2]}" if found and num(found[1]) >= (8,) else None


def compiling_cuda(binaries: Sequence[Binary], index: Index) -> str | None:
    """The oldest CUDA that can have compiled these, by their PTX, targets and runtime."""
    own = [binary for binary in binaries if not is_nvidias(binary)]
    found = groups(own)
    clues = [cuda_of_ptx(group.ptx_version) for group in found]
    for name in loaded(own):
        if runtime := _RUNTIME.fullmatch(name):
            major, minor = runtime[1] or runtime[3], runtime[2] or runtime[4]
            clues.append(f"{major}.{minor or 0}")
    for target in {series(target) for group in found for target in group.sass}:
        knowing = (known.cuda for known in index.toolkits.values() if target in known.targets)
        clues.append(next(knowing, None))
    return max(filter(None, clues), key=num, default=None)


def code_of(binaries: Sequence[Binary], index: Index) -> Fields:
    """Empty if they have no GPU code."""
    kernels = general_kernels(binaries)
    if kernels is None:
        return {}
    own = [binary for binary in binaries if not is_nvidias(binary)]
    fields: Fields = {"cuda": compiling_cuda(binaries, index)}
    fields |= {"sass": kernels.sass, "ptx": kernels.ptx, "loads": loaded(own)}
    fields["glibc"] = max((b.glibc for b in binaries if b.glibc), key=num, default=None)
    named = {name for binary in own for name in (*binary.needed, *binary.strings)}
    for binary in binaries:
        # A bundled cuDNN this small is only the front, which opens the real libraries by name.
        front = _CUDNN.search(binary.name)
        if front and front[0] in named and binary.size < 2**20:
            fields["cudnn"] = front[1] or front[2]
    return fields


def code_by_cuda(binaries: Sequence[Binary], pattern: str, index: Index) -> dict[str, Fields]:
    """The builds of a wheel that holds one for each CUDA, oldest first."""
    builds: dict[str, Fields] = {}
    for binary in binaries:
        named = re.search(pattern, binary.name)
        if not named or not (fields := code_of([binary], index)):
            continue
        cuda = ".".join(named.groups())
        # Two libraries of one CUDA are for different GPUs, and the import picks the right one.
        for kind in ("sass", "ptx"):
            fields[kind] = in_order((*fields[kind], *builds.get(cuda, {}).get(kind, ())))
        builds[cuda] = fields | {"cuda": cuda}
    return {cuda: builds[cuda] for cuda in sorted(builds, key=num)}


def with_nearest(builds: dict[str, Fields], index: Index) -> dict[str, Fields]:
    """The same, where a CUDA without a build takes its major's last before it, or its first."""
    served = {}
    for cuda in index.toolkits:
        kin = [built for built in builds if num(built)[0] == num(cuda)[0]]
        earlier = [built for built in kin if num(built) <= num(cuda)]
        if kin:
            served[cuda] = builds[earlier[-1] if earlier else kin[0]] | {"cuda": cuda}
    return served
