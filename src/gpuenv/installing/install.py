"""Creating an environment from a lock."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gpuenv.checking.prefix.stamp import stamp_of
from gpuenv.errors import InputError, OutsideError
from gpuenv.formats import lock_files
from gpuenv.formats.lock import Lock, LockMetadata, Package, Unlocked
from gpuenv.installing import bundle, change, ownership, prefix
from gpuenv.installing.contents import incoming_paths
from gpuenv.installing.plan import Plan, fetcher_for, make_plan
from gpuenv.locking import children, conda, uv
from gpuenv.locking.fetcher import Files
from gpuenv.locking.workspace import Workspace, on_disk
from gpuenv.text import command_line

KEPT_LOCK = "conda-lock.yml"  # in an environment that was made straight from flags
_SKIP = "With --locked-only, the environment is made without it."


class Options(NamedTuple):
    prefix: Path  # absolute
    home: Path  # the folder from which the lock's local paths start
    bundle: Path | None = None  # install from here, with no network
    replace: bool = False
    second_step: bool = True  # build the unlocked packages and run the lock's commands
    keep_lock: bool = False  # write the lock into the environment


@contextmanager
def reserved(target: Path, work: Workspace, dry_run: bool) -> Iterator[None]:
    """Have the prefix to ourselves, from reading what it holds to examining the result."""
    with on_disk(f"use {target}"):
        prefix.check_usable(target, replace=True)
        read_only = target.exists() and not os.access(target, os.W_OK)
    if dry_run or read_only:
        yield
    else:
        with change.reserved(target, work.progress):
            yield


def is_installed(lock: Lock, options: Options) -> bool:
    """Whether there is nothing to do. An environment that has lost files is an error."""
    if options.replace or stamp_of(options.prefix) != _stamp(lock, options):
        return False
    if missing := ownership.missing_files(options.prefix, lock):
        raise InputError(
            f"{options.prefix} was installed from this lock, but lacks {len(missing)} of its "
            f"files, such as {missing[0]}: add --replace to install it again"
        )
    return True


def check(lock: Lock, options: Options) -> None:
    """Refuse now what would otherwise fail after gigabytes of downloads."""
    with on_disk(f"use {options.prefix}"):
        prefix.check_usable(options.prefix, options.replace)
    for entry in lock.about.unlocked if options.second_step else ():
        if entry.local and not (path := entry.path(options.home)).exists():
            raise InputError(f"the lock installs {path}, which is not there. {_SKIP}")
        if options.bundle and not (entry.local or entry.source):
            raise InputError(f"{entry.requirement} cannot be installed without a network. {_SKIP}")


def install(given: Lock, bundled: Plan | None, options: Options, work: Workspace) -> None:
    """Create the environment whole, or leave the folder as it was. It must be `reserved`."""
    check(given, options)
    target, stamp = options.prefix, _stamp(given, options)
    with on_disk(f"install into {target}"):
        plan = bundled or make_plan(given, work)
        lock = plan.lock
        if options.bundle:
            work.progress.step(f"Verifying {len(plan.files)} files")
            files = bundle.verified(options.bundle, plan)
        else:
            files = fetcher_for(lock, work).cached(plan.files)
        incoming = incoming_paths(lock, files) | {prefix.ACTIVATION_GUARD}
        staying = []
        keep_lock = options.keep_lock and not ownership.belongs_to_user(target, KEPT_LOCK)
        if keep_lock:
            incoming.add(KEPT_LOCK)
        elif options.home.resolve() == target:  # this may be the lock that is being installed
            staying.append(KEPT_LOCK)
        with change.changing(target, stamp, incoming, work.progress, staying) as scratch:
            _install_packages(plan, files, options, work, scratch)
            written = [prefix.ACTIVATE]
            if keep_lock:
                lock_files.write(scratch / KEPT_LOCK, given)
                written.append(KEPT_LOCK)
            ownership.write_receipt(target, [scratch / name for name in written])
            for name in written:
                (scratch / name).replace(target / name)


def _install_packages(
    plan: Plan, files: Files, options: Options, work: Workspace, scratch: Path
) -> None:
    lock, target, activation = plan.lock, options.prefix, scratch / prefix.ACTIVATE
    work.progress.step(f"Installing {len(lock.conda)} conda packages")
    with prefix.failing_activation(target):
        conda.link(lock.conda, files, target, scratch)
    prefix.write_activation(target, lock.about.variables, activation)
    python = _PythonInstaller(plan, files, options, work, scratch)
    with prefix.hidden_from_conda(target):
        python.install_locked()
        if options.second_step:
            python.install_unlocked()
            _run_steps(lock.about, activation, work)


def _stamp(lock: Lock, options: Options) -> str:
    return lock.digest if options.second_step else f"{lock.digest} locked only"


class _PythonInstaller:
    def __init__(
        self, plan: Plan, files: Files, options: Options, work: Workspace, folder: Path
    ) -> None:
        self._lock, self._files, self._options = plan.lock, files, options
        self._work, self._folder = work, folder
        about = plan.lock.about
        # uv is given folders, not files, or `pip freeze` would name the cache for ever after.
        folders = {files[p.sha256].parent.as_uri(): None for p in plan.lock.pip + plan.build_tools}
        self._local = uv.Sources((), [*folders])
        remote = uv.sources(work.settings, about.indexes, about.find_links)
        self._any = self._local if options.bundle else remote

    def install_locked(self) -> None:
        packages = self._lock.pip
        if packages:
            self._work.progress.step(f"Installing {len(packages)} Python packages")
        if wheels := [package for package in packages if package.is_wheel]:
            self._install_exactly(wheels, self._local)
        if archives := [package for package in packages if not package.is_wheel]:
            self._work.progress.step(f"Building {', '.join(p.name for p in archives)}")
            # The tools that build them come from the indexes, or from the bundle.
            folders = [self._files[package.sha256].parent.as_uri() for package in archives]
            links = [*dict.fromkeys([*folders, *self._any.find_links])]
            self._install_exactly(archives, uv.Sources(self._any.indexes, links))

    def install_unlocked(self) -> None:
        """With the framework in sight of the build, and unable to move anything that is locked."""
        about = self._lock.about
        locked = conda.python_packages(self._lock.conda) | {
            p.name: p.version for p in self._lock.pip
        }
        pins = [f"{name}==={version}" for name, version in locked.items()]
        never = [f"{name}; sys_platform == 'never'" for name in about.rivals]
        (self._folder / "pins.txt").write_text("\n".join(pins))
        (self._folder / "never.txt").write_text("\n".join(never))
        for entry in about.unlocked:
            self._work.progress.step(f"Building {entry.requirement}")
            arguments = ["--no-build-isolation", "--no-sources", *self._words(entry)]
            arguments += ["--constraint", "pins.txt", "--override", "never.txt"]
            try:
                self._uv(f"build {entry.requirement}", arguments, self._any)
            except uv.UvFailed as failure:
                raise OutsideError(f"{failure}\n{_SKIP}") from None

    def _words(self, entry: Unlocked) -> list[str]:
        if entry.source:
            return [str(self._files[entry.source.sha256])]
        if entry.local:
            # The prefix, and with it uv's cache, may be inside the project.
            path = os.path.normpath(self._options.home / entry.requirement)
            return ["--no-cache", *entry.words[:-1], path]
        return [entry.requirement]

    def _install_exactly(self, packages: list[Package], where: uv.Sources) -> None:
        lines = [f"{p.name}=={p.version} --hash=sha256:{p.sha256}\n" for p in packages]
        (self._folder / "locked.txt").write_text("".join(lines))
        arguments = ["--no-deps", "--require-hashes", "-r", "locked.txt"]
        self._uv("install the Python packages", arguments, where)

    def _uv(self, doing: str, arguments: list[str], where: uv.Sources) -> None:
        target = self._options.prefix
        arguments = ["install", "--python", str(prefix.python_in(target)), *arguments]
        uv.run(doing, arguments, where, self._work, self._folder, self._folder / prefix.ACTIVATE)


def _run_steps(about: LockMetadata, activation: Path, work: Workspace) -> None:
    for step in about.steps:
        work.progress.step(f"Running {command_line(step)[:60]}")
        command = children.activated(activation, step)
        done = children.run(command, stdin=subprocess.DEVNULL, stdout=sys.__stderr__)
        if done.returncode:
            raise OutsideError(f"{command_line(step)} ended with status {done.returncode}. {_SKIP}")
