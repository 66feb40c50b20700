"""`install` imports what was asked for, and takes other releases if that fails."""

import json
from pathlib import Path

from support.toy_world import BACKEND, source_tree

from gpuenv.formats import lock_files

MACHINE = ["--cc", "7.0", "--driver", "470"]


def publish(server):
    """`app` needs a name that `hub` 3 removed, and `strict` refuses `buffers` 2 in its own way."""
    for number, day in ((1, "2018-01-01"), (2, "2019-01-01"), (3, "2021-01-01")):
        code = "def download(): pass\n" if number < 3 else "def fetch(): pass\n"
        server.add_wheel("hub", f"{number}.0", day=day, files={"hub/__init__.py": code})
    files = {"app/__init__.py": "from hub import download\n"}
    server.add_wheel("app", "1.0", day="2018-02-01", requires=["hub"], files=files)
    server.add_wheel("buffers", "1.0", day="2018-01-01")
    server.add_wheel("buffers", "2.0", day="2021-01-01")
    files = {
        "strict/__init__.py": "import buffers\nassert buffers.__version__ < '2', 'size changed'"
    }
    server.add_wheel("strict", "1.0", day="2018-02-01", requires=["buffers"], files=files)


def findings(result, *severities):
    return [f for f in json.loads(result.out)["findings"] if f["severity"] in severities]


def versions(path):
    return {package.name: package.version for package in lock_files.read(Path(path)).pip}


def test_a_failed_import_is_mended_in_the_lock_and_the_environment(user):
    publish(user.server)
    user.lock("--with=app", "--with=strict")
    result = user.succeeds("install", "--prefix", "env", *MACHINE, "--json")
    assert [note["code"] for note in findings(result, "note")].count("mended") == 2
    assert versions("conda-lock.yml").items() >= {"hub": "2.0", "buffers": "1.0"}.items()
    assert len(list(Path("env").rglob("hub-2.0.dist-info"))) == 1
    assert user.run("lock", "--check").code == 0


def test_a_pin_is_never_moved_and_the_package_is_blamed(user):
    publish(user.server)
    flags = ["-f", "toyflow", "--with=app", "--with=hub==3.0", "--prefix", "env", *MACHINE]
    result = user.run("install", *flags, "--json")
    [error] = findings(result, "error")
    assert (result.code, error["code"], "app 1.0" in error["message"]) == (1, "import", True)
    assert versions("env/conda-lock.yml")["hub"] == "3.0"


def test_a_release_that_does_not_help_is_undone(user):
    server = user.server
    server.add_wheel("base", "1.0", day="2018-01-01")
    server.add_wheel("base", "2.0", day="2021-01-01")
    files = {"broken.py": "import base\nraise ValueError(base.__version__)"}
    server.add_wheel("broken", "1.0", day="2018-02-01", requires=["base"], files=files)
    user.lock("--with=broken")
    before = Path("conda-lock.yml").read_text()
    assert user.run("install", "--prefix", "env", *MACHINE).code == 1
    assert Path("conda-lock.yml").read_text() == before
    assert [path.name for path in Path("env").rglob("base-*.dist-info")] == ["base-2.0.dist-info"]


def test_a_release_that_was_tried_and_did_not_build_is_not_reported(user):
    tree = source_tree("hub", "1.0", setup="1 / 0") | {"hub/__init__.py": "def download(): pass"}
    user.server.add_sdist("hub", "1.0", tree, day="2018-01-01")
    user.server.add_wheel("hub", "2.0", day="2018-02-01")
    Path("train.py").write_text("import toyflow\nfrom hub import download", encoding="utf-8")
    Path("requirements.txt").write_text("toyflow-gpu==2.0\nhub", encoding="utf-8")
    result = user.run("install", "--from", ".", "--prefix", "env", *MACHINE, "--json")
    assert user.server.asked("hub-1.0") and versions("env/conda-lock.yml")["hub"] == "2.0"
    assert [fault["code"] for fault in findings(result, "error", "warning")] == ["import"]


