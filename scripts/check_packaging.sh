#!/bin/sh
# Install gpuenv as users do, outside the checkout, and run its main jobs in each installation:
# from a built wheel and from a git address, on each given Python, and on the first of them with
# the lowest dependencies that pyproject.toml allows.
#
#     scripts/check_packaging.sh WORK_FOLDER PYTHON...
set -eu
[ $# -ge 2 ] || { sed -n '2,6s/^# \{0,1\}//p' "$0"; exit 2; }
root=$(cd "$(dirname "$0")/.." && pwd)
mkdir "$1" && cd "$1" && shift

try() {
    gpuenv=venv/bin/gpuenv
    $gpuenv solve -f tf==1.14 --gpu T4 --driver 418.87 -o env.yml 2>/dev/null
    grep -q cudatoolkit=10.0 env.yml
    $gpuenv check --from env.yml --gpu T4 2>/dev/null
    $gpuenv suggest -f tf==1.12 --gpu 3090 --json | grep -q '"change": "fork"'
    $gpuenv matrix -f tf==2.4 --html page.html >/dev/null 2>&1
    $gpuenv detect >/dev/null
    $gpuenv index inspect "$(echo dist/*.whl)" | grep -q "no GPU code"
    $gpuenv index update paddle --dry-run --no-vendor-indexes >/dev/null 2>&1
    echo 'RuntimeError: CUDA out of memory.' | $gpuenv diagnose - --json | grep -q not-environment
    for lock in conda-lock.yml pylock.toml; do
        $gpuenv lock -f tf==1.14 --gpu T4 -o $lock 2>/dev/null
        $gpuenv install $lock --prefix env --dry-run 2>/dev/null | grep -q 'tensorflow-gpu 1.14.0'
    done
    echo "PASS: $1, $(venv/bin/python -V)"
    rm -r venv conda-lock.yml pylock.toml
}

"$1" -m venv tools
tools/bin/pip install -q build uv
tools/bin/python -m build --outdir dist "$root" >/dev/null  # the wheel is built from the sdist

"$1" -m venv venv
tools/bin/uv pip install -q -p venv --resolution lowest-direct -r "$root/pyproject.toml"
tools/bin/uv pip install -q -p venv --no-deps dist/*.whl
try "lowest dependencies"

for python in "$@"; do
    for source in dist/*.whl "git+file://$root"; do
        "$python" -m venv venv
        venv/bin/pip install -q "$source"
        try "${source%%/*}"
    done
done
