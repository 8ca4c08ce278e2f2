"""What can make a model's score mean less than it seems to. All of it is found, and said, before any training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from afrilm.core import models
from afrilm.core.console import say
from afrilm.core.errors import UserError
from afrilm.core.exclusion import was_excluded
from afrilm.core.formats.examples import Split, text_fingerprint
from afrilm.core.layout.folders import DataFolder, PipelineFolder, SweepFolder
from afrilm.core.model_record import ModelRecord
from afrilm.core.overlap import count_in_shards
from afrilm.core.shards import PreparedData
from afrilm.eval.features import unknown_share
from afrilm.eval.jobs import Benchmark, FinetuneJob
from afrilm.eval.metrics import percent
from afrilm.eval.results import Result
from afrilm.eval.tables import MANY_UNKNOWN_TOKENS


@dataclass(frozen=True)
class Caveats:
    """Fields of a `Result`."""

    test_id: str
    excluded: bool | None
    dev_excluded: bool | None
    test_items_in_train: int
    test_items_in_pretraining: int | None
    unknown_tokens: float


def _trained_on(record: ModelRecord, data: PreparedData) -> bool:
    """A model's record holds no path, but it has the exact number of training tokens in each language."""
    tokens = {name: each.train.tokens for name, each in data.manifest.languages.items() if each.train.tokens}
    return tokens == record.languages


def _data_near(model: Path) -> Iterator[PreparedData]:
    """Prepared data beside the model or its run, in the folder of `afrilm run`, or in that of a sweep."""
    patterns = "*", f"{SweepFolder.prepared}/*/{PipelineFolder.data}"
    for parent in model.resolve().parents[:4]:
        for manifest in sorted(path for each in patterns for path in parent.glob(f"{each}/{DataFolder.manifest}")):
            try:
                yield PreparedData.open(manifest.parent)
            except UserError, OSError:  # Other programs have manifests too.
                continue


class CaveatFinder:
    def __init__(self, model: str, pretraining_data: str | None) -> None:
        self._model, self._record, self._tokenizer = model, models.read_record(model), models.load_tokenizer(model)
        self._seen: dict[str, int] = {}  # Items in the pretraining text, by the hash of their test split.
        self._data = PreparedData.open(Path(pretraining_data)) if pretraining_data else None
        if self._data and not (self._record and _trained_on(self._record, self._data)):
            raise UserError(f"--pretraining_data {pretraining_data}: {model} was not trained on this data")

    def _were_excluded(self, splits: Sequence[Split]) -> bool | None:
        if not self._record:
            return None
        if not all(was_excluded(self._record.excluded, split) for split in splits):
            return False
        return None if self._record.external_source else True

    def _needs_count(self, target: Benchmark, data: PreparedData) -> bool:
        """An excluded split was matched by the same rules as the count, unless the data is of an earlier format."""
        if not self._record or target.hashes["test"] in self._seen:
            return False
        return data.manifest.literal_exclusion or not was_excluded(self._record.excluded, target.splits["test"])

    def pretraining_data(self) -> PreparedData | None:
        if self._data or not self._record or not Path(self._model).is_dir():
            return self._data
        near = _data_near(Path(self._model))
        return next(
            (each for each in near if _trained_on(self._record, each) and DataFolder(each.folder).shards.is_dir()), None
        )

    def remember_counts(self, earlier: Sequence[Result]) -> None:
        """`earlier` are this model's results. A count takes a pass over all shards, which may since have gone."""
        for result in earlier:
            if result.test_items_in_pretraining is not None:
                self._seen[result.data.test] = result.test_items_in_pretraining

    def count_in_pretraining(self, targets: Sequence[Benchmark]) -> None:
        if not (data := self.pretraining_data()):
            return
        open_to_leaks = {target.hashes["test"]: target for target in targets if self._needs_count(target, data)}
        if not open_to_leaks:
            return
        data.verify()
        texts = [[example.text for example in target.splits["test"].examples] for target in open_to_leaks.values()]
        for (key, target), items, seen in zip(open_to_leaks.items(), texts, count_in_shards(data, texts), strict=True):
            if not seen and self._record and self._record.recipe.get("from_model"):
                continue  # The shards are only those of its last stage, so they cannot clear it.
            if not seen and self._were_excluded([target.splits["test"]]) is not False:
                continue
            self._seen[key] = seen
            advice = "; for a fair score, prepare the text again with --exclude" if seen else ""
            say(f"{target.name}: {seen:,} of {len(items):,} test items are in the model's pretraining text{advice}")

    def find(self, job: FinetuneJob, target: Benchmark) -> Caveats:
        test = target.splits["test"]
        unknown = percent(unknown_share(test.examples, self._tokenizer))
        if unknown >= MANY_UNKNOWN_TOKENS:
            say(
                f"{target.name} {job.task.name}: {unknown:.0f}% of its tokens are unknown to this model, which cannot "
                "spell the text; `afrilm transfer` gives a model a vocabulary that can"
            )
        seen = self._seen.get(target.hashes["test"])
        return Caveats(
            test_id=text_fingerprint(test),
            excluded=False if seen else self._were_excluded([test]),
            dev_excluded=self._were_excluded([source.splits["dev"] for source in job.sources]),
            test_items_in_train=len(job.also_in_train(target)),
            test_items_in_pretraining=seen,
            unknown_tokens=unknown,
        )
