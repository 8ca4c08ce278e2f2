"""The rows for one GPU. All baselines compile at the same time; whatever is timed runs alone."""

import json
import socket
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import serving
import tuning
from measuring import Bench, Row, afrilm, alone, logged, script, timed

from afrilm.train import pretrain

_STEP_COUNT, _WARM_UP_STEPS, _STOCK_STEP_COUNT = 300, 100, 40
_STOCK_ROWS = 34  # Of 512 tokens: as many as in a step of 512 lines of news.
_STOCK_MODES = {"compiled": ["--compile"], "compiled, CUDA graphs": ["--compile", "reduce-overhead"]}
_SAME_MATHS = {"optimizer": "adamw", "dropout": 0.1, "mask_rate": 0.15, "first_embeddings": "random"}
_MODERNBERT = _SAME_MATHS | {"config": "laptop", "batches_per_step": 16}
_LARGE = "AfriBERTa-large"
_MODELS = {
    _LARGE: {"config": "afriberta-large"},
    "ModernBERT 4 x 256": _MODERNBERT,
    "ModernBERT 8 x 512": _MODERNBERT | {"layers": 8, "hidden_size": 512, "heads": 8, "feed_forward": 1024},
}


def _prepare_lines(bench: Bench) -> Path:
    return bench.data("70k", "--vocab_size", 70000)


def _measure_afrilm(bench: Bench, data: Path, settings: dict, steps: int = _STEP_COUNT, launch: bool = False) -> float:
    """Return real tokens/s from the run's own log, so the loader, the engine and the log are in it."""
    command, out = ["-m", "afrilm", "pretrain"], bench.new()
    if launch:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = ["--master_addr", "127.0.0.1", "--master_port", probe.getsockname()[1]]
        command = ["-m", "deepspeed.launcher.runner", "--num_accelerators", 1, *address, pretrain.__file__]
    flags = [f"--{name}={value}" for name, value in settings.items()]
    timed(*command, "--data", data, "--out", out, "--steps", steps, "--eval_every", steps, "--decay", 1, *flags)
    rows = {row["step"]: row for row in logged(out)}
    first, last = rows[steps * _WARM_UP_STEPS // _STEP_COUNT], rows[steps]
    return (last["tokens"] - first["tokens"]) / (last["seconds"] - first["seconds"])


def _measure_stock(data: Path) -> dict[str, tuple[float, str]]:
    """Return each model's best tokens/s, and the mode that gave it."""
    processes = {}
    for name, settings in _MODELS.items():
        for mode, flags in _STOCK_MODES.items():
            words = Path(__file__).with_name("stock_step.py"), data, json.dumps(settings), "chunks", _STOCK_ROWS
            command = list(map(str, [sys.executable, *words, _STOCK_STEP_COUNT, *flags, "--wait"]))
            processes[name, mode] = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    for (name, mode), process in processes.items():
        if "ready\n" not in iter(process.stdout.readline, ""):
            sys.exit(f"the baseline failed for {name}, {mode}")
    speeds = {key: json.loads(process.communicate("\n")[0])["speed"] for key, process in processes.items()}
    return {name: max((speeds[name, mode], mode) for mode in _STOCK_MODES) for name in _MODELS}


def _format_row(work: str, speed: float, baseline: str, theirs: float) -> Row:
    return [work, f"{speed:,.0f} tokens/s", baseline, f"{theirs:,.0f}", f"{speed / theirs:.2f}x"]


def measure_steps(bench: Bench) -> Iterator[Row]:
    data = _prepare_lines(bench)
    prepare_documents = partial(
        bench.data, "70k-documents", "--tokenizer", data / "tokenizer", "--sequences", "documents"
    )
    with ThreadPoolExecutor() as pool:  # Both are done long before the baselines have compiled.
        documents, usual_data = pool.submit(prepare_documents), pool.submit(lambda: bench.usual_data)
        stock = _measure_stock(data)
    usual_data.result()
    speeds = {name: _measure_afrilm(bench, data, settings, launch=name == _LARGE) for name, settings in _MODELS.items()}
    for name, speed in speeds.items():
        yield _format_row(f"Step, {name}", speed, f"transformers, {stock[name][1]}", stock[name][0])
    large, (theirs, mode) = _MODELS[_LARGE], stock[_LARGE]
    speed = _measure_afrilm(bench, documents.result(), large | {"batch_size": 5, "batches_per_step": 10}, 150)
    yield _format_row(f"Step, {_LARGE}, documents of up to 512 tokens", speed, f"transformers, {mode}", theirs)
    variants = {"fp16": {"precision": "fp16"}} | {f"ZeRO-{n}": {"deepspeed_config": f"zero{n}"} for n in (2, 3)}
    for variant, settings in variants.items():
        speed = _measure_afrilm(bench, data, large | settings, 30 if variant == "ZeRO-3" else 150)
        yield _format_row(f"Step, {_LARGE}, {variant}", speed, "bf16, ZeRO-1", speeds[_LARGE])


def profile_default_step(bench: Bench) -> Iterator[Row]:
    """With a GPU, this also trains the small model that the other rows use."""
    out, steps = (bench.inputs / "gpu", 12000) if bench.has_gpu else (bench.new(), 2000)
    flags = "--data", bench.usual_data, "--out", out, "--steps", steps, "--eval_every", steps
    figures = script("step_profile", *flags, *([] if bench.has_gpu else ["--decay", 0, "--eval_tokens", 1])).figures
    if not bench.has_gpu:
        yield alone("Step, default recipe: the host's share of a GPU's", f"{figures['step']:.2f} ms")
        return
    step, kernels = figures["step"], figures["kernels"]
    yield ["Step, default recipe", f"{step:.2f} ms", "its kernels alone", f"{kernels:.2f} ms", f"{kernels / step:.2f}x"]


def measure_small_model(bench: Bench) -> Iterator[Row]:
    model = bench.inputs / "gpu" / "model"
    languages = [bench.benchmarks / "masakhaner" / name for name in ("amh", "hau", "ibo", "kin", "pcm", "swa", "yor")]
    treebank = bench.benchmarks / "afribooms", "--task", "parse", "--seeds", 1
    out = bench.new()  # This first run also compiles the fine-tuning kernels, which later ones find in Triton's cache.
    seconds = afrilm("evaluate", model, languages[1], "--out", out, "--seeds", 1).seconds
    yield alone("evaluate, 4 x 256, Hausa NER, one seed, with compilation", f"{seconds:.1f} s")
    yield tuning.compare_checkouts(bench, "evaluate, 4 x 256, seven NER sets, three seeds", "f1", model, *languages)
    yield tuning.compare_checkouts(bench, "evaluate, 4 x 256, parsing AfriBooms", "las", model, *treebank)
    tagger, text = next(out.glob("runs/*/*/*/seed-0/model")), serving.write_sentences(bench, 100_000)
    yield alone("predict, 4 x 256 tagger, 100,000 lines", f"{afrilm('predict', tagger, text).seconds:.1f} s")
