# Solved by gpuenv for linux-64.
# GPUs: compute capability 9.0.
# Driver: 990.10 or newer (the stack is CUDA 99.0).
# glibc: 2.28 or newer.
# Build and run: docker build -t NAME . && docker run --gpus all -it NAME
FROM mambaorg/micromamba:2.6.1-debian12-slim

RUN micromamba install --yes --name base --override-channels \
    --channel conda-forge \
    python=3.11 \
    pip \
    cuda-libraries=99.0.1 \
    cudnn=99.1.0 \
    nccl=99.2.0 \
    cuda-version=99.0 \
    cuda-nvcc \
    'gxx_linux-64<17' \
    ninja \
    && micromamba clean --all --yes

# Activates the environment for the steps below, as the entry point does at run time.
ARG MAMBA_DOCKERFILE_ACTIVATE=1
ENV PATH="/opt/conda/bin:$PATH" \
    FULLFLOW_ARCHS="9.0"

RUN python -m pip install --no-cache-dir \
    --find-links https://vendor.invalid/links.html \
    fullflow==1.0 \
    fullvision==0.5

# NVIDIA's container runtime reads these, and mounts the host's driver.
ENV NVIDIA_VISIBLE_DEVICES="all" \
    NVIDIA_DRIVER_CAPABILITIES="compute,utility" \
    NVIDIA_REQUIRE_DRIVER="driver>=990"
