"""The ways out that make a new environment, as data. gpuenv.reporting words them."""

from dataclasses import dataclass, replace

from gpuenv.index.records import Build
from gpuenv.model.machine import Machine
from gpuenv.model.manifest import Manifest
from gpuenv.model.report import Status
from gpuenv.model.solution import Solution
from gpuenv.rules.case import Case
from gpuenv.rules.verdict import Verdict, WayOut, status_of
from gpuenv.solver.alternatives import Proposal, proposals
from gpuenv.solver.attempts import Change


@dataclass(frozen=True)
class NewEnvironment(WayOut):
    """One of the solver's proposals, with the request and the stack that it is a change from."""

    proposal: Proposal
    present: Solution | None  # the stack that the user has, or the nearest miss
    case: Case  # the request that did not work
    flags: Manifest  # what a command must say to ask for the proposal
    status: Status
    command: tuple[str, ...] = ("solve",)  # with any flags of its own
    ending: tuple[str, ...] = ()  # what follows the request's flags, such as `run`'s program
    # What a log leaves open.
    release_unknown: bool = False
    machine_unknown: bool = False
    if_coming_from: tuple[Build, Build] | None = None  # the first and last release that it is for

    @property
    def costliest(self) -> Change:
        """Return the most disruptive of the proposal's changes."""
        return max(self.proposal.changes, key=lambda change: change.value)


@dataclass(frozen=True)
class RepairedFile(WayOut):
    """A project's file fails as it stands, and `solve` with these flags repairs it."""

    flags: Manifest
    solved: Verdict


@dataclass(frozen=True)
class WithRepository(WayOut):
    """The stack works, and the program starts once its repository's own package is installed."""

    flags: Manifest
    machine: Machine
    status: Status
    command: tuple[str, ...] = ("solve",)
    ending: tuple[str, ...] = ()


@dataclass(frozen=True)
class ClusterPart(WayOut):
    """A stack for some of a cluster's nodes."""

    nodes: tuple[str, ...]
    selector: str  # how to ask the scheduler for them
    flags: Manifest
    machine: Machine  # the nodes as one machine
    solved: Verdict


def new_environment(proposal: Proposal, present: Solution | None, case: Case) -> NewEnvironment:
    """Return a proposal as a way out whose command asks for the proposal's own manifest."""
    return NewEnvironment(proposal, present, case, proposal.manifest, status_of(proposal.risks))


def as_command(verdict: Verdict, *words: str, ending: tuple[str, ...] = ()) -> Verdict:
    """Return the verdict with its new environments made by another command than `solve`.

    `words` go before the flags of each request, and `ending` after them.
    """
    ways = []
    for way in verdict.ways_out:
        if isinstance(way, NewEnvironment | WithRepository):
            way = replace(way, command=words, ending=ending)
        ways.append(way)
    return replace(verdict, ways_out=tuple(ways))


def new_environments(
    case: Case, present: Solution | None, *, only_ok: bool = False
) -> list[NewEnvironment]:
    """Return the solver's ways out of a case whose stack is `present`, least disruption first.

    With `only_ok`, those that have a risk are left out.
    """
    found = proposals(case, present, only_ok=only_ok)
    return [new_environment(proposal, present, case) for proposal in found]
