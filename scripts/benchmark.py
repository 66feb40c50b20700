"""Time whole processes side by side: gpuenv, and the tools that people use for the same job.

    python scripts/benchmark.py WORK_FOLDER [--rounds N] [--no-peers]

Linux only. It needs micromamba, installs conda-lock and env-doctor into the folder, and warms every
cache first. The commands take turns, so a busy machine slows them alike.
"""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import uv

import gpuenv
from gpuenv.index.load import shipped_index
from gpuenv.model.machine import Gpu, Machine
from gpuenv.numbers import num
from gpuenv.solver.solve import solve
from gpuenv.specs import make_manifest

GPUENV = str(Path(sys.executable).with_name("gpuenv"))
HELLO = "import typer\n\ndef main(name: str = 'world'):\n    print(name)\n\ntyper.run(main)\n"
REQUESTS = {
    "tf": "-f tf==1.14 --gpu T4 --driver 418.87",
    "paddle": "-f paddle==2.6 --gpu V100 --driver 525",
    "torch": "-f torch==2.4 --gpu A100 --driver 550",
}
# The slowest that scripts/sweep.py finds.
SLOWEST = {
    "jax": "-f jax==0.2 --cc 10.0 --driver 570",
    "cuda.jl": "-f cuda.jl==4.0 --cc 3.0 --driver 370",
}


def own_commands(work: Path) -> dict[str, list[str]]:
    (work / "hello.py").write_text(HELLO)
    compileall.compile_dir(Path(gpuenv.__file__).parent, quiet=1)
    return {
        "typer hello-world": [sys.executable, "hello.py"],
        **{f"gpuenv solve, {n}": [GPUENV, "solve", *r.split()] for n, r in REQUESTS.items()},
        **{f"gpuenv suggest, {n}": [GPUENV, "suggest", *r.split()] for n, r in SLOWEST.items()},
    }


def peer_commands(work: Path) -> dict[str, list[str]]:
    """Each peer gets gpuenv's answer as its request, which is the easiest case for it."""
    peers, run_uv = work / "peers", uv.find_uv_bin()
    if not peers.exists():
        subprocess.run([run_uv, "venv", "-q", "-p", sys.executable, peers], check=True)
        install = [run_uv, "pip", "install", "-q", "--compile-bytecode", "-p", peers]
        subprocess.run([*install, "conda-lock", "env-doctor"], check=True)
    micromamba = shutil.which("micromamba") or sys.exit("micromamba is not on the PATH")
    commands = {}
    for name, request in REQUESTS.items():
        for file in (f"{name}.yml", f"{name}.txt"):
            solving = [GPUENV, "solve", *request.split(), "-o", work / file]
            subprocess.run(solving, check=True, capture_output=True)
        text = (work / f"{name}.yml").read_text()
        python = text.partition("- python=")[2].split()[0]
        commands[f"micromamba dry run, {name}"] = [
            *(micromamba, "create", "-qy", "--dry-run", "-n", "trial", "-f", f"{name}.yml")
        ]
        commands[f"uv pip compile, {name}"] = [
            *(run_uv, "pip", "compile", "-q", "-p", sys.executable),
            *("--python-version", python, f"{name}.txt"),
        ]
    # Its pip resolver and name mapping reach hosts other than the registries, so: conda only.
    conda_part = (work / "tf.yml").read_text().partition("  - pip:\n")[0]
    (work / "conda-part.yml").write_text(conda_part)
    (work / "names.json").write_text("{}")
    commands["conda-lock, tf (conda part)"] = [
        *(str(peers / "bin/conda-lock"), "lock", "-f", "conda-part.yml", "-p", "linux-64"),
        *("--conda", micromamba, "--pypi_to_conda_lookup_file", (work / "names.json").as_uri()),
    ]
    # It fetches its table from its repository unless it has a fresh copy, so it is given one.
    [table] = peers.glob("lib/*/site-packages/env_doctor/data/compatibility.json")
    shutil.copyfile(table, work / ".env_doctor_cache.json")
    commands["env-doctor install torch"] = [
        *("env", f"HOME={work}", str(peers / "bin/env-doctor"), "install", "torch")
    ]
    return commands


def measure(command: list[str], work: Path) -> tuple[float, float, float]:
    """Wall and processor time in ms, and peak memory in MB."""
    (work / "conda-lock.yml").unlink(missing_ok=True)
    with (work / "log").open("w") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=work, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
    if status:
        sys.exit(f"{' '.join(command)} failed:\n{(work / 'log').read_text()[-2000:]}")
    return wall * 1000, (usage.ru_utime + usage.ru_stime) * 1000, usage.ru_maxrss / 1024


def solving_time(copies: int, driver: str) -> float:
    """Of `torch` on a GTX 1080 Ti, in ms, with each build repeated under further releases."""
    times = []
    for _ in range(9):
        index = shipped_index()  # a new one, so that nothing is remembered
        builds = [
            build._replace(release=release, version=release)
            for build in index.builds("torch")
            for copy in range(copies)
            for release in [".".join(map(str, (*num(build.release), copy)))]
        ]
        builds.sort(key=lambda build: num(build.release), reverse=True)
        libraries = {name: index.libraries(name) * copies for name in ("cuda", "cudnn", "nccl")}
        index.builds, index.libraries = {"torch": builds}.get, libraries.get
        request = make_manifest(index, ["torch"])
        start = time.process_time()
        solve(request, Machine(gpus=(Gpu(None, "6.1"),), driver=driver), index)
        times.append(time.process_time() - start)
    return statistics.median(times) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    work = options.folder.absolute()
    work.mkdir(parents=True, exist_ok=True)
    os.environ.update(MAMBA_ROOT_PREFIX=str(work / "mamba"), UV_CACHE_DIR=str(work / "uv"))
    os.environ.update(UV_PYTHON_DOWNLOADS="never")
    commands = own_commands(work) | ({} if options.no_peers else peer_commands(work))
    for command in commands.values():
        measure(command, work)
    os.environ.update(UV_OFFLINE="1")  # or it would ask the registry whether its cache is fresh
    rounds = [
        {name: measure(command, work) for name, command in commands.items()}
        for _ in range(options.rounds)
    ]
    print("| Command | Wall, ms | Processor, ms | Memory, MB |\n|---|--:|--:|--:|")
    for name in commands:
        columns = zip(*(results[name] for results in rounds), strict=True)
        print(f"| {name} |", *(f"{statistics.median(column):.0f} |" for column in columns))
    for driver in ("580", "410", "340"):
        one, ten = solving_time(1, driver), solving_time(10, driver)
        print(f"Driver {driver}: {one:.1f} ms to solve, {ten:.1f} ms with ten times the index")


if __name__ == "__main__":
    main()
