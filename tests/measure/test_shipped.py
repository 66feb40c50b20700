"""The measured records that ship with gpuenv."""

import pytest
from support.answers import rows_of

from gpuenv.index.load import Index, shipped_index
from gpuenv.index.ranges import within
from gpuenv.index.store import SHIPPED
from gpuenv.measure.profiles import PROFILES
from gpuenv.measure.upstream import as_release
from gpuenv.network.pages import Link
from gpuenv.rules.kernels import runs_on

MEASURED = Index([SHIPPED / "measured"])


@pytest.mark.parametrize(
    ("framework", "package", "version", "cc", "how"),
    [
        ("paddle", "paddlepaddle-gpu", "2.5.2", "6.1", None),
        ("paddle", "paddlepaddle-gpu", "2.5.2", "9.0", None),
        ("paddle", "paddlepaddle-gpu", "2.6.1", "6.1", "native"),
        ("torch", "torch", "1.12.1", "3.5", None),
        ("torch", "torch", "1.12.1", "8.6", None),
        ("torch", "torch", "1.12.1", "3.7", "native"),
        ("torch", "torch", "2.4.1", "7.0", "native"),
        ("tensorflow", "tensorflow-gpu", "2.3.0", "5.0", None),
        ("tensorflow", "tensorflow-gpu", "2.1.0", "5.0", "jit"),
        ("tensorflow", "tensorflow", "2.8.4", "8.0", "native"),
    ],
)
def test_known_outcomes_follow_from_measurement_alone(framework, package, version, cc, how):
    key = (package, version, "linux", "x86_64", "")
    (build,) = (build for build in MEASURED.builds(framework) if build.key == key)
    assert build.evidence == "measured"
    assert runs_on(build.sass, build.ptx, cc, shipped_index()) == how


@pytest.mark.parametrize("framework", PROFILES)
def test_every_build_on_pypi_has_been_measured_or_inherits(framework):
    builds = [build for build in shipped_index().builds(framework) if build.on_pypi]
    scanned = {build.source for build in builds if build.evidence == "measured"}
    files = {row["file"] for row in rows_of(f"measured/files/{framework}")}
    assert scanned
    assert scanned <= files
    for build in builds:
        assert build.source in scanned, build
        assert build.sass and build.pythons and build.cudnn, build


@pytest.mark.parametrize("framework", ["tensorflow", "torch", "paddle", "onnxruntime"])
def test_every_wheel_is_a_build_or_known_to_lack_gpu_code(framework):
    cpu_on_pypi = shipped_index().frameworks[framework].cpu_on_pypi
    known = {build.key[:4] for build in MEASURED.builds(framework)}
    for row in rows_of(f"measured/files/{framework}"):
        package, version, os, arch = as_release(Link(row["file"], "", None))[:4]
        cpu = within(str(version), cpu_on_pypi.get(f"{package} {os} {arch}", "<0"))
        assert cpu != ((package, str(version), os, arch) in known), row["file"]


@pytest.mark.parametrize(("python", "code"), [("3.6", 0), ("3.7", 1)])
def test_tensorflow_1_14_needs_a_newer_glibc_on_python_3_7(gpuenv, python, code):
    machine = ("--cc", "7.0", "--glibc", "2.17", "--python", python)
    assert gpuenv("solve", "-f", "tf==1.14", *machine)[0] == code
