"""The bridge and conda-forge's supplies in locks, bundles and environments."""

import os
import subprocess
from pathlib import Path

import pytest
from support.hosts import PYTHON
from support.toy_world import SITE, source_tree

from gpuenv import bridge
from gpuenv.environment.prefix import python_in
from gpuenv.formats import lock_files

MACHINE = ["--cc", "7.0", "--driver", "470"]


def has_old_names():
    command = [python_in(Path("env").absolute()), "-c", "from collections import Mapping"]
    return subprocess.run(command, capture_output=True).returncode == 0


def test_it_installs_from_a_bundle_and_a_strangers_package_is_never_asked_for(user):
    user.server.add_wheel("gpuenv-bridge", "9.0")
    lock = user.lock("--with", "gpuenv-bridge")
    assert lock.about.bridge.version == bridge.version_for(bridge.ALIASES)
    user.succeeds("download", "conda-lock.yml", "bundle")
    user.succeeds("install", "--offline", "bundle", "--prefix", "env", *MACHINE)
    assert has_old_names() and not user.server.asked("gpuenv.bridge")

    Path("conda-lock.yml").unlink()
    user.lock()
    user.succeeds("install", "conda-lock.yml", "--prefix", "env", *MACHINE)
    assert not has_old_names()


@pytest.mark.parametrize("line", ["gpuenv-bridge==1.0+aliases", "gpuenv_bridge[aliases]"])
def test_a_line_of_pip_freeze_means_gpuenvs_own(user, line):
    Path("frozen.txt").write_text(f"toyflow-gpu==2.0\n{line}\n")
    user.succeeds("solve", "--from", "frozen.txt", "-o", "solved.txt", *MACHINE)
    lines = Path("solved.txt").read_text().splitlines()
    assert not [line for line in lines if "bridge" in line and not line.startswith("#")]
    user.succeeds("lock", "--from", "solved.txt", "-o", "pylock.toml", *MACHINE)
    assert lock_files.read(Path("pylock.toml")).about.bridge
    assert not user.server.asked("gpuenv.bridge")


def test_a_lock_with_an_unknown_or_altered_bridge_is_refused(user):
    own = user.lock("--with", "gpuenv-bridge").about.bridge
    text = Path("conda-lock.yml").read_text()
    for old, new in ((own.version, "99.0+aliases"), (own.sha256, "0" * 64)):
        Path("conda-lock.yml").write_text(text.replace(old, new))
        assert user.run("download", "conda-lock.yml", "bundle").code == 2


def test_the_command_writes_the_wheel(user):
    user.succeeds("bridge", "tensorflow1")
    assert Path(bridge.filename_for(bridge.version_for(bridge.TENSORFLOW1))).is_file()
    assert user.run("bridge", "../x").code == user.run("bridge", "../x+aliases").code == 2


def test_a_library_and_a_build_come_from_conda_forge_where_it_has_them(user):
    server = user.server
    for name in ("soundfile", "pydub"):
        server.add_wheel(name, "0.10")
    server.add_sdist("dlib", "19.21.0", source_tree("dlib", "19.21.0"))
    server.add_conda("libsndfile", "1.0")
    server.add_conda("dlib", "19.21", depends=[f"python {PYTHON}.*"], files={f"{SITE}/dlib.py": ""})
    lock = user.lock("--with", "soundfile", "--with", "dlib", "--with", "pydub")
    assert {"libsndfile", "dlib"} <= {package.name for package in lock.conda}
    assert {"dlib", "pydub"} & {package.name for package in lock.pip} == {"pydub"}


def test_mpi4pys_wheel_gets_an_mpi_library(user):
    user.server.add_wheel("mpi4py", "4.1.0")
    libraries = {"mpich", "msmpi"}
    for name in libraries:
        user.server.add_conda(name, "1.0")
    locked = {package.name for package in user.lock("--with", "mpi4py").conda}
    assert locked & libraries == {"msmpi" if os.name == "nt" else "mpich"}


def test_no_index_is_asked_for_a_bridge_that_is_in_a_failed_imports_traceback(user):
    user.server.add_wheel("gpuenv-bridge", "9.0")
    user.server.add_wheel("numpy", "1.24.0", files={"numpy/__init__.py": "import nowhere"})
    Path("train.py").write_text("import toyflow, numpy")
    flags = ["-f", "toyflow", "--with", "gpuenv-bridge", "--prefix", "env", *MACHINE]
    assert user.run("install", "--from", "train.py", *flags).code == 1
    assert not user.server.asked("gpuenv.bridge")
