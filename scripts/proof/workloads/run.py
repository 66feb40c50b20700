"""Runs inside the environment under proof: run.py compute|load MODULE...

The last line of its output is JSON. This folder keeps to Python 3.6 and to what a stack installs.
"""

import importlib
import json
import os
import sys

import native


def main(phase, *modules):
    if phase == "compute":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    for module in modules:
        getattr(importlib.import_module("for_" + module), phase)()
    if phase == "load":
        native.load_cudnn_parts()
    print()
    print(json.dumps({"files": native.mapped() + native.TOOLS, "versions": native.versions()}))
    sys.stdout.flush()
    os._exit(0)  # tearing down a GPU that never was can crash


if __name__ == "__main__":
    main(*sys.argv[1:])
