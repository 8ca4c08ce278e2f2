"""Learns a vocabulary by byte-pair merges, for a source model whose tokenizer is WordPiece or byte-level."""

import json
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from afrilm.core.errors import UserError
from afrilm.data_prep.clean import INVISIBLE
from afrilm.data_prep.tokenizer.unigram import stock_tokenizer, tidying

_LONGEST_WORD = 100  # WordPiece gives up on a longer one, so those are cut up first.
_PAGE = 128  # Unicode lays out scripts in blocks of about this many characters.
_COMMON_PAGE = 0.001


def running_text(words: Counter[str]) -> Iterator[str]:
    """The trainers take no counts."""
    for word, count in words.items():
        for done in range(0, count, 10_000):
            yield f" {word}" * min(10_000, count - done)


def rest_of_scripts(words: Counter[str]) -> str:
    """Printable ASCII, and all characters of the blocks that the text draws on: other text will need more of them."""
    pages: Counter[int] = Counter()
    for word, count in words.most_common(50_000):
        for character in word:
            pages[ord(character) // _PAGE] += count
    common = (page for page, count in pages.items() if count >= _COMMON_PAGE * pages.total())
    characters = (chr(point) for page in common for point in range(page * _PAGE, (page + 1) * _PAGE))
    return string.printable + "".join(each for each in characters if unicodedata.category(each)[0] in "LMNP")


def alphabet_of(backend: Tokenizer, characters: Iterable[str]) -> list[str]:
    """Each character as the start of a word and, unless it always stands alone, as the inside of one."""
    letters = sorted(set(backend.normalizer.normalize_str(" ".join(set(characters)))) - {" "})
    inside = (each for each in letters if len(backend.pre_tokenizer.pre_tokenize_str(f"a{each}")) == 1)
    return [*letters, *(backend.model.continuing_subword_prefix + each for each in inside)]


def _word_pieces(backend: Tokenizer, specials: list[str], words: Counter[str], characters: str, size: int) -> Any:
    """WordPiece makes a whole word unknown for one missing character, so the alphabet is complete before any merge."""
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [backend.pre_tokenizer, pre_tokenizers.Split(Regex(f".{{1,{_LONGEST_WORD}}}"), "isolated")]
    )
    alphabet = alphabet_of(backend, characters + rest_of_scripts(words))
    if len(alphabet) > size // 2:
        alphabet = alphabet_of(backend, characters)
    if len(specials) + len(alphabet) > size:
        raise UserError(f"this text's alphabet alone needs --vocab_size {len(specials) + len(alphabet)} or more")
    how = {name: getattr(backend.model, name) for name in ("unk_token", "continuing_subword_prefix")}
    # Named in advance, the alphabet gets the same ids each time, and those break the ties between merges.
    trainer = trainers.WordPieceTrainer(
        vocab_size=size,
        min_frequency=2,
        special_tokens=[*specials, *alphabet],
        continuing_subword_prefix=how["continuing_subword_prefix"],
        show_progress=False,
    )
    backend.train_from_iterator(running_text(words), trainer)
    return models.WordPiece(backend.get_vocab(False), max_input_chars_per_word=_LONGEST_WORD, **how)


def _byte_pairs(backend: Tokenizer, specials: list[str], words: Counter[str], size: int) -> Any:
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, min_frequency=2, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator(running_text(words), trainer)
    return backend.model


def like_source(source: Any) -> Tokenizer:
    """The source's pipeline, which also tidies text as cleaning does."""
    recipe = json.loads(source.backend_tokenizer.to_str()) | {"added_tokens": [], "padding": None, "truncation": None}
    if (recipe["normalizer"] or {}).get("type") == "BertNormalizer":
        recipe["normalizer"]["strip_accents"] = False  # An uncased model would take the tone marks off.
    pipeline = Tokenizer.from_str(json.dumps(recipe))
    steps = (recipe["normalizer"] or {}).get("normalizers", [])
    if not any(step.get("pattern") == {"Regex": INVISIBLE} for step in steps):
        pipeline.normalizer = normalizers.Sequence([*tidying(), *filter(None, [pipeline.normalizer])])
    return pipeline


def with_specials(model: Any, pipeline: Tokenizer, source: Any, max_length: int) -> Any:
    """A stock tokenizer of `model` in `pipeline`, with the source's special tokens."""
    backend = Tokenizer(model)
    backend.normalizer, backend.pre_tokenizer = pipeline.normalizer, pipeline.pre_tokenizer
    backend.decoder = pipeline.decoder
    last, first = ((token, model.token_to_id(token)) for token in (source.sep_token, source.cls_token))
    backend.post_processor = (
        processors.BertProcessing(last, first)
        if isinstance(model, models.WordPiece)
        else processors.RobertaProcessing(
            last, first, trim_offsets=isinstance(model, models.BPE), add_prefix_space=False
        )
    )
    return stock_tokenizer(backend, source.special_tokens_map, max_length, source.model_input_names)


def learn_like(source: Any, words: Counter[str], characters: str, size: int, max_length: int) -> Any:
    """A tokenizer that cuts words as `source` does, and has its special tokens. `characters` must all be spellable."""
    learner, specials = like_source(source), sorted(source.all_special_tokens, key=source.convert_tokens_to_ids)
    if isinstance(learner.model, models.WordPiece):
        return with_specials(_word_pieces(learner, specials, words, characters, size), learner, source, max_length)
    return with_specials(_byte_pairs(learner, specials, words, size), learner, source, max_length)
