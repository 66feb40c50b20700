"""The first half of `gpuenv run`: choosing the request, and bringing the environment to it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from gpuenv.cli.add import USUAL_PREFIX
from gpuenv.cli.changes import show_update
from gpuenv.cli.flags import MachineFlags, RequestFlags
from gpuenv.cli.recorded import Recorded, find_lock, read_recorded
from gpuenv.cli.render import show_and_exit
from gpuenv.cli.transfers import workspace
from gpuenv.environment import current
from gpuenv.environment.stamp import FIXES, UNFINISHED, stamp_of
from gpuenv.errors import InputError
from gpuenv.formats import lock_files
from gpuenv.formats.lock import Lock
from gpuenv.installing import install
from gpuenv.installing import job as installing
from gpuenv.projects.project import Project
from gpuenv.reporting.wording import sentence
from gpuenv.rules.code_needs import is_refused_for_path
from gpuenv.rules.verdict import Verdict
from gpuenv.solver.ways_out import as_command

# A repository's lock may have to change when one of these appears.
_USUAL_FILES = ("requirements.txt", "pyproject.toml", "environment.yml", "setup.py")


class RunFlags(NamedTuple):
    """What `run` was given."""

    wanted: RequestFlags
    where: MachineFlags
    prefix: Path  # absolute
    script: Path | None  # that the command runs
    request: str  # the flags as one text, by which a later run knows them
    lock: Path | None
    offline: Path | None
    force: bool
    replace: bool
    locked_only: bool
    while_running: bool
    program: tuple[str, ...] = ()  # the command to run
    fix: bool = False

    @property
    def options(self) -> dict[str, Any]:
        """Return the switches that go to the install job as they are."""
        names = ("force", "replace", "locked_only", "while_running")
        return {name: getattr(self, name) for name in names}

    def with_run_commands(self, refusal: Verdict) -> Verdict:
        """Return a refusal whose ways out are `run` commands for the same program."""
        words = ["run"]
        if self.prefix != USUAL_PREFIX.resolve():
            words += ["--prefix", str(self.prefix)]
        switches = {"--fix": self.fix, "--replace": self.replace, "--locked-only": self.locked_only}
        words += [switch for switch, is_on in switches.items() if is_on]
        return as_command(refusal, *words, ending=("--", *self.program))


def prepare(flags: RunFlags) -> None:
    """Make or update the environment, and note that it is current. Exit if no stack can work.

    An environment that was installed from the lock is left alone, with whatever the user has
    installed since.
    """
    request = None if flags.offline else request_of(flags)
    if not request:
        if flags.offline:
            carry_out(lock_job(flags, flags.lock), flags)
        return
    job = request.install_job(flags.prefix, **flags.options)
    project = job.asked.project
    if project and is_refused_for_path(project.notes) and _puts_on_path(flags, project.folder):
        request = request.naming(request.named._replace(without=(*request.named.without, ".")))
        job = request.install_job(flags.prefix, **flags.options)
    if not request.lock or installing.has_request_changed(
        job, is_locks_machine=not request.is_typed
    ):
        carry_out(job, flags)
    elif flags.replace or not _holds(flags, request.lock):
        carry_out(lock_job(flags, request.path), flags)
    remember(flags, request, job.asked.project)


def remember(flags: RunFlags, request: Recorded, project: Project | None) -> None:
    """Note that the environment is current while the lock and the project's files are unchanged."""
    files = [request.path, *map(Path, lock_files.USUAL_NAMES), *(flags.where.machine or ())]
    follows_scripts = bool(request.wanted.entry)
    if project:
        names = {entry.where.rpartition(":")[0] or entry.where for entry in project.entries}
        names.update(_USUAL_FILES, request.wanted.entry or ())
        files += [project.folder / name for name in names if name]
        if not project.is_repository:
            files.append(project.path)
    if follows_scripts and flags.script:
        files.append(flags.script)
    current.remember(flags.prefix, flags.request, files, follows_scripts=follows_scripts)


