"""`afrilm score`: which column holds the predictions."""

import csv
import io
import json
import random

import pytest
from helpers import write
from test_datasets import table
from test_formats import COLUMNS

import afrilm
from afrilm.core.errors import UserError


def score(tmp_path, gold, predicted, **options):
    gold_path = write(tmp_path / "gold.txt", gold)
    return afrilm.score(gold_path, write(tmp_path / "guess.txt", predicted) if predicted else gold_path, **options)


EMOTIONS = table(["1,0", "1,1"], "text,joy,fear")
BOTH = ["a,a", "a,b", "b,b", "b,b"]
SPANS = [json.dumps({"text": "Ali da Musa", "label": spans}) for spans in ([[0, 3, "P"], [7, 11, "P"]], [])]


@pytest.mark.parametrize(
    ("gold", "predicted", "options", "metric", "expected"),
    [
        (table("1212"), table(["1.0", "2.0", "2.0", "2.00e+00"]), {}, "accuracy", 75),
        (table("abab"), table("ABBB"), {}, "accuracy", 75),
        (table("aabb"), table(BOTH, "text,label,y_pred"), {}, "accuracy", 75),
        (table("aabb"), table(BOTH, "text,label,mbert"), {}, "accuracy", 75),
        (table("aabb"), table("abbb", "text,mbert"), {"label_column": "mbert"}, "accuracy", 75),
        (table(BOTH, "text,label,prediction"), None, {}, "accuracy", 75),
        (table("aabb"), table(["a,7", "a,8", "b,9", "b,6"], "text,label,id"), {}, "accuracy", 100),
        ("1\tAli\tB-PER\tmu\n2\tzo\tO\t-\n", "1\tAli\tO\tmu\n2\tzo\tO\t-\n", {}, "f1", 0),
        ("Ali PER\nya 0\nzo 0\n", "Ali 0\nya 0\nzo 0\n", {}, "f1", 0),
        (
            "Ali NOUN B-PER\nzo VERB O\n",
            "Ali X B-PER\nzo VERB O\n",
            {"task": "pos", "label_column": "2"},
            "accuracy",
            50,
        ),
        ("Ali B-PER\nzo O\n", "Ali B-PER O\nzo O O\n", {}, "f1", 0),
        ("Ali B-PER\nzo O\n", "Ali O B-PER\nzo O O\n", {"prediction_column": 3}, "f1", 100),
        ("Ali B-PER\nzo O\n", "Ali B-PER B-PER\nzo O O\n", {}, "f1", 100),
        ("Ali B-PER\nzo O\n", "1 Ali PROPN B-PER\n2 zo VERB O\n", {}, "f1", 100),
        (table("aab"), table(["a,b", "a,unsure", "b,a"], "text,label,output"), {}, "accuracy", 0),
        (table("ab"), table(["a,c", "b,d"], "text,label,output"), {}, "accuracy", 0),
        (table("ab"), table(["b,0.7", "b,0.9"], "text,label,confidence"), {}, "accuracy", 50),
        (table("ab"), table(["a,a,0.7", "b,b,0.9"], "text,label,pred,pred_score"), {}, "accuracy", 100),
        (table("ab"), table(["a,b,a", "b,b,a"], "text,label,x,y"), {"prediction_column": "x"}, "accuracy", 50),
        (table(["a,b", "b,a"], "text,label,x"), table(["a,b,a", "b,a,a"], "text,label,x,y"), {}, "accuracy", 50),
        (EMOTIONS, table(["1,0,0,0", "1,1,0,0"], "text,joy,fear,joy_pred,fear_pred"), {}, "f1", 0),
        (EMOTIONS, table(["1,0,0,1", "1,1,1,1"], "text,joy,fear,model fear,model joy"), {}, "f1", 100),
        (table(["1,0,0,0", "1,1,0,0"], "text,joy,fear,joy_pred,fear_pred"), None, {}, "f1", 0),
        (table(["1,0,0,0", "1,1,0,0"], "text,joy,fear,bert_joy,bert_fear"), None, {}, "f1", 0),
        (table(["a,b", "a,unsure", "b,unsure"], "text,label,output"), None, {}, "accuracy", 0),
        (EMOTIONS, table(["1,0,[]", "1,1,[]"], "text,joy,fear,labels"), {}, "f1", 0),
        (EMOTIONS, table(["1,0,joy", "1,1,joy"], "text,joy,fear,labels"), {}, "f1", 50),
        (table(["['joy']", "joy;fear"]), EMOTIONS, {"task": "multilabel"}, "f1", 100),
        ("Ali B-PER O\nzo O O\n", None, {"label_column": "2"}, "f1", 0),
        (SPANS[0], SPANS[1], {}, "f1", 0),
        (SPANS[0], "Ali B-P\nda O\nMusa O\n", {}, "recall", 50),
    ],
)
def test_score(tmp_path, gold, predicted, options, metric, expected):
    assert score(tmp_path, gold, predicted, **options)[metric] == expected


