"""Keeps a model's vocabulary, and adds the commonest runs of its own pieces in a new text."""

import json
import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from afrilm.core.tokenization import TextEncoder
from afrilm.data_prep.tokenizer.bpe import alphabet_of, like_source, rest_of_scripts, running_text, with_specials

_FEWEST_USES = 20  # A short run teaches a rarer piece less than the model knows of its parts.
_MOST_WORDS = 300_000
_FIRST_SYMBOL = 0x10000  # To the trainer of merges, each piece is one character from here on.


class _Vocabulary:
    """A WordPiece, unigram or byte-level BPE vocabulary that can be changed."""

    def __init__(self, source: Any) -> None:
        self.pipeline = like_source(source)
        self._model = json.loads(self.pipeline.to_str())["model"]
        self.kind, self.prefix = self._model["type"], self._model.get("continuing_subword_prefix") or ""
        known = dict(self._model["vocab"]) if self.kind == "Unigram" else {}
        self._unknown = source.unk_token
        # In the order of their ids. Only a unigram model uses the scores.
        self.scores = {token: known.get(token, 0.0) for token in source.convert_ids_to_tokens(range(len(source)))}
        self.merges: list[tuple[str, str]] = [tuple(pair) for pair in self._model.get("merges", [])]

    def model(self) -> Any:
        ids = {token: number for number, token in enumerate(self.scores)}
        if self.kind == "Unigram":
            return models.Unigram(list(self.scores.items()), ids[self._unknown], self._model["byte_fallback"])
        if self.kind == "BPE":
            return models.BPE(ids, self.merges)
        how = {name: self._model[name] for name in ("continuing_subword_prefix", "max_input_chars_per_word")}
        return models.WordPiece(ids, unk_token=self._unknown, **how)

    def alphabet(self, characters: str) -> list[str]:
        if self.kind == "WordPiece":
            return alphabet_of(self.pipeline, characters)
        if self.kind == "BPE":
            return []
        return sorted(set(self.pipeline.normalizer.normalize_str(" ".join(set(characters)))) - {" "})

    def joined(self, pieces: Sequence[str]) -> str:
        return pieces[0] + "".join(piece.removeprefix(self.prefix) for piece in pieces[1:])


def _as_symbols(vocabulary: _Vocabulary, words: Counter[str], specials: Sequence[str]) -> Counter[str]:
    """Each stretch that pieces cannot reach beyond, with a symbol for each of its pieces."""
    pipeline, model, stretches = vocabulary.pipeline, vocabulary.model(), Counter[str]()
    for word, count in words.most_common(_MOST_WORDS):
        for stretch, _ in pipeline.pre_tokenizer.pre_tokenize_str(pipeline.normalizer.normalize_str(f" {word}")):
            pieces = model.tokenize(stretch)
            if not any(piece.value in specials or "<" in piece.value for piece in pieces):
                stretches["".join(chr(_FIRST_SYMBOL + piece.id) for piece in pieces)] += count
    return stretches


def _add_merges(vocabulary: _Vocabulary, stretches: Counter[str], most: int) -> None:
    learner, tokens = Tokenizer(models.BPE()), list(vocabulary.scores)
    learner.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    size = len(set("".join(stretches))) + most
    trainer = trainers.BpeTrainer(vocab_size=size, min_frequency=_FEWEST_USES, show_progress=False)
    learner.train_from_iterator(running_text(stretches), trainer)
    uses = Counter[str]()
    for stretch, count in stretches.items():
        for run in learner.model.tokenize(stretch):
            uses[run.value] += count

    def pieces(run: str) -> list[str]:
        return [tokens[ord(symbol) - _FIRST_SYMBOL] for symbol in run]

    total = uses.total()
    for left, right in json.loads(learner.to_str())["model"]["merges"]:
        parts, count = pieces(left + right), uses[left + right]
        if vocabulary.kind == "BPE":  # It reaches a piece only through every merge on the way.
            vocabulary.merges.append((vocabulary.joined(pieces(left)), vocabulary.joined(pieces(right))))
        elif count < _FEWEST_USES:
            continue
        above_its_parts = sum(vocabulary.scores[part] for part in parts) + 0.1
        vocabulary.scores.setdefault(vocabulary.joined(parts), max(math.log(max(count, 1) / total), above_its_parts))


def _may_be_needed(text: str, characters: set[str]) -> bool:
    """What the text has not used, and other text of its language will: names, symbols and the odd foreign letter."""
    if len(text) <= 1:
        return not text or unicodedata.category(text) != "Lo"
    return text.isdecimal() or (text[0].isupper() and characters.issuperset(text))


def _used(tokenizer: Any, words: Counter[str]) -> set[str]:
    ids = TextEncoder(tokenizer).encode([f" {word}" for word in words]).values
    return set(tokenizer.convert_ids_to_tokens(np.unique(ids).tolist()))


def extend(
    source: Any, words: Counter[str], new_words: Counter[str], characters: str, most: int, trim: bool, max_length: int
) -> Any:
    """Adds `characters`, and at most `most` pieces for `new_words`. `trim` drops pieces that `words` have no use for.

    Without it, each of the source's pieces keeps its id.
    """
    vocabulary, specials = _Vocabulary(source), source.all_special_tokens
    lowest = min(vocabulary.scores.values())
    for letter in vocabulary.alphabet(characters):
        vocabulary.scores.setdefault(letter, lowest)
    if most and new_words:
        _add_merges(vocabulary, _as_symbols(vocabulary, new_words, specials), most)

    def built() -> Any:
        return with_specials(vocabulary.model(), vocabulary.pipeline, source, max_length)

    if trim and vocabulary.kind != "BPE":
        needed, scripts = {*specials, *_used(built(), words), *_used(source, words)}, rest_of_scripts(words)
        letters, common = {*characters, *scripts}, set(scripts)
        vocabulary.scores = {
            token: score
            for token, score in vocabulary.scores.items()
            if token in needed
            or token.startswith("<0x")
            or (text := token.removeprefix(vocabulary.prefix).removeprefix("▁")) in letters
            or _may_be_needed(text, common)
        }
    return built()
