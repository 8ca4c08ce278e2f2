"""What can be had in seconds with no pretrained model. Each learns from `train`, and returns a labeller."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from unicodedata import normalize

import numpy as np

from afrilm.core.example import Example
from afrilm.eval.tagging_schemes import entity_spans, entity_tags, marks_ends, with_ends

type Baseline = Callable[[Sequence[Example]], list[Example]]

_MOST_CHARACTERS = 10_000_000  # Of training text. They take about 1 GB.
_SUFFIX = 3


def _words(example: Example) -> tuple[str, ...]:
    return tuple(normalize("NFC", word) for word in example.words)


def _commonest[K](pairs: Iterable[tuple[K, str]]) -> dict[K, str]:
    counts: dict[K, Counter[str]] = defaultdict(Counter)
    for key, value in pairs:
        counts[key][value] += 1
    return {key: values.most_common(1)[0][0] for key, values in counts.items()}


def character_ngrams(train: Sequence[Example], several_labels: bool) -> Baseline:
    """A linear SVM for each label, on TF-IDF of character 2- to 5-grams."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.svm import LinearSVC

    order = np.random.default_rng(0).permutation(len(train)).tolist()
    count = np.searchsorted(np.cumsum([len(train[index].text) for index in order]), _MOST_CHARACTERS) + 1
    train = [train[index] for index in order[:count]]
    vectorizer = TfidfVectorizer(
        analyzer="char_wb",
        ngram_range=(2, 5),
        sublinear_tf=True,
        preprocessor=lambda example: normalize("NFC", example.text.lower()) or "_",
    )
    inputs, labels = vectorizer.fit_transform(train), sorted({tag for example in train for tag in example.tags})
    weights, biases = np.zeros((len(labels), inputs.shape[1]), np.float32), np.ones(len(labels))
    for number, label in enumerate(labels):
        if not all(targets := [label in example.tags for example in train]):
            svm = LinearSVC(class_weight="balanced", max_iter=20_000, random_state=0).fit(inputs, targets)
            weights[number], biases[number] = svm.coef_[0], svm.intercept_[0]

    def label_all(examples: Sequence[Example]) -> list[Example]:
        margins = vectorizer.transform(examples).astype(np.float32) @ weights.T + biases
        chosen = [np.flatnonzero(row > 0) if several_labels else [row.argmax()] for row in margins]
        return [Example(each.words, tuple(labels[n] for n in own)) for each, own in zip(examples, chosen, strict=True)]

    return label_all


def gazetteer(train: Sequence[Example]) -> Baseline:
    """The longest match among the training entities, each with its commonest type."""
    sentences = [(_words(each), entity_tags(each)) for each in train]
    entities = [(words[a:b], kind) for words, tags in sentences for kind, a, b in entity_spans(tags)]
    types, as_entity = _commonest(entities), Counter(name for name, _ in entities)
    outside = Counter[tuple[str, ...]](
        (word,) for words, tags in sentences for word, tag in zip(words, tags, strict=True) if tag == "O"
    )
    types = {name: kind for name, kind in types.items() if as_entity[name] > outside[name]}
    has_ends = marks_ends([tags for _, tags in sentences])
    lengths_by_first_word: dict[str, list[int]] = defaultdict(list)
    for first_word, length in sorted({(name[0], len(name)) for name in types}, reverse=True):
        lengths_by_first_word[first_word].append(length)

    def label(example: Example) -> Example:
        words = _words(example)
        tags: list[str] = []
        while len(tags) < len(words):
            if not (lengths := lengths_by_first_word.get(words[len(tags)])):
                tags.append("O")
                continue
            name = next((name for size in lengths if (name := words[len(tags) : len(tags) + size]) in types), None)
            tags += [f"B-{types[name]}", *[f"I-{types[name]}"] * (len(name) - 1)] if name else ["O"]
        return Example(example.words, tuple(with_ends(tags) if has_ends else tags))

    return lambda examples: list(map(label, examples))


def _word_labeller(
    train: Sequence[Example], labels_of: Callable[[Example], Sequence[str]]
) -> Callable[[Example], tuple[str, ...]]:
    """A word's commonest label. A new word gets that of its last letters, or else the commonest of all."""
    pairs = [pair for each in train for pair in zip(_words(each), labels_of(each), strict=True)]
    by_word, by_suffix = _commonest(pairs), _commonest((word[-_SUFFIX:], label) for word, label in pairs)
    usual = Counter(label for _, label in pairs).most_common(1)[0][0]
    return lambda example: tuple(by_word.get(word) or by_suffix.get(word[-_SUFFIX:], usual) for word in _words(example))


def most_frequent_tag(train: Sequence[Example]) -> Baseline:
    tags_of = _word_labeller(train, lambda example: example.tags)
    return lambda examples: [Example(each.words, tags_of(each)) for each in examples]


def adjacent_head(train: Sequence[Example]) -> Baseline:
    """Each word depends on its neighbour, on the side that is commoner in training."""
    offsets = Counter(head - word for each in train for word, head in enumerate(each.heads, 1) if head)
    side, relations_of = 1 if offsets[1] >= offsets[-1] else -1, _word_labeller(train, lambda each: each.relations)

    def label(example: Example) -> Example:
        heads = tuple((word + side) % (len(example.words) + 1) for word in range(1, len(example.words) + 1))
        relations = tuple(name if head else "root" for name, head in zip(relations_of(example), heads, strict=True))
        return replace(example, heads=heads, relations=relations)

    return lambda examples: list(map(label, examples))
