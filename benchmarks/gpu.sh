#!/usr/bin/env bash
# Prints the GPU rows of docs/speed.md, on a machine with a GPU and torch. It needs no network if --xlmr is a local copy.
# Usage: benchmarks/gpu.sh CORPUS DOWNLOADS [options of benchmarks/speed/table.py]
# Libraries that the machine lacks are taken from wheels/, which docs/speed.md says how to fill.
set -euo pipefail
root=$(dirname "$(dirname "$(realpath "$0")")")
python=${PYTHON:-python3}
libraries=$(mktemp -d)
trap 'rm -rf "$libraries"' EXIT

if compgen -G "$root/wheels/*.whl" >/dev/null; then
    "$python" -m pip install --quiet --no-index --no-deps --target "$libraries" "$root"/wheels/*.whl
fi
export PYTHONPATH=$root/src:$libraries${PYTHONPATH:+:$PYTHONPATH}

"$python" -c 'import sys; from afrilm.core import hardware; sys.exit(None if hardware.gpu_count() else "no GPU")'
"$python" "$root/benchmarks/speed/table.py" "$@"
