"""What the labels of several splits say together: which are one class, and which only stand in for hidden ones."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from afrilm.core.formats.examples import Split

_PLACEHOLDERS = {"-1", "-100", "?", "_", "-", "none", "null", "nan", "n/a", "unk", "unknown", "unlabeled", "unlabelled"}
_TOO_MANY_FOR_CHANCE = 20  # Labels, for all of them to be of one real class.


def label_key(label: str) -> str:
    """Equal for `Sport`, `sport` and `sport.`, and for `1`, `1.0` and `1,0`, but not for `1,000`."""
    folded = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    if re.fullmatch(r"-?\d(\.\d+)?e\+\d\d", folded):  # As numpy and spreadsheets may write a number.
        folded = str(float(folded))
    return re.sub(r"^\+?(-?\d+)(?:\.0+|,00?|,0000+)?$", r"\1", folded.rstrip(".") or folded)


def _labels(split: Split) -> Counter[str]:
    return Counter(tag for example in split.examples for tag in example.tags)


def unify_labels(splits: Sequence[Split]) -> list[Split]:
    """The same splits with one spelling for each label: the commonest, in the first split that has the label."""
    counts = [_labels(split) for split in splits]
    spellings: dict[str, str] = {}
    for labels in counts:
        for label, _ in labels.most_common():
            spellings.setdefault(label_key(label), label)

    unified = []
    for split, labels in zip(splits, counts, strict=True):
        renamed = {label: spellings[label_key(label)] for label in labels}
        if "pos" in split.tasks:  # Some tag sets do tell `n` from `N`, and then the first split has both.
            renamed |= {label: label for label in counts[0]}
        if any(old != new for old, new in renamed.items()):
            examples = [replace(each, tags=tuple(renamed[tag] for tag in each.tags)) for each in split.examples]
            split = replace(split, examples=examples)
        unified.append(split)
    return unified


def _marks_nothing(split: Split) -> bool:
    labels = set(_labels(split))
    return not labels if "multilabel" in split.tasks else "ner" in split.tasks and labels <= {"O", "OUT"}


def has_placeholders(split: Split, train: Split | None = None) -> bool:
    """Whether one stand-in, such as -1, takes the place of every label. Training's own classes may look like one."""
    labels = _labels(split)
    keys = set(map(label_key, labels))
    if len(keys) != 1 or "parse" in split.tasks or "multilabel" in split.tasks:
        return False
    many = labels.total() >= _TOO_MANY_FOR_CHANCE
    if train is None:
        return keys <= _PLACEHOLDERS
    if keys <= set(map(label_key, _labels(train))):
        return many and keys <= _PLACEHOLDERS | {"0", "x"}
    return many or keys <= _PLACEHOLDERS


def has_hidden_labels(test: Split, train: Split) -> bool:
    """Shared tasks give out test files with a stand-in for each class, O for each word, or 0 for each label."""
    return has_placeholders(test, train) or (_marks_nothing(test) and not _marks_nothing(train))
