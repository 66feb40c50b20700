"""The smallest changes that make a request work. Each one is confirmed by solving it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import partial
from itertools import islice
from typing import NamedTuple

from gpuenv.index.load import Index
from gpuenv.index.ranges import version
from gpuenv.model.issue import WARNING, Issue
from gpuenv.model.machine import Gpu, Machine
from gpuenv.model.manifest import Manifest
from gpuenv.model.requirement import FrameworkRequirement
from gpuenv.model.solution import Solution
from gpuenv.numbers import num, series
from gpuenv.rules.case import Case
from gpuenv.rules.driver import (
    branch_of,
    ceiling,
    drives,
    first_branch,
    highest_cuda,
    is_jetson_board,
)
from gpuenv.rules.kernels import build_runs_on
from gpuenv.rules.platform import is_for
from gpuenv.rules.quirks import check_trials
from gpuenv.rules.stack import judge
from gpuenv.solver import candidates
from gpuenv.solver.pins import recipe_for
from gpuenv.solver.search import find
from gpuenv.specs import parse_framework


class Change(Enum):
    """The kinds of change, mildest first."""

    BUILD = auto()
    RISK = auto()
    MINOR_COMPAT = auto()
    PACKAGES = auto()
    PYTHON = auto()
    FORK = auto()
    FRAMEWORK = auto()
    REPAIR = auto()
    DRIVER = auto()
    OS = auto()
    ONE_GPU = auto()
    GPU = auto()


class Proposal(NamedTuple):
    """A changed request or machine, and the stack that it has."""

    manifest: Manifest
    machine: Machine
    changes: tuple[Change, ...]
    solution: Solution
    risks: Sequence[Issue]
    capabilities: tuple[str, ...] = ()  # of a change of GPU: all that would do

    @property
    def ok(self) -> bool:
        return not self.risks


class _Try(NamedTuple):
    manifest: Manifest
    machine: Machine
    changes: tuple[Change, ...] = ()


_Step = Callable[[_Try], Iterable[_Try]]


def proposals(case: Case, present: Solution | None, *, only_ok: bool = False) -> list[Proposal]:
    """Least disruption first. `present` is the stack that failed, or that came closest.

    In a case that is given, the user's own builds and libraries may be replaced.
    """
    search = _Search(case.index, present, only_ok=only_ok)
    return search.ways(search.start(case.manifest, case.machine, case.given))


class _Search:
    def __init__(self, index: Index, present: Solution | None, *, only_ok: bool) -> None:
        self.index = index
        self.present = present
        self.only_ok = only_ok
        self.solved: dict[tuple[Manifest, Machine], Solution | None] = {}

    def start(self, manifest: Manifest, machine: Machine, given: bool) -> _Try:
        """The request as `solve` would take it, on the machine as flags can describe it."""
        changes = [Change.REPAIR] * bool(machine.broken)
        if given:
            manifest = manifest.any_build()
            changes.append(Change.BUILD)
        if len(machine.platforms) == 1:
            branch = machine.driver and branch_of(machine.driver, self.index)
            if machine.groups and branch and not drives(branch, machine):
                # The lowest driver is of other nodes than the oldest GPU.
                machine = machine._replace(driver=None, max_cuda=ceiling(machine, self.index))
            machine = machine._replace(groups=())
        return _Try(manifest, machine._replace(broken=None, notes=()), tuple(changes))

    def ways(self, start: _Try) -> list[Proposal]:
        if start.changes and (ready := self.way(start)) and ready.ok:
            return [ready]
        keeping = [self.other_build, self.minor_compat, self.other_python, self.accept_risk]
        keeping += [self.loosen_packages]
        heavy = [self.newer_driver, self.wsl]
        light = [*self.works([start] if start.changes else [])]
        light += (way for step in keeping for way in self.first(step(start)))
        moved = [*self.forks(start), *self.other_releases(start)]
        costly = [way for step in heavy for way in self.first(step(start))]
        if any(map(self.sinks_a_package, costly)):
            drivers = self.works(self.newer_driver(start))
            costly += islice((way for way in drivers if not self.sinks_a_package(way)), 1)
        if not light and not costly:  # no one change keeps the release
            costly += self.combined(start, [*keeping, *heavy])
        if not light and not costly and not moved:
            costly += self.combined(start, [*keeping, *heavy], any_release=True)
        ways = [*light, *moved, *costly, *(self.each_gpu(start) or self.other_gpus(start))]
        ways = [way for way in ways if way.changes]
        distinct = {(way.solution, way.machine): way for way in reversed(ways)}
        return [way for way in ways if distinct[way.solution, way.machine] is way]

    def way(self, attempt: _Try, *, only_ok: bool = False) -> Proposal | None:
        manifest, machine, _ = attempt
        if only_ok or self.only_ok:
            manifest = manifest._replace(strict=True)
        case = Case(manifest, machine, self.index)
        if (manifest, machine) not in self.solved:
            self.solved[manifest, machine] = find(case)
        if (solution := self.solved[manifest, machine]) is None:
            return None
        risks = [found for found in judge(solution, case) if found.severity == WARNING]
        pin = f"{solution.builds[0].package}=={solution.builds[0].version}"
        if any(pin in proof.frameworks for proof in self.index.proofs if not proof.passed):
            risks += check_trials(recipe_for(solution, case), self.index)
        return None if risks and manifest.strict else Proposal(*attempt, solution, risks)

    def sinks_a_package(self, way: Proposal) -> bool:
        """The least driver may run vllm, but only a release of years ago."""
        for old in self.present.builds if self.present else ():
            new = way.solution.build_of(old.framework)
            is_package = self.index.frameworks[old.framework].is_package
            if is_package and new and num(new.release) < num(old.release):
                return True
        return False

    def frameworks(self, at: _Try) -> list[str]:
        return candidates.frameworks_of(at.manifest, self.index)

    def works(self, attempts: Iterable[_Try]) -> Iterator[Proposal]:
        return filter(None, map(self.way, attempts))

    def first(self, attempts: Iterable[_Try]) -> list[Proposal]:
        way = next(self.works(attempts), None)
        return [way] if way else []

    # Changes that keep the release. Each gives its attempts, the mildest first.

    def other_build(self, at: _Try) -> Iterator[_Try]:
        if (manifest := at.manifest.any_build()) != at.manifest:
            yield _Try(manifest, at.machine, (*at.changes, Change.BUILD))
        # cupy-cuda12x may do where cupy-cuda13x does not.
        frameworks = tuple(map(self.any_distribution, manifest.frameworks))
        if frameworks != manifest.frameworks:
            yield _Try(
                manifest._replace(frameworks=frameworks), at.machine, (*at.changes, Change.BUILD)
            )

    def any_distribution(self, wanted: FrameworkRequirement) -> FrameworkRequirement:
        framework = self.index.frameworks[wanted.framework]
        if not framework.is_package or len(framework.packages) < 2:
            return wanted
        return wanted._replace(text=re.sub(r"^[\w.-]+", framework.short, wanted.text))

    def minor_compat(self, at: _Try) -> Iterator[_Try]:
        if not at.manifest.minor_compat and highest_cuda(at.machine, self.index):
            manifest = at.manifest._replace(minor_compat=True)
            yield _Try(manifest, at.machine, (*at.changes, Change.MINOR_COMPAT))

    def other_python(self, at: _Try) -> Iterator[_Try]:
        """The nearest Python, as other packages are likelier to have wheels for it."""
        if python := at.manifest.python:
            free = at.manifest._replace(python=None)
            case = Case(free, at.machine, self.index)
            builds = candidates.choosable_builds(self.frameworks(at)[0], case)
            offered = {other for build in builds for other in build.pythons} - {python}
            for other in sorted(offered, key=lambda other: _distance(other, python)):
                yield _Try(free._replace(python=other), at.machine, (*at.changes, Change.PYTHON))

    def accept_risk(self, at: _Try) -> Iterator[_Try]:
        if at.manifest.strict:
            yield _Try(at.manifest._replace(strict=False), at.machine, (*at.changes, Change.RISK))

    def loosen_packages(self, at: _Try) -> Iterator[_Try]:
        """One --with at any version, or else all of them."""
        packages = at.manifest.packages
        if not any(package.specifier for package in packages) or not self.present:
            return
        issues = judge(self.present, Case(at.manifest, at.machine, self.index))
        blamed = {found.facts.get("wanted") for found in issues}
        for chosen in (blamed, packages):
            loose = tuple(p.unpinned() if p in chosen else p for p in packages)
            if loose != packages:
                manifest = at.manifest._replace(packages=loose)
                yield _Try(manifest, at.machine, (*at.changes, Change.PACKAGES))

    def newer_driver(self, at: _Try) -> Iterator[_Try]:
        """The branches that still drive every GPU, from the nearest on."""
        machine = at.machine
        if not (machine.driver or machine.max_cuda) or is_jetson_board(machine, self.index):
            return
        limit = num(ceiling(machine, self.index) or "")
        first = num(first_branch(machine, self.index) or "")
        usable = [b for b in self.index.drivers if drives(b, machine) and num(b.branch) >= first]
        usable = [branch for branch in usable if branch.desktop]
        current = machine.driver and branch_of(machine.driver, self.index)
        if current and not drives(current, machine):
            usable.reverse()
        else:
            usable = [branch for branch in usable if num(branch.cuda) > limit]
        for branch in usable:
            changed = machine._replace(driver=branch.branch, max_cuda=None)
            yield _Try(at.manifest, changed, (*at.changes, Change.DRIVER))

    def wsl(self, at: _Try) -> Iterator[_Try]:
        if at.machine.os == "windows" and not at.machine.groups:
            yield _Try(at.manifest, at.machine._replace(os="wsl"), (*at.changes, Change.OS))

    # Changes of release.

    def forks(self, at: _Try) -> Iterator[Proposal]:
        """A fork keeps code of its own major version."""
        for fork in self.index.frameworks.values():
            if fork.fork_of in self.frameworks(at):
                pivot = self.pivot(fork.fork_of or "", at)
                builds = self.index.builds(fork.name)
                if builds and num(builds[0].release)[0] == num(pivot)[0]:
                    changed = self.asking_for(at, fork.fork_of or "", fork.short, Change.FORK)
                    found = list(self.works([changed, *self.other_python(changed)]))
                    yield from sorted(found, key=lambda way: not way.ok)[:1]

    def other_releases(self, at: _Try) -> Iterator[Proposal]:
        for framework in self.frameworks(at):
            sides = [list(self.nearest(at, framework, step)) for step in (-1, 1)]
            disruption = partial(self.disruption, framework, self.pivot(framework, at))
            for side in sorted(filter(None, sides), key=disruption):
                yield from side

    def disruption(self, framework: str, pivot: str, side: Sequence[Proposal]) -> tuple[int, ...]:
        """The API breaks up to a side's nearest release, and then its distance."""
        build = next(b for b in side[0].solution.builds if b.framework == framework)
        low, high = sorted((num(pivot), num(build.release)))
        breaks = self.index.frameworks[framework].api_breaks
        return sum(low < num(first) <= high for first in breaks), *_distance(build.release, pivot)

    def nearest(self, at: _Try, framework: str, step: int) -> Iterator[Proposal]:
        """The nearest working release on one side, and if it is risky, the nearest that is not."""
        found = False
        for attempt in self.releases(at, framework, step):
            if way := self.way(attempt, only_ok=found):
                yield way
                found = True
                if way.ok:
                    return

    def releases(self, at: _Try, framework: str, step: int) -> Iterator[_Try]:
        """Outwards from the wanted ones: their series release by release, the others whole."""
        pivot = self.pivot(framework, at)
        builds = [b for b in self.index.builds(framework) if is_for(b, at.machine) and b.confirmed]
        case = Case(at.manifest, at.machine, self.index)
        wanted = {build.release for build in candidates.of_releases(framework, case)}
        side = [
            release
            for release in dict.fromkeys(build.release for build in builds)
            if release not in wanted
            and not version(release).is_prerelease
            and (num(release) > num(pivot)) == (step > 0)
        ]
        near = (r if series(r) == series(pivot) else series(r) for r in side[::-step])
        short = self.index.frameworks[framework].short
        for release in dict.fromkeys(near):
            yield self.asking_for(at, framework, f"{short}=={release}", Change.FRAMEWORK)

    def pivot(self, framework: str, at: _Try) -> str:
        """The release that the user has in mind."""
        present = self.present.build_of(framework) if self.present else None
        if present and not candidates.companions_of(framework, at.manifest, self.index):
            return present.release
        builds = candidates.of_releases(framework, Case(at.manifest, at.machine, self.index))
        suiting = candidates.suiting_companions(builds, Case(at.manifest, at.machine, self.index))
        for build in suiting or builds:
            return build.release
        return release_named(at.manifest.wanted(framework)) or "0"

    def asking_for(self, at: _Try, framework: str, text: str, change: Change) -> _Try:
        """With another requirement for a framework. Its companions follow it."""
        companions = candidates.companions_of(framework, at.manifest, self.index)
        asked = []
        for old in at.manifest.frameworks:
            if old.framework in (framework, *companions):
                asked.append(parse_framework(text, self.index))
            if old.framework in companions:
                asked.append(parse_framework(old.framework, self.index))
            elif old.framework != framework:
                asked.append(old)
        manifest = at.manifest._replace(frameworks=tuple(dict.fromkeys(asked)))
        return _Try(manifest, at.machine, (*at.changes, change))

    # Last resorts.

    def combined(
        self, start: _Try, steps: Sequence[_Step], *, any_release: bool = False
    ) -> list[Proposal]:
        """Make every change at once, then do without each that is not needed, costliest first."""
        names = self.frameworks(start) if any_release else []

        def loosest(chosen: Sequence[_Step], free: Sequence[str], at: _Try = start) -> _Try:
            for name in free:
                at = self.asking_for(at, name, self.index.frameworks[name].short, Change.FRAMEWORK)
            for step in chosen:
                if step == self.other_python:
                    at = at._replace(manifest=at.manifest._replace(python=None))
                else:
                    at = [at, *step(at)][-1]
            return at

        needed = list(steps)
        if not self.way(loosest(needed, names)):
            return []
        for step in reversed(steps):
            rest = [other for other in needed if other != step]
            needed = rest if self.way(loosest(rest, names)) else needed
        at = start
        for position, name in enumerate(names):
            near = _interleaved(self.releases(at, name, -1), self.releases(at, name, 1))
            later = names[position + 1 :]
            at = next((t for t in (at, *near) if self.way(loosest(needed, later, t))), at)
        for position, step in enumerate(needed):
            rest = needed[position + 1 :]
            at = next((t for t in (at, *step(at)) if self.way(loosest(rest, (), t))), at)
        return self.first([at])

    def each_gpu(self, start: _Try) -> list[Proposal]:
        """Of several kinds of GPU, those that have a stack of their own."""
        kinds = {gpu.cc: gpu for gpu in start.machine.gpus if gpu.cc}
        if len(kinds) < 2 or self.only_ok:
            return []
        alone = (start.machine._replace(gpus=(gpu,)) for gpu in kinds.values())
        return list(
            self.works(_Try(start.manifest, machine, (Change.ONE_GPU,)) for machine in alone)
        )

    def other_gpus(self, start: _Try) -> list[Proposal]:
        """The GPUs on which the request runs as it is, with a driver of their own."""
        if not start.machine.gpus or self.only_ok:
            return []
        blank = start.machine._replace(gpus=(), driver=None, max_cuda=None)
        base = start._replace(machine=blank, changes=())
        if not (anywhere := self.first([base, *self.wsl(base)])):
            return []
        blank, changes = anywhere[0].machine, (*anywhere[0].changes, Change.GPU)
        case = Case(start.manifest, blank, self.index)
        builds = candidates.choosable_builds(self.frameworks(start)[0], case)
        own = {gpu.cc for gpu in start.machine.gpus}
        attempts = (
            _Try(start.manifest, blank._replace(gpus=(Gpu(known.example, known.cc),)), changes)
            for known in self.index.capabilities
            if not known.jetson
            and any(build_runs_on(b, known.cc, self.index) == "native" for b in builds)
        )
        ways = list(self.works(attempts))
        fewest = min((len(way.risks) for way in ways), default=0)
        ways = [way for way in ways if len(way.risks) == fewest]
        ccs = tuple(way.machine.gpus[0].cc or "" for way in ways)
        if not ways or own <= set(ccs):  # then the GPU is not what is in the way
            return []
        return [ways[-1]._replace(capabilities=ccs)]


def release_named(wanted: FrameworkRequirement) -> str:
    """The lowest number that a requirement mentions."""
    return min((clause.version for clause in wanted.releases), key=num, default="")


def _interleaved(first: Iterable[_Try], second: Iterable[_Try]) -> list[_Try]:
    ranked = [*enumerate(first), *enumerate(second)]
    return [attempt for _, attempt in sorted(ranked, key=lambda pair: pair[0])]


def _distance(one: str, other: str) -> tuple[int, ...]:
    return tuple(abs(a - b) for a, b in zip(num(one), num(other), strict=False)) + num(one)
