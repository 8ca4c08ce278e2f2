"""Running the same command again is always the right thing to do."""

import json
import shutil
import signal
import subprocess
import sys
from itertools import pairwise

import psutil
import pytest
import torch
from helpers import (
    AFRILM,
    SCRIPT,
    afrilm,
    call,
    contents,
    finish,
    free_port,
    logged_steps,
    losses,
    on_two_ranks,
    pretrain_words,
    rows,
    started,
    two_ranks,
    under_deepspeed,
    wait_for,
    weights,
    write,
)
from safetensors.torch import load_file
from stock_training import stock_training
from stored_samples import STORED
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_engine import CURVE, ON_CPU, SMALL, fp16_file

from afrilm.core.errors import UserError
from afrilm.train import checkpoints
from afrilm.train.config import SHAPE
from afrilm.train.objective import MaskedLM
from afrilm.train.run_record import RunRecord

pytestmark = pytest.mark.skipif(
    torch.cuda.is_available(), reason="bit-identical only on a CPU; run with CUDA_VISIBLE_DEVICES="
)


def as_if_killed_after(run, step, copy):
    """A copy of a finished run that has lost its model and its later checkpoints, but not its later log rows."""
    shutil.copytree(
        run,
        copy,
        ignore=lambda _, names: [
            name for name in names if name == "model" or (name[:5] == "step-" and int(name[5:]) > step)
        ],
    )
    return copy


def steps_saved(run):
    return [int(path.name[5:]) for path in checkpoints.listed(run / "checkpoints")]


def untimed(run):
    return [row | {"seconds": 0} for row in rows(run, "step")]


@pytest.mark.parametrize(
    ("stage", "precision"),
    [("zero1", "bf16"), ("zero2", "fp32"), ("zero3", "bf16"), ("zero2_offload", "bf16"), (2, "fp16")],
)
@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_resuming_is_bit_identical(optimizer, stage, precision, data, tmp_path, fp16):
    options = {
        "optimizer": optimizer,
        "dropout": 0.1,
        "steps": 20,
        "save_every": 7,
        "log_every": 3,
        "eval_every": 5,
        "precision": precision,
        "deepspeed_config": stage,
    }
    if precision == "fp16":  # The scale moves all the time, and steps are skipped on both sides of the checkpoint.
        options |= SMALL | {
            "dropout": 0.1,
            "deepspeed_config": fp16_file(tmp_path, stage, initial_scale_power=20, loss_scale_window=2),
        }
    afrilm(*pretrain_words(data, tmp_path / "whole", **options))
    again = as_if_killed_after(tmp_path / "whole", 7, tmp_path / "again")
    afrilm(*pretrain_words(data, again, **options))
    assert weights(again) == weights(tmp_path / "whole")
    assert untimed(again) == untimed(tmp_path / "whole")
    board = EventAccumulator(str(again / "tensorboard"), purge_orphaned_data=False).Reload()
    assert [event.step for event in board.Scalars("loss")] == [3, 6, 9, 12, 15, 18, 20]


