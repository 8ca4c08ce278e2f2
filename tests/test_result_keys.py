"""A result's key and labels name everything that can change its score, and compared encoders are fine-tuned alike."""

import csv
import errno
import json
import random
import shutil

import pytest
from evaluating import results
from helpers import afrilm, pretrain_words, write
from huggingface_hub import ModelCard
from stored_samples import STORED

import afrilm as api
from afrilm.app.report.verdict import against_source
from afrilm.core import cards, models
from afrilm.eval import results as stored_results
from afrilm.eval import run as runs
from afrilm.eval import tables
from afrilm.eval.config import Teaching
from afrilm.eval.teaching import lessons, silver
from afrilm.eval.teaching.linear import LinearTeacher

OUTPUT = STORED / "1" / "out"
MODEL, DATA, CORPUS, TOPICS = (
    OUTPUT / "run" / "model",
    OUTPUT / "data",
    STORED / "1" / "corpus",
    STORED / "7" / "topics",
)
LINES = (CORPUS / "yor.txt").read_text().splitlines()
QUICK = {"seeds": 1, "epochs": 1, "workers": 1, "precision": "fp32"}


def write_topics(path, texts):
    rows = "".join(f"{text},{['school', 'water'][index % 2]}\n" for index, text in enumerate(texts))
    return write(path, f"text,label\n{rows}")


def generate_texts(count, seed):
    generator, words = random.Random(seed), sorted({word for line in LINES for word in line.rstrip(".").split()})
    return [" ".join(generator.sample(words, 9)) for _ in range(count)]


def find_saved_model(scores):
    [model] = scores.glob("runs/*/*/*/seed-0/model")
    return model


def make_result(score, **changes):
    [stored] = stored_results.read(OUTPUT / "scores")
    return stored.model_copy(update={"dev": {"f1": 1.0}, "test": {"f1": score}} | changes)


def test_a_score_does_not_depend_on_the_location_of_the_model(tmp_path):
    beside_data = shutil.copytree(OUTPUT, tmp_path / "near") / "run" / "model"
    far_from_data = shutil.copytree(MODEL, tmp_path / "a" / "b" / "c" / "d" / "model")
    near, far = (
        api.evaluate(model, TOPICS, tmp_path / f"scores-{index}", name="m", **QUICK)
        for index, model in enumerate((beside_data, far_from_data))
    )
    for key in "settings", "plan", "dev", "test":
        assert near[0][key] == far[0][key]
    weights = [(find_saved_model(tmp_path / f"scores-{index}") / "model.safetensors").read_bytes() for index in (0, 1)]
    assert weights[0] == weights[1]


def test_every_output_names_the_linear_teacher_and_its_text(tmp_path):
    out = shutil.copytree(OUTPUT, tmp_path / "out", ignore=shutil.ignore_patterns("scores"))
    model, scores = out / "run" / "model", out / "scores"
    for options in {"unlabelled": DATA}, {}, {"linear_teacher": False}:
        found = api.evaluate(model, TOPICS, scores, **QUICK, **options)
    teachers = {row["model"]: (row["settings"]["linear_teacher"], row["plan"]["unlabelled_lines"]) for row in found}
    assert teachers == {
        "out": (True, 39),
        "out (epochs 1, no unlabelled text)": (True, 0),
        "out (epochs 1, no linear teacher)": (False, 0),
    }
    rows = csv.DictReader((scores / "results.csv").read_text().splitlines())
    assert {
        row["model"]: (json.loads(row["linear_teacher"].lower()), int(row["unlabelled_lines"])) for row in rows
    } == (teachers)
    task_card = scores / "runs" / "out" / "topics" / "classify" / "seed-0" / "model" / "README.md"
    for page in scores / "results.md", scores / "results.tex", api.report(out), model / "README.md", task_card:
        assert "; linear teacher, 39 lines" in page.read_text()
        assert "was fine-tuned with epochs 1." in page.read_text()
    assert "out (with linear teacher)" in (scores / "comparisons.tex").read_text()
    assert "linear teacher" in (scores / "comparisons.csv").read_text()
    assert ModelCard.load(task_card).data.eval_results[0].metric_name == "f1 (with linear teacher)"


