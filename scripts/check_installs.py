"""Lock and install real stacks, give the locks to other tools, and compare speeds.

    python scripts/check_installs.py --work DIR [CHECK ...]

It needs Linux, a C compiler, `unshare`, micromamba and conda-lock, and 12 GB in DIR. It downloads
about 15 GB in all. No GPU is needed.
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from proof.trial import trial
from proof.workshop import Failure, Workshop
from uv import find_uv_bin

from gpuenv.formats import lock_files
from gpuenv.index.load import load_index
from gpuenv.machine.target import target
from gpuenv.model.report import Report

GPUENV = [sys.executable, "-m", "gpuenv"]
GPU, DRIVER = "T4", "535"
STACKS = {
    "tf": ("tf==1.14", "tensorflow"),
    "paddle": ("paddle==2.6", "paddle"),
    "torch": ("torch==2.0.1", "torch"),
}

Times = tuple[float, float]  # wall and CPU seconds


class Bench:
    """A folder with one environment at a time, and with caches that nothing else has filled."""

    def __init__(self, work: Path) -> None:
        self.cache = work / "cache"
        self.shop = Workshop(work / "run", self.cache)
        self.folder, self.prefix = self.shop.folder, self.shop.prefix
        self.variables = {
            **os.environ,
            "GPUENV_CACHE_DIR": str(self.cache / "gpuenv"),
            "MAMBA_ROOT_PREFIX": str(self.cache / "mamba"),
            "CONDA_PKGS_DIRS": str(self.cache / "mamba" / "pkgs"),
            "XDG_CACHE_HOME": str(self.cache / "xdg"),
            "UV_SYSTEM_CERTS": "1",
            "UV_PYTHON_DOWNLOADS": "never",
        }
        self.shop.clear()

    def run(self, *command: object) -> Times:
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        done = subprocess.run(
            [*map(str, command)],
            cwd=self.folder,
            env=self.variables,
            capture_output=True,
            errors="replace",
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        if done.returncode:
            raise Failure(f"{command[:4]}: {(done.stdout + done.stderr)[-1500:]}")
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return time.monotonic() - start, cpu

    def lock(self, spec: str, name: str) -> Times:
        (self.folder / name).unlink(missing_ok=True)
        return self.run(*GPUENV, "lock", "-f", spec, "--gpu", GPU, "--driver", DRIVER, "-o", name)

    def install(self) -> Times:
        self.remove(self.prefix)
        return self.run(*GPUENV, "install", "conda-lock.yml", "--prefix", self.prefix)

    def micromamba(self, name: str) -> Times:
        self.remove(self.prefix)
        return self.run("micromamba", "create", "--yes", "--prefix", self.prefix, "--file", name)

    def loads(self) -> None:
        """After activation alone, the framework computes and loads CUDA from the environment."""
        about = lock_files.read(self.folder / "conda-lock.yml").about
        machine = target(gpus=[GPU], driver=DRIVER)
        self.remove(self.folder / "driver")
        trial(Report("ok", machine, about.stack, recipe=about.recipe), load_index(), self.shop)

    def remove(self, *folders: Path) -> None:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)


def passed(what: str) -> None:
    print(f"ok  {what}", flush=True)


def check_stack(bench: Bench, spec: str) -> None:
    bench.lock(spec, "conda-lock.yml")
    bench.install()
    bench.loads()
    passed(f"{spec}: gpuenv installs it, and CUDA loads from the environment")
    bench.run("conda-lock", "render", "--kind", "explicit", "conda-lock.yml")
    passed(f"{spec}: conda-lock reads conda-lock.yml")


def check_other_tools(bench: Bench, spec: str, module: str) -> None:
    for name in lock_files.USUAL_NAMES:
        bench.lock(spec, name)
    bench.variables |= {"PIP_NO_CACHE_DIR": "1", "PIP_COMPILE": "0"}
    bench.micromamba("conda-lock.yml")
    bench.run(bench.prefix / "bin/python", "-c", f"import {module}")
    passed(f"{spec}: micromamba installs conda-lock.yml")
    bench.remove(bench.prefix, bench.cache)

    series = lock_files.read(bench.folder / "pylock.toml").about.python
    base, python = bench.folder / "python", bench.prefix / "bin/python"
    bench.run("micromamba", "create", "-y", "-p", base, "-c", "conda-forge", f"python={series}")
    for what, command in {
        "pip": [python, "-m", "pip", "install", "--require-hashes", "-r", "requirements.lock"],
        "uv": [find_uv_bin(), "pip", "install", "--python", python, "-r", "pylock.toml"],
    }.items():
        bench.run(base / "bin/python", "-m", "venv", bench.prefix)
        bench.run(*command)
        bench.run(python, "-c", f"import {module}")
        passed(f"{spec}: {what} installs {command[-1]}")
        bench.remove(bench.prefix)


def check_offline(bench: Bench) -> None:
    bench.lock(STACKS["tf"][0], "conda-lock.yml")
    bench.run(*GPUENV, "download", "conda-lock.yml", "bundle")
    (bench.folder / "bundle").rename(bench.folder / "moved")
    bench.remove(bench.cache)
    without_network = ["unshare", "--map-root-user", "--net"]
    bench.run(*without_network, *GPUENV, "install", "--offline", "moved", "--prefix", bench.prefix)
    bench.remove(bench.folder / "moved", bench.cache)
    bench.loads()
    passed("tf==1.14: a moved bundle installs with no network and empty caches")


def compare_speed(bench: Bench, rounds: int) -> None:
    spec = STACKS["tf"][0]
    bench.run(*GPUENV, "solve", "-f", spec, "--gpu", GPU, "--driver", DRIVER, "-o", "env.yml")

    # An empty map of PyPI's names to conda's spares conda-lock the download of its own.
    names = bench.folder / "names.json"
    names.write_text("{}")

    def conda_lock() -> Times:
        (bench.folder / "their-lock.yml").unlink(missing_ok=True)
        solver = ["--conda", shutil.which("micromamba"), "--platform", "linux-64"]
        solver += ["--pypi_to_conda_lookup_file", names.as_uri()]
        return bench.run("conda-lock", *solver, "-f", "env.yml", "--lockfile", "their-lock.yml")

    locks = {"gpuenv lock": lambda: bench.lock(spec, "conda-lock.yml"), "conda-lock": conda_lock}
    _side_by_side(locks, rounds)
    installs = {
        "gpuenv install": bench.install,
        "micromamba and pip": lambda: bench.micromamba("conda-lock.yml"),
    }
    _side_by_side(installs, rounds)


def _side_by_side(tools: dict[str, Callable[[], Times]], rounds: int) -> None:
    """The tools take turns. The first round warms their caches, and does not count."""
    times = [{name: run() for name, run in tools.items()} for _ in range(rounds + 1)][1:]
    for name in tools:
        wall, cpu = (statistics.median(row[name][column] for row in times) for column in (0, 1))
        print(f"    {name:20} {wall:6.1f} s wall {cpu:6.1f} s CPU", flush=True)
    print(f"    load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores", flush=True)


def main() -> int:
    every = [*STACKS, "offline", "speed", *(f"{name}-by-others" for name in STACKS)]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"any of {', '.join(every)}")
    parser.add_argument("--work", type=Path, required=True, help="its cache/ and run/ are emptied")
    parser.add_argument("--rounds", type=int, default=3, help="timed runs of each tool")
    args = parser.parse_args()
    if unknown := set(args.checks) - set(every):
        parser.error(f"there is no check {min(unknown)}")
    failures = 0
    for name in args.checks or every:
        bench = Bench(args.work.resolve())
        try:
            if name in STACKS:
                check_stack(bench, STACKS[name][0])
            elif name.endswith("-by-others"):
                check_other_tools(bench, *STACKS[name.removesuffix("-by-others")])
            elif name == "offline":
                check_offline(bench)
            else:
                compare_speed(bench, args.rounds)
        except Failure as failure:
            failures += 1
            print(f"FAILED  {name}: {failure}", flush=True)
        bench.remove(bench.prefix, bench.cache)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
