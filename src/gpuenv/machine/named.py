"""The GPUs that --gpu and --cc name."""

import re
from collections.abc import Sequence

from gpuenv.errors import InputError
from gpuenv.machine.counts import counted
from gpuenv.machine.gpus import LONGEST_SPELLING, identify, parse_cc, quoted, refusal
from gpuenv.machine.instances import find_instance
from gpuenv.machine.reading import MOST_GPUS
from gpuenv.model.machine import Gpu

_MOST_NAMED = 2 * MOST_GPUS


def named_gpus(names: Sequence[str], ccs: Sequence[str]) -> tuple[tuple[Gpu, ...], tuple[str, ...]]:
    """The GPUs, and notes. A --cc goes to a --gpu that has the same or none, or is one more GPU."""
    if len(names) + len(ccs) > _MOST_NAMED:
        raise InputError(f"--gpu and --cc can be given {_MOST_NAMED} times at most")
    named: list[tuple[int, Gpu]] = []
    for name in names:
        named += _gpus_in(name)
    spare: list[tuple[int, str]] = []
    for text in ccs:
        count, cc = _counted(text)
        spare.append((count, parse_cc(cc)))

    unknown = sum(gpu.cc is None for _, gpu in named)
    gpus: list[Gpu] = []
    notes = []
    for place, (count, gpu) in enumerate(named):
        same = [entry for entry in spare if entry[1] == gpu.cc]
        if same and len(spare) > unknown:
            spare.remove(same[0])
            named[place] = max(count, same[0][0]), gpu
    for count, gpu in named:
        if gpu.cc is None and spare:
            cc_count, cc = spare.pop(0)
            count, gpu = max(count, cc_count), gpu._replace(cc=cc)
            notes.append(f"Took {quoted(gpu.name or '')} to have capability {cc}, from --cc.")
        elif gpu.cc is None:
            raise refusal(gpu.name or "")
        gpus += [gpu] * count
    for count, cc in spare:
        gpus += [Gpu(None, cc)] * count
    if len(gpus) > _MOST_NAMED:
        raise InputError(f"--gpu and --cc can name {_MOST_NAMED} GPUs at most")
    return tuple(gpus), tuple(notes)


def _gpus_in(text: str) -> list[tuple[int, Gpu]]:
    """Each GPU of one --gpu with its count. "RTX 3090 + 2x T4" has two kinds."""
    if len(text) > LONGEST_SPELLING:
        raise InputError(f"--gpu {quoted(text)} is longer than {LONGEST_SPELLING} characters")
    parts = re.split(r"[,+&，、和]| and ", text)
    if len(parts) > 1:
        several = [_gpu_in(part.strip()) for part in parts]
        if all(gpu.cc for _, gpu in several):
            return several
    return [_gpu_in(text)]


def _gpu_in(text: str) -> tuple[int, Gpu]:
    count, name = _counted(text)
    gpu = identify(name)
    if gpu.cc is None and (instance := find_instance(name)):
        return count * instance.gpu_count, identify(instance.gpu)
    return count, gpu


def _counted(text: str) -> tuple[int, str]:
    count, rest = counted(text) if len(text) <= LONGEST_SPELLING else (1, text)
    if count == 0:
        raise InputError(f"{quoted(text)} counts no GPU: the count must be 1 or more")
    return count, rest
