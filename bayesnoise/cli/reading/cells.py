"""What every part of the reader knows about a cell: its spelling, and how to name it in a message."""

import unicodedata
from collections.abc import Sequence

import pandas as pd

from bayesnoise._util.warnings import warn

Row = tuple[int, list[str]]  # the line that a row starts on, and its cells

# What programs write for no value. The case counts, as "Na" and "Null" are names.
NO_VALUE = {"", "NA", "na", "N/A", "N/a", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N"}
# What people type for no value. These may also be levels, or mean zero.
BY_HAND = {"none", "nil", "missing", "-", "--", "–", "—", "?"}
# In a column of numbers or times, in any case.
MISSING = BY_HAND | {each.lower() for each in NO_VALUE} | {"nat", "n.a.", ".", ".."}
MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv"}

AS_DATA = "if that is data, give --as-typed"


class NotText(str):
    """The spelling of a workbook's cell of another type: a number, a time, or TRUE or FALSE."""

    __slots__ = ()


class Stored(NotText):
    """A number that a workbook stores as one, so that its point is a decimal point."""

    __slots__ = ()


def tidy(text: str) -> str:
    """Return the text in one Unicode form, trimmed and singly spaced."""
    return unicodedata.normalize("NFC", " ".join(text.replace("\u200b", "").split()))


def is_missing(text: str) -> bool:
    return tidy(text).lower() in MISSING


def refuse(text: pd.Series, bad: pd.Series, why: str) -> None:
    """Raise an error that names the first bad cell, if there is one."""
    if bad.any():
        raise ValueError(f"line {_first(text, bad)} {why}.")


def mention(text: pd.Series, guessed: pd.Series, what: str) -> None:
    """Warn of a guess by naming the first cell that it was made for, if there is one."""
    if guessed.any():
        warn([f"Line {_first(text, guessed)} {what}."])


def mention_lines(lines: Sequence[int], what: str) -> None:
    if len(lines):
        more = f" (and {len(lines) - 1} more, up to line {lines[-1]})" if len(lines) > 1 else ""
        warn([f"Line {lines[0]}{more} {what}."])


def _first(text: pd.Series, flagged: pd.Series) -> str:
    line = flagged.idxmax()
    return f"{line}, column {text.name!r}: {str(text[line])[:60]!r}"
