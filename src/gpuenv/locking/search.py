"""The best stack around which every other package can be resolved."""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from gpuenv.checking.locked import frameworks_of
from gpuenv.errors import InputError, OutsideError
from gpuenv.formats.lock import Lock
from gpuenv.index.records import LIBRARIES
from gpuenv.locking import explain
from gpuenv.locking.carried import carried
from gpuenv.locking.conflict import Conflict
from gpuenv.locking.stack_lock import Context, Locked, StackLocker
from gpuenv.locking.workspace import on_disk
from gpuenv.model.issue import ERROR, NOTE, Issue, reported
from gpuenv.model.manifest import Manifest
from gpuenv.model.recipe import Pin
from gpuenv.model.report import Stack
from gpuenv.model.requirement import FrameworkRequirement
from gpuenv.numbers import num
from gpuenv.projects.project import Project
from gpuenv.reporting.reports import stack_of
from gpuenv.rules.verdict import Verdict
from gpuenv.solver import candidates
from gpuenv.solver.solve import each_solution, solve

MAX_ATTEMPTS = 40  # stacks given to the resolvers
MAX_STACKS = 400  # stacks looked at

log = logging.getLogger(__name__)


def lock_around(
    best: Verdict, project: Project | None, context: Context
) -> tuple[Verdict, Lock | None]:
    """`best` is the solver's first answer. The lock may be of a later one."""
    python = _stack(best).python
    if context.installer == "pip" and not python:
        raise InputError("this stack has no Python packages: lock it as conda-lock.yml")
    if _is_too_old(best):
        raise InputError(
            f"locking needs Python {candidates.OLDEST_LOCKED_PYTHON} or newer, not {python}. "
            "Ask for another with --python, or use `gpuenv solve`."
        )
    search = _Search(best, project, context)
    with on_disk("lock"):
        for solved in search.stacks():
            if locked := search.attempt(solved):
                solved, locked = search.with_wheels(solved, locked)
                return solved.adding(locked.notes), locked.lock
    return search.failure(), None


class _Failure(NamedTuple):
    solved: Verdict
    conflict: Conflict

    @property
    def causes(self) -> set[str]:
        """The pins to blame. A stack that has them all would fail in the same way."""
        return _without_builds(pin for pin in self.conflict.involved if pin.role != "user")

    def told(self, lead: str = "") -> str:
        return lead + explain.conflict(self.conflict, _stack(self.solved))


