"""Moves a model to a corpus's vocabulary with each `--init`, and measures its held-out loss before any training."""

import argparse
import json
import tempfile
from itertools import batched
from pathlib import Path

import torch
import transformers

import afrilm
from afrilm.core.console import markdown_table
from afrilm.core.shards import PreparedData

_SEQUENCES, _MASK_RATE = 128, 0.15


@torch.inference_mode()
def held_out_loss(folder: Path, data: PreparedData) -> float:
    """By stock transformers, with the same tokens masked each time."""
    model = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    tokenizer, generator = transformers.AutoTokenizer.from_pretrained(folder), torch.Generator().manual_seed(0)
    rows = [shard[row].tolist() for shard in data.shards("eval").values() for row in range(len(shard))]
    rows = sorted(rows[:: max(1, len(rows) // _SEQUENCES)], key=len)
    total = count = 0
    for group in batched(rows, 16, strict=False):
        framed = [[tokenizer.cls_token_id, *row, tokenizer.sep_token_id] for row in group]
        batch = tokenizer.pad({"input_ids": framed}, return_tensors="pt")
        is_text = ~torch.isin(batch.input_ids, torch.tensor(tokenizer.all_special_ids))
        masked = is_text & (torch.rand(is_text.shape, generator=generator) < _MASK_RATE)
        logits = model(batch.input_ids.masked_fill(masked, tokenizer.mask_token_id), batch.attention_mask).logits
        total += torch.nn.functional.cross_entropy(logits[masked], batch.input_ids[masked], reduction="sum").item()
        count += masked.sum().item()
    return total / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus")
    parser.add_argument("--init", nargs="+", default=["random", "mean", "context"])
    arguments, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch) / "data"
        for init in arguments.init:
            out = Path(scratch) / init
            afrilm.transfer(arguments.model, corpus=arguments.corpus, out=out, init=init)
            if not data.exists():  # The vocabulary is the same each time.
                afrilm.prepare(arguments.corpus, data, tokenizer=str(out))
            pieces = json.loads((out / "config.json").read_text())["vocab_size"]
            rows.append([init, f"{pieces:,}", f"{held_out_loss(out, PreparedData.open(data)):.2f}"])
    print(markdown_table(["--init", "pieces", "held-out loss"], rows))


if __name__ == "__main__":
    main()
