"""Which names mean which split. Corpora and labelled data go by this one rule."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

type SplitName = Literal["train", "dev", "test"]

SPLITS: tuple[SplitName, ...] = ("train", "dev", "test")

_SPELLINGS: dict[SplitName, str] = {
    "train": "train|training",
    "dev": "dev|devel|development|newsdev|eval|evaluation|val|valid|validation|testa|held[-_ ]?out|hold[-_ ]?out",
    "test": "test|testing|testb|devtest|newstest|tst",
}
# A whole word, with what often follows it: `testset`, `dev2`, `train-00000-of-00002`.
_SPLIT_WORD = re.compile(
    r"(?<![^\W\d_])(?:"
    + "|".join(f"(?P<{split}>{spellings})" for split, spellings in _SPELLINGS.items())
    + r")(?:[-_ ]?(?:set|data|split))?(?![^\W\d_])(?:[-_.]\d+-of-\d+(?:-[0-9a-f]{16})?|\d+)?",
    re.IGNORECASE,
)


def _separated(name: str) -> str:
    """`hauTrain` has two words."""
    return re.sub(r"(?<=[a-z])(?=Train|Dev|Val|Eval|Test)", "_", unicodedata.normalize("NFC", name))


def named_split(name: str) -> SplitName | None:
    """The split that one name, such as `train_clean.tsv` or `af-ud-dev.conllu`, speaks of.

    `dev_test` is a test split. `train_dev` and `train_test_split` speak of no one split.
    """
    named = {match.lastgroup for match in _SPLIT_WORD.finditer(_separated(name))}
    if "train" in named:
        return "train" if len(named) == 1 else None
    if "test" in named:
        return "test"
    return "dev" if named else None


def path_split(parts: Sequence[str]) -> SplitName | None:
    """The split of a file, from the parts of its path below the given folder. The innermost name decides."""
    return next(filter(None, map(named_split, reversed(parts))), None)


def without_split(stem: str) -> list[str]:
    """The other parts of a name: `hau` and `clean`, of `hau_dev.clean`. A name that is only a split's has none."""
    return [part for part in re.split(r"[-_. ]+", _SPLIT_WORD.sub(" ", _separated(stem))) if part]
