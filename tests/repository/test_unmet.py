"""The status of a repository whose program imports something that will not be installed."""

import pytest
from support.projects import INDEX, machine

from gpuenv import answers
from gpuenv.errors import InputError
from gpuenv.model.issue import Reason, faults_in
from gpuenv.reporting.matrix_projects import judge_of
from gpuenv.reporting.reports import report_of
from gpuenv.specs import make_manifest

TORCH = "import torch\n"
MAIN = "\nif __name__ == '__main__':\n    pass\n"
LIBRARY = {
    "setup.py": "setup(name='my-lib', install_requires=['torch==2.5.1'])",
    "mine/__init__.py": TORCH,
}
PACKAGED = LIBRARY | {"tools/train.py": "import mine"}
PLAIN = {"requirements.txt": "torch==2.5.1\nscipy", "train.py": TORCH}


@pytest.fixture
def solve(files):
    def verdict(contents, on="8.0", **flags):
        for name, content in contents.items():
            files.write(name, content)
        manifest = make_manifest(INDEX, (), format="pip", **flags)
        asked = answers.question(manifest, machine(on), INDEX, files.folder)
        return answers.with_ways_out(asked, answers.solve(asked))

    return verdict


def outcome(verdict):
    return verdict.status, *(fault.reason for fault in faults_in(verdict.issues))


STOPS, MAY_STOP = ("fails", Reason.NEEDS_ITSELF), ("risky", Reason.NEEDS_ITSELF)
ASKS_VERSION = LIBRARY | {"mine/__init__.py": TORCH + "from ._version import v"}
EXAMPLE = LIBRARY | {"examples/a.py": "import mine", "scripts/toy.py": MAIN}
SCRIPT_OF_LIBRARY = LIBRARY | {"projects/adder/adder.py": "import mine" + MAIN}


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        (PACKAGED, STOPS),
        (PACKAGED | {"tools/train.py": "def f():\n    import mine\nimport mine"}, STOPS),
        (ASKS_VERSION, STOPS),
        (SCRIPT_OF_LIBRARY | {"README.md": "pip install -e ."}, STOPS),
        (PACKAGED | {"README.md": "pip install -e .\nPut the simulator on PYTHONPATH."}, STOPS),
        (EXAMPLE | {"README.md": "python setup.py install\npython examples/a.py"}, STOPS),
        (EXAMPLE | {"README.md": "pip install my-lib"}, MAY_STOP),
        (LIBRARY | {"tests/a.py": "import mine" + MAIN, "README.md": "pip install ."}, ("ok",)),
        (PACKAGED | {"tools/train.py": "import mine\nrootpath = 'data'"}, STOPS),
        (ASKS_VERSION | {"run.sh": "export PYTHONPATH=$PWD"}, STOPS),
        (SCRIPT_OF_LIBRARY, MAY_STOP),
        (PACKAGED | {"tools/train.py": "def f():\n    import mine"}, MAY_STOP),
        (PACKAGED | {"tools/train_other.py": TORCH}, MAY_STOP),
        (PACKAGED | {"README.md": "PYTHONPATH=. python tools/train.py"}, MAY_STOP),
        (PACKAGED | {"run.sh": "export PYTHONPATH=$PWD"}, MAY_STOP),
        (LIBRARY | {"tools/train.py": "import far", "vendor/far/__init__.py": ""}, MAY_STOP),
        (PACKAGED | {"tools/train.py": "from sys import path\nimport mine"}, ("ok",)),
        (PACKAGED | {"tools/train.py": "rootutils.setup_root(__file__)\nimport mine"}, ("ok",)),
        (
            PACKAGED
            | {"tools/train.py": "import _paths, mine", "tools/_paths.py": "sys.path.append(top)"},
            ("ok",),
        ),
        (PACKAGED | {"requirements.txt": "my-lib\ntorch==2.5.1"}, ("ok",)),
    ],
)
def test_a_repository_fails_only_if_it_surely_needs_to_be_installed(solve, contents, expected):
    assert outcome(solve(contents)) == expected


