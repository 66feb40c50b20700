"""Whether a repository's own package has to be installed, and whether gpuenv does that unasked.

It does where the program needs it and the package is only declared, as most are today. A setup.py
can do anything, and may compile for an hour, so running one is left to the user.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from gpuenv.errors import InputError
from gpuenv.files import read_text
from gpuenv.formats.entry import Entry, Kind
from gpuenv.model.issue import Issue, Reason
from gpuenv.model.manifest import Manifest
from gpuenv.model.use import Need
from gpuenv.projects.project import NO_DEPS
from gpuenv.repository.code import MAX_FILE_BYTES, Code
from gpuenv.repository.declared import Declared
from gpuenv.repository.dependency_files import PACKAGES
from gpuenv.repository.entry_points import OffThePath
from gpuenv.repository.tree import Tree, is_aside
from gpuenv.rules.code_needs import can_path_meet, needs_itself
from gpuenv.rules.observations import observed

_FOLDERS_OF_PACKAGES = ("src", "python", "lib")
_MOST_SHELL_SCRIPTS = 50


class Itself(NamedTuple):
    """The entries that install a repository's own package, and what the user is told about it."""

    entries: Sequence[Entry] = ()
    notes: Sequence[Issue] = ()
    is_essential: bool = False  # it is to be installed, and the program cannot start otherwise


class _Need(NamedTuple):
    """Why the repository has to be installed."""

    evidence: dict[str, object]
    stops: bool  # without that, the program surely does not start


def decide(tree: Tree, declared: Declared, code: Code, flags: Manifest) -> Itself:
    """Return whether to install the repository, to say that it is needed, or only to offer it."""
    top, package = tree.folder.resolve(), declared.package
    need = _need(tree, declared, code, all_run=bool(flags.entry_points))
    stops = bool(need and need.stops and not _has_other_way(need, tree, declared))
    if any(entry.path and entry.path.resolve() == top for entry in declared.entries):
        return Itself(is_essential=stops)
    if flags.with_repository:
        if not any((top / name).is_file() for name in ("setup.py", "pyproject.toml")):
            raise InputError(f"--with . needs a setup.py or a pyproject.toml in {tree.folder}")
        return Itself([_entry(tree, "--with")], is_essential=stops)
    if not (package.file or declared.installs_itself):
        return Itself()
    listed = {entry.name for entry in declared.entries if entry.kind in PACKAGES}
    listed |= {each.name for each in flags.packages}
    if package.name and package.name in listed.difference(flags.without):
        return Itself()  # a release of it comes from an index
    is_declined = "." in flags.without or package.name in flags.without
    if need and package.is_declarative and not is_declined:
        note = observed(Reason.ITSELF_ADDED, name=package.name, **need.evidence)
        return Itself([_entry(tree, package.file)], [note], is_essential=stops)
    if need and (need.stops or not is_declined):
        return Itself(notes=[needs_itself(need.evidence, stops=stops, is_declined=is_declined)])
    if declared.installs_itself and not is_declined:
        return Itself(notes=[observed(Reason.INSTALLS_ITSELF, where=declared.installs_itself)])
    return Itself()


def _entry(tree: Tree, where: str) -> Entry:
    """Return the entry for the repository alone.

    Its requirements are entries already, and those may have to move with the framework.
    """
    return Entry(Kind.DIRECT, "", "-e .", where, path=tree.folder.absolute(), options=NO_DEPS)


def _packages_off_the_path(tree: Tree) -> list[PurePosixPath]:
    """Return the packages in a folder such as src, unless that is a package itself."""
    packages = {file.parent for file in tree.files if file.name == "__init__.py"}
    return sorted(
        folder
        for folder in packages
        if str(folder.parent) in _FOLDERS_OF_PACKAGES and folder.parent not in packages
    )


def _need(tree: Tree, declared: Declared, code: Code, *, all_run: bool) -> _Need | None:
    """Return what shows that the program needs the installation, or None if nothing does.

    With `all_run`, the user will run each of the entry points, and otherwise any one of them.
    """
    is_instructed = bool(declared.installs_itself)
    if code.uninstalled:
        stopped = [file for file, found in code.uninstalled.items() if _surely_stops(found)]
        use = code.uninstalled[next(iter(stopped or code.uninstalled))].use
        decides = all_run or _has_none_left(stopped, code, is_instructed)
        return _Need({"use": use}, bool(stopped) and decides)
    for folder in _packages_off_the_path(tree):
        inside = [file for file in code.entry_points if folder in file.parents]
        if inside or declared.package.is_declarative:
            is_library = all(file.stem == "__init__" for file in inside)
            stops = inside == code.entry_points and (is_instructed or is_library)
            return _Need({"folder": str(folder)}, stops)
    if code.asks_its_version:
        asker = PurePosixPath(code.asks_its_version)
        askers = [asker in files for files in code.reached_by.values()]
        return _Need({"asker": code.asks_its_version}, all_run or all(askers))
    for command in declared.package.scripts:
        is_run = rf"(?m)^[ \t$]*(?:(?:uv|poetry) run )?{re.escape(command)}(?: +[\w\"'\\-]|$)"
        if re.search(is_run, declared.instructions):
            return _Need({"command": command}, stops=False)  # its module can still be run
    return None


def _has_none_left(stopped: list[PurePosixPath], code: Code, is_instructed: bool) -> bool:
    """Return whether the scripts that are `stopped` leave the user no way to start.

    A library can be used without its scripts, so they count only if the instructions install it.
    Its examples count only if one is the first script that the instructions run.
    """
    scripts = {file for file in code.programs if file.stem != "__init__"}
    if not scripts.isdisjoint(code.entry_points):
        return scripts.issubset(stopped)
    programs = {file for file in scripts if not is_aside(file)}
    are_all_stopped = bool(programs) and programs.issubset(stopped)
    return is_instructed and (are_all_stopped or code.first_shown in stopped)


def _surely_stops(found: OffThePath) -> bool:
    """Return whether an import runs as its script starts, and is of what a setup.py installs."""
    return found.use.need is Need.AT_START and str(found.root) in (".", *_FOLDERS_OF_PACKAGES)


def _has_other_way(need: _Need, tree: Tree, declared: Declared) -> bool:
    """Return whether the authors meet a need by setting PYTHONPATH, and not by installing."""
    if declared.installs_itself or not can_path_meet(need.evidence):
        return False
    if "PYTHONPATH" in declared.instructions:
        return True
    scripts = [script for script in tree.ending(".sh") if not is_aside(script)]
    for script in scripts[:_MOST_SHELL_SCRIPTS]:
        with suppress(InputError):
            if "PYTHONPATH" in read_text(tree.folder / script, MAX_FILE_BYTES):
                return True
    return False
