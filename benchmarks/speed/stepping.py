"""The pretraining step. Against stock, both sides train the same model on the same text, with dropout and AdamW."""

import json
import socket
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import torch
from measuring import MBERT, Bench, Row, in_turn, logged, script, timed

from afrilm.core.hardware import fastest_precision
from afrilm.train import pretrain

_SAME_MATHS = {
    "optimizer": "adamw",
    "dropout": 0.1,
    "mask_rate": 0.15,
    "first_embeddings": "random",
    "sampled_softmax": 0,
}
_AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
Speed = Sequence[float]  # Real tokens/s, and peak GB.


def _afrilm(
    bench: Bench,
    data: Path,
    settings: dict,
    steps: int,
    environment: dict | None = None,
    launcher: Sequence[object] = (),
) -> Speed:
    """From the run's own log, so the loader and the engine are in the time. The first third is warm-up."""
    out, flags = bench.new(), [f"--{name}={value}" for name, value in settings.items()]
    flags += ["--data", data, "--out", out, "--steps", steps, "--log_every", 1, "--eval_tokens", 1]
    outcome = timed(*(launcher or ["-m", "afrilm", "pretrain"]), *flags, environment=environment)
    first, last = logged(out)[steps // 3 - 1], logged(out)[-1]
    return (last["tokens"] - first["tokens"]) / (last["seconds"] - first["seconds"]), outcome.gigabytes


def _stock(data: Path, settings: dict, steps: int, *layout: object, environment: dict | None = None) -> Speed:
    outcome = script("stock_step", data, json.dumps(settings), *layout[:2], steps, *layout[2:], environment=environment)
    return outcome.figures["speed"], outcome.gigabytes


def _against_stock(
    bench: Bench, data: Path, settings: dict, steps: int, stock_steps: int, environment: dict | None = None
) -> list[list[float]]:
    """Ours and stock's, twice each. The first round also finds whether stock is faster compiled."""
    ours = partial(_afrilm, bench, data, settings, steps, environment)
    stock = partial(_stock, data, settings, stock_steps, "chunks", 4, environment=environment)
    first, tried = ours(), {options: stock(*options) for options in ((), ("--compile",))}
    best = max(tried, key=lambda options: tried[options])
    pairs = (first, ours()), (tried[best], stock(*best))
    return [[(one + other) / 2 for one, other in zip(*pair, strict=True)] for pair in pairs]


def _row(work: str, ours: Speed, baseline: str, theirs: Speed) -> Row:
    return [work, f"{ours[0]:,.0f} tokens/s", baseline, f"{theirs[0]:,.0f}", f"{ours[0] / theirs[0]:.2f}x"]


def _afriberta(bench: Bench, size: str) -> tuple[Path, dict]:
    """A step has fewer batches than the paper's, which makes the optimizer's share larger."""
    batches = 8 if fastest_precision() == "bf16" else 3
    return bench.data("70k", "--vocab_size", 70000), {"config": f"afriberta-{size}", "batches_per_step": batches}


def large(bench: Bench) -> Iterator[Row]:
    ours, best = _against_stock(bench, *_afriberta(bench, "large"), 4, 2)
    yield _row(f"Step, AfriBERTa-large, {fastest_precision()}", ours, "best stock", best)
    yield [
        "Its peak memory",
        f"{ours[1]:.1f} GB",
        "best stock",
        f"{best[1]:.1f} GB",
        f"{ours[1] / best[1]:.2f}",
    ]


def modernbert(bench: Bench) -> Iterator[Row]:
    data, name = bench.small_data, "Step, ModernBERT 4 x 256"
    settings = _SAME_MATHS | {"config": "laptop", "batches_per_step": 4, "compile": True}  # As in a run of any length.
    cases: dict[str, tuple[str, dict]] = {"fp32, AVX2": ("fp32", _AVX2)}
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        cases["fp32, AVX-512"] = "fp32", {}
    if fastest_precision() == "bf16":
        cases["bf16"] = "bf16", {}
    for case, (precision, environment) in cases.items():
        ours, best = _against_stock(bench, data, settings | {"precision": precision}, 15, 5, environment)
        yield _row(f"{name}, {case}", ours, "best stock", best)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        meeting = ["--master_addr", "127.0.0.1", "--master_port", probe.getsockname()[1]]
    launcher = ["-m", "deepspeed.launcher.runner", "--num_accelerators", 2, *meeting, pretrain.__file__]
    yield _row(f"{name}, 2 ranks", _afrilm(bench, data, settings, 15, launcher=launcher), "1 rank", ours)


def small(bench: Bench) -> Iterator[Row]:
    ours, best = _against_stock(bench, *_afriberta(bench, "small"), 6, 2)
    yield _row("Step, AfriBERTa-small", ours, "best stock", best)


def padded(bench: Bench) -> Iterator[Row]:
    job = _afriberta(bench, "large")
    ours, lines = in_turn(partial(_afrilm, bench, *job, 4), partial(_stock, *job, 1, "lines", 16), rounds=1)
    yield _row("Step, AfriBERTa-large", ours, "padded lines", lines)


def mbert(bench: Bench) -> Iterator[Row]:
    data = bench.data("mbert", "--tokenizer", MBERT, "--sequences", "documents")
    ours, best = _against_stock(bench, data, {"config": "afribert", "from_model": MBERT, "batch_size": 16}, 4, 2)
    yield _row("Step, mBERT, up to 512 tokens", ours, "best stock", best)
