"""Corpus statistics: what was dropped from each language and why, and how well the vocabulary serves it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from afrilm.core.console import say, show_table
from afrilm.core.manifest import LanguageStats
from afrilm.data_prep.clean import DropReason
from afrilm.data_prep.corpus import Block, Language, Selection, held_out, kept

_EXAMPLES, _EXAMPLE_LENGTH = 2, 160
_MOST_UNKNOWN = 0.01


@dataclass(frozen=True)
class Review:
    suspect: int
    examples: dict[str, list[str]]
    samples: list[str]


def _shortened(line: str) -> str:
    return line if len(line) <= _EXAMPLE_LENGTH else f"{line[:_EXAMPLE_LENGTH].rsplit(' ', 1)[0]} …"


def _dropped_as(reason: DropReason) -> Selection:
    return lambda block: block.reasons == reason


def _suspect(block: Block) -> np.ndarray:
    return block.suspect & kept(block)


def write_review(name: str, language: Language, folder: Path) -> Review:
    """Writes the lines that were dropped or are suspect to a file for each reason."""
    selections = {reason.name: _dropped_as(reason) for reason in DropReason if reason > DropReason.empty}
    examples: dict[str, list[str]] = {}
    for reason, selection in (selections | {"suspect": _suspect}).items():
        for chunk in language.chunks(selection, 2**24):
            lines = chunk.text.to_pylist()
            spread = lines[:: math.ceil(len(lines) / _EXAMPLES)]
            examples.setdefault(reason, [_shortened(line) for line in spread])
            with (folder / f"{name}.{reason}.txt").open("a", encoding="utf-8") as file:
                file.write("\n".join(lines) + "\n")
    by_length = sorted(language.sample(held_out, 2**14).to_pylist(), key=len)
    samples = [_shortened(line) for line in by_length[len(by_length) // 4 :][:_EXAMPLES]]
    return Review(language.count(_suspect), examples, samples)


def vocabulary_shares(uses: np.ndarray) -> list[float]:
    """From counts [language, piece]: the share of the pieces that each language uses more densely than any other."""
    owners = (uses / np.maximum(uses.sum(1, keepdims=True), 1)).argmax(0)[uses.any(0)]
    return (np.bincount(owners, minlength=len(uses)) / uses.shape[1]).tolist()


def _show_lines(languages: Mapping[str, LanguageStats]) -> None:
    reasons = [
        reason.name for reason in DropReason if any(each.dropped.get(reason.name) for each in languages.values())
    ]
    counts = [
        [each.read, *(each.dropped[reason] for reason in reasons), each.kept, each.eval.lines]
        for each in languages.values()
    ]
    rows = [[name, *row] for name, row in zip(languages, counts, strict=True)]
    header = ["language", "lines", *(reason.replace("_", "\n") for reason in reasons), "kept", "of which\nheld out"]
    show_table(header, [*rows, ["all", *np.sum(counts, axis=0).tolist()]])


def _show_tokens(languages: Mapping[str, LanguageStats]) -> None:
    total = sum(each.train.tokens for each in languages.values())
    rows = [
        [
            name,
            each.tokens,
            f"{each.tokens / max(1, each.words):.2f}",
            f"{each.vocabulary_share:.1%}",
            f"{each.train.tokens / max(1, total):.1%}",
        ]
        for name, each in languages.items()
    ]
    show_table(["language", "tokens", "tokens\nper word", "share of\nvocabulary", "share of\ntraining text"], rows)


def show(languages: Mapping[str, LanguageStats], review: Path) -> None:
    _show_lines(languages)
    say("")
    _show_tokens(languages)
    for name, each in languages.items():
        if not each.train.sequences:
            say(f"{name} has no text left to train on")
        if (unknown := each.unknown_tokens / max(1, each.tokens)) > _MOST_UNKNOWN:
            say(f"This tokenizer cannot spell {name}: {unknown:.0%} of its tokens are unknown")
    if counted := ", ".join(f"{name} {each.suspect:,}" for name, each in languages.items() if each.suspect):
        say(f"Kept, though they seem to be in another language (--wrong_language drop removes them): {counted}")
    say(f"Dropped and suspect lines are in {review}")