def request_of(flags: RunFlags) -> Recorded | None:
    """Return what to lock and where, or None if the environment is to be used as it is.

    --framework or --from make a request of their own, whose lock the environment keeps. Other flags
    change the request of the folder's lock.
    """
    wanted, prefix = flags.wanted, flags.prefix
    if wanted.framework or wanted.project:
        if flags.lock:
            raise InputError("a lock already says what to install: give either it or solve's flags")
        path = prefix / install.KEPT_LOCK
        request = Recorded(
            path, installing.kept_lock(prefix), wanted, flags.where, False, is_typed=True
        )
        if not wanted.entry and request.lock and wanted.project:
            before = read_recorded(path).wanted
            if before.project and before.project.resolve() == wanted.project.resolve():
                request = replace(request, wanted=wanted._replace(entry=before.entry))
        return request if wanted.entry else _with_script(request, flags.script)
    if lock := flags.lock or find_lock(prefix):
        request = _with_flags(read_recorded(lock), wanted)
        return _with_script(request, flags.script) if request.wanted.entry else request
    if stamp_of(prefix) not in (None, UNFINISHED) and not any(wanted):
        return None  # it was installed from a lock that lies elsewhere
    path = Path(install.KEPT_LOCK)
    if path.exists():  # another tool's
        path = prefix / install.KEPT_LOCK
    wanted = wanted._replace(project=Path.cwd())
    request = Recorded(path, None, wanted, flags.where, not flags.where.given, is_typed=True)
    return request if wanted.entry else _with_script(request, flags.script)


def lock_job(flags: RunFlags, path: Path | None) -> installing.InstallJob:
    """Return the job that installs a lock as it is, on this machine or the one that flags give."""
    switches = RequestFlags(
        strict=flags.wanted.strict, no_vendor_indexes=flags.wanted.no_vendor_indexes
    )
    asked = switches.question(installing.as_host(flags.where.load()))
    return installing.InstallJob(
        asked, False, flags.prefix, sentence, path, flags.offline, **flags.options
    )


def carry_out(job: installing.InstallJob, flags: RunFlags) -> None:
    """Run an install job, and print what it changed. If it is refused, print why and exit."""
    with workspace() as work:
        outcome = installing.run(job, work, lambda locked: None)
    if not outcome.lock:
        show_and_exit(flags.with_run_commands(outcome.verdict), as_json=False)
    show_update(job, outcome)


def _with_flags(request: Recorded, wanted: RequestFlags) -> Recorded:
    """Return a lock's request with the flags that were given beside it.

    --strict and --no-vendor-indexes apply to the lock as it is, so they change nothing here.
    """
    request = request.adding(wanted.packages or [])
    changes: dict[str, Any] = {}
    for name, value in wanted._asdict().items():
        if not value or name in ("packages", "strict", "no_vendor_indexes"):
            continue
        before = getattr(request.wanted, name) or []
        changes[name] = [*dict.fromkeys([*before, *value])] if isinstance(value, list) else value
    return replace(request, wanted=request.wanted._replace(**changes))


def _with_script(request: Recorded, script: Path | None) -> Recorded:
    """Return a repository's request with the script among its entry points, if it is in there."""
    folder = request.wanted.project
    if not (script and folder and folder.is_dir()):
        return request
    if not script.resolve().is_relative_to(folder.resolve()):
        return request
    name = script.resolve().relative_to(folder.resolve()).as_posix()
    scripts = [*dict.fromkeys([*(request.wanted.entry or ()), name])]
    return replace(request, wanted=request.wanted._replace(entry=scripts))


def _puts_on_path(flags: RunFlags, repository: Path) -> bool:
    """Return whether the command has Python look in a repository, by -m or by PYTHONPATH.

    Its program may then start although the repository is not installed.
    """
    if flags.script and flags.script not in map(Path, flags.program):
        return True
    prefix = "PYTHONPATH="
    values = [word.removeprefix(prefix) for word in flags.program if word.startswith(prefix)]
    folders = os.pathsep.join([*values, os.environ.get("PYTHONPATH", "")]).split(os.pathsep)
    top = os.path.realpath(repository)
    return any(Path(os.path.realpath(folder)).is_relative_to(top) for folder in folders if folder)


def _holds(flags: RunFlags, lock: Lock) -> bool:
    """Return whether the environment was installed from this lock, as far as it could be built."""
    if any(flags.prefix.glob(f"{FIXES}/[0-9]*/{UNFINISHED}")):
        return False
    stamp = (stamp_of(flags.prefix) or "").removesuffix(" in part")
    return stamp == lock.digest or (flags.locked_only and stamp == f"{lock.digest} locked only")
