"""The front matter of a model card, in the forms that the Hub accepts."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Protocol

from anyascii import anyascii
from huggingface_hub import EvalResult, ModelCardData

from afrilm.core.errors import UserError
from afrilm.core.languages import language_codes
from afrilm.core.outputs import hash_json

_HUB_NAME = re.compile(r"[\w-]+/[\w.-]+", re.ASCII)
# The Hub's identifiers of general licences. It refuses a card with one that it does not know.
_LICENSES = """
    afl-3.0 agpl-3.0 apache-2.0 artistic-2.0 bigscience-openrail-m bsd bsd-2-clause bsd-3-clause bsd-3-clause-clear
    bsl-1.0 c-uda cc cc-by-2.0 cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0 cc-by-nc-4.0 cc-by-nc-nd-3.0
    cc-by-nc-nd-4.0 cc-by-nc-sa-2.0 cc-by-nc-sa-3.0 cc-by-nc-sa-4.0 cc-by-nd-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cc0-1.0
    cdla-permissive-1.0 cdla-permissive-2.0 cdla-sharing-1.0 creativeml-openrail-m ecl-2.0 epl-1.0 epl-2.0 etalab-2.0
    eupl-1.1 gfdl gpl gpl-2.0 gpl-3.0 isc lgpl lgpl-2.1 lgpl-3.0 lgpl-lr mit mpl-2.0 ms-pl ncsa odbl odc-by openrail
    openrail++ osl-3.0 other pddl unknown unlicense zlib
"""


class Score(Protocol):
    """A model's mean over seeds on one split of one data set, in percent."""

    @property
    def model(self) -> str: ...
    @property
    def dataset(self) -> str: ...
    @property
    def task(self) -> str: ...
    @property
    def hub_task(self) -> str: ...
    @property
    def metric(self) -> str: ...
    @property
    def split(self) -> str: ...
    @property
    def mean(self) -> float: ...
    @property
    def teacher_names(self) -> str: ...


def license_id(name: str) -> str:
    """`CC BY-NC 4.0` as `cc-by-nc-4.0`."""
    identifier, known = "-".join(name.lower().split()), _LICENSES.split()
    if identifier not in known:
        near = get_close_matches(identifier, known) or ["apache-2.0", "mit", "cc-by-4.0"]
        raise UserError(f"--license {name}: the Hub has no such licence; give one such as {', '.join(near)}, or other")
    return identifier


def _identifier(name: str) -> str:
    """In ASCII, with no space or slash. Names that differ, if only in a tone mark, get identifiers that differ."""
    plain = re.sub(r"[^\w.-]+", "-", anyascii(name)).strip("-.")[:80]
    return name if plain == name else f"{plain or 'data'}-{hash_json(name)[:6]}"


def _eval_result(score: Score) -> EvalResult:
    return EvalResult(
        task_type=score.hub_task,
        task_name=score.task,
        dataset_type=_identifier(score.dataset),
        dataset_name=score.dataset,
        dataset_config=score.task,  # Or a data set's NER and POS scores would be listed as one task's.
        dataset_split=score.split,
        metric_type=score.metric.replace(" ", "_"),
        metric_name=f"{score.metric} (with {score.teacher_names})" if score.teacher_names else score.metric,
        metric_value=round(score.mean, 2),
    )


def _if_on_hub(name: str | None) -> str | None:
    return name if name and _HUB_NAME.fullmatch(name) else None


def card_data(
    pipeline_tag: str | None,
    languages: Iterable[str],
    base_model: str | None,
    dataset: str | None = None,
    scores: Sequence[Score] = (),
) -> ModelCardData:
    """Languages with no ISO 639 code, and models and data sets that are not on the Hub, are left out."""
    return ModelCardData(
        language=language_codes(languages) or None,
        library_name="transformers",
        pipeline_tag=pipeline_tag,
        tags=["afrilm"],
        base_model=_if_on_hub(base_model),
        datasets=[dataset] if dataset and _if_on_hub(dataset) else None,
        model_name=scores[0].model if scores else None,
        eval_results=[_eval_result(score) for score in scores] or None,
    )
