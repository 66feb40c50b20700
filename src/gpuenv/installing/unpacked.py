"""The cache of unpacked packages. An environment gets copies, and a damaged entry is made anew."""

import hashlib
import shutil
import time
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from gpuenv.formats.lock import CondaPackage
from gpuenv.installing import trees
from gpuenv.locking import conda
from gpuenv.locking.fetcher import Files
from gpuenv.locking.workspace import Workspace
from gpuenv.network.parallel import in_parallel

_BLOCK = 2**20


def link_conda(
    packages: Sequence[CondaPackage], files: Files, prefix: Path, scratch: Path, work: Workspace
) -> None:
    """py-rattler makes hard links to the cache, which are then replaced by copies."""
    cache, seals = work.cache("unpacked", "conda"), work.cache("unpacked", "seals")
    stems = [one.filename.removesuffix(".conda").removesuffix(".tar.bz2") for one in packages]
    with work.exclusive("unpacked-conda", "the cache of conda packages"):
        for entry in _entries(cache, stems):
            seal = seals / entry.name
            if not seal.is_file() or seal.read_bytes() != _seal(entry)[0]:
                trees.remove(entry)
                entry.with_name(f"{entry.name}.lock").unlink(missing_ok=True)
        started = time.time()
        conda.link(packages, files, prefix, cache.parent)
        for entry in _entries(cache, stems):
            digest, last_written = _seal(entry)
            if last_written < started:  # or a package's script wrote through a link
                (seals / entry.name).write_bytes(digest)
        _copy_links(prefix, scratch, _entries(cache, stems))


def differing_files(wheels: Iterable[Path], site: Path) -> list[str]:
    """The installed files that are not as in the wheels. Two wheels may hold the same file."""
    expected: dict[str, set[int]] = {}
    for path in wheels:
        with zipfile.ZipFile(path) as wheel:
            for member in wheel.infolist():
                is_rewritten = member.filename.endswith(".dist-info/RECORD")
                is_moved = member.filename.partition("/")[0].endswith(".data")
                if not (member.is_dir() or is_rewritten or is_moved):
                    expected.setdefault(member.filename, set()).add(member.CRC)
    return [name for name, sums in expected.items() if _crc_of(site / name) not in sums]


def _crc_of(path: Path) -> int | None:
    if not path.is_file():
        return None
    crc = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            crc = zlib.crc32(block, crc)
    return crc


def _entries(cache: Path, stems: Sequence[str]) -> list[Path]:
    return [path for path in cache.iterdir() if path.name.startswith((*stems,)) and path.is_dir()]


def _seal(folder: Path) -> tuple[bytes, float]:
    """A digest of its files' names, sizes and times, and the latest of those times."""
    digest, latest = hashlib.sha256(), 0.0
    for name in trees.files_under(folder):
        status = (folder / name).lstat()
        digest.update(repr((name, status.st_size, status.st_mtime_ns)).encode())
        if not (folder / name).is_symlink():
            latest = max(latest, status.st_mtime)
    return digest.digest(), latest


def _copy_links(prefix: Path, scratch: Path, entries: Iterable[Path]) -> None:
    cached = {
        (entry / name).lstat().st_ino for entry in entries for name in trees.files_under(entry)
    }
    linked = []
    for name in trees.files_under(prefix):
        status = (prefix / name).lstat()
        if status.st_nlink > 1 and status.st_ino in cached:
            linked.append(prefix / name)

    def copy(place: int) -> None:
        draft = scratch / f"copy-{place}"
        shutil.copy2(linked[place], draft, follow_symlinks=False)
        draft.replace(linked[place])

    in_parallel(copy, range(len(linked)))
