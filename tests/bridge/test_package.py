"""The bridge's wheel, and who gets the old names from it.

scripts/check_bridge.py compares each name with the real old release. Here the frameworks are toys.
"""

import ast
import hashlib
import io
import os
import subprocess
import sys
import zipfile

import pytest

from gpuenv import bridge
from gpuenv.bridge import wheel
from gpuenv.bridge.gpuenv_bridge import table

# Locks hold these. Never change a line: see gpuenv.bridge.wheel for how to release a new version.
RELEASED = {
    "1.0+aliases": "085cacdf58e9bc5a218f30f4e19673c66a0e58a07087d990d3dcade7601a81ea",
    "1.0+torch1": "fe2ea1b67103cd74af54a0d2fcf5650138a7ab017d0d6147bc7c1ae59038a350",
    "1.0+tensorflow1": "56d58f53cb8507f8ff251abbcb65e3d53c23284ced6451cc597417c4c46c8c51",
    "1.1+aliases": "1b239419c9ca45b2b528dfbb0c87eca90eb3d4a9d07359677f3a00138c1dff33",
    "1.1+torch1": "808fcea226734ed04597d5a1c5695dd20fcc408e1532ebbf0b2d76d005d4d080",
    "1.1+tensorflow1": "4e9fc0c4397b2dbf4c09f7acb9bc92d4575ad74200ffb417c44d39945f8480ef",
    "1.2+aliases": "4ef87d335b9df683d53138870780e5f0e601a48fd27e65cd7a6291feef995c59",
    "1.2+torch1": "c31ca398eb1fea2a7ca932ee80dc68fb0f75ae2c5d86c579b8e31c82e184a1b6",
    "1.2+tensorflow1": "2545d1ec67ea252cb91b16366337c39094f2dc4e81be12fec328f130fb77a350",
}

TOYS = {
    "tensorflow/__init__.py": """
from types import SimpleNamespace as N
from . import compat
__version__, generation, switches = "2.5.3", 2, []
config = N(experimental=N(enable_tensor_float_32_execution=switches.append))
""",
    "tensorflow/compat/__init__.py": "from . import v1",
    "tensorflow/compat/v1.py": """
from logging import getLogger as get_logger
import tensorflow
generation, Tensor, SparseTensor, RaggedTensor = 1, int, int, int
def disable_v2_behavior(): tensorflow.switches.append("v1")
""",
    "numpy.py": "__version__ = '1.24.4'\narray = asarray = list",
    "torch/__init__.py": "__version__ = '2.1.0'\nclass Tensor: pass\ndef eig(x): 1 / 0",
    "library.py": "import numpy as n, tensorflow as t\nseen = t.generation, hasattr(n, 'warnings')",
    "era.py": "from fractions import gcd\nfrom numpy import float",
    "tflearn/__init__.py": "from tensorflow import generation",
    "tflearn-0.3.2.dist-info/RECORD": "tflearn/__init__.py,,",
    "own.py": "from tensorflow import generation",
    "own-1.dist-info/RECORD": "own.py,,",
    "own-1.dist-info/INSTALLER": "uv",
    "own-1.dist-info/direct_url.json": '{"dir_info": {}}',
}


@pytest.fixture
def run(tmp_path):
    """Return a function that runs a script in a Python with the toys and the bridge."""
    site = tmp_path / "site-packages"
    for name, text in TOYS.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)

    def run_script(code, mode=bridge.TENSORFLOW1, **variables):
        zipfile.ZipFile(io.BytesIO(wheel.build(bridge.version_for(mode)))).extractall(site)
        (tmp_path / "train.py").write_text(code)
        start = f"import site; site.addsitedir({str(site)!r}); import train"
        command = [sys.executable, "-S", "-c", start]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
        )
        return done.stdout.strip() or done.stderr.strip().splitlines()[-1]

    return run_script


def test_a_released_wheel_never_changes():
    assert {bridge.version_for(mode) for mode in bridge.MODES} <= RELEASED.keys()
    found = {version: hashlib.sha256(wheel.build(version)).hexdigest() for version in RELEASED}
    assert found == RELEASED


def test_an_earlier_version_is_built_from_its_kept_files(tmp_path, monkeypatch):
    version = bridge.version_for(bridge.ALIASES)
    released = wheel.build(version)
    (tmp_path / f"{wheel.__version__}.zip").write_bytes(wheel.zipped(wheel.source_files()))
    monkeypatch.setattr(wheel, "RELEASED", tmp_path)
    monkeypatch.setattr(wheel, "__version__", "99")
    monkeypatch.setattr(wheel, "SOURCE", tmp_path / "changed")
    assert wheel.build.__wrapped__(version) == released


def test_it_is_written_for_python_36_and_without_gpuenv():
    for name, text in wheel.source_files().items():
        if name.endswith(".py"):
            ast.parse(text, feature_version=(3, 6))
            assert b"from gpuenv" not in text and b"import annotations" not in text


