"""Time to equal held-out loss, with one tokenizer and equally many parameters."""

import json
import time
from collections.abc import Iterator

from measuring import Bench, Row, afrilm, faster, script

from afrilm.core import models
from afrilm.core.shards import PreparedData
from afrilm.train.embedding_init import from_counts

_SHAPE = {"layers": 4, "hidden_size": 128, "heads": 2, "feed_forward": 256, "batch_size": 16, "batches_per_step": 3}
_STEPS = 900
# Each rate is the best of those tried, a factor of 2 apart. A plain feed-forward layer has 2 matrices, a gated one 3.
_BASELINES = {
    "XLM-R": {"architecture": "xlm-roberta", "feed_forward": 384, "learning_rate": 2e-3},
    "ModernBERT": {"learning_rate": 1.5e-3},
}
_CLASSIC = {"config": "laptop", "dropout": 0, "warmup": 0.06}


def time_to_loss(bench: Bench) -> Iterator[Row]:
    data = PreparedData.open(bench.small_data)
    tokenizer, started = models.load_tokenizer(data.tokenizer), time.perf_counter()
    from_counts(data.shards("train"), tokenizer, _SHAPE["hidden_size"])
    counting, steps, loss, seconds = time.perf_counter() - started, _STEPS / 16 / 1.5, float("inf"), 0.0
    for name, settings in _BASELINES.items():
        settings = json.dumps(_SHAPE | _CLASSIC | settings)
        theirs = script("stock_step", data.folder, settings, "sorted", 16, _STEPS, "--score").figures
        while loss > theirs["loss"]:  # Whole runs, since each has its own schedule.
            out, steps = bench.new(), steps * 1.5
            flags = [f"--{key}={value}" for key, value in _SHAPE.items()]
            afrilm(
                "pretrain", "--data", data.folder, "--out", out, "--steps", round(steps), "--eval_every", 10**6, *flags
            )
            *_, trained, scored = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
            loss, seconds = scored["eval_loss"], counting + trained["seconds"]
        work = f"Time to a held-out loss of {theirs['loss']:.2f} (reached {loss:.2f})"
        yield faster(work, seconds, f"stock {name}, AdamW", theirs["seconds"])
