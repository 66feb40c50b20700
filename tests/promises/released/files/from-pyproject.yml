# Solved by gpuenv for linux-64.
# GPUs: compute capability 5.0, 5.2, 6.0, 6.1, 7.0, 7.5, 8.0, 8.6, 8.9, 9.0.
# Driver: 530.30.02 or newer (the stack is CUDA 12.1).
# glibc: 2.17 or newer.

name: torch-2.4
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - torch==2.4.1
      - numpy  # gpuenv: It does not require NumPy, and warns at every import without it.
      - tqdm
