"""Several jobs on one GPU from one thread. Each is a generator, with a CUDA stream and a random state of its own."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

type Coroutine[R] = Generator[None, None, R]  # It yields wherever another job may run.


def wait_for_stream(device: torch.device) -> Coroutine[None]:
    """Yield until the current stream has finished its work."""
    while device.type == "cuda" and not torch.cuda.current_stream().query():
        yield


@cache
def _get_stream(device: torch.device, index: int) -> torch.cuda.Stream:
    """Streams are reused, since cuBLAS keeps a workspace for each."""
    return torch.cuda.Stream(device)


class _Slot:
    """What one job at a time runs in. Its results then do not depend on the jobs in the other slots."""

    def __init__(self, device: torch.device, index: int) -> None:
        self._stream = _get_stream(device, index) if device.type == "cuda" else None
        self._generator = torch.cuda.default_generators[device.index] if self._stream else torch.default_generator
        self._state: Any = self._generator.clone_state() if self._stream else self._generator.get_state()

    @contextmanager
    def activate(self) -> Iterator[None]:
        if not self._stream:
            self._generator.set_state(self._state)
            yield
            self._state = self._generator.get_state()
            return
        # A CUDA graph keeps drawing from the state that was current at its capture.
        previous = self._generator.graphsafe_get_state()
        self._generator.graphsafe_set_state(self._state)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            self._generator.graphsafe_set_state(previous)


def interleave[R](jobs: Iterable[Coroutine[R]], width: int, device: torch.device) -> Iterator[tuple[int, R]]:
    """Run up to `width` of `jobs` in turn, and yield each one's index and result as it finishes."""
    waiting, idle = enumerate(jobs), [_Slot(device, index) for index in range(width)]
    active: deque[tuple[_Slot, int, Coroutine[R]]] = deque()
    try:
        while True:
            if idle and (started := next(waiting, None)):
                active.append((idle.pop(), *started))
            if not active:
                return
            slot, index, job = active[0]
            active.rotate(-1)
            with slot.activate():
                try:
                    next(job)
                    continue
                except StopIteration as finished:
                    result = finished.value
            idle.append(active.pop()[0])
            if device.type == "cuda":
                torch.cuda.empty_cache()  # Otherwise the memory pools of its graphs stay reserved.
            yield index, result
    finally:
        for _, _, job in active:
            job.close()
