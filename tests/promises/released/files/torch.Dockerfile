# Solved by gpuenv for linux-64.
# GPUs: compute capability 5.0, 5.2, 6.0, 6.1, 7.0, 7.5, 8.0, 8.6, 8.9, 9.0.
# Driver: 530.30.02 or newer (the stack is CUDA 12.1).
# glibc: 2.17 or newer.
# Build and run: docker build -t NAME . && docker run --gpus all -it NAME
FROM mambaorg/micromamba:2.6.1-debian12-slim

RUN micromamba install --yes --name base --override-channels \
    --channel conda-forge \
    python=3.11 \
    pip \
    && micromamba clean --all --yes

# Activates the environment for the steps below, as the entry point does at run time.
ARG MAMBA_DOCKERFILE_ACTIVATE=1
ENV PATH="/opt/conda/bin:$PATH"

RUN python -m pip install --no-cache-dir \
    torch==2.4.1 \
    torchvision==0.19.1 \
    numpy

# NVIDIA's container runtime reads these, and mounts the host's driver.
ENV NVIDIA_VISIBLE_DEVICES="all" \
    NVIDIA_DRIVER_CAPABILITIES="compute,utility" \
    NVIDIA_REQUIRE_DRIVER="driver>=530"
