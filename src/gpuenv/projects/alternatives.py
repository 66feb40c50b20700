"""Alternatives for a project that cannot be solved as it is, as commands that use --from."""

from collections.abc import Iterator
from dataclasses import replace

from gpuenv.model.issue import Reason, warnings_in
from gpuenv.model.manifest import Manifest
from gpuenv.projects.project import Project
from gpuenv.projects.solving import as_flags, solves_on, without_repairable_packages
from gpuenv.rules.case import Case
from gpuenv.rules.code_api import until_converted, without_lacking
from gpuenv.rules.code_needs import could_another_stack_help
from gpuenv.rules.idioms import check_idioms
from gpuenv.rules.verdict import Verdict
from gpuenv.solver.alternatives import Proposal, proposals
from gpuenv.solver.attempts import Change
from gpuenv.solver.ways_out import NewEnvironment, WithRepository


def project_ways_out(
    project: Project, flags: Manifest, solved: Verdict
) -> Iterator[NewEnvironment | WithRepository]:
    """Yield the changes of flags or machine under which the project would get a working stack.

    Each is confirmed by solving the whole project as the suggested command would.
    """
    if not could_another_stack_help(solved.issues):
        yield from _with_repository(flags, solved)
        return
    manifest = without_repairable_packages(solved.case.manifest, project.index)
    case = Case(manifest, project.machine, project.index)
    present = solved.solution or solved.nearest_miss
    found = proposals(case, present, only_ok=solved.status == "risky")
    moves = [proposal for proposal in found if Change.FRAMEWORK in proposal.changes]
    are_all_risky = moves and not any(move.ok for move in moves)
    if are_all_risky and (uses := without_lacking(manifest.uses, moves[0].risks)):
        found = proposals(Case(replace(manifest, uses=uses), case.machine, case.index), present)
    for proposal in _without_needless_risks(found):
        asked = as_flags(proposal.manifest, manifest, flags)
        confirmed = solves_on(proposal.machine, project, replace(asked, file=None))
        if proposal.manifest.uses is not manifest.uses:
            proposal = proposal._replace(risks=warnings_in(confirmed.issues))
        if not confirmed.works:
            continue
        if any(note.reason is Reason.NEEDS_ITSELF for note in project.notes):
            asked = replace(asked, with_repository=True)
        # What the code itself risks stays, whatever the stack. Installing it is seen to above.
        confirmed = confirmed.adding(
            note for note in project.notes if note.reason is not Reason.NEEDS_ITSELF
        )
        confirmed = confirmed.adding([*check_idioms(confirmed), *until_converted(project.python_2)])
        if confirmed.status != "fails":
            yield NewEnvironment(proposal, present, case, asked, confirmed.status)


def _with_repository(flags: Manifest, solved: Verdict) -> Iterator[WithRepository]:
    """Yield the way out that installs the repository itself, if only that stands in the way."""
    rest = tuple(found for found in solved.issues if found.reason is not Reason.NEEDS_ITSELF)
    status = replace(solved, issues=rest).status
    if solved.status == "fails" and status != "fails":
        asked = replace(flags, with_repository=True, file=solved.case.manifest.file)
        yield WithRepository(asked, solved.case.machine, status)


def _without_needless_risks(found: list[Proposal]) -> list[Proposal]:
    """Return the proposals with each risky move to a release behind the safe one that follows it.

    The rules have checked that both releases have what the code uses, so nearness counts for less.
    """
    ordered = list(found)
    for place in range(len(ordered) - 1):
        risky, safe = ordered[place : place + 2]
        is_same_move = risky.changes == safe.changes and Change.FRAMEWORK in risky.changes
        if is_same_move and risky.manifest.uses and safe.ok and not risky.ok:
            ordered[place : place + 2] = safe, risky
    return ordered
