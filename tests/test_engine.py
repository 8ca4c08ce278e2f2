"""Real DeepSpeed ranks."""

import json
import sys

import numpy as np
import psutil
import pytest
import torch
from helpers import (
    AFRILM,
    ROOT,
    afrilm,
    call,
    logged_steps,
    losses,
    on_two_ranks,
    pretrain_words,
    rows,
    started,
    under_deepspeed,
    wait_for,
    write,
)
from safetensors.torch import load_file
from stock_training import stock_training
from test_encoder import padded
from transformers import AutoConfig, AutoModelForMaskedLM

from afrilm.core.errors import UserError
from afrilm.core.shards import PreparedData
from afrilm.train import checkpoints
from afrilm.train.dataloader import DataLoader
from afrilm.train.objective import MaskedLM
from afrilm.train.resolve import resolve

CURVE = {"steps": 12, "dropout": 0, "batch_size": 5, "batches_per_step": 3, "clip": 0.5}
ADAMW = {"optimizer": "adamw", "first_embeddings": "random", "mask_rate": 0.15}
ON_CPU = {"CUDA_VISIBLE_DEVICES": ""}

STOCK_LOGITS = """
import json, sys
sys.modules["afrilm"] = None  # Importing it now fails.
import transformers
sentence, found = sys.argv[1], []
for folder in sys.argv[2:]:
    fill = transformers.pipeline("fill-mask", model=folder, device="cpu")
    inputs = fill.tokenizer(sentence, return_tensors="pt")
    found.append([inputs.input_ids[0].tolist(), fill.model(**inputs).logits[0].tolist(), fill(sentence)[0]["token"]])
print(json.dumps(found))
"""


LAYOUTS = [
    (1, "zero1", 4096, "modernbert", {}),
    (1, "zero2", 100, "xlm-roberta", {}),
    (1, "zero3", 200, "bert", {}),
    (2, "zero1", 60, "xlm-roberta", {}),
    (2, "zero2", 4096, "modernbert", {}),
    (2, "zero3", 1, "xlm-roberta", {"gradient_checkpointing": True}),  # 15 sequences: one rank has an idle pass.
    (2, "zero3", 90, "modernbert", {}),
    (2, "zero2_offload", 120, "bert", {}),
    (2, "zero2", 150, "xlm-roberta", ADAMW),
]


@pytest.fixture
def launched(once, data):
    def launch(ranks, stage, tokens, architecture, more):
        file = ROOT / "ds_configs" / f"{stage}.json"
        options = CURVE | more | {"deepspeed_config": file, "micro_batch_tokens": tokens, "architecture": architecture}

        def train(out):
            words = pretrain_words(data, out, **options)
            if ranks == 1 and not torch.cuda.is_available():
                afrilm(*words)
            elif ranks == 1 or stage == "zero1":
                call(under_deepspeed(ranks, words), env=ON_CPU)
            else:
                on_two_ranks(words)

        return once(f"{ranks}-{stage}-{architecture}", train)

    return launch


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: "-".join(map(str, layout[:4])))
def test_every_layout_follows_the_stock_loss_curve(layout, launched, data, tokenizer):
    run = launched(*layout)
    curve, model = stock_training(data, tokenizer, architecture=layout[3], **CURVE, **layout[4])
    assert losses(run) == pytest.approx(curve, abs=2e-5)

    exported = AutoModelForMaskedLM.from_pretrained(run / "model")
    inputs = tokenizer("Leo asubuhi Amina alisoma <mask> kipya.", return_tensors="pt")
    torch.testing.assert_close(exported(**inputs).logits, model(**inputs).logits, atol=1e-3, rtol=0)
    # The trainer's own last held-out score came from its partitioned weights.
    held_out = DataLoader(PreparedData.open(data), tokenizer, resolve("tiny", {}, 1)[0], 0, 1, 10**6).held_out(200)[
        "yor"
    ]
    loss = exported(**padded(held_out.micro_batches[0], "cpu")).loss.item()
    assert rows(run, "eval")[-1]["eval"]["yor"]["loss"] == pytest.approx(loss, abs=1e-5)


@pytest.mark.parametrize("stage", ["zero1", "zero3", "zero2_offload"])
def test_adamw_alone_follows_it_too(stage, data, tokenizer, tmp_path):
    afrilm(*pretrain_words(data, tmp_path, deepspeed_config=stage, micro_batch_tokens=100, **CURVE, **ADAMW))
    assert losses(tmp_path) == pytest.approx(stock_training(data, tokenizer, **CURVE, **ADAMW)[0], abs=2e-5)


