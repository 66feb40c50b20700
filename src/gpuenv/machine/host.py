"""The system that gpuenv itself runs on, which is also the default for a target."""

import os
import sys

from gpuenv.machine.gpus import only_arch
from gpuenv.machine.reading import ARCHS, Reading
from gpuenv.model.machine import Machine


def completed(reading: Reading) -> Machine:
    """The machine, taken to be of the host's kind where nothing says what it is."""
    system, arch, notes = reading.os or host_os(), reading.arch, reading.notes
    if not arch:
        implied = {only_arch(gpu) for gpu in reading.gpus}
        usual = host_arch() if system == host_os() else "x86_64"
        arch = (implied.pop() if len(implied) == 1 else None) or usual
        if arch != usual:
            notes += (f"Assumed {arch}, which this GPU comes with; --arch corrects that.",)
    glibc = None if system == "windows" else reading.glibc
    return Machine(
        system, arch, reading.gpus, reading.driver, reading.max_cuda, glibc, reading.broken, notes
    )


def host_os() -> str:
    """linux, windows or wsl. No other system has CUDA, so from there the target is Linux."""
    if sys.platform == "win32":
        return "windows"
    return "wsl" if "microsoft" in os.uname().release.lower() else "linux"


def host_arch() -> str:
    """The CPU's architecture. A Mac's says nothing about the machine with the GPU."""
    if sys.platform == "win32":
        name = os.environ.get("PROCESSOR_ARCHITECTURE", "amd64").lower()
    else:
        name = os.uname().machine if sys.platform == "linux" else "x86_64"
    return ARCHS.get(name, name)


def host_glibc() -> str | None:
    if sys.platform != "linux":
        return None
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    except (OSError, ValueError):  # musl
        return None


def host_name() -> str:
    """The name under which a cluster listing shows this machine."""
    import socket

    return os.environ.get("SLURMD_NODENAME") or socket.gethostname()
