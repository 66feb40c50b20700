"""What compiles CUDA extensions for a build."""

from collections.abc import Iterator

from gpuenv.index.records import Build
from gpuenv.model.issue import NOTE, WARNING, Issue, Reason, issue
from gpuenv.numbers import num
from gpuenv.rules.case import Case
from gpuenv.rules.kernels import is_jetson


def compiler_specs(build: Build, case: Case) -> tuple[str, ...]:
    """conda's packages for an nvcc of the build's CUDA. Off Linux, only the split ones exist."""
    toolkit = case.index.toolkits.get(build.cuda)
    if not toolkit or case.manifest.installer != "conda":
        return ()
    split = "cuda-nvcc" in toolkit.compiler
    return toolkit.compiler if split or case.machine.conda_platform == "linux-64" else ()


def check_compiler(build: Build, case: Case) -> Iterator[Issue]:
    specs = compiler_specs(build, case)
    if not specs:
        by_pip = case.manifest.installer == "pip"
        severity = NOTE if by_pip else WARNING
        yield issue("missing-library", severity, Reason.NO_NVCC, subject=build, by_pip=by_pip)
    elif "cuda-nvcc" not in specs:
        yield issue("assumed", NOTE, Reason.NVCC_DOWNLOAD, subject=build, spec=specs[0])


def compile_targets(build: Build, case: Case) -> list[str]:
    """For each GPU its own architecture, or the nearest that nvcc knows, with PTX."""
    toolkit = case.index.toolkits.get(build.cuda)
    if not case.gpus:
        return [target for target in build.sass if target[-1].isdigit()]
    known = toolkit.targets if toolkit else tuple(case.gpus)
    targets = {cc: cc for cc in case.gpus if cc in known}
    for cc in case.gpus.keys() - set(known):
        desktop = [target for target in known if not is_jetson(target, case.index)]
        below = [target for target in desktop if num(target) < num(cc)]
        targets.update({target: f"{target}+PTX" for target in below[-1:]})
    return [targets[cc] for cc in sorted(targets, key=num)]
