"""Two builds in one environment."""

from collections.abc import Iterator

from gpuenv.index.ranges import within
from gpuenv.index.records import LIBRARIES, Build
from gpuenv.model.issue import ERROR, WARNING, Issue, Reason, issue
from gpuenv.model.requirement import admits, collisions
from gpuenv.numbers import num
from gpuenv.rules import libraries
from gpuenv.rules.case import Case
from gpuenv.rules.packages import firm_requirements, required_by

# Frameworks that cannot share an environment have no right Python or libraries to name.
IRRECONCILABLE = frozenset(
    (
        *(Reason.PAIR_RUNTIME, Reason.PAIR_MODULE, Reason.PAIR_PYTHON),
        *(Reason.PAIR_CUDA, Reason.PAIR_CUDNN, Reason.PAIR_REQUIRES),
    )
)


def judge_pair(first: Build, second: Build, case: Case) -> Iterator[Issue]:
    """A framework comes before its companions."""
    one, other = (case.index.frameworks[build.framework] for build in (first, second))
    if other.companion_of == one.name:
        yield from _check_companion(second, first, case)
    elif not one.companion_of and not other.companion_of:
        yield from _check_frameworks(first, second, case)


def meets(build: Build, dependent: Build) -> bool:
    """Whether a build's release is one that another build's requirements allow."""
    asked = (one for one in required_by(dependent) if one.name == build.package)
    return all(admits(one.specifier, build.release) for one in asked)


def _check_companion(companion: Build, build: Build, case: Case) -> Iterator[Issue]:
    facts = {"subject": companion, "other": build}
    if not meets(build, companion):
        pins = [one for one in required_by(companion) if one.name == build.package]
        yield Issue("conflict", ERROR, Reason.COMPANION_RELEASE, {**facts, "pins": pins})
    elif companion.cuda and not _share_cuda(companion, build, case):
        yield Issue("conflict", ERROR, Reason.COMPANION_CUDA, facts)


def _share_cuda(companion: Build, build: Build, case: Case) -> bool:
    """The solver takes both from one place, so that a file needs only one vendor's index."""
    if not case.given and companion.origin != build.origin:
        return False
    any_minor = case.index.frameworks[companion.framework].any_minor
    if any_minor and within(companion.release, any_minor) and (case.given or build.on_pypi):
        return num(companion.cuda)[0] == num(build.cuda)[0]
    return companion.cuda == build.cuda


def _check_frameworks(first: Build, second: Build, case: Case) -> Iterator[Issue]:
    pair = {"subject": first, "other": second}
    frameworks = case.index.frameworks
    if first.registry != second.registry:
        yield Issue("conflict", ERROR, Reason.PAIR_RUNTIME, pair)
        return
    if frameworks[first.framework].module == frameworks[second.framework].module:
        yield Issue("conflict", ERROR, Reason.PAIR_MODULE, pair)
    if set(first.pythons).isdisjoint(second.pythons):
        yield Issue("conflict", ERROR, Reason.PAIR_PYTHON, pair)
    if num(first.cuda)[:1] != num(second.cuda)[:1]:
        yield Issue("conflict", ERROR, Reason.PAIR_CUDA, pair)
        return
    if first.cudnn and second.cudnn and num(first.cudnn)[0] != num(second.cudnn)[0]:
        yield Issue("conflict", ERROR, Reason.PAIR_CUDNN, pair)
        return
    yield from _check_sharing(first, second, case)
    yield from _check_sharing(second, first, case)
    for pins in collisions(firm_requirements(first, case), firm_requirements(second, case)):
        yield Issue("conflict", ERROR, Reason.PAIR_REQUIRES, {**pair, "pins": pins})


def _check_sharing(owner: Build, user: Build, case: Case) -> Iterator[Issue]:
    """The libraries that one build brings, as the other meets them."""
    for name in LIBRARIES:
        own = libraries.own_library(owner, name, case.index)
        if own and user.source_of(name) == "pip":
            yield from libraries.check_one_copy(user, own)
        elif own and name == "cudnn":
            yield from libraries.check_loads(user, own, case.index)
    # An owner's CUDA wheels can load first, whatever toolkit is installed beside them.
    shares = (owner.cuda_from, user.cuda_from) == ("pip", "external")
    if shares and num(owner.cuda) < num(user.cuda):
        yield issue("missing-library", WARNING, Reason.TOOLKIT_OLD, subject=user, cuda=owner.cuda)
