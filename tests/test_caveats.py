"""Scores that would mislead are refused, or marked."""

import json
import re
import shutil

import pytest
import transformers
from evaluating import QUICK, random_model
from helpers import afrilm, pretrain_words, write

import afrilm as api
from afrilm.core.errors import UserError
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.formats.files import read_split
from afrilm.data_prep.decontaminate import Benchmarks


def test_a_score_says_what_pretraining_saw_of_its_split(corpus, benchmarks, tmp_path, capsys):
    leaked = "Mwalimu Zuberi alifundisha hesabu darasani jana asubuhi"
    text = shutil.copytree(corpus, tmp_path / "corpus")
    write(
        next(path for path in text.rglob("*.txt") if "swa" in str(path.relative_to(text))).parent / "swa.train.txt",
        f"{leaked}\n",
    )
    excluded = benchmarks / "names" / "test.txt"
    afrilm("prepare", text, "--out", tmp_path / "data", "--vocab_size", 400, "--exclude", excluded)
    afrilm(*pretrain_words(tmp_path / "data", tmp_path / "clean", steps=1))
    other = shutil.copytree(benchmarks / "names", tmp_path / "other")
    sentences = leaked, "Daktari Wanjiku alitibu wagonjwa wengi hospitalini usiku"
    write(other / "test.txt", "\n".join("".join(f"{word} B-PER\n" for word in each.split()) for each in sentences))

    model, out = tmp_path / "clean" / "model", tmp_path / "out"
    api.evaluate(model, benchmarks / "names", out, dev_only=True, **QUICK)
    assert "(1) †" in (out / "results.md").read_text()
    found = api.evaluate(model, [benchmarks / "names", other], out, **QUICK)
    assert [(each["excluded"], each["test_items_in_pretraining"]) for each in found] == [(True, None), (False, 1)]
    assert "other: 1 of 2 test items are in the model's pretraining text" in capsys.readouterr().err
    assert re.search(r"names .* \(1\) \\\[.*\n.*other .* † 1 seen", (out / "results.md").read_text())


def test_exclusion_by_an_earlier_format_is_verified_against_the_shards(corpus, benchmarks, tmp_path):
    test_path = benchmarks / "names" / "test.txt"
    text = shutil.copytree(corpus, tmp_path / "corpus")
    write(text / "swa.train.txt", "\n".join(each.text for each in read_split(test_path, ReadOptions()).examples))
    with pytest.MonkeyPatch.context() as patch:  # The split is recorded as excluded, but none of it is matched.
        patch.setattr(Benchmarks, "index", lambda self: None)
        afrilm("prepare", text, "--out", tmp_path / "data", "--vocab_size", 400, "--exclude", test_path)
    manifest = json.loads((tmp_path / "data" / "manifest.json").read_text())
    del manifest["literal_exclusion"]
    write(tmp_path / "data" / "manifest.json", json.dumps(manifest | {"format": 1}))
    afrilm(*pretrain_words(tmp_path / "data", tmp_path / "run", steps=1))
    [entry] = api.evaluate(tmp_path / "run" / "model", benchmarks / "names", tmp_path / "out", **QUICK)
    assert entry["excluded"] is False
    assert entry["test_items_in_pretraining"] > 0


def topics(folder, train, dev, test):
    for split, labels in {"train": train, "dev": dev, "test": test}.items():
        rows = "".join(f"{split} {text},{label}\n" for text, label in zip(["chai", "kitabu"], labels, strict=False))
        write(folder / f"{split}.csv", "text,label\n" + rows * (12 if split == "train" else 1))
    return folder


def test_labels_that_differ_only_in_spelling_are_one_class(trained, tmp_path):
    source = topics(tmp_path / "source", ["Sport", "1"], ["sport", "1.0"], ["Sport", "1"])
    target = topics(tmp_path / "target", [], ["SPORT", "1.0"], ["sport.", "1.0"])  # With an empty train.
    [entry] = api.evaluate(
        trained / "model",
        target,
        tmp_path / "out",
        train_on=source,
        seeds=1,
        recipe="paper",
        learning_rate=0.01,
        batch_size=8,
    )
    assert (entry["dataset"], entry["trained_on"], entry["dev"]["f1"], entry["test"]["f1"]) == (
        "target",
        "source",
        100,
        100,
    )


def test_hidden_test_labels_give_predictions_and_no_test_score(trained, tmp_path, capsys):
    data = topics(tmp_path / "task", "ab", "ab", ["-1", "-1"])
    for _ in range(2):
        [entry] = api.evaluate(trained / "model", data, tmp_path / "out", **QUICK)
    assert (entry["test"], entry["test_hidden"], capsys.readouterr().err.count("seed 0:")) == (None, True, 1)
    predicted = read_split(next((tmp_path / "out").rglob("predictions.csv")), ReadOptions()).examples
    assert [each.tags in [("a",), ("b",)] for each in predicted] == [True, True]
    assert "| dev score |" in (tmp_path / "out" / "results.md").read_text()


@pytest.mark.parametrize(
    ("train", "dev", "test", "message"),
    [
        ("O O", "B-A O", "B-A O", "train.txt.*no entities"),
        ("B-A O", "O O", "B-A O", "dev.txt.*no (entities|labels)"),
        ("B-A O", "B-A O", "B-Z O", "test.txt: none of its labels, such as 'Z'"),
    ],
)
def test_a_score_that_would_mean_nothing_is_refused_before_any_model_is_read(train, dev, test, message, tmp_path):
    for split, tags in {"train": train, "dev": dev, "test": test}.items():
        write(tmp_path / "set" / f"{split}.txt", "".join(f"{split} {tag}\n" for tag in tags.split()))
    with pytest.raises(UserError, match=message):
        api.evaluate(tmp_path / "no model", tmp_path / "set", tmp_path / "out")


def test_unknown_tokens_are_said_and_kept_beside_the_score(tmp_path, capsys):
    vocabulary = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", "train", "dev", "test", "chai"]
    tokenizer = transformers.BertTokenizer(vocab={token: number for number, token in enumerate(vocabulary)})
    model = random_model(tmp_path / "m", tokenizer, "distilbert")
    [entry] = api.evaluate(model, topics(tmp_path / "set", "ab", "ab", "ab"), tmp_path / "out", **QUICK)
    assert entry["unknown_tokens"] == 25  # Of `test chai` and `test kitabu`.
    assert "25% of its tokens are unknown" in capsys.readouterr().err.partition("seed 0")[0]
    assert "25% unknown" in (tmp_path / "out" / "results.md").read_text()
