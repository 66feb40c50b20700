"""Whether a program in an environment would reach the driver, and a GPU behind it."""

import os
from collections.abc import Iterator
from pathlib import Path

from gpuenv.checking.prefix.environment import Environment
from gpuenv.checking.prefix.loader import SYSTEM, LinuxProcess
from gpuenv.machine.visible import visible
from gpuenv.model.issue import ERROR, Issue, Reason, issue, reported
from gpuenv.model.machine import Machine

DRIVER = "libcuda.so.1"

_HIDING = "CUDA_VISIBLE_DEVICES"
# In the stub, each of some hundred functions is `return CUDA_ERROR_STUB_LIBRARY` (34).
_STUB_FUNCTION = bytes.fromhex("b822000000")
_LARGEST_STUB = 2**20


def check_stub(environment: Environment) -> Iterator[Issue]:
    """The facts' "behind_stub" is the real driver, if an earlier folder could lead to it."""
    copies = [] if environment.windows else LinuxProcess(environment).copies(DRIVER)
    if not copies or not _is_stub(copies[0].path):
        return
    stub = copies[0]
    real = next((copy.path for copy in copies if not _is_stub(copy.path)), None)
    if not real and stub.by == SYSTEM:  # a machine for building, which says nothing of the target
        return
    is_listed = stub.by == "LD_LIBRARY_PATH"
    cure = "Take that folder off LD_LIBRARY_PATH" if is_listed else "Remove it"
    text = (
        f"{DRIVER} is taken from {stub.path.parent}, by way of {stub.by}. That is the toolkit's"
        f" stub, which is only for linking, so no program gets a GPU. {cure}."
    )
    behind = real if is_listed else None
    yield issue("library-shadowed", ERROR, Reason.REPORTED, text=text, behind_stub=behind)


def _is_stub(path: Path) -> bool:
    real = Path(os.path.realpath(path))
    if real.parent.name == "stubs":
        return True
    try:
        return real.stat().st_size < _LARGEST_STUB and real.read_bytes().count(_STUB_FUNCTION) > 100
    except OSError:
        return False


def check_visible(environment: Environment, machine: Machine) -> Iterator[Issue]:
    """A probe leaves out the GPUs that the shell hides, and notes it. Activation may hide them."""
    value = environment.variables.get(_HIDING)
    if not machine.gpus and any(note.startswith(_HIDING) for note in machine.notes):
        setter = "This shell"
    elif value is not None and _HIDING not in os.environ and machine.gpus and not machine.groups:
        if visible(machine.gpus, [""] * len(machine.gpus), environment.variables)[0]:
            return
        setter = "The environment's activation"
    else:
        return
    text = (
        f"{setter} sets {_HIDING} to a value that names none of this machine's GPUs, so no"
        " program gets one. Unset it; the GPUs are numbered from 0."
    )
    yield reported("not-environment", ERROR, text)
