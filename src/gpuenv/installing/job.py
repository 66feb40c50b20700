"""The whole of `gpuenv install`: get the lock, judge it, install it, examine the result."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from pathlib import Path

from gpuenv.answers import Question
from gpuenv.checking.examine import Examination, examine
from gpuenv.checking.locked import check_lock
from gpuenv.checking.locked import frameworks_of as locked_frameworks
from gpuenv.environment import ownership
from gpuenv.environment.holdings import Release, records_in, releases_in
from gpuenv.environment.reading import Environment
from gpuenv.environment.stamp import stamp_of
from gpuenv.errors import InputError
from gpuenv.formats import lock_files
from gpuenv.formats.lock import Lock
from gpuenv.index.load import Index
from gpuenv.installing import bundle, install
from gpuenv.installing.imports import try_uses
from gpuenv.installing.mending import Mender, Site, State, is_of_replaced, relocked
from gpuenv.installing.plan import InstallPlan
from gpuenv.installing.python import InstallOptions
from gpuenv.installing.requested import requested_uses
from gpuenv.locking import job as locking
from gpuenv.locking.guards import frameworks_of
from gpuenv.locking.new_releases import with_new_releases
from gpuenv.machine.host import host_arch, host_glibc, host_os
from gpuenv.model.issue import Issue, Reason
from gpuenv.model.machine import Machine
from gpuenv.rules import locks
from gpuenv.rules.code_needs import check_unbuilt
from gpuenv.rules.observations import observed
from gpuenv.rules.presence import for_computing_frameworks
from gpuenv.rules.verdict import Verdict
from gpuenv.text import listed
from gpuenv.tools.workspace import Workspace


@dataclass(frozen=True)
class SavedLock:
    """The file to which a job writes its new lock, once the environment holds that."""

    path: Path
    previous: Lock | None  # what is in it now, whose pins are kept
    probed: bool  # no flag described the machine


@dataclass(frozen=True)
class InstallJob:
    """A request to make an environment, from a lock or from flags."""

    asked: Question  # with no framework and no project, it gives the machine and switches
    from_flags: bool
    prefix: Path
    wording: Callable[[Issue], str]  # the front end's, for the warnings that a new lock stores
    lock_path: Path | None = None
    offline: Path | None = None  # a bundle
    dry_run: bool = False
    force: bool = False
    replace: bool = False
    locked_only: bool = False
    while_running: bool = False
    saved: SavedLock | None = None  # without it, the environment keeps a lock made from flags
    is_small_change: bool = False  # then the packages that stay are not looked at again
    # The front end's reader of the request in a lock's file. Without it, that is not mended.
    recorded_question: Callable[[Path], Question] | None = None

    @property
    def lock_file(self) -> Path:
        """Return the absolute path of a lock that is made from flags."""
        return self.home / (self.saved.path.name if self.saved else install.KEPT_LOCK)

    @property
    def home(self) -> Path:
        """Return the folder of a lock that is made from flags."""
        return locking.home_of(self.saved.path) if self.saved else self.prefix


class InstallEnding(Enum):
    """How an install job ended."""

    REFUSED = auto()
    DRY_RUN = auto()
    INSTALLED = auto()
    LOCKED = auto()  # a saved lock for another platform, which cannot be installed here


@dataclass(frozen=True)
class InstallOutcome:
    """How far `install` came, with the verdict on the environment, or else on the lock."""

    ending: InstallEnding
    verdict: Verdict
    lock: Lock | None = None
    examination: Examination | None = None  # of the environment, from which a repair is planned
    before: frozenset[Release] = frozenset()  # what the environment held, if there was one
    of_locking: Verdict | None = None  # if the lock was made from flags


def as_host(machine: Machine) -> Machine:
    """Return the machine as the target of an installation on this host.

    An unknown glibc becomes the host's. A broken driver is ignored if there is no GPU, as on a
    cluster's login node.
    """
    broken = machine.broken if machine.gpus else None
    return replace(machine, glibc=machine.glibc or host_glibc(), broken=broken)


def run(job: InstallJob, work: Workspace, on_locked: Callable[[Verdict], None]) -> InstallOutcome:
    """Get the lock, judge it, install it, and judge the environment.

    `on_locked` is given the verdict on a lock that was made from flags, before it is installed.
    """
    asked, of_locking = job.asked, None
    if job.saved and job.is_small_change and asked.machine.conda_platform != _host_platform():
        return _only_lock(job, job.saved, work)
    with install.reserved(job.prefix, work, job.dry_run):
        if job.from_flags:
            _check_platform(asked.machine.conda_platform, job)
            asked = with_new_releases(asked, work)
            job = replace(job, asked=asked)
            of_locking, made = locking.lock(_lock_job(job), work)
            if not made:
                return InstallOutcome(InstallEnding.REFUSED, of_locking)
            on_locked(of_locking)
            lock, plan, home = made, None, job.home
        else:
            lock, plan, home = _given_lock(job)
        _check_platform(lock.about.platform, job)
        if not (job.from_flags or job.offline or job.dry_run or lock.about.stack.channel):
            locked = locked_frameworks(lock.about.stack, asked.index)
            asked = with_new_releases(asked, work, locked)
            job = replace(job, asked=asked)
        of_lock = check_lock(lock, asked.machine, asked.index, asked.flags)
        if locks.forbids_installing(of_lock) and not job.force:
            refusal = of_lock.adding([observed(Reason.INSTALL_REFUSED)])
            return InstallOutcome(InstallEnding.REFUSED, refusal)
        options = InstallOptions(
            prefix=job.prefix,
            home=home,
            bundle=job.offline,
            replace=job.replace,
            second_step=not job.locked_only,
            keep_lock=job.from_flags and job.lock_file == job.prefix / install.KEPT_LOCK,
            best_effort=bool(asked.project and asked.project.is_repository),
            no_vendor_indexes=asked.flags.no_vendor_indexes,
        )
        frameworks = _framework_packages(asked.index)
        issues = []
        before = frozenset(releases_in(records_in(job.prefix)))
        only_adds = _only_adds_pure_python(job, lock)
        if not job.is_small_change and install.is_installed(lock, options):
            work.progress.step(f"{job.prefix} already matches this lock.")
        elif job.dry_run:
            install.check(lock, options)
            preview = of_lock.adding(install.preview(lock, options, frameworks))
            return InstallOutcome(InstallEnding.DRY_RUN, preview, lock)
        else:
            issues += install.install(
                lock,
                plan,
                options,
                work,
                frameworks,
                job.while_running,
                verify=not job.is_small_change,
            )
        if lock.about.stack.python and not job.locked_only:
            tried = _try_imports(job, lock, options, work, only_new=only_adds)
            issues = [issue for issue in issues if not is_of_replaced(issue, lock, tried.lock)]
            issues += [*tried.notes, *tried.imports.issues()]
            if tried.lock is not lock:
                lock, only_adds = tried.lock, False
                if not job.from_flags:
                    lock_files.write(job.lock_path or _lock_here(), lock)
        issues = list(check_unbuilt(issues, _essential_builds(job, lock, home)))
        if job.saved:
            _save(lock, job.saved, options)
        if only_adds or not lock.about.stack.python:  # Julia's packages are not examined
            verdict = of_lock.adding(issues)
            return InstallOutcome(InstallEnding.INSTALLED, verdict, lock, None, before, of_locking)
        examination = _examine(job, lock)
    issues += locks.warnings_after_installing(
        of_lock.issues,
        examination.whole.issues,
        has_imported=bool(asked.project) and not job.locked_only,
    )
    verdict = examination.whole.adding(issues)
    if verdict.status == "fails" and lock.about.system:
        verdict = verdict.adding([observed(Reason.LEFT_TO_SYSTEM, libraries=lock.about.system)])
    return InstallOutcome(InstallEnding.INSTALLED, verdict, lock, examination, before, of_locking)


def has_request_changed(job: InstallJob, *, is_locks_machine: bool) -> bool:
    """Return whether a job asks for something else than its previous lock was made for.

    If the job's machine was read from that lock, its GPUs' names do not count: a driver's name for
    a GPU is not the one that --gpu makes of it.
    """
    if not is_locks_machine:
        return locking.keep_previous(_lock_job(job)) is None
    for issue in locking.check_previous(_lock_job(job), job.lock_file).issues:
        is_of_flag = issue.reason in (Reason.FLAG_ADDED, Reason.FLAG_REMOVED)
        if is_of_flag and not issue.facts["flag"].startswith("--gpu "):
            return True
        if issue.reason is Reason.PROJECT_CHANGED:
            return True
    return False


def _essential_builds(job: InstallJob, lock: Lock, home: Path) -> list[str]:
    """Return the lock's requirement for the repository itself, if its program needs that."""
    project = job.asked.project
    if not (project and project.needs_itself):
        return []
    local = (entry for entry in lock.about.unlocked if entry.local)
    top = project.folder.resolve()
    return [entry.requirement for entry in local if entry.path(home).resolve() == top]


