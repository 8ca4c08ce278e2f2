"""A student learns what only its teacher knew, and never a dev or test sentence."""

import json
import random
import shutil

import numpy as np
import pytest
import torch
import transformers
from evaluating import results, saved
from helpers import afrilm, contents, write
from labelled_samples import sentence

import afrilm as api
from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.formats.examples import ReadOptions
from afrilm.eval import run as runs
from afrilm.eval.config import TrainingSettings
from afrilm.eval.int8 import Int8Linear, int8_works
from afrilm.eval.jobs import find_jobs
from afrilm.eval.teaching import labelling
from afrilm.eval.teaching.lessons import Lesson
from afrilm.eval.teaching.linear import LinearTeacher
from afrilm.eval.teaching.recipe import plan_with_teaching
from afrilm.eval.teaching.silver import teachers_weight
from afrilm.eval.teaching.teacher import Teacher, fine_tuned_record

PLANTED = "Jana Zuberi alipanda mbegu nyingi karibu na mto Rufiji"
HIDDEN = {"Musa", "አበበ", "Dodoma"}


def conll(sentences):
    return "".join("".join(f"{row[0]} {row[1]}\n" for row in rows) + "\n" for rows in sentences)


@pytest.fixture(scope="session")
def school(once, corpus, benchmarks):
    """The training split of `few` lacks some names. The text is prepared with no --exclude."""

    def build(folder):
        generator = random.Random(1)
        sentences = [sentence(generator) for _ in range(900)]
        # The teacher is fine-tuned on `names`, whose training items must not be in these dev and test splits.
        teacher_items = set((benchmarks / "names" / "train.txt").read_text().split("\n\n"))
        sentences = [rows for rows in sentences if conll([rows]).strip() not in teacher_items]
        train = [rows for rows in sentences[:200] if not HIDDEN & {row[0] for row in rows}][:32]
        planted = [(word, "B-PER" if word == "Zuberi" else "O") for word in PLANTED.split()]
        for name, own in {"train": train, "dev": sentences[200:220], "test": [*sentences[220:240], planted]}.items():
            write(folder / "few" / f"{name}.txt", conll(own))
        lines = [" ".join(row[0] for row in rows) for rows in sentences[240:]]
        write(folder / "text" / "swa.txt", "\n".join([*lines, f"Alisema, “{PLANTED.upper()}!”"]))
        shutil.copy(corpus / "hau.txt", folder / "text")
        options = ["--min_words", 4, "--wrong_language", "count", "--held_out", 0.001, "--vocab_size", 400]
        afrilm("prepare", folder / "text", "--out", folder / "data", *options)

    return once("school", build)


@pytest.fixture
def lessons(monkeypatch):
    """The texts that each student is given, besides its gold ones."""
    seen, real = [], runs.silver_examples

    def spy(*arguments):
        seen.append(real(*arguments))
        return seen[-1]

    monkeypatch.setattr(runs, "silver_examples", spy)
    return seen


def test_a_student_learns_from_its_teacher(school, trained, scores, tmp_path):
    """The teacher was fine-tuned on data with all the names. The gold data here lacks a third of them."""
    teacher, settings = saved(scores, "ner") / "model", {"seeds": 1, "epochs": 25, "batch_size": 8}
    api.evaluate(trained / "model", school / "few", tmp_path, **settings)
    found = api.evaluate(
        trained / "model", school / "few", tmp_path, teacher=teacher, unlabelled=school / "data", **settings
    )
    alone, taught = sorted(found, key=lambda each: bool(each["teacher"]))
    assert taught["test"]["f1"] > max(90, alone["test"]["f1"] + 5)
    assert (taught["model"], taught["teacher"]["name"]) == ("trained (epochs 25, batch_size 8, taught)", "trained")
    assert taught["teacher"]["excluded"] is None
    [folder] = tmp_path.glob("runs/*taught/*/ner/seed-0/model")
    for page in tmp_path / "results.md", api.report(tmp_path), folder / "README.md":
        assert "was taught by trained" in page.read_text()
        assert f"teacher {taught['teacher']['test']['f1']:.1f}" in page.read_text()
    assert str(scores.parent) not in (folder / "README.md").read_text()
    tagger = transformers.pipeline("token-classification", model=str(folder), aggregation_strategy="simple")
    assert tagger("Leo Musa alisoma chai Kano .")[0]["entity_group"] == "PER"


