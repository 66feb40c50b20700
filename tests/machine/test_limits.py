"""Large and pathological --machine files, with 1 GiB of memory."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")

LARGE, PASTED = 120_000_000, 1_000_000
# The start of a file, what is repeated after it, and up to what size.
FILES = {
    "objects": ("", "{}", LARGE),
    "objects in a list": ('{"items": [', "{},", LARGE),
    "short lines": ("NODELIST GRES\n", "ab\n", LARGE),
    "one row": ("NODELIST GRES\ngpu:", "ab ", LARGE),
    "one hostlist": ("NodeName=", "a,", LARGE),
    "labelled tasks": ("0: {\n", "1: abc\n", LARGE),
    "a wide character": ('{"a": "😀', "x", LARGE),
    "spaces": ("", " ", PASTED),
    "backslashes": ("", "\\", PASTED),
    "half rows": ("", "| 0 a ", PASTED),
    "labels": ("", "OS: NVRM version: GPU 0: Product Name : ", PASTED),
    "digits": ("Driver Version: ", "9", PASTED),
}


def cap_memory():
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))


@pytest.mark.parametrize("kind", FILES)
def test_a_pathological_file_is_refused(kind):
    start, unit, size = FILES[kind]
    done = subprocess.run(
        [sys.executable, "-m", "gpuenv", "detect", "--machine", "-"],
        input=start.encode() + unit.encode() * (size // len(unit)),
        capture_output=True,
        timeout=120,
        preexec_fn=cap_memory,
    )
    assert done.returncode == 2
    assert b"Traceback" not in done.stderr


def test_a_file_that_outgrows_the_memory_gets_a_message():
    """One wide character makes Python keep four bytes for each of the others."""
    done = subprocess.run(
        [sys.executable, "-m", "gpuenv", "detect", "--machine", "-"],
        input="\N{ROCKET}".encode() + (b"x" * 118 + b"\r\n") * 2**20,
        capture_output=True,
        timeout=120,
        preexec_fn=cap_memory,
    )
    assert done.returncode in (2, 3)
    assert b"Traceback" not in done.stderr
