"""From a repository's folder to an environment whose imports have been tried."""

import json
import subprocess
from pathlib import Path

from support.hosts import PLATFORM_TAG, not_on_windows
from support.interruptions import GPUENV
from support.toy_world import CP, SITE, source_tree

from gpuenv.formats import lock_files

INSTALL = ["install", "--from", "clone", "--prefix", "env", "--cc", "7.0", "--driver", "470"]


def clone(requirements, code):
    Path("clone").mkdir()
    Path("clone/requirements.txt").write_text("\n".join(["toyflow-gpu==2.0", *requirements]))
    Path("clone/train.py").write_text(f"import toyflow\nprint(toyflow.build)\n{code}")


def faults_in(result):
    report = json.loads(result.out)
    return [f["message"] for f in report["findings"] if f["severity"] != "note"]


def test_pins_date_a_repository_and_what_cannot_be_had_does_not_sink_it(user):
    server = user.server
    for number in (1, 2, 3):
        server.add_wheel("free", f"{number}.0", day=f"{2017 + number}-01-01")
        server.add_wheel("gone", f"{number}.1", day=f"{2017 + number}-01-01")
    server.add_wheel("dated", "1.0", day="2019-03-01", tag=f"{CP}-{CP}-{PLATFORM_TAG}")
    clone(["free", "dated==1.0", "gone==2.0"], "import dated, free, gone\nimport yaml\n")
    result = user.run(*INSTALL, "--json")
    faults = faults_in(result)
    assert result.code == 1  # the program cannot start, and the environment stays
    lock = lock_files.read(Path("env/conda-lock.yml"))
    found = {package.name: package.version for package in lock.pip}
    assert (lock.about.era[:4], found["free"], found["gone"]) == ("2019", "2.0", "2.1")
    [missing] = faults  # the index has no PyYAML
    assert missing.startswith("yaml (train.py:4)")


def test_each_failing_import_or_build_names_its_package(user):
    server = user.server
    server.add_wheel("outer", "1.0", requires=["inner"], files={"outer.py": "import inner"})
    server.add_wheel("inner", "3.0", files={"inner.py": "raise TypeError('too new')"})
    server.add_wheel("crash", "1.0", files={"crash.py": "import os; os._exit(9)"})
    server.add_sdist("bad", "1.0", source_tree("bad", "1.0", setup="1 / 0"))
    code = "import crash, helper, outer\nhelper.removed()\nopen('ran', 'w')\n"
    clone(["outer", "crash", "helper", "bad"], code)
    result = user.run(*INSTALL, "--json")
    faults = faults_in(result)
    assert result.code == 1  # the program cannot start, and the environment stays
    assert (len(faults), list(Path().rglob("ran"))) == (4, [])
    for blamed in ("bad==1.0", "crash 1.0", "helper 1.0", "inner 3.0"):
        assert sum(blamed in fault for fault in faults) == 1
    assert any("bad==1.0" in fault and "ZeroDivisionError" in fault for fault in faults)


def test_a_build_that_fails_without_the_word_error_gives_its_last_words(user):
    tree = source_tree("bad", "1.0", setup="raise SystemExit('No package cairo found')")
    user.server.add_sdist("bad", "1.0", tree)
    clone(["bad"], "")
    [fault] = faults_in(user.succeeds(*INSTALL, "--json"))
    assert "cairo" in fault


def test_an_import_that_needs_a_gpu_is_not_blamed_where_there_is_none(user):
    error = "RuntimeError('FAILED_PRECONDITION: No visible GPU devices.')"
    user.server.add_wheel("eager", "1.0", files={"eager.py": f"raise {error}"})
    clone(["eager"], "import eager\n")
    result = user.run(*INSTALL, "--json")
    assert (json.loads(result.out)["status"], faults_in(result)) == ("unknown", [])


