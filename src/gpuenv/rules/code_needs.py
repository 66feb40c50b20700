"""What it means that a repository's program imports something which its environment will lack."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from gpuenv.model.issue import ERROR, WARNING, Issue, Reason, errors_in, issue
from gpuenv.model.use import Use
from gpuenv.rules.verdict import DOUBTS

# The codes of what is foreseen here. Trying the imports in the environment settles the first two.
UNMET_IMPORT = "unmet-import"
LEFT_OUT = "left-out"
NOT_INSTALLED = "not-installed"  # no trial settles this, since none runs the repository's code

_WHATEVER_THE_STACK = (Reason.PYTHON_2, Reason.NEEDS_ITSELF, Reason.MODULE_UNKNOWN)


def needs_itself(evidence: Mapping[str, Any], *, stops: bool, is_declined: bool) -> Issue:
    """Return the issue for a repository whose own package is needed, and is not to be installed.

    It is an error if that surely `stops` the program, unless the user has declined to install it.
    They may have put it on Python's path themselves.
    """
    if is_declined:
        return issue(NOT_INSTALLED, WARNING, Reason.ITSELF_DECLINED, **evidence)
    return issue("repository", ERROR if stops else WARNING, Reason.NEEDS_ITSELF, **evidence)


def can_path_meet(evidence: Mapping[str, Any]) -> bool:
    """Return whether PYTHONPATH can meet a repository's need to be installed.

    It cannot if the package asks for its version, which only an installation records.
    """
    return "asker" not in evidence


def is_refused_for_path(issues: Iterable[Issue]) -> bool:
    """Return whether a repository fails only in that Python will not find its own package."""
    errors = (error for error in errors_in(issues) if error.reason is Reason.NEEDS_ITSELF)
    return any(can_path_meet(error.facts) for error in errors)


def check_unbuilt(issues: Iterable[Issue], essential: Collection[str]) -> Iterator[Issue]:
    """Yield the issues, with a failed build as an error if its requirement is `essential`."""
    for found in issues:
        stops = found.reason is Reason.BUILD_FAILED and found.facts["requirement"] in essential
        yield found._replace(severity=ERROR) if stops else found


def is_refused_for_itself(issues: Iterable[Issue]) -> bool:
    """Return whether a repository fails because its own package is not to be installed."""
    return any(error.reason is Reason.NEEDS_ITSELF for error in errors_in(issues))


def check_unknown_modules(imports: Iterable[Use]) -> Iterator[Issue]:
    """Yield issues for the sure imports that no package is known to provide.

    A dependency's dependency may still have such a module, so the status is `unknown`. It is only
    `risky` if another of the main scripts does without it.
    """
    by_reason: dict[Reason, list[Use]] = {}
    for use in imports:
        reason = Reason.SCRIPTS_MODULE_UNKNOWN if use.is_avoidable else Reason.MODULE_UNKNOWN
        by_reason.setdefault(reason, []).append(use)
    for reason, uses in by_reason.items():
        code = UNMET_IMPORT if reason is Reason.MODULE_UNKNOWN else "repository"
        yield issue(code, WARNING, reason, imports=uses)


def check_declined(needed: Mapping[str, Use], without: Collection[str]) -> Iterator[Issue]:
    """Yield a warning if --without names packages that the program cannot start without.

    It is no error, since the usual reason to name one is to install it in some other way.
    """
    if packages := {name: needed[name] for name in without if name in needed}:
        yield issue(LEFT_OUT, WARNING, Reason.NEEDED_DECLINED, packages=packages)


def check_dropped(
    needed: Mapping[str, Use], of_locking: Iterable[Issue], locked: Collection[str]
) -> Iterator[Issue]:
    """Yield a doubt if a lock had to do without packages that the program cannot start without.

    The lock is the best that can be had, so it is still written, and the user may complete it.
    """
    dropped: list[str] = []
    for found in of_locking:
        if found.reason is Reason.PACKAGES_LEFT_OUT:
            dropped += found.facts["packages"]
        elif found.reason in (Reason.PINS_RELAXED, Reason.GUESSES_RELAXED):
            dropped += (pin.name for pin, kept in found.facts["versions"].items() if not kept)
    packages = {name: needed[name] for name in dropped if name in needed and name not in locked}
    if packages:
        yield issue(UNMET_IMPORT, WARNING, Reason.NEEDED_DROPPED, packages=packages)


def could_another_stack_help(issues: Collection[Issue]) -> bool:
    """Return whether a status may be the stack's doing, and not that of the code alone."""
    in_the_way = errors_in(issues) or [found for found in issues if found.reason in DOUBTS]
    return not in_the_way or any(found.reason not in _WHATEVER_THE_STACK for found in in_the_way)
