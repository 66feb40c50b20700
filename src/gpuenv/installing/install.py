"""Creating an environment from a lock, and updating it to another."""

import os
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from packaging.utils import canonicalize_name

from gpuenv.environment import holdings, ownership, prefix, replacing, trees
from gpuenv.environment.activation import CONDA_HOOKS
from gpuenv.environment.fixes import Fixes
from gpuenv.environment.journal import next_kept
from gpuenv.environment.running import run_in
from gpuenv.environment.stamp import STAMP, UNFINISHED, stamp_of
from gpuenv.errors import InputError, OutsideError
from gpuenv.files import write_atomic
from gpuenv.formats import lock_files
from gpuenv.formats.lock import Lock, Package
from gpuenv.installing import additions, bundle, history, store, unpacked
from gpuenv.installing.contents import incoming_paths
from gpuenv.installing.difference import (
    Difference,
    difference_to,
    installation_of,
    plan_with_present_python,
)
from gpuenv.installing.fitting import Contents, Fit
from gpuenv.installing.plan import InstallPlan, fetcher_for, make_plan
from gpuenv.installing.python import SKIP, InstallOptions, PythonInstaller
from gpuenv.installing.variables import UsersVariables
from gpuenv.model.issue import Issue, Reason
from gpuenv.numbers import series
from gpuenv.rules.observations import observed
from gpuenv.text import command_line, counted, listed_briefly
from gpuenv.tools import conda
from gpuenv.tools.fetcher import Files
from gpuenv.tools.workspace import Workspace, explaining_disk_errors

KEPT_LOCK = "conda-lock.yml"  # in an environment that was made straight from flags
_CLOBBERS = "__clobbers__"  # where py-rattler puts a file whose place another package has
_LEFT_BY_RATTLER = "CACHEDIR.TAG"
_MOMENT_SECONDS = 1.0  # after a longer download, a program may have started in the environment


@contextmanager
def reserved(target: Path, work: Workspace, dry_run: bool) -> Iterator[None]:
    """Keep other gpuenv processes out of the prefix for the duration of the context.

    A dry run or a read-only prefix takes no lock. Raise InputError if the prefix is unusable.
    """
    with explaining_disk_errors(f"use {target}"):
        prefix.check_usable(target)
        read_only = target.exists() and not os.access(target, os.W_OK)
    if dry_run or read_only:
        yield
    else:
        with replacing.reserved(target, work.progress):
            yield


def is_installed(lock: Lock, options: InstallOptions) -> bool:
    """Return whether the prefix already holds this lock, so that there is nothing to do.

    It is always False with --replace. It is False too if the environment has lost files.
    """
    if options.replace or stamp_of(options.prefix) != _stamp(lock, options):
        return False
    return not ownership.missing_files(options.prefix, lock)


def check(lock: Lock, options: InstallOptions) -> None:
    """Raise InputError if the prefix is unusable or an unlocked package cannot be had.

    Otherwise the installation would fail only after gigabytes of downloads.
    """
    with explaining_disk_errors(f"use {options.prefix}"):
        prefix.check_usable(options.prefix)
    if not options.second_step:
        return
    for entry in lock.about.unlocked:
        if entry.local:
            path = entry.path(options.home)
            if not path.exists():
                raise InputError(f"the lock installs {path}, which is not there. {SKIP}")
        elif options.bundle and not entry.source:
            raise InputError(f"{entry.requirement} cannot be installed without a network. {SKIP}")


def check_idle(target: Path) -> None:
    """Raise InputError if a running program uses the environment.

    After a change, that program would load a mix of old and new versions.
    """
    if stamp_of(target) in (None, UNFINISHED):
        return
    from gpuenv.environment.processes import programs_using

    if programs := programs_using(target):
        raise InputError(
            f"{target} is in use by {listed_briefly(map(str, programs))}."
            " Wait until that ends, or add "
            "--while-running to change the environment anyway"
        )


def preview(lock: Lock, options: InstallOptions, frameworks: Collection[str]) -> list[Issue]:
    """Return what a replacement would do with the user's additions. Nothing is downloaded."""
    target = options.prefix
    with explaining_disk_errors(f"read {target}"):
        old = replacing.last_complete_folder(target)
        packages = additions.Additions.read(old, frameworks)
        names = {package.name for package in (*lock.conda, *lock.pip)}
        files = packages.likely_files(names, lock.about.python)
        fit = packages.fit(Contents.of_lock(lock, files, options.home, options.second_step))
        variables = UsersVariables.read(old, lock.about.variables)
        return _notes_on_additions(fit, variables, next_kept(target)) + _left_behind(lock, target)


