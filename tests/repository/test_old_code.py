"""What the code uses decides the release, and only what the program reaches decides the status."""

import os
import shutil
import subprocess

import pytest
from support.projects import INDEX, lines, machine

from gpuenv import answers
from gpuenv.errors import InputError
from gpuenv.index.absent_names import absence
from gpuenv.model.issue import Reason
from gpuenv.model.use import Need
from gpuenv.reporting.environment_file import environment_file
from gpuenv.reporting.reports import report_of
from gpuenv.solver.arguments import to_args
from gpuenv.specs import make_manifest

TORCH = "import torch\n"
GONE = "torch.legacy.nn.Linear()"  # any call would do; the tests of needs look for this one
FFI = "from torch.utils.ffi import _wrap_function\n"
ADA, VOLTA = machine("8.9"), machine("7.0")


@pytest.fixture
def ask(files):
    def question(contents, *frameworks, on=VOLTA, to="pip", **flags):
        for name, content in contents.items():
            files.write(name, content)
        manifest = make_manifest(INDEX, frameworks, format=to, **flags)
        return answers.question(manifest, on, INDEX, files.folder)

    return question


def severities(verdict, reason):
    return {found.severity for found in verdict.issues if found.reason is reason}


def names(asked):
    return {entry.name for entry in asked.project.entries}


@pytest.mark.parametrize(
    ("release", "name", "keyword", "is_lacking"),
    [
        ("1.13.1", "torch.symeig", "", False),
        ("2.0.1", "torch.symeig", "", True),  # a stub that raises is left
        ("2.1.2", "torch.utils.ffi._wrap_function", "", True),
        ("1.8.1", "torch.nn.MultiheadAttention", "batch_first", True),
        ("1.9.0", "torch.nn.MultiheadAttention", "batch_first", False),
        ("2.1.2", "torch.never_heard_of", "", False),
        ("0.16.2", "torchvision.transforms.Scale", "", True),
        ("1.15.5", "tensorflow.contrib.layers", "", False),
        ("2.5.3", "tensorflow.placeholder", "", True),
        ("2.5.3", "tensorflow.summary.scalar", "", False),  # TensorBoard attaches it
        ("2.19.0", "tensorflow.keras.layers.Dense", "", False),
        ("2.4.2", "paddle.fluid.layers.conv2d", "", False),
        ("2.5.2", "paddle.fluid.layers.conv2d", "", True),
        ("1.23.5", "numpy.float", "", False),
        ("1.24.0", "numpy.float", "", True),
        ("99.0", "numpy.float", "", True),
    ],
)
def test_the_records_say_what_a_release_lacks(release, name, keyword, is_lacking):
    assert bool(absence(INDEX, release, name, keyword)) == is_lacking


@pytest.mark.parametrize(
    ("contents", "need"),
    [
        ({"train.py": GONE}, Need.AT_START),
        ({"train.py": f"class A({GONE}): pass"}, Need.AT_START),
        ({"train.py": f"def f():\n {GONE}\nif __name__ == '__main__':\n f()"}, Need.IN_PROGRAM),
        ({"train.py": f"class A:\n def forward(s):\n  {GONE}\nA()"}, Need.IN_PROGRAM),
        ({"train.py": f"def main(_):\n {GONE}\napp.run()"}, Need.IN_PROGRAM),
        ({"train.py": f"try:\n {GONE}\nexcept KeyboardInterrupt:\n pass"}, Need.AT_START),
        ({"train.py": "import a.b", "a/__init__.py": "", "a/b.py": GONE}, Need.AT_START),
        ({"train.py": "import a", "a/__init__.py": "from . import b", "a/b.py": GONE}, 0),
        ({"train.py": f"if args.old:\n {GONE}"}, Need.IN_BRANCH),
        ({"train.py": f"x = {GONE} if old else 1"}, Need.IN_BRANCH),
        ({"train.py": f"def f(x):\n if x:\n  return\n {GONE}\nf(1)"}, Need.IN_BRANCH),
        ({"train.py": f"def f():\n {GONE}\nglobals()['f']"}, Need.ASIDE),
        ({"train.py": f"def net():\n {GONE}\nglobals()['net']"}, Need.IN_BRANCH),
        ({"train.py": f"@registered\ndef f():\n {GONE}"}, Need.IN_BRANCH),
        ({"train.py": "import_module('nets.' + name)", "nets/a.py": GONE}, Need.IN_BRANCH),
        ({"train.py": "", "predict.py": GONE}, Need.IN_BRANCH),
        ({"train.py": "", "convert.py": GONE}, Need.ASIDE),
        ({"train.py": f"def unused():\n {GONE}"}, Need.ASIDE),
        ({"train.py": "import a", "a.py": f"if __name__ == '__main__':\n {GONE}"}, Need.ASIDE),
        ({"train.py": f"try:\n {GONE}\nexcept AttributeError:\n pass"}, Need.GUARDED),
        ({"train.py": f"if torch.__version__ > '1':\n pass\nelse:\n {GONE}"}, Need.GUARDED),
        ({"train.py": f"x = y if hasattr(torch, 'y') else {GONE}"}, Need.GUARDED),
        ({"train.py": f"def f():\n if version > 1:\n  return\n {GONE}\nf()"}, Need.GUARDED),
        ({"train.py": f"if False:\n s = '''\nx\n'''\n {GONE}"}, Need.GUARDED),
        ({"train.py": "try:\n import a\nexcept:\n pass", "a.py": GONE}, Need.GUARDED),
    ],
)
def test_each_use_has_its_need(ask, contents, need):
    uses = ask({name: TORCH + text for name, text in contents.items()}).project.every_use
    assert [use.need for use in uses if "legacy" in use.dotted] == [need]


