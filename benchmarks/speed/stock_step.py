"""Pretrains with stock transformers, and prints its real tokens/s and held-out loss."""

import argparse
import json
import statistics
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from afrilm.core.hardware import DTYPES, fastest_precision
from afrilm.core.ragged import Ragged
from afrilm.core.shards import PreparedData
from afrilm.train.config import RuntimeConfig
from afrilm.train.dataloader import DataLoader
from afrilm.train.masking import NO_TARGET, MaskedBatch
from afrilm.train.objective import initial_model
from afrilm.train.resolve import resolve
from afrilm.train.schedule import Schedule


def summed_loss(model: transformers.PreTrainedModel, batch: MaskedBatch) -> float:
    ids, labels = (
        pad_sequence(torch.from_numpy(each).split(batch.inputs.lengths.tolist()), True, fill).to(model.device)
        for each, fill in ((batch.inputs.values, model.config.pad_token_id), (batch.targets, NO_TARGET))
    )
    return model(ids, attention_mask=ids != model.config.pad_token_id, labels=labels).loss.item() * len(batch.chosen)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("settings", type=json.loads, help="afrilm's, for the same model and schedule")
    parser.add_argument("layout", choices=("lines", "sorted", "chunks"))
    parser.add_argument("rows", type=int, help="in a micro-batch")
    parser.add_argument("steps", type=int)
    parser.add_argument("--compile", nargs="?", const="default", help="and in which mode")
    parser.add_argument("--score", action="store_true", help="on the held-out text and masks that afrilm scores on")
    parser.add_argument("--wait", action="store_true", help="after warming up, print `ready` and wait for a line")
    arguments = parser.parse_args()

    data, device = PreparedData.open(arguments.data), "cuda" if torch.cuda.is_available() else "cpu"
    recipe, runtime, _ = resolve(arguments.settings.pop("config"), arguments.settings | {"steps": arguments.steps}, 1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(data.tokenizer)
    length = data.manifest.max_length
    model = initial_model(recipe, tokenizer, length).to(device).train()
    torch.backends.cuda.enable_cudnn_sdp(arguments.layout == "chunks")  # It makes a plan for each new shape.
    model.sparse_prediction = True  # Only ModernBERT has it.
    optimizer = torch.optim.AdamW(model.parameters(), 0, (recipe.beta1, recipe.beta2), fused=True)
    forward = torch.compile(model, mode=arguments.compile) if arguments.compile else model
    precision = fastest_precision() if runtime.precision == "auto" else runtime.precision
    dtype = DTYPES[precision]
    autocast = torch.autocast(device, dtype, enabled=dtype != torch.float32)
    scaler = torch.amp.GradScaler(device, enabled=dtype == torch.float16)
    collate = transformers.DataCollatorForLanguageModeling(tokenizer)
    loader = DataLoader(data, tokenizer, recipe, 0, 1, 1024)

    def micro_batches(step: int) -> list[dict[str, torch.Tensor]]:
        """The sequences that afrilm trains on in this step."""
        text = Ragged.join(loader.sampler.batches(step)).framed(tokenizer.cls_token_id, tokenizer.sep_token_id)
        rows = [text[row].tolist() for row in range(len(text))]
        if arguments.layout == "sorted":  # As Trainer's grouping by length does.
            rows.sort(key=len)
        if arguments.layout == "chunks":  # As run_mlm.py does. Whole micro-batches only, so that shapes are fixed.
            size = length * arguments.rows
            count = 1 if device == "cuda" else max(1, round(len(text.values) / size))
            rows = np.resize(text.values, count * size).reshape(-1, length).tolist()
        groups = [rows[start : start + arguments.rows] for start in range(0, len(rows), arguments.rows)]
        return [dict(collate([{"input_ids": row} for row in group])) for group in groups]

    def train(batches: list[dict[str, torch.Tensor]], rate: float) -> tuple[int, float]:
        tokens = sum(int(batch["attention_mask"].sum()) for batch in batches)
        targets = [int((batch["labels"] != NO_TARGET).sum()) for batch in batches]
        optimizer.param_groups[0]["lr"], started = rate, time.perf_counter()
        for batch, count in zip(batches, targets, strict=True):
            if arguments.layout == "chunks":
                del batch["attention_mask"]
            with autocast:
                loss = forward(**{name: value.to(device) for name, value in batch.items()}).loss
            scaler.scale(loss * count / sum(targets)).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        if device == "cuda":
            torch.cuda.synchronize()
        return tokens, time.perf_counter() - started

    # Neither the loader nor the warm-up steps, in which it compiles and takes its memory, count against the baseline.
    for _ in range(4 if device == "cuda" else 2):
        train(micro_batches(arguments.steps + 1)[: 1 if recipe.hidden_size > 512 and device == "cpu" else None], 0)
    if arguments.wait:
        torch.cuda.empty_cache()
        print("ready", flush=True)
        input()
        train(micro_batches(arguments.steps + 1), 0)
    steps = [train(micro_batches(step + 1), Schedule(recipe).rates(step, 0).body) for step in range(arguments.steps)]
    tokens, seconds = map(sum, zip(*steps, strict=True))
    found = {"speed": tokens / seconds, "seconds": seconds, "tokens": tokens}
    if arguments.score:
        with torch.no_grad(), autocast:
            found["loss"] = statistics.fmean(
                sum(summed_loss(model.eval(), batch) for batch in work.micro_batches) / work.targets
                for work in loader.held_out(RuntimeConfig().eval_tokens).values()
            )
    print(json.dumps(found))


if __name__ == "__main__":
    main()
