"""Install real repositories as a new user would, and run each one's own entry point on the CPU.

    python scripts/check_repositories.py CHECKOUTS --work DIR [--gpu NAME] [--only TEXT ...]

CHECKOUTS holds a folder OWNER+NAME for each repository, and labels.jsonl with a line for each:

    {"repository": "OWNER/NAME", "run": "cd src && python train.py", "sign": "Epoch: 0002",
     "prepare": "python make_data.py", "assumes_gpu": false, "project": "."}

`gpuenv install --from . --no-vendor-indexes` is given no hint. If it refuses, its first way out for
the same machine is taken. If a warning offers `--with .` or `--without NAME`, that is added. Then
`prepare`, if there is one, and `run` are given to a shell in the activated environment, so this
runs the repository's code. It works once its output matches `sign`, which should show that it has
computed something, or started. `project` is the folder to use where a repository has several.
With `assumes_gpu`, torch tells the program that it has a GPU, and leaves everything on the CPU.

It needs Linux and no GPU. Each checkout is copied, and each environment deleted. Results are added
to DIR/results.jsonl, and each repository's output is in DIR/logs.
"""

import argparse
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gpuenv.network import http, pages, settings
from gpuenv.tools.children import activated

DRIVER = "570"
INSTALL_SECONDS, RUN_SECONDS = 1200, 300
SAME_MACHINE = ("build", "python", "fork", "framework", "minor-compat")

Row = dict[str, Any]

WITHOUT_A_GPU = """
import sys, torch
def on_cpu(real):
    def place(value):
        return "cpu" if isinstance(value, (str, torch.device)) and "cuda" in str(value) else value
    return lambda *a, **k: real(*map(place, a), **{name: place(k[name]) for name in k})
torch.Tensor.cuda = lambda self, *arguments, **options: self
torch.nn.Module.cuda = lambda self, *arguments, **options: self
torch.Tensor.to = on_cpu(torch.Tensor.to)
for name in "arange as_tensor empty eye full ones rand randint randn tensor zeros".split():
    torch.jit._builtins._register_builtin(wrapper := on_cpu(getattr(torch, name)), "aten::" + name)
    setattr(torch, name, wrapper)
for kind in ("Byte", "Double", "Float", "Int", "Long"):
    setattr(torch.cuda, kind + "Tensor", getattr(torch, kind + "Tensor"))
torch.cuda.set_device = lambda *arguments: None
torch.cuda.synchronize = lambda *arguments: None
torch.cuda.is_available = lambda: "site-packages" not in sys._getframe(1).f_code.co_filename
"""


def fenced(proxy: socket.socket) -> dict[str, str]:
    """Variables under which a package's build reaches no host but the index and the channel."""
    own = settings.load()
    files = pages.links(http.session(own), pages.project_page(own.index_url, "pip"))
    addresses = [own.index_url, own.channel_url("conda-forge"), files[-1].url]
    hosts = ",".join(urlsplit(address).hostname or "" for address in addresses)
    refusing = f"http://127.0.0.1:{proxy.getsockname()[1]}"
    variables = {"http_proxy": refusing, "https_proxy": refusing, "no_proxy": hosts}
    variables |= {name.upper(): value for name, value in variables.items()}
    variables["PYTHONDONTWRITEBYTECODE"] = ""
    return {**os.environ, **variables, "GIT_ALLOW_PROTOCOL": "file", "HF_HUB_OFFLINE": "1"}