def install(
    given: Lock,
    bundled: InstallPlan | None,
    options: InstallOptions,
    work: Workspace,
    frameworks: Collection[str],
    while_running: bool,
    *,
    verify: bool = True,
) -> list[Issue]:
    """Create or update the environment, or leave the folder as it was. It must be `reserved`.

    An update installs only the packages that differ. With `verify`, those that have lost a file
    differ too. `frameworks` names the packages of every GPU framework. The issues name the packages
    that `best_effort` left out, and what became of the user's additions.
    """
    check(given, options)
    target, stamp = options.prefix, _stamp(given, options)
    with explaining_disk_errors(f"install into {target}"), ExitStack() as helpers:
        _recover_from_fix(target, work, while_running)
        plan = bundled or plan_with_present_python(given, options) or make_plan(given, work)
        lock = plan.lock
        difference = difference_to(lock, options, verify=verify)
        must_be_idle = not (while_running or difference.is_empty)
        if must_be_idle:
            check_idle(target)
        linker = helpers.enter_context(conda.started_worker()) if difference.conda else None
        started = time.monotonic()
        files = _files_for(plan, difference, options, work)
        if must_be_idle and time.monotonic() - started > _MOMENT_SECONDS:
            check_idle(target)
        of_conda = incoming_paths(difference.conda, lock, files)
        incoming = of_conda | incoming_paths(difference.pip, lock, files)
        incoming.update(CONDA_HOOKS, _startup_paths(lock))
        keep_lock = options.keep_lock and not ownership.belongs_to_user(target, KEPT_LOCK)
        if keep_lock:
            incoming.add(KEPT_LOCK)
        staying = _staying(difference, incoming, options)
        unchanged = _unchanged_files(target, difference)
        packages, kept = additions.Additions([], [], frameworks), next_kept(target)
        if difference.has_foreign:
            packages = additions.Additions.read(target, frameworks)
        variables = UsersVariables.read(target, lock.about.variables)
        left_behind = _left_behind(lock, target)
        fit = Fit([], {})
        if packages.added:
            paths = incoming.union(unchanged)
            fit = packages.fit(Contents.of_lock(lock, paths, options.home, options.second_step))
        for note in _notes_on_additions(fit, variables, kept) + left_behind:
            work.progress.found(note)
        with (
            replacing.changing(target, stamp, incoming, work.progress, staying) as under_way,
            ExitStack() as background,
        ):
            scratch = under_way.scratch
            old_records = {*holdings.records_in(target), *difference.staying}
            python = PythonInstaller(plan, files, options, work, scratch, background)
            if linker:
                _install_conda(lock, difference, files, target, work, linker)
            _install_rest(lock, difference, python, of_conda, target, work, scratch)
            unbuilt = python.unbuilt
            records = holdings.records_in(target)
            new_records = {name: records[name] for name in records.keys() - old_records}
            claims = ownership.claims_by_path(target, new_records)
            new_files = ownership.installed_files(target, claims)
            unpacked.separate_twins(target, new_files, scratch)
            installed = [*unchanged, *new_files]
            installation = installation_of(
                given, lock, options, difference, new_records, claims, unbuilt
            )
            fit = packages.carry_over(target, under_way)
            variables.carry_over(target, under_way)
            written = _draft_own_files(given, target, scratch, keep_lock)
            drafts = {name: scratch / name for name in written}
            drafts |= {name: target / name for name in CONDA_HOOKS if (target / name).is_file()}
            ownership.write_receipt(target, drafts, installed, lock.about.variables, installation)
            variables.extend_scripts(scratch)
            for name in written:
                trees.move(name, scratch, target)
        if unbuilt:  # so that it is not taken for a whole installation of the lock
            write_atomic(target / STAMP, f"{stamp} in part")
    issues = []
    for requirement, cause in unbuilt.items():
        issues.append(observed(Reason.BUILD_FAILED, requirement=requirement, cause=cause))
    return issues + _notes_on_additions(fit, variables, kept) + left_behind


def _staying(
    difference: Difference, incoming: set[str], options: InstallOptions
) -> replacing.Staying:
    """Return the packages and the installed files that the change leaves in their places."""
    files = set(difference.shared)
    if options.home.resolve() == options.prefix:  # this may be the lock that is being installed
        files.add(KEPT_LOCK)
    if difference.staying and not difference.conda:
        files.add(_LEFT_BY_RATTLER)
    return replacing.Staying(files - incoming, difference.staying, difference.runs_code)


def _draft_own_files(lock: Lock, target: Path, folder: Path, keep_lock: bool) -> list[str]:
    """Write gpuenv's own files for an environment into `folder`, and return their paths from it.

    The activation scripts are last, since an environment that has them looks whole.
    """
    written = []
    if keep_lock:
        lock_files.write(folder / KEPT_LOCK, lock)
        written.append(KEPT_LOCK)
    if _startup_paths(lock):
        written += prefix.draft_startup(series(lock.about.python), folder)
    return written + prefix.draft_scripts(target, lock.about.variables, folder)


