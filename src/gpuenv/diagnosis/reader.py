"""A log of any size, as overlapping blocks without colours or escapes.

Blocks stay bytes: the messages that matter are ASCII, and one log can mix UTF-8 with GBK.
"""

import codecs
import re
import sys
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from gpuenv.errors import InputError
from gpuenv.files import encoding_of, reason

LIMIT = 4 * 2**30
BLOCK = 2**17
OVERLAP = 2**13  # longer than any message, and than nvidia-smi's table of eight GPUs

_OPENING = 256  # bytes whose return marks a repeat
_SAMPLE = 4096  # bytes from which the encoding is told
_GZIP = b"\x1f\x8b"
_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_TITLE = re.compile(rb"\x1b\][^\x07\x1b\n]{0,300}(?:\x07|\x1b\\)")
_PREFIX = re.compile(
    rb"""\n(?:
        \[(?:rank|default|pod/)[\w./-]{0,120}\]:?\ ?        # torchrun, kubectl
      | \[\d{1,4},\d{1,4}\]<std(?:out|err)>:                # mpirun
      | \([\w.:]{0,40}\ ?pid=\d{1,9}[^)\n]{0,40}\)\         # Ray, vLLM
      | \d{4}-\d\d-\d\dT[\d:.]{8,20}Z\ (?:std\w{3}\ [FP]\ )?  # docker -t, CI
      | \ {0,3}\d{1,4}:\                                    # srun -l
      | \#\d{1,3}\ \d{1,5}\.\d{1,3}\                        # docker build
      | [a-z][\w.-]{0,50}[_-]\d{1,3}\ {1,30}\|\             # docker compose
      | >\                                                  # a quotation
    ){1,4}""",
    re.VERBOSE,
)
# Notebooks and Docker's own log files. A carriage return ends a line without counting as one.
_JSON_ESCAPES = (
    (b"\\\\", b"/"),
    (b"\\u001b", b"\x1b"),
    (b"\\u003c", b"<"),
    (b"\\u003e", b">"),
    (b"\\n", b"\r"),
    (b"\\r", b"\r"),
    (b"\\t", b" "),
    (b'\\"', b'"'),
)
_NEW_RECORD = re.compile(rb"\d{4}-\d\d-\d\d|[IWEF]\d{4} |[|+\[]|Traceback|\s*File ")
_SHAPE = bytes.maketrans(b"123456789\r", b"000000000\n")
_TERMINAL_WIDTHS = (72, 79, 80, 100, 119, 120, 132)


class Block(NamedTuple):
    text: bytes
    first_line: int
    own: int  # what starts beyond this offset belongs to the next block
    joins: tuple[int, ...] = ()  # offsets at which a line end was taken out

    def line_at(self, offset: int) -> int:
        return (
            self.first_line + self.text.count(b"\n", 0, offset) + bisect_right(self.joins, offset)
        )

    def outline(self) -> bytes:
        """One of each set of lines that differ only in their digits: little, in a long log."""
        shapes = dict.fromkeys(self.text.translate(_SHAPE).split(b"\n"))
        return _without_prefixes(_without_repeats(b"\n".join(shapes)))

    def tidied(self) -> "Block":
        """The block without the prefixes of ranks and containers, and with cut lines joined."""
        own, rest = map(_without_prefixes, (self.text[: self.own], self.text[self.own :]))
        return Block(own + rest, self.first_line, len(own))._unwrapped()

    def _unwrapped(self) -> "Block":
        lines = self.text.split(b"\n")
        widths = [len(line) for line in lines]
        width = max(widths)
        if not 30 <= width <= 300 or (widths.count(width) < 2 and width not in _TERMINAL_WIDTHS):
            return self
        text, joins = bytearray(lines[0]), []
        for before, line in zip(widths, lines[1:], strict=False):
            if before == width and line and not _NEW_RECORD.match(line):
                joins.append(len(text))
            else:
                text += b"\n"
            text += line
        return self._replace(text=bytes(text), joins=tuple(joins))