class Trial:
    def __init__(self, label: Row, work: Path, variables: dict[str, str]) -> None:
        name = label["repository"].replace("/", "+")
        self.label, self.variables = label, variables
        self.folder, self.log = work / "run" / name, work / "logs" / f"{name}.txt"
        self.clone, self.prefix = self.folder / "clone", self.folder / "env"
        self.project = self.clone / label.get("project", ".")
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self.log.write_text("")

    def gpuenv(self, arguments: list[str]) -> Row:
        """Run gpuenv in the clone, and return its report."""
        command = ["timeout", str(INSTALL_SECONDS), sys.executable, "-m", "gpuenv", *arguments]
        done = subprocess.run(
            [*command, "--json"],
            cwd=self.project,
            env=self.variables,
            capture_output=True,
            errors="replace",
        )
        with self.log.open("a") as log:
            log.write(f"$ gpuenv {' '.join(arguments)}\n{done.stderr}\n")
        if done.stdout.startswith("{"):
            return json.loads(done.stdout)
        findings = [{"severity": "error", "message": done.stderr[-400:]}]
        return {"status": "error", "findings": findings, "alternatives": [], "stack": None}

    def install(self, gpu: str) -> Row:
        """Install with the plain command, or else with what it offers, and return a summary."""
        plain = ["install", "--from", ".", "--prefix", str(self.prefix), "--no-vendor-indexes"]
        plain += ["--gpu", gpu, "--driver", DRIVER]
        preview = self.gpuenv(["solve", *plain[1:3], *plain[5:]])
        offers = []
        for finding in preview["findings"]:
            for offer in re.findall(r"add `(--with \.|--without [\w.-]+)`", finding["message"]):
                is_in_way_out = offer == "--with ." and preview["status"] == "fails"
                if finding["severity"] == "warning" and not is_in_way_out:
                    offers += offer.split()
        report = self.gpuenv([*plain, *offers])
        route = "offer" if offers else "plain"
        ways = [way for way in report["alternatives"] if way["change"] in SAME_MACHINE]
        if ways and not self.prefix.exists():
            report, route = self.gpuenv(ways[0]["args"]), "way out"
        stack = report["stack"] or {"frameworks": [], "python": None}
        return {
            "route": route,
            "status": report["status"],
            "python": stack["python"],
            "frameworks": {pin["name"]: pin["version"] for pin in stack["frameworks"]},
            "faults": [
                each["message"] for each in report["findings"] if each["severity"] != "note"
            ],
        }

    def works(self) -> bool:
        """Run the entry point with no network, until it shows its sign, ends or is too slow."""
        variables = {name: value for name, value in self.variables.items() if name != "PYTHONPATH"}
        variables |= {"no_proxy": "", "NO_PROXY": "", "CUDA_VISIBLE_DEVICES": ""}
        variables |= {"PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": "1", "MPLBACKEND": "agg"}
        if self.label.get("assumes_gpu"):
            (self.folder / "sitecustomize.py").write_text(WITHOUT_A_GPU)
            variables["PYTHONPATH"] = str(self.folder)
        script = f"({self.label.get('prepare', 'true')}) && {self.label['run']}"
        command = activated(self.prefix / "activate.sh", ["bash", "-c", script])
        output, deadline = self.folder / "output.txt", time.monotonic() + RUN_SECONDS
        with output.open("w") as stream:
            program = subprocess.Popen(
                command,
                cwd=self.project,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                start_new_session=True,
            )
        while True:
            has_ended = program.poll() is not None
            text = output.read_text(errors="replace")
            has_worked = bool(re.search(self.label["sign"], text))
            if has_worked or has_ended or time.monotonic() > deadline:
                break
            time.sleep(0.3)
        if program.poll() is None:
            os.killpg(program.pid, signal.SIGKILL)
            program.wait()
        with self.log.open("a") as log:
            log.write(f"$ {script}\n{text[-5000:]}\n")
        return has_worked


def check(trial: Trial, checkouts: Path, gpu: str, keep: bool) -> Row:
    started = time.monotonic()
    shutil.rmtree(trial.folder, ignore_errors=True)
    shutil.copytree(checkouts / trial.folder.name, trial.clone, symlinks=True)
    row = {"repository": trial.label["repository"], "gpu": gpu, **trial.install(gpu)}
    row["works"] = (trial.prefix / "activate.sh").exists() and trial.works()
    if row["works"] or not keep:
        shutil.rmtree(trial.folder)
    return row | {"seconds": round(time.monotonic() - started)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--gpu", default="RTX 4090")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of repositories' names")
    parser.add_argument("--keep", action="store_true", help="keep the environments that fail")
    given = parser.parse_args()
    work, rows = given.work.absolute(), []
    with socket.socket() as proxy:  # it never listens, so every connection is refused
        proxy.bind(("127.0.0.1", 0))
        variables = fenced(proxy)
        for label in map(json.loads, (given.checkouts / "labels.jsonl").read_text().splitlines()):
            if any(text in label["repository"] for text in given.only):
                trial = Trial(label, work, variables)
                rows.append(check(trial, given.checkouts, given.gpu, given.keep))
                print(json.dumps(rows[-1]), flush=True)
                with (work / "results.jsonl").open("a") as results:
                    print(json.dumps(rows[-1]), file=results)
    wrongly_ok = sum(row["status"] == "ok" and not row["works"] for row in rows)
    print(f"{sum(row['works'] for row in rows)} of {len(rows)} work; {wrongly_ok} ok and failing")


if __name__ == "__main__":
    main()
