"""What each released format stored still opens."""

import json
import shutil

import pytest
import torch
import transformers
from helpers import afrilm, contents, losses, write
from safetensors.torch import load_file, save_file
from stored_samples import SETTINGS, STORED, XLMR_SETTINGS

import afrilm as api
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.formats.files import read_split

FIRST, XLMR = STORED / "1", STORED / "xlmr"
CORPUS, NAMES = FIRST / "corpus", FIRST / "names"


@pytest.fixture
def out(tmp_path):
    return shutil.copytree(FIRST / "out", tmp_path / "out")


@pytest.fixture
def xlmr(tmp_path):
    return shutil.copytree(XLMR, tmp_path / "xlmr")


def test_the_same_command_finds_everything_done(out, capsys):
    api.run(CORPUS, out, NAMES, **SETTINGS)
    printed = capsys.readouterr().err
    assert all(each in printed for each in ("already prepared", "This run is finished"))
    assert "seed 0:" not in printed
    assert "Scores after fine-tuning" in (out / "report.html").read_text()


def test_shards_decode_to_their_text(out, capsys):
    for split in "train", "eval":
        afrilm("show", out / "data", "--split", split)
    assert sorted(capsys.readouterr().out.splitlines()) == sorted((CORPUS / "yor.txt").read_text().splitlines())


def test_a_checkpoint_of_format_2_exports_with_the_softmax_that_ran(tmp_path):
    model = api.export(STORED / "state-2", tmp_path / "model")
    assert json.loads((STORED / "state-2" / "run.json").read_bytes())["recipe"]["sampled_softmax"] == 2000
    assert json.loads((model / "afrilm.json").read_bytes())["recipe"]["sampled_softmax"] == 0


@pytest.mark.parametrize("stored", [FIRST / "out" / "run", STORED / "2" / "run"], ids=["1", "2"])
def test_a_checkpoint_resumes_along_the_same_curve(stored, out, capsys):
    shutil.rmtree(out / "run")
    shutil.copytree(stored, out / "run", ignore=shutil.ignore_patterns("model"))
    api.run(CORPUS, out, exclude=NAMES, **SETTINGS)
    assert "Resuming from step 2" in capsys.readouterr().err
    assert losses(out / "run") == pytest.approx(losses(stored), abs=1e-4)


def test_more_seeds_follow_the_stored_plan(out):
    [stored] = json.loads((out / "scores" / "results.json").read_text())
    api.run(CORPUS, out, NAMES, **SETTINGS | {"seeds": 2})
    old, new = json.loads((out / "scores" / "results.json").read_text())
    assert (old["seed"], new["seed"], new["model"]) == (0, 1, stored["model"])
    assert stored["plan"].items() <= old["plan"].items()
    assert new["plan"] == old["plan"]


@pytest.mark.parametrize("release", ["3", "4"])
def test_stored_results_stand_and_get_a_baseline(release, tmp_path, capsys):
    scores = shutil.copytree(STORED / release / "scores", tmp_path / "scores")
    [stored] = json.loads((scores / "results.json").read_bytes())
    [found] = api.evaluate(STORED / "3" / "model", XLMR / "trees", scores, task="pos", seeds=1, epochs=4, name="small")
    assert "seed 0:" not in capsys.readouterr().err
    assert (found["dev"], found["test"], found["model_id"]) == (stored["dev"], stored["test"], stored["model_id"])
    assert found["baseline"]["test"]["accuracy"] > 50
    assert ("What goes wrong" in api.report(scores).read_text()) == (release == "4")


@pytest.mark.parametrize(("task", "metric"), [("pos", "accuracy"), ("parse", "las")])
def test_stored_predictions_get_their_stored_scores(task, metric):
    [seed] = XLMR.glob(f"out/scores/runs/*/*/{task}/seed-0")
    stored = json.loads((seed / "result.json").read_bytes())["test"]
    assert 0 < stored[metric] < 100
    assert api.score(XLMR / "trees" / "xx-ud-test.conllu", seed / "predictions.conllu", task=task) == stored


