"""The defaults of a run that starts from a pretrained model."""

from typing import Any

from afrilm.core import models
from afrilm.core.migrations.run import concrete_recipe
from afrilm.core.settings import Settings
from afrilm.train.config import SHAPE, TrainConfig

_FOR_ALL = {"freeze_unused": True, "fit_bias": True}
_OF_ONE_RUN = {*SHAPE, *_FOR_ALL, "from_model", "first_embeddings", "embeddings_first", "steps", "time", "seed"}
# A setting whose inherited value gives way when the user sets the one that it follows from.
_FOLLOWS = {
    "learning_rate": "optimizer",
    "embedding_boost": "optimizer",
    "first_mask_rate": "mask_rate",
    "dropout_after": "dropout",
}
# On a CPU, Muon's update of a wide model takes longer than the passes of a short run's small batch.
_FOR_OTHERS = {"optimizer": "adamw", "learning_rate": 5e-5, "warmup": 0.06}
# The rows that `transfer` has just made have further to go than the weights that it kept. AdamW's steps have one size
# for any weights, so the boost is this many times the embeddings' standard deviation: mBERT's is a fifth of XLM-R's.
_BOOSTS_BY_SPREAD = {"new": 100, "keep": 50, "trim": 50}
_ROUND_BOOSTS = 1.0, 2.0, 5.0, 10.0, 20.0


def _embedding_boost(source: str, vocabulary: str) -> float:
    spread = float(models.load_masked_lm(source).get_input_embeddings().weight.detach().std())
    return min(_ROUND_BOOSTS, key=lambda boost: abs(boost - _BOOSTS_BY_SPREAD[vocabulary] * spread))


def source_defaults(source: str, vocabulary: str | None, given: Settings) -> dict[str, Any]:
    """One of afrilm's models keeps its own recipe. `vocabulary` is the kind that the model is yet to be given."""
    record = models.read_record(source)
    if record and record.recipe:
        own = TrainConfig.given(concrete_recipe(record.recipe))
        changed = set(given)
        if given.value(TrainConfig, "optimizer") == own["optimizer"]:
            changed.discard("optimizer")  # The inherited rates were chosen for this very optimizer.
        return _FOR_ALL | {
            name: value for name, value in own.items() if name not in _OF_ONE_RUN and _FOLLOWS.get(name) not in changed
        }
    if record and record.transfer and not vocabulary:
        vocabulary = str(record.transfer.settings.get("vocabulary") or "new")
    if vocabulary and "embedding_boost" not in given:
        return _FOR_ALL | _FOR_OTHERS | {"embedding_boost": _embedding_boost(source, vocabulary)}
    return _FOR_ALL | _FOR_OTHERS
