"""Chooses the substrings from which SentencePiece starts to learn a unigram vocabulary.

Its own search builds a suffix array of every word repeated by its count, on one core. This one reads each word once.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afrilm.core.ragged import offsets_of

MAX_PIECE_LENGTH = 16  # SentencePiece's default.
# A substring is redundant if one longer substring accounts for this share of its occurrences.
_REDUNDANT_SHARE = 0.9


def find_seed_pieces(segments: Mapping[str, int], seed_count: int, min_count: int) -> list[tuple[str, int]]:
    """Return up to `seed_count` substrings of `segments` with their scores (count times length), highest first.

    A substring of length n is counted only where both of its parts of length n - 1 occur `min_count` times.
    """
    text, lengths = "".join(segments), np.fromiter(map(len, segments), np.int64)
    points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    weights = np.repeat(np.fromiter(segments.values(), np.float64), lengths)
    starts_segment = np.zeros(len(points), bool)
    starts_segment[offsets_of(lengths)[:-1]] = True

    # `ids[i]` identifies the substring of the current length at `positions[i]`, and indexes `counts`.
    positions, ids = np.arange(len(points), dtype=np.int32), points.astype(np.int32)
    counts, candidates = np.bincount(ids, weights), []
    is_candidate, example_positions = np.zeros(len(counts), bool), np.zeros(len(counts), np.int32)
    for length in range(1, MAX_PIECE_LENGTH + 1):
        is_frequent = (counts >= min_count)[ids]
        can_extend = is_frequent[:-1] & is_frequent[1:] & (np.diff(positions) == 1) & ~starts_segment[positions[1:]]
        can_extend &= length < MAX_PIECE_LENGTH
        positions, prefixes, suffixes = positions[:-1][can_extend], ids[:-1][can_extend], ids[1:][can_extend]
        ids = pc.dictionary_encode(pa.array(prefixes.astype(np.int64) << 32 | suffixes)).indices.to_numpy()
        longer_counts = np.bincount(ids, weights[positions])
        examples = np.zeros(len(longer_counts), np.int32)
        examples[ids] = np.arange(len(ids))
        for parts in prefixes[examples], suffixes[examples]:
            is_candidate[parts[longer_counts >= _REDUNDANT_SHARE * counts[parts]]] = False
        found = example_positions[is_candidate], np.full(is_candidate.sum(), length), counts[is_candidate]
        candidates.append(np.array(found, np.int64))
        counts, is_candidate, example_positions = longer_counts, longer_counts >= min_count, positions[examples]

    table = np.concatenate(candidates, axis=1)
    best = table[:, np.argsort(-table[1] * table[2], kind="stable")[:seed_count]]
    return [(text[start : start + length], count * length) for start, length, count in best.T.tolist()]
