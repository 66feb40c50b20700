import importlib

import native
from cupy._core import core
from cupy.cuda import compiler


def compute():
    """It computes only on a GPU. So this compiles a kernel as CuPy would, with CUDA's headers."""
    source = '#include <cuda_fp16.h>\nextern "C" __global__ void twice(__half *x) { *x += *x; }'
    options = core.add_runtime_include_dirs(("-arch=sm_75",))
    assert compiler._NVRTCProgram(source, method="cubin").compile(options)[0]


def load():
    """It opens each library at its first use, through the finder that is asked here."""
    libraries = "cupy_backends.cuda.libs."
    assert importlib.import_module(libraries + "nvrtc").getVersion()
    for name in ("cublas", "curand", "cusolver", "cusparse"):
        importlib.import_module(libraries + name)
    assert importlib.import_module("cupy.cuda").cufft
    finder = importlib.import_module("cuda.pathfinder")
    for name in ("cublas", "cufft", "curand", "cusolver", "cusparse"):
        finder.load_nvidia_dynamic_lib(name)
    native.require("nvrtc", "cublas", "cufft", "curand", "cusolver", "cusparse")
