"""The Project: what was read from a dependency file or a repository, and its Manifest."""

import logging
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from packaging.specifiers import SpecifierSet

from gpuenv import bridge
from gpuenv.errors import InputError
from gpuenv.formats import header, registry
from gpuenv.formats.entry import VARIABLE_KINDS, Entry, Kind, ReadContext
from gpuenv.index.load import Index
from gpuenv.model.era import Era
from gpuenv.model.issue import Issue
from gpuenv.model.machine import Machine
from gpuenv.model.manifest import Manifest, ProjectFile
from gpuenv.model.requirement import ANY, FrameworkRequirement, Requirement, are_disjoint
from gpuenv.model.use import NO_USES, Need, Uses
from gpuenv.model.use import Use as Use
from gpuenv.numbers import num
from gpuenv.projects import lines
from gpuenv.projects.followers import pinned_followers, pins_to_unpin
from gpuenv.specs import parse_framework
from gpuenv.text import listed, remember_tokens

NO_DEPS = "--no-deps"  # in the options of a path's entry, which has no name to list in `no_deps`

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Project:
    """The dependencies read from one file or a whole repository, for one target machine."""

    path: Path  # as --from names it
    entries: tuple[Entry, ...]  # in the file's order, with its includes in their places
    machine: Machine  # the target, for which markers are evaluated
    index: Index
    stated: header.Header  # in the opening comment of a file that gpuenv wrote
    # The rest is known only of a repository.
    is_repository: bool = False
    era: Era | None = None  # the day on which its code last worked
    uses: tuple[Use, ...] = ()  # the names to try once it is installed
    every_use: Uses = NO_USES  # for the rules, with those that it may do without
    # The packages without which none of its main scripts starts, each with an import of it.
    needed: Mapping[str, Use] = field(default_factory=dict, hash=False)
    needs_itself: bool = False  # its program starts only if its own package gets built
    python_2: tuple[tuple[Need, str], ...] = ()  # the places that only Python 2 can run
    no_deps: frozenset[str] = frozenset()  # the packages to install without their dependencies
    tested: tuple[Entry, ...] = ()  # the releases that its authors ran, where no file pins them
    tested_day: str | None = None  # on which that release of its framework came out
    cuda_source: str = ""  # one of the .cu files that it needs
    notes: tuple[Issue, ...] = ()  # what was concluded, and from which lines
    unread: tuple[str, ...] = ()  # sentences on what a repository's limits left out

    def __post_init__(self) -> None:
        """Register the tokens in the project's index addresses, so that output hides them."""
        # An index's token may also be in the address of one of its files.
        for entry in self.entries:
            if entry.kind in (Kind.OPTION, Kind.CHANNEL) and "://" in entry.text:
                remember_tokens(entry.text)

    @property
    def folder(self) -> Path:
        """Return the repository's folder, or the folder that holds the dependency file."""
        return self.path if self.is_repository else self.path.parent

    @property
    def name(self) -> str:
        """Return the name of the file or of the repository's folder, for messages."""
        return self.path.resolve().name if self.is_repository else self.path.name

    @cached_property
    def compiles_cuda(self) -> str:
        """Return the .cu file or the entry that shows that the project needs nvcc, or ""."""
        causes = (lines.nvcc_evidence(entry, self.index) for entry in self.active(self.only_python))
        return self.cuda_source or next(filter(None, causes), "")

    def era_under(self, flags: Manifest) -> Era | None:
        """Return the era to solve and lock for: --as-of overrules the project's own."""
        return flags.era if flags.as_of else self.era

    def as_tested(self) -> "Project":
        """Return the project with the releases that its authors ran added as pins."""
        return replace(self, entries=(*self.entries, *self.tested), tested=())

    def without(self, names: Collection[str]) -> "Project":
        """Return the project without the lines that install these packages."""
        if not names:
            return self

        def stays(entry: Entry) -> bool:
            """Return whether an entry installs none of the packages."""
            if entry.kind not in (Kind.PIP, Kind.DIRECT, Kind.CONDA):
                return True
            return entry.name not in names and lines.package_of(entry, self.index) not in names

        entries, tested = filter(stays, self.entries), filter(stays, self.tested)
        return replace(self, entries=tuple(entries), tested=tuple(tested))

    def active(self, python: str | None) -> list[Entry]:
        """Return the entries whose markers hold on the target machine under this Python."""
        return [entry for entry in self.entries if entry.applies(self.machine, python)]

    @cached_property
    def pythons(self) -> SpecifierSet:
        """Return the range of Python versions that the project allows."""
        allowed = SpecifierSet(f"=={self.stated.python}.*") if self.stated.python else ANY
        for entry in self.entries:
            if entry.name == "python" and entry.kind not in VARIABLE_KINDS:
                allowed &= entry.specifier
        return allowed

    def allows(self, python: str) -> bool:
        """Return whether the project allows some release of a Python series, such as "3.8"."""
        return not are_disjoint(self.pythons, SpecifierSet(f"=={python}.*"))

    @property
    def only_python(self) -> str | None:
        """Return the Python series, such as "3.8", if the project allows just one, or else None."""
        for clause in self.pythons:
            if "=" in clause.operator and (match := re.match(r"\d+\.\d+", clause.version)):
                major, minor = num(match[0])
                outside = map(SpecifierSet, (f"<{match[0]}", f">={major}.{minor + 1}"))
                if all(are_disjoint(self.pythons, other) for other in outside):
                    return match[0]
        return None

    def every_python(self, flags: Manifest) -> list[str]:
        """Return the Python versions that the wanted frameworks have builds for, newest first."""
        pythons: set[str] = set()
        for wanted in (*flags.frameworks, *lines.frameworks_in(self.entries, self.index)):
            for build in self.index.builds(wanted.framework):
                if not build.registry:
                    pythons.update(build.pythons)
        return sorted(pythons, key=num, reverse=True)

    def manifest(self, flags: Manifest, python: str | None = None) -> Manifest:
        """Return a Manifest of what the project asks for as it is written.

        Flags override the file. `python` is the version for which markers are evaluated, unless the
        flags name one.
        """
        python = flags.python or python
        entries = self.active(python)
        moving = pins_to_unpin(entries, flags.frameworks, self.index)
        entries = [
            lines.unpinned(entry, self.index) if entry in moving else entry for entry in entries
        ]
        frameworks = self._frameworks(flags, entries)
        modules = self.modules_of(frameworks)
        by_flag = {"python", *(package.name for package in flags.packages)}
        packages = []
        for entry in _of_kind(Kind.PIP, entries):
            framework = lines.framework_of(entry, self.index)
            is_other_distribution = framework and not any(
                wanted.package == entry.name for wanted in frameworks
            )
            is_wanted = (
                framework
                and lines.is_stack(entry, modules, self.index)
                and not is_other_distribution
            )
            if entry.name not in by_flag and not is_wanted:
                packages.append(entry.requirement)
        variables = {entry.name for entry in entries if entry.kind in VARIABLE_KINDS}
        file = ProjectFile(
            self.path,
            tuple(entry.spec for entry in _of_kind(Kind.CONDA, entries)),
            tuple(entry.text for entry in _of_kind(Kind.CHANNEL, entries)),
            tuple(entry.source for entry in entries if entry.source),
            tuple(entry.requirement for entry in _of_kind(Kind.CONSTRAINT, entries)),
            self.stated.variables | variables,
            tuple(self._other_packages(entries, modules)),
        )
        file = file._replace(followers=pinned_followers(self.active(python), self.index))
        if self.stated.bridge:
            packages.append(
                Requirement(bridge.NAME, extras=(self.stated.bridge,), origin=self.name)
            )
        all_packages = (*dict.fromkeys(packages), *flags.packages)
        return replace(
            flags,
            frameworks=frameworks,
            python=python,
            packages=all_packages,
            file=file,
            era=self.era_under(flags),
            uses=self.every_use,
        )

    def to_solve(self, flags: Manifest, python: str | None = None) -> Manifest:
        """Return the Manifest to give the solver, with the GPU stack left open.

        The file's frameworks may be in any build, and the packages that a solved stack replaces are
        left out. Other pins are as the file has them: `solve_project` repairs those that conflict.
        """
        written = self.manifest(flags, python)
        modules = self.modules_of(written.frameworks)
        frameworks = (
            wanted.any_build() if wanted.origin else wanted for wanted in written.frameworks
        )
        packages = []
        for package in written.packages:
            is_replaced = lines.is_stack(Entry(Kind.PIP, package.name), modules, self.index)
            if package in flags.packages or not is_replaced:
                packages.append(package)
        needs_compiler = flags.build_tools or (self.compiles_cuda and flags.installer == "conda")
        return replace(
            written,
            frameworks=tuple(frameworks),
            packages=tuple(packages),
            build_tools=bool(needs_compiler),
        )

    def modules_of(self, frameworks: Iterable[FrameworkRequirement]) -> set[str]:
        """Return the import names of these frameworks. A companion counts as its main framework."""
        known = self.index.frameworks
        return {lines.module_of(known[wanted.framework], self.index) for wanted in frameworks}

    def no_framework(self) -> InputError:
        """Return the error to raise when the project names no GPU framework for the target."""
        if any(lines.framework_of(entry, self.index) for entry in self.entries if entry.marker):
            problem = "names no GPU framework for this target: the lines' markers rule them out"
        else:
            mains = self.index.main_frameworks.values()
            names = (framework.packages[0] for framework in mains if framework.packages)
            problem = f"names no GPU framework, such as {listed(names, 'or')}"
        advice = f"{self.name} {problem}. Name one with --framework."
        return InputError(" ".join([advice, *self.unread]))

    def _frameworks(
        self, flags: Manifest, entries: Sequence[Entry]
    ) -> tuple[FrameworkRequirement, ...]:
        """Return the framework requirements of the flags, followed by those of the file.

        A flag for a framework or one of its companions overrides the file's versions for all of
        them. The file's companions are then kept, in any version.
        """
        flagged = self.modules_of(flags.frameworks)
        found = list(flags.frameworks)
        in_file = lines.frameworks_in(entries, self.index)
        for text in self.stated.frameworks:
            in_file.append(parse_framework(text, self.index)._replace(origin=self.name))
        for wanted in in_file:
            name = wanted.framework
            if flagged.isdisjoint(self.modules_of([wanted])):
                found.append(wanted)
            elif self.index.frameworks[name].companion_of and flags.wanted(name) not in found:
                found.append(flags.wanted(name))
        return tuple(found)

    def _other_packages(self, entries: Sequence[Entry], modules: set[str]) -> Iterable[Requirement]:
        """Yield the conda Python packages and the URL or path requirements outside the stack."""
        for entry in entries:
            if entry.name in ("python", "pip") or lines.is_stack(entry, modules, self.index):
                continue
            if entry.kind is Kind.DIRECT:
                yield entry.requirement
            elif (
                entry.kind is Kind.CONDA
                and lines.package_record(entry, self.index).role != "native"
            ):
                yield entry.requirement._replace(name=lines.pypi_name(entry, self.index))


