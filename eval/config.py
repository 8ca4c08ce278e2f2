"""The settings of fine-tuning, and the recipes that fill in what the user leaves open."""

import math
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from afrilm.core.options import Duration, Options
from afrilm.core.records import Record
from afrilm.eval.tasks import Task

_FEWEST_WARMUP_STEPS = 60  # For a large model. After 25, XLM-R base can settle on one class for every text.


class Teaching(Record):
    """The teacher and the unlabelled text that a student was distilled from, by contents."""

    teacher: str | None  # None if only the linear teacher labels the text.
    text: str  # A hash of the prepared data, and of the splits that it was decontaminated against.
    seconds: float | None


class TrainingSettings(Record):
    """The fine-tuning part of a result's key. Runs are seeds of one experiment only if these are equal."""

    recipe: Literal["default", "paper"] = "default"
    epochs: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    frozen_layers: int = 0
    linear_teacher: bool | None = None  # None is the default rule, which `FinetuneJob.training` resolves for a result.
    teaching: Teaching | None = None

    @property
    def teacher_id(self) -> str | None:
        return self.teaching.teacher if self.teaching else None

    def list_overrides(self) -> list[str]:
        """Return the hyperparameters that differ from their defaults, such as `epochs 9`."""
        overrides = self.model_dump(exclude_defaults=True, exclude={"linear_teacher", "teaching"})
        return [f"{name} {value}" for name, value in overrides.items()]

    def describe_against(self, others: Sequence[TrainingSettings]) -> str:
        """Return a column-name suffix. It mentions the linear teacher or its text only if `others` differ in that."""
        parts = self.list_overrides()
        similar = [other for other in others if other != self and other.list_overrides() == parts]
        if self.teacher_id:
            parts.append("taught")
        similar = [other for other in similar if other.teacher_id == self.teacher_id]
        if any(other.linear_teacher != self.linear_teacher for other in similar):
            parts.append("linear teacher" if self.linear_teacher else "no linear teacher")
        if not self.teacher_id and any(other.linear_teacher == self.linear_teacher for other in similar):
            parts.append("with unlabelled text" if self.teaching else "no unlabelled text")
        return ", ".join(parts) or "default settings"


class ScoreConfig(Options):
    strict: bool = Field(False, description="NER: count only well-formed entities, instead of by conlleval's rules")


class FinetuneConfig(ScoreConfig):
    """What decides a score."""

    recipe: Literal["default", "paper"] = Field("default", description="`paper` is the AfriBERTa thesis's recipe")
    epochs: int | None = Field(None, ge=1, description="most passes over the training split (default: the recipe's)")
    learning_rate: float | None = Field(None, gt=0, description="peak rate (default: the recipe's)")
    batch_size: int | None = Field(None, ge=1, description="examples in a step (default: the recipe's)")
    frozen_layers: int = Field(
        0, ge=0, description="leave the embeddings and so many lower layers as they are; half saves a third of the time"
    )
    linear_teacher: bool | None = Field(
        None, description="distil a linear classifier into the model too (default: for a small model on few texts)"
    )
    dev_only: bool = Field(False, description="leave the test split alone, while you are still choosing settings")

    @property
    def training(self) -> TrainingSettings:
        return TrainingSettings(**self.model_dump(include=set(TrainingSettings.model_fields)))


class TeacherConfig(Options):
    teacher: str | None = Field(None, description="a stronger model, fine-tuned or not, to label text for this one")
    unlabelled: str | None = Field(
        None,
        description="text for either teacher to label: prepared data, or a corpus "
        "(default: the model's prepared data in `run` and for --teacher, else none)",
    )
    teacher_time: Duration = Field("10m", description="most time for labelling, for each data set")  # type: ignore[assignment]


