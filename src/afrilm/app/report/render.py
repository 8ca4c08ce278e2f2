"""`afrilm report`: one self-contained HTML page, and the scores in each model's card."""

import errno
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jinja2

from afrilm.app.report import charts, fill_mask, published
from afrilm.app.report.collect import Corpus, ReportData, Run, collect
from afrilm.app.report.mistakes import MistakesSection
from afrilm.app.report.verdict import against_source
from afrilm.core import cards
from afrilm.core.console import clock, say
from afrilm.core.errors import UserError
from afrilm.core.layout.folders import PipelineFolder
from afrilm.core.outputs import write_page
from afrilm.core.text import read_text
from afrilm.eval import comparisons, tables
from afrilm.eval.comparisons import Statistics
from afrilm.eval.results import Result


class Table(NamedTuple):
    header: Sequence[str]
    lines: Sequence[Sequence[object]]


@dataclass(frozen=True)
class ScoresSection:
    table: Table
    own_columns: int  # The rest are published scores.
    notes: list[str]
    comparisons: Table
    mistakes: list[MistakesSection]


@dataclass(frozen=True)
class CorpusSection:
    runs: list[str]
    shares: Table
    cleaning: Table
    examples: dict[str, dict[str, list[str]]]


def _overview_line(run: Run) -> list[object]:
    recipe, model = run.record.recipe, run.model
    progress = run.logged("step", "tokens", "seconds")
    steps, tokens, seconds = progress[-1].tolist() if len(progress) else (0, 0, 0)
    shape = "continued" if recipe.from_model else f"{recipe.layers} × {recipe.hidden_size}"
    about = f"{model.architecture}, {shape}, {model.parameters / 1e6:.1f} M" if model else "not finished"
    loss = next((f"{row['eval_loss']:.3f}" for row in reversed(run.log) if "eval_loss" in row), "")
    return [run.name, about, int(steps), int(tokens), clock(seconds), round(tokens / seconds) if seconds else "", loss]


def _overview(runs: Sequence[Run]) -> Table:
    header = ["run", "model", "steps", "tokens", "training time", "tokens/s", "held-out loss"]
    return Table(header, list(map(_overview_line, runs)))


def _scores(results: Sequence[Result], known: Statistics, runs: Sequence[str]) -> ScoresSection:
    summaries = tables.summarise(results)
    (header, lines), theirs = tables.tabulate(summaries, known.interval), published.comparable(summaries)
    others = list(dict.fromkeys(model for _, scores in theirs.values() for model in scores))
    for line in lines:
        _, scores = theirs.get((line[0], line[1]), ("", {}))
        line += [f"{scores[model]:.1f}" if model in scores else "" for model in others]
    notes = tables.notes(summaries, known.interval)
    if others:
        sources = dict.fromkeys(source for source, _ in theirs.values())
        notes.append(f"Grey columns are published scores: {'; '.join(sources)}.")
    compared = Table(comparisons.HEADER, [each.cells() for each in known.comparisons(summaries)])
    own_first = sorted(summaries, key=lambda each: each.model not in runs)
    mistakes = [MistakesSection.of(each, analyses) for each in own_first if (analyses := known.analyses(each))]
    return ScoresSection(Table([*header, *others], lines), len(header), notes, compared, mistakes)


def _cleaning(corpus: Corpus) -> Table:
    reasons = dict.fromkeys(reason for stats in corpus.values() for reason, lines in stats.dropped.items() if lines)
    header = ["language", "lines", *(reason.replace("_", " ") for reason in reasons), "kept", "of which suspect"]
    lines = [
        [language, stats.read, *(stats.dropped.get(reason, 0) for reason in reasons), stats.kept, stats.suspect]
        for language, stats in corpus.items()
    ]
    return Table(header, lines)


def _training_shares(corpus: Corpus, exponent: float) -> list[float]:
    """A language is drawn by its number of sequences to that power, and each draw brings its mean length."""
    weights = [stats.train.tokens * max(1, stats.train.sequences) ** (exponent - 1) for stats in corpus.values()]
    return [weight / sum(weights) for weight in weights]


