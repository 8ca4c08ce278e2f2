"""Settings as they were written, each with its source, until they are checked and become `Options`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import yaml

from afrilm.core.errors import UserError, first_line
from afrilm.core.options import Options, require_known
from afrilm.core.text import read_text

# Two ways of saying one thing. Either one replaces the other, if that comes from a lower source.
_PAIRS = ("steps", "time"), ("vocab_size", "tokenizer")
ALTERNATIVES = dict(_PAIRS) | {second: first for first, second in _PAIRS}
_MOST_NESTING = 3  # A sweep's spec: the file, its grid, and an axis's list.


class Source(IntEnum):
    """The order of resolution: a later source beats an earlier one."""

    DEFAULT = 0
    PRESET = 1
    FILE = 2
    SPEC = 3  # A sweep's lines, which come after the file that they name.
    DEEPSPEED = 4
    PLAN = 5
    FLAG = 6


@dataclass(frozen=True)
class Setting:
    value: Any
    source: Source
    place: str  # For messages: `--clip`, or `my.yaml:3: clip`.

    def __str__(self) -> str:
        return f"{self.place} {self.value}"


class Settings(Mapping[str, Setting]):
    def __init__(self, settings: Mapping[str, Setting] | None = None) -> None:
        self._settings = dict(settings or {})

    @classmethod
    def of(cls, values: Mapping[str, Any], source: Source, places: Mapping[str, str] | None = None) -> Settings:
        places = places or {}
        return cls({name: Setting(value, source, places.get(name, f"--{name}")) for name, value in values.items()})

    def __getitem__(self, name: str) -> Setting:
        return self._settings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._settings)

    def __len__(self) -> int:
        return len(self._settings)

    def __or__(self, other: Settings) -> Settings:
        """Each setting from the higher source, or from `other` if the two are level."""
        winners = {name: each for name, each in other.items() if each.source >= self._source_of_either(name)}
        replaced = {ALTERNATIVES.get(name) for name, each in winners.items() if each.value is not None}
        return Settings({name: each for name, each in self.items() if name not in replaced} | winners)

    def _source_of_either(self, name: str) -> Source:
        alternative = self.get(ALTERNATIVES.get(name, name))
        rival = alternative.source if alternative and alternative.value is not None else Source.DEFAULT
        return max(self.source(name), rival)

    def source(self, name: str) -> Source:
        return self[name].source if name in self else Source.DEFAULT

    def is_open(self, name: str) -> bool:
        """Whether nothing but a default or a preset has set it, or its alternative."""
        return self._source_of_either(name) <= Source.PRESET

    def without(self, *names: str) -> Settings:
        return Settings({name: each for name, each in self.items() if name not in names})

    def _places(self) -> dict[str, str]:
        return {name: each.place for name, each in self.items()}

    def known_to(self, groups: Sequence[type[Options]]) -> Settings:
        """The same, with values as flags would give them. A name that is in none of the groups is an error."""
        plain = require_known({name: each.value for name, each in self.items()}, groups, self._places())
        return Settings({name: Setting(plain[name], each.source, each.place) for name, each in self.items()})

    def build[T: Options](self, group: type[T]) -> T:
        """Checks those that belong to `group`, and leaves the rest."""
        return group.pick({name: each.value for name, each in self.items()}, self._places())

    def value(self, group: type[Options], name: str) -> Any:
        """One setting, checked apart from the others. If it is missing or null, the group's default."""
        if name not in self or self[name].value is None:
            return group.model_fields[name].default
        return group.check_one(name, self[name].value, self[name].place)


class _Loader(yaml.SafeLoader):
    """Reads a date as text and 010 as ten, as a flag would."""

    def construct_whole_number(self, node: yaml.ScalarNode) -> int | str:
        return int(node.value) if re.fullmatch(r"[-+]?\d+(_\d+)*", node.value) else node.value


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_whole_number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _check_nesting(path: Path, node: yaml.Node, levels: int, checked: set[tuple[int, int]]) -> None:
    """Aliases can make a few lines stand for a billion values, or for a list that holds itself."""
    if isinstance(node, yaml.ScalarNode) or (id(node), levels) in checked:
        return
    if not levels:
        raise UserError(f"{path}:{node.start_mark.line + 1}: nested too deeply; a setting is a value or a list")
    checked.add((id(node), levels))
    for child in node.value:
        for part in child if isinstance(node, yaml.MappingNode) else [child]:
            _check_nesting(path, part, levels - 1, checked)


def _key_places(path: Path, root: yaml.MappingNode) -> dict[str, str]:
    places: dict[str, str] = {}
    nested = [pair for _, value in root.value if isinstance(value, yaml.MappingNode) for pair in value.value]
    for key, _ in [*root.value, *nested]:
        if not isinstance(key, yaml.ScalarNode):
            raise UserError(f"{path}:{key.start_mark.line + 1}: expected a setting's name")
        place = f"{path}:{key.start_mark.line + 1}: {key.value}"
        if key.value in places:
            raise UserError(f"{place} is set twice; keep one")
        key.tag = "tag:yaml.org,2002:str"  # Or `no` would be False.
        places[key.value] = place
    return places


def read_yaml(path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """The values in a YAML file, and the place of each name."""
    text = read_text(path)
    try:
        root = yaml.compose(text, _Loader)
        if not isinstance(root, yaml.MappingNode):
            raise UserError(f"{path}: expected lines of the form `name: value`")
        _check_nesting(path, root, _MOST_NESTING, set())
        places = _key_places(path, root)
        return _Loader("").construct_document(root), places
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "; replace the file's no-break spaces with plain ones" if "\N{NO-BREAK SPACE}" in text else ""
        raise UserError(f"{path}:{line}: not valid YAML: {error.problem}{hint}") from None
    except (yaml.YAMLError, ValueError, KeyError) as error:
        raise UserError(f"{path}: not valid YAML: {first_line(error)}") from None
    except RecursionError:
        raise UserError(f"{path}: nested too deeply; a setting is a value or a list") from None
