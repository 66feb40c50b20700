"""Slurm's short form for many node names: gpu[01-04,09]."""

import re
from collections.abc import Iterable
from itertools import groupby, product

from gpuenv.errors import InputError
from gpuenv.machine.gpus import quoted

MOST_NODES = 200_000
LONGEST_NAME = 253
_LONGEST_LIST = 2**20
_PLAIN = re.compile(rf"[\w.-]{{1,{LONGEST_NAME}}}")


def expand(hostlist: str) -> list[str]:
    """Every name in the list."""
    if _PLAIN.fullmatch(hostlist):
        return [hostlist]
    if len(hostlist) > _LONGEST_LIST or not re.fullmatch(r"(?:[\w.,-]|\[[0-9,-]+\])+", hostlist):
        raise InputError(f"{quoted(hostlist)} is not a list of nodes")
    names: list[str] = []
    for pattern in re.findall(r"(?:[^,[]|\[[^]]*\])+", hostlist):
        parts, count = [], 1
        for index, part in enumerate(re.split(r"[][]", pattern)):
            parts.append(_numbers(part) if index % 2 else [part])
            count *= len(parts[-1])
            check_count(len(names) + count)
        if sum(len(part[-1]) for part in parts) > LONGEST_NAME:
            raise InputError(f"{quoted(pattern)} is too long for a node's name")
        names += map("".join, product(*parts))
    return names


def check_count(nodes: int) -> None:
    if nodes > MOST_NODES:
        raise InputError(f"there are more nodes than the limit of {MOST_NODES:,}")


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for item in ranges.split(","):
        found = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", item)
        if not found or (last := int(found[2] or found[1])) < (first := int(found[1])):
            raise InputError(f"{quoted(item)} is not a range of nodes")
        check_count(len(numbers) + last - first)
        numbers += (str(number).zfill(len(found[1])) for number in range(first, last + 1))
    return numbers


def compress(names: Iterable[str]) -> list[str]:
    """The names as few patterns, which `expand` and Slurm read when joined by commas."""
    numbered: dict[str, list[str]] = {}
    patterns = []
    for name in set(names):
        stem = name.rstrip("0123456789")
        if 0 < len(name) - len(stem) <= 18:
            numbered.setdefault(stem, []).append(name[len(stem) :])
        else:
            patterns.append(name)
    for stem, numbers in numbered.items():
        numbers.sort(key=lambda number: (len(number), number))
        # Along a run the difference between a number and its place stays the same.
        runs = groupby(enumerate(numbers), lambda item: (len(item[1]), int(item[1]) - item[0]))
        spans = [[number for _, number in run] for _, run in runs]
        ranges = ",".join(f"{span[0]}-{span[-1]}" if span[1:] else span[0] for span in spans)
        patterns.append(f"{stem}[{ranges}]" if numbers[1:] else stem + ranges)
    return sorted(patterns)


def in_brief(names: Iterable[str]) -> str:
    """The names for a sentence, which has room for only a few."""
    distinct = set(names)
    text = ", ".join(compress(distinct))
    if len(text) <= 60:
        return text
    return min(distinct) + (f" and {len(distinct) - 1:,} more" if len(distinct) > 1 else "")
