"""A run's training batches. Each epoch is shuffled, augmented and given its targets at once, in array operations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from afrilm.core.example import Example
from afrilm.core.ragged import Ragged, split_by_budget
from afrilm.eval.augment import NameSynthesizer
from afrilm.eval.config import Hyperparameters
from afrilm.eval.features import tokenize, tokenize_as_raw
from afrilm.eval.model import TaskModel
from afrilm.eval.windows import Sentences, build_windows

MAX_TRAINING_PASS_TOKENS = 4096


class MicroBatch(NamedTuple):
    sequences: Ragged  # With special tokens, and with ids as the model's embedding now numbers them.
    anchors: np.ndarray
    targets: np.ndarray  # A row for each anchor.


@dataclass(frozen=True)
class TrainingBatch:
    micro_batches: list[MicroBatch]
    word_count: int  # The loss is divided by it. A text to classify counts as one word.


class TrainingData:
    """The gold examples, and any with a teacher's labels. It holds nothing of one seed, so a job's runs share it."""

    def __init__(
        self, model: TaskModel, gold: Sequence[Example], silver: Sequence[Example], plan: Hyperparameters
    ) -> None:
        silver = silver if plan.silver_batch_size else ()
        examples, self._plan, self.gold_count, self._silver_count = [*gold, *silver], plan, len(gold), len(silver)
        sentences = tokenize(examples, model.tokenizer)
        # With `all_pieces`, an example alternates by epoch between spaces around its punctuation and none.
        self._form_count = 2 if plan.all_pieces else 1
        if plan.all_pieces:
            sentences += tokenize_as_raw(examples, sentences, model.tokenizer)
        self._sentences, self._labels = Sentences.from_list(sentences), model.head.encode_labels(examples)
        self._is_name = np.zeros(len(self._sentences.words) // self._form_count, bool)
        gold_words = np.arange(self._sentences.word_offsets[len(gold)])
        rate = plan.made_up_names if plan.all_pieces else 0
        if rate:
            self._is_name[gold_words] = [flag for example in gold for flag in model.task.name_words(example)]
        self._synthesizer = NameSynthesizer(self._sentences.words.take(gold_words), self._is_name, rate)

    @property
    def token_ids(self) -> np.ndarray:
        return self._sentences.words.values

    def _choose_forms(self, indices: np.ndarray, epoch: int) -> np.ndarray:
        return indices + (indices + epoch) % self._form_count * (self.gold_count + self._silver_count)

    def _order_silver(self, size: int, seed: int) -> Iterator[np.ndarray]:
        """Yield `size` sentence indices at a time, from one shuffled pass over the silver examples after another."""
        generator, queue = np.random.default_rng([seed, 0]), np.zeros(0, int)
        for epoch in count():
            shuffled = self._choose_forms(self.gold_count + generator.permutation(self._silver_count), epoch)
            queue = np.concatenate([queue, shuffled])
            while len(queue) >= size:
                yield queue[:size]
                queue = queue[size:]

    def build_epochs(self, model: TaskModel, seed: int) -> Iterator[Iterator[TrainingBatch]]:
        generator, batch_size = np.random.default_rng(seed), self._plan.batch_size
        silver = self._order_silver(self._plan.silver_batch_size if self._silver_count else 0, seed)
        for epoch in range(1, self._plan.epochs + 1):
            gold = self._choose_forms(generator.permutation(self.gold_count), epoch)
            steps = [[gold[first : first + batch_size], next(silver)] for first in range(0, len(gold), batch_size)]
            order = Ragged.of([np.concatenate(parts).tolist() for parts in steps])
            yield self._build_batches(model, order, np.random.default_rng([seed, epoch]))

    def _build_batches(
        self, model: TaskModel, order: Ragged, generator: np.random.Generator
    ) -> Iterator[TrainingBatch]:
        """`order` has a row of sentence indices for each step."""
        located = self._sentences.locate_words(order.values)
        word_indices = located.values % len(self._is_name)  # Whatever the form.
        is_gold = word_indices < self._sentences.word_offsets[self.gold_count]
        words = self._sentences.words.take(located.values)
        words = self._synthesizer.replace_words(words, self._is_name[word_indices], is_gold, generator)
        anchoring = "piece" if self._plan.all_pieces else model.anchoring
        windows = build_windows(Sentences(words, located.offsets), anchoring, model.max_length)
        labels = self._labels[word_indices if model.head.by_word else order.values]
        targets = model.head.build_targets(labels, windows.anchor_counts).astype(np.float32)
        sequences = model.renumber(windows.tokens.framed(model.tokenizer.cls_token_id, model.tokenizer.sep_token_id))
        token_offsets, word_offsets = windows.token_offsets.tolist(), located.offsets.tolist()
        window_offsets, anchor_offsets = windows.window_offsets.tolist(), windows.anchors.offsets.tolist()

        def slice_micro_batch(first: int, end: int) -> MicroBatch:
            start, rows = token_offsets[first], slice(anchor_offsets[first], anchor_offsets[end])
            offsets = sequences.offsets[window_offsets[first] : window_offsets[end] + 1] - start
            tokens = Ragged(sequences.values[start : token_offsets[end]], offsets)
            return MicroBatch(tokens, windows.anchors.values[rows] - start, targets[rows])

        for first, end in pairwise(order.offsets.tolist()):
            bounds = split_by_budget(token_offsets, first, end, MAX_TRAINING_PASS_TOKENS)
            micro_batches = [slice_micro_batch(*each) for each in pairwise(bounds)]
            yield TrainingBatch(micro_batches, word_offsets[end] - word_offsets[first])
