"""Sentences about locks: what did not resolve, what was done instead, and what has changed."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from gpuenv.model.issue import Issue, Reason
from gpuenv.model.recipe import Pin
from gpuenv.model.stack import Stack
from gpuenv.reporting.wording import Sentences
from gpuenv.text import listed, listed_briefly

if TYPE_CHECKING:
    from gpuenv.locking.relaxing import Relaxation
    from gpuenv.tools.conflict import Conflict

_VERBS = {"UNPIN": "drop the version of", "REMOVE": "remove"}


def _conflict(issue: Issue) -> str:
    """Return which packages collide with which pins of the stack, and the resolver's reasoning."""
    from gpuenv.locking.builds import MissingWheel

    conflict: Conflict = issue.facts["conflict"]
    stack: Stack = issue.facts["stack"]
    if isinstance(conflict, MissingWheel):
        return str(conflict)
    users = [pin.spec for pin in conflict.involved if pin.role == "user"]
    ours = [pin for pin in conflict.involved if pin.role not in ("user", "python")]
    if users:
        sentences = [f"{listed(users[:5])} cannot be installed with {stack}."]
    else:
        sentences = [f"The {conflict.side} packages of {stack} cannot be resolved."]
    for pin in ours[:3]:
        if pin.role != "framework" or _is_ban(pin):
            what = f"cannot have {pin.name}" if _is_ban(pin) else f"needs {pin.spec}"
            sentences.append(f"The environment {what}: {pin.why.rstrip('.')}.")
    sentences.append(f"{conflict.resolver} says: {conflict.gist(pin.name for pin in ours)}")
    return " ".join(sentences)


def _is_ban(pin: Pin) -> bool:
    """Return whether a pin allows no version, which tells a resolver to avoid the package."""
    return pin.spec.endswith(("<0", "<0.0a0"))


def _later_choice(issue: Issue) -> str:
    """Return why the lock is not for the solver's first stack."""
    return f"The first choice of versions did not resolve. {_conflict(issue)}"


def _last_stack_tried(issue: Issue) -> str:
    """Return how many stacks were tried, and why the last one failed."""
    return (
        f"gpuenv tried {issue.facts['count']} sets of versions, and this was the last."
        f" {_conflict(issue)}"
    )


def _wheels_replace_conda(issue: Issue) -> str:
    """Return why conda's own build of the framework could not stay."""
    return f"Wheels replace conda's own build. {_conflict(issue)}"


def _era_applied(issue: Issue) -> str:
    """Return the day of the unpinned packages, and which had to be later."""
    text = f"Unpinned packages are those of {issue.facts['era']} (see --as-of)."
    if issue.facts["later"]:
        text += f" These had to be later: {listed_briefly(issue.facts['later'])}."
    return text


def _not_locked(issue: Issue) -> str:
    """Return the packages that are built at installation, and so have no hash in the lock."""
    names = issue.facts["names"]
    pronoun = "it" if len(names) == 1 else "them"
    return (
        f"Not locked: {listed(names)}. `gpuenv install` builds {pronoun} last, without build"
        " isolation."
    )


def _steps(changes: "Mapping[Pin, Relaxation]", places: Mapping[str, str]) -> Iterable[str]:
    """Yield each change in the imperative, with its line if known: "remove six (r.txt:3)"."""
    for pin, change in changes.items():
        step = f"{_VERBS[change.name]} {pin.spec}"
        yield f"{step} ({places[pin.name]})" if places.get(pin.name) else step


def _relaxing_helps(issue: Issue) -> str:
    """Return the changes to the user's lines with which the packages resolve."""
    steps = listed(_steps(issue.facts["changes"], issue.facts["places"]))
    return f"gpuenv found that the packages resolve if you {steps}."


def _relaxing_ended(issue: Issue) -> str:
    """Return that the search for lines to relax ran out of time, and how far it had come."""
    tried = issue.facts["tried"]
    text = (
        f"The search for pins to loosen ran out of time after {issue.facts['seconds']} seconds"
        f" (attempts: {len(tried)})."
    )
    if issue.facts["is_found"]:
        return f"{text} Fewer changes may be enough."
    return f"{text} It was not enough to {listed_briefly(_steps(tried[-1], {}), 12)}."