def _shares(corpus: Corpus, exponents: Sequence[float]) -> Table:
    header = ["language", "tokens", "tokens per word", "share of vocabulary"]
    lines = [
        [language, stats.tokens, f"{stats.tokens / max(1, stats.words):.2f}", f"{stats.vocabulary_share:.1%}"]
        for language, stats in corpus.items()
    ]
    for exponent in exponents:
        header.append(f"share of training at exponent {exponent:g}" if len(exponents) > 1 else "share of training")
        for line, share in zip(lines, _training_shares(corpus, exponent), strict=True):
            line.append(f"{share:.1%}")
    return Table(header, lines)


def _corpus(corpus: Corpus, runs: Sequence[Run]) -> CorpusSection:
    users = [run for run in runs if run.record.corpus == corpus]
    exponents = sorted({run.record.recipe.language_exponent for run in users}) or [1]
    examples = {language: stats.examples for language, stats in corpus.items() if stats.examples}
    return CorpusSection([run.name for run in users], _shares(corpus, exponents), _cleaning(corpus), examples)


def _mask_predictions(run: Run) -> list[fill_mask.MaskPrediction]:
    sentences = {language: stats.samples[0] for language, stats in run.record.corpus.items() if stats.samples}
    return fill_mask.predict_masks(run.folder.model, sentences)


def _invalid_note(found: ReportData) -> str:
    return (
        f"{found.invalid_results} fine-tuning run(s) are left out: through a fault in afrilm 0.2, they began from "
        "random word embeddings. Run `afrilm repair` on their pretrained model, and `afrilm evaluate` again."
    )


def _verdicts(found: ReportData) -> list[str]:
    results = found.named_by_run()
    return [
        line for run in found.runs if run.source_id for line in against_source(results, run.model_id, run.source_id)
    ]


def _page(found: ReportData, title: str, verdicts: Sequence[str]) -> str:
    runs, results = found.runs, found.named_by_run()
    languages = sorted({language for run in runs for language in run.record.corpus})
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    return environment.from_string(read_text(Path(__file__).with_name("report.html"))).render(
        title=title,
        runs=[run.name for run in runs],
        overview=_overview(runs),
        scores=_scores(results, found.statistics, [run.name for run in runs]) if results else None,
        verdicts=verdicts,
        comparisons_note=comparisons.NOTE,
        invalid=_invalid_note(found) if found.invalid_results else None,
        held_out=[charts.chart(language, [run.held_out(language) for run in runs]) for language in languages],
        training=[
            charts.chart("training loss", [run.logged("tokens", "loss") for run in runs]),
            charts.chart("tokens a second", [run.throughput() for run in runs], from_zero=True),
        ],
        size=(charts.WIDTH, charts.HEIGHT),
        corpora=[_corpus(corpus, runs) for corpus in found.corpora],
        mask_predictions={run.name: _mask_predictions(run) for run in runs if run.model},
    )


def _add_scores_to_card(run: Run, results: Sequence[Result]) -> None:
    """The table has every setting that was tried. The Hub's index has room for one score of each kind."""
    summaries = tables.summarise(results)
    indexed: dict[tuple[str, ...], tables.Summary] = {}
    for summary in summaries:
        indexed.setdefault((summary.dataset, summary.task, summary.metric, summary.split), summary)
    try:
        cards.update_scores(run.folder.model, list(indexed.values()), tables.as_markdown(summaries))
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        say(f"{run.folder.model} is read-only, so the scores were not added to its card")


def report(folders: Sequence[Path], out: Path | None) -> Path:
    found, out = collect(folders), out or folders[0]
    if out.is_dir():
        out = PipelineFolder(out).report
    title = ", ".join(dict.fromkeys(folder.resolve().name for folder in folders))
    verdicts = _verdicts(found)
    if not write_page(out, _page(found, title, verdicts) + "\n"):
        raise UserError(f"{out} was edited, or is not a report; move it away, or give `afrilm report` another --out")
    for run in found.runs:
        if results := found.results_of(run):
            _add_scores_to_card(run, results)
    if found.invalid_results:
        say(_invalid_note(found))
    say(f"The report is {out}")
    for line in verdicts:
        say(line)
    return out
