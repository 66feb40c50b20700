"""Lets old code run on later releases of TensorFlow, torch, torchvision, NumPy, SciPy and Python.

A .pth file calls `start` whenever this environment's Python starts. Only the user's own code, and
libraries that are as old, see the old names. Set GPUENV_BRIDGE=off to run without them.

The files in data/ list every name and its successor. This package must run on Python 3.6.
"""

import os
import sys

__version__ = "1.2"


def start(mode: str) -> None:
    """Watch the imports of old code. The mode is "aliases", "torch1" or "tensorflow1"."""
    if os.environ.get("GPUENV_BRIDGE") == "off":
        return
    from . import importing

    if mode == "tensorflow1":
        # From 2.16, TensorFlow reads this as it is imported, which a library may do first.
        os.environ["TF_USE_LEGACY_KERAS"] = "1"
    if mode != "aliases" and sys.version_info >= (3, 7):
        from . import async_keyword

        async_keyword.allow()
    importing.watch(mode)
