#!/usr/bin/env python3
"""Rewrite the vendors' builds in index_data/curated from listings of their files.

A record that its listing lacks is dropped, unless its release is later than the listing. A new
one takes its architectures from the nearest known build: review those that say "assumed".
"""

import argparse
import sys
from pathlib import Path

from gpuenv.errors import GpuenvError
from gpuenv.index.load import Index
from gpuenv.index.ranges import version
from gpuenv.index.records import Build
from gpuenv.index.store import SHIPPED, read_file, to_row, write_file
from gpuenv.index.tables import frozen
from gpuenv.network import settings
from gpuenv.vendors.compare import Comparison, compare, with_vendors
from gpuenv.vendors.reader import Reader, SavedReader


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frameworks", nargs="*", metavar="FRAMEWORK", help="default: all")
    parser.add_argument(
        "--saved",
        action="append",
        default=[],
        metavar="ADDRESS=FOLDER",
        help="read a saved copy of this address, and contact no vendor",
    )
    parser.add_argument("--data", type=Path, default=SHIPPED, help="the index_data folder")
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 on a change")
    options = parser.parse_args(arguments)
    index = Index([options.data / "curated", options.data / "measured"])
    known = with_vendors(index)
    if unknown := set(options.frameworks) - set(known):
        parser.error(f"{min(unknown)} is not one of {', '.join(known)}")
    saved = {}
    for pair in options.saved:
        address, _, folder = pair.partition("=")
        if not folder or not Path(folder).is_dir():
            parser.error(f"--saved takes ADDRESS=FOLDER, and {folder or pair} is not a folder")
        saved[address] = Path(folder)
    try:
        reader = SavedReader(settings.load(), saved) if saved else Reader(settings.load())
        names = options.frameworks or known
        comparisons = [one for name in names for one in compare(name, index, reader)]
        changes = sum(map(report, comparisons))
        for note in reader.notes:
            print(f"note: {note}")
        if not any(comparison.listed for comparison in comparisons):
            print("error: no listing has a wheel", file=sys.stderr)
            return 3
        for comparison in () if options.check else comparisons:
            rewrite(options.data / "curated" / "builds" / f"{comparison.name}.jsonl", comparison)
    except GpuenvError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_code
    return int(options.check and changes > 0)


def report(comparison: Comparison) -> int:
    """Print each change, and give their number."""
    lines = [f"absent  {described(build)}" for build in comparison.absent]
    lines += (f"added   {described(build)}: {build.source}" for build in comparison.added)
    for old, new in comparison.found:
        fields = [name for name in Build._fields if getattr(old, name) != getattr(new, name)]
        lines += (f"changed {described(new)}: {name} {getattr(new, name)}" for name in fields)
    counts = f"{len(comparison.found)} listed, {len(comparison.absent)} absent"
    print(*lines, f"{comparison.name}: {counts}, {len(comparison.unread)} not covered", sep="\n")
    return len(lines)


def described(build: Build) -> str:
    return f"{build} ({build.os} {build.arch}, CUDA {build.cuda or 'any'})"


def rewrite(path: Path, comparison: Comparison) -> None:
    header, rows = read_file(path)
    absent = {build.key for build in comparison.absent}
    listed = {new.key: new for _, new in comparison.found}
    builds = [*(Build(**frozen(row)) for row in rows)]
    builds = [listed.get(build.key, build) for build in builds if build.key not in absent]
    builds = sorted([*builds, *comparison.added], key=lambda build: version(build.release))
    write_file(path, map(to_row, builds), **header)


if __name__ == "__main__":
    sys.exit(main())
