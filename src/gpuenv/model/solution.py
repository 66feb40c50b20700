"""A stack in the index's terms: the one that the solver chose, or that somebody has."""

from typing import NamedTuple

from gpuenv.index.records import Build, Library


class Solution(NamedTuple):
    builds: tuple[Build, ...]  # each framework, followed by its companions
    python: str | None
    shared: tuple[Library, ...] = ()  # the libraries that no build brings along

    def build_of(self, framework: str | None) -> Build | None:
        return next((build for build in self.builds if build.framework == framework), None)

    def library(self, name: str) -> Library | None:
        return next((library for library in self.shared if library.name == name), None)