def reading_for(index: Index, machine: Machine) -> ReadContext:
    """Return what a format's reader needs to know: the target, and which lines are frameworks."""
    return ReadContext(lambda entry: bool(lines.framework_of(entry, index)), machine=machine)


def read_dependency_file(path: Path, index: Index, machine: Machine) -> Project:
    """Read one dependency file, in any format that gpuenv knows, as a Project."""
    reading = reading_for(index, machine)
    format, text = registry.load(path)
    entries = format.read(path, text, reading)
    if str(path) != "-" and path.name != "uv.toml":
        entries += _indexes_beside(path, reading)
    log.debug("read %d entries from %s, as %s", len(entries), path, format.name)
    return Project(path, tuple(entries), machine, index, header.read(text))


def _indexes_beside(path: Path, reading: ReadContext) -> list[Entry]:
    """Return the indexes of the uv.toml beside a file, which are in force when uv reads it."""
    if not os.path.isfile(path.parent / "uv.toml"):  # noqa: PTH113 (odd paths)
        return []
    from gpuenv.formats import uv_settings  # a TOML parser is slow to import

    return uv_settings.indexes_in(path.parent, reading)


def _of_kind(kind: Kind, entries: Iterable[Entry]) -> list[Entry]:
    """Return the entries of one kind, in their order."""
    return [entry for entry in entries if entry.kind is kind]
