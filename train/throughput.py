"""How fast this device trains a model, from a few timed steps."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers

from afrilm.core import hardware, self_check
from afrilm.core.allocator import keep_freed_memory
from afrilm.core.operators import Operators
from afrilm.core.ragged import Ragged
from afrilm.train.config import TrainConfig
from afrilm.train.execution import find_fault
from afrilm.train.masking import NO_TARGET, MaskedBatch
from afrilm.train.objective import MaskedLM, Vocabulary, new_config
from afrilm.train.passes import GradientPasses
from afrilm.train.sampled_softmax import Candidates, is_worthwhile
from afrilm.train.shapes import pad_batch

_LENGTH, _MASK_RATE, _STEPS = 32, 0.25, 3


def _batch(sequences: int, vocab_size: int) -> MaskedBatch:
    generator = np.random.default_rng(0)
    inputs = Ragged.of(generator.integers(4, vocab_size, (sequences, _LENGTH)).tolist())
    return MaskedBatch(inputs, np.where(generator.random(len(inputs.values)) < _MASK_RATE, inputs.values, NO_TARGET))


def _one_pass(model: Any, batch: MaskedBatch, precision: str) -> Callable[[], object]:
    """By the path that training will take."""
    device = hardware.device()
    operators: type[Operators] | None = Operators
    if hardware.is_gpu(device):
        operators = self_check.choose_operators(device, partial(find_fault, model.to(device), precision, _LENGTH))
    objective = MaskedLM(model.to(device, hardware.DTYPES[precision]), operators=operators).train()
    objective.set_dropout(0)
    if hardware.is_gpu(device) and operators:
        passes, fixed = GradientPasses(objective, [list(model.parameters())]), pad_batch(batch, 2**30, _LENGTH)
        passes.reset_graphs(fixed.shape)
        return lambda: passes.run([fixed], 1)
    return lambda: objective(batch).backward()


def tokens_per_second(config: TrainConfig, vocab_size: int, precision: str) -> float:
    """Of a new model of this shape, on one device, in the forward and backward passes."""
    keep_freed_memory()
    device = hardware.device()
    model = transformers.AutoModelForMaskedLM.from_config(new_config(config, Vocabulary([None] * vocab_size), _LENGTH))
    batch = _batch(256 if hardware.is_gpu(device) else 64, vocab_size)
    if is_worthwhile(config.sampled_softmax, vocab_size) and not hardware.is_gpu(device):
        ids = np.union1d(np.arange(config.sampled_softmax), batch.targets[batch.chosen])
        batch = replace(batch, candidates=Candidates(ids, np.zeros(len(ids), np.float32)))
    one_pass, seconds = _one_pass(model, batch, precision), []
    for _ in range(_STEPS):
        started = time.perf_counter()
        one_pass()
        torch.get_device_module(device).synchronize()
        seconds.append(time.perf_counter() - started)
    del model, one_pass
    torch.cuda.empty_cache()  # The ranks, which are other processes, need it.
    return len(batch.targets) / min(seconds)
