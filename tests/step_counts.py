"""Counts what one training step asks of the host: operators launched, and waits for the device."""

import warnings
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from afrilm.core import cuda_graphs

# Each of these needs a tensor's values on the host, or gives a tensor whose size depends on them.
WAITING = {"item", "tolist", "cpu", "numpy", "__bool__", "__float__", "__int__", "nonzero", "unique", "masked_select"}


@dataclass
class Counts:
    operators: int = 0
    synchronisations: int = 0


class OperatorCounter(TorchDispatchMode):
    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.counts.operators += 1
        return function(*args, **kwargs or {})


class WaitCounter(TorchFunctionMode):
    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.counts.synchronisations += getattr(function, "__name__", "") in WAITING
        return function(*args, **kwargs or {})


@contextmanager
def count_waits_on_a_gpu(counts):
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        yield
        torch.cuda.set_sync_debug_mode("default")
    counts.synchronisations += sum("called a synchronizing" in str(each.message) for each in caught)


def count_steps(monkeypatch, device, owner, method):
    """Return a list with the counts of each call of `owner.method` that captured no graph. A replay is one launch."""
    steps, capture, step = [], cuda_graphs.capture, getattr(owner, method)
    counts, capture_count = Counts(), 0

    def capture_uncounted(*arguments, **options):
        nonlocal capture_count
        capture_count += 1
        with _disable_current_modes():
            replay = capture(*arguments, **options)

        def replay_as_one_operator():
            counts.operators += 1
            if device == "cuda":
                return replay()
            with _disable_current_modes():  # Waits still count: a graph could not hold one.
                return replay()

        return replay_as_one_operator

    def count_step(*arguments, **options):
        nonlocal counts
        counts, captures_before = Counts(), capture_count
        with OperatorCounter(counts), count_waits_on_a_gpu(counts) if device == "cuda" else WaitCounter(counts):
            step(*arguments, **options)
        if capture_count == captures_before:
            steps.append(Counts(counts.operators, counts.synchronisations))

    monkeypatch.setattr(cuda_graphs, "capture", capture_uncounted)
    monkeypatch.setattr(owner, method, count_step)
    return steps
