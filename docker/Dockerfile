# From the repository's root: docker build -f docker/Dockerfile -t afrilm --build-arg DEVICE=cuda|cuda12|cpu .
ARG BASE=python:3.14-slim-trixie
FROM ${BASE}

# torch's CUDA wheels bring their own CUDA and NCCL libraries, so all builds share one base.
ARG DEVICE=cuda
ARG TORCH_INDEX=https://download.pytorch.org/whl

# g++ builds two dependencies, and torch.compile needs it later. Debian's archive keeps only the newest build of a
# package, so an exact version would soon stop the image building.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ procps tini \
    && rm -rf /var/lib/apt/lists/*
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1

WORKDIR /opt/afrilm
COPY constraints.txt docker/install-torch.sh ./
RUN ./install-torch.sh "$DEVICE" "$TORCH_INDEX" constraints.txt /opt/constraints.txt
COPY . ./
RUN pip install --constraint /opt/constraints.txt '.[onnx]' \
    && useradd --create-home --uid 1000 afrilm \
    && install --directory --owner afrilm --group afrilm /work

USER 1000:1000
# With `--user`, there is no entry in /etc/passwd to give these.
ENV HOME=/tmp USER=afrilm NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /work
# tini sends a stop signal to the whole process group, and so to every rank.
ENTRYPOINT ["tini", "-g", "--", "/opt/afrilm/docker/entrypoint.sh"]
CMD ["afrilm", "--help"]
