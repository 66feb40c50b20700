"""The Verdict that every job returns, and the status that its issues add up to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from gpuenv.model.issue import ERROR, NOTE, WARNING, Issue, Reason, by_cause, issue
from gpuenv.model.recipe import Recipe
from gpuenv.model.report import Status
from gpuenv.model.solution import Solution
from gpuenv.model.stack import Stack
from gpuenv.rules.case import Case
from gpuenv.rules.driver import is_jetson_board

# These say that we cannot tell. That makes the status `unknown`, unless there is an error too.
DOUBTS = frozenset(
    (
        Reason.NEWER,
        Reason.OLDER,
        Reason.PRERELEASE,
        Reason.ONLY_UNCONFIRMED,
        Reason.VENDOR_UNKNOWN,
        Reason.NO_SUCH_BUILD,
        Reason.KERNELS_UNKNOWN,
        Reason.UNINDEXED,
        Reason.UNTOLD_BUILD,
        Reason.PAGE_OF_BUILDS,
        Reason.LOADING_UNKNOWN,
        Reason.OPAQUE_SCRIPT,
        Reason.INCLUDE_UNJUDGED,
        Reason.JETPACK_BUILDS,
        Reason.UNCONFIRMED_PASSES,
        Reason.NO_FRAMEWORK,
        Reason.GPU_UNKNOWN,
        Reason.UNRECOGNISED,
        Reason.IMPORTS_UNTRIED,
        Reason.LOCK_FRAMEWORK_UNKNOWN,
        Reason.MODULE_UNKNOWN,
        Reason.NEEDED_DROPPED,
        Reason.RECORDED_DOUBT,
    )
)
BEST_FIRST: tuple[Status, ...] = ("ok", "risky", "unknown", "fails")


class WayOut:
    """A change that makes a request work. Each kind is a dataclass that derives from this.

    gpuenv.solver.ways_out has those that make a new environment, and gpuenv.repair.advice the one
    that changes an environment in place.
    """


@dataclass(frozen=True)
class Verdict:
    """All that was found about a case, without words. gpuenv.reporting makes a Report of it."""

    case: Case
    issues: tuple[Issue, ...]
    solution: Solution | None = None
    recipe: Recipe | None = None  # set by a solve that succeeds
    nearest_miss: Solution | None = None  # set by one that does not
    stack: Stack | None = None  # the versions, where a lock or a log tells them best
    ways_out: tuple[WayOut, ...] = ()  # least disruption first

    @property
    def status(self) -> Status:
        """Return ok, risky, fails or unknown."""
        return status_of(self.issues, strict=self.case.manifest.strict)

    @property
    def works(self) -> bool:
        """Return whether the program is known to start: the status is ok or risky."""
        return self.status in ("ok", "risky")

    def adding(self, issues: Iterable[Issue]) -> "Verdict":
        """Return a copy with more issues after its own."""
        return replace(self, issues=(*self.issues, *issues))


def status_of(issues: Iterable[Issue], *, strict: bool = False) -> Status:
    """Return the status that issues add up to. With `strict`, a warning makes it `fails`."""
    issues = list(issues)
    severities = {found.severity for found in issues}
    if ERROR in severities:
        return "fails"
    if any(found.reason in DOUBTS for found in issues):
        return "unknown"
    if WARNING in severities:
        return "fails" if strict else "risky"
    return "ok"


def conclude(
    case: Case,
    issues: Iterable[Issue],
    solution: Solution | None = None,
    recipe: Recipe | None = None,
) -> Verdict:
    """Return the Verdict with these issues, root cause first, and notes on what was assumed."""
    ordered = (*by_cause(issues), *_assumptions(case, solved=solution is not None))
    return Verdict(case, ordered, solution, recipe)


def input_notes(case: Case) -> Iterator[Issue]:
    """Yield a note for each thing that the readers of the machine or the index had to skip."""
    for text in (*case.machine.notes, *case.index.problems):
        yield issue("assumed", NOTE, Reason.INPUT_NOTE, text=text)


def _assumptions(case: Case, *, solved: bool) -> Iterator[Issue]:
    """Yield notes on what is not known about the machine. `solved` means there is a stack."""
    if is_jetson_board(case.machine, case.index):
        yield issue("assumed", NOTE, Reason.JETPACK)
    yield from input_notes(case)
    for gpu in case.machine.gpus:
        if not gpu.cc:
            yield issue("assumed", NOTE, Reason.GPU_UNKNOWN, name=gpu.name or "a GPU")
    unknown = []
    if not case.gpus:
        unknown.append("GPU")
    if case.ceiling is None:
        unknown.append("driver")
    if solved and unknown:
        yield issue("assumed", NOTE, Reason.MACHINE_UNKNOWN, unknown=unknown)
