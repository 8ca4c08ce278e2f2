"""Prepared text for a teacher to label: that of a data set's language, with none of its dev and test items."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress

import numpy as np
from tokenizers import Tokenizer

from afrilm.core.ngram_hashes import WordHashes
from afrilm.core.overlap import BenchmarkIndex
from afrilm.core.shards import PreparedData
from afrilm.eval.jobs import FinetuneJob

_MOST_TOKENS = 8_000_000  # Of a language. More is sampled, in runs of consecutive lines.
_LINES_TO_RECOGNISE, _RUN = 2000, 50
# A language is the data set's if this share of the data set's commonest words are among the language's.
_THEIR_WORDS, _ITS_WORDS, _LEAST_SHARED = 50, 1000, 0.5


def plain(text: str) -> str:
    """Without case and tone marks, which writers of these languages use or leave out."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.lower()))


def _commonest(texts: Iterable[str], count: int) -> set[str]:
    words = Counter(word for text in texts for word in set(re.findall(r"[^\W\d]+", plain(text))))
    return {word for word, _ in words.most_common(count)}


class UnlabelledText:
    def __init__(self, data: PreparedData) -> None:
        self.data, self._shards = data, data.shards("train")

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        self.data.verify()
        return self.data.decoder()

    def _lines(self, language: str, share: float) -> list[str]:
        shard = self._shards[language]
        rows = np.flatnonzero(np.arange(len(shard)) // _RUN % max(1, round(1 / share)) == 0)
        decoded = self._tokenizer.decode_batch([shard[row].tolist() for row in rows.tolist()])
        return [" ".join(line.split()) for line in decoded]

    @cached_property
    def _common_words(self) -> dict[str, set[str]]:
        return {
            language: _commonest(self._lines(language, _LINES_TO_RECOGNISE / len(shard)), _ITS_WORDS)
            for language, shard in self._shards.items()
        }

    def language_of(self, texts: Sequence[str]) -> str | None:
        """By its words, since a data set's name says little."""
        theirs = _commonest(texts[:: len(texts) // _LINES_TO_RECOGNISE + 1], _THEIR_WORDS)
        shared = {language: len(theirs & words) for language, words in self._common_words.items()}
        best = max(shared, key=shared.__getitem__)
        return best if theirs and shared[best] >= _LEAST_SHARED * len(theirs) else None

    def languages_for(self, job: FinetuneJob) -> list[str]:
        found = (self.language_of([each.text for each in source.splits["train"].examples]) for source in job.sources)
        return sorted(set(filter(None, found)))

    def lines_for(self, job: FinetuneJob) -> list[str]:
        """In the text's own order. They are checked here, whatever was excluded when they were prepared."""
        languages = self.languages_for(job)
        share = _MOST_TOKENS / max(1, sum(len(self._shards[each].values) for each in languages))
        lines = [line for language in languages for line in self._lines(language, share) if line]
        held_back = [
            " ".join(example.text.split())
            for benchmark in (*job.sources, *job.targets)
            for name, split in benchmark.splits.items()
            if name != "train"
            for example in split.examples
        ]
        if not lines:
            return []
        return list(compress(lines, ~BenchmarkIndex.of(held_back).overlapping_lines(WordHashes.of(lines))))
