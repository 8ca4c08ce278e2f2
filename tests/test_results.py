"""What a score belongs to, and how results are reused, named and summarised."""

import json
import shutil

import pytest
import torch
from helpers import ROOT, afrilm, contents, write
from huggingface_hub import ModelCard
from safetensors.torch import load_file, save_file

import afrilm as api
from afrilm.eval import results, tables
from afrilm.eval.results import Result

STORED = ROOT / "tests" / "stored"
QUICK = {"seeds": 1, "epochs": 1, "precision": "fp32"}


@pytest.fixture
def model(tmp_path):
    """A tiny model, away from its data."""
    return shutil.copytree(STORED / "1" / "out" / "run" / "model", tmp_path / "a" / "exp" / "model")


def names(folder, person="Musa", trained="Amina"):
    write(folder / "train.txt", f"{trained} B-PER\nalisoma O\n\nKano B-LOC\nleo O\n")
    write(folder / "dev.txt", "Ada B-PER\nalisoma O\n")
    write(folder / "test.txt", f"{person} B-PER\naliandika O\n")
    return folder


def changed_copy(model, folder):
    weights = load_file(shutil.copytree(model, folder) / "model.safetensors")
    save_file({name: torch.flip(each, [0]) for name, each in weights.items()}, folder / "model.safetensors")
    return folder


def table(out):
    lines = (out / "results.md").read_text().split("\n\n")[0].splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if "---" not in line]


def test_two_models_of_one_name_get_a_column_each_and_a_moved_one_is_reused(model, tmp_path, capsys):
    data, out = names(tmp_path / "news"), tmp_path / "out"
    api.evaluate(model, data, out, **QUICK)
    found = api.evaluate(changed_copy(model, tmp_path / "b" / "exp" / "model"), data, out, **QUICK)
    assert len({entry["model_id"] for entry in found}) == 2
    assert table(out)[0][2:-1] == [entry["model"] for entry in found] == ["b/exp", "exp"]

    before, _ = contents(out), capsys.readouterr()
    api.evaluate(model.rename(tmp_path / "moved"), data.rename(tmp_path / "renamed"), out, **QUICK)
    assert "seed 0" not in capsys.readouterr().err
    assert contents(out) == before
    assert [
        entry["model"] for entry in api.evaluate(tmp_path / "moved", tmp_path / "renamed", out, name="best", **QUICK)
    ] == ["b/exp", "best"]


@pytest.mark.parametrize("pair", [("ọjọ́", "ọjọ̀"), ("news?", "news!")])
def test_names_that_nearly_agree_are_both_scored(pair, model, tmp_path):
    folders = [names(tmp_path / name, person) for name, person in zip(pair, ("Musa", "Tunde"), strict=True)]
    found = api.evaluate(model, folders, tmp_path / "out", **QUICK)
    assert sorted(entry["dataset"].rpartition("/")[2] for entry in found) == sorted(pair)
    predicted = sorted(path.read_text().split()[0] for path in (tmp_path / "out").rglob("predictions.txt"))
    assert predicted == ["Musa", "Tunde"]


def test_versions_modes_and_settings_are_told_apart(model, tmp_path):
    first, second, out = names(tmp_path / "v1/news"), names(tmp_path / "v2/news", "Tunde", "Bola"), tmp_path / "out"
    api.evaluate(model, [first, second], out, **QUICK)
    api.evaluate(model, second, out, train_on=first, **QUICK)
    api.evaluate(model, first, out, strict=True, **QUICK)
    api.evaluate(model, first / "test.txt", out, train_on=first, **QUICK)  # The very first run, in other words.
    assert len(api.evaluate(model, first, out, **QUICK | {"epochs": 2})) == 5
    header, *lines = table(out)
    assert header[2:] == ["exp", "exp (epochs 2)", "baseline"]
    assert [(*line[:2], *map(bool, line[2:4])) for line in lines if line[0] != "mean"] == [
        ("v1/news", "ner f1", True, True),
        ("v2/news", "ner f1", True, False),
        ("v2/news (from v1/news)", "ner f1", True, False),
        ("v1/news", "ner strict f1", True, False),
    ]


def test_a_target_keeps_its_name_though_it_has_the_test_split_of_its_source(model, tmp_path):
    target = write(tmp_path / "market" / "test.txt", (names(tmp_path / "news") / "test.txt").read_text())
    [entry] = api.evaluate(model, target, tmp_path / "out", train_on=tmp_path / "news", **QUICK)
    assert (entry["dataset"], entry["trained_on"]) == ("market", "news")


def test_data_that_was_edited_in_place_gets_a_row_of_its_own(model, tmp_path):
    for change in {}, {"person": "Tunde"}, {"trained": "Bola"}:
        found = api.evaluate(model, names(tmp_path / "news", **change), tmp_path / "out", **QUICK)
    assert len({entry["dataset"] for entry in found}) == 3
    assert all(entry["dataset"] == entry["trained_on"] for entry in found)


