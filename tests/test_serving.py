"""`afrilm.load` and `afrilm predict`, on raw text."""

import csv
import io
import json
import subprocess
import unicodedata

import pytest
import torch
from evaluating import SENTENCE, random_model, saved
from helpers import AFRILM, write
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities
from test_metrics import is_tree

import afrilm
from afrilm.core.example import Example
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.formats.files import read_split
from afrilm.core.formats.words import learn_splitting, split_sentences, split_words, word_spans
from afrilm.eval import model as task_model
from afrilm.eval.tagging_schemes import entity_spans

RAW = SENTENCE.replace(" .", ".")


@pytest.fixture(scope="module")
def tagger(scores):
    return afrilm.load(saved(scores, "ner") / "model")


def named(entities):
    return [(each["text"], each["label"]) for each in entities]


@pytest.mark.parametrize("name", ["Amina", unicodedata.normalize("NFD", "Adébáyọ̀"), "አበበ"])
def test_offsets_cut_the_right_characters(name, tagger):
    text = f"  👨‍👩‍👧 {name}\u00a0aliandika  barua አዲስ፡አበባ."
    found = tagger(text)
    assert named(found)[-2:] == [(name, "PER"), ("አዲስ፡አበባ", "LOC")]
    assert all(text[each["start"] : each["end"]] == each["text"] and 0 < each["score"] <= 1 for each in found)


@given(st.text(st.characters(), max_size=60))
def test_any_text_gets_an_answer_whose_offsets_are_in_order(tagger, text):
    edges = [edge for each in tagger(text) for edge in (each["start"], each["end"])]
    assert edges == sorted(edges)
    assert all(0 <= edge <= len(text) for edge in edges)


@given(st.lists(st.sampled_from(["O", "B-A", "I-A", "E-A", "S-A", "B-B", "I-B", "E-B"]), max_size=12))
def test_entities_are_seqevals(tags):
    assert list(entity_spans(tags)) == [(kind, first, last + 1) for kind, first, last in get_entities(tags)]


@pytest.mark.parametrize(("task", "suffix"), [("pos", ".conllu"), ("parse", ".conllu"), ("classify", ".csv")])
def test_it_gives_the_harnesss_own_predictions(task, suffix, scores):
    run = saved(scores, task)
    stored = read_split(run / f"predictions{suffix}", ReadOptions(task=task)).examples
    answers = afrilm.load(run / "model")(
        [each.text.replace(" .", "." if task != "classify" else " .") for each in stored]
    )
    for example, answer in zip(stored, answers, strict=True):
        if task == "classify":
            assert (answer["label"], answer["score"]) == (example.tags[0], max(answer["scores"].values()))
            assert sum(answer["scores"].values()) == pytest.approx(1, abs=1e-3)
        elif task == "pos":
            assert named(answer) == list(zip(example.words, example.tags, strict=True))
        else:
            assert [(each["head"], each["relation"]) for each in answer] == list(
                zip(example.heads, example.relations, strict=True)
            )


def test_blank_long_and_wrong_input(tagger, scores):
    assert tagger([]) == tagger("") == tagger(" \n") == []
    assert afrilm.load(saved(scores, "classify") / "model")("") == {"label": None, "score": 0, "scores": {}}
    assert named(tagger(f"{RAW} " * 600)) == named(tagger(RAW)) * 600
    with pytest.raises(TypeError, match="not list"):
        tagger([["Leo", "Amina"]])

    words = afrilm.load(saved(scores, "parse") / "model")(f"{RAW} {RAW}")
    heads = [each["head"] for each in words]
    assert is_tree(heads[:7])
    assert heads[7:] == [head and head + 7 for head in heads[:7]]


@pytest.mark.parametrize("task", ["pos", "classify"])
def test_a_very_long_text_takes_several_passes_to_the_same_outputs(task, tokenizer, tmp_path, monkeypatch):
    record = task_model.TaskRecord(task=task, arguments={"labels": ["a", "b"]})
    model = task_model.TaskModel(random_model(tmp_path, tokenizer, "bert", initializer_range=0.3), record).eval()
    items = model.features([Example(("Kano",)), Example(tuple(SENTENCE.split() * 30)), Example(("x" * 900, "a"))])
    at_once = model(items)
    monkeypatch.setattr(task_model, "_MAX_PASS_TOKENS", {"cpu": 50, "cuda": 50})
    torch.testing.assert_close(model(items), at_once, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "written",
    [
        "n'ime na-eme Kano ,",
        "n' ime na - eme Kano ,",
        "n 'ime na- eme Kano ,",
        "n ' ime na-eme Kano ,",
        "n'ime na-eme Kano,",
    ],
)
def test_text_is_split_as_the_training_data_was(written):
    assert split_words("n'ime na-eme Kano,", learn_splitting([written.split()] * 20)) == tuple(written.split())


