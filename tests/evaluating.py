"""What the tests of the harness share."""

import json

import torch
import transformers

from afrilm.train.config import TrainConfig
from afrilm.train.objective import new_config

QUICK = {"seeds": 1, "epochs": 1}
SENTENCE = "Leo Amina alisoma kitabu mjini Mombasa ."


def results(folder):
    return json.loads((folder / "results.json").read_text())


def saved(scores, task):
    return next(scores.glob(f"runs/*/*/{task}/seed-0"))


def random_model(folder, tokenizer, architecture, **changes):
    if architecture == "distilbert":
        config = transformers.DistilBertConfig(
            vocab_size=len(tokenizer), dim=32, n_layers=1, n_heads=2, hidden_dim=32, pad_token_id=1
        )
    else:
        config = new_config(
            TrainConfig(architecture=architecture, layers=2, hidden_size=32, heads=2, feed_forward=32), tokenizer, 64
        )
    config.update(changes)
    torch.manual_seed(0)
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
