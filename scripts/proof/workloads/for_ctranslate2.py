import importlib
import importlib.util
from pathlib import Path

import ctranslate2
import native
import numpy as np


def compute():
    data = np.arange(6, dtype="float32").reshape(2, 3)
    assert (np.array(ctranslate2.StorageView.from_array(data)) == data).all()
    if importlib.util.find_spec("faster_whisper"):
        vad = importlib.import_module("faster_whisper.vad")  # a model that ONNX Runtime runs
        assert vad.get_speech_timestamps(np.zeros(16000, dtype="float32")) == []


def load():
    """It opens cuBLAS by name at the first product, which the stand-in driver never reaches."""
    [library] = Path(ctranslate2.__file__).parent.parent.glob("ctranslate2.libs/libctranslate2*")
    assert b"libcublas.so.12" in library.read_bytes()
    native.open_as(library, "libcublas.so.12")
    native.require(r"cublas\.so\.12")
