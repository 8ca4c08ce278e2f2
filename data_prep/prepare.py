"""`afrilm prepare`: a corpus becomes a tokenizer, shards and a manifest."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from afrilm.core import models, shards
from afrilm.core.console import Meter, say
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.layout.folders import DataFolder
from afrilm.core.manifest import LanguageStats, Manifest, Request, SplitCounts
from afrilm.core.outputs import claim, remove, scratch_in, writing
from afrilm.core.ragged import Ragged
from afrilm.data_prep import stats
from afrilm.data_prep.clean import DropReason
from afrilm.data_prep.config import PrepareConfig
from afrilm.data_prep.corpus import Chunk, Language, held_out, kept, training
from afrilm.data_prep.inputs import Inputs
from afrilm.data_prep.pack import Packer
from afrilm.data_prep.tokenizer.unigram import learn_tokenizer, sample_words, say_if_short, size_for

_ENCODED_AT_ONCE = 2**24  # Bytes, at about 20 bytes of memory for each.
_THREADS = 2  # Each holds that much. The tokenizer itself uses every core.


@dataclass
class _Encoded:
    """What one language's shards hold."""

    splits: dict[str, SplitCounts]
    token_counts: np.ndarray


def _learn_tokenizer(languages: Sequence[Language], settings: PrepareConfig, scratch: Path) -> Any:
    size = settings.vocab_size or size_for(sum(language.size for language in languages))
    say(f"Learning a vocabulary of {size:,} pieces")
    words = sample_words(languages, settings.alpha, settings.sample_size)
    return say_if_short(learn_tokenizer(words, size, settings.max_length, scratch), size)


def _write_shards(
    languages: dict[str, Language], tokenizer: Any, settings: PrepareConfig, folder: Path
) -> dict[str, _Encoded]:
    packer, dtype = Packer(tokenizer, settings.max_length - 2), shards.token_type(len(tokenizer))
    encoded = {name: _Encoded({}, np.zeros(len(tokenizer), int)) for name in languages}
    selections = {"train": training, "eval": held_out}
    total, done = sum(language.count(kept) for language in languages.values()), 0

    def encode(chunk: Chunk) -> tuple[Ragged, int]:
        runs = chunk.runs if settings.sequences == "documents" else None
        return packer.sequences(packer.encode(chunk.text), runs), len(chunk.text)

    def sequences(name: str, split: str) -> Iterator[Ragged]:
        nonlocal done
        chunks = languages[name].chunks(selections[split], _ENCODED_AT_ONCE)
        for ids, lines in threads.map(encode, chunks, buffersize=_THREADS):
            encoded[name].token_counts += np.bincount(ids.values, minlength=len(tokenizer))
            yield ids
            done += lines
            meter.update(done / total, name)

    with Meter("Encoding") as meter, ThreadPoolExecutor(_THREADS) as threads:
        for name, language in languages.items():
            for split, selection in selections.items():
                count, tokens = shards.write_shard(folder, name, split, sequences(name, split), dtype)
                lines = language.count(selection)
                encoded[name].splits[split] = SplitCounts(lines=lines, sequences=count, tokens=tokens)
    return encoded


def _language_stats(
    language: Language, review: stats.Review, encoded: _Encoded, unknown_id: int | None, vocabulary_share: float
) -> LanguageStats:
    counts = language.drop_counts()
    return LanguageStats(
        read=counts.total(),
        kept=counts[DropReason.kept],
        dropped={reason.name: counts[reason] for reason in DropReason if reason != DropReason.kept},
        suspect=review.suspect,
        examples=review.examples,
        samples=review.samples,
        words=sum(block.count_words(kept(block)) for block in language.blocks),
        train=encoded.splits["train"],
        eval=encoded.splits["eval"],
        tokens=int(encoded.token_counts.sum()),
        unknown_tokens=0 if unknown_id is None else int(encoded.token_counts[unknown_id]),
        vocabulary_share=vocabulary_share,
    )


def _build(inputs: Inputs, request: Request, settings: PrepareConfig, out: DataFolder) -> Manifest:
    for unfinished in out.shards, out.tokenizer, out.review:
        remove(unfinished)
    tokenizer = models.load_tokenizer(settings.tokenizer) if settings.tokenizer else None
    languages = inputs.clean(by_document=settings.sequences == "documents")
    tokenizer = tokenizer or _learn_tokenizer(list(languages.values()), settings, inputs.scratch)
    with writing(out.tokenizer) as folder:
        models.save_tokenizer(tokenizer, folder)
    with writing(out.shards) as folder:
        folder.mkdir()
        encoded = _write_shards(languages, tokenizer, settings, folder)
    with writing(out.review) as folder:
        folder.mkdir()
        reviews = {name: stats.write_review(name, language, folder) for name, language in languages.items()}
    shares = stats.vocabulary_shares(np.array([each.token_counts for each in encoded.values()]))
    return Manifest(
        **dict(request),
        vocab_size=len(tokenizer),
        token_type=shards.token_type(len(tokenizer)),
        languages={
            name: _language_stats(language, reviews[name], encoded[name], tokenizer.unk_token_id, share)
            for (name, language), share in zip(languages.items(), shares, strict=True)
        },
        files=shards.hash_contents(out),
        hub_dataset=inputs.corpus.hub_dataset,
        skipped=inputs.corpus.skipped,
    )


def prepare(corpus: str, out: Path, settings: PrepareConfig, reading: ReadOptions) -> shards.PreparedData:
    """Prepares `corpus` into `out`, unless that was already done from the same input and settings."""
    folder = DataFolder(out)
    with claim(out, "data", DataFolder.manifest), scratch_in(out) as scratch:
        inputs = Inputs.find(corpus, settings, reading, scratch)
        request = inputs.request(tokenizer=settings.tokenizer and models.identity(settings.tokenizer))
        if folder.manifest.exists():
            data = shards.PreparedData.open(out)
            inputs.require_same(out, data.manifest, request)
            data.verify()
            say(f"{out} is already prepared from this text")
        else:
            data = shards.PreparedData(out, _build(inputs, request, settings, folder))
            data.manifest.write(folder.manifest)
    stats.show(data.manifest.languages, folder.review)
    return data
