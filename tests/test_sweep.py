"""Grids of settings."""

import json
import shutil

import pytest
from helpers import contents, write
from stored_samples import STORED
from transformers import AutoModelForMaskedLM

import afrilm as api
from afrilm.app.sweep import runner
from afrilm.app.sweep.grid import read_grid
from afrilm.core import gpu_pool
from afrilm.core.layout.folders import SweepFolder
from afrilm.eval import results

SPEC = """
config: tiny
steps: 3
vocab_size: 400
parameters: 30000
seeds: 2
epochs: 1
eval_tokens: 99
grid:
  layers: [1, 3]
  min_words: [6, 9]
"""


@pytest.mark.parametrize(
    ("spec", "millions"),
    [
        ("depth", [74.5] * 4),
        ("heads", [size for size in (60.1, 74.3, 88.5, 102.6) for _ in range(3)]),
        ("vocabulary", [76.9, 88.5, 99.9, 111.5, 123.1]),
    ],
)
def test_the_shipped_grids_have_the_thesiss_sizes(spec, millions, tmp_path):
    rows = api.sweep(spec, tmp_path / "out", dry_run=True)
    assert [row["parameters"] / 1e6 for row in rows] == pytest.approx(millions, abs=0.4 if spec == "depth" else 0.1)
    assert not (tmp_path / "out").exists()


def test_a_flag_beats_the_spec(data, tmp_path):
    narrow = read_grid("cpu", {"hidden_size": "16"}, SweepFolder(tmp_path))
    assert {cell.config.recipe.hidden_size for cell in narrow.cells} == {16}
    spec = write(tmp_path / "spec.yaml", SPEC)
    cell = read_grid(str(spec), {"tokenizer": data / "tokenizer", "time": "1m"}, SweepFolder(tmp_path)).cells[0]
    assert (cell.config.preparation.vocab_size, cell.config.recipe.steps) == (None, None)
    assert cell.parameters == pytest.approx(30_000, rel=0.1)


@pytest.fixture(scope="session")
def inputs(corpus, benchmarks):
    return {"corpus": corpus, "benchmarks": benchmarks / "names"}


@pytest.fixture(scope="session")
def swept(once, inputs):
    """Cells 1 and 4 as a task of a Slurm array, then 2 and 3 side by side, as on two GPUs."""

    def build(folder):
        spec, out = write(folder / "spec.yaml", SPEC), folder / "out"
        with pytest.MonkeyPatch.context() as patch:
            for key, value in {"ID": "1", "MIN": "1", "MAX": "3", "COUNT": "3"}.items():
                patch.setenv(f"SLURM_ARRAY_TASK_{key}", value)
            assert [bool(row["dev"]) for row in api.sweep(spec, out, **inputs)] == [True, False, False, True]
            done = contents(out / "cells")
            patch.setattr(gpu_pool, "workers_for", lambda jobs, *_: jobs)
            api.sweep(spec, out, part="1/1", **inputs)
        assert done.items() < contents(out / "cells").items()

    return once("swept", build)


@pytest.fixture
def out(swept, tmp_path):
    return shutil.copytree(swept / "out", tmp_path / "out")


def test_cells_share_data_and_leave_test_alone(out):
    rows = json.loads((out / "sweep.json").read_text())["cells"]
    assert [(out / "cells" / row["cell"] / "log.txt").exists() for row in rows] == [False, True, True, False]
    assert len(list((out / "prepared").iterdir())) == 2
    assert [row["point"] for row in rows] == [{"layers": a, "min_words": b} for a in (1, 3) for b in (6, 9)]
    for row in rows:
        cell = out / "cells" / row["cell"]
        assert AutoModelForMaskedLM.from_pretrained(cell / "run" / "model").num_parameters() == row["parameters"]
        assert row["parameters"] == pytest.approx(30_000, rel=0.1)
        scored = json.loads((cell / "scores" / "results.json").read_text())
        assert row["dev"] == {"names ner": [each["dev"]["f1"] for each in scored]}
        assert row["mean"] == pytest.approx(sum(row["dev"]["names ner"]) / 2)
        assert [each["test"] for each in scored] == [None, None]
    assert not list(out.rglob("predictions*"))
    page = api.report(out).read_text()
    assert "dev score" in page
    assert all(row["cell"] in page for row in rows)


