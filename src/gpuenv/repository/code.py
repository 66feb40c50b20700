"""What a repository's code takes from other packages."""

import codecs
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from packaging.utils import canonicalize_name

from gpuenv.files import reason
from gpuenv.index.load import Index, per_index
from gpuenv.index.records import ImportName
from gpuenv.model.use import Need, Sighting, Use
from gpuenv.repository import entry_points, python2
from gpuenv.repository.entry_points import OffThePath
from gpuenv.repository.idioms import sightings_in
from gpuenv.repository.modules import ModuleFiles
from gpuenv.repository.reach import Reach
from gpuenv.repository.scanner import Name, Scan, notebook_source, scan
from gpuenv.repository.tree import Tree, is_aside

MAX_FILES = 3_000
MAX_FILE_BYTES = 2**20  # of a longer script only the start is read, where its imports are
MAX_NOTEBOOK_BYTES = 256 * 2**20  # most of a notebook is its pictures
MAX_CHARACTERS = 16 * 2**20  # of code in all
MAX_BYTES = 512 * 2**20

# Those of other Pythons than the one that runs gpuenv.
_ONCE_STANDARD = """
    BaseHTTPServer ConfigParser HTMLParser Queue SimpleHTTPServer SocketServer StringIO Tkinter
    __builtin__ __main__ aifc annotationlib asynchat asyncore audioop cPickle cStringIO cgi cgitb
    chunk commands compression cookielib copy_reg crypt distutils exceptions formatter httplib
    imghdr imp lib2to3 nntplib parser pipes sets smtpd sndhdr sunau symbol telnetlib test thread
    tomllib urllib2 urlparse uu xdrlib xmlrpclib
"""
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_TEST_TOOLS = ("pytest", "unittest", "absl.testing")
_STANDARD = sys.stdlib_module_names | set(_ONCE_STANDARD.split())


class Mention(NamedTuple):
    """An import of another package, or a use of a name from it, in one file."""

    name: Name
    file: PurePosixPath
    supplier: ImportName | None  # None where the table of imports lacks it
    is_aside: bool  # in a file that is no part of the program, such as a test or an example
    need: Need

    @property
    def where(self) -> str:
        """Return the location as "file:line", or only the file for a notebook."""
        is_notebook = self.file.suffix == ".ipynb"
        return str(self.file) if is_notebook else f"{self.file}:{self.name.line}"

    @property
    def top(self) -> str:
        """Return the top-level module, such as "torch" for torch.nn."""
        return self.name.module.partition(".")[0]

    @property
    def packages(self) -> list[str]:
        """Return the packages that can supply the module.

        For an unknown module that is its own name, which callers install only if the repository
        names it too.
        """
        if self.supplier:
            return [self.supplier.package, *self.supplier.also_from]
        return [canonicalize_name(self.top)]

    @property
    def is_needed(self) -> bool:
        """Return whether the name's package is to be installed.

        It is not for a name in a test, an example or a branch, or for an import in a function that
        the program need not call.
        """
        place = self.name.place
        if self.is_aside or place.in_branch or place.is_guarded:
            return False
        return not (self.name.is_import and place.in_function) or self.need <= Need.IN_PROGRAM

    @property
    def use(self) -> Use:
        """Return the mention as the rules and the import check take it."""
        name = self.name
        return Use(name.module, name.attribute, self.where, name.keywords, self.need)


class Instructions(NamedTuple):
    """What helps to read the code, from the flags and the repository's other files."""

    entry_points: Sequence[str] = ()  # what --entry names
    text: str = ""  # of the READMEs
    packages: Collection[str] = ()  # every package that a file or a command names
    commands: Sequence[str] | None = None  # the modules of its console scripts, if it is a package
    parts: Collection[PurePosixPath] = ()  # the subfolders that the instructions install


