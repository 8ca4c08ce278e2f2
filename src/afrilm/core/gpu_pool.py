"""Independent jobs side by side, spread over the local GPUs with several small ones on each."""

import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from typing import Any

from joblib import cpu_count
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, process_executor

from afrilm.core.errors import Stopped, UserError
from afrilm.core.signals import StopSignals
from afrilm.core.workers import end_with_parent

NO_GPU = "-1"
_USABLE_MEMORY = 0.8
_POLL_SECONDS = 0.2


def visible_gpus() -> list[str]:
    """What CUDA_VISIBLE_DEVICES must say for a child process to get each of this one's GPUs."""
    from afrilm.core import hardware  # Not at the top: a worker needs torch only if its jobs do.

    count, listed = hardware.gpu_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed.split(",")[:count] if listed else list(map(str, range(count)))


def workers_for(jobs: int, bytes_each: float, most_per_gpu: int = 4) -> int:
    """How many jobs to run at once, given the GPU memory that each needs. Each also needs a core."""
    from afrilm.core import hardware

    if not (gpus := hardware.gpu_count()):
        return 1
    memory = min(map(hardware.gpu_memory, range(gpus)))
    per_gpu = min(most_per_gpu, int(_USABLE_MEMORY * memory / bytes_each), cpu_count() // gpus)
    return max(1, min(jobs, gpus * max(1, per_gpu)))


def _call[T, R](work: Callable[[T], R], item: T) -> R:
    """A job that a signal stopped ends its worker, as the signal would have."""
    try:
        return work(item)
    except Stopped as stop:
        os._exit(128 + stop.signal_number)


def _start_worker(parent: int) -> None:
    end_with_parent(parent)
    # loky would take importing torch for a leak, and replace the process after each job. The name is private.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


class _Worker:
    """A process that sees one GPU, and does one job at a time."""

    def __init__(self, gpu: str, threads: int) -> None:
        environment = {"CUDA_VISIBLE_DEVICES": gpu, "OMP_NUM_THREADS": str(threads)}
        self._executor = ProcessPoolExecutor(1, initializer=_start_worker, initargs=(os.getpid(),), env=environment)
        self._pid = self._executor.submit(os.getpid)

    def start(self, work: Callable[[Any], Any], item: Any) -> Future[Any]:
        self._job = self._executor.submit(_call, work, item)
        return self._job

    def ask_to_stop(self) -> None:
        if self._pid.done() and not self._job.done():
            with suppress(BrokenProcessPool, ProcessLookupError):
                os.kill(self._pid.result(), signal.SIGTERM)

    def close(self) -> None:
        self._executor.shutdown()


def spread[T, R](work: Callable[[T], R], items: Sequence[T], workers: int) -> Iterator[tuple[T, R]]:
    """Yields each item with its result, as they finish. One worker means this process.

    After a signal or a failure, the jobs under way get SIGTERM and are waited for, so that they can save.
    """
    if workers == 1:
        yield from ((item, work(item)) for item in items)
        return
    waiting, threads = deque(items), max(1, cpu_count(only_physical_cores=True) // workers)
    idle = deque(_Worker(gpu, threads) for gpu in islice(cycle(visible_gpus() or [NO_GPU]), workers))
    running: dict[Future[Any], tuple[_Worker, T]] = {}
    with StopSignals() as signals, ExitStack() as stack:
        for worker in idle:
            stack.callback(worker.close)
        try:
            while waiting or running:
                while waiting and idle:
                    worker, item = idle.popleft(), waiting.popleft()
                    running[worker.start(work, item)] = worker, item
                finished = wait(running, _POLL_SECONDS, FIRST_COMPLETED).done
                signals.raise_if_received()
                for job in finished:
                    worker, item = running.pop(job)
                    idle.append(worker)
                    yield item, job.result()
        except BrokenProcessPool:
            raise UserError(
                "a worker process was killed, perhaps for lack of memory; run the same command to go on"
            ) from None
        finally:
            while wait(running, _POLL_SECONDS).not_done:
                for worker, _ in running.values():
                    worker.ask_to_stop()
