"""Old ways of writing: which get the bridge, which a warning, and which nothing."""

import re
from dataclasses import replace

import pytest
from support.projects import INDEX, machine

from gpuenv import answers, bridge
from gpuenv.index.idioms import Idiom
from gpuenv.model.issue import Reason
from gpuenv.specs import make_manifest


@pytest.fixture
def solved(tmp_path):
    def solve(code, day="2019-01-01", framework="torch==2.1", module="torch", **fields):
        (tmp_path / "train.py").write_text(f"import {module}, time\n{code}\n")
        flags = replace(make_manifest(INDEX, [framework], as_of=day), **fields)
        verdict = answers.solve(answers.question(flags, machine("7.0"), INDEX, tmp_path))
        outdated = [found for found in verdict.issues if found.reason is Reason.IDIOM_OUTDATED]
        mode = verdict.recipe.bridge.partition("+")[2]
        return verdict.status, mode, [found.facts["idiom"].id for found in outdated]

    return solve


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("correct[:k].view(-1)", ("ok", "torch1", [])),
        ("x.cuda(async=True)", ("ok", "torch1", [])),
        ("print(loss.data[0])", ("risky", "torch1", ["torch-0.3"])),
        ("beam = best_id / words", ("risky", "torch1", ["index-divided"])),
        ("beam = best_id // words", ("ok", "torch1", [])),
        ("nn.Conv1d(2, 2, kernel_size=(1, k))", ("ok", "torch1", [])),
        ("state['exp_avg'].share_memory_()", ("ok", "torch1", [])),
        ("F.grid_sample(x,\n grid)", ("risky", "torch1", ["corners"])),
        ("F.grid_sample(x,\n grid, align_corners=True)", ("ok", "torch1", [])),
        ("def unused():\n F.grid_sample(x, grid)", ("ok", "torch1", [])),
        ("both = ((a == 1) + (b == 1)) == 2", ("risky", "torch1", ["comparisons-added"])),
        ("random.seed(seed)", ("ok", "torch1", [])),
        ("from torchtext.legacy import data", ("risky", "torch1", ["torchtext-legacy"])),
    ],
)
def test_old_code_on_a_later_torch(solved, code, expected):
    assert solved(code) == expected


def test_the_same_line_means_nothing_in_newer_code_or_on_an_older_torch(solved):
    code = "F.grid_sample(x, grid)\ncorrect[:k].view(-1)"
    assert solved(code, "2023-12-01") == ("ok", "", [])
    assert solved(code, framework="torch==1.0") == ("ok", "", [])


def test_without_the_bridge_what_it_supplies_is_a_fault(solved):
    code = "def unused():\n x.cuda(async=True)"
    assert solved(code, without=(bridge.NAME,)) == ("fails", "", ["async-keyword"])


def test_packages_from_before_python_39_get_its_removed_names(solved):
    days = ("2019-01-01", "2021-01-01")
    assert [solved("", day, "jax==0.4.30", module="jax")[1] for day in days] == ["aliases", ""]


@pytest.mark.parametrize(
    "code",
    ["time.clock()", "from scipy.misc import imread", "from skimage.measure import compare_psnr"],
)
def test_removed_names_alone_do_not_change_how_torch_behaves(solved, code):
    assert solved(code, "2023-12-01") == ("ok", "aliases", [])


def test_a_renamed_keyword_is_supplied(solved):
    code = "torch.optim.lr_scheduler.StepLR(o, 1, verbose=True)"
    assert solved(code, "2024-06-01", "torch==2.7") == ("ok", "aliases", [])


def test_tensorflow_1_beside_torch_is_bridged_where_python_is_too_new_for_it(solved):
    code = "import tensorflow as tf\ntf.summary.FileWriter(torch.nn.Linear(torch.ones(1), torch.e))"
    assert solved(code)[1] == "tensorflow1"
    assert solved(code, framework="torch==1.0", python="3.6")[1] == ""


@pytest.mark.parametrize(
    ("code", "package", "allowed"),
    [
        ("import yaml\nyaml.load(open(a, b))", "pyyaml", "<6"),
        ("import yaml\nyaml.load(open(a), Loader=L)", "pyyaml", ""),
        ("import pandas\nrows = rows.append(row, ignore_index=True)", "pandas", "<2"),
        ("import pandas\nrows.append(pandas.concat(a, ignore_index=True))", "pandas", ""),
        ("import librosa\nlibrosa.load(path, 16000)", "librosa", "<0.10"),
        ("import librosa\nlibrosa.load(path, sr=16000)", "librosa", ""),
    ],
)
def test_a_call_that_a_later_release_refuses_holds_it_back(tmp_path, code, package, allowed):
    (tmp_path / "train.py").write_text(f"import torch\n{code}", encoding="utf-8")
    asked = answers.question(make_manifest(INDEX, []), machine("7.0"), INDEX, tmp_path)
    [entry] = (entry for entry in asked.project.entries if entry.name == package)
    assert str(entry.specifier) == allowed


@pytest.mark.parametrize(
    ("line", "allowed", "status"), [("gym", "<0.26", "ok"), ("gym==0.26.2", "==0.26.2", "risky")]
)
def test_old_calls_of_gym_hold_it_back_unless_the_authors_pin_it(tmp_path, line, allowed, status):
    (tmp_path / "train.py").write_text("import gym, torch\ns, r, done, _ = env.step(a)")
    (tmp_path / "requirements.txt").write_text(f"torch==2.1.2\n{line}")
    asked = answers.question(make_manifest(INDEX, []), machine("7.0"), INDEX, tmp_path)
    [gym] = (entry for entry in asked.project.entries if entry.name == "gym")
    assert (str(gym.specifier), answers.solve(asked).status) == (allowed, status)


@pytest.mark.parametrize(("line", "kept"), [("", "<0.7"), ("torchtext==0.4.0", "==0.4.0")])
def test_torchtexts_fields_stay_when_torch_moves(tmp_path, line, kept):
    (tmp_path / "train.py").write_text("import torch\nfrom torchtext.data import Field", "utf-8")
    (tmp_path / "requirements.txt").write_text(f"torch==1.4.0\n{line}", "utf-8")
    flags = make_manifest(INDEX, ["torch==2.1"])
    verdict = answers.solve(answers.question(flags, machine("7.0"), INDEX, tmp_path))
    assert f"torchtext{kept}" in map(str, verdict.case.manifest.packages)
    assert Reason.PIN_REPLACED not in [found.reason for found in verdict.issues]


def test_check_judges_the_code_without_a_bridge(tmp_path):
    (tmp_path / "train.py").write_text("import torch\nx.cuda(async=True)")
    flags = make_manifest(INDEX, ["torch==2.1.2"], python="3.10")
    verdict = answers.check(flags, machine("7.0"), INDEX, tmp_path)
    assert Reason.IDIOM_OUTDATED in [found.reason for found in verdict.issues]


def test_every_record_is_whole():
    for idiom in INDEX.table(Idiom, "idioms"):
        assert idiom.what and idiom.advice and (idiom.since or idiom.needs)
        assert idiom.bridge in ("", *bridge.MODES)
        assert idiom.names or (idiom.has and not re.search(idiom.pattern, "x = f(y)"))
