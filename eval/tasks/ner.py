"""Named-entity recognition."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from afrilm.core.example import Example
from afrilm.eval.metrics import Scores, overlap_scores
from afrilm.eval.tagging_schemes import entity_spans, entity_tags, inside_tag, marks_ends, may_follow, without_ends
from afrilm.eval.tasks.base import Outcome, RawText, Task

if TYPE_CHECKING:
    from afrilm.core.formats.examples import Split
    from afrilm.eval.baselines import Baseline
    from afrilm.eval.decoding import Decoder
    from afrilm.eval.heads.base import Head

type Entity = tuple[str, int, int, int]  # Its type, its sentence, its first word, and the word after its last.
type Scheme = Literal["IOB2", "IOBES"] | None  # None selects conlleval's rules.


def _find_strict_scheme(gold: Sequence[Example], strict: bool) -> Scheme:
    """Return the scheme of the whole gold split, which the predictions are held to, or None unless `strict`."""
    return ("IOBES" if marks_ends(list(map(entity_tags, gold))) else "IOB2") if strict else None


@lru_cache(2**15)
def _find_sentence_entities(tags: tuple[str, ...], scheme: Scheme) -> tuple[tuple[str, int, int], ...]:
    """seqeval finds them, but does not count them: its own counting calls numpy in a deprecated way.

    Results are cached, since each epoch and seed scores the same gold tags, and mostly the same predictions.
    """
    from seqeval.metrics.sequence_labeling import get_entities
    from seqeval.scheme import IOB2, IOBES, Entities

    spelt = entity_tags(Example((), tags))
    if not scheme:
        return tuple((kind, first, last + 1) for kind, first, last in get_entities(spelt))
    found = Entities([spelt], IOBES) if scheme == "IOBES" else Entities([without_ends(spelt)], IOB2)
    return tuple((each.tag, each.start, each.end) for each in found.entities[0])


def _entities(examples: Sequence[Example], scheme: Scheme) -> set[Entity]:
    return {
        (kind, number, first, end)
        for number, example in enumerate(examples)
        for kind, first, end in _find_sentence_entities(example.tags, scheme)
    }


class Ner(Task):
    name = "ner"
    metrics = ("f1",)
    has_strict_mode = True
    baseline_name = "a list of the training entities"
    answer_key = "entities"
    hub_task = "token-classification"
    tags_pieces = True
    made_up_names = 0.1
    agreement = 3
    can_be_taught = True

    def labels(self, examples: Sequence[Example]) -> set[str]:
        """The types of entity."""
        return {tag[2:] for example in examples for tag in entity_tags(example) if tag != "O"}

    def why_meaningless(self, examples: Sequence[Example], split: str) -> str | None:
        if not self.labels(examples):
            use = "there is nothing to learn" if split == "train" else "F1 would be 0 whatever the model does"
            return f"the {split} split has no entities, so {use}; check the file and --label_column"
        return None

    def name_words(self, example: Example) -> list[bool]:
        return [tag != "O" for tag in entity_tags(example)]

    def head_arguments(self, train: Sequence[Example], as_in_paper: bool) -> dict[str, Any]:
        sentences = list(map(entity_tags, train))
        if as_in_paper:
            return {"labels": sorted({"O"}.union(*sentences)), "constrained": False}
        pairs = [pair for tags in sentences for pair in pairwise(["O", *without_ends(tags)])]
        labels = {"O"} | {tag for _, tag in pairs}
        # In IOB1 or IO tagging an entity rightly starts with I-, and must not be forbidden to.
        marks_starts = 4 * sum(not may_follow(*pair) for pair in pairs) < sum(tag[0] == "B" for _, tag in pairs)
        return {
            "labels": sorted(labels | set(map(inside_tag, labels))),
            "constrained": marks_starts,
            "restore_ends": marks_ends(sentences),
        }

    def head_class(self) -> type[Head]:
        from afrilm.eval.heads.tagging import EntityHead

        return EntityHead

    def decoder(self, arguments: dict[str, Any]) -> Decoder:
        from afrilm.eval.decoding import TagDecoder

        return TagDecoder(**arguments)

    def score(self, gold: Sequence[Example], predicted: Sequence[Example], strict: bool = False) -> Scores:
        scheme = _find_strict_scheme(gold, strict)
        true, guessed = _entities(gold, scheme), _entities(predicted, scheme)
        by_type = {}
        for kind in sorted({entity[0] for entity in true | guessed}):
            own, found = ({entity for entity in side if entity[0] == kind} for side in (true, guessed))
            by_type[kind] = overlap_scores(own, found) | {"support": len(own)}
        return {**overlap_scores(true, guessed), "by_type": by_type}

    def baseline(self, train: Sequence[Example]) -> Baseline:
        from afrilm.eval.baselines import gazetteer

        return gazetteer(train)

    def collect_outcomes(
        self, gold: Sequence[Example], predicted: Sequence[Example], labels: Sequence[str], strict: bool
    ) -> list[list[Outcome]]:
        scheme = _find_strict_scheme(gold, strict)
        return [list(self._compare_entities(*pair, scheme)) for pair in zip(gold, predicted, strict=True)]

    def _compare_entities(self, gold: Example, predicted: Example, scheme: Scheme) -> Iterator[Outcome]:
        """An entity with other ends than the gold one is two mistakes, as it is for F1."""
        true, guessed = (
            {(first, end): kind for kind, first, end in _find_sentence_entities(side.tags, scheme)}
            for side in (gold, predicted)
        )
        for first, end in sorted(true | guessed):
            chance = fmean(predicted.probabilities[first:end] or [0])
            yield Outcome(first, end, true.get((first, end)), guessed.get((first, end)), chance)

    def answer(self, raw: RawText, labels: Sequence[str]) -> list[dict[str, Any]]:
        return [
            raw.part(spans[first][0], spans[end - 1][1], kind, fmean(sentence.probabilities[first:end]))
            for spans, sentence in raw.labelled()
            for kind, first, end in entity_spans(entity_tags(sentence))
        ]

    def write_predictions(self, gold: Split, predicted: Sequence[Example]) -> str:
        """Some corpora write OUT for O."""
        outside = "OUT" if any("OUT" in example.tags for example in gold.examples) else "O"
        return gold.dump(
            [replace(each, tags=tuple(outside if tag == "O" else tag for tag in each.tags)) for each in predicted]
        )
