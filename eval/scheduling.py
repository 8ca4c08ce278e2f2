"""Fine-tuning runs side by side: in one process for each GPU, or in one for each core of a CPU."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import Any

import psutil
import torch

from afrilm.core import gpu_pool, hardware
from afrilm.core.console import say
from afrilm.core.interleaving import interleave
from afrilm.eval.run import Outcome, Run, SharedInputs, perform
from afrilm.eval.training_data import MAX_TRAINING_PASS_TOKENS

_MAX_WIDTH_FOR_ONE_CORE, _BYTES_PER_CPU_WORKER = 384, 2e9
_MAX_RUNS_PER_GPU = 8  # CUDA's default number of hardware queues.
_USABLE_GPU_MEMORY = 0.8


def _estimate_gpu_bytes(config: Any) -> float:
    """A generous estimate for one run: weights, gradients and moments, and the activations of its graphs."""
    width, layers = getattr(config, "hidden_size", 1024), getattr(config, "num_hidden_layers", 24)
    parameters = 12 * layers * width**2 + getattr(config, "vocab_size", 250_000) * width
    return 24 * parameters + 120 * MAX_TRAINING_PASS_TOKENS * layers * width + 2e8


def count_workers(config: Any, run_count: int) -> int:
    """On a CPU, a narrow model's small batches cannot keep several cores busy, so its runs get a core each."""
    if gpu_count := hardware.gpu_count():
        memory = _USABLE_GPU_MEMORY * min(map(hardware.gpu_memory, range(gpu_count)))
        return min(run_count, gpu_count * max(1, min(_MAX_RUNS_PER_GPU, int(memory / _estimate_gpu_bytes(config)))))
    if getattr(config, "hidden_size", _MAX_WIDTH_FOR_ONE_CORE + 1) > _MAX_WIDTH_FOR_ONE_CORE:
        return 1
    fit_in_memory = int(psutil.virtual_memory().available / _BYTES_PER_CPU_WORKER)
    return max(1, min(run_count, torch.get_num_threads(), fit_in_memory))


def _interleave_runs(runs: Sequence[Run], width: int) -> Iterator[tuple[int, Outcome]]:
    shared = SharedInputs()
    with hardware.explaining_lack_of_memory("Run again with fewer --workers, or a smaller --batch_size."):
        yield from interleave((perform(run, shared) for run in runs), width, hardware.device())


def _perform_in_worker(runs: Sequence[Run]) -> list[tuple[int, Outcome]]:
    return list(_interleave_runs(runs, len(runs)))


def perform_runs(runs: Sequence[Run], workers: int) -> Iterator[tuple[Run, Outcome]]:
    """Yield each run with its outcome, with `workers` of them under way at a time."""
    if (workers := max(1, min(len(runs), workers))) > 1:
        say(f"Fine-tuning {len(runs)} times, {workers} at once")
    is_gpu = hardware.is_gpu(hardware.device())
    process_count = min(workers, max(1, hardware.gpu_count())) if is_gpu else workers
    if workers > 1:
        runs = [replace(run, worker_threads=max(1, torch.get_num_threads() // process_count)) for run in runs]
    if process_count == 1:
        yield from ((runs[index], outcome) for index, outcome in _interleave_runs(runs, workers))
        return
    groups = list(batched(runs, workers // process_count, strict=False))
    for group, outcomes in gpu_pool.spread(_perform_in_worker, groups, process_count):
        yield from ((group[index], outcome) for index, outcome in outcomes)
