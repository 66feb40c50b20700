"""An environment's folder: whose it is, whether it is whole, and how it is activated."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from gpuenv.checking.prefix.stamp import UNFINISHED, stamp_of
from gpuenv.errors import InputError
from gpuenv.installing import trees
from gpuenv.text import one_line

WINDOWS = os.name == "nt"
ACTIVATE = "activate.bat" if WINDOWS else "activate.sh"
SCRIPTS = "Scripts" if WINDOWS else "bin"
CONDA_META = "conda-meta"

RECEIPT = ".gpuenv-receipt.json"
CHANGE = ".gpuenv-change"  # the folder that holds what is needed to undo an unfinished change
LOCK_FILE = ".gpuenv-busy"
HIDDEN_CONDA_META = f"{CONDA_META}.{UNFINISHED}"
# Named to run last, so that its status is that of the activation.
ACTIVATION_GUARD = f"etc/conda/activate.d/zzz-gpuenv-{UNFINISHED}.sh"

_WINDOWS_PATH = ("", "Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin")


def python_in(prefix: Path) -> Path:
    return prefix / ("python.exe" if WINDOWS else "bin/python")


def site_packages(python: str) -> str:
    """Where a series of Python keeps its packages, from the prefix."""
    return "Lib/site-packages" if WINDOWS else f"lib/python{python}/site-packages"


def sites_in(prefix: Path) -> list[Path]:
    """The folders of packages that exist, and that no link leads to."""
    return [site for site in prefix.glob(site_packages("*")) if site.resolve() == site]


def check_usable(prefix: Path, replace: bool) -> None:
    if one_line(str(prefix)) != str(prefix) or os.pathsep in str(prefix):
        raise InputError(f"an environment's path cannot hold a control character or {os.pathsep!r}")
    stamp = stamp_of(prefix)
    if stamp is None and not _is_unused(prefix):
        raise InputError(f"{prefix} exists and gpuenv did not create it: choose another --prefix")
    if stamp not in (None, UNFINISHED) and not replace:
        raise InputError(f"{prefix} holds another environment: add --replace to replace it")


def _is_unused(prefix: Path) -> bool:
    try:
        names = {path.name for path in prefix.iterdir()}
    except FileNotFoundError:
        return True
    except NotADirectoryError:
        return False
    # Another gpuenv may have begun since the stamp was looked for.
    return names <= {LOCK_FILE, CHANGE} or stamp_of(prefix) is not None


@contextmanager
def failing_activation(prefix: Path) -> Iterator[None]:
    """For while py-rattler needs conda-meta in its place, where conda would accept it."""
    guard = prefix / ACTIVATION_GUARD
    guard.parent.mkdir(parents=True, exist_ok=True)
    message = "This environment is unfinished: run `gpuenv install` again."
    guard.write_text(f"echo {shlex.quote(message)} >&2\nfalse\n")
    yield
    guard.unlink()
    trees.prune(prefix, [ACTIVATION_GUARD])


@contextmanager
def hidden_from_conda(prefix: Path) -> Iterator[None]:
    """conda knows an environment by conda-meta. If we are killed outright, it finds none."""
    hidden = (prefix / CONDA_META).rename(prefix / HIDDEN_CONDA_META)
    yield
    hidden.rename(prefix / CONDA_META)


def write_activation(prefix: Path, variables: Mapping[str, str], draft: Path) -> None:
    """Make the variables part of activation: by conda, by micromamba, and with neither.

    The script is written as `draft`, to be moved into the environment once that is whole.
    """
    (prefix / CONDA_META / "history").touch()
    if variables:
        (prefix / CONDA_META / "state").write_text(json.dumps({"env_vars": dict(variables)}))
    script = _batch_script if WINDOWS else _shell_script
    lines = script(prefix, {"CONDA_PREFIX": str(prefix), **variables})
    encoding = "oem" if WINDOWS else "utf-8"
    draft.write_text("\n".join(lines) + "\n", encoding, "surrogateescape")


def _shell_script(prefix: Path, variables: Mapping[str, str]) -> Iterator[str]:
    yield "# Activates this environment without conda. Source it."
    yield from (f"export {name}={shlex.quote(value)}" for name, value in variables.items())
    yield 'export PATH="$CONDA_PREFIX/bin:$PATH"'
    for script in sorted(prefix.glob("etc/conda/activate.d/*.sh")):
        yield f". {shlex.quote(str(script))}"


def _batch_script(prefix: Path, variables: Mapping[str, str]) -> Iterator[str]:
    def literal(text: object) -> str:
        return one_line(str(text)).replace("%", "%%").replace('"', "")

    yield "@rem Activates this environment without conda."
    yield from (f'@set "{name}={literal(value)}"' for name, value in variables.items())
    yield f'@set "PATH={";".join(literal(prefix / folder) for folder in _WINDOWS_PATH)};%PATH%"'
    for script in sorted(prefix.glob("etc/conda/activate.d/*.bat")):
        yield f'@call "{literal(script)}"'
