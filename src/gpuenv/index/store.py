"""The files of an index: JSON lines under a first line that gives the format's version."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gpuenv.errors import InputError
from gpuenv.files import reason, write_atomic

FORMAT = 1

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the data inside the package, and a checkout at its top level.
SHIPPED = _PACKAGE / "index_data"
if not SHIPPED.is_dir():
    SHIPPED = _PACKAGE.parent.parent / "index_data"


def read_file(path: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """A file's header and its rows."""
    try:
        lines = path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines()
        # One array is read several times faster than its lines, and keeps their numbers.
        parts = (b"," + line if line.strip() else b"" for line in lines)
        header, *rows = json.loads(b"[0%b]" % b"\n".join(parts))[1:]
    except OSError as error:
        raise InputError(f"cannot read {path}: {reason(error)}") from error
    except (ValueError, RecursionError) as error:
        where = f" (line {error.lineno})" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{path} is not one JSON record a line, in UTF-8{where}") from error
    version = header.get("format") if isinstance(header, dict) else None
    if version is None:
        raise InputError(f'{path} must begin with the line {{"format": {FORMAT}}}')
    if version != FORMAT:
        raise InputError(f"{path} has format {version!r}, and this gpuenv reads format {FORMAT}")
    return header, rows


def write_file(path: Path, rows: Iterable[Mapping[str, Any]], **header: Any) -> None:
    lines = [{"format": FORMAT, **header}, *rows]
    write_atomic(
        path, "".join(json.dumps(line, ensure_ascii=False, default=dict) + "\n" for line in lines)
    )


def to_row(record: Any) -> dict[str, Any]:
    """A record without the fields that have their default."""
    defaults = record._field_defaults
    return {k: v for k, v in record._asdict().items() if k not in defaults or v != defaults[k]}
