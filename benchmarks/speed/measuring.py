"""Runs commands against the clock, and makes the rows of the table."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from afrilm.core.console import say

MBERT, XLMR = "google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base"
# What a careful user of stock transformers would set. afrilm gets no settings.
_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40), "THP_MEM_ALLOC_ENABLE": "1"}
BASELINE = "baseline checkout"
Row = list[str]  # The work, afrilm's figure, the baseline, its figure, the ratio.


@dataclass(frozen=True)
class Outcome:
    seconds: float
    gigabytes: float  # The peak resident memory of all its processes together.
    printed: str

    @property
    def figures(self) -> dict[str, float]:
        return json.loads(self.printed.splitlines()[-1])


def _resident(process: psutil.Process) -> int:
    with suppress(psutil.NoSuchProcess):
        return sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))
    return 0


def timed(*words: object, environment: dict[str, str] | None = None) -> Outcome:
    """Runs Python with these arguments."""
    command, peak, started = [sys.executable, *map(str, words)], 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as messages:
        process = psutil.Popen(command, stdout=printed, stderr=messages, env=os.environ | (environment or {}))
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                peak = max(peak, _resident(process))
                process.communicate(timeout=0.02 if time.perf_counter() - started < 2 else 0.2)
        seconds = time.perf_counter() - started
        printed.seek(0)
        messages.seek(0)
        if process.returncode and "--mistyped" not in command:
            sys.exit(f"{' '.join(command)} failed:\n{messages.read()[-3000:]}")
        say(f"{seconds:6.1f} s {peak / 1e9:4.1f} GB  {' '.join(Path(word).name for word in command[1:])}")
        return Outcome(seconds, peak / 1e9, printed.read())


def afrilm(*words: object) -> Outcome:
    return timed("-m", "afrilm", *words)


def in_turn(*sides: Callable[[], Sequence[float]], rounds: int = 2) -> list[list[float]]:
    """Each side's mean figures. The sides alternate, so that a machine's changing speed falls on all alike."""
    found = [[side() for side in sides] for _ in range(rounds)]
    return [list(map(statistics.fmean, zip(*own, strict=True))) for own in zip(*found, strict=True)]


def logged(run: Path, key: str = "loss") -> list[dict]:
    return [row for row in map(json.loads, (run / "metrics.jsonl").read_text().splitlines()) if key in row]


def script(name: str, *words: object, environment: dict[str, str] | None = None) -> Outcome:
    """One of the scripts beside this one. Those of stock libraries get the allocator's settings."""
    environment = (environment or {}) | (_ALLOCATOR if "stock" in name else {})
    return timed(Path(__file__).with_name(f"{name}.py"), *words, environment=environment)


def faster(work: str, ours: float, baseline: str, theirs: float) -> Row:
    """From two times."""
    return [work, f"{ours:.1f} s", baseline, f"{theirs:.1f} s", f"{theirs / ours:.2f}x"]


def alone(work: str, figure: str) -> Row:
    return [work, figure, "", "", ""]


@dataclass(frozen=True)
class Bench:
    corpus: Path
    benchmarks: Path
    inputs: Path  # What is not timed, and may be kept between runs.
    scratch: Path
    baseline: Path | None  # Another checkout of afrilm, to time beside this one.
    xlmr: str

    @property
    def has_gpu(self) -> bool:
        from afrilm.core.hardware import gpu_count

        return gpu_count() > 0

    @property
    def checkouts(self) -> list[dict[str, str]]:
        """The environments in which `-m afrilm` is this checkout, and the baseline if there is one."""
        if not self.baseline:
            return [{}]
        paths = [str(self.baseline.resolve() / "src"), *filter(None, [os.environ.get("PYTHONPATH")])]
        return [{}, {"PYTHONPATH": os.pathsep.join(paths)}]

    def data(self, name: str, *options: object, part: str = "") -> Path:
        if not (self.inputs / name / "manifest.json").exists():
            afrilm("prepare", self.corpus / part, "--out", self.inputs / name, *options)
        return self.inputs / name

    @property
    def small_data(self) -> Path:
        return self.data("8k", "--vocab_size", 8000, *self.exclusion)

    @property
    def usual_data(self) -> Path:
        """With about the vocabulary that `run` chooses for the news corpus."""
        return self.data("16k", "--vocab_size", 16000, *self.exclusion)

    @property
    def exclusion(self) -> list[object]:
        return ["--exclude", self.benchmarks / "masakhaner", self.benchmarks / "topics"]

    @property
    def small_model(self) -> Path:
        """Of the default shape. It is trained only enough to have scores worth keeping."""
        if not (self.inputs / "laptop" / "model").exists():
            length = "--steps", 1100, "--batches_per_step", 1
            afrilm("pretrain", "--data", self.usual_data, "--out", self.inputs / "laptop", *length)
        return self.inputs / "laptop" / "model"

    def new(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))
