"""Printing how an update changed an environment's packages."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gpuenv.cli.render import show, show_issues
from gpuenv.cli.terminal import say
from gpuenv.model.issue import NOTE, Reason

if TYPE_CHECKING:
    from gpuenv.formats.lock import Lock
    from gpuenv.installing.job import InstallJob, InstallOutcome

_NOTES_ON_CHANGES = ("held-back", "mended", "relax")

Releases = Iterable[tuple[str, str]]  # the name and the version of each package


def show_update(job: "InstallJob", outcome: "InstallOutcome") -> None:
    """Print what `add`, `remove` or `run` did: a new environment's verdict, or else the changes."""
    from gpuenv.installing.job import InstallEnding
    from gpuenv.rules.locks import SETTLED_BY_IMPORTING

    assert outcome.lock
    of_locking = outcome.of_locking.issues if outcome.of_locking else ()
    if outcome.examination:  # its verdict has those of these that still hold
        of_locking = tuple(each for each in of_locking if each.code not in SETTLED_BY_IMPORTING)
    issues = []
    for issue in (*of_locking, *outcome.verdict.issues):
        is_news = issue.code in _NOTES_ON_CHANGES or issue.reason is Reason.LATER_CHOICE
        has_left = issue.reason is Reason.LEFT_THE_REQUEST and not job.is_small_change
        if issue.severity != NOTE or is_news or has_left:
            issues.append(issue)
    if job.saved and outcome.ending is InstallEnding.LOCKED:
        say(f"Updated {job.saved.path}, which is for another platform, and no environment:")
        for line in lock_changes(job.saved.previous, outcome.lock):
            say(line)
        show_issues(issues)
    elif outcome.before:
        show_changes(job.prefix, outcome.before)
        show_issues(issues)
    else:
        show(replace(outcome.verdict, issues=tuple(issues)), as_json=False)
        kept = f" Its lock is {job.saved.path}." if job.saved else ""
        say(f"\nMade {job.prefix}.{kept}", hanging=2)


def lock_changes(previous: "Lock | None", lock: "Lock") -> list[str]:
    """Return a line for each package that differs between two locks; none without `previous`."""
    if not previous:
        return []
    old, new = ([(p.name, p.version) for p in each.files] for each in (previous, lock))
    return list(change_lines(old, new))


def show_changes(prefix: Path, before: Releases) -> None:
    """Print each package that has come, gone or moved since an environment held `before`."""
    from gpuenv.environment.holdings import records_in, releases_in

    lines = list(change_lines(before, releases_in(records_in(prefix))))
    say(f"Updated {prefix}:" if lines else f"{prefix} has the same versions as before.", hanging=2)
    for line in lines:
        say(line)


def change_lines(before: Releases, after: Releases) -> Iterator[str]:
    """Yield "+ name 1.0", "- name 1.0" or "~ name 1.0 → 2.0" for each package that differs."""
    old, new = set(before), set(after)
    gone, come = dict(sorted(old - new)), dict(sorted(new - old))
    for name in sorted(gone.keys() | come.keys()):
        if name not in gone:
            yield f"  + {name} {come[name]}".rstrip()
        elif name not in come:
            yield f"  - {name} {gone[name]}".rstrip()
        else:
            yield f"  ~ {name} {gone[name]} → {come[name]}"
