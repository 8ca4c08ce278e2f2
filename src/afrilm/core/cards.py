"""Model cards. They are published with the model, so they hold no local path and none of the user's text."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import CardData, ModelCard, ModelCardData

from afrilm.core.card_metadata import Score, card_data, license_id
from afrilm.core.console import markdown_table, say
from afrilm.core.errors import UserError, first_line
from afrilm.core.layout.folders import ModelFolder, OnnxFolder
from afrilm.core.model_record import ModelRecord
from afrilm.core.outputs import write_page, write_text
from afrilm.core.text import read_text

_SIGNATURE = "<!-- afrilm "
_AFRILM_SNIPPET = (
    '```python\nimport afrilm\n\nmodel = afrilm.load(".")\nprint(model("Put your own sentence here."))\n```'
)


@dataclass(frozen=True)
class Usage:
    """How to call a model through `transformers.pipeline`."""

    pipeline: str
    aggregation_strategy: str | None = None
    takes_words: bool = False  # A list of words, in place of a raw sentence.
    all_scores: bool = False  # Of every label, and not only of the best.


def _join(data: CardData, parts: Sequence[str]) -> str:
    return "\n\n".join([f"---\n{data.to_yaml()}\n---", *parts]) + "\n"


def _snippet(usage: Usage) -> list[str]:
    options = f', aggregation_strategy="{usage.aggregation_strategy}"' if usage.aggregation_strategy else ""
    options += ", top_k=None" if usage.all_scores else ""
    if usage.pipeline == "fill-mask":
        arguments = 'f"Put your own {model.tokenizer.mask_token} here."'
    elif usage.takes_words:
        arguments = '["Put", "your", "own", "words", "here", "."], is_split_into_words=True'
    else:
        arguments = '"Put your own sentence here."'
    return [
        "## Use",
        'With transformers 4.57 or newer, in the model\'s folder, or with its path or Hub name in place of `"."`:',
        "```python\nfrom transformers import pipeline\n\n"
        f'model = pipeline("{usage.pipeline}", model="."{options})\nprint(model({arguments}))\n```',
    ]


def _settings(settings: Mapping[str, Any]) -> list[str]:
    """One that did not apply, such as the time limit of a run of so many steps, is left out."""
    used = {name: value for name, value in settings.items() if value is not None}
    return ["## Settings", f"```yaml\n{yaml.safe_dump(used, sort_keys=False, allow_unicode=True)}```"]


def _decontamination(record: ModelRecord) -> list[str]:
    parts = ["## Decontamination"]
    if record.excluded:
        rows = [[each.dataset, each.split, each.items] for each in record.excluded]
        parts += [
            "These were kept out of the text, at every stage:",
            markdown_table(["data set", "split", "items"], rows),
        ]
    else:
        parts.append("None: the text may hold any benchmark's test sentences.")
    if record.external_source:
        parts.append("Training began from another model, whose own text was not checked.")
    return parts


def transfer_card(record: ModelRecord, comparison: Sequence[Sequence[str]]) -> str:
    data = card_data("fill-mask", record.transfer.languages if record.transfer else [], record.external_source)
    parts = [
        "# A masked language model with a new vocabulary",
        "Made with `afrilm transfer`. The embeddings of its new tokens have not been trained.",
        markdown_table(["on held-out text", "before", "after"], comparison),
        *_snippet(Usage("fill-mask")),
        *_decontamination(record),
    ]
    return _join(data, parts)


def pretrained_card(
    record: ModelRecord, scores: Sequence[Score] = (), table: str = "", license: str | None = None
) -> str:
    """`scores` are for the Hub, and `table` shows them to a reader."""
    languages = list(dict.fromkeys([*record.languages, *record.earlier_languages]))
    data = card_data("fill-mask", languages, record.external_source, record.hub_dataset, scores)
    data.license = license
    held_out = {name: [f"{loss:.3f}", f"{math.exp(loss):.1f}"] for name, loss in record.held_out_loss.items()}
    rows = [[name, f"{tokens:,}", *held_out.get(name, ["", ""])] for name, tokens in record.languages.items()]
    parts = [
        f"# A masked language model ({record.architecture})",
        f"{record.parameters:,} parameters, trained with afrilm for {record.steps:,} steps on "
        f"{record.tokens:,} tokens.",
        *_snippet(Usage("fill-mask")),
        "## Data",
        markdown_table(["language", "training tokens", "held-out loss", "perplexity"], rows),
        *([markdown_table(["trained on before"], zip(record.earlier_languages))] if record.earlier_languages else []),
        *_decontamination(record),
    ]
    if scores:
        parts += ["## Scores after fine-tuning", table]
    how = {"precision": record.precision, "extended_at": record.extended_at or None}
    return _join(data, [*parts, *_settings(record.recipe | how)])


def finetuned_card(
    *,
    task: str,
    usage: Usage | None,
    labels: Sequence[str],
    thresholds: Sequence[float] = (),
    base_model: str,
    languages: Sequence[str],
    settings: Mapping[str, Any],
    scores: Sequence[Score],
    table: str,
) -> str:
    """`usage` is None for a task that transformers has no pipeline for. `base_model` is a Hub name or a short name."""
    parts = [f"# An encoder fine-tuned for {task}", "Made with `afrilm evaluate`."]
    parts += _snippet(usage) if usage else ["## Use", "transformers loads the encoder alone."]
    parts += [
        "With afrilm, which answers as the scores below were made, and takes text of any length:",
        _AFRILM_SNIPPET,
    ]
    columns = {"id": range(len(labels)), "label": labels} | ({"threshold": thresholds} if thresholds else {})
    parts += ["## Labels", markdown_table(list(columns), zip(*columns.values(), strict=True)), "## Scores", table]
    data = card_data(usage.pipeline if usage else None, languages, base_model, scores=scores)
    return _join(data, [*parts, *_settings({"base_model": base_model, **settings})])


def read_card(path: Path) -> ModelCard:
    try:
        return ModelCard(read_text(path))
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise UserError(f"{path}: its front matter cannot be read ({first_line(error)})") from None


def onnx_card(original: Path, about: str) -> str:
    """The card of the fine-tuned model, with its licence, labels and scores, and another way to use it."""
    card = read_card(original) if original.is_file() else ModelCard("---\ntags: [afrilm]\n---\n# A fine-tuned encoder")
    card.data["library_name"] = "onnx"
    title, *sections = card.text.partition(_SIGNATURE)[0].strip().split("\n\n## ")
    use = [
        "## Use",
        "In the model's folder, with afrilm, onnxruntime, tokenizers and regex. It needs no torch.",
        _AFRILM_SNIPPET,
    ]
    return _join(card.data, [title, about, *use, *(f"## {each}" for each in sections if not each.startswith("Use\n"))])


def update_scores(folder: Path, scores: Sequence[Score], table: str) -> None:
    """Rewrites a pretrained model's card with these scores. Its licence stays, and dev scores never replace test's."""
    model = ModelFolder(folder)
    earlier = read_card(model.card).data if model.card.exists() else ModelCardData()
    had_test = any(result.dataset_split == "test" for result in earlier.get("eval_results") or [])
    if had_test and not any(score.split == "test" for score in scores):
        say(f"{model.card} keeps its test scores, since these are on dev only")
        return
    text = pretrained_card(ModelRecord.read(model.record), scores, table, earlier.get("license"))
    if not write_page(model.card, text):
        say(f"{model.card} has been edited, so the scores were not added to it")


def set_license(folder: Path, name: str) -> None:
    """`afrilm card`: only the model's owner knows what its data and its base model allow."""
    path, identifier = ModelFolder(folder).card, license_id(name)
    if not path.is_file() or not (ModelFolder(folder).config.is_file() or OnnxFolder(folder).record.is_file()):
        raise UserError(f"{folder}: no model with a card; give the folder that holds {ModelFolder.weights}")
    card = read_card(path)
    card.data["license"] = identifier
    # A card that its owner has edited stays theirs: it is not signed again, and so is never rewritten.
    if not write_page(path, card.content.rpartition(_SIGNATURE)[0]):
        write_text(path, card.content)
    say(f"{path} now gives the licence as {identifier}")
