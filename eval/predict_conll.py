"""`afrilm predict` on CoNLL columns and CoNLL-U, a batch of sentences at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from afrilm.core.console import say
from afrilm.core.example import Example
from afrilm.core.formats.conll import LineParser, check_width, read_columns, split_fields
from afrilm.core.formats.conllu import Treebank, insert_predictions, parse_sentence
from afrilm.core.formats.examples import ReadOptions
from afrilm.core.formats.files import plain_format
from afrilm.core.formats.records import dump_json_lines
from afrilm.eval.predict_answers import describe_sentence, find_unused_name
from afrilm.eval.predict_input import LineSource, batch_items
from afrilm.eval.serving import Predictor


class _Block(NamedTuple):
    """A sentence's lines by number, with its comments and the line that ends it. It may have no words."""

    lines: dict[int, str]
    example: Example


def label_sentences(predictor: Predictor, examples: Sequence[Example], as_json: bool) -> str:
    """Return the answers as JSON or in the task's own format, for input whose format has no column for them."""
    dump = plain_format(predictor.task.name, predictor.by_word)[1]
    if predictor.by_word:
        predicted = predictor.label_examples([Example(example.words) for example in examples]) if examples else []
        return dump_json_lines(describe_sentence(predictor, each) for each in predicted) if as_json else dump(predicted)
    texts = predictor.predict([example.text for example in examples])
    if as_json:
        return dump_json_lines({"text": raw.text} | predictor.fields(raw) for raw in texts)
    return dump([sentence for raw in texts for sentence in raw.sentences])


def _label_blocks(
    predictor: Predictor,
    source: LineSource,
    blocks: Iterator[_Block],
    format_block: Callable[[_Block], Sequence[str]] | None,
    as_json: bool,
) -> Iterator[str]:
    for batch in batch_items(blocks, lambda block: len(block.example.text), source.is_stream):
        examples = [block.example for block in batch if block.example.words]
        if as_json or not format_block:
            yield label_sentences(predictor, examples, as_json)
            continue
        predicted = iter(predictor.label_examples(examples) if examples else [])
        labelled = (block._replace(example=next(predicted)) if block.example.words else block for block in batch)
        yield "".join(f"{line}\n" for block in labelled for line in format_block(block))


def _ends_with_sentence(lines: Sequence[str]) -> bool:
    return len(lines) > 1 and not split_fields(lines[-1]) and bool(split_fields(lines[-2])) and lines[-2][0] != "#"


def label_columns(predictor: Predictor, source: LineSource, options: ReadOptions, as_json: bool) -> Iterator[str]:
    """Append each word's tag to its line, which is the layout that conlleval reads."""
    if source.is_stream:
        source.extend_sample(_ends_with_sentence)
    sample = read_columns(source.place, source.sample)
    word_index = sample.columns.index(sample.find_word_column(options))
    first = sample.split(options, labelled=False).examples[0]
    has_prefixes = first.words[0] != first.source[0][word_index]
    header_name = find_unused_name("predicted_tag", sample.columns)
    say(f"{source.place}: CoNLL columns (words in column {word_index + 1})")
    header_lines = set()

    def read_blocks() -> Iterator[_Block]:
        lines, words = {}, {}
        for number, line, fields in LineParser(source.sample).parse_lines(source.strip_endings()):
            lines[number] = line
            if fields and number < first.line:
                header_lines.add(number)
            elif fields:
                check_width(source.place, number, fields, len(sample.columns))
                words[number] = fields[word_index].split(":", 1)[-1] if has_prefixes else fields[word_index]
            elif fields is not None:
                yield _Block(lines, Example(tuple(words.values()), word_lines=tuple(words)))
                lines, words = {}, {}
        yield _Block(lines, Example(tuple(words.values()), word_lines=tuple(words)))

    def format_block(block: _Block) -> list[str]:
        tags = dict.fromkeys(header_lines, header_name) | dict(
            zip(block.example.word_lines, block.example.tags, strict=True)
        )
        return [
            line.rstrip(" \t") + ("\t" if "\t" in line.rstrip() or len(sample.columns) == 1 else " ") + tags[number]
            if number in tags
            else line
            for number, line in block.lines.items()
        ]

    has_column = predictor.by_word and not predictor.task.whole_sentences
    return _label_blocks(predictor, source, read_blocks(), format_block if has_column else None, as_json)


def label_treebank(predictor: Predictor, source: LineSource, options: ReadOptions, as_json: bool) -> Iterator[str]:
    """CoNLL-U has exactly ten columns, so the answers go in their own, and comments keep what those held."""
    say(f"{source.place}: CoNLL-U")
    tag_column = str(Treebank(source.place, []).split(options, labelled=False).label_column)

    def make_block(lines: dict[int, str]) -> _Block:
        filled = [(number, line) for number, line in lines.items() if line.strip()]
        sentences = [parse_sentence(source.place, filled)] if filled else []
        examples = Treebank(source.place, sentences).split(options, labelled=False).examples
        return _Block(lines, examples[0] if examples else Example(()))

    def read_blocks() -> Iterator[_Block]:
        lines = {}
        for number, line in enumerate(source.strip_endings(), 1):
            lines[number] = line
            if not line.strip():
                yield make_block(lines)
                lines = {}
        yield make_block(lines)

    def format_block(block: _Block) -> list[str]:
        return [*insert_predictions(block.example, tag_column), ""] if block.example.words else [*block.lines.values()]

    has_column = predictor.task.name in ("pos", "parse")
    return _label_blocks(predictor, source, read_blocks(), format_block if has_column else None, as_json)