@pytest.mark.parametrize(
    ("contents", "status"),
    [
        ({"train.py": TORCH + FFI}, "fails"),
        ({"train.py": f"{TORCH}if args.fast:\n    {FFI}"}, "risky"),
        ({"train.py": TORCH, "ops/build.py": FFI}, "ok"),
        ({"train.py": f"{TORCH}try:\n    {FFI}except ImportError:\n    pass"}, "ok"),
    ],
)
def test_a_name_that_no_release_has_counts_as_far_as_it_is_reached(ask, contents, status):
    assert answers.solve(ask(contents, on=ADA)).status == status


def test_a_refusal_lists_the_calls_and_offers_no_release_that_lacks_them(ask):
    program = "import paddle.fluid as fluid\nfluid.layers.conv2d(1)\nfluid.layers.fc(1)\n"
    asked = ask({"train.py": program}, "paddle==2.5", on=ADA, no_vendor_indexes=True)
    verdict = answers.with_ways_out(asked, answers.solve(asked))
    [lacking] = [found for found in verdict.issues if found.reason is Reason.NAMES_LACKING]
    assert [lack.use.where for lack in lacking.facts["lacks"]] == ["train.py:2", "train.py:3"]
    assert verdict.status == "fails"
    assert all(way.proposal.solution.builds[0].release < "2.5" for way in verdict.ways_out)


@pytest.mark.parametrize(("pin", "status"), [("1.4.0", "risky"), ("2.1.2", "ok")])
def test_a_branch_that_failed_for_the_authors_too_is_no_risk(ask, pin, status):
    program = TORCH + "if quantized:\n torch.fbgemm_is_cpu_supported()"
    contents = {"requirements.txt": f"torch=={pin}", "train.py": program}
    asked = ask(contents, "torch==2.1", as_of="2024-06-01")
    assert answers.solve(asked).status == status


@pytest.mark.parametrize("pins", ["", "torch==1.4.0"])
def test_a_name_that_every_release_lacks_does_not_hide_a_risk_on_the_gpu(ask, pins):
    program = TORCH + "if quantized:\n torch.fbgemm_is_cpu_supported()"
    asked = ask({"requirements.txt": pins, "train.py": program}, on=ADA, as_of="2020-02-01")
    verdict = answers.with_ways_out(asked, answers.solve(asked))
    risks = verdict.ways_out[0].proposal.risks if pins else verdict.issues
    assert {risk.code for risk in risks if risk.severity != "note"} == {"api-break"}


@pytest.mark.parametrize(
    ("line", "status"),
    [("total += F.mse_loss(a, b).data[0]", "risky"), ("first = batch.data[0]", "ok")],
)
def test_an_indexed_loss_is_a_risk(ask, line, status):
    assert answers.solve(ask({"train.py": TORCH + line}, "torch==2.1")).status == status


def test_the_release_is_one_that_takes_the_keywords(ask):
    program = "from torch.nn import MultiheadAttention\nMultiheadAttention(f(x=1), batch_first=1)"
    verdict = answers.solve(ask({"train.py": program}, as_of="2020-12-31"))
    assert (verdict.status, verdict.solution.builds[0].release[:4]) == ("ok", "1.9.")


def test_numpy_stays_below_the_release_that_removed_a_name(ask):
    asked = ask({"train.py": TORCH + "import numpy as np\nnp.asscalar(1)"}, "torch==1.13")
    [numpy] = [entry for entry in asked.project.entries if entry.name == "numpy"]
    assert numpy.text == "numpy<1.23"


