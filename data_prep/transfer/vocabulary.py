"""`afrilm transfer`: gives a pretrained model a vocabulary for another text: a new one, or its own with additions."""

import copy
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import models as tokenizer_models

from afrilm.core import architectures, cards, models
from afrilm.core.console import say, show_table
from afrilm.core.errors import UserError
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.layout.folders import ModelFolder
from afrilm.core.manifest import Request
from afrilm.core.model_record import ModelRecord, Tokenization, TransferStats, VocabularyStats
from afrilm.core.outputs import claim, scratch_in, sync, write_text
from afrilm.core.ragged import Ragged
from afrilm.core.tokenization import TextEncoder
from afrilm.data_prep.clean import count_words
from afrilm.data_prep.config import TransferConfig
from afrilm.data_prep.corpus import Language, held_out, kept, training
from afrilm.data_prep.inputs import Inputs
from afrilm.data_prep.pack import Packer
from afrilm.data_prep.tokenizer.bpe import learn_like
from afrilm.data_prep.tokenizer.extend import extend
from afrilm.data_prep.tokenizer.unigram import learn_tokenizer, sample_words, say_if_short, size_for
from afrilm.data_prep.transfer import embedding_init

_CONTEXT_BYTES = 2**26  # Of text in which to look for like contexts, over all languages.
_MEASURED_BYTES = 2**20  # Of each language.


def _characters(languages: Sequence[Language]) -> str:
    seen = np.zeros(0x110000, bool)
    for language in languages:
        for chunk in language.chunks(kept, 2**24):
            seen[np.frombuffer("".join(chunk.text.to_pylist()).encode("utf-32-le"), np.uint32)] = True
    return "".join(map(chr, np.flatnonzero(seen)))


def _new_tokenizer(
    source: Any, length: int, languages: Sequence[Language], settings: TransferConfig, scratch: Path
) -> Any:
    # A row that starts from the source's knowledge needs less text than one that starts from nothing.
    size = settings.vocab_size or min(30_000, 3 * size_for(sum(language.size for language in languages)))
    say(f"Learning a vocabulary of {size:,} pieces")
    words = sample_words(languages, settings.alpha, settings.sample_size)
    if isinstance(source.backend_tokenizer.model, tokenizer_models.Unigram):
        return say_if_short(learn_tokenizer(words, size, length, scratch), size)
    return say_if_short(learn_like(source, words, _characters(languages), size, length), size)


def _extended_tokenizer(
    source: Any, length: int, languages: Mapping[str, Language], known: Collection[str], settings: TransferConfig
) -> Any:
    """The `known` languages have had their share of the vocabulary, and get more only if that is asked for."""
    everything = list(languages.values())
    new = [each for name, each in languages.items() if name not in known and each.count(training)]
    new = new or (everything if settings.new_pieces else [])
    most = size_for(sum(each.size for each in new)) if settings.new_pieces is None else settings.new_pieces
    words, new_words = (
        sample_words(each, settings.alpha, settings.sample_size) if each else Counter() for each in (everything, new)
    )
    return extend(source, words, new_words, _characters(everything), most, settings.vocabulary == "trim", length)


def _mix(old: Any, new: Any, languages: Sequence[Language], init: str) -> tuple[Any, np.ndarray]:
    """Weights [new, old] on the source's rows, and the noise to add to each new row, in standard deviations."""
    mix, unspellable = embedding_init.by_spelling(old, new)
    shared = list(embedding_init.shared_tokens(old, new))
    if init == "random":
        return mix, (~np.isin(np.arange(len(new)), shared)).astype(np.float32)
    if init == "context":
        packer, each = Packer(new, 1), _CONTEXT_BYTES // len(languages)
        texts = (language.sample(training, each) for language in languages)
        mix = embedding_init.with_contexts(
            mix, shared, Ragged.join([packer.encode(text) for text in texts if len(text)])
        )
    return mix, 0.1 * unspellable.astype(np.float32)  # Several of them may have one spelling in Latin letters.


def _moved(model: Any, tokenizer: Any, mix: Any, noise: np.ndarray) -> Any:
    """`model` for `tokenizer`. Whatever has a row for each token is mixed alike: embeddings and the output bias."""
    config, generator = copy.deepcopy(model.config), np.random.default_rng(0)
    config.vocab_size = len(tokenizer)
    for role in "pad", "bos", "eos", "cls", "sep":
        if getattr(config, f"{role}_token_id", None) is not None:
            token = {"bos": "cls", "eos": "sep"}.get(role, role)
            setattr(config, f"{role}_token_id", getattr(tokenizer, f"{token}_token_id"))
    first_position = architectures.named(config.model_type).first_position
    if first_position(config) != first_position(model.config):
        raise UserError("this model counts positions from its padding id, which cannot be kept in a new vocabulary")
    moved, weights = transformers.AutoModelForMaskedLM.from_config(config, dtype="float32"), model.state_dict()
    for name, parameter in moved.named_parameters():
        value = weights[name].numpy()
        if any(parameter is each for each in models.by_token(moved)):
            old = value.reshape(len(value), -1)[: mix.shape[1]]
            drawn = old.mean(0) + old.std(0) * generator.standard_normal((len(noise), old.shape[1]), np.float32)
            value = ((1 - noise[:, None]) * (mix @ old) + noise[:, None] * drawn).reshape(parameter.shape)
        parameter.data.copy_(torch.from_numpy(value))
    return moved


