"""The fewest of a user's lines that must give way for the rest to resolve."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from enum import Enum

from gpuenv.locking.carried import Carried
from gpuenv.locking.conflict import Conflict
from gpuenv.model.recipe import Pin
from gpuenv.model.requirement import ANY, name_of
from gpuenv.rules.verdict import Verdict

MAX_CONFLICTS = 60


class Change(Enum):
    UNPIN = "drop the version of"
    REMOVE = "remove"


Changes = dict[Pin, Change]


def fewest(
    conflict: Conflict, attempt: Callable[[Changes], object], inferred: Collection[str]
) -> Changes:
    """Changes with which `attempt` raised no Conflict. Empty if none were found."""

    def resolves(changes: Changes) -> bool:
        with suppress(Conflict):
            attempt(changes)
            return True
        return False

    changes = _enough(conflict, attempt)
    # Take back each change that the others make needless. A guess from an import goes last.
    for pin in sorted(changes, key=lambda pin: pin.name in inferred):
        rest = {other: change for other, change in changes.items() if other != pin}
        milder = {**rest, pin: Change.UNPIN}
        if rest and resolves(rest):
            changes = rest
        elif milder != changes and _has_version(pin) and resolves(milder):
            changes = milder
    if len(changes) > 1:  # one line may be at odds with all of those
        for pin in filter(_has_version, _users(conflict)):
            if resolves({pin: Change.UNPIN}):
                return {pin: Change.UNPIN}
    return changes


def applied(changes: Changes, solved: Verdict, given: Carried) -> tuple[Verdict, Carried]:
    """The stack and the project's lines after the changes."""
    by_text = {pin.spec: change for pin, change in changes.items()}
    gone = {name_of(pin.name) for pin, change in changes.items() if change is Change.REMOVE}

    def changed(texts: Iterable[str]) -> Iterator[str]:
        for text in texts:
            if text not in by_text:
                yield text
            elif by_text[text] is Change.UNPIN:
                yield _unpinned(text)

    assert solved.recipe
    pip = []
    for pin in solved.recipe.pip:
        if pin.role != "user":
            pip.append(pin)
        elif name_of(pin.name) not in gone:
            pip += (pin._replace(spec=text) for text in changed([pin.spec]))
    rest = given._replace(
        conda=tuple(one._replace(text=t) for one in given.conda for t in changed([one.text])),
        pip=tuple(changed(given.pip)),
        constraints=tuple(changed(given.constraints)),
        python=ANY if any(pin.name == "python" for pin in changes) else given.python,
    )
    return solved._replace(recipe=solved.recipe._replace(pip=tuple(pip))), rest


def _enough(conflict: Conflict, attempt: Callable[[Changes], object]) -> Changes:
    """Free the versions of what each conflict names. Where none has a version, remove it."""
    changes: Changes = {}
    for _ in range(MAX_CONFLICTS):
        originals = {_unpinned(pin.spec): pin for pin in changes}
        named = [originals.get(pin.spec, pin) for pin in _users(conflict)]
        pinned = [pin for pin in named if _has_version(pin) and pin not in changes]
        if not named:
            break
        changes |= dict.fromkeys(pinned or named, Change.UNPIN if pinned else Change.REMOVE)
        try:
            attempt(changes)
            return changes
        except Conflict as another:
            conflict = another
    return {}


def _users(conflict: Conflict) -> list[Pin]:
    return [pin for pin in conflict.involved if pin.role == "user"]


def _has_version(pin: Pin) -> bool:
    return _unpinned(pin.spec) != pin.spec


def _unpinned(text: str) -> str:
    """A requirement's or a match spec's name, with its channel or its extras."""
    found = re.match(r"(\S+::)?[\w.-]+(\[[\w\s,.-]*\])?", text)
    return found[0] if found else text