def test_a_model_is_reused_only_if_its_text_was_decontaminated_against_the_target(tmp_path, monkeypatch):
    silver_texts = []

    def record_silver(*arguments):
        examples = silver.silver_examples(*arguments)
        silver_texts.append({example.text for example in examples})
        return examples

    monkeypatch.setattr(runs, "silver_examples", record_silver)
    options = QUICK | {"unlabelled": DATA, "epochs": 2}
    api.evaluate(MODEL, TOPICS, tmp_path / "scores", **options)
    leaked = sorted(silver_texts[0] & set(LINES))[:2]
    target = write_topics(tmp_path / "other" / "test.csv", leaked)
    api.evaluate(MODEL, target, tmp_path / "scores", train_on=TOPICS, **options)
    assert (len(leaked), len(silver_texts)) == (2, 2)
    assert not silver_texts[1] & set(leaked)


def test_the_linear_teacher_is_fitted_once_for_all_seeds(tmp_path, monkeypatch):
    calls, fit = [], LinearTeacher.fit
    monkeypatch.setattr(LinearTeacher, "fit", lambda *arguments: calls.append(1) or fit(*arguments))
    assert len(api.evaluate(MODEL, TOPICS, tmp_path, **QUICK | {"seeds": 3})) == 3
    assert len(calls) == 1


@pytest.fixture(scope="module")
def unsplit_classifier(tmp_path_factory):
    """A dataset in one file, and a model that was fine-tuned on its split of seed 1."""
    directory = tmp_path_factory.mktemp("unsplit")
    dataset = write_topics(directory / "all.csv", generate_texts(60, seed=0))
    api.evaluate(MODEL, dataset, directory / "scores", split_seed=1, **QUICK)
    return dataset, shutil.copytree(find_saved_model(directory / "scores"), directory / "classifier")


def test_a_model_that_was_fine_tuned_on_test_items_is_refused(unsplit_classifier, tmp_path):
    dataset, classifier = unsplit_classifier
    with pytest.raises(api.UserError, match=r"--teacher .* was fine-tuned on \d+ of the \d+ test items"):
        api.evaluate(MODEL, dataset, tmp_path / "out", teacher=classifier, unlabelled=DATA, **QUICK)
    with pytest.raises(api.UserError, match=r"the model .* was fine-tuned on \d+ of the \d+ test items"):
        api.evaluate(classifier, dataset, tmp_path / "out", **QUICK)
    for flag in "teacher", "compare_with":
        with pytest.raises(api.UserError, match="test items"):
            api.run(CORPUS, tmp_path / "out", dataset, config="tiny", **{flag: classifier})
    assert not (tmp_path / "out").exists()


def test_a_student_inherits_the_training_items_of_a_perfect_teacher(unsplit_classifier, tmp_path, monkeypatch):
    dataset, classifier = unsplit_classifier
    monkeypatch.setattr(silver, "teachers_weight", lambda *_: 1.0)  # No practice texts are left for the linear teacher.
    [found] = api.evaluate(MODEL, TOPICS, tmp_path / "student", teacher=classifier, unlabelled=DATA, **QUICK)
    assert (found["teacher"]["lines"], found["teacher"]["training_items_checked"]) == (39, True)
    with pytest.raises(api.UserError, match="test items"):
        api.evaluate(find_saved_model(tmp_path / "student"), dataset, tmp_path / "out", **QUICK)


def test_a_teacher_with_unknown_training_items_is_named_or_refused(unsplit_classifier, tmp_path):
    dataset, classifier = unsplit_classifier
    teacher = shutil.copytree(classifier, tmp_path / "old")
    record = json.loads((teacher / "afrilm-task.json").read_bytes())
    del record["training_items"]
    write(teacher / "afrilm-task.json", json.dumps(record | {"format": 3}))
    options = QUICK | {"teacher": teacher, "unlabelled": DATA}
    with pytest.raises(api.UserError, match="no record of its training items"):
        api.evaluate(MODEL, dataset, tmp_path / "out", **options)
    api.evaluate(MODEL, TOPICS, tmp_path / "out", **options)
    assert "The teacher old does not record the items" in (tmp_path / "out" / "results.md").read_text()


