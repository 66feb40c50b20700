"""Where a framework's vendor publishes, worked out from the records that name those places."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gpuenv.index.load import Index
from gpuenv.index.records import Build
from gpuenv.numbers import num

_CUDA_FOLDER = re.compile(r"(.+/)cu\d+(/?)")


class Shelf(NamedTuple):
    """One package index, or one page of links."""

    address: str
    cuda: str = ""  # if it holds the builds of one CUDA alone
    is_page: bool = False


PYPI = Shelf("")


class Vendor:
    """The shelves that hold one framework's builds, and its companions'."""

    def __init__(self, builds: Sequence[Build], index: Index) -> None:
        """`builds` are the framework's, newest release first."""
        self._builds, self._toolkits = builds, index.toolkits
        folders = (_CUDA_FOLDER.fullmatch(build.index_url or "") for build in builds)
        # The newest says how the vendor names its folders today.
        self._folders = next(filter(None, folders), None)

    def shelf_of(self, build: Build) -> Shelf | None:
        if build.index_url:
            has_one_cuda = _CUDA_FOLDER.fullmatch(build.index_url)
            return Shelf(build.index_url, build.cuda if has_one_cuda else "")
        if build.url:
            return Shelf(build.url.rpartition("/")[0], build.cuda)
        if not build.find_links:
            return PYPI if build.on_pypi else None
        folder = build.find_links.rpartition("/")[0]
        if self._folders and self._folders[1] == folder + "/":
            # Such a page only gathers the files of the folders beside it.
            return self._folder_for(build.cuda) if build.cuda else Shelf(folder)
        return Shelf(build.find_links, is_page=True)

    def shelves(self, builds: Sequence[Build]) -> list[Shelf]:
        """Those that hold these builds, then those that a later CUDA would have."""
        known = [shelf for shelf in map(self.shelf_of, builds) if shelf]
        if self._folders:
            newest = self._builds[0].release
            in_use = min(num(build.cuda) for build in self._builds if build.release == newest)
            known += (self._folder_for(cuda) for cuda in self._toolkits if num(cuda) >= in_use)
        return list(dict.fromkeys(known))

    def _folder_for(self, cuda: str) -> Shelf:
        assert self._folders
        start, end = self._folders.groups()
        return Shelf(f"{start}cu{cuda.replace('.', '')}{end}", cuda)
