import json
from pathlib import Path

import pytest

from gpuenv.errors import InputError
from gpuenv.machine import probe
from gpuenv.machine.target import target
from gpuenv.model.machine import Gpu, Machine
from gpuenv.model.report import Report

SAMPLES = Path(__file__).parent / "samples"
LOCAL = Machine(gpus=(Gpu("Tesla T4", "7.5"),), driver="550.67", max_cuda="12.4", glibc="2.35")


@pytest.fixture(autouse=True)
def local(monkeypatch):
    monkeypatch.setattr(probe, "probe", lambda: LOCAL)


def test_no_flag_means_the_local_machine():
    assert target() == LOCAL


@pytest.mark.parametrize("flag", [{"os": "linux"}, {"arch": "arm64"}, {"glibc": "2.17"}])
def test_any_flag_means_nothing_local(flag):
    machine = target(**flag)
    assert (machine.gpus, machine.driver, machine.max_cuda) == ((), None, None)
    assert machine.glibc == flag.get("glibc")


@pytest.mark.parametrize(
    ("flags", "field", "value"),
    [
        ({"driver": "470"}, "driver", "470"),
        ({"driver": "R535"}, "driver", "535"),
        ({"driver": "418.87.01"}, "driver", "418.87.01"),
        ({"driver": "31.0.15.3623"}, "driver", "536.23"),
        ({"driver": "470"}, "max_cuda", None),
        ({"max_cuda": "12"}, "max_cuda", "12.0"),
        ({"os": "WSL2"}, "os", "wsl"),
        ({"arch": "amd64"}, "arch", "x86_64"),
        ({"gpus": ["GH200"]}, "arch", "aarch64"),
        ({"ccs": ["8.7"]}, "arch", "aarch64"),
        ({"gpus": ["GH200"], "arch": "x86_64"}, "arch", "x86_64"),
    ],
)
def test_flags(flags, field, value):
    assert getattr(target(**flags), field) == value


@pytest.mark.parametrize(
    ("gpus", "ccs", "expected"),
    [
        (["Mystery 9"], ["8.6"], [("Mystery 9", "8.6")]),
        (["T4"], ["7.5"], [("Tesla T4", "7.5")]),
        (["T4"], ["8.6"], [("Tesla T4", "7.5"), (None, "8.6")]),
        (["T4", "RTX 6000"], ["7.5"], [("Tesla T4", "7.5"), ("RTX 6000", "7.5")]),
        (["T4", "RTX 6000"], ["7.5", "8.9"], [("Tesla T4", "7.5"), ("RTX 6000", "8.9")]),
        ([], ["80", "80"], [(None, "8.0"), (None, "8.0")]),
    ],
)
def test_gpu_and_cc_together(gpus, ccs, expected):
    assert list(target(gpus=gpus, ccs=ccs).gpus) == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"driver": "11.4"}, "use --max-cuda 11.4"),
        ({"driver": ""}, "--driver"),
        ({"driver": "470\nx"}, "--driver"),
        ({"max_cuda": "470"}, "--max-cuda"),
        ({"glibc": "17"}, "--glibc"),
        ({"os": "macos"}, "linux, windows or wsl"),
        ({"arch": "ppc64le"}, "x86_64 or aarch64"),
        ({"gpus": ["Mystery 9", "Mystery 8"], "ccs": ["8.6"]}, "Mystery 8"),
        ({"ccs": ["8.6"] * 1000}, "at most"),
        ({"files": [SAMPLES / "absent"]}, "cannot read"),
        ({"files": [SAMPLES / "smi-cut.txt"]}, "cut short.*--cc"),
    ],
)
def test_bad_flags_are_named(flags, message):
    with pytest.raises(InputError, match=message):
        target(**flags)


def test_a_flag_supplies_what_a_cut_name_lacks():
    machine = target(files=[SAMPLES / "smi-cut.txt"], gpus=["RTX 3060"])
    assert (machine.gpus, machine.driver) == ((("GeForce RTX 3060", "8.6"),), "470.199.02")


def test_a_supplied_capability_leaves_the_known_gpus():
    machine = target(files=[SAMPLES / "smi-cut.txt", SAMPLES / "smi-610.txt"], ccs=["8.6"])
    assert {gpu.cc for gpu in machine.gpus} == {"8.6", "9.0"}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"driver": "580"}, ("8.9", "580", None, "windows")),
        ({"max_cuda": "13.0"}, ("8.9", None, "13.0", "windows")),
        ({"ccs": ["7.5"], "os": "wsl"}, ("7.5", "536.23", "12.2", "wsl")),
    ],
)
def test_flags_override_a_file(flags, expected):
    machine = target(files=[SAMPLES / "smi-windows.txt"], **flags)
    assert (
        *(gpu.cc for gpu in machine.gpus),
        machine.driver,
        machine.max_cuda,
        machine.os,
    ) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("machine", [LOCAL, Machine(), Machine("wsl", broken="NVML crashed")])
def test_a_saved_report_reads_back(tmp_path, machine, encoding):
    path = tmp_path / "saved.json"
    path.write_text(json.dumps(Report("ok", machine).to_json(), indent=2), encoding)
    assert target(files=[path]) == machine


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no GPU"),
        ("x" * (2**20 + 1), "limit of 1 MiB"),
        ('{"schema": 2, "machine": {}}', "schema 2.*upgrade"),
        ('{"machine": {}}', '"schema": 1'),
        ('{"schema": 1, "machine": {"driver": 470}}', "text in quotes"),
        ('{"schema": 1, "machine": {"gpus": [{"cc": "eight"}]}}', '"cc" cannot be'),
        ('{"schema": 1, "machine": []}', "out of shape"),
        ('{"schema": 1, "machine": {', "damaged at line 1"),
        ('{"a":' * 100_000, "nested too deeply"),
        ('{"name": "x"}', "describes no machine"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_files_are_named(tmp_path, text, message):
    (tmp_path / "bad").write_text(text)
    with pytest.raises(InputError, match=f"bad: .*{message}"):
        target(files=[tmp_path / "bad"])
