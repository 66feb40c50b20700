"""Reading text as people save it, and writing files so that a crash loses nothing."""

import glob
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path

from gpuenv.errors import InputError, OutsideError

# What our users' editors, shells and consoles save. With more, short files are often misread.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "gb18030", "cp1252"]
_UNMARKED = ["utf_16_le", "utf_16_be"]  # any text without a zero byte can pass for these too

log = logging.getLogger(__name__)


def encoding_of(data: bytes, *, whole_file: bool = False) -> str:
    from charset_normalizer import from_bytes

    allowed = _ENCODINGS + _UNMARKED if whole_file and b"\0" in data else _ENCODINGS
    best = from_bytes(data, cp_isolation=allowed, threshold=1).best()
    return best.encoding if best else "utf_8"


def decoded(data: bytes, *, whole_file: bool = False) -> str:
    return data.decode(encoding_of(data, whole_file=whole_file), errors="replace")


def read_text(path: Path, limit: int) -> str:
    """A user's file (`-` is standard input) of at most `limit` bytes, with plain line ends."""
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(limit + 1)
        else:
            with path.open("rb") as file:
                data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {reason(error)}") from error
    log.debug("read %d bytes of %s", len(data), path)
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit / 2**20:g} MiB")
    return decoded(data, whole_file=True).replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")


def write_atomic(path: Path, content: str | bytes, *, follow_link: bool = True) -> None:
    """Replace the file whole or not at all, and keep its permissions.

    A link is followed where the user named the path, and replaced where gpuenv chose it.
    """
    data = content.encode(errors="replace") if isinstance(content, str) else content
    target = Path(os.path.realpath(path)) if follow_link else path
    draft = target.parent / f".{target.name[:80]}.{os.urandom(4).hex()}.tmp"
    try:
        if follow_link and path.exists() and not path.is_file():  # /dev/null, a pipe
            path.write_bytes(data)
            return
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise OutsideError(f"cannot write {path}: {reason(error)}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def drafts_of(path: Path) -> list[Path]:
    """What `write_atomic` left beside the file, if it was killed while writing it."""
    return list(path.parent.glob(f".{glob.escape(path.name[:80])}.{'[0-9a-f]' * 8}.tmp"))


def reason(error: Exception) -> str:
    """An error's cause without its number and path."""
    return getattr(error, "strerror", None) or str(error)
