"""Several labels for a text, and files that hold two tasks."""

import json
import random

import numpy as np
import pytest
import transformers
from evaluating import results, saved
from helpers import write
from sklearn.metrics import f1_score

import afrilm
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.formats.files import read_split
from afrilm.eval.heads.sequence import choose_thresholds

EXPECTED = [("fear", "joy"), (), ("fear",)]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        (
            "a.jsonl",
            '{"text":"a b","labels":["joy","fear"]}\n{"text":"c","labels":[]}\n{"text":"d","labels":["fear"]}',
            {},
        ),
        (
            "a.jsonl",
            '{"text":"a","joy":true,"fear":true}\n{"text":"c","joy":false,"fear":false}\n{"text":"d","joy":0,"fear":1}',
            {},
        ),
        ("a.csv", "id,text,fear,disgust,joy\n0,a b,1,,1\n1,c,0,,0\n1,d,1.0,,0\n", {}),
        ("a.csv", "text,labels\na b,\"['joy', 'fear']\"\nc,[]\nd,['fear']\n", {}),
        ("a.tsv", "text\temotions\na b\tjoy, fear\nc\t\nd\tfear\n", {"task": "multilabel"}),
        ("a.txt", "__label__joy __label__fear a b\nc\n__label__fear d\n", {}),
    ],
)
def test_each_form_gives_the_same_labels_and_is_written_as_it_came(name, content, options, tmp_path):
    split = read_split(write(tmp_path / name, content), ReadOptions(**options))
    assert (split.tasks, [each.tags for each in split.examples]) == (("multilabel",), EXPECTED)
    again = write(tmp_path / f"again{split.suffix}", split.dump(split.examples))
    assert afrilm.score(tmp_path / name, again, **options)["f1"] == 100


def test_a_list_of_zeros_and_ones_marks_labels_by_their_places(tmp_path):
    file = write(tmp_path / "a.jsonl", '{"text": "a", "labels": [0, 1, 1]}\n{"text": "b", "labels": [1, 0, 0]}')
    assert [each.tags for each in read_split(file, ReadOptions()).examples] == [("1", "2"), ("0",)]


@pytest.mark.parametrize("cell", ["", "n/a", "3"])
def test_a_cell_that_is_neither_is_reported(cell, tmp_path):
    with pytest.raises(afrilm.UserError, match=r"a\.csv:3: 'joy' must hold 0 or 1"):
        read_split(write(tmp_path / "a.csv", f"text,fear,joy\na,1,0\nb,0,{cell}\nc,0,1\n"), ReadOptions())


def test_thresholds_are_the_best_on_dev():
    generator = np.random.default_rng(0)
    gold = generator.random((200, 3)) < [0.5, 0.2, 0.01]
    chances = (0.3 * gold + 0.5 * generator.random(gold.shape)) * [1, 0.4, 1]
    chosen = choose_thresholds(gold, chances)
    for label in 0, 1:
        scores = [
            f1_score(gold[:, label], chances[:, label] >= each) for each in (chosen[label], *np.arange(2, 99, 2) / 100)
        ]
        assert scores[0] == max(scores)


def test_it_learns_and_is_served_with_its_thresholds(trained, tmp_path):
    words = {"chai": "drink", "kitabu": "book", "Kano": "place"}
    for split, count in {"train": 120, "dev": 40, "test": 40}.items():
        generator = random.Random(split)
        texts = [["Leo", *generator.sample(list(words), generator.randint(0, 3))] for _ in range(count)]
        rows = (",".join([" ".join(text), *(str(int(word in text)) for word in words)]) for text in texts)
        write(tmp_path / "set" / f"{split}.csv", "\n".join(["text,drink,book,place", *rows]))
    [entry] = afrilm.evaluate(trained / "model", tmp_path / "set", tmp_path / "out", seeds=1, epochs=8)
    run = saved(tmp_path / "out", "multilabel")
    assert entry["test"]["f1"] > 95 < entry["baseline"]["test"]["f1"]
    assert afrilm.score(tmp_path / "set" / "test.csv", run / "predictions.csv") == entry["test"]
    again = write(tmp_path / "dev.csv", afrilm.predict(run / "model", tmp_path / "set" / "dev.csv"))
    assert afrilm.score(tmp_path / "set" / "dev.csv", again) == entry["dev"]

    labelled = afrilm.predict(run / "model", write(tmp_path / "new.csv", "text,reply,retweet\nLeo chai,1,1\n"))
    assert labelled == 'text,reply,retweet,labels\nLeo chai,1,1,"[""drink""]"\n'

    answer = afrilm.load(run / "model")("Leo chai Kano")
    assert set(answer["labels"]) == {"drink", "place"}
    stock = transformers.pipeline("text-classification", str(run / "model"), top_k=None)("Leo chai Kano")[0]
    assert answer["scores"] == pytest.approx({each["label"]: each["score"] for each in stock}, abs=0.02)
    assert "| threshold |" in (run / "model" / "README.md").read_text()


def test_a_file_with_spans_and_a_class_gives_both_tasks(trained, tmp_path):
    rows = [
        {"intent": "travel", "text": "Nenda Kano leo", "spans": [{"start_byte": 6, "limit_byte": 10, "label": "CITY"}]},
        {"intent": "order", "text": "Leta chai", "spans": []},
    ]
    for split in "train", "dev", "test":
        write(
            tmp_path / "intents" / f"{split}.jsonl",
            "".join(json.dumps(row | {"target": ""}) + "\n" for row in rows * 9),
        )
    afrilm.evaluate(trained / "model", tmp_path / "intents", tmp_path / "out", seeds=1, epochs=1)
    assert [(row["dataset"], row["task"]) for row in results(tmp_path / "out")] == [
        ("intents", "classify"),
        ("intents", "ner"),
    ]

    # Such a file of predictions still has the other task's gold labels, which must not be what is scored.
    gold = tmp_path / "intents" / "test.jsonl"
    wrong = write(tmp_path / "wrong.jsonl", gold.read_text().replace("order", "travel"))
    assert afrilm.score(gold, wrong)["accuracy"] == 50
    with pytest.raises(afrilm.UserError, match="choose one with --task"):
        afrilm.score(gold, write(wrong, wrong.read_text().replace("CITY", "TOWN")))
