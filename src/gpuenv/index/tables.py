"""The tables of an index folder, and how a later folder's rows merge with an earlier one's."""

from collections.abc import Callable, Hashable, Mapping
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from gpuenv.index import records
from gpuenv.index.companions import Companion
from gpuenv.index.compiling import Cxx, OtherWheels, SourceNeeds
from gpuenv.index.idioms import Idiom
from gpuenv.index.neighbours import NeighbourName, NeighbourRow
from gpuenv.index.python_names import ImpliedPackage, LackedNames, MeasuredSeries
from gpuenv.index.supplies import Supply
from gpuenv.index.traits import Trait
from gpuenv.index.variants import Variant

Row = dict[str, Any]


class Table(NamedTuple):
    """The record type of one kind of index file, and what identifies a record in it."""

    kind: Any  # the type of its records
    key: Callable[[Any], Hashable]  # rows of one key are one record
    first_match: bool = False  # readers take the first record that matches, so later folders lead


TABLES: Mapping[str, Table] = {
    "api_names": Table(records.ApiName, attrgetter("framework", "releases")),
    "builds": Table(records.Build, attrgetter("key")),  # a folder, with a file for each framework
    "capabilities": Table(records.Capability, attrgetter("cc")),
    "companions": Table(Companion, attrgetter("name", "version")),
    "conda_builds": Table(records.Build, attrgetter("key", "channel")),  # a folder too
    "conda_names": Table(records.CondaName, attrgetter("role", "names"), first_match=True),
    "cxx": Table(Cxx, attrgetter("id"), first_match=True),
    "drivers": Table(records.Driver, attrgetter("branch")),
    "escapes": Table(records.Quirk, attrgetter("id")),
    "extensions": Table(records.Extension, attrgetter("name")),
    "frameworks": Table(records.Framework, attrgetter("name")),
    "gpus": Table(records.GpuModel, attrgetter("name", "cc")),  # a name can have several chips
    "idioms": Table(Idiom, attrgetter("id")),
    "implied": Table(ImpliedPackage, attrgetter("package")),
    "imports": Table(records.ImportName, attrgetter("module")),
    "instances": Table(records.Instance, attrgetter("name")),
    "last_releases": Table(records.LastReleases, attrgetter("name")),
    "libraries": Table(records.Library, attrgetter("key")),
    "loading": Table(records.Loading, attrgetter("module", "os", "releases"), first_match=True),
    "neighbour_names": Table(NeighbourName, attrgetter("name")),
    "neighbours": Table(NeighbourRow, attrgetter("versions")),  # a folder, with a file for each
    "pci": Table(records.PciDevice, attrgetter("id")),
    "proofs": Table(records.Proof, attrgetter("frameworks", "installer", "digest")),
    "python_names": Table(LackedNames, attrgetter("parent", "runs")),  # a folder too
    "python_series": Table(MeasuredSeries, attrgetter("module")),
    "pythons": Table(records.PythonRelease, attrgetter("series")),
    "other_wheels": Table(OtherWheels, attrgetter("id")),
    "quirks": Table(records.Quirk, attrgetter("id")),
    "remedies": Table(records.Quirk, attrgetter("id")),
    "signatures": Table(records.Signature, attrgetter("id")),
    "source_needs": Table(SourceNeeds, attrgetter("id")),
    "supplies": Table(Supply, attrgetter("names", "conda")),
    "toolkits": Table(records.Toolkit, attrgetter("cuda")),
    "traits": Table(Trait, attrgetter("trait", "framework")),
    "variants": Table(Variant, attrgetter("id")),
}


def table_of(name: str) -> Table:
    """Return the table that a file such as "quirks" or "builds/torch" belongs to."""
    return TABLES[name.partition("/")[0]]


def key_of(table: Table, row: Row) -> Hashable:
    """Return the key that identifies a row's record in its table.

    The row may omit required fields, as one that changes an earlier layer's record does.
    """
    return table.key(table.kind(**{**_blank_required_fields(table.kind), **row}))


@cache
def _blank_required_fields(kind: Any) -> Row:
    """Return a row with an empty string for each field of a record type that has no default."""
    return {field: "" for field in kind._fields if field not in kind._field_defaults}


def merge(earlier: Any, row: Row) -> Any:
    """Return the record `earlier` with the fields of `row` replacing its own.

    Aliases are the exception: the row's are added to the record's.
    """
    record = earlier._replace(**row)
    if "aliases" in row:
        return record._replace(aliases=tuple(dict.fromkeys((*earlier.aliases, *row["aliases"]))))
    return record


def frozen(row: Row) -> Row:
    """Change a row's JSON lists to tuples in place, as records have them, and return the row."""
    for field, value in row.items():
        if type(value) is list:
            row[field] = tuple(map(tuple, value) if field == "steps" else value)
    return row
