"""Decide what a column of cells holds, and turn it into that."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from .cells import BY_HAND, MISSING, NotText, mention, refuse, tidy
from .labels import read_labels
from .numbers import Marks, are_numbers, are_stored, plain_numbers, read_numbers
from .times import DATE, are_durations, read_dates, read_durations

# A "quantity" is a number or a date. A "number" may be written as a duration, or as TRUE and FALSE.
Kind = Literal["number", "date", "text", "quantity", "any"]

_FLAGS = {"true": 1.0, "false": 0.0}
_JUDGED_CELLS = 20_000  # distinct cells that are enough to tell a column's kind
_DAY_COUNTS = (20_000, 60_000)  # a spreadsheet's years 1954 to 2064


@dataclass(frozen=True)
class Style:
    """How a file writes its cells: what the user said, and what its first rows show."""

    marks: Marks
    order: str | None
    orders_seen: set[str]
    as_typed: bool


def convert(cells: pd.Series, kind: Kind, style: Style, levels: Collection[str]) -> pd.Series:
    """Return a column, named and indexed by line, as `kind`."""
    values = None if kind in ("date", "text") else plain_numbers(cells, style.marks)
    if values is None:
        values = _by_spelling(cells, kind, style, levels)
    if values.dtype == float:
        refuse(cells, np.isinf(values), "is not finite; correct it or leave it empty")
        dated = kind != "number" and re.search(r"(?i)dat(e|um)|day(?!s)|time|fecha", str(cells.name))
        if dated and values.dropna().between(*_DAY_COUNTS).all():
            mention(
                cells, values.notna(), "and the rest are read as numbers; if they are dates, format them so"
            )
    return values


def mention_text(cells: pd.Series, kind: Kind) -> None:
    """Name numbers that the file marks as text, if they may be labels or stand among stored numbers."""
    text = cells[~are_stored(cells)].astype("str")
    if kind == "any" or len(text) < len(cells):
        mention(text, are_numbers(text), "is stored as text, but read as a number; write factor() for labels")


def _by_spelling(cells: pd.Series, kind: Kind, style: Style, levels: Collection[str]) -> pd.Series:
    """Parse each distinct cell once."""
    codes = pd.factorize(2 * pd.factorize(cells.to_numpy())[0] + are_stored(cells).to_numpy())[0]
    spellings = cells.iloc[np.unique(codes, return_index=True)[1]]
    values = _parse(spellings, pd.Series(np.bincount(codes), spellings.index), kind, style, levels)
    return values.reindex(spellings.index).take(codes).set_axis(cells.index)


def _parse(
    cells: pd.Series, counts: pd.Series, kind: Kind, style: Style, levels: Collection[str]
) -> pd.Series:
    text, stored = cells.map(tidy).astype("str"), are_stored(cells)
    present, by_hand = text[~text.str.lower().isin(MISSING)], text.str.lower().isin(BY_HAND)
    if kind == "text" or (kind == "any" and present.empty and by_hand.any()):
        found = "text"
    else:
        found = "date" if kind == "date" else _infer(present, counts[present.index], kind)
    if found in ("text", "code"):
        if (found, kind) == ("text", "any"):
            odd = cells.map(lambda cell: isinstance(cell, NotText))
            mention(text, odd, "is not stored as text, but its column of mixed types is read as labels")
        as_typed = cells[text != ""].astype("str").str.strip()
        labels = as_typed if style.as_typed else read_labels(text, counts, levels)
        return labels.astype("category") if found == "code" else labels  # or a model takes them for numbers
    mention(text, by_hand, "is read as missing; write factor() if it is a level")
    if found == "date":
        return read_dates(present, style.order, style.orders_seen)
    if found == "duration":
        return read_durations(present)
    if found == "flag":
        return present.str.lower().map(_FLAGS).astype(float)
    return pd.concat(
        [cells[stored].astype(float), read_numbers(present[~stored[present.index]], style.marks)]
    )


def _infer(text: pd.Series, counts: pd.Series, kind: Kind) -> str:
    """Take a column for numbers or dates if half of it is, unless the rest is too varied to be typos."""
    if text.empty:
        return "number"
    if text.str.lower().isin(_FLAGS).all():
        return "flag"
    if kind == "any" and _are_codes(text, counts):
        return "code"
    lower = text.iloc[:: 1 + len(text) // _JUDGED_CELLS].str.lower()
    timed, number = are_durations(lower), are_numbers(lower)
    if timed.all() or (kind != "any" and timed.mean() > 0.5):
        return "duration"
    for found, fits in {"number": number, "date": lower.str.match(DATE)}.items():
        misfits = counts[lower.index[~fits]].sum() / counts[lower.index].sum()
        if kind == found or misfits <= 0.1 or (misfits <= 0.5 and (~fits).sum() <= 5):
            return found
    if lower.str.match(r"\W*\d").sum() > max(5, len(lower) / 2):
        mention(text, ~number & ~timed, "is not a number, so the column is read as text")
    return "text"


def _are_codes(text: pd.Series, counts: pd.Series) -> bool:
    """Whether leading zeros pad whole numbers to a width, as in 00060, rather than being a few slips."""
    padded = text.str.fullmatch(r"0\d+")
    if not padded.any():
        return False
    unpadded = are_numbers(text) & ~text.str.fullmatch(rf"\d{{{text[padded].str.len().min()},}}")
    if counts[padded].sum() < counts[unpadded].sum():
        mention(text, padded, "is read as a number, like the rest; write factor() if they are labels")
        return False
    mention(
        text, padded, "has a leading zero, so the column is read as labels; poly(x, 1) and s(x) read numbers"
    )
    return True
