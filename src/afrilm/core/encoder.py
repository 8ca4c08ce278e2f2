"""The packed encoder: stock transformers modules, run over sequences laid end to end.

No sequence is padded for a linear layer, and no sequence attends to another.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from afrilm.core import architectures, hardware
from afrilm.core.architectures.base import Layer
from afrilm.core.fixed_batch import round_up
from afrilm.core.operators import Operators
from afrilm.core.packing import PackedInputs, to_device
from afrilm.core.ragged import Ragged, offsets_of

type LayerRunner = Callable[[Layer, Tensor, Tensor | None], Tensor]

# Not cuDNN's, which makes a plan for each new shape.
_PADDED_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def run_layer(layer: Layer, hidden: Tensor, rows: Tensor | None) -> Tensor:
    return layer(hidden, rows)


def checkpoint_layer(layer: Layer, hidden: Tensor, rows: Tensor | None) -> Tensor:
    """Only the re-entrant kind works under ZeRO-3, where weights have no shape between their uses."""
    return checkpoint(layer, hidden, rows, use_reentrant=True)


def encode_packed(base_model: Any, inputs: PackedInputs, rows: Tensor | None, run: LayerRunner = run_layer) -> Tensor:
    """The last hidden states [tokens, width], of all tokens or of `rows`. The last layer works out only those."""
    architecture = architectures.named(base_model.config.model_type)
    hidden = architecture.embed(base_model, inputs)
    *layers, last = architecture.layers(base_model, inputs)
    for layer in layers:
        hidden = run(layer, hidden, None)
    return architecture.final_norm(base_model, inputs, run(last, hidden, rows))


def pack_inputs(
    base_model: Any, sequences: Ragged, rows: np.ndarray, operators: Operators
) -> tuple[PackedInputs, Tensor]:
    """Return the encoder's inputs and `rows` on the model's device. Both may have filler appended, for Intel's AMX."""
    if hardware.is_slow_on_new_shapes(base_model):
        sequences, rows = _with_filler(sequences), np.pad(rows, (0, _rounded_up(len(rows)) - len(rows)))
    device, heads = base_model.device, base_model.config.num_attention_heads
    return PackedInputs.from_sequences(sequences, heads, device, operators), to_device(rows, device)


def encode(
    base_model: Any,
    sequences: Ragged,
    rows: np.ndarray | None = None,
    run: LayerRunner = run_layer,
    operators: Operators | None = None,
) -> Tensor:
    """The last hidden states of a stock `base_model`, for all tokens or those at the indices `rows`."""
    rows = np.arange(len(sequences.values)) if rows is None else rows
    inputs, device_rows = pack_inputs(base_model, sequences, rows, operators or Operators())
    return encode_packed(base_model, inputs, device_rows, run)[: len(rows)]


def _rounded_up(count: int) -> int:
    """To one of eight sizes in each doubling, which adds 4% on average."""
    return round_up(count, 8, 8) if count else 0


def _with_filler(sequences: Ragged) -> Ragged:
    """With sequences added that nothing reads, so that the number of tokens is a round one."""
    missing, longest = _rounded_up(len(sequences.values)) - len(sequences.values), int(sequences.lengths.max())
    lengths = [min(longest, missing - start) for start in range(0, missing, longest)]
    return Ragged.join([sequences, Ragged(np.full(missing, sequences.values[0]), offsets_of(lengths))])


def run_padded(hf_model: Any, sequences: Ragged) -> tuple[Tensor, np.ndarray]:
    """A stock model's own forward pass on a padded batch: its first output, and where the real tokens are in it."""
    real = np.arange(sequences.lengths.max()) < sequences.lengths[:, None]
    ids = np.full(real.shape, hf_model.config.pad_token_id or 0)
    ids[real] = sequences.values
    device = hf_model.device
    with sdpa_kernel(_PADDED_KERNELS):
        outputs = hf_model(input_ids=to_device(ids, device), attention_mask=to_device(real.astype(np.int64), device))
    return outputs[0], np.flatnonzero(real)


def encode_padded(base_model: Any, sequences: Ragged, wanted: np.ndarray | None = None) -> Tensor:
    """What `encode` gives, by the plain path."""
    hidden, real = run_padded(base_model, sequences)
    return hidden.flatten(0, 1).index_select(0, to_device(real if wanted is None else real[wanted], hidden.device))
