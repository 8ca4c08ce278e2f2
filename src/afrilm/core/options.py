"""Typed groups of settings, and their flags."""

import difflib
import re
import sys
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn, Self, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError, ValidationInfo

from afrilm.core.errors import UserError, printable
from afrilm.core.layout.splits import named_split
from afrilm.core.records import STORED

_TRUTH_VALUES = {"true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0"}  # pydantic's.
_NUMBER = r"(\d+\.?\d*|\.\d+)"
_DURATION = re.compile(rf"(?:{_NUMBER}d)?(?:{_NUMBER}h)?(?:{_NUMBER}m(?:in)?)?(?:{_NUMBER}s)?")
_LONGEST_SHOWN = 200
_VALUE_RULES: Any = {"allow_inf_nan": False, "coerce_numbers_to_str": True}


def _seconds(value: Any, info: ValidationInfo) -> float:
    if info.context == STORED and isinstance(value, int | float):
        return value
    match = _DURATION.fullmatch("".join(str(value).lower().split()))
    counts = match.groups("0") if match else ()
    seconds = sum(float(count) * unit for count, unit in zip(counts, (86400, 3600, 60, 1), strict=False))
    if seconds <= 0:
        raise ValueError("give a time with its unit, such as 90s, 45m or 1h30m")
    return seconds


Duration = Annotated[float, BeforeValidator(_seconds)]


def _complaint(place: str, value: Any, message: str) -> UserError:
    shown = "(empty)" if value is None else " ".join(str(value).splitlines())
    if len(shown) > _LONGEST_SHOWN:
        shown = f"{shown[:_LONGEST_SHOWN]}..."
    return UserError(f"{place} {shown}: {message.removeprefix('Value error, ')}")


