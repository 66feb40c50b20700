"""The commands that mend a root cause."""

from gpuenv.checking.check import check_manifest
from gpuenv.index.load import Index
from gpuenv.model.inventory import Inventory
from gpuenv.model.manifest import Manifest
from gpuenv.model.report import Alternative, Report
from gpuenv.reporting.alternatives import alternatives
from gpuenv.rules.case import Case


def ways_out(report: Report, manifest: Manifest, index: Index) -> tuple[Alternative, ...]:
    """The first is often the same release in an environment of its own."""
    if report.status != "fails" or not manifest.frameworks:
        return ()
    code = report.findings[0].code
    # Without the fact that is at fault, the solver would offer the failing stack again.
    no_gpu = code.startswith("arch-") and not any(gpu.cc for gpu in report.machine.gpus)
    no_driver = code == "driver-too-old" and not report.ceiling
    if no_gpu or no_driver or code in ("not-environment", "driver-broken"):
        return ()
    # What the rules hold to be a risk has happened here, so a way out must be free of it.
    happened = code == "known-bad"
    manifest = manifest._replace(strict=manifest.strict or happened)
    present = check_manifest(manifest._replace(file=None), report.machine, index).solution
    ways = alternatives(Case(manifest, report.machine, index, Inventory()), present)
    return tuple(way for way in ways if way.status == "ok" or not happened)