@pytest.mark.parametrize(
    ("gold", "predicted", "options", "message"),
    [
        ("Ya O\nzo O\n", None, {}, "no entities"),
        (table([-1, -1]), table("01"), {}, "every label is '-1'"),
        (COLUMNS, None, {"task": "pos"}, "labels for ner, none for pos"),
        (table("ab"), None, {"label_column": "aina"}, "--label_column"),
        (
            COLUMNS,
            "# a note\n" + COLUMNS.replace("null", "nul"),
            {},
            r"guess.txt:9: .*gold.txt:8 \('nul' against 'null'",
        ),
        ("Ali B-PER\nzo O\n", "Ali O B-PER\nzo O O\n", {}, "--prediction_column"),
        ("Ali B-PER\nzo O\n", "Ali B-PER B_LOC\nzo O O\n", {}, "B_LOC"),
        (table("ab"), table(["a,b,a", "b,b,a"], "text,label,x,y"), {}, "'label', 'x', 'y'.*--prediction_column"),
        (table("ab"), table(["a,b", "a,b"], "text,label,x"), {}, "--prediction_column"),
        (table("ab"), table(["a,", "b,"], "text,label,prediction"), {}, "'prediction' holds no labels"),
        (table("ab"), table(["a,1", "b,0"], "text,label,output"), {}, "convert ids or probabilities"),
        (table("01"), table(["0,0.9", "1,0.2"], "text,label,score"), {}, "convert ids or probabilities"),
        (EMOTIONS, table(["1,0,0.2,0.9", "1,1,0.7,0.1"], "text,joy,fear,p_joy,p_fear"), {}, "'p_joy' .* probability"),
        (EMOTIONS, table(["1,0,0,1", "1,1,0,0"], "text,joy,fear,p1,p2"), {}, "--prediction_column"),
        (table("ab"), table("a"), {}, "has 1 items and .* has 2"),
    ],
)
def test_a_score_that_would_mean_nothing_is_refused(tmp_path, gold, predicted, options, message):
    with pytest.raises(UserError, match=message):
        score(tmp_path, gold, predicted, **options)


COLUMN_NAMES = [
    "label",
    "category",
    "gold",
    "y_true",
    "prediction",
    "y_pred",
    "output",
    "model",
    "id",
    "score",
    "target",
    "answer",
    "note",
    "class",
]


def format_records(records, as_json):
    if as_json:
        return "".join(json.dumps(record) + "\n" for record in records)
    writer = csv.DictWriter(output := io.StringIO(), list(records[0]))
    writer.writeheader()
    writer.writerows(records)
    return output.getvalue()


def make_wrong_predictions(generator):
    """Return gold records, and records with wrong predictions beside any copies of the gold labels."""
    first, second, third = generator.sample(COLUMN_NAMES, 3)
    labels = generator.choice([["a", "b", "c"], ["0", "1"], ["joy", "fear"]])
    affix = generator.choice(["{}_" + first, first + " {}", "{}2", first[0] + "{1}"])
    is_multilabel, has_copy, has_extra = labels[0] == "joy", generator.random() < 0.8, generator.random() < 0.3
    copy_name = generator.choice([second, "label"]) if first != "label" else second
    wrong_label = generator.choice([None, None, "unsure"])
    gold, predicted = [], []
    for index in range(generator.randint(3, 8)):
        text = {"text": f"jumla ta {index}"}
        if is_multilabel:
            true = {label: (index + offset) % 2 for offset, label in enumerate(labels)}
            copy = true
            wrong = {affix.format(label, number): 1 - true[label] for number, label in enumerate(labels)}
        else:
            true, copy = {"label": labels[index % len(labels)]}, {copy_name: labels[index % len(labels)]}
            wrong = {first: wrong_label or labels[(index + 1) % len(labels)]}
        extra = {third: index / 7} if has_extra and third not in copy else {}
        gold.append(text | true)
        predicted.append(text | (copy if has_copy else {}) | wrong | extra)
    order = generator.sample(list(predicted[0]), len(predicted[0]))
    return gold, [{name: record[name] for name in order} for record in predicted]


def test_wrong_predictions_under_any_column_names_score_zero_or_are_refused(tmp_path):
    scored_count = 0
    for seed in range(400):
        gold, predicted = (format_records(side, seed % 2) for side in make_wrong_predictions(random.Random(seed)))
        try:
            scores = score(tmp_path, gold, predicted)
        except UserError:
            continue
        assert scores["accuracy"] == scores["f1"] == 0, predicted
        scored_count += 1
    assert scored_count > 200
