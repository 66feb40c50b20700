"""A log in, a Report out."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gpuenv.diagnosis.assessment import Assessment, assess
from gpuenv.diagnosis.causes import Hypothesis, find_hypotheses, standing
from gpuenv.diagnosis.facts import read_facts
from gpuenv.diagnosis.mending import ways_out
from gpuenv.diagnosis.reader import read_blocks
from gpuenv.diagnosis.scanner import Hit, place, scan
from gpuenv.diagnosis.signatures import load_signatures
from gpuenv.diagnosis.target import with_flags, with_local
from gpuenv.diagnosis.telling import probably, quoting, tell
from gpuenv.index.load import Index
from gpuenv.machine.probe import probe
from gpuenv.model.issue import ERROR, NOTE, SEVERITIES, Reason, issue, reported
from gpuenv.model.machine import Machine
from gpuenv.model.manifest import Manifest
from gpuenv.model.report import Finding, Report, Status
from gpuenv.numbers import num
from gpuenv.rules.driver import ceiling
from gpuenv.rules.verdict import status_of
from gpuenv.solver.candidates import frameworks_of


def diagnose(
    log: Path,
    manifest: Manifest,
    machine: Machine | None,
    index: Index,
    *,
    os_given: bool = True,
    local: Callable[[], Machine] = probe,
) -> Report:
    """The root cause first. The request may be empty, and `machine` None if nobody named one."""
    hits = scan(read_blocks(log), load_signatures(index))
    facts = read_facts(hits, frameworks_of(manifest, index), index)
    if machine:
        machine = with_flags(machine, facts.machine, os_given=os_given)
    else:
        machine = with_local(facts.machine, local)
    verdict = assess(manifest, facts, machine, index)
    hits = standing(hits)
    leads = find_hypotheses(hits, facts, verdict)
    found = tell(leads, hits, facts, index)
    found += _from_the_rules(verdict, leads, hits, {finding.code for finding in found})
    found.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    remarks = _conclusion(found, leads, hits)
    status = _status([*found, *remarks], strict=manifest.strict)
    limit = ceiling(machine, index)
    # A stack with another CUDA than the log shows is the way out, and not what ran.
    ran = facts.values.get("cuda") in (None, verdict.facts.get("cuda"))
    report = Report(status, machine, verdict.stack if ran else None, tuple(found), ceiling=limit)
    ways = ways_out(report, verdict.manifest, index)
    notes = [*machine.notes, *dict.fromkeys(index.problems)]
    judged = any(rule.message in one.message for rule in verdict.findings for one in found)
    if judged or ways:
        notes += verdict.notes
    if judged and verdict.guessed:
        notes.append("Assumed the build that a plain install gives. --cuda names another.")
    if ways and limit and machine.max_cuda and num(limit) < num(machine.max_cuda):
        notes.append(
            f"nvidia-smi shows CUDA {machine.max_cuda}, but that toolkit needs a newer driver than"
            f" {machine.driver}. The newest CUDA that runs here is {limit}."
        )
    found += [*remarks, *_harmless(hits), *(Finding("assumed", NOTE, note) for note in notes)]
    return report._replace(findings=tuple(found), alternatives=ways)


def with_project(flags: Manifest, path: Path | None, machine: Machine, index: Index) -> Manifest:
    """A project's file says which releases ran. The log says which builds."""
    if path is None:
        return flags
    from gpuenv.projects.project import read_project
    from gpuenv.projects.solving import essential

    project = read_project(path, index, machine)
    return essential(project.to_solve(flags, project.only_python), index)


def _with_role(hits: Sequence[Hit], role: str) -> list[Hit]:
    return [hit for hit in hits if hit.signature.role == role]


def _from_the_rules(
    verdict: Assessment, leads: Sequence[Hypothesis], hits: Sequence[Hit], told: set[str]
) -> Iterator[Finding]:
    """The faults that no line shows. A build that was only guessed yields to what the log says."""
    explained = any(not lead.aside for lead in leads)
    if verdict.guessed and (explained or _with_role(hits, "healthy")):
        return
    proofs = [lead.proof for lead in leads]
    for finding in verdict.findings:
        # Something ran, so a build exists, whether or not the index has it.
        if finding.code in (*told, "no-build") or finding in proofs:
            continue
        if not verdict.guessed:
            yield finding
        # A build without GPU code raises no error of its own, so it explains none.
        elif finding.code != "cpu-build" or not _with_role(hits, "error"):
            yield finding._replace(message=probably(finding.message))


def _conclusion(
    found: Sequence[Finding], leads: Sequence[Hypothesis], hits: Sequence[Hit]
) -> list[Finding]:
    if any(not lead.aside for lead in leads):
        return []
    errors, healthy = _with_role(hits, "error"), _with_role(hits, "healthy")
    if any(finding.severity == ERROR for finding in found):
        message = "No message in the log names this fault. The versions show it."
        return [quoting("unrecognised", NOTE, message, errors)]
    if errors or not (healthy or leads or _with_role(hits, "harmless")):
        what = "this error" if errors else "any message in this log"
        message = (
            f"gpuenv does not know {what}. To examine the environment itself, run"
            " `gpuenv check --prefix ENVIRONMENT`."
        )
        return [quoting("unrecognised", NOTE, message, errors)]
    if healthy:
        return [quoting("healthy", NOTE, "The log shows a GPU, and no error.", healthy)]
    return [Finding("healthy", NOTE, "The log shows no error, but no GPU at work either.")]


def _status(found: Sequence[Finding], *, strict: bool) -> Status:
    """A log that we do not recognise leaves the question open."""
    issues = [reported(*finding) for finding in found]
    issues += (issue(f.code, NOTE, Reason.UNEXPLAINED) for f in found if f.code == "unrecognised")
    return status_of(issues, strict=strict)


def _harmless(hits: Sequence[Hit]) -> Iterator[Finding]:
    first = {hit.signature.id: hit for hit in reversed(_with_role(hits, "harmless"))}
    for hit in sorted(first.values(), key=place):
        yield Finding("harmless", NOTE, f"Line {hit.line} is harmless. {hit.signature.message}")
