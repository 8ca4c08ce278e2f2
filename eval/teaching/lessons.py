"""What each job's student is taught with, besides its gold data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from afrilm.core import models
from afrilm.core.console import clock, say
from afrilm.core.errors import UserError
from afrilm.core.example import Example
from afrilm.core.outputs import hash_json
from afrilm.core.shards import PreparedData
from afrilm.eval.config import FinetuneConfig, TeacherConfig, Teaching
from afrilm.eval.jobs import FinetuneJob
from afrilm.eval.results import TeacherScores
from afrilm.eval.teaching.labelling import LabelledPart, label_lines
from afrilm.eval.teaching.teacher import Teacher, fine_tuned_record
from afrilm.eval.teaching.unlabelled import UnlabelledText
from afrilm.eval.training_items import validate_training_items

type FineTune = Callable[[str, Sequence[FinetuneJob]], list[Path]]  # Makes a model for each job that has none yet.

MAX_SMALL_MODEL_PARAMETERS = 20e6  # Without the embeddings.
_MAX_TRAINING_CHARACTERS = 400_000  # Beyond it, the linear teacher is not known to help.


@dataclass(frozen=True)
class Lesson:
    lines: Sequence[str] = ()  # Unlabelled, for the linear teacher.
    labelled: Sequence[Example] = ()  # By the --teacher.
    on_dev: Sequence[Example] = ()  # Its answers there, by which it is weighed against the linear one.
    teacher: Mapping[str, TeacherScores] = field(default_factory=dict)  # By the hash of the test split.
    teacher_items: Sequence[str] = ()  # The hashes of the teacher's training items.


def _list_held_out_hashes(job: FinetuneJob) -> list[str]:
    """Return the hashes of the splits that the text is decontaminated against, except dev, which a key has already."""
    benchmarks = *job.sources, *job.targets
    held_out = {value for benchmark in benchmarks for name, value in benchmark.hashes.items() if name != "train"}
    dev = {source.hashes["dev"] for source in job.sources}
    return sorted(held_out - dev | {target.hashes["test"] for target in job.targets})


class Lessons:
    def __init__(
        self, config: TeacherConfig, default_data: PreparedData | None, folder: Path, encoders: Sequence[str]
    ) -> None:
        """`default_data` is the text if there is no --unlabelled. Labels are stored in `folder`.

        `encoders` are the student and the models that it is compared with. All get the linear teacher, or none does.
        """
        data = PreparedData.open(Path(config.unlabelled)) if config.unlabelled else default_data
        if config.teacher and not data:
            raise UserError("--teacher needs text to label: give --unlabelled, with prepared data or a corpus")
        self._config, self._folder, self._text = config, folder, UnlabelledText(data) if data else None
        self._teacher_id = models.identity(config.teacher) if config.teacher else None
        self._encoders = encoders

    @cached_property
    def _are_encoders_small(self) -> bool:
        is_small = [models.count_body_parameters(encoder) < MAX_SMALL_MODEL_PARAMETERS for encoder in self._encoders]
        if is_small[0] and not all(is_small):
            say("The compared models are fine-tuned without the linear teacher; --linear_teacher true gives it to all")
        return all(is_small)

    def _find_languages(self, job: FinetuneJob) -> list[str]:
        languages = self._text.languages_for(job) if self._text else []
        if self._text and not languages:
            say(f"{job.trained_on} {job.task.name}: the unlabelled text has none in its language, so it is not used")
        return languages

    def _assign_text(self, job: FinetuneJob, teacher_id: str | None) -> FinetuneJob:
        assert self._text
        text = hash_json([self._text.data.fingerprint, _list_held_out_hashes(job)])
        seconds = self._config.teacher_time if teacher_id else None
        return replace(job, teaching=Teaching(teacher=teacher_id, text=text, seconds=seconds))

    def assign_teachers(self, job: FinetuneJob, settings: FinetuneConfig) -> FinetuneJob:
        """Return `job` with the teachers and the unlabelled text that it will use, which are part of its key."""
        title = f"{job.trained_on} {job.task.name}"
        job = replace(job, linear_teacher_by_default=True)
        languages = None
        if self._config.teacher and not job.task.can_be_taught:
            say(f"{title}: a teacher serves NER, POS and classification, so this has none")
        elif self._config.teacher and (languages := self._find_languages(job)):
            validate_training_items(self._config.teacher, "--teacher", [job])
            say(f"{title}: the teacher gets {clock(self._config.teacher_time)} to label text in {', '.join(languages)}")
            return self._assign_text(job, self._teacher_id)
        if settings.linear_teacher is None and job.uses_linear_teacher(settings.training):
            has_few_texts = sum(len(example.text) for example in job.examples("train")) <= _MAX_TRAINING_CHARACTERS
            job = replace(job, linear_teacher_by_default=has_few_texts and self._are_encoders_small)
        if not job.uses_linear_teacher(settings.training):
            return job
        if not self._text:
            say(f"{title}: the linear teacher is used without unlabelled text; --unlabelled DATA may raise the score")
        return self._assign_text(job, None) if languages is None and self._find_languages(job) else job

    def _lines(self, job: FinetuneJob) -> list[str]:
        if not (self._text and job.teaching):
            return []
        lines = self._text.lines_for(job)
        if job.teaching.teacher and not lines:
            raise UserError(f"{job.trained_on}: all the unlabelled text is in its dev and test splits; give other text")
        return lines

    def _teachers(self, jobs: Sequence[FinetuneJob], fine_tune: FineTune) -> list[str | None]:
        """The fine-tuned model that teaches each job. Those that are lacking are made together, to share a GPU."""
        source = self._config.teacher
        teachers = [source if job.teaching else None for job in jobs]
        lacking = [n for n, job in enumerate(jobs) if source and job.teaching and not fine_tuned_record(source, job)]
        if source and lacking:
            names = ", ".join(dict.fromkeys(jobs[n].trained_on for n in lacking))
            say(f"The teacher has no head for the labels of {names}, so a fine-tuned copy of it teaches")
            folders = fine_tune(source, [replace(jobs[n], teaching=None) for n in lacking])
            for n, folder in zip(lacking, folders, strict=True):
                teachers[n] = str(folder)
        return teachers

    def for_jobs(
        self, jobs: Sequence[FinetuneJob], settings: FinetuneConfig, precision: str, fine_tune: FineTune
    ) -> list[Lesson]:
        texts = [self._lines(job) for job in jobs]
        return [
            self._taught(job, lines, Teacher(source, job, precision), settings) if source else Lesson(lines)
            for job, lines, source in zip(jobs, texts, self._teachers(jobs, fine_tune), strict=True)
        ]

    def _taught(self, job: FinetuneJob, lines: Sequence[str], teacher: Teacher, settings: FinetuneConfig) -> Lesson:
        assert self._text
        key = [teacher.model_id, job.task.name, job.training_hashes, self._text.data.fingerprint]
        folder = self._folder / hash_json(key)[:16]
        labelled = label_lines(teacher, job, lines, self._config.teacher_time, folder)
        scores = {
            each.hashes["test"]: teacher.scores(each, settings).model_copy(update={"lines": len(labelled)})
            for each in job.targets
        }
        lesson = Lesson(labelled=labelled, teacher=scores, teacher_items=teacher.training_items or ())
        if not job.uses_linear_teacher(settings.training):
            return lesson
        on_dev = LabelledPart.at(folder / "dev.json", teacher, job.examples("dev"))
        return replace(lesson, lines=lines, on_dev=list(on_dev.examples()))
