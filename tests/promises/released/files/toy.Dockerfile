# Solved by gpuenv for linux-64.
# GPUs: compute capability 6.0, 6.1, 7.0, 7.5.
# Driver: 410.48 or newer (the stack is CUDA 10.0).
# glibc: 2.17 or newer.
# Build and run: docker build -t NAME . && docker run --gpus all -it NAME
FROM mambaorg/micromamba:2.6.1-debian12-slim

RUN micromamba install --yes --name base --override-channels \
    --channel conda-forge \
    python=3.11 \
    pip \
    toylib \
    && micromamba clean --all --yes

# Activates the environment for the steps below, as the entry point does at run time.
ARG MAMBA_DOCKERFILE_ACTIVATE=1
ENV PATH="/opt/conda/bin:$PATH" \
    TOY_PATH="\$ORIGIN/../lib"

RUN python -m pip install --no-cache-dir \
    toyflow-gpu==2.0 \
    'toybuf<3'

RUN ["python", "-c", "import sys; open(sys.prefix + '/stepped', 'w')"]

# NVIDIA's container runtime reads these, and mounts the host's driver.
ENV NVIDIA_VISIBLE_DEVICES="all" \
    NVIDIA_DRIVER_CAPABILITIES="compute,utility" \
    NVIDIA_REQUIRE_DRIVER="driver>=410"
