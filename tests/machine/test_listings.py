import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuenv.errors import InputError
from gpuenv.machine.host import host_glibc
from gpuenv.machine.hostlist import compress, expand
from gpuenv.machine.selection import selector
from gpuenv.machine.target import target
from gpuenv.model.report import Report

SAMPLES = Path(__file__).parent / "samples"
HEADING = "NODELIST GRES AVAIL_FEATURES\n"


@pytest.fixture
def read(tmp_path):
    def run(*texts, **flags):
        for index, text in enumerate(texts):
            (tmp_path / str(index)).write_text(text)
        return target(files=[tmp_path / str(index) for index in range(len(texts))], **flags)

    return run


def kinds(machine):
    return {
        ",".join(compress(group.names)): sorted({gpu.cc for gpu in group.machine.gpus})
        for group in machine.groups
    }


def select(machine, *names):
    return selector([g for g in machine.groups if set(names) & set(g.names)], machine.groups)


def test_sinfo():
    machine = target(files=[SAMPLES / "sinfo.txt"])
    assert kinds(machine) == {
        "gpu[01-16]": ["7.0"],
        "gpu[17-24]": ["8.0"],
        "old[1-4]": ["3.7"],
        "new[1-2]": ["9.0"],
    }
    assert (machine.driver, machine.glibc) == (None, host_glibc())
    assert any("neither drivers nor glibc" in note and "srun" in note for note in machine.notes)


@pytest.mark.parametrize(
    "text",
    [
        "n[1-2] gpu:t4:1 x\n",
        "n[1-2]|gpu:t4:1\n",
        '$ sinfo -o "%P %G %N"\nPARTITION GRES NODELIST\ngpu* gpu:t4:1 n[1-2]\nlong gpu:t4:1 n2\n',
        "NODELIST            GRES                \nn[1-2]              gpu:t4:1            \n",
        "AVAIL|GRES|REASON|NODELIST |HOSTNAMES\nup|gpu:t4:1|a b|n1 |a\nup|gpu:t4:1|none|n2 |b\n",
        "NodeName=n1 Gres=gpu:t4:1 State=IDLE\nNodeName=n2 Features=t4 Gres=gpu:t4:no_consume:1\n",
        '{"nodes": [{"name": "n1", "gres": "gpu:t4:1", "features": "a,b"},'
        ' {"name": "n2", "gres": "gpu:t4:1", "features": ["a"]}, {"name": "c", "gres": ""}]}',
    ],
)
def test_forms_of_a_slurm_listing(read, text):
    assert kinds(read(text)) == {"n[1-2]": ["7.5"]}


@pytest.mark.parametrize(
    ("gres", "features", "ccs"),
    [
        ("gpu:a100:2(S:0,1),gpu:v100:1(S:1)", "(null)", ["7.0", "8.0"]),
        ("gpu:a100:2,gpu:1g.10gb:7,mps:400", "(null)", ["8.0"]),
        ("gpu:3g.40gb:8", "h100", ["9.0"]),
        ("gpu:2080:4", "(null)", ["7.5"]),
        ("gpu:a40", "k80", ["8.6"]),
        ("gpu:tesla:2", "intel,6248,gpu_p100", ["6.0"]),
        ("gpu:rtx6000:2", "CPU_GEN:RME,GPU_CC:8.9", ["8.9"]),
        ("gpu:4", "amd,RACK:K20,GPU_SKU:A100_PCIE", ["8.0"]),
        ("gpu", "sm_70", ["7.0"]),
    ],
)
def test_gres_and_features(read, gres, features, ccs):
    assert kinds(read(f"{HEADING}n[1-2] {gres} {features}\n")) == {"n[1-2]": ccs}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADING}n1 gpu:4 ib,24gb,750", "n1: The type of GPU is not given(?s:.*)srun"),
        (f"{HEADING}n1 gpu:4 v100,a100", "type of GPU is not given"),
        (f"{HEADING}n1 gpu:rtx6000:4 ib", "could be Quadro RTX 6000"),
        (f"{HEADING}n1 gpu:t4:1,gpu:big:1 t4", '"big" is not known'),
        (f"{HEADING}n1 (null) ib", "none of its nodes"),
        (f"{HEADING}n1 gpu:mi250:8 ib", "none of the listed nodes"),
        (f"{HEADING}n[1-999999999999] gpu:t4:1 ib", "limit"),
        (f"{HEADING}n[1-999]x[1-999] gpu:t4:1 ib", "limit"),
        (f"{HEADING}n[4-1] gpu:t4:1 ib", "not a range"),
        (f"{HEADING}$(reboot) gpu:t4:1 ib", "not a list of nodes"),
        ("PARTITION AVAIL NODES STATE NODELIST\ngpu* up 2 idle n[1-2]", "sinfo -o"),
        ("NODELIST  GRES   \nn1        gpu:a10\n", "may be cut short"),
        ("NODELIST  GRES      \nn[001-004,gpu:a100:4\n", "do not fit"),
        ("gpu* n[1-2] gpu:t4:1", "cannot tell the columns"),
    ],
)
def test_a_listing_that_leaves_doubt_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_capabilities_for_unknown_types_go_in_order(read):
    text = f"{HEADING}a gpu:big:1 x\nb gpu:small:1 x\nc gpu:t4:1 x\nd gpu:4 amd,mi210\n"
    machine = read(text, ccs=["9.0", "6.1"])
    assert kinds(machine) == {"a": ["9.0"], "b": ["6.1"], "c": ["7.5"]}
    assert any("not NVIDIA's" in note for note in machine.notes)


