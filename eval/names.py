"""Names for models and data sets. Contents say what is the same, and no two different things get one name."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from afrilm.core.outputs import hash_json
from afrilm.eval.config import TrainingSettings
from afrilm.eval.results import Result

_MOST_PARENTS = 2  # Names go into cards, which are published: they are not to spell out a whole local path.
_LONGEST_FOLDER_NAME = 120  # Bytes.


def with_parents(name: str, source: str) -> list[str]:
    """`news`, `v2/news`, `data/v2/news`: the name, and longer ones from the path or Hub name that it came from."""
    parts = Path(source).resolve().parts[1:] if Path(source).exists() else Path(source).parts
    places = [index for index, part in enumerate(parts) if part.startswith(name.partition("/")[0])]
    parents = parts[: places[-1]][-_MOST_PARENTS:] if places else ()
    names = ("/".join([*parents[start:], name]) for start in range(len(parents), -1, -1))
    return [unicodedata.normalize("NFC", each) for each in names]


def _numbered(name: str, first: int) -> Iterator[str]:
    return (f"{name} ({number})" for number in count(first))


def first_free(candidates: Sequence[str], taken: Container[str]) -> str:
    for name in candidates:
        if name not in taken:
            return name
    return next(name for name in _numbered(candidates[0], 2) if name not in taken)


def folder_name(name: str) -> str:
    """Letters keep their marks. Different names can still come to one folder name."""
    joined = name.replace("/", "--").replace(" + ", "+")
    kept = (each if each in ".+-" or unicodedata.category(each)[0] in "LMN" else " " for each in joined)
    plain = "_".join("".join(kept).split()).lstrip(".")
    return plain if 0 < len(plain.encode()) <= _LONGEST_FOLDER_NAME else f"{plain[:25]}-{hash_json(name)[:8]}"


def model_name(candidates: Sequence[str], model_id: str, settings: TrainingSettings, rivals: Sequence[Result]) -> str:
    """`rivals` are the results that must not be taken for this model's with these settings."""
    owners = {result.model: result.model_id for result in rivals}
    suffix = settings.describe_against([result.settings for result in rivals if result.model_id == model_id])
    names = [f"{name} ({suffix})" if owners.get(name) == model_id else name for name in candidates]
    return first_free(names, owners)


def name_earlier_model(name: str, steps: int) -> str:
    """Return the name of a model that an extension of its run has replaced. Applying it twice changes nothing."""
    suffix = f" (earlier model, {steps:,} steps)"
    return name if suffix in name else name + suffix


@dataclass(frozen=True)
class DataIdentity:
    """The hashes of a data set's splits, as far as they are known."""

    task: str
    training: tuple[str, str] | None  # Of train and dev.
    test: str | None

    def matches(self, other: DataIdentity) -> bool:
        pairs = [pair for pair in ((self.training, other.training), (self.test, other.test)) if all(pair)]
        return self.task == other.task and bool(pairs) and all(own == theirs for own, theirs in pairs)


class DatasetNames:
    """The names that a folder's data sets have, and free ones for new data sets."""

    def __init__(self, results: Iterable[Result]) -> None:
        self._known: list[tuple[str, DataIdentity]] = []
        for result in results:
            training = result.data.train, result.data.dev
            if result.in_domain:
                self._known.append((result.dataset, DataIdentity(result.task, training, result.data.test)))
            else:
                self._known.append((result.dataset, DataIdentity(result.task, None, result.data.test)))
                self._known.append((result.trained_on, DataIdentity(result.task, training, None)))

    def is_known(self, identity: DataIdentity) -> bool:
        return any(known == identity for _, known in self._known)

    def name(self, identity: DataIdentity, candidates: Sequence[str], avoid: Container[str] = ()) -> str:
        taken = {name for name, known in self._known if known.task == identity.task and not known.matches(identity)}
        taken |= {name for name, _ in self._known if name in avoid}
        earlier = [name for name, known in self._known if known.matches(identity)]
        name = first_free([*sorted(earlier, key=lambda name: name not in candidates), *candidates], taken)
        self._known.append((name, identity))
        return name


def number_shared(names: Sequence[str], identities: Sequence[Hashable], scopes: Sequence[Hashable]) -> list[str]:
    """Numbers each name that, within one scope, stands for several things."""
    things: dict[tuple[str, Hashable], dict[Hashable, str]] = defaultdict(dict)
    rows = list(zip(names, scopes, identities, strict=True))
    for name, scope, identity in rows:
        things[name, scope][identity] = name
    taken = set(names)
    for (name, _), shared in things.items():
        if len(shared) > 1:
            free = (each for each in _numbered(name, 1) if each not in taken)
            shared.update(zip(list(shared), free, strict=False))
    return [things[name, scope][identity] for name, scope, identity in rows]


def tell_apart(results: Sequence[Result]) -> list[Result]:
    """For results from several folders, whose names were chosen with no knowledge of each other."""

    def numbered(
        names: list[str], identity: Callable[[Result], Hashable], scope: Callable[[Result], Hashable]
    ) -> list[str]:
        return number_shared(names, list(map(identity, results)), list(map(scope, results)))

    models = numbered([each.model for each in results], lambda each: (each.model_id, each.encoder), lambda _: None)
    groups = [(model, result.task, result.data.train) for model, result in zip(models, results, strict=True)]
    variants: dict[Hashable, set[TrainingSettings]] = defaultdict(set)
    for group, result in zip(groups, results, strict=True):
        variants[group].add(result.settings)
    for index, (group, result) in enumerate(zip(groups, results, strict=True)):
        if len(variants[group]) > 1:
            models[index] += f" ({result.settings.describe_against(list(variants[group]))})"
    # Two teachers, or two unlabelled texts, have the same description.
    models = numbered(models, lambda each: each.settings, lambda each: (each.task, each.data.train))
    datasets = numbered([each.dataset for each in results], lambda each: each.data.test, lambda each: each.task)
    # A data set's name also stands for its own training data.
    datasets = numbered(datasets, lambda each: each.in_domain and each.data, lambda each: (each.task, each.in_domain))
    sources = numbered(
        [each.trained_on for each in results], lambda each: (each.data.train, each.data.dev), lambda each: each.task
    )
    renamed = []
    for result, model, dataset, source in zip(results, models, datasets, sources, strict=True):
        trained_on = dataset if result.in_domain else first_free([source], [dataset])
        renamed.append(result.model_copy(update={"model": model, "dataset": dataset, "trained_on": trained_on}))
    return renamed
