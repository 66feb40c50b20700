#!/usr/bin/env python3
"""Break four real environments with micromamba and pip alone, and have `gpuenv fix` mend each.

Each must fail `check` and a small program, and pass both after `fix`. `--undo` must give the same
package lists as before. Last, the commands that `check` prints must mend it too. The driver is a
stand-in, so the programs load their GPU libraries and compute nothing on a GPU.
Needs Linux, micromamba, cc, a network and about 10 GB.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from proof import standin

GPUENV = [sys.executable, "-m", "gpuenv"]
MACHINE = ["--gpu", "T4", "--driver", "580"]


class Case(NamedTuple):
    conda: tuple[str, ...]
    pip: tuple[tuple[str, ...], ...]  # one `pip install` each
    works: str  # Python that fails while the environment is broken
    venv: bool = False
    shadow: str | None = None  # a toolkit to put on LD_LIBRARY_PATH


CASES = {
    "tensorflow": Case(
        ("python=3.7", "pip", "cudatoolkit=10.1"),
        (("tensorflow-gpu==1.14.0", "protobuf>=4"),),
        "import tensorflow as tf\nassert tf.config.experimental.list_physical_devices('GPU')",
    ),
    "paddle": Case(
        ("python=3.10", "pip", "cudatoolkit=11.8", "cudnn=8.9"),
        (("paddlepaddle-gpu==2.5.2", "numpy<2"),),
        "import sys, paddle\n"
        "assert paddle.device.get_cudnn_version() >= 8900\n"
        "import ctypes; ctypes.CDLL('libcublas.so').cublasSetWorkspace_v2  # from CUDA 11",
        shadow="cudatoolkit=10.1",
    ),
    "jax": Case(
        ("python=3.11", "pip"),
        (("jax==0.4.38",),),
        "from jax_cuda12_plugin import _versions as v\nassert v.cudnn_get_version() > 90000",
        venv=True,
    ),
    "torch": Case(
        ("python=3.10", "pip"),
        (("torch==1.12.1", "numpy<2", "pillow", "requests"), ("--no-deps", "torchvision==0.14.1")),
        "import torch, torchvision\ntorchvision.ops.nms(torch.rand(2, 4), torch.rand(2), 0.5)",
        venv=True,
    ),
}


def create(prefix: Path, *specs: str) -> None:
    command = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *specs]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def make(case: Case, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    create(folder / ("base" if case.venv else "env"), *case.conda)
    if case.venv:
        subprocess.run([folder / "base/bin/python", "-m", "venv", folder / "env"], check=True)
    for arguments in case.pip:
        pip = [folder / "env/bin/python", "-m", "pip", "install", "-q", "--no-cache-dir"]
        subprocess.run([*pip, *arguments], check=True, env=os.environ | {"PYTHONPATH": ""})
    if case.shadow:
        create(folder / "other", case.shadow)
    (folder / "made").touch()


class Trial:
    def __init__(self, case: Case, folder: Path) -> None:
        self.case, self.prefix = case, folder / "env"
        shutil.rmtree(folder / "driver", ignore_errors=True)
        folders = [
            standin.build(folder / "driver", "7.5", "13.0", standin.imported_by(self.prefix))
        ]
        folders += [folder / "other/lib"] if case.shadow else []
        self.variables = os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, folders))}

    def gpuenv(self, *words: str) -> dict[str, Any]:
        command = [*GPUENV, *words, "--prefix", self.prefix, *MACHINE, "--json"]
        done = subprocess.run(command, env=self.variables, stdout=subprocess.PIPE, check=False)
        return json.loads(done.stdout)

    def shell(self, line: str) -> subprocess.CompletedProcess[str]:
        variables = self.variables | {"PYTHONPATH": ""}
        return subprocess.run(["bash", "-c", line], env=variables, capture_output=True, text=True)

    def works(self) -> bool:
        """Activated by its own tool."""
        prefix = shlex.quote(str(self.prefix))
        activate = f'eval "$(micromamba shell hook -s bash)"; micromamba activate {prefix}'
        if self.case.venv:
            activate = f". {prefix}/bin/activate"
        return self.shell(f"{activate}; python -c {shlex.quote(self.case.works)}").returncode == 0

    def packages(self) -> str:
        prefix = shlex.quote(str(self.prefix))
        pip = f"{prefix}/bin/python -m pip freeze --all"
        return self.shell(pip if self.case.venv else f"{pip}; micromamba list -p {prefix}").stdout

    def steps(self) -> Iterator[tuple[str, bool]]:
        before, broken = self.packages(), self.gpuenv("check")
        yield "check fails", broken["status"] == "fails"
        yield "the program fails", not self.works()
        yield "fix gives ok", self.gpuenv("fix", "--yes")["status"] == "ok"
        yield "check gives ok", self.gpuenv("check")["status"] == "ok"
        yield "the program runs", self.works()
        self.gpuenv("fix", "--undo")
        yield "--undo gives the same packages", bool(before) and self.packages() == before
        yield "and the same findings", self.gpuenv("check")["findings"] == broken["findings"]
        commands = broken["alternatives"][0]["commands"]
        print(*commands, sep="\n", file=sys.stderr)
        yield "check's commands succeed", all(self.shell(line).returncode == 0 for line in commands)
        yield "and give ok", self.gpuenv("check")["status"] == "ok" and self.works()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to make the environments")
    parser.add_argument("--only", choices=CASES, action="append")
    options = parser.parse_args()
    failures = 0
    for name in options.only or CASES:
        folder = options.folder.absolute() / name
        if not (folder / "made").exists():  # by a run that was cut short before its trial
            make(CASES[name], folder)
        (folder / "made").unlink()
        started = time.monotonic()
        for step, passed in Trial(CASES[name], folder).steps():
            seconds, started = time.monotonic() - started, time.monotonic()
            print(f"{name}: {step}: {'yes' if passed else 'NO'} ({seconds:.0f} s)", flush=True)
            failures += not passed
        shutil.rmtree(folder)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