def kept_lock(prefix: Path) -> Lock | None:
    """Return the lock that an earlier install from flags left in the prefix, if there is one."""
    with suppress(InputError):  # there is none, or the file of that name is the user's
        return lock_files.read(prefix / install.KEPT_LOCK)
    return None


def _try_imports(
    job: InstallJob, lock: Lock, options: InstallOptions, work: Workspace, *, only_new: bool
) -> State:
    """Import what was asked for, and mend what fails. With `only_new`, import only the additions.

    A bundle is never mended, since that takes a network, and neither is a lock that is read-only.
    """
    project, index = job.asked.project, job.asked.index
    uses = list(project.uses) if project else []
    only_flags = bool(uses)
    known = job.saved.previous if job.saved and only_new else None
    environment = Environment(job.prefix)
    requested = requested_uses(lock.about, environment, index, only_flags=only_flags, known=known)
    state = State(lock, try_uses([*([] if only_new else uses), *requested], job.prefix, work))
    if not state.failing or job.offline or not os.access(job.prefix, os.W_OK):
        return state
    if not job.from_flags:
        path = job.lock_path or _lock_here()
        if not (job.recorded_question and os.access(path, os.W_OK)):
            return state

    @cache
    def lock_job() -> locking.LockJob:
        """Return the job that made the lock."""
        if job.from_flags:
            return _lock_job(job)
        assert job.recorded_question
        asked = job.recorded_question(path)
        return locking.LockJob(asked, options.home, job.wording, probed=bool(lock.about.machine))

    def relock(old: Lock, more: tuple[str, ...]) -> Lock | None:
        """Return a lock with more requirements, or None if they cannot hold."""
        return relocked(lock_job(), old, more, work)

    def update(new: Lock) -> list[Issue]:
        """Bring the environment to another lock."""
        in_place, frameworks = options._replace(replace=False), _framework_packages(index)
        return install.install(
            new, None, in_place, work, frameworks, job.while_running, verify=False
        )

    return Mender(Site(job.prefix, index, work, relock, update), state).mend()


