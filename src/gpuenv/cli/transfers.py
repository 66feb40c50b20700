"""Progress for the commands that lock, download and install."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from rich import progress as bars
from rich.console import Console
from rich.table import Column

from gpuenv.cli.terminal import say
from gpuenv.locking.workspace import Progress, Workspace
from gpuenv.network import settings
from gpuenv.network.download import Advance

LOGGED_BYTES = 50 * 10**6


@contextmanager
def workspace() -> Iterator[Workspace]:
    """The user's workspace. While it is open, a scheduler's SIGTERM cleans up as Ctrl-C does."""
    progress = _Bars() if sys.stderr.isatty() else _Log()
    endings = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    taken = [number for number in endings if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _end)
    try:
        yield Workspace(settings.load(), progress)
    finally:
        progress.close()
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def megabytes(count: int) -> str:
    return f"{count / 10**6:,.0f} MB" if count >= 10**6 else "under 1 MB"


def _end(number: int, _: object) -> NoReturn:
    sys.exit(128 + number)


class _Log(Progress):
    """For a batch job's log: a line for each step, and for each large file."""

    def __init__(self) -> None:
        self._writing = threading.Lock()
        self._closed = False

    def step(self, text: str) -> None:
        with self._writing:
            if not self._closed:
                self._write(text)

    @contextmanager
    def transfer(self, name: str) -> Iterator[Advance]:
        announced = False

        def advance(done: int, total: int | None) -> None:
            nonlocal announced
            if not announced and total and total >= LOGGED_BYTES:
                announced = True
                self.step(f"  {name} ({megabytes(total)})")

        yield advance

    def close(self) -> None:
        """Downloads that a failure left running have no more to say."""
        with self._writing:
            self._closed = True

    def _write(self, text: str) -> None:
        say(text, hanging=2)


class _Bars(_Log):
    """For a terminal: below the steps, a bar for each running download."""

    def __init__(self) -> None:
        super().__init__()
        name = Column(no_wrap=True, max_width=34)
        self._bars = bars.Progress(
            bars.TextColumn("  {task.description}", markup=False, table_column=name),
            bars.BarColumn(bar_width=12),
            bars.DownloadColumn(),
            bars.TransferSpeedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )

    @contextmanager
    def transfer(self, name: str) -> Iterator[Advance]:
        with self._writing:
            if not self._closed:
                self._bars.start()
            task = self._bars.add_task(name, total=None)
        try:
            yield lambda done, total: self._bars.update(task, completed=done, total=total)
        finally:
            self._bars.remove_task(task)

    def close(self) -> None:
        super().close()
        self._stop()

    def _write(self, text: str) -> None:
        if not self._bars.tasks:
            self._stop()
        super()._write(text)

    def _stop(self) -> None:
        if self._bars.live.is_started:
            self._bars.stop()
