#!/usr/bin/env bash
# install-torch.sh DEVICE INDEX CONSTRAINTS NEW_CONSTRAINTS
# Installs the build of torch for DEVICE, and writes constraints that agree with it.
set -euo pipefail
device=$1 index=$2 constraints=$3 new_constraints=$4

# PyTorch's index lacks the pinned versions of other libraries, so only torch itself comes from there.
case "$device" in
    cuda) cp "$constraints" "$new_constraints" ;;
    cuda12)
        # The last release with a CUDA 12 build, and so with kernels for a V100.
        sed 's/^torch==.*/torch==2.14.*/' "$constraints" >"$new_constraints"
        pip install --constraint "$new_constraints" --no-deps --index-url "$index/cu126" torch
        ;;
    cpu)
        cp "$constraints" "$new_constraints"
        pip install --constraint "$new_constraints" --no-deps --index-url "$index/cpu" torch
        ;;
    *)
        echo "DEVICE must be cuda, cuda12 or cpu" >&2
        exit 1
        ;;
esac
pip install --constraint "$new_constraints" torch
