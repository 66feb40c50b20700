"""What the index holds: its records by evidence, and its age."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from gpuenv.errors import InputError
from gpuenv.index.load import Index
from gpuenv.index.records import LIBRARIES, Build, Library
from gpuenv.index.store import read_file


class Coverage(NamedTuple):
    name: str
    measured: int
    inherited: int
    documented: int
    newest: str | None
    updated: str | None = None  # the day on which the newest measured wheel was published


def coverage(index: Index) -> list[Coverage]:
    """Of each framework, then of each library."""
    rows = []
    for name in index.frameworks:
        builds = index.builds(name)
        newest = next((build.release for build in builds if build.confirmed), None)
        rows.append(Coverage(name, *_counts(builds), newest, _updated(index, name)))
    for name in LIBRARIES:
        copies = index.libraries(name)
        rows.append(Coverage(name, *_counts(copies), copies[-1].version if copies else None))
    return rows


def _counts(records: Iterable[Build | Library]) -> tuple[int, int, int]:
    counts = Counter(record.evidence for record in records)
    return counts["measured"], counts["inherited"], counts["documented"]


def _updated(index: Index, framework: str) -> str | None:
    days = []
    for folder in (*index.shipped, *index.added):
        with suppress(InputError, ValueError):  # the index reports a damaged file
            header = read_file(folder / "builds" / f"{framework}.jsonl")[0]
            days.append(date.fromisoformat(str(header.get("updated"))))
    return max(days).isoformat() if days else None