def _measure(model: Any, tokenizer: Any, languages: Mapping[str, Language]) -> VocabularyStats:
    """On held-out text, which the new vocabulary was not learnt from."""
    encoder, figures = TextEncoder(tokenizer), {}
    for name, language in languages.items():
        if len(text := language.sample(held_out, _MEASURED_BYTES)):
            ids = encoder.encode(text.to_pylist()).values
            unknown = float(np.mean(ids == tokenizer.unk_token_id))
            figures[name] = Tokenization(tokens_per_word=len(ids) / count_words(text), unknown=unknown)
    return VocabularyStats(languages=figures, vocab_size=len(tokenizer), parameters=model.num_parameters())


def _comparison(stats: TransferStats) -> list[list[str]]:
    sides, rows = (stats.before, stats.after), []
    for name in stats.before.languages:
        rows.append([f"{name}: tokens per word", *(f"{side.languages[name].tokens_per_word:.2f}" for side in sides)])
        rows.append([f"{name}: unknown tokens", *(f"{side.languages[name].unknown:.2%}" for side in sides)])
    return [
        *rows,
        ["vocabulary", *(f"{side.vocab_size:,}" for side in sides)],
        ["shared tokens", *(f"{stats.shared:,} ({stats.shared / side.vocab_size:.0%})" for side in sides)],
        ["parameters", *(f"{side.parameters / 1e6:.1f} M" for side in sides)],
    ]


def _build(
    source: str, inputs: Inputs, request: Request, settings: TransferConfig, folder: ModelFolder
) -> TransferStats:
    torch.manual_seed(0)  # For the head of a source that was saved without one.
    model, old = models.load_masked_lm(source), models.load_tokenizer(source)
    if isinstance(old.backend_tokenizer.model, tokenizer_models.BPE) and "Ġ" not in old.get_vocab():
        raise UserError(f"{source}: transfer takes WordPiece, unigram and byte-level BPE tokenizers, and this is none")
    named = inputs.clean()
    first_position = architectures.named(model.config.model_type).first_position
    languages, length = list(named.values()), model.config.max_position_embeddings - first_position(model.config)
    lineage, earlier = models.lineage(source, request.excluded), models.read_record(source)
    if settings.vocabulary == "new":
        new = _new_tokenizer(old, length, languages, settings, inputs.scratch)
    else:
        new = _extended_tokenizer(old, length, named, lineage.earlier_languages, settings)
    moved = _moved(model, new, *_mix(old, new, languages, settings.init))
    models.save(moved, new, folder.path)
    stats = TransferStats(
        request=request.model_dump(mode="json"),
        languages=list(named),
        before=_measure(model, old, named),
        after=_measure(moved, new, named),
        shared=len(embedding_init.shared_tokens(old, new)),
    )
    record = ModelRecord(**dict(lineage), transfer=stats, recipe=earlier.recipe if earlier else {})
    write_text(folder.card, cards.transfer_card(record, _comparison(stats)))
    record.write(folder.record)
    return stats


def _move_files(made: Path, out: Path) -> None:
    """Nothing loads without the configuration, and nothing counts as finished without the record: those go last."""
    order = {ModelFolder.config: 1, ModelFolder.record: 2}
    for path in sorted(made.iterdir(), key=lambda path: order.get(path.name, 0)):
        sync(path)
        path.replace(out / path.name)
    sync(out)


def transfer(source: str, corpus: str, out: Path, settings: TransferConfig, reading: ReadOptions) -> None:
    """Writes the model to `out`, unless that was already done from the same input and settings."""
    with claim(out, "transfer", ModelFolder.record), scratch_in(out) as scratch:
        inputs = Inputs.find(corpus, settings, reading, scratch)
        kept_as = None if settings.vocabulary == "new" else settings.vocabulary
        request = inputs.request(source=models.identity(source), vocabulary=kept_as)
        if ModelFolder(out).record.exists():
            stats = ModelRecord.read(ModelFolder(out).record).transfer
            if stats is None:
                raise UserError(f"{out} holds a trained model; give another --out")
            inputs.require_same(out, Request.model_validate(stats.request), request)
            say(f"{out} is already made from this model and text")
        else:
            stats = _build(source, inputs, request, settings, ModelFolder(scratch / "model"))
            _move_files(scratch / "model", out)
    show_table(["on held-out text", "before", "after"], _comparison(stats))
    say(f"The model is in {out}. Its new rows have yet to be trained, by `pretrain --from_model`.")