@dataclass
class Code:
    """What was found in a repository's scripts and notebooks."""

    mentions: list[Mention] = field(default_factory=list)
    imported: set[str] = field(default_factory=set)  # each word of an import of its own modules
    every_import: list[Name] = field(default_factory=list)  # in the program, of its own modules too
    commands: dict[PurePosixPath, str] = field(default_factory=dict)  # of notebooks that install
    unread: dict[PurePosixPath, str] = field(default_factory=dict)  # with the reason for each
    entry_points: list[PurePosixPath] = field(default_factory=list)  # the main ones
    reached: set[PurePosixPath] = field(default_factory=set)  # the files that they may import
    reached_by: dict[PurePosixPath, set[PurePosixPath]] = field(default_factory=dict)  # by each
    first_shown: PurePosixPath | None = None  # of the scripts that the instructions run
    python_2: list[tuple[Need, str]] = field(default_factory=list)  # lines that only it can run
    idioms: list[Sighting] = field(default_factory=list)
    programs: list[PurePosixPath] = field(default_factory=list)  # and a library's scripts
    # Those of the programs that need the repository installed, each with the import that does.
    uninstalled: dict[PurePosixPath, OffThePath] = field(default_factory=dict)
    # For each file of the program, the folders in which it finds the repository's own modules.
    import_roots: dict[PurePosixPath, set[PurePosixPath]] = field(default_factory=dict)
    asks_its_version: str = ""  # a file that reads what only the installation writes


def read_code(
    tree: Tree, index: Index, told: Instructions, only: PurePosixPath | None = None
) -> Code:
    """Scan a repository's scripts and notebooks, or `only` one, for uses of other packages."""
    chosen = [only] if only else [PurePosixPath(script) for script in told.entry_points]
    files = [only] if only else list(dict.fromkeys([*chosen, *tree.ending(".py", ".ipynb")]))
    files.sort(key=lambda file: (file not in chosen, is_aside(file), file.suffix != ".py"))
    code = Code()
    scans, installing = {}, {}
    for file, source in _sources(tree, files, code.unread):
        scans[file] = scan(source)
        if file.suffix == ".ipynb" and re.search(r"pip\sinstall", source):
            installing[file] = source
    own_imports, foreign = _split_by_owner(scans, _OwnModules(tree, index, told), index)
    modules = ModuleFiles(scans)
    starts = dict.fromkeys(chosen, Need.AT_START)
    if not starts:
        imported = _imported_files(own_imports, modules)
        starts = entry_points.likely(scans, imported, told.text, told.commands)
    reach = Reach(scans, own_imports, starts)
    code.entry_points = [file for file, need in starts.items() if need is Need.AT_START]
    for script in code.entry_points:
        code.reached_by[script] = _imported_from([script], own_imports, modules, reach)
        code.reached |= code.reached_by[script]
    if not chosen:
        code.first_shown = entry_points.first_shown(told.text, scans)
    has_program = any(not is_aside(file) for file in files)
    for file, found in scans.items():
        need = reach.of_file(file)
        is_test = "test" in file.stem and any(name.module in _TEST_TOOLS for name in found.names)
        is_extra = has_program and (is_test or is_aside(file)) and need is not Need.AT_START
        aside = need >= Need.ASIDE if chosen else is_extra or need is Need.GUARDED
        if file in installing and not aside:
            code.commands[file] = installing[file]
        if not aside and not (file.stem.startswith("test_") and has_program and not chosen):
            code.every_import += (name for name in found.names if name.is_import)
        for name in own_imports[file]:
            code.imported.update(name.dotted.split("."))
            root = None if aside or name.place.in_branch else modules.root_of(name, file)
            if root:
                code.import_roots.setdefault(file, set()).add(PurePosixPath(*root))
        for name, supplier in foreign[file]:
            need = max(reach.of_place(file, name.place), Need.ASIDE if aside else Need.AT_START)
            code.mentions.append(Mention(name, file, supplier, aside, need))
        if file.suffix == ".py":
            code.python_2 += python2.lines_for_python_2(file, scans, reach)
        code.idioms += sightings_in(file, found, reach, index)
    code.python_2 += python2.implicit_imports(scans, own_imports, starts, modules, reach)
    code.mentions = _without_assigned(code.mentions)
    code.asks_its_version = entry_points.asking_its_version(code.reached, scans, modules)
    code.programs = entry_points.with_programs(code.entry_points, scans)
    code.uninstalled = entry_points.needing_install(
        code.programs, own_imports, modules, scans, told.text
    )
    return code


