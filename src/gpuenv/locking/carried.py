"""The lines of a project's files that are locked along with its GPU stack.

They are the lines that apply to the target, after repair.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from gpuenv.formats.entry import Entry, Kind
from gpuenv.index.load import Index
from gpuenv.index.records import EMPTY
from gpuenv.index.vendor_addresses import is_vendors
from gpuenv.locking import source_folders
from gpuenv.locking.hashes import HashedPin, hashed_pins
from gpuenv.model.requirement import ANY, CondaSpec, exact_version
from gpuenv.projects import sources
from gpuenv.projects.file_repair import repair
from gpuenv.projects.lines import known_on_pypi, package_of
from gpuenv.projects.project import Project
from gpuenv.rules.verdict import Verdict
from gpuenv.tools.ties import Ties

_USUAL_CHANNELS = ("", "conda-forge", "nodefaults")
# Their packages are builds of the projects that conda-forge has under the same names.
_PUBLIC_CHANNELS = re.compile(r"(defaults|anaconda|main|pkgs|pytorch|nvidia|conda-forge)(/.*)?")


class ProjectLines(NamedTuple):
    """A project's own requirements, indexes and settings, to be locked beside the GPU stack."""

    conda: tuple[CondaSpec, ...] = ()
    channels: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    index_lines: tuple[tuple[str, str], ...] = ()  # pip's options and their values
    direct: tuple[Entry, ...] = ()  # local, editable and version-controlled packages
    variables: Mapping[str, str] = EMPTY
    python: SpecifierSet = ANY  # where the file is more exact than a series
    inferred: frozenset[str] = frozenset()  # the packages that only an import asks for
    pinned: Mapping[str, str] = EMPTY  # the exact versions in the file, before any repair
    unwanted: tuple[str, ...] = ()  # the stack's own pins that are to be left out
    ties: Ties = Ties()
    hashed: tuple[HashedPin, ...] = ()
    no_deps: frozenset[str] = frozenset()  # packages to install without their dependencies
    left_out: frozenset[str] = frozenset()  # packages whose own source may not be used
    excluded: tuple[str, ...] = ()  # those that no other package may bring from PyPI either


def project_lines(project: Project | None, solved: Verdict) -> ProjectLines:
    """Return what a project adds to the solved stack. Without a project, that is nothing."""
    return _carried(_own_lines(project, solved), project, solved)


def without_vendors(
    project: Project | None, solved: Verdict, is_users_own: Callable[[str], bool]
) -> tuple[ProjectLines, list[str], list[str]]:
    """Return a project's lines reduced to what PyPI and conda-forge can supply.

    Also return the text of each thing left out, and the names of the packages among them.
    `is_users_own` tells whether an index URL is in the user's own settings, and so may stay.
    """
    index, own = solved.case.index, _own_lines(project, solved)
    remaining, packages, addresses = sources.without_other_indexes(own, index, is_users_own)
    kinds = (Kind.PIP, Kind.CONSTRAINT, Kind.DIRECT)
    packages += [entry for entry in remaining if entry.kind in kinds and _is_remote(entry.text)]
    channels = [entry.text for entry in own if entry.kind is Kind.CHANNEL]
    for entry in own:
        if entry.kind is Kind.CONDA and entry.spec.channel:
            channels.append(entry.spec.channel)
            if not _PUBLIC_CHANNELS.fullmatch(entry.spec.channel):
                packages.append(entry)
    channels = [channel for channel in channels if channel not in _USUAL_CHANNELS]
    given = _carried([entry for entry in remaining if entry not in packages], project, solved)
    conda = []
    for spec in given.conda:
        text = spec.text.rpartition("::")[2]
        if channels and spec.build:  # another channel's builds have other names
            text = text.removesuffix(spec.build).rstrip("= ")
        conda.append(spec._replace(channel="", text=text))
    names = {entry.name for entry in packages if entry.name and entry.kind is not Kind.CONDA}
    names |= _ties(own).packages.keys() - given.ties.packages.keys()
    excluded = [
        name
        for name in sorted(names - {*known_on_pypi(index)})
        if not sources.is_gpu_build(Entry(Kind.PIP, name, name), index)
    ]
    kept = given._replace(conda=tuple(conda), channels=(), excluded=tuple(excluded))
    kept = kept._replace(left_out=frozenset(entry.name for entry in packages))
    dropped = [*(entry.text for entry in packages), *addresses, *channels]
    return kept, [*dict.fromkeys(dropped)], [package_of(entry, index) for entry in packages]


