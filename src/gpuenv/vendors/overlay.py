"""Adding what vendors list to the user's overlay."""

from pathlib import Path

from gpuenv.index.records import Build
from gpuenv.index.store import read_file, to_row, write_file
from gpuenv.index.tables import Row, key_of, table_of
from gpuenv.index.validate import check_rows
from gpuenv.numbers import num
from gpuenv.vendors.compare import Comparison

# Earlier releases of gpuenv share the overlay. They need these fields, and refuse the later ones.
_IDENTITY = ("framework", "package", "version", "release", "os", "arch", "cuda")
_LATER_FIELDS = ("date", "least_cc", "from_source", "channel")
_LISTED = ("pythons", "confirmed", "index_url", "find_links", "url", "also_install")


def gains(comparison: Comparison) -> list[tuple[Build, Build]]:
    """The records that a listing adds to. A mirror may be partial, so it takes nothing away."""
    changed = []
    for old, listed in comparison.found:
        pythons = {*listed.pythons, *(old.pythons if old.confirmed else ())}
        new = listed._replace(pythons=tuple(sorted(pythons, key=num)))
        if new != old:
            changed.append((old, new))
    return changed


def store(comparison: Comparison, overlay: Path) -> None:
    """A changed record is stored in part, so that a later gpuenv's corrections show through."""
    rows = [_listed_part(new) for _, new in gains(comparison)]
    for build in comparison.added:
        rows.append({k: v for k, v in to_row(build).items() if k not in _LATER_FIELDS})
    if not rows:
        return
    name = f"builds/{comparison.name}"
    path, table = overlay / f"{name}.jsonl", table_of(name)
    header, earlier = read_file(path) if path.exists() else ({}, [])
    merged: dict[object, Row] = {}
    for row in check_rows(name, [*earlier, *rows], path):
        merged.setdefault(key_of(table, row), {}).update(row)
    path.parent.mkdir(exist_ok=True)
    write_file(path, merged.values(), **header)


def _listed_part(build: Build) -> Row:
    row = build._asdict()
    return {k: row[k] for k in _IDENTITY} | {k: row[k] for k in _LISTED if row[k]}
