"""Kills a 2-rank run with SIGKILL again and again, and checks that it ends as the uninterrupted run does."""

import argparse
import json
import random
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

SCRIPT = Path(__file__).parent.parent / "train" / "pretrain.py"
SAVE_EVERY = 4


def launch(data: Path, out: Path, steps: int) -> psutil.Popen:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "deepspeed.launcher.runner", "--num_accelerators", 2]
    command += ["--master_addr", "127.0.0.1", "--master_port", port]
    command += [SCRIPT, "--data", data, "--out", out, "--config", "tiny", "--steps", steps, "--save_every", SAVE_EVERY]
    command += ["--log_every", 3, "--eval_every", 10, "--eval_tokens", 200, "--deepspeed_config", "zero2"]
    with out.with_suffix(".log").open("a") as log:
        return psutil.Popen(list(map(str, command)), stdout=log, stderr=log)


def wait_until(condition: Callable[[], object], job: psutil.Popen) -> None:
    while not condition():
        if job.poll() is not None:
            sys.exit(f"the run ended by itself, with status {job.returncode}; see its .log file")
        time.sleep(0.001)


def kill_once(data: Path, out: Path, steps: int, moment: str, generator: random.Random) -> bool:
    """Returns whether a checkpoint was left half written."""
    before = set(out.glob("checkpoints/step-*"))
    job = launch(data, out, steps)
    if moment == "start":
        time.sleep(generator.uniform(1, 10))
    else:
        wait_until(lambda: set(out.glob("checkpoints/step-*")) - before, job)
    processes = [job, *job.children(recursive=True)]
    if moment == "save":
        wait_until(lambda: any(out.glob("checkpoints/.step-*.partial")), job)
    time.sleep(generator.uniform(0, 0.003 if moment == "save" else 0.15))
    # Half of the time only one rank is killed, and the job must end by itself.
    one_rank = moment == "step" and generator.random() < 0.5
    ranks = [process for process in processes if any(word.startswith("--local_rank") for word in process.cmdline())]
    for process in [generator.choice(ranks)] if one_rank else reversed([*processes, *job.children(recursive=True)]):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    job.wait(120)
    return any(out.glob("checkpoints/.step-*.partial"))


def outcome(run: Path) -> tuple[bytes, list[dict[str, object]]]:
    rows = [json.loads(line) | {"seconds": None} for line in (run / "metrics.jsonl").read_text().splitlines()]
    return (run / "model" / "model.safetensors").read_bytes(), rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the output of `afrilm prepare`")
    parser.add_argument("out", type=Path, help="a new folder to work in")
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True)
    calm, stormy = arguments.out / "calm", arguments.out / "stormy"
    generator, steps = random.Random(arguments.seed), 40 + 25 * arguments.kills

    for kill in range(arguments.kills):
        moment = ("save", "step", "save", "step", "start")[kill % 5]
        torn = kill_once(arguments.data, stormy, steps, moment, generator)
        newest = max((path.name for path in stormy.glob("checkpoints/step-*")), default="none")
        print(
            f"kill {kill + 1}, in a {moment}: newest checkpoint {newest}{', and one half written' * torn}", flush=True
        )
    for run in stormy, calm:
        if launch(arguments.data, run, steps).wait():
            sys.exit(f"{run} failed; see its .log file")
    if outcome(stormy) != outcome(calm):
        sys.exit("the weights or the logs differ from the uninterrupted run's")
    print(f"After {arguments.kills} kills, the weights are bit-identical and the logs are the same.")


if __name__ == "__main__":
    main()