def _own_lines(project: Project | None, solved: Verdict) -> list[Entry]:
    """Return a project's repaired lines apart from the stack's.

    The index and path lines of the local packages that it names are added, recursively.
    """
    if not project:
        return []
    assert solved.recipe
    own = repair(project, solved).own
    seen = {entry.path or entry.name for entry in own if entry.kind is Kind.DIRECT}
    lines = list(own)
    for entry in lines:  # which grows, for a folder may name further folders
        for found in _sources_of_folder(entry, project.index):
            is_new = found.kind is Kind.OPTION or (found.path or found.name) not in seen
            if is_new and found.applies(project.machine, solved.recipe.python):
                seen.add(found.path or found.name)
                lines.append(found)
    return lines


def _sources_of_folder(entry: Entry, index: Index) -> list[Entry]:
    """Return the lines in which a local package says where its dependencies come from.

    Lines about GPU builds and vendors' indexes are left out, since the stack decides those.
    """
    if entry.kind is not Kind.DIRECT or not entry.path or not entry.path.is_dir():
        return []
    return [
        line
        for line in source_folders.index_lines(entry.path)
        if not (sources.is_gpu_build(line, index) or is_vendors(line.text))
    ]


def _carried(own: Sequence[Entry], project: Project | None, solved: Verdict) -> ProjectLines:
    """Sort a project's lines, `own`, into the fields of a Carried."""

    def of(kind: Kind) -> list[Entry]:
        """Return the lines of one kind."""
        return [entry for entry in own if entry.kind is kind]

    options = []
    for entry in of(Kind.OPTION):
        if entry.name != "--constraint" and not (entry.source and entry.source.packages):
            options.append((entry.name, _address(entry)))
    # The frameworks' lines are not among the project's own, but their hashes count too.
    written = project.active(solved.recipe.python) if project and solved.recipe else []
    return ProjectLines(
        tuple(entry.spec._replace(text=entry.text) for entry in of(Kind.CONDA)),
        tuple(entry.text for entry in of(Kind.CHANNEL)),
        tuple(entry.text for entry in of(Kind.PIP)),
        tuple(entry.text for entry in of(Kind.CONSTRAINT)),
        tuple(options),
        tuple(of(Kind.DIRECT)),
        {entry.name: entry.text for entry in of(Kind.VARIABLE)},
        _exact_python(project, solved),
        frozenset(entry.name for entry in own if entry.inferred),
        _pinned(project),
        no_deps=project.no_deps if project else frozenset(),
        ties=_ties(own),
        hashed=hashed_pins(entry for entry in written if entry.kind is not Kind.OPTION),
    )


def _ties(entries: Sequence[Entry]) -> Ties:
    """Return the ties of packages to indexes that a project's option lines imply."""
    packages: dict[str, str] = {}
    link_pages, first_indexes = [], []
    for entry in entries:
        if entry.kind is not Kind.OPTION or not entry.source:
            continue
        for name in entry.source.packages:
            packages.setdefault(name, _address(entry))
        if entry.name == "--find-links" and (entry.source.packages or entry.source.exclusive):
            link_pages.append(_address(entry))
        if entry.source.exclusive and not entry.source.packages and entry.name != "--index-url":
            first_indexes.append(_address(entry))
    if any(entry.name == "--no-index" for entry in entries):
        pages = [
            _address(option)
            for option in entries
            if option.name == "--find-links" and sources.is_private(option)
        ]
        link_pages += pages
        first_indexes += pages
        for entry in entries:  # of several pages, the first that has a package serves it
            if entry.kind is Kind.PIP and len(pages) == 1 and not entry.inferred:
                packages.setdefault(entry.name, pages[0])
    return Ties(packages, tuple(dict.fromkeys(link_pages)), tuple(dict.fromkeys(first_indexes)))


def _address(option: Entry) -> str:
    """Return the path or URL that an option line names."""
    return str(option.path or option.text)


def _pinned(project: Project | None) -> dict[str, str]:
    """Return the version of each pip requirement that a project pins exactly."""
    if not project:
        return {}
    pinned = {}
    for entry in project.entries:
        if entry.kind is Kind.PIP and (exact := exact_version(entry.specifier)):
            with suppress(InvalidVersion):
                pinned[entry.name] = str(Version(exact))
    return pinned


def _is_remote(text: str) -> bool:
    """Return whether a requirement has a URL other than file://, or a `git@` address."""
    return bool(re.search(r"(?<!file)://|\bgit@", text))


def _exact_python(project: Project | None, solved: Verdict) -> SpecifierSet:
    """Return the project's limits on Python that name a patch version, such as ==3.8.10.

    There are none if a flag gave an exact Python, or if the project does not allow the solved one.
    """
    assert solved.recipe
    is_by_flag = solved.case.manifest.exact_python
    if not project or is_by_flag or not project.allows(solved.recipe.python):
        return ANY
    exact = [str(clause) for clause in project.pythons if re.match(r"\d+\.\d+\.\d", clause.version)]
    return SpecifierSet(",".join(exact))
