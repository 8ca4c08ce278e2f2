"""Entity tags: IOB2 and its kin."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from afrilm.core.example import Example


@lru_cache(1024)
def _respell_tag(tag: str) -> str:
    return "O" if tag == "OUT" else {"L": "E", "U": "S"}.get(tag[0], tag[0]) + tag[1:]


def entity_tags(example: Example) -> list[str]:
    """In the spelling that seqeval knows."""
    return list(map(_respell_tag, example.tags))


def without_ends(tags: Sequence[str]) -> list[str]:
    """IOBES as IOB2, the only scheme whose entities transformers' pipeline puts together."""
    return [{"E": "I", "S": "B"}.get(tag[0], tag[0]) + tag[1:] for tag in tags]


def with_ends(tags: Sequence[str]) -> list[str]:
    """IOB2 as IOBES."""
    return [
        tag if tag == "O" or following == f"I{tag[1:]}" else {"I": "E", "B": "S"}[tag[0]] + tag[1:]
        for tag, following in pairwise([*tags, "O"])
    ]


def inside_tag(tag: str) -> str:
    return "O" if tag == "O" else f"I{tag[1:]}"


def may_follow(before: str, tag: str) -> bool:
    return tag[0] not in "IE" or (before[0] in "BI" and before[1:] == tag[1:])


def marks_ends(sentences: Sequence[Sequence[str]]) -> bool:
    return any(tag[0] in "ES" for tags in sentences for tag in tags)


def entity_spans(tags: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    """Each entity's type, first word and the word after its last, by conlleval's rules."""
    first = 0
    for index, (tag, following) in enumerate(pairwise([*tags, "O"]), 1):
        if following[0] in "IE" and may_follow(tag, following):
            continue
        if tag != "O":
            yield tag[2:], first, index
        first = index
