"""The part of `gpuenv index update` that reads vendors' indexes."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpuenv.cli.terminal import say
from gpuenv.errors import InputError
from gpuenv.index.load import Index
from gpuenv.index.records import Build
from gpuenv.network.settings import Settings
from gpuenv.text import one_line
from gpuenv.vendors import overlay
from gpuenv.vendors.compare import Comparison, compare, with_vendors
from gpuenv.vendors.reader import Reader


def split_names(names: list[str] | None, index: Index) -> tuple[list[str], list[str] | None]:
    """The frameworks whose vendors to read, and the names left to measure. None stands for all."""
    known = with_vendors(index)
    if not names:
        return known, None
    vendors, others = [], []
    for name in names:
        found = index.framework_called(name.lower())
        owner = (found.companion_of or found.name) if found else None
        if found and owner in known:
            vendors.append(owner)
            if found.companion_of or not found.packages:  # only a listing tells of these
                continue
        others.append(name)
    return [*dict.fromkeys(vendors)], others


def update_from_vendors(
    frameworks: Sequence[str],
    index: Index,
    settings: Settings,
    folder: Path | None,
    pypi_only: bool,
) -> bool:
    """Add what is listed to the overlay in `folder`, if any. Gives whether anything is listed."""
    pypi_only = pypi_only or settings.no_index
    anything = False
    for framework in frameworks:
        reader = Reader(settings, pypi_only=pypi_only)
        comparisons = compare(framework, index, reader)
        for comparison in comparisons:
            try:
                if folder:
                    overlay.store(comparison, folder)
            except InputError as error:
                reader.notes.append(f"{comparison.name} was not updated: {error}")
                continue
            for line in dict.fromkeys(_changes(comparison, stored=bool(folder))):
                say(one_line(line), hanging=2, stream=sys.stdout)
        listed = comparisons[0].listed
        if not (listed or pypi_only or reader.notes):
            reader.notes.append(f"no wheel of {framework} is listed where its vendor's should be")
        for note in dict.fromkeys(reader.notes):
            say(f"Note: {one_line(note)}.")
        anything = anything or listed
    return anything


def _changes(comparison: Comparison, *, stored: bool) -> Iterator[str]:
    for build in comparison.added:
        yield f"{'Added' if stored else 'Found'} {_named(build)}: {build.source}"
    for old, new in overlay.gains(comparison):
        if old.origin != new.origin:
            yield f"{old.origin.address} has moved to {new.origin.address}"
        if new.confirmed and not old.confirmed:
            yield f"{_named(new)} exists"
        elif pythons := [python for python in new.pythons if python not in old.pythons]:
            yield f"{_named(new)} also has wheels for Python {' '.join(pythons)}"


def _named(build: Build) -> str:
    cuda = f", CUDA {build.cuda}" if build.cuda else ""
    return f"{build} ({build.os} {build.arch}{cuda})"