@pytest.mark.parametrize(
    ("seed", "file"),
    [
        ("1/out/scores/runs/out/names/ner/seed-0", "1/names/test.txt"),
        ("xlmr/out/scores/runs/out/trees/pos/seed-0", "xlmr/trees/xx-ud-test.conllu"),
        ("4/scores/runs/small/trees/pos/seed-0", "xlmr/trees/xx-ud-test.conllu"),
        ("3/scores/runs/small/trees/pos/seed-0", "xlmr/trees/xx-ud-test.conllu"),
    ],
)
def test_a_fine_tuned_model_gives_its_stored_predictions(seed, file, tmp_path):
    [stored] = (STORED / seed).glob("predictions.*")
    predicted = write(tmp_path / stored.name, api.predict(STORED / seed / "model", STORED / file))
    options = ReadOptions(label_column="3" if stored.suffix == ".txt" else None)
    expected = [(each.words, each.tags) for each in read_split(stored, ReadOptions()).examples]
    assert [(each.words, each.tags) for each in read_split(predicted, options).examples] == expected


def test_a_parsers_head_has_the_stored_names_and_shapes(xlmr):
    [model] = xlmr.glob("out/scores/runs/*/*/parse/seed-0/model")
    shapes = json.loads((xlmr / "parser-head-shapes.json").read_bytes())
    save_file({name: torch.ones(shape) for name, shape in shapes.items()}, model / "afrilm-head.safetensors")
    parsed = api.predict(model, xlmr / "trees" / "xx-ud-test.conllu")
    assert [line.split("\t")[6] for line in parsed.splitlines() if "\t" in line].count("0") == 4  # A root in each.


def test_a_transfer_stands_even_after_its_source_is_repaired(xlmr, capsys):
    source, before = xlmr / "out" / "run" / "model", contents(xlmr / "transferred")
    api.repair(source)
    api.transfer(source, CORPUS, xlmr / "transferred", vocab_size=300)
    assert "already made" in capsys.readouterr().err
    assert before.items() <= contents(xlmr / "transferred").items()


def test_a_run_of_xlm_r_stands_after_repair_and_exports_whole(xlmr, capsys):
    api.repair(xlmr / "out" / "run")
    api.run(CORPUS, xlmr / "out", exclude=xlmr / "trees", **XLMR_SETTINGS)
    assert "This run is finished" in capsys.readouterr().err
    afrilm("export", xlmr / "out" / "run", "--out", xlmr / "exported")
    trained = load_file(XLMR / "out" / "run" / "model" / "model.safetensors")["lm_head.decoder.weight"]
    assert torch.equal(transformers.AutoModel.from_pretrained(xlmr / "exported").get_input_embeddings().weight, trained)


def test_a_teachers_stored_labels_serve_another_seed(tmp_path):
    scores = shutil.copytree(STORED / "5" / "scores", tmp_path / "scores")
    [stored], teacher = (
        json.loads((scores / "results.json").read_bytes()),
        next(STORED.glob("4/scores/runs/*/*/*/*/model")),
    )
    options = {"task": "pos", "seeds": 2, "epochs": 4, "teacher": teacher, "unlabelled": STORED / "5" / "text"}
    old, new = api.evaluate(STORED / "3" / "model", XLMR / "trees", scores, **options)
    assert (old["test"], new["plan"]) == (stored["test"], stored["plan"])
    assert new["teacher"] == stored["teacher"] | {"training_items_checked": True}
    assert contents(scores / "labels") == contents(STORED / "5" / "scores" / "labels")


def test_format_4_results_are_keyed_by_the_linear_teacher_that_ran(tmp_path, capsys):
    scores = shutil.copytree(STORED / "7" / "scores", tmp_path / "scores")
    with_text, plain = json.loads((scores / "results.json").read_bytes())
    arguments, options = (FIRST / "out" / "run" / "model", STORED / "7" / "topics", scores), {"seeds": 1, "epochs": 1}
    found = api.evaluate(*arguments, linear_teacher=False, **options)
    assert "seed 0:" not in capsys.readouterr().err
    for stored, upgraded in zip((with_text, plain), found, strict=True):
        assert all(upgraded[key] == stored[key] for key in stored.keys() - {"format", "settings"})
    # The stored run had unlabelled text that its key did not name, so it cannot stand for a run that has none.
    found = api.evaluate(*arguments, **options)
    assert sorted(entry["plan"]["unlabelled_lines"] for entry in found if entry["plan"]["linear_teacher"]) == [0, 39]
    assert len({entry["model"] for entry in found}) == 3