def _split_by_owner(
    scans: dict[PurePosixPath, Scan], own: "_OwnModules", index: Index
) -> tuple[
    dict[PurePosixPath, list[Name]], dict[PurePosixPath, list[tuple[Name, ImportName | None]]]
]:
    """Return for each file its imports of the repository's modules, and its names from packages.

    Each of the latter comes with the record of its package, if there is one.
    """
    own_imports: dict[PurePosixPath, list[Name]] = {file: [] for file in scans}
    foreign: dict[PurePosixPath, list[tuple[Name, ImportName | None]]] = {}
    for file, found in scans.items():
        foreign[file] = []
        for name in found.names:
            top = name.module.partition(".")[0]
            supplier = supplier_of(name.dotted, index)
            is_own = own.has(name.module, file, supplier) and not own.lacks_part(name)
            if top and top not in _STANDARD and not is_own:
                foreign[file].append((name, supplier))
            elif name.is_import and top not in sys.stdlib_module_names:
                own_imports[file].append(name)
    return own_imports, foreign


def _imported_files(
    own_imports: dict[PurePosixPath, list[Name]], modules: ModuleFiles
) -> set[PurePosixPath]:
    """Return the files that another of the repository's files imports."""
    imported: set[PurePosixPath] = set()
    for file, names in own_imports.items():
        for name in names:
            imported.update(modules.loaded_by(name, file))
    return imported


def _imported_from(
    scripts: list[PurePosixPath],
    own_imports: dict[PurePosixPath, list[Name]],
    modules: ModuleFiles,
    reach: Reach,
) -> set[PurePosixPath]:
    """Return the scripts, and the files that they may import directly or through others."""
    found = set(scripts)
    waiting = list(scripts)
    while waiting:
        file = waiting.pop()
        for name in own_imports.get(file, ()):
            if reach.of_place(file, name.place) <= Need.IN_BRANCH:
                more = set(modules.loaded_by(name, file)) - found
                found |= more
                waiting += more
    return found


def _without_assigned(mentions: list[Mention]) -> list[Mention]:
    """Return the mentions without those of names that the code itself gives to a module."""
    assigned = {mention.name.dotted for mention in mentions if mention.name.is_assigned}
    return [
        mention
        for mention in mentions
        if mention.name.is_import or mention.name.dotted not in assigned
    ]


def supplier_of(dotted: str, index: Index) -> ImportName | None:
    """Return the record of the package that provides a dotted name, by longest prefix, or None."""
    parts = dotted.split(".", 3)
    table = _suppliers(index)
    for length in (3, 2, 1):
        if found := table.get(".".join(parts[:length])):
            return found
    return None


@per_index
def _suppliers(index: Index) -> dict[str, ImportName]:
    """Map each known module name to the record of the package that provides it."""
    table: dict[str, ImportName] = {}
    for framework in index.frameworks.values():
        if framework.module and framework.packages and not framework.fork_of:
            table.setdefault(framework.module, ImportName(framework.module, framework.packages[0]))
    return table | {row.module: row for row in index.table(ImportName, "imports")}


