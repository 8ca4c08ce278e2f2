"""Prediction with a fine-tuned model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from afrilm.core import hardware
from afrilm.core.example import Example
from afrilm.eval.features import Features, within_budget
from afrilm.eval.model import TaskModel


def _without_labels(example: Example) -> Example:
    return replace(example, tags=(), heads=(), relations=())


def label_examples(model: TaskModel, examples: Sequence[Example]) -> list[Example]:
    with hardware.explaining_lack_of_memory("Split the longest texts."):
        return predict(model, model.features(examples))


@torch.no_grad()
def predict(model: TaskModel, items: Sequence[Features]) -> list[Example]:
    """The examples with the model's labels, and none of their own."""
    model.eval()
    order = np.argsort([item.size for item in items], kind="stable")
    found: list[Example] = []
    for group in within_budget([items[index] for index in order.tolist()], model.max_pass_tokens):
        outputs, examples = model(group), [_without_labels(item.example) for item in group]
        found += model.head.predict(outputs, [len(item.anchors) for item in group], examples)
    return [found[place] for place in np.argsort(order)]
