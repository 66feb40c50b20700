"""What one of a repository's scripts needs, where the others do not."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from gpuenv.index.extensions import extension_in
from gpuenv.index.load import Index
from gpuenv.index.records import Framework
from gpuenv.model.issue import Issue, Reason
from gpuenv.model.use import Need, Use
from gpuenv.repository import frameworks
from gpuenv.repository.code import Code, Mention
from gpuenv.rules.observations import observed


class SureImport(NamedTuple):
    """An import that a main script must come to, and the packages that can supply it."""

    packages: Sequence[str]
    use: Use


def on_other_frameworks(
    code: Code, computing: Sequence[Framework], index: Index
) -> Iterator[Issue]:
    """Yield an issue for each framework that gets no GPU, though a main script computes with it.

    That is so where a repository has the same program once for each framework.
    """
    names = {framework.name for framework in computing}
    for script, files in code.reached_by.items():
        its_own = [mention for mention in code.mentions if mention.file in files]
        weights = frameworks.weights(its_own, index)
        if weights and names.isdisjoint(weights):
            framework = index.frameworks[weights.most_common(1)[0][0]]
            names.add(framework.name)
            yield observed(Reason.SCRIPT_ON_OTHER_FRAMEWORK, script=script, framework=framework)


def unmet_by_example(code: Code, present: Collection[str], index: Index) -> Iterator[Issue]:
    """Yield an issue if a library's first script in the instructions lacks an extension to start.

    Such a script adds no package, but it is what a new user runs, since a library cannot be run.
    A plain package may well come with the others, which an extension does not.
    """
    if not all(file.stem == "__init__" for file in code.entry_points):
        return
    lacking = []
    for mention in code.mentions:
        place = mention.name.place
        is_at_start = mention.name.is_import and not (place.in_function or place.in_branch)
        is_known = mention.file == code.first_shown and extension_in(mention.packages[0], index)
        if is_at_start and is_known and not any(name in present for name in mention.packages):
            lacking.append(mention.packages[0])
    if packages := list(dict.fromkeys(lacking)):
        yield observed(Reason.EXAMPLE_UNMET, script=code.first_shown, packages=packages)


def sure_imports(mentions: Iterable[Mention], code: Code, *, all_run: bool) -> list[SureImport]:
    """Return the first import of each package that one of the main scripts must come to.

    With `all_run`, the user will run each of those scripts, so none is avoidable.
    """
    by_package: dict[str, list[Mention]] = {}
    for mention in sorted(mentions, key=lambda mention: mention.need):
        if mention.name.is_import and mention.is_needed and mention.need <= Need.IN_PROGRAM:
            by_package.setdefault(mention.packages[0], []).append(mention)
    found = []
    for first, *others in by_package.values():
        files = {first.file, *(mention.file for mention in others)}
        is_avoidable = not all_run and _one_does_without(files, code)
        found.append(SureImport(first.packages, first.use._replace(is_avoidable=is_avoidable)))
    return found


def with_avoidable(uses: Iterable[Use], code: Code, present: Collection[str]) -> Iterator[Use]:
    """Yield the uses, each marked if one of the main scripts can do without it.

    The user will run one of those, and gpuenv does not know which. Without a package that is not
    `present`, every use of its module fails, whatever the name.
    """
    users: dict[str, set[PurePosixPath]] = {}  # by module, or by the name in it
    for mention in code.mentions:
        if mention.need <= Need.IN_PROGRAM:
            is_present = any(name in present for name in mention.packages)
            key = mention.name.dotted if is_present else mention.top
            users.setdefault(key, set()).add(mention.file)
    for use in uses:
        files = users.get(use.dotted) or users.get(use.top)
        yield use._replace(is_avoidable=bool(files and _one_does_without(files, code)))


def _one_does_without(files: set[PurePosixPath], code: Code) -> bool:
    """Return whether one of the main scripts reaches none of these files."""
    return any(map(files.isdisjoint, code.reached_by.values()))
