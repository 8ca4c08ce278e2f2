"""Keeps users' text as text in a file that a spreadsheet may open."""

import re

_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")


def as_cell(value: object) -> str:
    """`=1+1` gets the leading apostrophe that marks text in a spreadsheet. A number stays a number."""
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def from_cell(cell: str) -> str:
    """Undoes `as_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
