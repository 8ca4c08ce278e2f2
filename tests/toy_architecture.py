"""An architecture that afrilm does not have, written as it would be added: ELECTRA's network as a masked model."""

from afrilm.core.architectures.bert import Bert


class Electra(Bert):
    """BERT's layers, over narrower embeddings."""

    def config_arguments(self, tokenizer, max_length):
        return {"max_position_embeddings": max_length, "embedding_size": 24}

    def embed(self, base_model, inputs):
        return base_model.embeddings_project(super().embed(base_model, inputs))

    def mlm_head(self, model, hidden):
        return model.generator_lm_head(model.generator_predictions(hidden))

    def sequence_head(self, model, pooled):
        return model.classifier(pooled[:, None])
