"""Scores a fine-tuned NER or POS model in afrilm's harness, and through transformers' pipeline on raw sentences.

    python benchmarks/stock_pipeline.py SCORES/runs/MODEL/DATASET/ner/seed-0/model TEST_FILE

The sentences are made from the test file's words, once with a space between all of them, and once with punctuation
joined to its word. An entity is right if its type and both of its ends, in characters, are.
"""

import argparse
import json
import re
import unicodedata
from pathlib import Path

import transformers
from seqeval.metrics.sequence_labeling import get_entities

from afrilm.core import hardware
from afrilm.core.example import Example
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.formats.files import read_split
from afrilm.eval.model import TaskModel
from afrilm.eval.predictor import predict
from afrilm.eval.tagging_schemes import entity_tags

# Not the rule that training uses, so that the check does not share its mistakes.
_NO_SPACE_BEFORE, _NO_SPACE_AFTER = re.compile(r"[.,;:!?%)\]”’።፣፤]+"), re.compile(r"[(\[“‘]")


def raw_sentence(example: Example, joined: bool) -> tuple[str, list[tuple[int, int]]]:
    """The text, and the span of each word in it."""
    text, spans, before = "", [], "("
    for word in (unicodedata.normalize("NFC", word) for word in example.words):
        if text and not (joined and (_NO_SPACE_BEFORE.fullmatch(word) or _NO_SPACE_AFTER.fullmatch(before))):
            text += " "
        spans.append((len(text), len(text) + len(word)))
        text, before = text + word, word
    return text, spans


def _span(text: str, group: dict) -> tuple[int, int]:
    """Some tokenizers count the space before a word as part of it."""
    return group["end"] - len(text[group["start"] : group["end"]].lstrip()), group["end"]


def entity_f1(pipeline: transformers.Pipeline, examples: list[Example], joined: bool) -> float:
    gold, found = set(), set()
    for number, example in enumerate(examples):
        text, spans = raw_sentence(example, joined)
        gold |= {(number, kind, spans[a][0], spans[b][1]) for kind, a, b in get_entities(entity_tags(example))}
        found |= {(number, group["entity_group"], *_span(text, group)) for group in pipeline(text)}
    return 200 * len(gold & found) / (len(gold) + len(found))


def tag_accuracy(pipeline: transformers.Pipeline, examples: list[Example], joined: bool) -> float:
    """A word is right if it lies whole within a group that has its tag."""
    hits = []
    for example in examples:
        text, spans = raw_sentence(example, joined)
        groups = pipeline(text)
        for tag, (start, end) in zip(example.tags, spans, strict=True):
            hits.append(any(g["entity_group"] == tag and g["start"] <= start and end <= g["end"] for g in groups))
    return 100 * sum(hits) / len(hits)


def compare(folder: Path, test: Path) -> dict[str, float]:
    model = TaskModel.load(folder).place(hardware.fastest_precision())
    task, examples = model.task, list(read_split(test, ReadOptions(task=model.task.name)).examples)
    pipeline = transformers.pipeline("token-classification", str(folder), aggregation_strategy="simple", stride=16)
    measure = entity_f1 if task.name == "ner" else tag_accuracy
    return {
        "harness": task.score(examples, predict(model, model.features(examples)))[task.headline],
        "pipeline, words apart": measure(pipeline, examples, joined=False),
        "pipeline, raw sentences": measure(pipeline, examples, joined=True),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("test", type=Path)
    arguments = parser.parse_args()
    print(json.dumps({name: round(score, 1) for name, score in compare(arguments.model, arguments.test).items()}))