@pytest.mark.parametrize(
    ("program", "day"),
    [
        ("from keras.layers import Dense", "2018-11-27"),
        ("from keras.models import Model\nModel(input=1, output=2)", None),
        ("import paddle.fluid as fluid\nfluid.layers.data('x')", None),
    ],
)
def test_the_first_generation_is_not_moved_to_the_second_unasked(ask, program, day):
    asked = ask({"train.py": program}, as_of=day)
    assert answers.solve(asked).solution.builds[0].release.startswith("1.")


def test_a_lower_bound_from_before_the_index_does_not_hide_the_fork(ask):
    files = {"README.md": "- Tensorflow > 0.12", "a.py": "from tensorflow.contrib import learn"}
    asked = ask(files, on=ADA, to="conda", as_of="2018-07-21")
    report = report_of(answers.with_ways_out(asked, answers.solve(asked)))
    assert report.alternatives[0].change == "fork"


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ({"train.py": "def unused():\n print 'x'"}, {"error"}),
        ({"train.py": "try: pass\nexcept OSError, error: pass"}, {"error"}),
        ({"train.py": "import cPickle"}, {"error"}),
        ({"train.py": "for i in xrange(3): pass"}, {"error"}),
        ({"train.py": "from six.moves import xrange\nxrange(3)"}, set()),
        ({"train.py": "from u import *\nxrange(3)", "u.py": "xrange = range"}, set()),
        ({"train.py": "from itertools import izip"}, {"error"}),
        ({"train.py": "def unused():\n sorted(x, key=lambda (a, b): b)"}, {"error"}),
        ({"train.py": "def unused():\n xrange(3)"}, set()),
        ({"train.py": "for k, v in d.iteritems(): pass"}, {"warning"}),
        ({"train.py": "order = range(9)\nrandom.shuffle(order)"}, {"warning"}),
        ({"train.py": "order = range(9)\norder = list(order)\nrandom.shuffle(order)"}, set()),
        ({"train.py": "n = len(x) / size\nfor i in range(n + 1):\n pass"}, {"warning"}),
        (
            {
                "train.py": "class A:\n def __init__(self):\n  self.n = a / b\n"
                " def forward(self):\n  x.view(self.n)\nA()"
            },
            {"warning"},
        ),
        ({"train.py": "first = x[:n / 2]"}, {"warning"}),
        ({"train.py": "n = a / b\nn = int(n)\nx.view(n, a // 2)\nnp.reshape(a / b, n)"}, set()),
        (
            {"train.py": "import p.a", "p/__init__.py": "", "p/a.py": "import b", "p/b.py": ""},
            {"warning"},
        ),
        ({"train.py": "", "tools/plot.py": "print x"}, {"note"}),
        ({"train.py": "try:\n import cPickle\nexcept ImportError:\n import pickle"}, set()),
        ({"train.py": "print ('print x')\nprint\nprint = log\n# print x"}, set()),
    ],
)
def test_python_2_is_recognised(ask, contents, expected):
    asked = ask({name: TORCH + text for name, text in contents.items()}, "torch==2.1")
    assert severities(answers.solve(asked), Reason.PYTHON_2) == expected


def test_entry_adds_only_what_it_reaches_and_is_recorded(ask, files):
    contents = {"train.py": TORCH + FFI + "import yaml", "tools/demo.py": "import torch, scipy"}
    asked = ask(contents, "torch==2.1", entry_points=[str(files.folder / "tools/demo.py")])
    assert (names(asked), answers.solve(asked).status) == ({"torch", "scipy"}, "ok")
    assert "--entry tools/demo.py" in " ".join(to_args(asked.flags, VOLTA))
    for wrong in ("missing.py", __file__):
        with pytest.raises(InputError, match="--entry"):
            ask({}, entry_points=[wrong])


def test_without_leaves_out_a_listed_an_imported_and_a_remedys_package(ask):
    contents = {"requirements.txt": "torch==2.6.0\nWandB\n", "train.py": TORCH + "import yaml"}
    asked = ask(contents, without=["wandb", "PyYAML", "numpy"])
    assert lines(environment_file(asked, answers.solve(asked))) == ["torch==2.6.0"]