def test_no_dev_or_test_sentence_reaches_the_teacher_or_the_student(school, trained, scores, lessons, tmp_path, capsys):
    afrilm("show", school / "data")
    assert PLANTED.upper() in capsys.readouterr().out
    options = {"teacher": saved(scores, "ner") / "model", "unlabelled": school / "data", "seeds": 1, "epochs": 1}
    api.evaluate(trained / "model", school / "few", tmp_path, **options)
    [job], [silver] = find_jobs([str(school / "few")], [], ReadOptions()), lessons
    held_back = {each.key for name in ("dev", "test") for each in job.sources[0].splits[name].examples}
    assert len(silver) > 100
    assert not held_back & {each.key for each in silver}
    assert all("zuberi" not in each.key and each.words[-1] == "." for each in silver)  # And none is Hausa.
    assert b"zuberi" not in b"".join(contents(tmp_path / "labels").values()).lower()


def test_labels_are_kept_across_a_kill_seeds_and_budgets(school, trained, scores, lessons, tmp_path, monkeypatch):
    monkeypatch.setattr(labelling, "_LINES_A_PART", 50)
    labelled, real = [], Teacher.label

    def label_or_die(teacher, examples):
        if len(labelled) == 100 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            raise KeyboardInterrupt
        labelled.extend(examples)
        return real(teacher, examples)

    monkeypatch.setattr(Teacher, "label", label_or_die)
    options = {"teacher": saved(scores, "ner") / "model", "unlabelled": school / "data", "epochs": 1, "workers": 1}
    arguments = trained / "model", school / "few", tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        api.evaluate(*arguments, seeds=1, **options)
    for seeds in 1, 2:
        api.evaluate(*arguments, seeds=seeds, **options)
    assert len(labelled) == len(set(labelled)) == len(lessons[0])
    assert lessons[0] == lessons[1]
    api.evaluate(*arguments, seeds=1, teacher_time="0.001s", **options)
    assert (lessons[2], len(labelled)) == (lessons[0][:50], len(lessons[0]))


def test_run_fine_tunes_a_teacher_with_another_tokenizer_and_takes_its_mark(
    school, trained, benchmarks, tmp_path, capsys, monkeypatch
):
    # A teacher is fine-tuned with the default settings, and this one need not be good.
    monkeypatch.setattr("afrilm.eval.config.epochs_for", lambda *_: 2)
    monkeypatch.setattr("afrilm.eval.teaching.recipe.epochs_for", lambda *_: 2)
    teacher = shutil.copytree(trained / "model", tmp_path / "outsider", ignore=shutil.ignore_patterns("afrilm.json"))
    datasets, options = (
        [benchmarks / "topics", benchmarks / "trees"],
        {"steps": 4, "seeds": 1, "epochs": 2, "workers": 1},
    )
    options |= {"min_words": 4, "wrong_language": "count", "teacher": teacher}
    api.run(school / "text", tmp_path / "out", datasets, **options)
    printed = capsys.readouterr().err
    assert "0:10:00 for each data set" in printed
    assert "trees parse: a teacher serves NER, POS and classification" in printed
    found = {(each["model"], each["task"]): each for each in results(tmp_path / "out" / "scores")}
    assert (len(found), found["out", "parse"]["teacher"], found["out", "parse"]["excluded"]) == (5, None, True)
    for task in "classify", "pos":
        assert found["out", task]["teacher"]["test"] == found["outsider", task]["test"]
    api.run(school / "text", tmp_path / "out", datasets, **options)
    assert "seed 0:" not in capsys.readouterr().err
    assert [each["excluded"] for each in results(tmp_path / "out" / "scores") if each["teacher"]] == [None, None]


