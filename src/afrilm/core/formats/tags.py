"""What a column of tags shows itself to be, and entity tags in one scheme."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal

from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.formats.examples import KNOWN_TASKS, NoLabels, TaskName

type TagKind = Literal["ner", "chunk", "pos"]

ENTITY_TAG = re.compile(r"[BIESLU]-.+")
BLANKS = {"", "_", "-", "?"}
_OUTSIDE = {"O", "OUT", "0"}
_MISSPELT_ENTITY_TAG = re.compile(r"[BIESLU][-_.: ].*|[bi][-_].+|.+[-_][BI]|o")
_CHUNK_TAG = re.compile(r".-(NP|VP|PP|ADJP|ADVP|SBAR|PRT|CONJP|INTJ|LST|UCP)")
# Universal Dependencies, the Penn Treebank, and the abbreviations that most other tag sets begin their tags with.
_PARTS_OF_SPEECH = (
    "ADJ|ADP|ADV|AUX|CCONJ|DET|INTJ|NOUN|NUM|PART|PRON|PROPN|PUNCT|SCONJ|SYM|VERB|CONJ|PREP|POSS|PRO|PUNC|PRT|ART|"
    "COP|DEM|REL|NEG|IDEO|INT"
)
_POS_TAG = re.compile(
    rf"(?:(?i:{_PARTS_OF_SPEECH})|[NVX]|CC|CD|DT|FW|IN|JJ[RS]?|MD|NNP?S?|PRP\$?|RB[RS]?|RP|TO|UH|VB[DGNPZ]?|W[DPR][TB]?)"
    r"(?:[\d_.:+-].*)?"
)


def is_tag(text: str) -> bool:
    return text in _OUTSIDE or bool(ENTITY_TAG.fullmatch(text) or _POS_TAG.fullmatch(text))


def tag_kind(tags: Iterable[str]) -> TagKind | None:
    """None unless the tags themselves are evidence of a kind."""
    counts = Counter(tags)
    marked = {tag for tag in counts if ENTITY_TAG.fullmatch(tag)}
    others = set(counts) - marked - _OUTSIDE
    if 2 * sum(counts[tag] for tag in others if _POS_TAG.fullmatch(tag)) > counts.total():
        return "pos"
    if others and not marked and all(tag.lstrip("-").isdecimal() for tag in others):
        return None
    # No set of parts of speech has a fifth of its words under O.
    if 5 * sum(counts[tag] for tag in marked | _OUTSIDE) > counts.total() or (marked and others <= BLANKS):
        return "chunk" if marked and all(map(_CHUNK_TAG.fullmatch, marked)) else "ner"
    return None


def _from_io(tags: Sequence[str]) -> tuple[str, ...]:
    """IO tags have no prefix: a run of one type is one entity."""
    return tuple(
        "O" if tag in _OUTSIDE | BLANKS else f"{'I' if tag == before else 'B'}-{tag}"
        for before, tag in pairwise(["O", *tags])
    )


def _refuse(place: str, examples: Sequence[Example], wrong: set[str], advice: str) -> None:
    for example in examples if wrong else ():
        for index, tag in enumerate(example.tags):
            if tag in wrong:
                raise UserError(
                    f"{place}:{example.line_of(index)}: {example.words[index]!r} has the tag {tag!r}; {advice}"
                )


def _with_entity_tags(place: str, examples: Sequence[Example], tags: set[str]) -> list[Example]:
    marked = set(filter(ENTITY_TAG.fullmatch, tags))
    bare = tags - marked - _OUTSIDE - (set() if tags & _OUTSIDE else BLANKS)
    wrong = bare if marked else {tag for tag in bare if _MISSPELT_ENTITY_TAG.fullmatch(tag) or not tag[:1].isalpha()}
    _refuse(place, examples, wrong, "entity tags look like O, B-PER and I-PER")
    if bare and not bare <= {"B", "I"}:
        return [replace(example, tags=_from_io(example.tags)) for example in examples]
    renamed = dict.fromkeys(tags & (BLANKS | {"0"}), "O") | {tag: f"{tag}-ENTITY" for tag in bare}
    if not renamed:
        return list(examples)
    return [replace(example, tags=tuple(renamed.get(tag, tag) for tag in example.tags)) for example in examples]


def read_tags(
    place: str, examples: Sequence[Example], asked: TaskName | None, column_is_given: bool
) -> tuple[TaskName, list[Example]]:
    """The task that the tags are for, and the examples with their tags as that task spells them.

    Tags that are plainly of another task than the one `asked` are refused, unless the user also gave their column.
    """
    counts = Counter(tag for example in examples for tag in example.tags)
    tags, kind = set(counts), tag_kind(counts.elements())
    if tags <= BLANKS | {"-1", "-100"}:
        raise NoLabels(f"{place}: there are no tags, only {min(tags, default='')!r} in their place")
    if asked and asked not in KNOWN_TASKS:
        return asked, list(examples)
    shown = "ner" if kind == "chunk" else kind
    task = asked if asked in ("ner", "pos") and (shown is None or column_is_given) else shown
    sample = ", ".join(repr(tag) for tag, _ in counts.most_common(3))
    if task != "pos" and shown is None and all(tag.lstrip("-").isdecimal() for tag in tags):
        raise UserError(f"{place}: the tags are numbers; give them their names (such as B-PER), or pass --task pos")
    if task is None:
        raise UserError(
            f"{place}: tags such as {sample} are neither entity tags nor known parts of speech; "
            "pass --task pos or --task ner, or choose another column with --label_column"
        )
    if task == "pos":
        return task, list(examples)
    if shown == "pos":
        raise UserError(f"{place}: tags such as {sample} are parts of speech; check --task and --label_column")
    return task, _with_entity_tags(place, examples, tags)
