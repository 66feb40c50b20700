"""gpuenv suggest"""

from typer import Exit

from gpuenv import answers
from gpuenv.cli.flags import JsonFlag, MachineFlags, RequestFlags, takes_flags
from gpuenv.cli.render import EXIT_CODES, show
from gpuenv.cli.solve import FormatFlag
from gpuenv.cli.terminal import say
from gpuenv.formats.registry import format_to_write


@takes_flags
def command(
    wanted: RequestFlags, where: MachineFlags, kind: FormatFlag = None, as_json: JsonFlag = False
) -> None:
    """List the smallest changes that make a request work.

    \b
      gpuenv suggest -f tf==1.12 --gpu "RTX 3090" --driver 470
    """
    asked = wanted.question(where.load(), format_to_write(kind).name)
    report = answers.with_ways_out(asked, answers.solve(asked), improve=True)
    show(report, as_json, most=None)
    if report.status in ("ok", "risky") and not as_json:
        say("\nThe request already works as it is: `gpuenv solve` writes its file.")
    raise Exit(0 if report.alternatives else EXIT_CODES[report.status])
