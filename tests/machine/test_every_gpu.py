"""Every GPU in a --machine file is read, or named in a message."""

import html
import json
from pathlib import Path

import pytest

from gpuenv.errors import InputError
from gpuenv.machine.target import target

SAMPLES = Path(__file__).parent / "samples"
HEADING = (
    "| NVIDIA-SMI 470.57.02    Driver Version: 470.57.02    CUDA Version: 11.4 |\n"
    "| GPU  Name    Persistence-M| Bus-Id   Disp.A | Volatile Uncorr. ECC |\n"
)


def table(*names):
    text = HEADING
    for index, name in enumerate(names):
        text += f"|   {index}  {name}   Off  | 00000000:{index:02}:00.0 Off |   N/A |\n"
        text += "| 30%   35C    P4    20W / 350W |   2MiB / 24576MiB |   0%   Default |\n"
    return text + "|   0   N/A  N/A   1204   C   /home/a100/bin/python   N/A |\n"


@pytest.fixture
def read(tmp_path):
    def run(*texts, **flags):
        for index, text in enumerate(texts):
            (tmp_path / str(index)).write_text(text, "utf-8")
        return target(files=[tmp_path / str(index) for index in range(len(texts))], **flags)

    return run


def ccs(machine):
    return " ".join(sorted(gpu.cc for gpu in machine.gpus))


MANGLINGS = {
    "on one line": lambda text: text.replace("\n", " "),
    "on one line, with single spaces": lambda text: " ".join(text.split()),
    "escaped for Markdown": lambda text: text.replace("|", "\\|").replace("_", "\\_"),
    "in a Markdown cell": lambda text: text.replace("|", "\\|").replace("\n", "<br>"),
    "without bars": lambda text: text.replace("|", " "),
    "as HTML": lambda text: html.escape(text).replace(" ", "&nbsp;"),
    "as a string in a log": lambda text: json.dumps(text),
    "with box characters": lambda text: text.replace("|", "│"),
    "with tabs": lambda text: text.replace("  ", "\t"),
    "with blank lines": lambda text: text.replace("\n", "\n\n"),
}


@pytest.mark.parametrize("mangling", MANGLINGS)
def test_a_mangled_table_keeps_every_gpu(read, mangling):
    machine = read(MANGLINGS[mangling](table(*["A100-SXM4-40GB"] * 7, "Tesla K80")))
    assert ccs(machine) == "3.7" + " 8.0" * 7
    assert (machine.driver, machine.max_cuda, machine.notes) == ("470.57.02", "11.4", ())


@pytest.mark.parametrize("mangling", MANGLINGS)
@pytest.mark.parametrize("name", ["Graphics Device", "NVIDIA GeForce ...", "ERR!"])
def test_a_mangled_table_names_an_unknown_gpu(read, mangling, name):
    with pytest.raises(InputError, match=name):
        read(MANGLINGS[mangling](table("Tesla T4", name)))


@pytest.mark.parametrize("sample", ["collect-env.txt", "smi-q.xml", "smi-384.txt", "smi-wsl.txt"])
def test_a_sample_on_one_line(read, sample):
    text = (SAMPLES / sample).read_text()
    assert read(text.replace("\n", " ")) == read(text)


