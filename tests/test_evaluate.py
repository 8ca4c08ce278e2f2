"""`evaluate` and `predict`, and what they save."""

import json
import re
import sys

import numpy as np
import psutil
import pytest
import transformers
from evaluating import SENTENCE, random_model, results, saved
from helpers import AFRILM, ROOT, afrilm, call, contents, started, wait_for, write
from huggingface_hub import ModelCard
from safetensors.torch import load_file
from test_metrics import is_tree

from afrilm.core import hardware
from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.formats.files import read_split
from afrilm.eval.scheduling import count_workers


def test_every_task_learns(scores):
    found = {(row["dataset"], row["task"], row["seed"]): row for row in results(scores)}
    assert len(found) == 8
    for dataset, task, metric in [
        ("names", "ner", "f1"),
        ("topics", "classify", "f1"),
        ("trees", "pos", "accuracy"),
        ("trees", "parse", "las"),
    ]:
        row = found[f"benchmarks/{dataset}", task, 0]
        assert min(row["dev"][metric], row["test"][metric]) > 90
        assert row["test_items_in_train"] > 0
    assert found["benchmarks/trees", "pos", 0]["epoch"] < 14
    assert "± 0.0 (2) †" in (scores / "results.md").read_text()


@pytest.mark.parametrize(
    ("task", "gold"),
    [
        ("ner", "names/test.txt"),
        ("classify", "topics/test.csv"),
        ("pos", "trees/xx-ud-test.conllu"),
        ("parse", "trees/xx-ud-test.conllu"),
    ],
)
def test_saved_predictions_and_models_give_the_reported_score(task, gold, scores, benchmarks, tmp_path, capsys):
    run, gold = saved(scores, task), benchmarks / gold
    afrilm("predict", run / "model", gold)
    again = write(tmp_path / gold.name, capsys.readouterr().out)
    for predictions, options in (run / f"predictions{gold.suffix}", []), (again, ["--task", task]):
        afrilm("score", gold, predictions, *options)
        assert json.loads(capsys.readouterr().out) == json.loads((run / "result.json").read_text())["test"]


def test_the_cards_own_snippet_gives_the_harnesss_answers_on_a_raw_sentence(scores, monkeypatch):
    raw = SENTENCE.replace(" .", ".")

    def answers(task):
        monkeypatch.chdir(saved(scores, task) / "model")
        snippet, variables = re.search(r"```python\n(.*?)print", ModelCard.load("README.md").text, re.DOTALL)[1], {}
        exec(snippet, variables)
        return variables["model"](raw)

    def groups(task):
        return [(each["entity_group"], raw[each["start"] : each["end"]].strip()) for each in answers(task)]

    assert groups("ner") == [("PER", "Amina"), ("LOC", "mjini Mombasa")]
    assert groups("pos")[-3:] == [("NOUN", "kitabu"), ("PROPN", "mjini Mombasa"), ("PUNCT", ".")]
    assert answers("classify")[0]["label"] == "school"


def test_predict_labels_raw_text_of_any_length(scores, tmp_path, capsys):
    raw = write(
        tmp_path / "raw.txt", f"{SENTENCE.replace(' .', '.')}\r\n\r\n{(SENTENCE + ' ') * 40}\r\nአበበ፡Ìbàdàn, n'ime 3.5"
    )

    def predicted(task, suffix):
        afrilm("predict", saved(scores, task) / "model", raw)
        return read_split(write(tmp_path / f"out{suffix}", capsys.readouterr().out), ReadOptions()).examples

    short, long, mixed = predicted("ner", ".txt")
    assert short == Example(tuple(SENTENCE.split()), ("O", "B-PER", "O", "O", "B-LOC", "I-LOC", "O"))
    assert (len(long.tags), mixed.words) == (280, ("አበበ", "Ìbàdàn", ",", "n'ime", "3.5"))
    assert all(is_tree(example.heads) for example in predicted("parse", ".conllu"))
    assert [example.tags for example in predicted("classify", ".jsonl")][:1] == [("school",)]


