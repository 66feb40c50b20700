"""Bringing a repository's entries for frameworks into line with what its code does with them."""

from collections.abc import Iterator, Sequence

from packaging.specifiers import SpecifierSet

from gpuenv.formats.entry import Entry, Kind
from gpuenv.formats.requirements import conda_entry
from gpuenv.index.load import Index
from gpuenv.index.records import Framework
from gpuenv.model.issue import Issue, Reason
from gpuenv.model.requirement import admits, are_disjoint
from gpuenv.projects import lines
from gpuenv.repository import frameworks
from gpuenv.repository.code import Mention
from gpuenv.rules.observations import observed


class FrameworkEntries:
    """Edits the frameworks' entries in place, in a list of all that a repository installs."""

    def __init__(self, entries: list[Entry], mentions: Sequence[Mention], index: Index) -> None:
        """Prepare to edit `entries`, for code that has these `mentions`."""
        self._entries, self._mentions, self._index = entries, mentions, index
        self.tested: list[Entry] = []  # the releases that the authors ran
        self.tested_day: str | None = None  # on which the first of those came out

    def add(self, framework: Framework, releases: frameworks.Releases, day: str | None) -> Issue:
        """Narrow a framework's entries to the releases that the code allows, and return a note.

        An entry is added if there is none, and a CPU package becomes the GPU one. The tested
        release is recorded too. `day` is that of the last work on the code, if it is known.
        """
        entries, index = self._entries, self._index
        mentions = (mention for mention in self._mentions if mention.top == framework.module)
        first_use = next((mention.where for mention in mentions), "")
        if not self._positions_of(framework):
            name, where = framework.packages[-1], releases.where or first_use or "the code"
            entries.insert(0, Entry(Kind.PIP, name, name, where, inferred=True))
        places = self._positions_of(framework)
        for place in places:
            entry = entries[place]
            if not lines.framework_of(entry, index):  # the CPU's package, as most files have
                entry = entry._replace(kind=Kind.PIP, name=framework.packages[-1])
                entry = entry.limited_to(str(entry.specifier))
            entries[place] = _narrowed(entry, releases.allowed)
        likely = releases.tested or releases.allowed
        best = releases.tested or frameworks.nearest_to_older(framework, likely, day, index)
        if best:
            self.tested += (_narrowed(entries[place], best) for place in places)
            released = frameworks.day_of(best, framework, index, last=True)
            self.tested_day = self.tested_day or released
        reasons = releases.reasons or [
            f"{first_use} imports it" if first_use else "its packages need it"
        ]
        versions = str(likely).removeprefix("==").removesuffix(".*")
        title = f"{framework.title} {versions}".strip()
        return observed(Reason.FRAMEWORK_READ, title=title, evidence=reasons)

    def is_wanted(self, framework: Framework) -> bool:
        """Return whether a file declares a framework, or the code needs to import it."""
        return bool(self._positions_of(framework) or self._needed_import(framework))

    def set_aside(self, framework: Framework, allowed: SpecifierSet) -> Issue:
        """Make an ordinary CPU package of a framework that `is_wanted`, and return a note.

        It is one that the code does not compute with, and is added if no file declares it.
        """
        entries, index = self._entries, self._index
        name, needed = framework.packages[0].removesuffix("-gpu"), self._needed_import(framework)
        if needed and not self._positions_of(framework):
            entries.append(Entry(Kind.PIP, name, name, needed.where, inferred=True))
        places = self._positions_of(framework)
        for place, entry in enumerate(entries):
            own = lines.framework_of(entry, index)
            if own and lines.module_of(own, index) == framework.module:
                entries[place] = _for_cpu(entry, index)
            if place in places:
                entries[place] = _narrowed(entries[place], allowed)
        return observed(Reason.FRAMEWORK_ASIDE, framework=framework, where=entries[places[0]].where)

    def unpin_withdrawn_companions(self, *, only_pypi: bool) -> Iterator[Issue]:
        """Unpin each companion, such as torchvision, whose pinned release is not in the index.

        The framework's own release then decides which one is installed. Yield a note on each.
        """
        for place, entry in enumerate(self._entries):
            framework = lines.framework_of(entry, self._index)
            if not framework or not framework.companion_of or entry.kind is not Kind.PIP:
                continue
            releases = frameworks.plain(entry.specifier)
            builds = self._index.builds(framework.name)
            if only_pypi:
                builds = tuple(build for build in builds if build.on_pypi)
            if not any(admits(releases, build.release) for build in builds):
                self._entries[place] = entry.limited_to("")
                yield observed(Reason.COMPANION_UNPINNED, entry=entry)

    def _needed_import(self, framework: Framework) -> Mention | None:
        """Return the first import of a framework that the program cannot do without."""
        for mention in self._mentions:
            if mention.top == framework.module and mention.name.is_import and mention.is_needed:
                return mention
        return None

    def _positions_of(self, framework: Framework) -> list[int]:
        """Return the positions of the entries that install this framework."""
        installed = (frameworks.main_framework(entry, self._index) for entry in self._entries)
        return [place for place, found in enumerate(installed) if found == framework]


def _narrowed(entry: Entry, releases: SpecifierSet) -> Entry:
    """Return a framework's entry limited to `releases`.

    It is unchanged if it already says that or contradicts it, and if it is a URL or jaxlib.
    """
    own = frameworks.plain(entry.specifier)
    is_same = are_disjoint(own, releases) or (own == releases and not entry.specifier.prereleases)
    if is_same or not releases or entry.name == "jaxlib" or entry.kind is Kind.DIRECT:
        return entry
    if entry.kind is Kind.CONDA:
        narrower = conda_entry(f"{entry.name}{releases}", entry.where)
        return narrower._replace(above=entry.above, comment=entry.comment)
    return entry.limited_to(str(releases))


def _for_cpu(entry: Entry, index: Index) -> Entry:
    """Return a framework's entry as a plain package from PyPI, marked as not needing the GPU.

    The extras and the local version that choose a CUDA are dropped.
    """
    if entry.kind not in (Kind.PIP, Kind.CONDA):
        return entry._replace(aside=True)
    name = lines.pypi_name(entry, index) if entry.name != "jaxlib" else entry.name
    name = {"paddle": "paddlepaddle"}.get(name, name).removesuffix("-gpu")
    plain = entry._replace(kind=Kind.PIP, name=name, extras=(), aside=True)
    return plain.limited_to(str(entry.specifier).partition("+")[0])
