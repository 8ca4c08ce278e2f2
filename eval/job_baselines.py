"""The baseline's predictions and scores for a command's jobs. Each is trained once, and only if it is needed."""

from collections.abc import Hashable, Iterable

from afrilm.core.example import Example
from afrilm.eval.config import FinetuneConfig
from afrilm.eval.jobs import Benchmark, FinetuneJob
from afrilm.eval.results import BaselineScores, Result


class JobBaselines:
    def __init__(self, settings: FinetuneConfig) -> None:
        self._settings = settings
        self._found: dict[Hashable, list[Example] | None] = {}  # By the task, and the hashes of train and of a split.

    def _predicted(self, job: FinetuneJob, split_hash: str) -> list[Example] | None:
        train_hash, dev_hash = job.training_hashes
        if (job.task.name, train_hash, split_hash) not in self._found:
            baseline = job.task.baseline(job.examples("train"))
            splits = {dev_hash: job.examples("dev")}
            splits |= {each.hashes["test"]: list(each.splits["test"].examples) for each in job.targets}
            for key, examples in splits.items():
                self._found[job.task.name, train_hash, key] = baseline(examples) if baseline else None
        return self._found[job.task.name, train_hash, split_hash]

    def predictions(self, job: FinetuneJob, target: Benchmark) -> list[Example] | None:
        """For its test split, if that is to be scored."""
        is_scored = not (self._settings.dev_only or target.splits["test"].hidden)
        return self._predicted(job, target.hashes["test"]) if is_scored else None

    def scores(self, job: FinetuneJob, target: Benchmark, earlier: Iterable[Result]) -> BaselineScores | None:
        """`earlier` are the folder's results, of any model, which may have them already."""
        task, strict = job.task, job.is_strict(self._settings)
        same = task.name, strict, job.hashes(target)
        stored = [each.baseline for each in earlier if each.baseline and (each.task, each.strict, each.data) == same]
        best = max(stored, key=lambda each: each.test is not None, default=None)
        if best and (best.test or self._settings.dev_only or target.splits["test"].hidden):
            return best
        if not (on_dev := self._predicted(job, job.training_hashes[1])):
            return None
        on_test = self.predictions(job, target)
        return BaselineScores(
            name=task.baseline_name,
            dev=task.score(job.examples("dev"), on_dev, strict),
            test=task.score(target.splits["test"].examples, on_test, strict) if on_test else None,
        )
