"""The answer to a request, and its JSON form."""

from typing import Any, Literal, NamedTuple

from gpuenv.model.machine import Machine
from gpuenv.model.recipe import Recipe

SCHEMA = 1

Status = Literal["ok", "risky", "fails", "unknown"]


class Finding(NamedTuple):
    code: str
    severity: str  # error, warning or note
    message: str


class PinnedFramework(NamedTuple):
    name: str  # the distribution: "tensorflow-gpu"
    version: str
    kernels: str | None  # native or jit; None when no GPU is known or one cannot run it
    evidence: str
    proven: bool


class PinnedLibrary(NamedTuple):
    version: str | None
    provider: str  # conda, pip, bundled or system


class Stack(NamedTuple):
    python: str | None
    frameworks: tuple[PinnedFramework, ...]
    cuda: PinnedLibrary | None
    cudnn: PinnedLibrary | None
    nccl: PinnedLibrary | None

    def to_json(self) -> dict[str, Any]:
        libraries = {"cuda": self.cuda, "cudnn": self.cudnn, "nccl": self.nccl}
        return {
            "python": self.python,
            "frameworks": [framework._asdict() for framework in self.frameworks],
            **{name: pin._asdict() if pin else None for name, pin in libraries.items()},
        }


class Alternative(NamedTuple):
    """A change that makes the request work. `gpuenv` followed by `args` succeeds anywhere."""

    change: str  # build, minor-compat, framework, fork, python, driver, gpu or os
    summary: str
    args: tuple[str, ...]
    status: Status = "ok"
    steps: tuple[str, ...] = ()  # "tensorflow-gpu 2.10 → 2.3"
    cost: str = ""
    nodes: tuple[str, ...] = ()  # when it serves only a part of a cluster: which,
    selector: str = ""  # and how to ask the scheduler for them


class Report(NamedTuple):
    status: Status
    machine: Machine
    stack: Stack | None = None
    findings: tuple[Finding, ...] = ()  # root cause first
    alternatives: tuple[Alternative, ...] = ()  # least disruption first
    recipe: Recipe | None = None  # set by a solve that succeeds
    ceiling: str | None = None  # the newest CUDA that the machine's driver runs

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "status": self.status,
            "machine": {
                **self.machine.to_json(),
                "max_cuda": self.ceiling or self.machine.max_cuda,
            },
            "stack": self.stack.to_json() if self.stack else None,
            "findings": [finding._asdict() for finding in self.findings],
            "alternatives": [
                {key: list(v) if isinstance(v, tuple) else v for key, v in way._asdict().items()}
                for way in self.alternatives
            ],
        }