class _Search:
    """Tries stacks from the best down, passing over those that an earlier conflict rules out."""

    def __init__(self, best: Verdict, project: Project | None, context: Context) -> None:
        self._best, self._project, self._context = best, project, context
        self._manifest, self._machine = best.case.manifest, best.case.machine
        self._failures: list[_Failure] = []

    def stacks(self) -> Iterator[Verdict]:
        yield from self._as_before()
        yield self._best
        yield from islice(self._others(), MAX_STACKS)

    def attempt(self, solved: Verdict) -> Locked | None:
        locker, name = self._locker(solved), explain.stack_name(_stack(solved))
        if solved.status == "fails" or _is_too_old(solved) or self._ruled_out_by(locker):
            log.debug("%s is passed over", name)
            return None
        self._context.work.progress.step(f"Resolving around {name}")
        try:
            return locker.lock()
        except Conflict as conflict:
            log.debug("%s does not resolve: %s", name, conflict)
            self._failures.append(_Failure(solved, conflict))
            return None

    def with_wheels(self, solved: Verdict, locked: Locked) -> tuple[Verdict, Locked]:
        """The same frameworks under a Python for which the user's old pins have wheels, if any."""
        lead = "This is not the first choice of stack. "
        why = [reported("conflict", NOTE, failure.told(lead)) for failure in self._failures[:1]]
        same = self._with_frameworks(_stack(solved))
        for python in () if self._manifest.python else locked.better_pythons:
            other = self._solved(same._replace(python=python))
            usable = other.recipe and other.status in ("ok", solved.status)
            if usable and (better := self.attempt(other)) and not better.better_pythons:
                why.append(explain.note(f"Python {python} was taken, because it has more wheels."))
                solved, locked = other, better
                break
        return solved, locked._replace(notes=why + locked.notes)

    def failure(self) -> Verdict:
        first = self._failures[0]
        if all(pin.role != "user" for pin in first.conflict.involved):
            advice = "An index, a channel or a mirror may lack a package that the stack needs."
            raise OutsideError(f"{first.told()}\n{advice}")
        issues: list[Issue] = [reported("conflict", ERROR, first.told())]
        if len(self._failures) > 1:
            lead = f"Of {len(self._failures)} stacks that were tried, this was the last. "
            issues.append(reported("conflict", NOTE, self._failures[-1].told(lead)))
        return Verdict(self._best.case, tuple(issues))

    def _solved(self, manifest: Manifest) -> Verdict:
        return solve(manifest, self._machine, self._context.index)

    def _locker(self, solved: Verdict) -> StackLocker:
        return StackLocker(solved, carried(self._project, solved), self._context)

    def _ruled_out_by(self, locker: StackLocker) -> _Failure | None:
        specs = _without_builds(locker.every_pin())
        return next((failure for failure in self._failures if failure.causes <= specs), None)

    def _with_frameworks(self, stack: Stack) -> Manifest:
        """The manifest, narrowed to the stack's releases of the frameworks that it asks for."""
        manifest, index = self._manifest, self._context.index
        names = {one.framework for one in manifest.frameworks}
        names.update(candidates.frameworks_of(manifest, index))
        kept = [one for one in frameworks_of(stack, index) if one.framework in names]
        return manifest._replace(frameworks=(*manifest.frameworks, *kept))

    def _as_before(self) -> Iterator[Verdict]:
        """The previous lock's stack, or as much of it as the request still allows."""
        previous = self._context.previous
        if not previous or previous.about.stack == _stack(self._best):
            return
        stack = previous.about.stack
        frameworks = self._with_frameworks(stack)
        python = frameworks._replace(python=frameworks.python or stack.python)
        cuda, cudnn, nccl = (
            python.library(name) or (pin.version if pin and pin.provider != "bundled" else None)
            for name, pin in zip(LIBRARIES, (stack.cuda, stack.cudnn, stack.nccl), strict=True)
        )
        for narrowed in (python._replace(cuda=cuda, cudnn=cudnn, nccl=nccl), python, frameworks):
            solved = self._solved(narrowed)
            if solved.recipe and solved.status in ("ok", self._best.status):
                yield solved
                return

    def _others(self) -> Iterator[Verdict]:
        manifest, index = self._manifest, self._context.index
        solutions = each_solution(manifest, self._machine, index)
        # A conflict among the user's own packages has no cause in the stack.
        while all(f.causes for f in self._failures) and len(self._failures) < MAX_ATTEMPTS:
            solved = next(solutions, None)
            if solved is None:
                return
            yield solved
            failure = self._ruled_out_by(self._locker(solved))
            if failure and (ban := self._against_release(solved, failure.conflict)):
                manifest = manifest._replace(frameworks=(*manifest.frameworks, ban))
                solutions = each_solution(manifest, self._machine, index)

    def _against_release(self, solved: Verdict, conflict: Conflict) -> FrameworkRequirement | None:
        """A ban on the stack's release, if no other build of it and no Python would help."""
        assert solved.solution
        roles = {pin.role for pin in conflict.involved}
        if conflict.side != "pip" or not roles <= {"user", "framework", "remedy"}:
            return None
        index = self._context.index
        main = candidates.main_builds(solved.solution.builds, index)
        named = [build for build in solved.solution.builds if conflict.mentions(build.package)]
        if not named and len(main) > 1:
            return None
        blamed = (named or main)[0]
        build = solved.solution.build_of(index.frameworks[blamed.framework].companion_of) or blamed
        other = f"!={build.release}"
        return FrameworkRequirement(build.framework, SpecifierSet(other), build.package + other)


def _stack(solved: Verdict) -> Stack:
    stack = stack_of(solved)
    assert stack
    return stack


def _is_too_old(solved: Verdict) -> bool:
    python = _stack(solved).python
    return python is not None and num(python) < num(candidates.OLDEST_LOCKED_PYTHON)


def _without_builds(pins: Iterable[Pin]) -> set[str]:
    """The builds of one release ask the same of other packages, NVIDIA's aside."""
    return {pin.spec if "@" in pin.spec else pin.spec.partition("+")[0] for pin in pins}
