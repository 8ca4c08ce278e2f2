"""Starting up, predicting, and serving from ONNX."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path

from measuring import Bench, Row, afrilm, alone, faster, script
from preparing import lines_by_language

_NER = "masakhaner/hau"


def _tagger(bench: Bench) -> Path:
    out = bench.inputs / "tagger"
    if not any(out.glob("runs/*/*/*/seed-0")):
        afrilm("evaluate", bench.small_model, bench.benchmarks / _NER, "--out", out, "--seeds", 1)
    return next(out.glob("runs/*/*/*/seed-0/model"))


def write_sentences(bench: Bench, count: int) -> Path:
    """Of all languages in turn. The pipeline would cut off longer ones."""
    lines = filter(None, chain(*zip_longest(*lines_by_language(bench.corpus).values())))
    file = bench.new() / "text.txt"
    file.write_text("".join(islice((f"{line}\n" for line in lines if len(line) < 300), count)), "utf-8")
    return file


def _to_first_step(bench: Bench) -> float:
    out, started = bench.new(), time.perf_counter()
    command = [sys.executable, "-m", "afrilm", "pretrain", "--data", bench.usual_data, "--out", out]
    log = out / "metrics.jsonl"
    with subprocess.Popen([*command, "--steps=99", "--log_every=1"], stderr=subprocess.DEVNULL) as process:
        while not (log.exists() and '"tokens"' in log.read_text()):
            if process.poll() is not None:
                sys.exit("pretrain failed")
            time.sleep(0.02)
        seconds = time.perf_counter() - started
        process.kill()
    return seconds


def starting(bench: Bench) -> Iterator[Row]:
    yield alone("From pretrain to its first step", f"{min(_to_first_step(bench) for _ in range(2)):.1f} s")
    model, exported, text = _tagger(bench), bench.new(), write_sentences(bench, 10)
    afrilm("export", model, "--onnx", "--out", exported)
    for work, directory in ("predict, 10 sentences", model), ("The same, from ONNX", exported):
        yield alone(work, f"{min(afrilm('predict', directory, text).seconds for _ in range(2)):.1f} s")
    yield alone("--help", f"{min(afrilm('run', '--help').seconds for _ in range(3)):.2f} s")


def serving(bench: Bench) -> Iterator[Row]:
    model, exported, text = _tagger(bench), bench.new(), write_sentences(bench, 5000)
    ours, theirs = afrilm("predict", model, text).seconds, script("stock_predict", model, text).seconds
    yield faster("predict, 5,000 sentences", ours, "batched pipeline", theirs)

    afrilm("export", model, "--onnx", "--out", exported)
    sizes, scores, test = [], [], bench.benchmarks / _NER / "test.txt"
    for folder in exported, model:
        sizes.append(f"{sum(path.stat().st_size for path in folder.iterdir()) / 1e6:.1f} MB")
        (predicted := bench.new() / "predicted.txt").write_text(afrilm("predict", folder, test).printed)
        scores.append(json.loads(afrilm("score", test, predicted).printed)["f1"])
    yield ["4 x 256 tagger in int8 ONNX", sizes[0], "in fp32", sizes[1], ""]
    yield [
        "Its test F1",
        f"{scores[0]:.1f}",
        "in fp32",
        f"{scores[1]:.1f}",
        f"{scores[0] - scores[1]:+.2f}",
    ]
    found = script(
        "one_at_a_time", model, exported, test, environment={"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    ).figures
    for name, work in ("onnx", "from ONNX"), ("torch", "in torch"):
        figures = (
            f"{found[name]:.2f} ms",
            "pipeline",
            f"{found['pipeline']:.2f} ms",
            f"{found['pipeline'] / found[name]:.2f}x",
        )
        yield [f"afrilm.load {work}, a sentence, one core", *figures]
