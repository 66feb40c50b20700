"""One shared library or program, ELF or PE: its GPU code and what it needs at run time."""

import re
import struct
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from gpuenv.errors import InputError
from gpuenv.measure.elf import MAGIC, Elf, Section
from gpuenv.measure.fatbin import Fatbin, walk

MAGICS = (MAGIC, b"MZ")

# A string constant is kept if it holds one of these: library names, and recorded build flags.
_CLUES = (b"libcu", b"libnv", b"libnccl", b".dll", b"sm_", b"NCCL version", b"CUDA_VERSION=")
_LONGEST = 4096
_MOST_STRINGS = 5000
_CHUNK = 1 << 23
_TEXT = re.compile(rb"[ -~\n\t]+")


class _Layout(NamedTuple):
    sections: list[Section]
    needed: tuple[str, ...] = ()
    read_glibc: Callable[[], str | None] = lambda: None


class Binary(NamedTuple):
    name: str
    size: int
    fatbins: tuple[Fatbin, ...]
    needed: tuple[str, ...]  # ELF only: a PE file's imports are among its strings
    glibc: str | None  # the newest version among the symbols that it needs
    strings: tuple[str, ...]


def read_binary(name: str, file: IO[bytes]) -> Binary | None:
    """What the file holds, or None if it is not code for a host CPU."""
    size = file.seek(0, 2)
    try:
        layout = _layout(file)
        if layout is None:
            return None
        sections, needed, glibc = layout.sections, layout.needed, layout.read_glibc()
        if any(offset + length > size for _, offset, length in sections):
            raise InputError("it is cut short")
        fatbins = tuple(walk(file))
    except Exception as error:  # pyelftools lets a dozen kinds out on damaged input
        raise InputError(f"{name} is damaged: {error}") from error
    constants = sorted({one[1:] for one in sections if re.match(r"\.(l?ro|r|i)data", one.name)})
    strings: set[str] = set()
    end = 0
    for offset, length in constants:
        start, end = max(offset, end), max(offset + length, end)
        for text in _strings(file, start, end):
            if len(strings) < _MOST_STRINGS or len(text) < 40:
                strings.add(text)
    return Binary(name, size, fatbins, needed, glibc, tuple(sorted(strings)))


def concerns_cuda(file: IO[bytes]) -> bool:
    """Whether it has a section of GPU code or links CUDA's runtime, going by its tables alone."""
    try:
        layout = _layout(file)
    except Exception:  # a damaged library is the loader's to report
        return False
    if layout is None:
        return False
    has_code = any(section.name.startswith(".nv_fatb") for section in layout.sections)
    return has_code or any(name.startswith("libcudart.") for name in layout.needed)


def _layout(file: IO[bytes]) -> _Layout | None:
    file.seek(0)
    if file.read(4) != MAGIC:
        return _pe(file)
    elf = Elf(file)
    if elf.is_gpu_code:
        return None
    return _Layout(elf.sections(), elf.links().needed, elf.glibc)


def _pe(file: IO[bytes]) -> _Layout | None:
    file.seek(0x3C)
    file.seek(int.from_bytes(file.read(4), "little"))
    header = file.read(24)
    if not header.startswith(b"PE\0\0"):
        return None
    count, optional = struct.unpack("<6xH12xH2x", header)
    file.seek(optional, 1)
    rows = [struct.unpack("<8s8xII16x", file.read(40)) for _ in range(count)]
    return _Layout([Section(name.decode("latin-1"), offset, size) for name, size, offset in rows])


def _strings(file: IO[bytes], start: int, end: int) -> Iterator[str]:
    """The C strings between two offsets that hold a clue."""
    for position in range(start, end, _CHUNK):
        first = max(start, position - _LONGEST - 1)
        file.seek(first)
        data = b"\0" * (first == start) + file.read(min(end, position + _CHUNK) - first)
        for clue in _CLUES:
            found = data.find(clue)
            while found >= 0 and (right := data.find(b"\0", found)) >= 0:
                left = data.rfind(b"\0", max(0, right - _LONGEST), found)
                if left >= 0 and _TEXT.fullmatch(data, left + 1, right):
                    yield data[left + 1 : right].decode()
                found = data.find(clue, right)
