"""A fine-tuned model as a teacher: whether it can be one, its scores, and its fastest precision."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from afrilm.core import hardware, models
from afrilm.core.console import say
from afrilm.core.example import Example
from afrilm.eval.config import FinetuneConfig
from afrilm.eval.int8 import int8_works, to_int8
from afrilm.eval.jobs import Benchmark, FinetuneJob
from afrilm.eval.metrics import Scores
from afrilm.eval.model import TaskModel
from afrilm.eval.predictor import label_examples
from afrilm.eval.results import TeacherScores
from afrilm.eval.task_record import TaskRecord
from afrilm.eval.training_items import read_adjacent_result, read_training_items

_NARROWEST_FOR_INT8 = 512  # Below it, rounding the inputs costs what the products save.
_CHECKED, _LEAST_AGREEMENT = 48, 0.93  # Dev items, and the share of their labels that int8 must leave as they are.


def fine_tuned_record(source: str, job: FinetuneJob) -> TaskRecord | None:
    """How to run `source` as it is, if it has a head for this task and these very labels."""
    config, task, train = models.load_config(source), job.task, job.examples("train")
    record, labels = (
        TaskRecord.of(task, train, as_in_paper=False),
        [label for _, label in sorted(config.id2label.items())],
    )
    kind = task.head_class().auto_class.removeprefix("AutoModel")
    if not any(name.endswith(kind) for name in config.architectures or ()):
        return None
    if set(labels) - set(record.arguments["labels"]) or task.labels([Example((), tuple(labels))]) != task.labels(train):
        return None
    return record.model_copy(update={"arguments": record.arguments | {"labels": labels}})


class Teacher:
    def __init__(self, source: str, job: FinetuneJob, precision: str) -> None:
        record = fine_tuned_record(source, job)
        assert record
        self._source, self._job, self._precision, self._record = source, job, precision, record
        self._result, self.training_items = read_adjacent_result(source), read_training_items(source)
        self.name = self._result.model if self._result else models.short_name(source)
        self.model_id, self.splitting = models.identity(source), record.splitting

    def _load(self) -> TaskModel:
        return TaskModel(self._source, self._record, new_head=False).place(self._precision)

    @cached_property
    def _exact(self) -> TaskModel:
        return self._load()

    @cached_property
    def _fast(self) -> TaskModel:
        exact = self._exact
        is_wide = exact.hf_model.config.hidden_size >= _NARROWEST_FOR_INT8
        if hardware.is_gpu(exact.device) or self._precision != "fp32" or not (is_wide and int8_works()):
            return exact
        sample, fast = self._job.examples("dev")[:_CHECKED], self._load()
        to_int8(fast.hf_model.base_model)
        pairs = zip(label_examples(exact, sample), label_examples(fast, sample), strict=True)
        # Most words are outside any entity, and would hide the rest.
        tags = [pair for one, other in pairs for pair in zip(one.tags, other.tags, strict=True) if pair != ("O", "O")]
        if sum(one == other for one, other in tags) >= _LEAST_AGREEMENT * len(tags):
            return fast
        say(f"In int8, {self.name} gives other labels on dev, so it labels in fp32")
        return exact

    def get_ready(self) -> None:
        """Loading and checking are not to count as labelling."""
        self._fast.eval()

    def label(self, examples: Sequence[Example]) -> list[Example]:
        """A text keeps its probabilities, in the order of the sorted labels, which is the student's."""
        labels, found = self._fast.head.labels, label_examples(self._fast, examples)
        if self._fast.head.by_word:
            return [Example(each.words, each.tags) for each in found]
        order = sorted(range(len(labels)), key=labels.__getitem__)
        return [replace(each, probabilities=tuple(round(each.probabilities[n], 4) for n in order)) for each in found]

    def scores(self, target: Benchmark, settings: FinetuneConfig) -> TeacherScores:
        """What it was pretrained on is known only for a model that `evaluate` made from these very splits."""
        job, strict, test = self._job, self._job.is_strict(settings), target.splits["test"]
        own = self._result if self._result and self._result.data == job.hashes(target) else None
        stored = own if own and own.strict == strict else None

        def measured(examples: Sequence[Example]) -> Scores:
            return job.task.score(examples, label_examples(self._exact, examples), strict)

        has_same_train = self._result is not None and self._result.data.train == job.training_hashes[0]
        is_tested = not (settings.dev_only or test.hidden)
        return TeacherScores(
            name=self.name,
            dev=stored.dev if stored else measured(job.examples("dev")),
            test=((stored and stored.test) or measured(test.examples)) if is_tested else None,
            training_items_checked=self.training_items is not None or has_same_train,
            excluded=own.excluded if own else None,
            dev_excluded=own.dev_excluded if own else None,
        )
