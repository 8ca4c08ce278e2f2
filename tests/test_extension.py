"""A run that is given more steps or time goes on from before its decay, and loses nothing until it is done."""

import json
import shutil
from pathlib import Path

import pytest
from evaluating import results
from helpers import AFRILM, afrilm, contents, kill_tree, pretrain_words, rows, started, wait_for, weights
from stored_samples import STORED
from test_resume import pytestmark, steps_saved, untimed  # noqa: F401

from afrilm.core import models
from afrilm.core.errors import UserError
from afrilm.train.trainer import Trainer

# With no warm-up and a constant masking rate, a run's first half does not depend on its length.
FLAT = {"warmup": 0, "mask_rate": 0.15, "keep_checkpoints": 1, "eval_every": 10}


class Killed(BaseException):
    pass


@pytest.fixture(scope="session")
def lengths(once, data):
    def build(folder):
        for steps in 20, 40:
            afrilm(*pretrain_words(data, folder / str(steps), steps=steps, **FLAT))

    return once("lengths", build)


def kill_at_step(monkeypatch, step):
    real = Trainer._launch_step

    def step_or_die(trainer, *arguments, **options):
        if trainer.state.step == step:
            monkeypatch.undo()
            raise Killed
        return real(trainer, *arguments, **options)

    monkeypatch.setattr(Trainer, "_launch_step", step_or_die)


@pytest.mark.parametrize("killed_at", [None, 7, 17])
def test_a_doubled_run_is_the_run_that_had_the_steps_from_the_start(killed_at, lengths, data, tmp_path, monkeypatch):
    """Whether it had finished, was before its decay, or was in it."""
    run = tmp_path / "run"
    if killed_at:
        kill_at_step(monkeypatch, killed_at)
        with pytest.raises(Killed):
            afrilm(*pretrain_words(data, run, steps=20, save_every=5, **FLAT))
    else:
        assert steps_saved(shutil.copytree(lengths / "20", run)) == [10, 20]
    afrilm(*pretrain_words(data, run, steps=40, **FLAT))
    assert (weights(run), untimed(run)) == (weights(lengths / "40"), untimed(lengths / "40"))
    assert json.loads((run / "model" / "afrilm.json").read_text())["extended_at"] == [5 if killed_at == 7 else 10]
    assert (steps_saved(run), (run / "earlier").exists()) == ([20, 40], not killed_at)
    if not killed_at:
        assert contents(run / "earlier" / "1" / "model") == contents(lengths / "20" / "model")
        assert rows(run / "earlier" / "1") == rows(lengths / "20")
    with pytest.raises(UserError, match="steps was 40, now 20"):
        afrilm(*pretrain_words(data, run, steps=20, **FLAT))


def test_sigkill_leaves_the_earlier_model_and_the_same_command_goes_on(lengths, data, tmp_path):
    run = shutil.copytree(lengths / "20", tmp_path / "run")
    words = pretrain_words(data, run, steps=40, save_every=1, **FLAT)
    with started([*AFRILM, *words]) as process:
        wait_for(lambda: any(20 < step < 36 for step in steps_saved(run)), process)
        kill_tree(process)
    assert contents(run / "model") == contents(lengths / "20" / "model")
    afrilm(*words)
    assert (weights(run), untimed(run)) == (weights(lengths / "40"), untimed(lengths / "40"))


def test_a_timed_run_is_extended_twice(data, tmp_path):
    for seconds in 1, 2, 3:
        afrilm(*pretrain_words(data, tmp_path / "run", time=f"{seconds}s"))
    log = rows(tmp_path / "run")
    assert [row["step"] for row in log] == list(range(1, len(log) + 1))
    assert log[-2]["seconds"] <= 3 <= log[-1]["seconds"]
    assert {row["learning_rate"] for row in log if 0.3 < row["seconds"] < 1.5} == {3e-3}
    assert sorted(path.name for path in (tmp_path / "run" / "earlier").iterdir()) == ["1", "2"]


def test_a_run_with_no_checkpoint_from_before_its_decay_goes_on_from_its_last(tmp_path, capsys):
    run = shutil.copytree(STORED / "4" / "run", tmp_path / "run")
    shape = {"layers": 1, "hidden_size": 8, "heads": 1, "feed_forward": 8}
    afrilm(*pretrain_words(STORED / "1" / "out" / "data", run, steps=8, **shape))
    assert "goes up again" in capsys.readouterr().err
    assert [row["step"] for row in rows(run)] == list(range(1, 9))


def test_run_keeps_each_model_with_its_own_scores_wherever_it_is_killed(whole, whole_words, tmp_path, monkeypatch):
    """It is killed before each rename that `Path` makes, one after another, from the training to the last move."""
    out = shutil.copytree(whole, tmp_path / "whole")
    words, before = [*whole_words, "--out", out, "--steps", 80], results(whole / "scores")
    real, seen = Path.rename, set()

    def rename_or_die(path, target):
        if "checkpoints" not in path.parts and ".afrilm" not in path.parts and path not in seen:
            seen.add(path)
            raise Killed
        return real(path, target)

    monkeypatch.setattr(Path, "rename", rename_or_die)
    for _ in range(20):
        try:
            afrilm(*words)
            break
        except Killed:
            if (out / "run" / "model").exists():
                assert {each["model_id"] for each in results(out / "scores")} == {
                    models.identity(out / "run" / "model")
                }
    assert len(seen) == 7  # Two models, two seeds of each, and the folder that they were staged in.
    after = results(out / "scores")
    assert [(each["model"], each["seed"]) for each in after] == [("whole", 0), ("whole", 1)]
    assert {each["model_id"] for each in after} == {models.identity(out / "run" / "model")} != {before[0]["model_id"]}
    assert results(out / "run" / "earlier" / "1" / "scores") == before
    assert weights(out / "run" / "earlier" / "1") == weights(whole / "run")
    assert not (out / "run" / "extension").exists()
