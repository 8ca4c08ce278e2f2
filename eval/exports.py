"""The tables of a folder of scores, as files: Markdown to read, CSV for a program, and LaTeX for a paper."""

import re
import statistics
from collections.abc import Iterable, Sequence

from afrilm.core.console import markdown_table
from afrilm.core.errors import printable
from afrilm.core.formats.delimited import dump_table
from afrilm.core.formats.records import Fields
from afrilm.core.layout.folders import ScoresFolder
from afrilm.core.outputs import remove, write_text
from afrilm.eval import comparisons, tables
from afrilm.eval.comparisons import Comparison, Statistics
from afrilm.eval.tables import Summary

_LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # Or at a row's start it would be an argument of the line break before it, as would a star.
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
}


def _escaped(text: str) -> str:
    plain = printable(" ".join(text.split()))
    return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(character, character) for character in plain))


def latex_table(header: Sequence[str], lines: Iterable[Sequence[str]], names: int, notes: Iterable[str]) -> str:
    """A booktabs `tabular`, whose first `names` columns are text."""
    first, *rows = (" & ".join(map(_escaped, cells)) + r" \\" for cells in (header, *lines))
    comments = [f"% {_escaped(note)}" for note in notes]
    begin = rf"\begin{{tabular}}{{{'l' * names}{'r' * (len(header) - names)}}}"
    parts = [r"% Needs \usepackage{booktabs}.", *comments, begin, r"\toprule", first, r"\midrule", *rows]
    return "\n".join([*parts, r"\bottomrule", r"\end{tabular}", ""])


def _score_row(summary: Summary, interval: tuple[float, float] | None) -> Fields:
    spread = statistics.stdev(summary.values) if len(summary.values) > 1 else None
    low, high = interval or (None, None)
    teacher, plan = summary.first.teacher, summary.first.plan
    figures = {"mean": summary.mean, "sd": spread, "low": low, "high": high, "baseline": summary.baseline}
    return {
        **{name: getattr(summary, name) for name in ("model", "dataset", "task", "metric", "split")},
        "seeds": len(summary.values),
        **{name: None if value is None else round(value, 2) for name, value in figures.items()},
        "excluded": summary.excluded,
        "teacher": teacher and teacher.name,
        "teacher_score": summary.teacher and round(summary.teacher, 2),
        "linear_teacher": plan.linear_teacher,
        "unlabelled_lines": teacher.lines if teacher else plan.unlabelled_lines,
        "settings": ", ".join(summary.first.settings.list_overrides()),
    }


def _comparison_row(comparison: Comparison) -> Fields:
    tested, against = comparison.tested, comparison.against
    return {
        **{name: getattr(comparison.summary, name) for name in ("dataset", "task", "metric", "model")},
        "against": against.model if against else tables.BASELINE,
        "difference": round(comparison.mean, 2),
        "low": tested and round(tested.interval[0], 2),
        "high": tested and round(tested.interval[1], 2),
        "p": tested and float(f"{tested.p_value:.3g}"),
        "model_teachers": comparison.summary.teacher_names,
        "against_teachers": against and against.teacher_names,
    }


def write_tables(folder: ScoresFolder, summaries: Sequence[Summary], known: Statistics) -> None:
    compared = list(known.comparisons(summaries))
    lines = [each.cells() for each in compared]
    texts = dict.fromkeys([folder.csv, folder.latex, folder.comparisons_csv, folder.comparisons_latex], "")
    markdown = []
    if summaries:
        markdown.append(tables.as_markdown(summaries, known.interval))
        texts[folder.csv] = dump_table(_score_row(each, known.interval(each)) for each in summaries)
        notes = tables.notes(summaries, known.interval)
        texts[folder.latex] = latex_table(*tables.tabulate(summaries, known.interval), 2, notes)
    if compared:
        markdown += [markdown_table(comparisons.HEADER, lines), comparisons.NOTE]
        texts[folder.comparisons_csv] = dump_table(map(_comparison_row, compared))
        texts[folder.comparisons_latex] = latex_table(comparisons.HEADER, lines, 4, [comparisons.NOTE])
    write_text(folder.table, "\n".join(f"{part}\n" for part in markdown))
    for path, text in texts.items():
        if text:
            write_text(path, text)
        else:
            remove(path)
