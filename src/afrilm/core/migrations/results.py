"""`result.json`

Format 1 comes from afrilm 0.2 and earlier, which fine-tuned an XLM-R of its own from random embeddings (see `weights`)
and did not record a model's architecture. So a result is judged by the models around it, or later by its own model.
"""

import functools
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from afrilm.core import models
from afrilm.core.layout.folders import ModelFolder, PipelineFolder, RunFolder, SeedFolder
from afrilm.core.migrations import weights

type EncoderState = Literal["whole", "unchecked", "random_embeddings"]


def state_by_model(pretrained: Path) -> EncoderState:
    """Of the `unchecked` results that were made from this model."""
    return "random_embeddings" if weights.was_misloaded(pretrained) else "whole"


@functools.cache
def _identity(pretrained: Path, modified: int) -> str:
    return models.identity(str(pretrained))


def _was_misloaded(model_id: str, path: Path) -> bool:
    """`path` is SCORES/runs/MODEL/DATASET/TASK/seed-N/result.json."""
    parents = path.resolve().parents
    if len(parents) < 7:
        return False
    beside = RunFolder(PipelineFolder(parents[6]).run).model
    if weights.was_misloaded(beside) and _identity(beside, ModelFolder(beside).weights.stat().st_mtime_ns) == model_id:
        return True
    for fine_tuned in parents[3].glob(f"*/*/*/{SeedFolder.model}"):
        with suppress(OSError, ValueError, KeyError):
            sibling = json.loads(SeedFolder(fine_tuned.parent).result.read_bytes())
            if sibling["format"] == 1 and sibling["model_id"] == model_id:
                return weights.began_at_random(fine_tuned)
    return False


def _identify_by_contents(stored: dict[str, Any], path: Path) -> dict[str, Any]:
    settings = stored["made_from"]["settings"]
    return {key: value for key, value in stored.items() if key != "made_from"} | {
        "plan": {"embedding_share": 1, "all_pieces": False, "made_up_names": 0} | stored["plan"],
        "strict": settings["strict"] and stored["task"] == "ner",
        "settings": {name: settings[name] for name in ("recipe", "epochs", "learning_rate", "batch_size")},
        "data": stored["made_from"]["data"],
        "dev_excluded": stored["excluded"],
        "encoder": "random_embeddings" if _was_misloaded(stored["model_id"], path) else "unchecked",
    }


def _record_linear_teacher(stored: dict[str, Any], path: Path) -> dict[str, Any]:
    """Format 4 keyed a result by the --linear_teacher flag, and omitted the text that was found beside the model."""
    plan, teaching = stored["plan"], stored["settings"].get("teaching")
    if not (teaching and teaching["teacher"]):
        if not plan.get("linear_teacher"):
            teaching = None
        elif plan.get("unlabelled_lines") and not teaching:
            teaching = {"teacher": None, "text": "unrecorded", "seconds": None}  # No new run has this key.
    return stored | {
        "settings": stored["settings"] | {"linear_teacher": plan.get("linear_teacher", False), "teaching": teaching},
        "zero_shot": stored["dataset"] not in (stored["trained_on"], *stored["trained_on"].split(" + ")),
    }


UPGRADES = {
    1: _identify_by_contents,
    2: lambda stored, path: stored | {"baseline": None},
    3: lambda stored, path: stored | {"teacher": None},
    4: _record_linear_teacher,
}