def test_each_successor_of_its_own_is_defined():
    files = wheel.source_files()
    for package in ("tensorflow", "torch", "torchvision", "numpy"):
        for name, entry in table.every_entry(package):
            module, _, attribute = entry.successor.partition(":")
            if module.startswith(".") and not name.endswith("model_urls"):
                source = files[f"gpuenv_bridge{module.replace('.', '/')}.py"]
                assert attribute.partition(".")[0].encode() in source, name


def test_old_code_gets_tensorflow_1_and_libraries_the_real_one(run):
    code = """
import importlib, library, numpy, own, sys, tflearn
import tensorflow as tf
print(tf.generation, importlib.import_module("tensorflow").generation, numpy.float is float)
print(library.seen, tflearn.generation, own.generation, sys.modules["tensorflow"].switches)
"""
    assert run(code) == "1 1 True\n(2, False) 1 1 ['v1', False]"


def test_tensorflow_is_left_alone_until_old_code_imports_it(run):
    assert run("import library, sys; print(sys.modules['tensorflow'].switches)") == "[]"


def test_tensorflow_stays_2_in_the_other_mode_and_when_switched_off(run):
    code = "import numpy, tensorflow as tf; print(tf.generation, hasattr(numpy, 'float'))"
    assert run(code, GPUENV_BRIDGE="off") == "2 False"
    assert run(code, bridge.ALIASES) == "2 True"


def test_every_form_of_import_reaches_contrib(run):
    code = """
import tensorflow as tf, tensorflow.contrib.training as training
from tensorflow.contrib.training.python.training.hparam import *
from tensorflow.contrib.training.python.training import hparam
assert tf.contrib.training.HParams is training.HParams is HParams is hparam.HParams
print(HParams(rate=0.1, sizes=[1]).parse("rate=2,sizes=[3,4]"))
"""
    assert run(code) == "rate=2.0,sizes=[3, 4]"


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("import tensorflow as tf; tf.contrib.layers.rev_block", "AttributeError"),
        ("from tensorflow.contrib.cudnn_rnn import CudnnLSTM", "ImportError"),
        ("import tensorflow.contrib.gan", "ModuleNotFoundError"),
        ("import torch; torch.eig(1)", "NotImplementedError"),
    ],
)
def test_what_has_no_exact_equivalent_raises_and_names_the_bridge(run, code, error):
    last_line = run(code, bridge.ALIASES if "torch" in code else bridge.TENSORFLOW1)
    assert last_line.startswith(error) and bridge.NAME in last_line


def test_another_failed_import_is_not_traced_to_the_bridge(run):
    code = "import traceback\ntry: import absent\nexcept ImportError: print(traceback.format_exc())"
    assert "absent" in run(code) and "gpuenv_bridge" not in run(code)


def test_a_removed_module_and_pythons_own_names_are_supplied(run):
    code = """
import collections.abc, torch
from collections import Mapping
from torch._six import container_abcs
print(container_abcs.Mapping is Mapping, torch._six.inf)
"""
    assert run(code, bridge.ALIASES) == "True inf"


def test_only_item_0_of_a_scalars_data_becomes_a_number(run, tmp_path):
    toy = """
__version__ = '1.1.0'
class Tensor:
    data, dim, item = property(lambda self: "real"), lambda self: self.axes, lambda self: 0.5
    def __init__(self, axes): self.axes = axes
"""
    (tmp_path / "site-packages/torch/__init__.py").write_text(toy)
    code = "from torch import *\nT = Tensor\nprint(T(0).data[0], T(0).data[1], T(1).data[0])"
    assert run(code, bridge.TORCH1) == "0.5 e r"


def test_a_library_of_the_codes_time_gets_pythons_and_numpys_aliases(run):
    assert run("import era; print(era.gcd(12, -18), era.float(1))", bridge.ALIASES) == "-6 1.0"


def test_pythons_removed_clock_is_supplied(run):
    assert run("from time import clock; print(clock() <= clock())", bridge.ALIASES) == "True"


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("1 / 0", 1), ("raise SystemExit(3)", 3)])
def test_the_async_keyword_runs_in_a_script_its_modules_and_its_workers(tmp_path, ending, status):
    site = tmp_path / "site"
    zipfile.ZipFile(io.BytesIO(wheel.build(bridge.version_for(bridge.TORCH1)))).extractall(site)
    (site / "sitecustomize.py").write_text((site / "gpuenv_bridge.pth").read_text())
    (tmp_path / "part.py").write_text("class X: cuda = dict\nprint(X.cuda(a=int(), async=True))")
    (tmp_path / "train.py").write_text(f"""
import multiprocessing, part
def work(): print(part.X.cuda(async = 1))
if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=work)
    worker.start(), worker.join()
    {ending}
""")
    variables = os.environ | {"PYTHONPATH": str(site)}
    command = [sys.executable, "-u", "train.py"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    printed = [*["{'a': 0, 'non_blocking': True}"] * 2, "{'non_blocking': 1}"]
    assert (done.stdout.splitlines(), done.returncode) == (printed, status)
    assert ("ZeroDivisionError" in done.stderr) == (status == 1)
