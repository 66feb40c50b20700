"""Generated stacks, and each way of telling gpuenv about one."""

import json
import random
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from support import prefixes
from support.command import gpuenv

from gpuenv.checking.transaction import check_conda
from gpuenv.index.load import shipped_index
from gpuenv.index.records import Build
from gpuenv.model.machine import Gpu, Machine
from gpuenv.model.requirement import CondaSpec, parse
from gpuenv.numbers import num
from gpuenv.reporting.reports import report_of

INDEX = shipped_index()
GPUS = {"3.7": "470", "6.1": "580", "7.0": "580", "7.5": "620", "8.6": "620", "9.0": "620"}
DRIVERS = ["418", "470", "535", "580"]
CUDNNS = ["7.6.5", "8.1.0", "8.9.7", "9.1.0"]
STEMS = ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse")


class Stack(NamedTuple):
    build: Build
    python: str
    cuda: str | None  # a toolkit and a cuDNN are there if the build brings none
    cudnn: str | None
    packages: tuple[str, ...]  # exact pins, for every package that may need a cap
    cc: str
    driver: str

    @property
    def pin(self):
        return f"{self.build.package}=={self.build.version}"

    @property
    def machine(self):
        return ["--cc", self.cc, "--driver", self.driver, "--os", "linux", "--arch", "x86_64"]


def generate(seed):
    chance = random.Random(seed)
    framework = chance.choice(["torch", "tensorflow"])
    builds = [
        build
        for build in INDEX.builds(framework)
        if (build.os, build.arch) == ("linux", "x86_64")
        and build.confirmed
        and (build.on_pypi or build.index_url)
        and num(build.release) >= (1, 14)
        and build.release.replace(".", "").isdigit()
    ]
    build = chance.choice(builds)
    python = chance.choice([one for one in build.pythons if num(one) >= (3, 6)])
    cuda = cudnn = None
    if build.cuda_from == "external":
        cuda = chance.choice([build.cuda] * 3 + ["10.1", "11.2", "12.2"])
        cudnn = chance.choice([f"{'.'.join(build.cudnn.split('.')[:2])}.1"] * 8 + CUDNNS)
    cc = chance.choice(list(GPUS))
    driver = chance.choice([one for one in DRIVERS if one <= GPUS[cc]])
    return Stack(build, python, cuda, cudnn, _packages(build, python, chance), cc, driver)


def _packages(build, python, chance):
    """Releases that the build's metadata admits, and that its caps admit more often than not."""
    releases = {
        "numpy": ["1.16.4", "1.18.5", "1.19.5", "1.23.5", "1.26.4", "2.1.3"],
        "protobuf": ["3.19.6", "3.20.3", "4.25.3", "5.29.5", "6.33.0"],
        "h5py": ["2.10.0", "3.1.0", "3.11.0"],
        "gast": ["0.2.2", "0.3.3", "0.4.0"],
        "keras": ["2.6.0", "2.15.0", "3.12.0"],
        "setuptools": ["59.5.0", "69.5.1", "80.9.0"],
    }
    environment = {"python_version": python, "python_full_version": f"{python}.0"}
    required = [
        r for r in map(parse, build.requires) if not r.marker or r.marker.evaluate(environment)
    ]
    pins = []
    for name, versions in releases.items():
        ranges = [one.specifier for one in required if one.name == name]
        admitted = [version for version in versions if all(version in one for one in ranges)]
        if admitted:
            pins.append(f"{name}=={chance.choice([admitted[0]] * 5 + admitted)}")
    if build.framework == "tensorflow" and (2, 9) <= num(build.release) < (2, 14):
        pins.append("nvidia-cuda-nvcc-cu11==11.8.89")
    return tuple(pins)


def outcome(report):
    """The status, and the codes of the errors and warnings."""
    faults = {found["code"] for found in report["findings"] if found["severity"] != "note"}
    return report["status"], faults


def run(*words):
    done = gpuenv([*map(str, words), "--json"])
    assert done.code in (0, 1, 4), done.err
    return outcome(done.report)


def as_flags(stack):
    words = ["-f", stack.pin, "--python", stack.python]
    words += ["--cuda", stack.cuda, "--cudnn", stack.cudnn] if stack.cuda else []
    return words + [word for pin in stack.packages for word in ("--with", pin)]


def by_flags(stack, folder):
    return run("check", *as_flags(stack), *stack.machine)


def _pip_lines(stack):
    index = [f"--extra-index-url {stack.build.index_url}"] if stack.build.index_url else []
    return [*index, stack.pin, *stack.packages]


def _conda_lines(stack):
    libraries = [f"cudatoolkit={stack.cuda}", f"cudnn={stack.cudnn}"] if stack.cuda else []
    return [f"python={stack.python}", *libraries]


