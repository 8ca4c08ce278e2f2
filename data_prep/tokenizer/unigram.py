"""Learns a SentencePiece unigram vocabulary, and makes a stock fast tokenizer of it."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
import sentencepiece
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from afrilm.core.console import say
from afrilm.data_prep.clean import INVISIBLE, SPACE_LIKE
from afrilm.data_prep.corpus import Language, among, training
from afrilm.data_prep.tokenizer.seeds import find_seed_pieces

_SPECIALS = {
    "bos_token": "<s>",
    "pad_token": "<pad>",
    "eos_token": "</s>",
    "unk_token": "<unk>",
    "mask_token": "<mask>",
}
_RESERVED = len(_SPECIALS) + 256  # Every byte has a piece, so no text is ever unknown.
_THREADS = 16  # SentencePiece's result depends on this, so it is the same on every machine.
_LONGEST_WORD = 100  # Longer ones are cut up for learning: SentencePiece would skip them.
_SAMPLE_BYTES_A_LINE = 400  # Bounds the sample where lines are whole articles.
_MOST_CHARACTERS = 7_000_000  # Of distinct words, to bound memory.
_SEEDS_PER_PIECE = 4
_SEED_COUNT_DIVISOR = 100  # A seed occurs at least once for this many uses of the average piece.
# SentencePiece's time grows with the characters of its distinct words. More of them barely changes the vocabulary.
_TRAINING_CHARACTERS_PER_PIECE, _MIN_TRAINING_CHARACTERS = 110, 1_000_000


def size_for(text_bytes: int) -> int:
    """The thesis's 70,000 pieces for its 0.94 GB, and by the square root for less text."""
    return int(np.clip(round(70 * (text_bytes / 0.94e9) ** 0.5), 2, 70)) * 1000


def sample_words(languages: Sequence[Language], alpha: float, sample_size: int) -> Counter[str]:
    """Word counts of a sample of training lines in which a language with a share p of all lines weighs p^alpha.

    A language with too few lines for its weight has its counts scaled up, which is what repeating it would do.
    """
    generator = np.random.default_rng(0)
    available = np.array([language.count(training) for language in languages])
    weights = np.where(available > 0, available**alpha, 0)
    line_bytes = sum(language.size for language in languages) / available.sum()
    budget = sample_size * min(1, _SAMPLE_BYTES_A_LINE / line_bytes)
    taken = np.minimum(available, np.ceil(budget * weights / weights.sum())).astype(int)
    scales = weights / np.maximum(taken, 1)
    scales /= scales[taken > 0].min()

    total: Counter[str] = Counter()
    for language, lines, count, scale in zip(languages, available, taken, scales, strict=True):
        chosen = np.zeros(lines, bool)
        chosen[generator.choice(lines, count, replace=False)] = True
        for chunk in language.chunks(among(training, chosen), 2**25):
            words, counts = pc.value_counts(pc.split_pattern(chunk.text, " ").flatten()).flatten()
            scaled = np.floor(counts.to_numpy() * scale + generator.random(len(counts))).astype(int)
            total.update(dict(zip(words.to_pylist(), scaled.tolist(), strict=True)))
    return _thinned(total)


def _thinned(words: Counter[str]) -> Counter[str]:
    """The counts of a smaller sample, where this one has more distinct words than memory allows."""
    generator = np.random.default_rng(0)
    counts, lengths = np.array(list(words.values())), np.array([len(word) for word in words])
    while lengths @ (counts > 0) > _MOST_CHARACTERS:
        counts = generator.binomial(counts, 0.9)
    return Counter({word: count for word, count in zip(words, counts.tolist(), strict=True) if count})


def _rare_characters(words: Counter[str], room: int) -> str:
    """Those that are left to byte pieces, where the alphabet would otherwise crowd out the vocabulary."""
    text = pa.array(list(words))
    points = np.frombuffer("".join(words).encode("utf-32-le"), np.uint32)
    counts = np.bincount(points, np.repeat(list(words.values()), pc.utf8_length(text).to_numpy()))
    return "".join(map(chr, np.argsort(-counts, kind="stable")[room : np.count_nonzero(counts)]))


def _count_segments(words: Counter[str], rare_characters: str) -> Counter[str]:
    """Split `words` where no piece spans: at punctuation, digits, `rare_characters` and `<`. `▁` starts a word."""
    excluded = f"[<{regex.escape(rare_characters)}]"
    signs, letters = r"[\p{Common}\p{Inherited}--\p{Lm}]", r"[\P{Common}\p{Lm}]"
    runs = "|".join(f"[{characters}--{excluded}]{{1,{_LONGEST_WORD}}}" for characters in (signs, letters))
    find_segments, segments = regex.compile(f"▁?(?:{runs})", regex.V1).findall, Counter[str]()
    for word, count in words.items():
        is_one_segment = word.isalpha() and len(word) <= _LONGEST_WORD and not rare_characters
        for segment in [f"▁{word}"] if is_one_segment else find_segments(f"▁{word}"):
            segments[segment] = segments.get(segment, 0) + count
    return segments


