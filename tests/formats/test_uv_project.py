"""--format uv, held to what uv itself makes of the result."""

import os
import subprocess
import sys

import pytest
import tomlkit
from support.index_server import IndexServer
from support.projects import INDEX, machine
from uv import find_uv_bin

from gpuenv import answers
from gpuenv.errors import InputError
from gpuenv.formats.registry import format_to_write
from gpuenv.specs import make_manifest

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
VENDOR = "https://download.pytorch.org/whl/"
OWN = """\
# Our own words.
[project]
name = "demo"
version = "1.0"
requires-python = ">=3.9"
dependencies = [
    "Tqdm >= 4",  # for the bar
    "torch==2.4.1",
]

[tool.ruff]
line-length = 88
"""
BY_EXTRA = f"""\
[project]
name = "demo"
version = "1.0"
dependencies = ["tqdm"]

[project.optional-dependencies]
cpu = ["torch==2.4.1"]
gpu = ["torch==2.4.1"]

[tool.uv]
conflicts = [[{{ extra = "cpu" }}, {{ extra = "gpu" }}]]

[tool.uv.sources]
torch = [{{ index = "cpu", extra = "cpu" }}, {{ index = "cuda", extra = "gpu" }}]

[[tool.uv.index]]
name = "cpu"
url = "{VENDOR}cpu"
explicit = true

[[tool.uv.index]]
name = "cuda"
url = "{VENDOR}cu124"
explicit = true
"""


def written(output, *frameworks, source=None, driver="520"):
    """The Python is the one that runs the tests, for uv must find it."""
    manifest = make_manifest(INDEX, frameworks, format="uv", python=PYTHON)
    asked = answers.question(manifest, machine(driver=driver), INDEX, source)
    output.write_text(answers.environment_file(asked, answers.solve(asked), output))
    return output.read_text()


def locked(path):
    """What `uv lock` chooses, with loopback indexes in the places of PyPI and the vendor's."""
    with IndexServer() as pypi, IndexServer() as cuda, IndexServer() as cpu:
        for name, version in ("tqdm", "4.0"), ("numpy", "1.26.4"), ("torch", "2.4.1"):
            pypi.add_wheel(name, version)
        cuda.add_wheel("torch", "2.4.1+cu118")
        cuda.add_wheel("tqdm", "4.1")
        cpu.add_wheel("torch", "2.4.1+cpu")
        text = path.read_text().replace(f"{VENDOR}cu118", cuda.index_url)
        text = text.replace(f"{VENDOR}cpu", cpu.index_url).replace(VENDOR, f"{cpu.url}/")
        path.write_text(text)
        variables = {k: v for k, v in os.environ.items() if not k.startswith(("UV_", "PIP_"))}
        command = [
            find_uv_bin(),
            "lock",
            "--no-cache",
            "--no-python-downloads",
            "-p",
            sys.executable,
        ]
        variables |= {"UV_DEFAULT_INDEX": pypi.index_url, "NO_PROXY": "127.0.0.1"}
        subprocess.run(command, cwd=path.parent, env=variables, check=True)
    packages = tomlkit.parse(path.with_name("uv.lock").read_text())["package"]
    return {f"{one['name']} {one['version']}" for one in packages}


def test_a_new_project_takes_only_the_framework_from_the_vendor(tmp_path):
    path = tmp_path / "pyproject.toml"
    (tmp_path / "requirements.txt").write_text("torch==2.4.1\ntqdm\n")
    assert format_to_write(None, path).name == "uv"
    written(path, source=tmp_path / "requirements.txt")
    assert {"torch 2.4.1+cu118", "tqdm 4.0"} <= locked(path)


@pytest.mark.parametrize("is_read", [True, False])
def test_the_rest_of_the_file_is_kept(tmp_path, is_read):
    path = tmp_path / "pyproject.toml"
    path.write_text(OWN)
    request = {"source": tmp_path} if is_read else {}
    once = written(path, "torch==2.4.1", **request)
    assert set(OWN.split("\n")) - set(once.split("\n")) == {'requires-python = ">=3.9"'}
    assert written(path, "torch==2.4.1", **request) == once
    assert {"torch 2.4.1+cu118", "tqdm 4.0"} <= locked(path)


def test_an_extra_for_the_cpu_keeps_its_index(tmp_path):
    path = tmp_path / "pyproject.toml"
    path.write_text(BY_EXTRA)
    written(path, source=path)
    assert {"torch 2.4.1+cu118", "torch 2.4.1+cpu"} <= locked(path)


def test_a_build_from_pypi_loses_its_old_index(tmp_path):
    path = tmp_path / "pyproject.toml"
    written(path, "torch==2.4.1")
    written(path, "torch==2.4.1", driver="550")
    assert "torch 2.4.1" in locked(path)


@pytest.mark.parametrize(
    "text", ["[project", "project = 3", '[project]\ndynamic = ["dependencies"]']
)
def test_a_file_that_cannot_be_edited_is_left_alone(tmp_path, text):
    path = tmp_path / "pyproject.toml"
    path.write_text(text)
    with pytest.raises(InputError):
        written(path, "torch==2.4.1")
    assert path.read_text() == text
