"""Curing failed imports with other releases: lock again, update the environment, and try again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gpuenv.errors import GpuenvError
from gpuenv.formats.lock import Lock
from gpuenv.index.load import Index
from gpuenv.installing.imports import Imports, try_uses
from gpuenv.installing.suspects import requirements_to_try
from gpuenv.locking import job as locking
from gpuenv.locking.job import LockJob
from gpuenv.model.fault import FailedImport, FaultKind
from gpuenv.model.issue import Issue, Reason
from gpuenv.model.manifest import PROOF
from gpuenv.model.use import Need
from gpuenv.rules.observations import observed
from gpuenv.tools.workspace import Workspace

MAX_TRIES = 6  # updates of the environment, apart from one that undoes the last of them
MAX_LOCKS = 12


@dataclass(frozen=True)
class State:
    """A lock, what failed in its environment, and the notes on how it came about."""

    lock: Lock
    imports: Imports
    notes: tuple[Issue, ...] = ()

    @property
    def failing(self) -> set[str]:
        """Return the names that fail, other than for want of a driver."""
        failures = self.imports.failures
        return {each.name for each in failures if each.fault.kind is not FaultKind.NEEDS_DRIVER}


@dataclass(frozen=True)
class Site:
    """An environment that may be mended, and the means to do it."""

    prefix: Path
    index: Index
    work: Workspace
    relock: Callable[[Lock, tuple[str, ...]], Lock | None]  # with more requirements, if they hold
    update: Callable[[Lock], list[Issue]]  # brings the environment to a lock


class Mender:
    """Tries other releases for each failed import in turn, and keeps those that help."""

    def __init__(self, site: Site, first: State) -> None:
        """Start from an environment that holds `first`'s lock."""
        self._site, self._best = site, first
        self._installed = first.lock
        self._of_updates: list[tuple[Lock, Issue]] = []  # each with the lock that it came from
        self._tries = self._locks = 0
        self._hopeless: set[str] = set()  # errors
        self._relocked: dict[tuple[str, tuple[str, ...]], Lock | None] = {}
        self._outcomes: dict[str, Imports] = {}  # by the digest of a lock that was tried

    def mend(self) -> State:
        """Return the state in which the fewest imports fail, and leave the environment in it.

        A release that only leads to the next error is kept while that is mended, and else undone.
        """
        state = self._best
        try:
            while failure := self._next_failure(state):
                better = self._cure(failure, state)
                if not better:
                    self._hopeless.add(failure.fault.error)
                state = better or state
                if state.failing < self._best.failing:
                    self._best = state
        except GpuenvError as error:  # such as no network, which the installation did not need
            self._site.work.progress.step(f"No other release could be tried: {error}")
        self._install(self._best.lock)
        notes = list(self._best.notes)
        for lock, found in self._of_updates:
            if not is_of_replaced(found, lock, self._best.lock):
                notes.append(found)
        return replace(self._best, notes=tuple(notes))

    def _next_failure(self, state: State) -> FailedImport | None:
        """Return a failure that the program may come to, and that has not been given up."""
        for failure in state.imports.failures:
            is_open = failure.name in state.failing and failure.fault.error not in self._hopeless
            if is_open and failure.need <= Need.IN_BRANCH and self._may_go_on():
                return failure
        return None

    def _cure(self, failure: FailedImport, state: State) -> State | None:
        """Return a state without this failure's error, in which nothing fails that did not."""
        site = self._site
        for lock in self._other_locks(failure, state.lock):
            releases = _new_releases(state.lock, lock)
            if lock.digest not in self._outcomes:
                self._tries += 1
                site.work.progress.step(f"{failure.name} fails; trying {', '.join(releases[:3])}")
                self._install(lock)
                self._outcomes[lock.digest] = try_uses(state.imports.tried, site.prefix, site.work)
            imports = self._outcomes[lock.digest]
            note = observed(Reason.IMPORTS_MENDED, failure=failure, releases=releases)
            new = State(lock, imports, (*state.notes, note))
            errors = {each.fault.error for each in imports.failures if each.name == failure.name}
            is_cured = failure.fault.error not in errors and not imports.unreached
            if is_cured and new.failing <= state.failing:
                return new
        return None

    def _other_locks(self, failure: FailedImport, lock: Lock) -> Iterator[Lock]:
        """Yield the locks that may cure a failure, the likeliest first, within the limits."""
        site = self._site
        self._install(lock)  # the search reads the environment
        seen = {lock.digest}
        for requirements in requirements_to_try(failure, lock, site.prefix, site.index, site.work):
            if not self._may_go_on():
                return
            key = (lock.digest, requirements)
            if key not in self._relocked:  # several failures often have the same suspects
                self._locks += 1
                self._relocked[key] = site.relock(lock, requirements)
            other = self._relocked[key]
            if other and other.digest not in seen:
                seen.add(other.digest)
                yield other

    def _may_go_on(self) -> bool:
        """Return whether the limits allow another try."""
        return self._tries < MAX_TRIES and self._locks < MAX_LOCKS

    def _install(self, lock: Lock) -> None:
        """Bring the environment to a lock, unless it holds that one."""
        if lock is not self._installed:
            self._of_updates += ((lock, found) for found in self._site.update(lock))
            self._installed = lock


def is_of_replaced(issue: Issue, before: Lock, after: Lock) -> bool:
    """Return whether an issue is the failed build of a release that mending has since replaced."""
    if issue.reason is not Reason.BUILD_FAILED:
        return False
    gone = {(each.name, each.version) for each in before.pip}
    gone -= {(each.name, each.version) for each in after.pip}
    return any(issue.facts["requirement"] == f"{name}=={version}" for name, version in gone)


def _new_releases(old: Lock, new: Lock) -> list[str]:
    """Return "name version" of each Python package that only the new lock has."""
    before = {(package.name, package.version) for package in old.pip}
    added = [package for package in new.pip if (package.name, package.version) not in before]
    return [f"{package.name} {package.version}" for package in added]


def relocked(job: LockJob, lock: Lock, more: tuple[str, ...], work: Workspace) -> Lock | None:
    """Return a lock again with more requirements, and otherwise as it is.

    Return None if they cannot hold, or if the request or the stack would no longer be the lock's.
    """
    if job.asked.flags.as_of in ("now", PROOF):  # the user wants the releases of that very day
        return None
    _, new = locking.lock(replace(job, previous=lock, mends=more), work)
    if not new or not {*more} <= {*new.about.mends}:
        return None
    return new if _request_of(new) == _request_of(lock) else None


def _request_of(lock: Lock) -> object:
    """Return all of a lock that a mend must leave alone."""
    about = lock.about
    releases = [(pin.name, pin.version) for pin in about.stack.frameworks]
    return sorted(about.request), about.project, about.python, releases