def read_blocks(path: Path) -> Iterator[Block]:
    """The blocks of a file, which may be gzipped. `-` is standard input."""
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            if path.is_file() and path.stat().st_size > LIMIT:
                raise _too_large(path)
            head = file.read(BLOCK)
            pieces: Iterator[bytes] = chain([head], iter(lambda: file.read(BLOCK), b""))
            if head.startswith(_GZIP):
                pieces = _inflated(pieces)
            yield from to_blocks(_limited(pieces, path))
    except (OSError, ValueError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {reason(error)}") from error


def text_blocks(text: str | bytes) -> Iterator[Block]:
    data = text.encode(errors="replace") if isinstance(text, str) else text
    return to_blocks(data[start : start + BLOCK] for start in range(0, len(data), BLOCK))


def to_blocks(pieces: Iterable[bytes]) -> Iterator[Block]:
    held, first_line = b"", 1
    for piece in _cleaned(_whole_lines(_narrowed(iter(pieces)))):
        if len(held) >= BLOCK // 2:
            end = len(held) - OVERLAP
            own = held.rfind(b"\n", end - OVERLAP, end) + 1 or end
            yield Block(held, first_line, own)
            first_line += held.count(b"\n", 0, own)
            held = held[own:]
        held += piece
    yield Block(held, first_line, len(held))


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} is larger than the limit of {LIMIT // 2**30} GiB")


def _limited(pieces: Iterator[bytes], path: Path) -> Iterator[bytes]:
    size = 0
    for piece in pieces:
        size += len(piece)
        if size > LIMIT:
            raise _too_large(path)
        yield piece


def _inflated(pieces: Iterator[bytes]) -> Iterator[bytes]:
    stream = zlib.decompressobj(wbits=31)
    for piece in pieces:
        while piece:
            if stream.eof:  # files that were joined with cat
                stream = zlib.decompressobj(wbits=31)
            yield stream.decompress(piece, BLOCK)
            piece = stream.unconsumed_tail or stream.unused_data
    yield stream.flush()


def _narrowed(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """UTF-16 and UTF-32 as UTF-8. PowerShell's `>>` appends UTF-16 to anything, hence the NULs."""
    head = next(pieces, b"")
    encoding = encoding_of(head[:_SAMPLE])
    if encoding.startswith(("utf_16", "utf_32")):
        text = codecs.iterdecode(chain([head], pieces), encoding, errors="replace")
        return (piece.encode() for piece in text)
    head = head.removeprefix(codecs.BOM_UTF8)
    return (piece.replace(b"\0", b"") for piece in chain([head], pieces))


def _whole_lines(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Pieces cut before a line end, or failing that before an escape, so that none is split."""
    rest = b""
    for piece in pieces:
        piece = rest + piece
        near = max(len(piece) - OVERLAP, 0)
        cut = piece.rfind(b"\n", near)
        if cut < 0:
            cut = piece.rfind(b"\x1b", near)
        if cut < 0:
            cut = len(piece)
        cut -= piece[cut - 1 : cut] == b"\r"
        yield piece[:cut]
        rest = piece[cut:]
    yield rest


def _cleaned(pieces: Iterator[bytes]) -> Iterator[bytes]:
    head = next(pieces)
    is_json = re.match(rb'\s*\[?\s*\{\s*"', head) is not None
    # Beside real line ends, a carriage return is a progress bar's and starts no new line.
    line_end = rb"\r\n" if b"\n" in head or is_json else rb"\r\n?"
    for piece in chain([head], pieces):
        yield re.sub(line_end, b"\n", _clean(piece, is_json))


def _clean(text: bytes, is_json: bool) -> bytes:
    if is_json and b"\\" in text:
        for escape, plain in _JSON_ESCAPES:
            text = text.replace(escape, plain)
    if b"\x1b" in text:
        text = _TITLE.sub(b"", _COLOUR.sub(b"", text))
    return text


def _without_repeats(text: bytes) -> bytes:
    """A line that says the same over and over, cut to one round and the start of the next."""
    period = text.find(text[:_OPENING], 1)
    return text[: period + OVERLAP] if period > 0 and text.startswith(text[period:]) else text


def _without_prefixes(text: bytes) -> bytes:
    return _PREFIX.sub(b"\n", b"\n" + text)[1:]
