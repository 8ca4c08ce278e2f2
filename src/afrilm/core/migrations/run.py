"""`run.json`. The numbers here are those of the releases that wrote it, and do not follow today's defaults."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from afrilm.core.layout.folders import ModelFolder, RunFolder

_SHAPE = {
    "architecture": "model_type",
    "layers": "num_hidden_layers",
    "hidden_size": "hidden_size",
    "heads": "num_attention_heads",
    "feed_forward": "intermediate_size",
}


# Format 1 knew only BERT's choices.
_IMPLIED: dict[str, Any] = {"first_embeddings": "random", "optimizer": "adamw", "first_mask_rate": None}


def _name_the_optimizer(stored: dict[str, Any], _: Path) -> dict[str, Any]:
    """The same command must still mean the same."""
    defaults = _IMPLIED | {"dropout": 0.1, "warmup": 0.06, "decay": None}
    return stored | {"recipe": _IMPLIED | {"muon_weight_decay": 0.3} | stored["recipe"], "defaults": defaults}


def concrete_recipe(stored: Mapping[str, Any]) -> dict[str, Any]:
    """From a recipe of any release. Up to format 2, one had null for each value that followed from others."""
    recipe = _IMPLIED | dict(stored)
    muon, width = recipe["optimizer"] == "muon", recipe.get("hidden_size", 768)
    recipe.setdefault("dropout_after", 6 if recipe["dropout"] is None else 0)
    meant = {
        "learning_rate": 1e-4 if recipe["from_model"] else min(3e-3, 1e-3 * 256 / width) * (2 if muon else 1),
        "embedding_boost": 0.25 if muon else 1,
        "dropout": 0.1,
        "first_mask_rate": recipe["mask_rate"],
        "decay": 1 - recipe["warmup"],
    }
    return recipe | {name: value for name, value in meant.items() if recipe[name] is None}


def _make_concrete(stored: dict[str, Any], path: Path) -> dict[str, Any]:
    """Format 2 had no shape for a model that was trained on."""
    recipe = dict(stored["recipe"])
    if recipe["from_model"]:
        config = json.loads(ModelFolder(RunFolder(path.parent).base).config.read_bytes())
        recipe |= {name: config[key] for name, key in _SHAPE.items()} | {"first_embeddings": "random"}
    return stored | {"recipe": concrete_recipe(recipe), "start": None}


def _keep_the_full_softmax(stored: dict[str, Any], _: Path) -> dict[str, Any]:
    full = {"sampled_softmax": 0}
    return stored | {"recipe": stored["recipe"] | full, "defaults": stored.get("defaults", {}) | full}


def _inherit_nothing(stored: dict[str, Any], _: Path) -> dict[str, Any]:
    """A run from a pretrained model had other defaults, so its own values stand in for today's."""
    recipe, defaults = stored["recipe"] | {"freeze_unused": False}, stored.get("defaults", {})
    if recipe["from_model"]:
        defaults = {name: recipe[name] for name in recipe.keys() - {*_SHAPE, "from_model", "steps", "time"}}
    return stored | {"recipe": recipe, "defaults": defaults}


def _keep_the_bias_and_rates(stored: dict[str, Any], _: Path) -> dict[str, Any]:
    recipe, defaults = stored["recipe"] | {"fit_bias": False}, stored.get("defaults", {})
    if recipe["from_model"]:
        defaults = defaults | {name: recipe[name] for name in ("fit_bias", "learning_rate", "embedding_boost")}
    return stored | {"recipe": recipe, "defaults": defaults}


UPGRADES = {
    1: _name_the_optimizer,
    2: _make_concrete,
    3: _keep_the_full_softmax,
    4: _inherit_nothing,
    5: _keep_the_bias_and_rates,
}
