# Solved by gpuenv for linux-64.
# GPUs: compute capability 9.0.
# Driver: 990.10 or newer (the stack is CUDA 99.0).
# glibc: 2.28 or newer.
name: fullflow-1.0
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - cuda-libraries=99.0.1
  - cudnn=99.1.0
  - nccl=99.2.0
  - cuda-version=99.0
  - cuda-nvcc
  - gxx_linux-64<17
  - ninja
  - pip:
      - --find-links https://vendor.invalid/links.html
      - fullflow==1.0
      - fullvision==0.5
variables:
  FULLFLOW_ARCHS: "9.0"