def _startup_paths(lock: Lock) -> list[str]:
    """Return the files with which the lock's Python activates itself. Julia's lock has none."""
    return prefix.startup_paths(series(lock.about.python)) if lock.about.stack.python else []


def _recover_from_fix(target: Path, work: Workspace, while_running: bool) -> None:
    """Undo a fix that was killed, since the packages' records do not show what it left."""
    fixes = Fixes(target, work.progress)
    if fixes.unfinished():
        if not while_running:
            check_idle(target)
        fixes.recover()


def _files_for(
    plan: InstallPlan, difference: Difference, options: InstallOptions, work: Workspace
) -> Files:
    """Return where the files are that the difference needs, downloading those that are missing."""
    if options.bundle:
        work.progress.step(f"Verifying {len(plan.files)} files")
        return bundle.verified(options.bundle, plan)
    wanted = difference.part_of(plan).files
    return store.provide(wanted, fetcher_for(plan.lock, work), work)


def _unchanged_files(target: Path, difference: Difference) -> list[str]:
    """Return the files in the receipt that belong to the packages which stay."""
    if not difference.staying:
        return []
    installed = ownership.receipt_of(target).installed
    if not difference.has_leaving:
        return list(installed)
    listed = ownership.claims_by_path(target, difference.staying)
    return [name for name in installed if name in listed]


def _notes_on_additions(fit: Fit, variables: UsersVariables, kept: Path) -> list[Issue]:
    """Return notes on what becomes of the packages and variables that the user added."""
    return [*additions.about_fit(fit, kept), *variables.notes(kept)]


def _left_behind(lock: Lock, target: Path) -> list[Issue]:
    """Return notes on the user's own modules that the lock's Python will not find."""
    return list(additions.left_behind(target, lock.about.python))


def _install_conda(
    lock: Lock,
    difference: Difference,
    files: Files,
    target: Path,
    work: Workspace,
    linker: conda.Worker,
) -> None:
    """Install the conda packages that differ, as hard links to the cache."""
    work.progress.step(f"Installing {counted(len(difference.conda), 'conda package')}")
    with prefix.failing_activation(target):
        unpacked.link_conda(difference.conda, files, target, work, worker=linker)
    history.note_installed(target, lock.conda, difference.conda)


def _install_rest(
    lock: Lock,
    difference: Difference,
    python: PythonInstaller,
    linked: set[str],
    target: Path,
    work: Workspace,
    scratch: Path,
) -> None:
    """Install the Python packages and the unlocked ones that differ, and run the lock's commands.

    Those `linked` files of conda's packages that another environment has too become copies before
    the unlocked packages are built.
    """
    activation = scratch / prefix.ACTIVATE
    prefix.write_activation(target, lock.about.variables, activation)
    with prefix.hidden_from_conda(target):
        _remove_distutils_namesakes(target, difference.pip)
        python.install_locked(difference.pip)
        displaced = {f"{_CLOBBERS}/{name}" for name in trees.files_under(target / _CLOBBERS)}
        unpacked.copy_linked_files(target, sorted(linked | displaced), scratch)
        python.install_unlocked(difference.unlocked)
        _run_steps(difference.steps, activation, work)


def _remove_distutils_namesakes(target: Path, coming: Iterable[Package]) -> None:
    """Delete the modules of conda's packages that these replace, if distutils installed them.

    Such a package has a single .egg-info file, which lists nothing, so uv refuses to uninstall it.
    """
    names = {canonicalize_name(package.name) for package in coming}
    for site in prefix.sites_in(target):
        for info in site.glob("*.egg-info"):
            if not info.is_file() or holdings.release_of(info.name).name not in names:
                continue
            for files in ownership.files_by_record(target).values():
                paths = [target / name for name in files]
                if info in paths:
                    for path in paths:
                        if site in path.parents:
                            path.unlink()


def _stamp(lock: Lock, options: InstallOptions) -> str:
    """Return the text that marks an environment as installed from this lock in this way."""
    return lock.digest if options.second_step else f"{lock.digest} locked only"


def _run_steps(steps: Iterable[Sequence[str]], activation: Path, work: Workspace) -> None:
    """Run a lock's post-install commands in the environment. Raise OutsideError on failure."""
    for step in steps:
        work.progress.step(f"Running {command_line(step)[:60]}")
        finished = run_in(activation, step, folder=Path.cwd())
        if finished.status != 0:
            output = finished.output.decode(errors="replace").strip()[-2000:]
            raise OutsideError(f"{output}\n{finished.fault.error}. {SKIP}".strip())