@pytest.mark.parametrize(
    ("contents", "added", "left_out"),
    [
        (
            {"envs/__init__.py": "", "envs/crafter.py": "import crafter"}
            | {
                "Dockerfile": "FROM python\nRUN pip install crafter",
                "train.py": "import envs.crafter",
            },
            {"crafter"},
            set(),
        ),
        (
            {"requirements.txt": "torch\n# gym==0.21.0\n", "extra.py": "import gym"}
            | {"train.py": "try:\n import extra\nexcept ImportError:\n pass"},
            set(),
            {"gym"},
        ),
        (
            {"README.md": "conda install ffmpeg jupyter cudatoolkit\nconda install -c lab tool"},
            {"ffmpeg"},
            {"jupyter", "cudatoolkit", "tool"},
        ),
        ({"train.py": "from diffusers import StableDiffusionPipeline"}, {"transformers"}, set()),
        ({"train.py": "from torch.utils.tensorboard import SummaryWriter"}, {"pillow"}, set()),
        ({"train.py": "from transformers import Trainer"}, {"accelerate"}, set()),
        ({"train.py": "from pytorch_lightning.loggers import WandbLogger"}, {"wandb"}, {"rich"}),
        ({"train.py": "def log():\n import tensorflow as tf\n tf.Event()"}, set(), {"tensorflow"}),
        ({"train.py": "from diffusers import DDPMScheduler"}, {"diffusers"}, {"transformers"}),
        (
            {"other/a.py": "import b", "other/b.py": "import torch_scatter"},
            set(),
            {"torch-scatter"},
        ),
        (
            {"requirements.txt": "torch==2.1.2\ntransformers==4.37.2\n"}
            | {"run_worker.py": "import sglang", "README.md": "python train.py"},
            {"transformers"},
            {"sglang"},
        ),
    ],
)
def test_what_is_added(ask, contents, added, left_out):
    contents["train.py"] = TORCH + contents.get("train.py", "")
    found = names(ask(contents, on=machine("8.0")))
    assert added <= found and not left_out & found


def test_a_guessed_gpu_package_gives_way_to_the_authors_pins(ask):
    contents = {"requirements.txt": "torch==2.6.0\nnumpy==1.26.4\ntransformers==4.20.1\n"}
    contents |= {"train.py": TORCH + "if fast:\n import serving", "serving.py": "import vllm"}
    asked = ask(contents, on=machine("8.0"))
    assert "transformers==4.20.1" in lines(environment_file(asked, answers.solve(asked)))
    assert "vllm" not in names(asked)


def test_an_example_wheel_does_not_hold_the_framework(ask):
    wheel = "https://example.org/mamba_ssm-2.2.4+cu12torch2.5cxx11abiFALSE-cp310-cp310-linux_x86_64"
    contents = {"README.md": f"pip install {wheel}.whl", "train.py": TORCH + "import mamba_ssm"}
    asked = ask(contents, "torch==2.8", on=machine("12.0", "580"), to="conda")
    assert "example.org" not in environment_file(asked, answers.solve(asked))


def test_a_withdrawn_companion_follows_its_framework(ask):
    pins = "torch==2.0.0\ntorchvision==0.15.0\ntorchaudio==2.0.0\n"
    verdict = answers.solve(ask({"requirements.txt": pins}, no_vendor_indexes=True))
    assert {build.release for build in verdict.solution.builds} == {"2.0.0", "0.15.1", "2.0.1"}


@pytest.mark.parametrize(("capability", "release"), [("7.0", "2.1."), ("8.6", "2.11")])
def test_of_two_lists_one_that_runs_leads(ask, capability, release):
    contents = {"conda-gpu.yml": "dependencies: [tensorflow-gpu=2.1.0]"}
    contents["requirements.txt"] = "tensorflow==2.11.0"
    verdict = answers.solve(ask(contents, on=machine(capability), to="conda"))
    assert verdict.solution.builds[0].release.startswith(release)


@pytest.mark.parametrize(("packages", "status"), [([], "fails"), (["."], "ok")])
def test_code_that_must_be_installed_is_not_ok_without_it(ask, packages, status):
    contents = {"README.md": "pip install -e .\npython tools/train.py", "setup.py": ""}
    contents |= {"mine/__init__.py": TORCH, "tools/train.py": "import mine"}
    assert answers.solve(ask(contents, "torch==2.1", packages=packages)).status == status


@pytest.mark.parametrize("trouble", ["another owner", "no trees"])
def test_a_checkout_keeps_its_date(ask, files, trouble):
    program = shutil.which("git") or pytest.skip("git is not installed")
    files.write("train.py", TORCH)
    git = [program, "-C", str(files.folder), "-c", "user.name=A", "-c", "user.email=a@example.org"]
    dated = os.environ | {"GIT_AUTHOR_DATE": "2019-03-01T12:00Z"}
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Add", "--no-gpg-sign"]):
        subprocess.run([*git, *words], env=dated, check=True)
    if trouble == "no trees":
        tree = subprocess.check_output([*git, "rev-parse", "HEAD^{tree}"], text=True).strip()
        path = files.folder / ".git/objects" / tree[:2] / tree[2:]
        path.chmod(0o600)
        path.unlink()
    elif getattr(os, "geteuid", lambda: 1)() == 0:
        os.chown(files.folder, 12345, 12345)
    else:
        pytest.skip("only root can give a folder away")
    assert str(ask({}).project.era) == "2019-03-01"