def test_resuming_on_other_ranks_and_stages(data, tokenizer, tmp_path):
    """Steps 1-4 on one rank, 5-8 on two under torchrun and ZeRO-3, 9-12 on one again."""

    def words(out, stage):
        return pretrain_words(data, out, save_every=4, deepspeed_config=stage, architecture="xlm-roberta", **CURVE)

    afrilm(*words(tmp_path / "one", "zero1"))
    two = as_if_killed_after(tmp_path / "one", 4, tmp_path / "two")
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc_per_node",
        2,
        "--master_addr",
        "127.0.0.1",
        "--master_port",
        free_port(),
    ]
    assert "Resuming from step 4" in call([*torchrun, SCRIPT, *words(two, "zero3")[1:]], env=ON_CPU).stderr
    last = as_if_killed_after(two, 8, tmp_path / "last")
    afrilm(*words(last, "zero2"))
    assert losses(last) == pytest.approx(
        stock_training(data, tokenizer, architecture="xlm-roberta", **CURVE)[0], abs=2e-5
    )
    for kind in "weights", "exp_avg", "exp_avg_sq":
        found = (
            load_file(run / "checkpoints" / "step-00000012" / f"{kind}.safetensors") for run in (last, tmp_path / "one")
        )
        torch.testing.assert_close(*found, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("stored", ["1/out/run", "2/run", "3/run", "4/run", "5/run"])
def test_a_run_of_each_format_goes_on_under_the_same_command(stored, tmp_path, capsys):
    run = as_if_killed_after(STORED / stored, 2, tmp_path / "run")
    shape = {"layers": 1, "hidden_size": 8, "heads": 1, "feed_forward": 8}
    afrilm(*pretrain_words(STORED / "1" / "out" / "data", run, steps=4, **shape))
    assert "Resuming from step 2" in capsys.readouterr().err
    assert losses(run) == pytest.approx(losses(STORED / stored), abs=1e-4)


def test_a_stored_run_from_a_model_goes_on(tmp_path, capsys):
    run, data = as_if_killed_after(STORED / "6" / "run", 2, tmp_path / "run"), STORED / "1" / "out" / "data"
    afrilm(*pretrain_words(data, run, config=None, from_model=STORED / "3" / "model", steps=4))
    assert "Resuming from step 2" in capsys.readouterr().err
    assert losses(run) == pytest.approx(losses(STORED / "6" / "run"), abs=1e-4)


@pytest.mark.parametrize(
    ("old", "meant"),
    [
        ({"learning_rate": None, "hidden_size": 512}, {"learning_rate": 1e-3, "embedding_boost": 0.25}),
        ({"learning_rate": None, "optimizer": "adamw"}, {"learning_rate": 3e-3, "embedding_boost": 1}),
        ({"decay": None, "first_mask_rate": None}, {"decay": 0.98, "first_mask_rate": 0.15, "dropout_after": 6}),
        ({"dropout": 0, "steps": None, "time": 90.0}, {"dropout": 0, "dropout_after": 0, "time": 90}),
        ({"from_model": "a/model", "learning_rate": None}, {"learning_rate": 1e-4, "layers": 1, "hidden_size": 8}),
    ],
)
def test_what_the_nulls_of_format_2_meant(old, meant, tmp_path):
    stored = json.loads((STORED / "2" / "run" / "run.json").read_text())
    stored["recipe"] |= old
    for name in SHAPE if "from_model" in old else ():
        del stored["recipe"][name]
    shutil.copytree(STORED / "2" / "run" / "base", tmp_path / "base")
    found = RunRecord.read(write(tmp_path / "run.json", json.dumps(stored))).recipe.model_dump()
    assert {name: found[name] for name in meant} == pytest.approx(meant)


def test_sigkill_during_a_save(data, tmp_path):
    calm, stormy = tmp_path / "calm", tmp_path / "stormy"

    def words(out):
        options = {"save_every": 3, "log_every": 2, "eval_every": 10, "batch_size": 4, "batches_per_step": 1}
        return pretrain_words(data, out, steps=20, deepspeed_config="zero2", **options)

    with two_ranks(words(stormy)) as (first, _):
        wait_for(lambda: any(stormy.glob("checkpoints/step-*")), first)
        wait_for(lambda: any(stormy.glob("checkpoints/.step-*.partial")), first, pause=0.0005)
        first.send_signal(signal.SIGKILL)
    assert "Resuming from step" in on_two_ranks(words(stormy))
    on_two_ranks(words(calm))
    assert (weights(stormy), untimed(stormy)) == (weights(calm), untimed(calm))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("exp_avg.safetensors", lambda content: content[:1000]),
        ("weights.safetensors", lambda content: content[:-1] + bytes([content[-1] ^ 1])),
        ("state.json", lambda content: content.replace(b'"step": 100', b'"step": 101')),
        ("state.json", lambda content: b""),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(name, damage, trained, data, tmp_path, capsys):
    run = as_if_killed_after(trained, 100, tmp_path / "run")
    file = run / "checkpoints" / "step-00000100" / name
    file.write_bytes(damage(file.read_bytes()))
    afrilm(*pretrain_words(data, run, steps=150, eval_every=50))
    messages = capsys.readouterr().err
    assert f"step-00000100 is damaged ({name}" in messages
    assert "Resuming from step 75" in messages  # Where the decay began.
    assert (weights(run), untimed(run)) == (weights(trained), untimed(trained))


def test_a_finished_run_says_so_and_a_changed_one_is_refused(trained, data, corpus, tmp_path, capsys):
    run = shutil.copytree(trained, tmp_path / "run")
    afrilm(*pretrain_words(data, run, steps=150, precision="bf16"))
    assert "finished" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"steps was 150, now 100; recipe learning_rate was 0\.003, now 0\.1"):
        afrilm(*pretrain_words(data, run, steps=100, learning_rate=0.1))
    afrilm("prepare", corpus, "--out", tmp_path / "other", "--tokenizer", data / "tokenizer", "--held_out", 0.3)
    with pytest.raises(UserError, match=r"data shards/amh\.eval\.offsets has changed"):
        afrilm(*pretrain_words(tmp_path / "other", run, steps=150))
    write(tmp_path / "other" / "shards" / "hau.train.tokens", b"cut short")
    with pytest.raises(UserError, match=r"hau\.train\.tokens: missing or changed"):
        afrilm(*pretrain_words(tmp_path / "other", tmp_path / "new"))
    assert contents(run) == contents(trained)


