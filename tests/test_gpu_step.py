"""The step that a GPU takes. Each test runs on a GPU if there is one, and on a CPU with the GPU's branches forced."""

import json
import signal
from itertools import count
from types import SimpleNamespace

import pytest
import torch
from helpers import ROOT, afrilm, losses, on_two_ranks, pretrain_words, rows, weights, write
from step_counts import count_steps
from stock_training import stock_training
from test_encoder import ARCHITECTURES, model_and_batch

from afrilm.core import hardware, self_check
from afrilm.core.banded_attention import BandedAttention
from afrilm.core.errors import Stopped, UserError
from afrilm.core.fused import adamw, attention
from afrilm.core.fused.operators import FusedOperators
from afrilm.core.operators import Operators
from afrilm.train import muon, trainer
from afrilm.train.execution import find_fault

CURVE = {"steps": 8, "dropout": 0, "batch_size": 5, "batches_per_step": 3, "clip": 0.5}
NARROW = {"hidden_size": 16, "heads": 2, "feed_forward": 32, "first_embeddings": "random"}


def fp16_file(tmp_path, stage=1):
    """With a loss scale that does not overflow at the start."""
    config = {"zero_optimization": {"stage": stage}, "fp16": {"enabled": "auto", "initial_scale_power": 10}}
    return write(tmp_path / "fp16.json", json.dumps(config))


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("modernbert", {"micro_batch_tokens": 128}),
        ("xlm-roberta", {"deepspeed_config": "zero2", "optimizer": "adamw"}),
        ("bert", {"deepspeed_config": "zero2_offload", "micro_batch_tokens": 128}),
        ("modernbert", {"deepspeed_config": "zero3", "micro_batch_tokens": 128}),
        ("xlm-roberta", {"gradient_checkpointing": True}),
    ],
)
def test_it_follows_the_stock_loss_curve(architecture, options, gpu, data, tokenizer, tmp_path, capsys):
    afrilm(*pretrain_words(data, tmp_path, architecture=architecture, **CURVE, **options))
    assert "not match" not in capsys.readouterr().err
    recipe = {name: value for name, value in options.items() if name == "optimizer"}
    curve, model = stock_training(data, tokenizer, architecture=architecture, **CURVE, **recipe)
    assert losses(tmp_path) == pytest.approx(curve, abs=1e-4)
    exported = type(model).from_pretrained(tmp_path / "model")
    inputs = tokenizer("Leo asubuhi Amina alisoma <mask> kipya.", return_tensors="pt")
    torch.testing.assert_close(exported(**inputs).logits, model(**inputs).logits, atol=2e-3, rtol=0)


def test_two_ranks_follow_it_too_and_leave_no_thread_behind(data, tokenizer, tmp_path):
    words = pretrain_words(data, tmp_path, micro_batch_tokens=96, **CURVE)
    printed = on_two_ranks(words, ROOT / "tests" / "gpu_branches.py", fresh=True)
    assert losses(tmp_path) == pytest.approx(stock_training(data, tokenizer, **CURVE)[0], abs=2e-5)
    # One of gloo's that is still there when Python ends aborts the process, now and then.
    assert printed.count("Threads at exit:") == 2
    assert "gloo" not in printed


def test_a_resumed_run_is_the_same_run(gpu, data, tmp_path, monkeypatch):
    options = NARROW | {"steps": 6, "dropout": 0.1, "precision": "bf16", "micro_batch_tokens": 128, "save_every": 3}
    afrilm(*pretrain_words(data, tmp_path / "whole", **options))
    save = trainer.Trainer._save

    def save_and_stop(self, before_decay):
        save(self, before_decay)
        raise Stopped("stopped", 15)

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(trainer.Trainer, "_save", save_and_stop)
        afrilm(*pretrain_words(data, tmp_path / "resumed", **options))
    afrilm(*pretrain_words(data, tmp_path / "resumed", **options))
    assert losses(tmp_path / "resumed") == pytest.approx(losses(tmp_path / "whole"), abs=1e-3)
    if gpu == "cpu":  # A GPU's kernels add in no fixed order.
        assert weights(tmp_path / "resumed") == weights(tmp_path / "whole")


@pytest.mark.parametrize(("preset", "precision"), [("laptop", "bf16"), ("afriberta-large", "fp16")])
def test_a_step_launches_few_operators_and_never_waits(preset, precision, gpu, fp16, data, tmp_path, monkeypatch):
    steps = count_steps(monkeypatch, gpu, trainer.Trainer, "_launch_step")
    options = NARROW | {"config": preset, "steps": 6, "batch_size": 1, "layers": 2, "precision": precision}
    afrilm(*pretrain_words(data, tmp_path / "run", deepspeed_config=fp16_file(tmp_path), eval_tokens=1, **options))
    assert rows(tmp_path / "run")[-1]["skipped_steps"] == 0
    assert len(steps) >= 2
    assert all(5 < step.operators <= 15 and step.synchronisations == 0 for step in steps), steps


