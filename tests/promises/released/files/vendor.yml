# Solved by gpuenv for linux-64.
# GPUs: compute capability 6.0, 6.1, 7.0, 7.5.
# Driver: 410.48 or newer (the stack is CUDA 10.0).
# glibc: 2.17 or newer.
name: toyflow-gpu-0.9
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - toylib  # It loads toylib.
  - pip:
      - --extra-index-url https://vendor.invalid/simple
      - toyflow-gpu==0.9+cu100
variables:
  TOY_PATH: "$ORIGIN/../lib"