def test_any_checkpoint_can_be_exported(trained, tmp_path):
    afrilm("export", trained / "checkpoints" / "step-00000050", "--out", tmp_path / "early")
    afrilm("export", trained, "--out", tmp_path / "newest")
    assert contents(tmp_path / "newest") == contents(trained / "model")
    saved = load_file(trained / "checkpoints" / "step-00000050" / "weights.safetensors")
    torch.testing.assert_close(load_file(tmp_path / "early" / "model.safetensors"), saved, atol=0, rtol=0)
    with pytest.raises(UserError, match="is taken"):
        afrilm("export", trained, "--out", tmp_path / "early")


def test_a_timed_run_fits_its_schedule_across_a_stop(data, tmp_path):
    run = tmp_path / "run"
    words = pretrain_words(data, run, time="6s", save_interval="1s", keep_checkpoints=2)
    with started([*AFRILM, *words]) as process:
        wait_for(lambda: len(steps_saved(run)) >= 2, process)
        with pytest.raises(UserError, match="in use by another job"):
            process.send_signal(signal.SIGSTOP)
            afrilm(*words)
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGCONT)
        assert "SIGINT: step" in finish(process, 130)
    assert steps_saved(run)[-1] == logged_steps(run)
    afrilm(*words)
    log = rows(run)
    assert [row["step"] for row in log] == list(range(1, len(log) + 1))
    assert log[-2]["seconds"] <= 6 <= log[-1]["seconds"]
    after_warmup = [(before["seconds"], row["learning_rate"]) for before, row in pairwise(log) if before["seconds"] > 1]
    expected = [3e-3 * min(1, (6 - seconds) / 3) for seconds, _ in after_warmup]
    assert [rate for _, rate in after_warmup] == pytest.approx(expected, abs=1e-6)
    assert len(steps_saved(run)) == 3  # With the one from before the decay.


def test_sigterm_to_the_deepspeed_launcher_saves_and_stops_all_ranks(data, tmp_path):
    with started(
        under_deepspeed(2, pretrain_words(data, tmp_path / "run", steps=10**6)), ON_CPU, fresh=True
    ) as launcher:
        wait_for(lambda: logged_steps(tmp_path / "run") > 2, launcher)
        job = psutil.Process(launcher.pid).children(recursive=True)
        launcher.terminate()
        try:
            assert "SIGTERM: step" in finish(launcher, -signal.SIGTERM)  # Its output ends only when every rank has.
        finally:
            for process in job:
                if process.is_running():
                    process.kill()
    assert steps_saved(tmp_path / "run") == [logged_steps(tmp_path / "run")]


def test_slurms_warning_to_one_rank_stops_both(data, tmp_path):
    with two_ranks(pretrain_words(data, tmp_path / "run", steps=10**6)) as (first, second):
        wait_for(lambda: logged_steps(tmp_path / "run") > 2, first)
        second.send_signal(signal.SIGUSR1)
        assert all("SIGUSR1: step" in finish(rank, 128 + signal.SIGUSR1) for rank in (first, second))
    assert steps_saved(tmp_path / "run") == [logged_steps(tmp_path / "run")]


