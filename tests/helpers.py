import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch
from forked import Forked

from afrilm.app.cli import run

ROOT = Path(__file__).parent.parent
SCRIPT = ROOT / "train" / "pretrain.py"
AFRILM = [sys.executable, "-m", "afrilm"]


def afrilm(*words):
    """The command, in this process."""
    run([str(word) for word in words])


def pretrain_words(data, out, **options):
    options = {"config": "tiny", "precision": "fp32", "log_every": 1, "eval_tokens": 200} | options
    return [
        "pretrain",
        "--data",
        data,
        "--out",
        out,
        *(f"--{name}={value}" for name, value in options.items() if value is not None),
    ]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def under_deepspeed(ranks, words, script=SCRIPT):
    launcher = [sys.executable, "-m", "deepspeed.launcher.runner", "--num_accelerators", ranks]
    return [*launcher, "--master_addr", "127.0.0.1", "--master_port", free_port(), script, *words[1:]]


def call(command, expect=0, env=None, **how):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=400, env=os.environ | (env or {}), **how
    )
    assert done.returncode == expect, done.stdout[-3000:] + done.stderr[-5000:]
    return done


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        top = psutil.Process(process.pid)
        for member in [top, *top.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(signal.SIGKILL)
    process.wait()


@contextmanager
def started(command, env=None, fresh=False, cwd=None):
    """A Python command, forked unless it must be `fresh` or would use a GPU."""
    command, env = list(map(str, command)), os.environ | (env or {})
    if fresh or torch.cuda.is_available():
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env, cwd=cwd
        )
    else:
        process = Forked(command, env, cwd)
    try:
        yield process
    finally:
        if process.poll() is None:
            kill_tree(process)
        process.stdout.close()


@contextmanager
def two_ranks(words, second_words=None, folders=(None, None), program=AFRILM, fresh=False):
    """Two tasks as srun starts them, each on a node of its own."""
    job = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "2", "SLURM_LOCALID": "0"}
    job |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "CUDA_VISIBLE_DEVICES": ""}
    with (
        started([*program, *words], job | {"SLURM_PROCID": "0"}, fresh, folders[0]) as first,
        started([*program, *(second_words or words)], job | {"SLURM_PROCID": "1"}, fresh, folders[1]) as second,
    ):
        yield first, second


def finish(process, expect):
    output = process.communicate(timeout=200)[0]
    assert process.returncode == expect, output[-5000:]
    return output


def on_two_ranks(words, script=SCRIPT, fresh=False):
    """What both printed. It skips the two launchers of `under_deepspeed`, which each import DeepSpeed."""
    with two_ranks(words[1:], program=[sys.executable, script], fresh=fresh) as ranks:
        return "".join(finish(rank, 0) for rank in ranks)


def wait_for(condition, process, pause=0.01):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None, process.communicate(timeout=60)[0][-5000:]
        assert time.monotonic() < deadline
        time.sleep(pause)


def logged_steps(run_folder):
    path = run_folder / "metrics.jsonl"
    return path.read_bytes().count(b'"loss": ') - path.read_bytes().count(b'{"loss": ') if path.exists() else 0


def rows(run_folder, key="loss"):
    return [row for row in map(json.loads, (run_folder / "metrics.jsonl").read_text().splitlines()) if key in row]


def losses(run_folder):
    return [row["loss"] for row in rows(run_folder)]


def weights(run_folder):
    return (run_folder / "model" / "model.safetensors").read_bytes()


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
