"""Short cuts to the inner layers: a Report without its ways out, and a shipped file's rows."""

from gpuenv.index.store import SHIPPED, read_file
from gpuenv.reporting.reports import report_of
from gpuenv.solver import solve as solver


def solve(manifest, machine, index):
    return report_of(solver.solve(manifest, machine, index))


def rows_of(name):
    """Those of one shipped file, such as "curated/gpus"."""
    return read_file(SHIPPED / f"{name}.jsonl")[1]
