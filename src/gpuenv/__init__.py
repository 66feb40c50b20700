"""From a GPU and a driver to a framework, CUDA, cuDNN and NCCL that work together.

The names in `__all__` are the whole public API. They are imported on first use, because conda
imports this package at the start of every command.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpuenv.api import check, diagnose, solve
    from gpuenv.errors import GpuenvError, InputError, OutsideError
    from gpuenv.model.report import Report
    from gpuenv.version import __version__

__all__ = [
    "GpuenvError",
    "InputError",
    "OutsideError",
    "Report",
    "__version__",
    "check",
    "diagnose",
    "solve",
]

_HOMES = {"Report": "model.report", "__version__": "version"}
_HOMES |= dict.fromkeys(("check", "diagnose", "solve"), "api")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'gpuenv' has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"gpuenv.{_HOMES.get(name, 'errors')}"), name)
