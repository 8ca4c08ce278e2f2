"""Pretraining on several ranks of this machine, under DeepSpeed's launcher, as if it were one call.

The ranks run this module. They get their settings already resolved, and hand back the reason if they end early.
"""

import base64
import json
import os
import pickle
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from afrilm.core.errors import Stopped, UserError, describe_os_error
from afrilm.core.layout.folders import RunFolder
from afrilm.core.signals import StopSignals
from afrilm.train.launch import Placement
from afrilm.train.resolve import PretrainConfig

_LOOPBACK, _POLL_SECONDS = "127.0.0.1", 0.1
_JOB, _ENDINGS = "job.pickle", "endings.jsonl"


@dataclass(frozen=True)
class _Job:
    data: Path
    out: Path
    config: PretrainConfig
    parent: int
    visible_gpus: str  # The launcher would number them from 0, and would show a CPU job GPUs that were hidden.


def count_ranks(asked: int | None) -> int:
    """One for each GPU, unless another number is asked for."""
    from afrilm.core import hardware

    gpus = hardware.gpu_count()
    if asked and 0 < gpus < asked:
        raise UserError(f"--ranks {asked}: there are only {gpus} GPU(s), and each rank needs its own")
    return asked or max(1, gpus)


@contextmanager
def _rendezvous() -> Iterator[int]:
    """The port of the store at which the ranks meet. Rank 0's own would listen on every interface."""
    from torch.distributed import TCPStore

    listener = socket.create_server((_LOOPBACK, 0))
    port = listener.getsockname()[1]
    store = TCPStore(_LOOPBACK, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())
    yield store.port


def _start_launcher(folder: Path, ranks: int, port: int, on_gpus: bool) -> subprocess.Popen[bytes]:
    """In a session of its own: DeepSpeed's launcher would kill the ranks on Ctrl-C, where they should save."""
    world = base64.urlsafe_b64encode(json.dumps({"localhost": list(range(ranks))}).encode()).decode()
    command = [sys.executable, "-m", "deepspeed.launcher.launch", f"--world_info={world}", "--log_level=critical"]
    command += [f"--master_addr={_LOOPBACK}", f"--master_port={port}", "--no_local_rank", "--module", __name__]
    interface = "lo0" if sys.platform == "darwin" else "lo"
    environment = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), interface) | dict(os.environ)
    environment |= {"TORCHELASTIC_USE_AGENT_STORE": "True", "PYTHONSAFEPATH": "1"}
    environment["DS_ACCELERATOR"] = "cuda" if on_gpus else "cpu"
    return subprocess.Popen([*command, folder], env=environment, stdin=subprocess.DEVNULL, start_new_session=True)


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _supervise(launcher: subprocess.Popen[bytes], count: int, signals: StopSignals) -> None:
    """Passes a signal on to the ranks, and waits for them even if the launcher has died of it."""
    ranks: set[psutil.Process] = set()
    told: set[psutil.Process] = set()
    while launcher.poll() is None or any(map(_is_running, ranks)):
        with suppress(psutil.NoSuchProcess):
            if launcher.returncode is None and len(ranks) < count:
                ranks |= {each for each in psutil.Process(launcher.pid).children() if __name__ in each.cmdline()}
            for rank in ranks - told if signals.signal_number else ():
                told.add(rank)
                rank.send_signal(signals.signal_number)
        time.sleep(_POLL_SECONDS)


def _raise_first_ending(endings: Path) -> None:
    """The first rank to end has the cause. The others may only have lost touch with it."""
    if endings.exists() and (lines := endings.read_text().splitlines()):
        message, signal_number = json.loads(lines[0])
        raise Stopped(message, signal_number) if signal_number else UserError(message)


def pretrain_locally(data: Path, out: Path, config: PretrainConfig, ranks: int) -> None:
    """One rank is this process, which can also tell that a run is finished. An extension is left to be promoted."""
    from afrilm.core.gpu_pool import NO_GPU, visible_gpus
    from afrilm.train.extension import is_finished
    from afrilm.train.runner import pretrain

    if ranks == 1 or is_finished(RunFolder(out), config.recipe):
        return pretrain(data, out, config, Placement(), promote=False)
    job = _Job(data, out, config, os.getpid(), ",".join(visible_gpus()) or NO_GPU)
    with TemporaryDirectory(prefix="afrilm-") as folder, _rendezvous() as port, StopSignals() as signals:
        Path(folder, _JOB).write_bytes(pickle.dumps(job))
        launcher = _start_launcher(Path(folder), ranks, port, job.visible_gpus != NO_GPU)
        _supervise(launcher, ranks, signals)
        if not (finished := is_finished(RunFolder(out), config.recipe)):
            _raise_first_ending(Path(folder, _ENDINGS))
        signals.raise_if_received()
    if not finished:
        raise UserError(
            f"a rank ended with status {launcher.returncode}. If it printed nothing, it may have been killed for "
            "lack of memory: run the same command with a smaller --micro_batch_tokens or fewer --ranks"
        )


def _run_rank(folder: Path) -> None:
    job = pickle.loads((folder / _JOB).read_bytes())
    os.environ["CUDA_VISIBLE_DEVICES"] = job.visible_gpus
    try:
        from afrilm.train.runner import pretrain

        if psutil.pid_exists(job.parent):  # Or there is no store to meet at. Once training, ranks notice its loss.
            pretrain(job.data, job.out, job.config, Placement.find(), promote=False)
    except (UserError, Stopped, OSError) as error:
        message = describe_os_error(error) if isinstance(error, OSError) else str(error)
        with (folder / _ENDINGS).open("a") as endings:
            endings.write(json.dumps([message, error.signal_number if isinstance(error, Stopped) else 0]) + "\n")
        sys.exit(1)
    except KeyboardInterrupt:  # Before the training began.
        sys.exit(1)


if __name__ == "__main__":
    _run_rank(Path(sys.argv[1]))
