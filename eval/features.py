"""Examples as token ids. One that is too long for the model becomes overlapping windows: nothing is cut off."""

import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from afrilm.core.example import Example
from afrilm.core.ragged import Ragged, offsets_of, split_by_budget
from afrilm.core.tokenization import TextEncoder
from afrilm.eval.detokenize import unspaced_runs
from afrilm.eval.windows import Anchoring, Sentences, build_windows

_encoder_of = lru_cache(8)(TextEncoder)  # Copying a large vocabulary takes a second.


@dataclass(frozen=True)
class Features:
    example: Example
    windows: Ragged  # Without special tokens.
    # Where the outputs are read, counting special tokens: each window's start, each word's first piece, or each piece.
    anchors: np.ndarray

    @property
    def size(self) -> int:
        return len(self.windows.values) + 2 * len(self.windows)


def _with_spaces(units: Sequence[str]) -> list[str]:
    """The space before a word is part of it to a byte-level tokenizer, and means nothing to the others."""
    return [f" {unit}" if index else unit for index, unit in enumerate(units)]


def stand_in_id(tokenizer: Any) -> int:
    """For a word that the tokenizer makes nothing of, which still needs a place for its prediction."""
    return tokenizer.sep_token_id if tokenizer.unk_token_id is None else tokenizer.unk_token_id


def tokenize(examples: Sequence[Example], tokenizer: Any) -> list[Ragged]:
    return tokenize_with(examples, _encoder_of(tokenizer).encode, stand_in_id(tokenizer))


def tokenize_with(
    examples: Sequence[Example], encode: Callable[[Sequence[str]], Ragged], stand_in: int
) -> list[Ragged]:
    """The pieces of each word of each example, with a space between all words."""
    units = [unit for example in examples for unit in _with_spaces(example.words)]
    distinct = {unit: index for index, unit in enumerate(dict.fromkeys(units))}
    pieces = encode([unicodedata.normalize("NFC", unit) for unit in distinct])
    empty = np.flatnonzero(pieces.lengths == 0)
    filled = np.insert(pieces.values, pieces.offsets[empty], stand_in)
    words = Ragged(filled, offsets_of(np.maximum(pieces.lengths, 1))).take(np.array([distinct[each] for each in units]))
    return _split_sentences(words, offsets_of([len(example.words) for example in examples]).tolist())


def _split_sentences(rows: Ragged, bounds: Sequence[int]) -> list[Ragged]:
    offsets = (rows.offsets[first : end + 1] for first, end in pairwise(bounds))
    return [Ragged(rows.values[each[0] : each[-1]], each - each[0]) for each in offsets]


def _tokenize_runs(runs: Sequence[tuple[str, ...]], tokenizer: Any) -> Iterator[list[list[int]]]:
    """Yield the tokens of each word of each run of unspaced words. One such as `).` goes to its first word alone.

    A run that gives no token, or a special one, yields an empty list.
    """
    normalized = [[unicodedata.normalize("NFC", word) for word in run] for run in runs]
    options = {"add_special_tokens": False, "return_offsets_mapping": True, "verbose": False}
    encoded, special_ids = tokenizer(["", *map("".join, normalized)], **options), set(tokenizer.all_special_ids)
    for words, ids, spans in zip(normalized, encoded.input_ids[1:], encoded.offset_mapping[1:], strict=True):
        starts, pieces = list(accumulate(map(len, words[:-1]))), [list[int]() for _ in words]
        for piece, (start, _) in zip(ids, spans, strict=True):
            pieces[bisect_right(starts, start)].append(piece)
        yield pieces if ids and special_ids.isdisjoint(ids) else []


def tokenize_as_raw(examples: Sequence[Example], spaced: Sequence[Ragged], tokenizer: Any) -> list[Ragged]:
    """Return `spaced`, which `tokenize` gave, with punctuation joined to its word, as in `Kano,`: other tokens."""
    words = Ragged.join(spaced)
    first_words = offsets_of([len(example.words) for example in examples]).tolist()
    occurrences: dict[tuple[str, ...], list[int]] = defaultdict(list)  # The index of each run's first word.
    for number, example in enumerate(examples):
        index = 0
        for run in unspaced_runs(example.words, join_hyphens=number % 2 == 0):
            if len(run) > 1:
                occurrences[f" {run[0]}" if index else run[0], *run[1:]].append(first_words[number] + index)
            index += len(run)
    rows, replacements = np.arange(len(words)), list[list[int]]()
    for pieces, starts in zip(_tokenize_runs(list(occurrences), tokenizer), occurrences.values(), strict=True):
        for start in starts if pieces else ():
            rows[start : start + len(pieces)] = len(words) + len(replacements) + np.arange(len(pieces))
        replacements += pieces
    return _split_sentences(Ragged.join([words, Ragged.of(replacements)]).take(rows), first_words)


def make_features(
    examples: Sequence[Example], sentences: Sequence[Ragged], anchoring: Anchoring, max_length: int
) -> list[Features]:
    windows = build_windows(Sentences.from_list(sentences), anchoring, max_length)
    tokens, starts = _split_sentences(windows.tokens, windows.window_offsets.tolist()), windows.token_offsets
    anchors = Ragged(windows.anchors.values - np.repeat(starts[:-1], windows.anchors.lengths), windows.anchors.offsets)
    return [Features(example, tokens[index], anchors[index]) for index, example in enumerate(examples)]


def unknown_share(examples: Sequence[Example], tokenizer: Any) -> float:
    """The share of the pieces that are the unknown token."""
    ids = np.concatenate([words.values for words in tokenize(examples, tokenizer)])
    return float(np.mean(ids == tokenizer.unk_token_id))


def in_passes(items: Sequence[Features], tokenizer: Any, tokens: int) -> Iterator[tuple[Ragged, np.ndarray]]:
    """The items' windows with their special tokens, about so many tokens at a time, and the anchors among those."""
    windows = Ragged.join([item.windows for item in items]).framed(tokenizer.cls_token_id, tokenizer.sep_token_id)
    starts = offsets_of([item.size for item in items])[:-1]
    anchors = np.concatenate([item.anchors + start for item, start in zip(items, starts, strict=True)])
    if len(windows) == 1 or len(windows.values) <= tokens:
        yield windows, anchors
        return
    firsts = np.flatnonzero(np.diff(windows.offsets[:-1] // tokens, prepend=-1)).tolist()
    for first, end in pairwise([*firsts, len(windows)]):
        low, high = windows.offsets[[first, end]]
        if len(own := anchors[slice(*np.searchsorted(anchors, [low, high]))]):
            yield Ragged(windows.values[low:high], windows.offsets[first : end + 1] - low), own - low


def within_budget(items: Sequence[Features], tokens: int) -> Iterator[Sequence[Features]]:
    """Consecutive groups of at most so many tokens, or of one item."""
    offsets = offsets_of([item.size for item in items]).tolist()
    return (items[first:end] for first, end in pairwise(split_by_budget(offsets, 0, len(items), tokens)))
