"""Whether a lock suits a machine, and which warnings it must carry from its making to its use."""

from collections.abc import Iterable, Iterator, Sequence

from gpuenv.model.issue import ERROR, NOTE, WARNING, Issue, Reason, faults_in, issue, warnings_in
from gpuenv.model.machine import Machine
from gpuenv.model.report import Finding
from gpuenv.rules.code_needs import LEFT_OUT, UNMET_IMPORT
from gpuenv.rules.verdict import DOUBTS, Verdict, status_of

RECORDED = (Reason.RECORDED, Reason.RECORDED_DOUBT)  # the reasons of stored warnings
SETTLED_BY_IMPORTING = (UNMET_IMPORT, LEFT_OUT)

_ONLY_OF_SOLVE = ("offline", "output")  # the codes of notes that a lock makes untrue
_OF_THE_CODE = ("api-break", "python-2")
_SETTLED_BY_INSTALLING = ("build-tools", "missing-library")  # the environment shows the truth


def check_platform(platform: str, machine: Machine) -> Iterator[Issue]:
    """Yield an error if a lock is for another system or processor than the machine's."""
    if platform not in machine.platforms:
        yield issue("no-build", ERROR, Reason.LOCK_PLATFORM, platform=platform, machine=machine)


def check_sources(from_elsewhere: Sequence[str]) -> Iterator[Issue]:
    """Yield an error, for --no-vendor-indexes, if anything is from neither PyPI nor conda-forge."""
    if from_elsewhere:
        yield issue("no-build", ERROR, Reason.LOCK_FROM_VENDOR, names=list(from_elsewhere))


def without_assumptions(issues: Iterable[Issue]) -> list[Issue]:
    """Return the faults and the doubts. Other notes are about gaps that a lock does not have.

    What the builds require is left out too: the resolver read it from the very files.
    """
    kept = [found for found in issues if found.severity != NOTE or found.reason in DOUBTS]
    return [found for found in kept if found.reason is not Reason.REQUIRES]


def of_brought_framework(issues: Sequence[Issue]) -> list[Issue]:
    """Return the faults of a framework that is only a dependency. A CPU build of it has none."""
    if any(found.code == "cpu-build" for found in issues):
        return []
    return faults_in(issues)


def without_notes_of_solve(issues: Iterable[Issue]) -> list[Issue]:
    """Return the issues without the notes on what `solve` leaves undone, which `lock` has done."""
    kept = [found for found in issues if found.code not in _ONLY_OF_SOLVE]
    return [found for found in kept if found.reason is not Reason.NEIGHBOURS_HELD]


def as_locked(foreseen: Sequence[Issue], of_lock: Sequence[Issue]) -> list[Issue]:
    """Return a solve's issues, with the faults between packages as they are in the finished lock.

    The lock is the best that the request allows, so these are warnings, and it is still written.
    """
    kept = [found for found in foreseen if found.reason is not Reason.NEIGHBOUR_MISFIT]
    reasons = {found.reason for found in kept}
    new = [fault for fault in faults_in(of_lock) if fault.reason not in reasons | DOUBTS]
    return [*kept, *(fault._replace(severity=WARNING) for fault in new)]


def forbids_installing(of_lock: Verdict) -> bool:
    """Return whether a lock fails for more than its other packages, which `install` can try."""
    rest = [found for found in of_lock.issues if found.reason is not Reason.NEIGHBOUR_MISFIT]
    is_strict = of_lock.case.manifest.strict
    return status_of(of_lock.issues if is_strict else rest, strict=is_strict) == "fails"


def warnings_to_record(when_locked: Iterable[Issue], from_header: Iterable[Issue]) -> list[Issue]:
    """Return the warnings that a lock must store, since judging its stack will not find them.

    `when_locked` are all issues of its making, and `from_header` those that its stack gives.
    """
    found_again = {found.reason for found in from_header}
    return [warning for warning in warnings_in(when_locked) if warning.reason not in found_again]


def recorded(warning: Finding) -> Issue:
    """Return the issue for a warning that a lock stores."""
    reason = Reason.RECORDED_DOUBT if warning.code == UNMET_IMPORT else Reason.RECORDED
    return issue(warning.code, WARNING, reason, message=warning.message)


def warnings_about_code(stored: Iterable[Finding]) -> list[Issue]:
    """Return those of a lock's warnings that are about its project's code, which no file shows."""
    return [recorded(warning) for warning in stored if warning.code in _OF_THE_CODE]


def warnings_after_installing(
    of_lock: Iterable[Issue], installed: Iterable[Issue], *, has_imported: bool
) -> list[Issue]:
    """Return the lock's stored warnings that still hold, and that its environment does not show.

    That the code may be too old for the framework, or that a package was left out, stays true.
    `has_imported` means that the program's imports have been tried.
    """
    settled = {*_SETTLED_BY_INSTALLING, *(fault.code for fault in faults_in(installed))}
    if has_imported:
        settled.update(SETTLED_BY_IMPORTING)
    stored = [found for found in of_lock if found.reason in RECORDED]
    return [warning for warning in stored if warning.code not in settled]
