"""A conda environment or a venv, read from its files. None of its code is run."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from gpuenv.checking.prefix.stamp import check_finished
from gpuenv.errors import InputError
from gpuenv.files import read_text, reason
from gpuenv.model.requirement import CondaSpec
from gpuenv.numbers import num, series

LARGEST_FILE = 2**20  # of the small files that describe an environment

_LARGEST_RECORD = 2**24
_METADATA = re.compile(r"([^-]+)-([^-]+?)(-py.*)?\.(dist|egg)-info")
_SITES = ("lib/python[0-9]*/site-packages", "lib64/python[0-9]*/site-packages", "Lib/site-packages")
_WINDOWS_PATH = ("", "Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin")
_SEARCHED = ("LD_LIBRARY_PATH", "XLA_FLAGS")
_ASSIGNMENT = re.compile(r"^(?:export +)?(\w+)=(\S*|\"[^\"\n]*\"|.*\$\(.*)[ \t]*$", re.MULTILINE)
_REFERENCE = re.compile(r"\$\{(\w+)(?::([+-])((?:[^{}]|\{\w+\}){0,200}))?\}|\$(\w+)")


class Environment:
    def __init__(self, prefix: Path) -> None:
        try:
            self.prefix = prefix.resolve(strict=True)
            os.scandir(self.prefix).close()
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"cannot read the environment {prefix}: {reason(error)}") from error
        check_finished(self.prefix)
        self.windows = any((prefix / p).is_file() for p in ("python.exe", "Scripts/python.exe"))
        self.own_sites = _sites_under(self.prefix)
        if not self.own_sites:
            raise InputError(f"{prefix} is not a conda environment or a venv: no site-packages")

    @cached_property
    def executable(self) -> Path:
        names = ("python.exe", "Scripts/python.exe", "bin/python", "bin/python3")
        paths = [self.prefix / name for name in names]
        return next((path for path in paths if path.is_file()), paths[2])

    @cached_property
    def python(self) -> str | None:
        """Its series. A Windows folder's name does not give it."""
        named = self.own_sites[0].parent.name.removeprefix("python")
        stated = (self._venv.get(key, "") for key in ("version", "version_info"))
        found = (named, self.conda_version("python"), *stated)
        return next((series(text) for text in found if len(num(text[:20])) > 1), None)

    @cached_property
    def sites(self) -> list[Path]:
        """The folders of packages, in the order of sys.path."""
        if self._venv.get("include-system-site-packages") != "true" or "home" not in self._venv:
            return self.own_sites
        home = Path(self._venv["home"])
        inherited = _sites_under(home if self.windows else home.parent)
        same = (s for s in inherited if self.windows or s.parent.name == f"python{self.python}")
        return [*self.own_sites, *same]

    @cached_property
    def distributions(self) -> Mapping[str, Path]:
        """Each installed Python package's metadata, by its canonical name."""
        found = {}
        for site in reversed(self.sites):
            for path in sorted(site.glob("*-info")):
                if named := _METADATA.fullmatch(path.name):
                    found[str(canonicalize_name(named[1]))] = path
        return found

    @cached_property
    def versions(self) -> Mapping[str, Version]:
        """By the metadata's folder, whose name has `_` for the `+` of old local versions."""
        found = {}
        for name, path in self.distributions.items():
            with suppress(InvalidVersion):
                found[name] = Version(_METADATA.sub(r"\2", path.name).replace("_", "+"))
        return found

    def record_of(self, package: str, name: str) -> str:
        """One file of a package's metadata, such as INSTALLER."""
        return text_of(self.distributions[package] / name, _LARGEST_RECORD)

    @cached_property
    def conda_packages(self) -> Mapping[str, CondaSpec]:
        found = {}
        for path in self.prefix.glob("conda-meta/*-*-*.json"):
            name, version, build = path.stem.rsplit("-", 2)
            found[name] = CondaSpec(name, build=build, text=f"{name}=={version}")
        return found

    def conda_version(self, name: str) -> str:
        """Empty for a package that conda has not installed."""
        spec = self.conda_packages.get(name)
        return spec.text.partition("==")[2] if spec else ""

    def find(self, *patterns: str) -> list[Path]:
        """The files or folders that match, among the packages."""
        return [p for pattern in patterns for s in self.sites for p in sorted(s.glob(pattern))]

    def holds(self, path: Path) -> bool:
        places = (Path(os.path.normpath(path)), Path(os.path.realpath(path)))
        return any(p.is_relative_to(root) for p in places for root in (self.prefix, *self.sites))

    def shown(self, path: Path) -> str:
        """A path as a message gives it: from the prefix, if it is inside."""
        path = Path(os.path.normpath(path))
        return str(path.relative_to(self.prefix) if path.is_relative_to(self.prefix) else path)

    @cached_property
    def variables(self) -> Mapping[str, str]:
        """This process's variables, as activating the environment would change them."""
        variables = dict(os.environ)
        if self._is_active:
            return variables
        is_conda = (self.prefix / "conda-meta").is_dir()
        variables["CONDA_PREFIX" if is_conda else "VIRTUAL_ENV"] = str(self.prefix)
        on_path = (_WINDOWS_PATH if is_conda else ["Scripts"]) if self.windows else ["bin"]
        folders = [str(self.prefix / folder) for folder in on_path]
        variables["PATH"] = os.pathsep.join([*folders, variables.get("PATH", "")])
        for file in sorted(self.prefix.glob("etc/conda/env_vars.d/*")):
            variables |= _strings(_json(file))
        variables |= _strings(_json(self.prefix / "conda-meta/state").get("env_vars"))
        for _, name, value in self._assignments():
            if not _is_computed(value):
                variables[name] = _expanded(value.strip("\"'"), variables)[:LARGEST_FILE]
        return variables

    @cached_property
    def opaque_script(self) -> Path | None:
        """An activation script whose effect on the search only a shell can tell."""
        if self._is_active:
            return None
        computed = {script for script, _, value in self._assignments() if _is_computed(value)}
        searched = {script for script, name, _ in self._assignments() if name in _SEARCHED}
        return min(computed & searched, default=None)

    def _assignments(self) -> Iterator[tuple[Path, str, str]]:
        """Those at the top level of the activation scripts that touch a search path."""
        scripts = [*self.prefix.glob("etc/conda/activate.d/*.sh"), self.prefix / "bin/activate"]
        for script in sorted(scripts):
            found = _ASSIGNMENT.findall(text_of(script))
            if any(name in _SEARCHED for name, _ in found):
                own = ("PATH", "VIRTUAL_ENV")
                yield from ((script, name, value) for name, value in found if name not in own)

    @cached_property
    def _is_active(self) -> bool:
        active = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
        return any(Path(os.path.realpath(path)) == self.prefix for path in active)

    @cached_property
    def _venv(self) -> Mapping[str, str]:
        lines = (line.partition("=") for line in text_of(self.prefix / "pyvenv.cfg").splitlines())
        return {key.strip(): value.strip() for key, _, value in lines if "\0" not in value}