@pytest.mark.parametrize(
    ("flags", "message"), [({"hidden_size": 16}, r"hidden_size was \d+, now 16"), ({"held_out": 0.3}, "held_out was")]
)
def test_other_settings_are_refused_and_change_nothing(flags, message, swept, out, inputs):
    with pytest.raises(api.UserError, match=message):
        api.sweep(swept / "spec.yaml", out, **inputs, **flags)
    assert contents(out) == contents(swept / "out")


def test_reordered_axes_keep_their_cells_and_each_is_read_once(swept, out, inputs, tmp_path, monkeypatch):
    spec = write(tmp_path / "spec.yaml", SPEC.replace("  layers: [1, 3]\n", "") + "  layers: [3, 1]\n")
    calls = []
    for module, name in (runner, "find_jobs"), (results, "read"):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, name=name, real=real: calls.append(name) or real(*given))
    rows = api.sweep(spec, out, **inputs)
    assert calls == ["find_jobs"] + ["read"] * 4
    assert contents(out / "cells") == contents(swept / "out" / "cells")
    before = json.loads((swept / "out" / "sweep.json").read_text())["cells"]
    assert rows == [before[index] for index in (2, 0, 3, 1)]


def test_a_half_scored_cell_has_no_mean(swept, out, inputs):
    rows = api.sweep(swept / "spec.yaml", out, part="2/4", seeds=3, **inputs)
    assert [len(row["dev"]["names ner"]) for row in rows] == [2, 3, 2, 2]
    assert [row["mean"] is not None for row in rows] == [False, True, False, False]
    assert [line.endswith("|  |") for line in (out / "sweep.md").read_text().splitlines()[2:]] == [1, 0, 1, 1]


def test_a_stored_sweep_goes_on_with_its_data(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "xlmr", tmp_path / "xlmr"))
    spec = write(tmp_path / "spec.yaml", (STORED / "xlmr" / "sweep.yaml").read_text().replace("[0.3]", "[0.3, 0.2]"))
    old, new = api.sweep(spec, "sweep", corpus=STORED / "1" / "corpus")
    assert [old] == json.loads((STORED / "xlmr" / "sweep" / "sweep.json").read_text())["cells"]
    assert new["mean"] is not None
    assert len(list((tmp_path / "xlmr" / "sweep" / "prepared").iterdir())) == 1


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("steps: 3", {}, "add a line `grid:`"),
        ("grid:\n  layers: 3", {}, "spec.yaml:2: layers needs a list"),
        ("grid:\n  layers: [2, 2]", {}, "different values"),
        ("grid:\n  layer: [2]", {}, "spec.yaml:2: layer 2: no such setting; did you mean layers"),
        ("grid:\n  heads: [2]\n  layers: [2, 0]", {}, "spec.yaml:3: layers 0"),
        ("layers: 2\ngrid:\n  layers: [2]", {}, "set twice"),
        ("grid:\n  layers: [2]", {"layers": 3}, "an axis"),
        ("grid:\n  steps: [2]", {"time": "1m"}, "--time contradicts .*an axis"),
        ("grid:\n  layers: [2]", {"dev_only": "false"}, "on dev only"),
        ("grid:\n  layers: [2]", {"name": "mine"}, "--name mine"),
        ("grid:\n  layers: [[2]]", {}, "nested too deeply"),
        ("grid:\n  1: [2]", {}, "no such setting"),
        ("parameters: 5\nvocab_size: 400\ngrid:\n  layers: [2]", {}, "no width"),
        ("grid:\n  layers: [2]", {"part": "0/2"}, "K from 1 to N"),
        ("grid:\n  layers: [2]", {}, "--corpus"),
    ],
)
def test_a_bad_spec_is_named_before_any_work(text, flags, message, tmp_path):
    with pytest.raises(api.UserError, match=message):
        api.sweep(write(tmp_path / "spec.yaml", text), tmp_path / "out", **flags)
    assert not (tmp_path / "out").exists()