@pytest.mark.parametrize(("shared_text", "is_refused"), [("Source: BBC", False), (LINES[0], True)])
def test_only_a_rare_short_item_may_be_shared_with_a_source_model(shared_text, is_refused, tmp_path):
    source_data, target_data = (shutil.copytree(TOPICS, tmp_path / name) for name in ("source", "target"))
    write_topics(source_data / "train.csv", [shared_text, *generate_texts(9, seed=1)])
    write_topics(target_data / "test.csv", [shared_text, *generate_texts(120, seed=2)])
    options = QUICK | {"linear_teacher": False}
    api.evaluate(MODEL, source_data, tmp_path / "first", **options)
    arguments = find_saved_model(tmp_path / "first"), target_data, tmp_path / "second"
    if is_refused:
        with pytest.raises(api.UserError, match=r"1 of the 121 test items of target \(the first at line 2\)"):
            api.evaluate(*arguments, **options)
    else:
        assert api.evaluate(*arguments, **options)[0]["test"]


@pytest.mark.parametrize(
    ("is_other_large", "flags", "expected"),
    [(False, {}, True), (True, {}, False), (True, {"linear_teacher": True}, True)],
)
def test_run_fine_tunes_compared_models_alike(is_other_large, flags, expected, tmp_path, monkeypatch):
    other = STORED / "3" / "model"
    if is_other_large:
        monkeypatch.setattr(models, "count_body_parameters", lambda source: 85e6 if source == str(other) else 1e3)
    api.run(CORPUS, tmp_path, TOPICS, config="tiny", steps=1, vocab_size=300, compare_with=other, **QUICK, **flags)
    first, second = results(tmp_path / "scores")
    assert first["settings"] == second["settings"]
    assert first["plan"]["unlabelled_lines"] == second["plan"]["unlabelled_lines"]
    assert [first["plan"]["linear_teacher"], second["plan"]["linear_teacher"]] == [expected, expected]
    assert bool(first["plan"]["unlabelled_lines"]) == expected


def test_run_distils_the_source_model_too(unsplit_classifier, tmp_path):
    options = {"from_model": MODEL, "tokenizer": MODEL, "steps": 1, "teacher": unsplit_classifier[1]}
    api.run(CORPUS, tmp_path, TOPICS, config="tiny", **QUICK, **options)
    first, second = results(tmp_path / "scores")
    assert first["settings"] == second["settings"]
    assert first["teacher"]["lines"] == second["teacher"]["lines"] > 0


def test_a_distilled_model_is_not_compared_with_an_undistilled_source():
    source = make_result(90.0, model="source", model_id="source")
    distilled = source.settings.model_copy(update={"teaching": Teaching(teacher="t", text="x", seconds=1)})
    for settings, expected_count in (source.settings, 1), (distilled, 0):
        found = [source, make_result(10.0, model_id="own", settings=settings)]
        assert len(list(against_source(found, "own", "source"))) == expected_count


def test_a_sweep_has_a_linear_teacher_in_every_cell_or_in_none(tmp_path, monkeypatch):
    spec = write(tmp_path / "spec.yaml", "config: tiny\nsteps: 1\nvocab_size: 300\ngrid:\n  layers: [1, 2]\n")
    options = QUICK | {"corpus": CORPUS, "benchmarks": TOPICS}
    rows = api.sweep(spec, tmp_path / "out", **options)
    assert [list(row["dev"]) for row in rows] == [["topics classify"]] * 2
    monkeypatch.setattr(lessons, "MAX_SMALL_MODEL_PARAMETERS", 0)
    rows = api.sweep(spec, tmp_path / "out", linear_teacher=True, **options)
    assert [list(row["dev"]) for row in rows] == [["topics classify (with linear teacher)"]] * 2
    assert all(row["mean"] is not None for row in rows)