def _sample_segments(segments: Counter[str], max_characters: int) -> Iterator[tuple[str, int]]:
    """Keep a segment that is rarer than a threshold with probability count / threshold, and give it that count.

    Expected counts stay the same, and common segments are untouched.
    """
    counts, lengths = np.array(list(segments.values())), np.array([len(segment) for segment in segments])
    threshold = 1
    while (np.minimum(1, counts / threshold) * lengths).sum() > max_characters:
        threshold += 1 + threshold // 10
    is_kept = np.random.default_rng(0).random(len(counts)) * threshold < counts
    return compress(zip(segments, np.maximum(counts, threshold).tolist(), strict=True), is_kept)


def _write_counts(path: Path, counts: Iterable[tuple[str, int]]) -> str:
    with path.open("w", encoding="utf-8") as table:
        table.writelines(f"{text}\t{count}\n" for text, count in counts)
    return str(path)


def _learn_pieces(words: Counter[str], size: int, scratch: Path) -> list[tuple[str, float]]:
    segments = _count_segments(words, _rare_characters(words, (size - _RESERVED) * 3 // 4))
    min_count = max(2, segments.total() // (_SEED_COUNT_DIVISOR * size))
    seeds = find_seed_pieces(segments, _SEEDS_PER_PIECE * size, min_count)
    sample = _sample_segments(segments, max(_MIN_TRAINING_CHARACTERS, _TRAINING_CHARACTERS_PER_PIECE * size))
    alphabet = [(character, 1) for character in sorted({"▁", "<", *"".join(segments)})]  # The sample may miss some.
    pa.default_memory_pool().release_unused()
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        input=[_write_counts(scratch / "words.tsv", chain(sample, alphabet))],
        input_format="tsv",
        add_dummy_prefix=False,
        seed_sentencepieces_file=_write_counts(scratch / "seeds.tsv", seeds),
        shrinking_factor=0.6,
        num_sub_iterations=1,
        model_writer=model,
        model_type="unigram",
        vocab_size=size - 1,  # <mask> comes last, as in XLM-R.
        hard_vocab_limit=False,
        character_coverage=1.0,
        byte_fallback=True,
        normalization_rule_name="identity",
        bos_id=0,
        pad_id=1,
        eos_id=2,
        unk_id=3,
        num_threads=_THREADS,
        minloglevel=2,
    )
    learnt = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [*((learnt.id_to_piece(index), learnt.get_score(index)) for index in range(len(learnt))), ("<mask>", 0.0)]


def tidying() -> list[normalizers.Normalizer]:
    """What cleaning does to a line, for a tokenizer to do to its users' text."""
    return [normalizers.Replace(Regex(INVISIBLE), ""), normalizers.Replace(Regex(SPACE_LIKE), " "), normalizers.NFC()]


def stock_tokenizer(backend: Tokenizer, specials: Mapping[str, str], max_length: int, inputs: Sequence[str]) -> Any:
    """Of the generic class, since a model's own rebuilds its pipeline on loading, and XLM-R's loses tone marks."""
    from transformers import AddedToken, PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        **{**specials, "mask_token": AddedToken(specials["mask_token"], lstrip=True, special=True)},
        model_max_length=max_length,
        model_input_names=list(inputs),
        clean_up_tokenization_spaces=False,
    )


def say_if_short(tokenizer: Any, size: int) -> Any:
    if len(tokenizer) < size:
        say(f"The text fills only {len(tokenizer):,} of the {size:,} pieces; the vocabulary has that many")
    return tokenizer


def learn_tokenizer(words: Counter[str], size: int, max_length: int, scratch: Path) -> Any:
    backend = Tokenizer(models.Unigram(_learn_pieces(words, size, scratch), unk_id=3, byte_fallback=True))
    backend.normalizer = normalizers.Sequence(tidying())
    # No piece reaches past a "<", so the text "<0x41>" or "<s>" is never taken for the piece of that name.
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.WhitespaceSplit(),
            pre_tokenizers.Metaspace(),
            pre_tokenizers.Split("<", "merged_with_previous"),
        ]
    )
    backend.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> </s> $B </s>", [("<s>", 0), ("</s>", 2)]
    )
    backend.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace()])
    specials = _SPECIALS | {"cls_token": "<s>", "sep_token": "</s>"}
    return stock_tokenizer(backend, specials, max_length, ["input_ids", "attention_mask"])
