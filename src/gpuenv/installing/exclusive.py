"""One gpuenv at a time in a folder. The lock is in the folder, so every user and host sees it."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from gpuenv.installing.prefix import LOCK_FILE
from gpuenv.locking.workspace import Progress, on_disk

_POLL_SECONDS = 0.1


@contextmanager
def exclusive(folder: Path, progress: Progress) -> Iterator[None]:
    """Wait for any other gpuenv in the folder. A folder made for this goes again if left empty."""
    path = folder / LOCK_FILE
    with ExitStack() as cleanup:
        with on_disk(f"write in {folder}"):
            for missing in reversed([folder, *folder.parents]):
                if not missing.exists():
                    cleanup.callback(_remove_if_empty, missing)
            lock = _try_lock(path)
            if not lock:
                progress.step(f"Waiting for another gpuenv that works on {folder}")
            while not lock:
                time.sleep(_POLL_SECONDS)
                lock = _try_lock(path)
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
            lock.release()


def _try_lock(path: Path) -> filelock.BaseFileLock | None:
    """A holder deletes the file as it leaves, so a lock counts only if its file is still there."""
    lock = filelock.FileLock(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink():
            path.unlink()
        with path.open("ab") as file:
            with suppress(NotImplementedError):  # some cluster file systems have no locks
                lock.acquire(blocking=False)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return lock
    except filelock.Timeout:
        pass
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)  # fails if waiting would not help
    lock.release()
    return None


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
