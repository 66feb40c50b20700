# Solved by gpuenv for linux-64.
# GPUs: compute capability 3.5, 3.7, 5.2, 6.0, 6.1, 7.0, 7.5.
# Driver: 410.48 or newer (the stack is CUDA 10.0).
# glibc: 2.17 or newer.
# Build and run: docker build -t NAME . && docker run --gpus all -it NAME
FROM mambaorg/micromamba:2.6.1-debian12-slim

RUN micromamba install --yes --name base --override-channels \
    --channel conda-forge \
    python=3.7 \
    pip \
    cudatoolkit=10.0.130 \
    cudnn=7.6.5.32 \
    && micromamba clean --all --yes

# Activates the environment for the steps below, as the entry point does at run time.
ARG MAMBA_DOCKERFILE_ACTIVATE=1
ENV PATH="/opt/conda/bin:$PATH"

RUN python -m pip install --no-cache-dir \
    tensorflow-gpu==1.14.0 \
    'protobuf<3.21' \
    'numpy<1.17' \
    'h5py<3' \
    gast==0.2.2 \
    scipy

# NVIDIA's container runtime reads these, and mounts the host's driver.
ENV NVIDIA_VISIBLE_DEVICES="all" \
    NVIDIA_DRIVER_CAPABILITIES="compute,utility" \
    NVIDIA_REQUIRE_DRIVER="driver>=410"
