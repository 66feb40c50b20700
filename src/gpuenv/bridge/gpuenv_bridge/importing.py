"""The hook on imports. It runs at every start of Python, so it loads the rest only when needed.

Python keeps one module for each name, but a program and its libraries may need different
TensorFlows. Only `__import__` is told who imports, so that is what is replaced.
"""

import _imp
import builtins
import importlib
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any, Optional, Set

real_import = builtins.__import__
real_import_module = importlib.import_module

_FOR_ALL = ("collections", "fractions", "numpy", "time")  # libraries get some of their old names

_watched: "Set[str]" = set()
restores_behaviour = False  # whether torch and NumPy are to accept what they once did


def watch(mode: str) -> None:
    """Replace `__import__` and `importlib.import_module`. A second call changes nothing."""
    global restores_behaviour
    restores_behaviour = mode != "aliases"
    _watched.update(_FOR_ALL, ("h5py", "scipy", "skimage", "sklearn", "torch", "torchvision"))
    if mode == "tensorflow1":
        _watched.add("tensorflow")
    builtins.__import__ = as_import_machinery(_import)
    importlib.import_module = as_import_machinery(_import_module)


def as_import_machinery(function: "Any") -> "Any":
    """Return a function, marked so that tracebacks and warnings pass over it as over importlib.

    Otherwise every failed import in this environment would seem to be the bridge's fault.
    """
    _imp._fix_co_filename(function.__code__, "<frozen importlib._bootstrap>")  # type: ignore[attr-defined]
    return function


def _import(
    name: str, globals: "Any" = None, locals: "Any" = None, fromlist: "Any" = (), level: int = 0
) -> "ModuleType":
    """Do what an import statement does, with the old names if old code runs it."""
    if level == 0 and name.partition(".")[0] in _watched:
        from . import callers

        importer = globals or sys._getframe(1).f_globals
        if callers.is_old_code(importer):
            from . import old_imports

            return old_imports.run_statement(name, fromlist)
        if name in _FOR_ALL and callers.is_library(importer):
            from . import patches

            patches.patch(name)
    return real_import(name, globals, locals, fromlist, level)


def _import_module(name: str, package: "Optional[str]" = None) -> "ModuleType":
    """Do what `importlib.import_module` does, with the old names if old code calls it."""
    if name.partition(".")[0] in _watched:
        from . import callers

        if callers.is_old_code(sys._getframe(1).f_globals):
            from . import old_imports

            return old_imports.find_module(name)
    return real_import_module(name, package)
