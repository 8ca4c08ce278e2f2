"""A task that afrilm does not have, as a user would add it."""

from dataclasses import replace

import numpy as np
import torch

from afrilm.eval import tasks
from afrilm.eval.heads.base import Head, average_groups, describe_groups


class RatingHead(Head):
    auto_class = "AutoModel"

    def __init__(self, labels, width):
        super().__init__(labels, width)
        self.out = torch.nn.Linear(width, 1)

    def encode_labels(self, examples):
        """For each word: its sentence's group, and the rating."""
        lengths = np.array([len(example.words) for example in examples])
        ratings = [float(example.tags[0]) for example in examples]
        return np.column_stack([describe_groups(lengths), np.repeat(ratings, lengths)])

    def build_targets(self, labels, anchor_counts):
        return labels

    def compute_loss(self, outputs, targets, agreement):
        return (average_groups(self.out(outputs), targets[:, :2])[:, 0] - targets[:, 2]).square() @ targets[:, 1]

    def predict(self, outputs, anchor_counts, examples):
        pairs = zip(self.out(outputs).split(anchor_counts), examples, strict=True)
        return [replace(example, tags=(str(round(guesses.mean().item())),)) for guesses, example in pairs]


class Rating(tasks.Task):
    """Regression, with a head, a loss and a metric of its own."""

    name, metrics, hub_task, has_pipeline = "rating", ("exact",), "text-scoring", False

    def head_class(self):
        return RatingHead

    def score(self, gold, predicted, strict=False):
        return {"exact": 100 * np.mean([a.tags == b.tags for a, b in zip(gold, predicted, strict=True)]).item()}
