"""A fine-tuned model in ONNX Runtime. It needs only that, numpy, regex and tokenizers."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np
from tokenizers import Tokenizer

from afrilm.core.errors import UserError, first_line
from afrilm.core.example import Example
from afrilm.core.layout.folders import OnnxFolder
from afrilm.core.outputs import read_versioned, write_json
from afrilm.core.ragged import Ragged
from afrilm.core.tokenization import spelt_out
from afrilm.eval import tasks
from afrilm.eval.features import Features, make_features, tokenize_with

FORMAT = 1
_WORDS_KEPT, _LONGEST_KEPT = 2**16, 40


def import_extra(name: str) -> Any:
    """Import a library of the `onnx` extra. onnxruntime sends telemetry unless the variable is set when it loads."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return import_module(name)
    except ImportError:
        advice = f"run `pip install {name.partition('.')[0]}`"
        if sys.version_info >= (3, 15):
            advice = f"onnxruntime has no build for Python 3.15, so use Python 3.14, and {advice}"
        raise UserError(f"ONNX needs {name}; {advice}") from None


@dataclass(frozen=True)
class OnnxRecord:
    """`afrilm-onnx.json`. Not a `Record`, since a server is not to need pydantic."""

    task: str
    arguments: dict[str, Any]
    splitting: dict[str, str]
    longest_sentence: int
    by_word: bool
    max_length: int
    spellings: list[tuple[int, list[int]]]  # The pieces for each special token that is met as text.
    cls_token_id: int
    sep_token_id: int
    stand_in_id: int

    @classmethod
    def read(cls, folder: OnnxFolder) -> Self:
        stored = read_versioned(folder.record, FORMAT)
        try:
            return cls(**{name: stored[name] for name in cls.__dataclass_fields__})
        except KeyError:
            raise UserError(f"{folder.record}: damaged, or not written by afrilm") from None

    def write(self, folder: OnnxFolder) -> None:
        write_json(folder.record, {"format": FORMAT, **asdict(self)})


def _encoder(file: Path, spellings: dict[int, list[int]]) -> Callable[[Sequence[str]], Ragged]:
    """As `TextEncoder`. A server gets tokenizers 1, where transformers holds other environments to 0.23."""
    tokenizer: Any = Tokenizer.from_file(str(file))
    if hasattr(tokenizer, "compile"):
        encode = partial(tokenizer.compile().encode, encode_special_tokens=True)
    else:
        tokenizer.encode_special_tokens, encode = True, tokenizer.encode

    def ids_of(text: str) -> list[int]:
        return spelt_out(encode(text.replace("\0", ""), add_special_tokens=False).ids, spellings)

    remembered = lru_cache(_WORDS_KEPT)(ids_of)
    return lambda texts: Ragged.of([(remembered if len(text) <= _LONGEST_KEPT else ids_of)(text) for text in texts])


class OnnxModel:
    def __init__(self, folder: OnnxFolder, threads: int | None = None) -> None:
        runtime = import_extra("onnxruntime")
        self.record = OnnxRecord.read(folder)
        self.task = tasks.named(self.record.task)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        try:
            self._session = runtime.InferenceSession(str(folder.graph), options, providers=["CPUExecutionProvider"])
            self._encode = _encoder(folder.tokenizer, dict(self.record.spellings))
        except Exception as error:  # Neither library has a narrower base.
            raise UserError(f"{folder.path}: cannot be loaded ({first_line(error)}); copy or export it again") from None
        self._decoder = self.task.decoder(self.record.arguments)

    def features(self, examples: Sequence[Example]) -> list[Features]:
        anchoring: Any = "word" if self.record.by_word else "window"
        sentences = tokenize_with(examples, self._encode, self.record.stand_in_id)
        return make_features(examples, sentences, anchoring, self.record.max_length)

    def logits(self, item: Features) -> np.ndarray:
        """A window at a time: int8 scales each input by its own range, so a batch would change its texts' answers."""
        first, last, outputs = self.record.cls_token_id, self.record.sep_token_id, []
        for row in range(len(item.windows)):
            ids = np.array([[first, *item.windows[row].tolist(), last]], np.int64)
            outputs.append(self._session.run(None, {"input_ids": ids})[0][0])
        return np.concatenate(outputs)[item.anchors] if self.record.by_word else np.stack(outputs)

    def predict(self, examples: Sequence[Example]) -> list[Example]:
        assert self._decoder
        return [self._decoder(self.logits(item), item.example) for item in self.features(examples)]
