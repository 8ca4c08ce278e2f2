"""What a model predicts for a masked token of some held-out sentences."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from afrilm.core import models

_GUESSES = 3


@dataclass(frozen=True)
class MaskPrediction:
    language: str
    before: str
    hidden: str
    after: str
    guesses: list[tuple[str, float]]


def _token_to_mask(sentence: str, spans: list[tuple[int, int]]) -> int:
    """The token to hide: a whole word where there is one, and the longest."""

    def merit(index: int) -> tuple[bool, int]:
        piece = sentence[slice(*spans[index])].strip()
        return piece in sentence.replace("፡", " ").split(), len(piece)

    return max(range(len(spans)), key=merit)


@torch.no_grad()
def predict_masks(folder: Path, sentences: Mapping[str, str]) -> list[MaskPrediction]:
    """`sentences` has one for each language."""
    model = models.load_model("AutoModelForMaskedLM", folder, new_head=False)
    tokenizer, found = models.load_tokenizer(folder), []
    for language, sentence in sentences.items():
        encoded = tokenizer(sentence, truncation=True, return_offsets_mapping=True, split_special_tokens=True)
        ids, index = torch.tensor([encoded.input_ids]), 1 + _token_to_mask(sentence, encoded.offset_mapping[1:-1])
        ids[0, index] = tokenizer.mask_token_id
        chances, tokens = model(ids).logits[0, index].softmax(0).topk(_GUESSES)
        words = [tokenizer.decode([token]).strip() or "␣" for token in tokens.tolist()]
        start, end = encoded.offset_mapping[index]
        start = end - len(sentence[start:end].lstrip())
        guesses = list(zip(words, chances.tolist(), strict=True))
        found.append(MaskPrediction(language, sentence[:start], sentence[start:end], sentence[end:], guesses))
    return found
