"""Where a Python and its packages lie: for conda, a venv, a system or an embedded Python."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from gpuenv.errors import InputError
from gpuenv.files import reason
from gpuenv.numbers import num

_SITES = ("lib/python[0-9]*/site-packages", "lib64/python[0-9]*/site-packages", "Lib/site-packages")
_PROGRAM = re.compile(r"python(\d\.\d+|\d)?(\.exe)?", re.IGNORECASE)
_ASK_FOR_ITSELF = "import os, sys; os.write(1, sys.executable.encode('utf-8'))"


def usual_environment() -> Path:
    """The active environment, or else the Python on the path."""
    if active := os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"):
        return Path(active)
    found = shutil.which("python") or shutil.which("python3")
    if not found:
        raise InputError("no environment is active and no Python is on the path: give --prefix DIR")
    # It may be a launcher, as pyenv's is. With -S it runs no code of its packages.
    try:
        answer = subprocess.check_output(
            [found, "-S", "-E", "-c", _ASK_FOR_ITSELF],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=30,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise InputError(f"{found} does not start ({reason(error)}): give --prefix DIR") from error
    return Path(answer.decode(errors="replace") or found)


def locate(path: Path) -> tuple[Path, Path]:
    """The prefix and the Python program, from either of them or from a portable application."""
    try:
        return _locate(path)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot read the environment {path}: {reason(error)}") from error


def _locate(path: Path) -> tuple[Path, Path]:
    if path.is_file() and _PROGRAM.fullmatch(path.name):
        program = path.parent.resolve() / path.name
        if not (_prefix_of(program) / "pyvenv.cfg").is_file():
            program = program.resolve()
        return _prefix_of(program), program
    prefix = path.resolve(strict=True)
    os.scandir(prefix).close()
    if not sites_under(prefix):
        prefix = next((file.parent for file in sorted(prefix.glob("*/python3*._pth"))), prefix)
    names = ("python.exe", "Scripts/python.exe", "bin/python", "bin/python3")
    programs = [prefix / name for name in names]
    return prefix, next((program for program in programs if program.is_file()), programs[2])


def _prefix_of(program: Path) -> Path:
    return program.parent.parent if program.parent.name in ("bin", "Scripts") else program.parent


def series_by_files(prefix: Path, program: Path) -> str | None:
    """What the name of the real program says, or on Windows that of its library."""
    if named := re.fullmatch(r"python(\d\.\d+)", Path(os.path.realpath(program)).name):
        return named[1]
    for file in sorted(prefix.glob("python[23][0-9]*")):
        if named := re.fullmatch(r"python(\d)(\d\d?)\.(dll|_pth)", file.name):
            return f"{named[1]}.{named[2]}"
    return None


def sites_under(prefix: Path) -> list[Path]:
    """Newest Python first. conda's python3.1 and a venv's lib64 are links to another."""
    found = {Path(os.path.realpath(p)) for pattern in _SITES for p in prefix.glob(pattern)}
    return sorted(
        filter(Path.is_dir, found),
        key=lambda site: (num(site.parent.name.removeprefix("python")), site),
        reverse=True,
    )


def system_sites(prefix: Path, python: str | None) -> list[Path]:
    """Those of a Python on Linux that is no environment, in the order of sys.path.

    Debian's are called dist-packages, and pip's part of them is under /usr/local.
    """
    if not python:
        return sites_under(prefix)[:1] or sorted(prefix.glob("lib/python*.*/dist-packages"))[-1:]
    folders = (
        f"local/lib/python{python}/dist-packages",
        f"lib/python{python[0]}/dist-packages",
        f"lib/python{python}/dist-packages",
        f"local/lib64/python{python}/site-packages",
        f"local/lib/python{python}/site-packages",
        f"lib64/python{python}/site-packages",
        f"lib/python{python}/site-packages",
    )
    found = dict.fromkeys(Path(os.path.realpath(prefix / folder)) for folder in folders)
    return [site for site in found if site.is_dir()]


def user_sites(python: str | None) -> list[Path]:
    """Where `pip install --user` puts packages on Linux. They come before all others."""
    base = os.environ.get("PYTHONUSERBASE") or os.path.expanduser("~/.local")  # noqa: PTH111
    site = Path(base, f"lib/python{python}/site-packages")
    is_used = os.path.isdir(site) and not os.environ.get("PYTHONNOUSERSITE")  # noqa: PTH112
    return [site.resolve()] if is_used else []
