#!/usr/bin/env python3
"""Run the bridge's cases on a real old release and on a later one, and compare the results.

    scripts/check_bridge.py tensorflow OLD/bin/python NEW/bin/python

Both Pythons run on the CPU. The bridge is installed into the second. The first needs:

    tensorflow   tensorflow 1.15, and the same SciPy as the second
    nets         tensorflow 1.15
    flags        tensorflow 1.4 and h5py 2
    keras        tensorflow 1.15 and the same Keras, before 2.4, as the second
    torch        torch 1.7.1 and torchvision 0.8.2
    torch11      torch 1.1
    torch1       torch 1.1 and torchvision 0.2.1
    scipy        SciPy 1.2, scikit-learn 0.19 and the same Pillow as the second
    skimage      scikit-image 0.14
    numpy        NumPy 1.18, on Python 3.9 or older

It also reports each name in the bridge's data that no case uses, or that the old release lacks.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

from gpuenv import bridge
from gpuenv.bridge import wheel

CASES = Path(__file__).with_name("bridge_cases")
TOLERANCE = 2e-4  # of the largest value in an array; the CPU kernels differ between releases


def install_bridge(python, mode, folder):
    """Install this checkout's bridge into a Python."""
    version = bridge.version_for(mode)
    path = folder / bridge.filename_for(version)
    path.write_bytes(wheel.build(version))
    command = [find_uv_bin(), "pip", "install", "-q", "--no-index", "--no-cache", "--reinstall"]
    subprocess.run([*command, "--python", python, path], check=True)


def run_cases(python, cases, side, folder, only):
    """Return what a file of cases gives under a Python. The old side's answer is kept for reuse."""
    report = folder / f"{cases}-{side}.json"
    if side == "new" or only or not report.exists():
        command = [os.path.abspath(python), CASES / "run.py", cases, side, report]  # noqa: PTH100
        variables = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": ""}
        done = subprocess.run([*command, *only], cwd=folder, env=variables, capture_output=True)
        if done.returncode:
            sys.exit(done.stderr.decode()[-3000:])
    answer = json.loads(report.read_text())
    if only:
        report.unlink()
    return answer


def difference(old, new, place=""):
    """Return where two results differ, or None if they agree."""
    if isinstance(old, dict) and isinstance(new, dict):
        if old.keys() != new.keys():
            return f"{place}: {sorted(old.keys() ^ new.keys())[:6]} is on one side only"
        if "values" in old and "shape" in old:
            return _array_difference(old, new, place)
        found = (difference(old[key], new[key], f"{place}/{key}") for key in old)
        return next(filter(None, found), None)
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        found = (difference(old[at], new[at], f"{place}/{at}") for at in range(len(old)))
        return next(filter(None, found), None)
    return None if old == new else f"{place}: {str(old)[:200]} became {str(new)[:200]}"


def _array_difference(old, new, place):
    """Return how two arrays differ in their shape, type or values, or None."""
    if (old["shape"], old["type"]) != (new["shape"], new["type"]):
        return f"{place}: {old['type']}{old['shape']} became {new['type']}{new['shape']}"
    margin = TOLERANCE * max([0.05, *(abs(value) for value in old["values"] if abs(value) < 1e30)])
    for was, now in zip(old["values"], new["values"], strict=True):
        if not (was == now or abs(was - now) <= margin or (math.isnan(was) and math.isnan(now))):
            return f"{place}: {was} became {now}"
    return None


def compare(old, new):
    """Print each fault, and return how many there are."""
    faults = []
    for name, result in old["results"].items():
        for side, answer in (("old", old), ("new", new)):
            if name in answer["errors"]:
                faults.append(f"{name} raises on the {side} release: {answer['errors'][name]}")
                break
        else:
            if found := difference(result, new["results"][name]):
                faults.append(name + found)
    faults += [f"the old release has no {name}" for name in old["absent"]]
    faults += [f"no case uses {name}" for name in new["unused"]]
    print(*faults, sep="\n")
    print(
        f"{old['release']} against {new['release']}: {len(old['results'])} cases, "
        f"{new['used']} successors, {len(faults)} faults"
    )
    return len(faults)


def main():
    """Compare two Pythons, or keep the present version's files."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="?")
    parser.add_argument("pythons", nargs="*", help="the old Python and the new one")
    parser.add_argument("--only", nargs="+", default=[], help="names of cases")
    parser.add_argument("--folder", type=Path, help="where to keep the old release's results")
    parser.add_argument("--keep", action="store_true", help="save this version before changing it")
    options = parser.parse_args()
    if options.keep:
        wheel.RELEASED.mkdir(exist_ok=True)
        path = wheel.RELEASED / f"{wheel.__version__}.zip"
        path.write_bytes(wheel.zipped(wheel.source_files()))
        return 0
    if len(options.pythons) != 2:
        parser.error("name the cases, the old Python and the new one")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)).absolute()
        folder.mkdir(exist_ok=True)
        is_tensorflow = options.cases in ("tensorflow", "nets", "keras", "flags")
        mode = bridge.TENSORFLOW1 if is_tensorflow else bridge.TORCH1
        old = run_cases(options.pythons[0], options.cases, "old", folder, options.only)
        install_bridge(options.pythons[1], mode, folder)
        new = run_cases(options.pythons[1], options.cases, "new", folder, options.only)
    return 1 if compare(old, new) else 0


if __name__ == "__main__":
    sys.exit(main())