def _sources(
    tree: Tree, files: list[PurePosixPath], unread: dict[PurePosixPath, str]
) -> Iterator[tuple[PurePosixPath, str]]:
    """Yield each file with its code, and record in `unread` what is left out, and why."""
    characters = size = 0
    for number, file in enumerate(files):
        if number >= MAX_FILES or characters > MAX_CHARACTERS or size > MAX_BYTES:
            unread[file] = "beyond the limits on the amount of code"
            continue
        is_notebook = file.suffix == ".ipynb"
        limit = MAX_NOTEBOOK_BYTES if is_notebook else MAX_FILE_BYTES
        try:
            length = (tree.folder / file).stat().st_size
            if length > limit and is_notebook:
                unread[file] = f"beyond the limit of {limit / 2**20:g} MiB"
                continue
            with (tree.folder / file).open("rb") as stream:
                data = stream.read(min(length, limit))
        except OSError as error:
            unread[file] = reason(error)
            continue
        size += len(data)
        # Imports are ASCII, whatever the encoding of the comments around them.
        text = data.decode("utf-16" if data[:2] in _UTF_16 else "utf-8-sig", errors="replace")
        if length > limit:
            unread[file] = f"beyond the limit of its first {limit / 2**20:g} MiB"
            text = text.rpartition("\n")[0]
        source = notebook_source(text) if is_notebook else text
        if source is None:
            unread[file] = "not a valid notebook"
            continue
        if len(source) > MAX_CHARACTERS:
            unread[file] = "in part: beyond the limits on the amount of code"
            source = source[:MAX_CHARACTERS].rpartition("\n")[0]
        characters += len(source)
        yield file, source.replace("\r\n", "\n").replace("\r", "\n")


class _OwnModules:
    """The modules that a repository has itself, which need no package."""

    def __init__(self, tree: Tree, index: Index, told: Instructions) -> None:
        """Collect the module and folder names, and the folders that are on Python's path."""
        self.named = told.packages
        self.roots: list[tuple[str, ...]] = [("src",), ("lib",)]
        for part in told.parts:
            self.roots += [part.parts, (*part.parts, "src")]
        self.folders = {tree.folder.absolute().name}
        self.files: Counter[str] = Counter()  # how many have each name
        self.frameworks = {framework.module for framework in index.main_frameworks.values()}
        self.inside: dict[tuple[str, ...], set[str]] = {}  # by folder, what it has to import
        for file in tree.ending(".py", ".pyx", ".so", ".pyd", ".cu", ".cpp"):
            *folders, name = file.parts
            module = name.partition(".")[0]
            self.folders.update(folders)
            self.files[module] += 1
            if name.endswith(".py"):
                self.inside.setdefault(tuple(folders), set()).add(module)
            if name.endswith(".py") and folders:
                self.inside.setdefault(tuple(folders[:-1]), set()).add(folders[-1])

    def lacks_part(self, name: Name) -> bool:
        """Return whether an import is from a namespace that the repository has only a part of."""
        top, _, rest = name.module.partition(".")
        if not (name.is_import and rest and (top,) in self.inside) or self.files[top]:
            return False
        inner = rest.partition(".")[0]
        is_namespace = "__init__" not in self.inside[top,]
        return is_namespace and not self.files[inner] and inner not in self.folders

    def has(self, dotted: str, importer: PurePosixPath, supplier: ImportName | None) -> bool:
        """Return whether a module, when the file `importer` imports it, is the repository's own.

        If a public package has that name, it is only where Python would find the repository's
        first. A file that imports its own name is a wrapper around such a package.
        """
        module, _, inner = dotted.partition(".")
        others = self.files[module] - (importer.stem == module)
        if not (others or module in self.folders) or module in self.frameworks:
            return False
        is_named = canonicalize_name(module) in self.named and module not in self.folders
        if not supplier and not is_named:
            return True
        above = (importer.parts[:depth] for depth in range(len(importer.parts)))
        for folder in (*above, *self.roots):
            names = self.inside.get(folder, set())
            is_itself = importer.parts == (*folder, f"{module}.py")
            # Scripts are run from folders that have an __init__.py too. A part of the module
            # that is there shows that, unless a package of that name is asked for.
            has_part = inner.partition(".")[0] in self.inside.get((*folder, module), ())
            is_on_path = not folder or "__init__" not in names or folder == ("src",)
            is_on_path = is_on_path or (has_part and canonicalize_name(module) not in self.named)
            if module in names and not is_itself and is_on_path:
                return True
        return False