def test_a_warm_install_builds_nothing_and_notices_an_edited_cache(user):
    clone(["nowheel"], "import nowheel\n")
    assert faults_in(user.succeeds(*INSTALL, "--json")) == []
    [cached] = (user.home / "cache/packages").rglob("toylib.txt")
    cached.write_text("1.7")
    user.server.fault("toybuild", "404")
    user.succeeds(*INSTALL[:1], "env/conda-lock.yml", "--prefix", "other", *INSTALL[5:])
    assert Path("other/share/toylib.txt").read_text() == "1.0"
    assert "2.0" in Path("other", SITE, "toyflow/__init__.py").read_text()


def test_a_release_that_conda_brings_too_is_installed_from_the_locked_wheel(user):
    info = f"{SITE}/helper-1.0.dist-info"
    files = {f"{info}/METADATA": "Metadata-Version: 2.1\nName: helper\nVersion: 1.0\n\nconda's"}
    user.server.add_conda("toylib", "1.1", files=files | {f"{info}/RECORD": ""})
    clone(["helper"], "import helper\n")
    assert faults_in(user.succeeds(*INSTALL, "--as-of", "now", "--json")) == []
    assert "conda's" not in Path("env", info, "METADATA").read_text()


def test_a_wheel_replaces_a_conda_package_that_distutils_installed(user):
    info = f"{SITE}/helper-0.1-py3.egg-info"
    files = {info: "Metadata-Version: 1.1\nName: helper\nVersion: 0.1\n", f"{SITE}/stale.py": ""}
    user.server.add_conda("helper", "0.1", files=files)
    user.server.add_conda("toylib", "1.1", depends=["helper"])
    clone(["helper==1.0"], "import helper\n")
    for _ in range(2):
        assert faults_in(user.succeeds(*INSTALL, "--as-of", "now", "--json")) == []
    assert not any(Path("env", name).exists() for name in files)


def test_a_pin_that_is_at_odds_with_another_moves_the_least(user):
    for number in (1, 2, 3):
        user.server.add_wheel("base", f"{number}.0", day=f"{2017 + number}-01-01")
    user.server.add_wheel("app", "1.0", day="2021-01-01", requires=["base>=2"])
    clone(["base==1.0", "app==1.0"], "")
    [warning] = faults_in(user.succeeds("lock", "--from", "clone", "-o", "r.txt", "--json"))
    assert "base==1.0 became 2.0" in warning


@not_on_windows("TensorFlow 2.14 has no GPU build for Windows")
def test_a_framework_that_only_reads_data_need_not_find_its_gpu_libraries(user):
    files = {"tensorflow/__init__.py": "data = None"}
    user.server.add_wheel("tensorflow", "2.14.0", files=files)
    user.server.add_wheel("loader", "1.0", requires=["tensorflow"], files={"loader.py": ""})
    clone(["loader"], "import loader\n")
    assert faults_in(user.succeeds(*INSTALL, "--json")) == []
    assert user.run("check", *INSTALL[3:]).code == 0
    Path("env/conda-lock.yml").unlink()
    assert user.run("check", *INSTALL[3:]).code == 1


def test_check_repeats_the_warnings_about_the_code(user):
    clone([], "import sys\nif sys.argv:\n    {}.iteritems()\n")
    [warning] = faults_in(user.succeeds(*INSTALL, "--json"))
    assert faults_in(user.succeeds("check", *INSTALL[3:], "--json")) == [warning]


def test_a_failed_import_that_another_main_script_avoids_is_no_error(user):
    clone([], "")
    Path("clone/train_other.py").write_text("from toyflow import absent", encoding="utf-8")
    assert json.loads(user.run(*INSTALL, "--json").out)["status"] == "risky"
    chosen = user.run(*INSTALL, "--entry", "train_other.py", "--json")
    assert json.loads(chosen.out)["status"] == "fails"


