"""A manifest and a machine as the flags that give them again, on any machine."""

from gpuenv.machine.gpus import identify
from gpuenv.model.machine import ForwardCompatible, Machine
from gpuenv.model.manifest import Manifest


def to_args(manifest: Manifest, machine: Machine, *, counted: bool = True) -> list[str]:
    """Without `counted`, two GPUs of a kind are two flags, as locks record them."""
    args = []
    for framework in manifest.frameworks:
        args += ["--framework", framework.text]
    for package in manifest.packages:
        args += ["--with", str(package)]
    if manifest.file:
        args += ["--from", str(manifest.file.path)]
    args += _gpu_args(machine, counted)
    values = {
        # Given by flags, the lower of the two would hold.
        "--driver": None if isinstance(machine.max_cuda, ForwardCompatible) else machine.driver,
        "--max-cuda": machine.max_cuda,
        "--os": machine.os,
        "--arch": machine.arch,
        "--glibc": machine.glibc,
        "--python": manifest.python,
        "--cuda": manifest.cuda,
        "--cudnn": manifest.cudnn,
        "--nccl": manifest.nccl,
        "--as-of": manifest.as_of,
        "--format": None if manifest.format == "conda" else manifest.format,
    }
    for flag, value in values.items():
        if value:
            args += [flag, value]
    switches = {
        "--minor-compat": manifest.minor_compat,
        "--strict": manifest.strict,
        "--build-tools": manifest.build_tools,
        "--no-vendor-indexes": manifest.no_vendor_indexes,
    }
    return args + [flag for flag, on in switches.items() if on]


def _gpu_args(machine: Machine, counted: bool) -> list[str]:
    kinds = list({gpu.cc: gpu for gpu in machine.gpus if gpu.cc}.values())
    # Beside a --gpu, a --cc could be read as that GPU's. So it is all names or all numbers.
    if all(gpu.name and identify(gpu.name).cc == gpu.cc for gpu in kinds):
        flag, values = "--gpu", [gpu.name or "" for gpu in kinds]
    else:
        flag, values = "--cc", [gpu.cc or "" for gpu in kinds]
    if len(kinds) == 1 < len(machine.gpus):  # NCCL matters from the second GPU on
        count = "2x " if flag == "--gpu" else "2x"
        values = [count + values[0]] if counted else values * 2
    return [word for value in values for word in (flag, value)]
