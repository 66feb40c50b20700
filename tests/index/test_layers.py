"""A user's records over the shipped ones, for every table."""

import json
import subprocess
import sys

import pytest
from support.command import gpuenv

from gpuenv.index.load import load_index

WINDOWS_TORCH = "check -f torch==2.5.1 --gpu T4 --driver 560 --os windows --json"


@pytest.fixture
def overlay(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUENV_INDEX_PATH", str(tmp_path))

    def write(name, *rows):
        path = tmp_path / f"{name}.jsonl"
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(json.dumps(row) + "\n" for row in ({"format": 1}, *rows)))

    return write


@pytest.mark.parametrize("required", [{}, {"title": "PyTorch", "short": "torch"}])
def test_an_added_alias_changes_no_verdict(overlay, required):
    before = gpuenv(WINDOWS_TORCH).report
    overlay("frameworks", {"name": "torch", "aliases": ["pt"], **required})
    assert gpuenv(WINDOWS_TORCH).report == before
    assert before["findings"][0]["code"] == "cpu-build"
    assert gpuenv(WINDOWS_TORCH.replace("torch", "pt")).report["findings"] == before["findings"]


def test_an_added_gpu_is_known_by_its_name(overlay):
    command = "solve -f torch --gpu 'Acme Z9000' --json"
    assert gpuenv(command).code == 2
    overlay("gpus", {"name": "Acme Z9000", "cc": "8.6"})
    assert gpuenv(command).report["machine"]["gpus"] == [{"name": "Acme Z9000", "cc": "8.6"}]


def test_an_added_capability_and_its_gpu_are_judged(overlay):
    overlay("capabilities", {"cc": "14.0", "architecture": "Next", "example": "Acme Z"})
    overlay("gpus", {"name": "Acme Z", "cc": "14.0"})
    report = gpuenv("check -f torch==2.5.1 --gpu 'Acme Z' --os linux --json").report
    assert report["findings"][0]["code"] == "arch-too-new"


BUILD = {"package": "x", "version": "1", "release": "1", "os": "linux", "arch": "x86_64"}


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("builds/nosuch", {"framework": "nosuch", "cuda": "12.1", **BUILD}),
        ("companions", {"name": "x", "version": "1", "framework": "nosuch", "releases": ""}),
        ("quirks", {"id": "x", "frameworks": ["nosuch"], "when": {}, "message": "x"}),
        (
            "frameworks",
            {"name": "x", "title": "x", "short": "x", "aliases": [], "fork_of": "nosuch"},
        ),
    ],
)
def test_a_record_of_an_unknown_framework_is_reported(overlay, name, row):
    overlay(name, row)
    report = gpuenv("solve -f tf==1.12 --gpu A100 --os linux --json").report
    assert report["findings"][0]["code"] == "arch-too-new"
    assert [found for found in report["findings"] if "nosuch" in found["message"]]


def test_an_added_signature_is_recognised(overlay, tmp_path):
    cause = {"code": "missing-library", "message": "Load the module."}
    overlay(
        "signatures", {"id": "x", "role": "cause", "says": ["acme runtime gone"], "causes": [cause]}
    )
    (tmp_path / "log").write_text("error: acme runtime gone\n")
    report = gpuenv("diagnose --cc 7.5 --json", tmp_path / "log").report
    assert report["findings"][0]["code"] == "missing-library"


def test_a_companion_in_the_short_form_gets_a_build_beside_each_of_its_frameworks(overlay):
    overlay(
        "companions",
        {"name": "acme", "version": "3.0", "framework": "torch", "releases": "==2.5.1"},
    )
    stack = gpuenv("solve -f acme --cuda 11.8 --os linux --arch x86_64 --json").report["stack"]
    assert [pin["version"] for pin in stack["frameworks"]] == ["2.5.1+cu118", "3.0+cu118"]


def test_the_index_is_loaded_again_only_when_a_layer_changes(overlay):
    first = load_index()
    assert load_index() is first
    overlay("gpus", {"name": "Acme Z9000", "cc": "8.6"})
    assert load_index() is not first


def test_many_solves_hold_no_more_memory_than_a_few():
    program = """if True:
        import gc, gpuenv
        def objects_after(count):
            for _ in range(count):
                gpuenv.solve("tf==1.14", gpu="T4", driver="418")
            gc.collect()
            return len(gc.get_objects())
        print(objects_after(5), objects_after(100))
    """
    few, many = map(int, subprocess.check_output([sys.executable, "-c", program]).split())
    assert many - few < 100
