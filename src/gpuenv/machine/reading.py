"""What one source says about one machine, before flags and defaults complete it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gpuenv.errors import InputError
from gpuenv.model.machine import Gpu, Labels
from gpuenv.numbers import is_dotted, num

SYSTEMS = ("linux", "windows", "wsl")
ARCHS = {
    **dict.fromkeys(("x86_64", "x86-64", "amd64", "x64"), "x86_64"),
    **dict.fromkeys(("aarch64", "arm64"), "aarch64"),
}
MOST_GPUS = 64  # of one node; more make no difference to a stack
MOST_DEVICES = 256  # that a node may list, MIG slices included


class Reading(NamedTuple):
    """The fields of a Machine, each None where the source is silent."""

    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    max_cuda: str | None = None
    os: str | None = None
    arch: str | None = None
    glibc: str | None = None
    broken: str | None = None
    notes: tuple[str, ...] = ()


class Node(NamedTuple):
    """A machine in a file."""

    name: str
    reading: Reading
    scheduler: str | None = None  # slurm or kubernetes
    labels: Labels = frozenset()


def check_devices(count: int) -> None:
    if count > MOST_DEVICES:
        raise InputError(f"a node has more GPUs than the limit of {MOST_DEVICES}")


def is_cc(text: str) -> bool:
    return re.fullmatch(r"[1-9][0-9]?\.[0-9]", text) is not None


def is_driver(text: str) -> bool:
    return is_dotted(text, 3) and 100 <= num(text)[0] <= 1999


def is_cuda(text: str) -> bool:
    return is_dotted(text, 3) and 1 <= num(text)[0] <= 49


def is_glibc(text: str) -> bool:
    return is_dotted(text, 3) and "." in text and num(text)[0] == 2


def lowest(versions: Iterable[str | None]) -> str | None:
    """The oldest of the known versions. A release is taken as older than its bare branch."""
    return min(
        filter(None, versions), key=lambda v: (num(v)[0], "." not in v, num(v)), default=None
    )
