#!/usr/bin/env bash
# A real two-node job between two network namespaces of this machine. One node is killed, the job is run again, and
# its loss curve is compared with one node's. Needs root and iproute2.
# Usage: benchmarks/two_nodes.sh DATA NEW_FOLDER
set -euo pipefail
data=$(realpath "$1") out=$(realpath "$2") script=$(realpath "$(dirname "$0")/../train/pretrain.py")
mkdir "$out"
net=afrilm$$
options=(--data "$data" --config tiny --steps 200 --dropout 0 --precision fp32 --log_every 1 --save_every 20)

stop_node() { ip netns pids "$net-$1" | xargs -r kill -KILL; }
trap 'for n in 0 1; do stop_node $n; ip netns delete $net-$n; done' EXIT

ip netns add "$net-0"
ip netns add "$net-1"
ip link add wire netns "$net-0" type veth peer name wire netns "$net-1"
for n in 0 1; do
    ip -n "$net-$n" address add "10.77.0.$((n + 1))/24" dev wire
    ip -n "$net-$n" link set wire up
    ip -n "$net-$n" link set lo up
    echo "10.77.0.$((n + 1)) slots=1" >>"$out/hostfile"
done

node() {
    GLOO_SOCKET_IFNAME=wire OMP_NUM_THREADS=1 ip netns exec "$net-$1" \
        deepspeed --hostfile "$out/hostfile" --no_ssh --node_rank "$1" --master_addr 10.77.0.1 \
        "$script" "${options[@]}" --out "$out/two" --deepspeed_config zero2 --timeout 2m >>"$out/node$1.log" 2>&1
}

node 0 &
first=$!
node 1 &
until [ -d "$out/two/checkpoints/step-00000060" ]; do
    kill -0 "$first"
    sleep 0.05
done
stop_node 1
if wait "$first"; then
    echo "node 0 did not notice that node 1 was killed" >&2
    exit 1
fi
grep "^error" "$out/node0.log"

node 1 &
node 0
wait
grep Resuming "$out/node0.log"
afrilm pretrain "${options[@]}" --out "$out/one" 2>"$out/one.log"
python - "$out/one" "$out/two" <<'PYTHON'
import json, sys
one, two = ([row["loss"] for row in map(json.loads, open(f"{run}/metrics.jsonl")) if "loss" in row] for run in sys.argv[1:])
gap = max(abs(a - b) for a, b in zip(one, two, strict=True))
print(f"{len(one)} steps; the largest difference in loss from one node is {gap:.1e}")
sys.exit(gap > 1e-3)
PYTHON