def test_a_saved_model_keeps_its_splitting(trained, tmp_path):
    for split in "train", "dev", "test":
        write(tmp_path / "set" / f"{split}.txt", f"na VERB\n- PUNCT\n{split} NOUN\n\n" * 12)
    afrilm.evaluate(trained / "model", tmp_path / "set", tmp_path / "out", seeds=1, epochs=1)
    model = saved(tmp_path / "out", "pos") / "model"
    assert [each["text"] for each in afrilm.load(model)("na-eme")] == ["na", "-", "eme"]
    assert afrilm.predict(model, write(tmp_path / "raw.txt", "Ya na-eme")).split()[::2] == ["Ya", "na", "-", "eme"]


def test_sentences():
    parts = ["Dr. Musa ya zo da 3.5 kg. na shinkafa.", '"Sannu!"', "አበበ መጣ።", "ሄደ፡፡", "Labari", "Ina?"]
    text = " ".join(parts[:3]) + " ".join(parts[3:5]) + "\n" + parts[5]
    assert [text[each[0][0] : each[-1][1]] for each in split_sentences(text, word_spans(text), 99)] == parts


@pytest.mark.parametrize("mark", ["।", "॥", "။", "។", "།", "། །", "。」", "؟", "߹"])
@pytest.mark.parametrize("separator", [" ", ""])
def test_every_unicode_sentence_terminal_ends_a_sentence(mark, separator):
    parts = [f"{words}{mark}" for words in ("कमल नयन", "ის მოვიდა", "ཀ་ཁ")]
    text = separator.join(parts)
    assert [text[each[0][0] : each[-1][1]] for each in split_sentences(text, word_spans(text), 99)] == parts


def test_standard_input_is_answered_line_by_line(scores):
    command = [*AFRILM, "predict", saved(scores, "ner") / "model", "-", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        answers = []
        for line in RAW, "", "Musa alinunua chai Kano.":
            process.stdin.write(f"{line}\r\n".encode())
            process.stdin.flush()
            answers.append(json.loads(process.stdout.readline()))  # While the input is still open.
        rest, errors = process.communicate(b"caf\xe9\n", timeout=60)
    assert [len(each["entities"]) for each in answers] == [2, 0, 2]
    assert answers[0]["text"] == RAW
    assert (process.returncode, rest) == (1, b"")
    assert errors.decode().strip() == "error: standard input:4: this is not UTF-8 text; save the file as UTF-8"


@pytest.mark.parametrize(("task", "added"), [("ner", "entities"), ("parse", "words"), ("classify", "label")])
def test_a_table_keeps_its_other_columns(task, added, scores, tmp_path):
    model, file = saved(scores, task) / "model", write(tmp_path / "a.csv", f"id,text,note\n7,{RAW},=1+1\n8,,x\n")
    rows = list(csv.DictReader(io.StringIO(afrilm.predict(model, file))))
    objects = list(map(json.loads, afrilm.predict(model, file, json=True).splitlines()))
    assert [(row["id"], row["note"]) for row in rows] == [("7", "=1+1"), ("8", "x")]
    assert [(each["id"], each["note"]) for each in objects] == [("7", "=1+1"), ("8", "x")]
    answer = afrilm.load(model)(RAW)
    if task == "classify":
        assert rows[0][added] == objects[0][added] == answer["label"]
    else:
        assert named(json.loads(rows[0][added])) == named(objects[0][added]) == named(answer)


def test_words_that_come_split_stay_so(scores, tmp_path):
    file = write(tmp_path / "a.jsonl", json.dumps({"id": 1, "tokens": SENTENCE.split()}))
    found = json.loads(afrilm.predict(saved(scores, "ner") / "model", file, json=True))
    assert (found["id"], found["text"]) == (1, SENTENCE)
    assert [SENTENCE[each["start"] : each["end"]] for each in found["entities"]] == ["Amina", "mjini Mombasa"]
