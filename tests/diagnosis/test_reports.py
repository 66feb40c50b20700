"""Real logs with a known cause. `pytest -s` prints the figures that docs/diagnose.md gives."""

import json
from pathlib import Path

import pytest

from gpuenv.diagnosis.diagnose import diagnose, diagnose_text
from gpuenv.index.load import shipped_index
from gpuenv.machine.target import target
from gpuenv.model.machine import Machine
from gpuenv.model.manifest import Manifest
from gpuenv.specs import make_manifest

INDEX = shipped_index()
REPORTS = Path(__file__).parent / "reports"
# How many of each set may have another cause first, when only the log is given.
MISSES = {"first": 3, "second": 1, "third": 0, "fourth": 0, "fifth": 1, "sixth": 1, "h200": 0}


def cases(name):
    lines = (REPORTS / f"{name}.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) for line in lines]


def is_right(case, report):
    return report.findings[0].code in (case["cause"] or "healthy", *case.get("also", ()))


@pytest.mark.parametrize("name", MISSES)
def test_the_right_cause_comes_first_from_the_log_alone(name):
    missed = []
    for case in cases(name):
        report = diagnose_text(case["log"], Manifest(), None, INDEX, local=Machine)
        if not is_right(case, report):
            missed.append(case.get("source") or case["id"])
            first = report.findings[0]
            assert first.code == "unrecognised" or first.message.startswith("Probably"), missed
    print(f"\n{name}: {len(cases(name)) - len(missed)} of {len(cases(name))}", *missed, sep="\n  ")
    assert len(missed) <= MISSES[name], missed


@pytest.mark.parametrize("case", cases("first"), ids=lambda case: case["source"][19:])
def test_the_reporters_machine_and_versions_settle_the_rest(case):
    release = f"=={case['version']}" if "version" in case else ""
    manifest = make_manifest(
        INDEX, [case["framework"] + release], cuda=case.get("cuda"), cudnn=case.get("cudnn")
    )
    machine = target(
        ccs=[case["compute_capability"]] if "compute_capability" in case else [],
        driver=case.get("driver"),
        max_cuda=case.get("driver_cuda"),
        os=case.get("os", "linux"),
    )
    assert is_right(case, diagnose_text(case["log"], manifest, machine, INDEX))


@pytest.mark.parametrize(
    ("name", "code", "change", "framework"),
    [
        ("tf112-rtx3090", "arch-too-new", "fork", "nvidia-tensorflow"),
        ("tf114-nccl", "missing-library", "build", "tf==1.14.0"),
        ("paddle250-v100", "library-shadowed", "build", "paddle>=2.5.0,<=2.5.2"),
        ("paddle261-windows", "known-bad", "framework", "paddle==2.4"),
        ("cudajl-cluster", "missing-library", "build", "cuda.jl==2.6.3"),
    ],
)
def test_the_founding_cases(name, code, change, framework):
    report = diagnose(REPORTS / "founding" / f"{name}.log", Manifest(), None, INDEX, local=Machine)
    way = report.alternatives[0]
    assert (report.findings[0].code, way.change, way.args[2]) == (code, change, framework)
