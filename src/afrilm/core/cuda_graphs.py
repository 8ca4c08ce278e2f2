"""CUDA graphs, with which the host launches a whole pass in one call. On a CPU, each is a plain call."""

import gc
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from afrilm.core.console import say_once
from afrilm.core.errors import first_line
from afrilm.core.fixed_batch import FixedBatch, Shape
from afrilm.core.packing import pin_for_device


@cache
def _get_side_stream(device: torch.device, is_pooled: bool) -> torch.cuda.Stream:
    """The default stream cannot be captured.

    cuBLAS keeps a workspace for each stream, which torch may free with any graph that was captured on it. So graphs
    that share a pool, and are replaced together, have one stream, and those that stay have another.
    """
    return torch.cuda.Stream(device)


def _record_graph(work: Callable[[], None], pool: Any) -> torch.cuda.CUDAGraph:
    """`torch.cuda.graph` is not used: it waits for the whole device, and so for the other runs' streams."""
    graph, was_collecting = torch.cuda.CUDAGraph(), gc.isenabled()
    graph.capture_begin(pool, capture_error_mode="thread_local")  # NCCL's watchdog thread calls CUDA too.
    gc.disable()  # Collecting another graph would invalidate this capture.
    try:
        work()
    finally:
        if was_collecting:
            gc.enable()
        graph.capture_end()
    return graph


def capture(work: Callable[[], None], device: torch.device, pool: Any, run_first: bool) -> Callable[[], None]:
    """Return a function that replays `work`.

    With `run_first`, `work` is also executed once: kernels are compiled, and libraries initialised, outside a capture.
    """
    if device.type != "cuda":
        if run_first:
            work()
        return work
    current = torch.cuda.current_stream()
    is_default = current == torch.cuda.default_stream()
    stream = _get_side_stream(device, pool is not None) if is_default else current
    stream.wait_stream(current)
    with torch.cuda.stream(stream):
        if run_first:
            work()
            if is_default:  # Nothing else would reuse the blocks that are cached for the side stream.
                torch.cuda.empty_cache()
        try:
            replay = _record_graph(work, pool).replay
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            reason = first_line(error)[:200]
            say_once(f"A CUDA graph could not be captured ({reason}): launching its kernels one by one")
            replay = work
    current.wait_stream(stream)
    return replay


class GraphedCall:
    """Runs `work` once, and replays it on later calls. All tensors that it reads or writes must stay in place."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._replay: Callable[[], None] | None = None

    def run(self, work: Callable[[], None]) -> None:
        if self._replay:
            self._replay()
        else:
            self._replay = capture(work, self._device, None, run_first=True)


class GraphedPasses:
    """One graph for each shape of batch, captured on first use. The graphs share a memory pool."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._pool = torch.cuda.graph_pool_handle() if device.type == "cuda" else None
        self._graphs: dict[Shape, tuple[Tensor, Callable[[], None]]] = {}

    def run(self, work: Callable[[Shape, Tensor], None], batch: FixedBatch) -> None:
        """Execute `work(batch.shape, values)`, with the batch's values on the device."""
        is_first, is_new = not self._graphs, batch.shape not in self._graphs
        if is_new:
            values = torch.empty(len(batch.values), dtype=torch.int32, device=self._device)
        else:
            values, replay = self._graphs[batch.shape]
        values.copy_(pin_for_device(batch.values, self._device), non_blocking=True)
        if is_new:
            replay = capture(partial(work, batch.shape, values), self._device, self._pool, run_first=is_first)
            self._graphs[batch.shape] = values, replay
        if not is_first:
            replay()
