"""Hypotheses as findings: the cause, the lines that show it, and what would settle a doubt."""

import re
from collections.abc import Iterable, Iterator, Sequence

from gpuenv.diagnosis.causes import Hypothesis
from gpuenv.diagnosis.facts import Facts, toolkits_with, values_of
from gpuenv.diagnosis.scanner import Hit, place
from gpuenv.index.load import Index
from gpuenv.model.issue import ERROR, NOTE, WARNING
from gpuenv.model.report import Finding
from gpuenv.text import listed

_MOST_QUOTES = 4
_CHECK = "gpuenv check --prefix ENVIRONMENT"

# The causes that the rules decide, for when they lack the facts to.
_UNDECIDED = {
    "arch-too-new": "The GPU may be newer than the build.",
    "arch-too-old": "The GPU may be older than the build.",
    "driver-too-old": "The driver may be too old for the build's CUDA.",
    "cudnn-mismatch": "The cuDNN that loads may not be the build's.",
    "missing-library": "A CUDA library may be missing.",
    "cpu-build": "The build may have no GPU code.",
}
_SHOWN_BY = {"arch": ("cc", "archs"), "driver": ("max_cuda",)}


def tell(
    leads: Sequence[Hypothesis], hits: Sequence[Hit], facts: Facts, index: Index
) -> list[Finding]:
    """A finding for each cause. Symptoms that come with the root cause are not causes."""
    by_code: dict[str, list[Hypothesis]] = {}
    following = []
    for lead in leads:
        if lead.aside or not lead.vague or lead.hit.signature is leads[0].hit.signature:
            by_code.setdefault(lead.cause.code, []).append(lead)
        else:
            following.append(lead.hit)
    found = [_finding(same, hits, facts, index) for same in by_code.values()]
    if leads and not leads[0].aside:
        found += _doubts(leads[0])
    shown = {lead.hit.line for same in by_code.values() for lead in same}
    if following := [hit for hit in following if hit.line not in shown]:
        found.append(
            quoting("consequence", NOTE, "These errors probably follow from it:", following)
        )
    return found


def probably(sentence: str) -> str:
    return f"Probably: {_continued(sentence)}"


def _continued(sentence: str) -> str:
    """The sentence as it reads after a colon. Names keep their capital."""
    return re.sub(r"^(An?|The|This|Every|Another)\b", lambda word: word[0].lower(), sentence)


def quoting(code: str, severity: str, message: str, hits: Iterable[Hit]) -> Finding:
    """A finding whose message ends in lines of the log, the first ones given if there are many."""
    by_line: dict[int, Hit] = {}
    for hit in hits:
        by_line.setdefault(hit.line, hit)
    chosen = sorted(list(by_line.values())[:_MOST_QUOTES], key=place)
    lines = (f"    line {hit.line}: {hit.quote}" for hit in chosen)
    return Finding(code, severity, "\n".join([message, *lines]))


def _finding(
    same: Sequence[Hypothesis], hits: Sequence[Hit], facts: Facts, index: Index
) -> Finding:
    lead = same[0]
    code = lead.cause.code
    said = [lead.proof.message if lead.proof else "", lead.cause.message]
    if code == "known-bad" and lead.hit.signature.role == "symptom" and all(said):
        del said[0]  # the rules' record tells the same story
    elif code == "missing-library":
        others = (other.cause.message for other in same[1:] if "library" not in other.hit.holes)
        said = [lead.cause.message, *others, said[0], *_about_files(same, facts, index)]
    message = " ".join(dict.fromkeys(filter(None, said)))
    if not lead.certain and not lead.aside:
        message = probably(message)
    holes = _SHOWN_BY.get(code.partition("-")[0], ())
    stating = [next((hit for hit in hits if name in values_of(hit)), lead.hit) for name in holes]
    quoted = [lead.hit, *stating, *(other.hit for other in same)]
    return quoting(code, WARNING if lead.aside else ERROR, message, quoted)


def _about_files(same: Sequence[Hypothesis], facts: Facts, index: Index) -> Iterator[str]:
    files = list(dict.fromkeys(filter(None, (lead.hit.holes.get("library") for lead in same))))
    if files[1:]:
        yield f"{listed(files[1:])} cannot be loaded either."
    toolkits = toolkits_with(files, index)
    if not toolkits or same[0].proof:
        return
    span = toolkits[0] if len(toolkits) == 1 else f"{toolkits[0]} to {toolkits[-1]}"
    present = facts.values.get("system_cuda")
    if present and present not in toolkits:
        yield f"It takes CUDA {span}, and the log shows CUDA {present} installed."
    else:
        yield f"It takes CUDA {span} on the library path."
    if path := facts.values.get("path"):
        yield f"LD_LIBRARY_PATH was {path}."


def _doubts(lead: Hypothesis) -> Iterator[Finding]:
    if lead.certain or lead.hit.signature.role == "error":
        return
    rivals = [rival for rival in lead.rivals if rival.message or rival.code in _UNDECIDED]
    for rival in rivals:
        other = _continued(rival.message or _UNDECIDED[rival.code])
        yield Finding(rival.code, NOTE, f"Less likely: {other}")
    needs_facts = (lead.proof and not lead.rivals) or any(not r.message for r in rivals)
    command = _CHECK if needs_facts else lead.hit.signature.tell
    if command:
        yield Finding("to-tell", NOTE, f"To tell, run this where it failed:\n    {command}")