def test_neither_no_deps_nor_a_guess_moves_the_authors_pin(user):
    for version in ("1.0", "2.0"):
        user.server.add_wheel("pinned", version)
    user.server.add_wheel("strict", "1.0", requires=["pinned<2"])
    user.server.add_wheel("tqdm", "1.0", requires=["pinned<2"])
    clone(["pinned==2.0"], "import strict\n")
    Path("clone/README.md").write_text("pip install strict --no-deps")
    Path("clone/plot.py").write_text("import tqdm")
    assert faults_in(user.succeeds(*INSTALL, "--as-of", "now", "--json")) == []
    found = {each.name: each.version for each in lock_files.read(Path("env/conda-lock.yml")).pip}
    assert (found["pinned"], found["strict"], found.get("tqdm")) == ("2.0", "1.0", None)
    assert faults_in(user.succeeds("check", *INSTALL[3:], "--json")) == []


def test_a_way_out_of_install_or_lock_is_the_same_command(user):
    clone([], "")
    Path("clone/requirements.txt").write_text("torch==1.4.0")
    Path("clone/train.py").write_text("import torch")
    result = user.run(*INSTALL[:5], "--gpu", "A100", "--driver", "570", "--json")
    ways = json.loads(result.out)["alternatives"]
    assert ways and all(way["args"][:3] == ["install", "--prefix", "env"] for way in ways)
    machine = ("--gpu", "A100", "--driver", "570")
    result = user.run("lock", "--from", "clone", "-o", "my-lock.yml", *machine, "--json")
    ways = json.loads(result.out)["alternatives"]
    assert ways and all(way["args"][:3] == ["lock", "--output", "my-lock.yml"] for way in ways)


def status_of(result):
    return json.loads(result.out)["status"]


def test_a_lock_that_lacks_what_the_program_imports_is_not_said_to_start(user):
    user.server.add_wheel("picky", "1.0", requires=["absent"])
    lock = ["lock", "--from", "clone", "-o", "r.txt", "--json"]
    clone(["picky"], "import picky\n")
    assert [status_of(user.run(*lock)) for _ in range(2)] == ["unknown", "unknown"]
    Path("clone/train.py").write_text("import toyflow", encoding="utf-8")
    assert status_of(user.run(*lock, "--upgrade")) == "risky"


def test_the_environment_shows_whether_another_package_brings_a_module(user):
    clone([], "import toybuf\n")
    Path("clone/requirements.txt").unlink()
    install = [*INSTALL, "-f", "toyflow==2.0", "--json"]
    assert status_of(user.run("solve", *install[1:3], *install[5:])) == "unknown"
    assert status_of(user.succeeds(*install)) == "ok"


def test_run_refuses_a_script_that_needs_its_repository_unless_the_command_finds_that(user):
    clone([], "")
    for name, text in {"mine/__init__.py": "", "tools/train.py": "import mine, toyflow"}.items():
        Path("clone", name).parent.mkdir()
        Path("clone", name).write_text(text, encoding="utf-8")
    Path("clone/setup.py").write_text("setup(name='mine')", encoding="utf-8")

    def run(*program):
        command = [*GPUENV, "run", *INSTALL[5:], "--", "python", *program]
        return subprocess.run(command, cwd="clone", capture_output=True, text=True)

    refused = run("tools/train.py")
    [way_out] = [line for line in refused.stderr.splitlines() if " gpuenv run " in line]
    assert refused.returncode == 1 and not Path("clone/env").exists()
    assert " --with . " in way_out and way_out.endswith(" -- python tools/train.py")
    assert run("-m", "tools.train").returncode == 0
    declined = user.succeeds(*INSTALL, "--entry", "tools/train.py", "--without", ".", "--json")
    assert status_of(declined) == "risky"


def test_a_repository_that_does_not_build_fails_only_if_its_program_needs_that(user):
    clone([], "")
    files = source_tree("mine", "1.0", setup="1 / 0")
    for name, text in (files | {"own/__init__.py": "", "tools/train.py": "import own"}).items():
        Path("clone", name).parent.mkdir(exist_ok=True)
        Path("clone", name).write_text(text, encoding="utf-8")
    for script, status in (("train.py", "risky"), ("tools/train.py", "fails")):
        assert status_of(user.run(*INSTALL, "--with", ".", "--entry", script, "--json")) == status
