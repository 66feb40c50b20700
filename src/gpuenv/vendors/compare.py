"""Comparing the index's records with what their vendors list."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.version import Version

from gpuenv.index.load import Index
from gpuenv.index.ranges import version
from gpuenv.index.records import Build, Framework
from gpuenv.numbers import num
from gpuenv.vendors import drafts
from gpuenv.vendors.listing import Offer, offers_in
from gpuenv.vendors.reader import Reader
from gpuenv.vendors.shelves import PYPI, Shelf, Vendor

Offers = Mapping[Shelf, Sequence[Offer]]


@dataclass
class Comparison:
    """One project's records against its listings."""

    name: str
    listed: bool = False  # whether any vendor's shelf had a wheel of it
    found: list[tuple[Build, Build]] = field(default_factory=list)  # as recorded, and as listed
    added: list[Build] = field(default_factory=list)
    absent: list[Build] = field(default_factory=list)
    unread: list[Build] = field(default_factory=list)  # no listing is new or whole enough to tell

    @property
    def builds(self) -> list[Build]:
        return [*(listed for _, listed in self.found), *self.unread, *self.added]


def with_vendors(index: Index) -> list[str]:
    """The frameworks of which some build is on a vendor's index."""
    names = index.main_frameworks
    return [name for name in names if any(build.index_url for build in index.builds(name))]


def compare(framework: str, index: Index, reader: Reader) -> list[Comparison]:
    """For a framework, and then for each of its companions."""
    return [*_Family(index.frameworks[framework], index, reader).compare()]


