# Solved by gpuenv for linux-64.
# GPUs: compute capability 6.0, 6.1, 7.0, 7.5.
# Driver: 410.48 or newer (the stack is CUDA 10.0).
# glibc: 2.17 or newer.
# Then run once, in the environment:
#   python -c 'import sys; open(sys.prefix + '"'"'/stepped'"'"', '"'"'w'"'"')'
name: toyflow-gpu-2.0
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - toylib  # It loads toylib.
  - pip:
      - toyflow-gpu==2.0
      - toybuf<3  # toybuf 3 breaks it.
variables:
  TOY_PATH: "$ORIGIN/../lib"
