"""A manifest and a machine in, a stack or the reason why there is none out."""

from collections import deque
from collections.abc import Iterator

from gpuenv.errors import InputError
from gpuenv.index.load import Index
from gpuenv.index.ranges import version
from gpuenv.model.issue import NOTE, Issue, Reason, by_cause, issue
from gpuenv.model.machine import Machine
from gpuenv.model.manifest import Manifest
from gpuenv.model.solution import Solution
from gpuenv.numbers import num
from gpuenv.rules.case import Case
from gpuenv.rules.pairs import judge_pair
from gpuenv.rules.quirks import check_trials
from gpuenv.rules.stack import judge, judge_build
from gpuenv.rules.verdict import Verdict, conclude
from gpuenv.solver import candidates
from gpuenv.solver.pins import recipe_for
from gpuenv.solver.refusal import refusal
from gpuenv.solver.search import Bans, find


def solve(manifest: Manifest, machine: Machine, index: Index) -> Verdict:
    """The best stack, or why there is none. gpuenv.solver.alternatives finds the ways out."""
    require_framework(manifest)
    case = Case(manifest, machine, index)
    solution = find(case)
    if solution is None:
        return refusal(case)
    return _success(solution, case, *_newer_by_minor_compat(solution, case))


def each_solution(manifest: Manifest, machine: Machine, index: Index) -> Iterator[Verdict]:
    """Valid stacks that differ in a build or the Python, the best one first."""
    case = Case(manifest, machine, index)
    waiting: deque[Bans] = deque([frozenset()])
    seen: set[Solution] = set()
    tried = set(waiting)
    while waiting:
        bans = waiting.popleft()
        if solution := find(case, bans):
            if solution not in seen:
                seen.add(solution)
                yield _success(solution, case)
            builds = candidates.without_companions(solution.builds, index)
            following = [bans | {(build, solution.python)} for build in builds]
            waiting.extend(bans for bans in following if bans not in tried)
            tried.update(following)


def require_framework(manifest: Manifest) -> None:
    if not manifest.frameworks:
        raise InputError("name a framework, as in --framework tf==1.14, or a file with --from")


def _success(solution: Solution, case: Case, *more: Issue) -> Verdict:
    recipe = recipe_for(solution, case)
    issues = [*judge(solution, case), *check_trials(recipe, case.index), *more]
    issues += _held_back(solution, case)
    return conclude(case, issues, solution, recipe)


def _held_back(solution: Solution, case: Case) -> Iterator[Issue]:
    """A package that was asked for does not sink to an old release without a word."""
    for name in () if case.manifest.era else candidates.frameworks_of(case.manifest, case.index):
        chosen = solution.build_of(name)
        if not chosen or not case.index.frameworks[name].is_package:
            continue
        newest = candidates.choosable_builds(name, case)[0]
        if num(newest.release) <= num(chosen.release):
            continue
        others = (build for build in solution.builds if build is not chosen)
        found = [
            *judge_build(newest, case),
            *(i for b in others for i in judge_pair(b, newest, case)),
        ]
        because = [one for one in by_cause(found) if one.severity != NOTE][:1]
        yield issue(
            "held-back", NOTE, Reason.HELD_BACK, subject=chosen, newest=newest, because=because
        )


def _newer_by_minor_compat(solution: Solution, case: Case) -> Iterator[Issue]:
    manifest, limit = case.manifest, case.highest_cuda
    if manifest.minor_compat or manifest.strict or limit is None:
        return
    chosen = candidates.without_companions(solution.builds, case.index)
    newer = (
        build
        for old in chosen
        for build in candidates.of_releases(old.framework, case)
        if version(build.release) > version(old.release)
    )
    if not any(num(limit) < num(build.cuda) < (num(limit)[0] + 1,) for build in newer):
        return
    other = find(Case(manifest._replace(minor_compat=True), case.machine, case.index))
    for old in chosen:
        new = other.build_of(old.framework) if other else None
        if new and version(new.release) > version(old.release):
            yield issue("minor-compat", NOTE, Reason.MINOR_COMPAT_HELPS, subject=new)
