"""The whole of `gpuenv lock`: what a lock records of its request, and when it is made anew."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from gpuenv import answers
from gpuenv.answers import Question
from gpuenv.checking.locked import brought_companions, brought_frameworks, check_lock
from gpuenv.errors import InputError
from gpuenv.formats import lock_files
from gpuenv.formats.entry import Entry, Kind
from gpuenv.formats.lock import Lock, LockMetadata
from gpuenv.formats.lock_mark import is_ours
from gpuenv.formats.variables import is_harmless
from gpuenv.index.load import Index
from gpuenv.locking import pins, requests
from gpuenv.locking.new_releases import with_new_releases
from gpuenv.locking.search import CondaBuildUnresolvable, lock_around
from gpuenv.locking.stack_lock import Context
from gpuenv.locking.unlocked import path_from, without_secrets
from gpuenv.model.era import GRACE, Era, EraSource
from gpuenv.model.issue import Issue, Reason, warnings_in
from gpuenv.model.machine import Machine
from gpuenv.model.manifest import PROOF, Manifest
from gpuenv.model.recipe import Recipe
from gpuenv.model.report import Finding
from gpuenv.model.requirement import FrameworkRequirement, name_of
from gpuenv.projects.solving import with_project_issues
from gpuenv.rules import locks
from gpuenv.rules.case import Case
from gpuenv.rules.code_needs import check_dropped
from gpuenv.rules.observations import observed
from gpuenv.rules.verdict import Verdict
from gpuenv.solver.arguments import to_args
from gpuenv.tools.fetcher import Fetcher
from gpuenv.tools.workspace import Workspace


@dataclass(frozen=True)
class LockJob:
    """A request to make a lock, or to see whether the one that exists is current."""

    asked: Question
    home: Path  # the lock's folder
    wording: Callable[[Issue], str]  # the front end's, for the warnings that a lock stores
    previous: Lock | None = None
    probed: bool = False  # no flag described the machine
    upgrade: bool = False
    mends: tuple[str, ...] = ()  # requirements to add if they can hold, since an import failed
    upgrades: frozenset[str] = frozenset()  # the packages whose pins are not kept


def lock(job: LockJob, work: Workspace) -> tuple[Verdict, Lock | None]:
    """Return the verdict on the locked stack with its lock, or on why there is none with None."""
    job = replace(job, asked=with_new_releases(job.asked, work))
    asked = _with_era_of_pins(job.asked, work)
    try:
        verdict, made = _lock(job, asked, answers.solve(asked), work)
    except CondaBuildUnresolvable as unserved:
        return _lock(job, asked, answers.solve(asked, only_wheels=True), work, unserved.why)
    if made and (wider := _with_unfit_frameworks(asked, made)):
        other, other_lock = _lock(job, wider, answers.solve(wider), work)
        if other_lock:
            return other, other_lock
    return verdict, made


def _with_unfit_frameworks(asked: Question, made: Lock) -> Question | None:
    """Return the request with the frameworks that a package brought, if the lock fails with them.

    Solving for them too chooses builds that suit the GPU, and a torchaudio that suits its torch.
    """
    index = asked.index
    brought = [*brought_frameworks(made, index), *brought_companions(made, index)]
    names = [present.requirement.framework for present in brought]
    if not names or check_lock(made, asked.machine, index, Manifest()).status != "fails":
        return None
    more = (FrameworkRequirement(name, text=name) for name in names)
    return replace(asked, flags=replace(asked.flags, frameworks=(*asked.flags.frameworks, *more)))


def _lock(
    job: LockJob, asked: Question, best: Verdict, work: Workspace, *notes: Issue
) -> tuple[Verdict, Lock | None]:
    """Lock around the solver's `best` stack or a later one, and return (verdict, lock).

    The lock is None if the verdict is `fails`. `notes` are added to the verdict of the locking.
    """
    if not best.recipe or best.status == "fails":
        refusal = answers.with_ways_out(asked, best)
        issues = [found for found in refusal.issues if found.reason is not Reason.SOLVED_OFFLINE]
        return replace(refusal, issues=tuple(issues)), None
    flags = asked.flags
    era = (
        _era_of_proof(best.recipe, asked.index) if flags.as_of == PROOF else best.case.manifest.era
    )
    context = Context(
        index=asked.index,
        installer=flags.installer,
        home=job.home,
        asked=_recorded(job),
        previous=_pins_to_keep(job, era),
        upgrades=job.upgrades,
        fresh=job.upgrade,
        work=work,
        era=era,
        python=flags.python,
        no_vendor_indexes=flags.no_vendor_indexes,
        has_as_of=flags.as_of is not None,
        mends=job.mends,
    )
    verdict, made = lock_around(best, asked.project, context)
    if made and asked.project:  # the locked stack may be another than `best`, which has these
        verdict = with_project_issues(verdict, asked.project, flags)
        locked = {canonicalize_name(package.name) for package in made.files}
        verdict = verdict.adding(check_dropped(asked.project.needed, verdict.issues, locked))
    verdict = replace(verdict, issues=(*locks.without_notes_of_solve(verdict.issues), *notes))
    if made:
        of_lock = check_lock(made, asked.machine, asked.index, Manifest())
        verdict = replace(verdict, issues=(*locks.as_locked(verdict.issues, of_lock.issues),))
    if not made or verdict.status == "fails":  # under --strict, a warning of the locking fails it
        return replace(verdict, recipe=None), None
    before = job.previous.about.request if job.previous else ()
    if left := requests.left_out(before, made.about.request, asked.index):
        verdict = verdict.adding([observed(Reason.LEFT_THE_REQUEST, requirements=left)])
    return verdict, _with_warnings(made, verdict, job)


def _pins_to_keep(job: LockJob, era: Era | None) -> Lock | None:
    """Return the previous lock without the packages to upgrade, or None if no pin is to stay.

    None stays if --as-of has changed the era. A repository's own era moves with every commit, which
    is no reason to move its packages.
    """
    previous = job.previous
    if not previous or job.upgrade:
        return None
    names_a_day = job.asked.flags.as_of or "--as-of" in previous.about.request
    if previous.about.era != str(era or "") and (names_a_day or not previous.about.era):
        return None
    if not job.upgrades:
        return previous
    conda = tuple(
        each for each in previous.conda if canonicalize_name(each.name) not in job.upgrades
    )
    pip = tuple(each for each in previous.pip if each.name not in job.upgrades)
    about = previous.about
    changes: dict[str, Any] = {
        "mends": tuple(text for text in about.mends if name_of(text) not in job.upgrades),
        "unlocked": tuple(
            e for e in about.unlocked if not (e.source and e.source.name in job.upgrades)
        ),
        "conda_request": about.conda_request if conda == previous.conda else "",
    }
    return previous.model_copy(
        update={"about": about.model_copy(update=changes), "conda": conda, "pip": pip}
    )


def packages_to_upgrade(names: Sequence[str], lock: Lock | None, index: Index) -> frozenset[str]:
    """Return the locked packages that --upgrade-package names, as a lock spells them.

    A framework may go by any of its names. Raise InputError for a package that is not in the lock.
    """
    locked = {str(canonicalize_name(package.name)) for package in (lock.files if lock else ())}
    upgrades: set[str] = set()
    for name in map(canonicalize_name, names):
        framework = index.framework_called(name)
        found = locked & {name, *(framework.distributions if framework else ())}
        if not found:
            raise InputError(
                f"--upgrade-package takes the name of a locked package, not {name!r:.60}"
            )
        upgrades |= found
    return frozenset(upgrades)


def _with_warnings(made: Lock, verdict: Verdict, job: LockJob) -> Lock:
    """Return the lock with those warnings stored that checking it later would not find."""
    if not warnings_in(verdict.issues):
        return made
    from_header = check_lock(made, verdict.case.machine, verdict.case.index, Manifest())
    stored = []
    for warning in locks.warnings_to_record(verdict.issues, from_header.issues):
        stored.append(Finding(warning.code, warning.severity, job.wording(warning)))
    about = made.about.model_copy(update={"warnings": tuple(dict.fromkeys(stored))})
    return made.model_copy(update={"about": about})


def _era_of_proof(recipe: Recipe, index: Index) -> Era:
    """Return the day on which these pins were last proven. Raise InputError if they never were."""
    days = [proof.date for proof in index.proofs if proof.passed and proof.digest == recipe.digest]
    if not days:
        raise InputError(
            f"--as-of {PROOF} needs versions that gpuenv has tried, and it has not tried these:"
            " give a date, or leave --as-of out"
        )
    return Era(date.fromisoformat(max(days)), EraSource.PROOF)


def keep_previous(job: LockJob) -> Verdict | None:
    """Return the verdict on the previous lock if it can stay, or None if a new one is needed."""
    if not job.previous or job.upgrade or _changes(job, job.previous.about, machine_counts=True):
        return None
    if job.upgrades or _may_hold_secret(job.previous.about, job.asked):
        return None
    verdict = check_lock(job.previous, job.asked.machine, job.asked.index, job.asked.flags)
    return None if verdict.status == "fails" else verdict


def _may_hold_secret(about: LockMetadata, asked: Question) -> bool:
    """Return whether a lock has a variable that is now withheld, as one by gpuenv 0.1 may have."""
    entries = asked.project.entries if asked.project else ()
    withheld = {entry.name for entry in entries if entry.kind in (Kind.WITHHELD, Kind.CONTAINER)}
    return any(
        name in withheld and not is_harmless(name, value) for name, value in about.variables.items()
    )


def check_previous(job: LockJob, path: Path) -> Verdict:
    """Return whether the lock at `path` is for the present request: `lock --check`.

    A machine that was only probed may be a build server, so it does not fail the lock.
    """
    asked, previous = job.asked, job.previous
    if not previous:
        case = Case(Manifest(), asked.machine, asked.index)
        return Verdict(case, (observed(Reason.NO_LOCK, path=path),))
    verdict = check_lock(previous, asked.machine, asked.index, Manifest())
    if verdict.status == "fails" and job.probed:
        verdict = check_lock(previous, previous.about.target, asked.index, Manifest())
    changes = _changes(job, previous.about, machine_counts=False)
    return replace(verdict, issues=(*changes, *verdict.issues))


def home_of(path: Path) -> Path:
    """Return the absolute folder of a lock, from which its relative paths start."""
    return Path(os.path.abspath(path)).parent  # noqa: PTH100 (absolute() keeps "..")


def previous_at(path: Path, *, upgrade: bool) -> Lock | None:
    """Return the lock that is about to be overwritten at `path`, or None if there is none.

    Raise InputError if the folder is missing or gpuenv did not write the file. A damaged lock is an
    error too, except with `upgrade`, which ignores it.
    """
    if not home_of(path).is_dir():
        raise InputError(f"cannot write {path}: there is no folder {home_of(path)}")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return None
    if not is_ours(path):
        raise InputError(f"gpuenv did not write {path}: give -o another name, or delete the file")
    try:
        return lock_files.read(path)
    except lock_files.Damaged as error:
        if upgrade:
            return None
        advice = "With --upgrade and the request's flags, it is made anew."
        raise InputError(f"{error}. {advice}") from None


def recorded_flags(about: LockMetadata, home: Path, *, with_machine: bool) -> list[str]:
    """Return the command-line flags that would make a lock again.

    `with_machine` adds the flags of a probed machine. A --from path is resolved from `home`.
    """
    flags = [*about.request, *(about.machine if with_machine else ())]
    if not {"--framework", "--from"} & {*flags}:
        raise InputError(
            "the lock does not say what it was made for: name a framework with --framework"
        )
    for place, word in enumerate(flags[:-1]):
        if word == "--from":
            flags[place + 1] = os.path.normpath(home / flags[place + 1])
    return flags


def _with_era_of_pins(asked: Question, work: Workspace) -> Question:
    """Move the era of a repository without history to just after its newest pin came out."""
    project = asked.project
    if not project or not project.is_repository or asked.flags.as_of:
        return asked
    if project.era and project.era.source is EraSource.HISTORY:
        return asked
    # PyPI's package of a private name is a stranger's, and its dates mean nothing.
    tied = {name for entry in project.entries if entry.source for name in entry.source.packages}
    texts = [
        line.text for line in project.entries if line.kind is Kind.PIP and line.name not in tied
    ]
    newest = pins.newest_day(texts, Fetcher(work).releases)
    if not newest:
        return asked
    era = Era(min(newest + GRACE, date.today()), EraSource.PINS)
    if project.era and project.era.day >= era.day:
        return asked
    return replace(asked, project=replace(project, era=era))


def _recorded(job: LockJob) -> dict[str, Any]:
    """Return the fields in which a lock records its request: flags, machine, project digest.

    --format is not recorded, since the lock's own format tells it.
    """
    machine, project = job.asked.machine, job.asked.project
    described = Machine("", "") if job.probed else machine
    flags = to_args(replace(job.asked.flags, format="conda"), described, counted=False)
    digest = ""
    if project:
        flags += ["--from", path_from(job.home, project.path.absolute())]
        lines = (
            _described(entry)
            for entry in project.entries
            if entry.kind not in (Kind.COMMENT, Kind.NAME, Kind.OTHER)
        )
        digest = hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:16]
    return {
        "request": tuple(map(without_secrets, flags)),
        "machine": tuple(to_args(Manifest(), machine, counted=False)) if job.probed else (),
        "project": digest,
    }


def _described(entry: Entry) -> str:
    """Return an entry as text for the project's digest, without secrets.

    Its hashes and tied packages are included, so that changing them outdates the lock.
    """
    words = [entry.kind.value, entry.name, str(entry.line or entry.specifier)]
    words += sorted([*entry.hashes, *(entry.source.packages if entry.source else ())])
    return without_secrets(" ".join(words))


def _changes(job: LockJob, about: LockMetadata, *, machine_counts: bool) -> list[Issue]:
    """Return an issue for each difference between the request and the one a lock records.

    Differences between two probed machines count only with `machine_counts`.
    """
    asked = _recorded(job)
    was, now = [*about.request, *about.machine], [*asked["request"], *asked["machine"]]
    if job.probed and about.machine and not machine_counts:
        was, now = [*about.request], [*asked["request"]]
    before, after = _flags(was), _flags(now)
    changes = [observed(Reason.FLAG_ADDED, flag=flag) for flag in after - before]
    changes += [observed(Reason.FLAG_REMOVED, flag=flag) for flag in before - after]
    if job.asked.project and about.project not in ("", asked["project"]):
        changes.append(observed(Reason.PROJECT_CHANGED, name=job.asked.project.name))
    return changes


def _flags(words: Sequence[str]) -> Counter[str]:
    """Count each "--flag value" in a command line, to compare two regardless of order."""
    return Counter(re.split(" (?=--)", " ".join(words)))