def _check_file(path, text, stack, *more):
    path.write_text(text)
    return run("check", "--from", path, *more, *stack.machine)


def by_requirements(stack, folder):
    libraries = [f"cuda=={stack.cuda}", f"cudnn=={stack.cudnn}"] if stack.cuda else []
    text = "\n".join([*_pip_lines(stack), *libraries])
    return _check_file(folder / "requirements.txt", text, stack, "--python", stack.python)


def by_environment_yml(stack, folder):
    document = {
        "dependencies": [*_conda_lines(stack), {"pip": _pip_lines(stack)}],
        "variables": {"LD_LIBRARY_PATH": "$ORIGIN/../lib"},
    }
    return _check_file(folder / "environment.yml", json.dumps(document), stack)


def by_pyproject(stack, folder):
    """The build is chosen by its index alone, as uv's users write it."""
    package = stack.build.package
    pins = [f"{package}=={stack.build.release}", *stack.packages]
    text = f'[project]\nrequires-python = "=={stack.python}.*"\ndependencies = {json.dumps(pins)}\n'
    if url := stack.build.index_url:
        text += f'[tool.uv.sources]\n{package} = {{ index = "gpu" }}\n'
        text += f'[[tool.uv.index]]\nname = "gpu"\nurl = "{url}"\nexplicit = true\n'
    libraries = ["--cuda", stack.cuda, "--cudnn", stack.cudnn] if stack.cuda else []
    return _check_file(folder / "pyproject.toml", text, stack, *libraries)


def by_dockerfile(stack, folder):
    text = (
        f"FROM mambaorg/micromamba:2\nRUN micromamba install -y {' '.join(_conda_lines(stack))}\n"
        f"ENV LD_LIBRARY_PATH=/opt/conda/lib\nRUN pip install {' '.join(_pip_lines(stack))}\n"
    )
    return _check_file(folder / "Dockerfile", text, stack)


def by_prefix(stack, folder):
    build, env = stack.build, prefixes.Prefix(folder / "env", stack.python)
    env.wheel(build.package, build.version)
    for pin in stack.packages:
        env.wheel(*pin.split("=="))
    if build.framework == "torch":
        prefixes.write(env.site / "torch/version.py", f"cuda = '{build.cuda}'\n")
    else:
        prefixes.library(env.site / "tensorflow/libtensorflow_framework.so.2")
        prefixes.write(env.site / "nvidia/cuda_nvcc/nvvm/libdevice/libdevice.10.bc")
        prefixes.write(env.site / "xla.pth", "import os  # xla_gpu_cuda_data_dir")
        sonames = INDEX.toolkits[stack.cuda].sonames
        own = {stem: sonames[stem] for stem in STEMS}
        prefixes.toolkit(env.path / "lib", own, runtime=f"{stack.cuda}.1")
        prefixes.cudnn(env.path / "lib", stack.cudnn)
        env.conda("cudatoolkit", f"{stack.cuda}.1")
        env.conda("cudnn", stack.cudnn)
    return run("check", "--prefix", env.path, *stack.machine)


def by_log(stack, folder):
    """The log gives the framework's release and the machine. Flags give what no log prints."""
    title = {"torch": "PyTorch version:", "tensorflow": "TensorFlow version:"}
    lines = [
        f"{title[stack.build.framework]} {stack.build.version}",
        f"Python version: {stack.python}.1",
        f"| NVIDIA-SMI {stack.driver}.999   Driver Version: {stack.driver}.999 |",
        "GPU available: True",
    ]
    if not stack.cuda:
        lines.append(f"CUDA used to build PyTorch: {stack.build.cuda}")
    (folder / "log").write_text("\n".join(lines))
    return run("diagnose", folder / "log", *as_flags(stack)[4:], "--cc", stack.cc, "--os", "linux")


def by_conda_plugin(stack, folder):
    """conda's build of the same release for the same CUDA, as a transaction lists it.

    The channel is one that the index lacks, because an indexed build has kernels of its own.
    """
    build = stack.build
    name = {"torch": "pytorch", "tensorflow": "tensorflow-gpu"}[build.framework]
    spec = CondaSpec(name, SpecifierSet(f"=={build.release}"), f"cuda{build.cuda}_0")
    specs = [spec._replace(channel="our-lab")]
    specs.append(CondaSpec("cudatoolkit", SpecifierSet(f"=={stack.cuda or build.cuda}")))
    if stack.cudnn:
        specs.append(CondaSpec("cudnn", SpecifierSet(f"=={stack.cudnn}")))
    machine = Machine(gpus=(Gpu(None, stack.cc),), driver=stack.driver)
    return outcome(report_of(check_conda(specs, machine, INDEX)).to_json())