def test_results_with_two_teachers_are_not_merged_into_one_cell():
    teachings = [Teaching(teacher=name, text="x", seconds=1) for name in "ab"]
    settings = [make_result(0.0).settings.model_copy(update={"teaching": teaching}) for teaching in teachings]
    summaries = tables.summarise([make_result(10.0, settings=settings[0]), make_result(90.0, settings=settings[1])])
    assert sorted(summary.values for summary in summaries) == [[10], [90]]


def test_a_column_name_never_describes_other_settings(tmp_path):
    options = QUICK | {"linear_teacher": False}
    for dataset, epochs in (TOPICS, 1), (TOPICS, 2), (STORED / "1" / "names", 1), (STORED / "1" / "names", 3):
        found = api.evaluate(MODEL, dataset, tmp_path, **options | {"epochs": epochs})
    names = {(entry["model"], entry["settings"]["epochs"]) for entry in found}
    assert names == {("out", 1), ("out (epochs 2)", 2), ("out (epochs 3)", 3)}


def test_means_keep_source_datasets_and_zero_shot_targets_apart(tmp_path):
    datasets = {name: tmp_path / name for name in ("bible", "chat", "news", "radio")}
    for index, directory in enumerate(datasets.values()):
        for offset, split in enumerate(("train", "dev", "test")):
            write_topics(directory / f"{split}.csv", generate_texts(6, seed=10 * index + offset))
    for sources, expected in (
        (["bible"], {"zero-shot mean (from bible)": ["chat", "news", "radio"]}),
        (
            ["bible", "chat"],
            {"mean (from bible + chat)": ["bible", "chat"], "zero-shot mean (from bible + chat)": ["news", "radio"]},
        ),
    ):
        out, train_on = tmp_path / f"from-{len(sources)}", [datasets[name] for name in sources]
        found = api.evaluate(MODEL, list(datasets.values()), out, train_on=train_on, **QUICK)
        scores = {entry["dataset"]: entry["test"]["f1"] for entry in found}
        _, lines = tables.tabulate(tables.summarise(stored_results.read(out)))
        assert {line[0]: line[2] for line in lines if "mean" in line[0] and line[1] == "classify f1"} == {
            name: f"{sum(scores[row] for row in rows) / len(rows):.1f}" for name, rows in expected.items()
        }


def test_the_score_of_a_replaced_model_is_named_as_the_earlier_models(tmp_path):
    run, scores = tmp_path / "exp", tmp_path / "scores"
    afrilm(*pretrain_words(DATA, run, steps=2))
    [old] = api.evaluate(run / "model", TOPICS, scores, **QUICK)
    afrilm(*pretrain_words(DATA, run, steps=4))
    assert "<th>exp (earlier model, 2 steps)</th>" in api.report([run, scores]).read_text()
    found = api.evaluate(run / "model", TOPICS, scores, **QUICK)
    assert {entry["model"]: entry["model_id"] for entry in found} == {
        "exp": models.identity(str(run / "model")),
        "exp (earlier model, 2 steps)": old["model_id"],
    }


def test_the_score_of_another_model_does_not_take_the_name_of_a_run(tmp_path):
    run = shutil.copytree(OUTPUT / "run", tmp_path / "exp")
    api.evaluate(STORED / "3" / "model", TOPICS, tmp_path / "scores", name="exp", **QUICK)
    assert "<th>exp (another model)</th>" in api.report([run, tmp_path / "scores"]).read_text()


def test_a_read_only_run_gets_a_report(tmp_path, monkeypatch, capsys):
    def refuse_write(target, text):  # Permissions do not bind root, which may be running the tests.
        raise OSError(errno.EROFS, "Read-only file system", str(target))

    monkeypatch.setattr(cards, "write_page", refuse_write)
    assert "Scores after fine-tuning" in api.report(OUTPUT, tmp_path / "page.html").read_text()
    assert "is read-only, so the scores were not added" in capsys.readouterr().err