def test_the_named_script_decides(solve):
    contents = PACKAGED | {"tools/train_other.py": TORCH}
    both = ["tools/train_other.py", "tools/train.py"]
    assert outcome(solve(contents, entry_points=both)) == STOPS
    assert outcome(solve(contents, entry_points=both[:1])) == ("ok",)


def test_the_only_way_out_is_to_install_it(solve):
    [way] = report_of(solve(PACKAGED)).alternatives
    assert (way.status, way.args[way.args.index("--with") + 1]) == ("ok", ".")
    assert outcome(solve(PACKAGED, packages=["."])) == ("ok",)


def test_a_way_out_for_the_gpu_installs_it_too(solve):
    ways = solve(PACKAGED, on="12.0").ways_out
    assert ways and all(way.flags.with_repository for way in ways)


def test_installing_it_is_not_offered_where_that_is_not_enough(solve):
    verdict = solve(PACKAGED | {"tools/train.py": "import mine\nprint 'a'"})
    assert (verdict.status, verdict.ways_out) == ("fails", ())


@pytest.mark.parametrize("name", [".", "My_Lib"])
def test_a_user_may_decline_to_install_it(solve, name):
    assert outcome(solve(PACKAGED, without=[name])) == ("risky", Reason.ITSELF_DECLINED)


def test_a_listed_release_of_it_does_not_count_once_it_is_left_out(solve):
    verdict = solve(PACKAGED | {"requirements.txt": "my-lib\ntorch==2.5.1"}, without=["my-lib"])
    assert outcome(verdict) == ("risky", Reason.ITSELF_DECLINED)


def test_it_cannot_be_both_asked_for_and_declined():
    with pytest.raises(InputError):
        make_manifest(INDEX, (), packages=["."], without=["."])


def test_a_grid_still_tells_the_gpus_apart(solve, files):
    solve(PACKAGED)
    judge = judge_of(files.folder, make_manifest(INDEX, ()), INDEX, on_any_platform=True)
    assert [judge(machine(cc)).status for cc in ("8.0", "12.0")] == ["risky", "fails"]


@pytest.mark.parametrize(
    ("more", "flags", "expected"),
    [
        ({}, {}, ("unknown", Reason.MODULE_UNKNOWN)),
        ({}, {"packages": ["tqdm"]}, ("unknown", Reason.MODULE_UNKNOWN)),
        ({}, {"packages": ["acme-tools"]}, ("ok",)),  # which may have any module
        ({}, {"without": ["acme"]}, ("risky", Reason.NEEDED_DECLINED)),
        ({"train_other.py": TORCH}, {}, ("risky", Reason.SCRIPTS_MODULE_UNKNOWN)),
    ],
)
def test_an_import_with_no_known_package_is_not_said_to_start(solve, more, flags, expected):
    verdict = solve(PLAIN | {"train.py": TORCH + "import acme"} | more, **flags)
    assert (outcome(verdict), verdict.ways_out) == (expected, ())
    assert verdict.recipe


def test_such_an_import_does_not_hide_the_ways_out_for_the_gpu(solve):
    ways = solve(PLAIN | {"train.py": TORCH + "import acme"}, on="12.0").ways_out
    assert ways and {way.status for way in ways} == {"unknown"}


@pytest.mark.parametrize(
    ("code", "flags", "is_missed"),
    [
        ("import scipy", {"without": ["scipy"]}, True),
        ("import wandb", {"without": ["wandb"]}, True),
        ("try:\n    import wandb\nexcept ImportError:\n    pass", {"without": ["wandb"]}, False),
        ("", {"without": ["scipy"]}, False),
        (
            "import cv2",
            {"without": ["opencv-python"], "packages": ["opencv-contrib-python"]},
            False,
        ),
    ],
)
def test_leaving_out_what_the_program_imports_is_not_ok(solve, code, flags, is_missed):
    verdict = solve(PLAIN | {"train.py": TORCH + code}, **flags)
    assert outcome(verdict) == (("risky", Reason.NEEDED_DECLINED) if is_missed else ("ok",))
