"""Which code gets the bridge, and what comes with it."""

from dataclasses import replace

import pytest
from packaging.version import Version

from gpuenv import answers
from gpuenv.index.load import load_index
from gpuenv.model.issue import Reason
from gpuenv.model.machine import Gpu, Machine
from gpuenv.rules.bridge import displaced_in
from gpuenv.specs import make_manifest

RTX_3090 = Machine(gpus=(Gpu("RTX 3090", "8.6"),), driver="580")
TF1 = "import tensorflow as tf\ntf.Session().run(tf.contrib.layers.layer_norm(tf.placeholder()))\n"
KERAS = "from keras.models import Model\nModel(input=1, output=2)\n"


@pytest.fixture
def solved(tmp_path):
    def solve(code, framework, requirements="", old_script="", **fields):
        (tmp_path / "train.py").write_text(code)
        (tmp_path / "requirements.txt").write_text(requirements)
        if old_script:
            (tmp_path / "examples").mkdir()
            (tmp_path / "examples" / "old.py").write_text(old_script)
        index = load_index()
        flags = replace(make_manifest(index, [framework]), no_vendor_indexes=True, **fields)
        return answers.solve(answers.question(flags, RTX_3090, index, tmp_path))

    return solve


def mode(verdict):
    return verdict.recipe.bridge.partition("+")[2]


def names(verdict):
    return {pin.name for pin in verdict.recipe.pip}


def test_tensorflow_1_code_is_ok_on_2_and_no_index_is_asked_for_the_bridge(solved):
    verdict = solved(TF1, "tf==2.5")
    assert (verdict.status, mode(verdict)) == ("ok", "tensorflow1")
    assert "tf-slim" in names(verdict) and "gpuenv-bridge" not in names(verdict)
    assert Reason.BRIDGED_TENSORFLOW in [issue.reason for issue in verdict.issues]


def test_the_newest_tensorflow_gets_what_it_dropped(solved):
    verdict = solved(TF1 + "tf.estimator.Estimator(tf.layers.dense(1))", "tf==2.19")
    assert verdict.status == "ok" and {"tf-keras", "tensorflow-estimator"} <= names(verdict)


@pytest.mark.parametrize("call", ["tf.contrib.gan.gan_model()", "tf.contrib.cudnn_rnn.CudnnGRU()"])
def test_code_that_needs_more_than_the_bridge_has_fails(solved, call):
    assert solved(TF1 + call, "tf==2.5").status == "fails"


def test_without_the_bridge_the_same_code_fails(solved):
    assert solved(TF1, "tf==2.5", without=("gpuenv-bridge",)).status == "fails"


@pytest.mark.parametrize(("theirs", "expected"), [("1.14.0", "tensorflow1"), ("2.3.0", "")])
def test_code_with_compat_v1_keeps_the_mode_that_its_authors_had(solved, theirs, expected):
    code = "import tensorflow as tf\ntf.compat.v1.placeholder(tf.float32)\n"
    assert mode(solved(code, "tf==2.5", f"tensorflow=={theirs}")) == expected


def test_an_old_side_script_does_not_switch_off_tensorflow_2(solved):
    code = "import tensorflow as tf\ntf.random.set_seed(1)\ntf.keras.Sequential()\n"
    assert mode(solved(code, "tf==2.5", old_script=TF1)) == ""


@pytest.mark.parametrize("framework", ["tf==2.5", "tf==2.19"])
def test_the_authors_keras_stays_when_tensorflow_moves(solved, framework):
    verdict = solved(KERAS, framework, "tensorflow-gpu==1.12.0\nKeras==2.2.4\n")
    assert (verdict.status, mode(verdict)) == ("ok", "tensorflow1")
    assert verdict.recipe.instead == "keras==2.2.4" and "keras-nightly" in verdict.recipe.displaced


def test_a_keras_that_pins_what_tensorflow_2_refuses_becomes_the_last_of_its_series(solved):
    verdict = solved(KERAS, "tf==2.5", "tensorflow-gpu==1.10.0\nkeras==2.2.2\n")
    assert verdict.recipe.instead == "keras==2.2.4"


@pytest.mark.parametrize(("part", "has_room"), [("Session", True), ("layers.dense", False)])
def test_old_keras_takes_the_place_of_tensorflows_unless_that_is_used(solved, part, has_room):
    code = f"import tensorflow as tf\nfrom keras.layers import Dense\ntf.{part}()"
    verdict = solved(code, "tf==2.12", "Keras==2.2.4\n")
    assert (Reason.KERAS_UNBRIDGED not in [issue.reason for issue in verdict.issues]) == has_room
    assert bool(verdict.recipe.instead) == has_room


def test_torch_gets_the_bridge_only_where_it_has_removed_a_name(solved):
    code = "import torch\ntorch.symeig(1)\ntorch.fft.fft(1)\n"
    assert [mode(solved(code, release)) for release in ("torch==1.13", "torch==2.1")] == [
        "",
        "aliases",
    ]


def test_a_frameworks_undeclared_need_is_added_for_the_module_in_use(solved):
    assert "packaging" not in names(solved("import torch.nn", "torch==2.1"))
    assert "packaging" in names(solved("import torch.utils.tensorboard", "torch==2.1"))


def test_paddle_250_gets_the_openssl_that_it_links(solved):
    verdict = solved("import paddle", "paddle==2.5.0")
    assert "openssl=1.1.1" in [pin.spec for pin in verdict.recipe.conda]


@pytest.mark.parametrize(
    ("installed", "is_meant"),
    [
        ("tensorflow==2.5.3 keras==2.4.3", True),
        ("tensorflow==2.19.1 keras==2.2.4 gpuenv-bridge==1.0", True),
        ("tensorflow==2.19.1 keras==2.2.4", False),
        ("tensorflow==2.10.1 keras==2.2.4 gpuenv-bridge==1.0", True),
    ],
)
def test_check_accepts_only_the_keras_that_gpuenv_would_put_there(installed, is_meant):
    pairs = (pin.split("==") for pin in installed.split())
    displaced = displaced_in({name: Version(number) for name, number in pairs}, load_index())
    assert (("tensorflow", "keras") in displaced) == is_meant