def test_muon_moves_the_weights_as_torchs_own(data, tokenizer, tmp_path):
    """Both orthogonalise in bf16 here, with other rounding. The gradient is clipped hard, and the decay is large."""
    options = CURVE | {"steps": 3, "clip": 0.01, "muon_weight_decay": 5, "micro_batch_tokens": 100}
    afrilm(*pretrain_words(data, tmp_path, precision="bf16", **options))
    ours = load_file(tmp_path / "model" / "model.safetensors")
    start, theirs = (
        stock_training(data, tokenizer, torchs_muon=True, **options | more)[1].state_dict()
        for more in ({"learning_rate": 1e-12}, {})
    )
    for name in (name for name in ours if "layers" in name and ours[name].ndim == 2):
        moved, expected = ours[name] - start[name], theirs[name] - start[name]
        assert (moved - expected).norm() < 0.25 * expected.norm(), name
        assert moved.norm() / expected.norm() == pytest.approx(1, abs=0.03), name


def test_dropout_begins_when_the_text_repeats(data, tmp_path):
    sequences = sum(
        each["train"]["sequences"] for each in PreparedData.open(data).manifest.as_json()["languages"].values()
    )
    options = {"steps": 9, "batch_size": sequences // 4 + 1, "batches_per_step": 4, "layers": 1, "hidden_size": 8}
    for dropout in None, 0:
        afrilm(*pretrain_words(data, tmp_path / str(dropout), dropout=dropout, **options))
    assert np.equal(losses(tmp_path / "None"), losses(tmp_path / "0")).tolist() == [True] * 6 + [False] * 3
    assert AutoConfig.from_pretrained(tmp_path / "None" / "model").mlp_dropout == 0.1  # For fine-tuning.


def test_exports_give_the_trainers_logits_without_afrilm(launched, tokenizer):
    from afrilm.core.ragged import Ragged
    from afrilm.train.masking import MaskedBatch

    runs = [launched(*layout) for layout in LAYOUTS[:3]]
    done = call(
        [sys.executable, "-c", STOCK_LOGITS, "Ní ọdún yìí olùkọ́ wa mu <mask> tútù.", *(run / "model" for run in runs)]
    )
    for run, (ids, logits, filled) in zip(runs, json.loads(done.stdout.splitlines()[-1]), strict=True):
        stock = AutoModelForMaskedLM.from_config(AutoConfig.from_pretrained(run / "base")).eval()
        checkpoints.load_weights(stock, checkpoints.listed(run / "checkpoints")[-1])
        ours = MaskedLM(stock).logits(MaskedBatch(Ragged.of([ids]), np.array(ids)))
        torch.testing.assert_close(torch.tensor(logits), ours, atol=1e-5, rtol=0)
        assert filled == ours[ids.index(tokenizer.mask_token_id)].argmax()
        assert {tensor.dtype for tensor in load_file(run / "model" / "model.safetensors").values()} == {torch.float32}


@pytest.mark.parametrize("stage", ["zero1", "zero2", "zero3", "zero2_offload"])
def test_bf16_accumulation_loses_no_small_gradients(stage, data, tmp_path):
    """Added in bf16, one by one, the gradients of 300 sequences would come out several percent off."""
    moments = []
    for tokens in 10**6, 1:
        out = tmp_path / str(tokens)
        options = {"steps": 1, "batch_size": 300, "dropout": 0, "layers": 1, "precision": "bf16", "clip": 0}
        afrilm(*pretrain_words(data, out, deepspeed_config=stage, micro_batch_tokens=tokens, **options))
        moments.append(
            load_file(out / "checkpoints" / "step-00000001" / "exp_avg.safetensors")["model.final_norm.weight"]
        )
    assert (moments[0] - moments[1]).norm() < 0.005 * moments[0].norm()


def fp16_file(tmp_path, stage, **scaling):
    return write(
        tmp_path / "fp16.json",
        json.dumps({"zero_optimization": {"stage": stage}, "fp16": {"enabled": True, **scaling}}),
    )


SMALL = {
    "first_embeddings": "random",
    "hidden_size": 16,
    "feed_forward": 16,
    "layers": 1,
    "batch_size": 8,
    "learning_rate": 0.02,
    "precision": "fp16",
    "dropout": 0,
}


def test_fp16_skips_overflowing_steps_and_learns(data, tmp_path):
    config = fp16_file(tmp_path, 2, initial_scale_power=24, hysteresis=1)
    words = pretrain_words(data, tmp_path / "run", steps=50, deepspeed_config=config, **SMALL)
    on_two_ranks(words, ROOT / "tests" / "fp16_on_cpu.py")
    log = rows(tmp_path / "run")
    assert (log[0]["skipped_steps"], log[0]["loss_scale"]) == (1, 2**23)
    assert 2 < log[-1]["skipped_steps"] < 15
    assert np.mean([row["loss"] for row in log[-10:]]) < log[0]["loss"] - 0.6


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
@pytest.mark.parametrize("stage", [1, 2, 3])
def test_fp16_follows_fp32(stage, optimizer, data, tokenizer, tmp_path, fp16):
    options = SMALL | {"steps": 8, "micro_batch_tokens": 80, "optimizer": optimizer}
    afrilm(
        *pretrain_words(
            data, tmp_path / "run", deepspeed_config=fp16_file(tmp_path, stage, initial_scale_power=10), **options
        )
    )
    assert losses(tmp_path / "run") == pytest.approx(stock_training(data, tokenizer, **options)[0], abs=0.02)


def test_a_collapsed_loss_scale_ends_the_run(data, tmp_path, fp16):
    config = fp16_file(tmp_path, 2, initial_scale_power=40, min_loss_scale=2**36)
    with pytest.raises(UserError, match=r"loss scale has collapsed.*--precision bf16"):
        afrilm(*pretrain_words(data, tmp_path / "run", steps=100, deepspeed_config=config, **SMALL))


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("stage", ["zero1", "zero2", "zero3", "zero2_offload"])
def test_mixed_precision_on_gpus(stage, precision, data, tokenizer, tmp_path):
    config = json.loads((ROOT / "ds_configs" / f"{stage}.json").read_text())
    config["fp16"]["initial_scale_power"] = 10
    options = CURVE | {"precision": precision, "micro_batch_tokens": 100}
    words = pretrain_words(
        data, tmp_path / "run", deepspeed_config=write(tmp_path / "ds.json", json.dumps(config)), **options
    )
    call(under_deepspeed(min(2, torch.cuda.device_count()), words))
    assert losses(tmp_path / "run") == pytest.approx(stock_training(data, tokenizer, **CURVE)[0], abs=0.05)


def test_alone_it_needs_no_compiler_and_opens_no_port_beyond_loopback(data, tmp_path):
    words = pretrain_words(data, tmp_path / "run", steps=100_000, compile=True, precision="auto")
    bare = {
        "PATH": str(tmp_path),
        "CXX": str(tmp_path / "none"),
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache"),
    } | ON_CPU
    with started([*AFRILM, *words], bare, fresh=True) as process:
        wait_for(lambda: logged_steps(tmp_path / "run") > 2, process)
        assert {connection.laddr.ip for connection in psutil.Process(process.pid).net_connections()} <= {
            "127.0.0.1",
            "::1",
        }
        process.terminate()
        assert "training without compilation" in process.communicate(timeout=60)[0]


def test_a_run_learns_and_reports(trained):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    first, *_, last = rows(trained, "eval")
    assert last["eval_loss"] < first["eval_loss"] - 1 < np.log(501) - 2
    assert all(last["eval"][name]["loss"] < first["eval"][name]["loss"] - 0.5 for name in ("amh", "hau", "swa", "yor"))
    assert last["eval"]["yor"]["perplexity"] == pytest.approx(np.exp(last["eval"]["yor"]["loss"]))
    assert (np.diff([[row["tokens"], row["seconds"]] for row in rows(trained)], axis=0) > 0).all()
    board = EventAccumulator(str(trained / "tensorboard")).Reload()
    assert [event.value for event in board.Scalars("loss")] == pytest.approx(losses(trained))
    card = (trained / "model" / "README.md").read_text()
    assert "- yo\n" in card
    assert str(trained.parent) not in card + (trained / "model" / "afrilm.json").read_text()


def test_training_goes_on_from_a_model(trained, data, corpus, tmp_path):
    afrilm(
        *pretrain_words(
            data, tmp_path / "more", steps=1, from_model=trained / "model", fit_bias=False, deepspeed_config="zero3"
        )
    )
    assert rows(tmp_path / "more", "eval")[0]["eval_loss"] == pytest.approx(
        rows(trained, "eval")[-1]["eval_loss"], abs=1e-5
    )
    afrilm("prepare", corpus / "hau.txt", "--out", tmp_path / "other")
    with pytest.raises(UserError, match="another tokenizer"):
        afrilm(*pretrain_words(tmp_path / "other", tmp_path / "no", from_model=trained / "model"))
