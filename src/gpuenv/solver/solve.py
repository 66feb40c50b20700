"""A manifest and a machine in, a stack or the reason why there is none out."""

from collections import deque
from collections.abc import Iterator

from gpuenv.errors import InputError
from gpuenv.index.load import Index
from gpuenv.index.ranges import version
from gpuenv.model.issue import ERROR, NOTE, WARNING, Issue, Reason, by_cause, issue
from gpuenv.model.machine import Machine
from gpuenv.model.manifest import Manifest
from gpuenv.model.solution import Solution
from gpuenv.numbers import num
from gpuenv.rules.absent import why_absent
from gpuenv.rules.case import Case
from gpuenv.rules.driver import check_driver
from gpuenv.rules.pairs import IRRECONCILABLE, judge_pair
from gpuenv.rules.quirks import check_trials
from gpuenv.rules.stack import judge, judge_build
from gpuenv.rules.verdict import Verdict, conclude
from gpuenv.solver import candidates
from gpuenv.solver.closest import closest
from gpuenv.solver.following import as_an_installer_would
from gpuenv.solver.pins import recipe_for
from gpuenv.solver.search import Bans, find

_OF_THE_MACHINE = (
    Reason.KERNELS,
    Reason.BELOW_FLOOR,
    Reason.GLIBC,
    Reason.DRIVER,
    Reason.DRIVER_BROKEN,
)


def solve(manifest: Manifest, machine: Machine, index: Index) -> Verdict:
    """The best stack, or why there is none. gpuenv.solver.alternatives finds the ways out."""
    require_framework(manifest)
    case = Case(manifest, machine, index)
    solution = find(case)
    if solution is None:
        return _failure(case)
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


def _failure(asked: Case) -> Verdict:
    case = Case(as_an_installer_would(asked), asked.machine, asked.index)
    choices, absent = {}, []
    for framework in candidates.frameworks_of(case.manifest, case.index):
        choices[framework] = candidates.choosable_builds(framework, case)
        for name in candidates.companions_of(framework, case.manifest, case.index):
            choices[name] = candidates.matching_builds(name, case)
    for name in (name for name, builds in choices.items() if not builds):
        if unconfirmed := candidates.matching_builds(name, case):
            absent.append(
                issue("no-build", WARNING, Reason.ONLY_UNCONFIRMED, subject=unconfirmed[0])
            )
        else:
            wanted = case.manifest.wanted(name)
            absent.append(why_absent(wanted, candidates.of_releases(name, case), case))
    if absent:
        return conclude(asked, [*check_driver(case.machine, case.index), *absent])
    miss = closest(choices, case)
    return conclude(asked, _in_the_way(judge(miss, case)))._replace(nearest_miss=miss)


def _in_the_way(issues: list[Issue]) -> list[Issue]:
    errors = [found for found in issues if found.severity == ERROR]
    if any(found.reason in IRRECONCILABLE for found in errors):
        return [found for found in errors if found.reason in (*IRRECONCILABLE, *_OF_THE_MACHINE)]
    # Under --strict it is a risk that stands in the way.
    risks = [found._replace(severity=ERROR) for found in issues if found.severity == WARNING]
    return errors or risks or [issue("conflict", ERROR, Reason.NO_COMBINATION)]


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
