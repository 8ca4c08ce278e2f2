"""Fine-tuning and scoring."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from measuring import BASELINE, Bench, Row, afrilm, alone, faster, script, timed


def _read_results(out: Path) -> list[dict]:
    return json.loads((out / "results.json").read_text())


def compare_with_trainer(name: str, epochs: int, seed_count: int, bench: Bench) -> Iterator[Row]:
    """Both sides have the same schedule, score dev after each epoch and test once, and save the first seed's model."""
    out, data = bench.new(), bench.benchmarks / name
    ours = afrilm("evaluate", bench.xlmr, data, "--out", out, "--seeds", seed_count, "--epochs", epochs)
    results = _read_results(out)
    plan, dev = json.dumps(results[0]["plan"]), fmean(each["dev"]["f1"] for each in results)
    theirs = script("stock_tune", bench.xlmr, data, plan, dev, seed_count, bench.new())
    work = f"Fine-tuning XLM-R base, {name}, {epochs} epochs, {seed_count} seed(s) (dev F1 {dev:.1f})"
    yield faster(work, ours.seconds, f"Trainer ({theirs.figures['dev']:.1f})", theirs.seconds)


def compare_checkouts(bench: Bench, work: str, metric: str, model: Path, *words: object) -> Row:
    """Time `afrilm evaluate` here, and in the baseline checkout if there is one. Scores are means on dev."""
    seconds, scores = [], []
    words = shutil.copytree(model, bench.new() / "copy"), *words  # Away from data that the baseline may not read.
    for environment in bench.checkouts:
        out = bench.new()
        seconds.append(timed("-m", "afrilm", "evaluate", *words, "--out", out, environment=environment).seconds)
        scores.append(f"{fmean(each['dev'][metric] for each in _read_results(out)):.1f}")
    if not bench.baseline:
        return alone(f"{work} (dev {scores[0]})", f"{seconds[0]:.1f} s")
    return faster(f"{work} (dev {scores[0]})", seconds[0], f"{BASELINE} ({scores[1]})", seconds[1])


def measure_small_model(bench: Bench) -> Iterator[Row]:
    words = bench.small_model, bench.benchmarks / "masakhaner/hau", "--seeds", 2
    yield compare_checkouts(bench, "evaluate, 4 x 256, Hausa NER, two seeds", "f1", *words)