def test_platforms_stay_apart_and_a_flag_chooses_one():
    files = [SAMPLES / "scontrol.txt"]
    assert target(files=files).platforms == ("linux-64", "linux-aarch64")
    arm = target(files=files, arch="aarch64")
    assert (arm.platforms, arm.gpus) == (("linux-aarch64",), (("gh200", "9.0"),))
    assert "Left out gpu01, of another platform." in arm.notes


def test_kubernetes_labels_old_and_new():
    machine = target(files=[SAMPLES / "kubectl.json"])
    found = {
        g.names: (g.machine.driver, g.machine.max_cuda, len(g.machine.gpus)) for g in machine.groups
    }
    assert found == {
        ("kepler-1",): ("470.82", "11.4", 1),
        ("hopper-1",): ("570.172.08", "12.8", 2),
        ("gke-1",): (None, None, 1),
    }
    assert {gpu.cc for gpu in machine.gpus} == {"3.7", "8.9", "9.0"}
    assert (machine.driver, machine.max_cuda, machine.glibc) == ("470.82", "11.4", None)
    assert "The driver of gke-1 is not known." in machine.notes


def test_saved_reports_join_as_the_lowest_of_each():
    machine = target(files=[SAMPLES / "detect.json"])
    assert (machine.driver, machine.max_cuda, machine.glibc) == ("470.199.02", "11.4", "2.17")
    assert kinds(machine) == {"gpu01.cluster.example": ["7.0"], "new1": ["9.0"]}


def test_reports_that_srun_labelled_and_interleaved(read):
    reports = [line for line in (SAMPLES / "detect.json").read_text().splitlines() if "{" in line]
    first, second = (json.dumps(json.loads(line), indent=1).splitlines() for line in reports)
    text = "".join(f" 0: {a}\n10: {b}\n" for a, b in zip(first, second, strict=True))
    assert read(text) == target(files=[SAMPLES / "detect.json"])


def test_reports_fill_in_a_listing():
    machine = target(files=[SAMPLES / "sinfo.txt", SAMPLES / "detect.json"])
    (group,) = (group for group in machine.groups if "gpu01" in group.names)
    assert (group.names, group.machine.driver) == (("gpu01",), "470.199.02")
    assert len(group.machine.gpus) == 4
    assert select(machine, "gpu01") == "--gres=gpu:v100:1 --exclude='gpu[02-16]'"


def test_one_broken_node_is_a_note(read):
    broken = '{"schema": 1, "host": "n9", "machine": {"gpus": [{"name": "T4"}], "broken": "dead"}}'
    machine = read((SAMPLES / "detect.json").read_text() + broken)
    assert machine.broken is None
    assert "The driver of n9 does not work: dead." in machine.notes


def test_a_clusters_report_reads_back(read):
    machine = target(files=[SAMPLES / "scontrol.txt"])
    again = read(json.dumps(Report("ok", machine).to_json()))
    assert again.to_json() == machine.to_json()


def test_like_nodes_with_one_gpu_each_are_one_gpu(read):
    machine = read(f"{HEADING}n[00001-10000] gpu:t4:1 x\n")
    assert (len(machine.gpus), [len(group.names) for group in machine.groups]) == (1, [10_000])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["old1"], "--gres=gpu:k80:1"),
        (["gpu17"], "--gres=gpu:1 --constraint=a100"),
        (["gpu01", "gpu17", "new1"], "--gres=gpu:1 --constraint='a100|h100|v100'"),
    ],
)
def test_slurm_selectors(names, expected):
    assert select(target(files=[SAMPLES / "sinfo.txt"]), *names) == expected


def test_a_selector_falls_back_on_partitions_and_then_names(read):
    text = "NODELIST GRES PARTITION\na gpu:t4:1 x\nb gpu:l4:1 x\nc gpu:k80:1 x\nd gpu:k40:1 y\n"
    assert select(read(text), "a", "b") == "--gres=gpu:1 --partition=x --exclude=c"


def test_kubernetes_selectors():
    machine = target(files=[SAMPLES / "kubectl.json"])
    product = "nvidia.com/gpu.product"
    assert select(machine, "kepler-1", "hopper-1") == (
        f"{product} in (NVIDIA-H100-80GB-HBM3-MIG-3g.40gb,Tesla-K80)"
    )
    assert select(machine, "gke-1", "kepler-1") == (
        f"cloud.google.com/gke-accelerator=nvidia-l4 or {product}=Tesla-K80"
    )


def test_hostlists():
    assert expand("a[08-10,7],b,r[1-2]n[1-2]") == [
        *("a08", "a09", "a10", "a7", "b", "r1n1", "r1n2", "r2n1", "r2n2")
    ]
    assert compress(["g03", "g01", "g02", "g07", "login"]) == ["g[01-03,07]", "login"]


@settings(derandomize=True, deadline=None)
@given(st.sets(st.text("ab-019", min_size=1, max_size=4), min_size=1))
def test_a_compressed_list_expands_to_its_names(names):
    assert sorted(expand(",".join(compress(names)))) == sorted(names)
