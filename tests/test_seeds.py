"""Seed pieces and the sample from which the vocabulary is learnt."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afrilm.data_prep.tokenizer import unigram
from afrilm.data_prep.tokenizer.seeds import MAX_PIECE_LENGTH, find_seed_pieces


@given(st.dictionaries(st.text("abọ", min_size=1, max_size=20), st.integers(1, 9), min_size=1), st.integers(1, 6))
def test_seeds_are_the_frequent_substrings_that_no_longer_one_explains(segments, min_count):
    counts = Counter()
    for segment, count in segments.items():
        for start in range(len(segment)):
            for end in range(start + 1, min(len(segment), start + MAX_PIECE_LENGTH) + 1):
                counts[segment[start:end]] += count
    expected = {
        text: count * len(text)
        for text, count in counts.items()
        if len(text) > 1
        and count >= min_count
        and all(counts[longer] < 0.9 * count for letter in "abọ" for longer in (letter + text, text + letter))
    }
    assert dict(find_seed_pieces(segments, 10**6, min_count)) == expected
    assert [score for _, score in find_seed_pieces(segments, 3, min_count)] == sorted(expected.values())[::-1][:3]


def test_sampling_keeps_common_segments_and_the_total_count():
    segments = Counter({f"{index:05}": 1 + index % 3 for index in range(20_000)} | {"da": 900})
    sample = dict(unigram._sample_segments(segments, 20_000))
    assert sample["da"] == 900
    assert sum(map(len, sample)) < 21_000
    assert sum(sample.values()) == pytest.approx(segments.total(), rel=0.05)
