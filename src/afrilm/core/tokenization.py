"""Text into token ids, with any encoder's fast tokenizer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tokenizers import AddedToken, Tokenizer

from afrilm.core.ragged import Ragged

_BATCH, _GROUP = 2**15, 64
_MARK = "\0"


class TextEncoder:
    """Encodes text as text: a literal `<mask>` in it does not become the special token. Nothing is added or cut off."""

    def __init__(self, tokenizer: Any) -> None:
        self._backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.add_tokens([AddedToken(_MARK, normalized=False)])
        self._backend.encode_special_tokens = True
        self._group = _GROUP
        twice = self._together(["a", "a"])
        if not np.array_equal(twice[0], twice[1]):
            self._group = 1  # This tokenizer treats the start of its input specially.
        # A unigram model can still match a special token's name, as an ordinary piece. Those are spelt out.
        self.spellings = {
            token_id: [piece.id for character in token for piece in self._backend.model.tokenize(character)]
            for token in tokenizer.all_special_tokens
            if (token_id := tokenizer.convert_tokens_to_ids(token)) != tokenizer.unk_token_id
        }

    def _together(self, texts: Sequence[str]) -> Ragged:
        """Each call of the tokenizer costs as much as several words, so many texts go in one, with a mark between."""
        groups = [_MARK.join([*texts[at : at + self._group], ""]) for at in range(0, len(texts), self._group)]
        ids = Ragged.of([each.ids for each in self._backend.encode_batch_fast(groups, add_special_tokens=False)]).values
        ends = np.flatnonzero(ids == self._backend.token_to_id(_MARK))
        return Ragged(np.delete(ids, ends), np.append(0, ends - np.arange(len(ends))))

    def encode(self, texts: Sequence[str]) -> Ragged:
        batches = ([text.replace(_MARK, "") for text in texts[at : at + _BATCH]] for at in range(0, len(texts), _BATCH))
        ids = Ragged.join([Ragged.of([]), *map(self._together, batches)])
        if any(token_id in ids.values for token_id in self.spellings):
            return Ragged.of([spelt_out(ids[row].tolist(), self.spellings) for row in range(len(ids))])
        return ids


def spelt_out(ids: Sequence[int], spellings: Mapping[int, Sequence[int]]) -> list[int]:
    return [new for old in ids for new in spellings.get(old, [old])]


def word_starts(tokenizer: Any) -> np.ndarray:
    """For each id, whether its token begins a word: by `▁` (SentencePiece), `Ġ` (byte-level) or no `##` (WordPiece)."""
    tokens = [token or "" for token in tokenizer.convert_ids_to_tokens(range(len(tokenizer)))]
    if type(tokenizer.backend_tokenizer.model).__name__ == "WordPiece":
        return np.array(
            [not token.startswith(tokenizer.backend_tokenizer.model.continuing_subword_prefix) for token in tokens]
        )
    mark = max("▁Ġ", key=lambda mark: sum(token.startswith(mark) for token in tokens))
    return np.array([token.startswith((mark, "፡")) for token in tokens])
