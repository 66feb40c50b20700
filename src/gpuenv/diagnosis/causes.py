"""From the messages in a log and the rules' verdict to a ranked list of causes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from packaging.version import InvalidVersion

from gpuenv.diagnosis.assessment import Assessment
from gpuenv.diagnosis.facts import Facts, is_about, values_of
from gpuenv.diagnosis.scanner import Hit, place
from gpuenv.diagnosis.signatures import FAULTS, Cause
from gpuenv.index.ranges import within
from gpuenv.model.issue import ERROR
from gpuenv.model.report import Finding

_VAGUE = ("symptom", "error")

# The rules' milder words for the same trouble.
_SAME_TROUBLE = {"jit": "arch-too-new", "minor-compat": "driver-too-old"}
# Faults of a stack that lets a program start. A guess that the program is to blame yields to them.
_FAILS_LATE = ("arch-too-new", "arch-too-old", "driver-too-old", "cudnn-mismatch", "known-bad")


class Hypothesis(NamedTuple):
    """A message of the log, with the cause that the facts give it."""

    hit: Hit
    cause: Cause
    proof: Finding | None  # the rules' finding that agrees
    rivals: tuple[Cause, ...]  # other causes that the facts leave open
    aside: bool  # it need not have stopped the run
    proven: bool = False  # the proof is an error, and of a build that is known

    @property
    def vague(self) -> bool:
        """Whether the message by itself names no cause."""
        return self.hit.signature.role in _VAGUE

    @property
    def certain(self) -> bool:
        return self.proven if self.vague else not self.rivals

    @property
    def rank(self) -> tuple[bool, bool, bool, tuple[int, int]]:
        """The first error is the cause, and the later ones follow from it."""
        fatal = self.hit.signature.role == "fatal"
        return self.aside, not fatal, self.vague and not self.proven, place(self.hit)


def find_hypotheses(hits: Sequence[Hit], facts: Facts, verdict: Assessment) -> list[Hypothesis]:
    """Root cause first."""
    faults = [hit for hit in hits if hit.signature.role in FAULTS]
    warned = {
        _trouble(cause.code): _worded(cause, hit, verdict.facts)
        for hit in faults
        if hit.signature.role == "warning" and is_about(hit, facts.framework)
        for cause in hit.signature.causes[:1]
    }
    leads = list(filter(None, (_lead(hit, facts, verdict, warned) for hit in faults)))
    if all(lead.aside for lead in leads):
        crashes = (hit for hit in hits if hit.signature.role == "error")
        leads += filter(None, (_lead(hit, facts, verdict, warned) for hit in crashes))
    return sorted(leads, key=lambda lead: lead.rank)


def standing(hits: Sequence[Hit]) -> list[Hit]:
    return [hit for hit in hits if not _undone(hit, hits)]


def _undone(hit: Hit, hits: Sequence[Hit]) -> bool:
    """Whether the GPU worked after it, or another message explains it better."""
    for other in hits:
        signature = other.signature
        in_time = signature.role != "healthy" or place(other) > place(hit)
        if signature.id in hit.signature.unless and in_time:
            return True
        # The loader's own words inside a framework's message belong to that framework.
        same = "library" in hit.holes and (other.line, other.holes) == (hit.line, hit.holes)
        if same and signature.frameworks and not hit.signature.frameworks:
            return True
    return False


def _lead(
    hit: Hit, facts: Facts, verdict: Assessment, warned: Mapping[str, Cause]
) -> Hypothesis | None:
    """The rules' errors decide, then the log's own warnings, then the signature's order."""
    role, foreign = hit.signature.role, not is_about(hit, facts.framework)
    verdict = Assessment() if foreign else verdict
    known = {
        **{name: facts.values.get(name, "") for name in ("free", "program")},
        **values_of(hit),
        **verdict.facts,
        "with": " ".join(facts.packages),
        "rules_find": " ".join(finding.code for finding in verdict.findings),
        "rules_exclude": " ".join(verdict.excluded),
    }
    fitting = [
        _worded(cause, hit, known)
        for cause in hit.signature.causes
        if all(_holds(key, wanted, known) for key, wanted in cause.when.items())
    ]
    codes = [cause.code for cause in fitting]
    stated = [cause for cause in fitting if cause.message]
    aside = role == "warning" or (foreign and role != "fatal")
    for error in verdict.findings:
        if error.severity == ERROR and error.code in codes:
            own = (cause for cause in stated if cause.code == error.code and role not in _VAGUE)
            return Hypothesis(
                hit, next(own, Cause(error.code)), error, (), aside, not verdict.guessed
            )
    if role in _VAGUE:
        stated = [warned[code]._replace(code=code) for code in codes if code in warned] + stated
    if not stated:
        return None
    cause = stated[0]
    if role in _VAGUE and cause.code == "not-environment" and not verdict.guessed:
        for error in verdict.findings:
            if error.severity == ERROR and error.code in _FAILS_LATE:
                return Hypothesis(hit, Cause(error.code), error, (cause,), aside)
    agreeing = (f for f in verdict.findings if _trouble(f.code) == _trouble(cause.code))
    rivals = _rivals(cause, fitting, verdict)
    if role not in _VAGUE:
        rivals = [rival for rival in rivals if rival.message or rival.code.startswith("arch-")]
    return Hypothesis(hit, cause, next(agreeing, None), tuple(rivals), aside)


def _rivals(chosen: Cause, fitting: Sequence[Cause], verdict: Assessment) -> list[Cause]:
    rivals: dict[str, Cause] = {}
    for cause in fitting:
        if cause.code != chosen.code and (cause.message or cause.code not in verdict.excluded):
            rivals.setdefault(cause.code, cause)
    if "cc" in verdict.facts and chosen.code.startswith("arch-"):
        return [cause for cause in rivals.values() if not cause.code.startswith("arch-")]
    return list(rivals.values())


def _trouble(code: str) -> str:
    return _SAME_TROUBLE.get(code, code)


def _holds(key: str, wanted: str, known: Mapping[str, str]) -> bool:
    values = known.get(key.removesuffix("?"), "").split()
    return any(_matches(values, wanted)) if values else key.endswith("?")


def _matches(values: Sequence[str], wanted: str) -> Iterator[bool]:
    for value in values:
        try:
            yield within(value, wanted) if wanted[0] in "<>=!" else value in wanted.split("|")
        except InvalidVersion:
            yield False


def _worded(cause: Cause, hit: Hit, known: Mapping[str, str]) -> Cause:
    values = {**known, **hit.holes, **values_of(hit)}
    message = re.sub(r"\{(\w+)\}", lambda hole: values[hole[1]], cause.message)
    return cause._replace(message=message)