def text_of(path: Path, limit: int = LARGEST_FILE) -> str:
    """A small file's text. One that is absent, too large or not a plain file says nothing."""
    try:
        return read_text(path, limit) if path.is_file() else ""
    except (InputError, OSError):
        return ""


def _sites_under(prefix: Path) -> list[Path]:
    """Newest Python first. conda's python3.1 and a venv's lib64 are links to another."""
    found = {Path(os.path.realpath(p)) for pattern in _SITES for p in prefix.glob(pattern)}
    return sorted(
        filter(Path.is_dir, found),
        key=lambda site: (num(site.parent.name.removeprefix("python")), site),
        reverse=True,
    )


def _json(path: Path) -> Mapping[str, object]:
    try:
        content = json.loads(text_of(path))
    except (ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def _strings(content: object) -> dict[str, str]:
    """The entries that can be variables. conda marks one that was unset with stars."""
    return {
        name: value
        for name, value in (content.items() if isinstance(content, dict) else ())
        if name.isidentifier() and isinstance(value, str) and value.isprintable()
        if value != "***unset***"
    }


def _is_computed(value: str) -> bool:
    return "$(" in value or "`" in value or not value.isprintable()


def _expanded(value: str, variables: Mapping[str, str]) -> str:
    """`$NAME`, `${NAME}`, `${NAME:+...}` and `${NAME:-...}` as a shell reads them."""

    def replacement(found: re.Match[str]) -> str:
        name = found[1] or found[4]
        present = found[0] if name == "ORIGIN" else variables.get(name, "")
        if (found[2], bool(present)) in (("+", True), ("-", False)):
            return _expanded(found[3], variables)
        return present

    return _REFERENCE.sub(replacement, value, count=50)
