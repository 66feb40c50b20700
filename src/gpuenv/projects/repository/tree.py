"""Which files a repository has, apart from its data and its environments."""

import os
import re
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from gpuenv.errors import InputError
from gpuenv.files import reason

MAX_NAMES = 200_000  # files and folders in all
MAX_NAMES_IN_FOLDER = 5_000  # a folder with more holds data
MAX_DEPTH = 12

_SKIPPED = re.compile(
    r"\..*|__pycache__|__MACOSX|node_modules|(site|dist)-packages|.*\.(egg|dist)-info|wandb|mlruns"
)
_BUILT = ("build", "dist")  # at the top, these hold copies of the code
_OF_AN_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}
_ASIDE = re.compile(
    r"(.*[_-])?(tests?|testing|docs?|examples?|demos?|benchmarks?|tutorials?|samples?)([_-].*)?"
    r"|dev|deploy(ment)?|third[_-]?party|3rd[_-]?party|vendor|externals?|contrib|legacy|ci",
    re.IGNORECASE,
)
_ASIDE_FILE = re.compile(r"(setup|conftest|noxfile|.*_test)\.py")


@dataclass
class Tree:
    folder: Path
    files: list[PurePosixPath] = field(default_factory=list)  # relative, the shallowest first
    is_whole: bool = True  # False where a limit ended the search

    def ending(self, *suffixes: str) -> list[PurePosixPath]:
        return [file for file in self.files if file.name.endswith(suffixes)]


def walk(folder: Path) -> Tree:
    """A link is followed only to a file inside the folder."""
    tree = Tree(folder)
    waiting = deque([PurePosixPath()])
    seen = 0
    while waiting and seen < MAX_NAMES:
        inner = waiting.popleft()
        items = _listing(folder, inner)
        seen += len(items)
        if inner.parts and any(item.name in _OF_AN_ENVIRONMENT for item in items):
            continue
        if inner.parts and len(items) > MAX_NAMES_IN_FOLDER:
            continue
        for item in items:
            if item.is_dir(follow_symlinks=False):
                is_built = not inner.parts and item.name in _BUILT
                if len(inner.parts) < MAX_DEPTH and not (is_built or _SKIPPED.fullmatch(item.name)):
                    waiting.append(inner / item.name)
            elif _is_own_file(item, folder):
                tree.files.append(inner / item.name)
    tree.is_whole = not waiting
    return tree


def is_aside(file: PurePosixPath) -> bool:
    """Whether it is among the tests, examples and the like, which the program runs without."""
    in_such_folder = any(_ASIDE.fullmatch(part) for part in file.parts[:-1])
    return in_such_folder or bool(_ASIDE_FILE.fullmatch(file.name))


def _listing(folder: Path, inner: PurePosixPath) -> list[os.DirEntry[str]]:
    most = MAX_NAMES_IN_FOLDER if inner.parts else MAX_NAMES
    try:
        with os.scandir(folder / inner) as found:
            items = [item for _, item in zip(range(most + 1), found, strict=False)]
    except OSError as error:
        if not inner.parts:
            raise InputError(f"cannot read {folder}: {reason(error)}") from error
        return []
    return sorted(items, key=lambda item: item.name)


def _is_own_file(item: os.DirEntry[str], folder: Path) -> bool:
    if item.name.startswith("._"):  # what macOS leaves in an archive
        return False
    if not item.is_symlink():
        return item.is_file(follow_symlinks=False)
    target = Path(os.path.realpath(item.path))
    return target.is_relative_to(os.path.realpath(folder)) and target.is_file()