class _Family:
    def __init__(self, framework: Framework, index: Index, reader: Reader) -> None:
        self._framework, self._index, self._reader = framework, index, reader
        builds = index.builds(framework.name)
        self._package = next(build.package for build in builds if build.index_url)
        self._vendor = Vendor(builds, index)
        self._pythons = sorted({python for build in builds for python in build.pythons}, key=num)
        self._moves: dict[str, str] = {}

    def compare(self) -> Iterator[Comparison]:
        name = self._framework.name
        known = self._index.builds(name)
        # PyPI's builds of a framework are measured, and need no listing.
        shelves = [shelf for shelf in self._vendor.shelves(known) if shelf != PYPI]
        offers = self._offers(shelves, self._package)
        for shelf in shelves:
            if offers[shelf] and (address := self._reader.new_address(shelf, self._package)):
                self._moves[shelf.address] = address
        main = self._against(name, offers)
        self._add_builds(main, offers)
        partners = main.builds
        self._pythons = sorted({python for build in partners for python in build.pythons}, key=num)
        comparisons = [main]
        for companion in self._index.frameworks.values():
            if companion.companion_of == name:
                comparisons.append(self._companion(companion.name, shelves, partners))
        yield from map(self._moved, comparisons)

    def _companion(self, name: str, shelves: list[Shelf], partners: list[Build]) -> Comparison:
        own = self._vendor.shelves(self._index.builds(name))
        offers = self._offers([*dict.fromkeys([*shelves, *own])], name)
        comparison = self._against(name, offers)
        self._add_companions(comparison, offers, partners)
        return comparison

    def _offers(self, shelves: Sequence[Shelf], package: str) -> Offers:
        listings = self._reader.links(shelves, package).items()
        return {shelf: offers_in(links, package, self._pythons) for shelf, links in listings}

    def _against(self, name: str, offers: Offers) -> Comparison:
        """Look for each record on its shelf."""
        at_vendors = [offer for shelf in offers if shelf != PYPI for offer in offers[shelf]]
        comparison = Comparison(name, listed=bool(at_vendors))
        for build in self._index.builds(name):
            shelf = self._vendor.shelf_of(build)
            there = offers.get(shelf, ()) if shelf else ()
            # A listing says nothing of releases that came after it.
            dating = there if shelf == PYPI else at_vendors
            if listed := _as_listed(build, there):
                comparison.found.append((build, listed))
            elif there and version(build.release) <= max(offer.version for offer in dating):
                comparison.absent.append(build)
            else:
                comparison.unread.append(build)
        return comparison

    def _add_builds(self, comparison: Comparison, offers: Offers) -> None:
        known = comparison.builds
        for shelf, offer in self._unrecorded(offers, known):
            if not _has(comparison.builds, offer, shelf.cuda) and (
                build := drafts.framework_build(offer, shelf, known, self._index)
            ):
                comparison.added.append(build)

    def _add_companions(self, comparison: Comparison, offers: Offers, builds: list[Build]) -> None:
        """One beside each of the framework's builds that it allows, if its wheel is there."""
        known = self._index.builds(comparison.name)
        needs: dict[str, str | None] = {b.release: b.requires[0] for b in known if b.requires}
        takes_any_cuda = {build.release for build in known if not build.cuda}
        for shelf, offer in self._unrecorded(offers, known):
            release = offer.version.public
            recorded = [b for b in comparison.builds if self._vendor.shelf_of(b) == shelf]
            if release in takes_any_cuda or _has(recorded, offer, shelf.cuda):
                continue
            if release not in needs:
                needs[release] = self._requirement(comparison.name, offer)
            if (need := needs[release]) and (partner := self._partner(offer, shelf, need, builds)):
                draft = drafts.companion_build(comparison.name, offer, shelf, partner, need)
                comparison.added.append(draft)

    def _requirement(self, name: str, offer: Offer) -> str | None:
        need = self._reader.requirement(offer.newest, self._package)
        if not need:
            note = f"{name} {offer.version.public} is left out: its wheel's metadata was not read"
            self._reader.notes.append(note)
        return need

    def _partner(self, offer: Offer, shelf: Shelf, need: str, builds: list[Build]) -> Build | None:
        """The framework's newest build on the same shelf that a companion allows."""
        allowed = Requirement(need).specifier
        partners = [
            build
            for build in builds
            if (build.os, build.arch) == (offer.os, offer.arch)
            and build.release in allowed
            and self._vendor.shelf_of(build) == shelf
        ]
        return max(partners, key=lambda build: version(build.release), default=None)

    def _unrecorded(self, offers: Offers, known: Sequence[Build]) -> list[tuple[Shelf, Offer]]:
        """The offers that could make a new record: PyPI's first, then those with a suffix."""
        releases = {version(build.release) for build in known}
        # As Paddle's do, a vendor's folders may hold the same names for every CUDA.
        never_suffixed = not any(version(build.version).local for build in known)
        found = []
        for shelf in offers:
            suffix = "cu" + shelf.cuda.replace(".", "")
            for offer in offers[shelf] if shelf.cuda or shelf == PYPI else ():
                if offer.version.local:
                    belongs = offer.version.local == suffix
                else:  # PyTorch's pages also link to the CPU wheels in the folder above
                    belongs = shelf == PYPI or never_suffixed or offer.lies_in(suffix)
                wanted = _is_wanted(Version(offer.version.public), releases)
                if belongs and wanted and not offer.newest.yanked:
                    found.append((shelf, offer))
        return sorted(found, key=lambda pair: (pair[0] != PYPI, not pair[1].version.local))

    def _moved(self, comparison: Comparison) -> Comparison:
        def move(build: Build) -> Build:
            return build._replace(
                index_url=self._moves.get(build.index_url or "", build.index_url),
                find_links=self._moves.get(build.find_links or "", build.find_links),
            )

        comparison.found = [(old, move(new)) for old, new in comparison.found]
        comparison.found += [(old, move(old)) for old in comparison.unread if move(old) != old]
        comparison.unread = [build for build in comparison.unread if move(build) == build]
        comparison.added = [*map(move, comparison.added)]
        return comparison


def _as_listed(build: Build, offers: Sequence[Offer]) -> Build | None:
    wanted = (version(build.version), build.os, build.arch)
    for offer in offers:
        if (offer.version, offer.os, offer.arch) != wanted:
            continue
        pythons = offer.pythons_beside(build)
        if build.url:
            pythons = offer.by_file_name().get(build.url.rpartition("/")[2], ())
        if pythons:
            return build._replace(pythons=pythons, confirmed=True)
    return None


def _has(builds: Sequence[Build], offer: Offer, cuda: str) -> bool:
    """Whether one is of the offer's release and platform, and of this CUDA if one is given."""
    wanted = (offer.version.public, offer.os, offer.arch)
    return any((b.release, b.os, b.arch) == wanted and cuda in ("", b.cuda) for b in builds)


def _is_wanted(release: Version, known: set[Version]) -> bool:
    """A known release, or one past the end of its series. Earlier ones were withdrawn or mended."""
    if release.is_prerelease or release.is_postrelease:
        return False
    of_its_series = [one for one in known if one.release[:2] == release.release[:2]]
    return release in known or release > max(of_its_series or known)
