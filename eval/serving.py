"""`afrilm.load`: a fine-tuned model to call on raw text. On an ONNX folder, nothing here imports torch."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from itertools import batched, islice
from pathlib import Path
from typing import Any

from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.formats.words import Span, Splitting, split_sentences, well_formed, word_spans
from afrilm.core.layout.folders import OnnxFolder
from afrilm.eval.tasks import Task
from afrilm.eval.tasks.base import RawText

TEXTS_AT_ONCE = 4096
_MOST_WORDS = 500  # In a sentence. Text that shows no end by then is cut there.


@dataclass(frozen=True)
class Predictor:
    """Call it with a text for one answer, or with a list of texts for a list. docs/serving.md has their shapes."""

    task: Task
    labels: Sequence[str]
    by_word: bool = field(repr=False)
    splitting: Splitting = field(repr=False)
    longest_sentence: int = field(repr=False)
    label_examples: Callable[[Sequence[Example]], list[Example]] = field(repr=False)  # As the harness does.

    def _sentence_spans(self, text: str) -> list[Sequence[Span]]:
        if not self.by_word:
            return [[(0, len(text))]] if text.strip() else []
        spans = word_spans(text, self.splitting)
        if spans and len(spans) <= self.longest_sentence and not self.task.whole_sentences:
            return [spans]
        return list(split_sentences(text, spans, _MOST_WORDS))

    def predict(self, texts: Sequence[str]) -> list[RawText]:
        spans = list(map(self._sentence_spans, texts))
        examples = [
            Example(tuple(text[start:end] for start, end in sentence))
            for text, sentences in zip(map(well_formed, texts), spans, strict=True)
            for sentence in sentences
        ]
        found = iter(self.label_examples(examples) if examples else [])
        return [RawText(text, own, list(islice(found, len(own)))) for text, own in zip(texts, spans, strict=True)]

    def fields(self, raw: RawText) -> dict[str, Any]:
        """The answer, as the fields of a row or a JSON object."""
        answer = self.task.answer(raw, self.labels)
        return answer if isinstance(answer, dict) else {self.task.answer_key: answer}

    def __call__(self, texts: str | Iterable[str]) -> Any:
        if isinstance(texts, str):
            return self([texts])[0]
        answers = []
        for batch in batched(texts, TEXTS_AT_ONCE, strict=False):
            if others := [text for text in batch if not isinstance(text, str)]:
                raise TypeError(f"give a text or a list of texts, not {type(others[0]).__name__}")
            answers += [self.task.answer(raw, self.labels) for raw in self.predict(batch)]
        return answers


def _from_onnx(folder: OnnxFolder, threads: int | None) -> Predictor:
    from afrilm.eval.onnx_model import OnnxModel

    model = OnnxModel(folder, threads)
    record = model.record
    labels = record.arguments["labels"]
    return Predictor(model.task, labels, record.by_word, record.splitting, record.longest_sentence, model.predict)


def _from_transformers(folder: Path, threads: int | None) -> Predictor:
    import torch

    from afrilm.core import hardware
    from afrilm.eval.model import TaskModel
    from afrilm.eval.predictor import label_examples

    if threads:
        torch.set_num_threads(threads)
    model = TaskModel.load(folder).place(hardware.fastest_precision())
    head, record = model.head, model.record
    return Predictor(
        model.task, head.labels, head.by_word, record.splitting, record.longest_sentence, partial(label_examples, model)
    )


def load(model: str | Path, threads: int | None = None) -> Predictor:
    """A model that `evaluate` saved, or its export to ONNX. `threads` limits the cores that it uses."""
    folder = OnnxFolder(Path(model))
    if folder.record.is_file():
        return _from_onnx(folder, threads)
    if not find_spec("torch"):
        raise UserError(f"{model}: without torch, only a folder from `afrilm export --onnx` can be loaded")
    return _from_transformers(folder.path, threads)