class Options(BaseModel):
    """A frozen group of settings. Each field is also a flag, with its description as the help."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True, defer_build=True, **_VALUE_RULES)

    @classmethod
    def add_flags(cls, parser: ArgumentParser, title: str, leave_out: Sequence[str] = ()) -> None:
        group = parser.add_argument_group(title)
        for name, field in cls.model_fields.items():
            if name in leave_out:
                continue
            kinds = (field.annotation, *get_args(field.annotation))
            choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
            shape: dict[str, Any] = {"metavar": "|".join(choices) or name.split("_")[-1].upper()}
            if bool in kinds:
                shape = {"nargs": "?", "const": "true", "metavar": "true|false"}
            elif get_origin(field.annotation) is list:
                shape |= {"nargs": "+", "action": "extend"}
            says_default = field.default in (None, [], False) or "(default" in str(field.description)
            default = "" if says_default else f" (default: {field.default})"
            group.add_argument(
                f"--{name}", default=SUPPRESS, help=f"{field.description}{default}".replace("%", "%%"), **shape
            )

    @classmethod
    def given(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `values` that belong to this group."""
        return {name: value for name, value in values.items() if name in cls.model_fields}

    @classmethod
    def pick(cls, values: Mapping[str, Any], places: Mapping[str, str] | None = None) -> Self:
        return cls.check(cls.given(values), places)

    @classmethod
    def check(cls, values: Mapping[str, Any], places: Mapping[str, str] | None = None) -> Self:
        """Validates `values`. `places` says where each was written, if not in a flag."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            message = problem["msg"].removeprefix("Value error, ")
            if not problem["loc"]:
                raise UserError(message) from None
            name = str(problem["loc"][0])
            if problem["type"] == "extra_forbidden":
                message = _no_such_setting(name, cls.model_fields)
            raise _complaint((places or {}).get(name, f"--{name}"), values.get(name), message) from None

    @classmethod
    def check_one(cls, name: str, value: Any, place: str) -> Any:
        """Validates one value, whatever the others are."""
        field = cls.model_fields[name]
        kind: Any = Annotated[field.annotation, *field.metadata, None]
        try:
            return TypeAdapter(kind, config=ConfigDict(**_VALUE_RULES)).validate_python(value)
        except ValidationError as error:
            raise _complaint(place, value, error.errors()[0]["msg"]) from None


def _no_such_setting(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), 1)
    return f"no such setting; did you mean {close[0]}?" if close else "no such setting; see --help"


def _as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_as_text, value))
    # As text, `layers: yes` is refused. As True, it would be 1.
    return str(value) if isinstance(value, Path | bool) else value


def require_known(
    values: Mapping[str, Any], groups: Sequence[type[Options]], places: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """`values` as flags would give them: paths as text, and a list where one is wanted. Each must be in some group."""
    fields = {name: field for group in groups for name, field in group.model_fields.items()}
    plain = {}
    for name, value in values.items():
        if name not in fields:
            raise _complaint((places or {}).get(name, name), value, _no_such_setting(name, fields))
        alone = get_origin(fields[name].annotation) is list and isinstance(value, str | Path)
        plain[name] = _as_text([value] if alone else value)
    return plain


def _continues_list(previous: str, word: str) -> bool:
    """Whether `word` may well be one more value after `previous`: a split, or a file or data set like it."""

    def has_test_split(path: Path) -> bool:
        return path.is_dir() and any(named_split(child.name) == "test" for child in path.iterdir())

    paths = Path(previous), Path(word)
    return bool(named_split(paths[1].name)) or all(map(Path.is_file, paths)) or all(map(has_test_split, paths))


class Parser(ArgumentParser):
    """Answers a mistake in one line, and takes no abbreviations, which a later option could make ambiguous.

    Options and arguments may come in any order: neither a switch nor a list swallows an argument that is needed.
    """

    def __init__(self, **arguments: Any) -> None:
        super().__init__(allow_abbrev=False, **arguments)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = self._free_arguments(self._close_switches(sys.argv[1:] if args is None else args))
        parsed, unknown = super().parse_known_args(words, namespace)
        if unknown:
            close = difflib.get_close_matches(unknown[0].split("=")[0], self._option_string_actions, 1)
            self.error(f"unknown argument {unknown[0]}" + (f"; did you mean {close[0]}?" if close else ""))
        return parsed, unknown

    def _nargs(self, word: str) -> int | str | None:
        """How many words follow this one as its values, in argparse's terms."""
        return self._option_string_actions[word].nargs if word in self._option_string_actions else 0

    def _close_switches(self, words: Sequence[str]) -> list[str]:
        """A switch takes the next word only if that is true, false or the like."""
        return [
            f"{word}=true" if self._nargs(word) == "?" and following.lower() not in _TRUTH_VALUES else word
            for word, following in pairwise([*words, ""])
        ]

    def _free_arguments(self, words: list[str]) -> list[str]:
        """If arguments are missing, they are the last words of a list: `--exclude names corpus`."""
        lists: dict[int, list[str]] = {}  # By the position of their option.
        wanted = self._get_positional_actions()
        missing, option = len(wanted), None
        for position, word in enumerate(words):
            if word.startswith("-") and word != "-":
                option = position if self._nargs(word) != 0 else None
            elif option is None:
                missing -= 1
            elif self._nargs(words[option]) == "+":
                lists.setdefault(option, []).append(word)
            else:
                option = None
        spare = {position: values for position, values in lists.items() if len(values) > missing}
        if missing <= 0 or not spare:
            return words
        position, values = spare.popitem()
        flag, names = words[position], " ".join(str(each.metavar or each.dest) for each in wanted[-missing:])
        takes_many = wanted[-1].nargs == "+" and len(values) > missing + 1
        if spare or takes_many or _continues_list(values[-missing - 1], values[-missing]):
            self.error(f"cannot tell where the values of {flag} end; put {names} before it")
        print(printable(f"Taking {' '.join(values[-missing:])} as {names}"), file=sys.stderr)
        kept = [f"{flag}={value}" for value in values[:-missing]]
        return [*words[:position], *kept, *words[position + 1 + len(kept) :]]

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {printable(message)} (see `{self.prog} --help`)\n")