def _save(lock: Lock, saved: SavedLock, options: InstallOptions) -> None:
    """Write a job's lock, unless it is in the environment and the installation has written it.

    The installation does not replace a file that has been changed since, as by `gpuenv lock`.
    """
    is_changed = options.keep_lock and ownership.belongs_to_user(options.prefix, install.KEPT_LOCK)
    if not options.keep_lock or (is_changed and saved.previous):
        lock_files.write(saved.path, lock)


def _only_lock(job: InstallJob, saved: SavedLock, work: Workspace) -> InstallOutcome:
    """Make and write the job's lock, and install nothing."""
    verdict, lock = locking.lock(_lock_job(job), work)
    if not lock:
        return InstallOutcome(InstallEnding.REFUSED, verdict)
    lock_files.write(saved.path, lock)
    return InstallOutcome(InstallEnding.LOCKED, verdict, lock)


def _only_adds_pure_python(job: InstallJob, lock: Lock) -> bool:
    """Return whether a small change moves no package of the environment, and adds no binary.

    Examining the environment again would then show nothing new.
    """
    previous = job.saved.previous if job.saved and job.is_small_change else None
    if not previous or stamp_of(job.prefix) != previous.digest:
        return False
    old, new = set(previous.files), set(lock.files)
    are_pure = all(package.filename.endswith("-none-any.whl") for package in new - old)
    is_alike = (previous.about.stack, previous.about.unlocked) == (
        lock.about.stack,
        lock.about.unlocked,
    )
    return old <= new and are_pure and is_alike


