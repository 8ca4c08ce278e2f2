"""The name of a model's column for one job, given the results that the output directory already holds."""

from collections.abc import Sequence

from afrilm.core import models
from afrilm.eval.config import FinetuneConfig
from afrilm.eval.jobs import FinetuneJob
from afrilm.eval.names import model_name, with_parents
from afrilm.eval.results import Result


def choose_column_name(
    model: str,
    model_id: str,
    job: FinetuneJob,
    settings: FinetuneConfig,
    stored: Sequence[Result],
    requested_name: str | None,
) -> str:
    """A model keeps the name that it has in `stored`, wherever it now lies, unless `requested_name` is given."""
    training = job.training(settings)

    def is_rival(result: Result) -> bool:
        has_same_data = (result.task, result.data.train) == (job.task.name, job.training_hashes[0])
        return result.model_id != model_id or (has_same_data and result.settings != training)

    def has_same_description(result: Result) -> bool:
        """The text's hash differs by dataset, and the linear teacher by task, so neither need start a new column."""
        other = result.settings
        if (other.list_overrides(), other.teacher_id) != (training.list_overrides(), training.teacher_id):
            return False
        is_alike = other.linear_teacher == training.linear_teacher and bool(other.teaching) == bool(job.teaching)
        return is_alike or result.task != job.task.name

    rivals = list(filter(is_rival, stored))
    if requested_name:
        return model_name([requested_name], model_id, training, rivals)
    own, taken = [result for result in stored if result.model_id == model_id], {rival.model for rival in rivals}
    if reusable := [result for result in own if result.model not in taken and has_same_description(result)]:
        return min(reusable, key=lambda result: (not job.trained_alike(result, settings), len(result.model))).model
    if own:  # The shortest name has no suffix that describes other settings.
        return model_name([min((result.model for result in own), key=len)], model_id, training, rivals)
    return model_name(with_parents(models.short_name(model), model), model_id, training, rivals)