def test_results_are_read_late_and_events_keep_their_steps(gpu, data, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_MAX_QUEUED_STEP_SECONDS", 1e9)
    queue_lengths, read_step = [], trainer.Trainer._read_step

    def record_queue_length(self, *arguments):
        queue_lengths.append(len(self._pending))
        read_step(self, *arguments)

    monkeypatch.setattr(trainer.Trainer, "_read_step", record_queue_length)
    options = NARROW | {"steps": 20, "layers": 1, "eval_every": 9, "save_every": 8, "keep_checkpoints": 9}
    afrilm(*pretrain_words(data, tmp_path / "late", **options))
    assert max(queue_lengths) == 4
    monkeypatch.setattr(trainer, "_MAX_PENDING_STEPS", 0)
    afrilm(*pretrain_words(data, tmp_path / "prompt", **options))
    assert losses(tmp_path / "late") == pytest.approx(losses(tmp_path / "prompt"), abs=1e-5)
    assert [row["step"] for row in rows(tmp_path / "late", "eval")] == [0, 9, 18, 20]
    assert sorted(int(path.name[5:]) for path in (tmp_path / "late").glob("checkpoints/step-*")) == [8, 10, 16, 20]


def test_a_signal_saves_every_queued_step(gpu, data, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_MAX_QUEUED_STEP_SECONDS", 1e9)
    options, launch_step = NARROW | {"steps": 30, "layers": 1, "decay": 0.1}, trainer.Trainer._launch_step
    afrilm(*pretrain_words(data, tmp_path / "whole", **options))

    def launch_with_signal(self, start, *arguments, **keywords):
        if start.step == 6:
            signal.raise_signal(signal.SIGUSR1)
        launch_step(self, start, *arguments, **keywords)

    with monkeypatch.context() as patch, pytest.raises(Stopped, match="step 10 is saved"):
        patch.setattr(trainer.Trainer, "_launch_step", launch_with_signal)
        afrilm(*pretrain_words(data, tmp_path / "resumed", **options))
    afrilm(*pretrain_words(data, tmp_path / "resumed", **options))
    assert losses(tmp_path / "resumed") == pytest.approx(losses(tmp_path / "whole"), abs=1e-5)


def test_a_timed_run_follows_its_schedule_with_steps_queued(gpu, data, tmp_path, monkeypatch):
    ticks = count(0, 0.25)  # Each step reads the clock once.
    monkeypatch.setattr(trainer, "time", SimpleNamespace(perf_counter=lambda: next(ticks)))
    afrilm(*pretrain_words(data, tmp_path, time="10s", layers=1, **NARROW))
    log = rows(tmp_path)
    assert log[-2]["seconds"] < 10 <= log[-1]["seconds"]
    assert 0 < log[-1]["learning_rate"] < 0.1 * max(row["learning_rate"] for row in log)


def test_divergence_is_reported_at_its_own_step(gpu, data, tmp_path, monkeypatch):
    messages = []
    for pending_steps in 3, 0:
        monkeypatch.setattr(trainer, "_MAX_PENDING_STEPS", pending_steps)
        options = NARROW | {"steps": 200, "layers": 1, "learning_rate": 1000, "optimizer": "adamw"}
        with pytest.raises(UserError, match="diverged") as caught:
            afrilm(*pretrain_words(data, tmp_path / str(pending_steps), **options))
        messages.append(str(caught.value).partition(":")[0])
    assert messages[0] == messages[1] != "step 200"


def test_the_record_has_the_softmax_that_ran(gpu, data, tmp_path):
    afrilm(*pretrain_words(data, tmp_path, steps=1, sampled_softmax=100, **NARROW))
    assert json.loads((tmp_path / "model" / "afrilm.json").read_text())["recipe"]["sampled_softmax"] == 0


def test_fp16_skips_an_overflow_and_keeps_muon_in_16_bits(gpu, fp16, data, tokenizer, tmp_path, monkeypatch):
    types, orthogonalise = set(), muon.orthogonalise

    def watched(*arguments):
        types.add((result := orthogonalise(*arguments)).dtype)
        return result

    monkeypatch.setattr(muon, "orthogonalise", watched)
    options = NARROW | CURVE | {"layers": 1, "learning_rate": 0.02}
    afrilm(*pretrain_words(data, tmp_path / "run", precision="fp16", deepspeed_config=fp16_file(tmp_path), **options))
    assert losses(tmp_path / "run") == pytest.approx(stock_training(data, tokenizer, **options)[0], abs=0.02)
    assert types == {torch.float16}

    high = write(tmp_path / "high.json", '{"fp16": {"enabled": true, "initial_scale_power": 22, "hysteresis": 1}}')
    afrilm(*pretrain_words(data, tmp_path / "high", precision="fp16", deepspeed_config=high, **options | {"steps": 12}))
    log = rows(tmp_path / "high")
    assert (log[0]["skipped_steps"], log[0]["loss_scale"]) == (1, 2**21)
    assert log[-1]["skipped_steps"] < 11


@pytest.mark.parametrize(("architecture", "optimizer"), [("xlm-roberta", "adamw"), ("modernbert", "muon")])
def test_the_triton_kernels_follow_it_too(architecture, optimizer, triton, data, tokenizer, tmp_path, capsys):
    options = CURVE | NARROW | {"architecture": architecture, "optimizer": optimizer, "steps": 3, "batch_size": 1}
    options |= {"layers": 1, "heads": 1} if triton == "cpu" else {}
    afrilm(*pretrain_words(data, tmp_path, eval_tokens=1, micro_batch_tokens=64, **options))
    assert "not match" not in capsys.readouterr().err
    assert losses(tmp_path) == pytest.approx(stock_training(data, tokenizer, **options)[0], abs=1e-4)


def leaking(attend):
    """Each sequence sees its neighbours."""

    def call(self, *arguments):
        return attend(BandedAttention(torch.ones_like(self.sequence_ends), self.max_length), *arguments)

    return call


def with_wrong_gradient(attend):
    def call(self, query, key, value, *rest):
        return attend(self, query, key, 1.2 * value - 0.2 * value.detach(), *rest)

    return call


def failing(attend):
    def call(*arguments):
        raise RuntimeError("no kernel image is available for execution on the device")

    return call


@pytest.mark.parametrize(
    ("spoil", "architecture", "precision", "said"),
    [
        (leaking, "modernbert", "fp32", "% off"),
        (with_wrong_gradient, "xlm-roberta", "bf16", "the gradient of"),
        (failing, "bert", "fp32", "a kernel failed: no kernel image"),
    ],
)
def test_a_wrong_kernel_is_caught_at_the_start(
    spoil, architecture, precision, said, gpu, data, tokenizer, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(self_check, "supports_triton", lambda device: False)
    monkeypatch.setattr(BandedAttention, "__call__", spoil(BandedAttention.__call__))
    options = {"architecture": architecture, "precision": precision, "gradient_checkpointing": spoil is failing}
    afrilm(*pretrain_words(data, tmp_path, **options, **CURVE))
    message = " ".join(capsys.readouterr().err.split())
    assert said in message
    assert "taking the plain, padded path" in message
    expected = stock_training(data, tokenizer, architecture=architecture, **CURVE)[0]
    assert losses(tmp_path) == pytest.approx(expected, abs=1e-4 if precision == "fp32" else 0.05)


def use_another_mask_for_query_gradients(monkeypatch):
    launch = attention._launch

    def launch_with_another_seed(kernel, *tensors, **options):
        launch(kernel, *tensors[:-1], tensors[-1] + (kernel is attention._query_gradient_kernel), **options)

    monkeypatch.setattr(attention, "_launch", launch_with_another_seed)


def skip_adamw_clipping(monkeypatch):
    apply = adamw.apply_adamw
    monkeypatch.setattr(
        adamw, "apply_adamw", lambda group, divisor, overflow: apply(group, divisor / divisor, overflow)
    )


@pytest.mark.parametrize(
    ("spoil", "expected"), [(use_another_mask_for_query_gradients, "the gradient of"), (skip_adamw_clipping, "AdamW")]
)
def test_a_wrong_triton_kernel_leads_to_torchs(spoil, expected, triton, tokenizer, monkeypatch, capsys):
    spoil(monkeypatch)
    base_model = model_and_batch("bert", tokenizer)[0].base_model.to(triton)
    del base_model.encoder.layer[1:]
    assert self_check.choose_encoder_operators(base_model, torch.float32) is Operators
    assert expected in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_fine_tuning_has_the_check_too(architecture, gpu, tokenizer, monkeypatch):
    base_model = model_and_batch(architecture, tokenizer)[0].base_model.to(gpu)
    monkeypatch.setattr(self_check, "_checked_operators", {})
    expected = FusedOperators if gpu == "cuda" else Operators
    assert self_check.choose_encoder_operators(base_model, torch.bfloat16) is expected
    monkeypatch.setattr(self_check, "supports_triton", lambda device: False)
    monkeypatch.setattr(BandedAttention, "__call__", leaking(BandedAttention.__call__))
    assert self_check.choose_encoder_operators(base_model, torch.float32) is None


@pytest.mark.gpu
@pytest.mark.parametrize("kernels", ["triton", "triton before Ampere", "torch"])
@pytest.mark.parametrize("precision", ["fp16", "bf16", "fp32"])
@pytest.mark.parametrize("architecture", ["xlm-roberta", "modernbert"])
def test_each_set_of_kernels_passes_the_check(architecture, precision, kernels, tokenizer, monkeypatch):
    if precision not in hardware.precisions():
        pytest.skip("not on this GPU")
    if kernels == "triton before Ampere":
        monkeypatch.setattr(attention, "_has_tensor_cores", lambda device: False)
    model = model_and_batch(architecture, tokenizer, dropout=0.1)[0].cuda()
    assert find_fault(model, precision, 64, Operators if kernels == "torch" else FusedOperators) is None