def _relaxed(issue: Issue) -> str:
    """Return which of a repository's pins were changed or left out, and the conflict behind it."""
    done = []
    for pin, version in issue.facts["versions"].items():
        if not version:
            done.append(f"{pin.spec} was left out")
        elif pin.spec.endswith(f"={version}"):  # as when a wheel takes the place of conda's build
            done.append(f"{pin.spec} was unpinned")
        else:
            done.append(f"{pin.spec} became {version}")
    return f"To resolve a conflict, {listed(done)}. {_conflict(issue)}"


def _nearest_releases(issue: Issue) -> str:
    """Return the pins that have no usable file, each with the release that replaces it."""
    moves = []
    for move in issue.facts["replacements"]:
        why = f"no wheel for Python {move.python}" if move.python else "not on the index"
        moves.append(f"{move.old} → {move.new} ({why})")
    return f"Replaced by the nearest release: {'; '.join(moves)}."


_LEFT_OUT = "Left out, because of --no-vendor-indexes: {names}."

SENTENCES: Sentences = {
    Reason.UNRESOLVABLE: _conflict,
    Reason.LATER_CHOICE: _later_choice,
    Reason.LAST_STACK_TRIED: _last_stack_tried,
    Reason.WHEELS_REPLACE_CONDA: _wheels_replace_conda,
    Reason.ERA_APPLIED: _era_applied,
    Reason.UNDATED: "Your package index gives no upload dates for {names}, so the newest releases"
    " that fit were taken, and not those of {era}.",
    Reason.NOT_LOCKED: _not_locked,
    Reason.DEPENDENCIES_UNREAD: "The dependencies of {names} could not be read in full without"
    " running its code. Those that the lock lacks are resolved at installation.",
    Reason.DEPENDENCIES_INCOMPLETE: "Only a build would tell all that {names} needs, and `lock`"
    " runs no package's code. If an import fails, add what is missing with --with.",
    Reason.CPU_TWIN_LEFT_OUT: "A package requires {name}, which would overwrite the GPU build. It"
    " is left out, since the GPU build does the same, though `pip check` will complain.",
    Reason.BUILT_FROM_SOURCE: "Built from source when installed, since no wheel fits: {names}.",
    Reason.FRAMEWORK_BROUGHT: "A package brings {package.name} {package.version}, which may not"
    " suit the GPU. Add --framework {framework.short} to have it solved too.",
    Reason.COMPANION_FROM_PIP: "pip brings {package.name} {package.version}, which is not compiled"
    " for conda's {framework.companion_of}. List {package.name} among the file's conda packages.",
    Reason.PYTHON_FOR_WHEELS: "Python {python} was taken, because it has more wheels.",
    Reason.GLIBC_ASSUMED: "Locked for glibc {glibc}; if the machine has another, give --glibc.",
    Reason.RELAXING_HELPS: _relaxing_helps,
    Reason.STACK_SEARCH_ENDED: "The search for other versions ran out of time after {seconds}"
    " seconds, with {count} tried. Another may fit: name it with --framework.",
    Reason.RELAXING_ENDED: _relaxing_ended,
    Reason.NEAREST_RELEASES: _nearest_releases,
    Reason.PINS_RELAXED: _relaxed,
    Reason.GUESSES_RELAXED: _relaxed,
    Reason.INDEXES_LEFT_OUT: _LEFT_OUT,
    Reason.PACKAGES_LEFT_OUT: _LEFT_OUT,
    Reason.NVCC_LEFT_OUT: "{spec} fetches nvcc from NVIDIA, so --no-vendor-indexes leaves it out."
    " To compile CUDA code, put that nvcc on PATH.",
    Reason.NO_LOCK: "There is no {path}.",
    Reason.FLAG_ADDED: "The lock was made without {flag}.",
    Reason.FLAG_REMOVED: "The lock was made with {flag}.",
    Reason.LEFT_THE_REQUEST: "The lock no longer asks for {requirements}. To add a package and"
    " keep the others, use `gpuenv add`.",
    Reason.PROJECT_CHANGED: "{name} has changed.",
    Reason.LOCK_PLATFORM: "The lock is for {platform}, and the machine is"
    " {machine.conda_platform}. Lock again for this machine, or describe the other with --os and"
    " --arch.",
    Reason.LOCK_FROM_VENDOR: "The lock needs {names} from outside PyPI and conda-forge, which"
    " --no-vendor-indexes rules out. Lock again with that flag.",
    Reason.LOCK_FRAMEWORK_UNKNOWN: "This gpuenv does not know the lock's framework, and cannot"
    " tell whether it suits the GPU.",
    Reason.RECORDED: "{message}",
    Reason.RECORDED_DOUBT: "{message}",
}
