"""Preparing text, and starting to train on much of it.

As a script, it compares the whole of `afrilm prepare`, vocabulary included, with that of another checkout.
"""

import argparse
import json
import resource
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import Bench, Row, afrilm, faster, script, timed

from afrilm.core.console import markdown_table
from afrilm.core.outputs import writing
from afrilm.data_prep.config import CleanConfig
from afrilm.data_prep.sources import find_corpus


def lines_by_language(corpus: Path) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for source in find_corpus(str(corpus), CleanConfig()).sources:
        lines = (" ".join(line.split()) for block in source.blocks() for line in block.split("\n"))
        found.setdefault(source.language, []).extend(line for line in lines if line.count(" ") >= 5)
    return found


def _recombined(bench: Bench, megabytes: int) -> Path:
    """Distinct lines, each the start of one real line and the end of another.

    In every other one the two words at the seam are fused, so that new words keep coming, as they do in real text.
    """
    folder, generator = bench.inputs / f"text-{megabytes}", np.random.default_rng(0)
    if folder.exists():
        return folder
    languages = lines_by_language(bench.corpus)
    times = megabytes * 1e6 / sum(len(line.encode()) + 1 for lines in languages.values() for line in lines)
    with writing(folder) as partial:
        partial.mkdir()
        for name, lines in languages.items():
            seams = [line.rfind(" ", 0, len(line) // 2) + 1 for line in lines]
            starts = [line[:seam].rstrip() for line, seam in zip(lines, seams, strict=True)]
            ends = [line[seam:] for line, seam in zip(lines, seams, strict=True)]
            pairs = generator.integers(len(lines), size=(round(times * len(lines)), 2)).tolist()
            with (partial / f"{name}.txt").open("w", encoding="utf-8") as file:
                file.writelines(f"{starts[a]}{' ' * ((a + b) % 2)}{ends[b]}\n" for a, b in pairs)
    return folder


def against_datasets(bench: Bench) -> Iterator[Row]:
    text, tokenizer = _recombined(bench, 100), bench.data("70k", "--vocab_size", 70000) / "tokenizer"
    ours = afrilm("prepare", text, "--out", bench.new(), "--tokenizer", tokenizer).seconds
    theirs = script("stock_prepare", text, tokenizer, bench.new()).seconds
    yield faster("Cleaning, deduplicating and encoding 100 MB", ours, "datasets", theirs)


def _grows(work: str, small: float, large: float) -> Row:
    return [work, f"{large:.1f} s", "100 MB", f"{small:.1f} s", f"{large / small:.1f} times as long"]


def at_scale(bench: Bench) -> Iterator[Row]:
    starts, resumes = [], []
    for megabytes in 100, 1000:
        data, run = bench.new(), bench.new()
        text = _recombined(bench, megabytes)
        afrilm("prepare", text, "--out", data, "--vocab_size", 70000)
        training = "pretrain", "--data", data, "--out", run, "--steps", 2, "--save_every", 1, "--eval_tokens", 1
        starts.append(afrilm(*training).seconds)
        for finished in run / "model", run / "checkpoints" / "step-00000002":
            shutil.rmtree(finished)
        resumes.append(afrilm(*training).seconds)
    yield _grows("Starting on 1 GB, and 2 steps", *starts)
    yield _grows("Resuming on 1 GB, and 1 step", *resumes)


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_checkout(checkout: Path, corpus: Path, output_directory: Path) -> dict[str, float]:
    """Run `prepare` from `checkout` with default settings, and return its costs and its tokens per word."""
    cpu_seconds, environment = _get_child_cpu_seconds(), {"PYTHONPATH": str(checkout.resolve() / "src")}
    outcome = timed("-m", "afrilm", "prepare", corpus, "--out", output_directory, environment=environment)
    manifest = json.loads((output_directory / "manifest.json").read_bytes())
    return {
        "seconds": outcome.seconds,
        "CPU seconds": _get_child_cpu_seconds() - cpu_seconds,
        "peak memory, GB": outcome.gigabytes,
        "vocabulary size": manifest["vocab_size"],
        **{f"tokens per word, {name}": each["tokens"] / each["words"] for name, each in manifest["languages"].items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", type=Path, help="directories of language directories; they are merged")
    parser.add_argument("--baseline", required=True, type=Path, help="a checkout of the version to compare with")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "corpus")
        for index, directory in enumerate(arguments.corpora):
            for language in filter(Path.is_dir, directory.iterdir()):
                (corpus / language.name).mkdir(parents=True, exist_ok=True)
                (corpus / language.name / str(index)).symlink_to(language.resolve())
        current = measure_checkout(Path(__file__).parents[2], corpus, Path(scratch, "current"))
        baseline = measure_checkout(arguments.baseline, corpus, Path(scratch, "baseline"))
    rows = [
        [name, f"{value:.5g}", f"{baseline[name]:.5g}", f"{baseline[name] / value:.3f}"]
        for name, value in current.items()
    ]
    print(markdown_table(["", "this checkout", "baseline", "baseline / this"], rows))


if __name__ == "__main__":
    main()
