# Solved by gpuenv for linux-64.
# GPUs: compute capability 3.5, 3.7, 5.2, 6.0, 6.1, 7.0, 7.5.
# Driver: 410.48 or newer (the stack is CUDA 10.0).
# glibc: 2.17 or newer.

name: tensorflow-gpu-1.14
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.7
  - pip
  - cudatoolkit=10.0.130
  - cudnn=7.6.5.32
  - pip:
      - tensorflow-gpu==1.14.0
      - protobuf<3.21  # gpuenv: protobuf 4 cannot load its generated code, so the import fails.
      - numpy<1.17  # gpuenv: NumPy 1.17 floods its import with FutureWarnings.
      - h5py<3  # gpuenv: With h5py 3, loading an .h5 model fails.
      - gast==0.2.2  # gpuenv: gast 0.3 dropped nodes that AutoGraph uses.
      - scipy
