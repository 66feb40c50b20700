"""Downloading one file: it resumes, and takes its name only when it is whole and verified."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import requests

from gpuenv.errors import OutsideError
from gpuenv.network.http import reaching, shown
from gpuenv.network.parallel import while_wanted

CHUNK = 2**16

Advance = Callable[[int, int | None], None]  # bytes so far, bytes in all


def download(
    client: requests.Session, url: str, target: Path, sha256: str | None, advance: Advance
) -> str:
    """Fetch `url` as `target` and give its sha256. A failure of the disk stays an OSError."""
    part = target.with_name(target.name + ".part")
    # Only a hash can tell that the first half and the second are of the same file.
    if sha256 is None or _is_link(part):
        part.unlink(missing_ok=True)
    found = _complete(client, url, part, advance) if _size(part) else None
    if found is None or found != sha256:
        part.unlink(missing_ok=True)
        found = _complete(client, url, part, advance)
    if sha256 and found != sha256:
        part.unlink()
        raise OutsideError(
            f"wrong hash for {shown(url)}: expected sha256 {sha256}, got {found}. "
            "The file was damaged or replaced, and has been discarded."
        )
    part.replace(target)
    return found


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def _is_link(path: Path) -> bool:
    """Writing to a link, symbolic or hard, would change a file elsewhere."""
    return path.is_symlink() or (path.exists() and path.stat().st_nlink > 1)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _complete(client: requests.Session, url: str, part: Path, advance: Advance) -> str:
    """Append the rest to `part`, trying again for as long as each try gets further."""
    while True:
        before = _size(part)
        try:
            with reaching(url):
                _append(client, url, part, advance)
            return sha256_of(part)
        except OutsideError:
            if _size(part) <= before:
                raise


def _append(client: requests.Session, url: str, part: Path, advance: Advance) -> None:
    done = _size(part)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={done}-"} if done else {})
    with client.get(url, headers=headers, stream=True) as response:
        if done and response.status_code == 416:  # nothing is left
            return
        response.raise_for_status()
        done = done if response.status_code == 206 else 0
        length = response.headers.get("Content-Length", "")
        total = done + int(length) if length.isdecimal() else None
        with part.open("ab" if done else "wb") as file:
            # Some servers call a .tar.gz "gzip-encoded". The hash is that of the bytes as sent.
            for block in while_wanted(response.raw.stream(CHUNK, decode_content=False)):
                done += file.write(block)
                advance(done, total)
