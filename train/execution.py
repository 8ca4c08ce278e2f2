"""How the passes run on this device: the micro-batch, the operators, compilation and CUDA graphs, or the plain path."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from afrilm.core import architectures, hardware, kernels, self_check
from afrilm.core.console import say
from afrilm.core.encoder import run_padded
from afrilm.core.operators import Operators
from afrilm.core.self_check import LossAndGradients
from afrilm.train.config import RuntimeConfig, TrainConfig
from afrilm.train.distributed import Distributed
from afrilm.train.masking import NO_TARGET
from afrilm.train.objective import MaskedLM
from afrilm.train.passes import GradientPasses

_SECONDS_TO_COMPILE, _STEPS_TO_COMPILE = 600, 3000  # In a shorter run, compiling does not pay for itself.


@dataclass(frozen=True)
class Execution:
    micro_batch_tokens: int
    operators: type[Operators] | None = Operators  # None for the padded path.
    compile: bool = False  # Whether torch's compiler fuses the small kernels, on a CPU.
    graphs: bool = False


def default_micro_batch_tokens(hf_config: Any, device: torch.device) -> int:
    if device.type == "cpu":
        return min(8192, 2**21 // hf_config.hidden_size)
    return 512 * round(hardware.gpu_memory() / 2**30)


def _should_compile(config: TrainConfig, runtime: RuntimeConfig, gains: bool) -> bool:
    is_long = (config.time or 0) >= _SECONDS_TO_COMPILE or (config.steps or 0) >= _STEPS_TO_COMPILE
    requested = is_long and gains if runtime.compile is None else runtime.compile
    if requested and not kernels.can_compile():
        say("No working compiler: training without compilation")
        return False
    return requested


def find_fault(hf_model: Any, precision: str, max_length: int, operators: type[Operators]) -> str | None:
    """Compare a graph's replay, padding included, with stock transformers on one small batch, on the model's device."""
    sequences = self_check.sample_sequences(hf_model, max_length)
    is_target = np.arange(len(sequences.values)) % 5 == 1
    targets = np.where(is_target, sequences.values[::-1], NO_TARGET)
    batch, weight = self_check.pad_sample(sequences, targets[:, None], NO_TARGET), 1 / int(is_target.sum())

    def run_stock(model: Any) -> LossAndGradients:
        logits, real = run_padded(model, sequences)
        loss = functional.cross_entropy(logits.flatten(0, 1)[real].float(), torch.from_numpy(targets).to(logits.device))
        return self_check.compute_gradients(loss, model)

    def run_graph(model: Any) -> LossAndGradients:
        passes = GradientPasses(MaskedLM(model, operators=operators), [list(model.parameters())])
        passes.reset_graphs(batch.shape)
        passes.run([batch], weight)
        return passes.loss * weight, list(passes.gradients.views.values())

    return self_check.find_fault(hf_model, sequences, operators(), hardware.DTYPES[precision], run_stock, run_graph)


def choose_execution(
    hf_model: Any,
    config: TrainConfig,
    runtime: RuntimeConfig,
    precision: str,
    zero_stage: int,
    max_length: int,
    distributed: Distributed,
) -> Execution:
    """Every rank chooses alike. `hf_model` is on its device already."""
    device = distributed.device
    tokens = runtime.micro_batch_tokens or min(
        distributed.gather(lambda: default_micro_batch_tokens(hf_model.config, device))
    )
    if not hardware.is_gpu(device):
        gains = architectures.named(hf_model.config.model_type).has_fusable_kernels
        return Execution(tokens, compile=_should_compile(config, runtime, gains))

    def find_fault_on_any_rank(operators: type[Operators]) -> str | None:
        faults = distributed.gather(partial(find_fault, hf_model, precision, max_length, operators))
        return next(filter(None, faults), None)

    operators = self_check.choose_operators(device, find_fault_on_any_rank, partitioned=zero_stage == 3)
    return Execution(
        tokens, operators, graphs=bool(operators) and zero_stage < 3 and not runtime.gradient_checkpointing
    )
