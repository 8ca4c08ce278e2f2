"""A teacher that costs nothing: on a small set of texts, a linear model beats a small encoder that is fine-tuned.

It sees character n-grams and, given unlabelled text, the topics of words (LSA). The student learns its answers on that
text, and on random mixes of words, which show it what each word counts for.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from afrilm.core.example import Example
from afrilm.eval.decoding import softmax
from afrilm.eval.teaching.unlabelled import plain

_LINES_A_DOCUMENT, _TOPICS, _TOPIC_WEIGHT, _FEWEST_LINES = 8, 200, 0.5, 1000
_SHARPNESS = 3  # From a ridge's margins to logits.
_SHARE_OF_LINES, _MOST_WORDS = 0.2, 30  # Of the practice texts, and of each of those lines.
_MIX_LENGTHS, _SHARE_OF_OTHER_WORDS = (4, 20), 0.3


def _topic_features(lines: Sequence[str]) -> Callable[[Sequence[str]], np.ndarray]:
    documents = [" ".join(lines[at : at + _LINES_A_DOCUMENT]) for at in range(0, len(lines), _LINES_A_DOCUMENT)]
    words = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+", preprocessor=plain, max_features=30_000)
    counts = words.fit_transform(documents).astype(np.float32)
    topics = normalize(randomized_svd(counts, min(_TOPICS, *counts.shape), n_iter=2, random_state=0)[2].T)
    return lambda texts: words.transform(texts) @ topics


@dataclass(frozen=True)
class LinearTeacher:
    labels: list[str]
    logits: Callable[[Sequence[str]], np.ndarray]

    @classmethod
    def fit(cls, train: Sequence[Example], lines: Sequence[str]) -> LinearTeacher:
        texts = [example.text for example in train]
        ngrams = TfidfVectorizer(
            analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, preprocessor=lambda text: plain(text) or "_"
        ).fit(texts)
        topics = _topic_features(lines) if len(lines) >= _FEWEST_LINES else lambda texts: np.zeros((len(texts), 1))
        usual = topics(texts).mean(0)

        def features(texts: Sequence[str]) -> sparse.csr_array:
            return sparse.hstack([ngrams.transform(texts), _TOPIC_WEIGHT * normalize(topics(texts) - usual)]).tocsr()

        ridge = RidgeClassifier(0.7, class_weight="balanced").fit(features(texts), [each.tags[0] for each in train])

        def logits(texts: Sequence[str]) -> np.ndarray:
            margins = _SHARPNESS * ridge.decision_function(features(texts))
            return margins if margins.ndim > 1 else np.column_stack([-margins, margins])

        return cls(ridge.classes_.tolist(), logits)

    def label(self, texts: Sequence[str]) -> list[Example]:
        if not texts:  # scikit-learn rejects an empty batch.
            return []
        return [
            Example((text,), (self.labels[row.argmax()],), probabilities=tuple(row.tolist()))
            for text, row in zip(texts, softmax(self.logits(texts)), strict=True)
        ]


def _word_chances(texts: Sequence[str], share: float) -> dict[str, float]:
    """Flattened, since the commonest words say the least."""
    weights = {word: uses**0.75 for word, uses in Counter(word for text in texts for word in text.split()).items()}
    total = sum(weights.values())
    return {word: share * weight / total for word, weight in weights.items()}


def practice_texts(train: Sequence[Example], lines: Sequence[str], count: int) -> list[str]:
    """Lines of the text, and mixes of its words with the training split's."""
    generator = np.random.default_rng(0)
    rows = generator.permutation(len(lines))[: int(count * _SHARE_OF_LINES)].tolist()
    texts = [" ".join(lines[row].split()[:_MOST_WORDS]) for row in rows]
    own = _word_chances([each.text for each in train], 1 - _SHARE_OF_OTHER_WORDS)
    others = _word_chances(lines, _SHARE_OF_OTHER_WORDS)
    words, chances = [*own, *others], np.array([*own.values(), *others.values()])
    lengths = generator.integers(*_MIX_LENGTHS, count - len(texts))
    draws = iter(generator.choice(len(words), lengths.sum(), p=chances / chances.sum()).tolist())
    return texts + [" ".join(words[each] for each in islice(draws, length)) for length in lengths.tolist()]