def test_a_rank_that_stops_answering_ends_the_job(data, tmp_path):
    with two_ranks(pretrain_words(data, tmp_path / "run", steps=10**6, timeout="10s")) as (first, second):
        wait_for(lambda: logged_steps(tmp_path / "run") > 2, first)
        second.send_signal(signal.SIGSTOP)
        assert "error: rank 0 lost touch with another rank" in finish(first, 1)


def test_nodes_must_hold_the_same_data_and_share_the_run(data, corpus, tmp_path):
    afrilm("prepare", corpus / "hau.txt", "--out", tmp_path / "other")
    with two_ranks(
        pretrain_words(data, tmp_path / "run"), pretrain_words(tmp_path / "other", tmp_path / "run")
    ) as ranks:
        assert all("rank 1 holds other data" in finish(rank, 1) for rank in ranks)
    (tmp_path / "disk").mkdir()
    with two_ranks(pretrain_words(data, "run"), folders=(tmp_path, tmp_path / "disk")) as ranks:
        assert all("must be on a file system that all nodes share" in finish(rank, 1) for rank in ranks)


def test_a_full_disk(trained, data, tmp_path):
    """A real one: a small tmpfs, in a mount namespace of this test's own."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    run, disk = as_if_killed_after(trained, 50, tmp_path / "run"), tmp_path / "disk"
    size = sum(map(len, contents(run).values())) + 600_000  # Room for the logs and for a part of one more checkpoint.
    disk.mkdir()
    script = f'mount -t tmpfs -o size={size} none {disk} && mv {run} {disk} && "$@"; '
    script += f"status=$?; mv {disk}/run {run}; exit $status"
    command = [*AFRILM, *pretrain_words(data, disk / "run", steps=150, save_every=50, eval_every=50)]
    errors = call(["unshare", "-rm", "sh", "-c", script, "sh", *command], expect=1).stderr
    assert "the disk is full" in errors.splitlines()[-1]
    assert "Traceback" not in errors
    assert [path.name for path in (run / "checkpoints").glob("*step*")] == ["step-00000050"]
    afrilm(*pretrain_words(data, run, steps=150, eval_every=50))
    assert (weights(run), untimed(run)) == (weights(trained), untimed(trained))


def spoil_after(monkeypatch, passes, spoil):
    """Injects a fault into every training pass after the first few."""
    real, count = MaskedLM.forward, iter(range(10**6))
    monkeypatch.setattr(
        MaskedLM,
        "forward",
        lambda model, batch: (
            spoil(real(model, batch)) if model.training and next(count) > passes else real(model, batch)
        ),
    )


@pytest.mark.parametrize(("stage", "precision"), [("zero1", "fp32"), ("zero2", "bf16")])
def test_a_nan_loss_ends_the_run_and_spares_the_last_good_checkpoint(stage, precision, data, tmp_path, monkeypatch):
    spoil_after(monkeypatch, 12, lambda loss: loss * torch.nan)
    with pytest.raises(UserError, match=r"diverged \(the loss is nan\).*last good checkpoint is .*step-00000010"):
        afrilm(*pretrain_words(data, tmp_path / "run", save_every=5, deepspeed_config=stage, precision=precision))
    assert steps_saved(tmp_path / "run") == [5, 10]
    assert checkpoints.find_damage(tmp_path / "run" / "checkpoints" / "step-00000010") is None
    assert "NaN" not in json.dumps(rows(tmp_path / "run"))


def test_a_rate_that_is_far_too_high_diverges_and_a_lower_one_can_follow(data, tmp_path):
    with pytest.raises(UserError, match=r"diverged.*lower --learning_rate"):
        afrilm(*pretrain_words(data, tmp_path / "run", learning_rate=1000))
    afrilm(*pretrain_words(data, tmp_path / "run", steps=2))
    assert [row["step"] for row in rows(tmp_path / "run")] == [1, 2]


def test_lack_of_memory_says_what_to_change(data, tmp_path, monkeypatch):
    spoil_after(monkeypatch, 6, lambda loss: torch.empty(2**55))
    with pytest.raises(UserError, match=r"out of memory.*--micro_batch_tokens"):
        afrilm(*pretrain_words(data, tmp_path / "run", save_every=5))
    assert steps_saved(tmp_path / "run") == [5]