class EvalConfig(Options):
    seeds: int | None = Field(None, ge=1, description="runs of each data set (default: 3; 5 in the paper recipe)")
    train_on: list[str] = Field([], description="train on these data sets together, and only test on the others")
    name: str | None = Field(None, min_length=1, description="the model's name in the tables")
    save_models: Literal["first", "all", "none"] = Field("first", description="which seeds' fine-tuned models to keep")
    precision: Literal["auto", "fp16", "bf16", "fp32"] = Field("auto", description="auto is the device's fastest")
    workers: int | None = Field(None, ge=1, description="fine-tuning runs side by side (default: as many as fit)")
    pretraining_data: str | None = Field(
        None, description="the model's prepared data, to count test items in (default: found beside its run)"
    )

    def seed_count(self, settings: FinetuneConfig) -> int:
        return self.seeds or (5 if settings.recipe == "paper" else 3)


class Hyperparameters(Record):
    epochs: int
    batch_size: int
    learning_rate: float
    head_learning_rate: float
    warmup_steps: int
    weight_decay: float
    # Epochs without a better dev score before stopping. None takes the last epoch, whatever dev says.
    patience: int | None
    embedding_share: float  # The word embeddings' learning rate over the rest's.
    all_pieces: bool  # Whether each piece of a word is taught a tag, and punctuation is also seen as in raw text.
    made_up_names: float  # The share of the words in names that get random pieces, anew in each epoch.
    agreement: float = 0  # The weight of the loss for pieces of one word, or of one entity, whose logits differ.
    frozen_layers: int = 0
    silver_batch_size: int = 0  # Examples with a teacher's labels in each step, beside the gold ones.
    linear_teacher: bool = False
    unlabelled_lines: int = 0  # That the linear teacher had.


def _paper_recipe(settings: TrainingSettings, task: Task) -> Hyperparameters:
    rate = settings.learning_rate or 5e-5
    return Hyperparameters(
        epochs=settings.epochs or task.paper_epochs,
        batch_size=settings.batch_size or task.paper_batch_size,
        learning_rate=rate,
        head_learning_rate=rate,
        warmup_steps=task.paper_warmup_steps,
        weight_decay=0,
        patience=None,
        embedding_share=1,
        all_pieces=False,
        made_up_names=0,
        frozen_layers=settings.frozen_layers,
    )


def epochs_for(steps: float, examples: int, batch_size: int) -> int:
    return min(30, max(3, math.ceil(steps / math.ceil(examples / batch_size))))


def choose_hyperparameters(
    settings: TrainingSettings, task: Task, examples: int, body_parameters: int
) -> Hyperparameters:
    """`body_parameters` leaves out the embeddings, which say little about how fast a model can be moved."""
    if settings.recipe == "paper":
        return _paper_recipe(settings, task)
    # A smaller model bears a higher rate and needs more steps: 7e-5 and 600 for BERT-base, 7e-4 and 900 for 4 x 256.
    # Its embeddings move less, or they would learn the training names by heart. It also needs made-up names.
    smallness = 85e6 / body_parameters
    rate = settings.learning_rate or min(3e-3, 7e-5 * smallness**0.65)
    steps = 600 * min(1.5, max(1, smallness ** (1 / 3))) * task.relative_steps
    batch_size = settings.batch_size or 16
    steps_per_epoch = math.ceil(examples / batch_size)
    epochs = settings.epochs or epochs_for(steps, examples, batch_size)
    all_steps = epochs * steps_per_epoch
    return Hyperparameters(
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=rate,
        head_learning_rate=max(rate, 1e-3),
        warmup_steps=max(all_steps // 10, min(_FEWEST_WARMUP_STEPS, all_steps // 3) if smallness < 2 else 0),
        weight_decay=0.01,
        patience=max(3, epochs // 3),
        embedding_share=min(1, max(0.3, smallness**-0.25)),
        all_pieces=task.tags_pieces,
        made_up_names=round(task.made_up_names * min(1, max(0, math.log(smallness, 30))), 2),
        agreement=task.agreement,
        frozen_layers=settings.frozen_layers,
    )
