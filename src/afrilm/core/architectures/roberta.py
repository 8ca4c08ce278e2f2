"""RoBERTa and XLM-R: BERT's layers, with other heads, and positions that start after the padding id."""

from typing import Any

from torch import Tensor

from afrilm.core.architectures.bert import Bert


class Roberta(Bert):
    def config_arguments(self, tokenizer: Any, max_length: int) -> dict[str, Any]:
        positions = max_length + tokenizer.pad_token_id + 1
        return {"max_position_embeddings": positions, "type_vocab_size": 1, "layer_norm_eps": 1e-5}

    def first_position(self, config: Any) -> int:
        return config.pad_token_id + 1

    def mlm_head(self, model: Any, hidden: Tensor) -> Tensor:
        return model.lm_head(hidden)

    def sequence_head(self, model: Any, pooled: Tensor) -> Tensor:
        return model.classifier(pooled[:, None])
