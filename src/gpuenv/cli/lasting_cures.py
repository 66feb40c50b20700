"""Carrying a fix into the environment's lock, without which the next update would take it back."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpuenv.checking.locked import check_lock
from gpuenv.cli.recorded import Recorded, find_lock, read_recorded
from gpuenv.cli.terminal import say
from gpuenv.environment import layout
from gpuenv.environment.fixes import Fixes
from gpuenv.environment.reading import Environment
from gpuenv.environment.stamp import stamp_of
from gpuenv.errors import GpuenvError
from gpuenv.files import read_text, write_atomic
from gpuenv.formats import lock_files
from gpuenv.formats.lock import Lock
from gpuenv.formats.lock_mark import SIZE_LIMIT
from gpuenv.installing.install import KEPT_LOCK
from gpuenv.locking import job as locking
from gpuenv.model.issue import Reason, faults_in
from gpuenv.model.manifest import Manifest
from gpuenv.model.requirement import admits, name_of, parse
from gpuenv.repair.job import FixJob, FixOutcome
from gpuenv.reporting.wording import sentence
from gpuenv.rules import locks
from gpuenv.text import without_credentials
from gpuenv.tools.progress import Progress
from gpuenv.tools.workspace import Workspace

_NOTE = "lock.json"  # in the folder of a fix


class LockChange(NamedTuple):
    """How a fix changed a lock, so that undoing the fix can restore that too."""

    path: str
    before: str  # the file's text
    digest: str  # of the new lock


def request_with(outcome: FixOutcome, request: Recorded, job: FixJob) -> Recorded | None:
    """Return a lock's request with what a fix has changed, or None if the lock needs none of it.

    It needs none where the fix only undid what happened to the environment after its installation.
    """
    plan, lock = outcome.plan, request.lock
    if not (plan and lock):
        return None
    cures = [issue for issue in outcome.verdict.issues if issue.reason is Reason.API_CURED]
    requirements = [issue.facts["cure"].requirement for issue in cures]
    pins = [*plan.pip, *plan.conda]
    versions = Environment(job.path).versions
    if not cures:
        requirements = [pin.spec for pin in pins if pin.role == "remedy" and pin.name in versions]
    changed = request
    if not cures and any(pin.role != "remedy" for pin in pins) and _is_at_fault(lock, job):
        names = [name_of(pin.name) for pin in lock.about.stack.frameworks]
        builds = [f"{name}=={versions[name]}" for name in names if name in versions]
        changed = request.also_for(job.machine).adding(builds)
    if lacking := [text for text in requirements if not _meets(lock, text)]:
        named = changed.named  # the user's own bounds on these packages stay
        changed = changed.naming(named._replace(packages=(*named.packages, *lacking)))
    return None if changed is request else changed


def _is_at_fault(lock: Lock, job: FixJob) -> bool:
    """Return whether a lock's own stack has a fault on the machine of a fix."""
    issues = check_lock(lock, job.machine, job.index, Manifest()).issues
    return any(fault.reason not in locks.RECORDED for fault in faults_in(issues))


def _meets(lock: Lock, requirement: str) -> bool:
    """Return whether a lock has a package in a version that a requirement allows."""
    wanted = parse(requirement)
    versions = {name_of(package.name): package.version for package in lock.files}
    return wanted.name in versions and admits(wanted.specifier, versions[wanted.name])


def request_of_environment(prefix: Path) -> Recorded | None:
    """Return the request of the lock that an environment was installed from, if that is at hand."""
    change = last_change(prefix)
    digests = {(stamp_of(prefix) or "").partition(" ")[0], change.digest if change else ""}
    paths = [prefix / KEPT_LOCK, *([Path(change.path)] if change else [])]
    with suppress(GpuenvError):
        paths.append(find_lock(prefix) or paths[0])
    for path in reversed(paths):
        with suppress(GpuenvError):
            if lock_files.read(path).digest in digests:
                return read_recorded(path)
    return None


def write(outcome: FixOutcome, request: Recorded, job: FixJob, work: Workspace) -> None:
    """Lock a request again with what a fix has changed, and say so. The environment is left alone.

    The earlier lock is kept with the fix.
    """
    path, lock = request.path, None
    try:
        changed = request_with(outcome, request, job)
        if not changed:
            return
        asked, home = changed.question(), locking.home_of(path)
        verdict, lock = locking.lock(
            locking.LockJob(asked, home, sentence, changed.lock, changed.probed), work
        )
        why = " ".join(map(sentence, faults_in(verdict.issues)[:1]))
        if lock and (folder := Fixes(layout.locate(job.path)[0], work.progress).last()):
            change = LockChange(str(path.absolute()), read_text(path, SIZE_LIMIT), lock.digest)
            write_atomic(folder / _NOTE, json.dumps(change))
            lock_files.write(path, lock)
    except GpuenvError as error:
        lock, why = None, without_credentials(str(error))
    if lock:
        say(f"{path} now has this change too.", hanging=2)
    else:
        say(f"warning: {path} lacks this change, so installing it undoes that. {why}", hanging=2)


def last_change(prefix: Path) -> LockChange | None:
    """Return how an environment's last fix changed its lock, or None if it did not."""
    folder = Fixes(prefix, Progress()).last()
    with suppress(OSError, ValueError, TypeError):
        return LockChange(*map(str, json.loads((folder / _NOTE).read_bytes()))) if folder else None
    return None


def take_back(change: LockChange) -> None:
    """Restore a lock as it was before a fix, unless it has changed again since."""
    path = Path(change.path)
    with suppress(GpuenvError):
        if lock_files.read(path).digest == change.digest:
            write_atomic(path, change.before)
            say(f"{path} is as it was before the fix.", hanging=2)
