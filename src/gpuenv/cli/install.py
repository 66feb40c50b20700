"""gpuenv install"""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, Exit, Option

from gpuenv.api import solved
from gpuenv.cli.flags import JsonFlag, MachineFlags, RequestFlags, takes_flags
from gpuenv.cli.lock import counted, pasted
from gpuenv.cli.render import finish, show, show_findings
from gpuenv.cli.terminal import emit, say
from gpuenv.errors import InputError
from gpuenv.index.load import Index, load_index
from gpuenv.machine.host import host_arch, host_glibc, host_os
from gpuenv.machine.model import Machine
from gpuenv.report import Finding, Report
from gpuenv.text import listed, one_line

if TYPE_CHECKING:
    from gpuenv.environments.workspace import Workspace
    from gpuenv.formats.lock import Lock


@takes_flags
def command(
    prefix: Annotated[Path, Option("--prefix", "-p", metavar="DIR", help="The folder to create.")],
    wanted: RequestFlags,
    where: MachineFlags,
    path: Annotated[
        Path | None, Argument(metavar="[LOCK]", help="Default: the lock in the current folder.")
    ] = None,
    offline: Annotated[
        Path | None,
        Option("--offline", metavar="BUNDLE", help="Use only what `gpuenv download` put here."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the packages; install none.")] = False,
    force: Annotated[bool, Option("--force", help="Even if this machine cannot run it.")] = False,
    replace: Annotated[
        bool, Option("--replace", help="Replace an environment that gpuenv made in DIR.")
    ] = False,
    locked_only: Annotated[
        bool, Option("--locked-only", help="Build no unlocked package, and run no command.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Create an environment from a lock, or from solve's flags.

    It needs no conda and no root.

    \b
      gpuenv install conda-lock.yml --prefix env
      gpuenv install -f tf==1.14 --prefix env
      gpuenv install --offline bundle --prefix env
    """
    from gpuenv.cli.transfers import workspace
    from gpuenv.environments import bundle, install, pinned
    from gpuenv.environments.examine import examine
    from gpuenv.formats import lock_files

    if any(wanted) and (path or offline):
        raise InputError("a lock already says what to install: give either it or solve's flags")
    index, machine = load_index(), where.load()
    machine = machine._replace(glibc=machine.glibc or host_glibc())
    machine = machine if machine.gpus else machine._replace(broken=None)  # a login node
    prefix = Path(os.path.realpath(prefix))
    with workspace() as work, install.reserved(prefix, work, dry_run):
        plan, home = None, Path.cwd()
        if any(wanted):
            _check_platform(machine.conda_platform, dry_run)
            lock, home = _lock_from_flags(wanted, machine, index, prefix, work, as_json), prefix
        elif offline:
            lock, plan = bundle.read(offline)
        if path or not (any(wanted) or offline):
            path = path or _lock_here()
            given, home = lock_files.read(path), path.absolute().parent
            if offline and given.digest != lock.digest:
                raise InputError(f"the bundle {offline} is of another lock than {path}")
            lock = given
        _check_platform(lock.about.platform, dry_run)
        verdict = pinned.verdict(lock.about, machine, index)
        if verdict.status == "fails" and not force:
            advice = Finding(
                "assumed", "note", "Nothing was installed. --force installs it anyway."
            )
            finish(verdict._replace(findings=(*verdict.findings, advice)), as_json)
        options = install.Options(prefix, home, offline, replace, not locked_only, any(wanted))
        if install.is_installed(lock, options):
            work.progress.step(f"{prefix} already holds this lock.")
        elif dry_run:
            install.check(lock, options)
            _show_dry_run(lock, prefix, verdict, as_json)
        else:
            install.install(lock, plan, options, work)
        report = examine(prefix, machine, index) if lock.about.stack.python else verdict
    if report.status == "fails" and lock.about.system:
        hint = (
            f"The lock leaves {listed(lock.about.system)} to the system. Once they are loaded, "
            "`gpuenv check --prefix` examines the environment again."
        )
        report = report._replace(findings=(*report.findings, Finding("assumed", "note", hint)))
    if not as_json:
        say()
    show(report, as_json)
    if not as_json:
        _show_activation(lock, prefix)
    raise Exit(1 if report.status == "fails" and not force else 0)


def _lock_from_flags(
    wanted: RequestFlags,
    machine: Machine,
    index: Index,
    prefix: Path,
    work: "Workspace",
    as_json: bool,
) -> "Lock":
    from gpuenv.environments import locking
    from gpuenv.environments.install import KEPT_LOCK
    from gpuenv.formats import lock_files

    request, project = wanted.request(index), wanted.read_project(index, machine)
    job = locking.Job(request, project, machine, False, index, prefix)
    previous = None
    with suppress(InputError):  # there is none, or the file of that name is the user's
        previous = lock_files.read(prefix / KEPT_LOCK)
    report, lock = locking.lock(job, solved(request, machine, index, project), work, previous)
    if not lock:
        finish(report, as_json)
    show_findings(report.findings)
    return lock


def _lock_here() -> Path:
    from gpuenv.formats.lock_files import USUAL_NAMES

    found = [name for name in USUAL_NAMES if Path(name).exists()]
    if len(found) != 1:
        there = (
            f"there are {listed(found)}" if found else f"there is no {listed(USUAL_NAMES, 'or')}"
        )
        raise InputError(f"name a lock, or a framework with --framework: {there} here")
    return Path(found[0])


def _check_platform(platform: str, dry_run: bool) -> None:
    known = sys.platform in ("linux", "win32")
    host = Machine(host_os(), host_arch()).conda_platform if known else sys.platform
    if platform != host and not dry_run:
        raise InputError(
            f"an environment for {platform} cannot be made on {host}. "
            "`gpuenv lock` and `gpuenv download` work from here."
        )


def _show_dry_run(lock: "Lock", prefix: Path, verdict: Report, as_json: bool) -> NoReturn:
    if as_json:
        show(verdict, as_json)
        raise Exit(0)
    about = lock.about
    lines = [f"conda  {package.name} {package.version}" for package in lock.conda]
    lines = lines or [f"conda  python {about.python}"]
    lines += (f"pip    {package.name} {package.version}" for package in lock.pip)
    lines += (f"build  {entry.requirement}" for entry in about.unlocked)
    lines += (f"set    {name}={value}" for name, value in about.variables.items())
    lines += (f"run    {pasted(*step)}" for step in about.steps)
    emit("".join(f"{one_line(line)}\n" for line in lines))
    show_findings(verdict.findings)
    say(f"Would install {counted(lock)} into {prefix}.", hanging=2)
    raise Exit(0)


def _show_activation(lock: "Lock", prefix: Path) -> None:
    from gpuenv.environments.prefix import ACTIVATE, WINDOWS

    say(f"\nInstalled {counted(lock)}. Activate the environment with one of:")
    say(f"    {pasted(prefix / ACTIVATE) if WINDOWS else pasted('source', prefix / ACTIVATE)}")
    for tool in ("conda", "micromamba"):
        say(f"    {pasted(tool, 'activate', prefix)}")
    if lock.about.variables:
        say(f"Activation sets {listed(lock.about.variables)}, in place of any value of yours.")
