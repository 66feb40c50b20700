# Solved by gpuenv for linux-64.
# GPUs: compute capability 6.0, 6.1, 7.0, 7.5.
# Driver: 410.48 or newer (the stack is CUDA 10.0).
# glibc: 2.17 or newer.
# Then run once, in the environment:
#   python -c 'import sys; open(sys.prefix + '"'"'/stepped'"'"', '"'"'w'"'"')'

name: toy
channels:
  - conda-forge
dependencies:
  - python=3.11
  - toylib
  - pip
  - pip:
      - toyflow-gpu==2.0
      - toybuf<3  # gpuenv: toybuf 3 breaks it.
      - helper
variables:
  TOY_PATH: "$ORIGIN/../lib"
