"""Other people's published scores, which stand beside ours only if they measure the same thing."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from afrilm.core.records import Record
from afrilm.core.text import read_text
from afrilm.eval.tables import Summary

CATALOGUE = Path(__file__).with_name("published.yaml")


class PublishedScores(Record):
    dataset: str
    test_id: str
    source: str
    scores: dict[str, dict[str, float]]  # By task and metric, then by model.


def read_catalogue() -> list[PublishedScores]:
    return list(map(PublishedScores.model_validate, yaml.safe_load(read_text(CATALOGUE))))


def comparable(summaries: Sequence[Summary]) -> dict[tuple[str, str], tuple[str, dict[str, float]]]:
    """The source and the scores for each line of the table that has the same test text, trained on its own data."""
    by_text, found = {entry.test_id: entry for entry in read_catalogue()}, {}
    for summary in summaries:
        entry, measure = by_text.get(summary.first.test_id), f"{summary.task} {summary.metric}"
        if entry and summary.split == "test" and summary.first.in_domain and measure in entry.scores:
            found[summary.dataset, measure] = entry.source, entry.scores[measure]
    return found
