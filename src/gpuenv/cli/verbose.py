"""--verbose: a debug log on standard error."""

import functools
import inspect
import logging
from collections.abc import Callable
from typing import Annotated, Any

from typer import Context, Option

from gpuenv.text import one_line, without_credentials

log = logging.getLogger("gpuenv")


class _Harmless(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return one_line(without_credentials(f"debug: {record.name}: {record.getMessage()}"))


def _start(context: Context, asked: bool) -> None:
    """The log ends with the command, which may be one of many in this process."""
    if not asked or log.handlers:
        return
    handler = logging.StreamHandler()
    handler.setFormatter(_Harmless())
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    context.call_on_close(lambda: log.removeHandler(handler))
    context.call_on_close(lambda: log.setLevel(logging.NOTSET))


VerboseFlag = Annotated[
    bool,
    Option("--verbose", callback=_start, help="Log what is read and run, and why each build went."),
]


def with_verbose(function: Callable[..., None]) -> Callable[..., None]:
    """Show typer the flag as one more parameter of a command."""

    @functools.wraps(function)
    def command(verbose: bool, **values: Any) -> None:
        function(**values)

    own = inspect.signature(function).parameters.values()
    flag = inspect.Parameter("verbose", inspect.Parameter.KEYWORD_ONLY, default=False)
    parameters = [*own, flag.replace(annotation=VerboseFlag)]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