def test_a_corpus_in_another_language_teaches_nothing(trained, scores, benchmarks, corpus, tmp_path, capsys):
    options = {"teacher": saved(scores, "ner") / "model", "unlabelled": corpus / "hau.txt", "seeds": 1, "epochs": 1}
    [found] = api.evaluate(trained / "model", benchmarks / "names", tmp_path, **options)
    assert found["teacher"] is None
    assert "has none in its language" in capsys.readouterr().err


def test_only_a_head_for_these_labels_counts_as_fine_tuned(scores, benchmarks, trained, tmp_path):
    [job] = find_jobs([str(benchmarks / "names")], [], ReadOptions())
    assert fine_tuned_record(str(saved(scores, "ner") / "model"), job)
    assert not any(fine_tuned_record(str(each), job) for each in (saved(scores, "pos") / "model", trained / "model"))
    config = json.loads((saved(scores, "ner") / "model" / "config.json").read_text().replace("-LOC", "-PER"))
    assert not fine_tuned_record(str(write(tmp_path / "config.json", json.dumps(config)).parent), job)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"unlabelled": "nowhere"}, "no such file"), ({"recipe": "paper"}, "has no teacher"), ({}, "needs text to label")],
)
def test_mistakes(options, message, trained, benchmarks, tmp_path):
    model = shutil.copytree(trained / "model", tmp_path / "a" / "b" / "c" / "d" / "model")
    with pytest.raises(UserError, match=message):
        api.evaluate(model, benchmarks / "names", tmp_path / "out", teacher=model, **options)


def test_a_large_classifier_keeps_its_warm_up_when_it_is_taught(benchmarks):
    [job] = find_jobs([str(benchmarks / "topics")], [], ReadOptions())
    alone, taught = (
        plan_with_teaching(TrainingSettings(epochs=3, batch_size=1, linear_teacher=linear), job, lesson, 85_000_000)
        for linear, lesson in ((False, Lesson()), (True, Lesson(labelled=job.examples("train"))))
    )
    assert (alone.linear_teacher, taught.linear_teacher) == (False, True)
    assert taught.warmup_steps == alone.warmup_steps > 3 * len(job.examples("train")) // 10


def test_new_names_come_first():
    lines = [Example(tuple(text.split())) for text in ("a b c", "a b new", "a b New")]
    assert labelling.most_useful_first(lines, lines[:1] * 2) == lines[::-1]


@pytest.mark.parametrize("labels", ["ab", "abc"])
def test_the_linear_teacher_ignores_case_and_tone_marks(labels):
    train = [
        Example((f"{word} {n}",), (label,))
        for label, word in zip(labels, ["ọjà", "ìwé", "omi"], strict=False)
        for n in range(5)
    ]
    assert [each.tags for each in LinearTeacher.fit(train, []).label(["OJA", "Iwe"])] == [("a",), ("b",)]


def test_the_better_teacher_weighs_more():
    right, vague = np.eye(3), np.full((3, 3), 1 / 3)
    assert (teachers_weight(right, vague, right), teachers_weight(vague, right, right)) == (1, 0.25)


@pytest.mark.skipif(not int8_works() and not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_int8_is_near_fp32_even_beside_huge_dimensions():
    torch.manual_seed(0)
    linear, inputs = torch.nn.Linear(256, 64), torch.randn(2, 100, 256)
    inputs[..., 0], inputs[..., 1] = inputs[..., 0] + 50, inputs[..., 1] * 10
    layer = Int8Linear(linear)
    layer(inputs[0])
    assert (layer(inputs[1:]) - linear(inputs[1:])).std() < 0.03 * linear(inputs[1]).std(0).mean()
