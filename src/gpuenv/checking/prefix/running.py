"""`check --run`: computing in the environment, and what the outcome means."""

import json
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpuenv.checking.prefix.environment import Environment
from gpuenv.files import reason
from gpuenv.model.issue import ERROR, NOTE, WARNING, Issue, reported
from gpuenv.text import listed, one_line

TIME_LIMIT = 900  # compiling PTX on a first start can take minutes
SCRIPT = Path(__file__).parent / "payload" / "exercise.py"

_MARK = b"gpuenv-event "
_TAIL = 2**20
_OPERATIONS = {
    "matmul": "a matrix product",
    "convolution": "a convolution",
    "fft": "an FFT",
    "all-reduce": "an all-reduce",
}


class Event(NamedTuple):
    step: str  # import, listing, or one of the operations
    gpu: int | str | None  # its number, "all", or None for the CPU
    state: str  # right, wrong, failed, absent, late; started, while it runs
    detail: object


class Outcome(NamedTuple):
    issues: tuple[Issue, ...]
    on_gpu: bool  # whether any operation ran on a GPU and gave the right result


def run_in(environment: Environment, module: str, installed: str) -> Outcome:
    """`installed` names the framework in messages."""
    events = _events(environment, module)
    on_gpu = any(event.gpu is not None and event.state == "right" for event in events)
    return Outcome((*_failures(events, installed), *_summary(events, installed)), on_gpu)


def _events(environment: Environment, module: str) -> list[Event]:
    """The last word on each step."""
    ending = ("failed", "")
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        tempfile.TemporaryFile() as output,
    ):
        try:
            status = subprocess.run(
                [environment.executable, "-B", SCRIPT, module],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=folder,
                env=environment.variables,
                timeout=TIME_LIMIT,
            ).returncode
            ending = ("failed", f"Python {_ended(status)}")
        except subprocess.TimeoutExpired:
            ending = ("late", "")
        except (OSError, ValueError) as error:
            ending = ("failed", f"{environment.executable} does not start: {reason(error)}")
        output.seek(max(0, output.seek(0, 2) - _TAIL))
        lines = [line for line in output.read().splitlines() if line.strip()]

    events = {("import", None): Event("import", None, "started", "")}
    for line in lines:
        with suppress(ValueError, TypeError):
            (step, gpu), state, detail = json.loads(line.partition(_MARK)[2])
            events[step, gpu] = Event(step, gpu, state, detail)
    state, detail = ending
    if lines and _MARK not in lines[-1]:
        detail += f" after: {lines[-1].decode(errors='replace').strip()}"
    return [
        event._replace(state=state, detail=detail) if event.state == "started" else event
        for event in events.values()
    ]


def _ended(status: int) -> str:
    with suppress(ValueError):
        return f"was stopped by {signal.Signals(-status).name}"
    return f"ended with status {status}"


def _failures(events: list[Event], installed: str) -> Iterator[Issue]:
    for event in events:
        doing = {"import": "the import", "listing": "listing the GPUs"}.get(event.step)
        doing = doing or f"{_OPERATIONS.get(event.step)} on {_place(event.gpu)}"
        if event.state == "failed" and "libcuda.so.1: cannot open" in str(event.detail):
            message = f"{installed} cannot even be imported without NVIDIA's driver, and there is"
            yield reported("not-run", NOTE, f"{message} none here. Nothing was tried.")
        elif event.state == "failed":
            # Some builds lack an operation on the CPU, which says nothing about the GPU.
            severity = WARNING if event.step in _OPERATIONS and event.gpu is None else ERROR
            detail = str(event.detail)[:300].rstrip(".")
            yield reported(
                "run-failed", severity, f"With {installed}, {doing} fails: {one_line(detail)}."
            )
        elif event.state == "late":
            message = f"With {installed}, {doing} had not ended after {TIME_LIMIT} seconds."
            yield reported("run-failed", WARNING, message)
        elif event.state == "wrong" and event.step == "listing":
            message = f"{installed} finds no GPU, although the driver offers {event.detail}."
            yield reported("run-failed", ERROR, message)
        elif event.state == "wrong":
            message = f"With {installed}, {doing} gives a wrong result and no error."
            yield reported("run-failed", ERROR, message)


def _summary(events: list[Event], installed: str) -> Iterator[Issue]:
    if events[0].state == "absent":
        yield reported("not-run", NOTE, f"gpuenv has no operations to try with {installed}.")
    done = [event for event in events if event.step in _OPERATIONS]
    right: dict[int | str | None, list[str]] = {}
    for event in (event for event in done if event.state == "right"):
        right.setdefault(event.gpu, []).append(_OPERATIONS[event.step])
    on_cpu = right.pop(None, [])
    for gpu, operations in right.items():
        message = f"On {_place(gpu)}, {installed} gives the CPU's result for {listed(operations)}."
        yield reported("ran", NOTE, message)
    if any(event[:1] + event[2:] == ("listing", "right", 0) for event in events):
        ran = f"computes {listed(on_cpu)} on the CPU" if on_cpu else "imports"
        message = (
            f"{installed} {ran}. No GPU answers here, so nothing was tried on one: not the matrix"
            " product, the convolution, the FFT or the all-reduce."
        )
        yield reported("not-run", NOTE, message)
    elif absent := [_OPERATIONS[event.step] for event in done if event.state == "absent"]:
        yield reported(
            "not-run", NOTE, f"gpuenv cannot try {listed(absent, 'or')} with {installed}."
        )


def _place(gpu: int | str | None) -> str:
    return "the CPU" if gpu is None else "all GPUs" if gpu == "all" else f"GPU {gpu}"
