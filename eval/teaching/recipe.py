"""How the default recipe changes for a run that has a teacher."""

import math

from afrilm.eval.config import Hyperparameters, TrainingSettings, choose_hyperparameters, epochs_for
from afrilm.eval.jobs import FinetuneJob
from afrilm.eval.teaching.lessons import MAX_SMALL_MODEL_PARAMETERS, Lesson

_SILVER_PER_GOLD, _MOST_PASSES = 3, 6
_TEXT_BATCH, _TEXT_SILVER_BATCH, _TEXT_STEPS, _TEXT_EMBEDDING_RATE = 8, 32, 600, 5e-3


def plan_with_teaching(
    settings: TrainingSettings, job: FinetuneJob, lesson: Lesson, body_parameters: int
) -> Hyperparameters:
    train, is_small = job.examples("train"), body_parameters < MAX_SMALL_MODEL_PARAMETERS
    linear = job.uses_linear_teacher(settings)
    if linear:
        batch_size = settings.batch_size or _TEXT_BATCH
        epochs = settings.epochs or epochs_for(_TEXT_STEPS, len(train), batch_size)
        settings = settings.model_copy(update={"batch_size": batch_size, "epochs": epochs})
    plan = choose_hyperparameters(settings, job.task, len(train), body_parameters)
    # A student gains most as its rate falls, so it does not stop early. It has new words to learn, too.
    if linear:
        changes = {
            "patience": plan.epochs,
            "embedding_share": round(_TEXT_EMBEDDING_RATE / plan.learning_rate, 2) if is_small else 1,
            "silver_batch_size": _TEXT_SILVER_BATCH,
            "linear_teacher": True,
            "unlabelled_lines": len(lesson.lines),
        }
        return plan.model_copy(update=changes)
    if lesson.labelled:
        steps = plan.epochs * math.ceil(len(train) / plan.batch_size)
        silver = min(_SILVER_PER_GOLD * plan.batch_size, math.ceil(_MOST_PASSES * len(lesson.labelled) / steps))
        return plan.model_copy(update={"silver_batch_size": silver, "embedding_share": 1, "patience": plan.epochs})
    return plan