@pytest.mark.parametrize(
    ("text", "expected", "driver"),
    [
        ("A100-PCIE-40GB, 450.51.06\nTesla P4, 450.51.06", "6.1 8.0", "450.51.06"),
        ("Tesla T4, 7.5\nNVIDIA Graphics Device, 12.0", "12.0 7.5", None),
        ("Tesla T4, 7.5\nPrototype, 9.0", "7.5 9.0", None),
        ("0, Tesla T4, P4, 550.67\n1, A10, P0, 550.67", "7.5 8.6", "550.67"),
        ("0, Tesla T4, 15360 MiB\n1, Tesla T4, 15360 MiB", "7.5 7.5", None),
        ("index\tname\tdriver_version\n0\tT4\t550.67\n1\tA30\t550.67", "7.5 8.0", "550.67"),
        ("0\tTesla T4\t550.67\n1\tA30\t550.67", "7.5 8.0", "550.67"),
        ("GPU Name;Compute Cap\nNew;12\nOld;6,1", "12.0 6.1", None),
        ('name,memory.total\nA30,"24,576 MiB"\n\nL4,"23,034 MiB"', "8.0 8.9", None),
        ("| name | driver_version |\n|---|---|\n| A30 | 550.67 |", "8.0", "550.67"),
        ("name\nA30\nTesla T4\nme@host:~$", "7.5 8.0", None),
        ("My GPUs\nA100-SXM4-40GB\nTesla T4", "7.5 8.0", None),
        ("Tesla T4, 550.67\n英伟达4090, 550.67\n3090, 550.67", "7.5 8.6 8.9", "550.67"),
        ("- 2x Tesla T4\n- A30", "7.5 7.5 8.0", None),
        ("GPU 0: Tesla T4\nGPU 1: 4090\nGPU 2: 45% used", "7.5 8.9", None),
        ("535.104.05, 8.6", "8.6", "535.104.05"),
        ("NVIDIA GeForce RTX 3090, 350.00, 535.104.05", "8.6", "535.104.05"),
        ("NVIDIA GeForce RTX 3090, 350.00, 536.23", "8.6", "536.23"),
        ("NVIDIA H100 80GB HBM3, 700.00", "9.0", None),
        ("NVIDIA GeForce RTX 4090, 431.27", "8.9", None),
        ("name, power.draw [W]\nNVIDIA H100 PCIe, 550.67", "9.0", None),
        ("name, driver_version Tesla T4, 550.67 Tesla K80, 550.67", "3.7 7.5", None),
        ("GPU 0: A30 (UUID: GPU-1) GPU 1: Tesla T4 (UUID: GPU-2)", "7.5 8.0", None),
        ("GPU: RTX 3090\nDriver Version: 535.104.05", "8.6", "535.104.05"),
        ("[0] Tesla T4 | 40'C\n[1] NVIDIA RTX 6000 Ada Generation | 40'C", "7.5 8.9", None),
        (table("Tesla T4") + "|  1  Tesla K80   Off  |", "3.7 7.5", "470.57.02"),
        (table("Tesla T4") + "My T4 works, but the V100 does not.", "7.0 7.5", "470.57.02"),
        (table("Tesla T4") + "me@rtx3090:~$ L2 cache: AMD A10-7850K", "7.5", "470.57.02"),
        (table("Tesla T4") + "name, driver_version\nTesla T4, 470.57.02", "7.5", "470.57.02"),
        (
            table("Tesla T4") + "01:00.0 3D controller: NVIDIA Corporation GF119 [GeForce GT 610]",
            "2.1 7.5",
            "470.57.02",
        ),
    ],
)
def test_every_gpu_is_read(read, text, expected, driver):
    machine = read(text)
    assert (ccs(machine), machine.driver) == (expected, driver)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("Tesla T4\nNVIDIA RTX 6000", "RTX 6000"),
        ("Tesla T4\nNVIDIA Prototype", "Prototype"),
        ("Z900\nTesla T4", "Z900"),
        ("Tesla T4, 15360 MiB\nPrototype, 8000 MiB", "Prototype"),
        ("Tesla T4, 550.67\n[Unknown Error], 550.67", "Unknown Error"),
        ("0, 样机, 550.67\n1, Tesla T4, 550.67", "样机"),
        ("Tesla T4, 550.67\nPrototype, 550.67, 3", "Prototype"),
        ('Device 0: "Tesla T4"\nDevice 1: "Prototype"', "Prototype"),
        ("GPU models and configuration: Prototype\nNvidia driver version: 550.67", "Prototype"),
        ("Prototype, 535.104.05", "Prototype"),
        ("name\nTesla T4\nPrototype", "Prototype"),
        ("name, compute_cap\nTesla T4, 7.5\nPrototype, [N/A]", "Prototype"),
        ("GPU 0: Tesla T4\nGPU 1: Prototype", "Prototype"),
        ("GPU 0: Prototype (UUID: GPU-1)\nDriver Version: 550.67", "Prototype"),
        ("01:00.0 3D controller: NVIDIA Corporation GA999 (rev a1)", "GA999"),
        (table("Tesla T4") + "We also have a GeForce RTX 9990.", "RTX 9990"),
        (table(*["NVIDIA GeForce ..."] * 2) + "GPU 0: NVIDIA GeForce RTX 3060", "GeForce ..."),
        ("NVIDIA H100 PCIe, 550.67, 612.34", "550.67 or 612.34"),
        ("Tesla T4\n" + "".join(f"Tesla X{number}\n" for number in range(200)), "limit"),
        ("AMD Radeon RX 6800 XT", "Radeon"),
        ("name, driver_version\nIntel Arc A770, 1.3", "Arc A770"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_gpu_that_cannot_be_read_is_named(read, text, named):
    with pytest.raises(InputError, match=named):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        HEADING,
        table("Tesla T4") + "| ?? | 00000000:41:00.0 Off | N/A |",
        "==NVSMI LOG==\nDriver Version : 550.67\nAttached GPUs : 2\n",
    ],
)
def test_a_gpu_that_shows_without_a_name_needs_a_flag(read, text):
    with pytest.raises(InputError, match="--cc"):
        read(text)
    assert "8.6" in ccs(read(text, ccs=["8.6"]))


def test_another_makers_gpu_beside_nvidias_is_a_note(read):
    machine = read("GPU 0: Tesla T4\nGPU 1: AMD Radeon Pro W6800")
    assert ccs(machine) == "7.5"
    assert any("W6800" in note for note in machine.notes)


@pytest.mark.parametrize("sample", ["sinfo.txt", "scontrol.txt", "detect.json"])
@pytest.mark.parametrize("pasted", [table("Tesla T4"), "GPU 0: Tesla T4 (UUID: GPU-1)\n"])
def test_two_forms_in_one_file_are_refused(read, sample, pasted):
    with pytest.raises(InputError, match="--machine"):
        read((SAMPLES / sample).read_text() + pasted)


def test_one_node_name_in_two_listings_keeps_both_gpus(read):
    assert ccs(read("gpu1 gpu:t4:1\n", "gpu1 gpu:k80:1\n")) == "3.7 7.5"


def test_a_report_of_one_gpu_does_not_settle_another_on_its_node(read):
    report = '{"schema": 1, "host": "n1", "machine": {"gpus": [{"name": "%s"}]}}'
    with pytest.raises(InputError, match="big"):
        read("n1 gpu:t4:1,gpu:big:1\n", report % "T4")
    assert ccs(read("n1 gpu:t4:1,gpu:big:1\n", report % "H100")) == "7.5 9.0"


@pytest.mark.parametrize("name", ["RTX 3060", "2x RTX 3060"])
def test_a_count_does_not_multiply_the_gpus_of_a_file(read, name):
    assert ccs(read(table(*["NVIDIA GeForce ..."] * 2), gpus=[name])) == "8.6 8.6"