def test_dev_only_and_then_test_gives_what_testing_at_once_does(model, tmp_path, capsys):
    data, settings = names(tmp_path / "news"), QUICK | {"seeds": 2}
    found = api.evaluate(model, data, tmp_path / "steps", dev_only=True, **settings)
    assert [entry["test"] for entry in found] == [None, None]
    assert not list((tmp_path / "steps").rglob("predictions.*"))
    assert table(tmp_path / "steps")[0][1] == "dev score"
    [saved] = (tmp_path / "steps").rglob("model.safetensors")
    written = saved.stat().st_mtime_ns
    api.evaluate(model, data, tmp_path / "steps", **settings)
    api.evaluate(model, data, tmp_path / "once", **settings)
    assert contents(tmp_path / "steps") == contents(tmp_path / "once")
    assert saved.stat().st_mtime_ns == written


def test_a_dev_only_run_leaves_test_scores_in_the_table_and_the_card(tmp_path):
    out = shutil.copytree(STORED / "1" / "out", tmp_path / "out")
    model, data = out / "run" / "model", STORED / "1" / "names"
    api.evaluate(model, data, out / "scores", **QUICK)
    api.evaluate(model, data, out / "scores", dev_only=True, **QUICK | {"epochs": 2})
    api.report(out)
    assert [line[1:-1] for line in table(out / "scores")] == [
        ["test score", "out", "out (epochs 2)"],
        ["ner f1", "0.0 (1)", ""],
        ["ner f1 on dev", "0.0 (1)", table(out / "scores")[2][3]],
    ]
    assert {each.dataset_split for each in ModelCard.load(model / "README.md").data.eval_results} == {"test", "dev"}


def result(seed, test, **changes):
    [stored] = results.read(STORED / "1" / "out" / "scores")
    return stored.model_copy(update={"seed": seed, "dev": {"f1": 1.0}, "test": {"f1": test}} | changes)


def test_a_cell_is_the_mean_and_the_sample_standard_deviation_of_distinct_seeds():
    # Deviations of -20, -10 and 30: the sample variance is 1400 / 2.
    [summary] = tables.summarise([result(0, 50.0), result(1, 60.0), result(2, 100.0), result(2, 100.0)])
    assert (summary.mean, summary.cell()) == (70, "70.0 ± 26.5 (3)")


def test_the_mean_row_is_over_data_sets_and_only_for_models_that_have_all():
    other = {"dataset": "x", "trained_on": "x", "data": result(0, 0.0).data.model_copy(update={"test": "x"})}
    found = [result(0, 10.0), result(1, 30.0), result(0, 80.0, **other), result(0, 5.0, model="z", model_id="z")]
    assert tables.tabulate(tables.summarise(found))[1][-1] == ["mean", "ner f1", "50.0", ""]


@pytest.mark.parametrize("field", ["model_id", "encoder", "settings", "test", "train"])
def test_results_from_several_folders_are_not_averaged_for_sharing_a_name(field):
    first = result(0, 10.0)
    changes = {
        "model_id": {"model_id": "other"},
        "encoder": {"encoder": "whole"},
        "settings": {"settings": first.settings.model_copy(update={"epochs": 9})},
    }.get(field) or {"data": first.data.model_copy(update={field: "other"})}
    summaries = tables.summarise([first, result(1, 90.0, **changes)])
    assert sorted(each.values for each in summaries) == [[10], [90]]
    assert len({(each.model, each.dataset) for each in summaries}) == 2


def test_format_1_keeps_every_key(tmp_path):
    scores = shutil.copytree(STORED / "xlmr" / "out" / "scores", tmp_path / "scores")
    stored = json.loads((scores / "results.json").read_text())
    upgraded = [each.as_json() for each in results.in_order(results.read_all(scores).values())]
    assert [entry["test"] for entry in stored] == [{"uas": 84.6154, "las": 46.1538}, {"accuracy": 38.4615}]
    for old, new in zip(stored, upgraded, strict=True):
        assert {key: new[key] for key in old} == old | {
            "format": 5,
            "plan": old["plan"]
            | {"all_pieces": False, "made_up_names": 0, "agreement": 0}
            | {"frozen_layers": 0, "silver_batch_size": 0, "linear_teacher": False, "unlabelled_lines": 0},
        }
        assert Result.model_validate(new).as_json() == new


@pytest.mark.parametrize("evidence", ["the run beside", "a fine-tuned model", "none"])
def test_scores_from_the_broken_load_are_never_reused_or_averaged(evidence, tmp_path, capsys):
    out = shutil.copytree(STORED / "xlmr" / "out", tmp_path / "out")
    run, scores = out / "run", out / "scores"
    if evidence != "the run beside":
        run = run.rename(tmp_path / "elsewhere")
    if evidence != "a fine-tuned model":
        for folder in list(scores.glob("runs/*/*/*/*/model")):
            shutil.rmtree(folder)
    assert len(results.read(scores)) == (2 if evidence == "none" else 0)
    page = api.report([run, scores], tmp_path / "page.html").read_text()
    assert "2 fine-tuning run(s) are left out" in page
    assert "38.5" not in page

    afrilm("repair", run)
    old = json.loads((scores / "results.json").read_text())[1]
    [new] = api.evaluate(run / "model", STORED / "xlmr" / "trees", scores, task="pos", **QUICK)
    assert (new["model_id"], new["encoder"]) == (old["model_id"], "whole")
    assert "trees pos, seed 0" in capsys.readouterr().err
    assert len(list(scores.glob("invalid/*/*/*/seed-0/result.json"))) == 2