def test_only_the_used_embedding_rows_move(trained, benchmarks, tokenizer, tmp_path):
    alone = "--seeds", 1, "--epochs", 1, "--linear_teacher", "false"
    afrilm("evaluate", trained / "model", benchmarks / "topics", "--out", tmp_path, *alone)
    name = "model.embeddings.tok_embeddings.weight"
    folders = trained, saved(tmp_path, "classify")
    before, after = (load_file(folder / "model" / "model.safetensors")[name] for folder in folders)
    texts = [example.text for example in read_split(benchmarks / "topics" / "train.csv", ReadOptions()).examples]
    used = {piece for ids in tokenizer(texts).input_ids for piece in ids}
    assert np.flatnonzero((before != after).any(1)).tolist() == sorted(used)


def test_small_runs_share_a_gpu_and_large_ones_do_not(monkeypatch):
    monkeypatch.setattr(hardware, "gpu_count", lambda: 2)
    monkeypatch.setattr(hardware, "gpu_memory", lambda index=None: 16e9)
    small = transformers.BertConfig(hidden_size=256, num_hidden_layers=4, num_attention_heads=4)
    assert [count_workers(config, 30) for config in (small, transformers.XLMRobertaConfig(vocab_size=250_002))] == [
        16,
        2,
    ]


def test_another_architecture_and_another_language(tokenizer, benchmarks, tmp_path):
    model = random_model(tmp_path / "distil", tokenizer, "distilbert")
    test = (benchmarks / "names" / "test.txt").read_text().replace(" O\n", " OUT\n") + "Jumatatu B-DATE\n"
    target = write(tmp_path / "other" / "test.txt", test)
    afrilm(
        "evaluate",
        model,
        target,
        "--train_on",
        benchmarks / "names",
        "--out",
        tmp_path / "out",
        "--seeds",
        1,
        "--epochs",
        30,
    )
    [row] = results(tmp_path / "out")
    assert (row["model"], row["dataset"], row["trained_on"], row["excluded"]) == ("distil", "other", "names", None)
    assert row["test"]["f1"] > 90
    assert row["test"]["by_type"]["DATE"]["recall"] == 0  # A label that training never saw is a miss.
    assert " OUT\n" in next((tmp_path / "out").rglob("predictions.txt")).read_text()


def test_killed_side_by_side_and_rerun_in_turn_gives_the_uninterrupted_output(tmp_path):
    stored = ROOT / "tests" / "stored" / "1"
    words = ["evaluate", stored / "out" / "run" / "model", stored / "names", "--seeds", 12, "--epochs", 9, "--out"]
    with started([*AFRILM, *words, tmp_path / "out", "--workers", 2], fresh=True) as process:
        wait_for(lambda: len(list(tmp_path.glob("out/runs/*/*/*/seed-*"))) >= 2, process)
        assert len(psutil.Process(process.pid).children()) >= 2
        process.kill()
        assert "2 at once" in process.communicate(timeout=60)[0]  # It stays open for as long as any worker lives.
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/runs/*/*/*/seed-*/result.json")}
    assert len(finished) < 12
    afrilm(*words, tmp_path / "out")
    afrilm(*words, tmp_path / "whole")
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")
    assert finished == {path: path.stat().st_mtime_ns for path in finished}


def test_it_runs_without_deepspeed_and_prints_no_warning(trained, benchmarks, tmp_path):
    program = "import sys; from afrilm.app.cli import main; main(); assert 'deepspeed' not in sys.modules"
    words = ["evaluate", trained / "model", benchmarks / "names", "--out", tmp_path, "--seeds", 1, "--epochs", 1]
    assert not re.search(r"Warning|\[transformers]|LOAD REPORT", call([sys.executable, "-c", program, *words]).stderr)


def test_frozen_layers_stay_as_they_are(trained, benchmarks, tmp_path):
    words = ["evaluate", trained / "model", benchmarks / "names", "--out", tmp_path, "--seeds", 1, "--epochs", 1]
    afrilm(*words, "--frozen_layers", 1)
    before, after = (load_file(each / "model" / "model.safetensors") for each in (trained, saved(tmp_path, "ner")))
    for name in (name for name in before if name.startswith("model.")):
        assert before[name].equal(after[name]) == name.startswith(("model.embeddings.", "model.layers.0.")), name
    with pytest.raises(UserError, match="has 2 separate layers"):
        afrilm(*words, "--frozen_layers", 2)
