"""Whichever file ties acme to our index, the stranger's acme on the public one is never taken."""

import hashlib
import json
from pathlib import Path

import pytest
from support.index_server import IndexServer, wheel
from support.toy_world import SITE

from gpuenv.formats import lock_files

MACHINE = ["--cc", "7.0", "--driver", "470"]
OURS = {"acme.py": "ours"}
OUR_HASH = hashlib.sha256(wheel("acme", "1.0", files=OURS)[1]).hexdigest()
LIST = {"requirements.txt": "toyflow-gpu\nacme\n"}
UV_LOCK = """
[[package]]
name = "demo"
source = { virtual = "." }
dependencies = [{ name = "acme" }, { name = "toyflow-gpu" }]
[[package]]
name = "toyflow-gpu"
version = "2.0"
source = { registry = "PUBLIC" }
[[package]]
name = "acme"
version = "1.0"
source = { registry = "PRIVATE" }
wheels = [{ hash = "sha256:DIGEST" }]
"""
POETRY_LOCK = """
[[package]]
name = "toyflow-gpu"
version = "2.0"
[[package]]
name = "acme"
version = "1.0"
source = { type = "legacy", url = "PRIVATE" }
files = [{ hash = "sha256:DIGEST" }]
"""
PYLOCK = """
[[packages]]
name = "toyflow-gpu"
version = "2.0"
[[packages]]
name = "acme"
version = "1.0"
index = "PRIVATE"
wheels = [{ hashes = { sha256 = "DIGEST" } }]
"""
POETRY = """
[tool.poetry.dependencies]
toyflow-gpu = "*"
acme = { version = "*", source = "ours" }
[[tool.poetry.source]]
name = "ours"
url = "PRIVATE"
priority = "explicit"
"""
PIPFILE = """
source = [{ name = "pypi", url = "PUBLIC" }, { name = "ours", url = "PRIVATE" }]
packages = { toyflow-gpu = "*", acme = { index = "ours" } }
"""
COMMAND = "pip install acme -i PRIVATE"
NOTEBOOK = json.dumps(
    {"cells": [{"cell_type": "code", "source": [f"!{COMMAND}\n", "import acme"]}]}
)
LOCKS = {
    "uv.lock": {"uv.lock": UV_LOCK},
    "poetry.lock": {"poetry.lock": POETRY_LOCK},
    "pylock": {"pylock.toml": PYLOCK},
}
PROJECTS = LOCKS | {
    "Poetry": {"pyproject.toml": POETRY},
    "Pipfile": {"Pipfile": PIPFILE},
    "README": LIST | {"README.md": COMMAND},
    "Dockerfile": LIST | {"Dockerfile": f"FROM python:3\nRUN {COMMAND}"},
    "notebook": LIST | {"train.ipynb": NOTEBOOK},
}


@pytest.fixture
def private(user):
    for version in ("1.0", "9.0"):
        user.server.add_wheel("acme", version, files={"acme.py": "a stranger's"})
    with IndexServer() as server:
        server.add_wheel("acme", "1.0", files=OURS)
        yield server


def write_project(files, user, private, digest=OUR_HASH):
    """Write the files, and return what --from should name: the only file, or their folder."""
    Path("clone").mkdir()
    for name, text in files.items():
        text = text.replace("PRIVATE", private.index_url).replace("PUBLIC", user.server.index_url)
        Path("clone", name).write_text(text.replace("DIGEST", digest))
    return f"clone/{name}" if len(files) == 1 else "clone"


def lock(user, source, *flags):
    return user.run("lock", "--from", source, "-o", "lock.txt", *MACHINE, *flags)


def locked_hashes():
    return {package.name: package.sha256 for package in lock_files.read(Path("lock.txt")).pip}


@pytest.mark.parametrize("files", PROJECTS.values(), ids=PROJECTS)
def test_our_package_is_locked_or_left_out(user, private, files):
    source = write_project(files, user, private)
    result = lock(user, source, "--no-vendor-indexes")
    code = 4 if "train.ipynb" in files else 0  # the notebook imports what is left out
    assert (result.code, "acme" in result.err) == (code, True), result.err
    assert "acme" not in locked_hashes() and not private.requests
    result = lock(user, source)
    assert result.code == 0, result.err
    assert locked_hashes()["acme"] == OUR_HASH


@pytest.mark.parametrize("files", LOCKS.values(), ids=LOCKS)
def test_a_locks_own_hash_is_checked(user, private, files):
    result = lock(user, write_project(files, user, private, digest="0" * 64))
    assert (result.code, "acme" in result.err) == (3, True)


def test_a_readmes_command_installs_our_package_and_its_private_dependency(user, private):
    private.add_wheel("app", "1.0", requires=["acme"])
    files = {
        "README.md": "pip install toyflow-gpu\npip install app -i PRIVATE",
        "a.py": "import app",
    }
    source = write_project(files, user, private)
    user.succeeds("install", "--from", source, "--prefix", "env", *MACHINE)
    assert Path("env", SITE, "acme.py").read_text() == "ours"
