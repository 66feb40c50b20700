"""The user's pins against what the solved frameworks require and the caps that they need."""

from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from gpuenv.model.requirement import Requirement, are_disjoint, parse
from gpuenv.rules.packages import required_by
from gpuenv.rules.verdict import Verdict


class Bound(NamedTuple):
    """A requirement that holds for a package wherever the stack is installed."""

    requirement: Requirement
    why: str


class Bounds(dict[str, list[Bound]]):
    """By package: the recipe's caps first, then the frameworks' own requirements."""

    def __init__(self, solved: Verdict) -> None:
        assert solved.recipe and solved.solution
        found = [Bound(parse(p.spec), p.why) for p in solved.recipe.pip if p.role == "remedy"]
        for build in solved.solution.builds:
            required = required_by(build, solved.recipe.python)
            found += (Bound(requirement, f"{build} requires it.") for requirement in required)
        for bound in found:
            if bound.requirement.specifier:
                self.setdefault(bound.requirement.name, []).append(bound)

    def broken_by(self, name: str, versions: SpecifierSet) -> Bound | None:
        """The bound that no version in a pin's range can meet, given the bounds before it."""
        for bound in self.get(name, ()):
            if are_disjoint(versions, bound.requirement.specifier):
                return bound
            versions &= bound.requirement.specifier
        return None
