"""Covering a cluster's kinds of node with the fewest stacks."""

from collections.abc import Callable, Sequence

Part = tuple[int, ...]  # kinds of node that share a stack, by their places in a list

_MOST_TRIES = 400  # of the search for a smaller cover than the first


def fewest_parts(
    items: Sequence[int], fits: Callable[[Part], bool], at_least: int = 1
) -> tuple[list[Part], bool]:
    """The items in parts that each fit, and whether fewer parts are known not to do.

    Each item fits alone, and so does any subset of what fits. This is as hard as colouring a graph,
    so after the first cover, found by first fit, the search for a better one is bounded.
    """
    best: list[Part] = [(item,) for item in items]
    found, tries = False, 0
    # A branch is the parts so far, the number of items in them, and the part to try for the next.
    branches: list[tuple[list[Part], int, int]] = [([], 0, 0)]
    while branches and len(best) > at_least and tries < _MOST_TRIES:
        parts, placed, at = branches.pop()
        if found and len(parts) >= len(best):
            continue
        if placed == len(items):
            best, found = parts, True
            if len(best) > at_least:
                at_least = max(at_least, _irreconcilable(best, fits))
        elif at == len(parts):
            branches.append(([*parts, (items[placed],)], placed + 1, 0))
        else:
            tries += found
            branches.append((parts, placed, at + 1))
            if fits(grown := (*parts[at], items[placed])):
                branches.append(([*parts[:at], grown, *parts[at + 1 :]], placed + 1, 0))
    return best, not branches or len(best) <= at_least


def _irreconcilable(parts: Sequence[Part], fits: Callable[[Part], bool]) -> int:
    """The size of a set of items of which no two fit together. No cover has fewer parts."""
    apart: list[int] = []
    for item in (item for part in reversed(parts) for item in part):
        if not any(fits((other, item)) for other in apart):
            apart.append(item)
    return len(apart)