def _framework_packages(index: Index) -> set[str]:
    """Return the names under which any main framework is published."""
    names: set[str] = set()
    for framework in index.main_frameworks.values():
        names.update(framework.packages)
    return names


def _examine(job: InstallJob, lock: Lock) -> Examination:
    """Judge the new environment. In a repository's, only the lock's frameworks need the GPU."""
    asked = job.asked
    examination = examine(
        Environment(job.prefix),
        asked.machine,
        asked.index,
        strict=asked.flags.strict,
        no_deps=lock.about.no_deps,
    )
    if not (asked.project and asked.project.is_repository):
        return examination
    computing = {framework.name for framework, _ in frameworks_of(lock.about.stack, asked.index)}
    whole = for_computing_frameworks(examination.whole, examination.parts, computing)
    parts = [
        part
        for part in examination.parts
        if part.case.manifest.frameworks[0].framework in computing
    ]
    return replace(examination, whole=whole, parts=parts)


def _lock_job(job: InstallJob) -> locking.LockJob:
    """Return the job that locks the request, keeping the pins of the previous lock."""
    saved = job.saved or SavedLock(job.prefix / install.KEPT_LOCK, kept_lock(job.prefix), False)
    return locking.LockJob(job.asked, job.home, job.wording, saved.previous, saved.probed)


def _given_lock(job: InstallJob) -> tuple[Lock, InstallPlan | None, Path]:
    """Read the lock from the named file, the bundle or the current folder.

    Return it with the bundle's plan (or None) and the folder from which its local paths start.
    """
    bundled, plan = bundle.read(job.offline) if job.offline else (None, None)
    if bundled and not job.lock_path:
        return bundled, plan, Path.cwd()
    path = job.lock_path or _lock_here()
    lock = lock_files.read(path)
    if bundled and bundled.digest != lock.digest:
        raise InputError(f"the bundle {job.offline} was made from another lock than {path}")
    return lock, plan, path.absolute().parent


def _lock_here() -> Path:
    """Return the lock in the current folder. Raise InputError unless there is exactly one."""
    found = [name for name in lock_files.USUAL_NAMES if Path(name).exists()]
    if len(found) == 1:
        return Path(found[0])
    there = f"are {listed(found)}" if found else f"is no {listed(lock_files.USUAL_NAMES, 'or')}"
    raise InputError(f"name a lock, or a framework with --framework: there {there} here")


def _host_platform() -> str:
    """Return this host's platform as conda names it, or Python's name of an unsupported one."""
    known = sys.platform in ("linux", "win32")
    return Machine(host_os(), host_arch()).conda_platform if known else sys.platform


def _check_platform(platform: str, job: InstallJob) -> None:
    """Raise InputError if `platform` is not this host's, except in a dry run."""
    host = _host_platform()
    if platform != host and not job.dry_run:
        raise InputError(
            f"an environment for {platform} cannot be made on {host}. "
            "`gpuenv lock` and `gpuenv download` work from here."
        )
