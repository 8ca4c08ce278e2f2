"""What the packed encoder, the trainer and the fine-tuning heads need to know of an architecture."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from torch import Tensor

from afrilm.core.packing import PackedInputs

# Maps hidden states [tokens, width] to the next ones: all of them, or only the given rows.
type Layer = Callable[[Tensor, Tensor | None], Tensor]


class Architecture(ABC):
    """Runs the modules of a stock transformers model over packed tokens. It has no weights of its own.

    A weight is reached only through `inputs.operators`, or by calling the module that owns it, as ZeRO-3 requires.
    """

    dropout_settings: ClassVar[tuple[str, ...]]  # Their names in the transformers configuration.
    has_fusable_kernels: ClassVar[bool] = False  # Whether it uses `kernels.fusable`, so that compiling pays on a CPU.

    @abstractmethod
    def config_arguments(self, tokenizer: Any, max_length: int) -> dict[str, Any]:
        """For a new model's configuration, besides its sizes, dropout and special tokens."""

    def supports(self, config: Any) -> bool:
        """False for a variant that `embed` and `layers` would get wrong."""
        return True

    def first_position(self, config: Any) -> int:
        return 0

    @abstractmethod
    def embed(self, base_model: Any, inputs: PackedInputs) -> Tensor: ...

    @abstractmethod
    def layers(self, base_model: Any, inputs: PackedInputs) -> list[Layer]: ...

    def final_norm(self, base_model: Any, inputs: PackedInputs, hidden: Tensor) -> Tensor:
        return hidden

    @abstractmethod
    def mlm_head(self, model: Any, hidden: Tensor) -> Tensor:
        """The logits of an `AutoModelForMaskedLM`."""

    @abstractmethod
    def token_head(self, model: Any, hidden: Tensor) -> Tensor:
        """The logits of an `AutoModelForTokenClassification`."""

    @abstractmethod
    def sequence_head(self, model: Any, pooled: Tensor) -> Tensor:
        """The logits of an `AutoModelForSequenceClassification`, from one hidden state for each sequence."""

    def pools_by_mean(self, config: Any) -> bool:
        """Whether that state is the mean of a sequence's tokens. If not, it is the first token's."""
        return False
