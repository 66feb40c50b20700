"""Reading a repository as one Project, with a note on each conclusion that was drawn."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from packaging.specifiers import SpecifierSet

from gpuenv.errors import InputError
from gpuenv.formats import prose
from gpuenv.formats.entry import Entry, Kind, ReadContext
from gpuenv.formats.header import Header
from gpuenv.index.extensions import extension_in
from gpuenv.index.load import Index
from gpuenv.index.records import Framework
from gpuenv.model.era import Era
from gpuenv.model.issue import Issue, Reason
from gpuenv.model.machine import Machine
from gpuenv.model.manifest import Manifest
from gpuenv.model.requirement import are_disjoint
from gpuenv.model.use import Need, Use, Uses
from gpuenv.projects import lines
from gpuenv.projects.project import Project
from gpuenv.repository import (
    additions,
    frameworks,
    imported,
    itself,
    kernels,
    parts,
    program,
    scripts,
    several,
    substitutes,
)
from gpuenv.repository.code import Instructions, read_code
from gpuenv.repository.dating import era_of
from gpuenv.repository.declared import Declared, read_declared
from gpuenv.repository.dependency_files import PACKAGES
from gpuenv.repository.framework_entries import FrameworkEntries
from gpuenv.repository.history import UnreadHistory, last_worked_on
from gpuenv.repository.idioms import hold_packages
from gpuenv.repository.private_indexes import add_indexes
from gpuenv.repository.tree import is_aside, walk
from gpuenv.rules import code_needs
from gpuenv.rules.case import Case
from gpuenv.rules.observations import observed
from gpuenv.solver.candidates import OLDEST_LOCKED_PYTHON
from gpuenv.solver.search import exists
from gpuenv.text import listed_briefly


def read_repository(
    path: Path, reading: ReadContext, index: Index, machine: Machine, flags: Manifest
) -> Project:
    """Read a repository's dependency files, code and history, and return it as a Project.

    `path` is its folder, or one script or notebook, which is then read without the rest.
    """
    return _Repository(path, reading, index, machine, flags).project()


class _Repository:
    """A repository being read: its files, and the entries and notes concluded so far."""

    def __init__(
        self, path: Path, reading: ReadContext, index: Index, machine: Machine, flags: Manifest
    ) -> None:
        """Read the files, the code, the declared dependencies and the git history."""
        self.path, self.index, self.flags = path, index, flags
        self.machine = machine
        self.notes: list[Issue] = []
        only = None if path.is_dir() else PurePosixPath(path.name)
        self.is_one_script = only is not None
        self.tree = walk(path.parent if only else path)
        reading = replace(reading, root=self.tree.folder)
        self.declared = Declared() if only else read_declared(self.tree, reading, index, self._runs)
        named = imported.package_names([*self.declared.entries, *self.declared.elsewhere], index)
        package = self.declared.package
        commands = list(package.scripts.values()) if package.file else None
        told = Instructions(
            flags.entry_points, self.declared.instructions, named, commands, self.declared.parts
        )
        self.code = read_code(self.tree, index, told, only)
        self.mentions = self.code.mentions
        self.other_projects = []
        self.parts = parts.needed(self.declared, self.code)
        is_whole = len(self.parts) > 1 and not self.declared.files
        if not only and not flags.entry_points and not is_whole:
            unread = several.unread_projects(self.tree, self.declared, self.code, index)
            self.other_projects = [folder for folder in unread if folder not in self.parts]
        for file, source in self.code.commands.items():
            installed = prose.installed(self.tree.folder / file, source, reading)
            add_indexes(self.declared.entries, installed, index)
            if not self.declared.files:
                for command in installed:
                    if not lines.is_only_condas(command, index):
                        self.declared.elsewhere.append(command._replace(where=str(file)))
        self.history = None
        try:
            self.history = last_worked_on(self.tree.folder)
        except UnreadHistory as error:
            self.notes.append(observed(Reason.HISTORY_UNREAD, why=str(error)))
        self.entries = list(self.declared.entries)
        self.tested: list[Entry] = []

    def _runs(self, entries: list[Entry]) -> bool:
        """Return whether a list's releases run on the machine, or flags choose others."""
        if self.flags.frameworks:
            return True
        try:
            wanted = [each.any_build() for each in lines.frameworks_in(entries, self.index)]
        except InputError:
            return False
        manifest = replace(self.flags, frameworks=tuple(wanted))
        return bool(wanted) and exists(Case(manifest, self.machine, self.index))

    def project(self) -> Project:
        """Decide on the frameworks, packages, Python and era, and return them as a Project."""
        if self.declared.files:
            self.notes.append(observed(Reason.LISTS_READ, files=self.declared.files))
        if passed_over := self.declared.passed_over:
            taken = self.declared.files[0]
            self.notes.append(
                observed(Reason.OTHER_LIST_TAKEN, passed_over=passed_over, taken=taken)
            )
        if self.code.entry_points and not (self.flags.entry_points or self.is_one_script):
            self.notes.append(observed(Reason.ENTRY_POINTS_READ, files=self.code.entry_points))
        weights = frameworks.weights(self.mentions, self.index)
        computing = frameworks.computing(weights, self.declared, self.index)
        self._set_side_scripts_aside(computing)
        stack = FrameworkEntries(self.entries, self.mentions, self.index)
        releases = [self._releases(framework) for framework in computing]
        last_day = self.history.day if self.history else None
        for framework, its_releases in zip(computing, releases, strict=True):
            self.notes.append(stack.add(framework, its_releases, last_day))
        self.tested += stack.tested
        if added := self._add(parts.entries_of(self.parts, self.tree, self.declared, self.index)):
            self.notes.append(observed(Reason.INSTRUCTED_ADDED, entries=added))
        self._add_imports()
        for framework in self.index.main_frameworks.values():
            is_other = computing and framework.packages and framework not in computing
            if is_other and stack.is_wanted(framework):
                self.notes.append(stack.set_aside(framework, self._releases(framework).allowed))
        self._add_unimported()
        own = itself.decide(self.tree, self.declared, self.code, self.flags)
        self.entries += own.entries
        self.notes += own.notes
        if self.flags.no_vendor_indexes:
            self.notes += substitutes.take_from_pypi(self.entries, self.index)
        self.notes += stack.unpin_withdrawn_companions(only_pypi=self.flags.no_vendor_indexes)
        self._add_python()
        era = self._era(computing[0], releases[0]) if computing else None
        cuda_source = self._cuda_source()
        wanted = lines.frameworks_in([*self.entries, *self.tested], self.index)
        ran_on = frameworks.probably_run(wanted, self.flags.era or era, self.index)
        distinct = dict.fromkeys(mention.use for mention in self.mentions)
        every_use = Uses(distinct, ran_on, self.code.idioms)
        self._keep_numpy_names(every_use, era or self.flags.era)
        flagged = {package.name for package in self.flags.packages}
        self.notes += hold_packages(self.entries, self.code.idioms, flagged, self.index)
        no_deps = [entry.name for entry in self.entries if entry.name in self.declared.no_deps]
        if no_deps:
            self.notes.append(observed(Reason.WITHOUT_DEPENDENCIES, packages=no_deps))
        needed = self._needed_packages()
        self.notes += code_needs.check_declined(needed, self.flags.without)
        return Project(
            self.path,
            tuple(self.entries),
            self.machine,
            self.index,
            Header(),
            is_repository=self.path == self.tree.folder,
            era=era,
            uses=tuple(self._uses_to_try(computing)),
            every_use=every_use,
            needed=needed,
            needs_itself=own.is_essential,
            python_2=tuple(self.code.python_2),
            no_deps=frozenset(no_deps),
            tested=tuple(self.tested),
            tested_day=stack.tested_day,
            cuda_source=cuda_source,
            notes=tuple(self._notes()),
            unread=tuple(self._unread()),
        )

    def _uses_to_try(self, computing: Sequence[Framework]) -> Iterator[Use]:
        """Return the names to try in the environment, and note the scripts it will not suit."""
        present = imported.package_names(self.entries, self.index)
        self.notes += scripts.on_other_frameworks(self.code, computing, self.index)
        asked = {package.name for package in self.flags.packages} | {*self.flags.without}
        self.notes += scripts.unmet_by_example(self.code, present | asked, self.index)
        uses = imported.uses(self.mentions, self.entries, self.index)
        if self.flags.entry_points:  # the user will run each of those
            return uses
        return scripts.with_avoidable(uses, self.code, present)

    def _cuda_source(self) -> str:
        """Return a .cu file that the program needs, or "".

        Add a note if all of them are optional.
        """
        needed, optional = kernels.sources(self.tree, self.code)
        if optional and not needed:
            self.notes.append(observed(Reason.KERNELS_OPTIONAL, file=optional[0]))
        return str(needed[0]) if needed else ""

    def _set_side_scripts_aside(self, computing: Sequence[Framework]) -> None:
        """Mark the imports of side scripts as aside, so that they add no packages."""
        if self.flags.entry_points:  # what they do not reach is aside already
            return
        names = [framework.name for framework in computing]
        # What the instructions install beside a list, or compile, is often for an optional part.
        told = [] if self.declared.files else self.declared.elsewhere
        plain = [entry for entry in told if not extension_in(entry.name, self.index)]
        packages = imported.package_names([*self.entries, *plain], self.index)
        self.mentions = program.of_the_program(
            self.code, names, packages, self.index, has_list=bool(self.declared.files)
        )

    def _releases(self, framework: Framework) -> frameworks.Releases:
        """Return what the repository shows about the releases of a framework that it runs on."""
        day = self.history.day if self.history and self.history.is_whole else None
        if self.flags.era:
            day = str(self.flags.era)
        return frameworks.releases_of(framework, self.declared, self.mentions, day, self.index)

    def _add_imports(self) -> None:
        """Add the packages that the code imports and no file declares, with notes on them."""
        found = imported.undeclared(
            self.mentions, replace(self.declared, entries=self.entries), self.index
        )
        if added := self._add(found.added.values()):
            self.notes.append(observed(Reason.IMPORTS_ADDED, entries=added))
        if found.withheld:
            places = [f"{name} ({where})" for name, where in found.withheld.items()]
            self.notes.append(observed(Reason.GUESSES_LEFT_OUT, packages=places))
        # A package that the table of imports lacks may provide any module.
        flagged = [Entry(Kind.PIP, package.name) for package in self.flags.packages]
        if all(map(self._has_known_modules, [*self.entries, *flagged])):
            unmet = []
            for packages, use in self._sure_imports():
                is_named = packages[0] in (*self.flags.without, *(each.name for each in flagged))
                if use.top in found.unknown and not is_named:
                    del found.unknown[use.top]
                    unmet.append(use)
            self.notes += code_needs.check_unknown_modules(unmet)
        if found.unknown:
            unknown = [f"{name} ({first.where})" for name, first in found.unknown.items()]
            self.notes.append(observed(Reason.IMPORTS_UNKNOWN, imports=unknown))

    def _sure_imports(self) -> list[scripts.SureImport]:
        """Return the imports that a main script must come to."""
        return scripts.sure_imports(self.mentions, self.code, all_run=bool(self.flags.entry_points))

    def _needed_packages(self) -> dict[str, Use]:
        """Map each package without which the program cannot start to an import of it.

        One is not needed if another of those to be installed has the same module.
        """
        present = imported.package_names(self.entries, self.index)
        present |= {package.name for package in self.flags.packages}
        present -= {*self.flags.without}
        needed = {}
        for packages, use in self._sure_imports():
            for name in packages:
                others = present.intersection(packages) - {name}
                if not use.is_avoidable and not others:
                    needed[name] = use
        return needed

    def _add(self, entries: Iterable[Entry]) -> list[Entry]:
        """Add the entries that --without does not name, and return them."""
        added = [entry for entry in entries if entry.name not in self.flags.without]
        self.entries += added
        return added

    def _has_known_modules(self, entry: Entry) -> bool:
        """Return whether an entry installs no package, or one whose modules the index lists."""
        name = lines.pypi_name(entry, self.index)
        return entry.kind not in PACKAGES or name in lines.known_on_pypi(self.index)

    def _add_unimported(self) -> None:
        """Add what the instructions install, and what the parts in use need."""
        present = imported.package_names(self.entries, self.index)
        if added := self._add(additions.instructed(self.declared, present, self.index)):
            self.notes.append(observed(Reason.INSTRUCTED_ADDED, entries=added))
        present = imported.package_names(self.entries, self.index)
        if added := self._add(additions.implied(self.mentions, present, self.index)):
            self.notes.append(observed(Reason.IMPLIED_ADDED, entries=added))

    def _keep_numpy_names(self, uses: Uses, era: Era | None) -> None:
        """Hold NumPy's entry below the release that removed a name which the program uses.

        With an era, a name in a branch is left to the date: the authors may never have come to it.
        """
        surest = Need.IN_PROGRAM if era else Need.IN_BRANCH
        releases = additions.last_with_names("numpy", uses, surest, self.index)
        for place, entry in enumerate(self.entries):
            is_open = entry.kind is Kind.PIP and not entry.requirement.exact
            if (
                releases
                and entry.name == "numpy"
                and is_open
                and not are_disjoint(entry.specifier, releases)
            ):
                self.entries[place] = entry.limited_to(str(entry.specifier & releases))

    def _add_python(self) -> None:
        """Record the Python that the instructions name as tested, if the files leave a choice."""
        allowed = SpecifierSet(f">={OLDEST_LOCKED_PYTHON}")
        for entry in self.entries:
            if entry.name == "python":
                allowed &= entry.specifier
        if frameworks.is_one_series(allowed):
            return
        for entry in (*self.declared.elsewhere, *self.declared.told):
            names_a_series = entry.name == "python" and frameworks.is_one_series(entry.specifier)
            if names_a_series and not are_disjoint(allowed, entry.specifier):
                self.tested.append(Entry(Kind.PYTHON, "python", "", entry.where, entry.specifier))
                self.notes.append(observed(Reason.PYTHON_READ, where=entry.where))
                return

    def _era(self, framework: Framework, releases: frameworks.Releases) -> Era | None:
        """Return the day on which the code last worked, or None if nothing tells, and note why."""
        era = era_of(framework, releases, self.history, self.tree.folder, self.index)
        if not self.flags.as_of:
            reason = Reason.ERA_READ if era else Reason.ERA_UNKNOWN
            self.notes.append(observed(reason, era=era, framework=framework))
        return era

    def _notes(self) -> Iterator[Issue]:
        """Yield the notes collected so far, then those on what was skipped or left unread."""
        yield from self.notes
        if files := program.left_out(self.code.mentions, self.mentions):
            yield observed(Reason.SIDE_SCRIPTS, files=files)
        if skipped := list(dict.fromkeys(self.declared.skipped)):
            yield observed(Reason.FILES_SKIPPED, problems=skipped)
        if self.other_projects:
            yield observed(Reason.OTHER_PROJECTS, folders=list(self.other_projects))
        yield from (observed(Reason.LIMIT_REACHED, problem=text) for text in self._unread())

    def _unread(self) -> list[str]:
        """Return sentences that name the files and folders that were left out, and say why."""
        reasons = {} if self.is_one_script else dict(self.tree.skipped)
        reasons |= self.code.unread
        for file in self.declared.unread:
            if not is_aside(file):
                reasons[file] = "beyond the limits on dependency files and instructions"
        by_reason: dict[str, list[PurePosixPath]] = {}
        for path, why in reasons.items():
            by_reason.setdefault(why, []).append(path)
        return [
            f"Not read ({why}): {listed_briefly(map(str, paths), 5)}. Packages may be missing. "
            "--from can name a folder or a file by itself."
            for why, paths in by_reason.items()
        ]