def test_a_bundle_is_tried_and_never_mended(user):
    publish(user.server)
    files = {"eager.py": "raise NotImplementedError('Eager only works on NVIDIA GPUs')"}
    user.server.add_wheel("eager", "1.0", files=files)
    user.lock("--with=app", "--with=eager")
    user.succeeds("download", "conda-lock.yml", "bundle")
    user.server.requests.clear()
    result = user.run("install", "--offline", "bundle", "--prefix", "env", *MACHINE, "--json")
    [error] = findings(result, "error", "warning")
    assert (result.code, error["message"][:3], user.server.requests) == (1, "app", [])


def test_an_old_source_that_todays_tools_cannot_build_gets_those_of_its_time(user):
    tree = source_tree("gym", "1.0")
    tree["pyproject.toml"] = tree["pyproject.toml"].replace("toybuild", "tools")
    user.server.add_sdist("gym", "1.0", tree, day="2021-10-01")
    user.server.add_wheel("tools", "1.0", day="2021-01-01", files={"tools.py": BACKEND})
    user.server.add_wheel("tools", "2.0", day="2023-01-01", files={"tools.py": "1 / 0"})
    user.succeeds("install", "-f", "toyflow", "--with=gym", "--prefix", "env", *MACHINE)
    assert list(Path("env").rglob("gym.py"))


def test_a_repositorys_pin_moves_if_that_release_lacks_what_it_imports(user):
    publish(user.server)
    Path("clone").mkdir()
    Path("clone/requirements.txt").write_text("toyflow\nhub==1.0\n")
    Path("clone/train.py").write_text("import toyflow\nfrom hub import fetch\n")
    request = ["--from", "clone", *MACHINE]
    result = user.succeeds("install", *request, "--prefix", "env", "--json")
    assert "mended" in [note["code"] for note in findings(result, "note")]
    assert versions("env/conda-lock.yml")["hub"] == "3.0"
    user.succeeds("lock", *request, "-o", "env/conda-lock.yml")
    assert versions("env/conda-lock.yml")["hub"] == "3.0"
    user.succeeds("lock", *request, "--with=hub==1.0", "-o", "env/conda-lock.yml")
    assert versions("env/conda-lock.yml")["hub"] == "1.0"


def test_a_pinned_release_that_cannot_be_imported_becomes_its_correction(user):
    user.server.add_wheel("words", "3.9", day="2018-01-01", files={"words.py": "raise LookupError"})
    user.server.add_wheel("words", "3.9.1", day="2018-01-02", files={"words.py": ""})
    Path("clone").mkdir()
    Path("clone/requirements.txt").write_text("toyflow\nwords==3.9\n", encoding="utf-8")
    Path("clone/train.py").write_text("import toyflow, words\n", encoding="utf-8")
    user.succeeds("install", "--from", "clone", "--prefix", "env", *MACHINE)
    assert versions("env/conda-lock.yml")["words"] == "3.9.1"


def test_a_package_from_before_its_python_moves_forward(user):
    broken = {"spawner/__init__.py": "from . import base", "spawner/base.py": "dict(async=1)"}
    user.server.add_wheel("spawner", "1.0", day="2016-01-01", files=broken)
    user.server.add_wheel("spawner", "2.0", day="2017-06-01")
    user.server.add_wheel(
        "shell", "1.0", day="2016-01-01", requires=["spawner"], files={"shell.py": "import spawner"}
    )
    Path("clone").mkdir()
    Path("clone/requirements.txt").write_text("toyflow-gpu==2.0\nshell")
    Path("clone/train.py").write_text("import toyflow, shell")
    user.succeeds(
        "install", "--from", "clone", "--prefix", "env", "--as-of", "2017-01-01", *MACHINE
    )
    assert versions("env/conda-lock.yml")["spawner"] == "2.0"


def test_no_mend_adds_what_was_left_out_or_would_compile_for_a_branch(user):
    for name in ("pycuda", "tqdm"):
        user.server.add_wheel(name, "1.0", day="2018-01-01")
    Path("clone").mkdir()
    Path("clone/requirements.txt").write_text("toyflow\n")
    Path("clone/train.py").write_text("import toyflow\nif wanted:\n    import extra\n")
    Path("clone/extra.py").write_text("import pycuda, tqdm\n")
    flags = ["--from", "clone", "--without", "tqdm", "--prefix", "env", *MACHINE]
    result = user.succeeds("install", *flags, "--json")
    assert [warning["code"] for warning in findings(result, "warning")] == ["import", "import"]
    assert not {"pycuda", "tqdm"} & versions("env/conda-lock.yml").keys()
