"""The job of `afrilm prepare --tokenizer` in `datasets`, on all cores. Arguments: TEXT TOKENIZER OUT."""

import os
import re
import sys
import unicodedata
from pathlib import Path

import datasets
import numpy as np
import transformers
import xxhash

from afrilm.data_prep import language_id
from afrilm.data_prep.clean import INVISIBLE, SPACE_LIKE

_WORD, _LETTER, _SENTENCE_END = re.compile("[^ ፡።]+"), re.compile(r"[^\W_]"), re.compile("[.!?።፧؟۔]")
_NOT_LETTERS = re.compile(r"[\W_]+")


def _sentence_hashes(line: str) -> list[int]:
    """Blind to case, diacritics and punctuation, to keep a sentence from both sides of the split."""
    folded = unicodedata.normalize("NFKD", line).casefold()
    sentences = [folded, *(each for each in _SENTENCE_END.split(folded) if each.count(" ") >= 5)]
    return [xxhash.xxh3_64_intdigest(_NOT_LETTERS.sub("", each).encode()) >> 1 for each in sentences]


def clean(batch: dict[str, list[str]]) -> dict[str, list]:
    tidy = (re.sub(SPACE_LIKE, " ", re.sub(INVISIBLE, "", line)) for line in batch["text"])
    lines = [" ".join(unicodedata.normalize("NFC", line).split()) for line in tidy]
    lines = [line for line in lines if len(_WORD.findall(line)) >= 6 and _LETTER.search(line)]
    return {
        "text": lines,
        "hash": [xxhash.xxh3_64_intdigest(line.encode()) >> 1 for line in lines],
        "sentences": list(map(_sentence_hashes, lines)),
        "guess": list(map(language_id.guess, lines)),
        "script": language_id.scripts_of(lines),
        "file": batch["file"][: len(lines)],
    }


def main() -> None:
    text, tokenizer, out = Path(sys.argv[1]), transformers.AutoTokenizer.from_pretrained(sys.argv[2]), sys.argv[3]
    files, cores = sorted(text.iterdir()), len(os.sched_getaffinity(0))
    parts = [datasets.Dataset.from_text(str(path), cache_dir=out) for path in files]
    data = datasets.concatenate_datasets([part.add_column("file", [n] * len(part)) for n, part in enumerate(parts)])
    data = data.map(clean, batched=True, num_proc=cores)

    columns, kept = data.remove_columns(["text", "sentences"]).with_format("numpy")[:], np.zeros(len(data), bool)
    kept[np.unique(columns["hash"], return_index=True)[1]] = True
    for number, path in enumerate(files):
        own = columns["file"] == number
        kept[own] &= ~language_id.suspects(path.stem, columns["guess"][own], columns["script"][own])
    held_out = columns["hash"] % 50 == 0
    sentences = data.data.column("sentences").combine_chunks()
    hashes, owners = sentences.flatten().to_numpy(), sentences.value_parent_indices().to_numpy()
    held_out[owners[np.isin(hashes, hashes[kept[owners] & ~held_out[owners]])]] = False

    def encode(lines: list[str]) -> dict[str, list]:
        return {"ids": tokenizer(lines, add_special_tokens=False, return_attention_mask=False)["input_ids"]}

    # Each result is written to disk as it is made.
    for side in kept & held_out, kept & ~held_out:
        chosen = data.select(np.flatnonzero(side))
        chosen.map(encode, batched=True, num_proc=cores, input_columns="text", remove_columns=data.column_names)


if __name__ == "__main__":
    main()
