"""Numbers as people write them: with either decimal mark, thousands marks, signs and units."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesnoise._util.warnings import warn

from .cells import NO_VALUE, Stored, mention, refuse, tidy

_ASCII = str.maketrans("０１２３４５６７８９．，－−–’", "0123456789.,---'")
_UNIT = "[$€£¥₹%]"
_BOUND = re.compile(r"\s*(?:([<≤⩽＜]=?|=<)|[>≥⩾＞]=?|=>)\s*(?=[-+−$€£¥₹.,]*\d)")


def _pattern(decimal: str, group: str) -> str:
    indian = rf"[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+|{indian}"
    return rf"[-+]?(?:(?:{whole})(?:{decimal}[0-9]*)?|{decimal}[0-9]+)(?:[eE][-+]?[0-9]+)?"


_NUMBER = {".": _pattern(r"\.", ","), ",": _pattern(",", r"\.")}
_EITHER = "|".join(f"(?:{pattern})" for pattern in _NUMBER.values())


@dataclass(frozen=True)
class Marks:
    """What is known of a file's decimal mark."""

    given: str | None  # by the user
    seen: set[str]  # in the file's first rows
    point_is_usual: bool

    @property
    def settled(self) -> str | None:
        marks = {self.given} if self.given else self.seen or ({"."} if self.point_is_usual else set())
        return min(marks) if len(marks) == 1 else None


def is_number(text: str) -> bool:
    return bool(re.fullmatch(_EITHER, tidy(text)))


def are_numbers(text: pd.Series) -> pd.Series:
    return _bare(text).str.fullmatch(_EITHER)


def decimal_marks(text: pd.Series) -> set[str]:
    """Return the decimal marks without which some of these cells would not be numbers."""
    point, comma = (text.str.fullmatch(pattern) for pattern in _NUMBER.values())
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def plain_numbers(cells: pd.Series, marks: Marks) -> pd.Series | None:
    """The quick way, for a column that needs no guess: the usual mark, no leading zeros, no units."""
    mark = "" if marks.settled == "," and marks.point_is_usual else marks.settled or ""
    present = cells[~cells.isin(NO_VALUE)]
    text = "\n" + "\n".join(present.to_numpy())
    if re.fullmatch(rf"[-+0-9eE\n{mark}]+", text) and not re.search(r"\n0\d", text):
        with suppress(ValueError):
            values = np.array(text.replace(",", ".").split("\n")[1:], dtype=float)
            return pd.Series(values, present.index).reindex(cells.index)
    return None


def rough_numbers(cells: pd.Series, mark: str) -> pd.Series:
    """Return the cells that are numbers under this mark, and NaN for the rest, without a word."""
    bare = _bare(cells.astype("str").str.strip())
    values = _floats(bare[bare.str.fullmatch(_NUMBER[mark])], mark).reindex(cells.index)
    return values.where(~are_stored(cells), cells[are_stored(cells)].astype(float))


def are_stored(cells: pd.Series) -> pd.Series:
    return cells.map(lambda cell: isinstance(cell, Stored)).astype(bool)


def read_numbers(text: pd.Series, marks: Marks) -> pd.Series:
    bare = _bare(text)
    fits = {mark: bare.str.fullmatch(pattern) for mark, pattern in _NUMBER.items()}
    advice = "correct it, or use factor() for a column of labels"
    refuse(text, ~(fits["."] | fits[","]), f"is not a number; {advice}")
    mark = marks.given or _decimal_mark(text, bare, fits, marks)
    refuse(text, ~fits[mark], f"does not have the decimal mark {mark!r}; correct it, or check --decimal")
    units = text.str.extract(f"({_UNIT})")[0].dropna()
    if len(units):
        unit = units.iloc[0]  # A bare number may be in the column's currency, but hardly in percent.
        other = units.reindex(text.index, fill_value="" if "%" in set(units) else unit) != unit
        refuse(text, other, f"is not in {unit} like line {units.index[0]}; use one unit")
    mention(text, text.str.contains("[-)]$"), "is read as a negative number; write factor() if it is a label")
    if not marks.given and (fits["."] == fits[","]).all():
        guessed = bare.str.contains("," if mark == "." else "[.,]")
        mention(text, guessed, f"is read with the decimal mark {mark!r}, like other columns; check --decimal")
    return _floats(bare, mark) / (100 if "%" in set(units) else 1)


def split_bounds(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return the cells without a leading < or >, and each row's side: -1 below, 1 above, 0 exact."""
    bounds = cells.map(_BOUND.match).dropna()
    cells, sides = cells.copy(), pd.Series(0, cells.index, dtype="int8", name=cells.name)
    if len(bounds):
        cells[bounds.index] = [bound.string[bound.end() :] for bound in bounds]
        sides[bounds.index] = np.array([-1 if bound[1] else 1 for bound in bounds], dtype="int8")
        warn([
            f"Column {cells.name!r}: {len(bounds):,} of {len(cells):,} cells are read as bounds, such as "
            f"{bounds.iloc[0].string.strip()!r} on line {bounds.index[0]}: {(sides < 0).sum():,} censored "
            f"on the left and {(sides > 0).sum():,} on the right."
        ])  # fmt: skip
    return cells, sides


def _bare(text: pd.Series) -> pd.Series:
    """Return would-be numbers in ASCII, without currency or percent signs, and with the minus in front."""
    bare = text.copy()
    odd = ~text.str.fullmatch(r"-?[0-9., ]+")
    plain = text[odd].str.translate(_ASCII).str.replace(f" ?{_UNIT} ?", "", n=1, regex=True)
    bare[odd] = plain.str.replace(r"^\((.+)\)$", r"\1-", regex=True).str.replace(
        r"^(.+)-$", r"-\1", regex=True
    )
    return bare


def _floats(bare: pd.Series, mark: str) -> pd.Series:
    return bare.str.replace(f"[^-+0-9eE{mark}]", "", regex=True).str.replace(",", ".").astype(float)


def _decimal_mark(text: pd.Series, bare: pd.Series, fits: dict[str, pd.Series], marks: Marks) -> str:
    """Return the mark that the column shows, or else the file; refuse a 1,234 that neither settles."""
    either = fits["."] & fits[","] & bare.str.contains("[.,]")
    if (fits["."] != fits[","]).any():
        mark, other = (".", ",") if fits["."].sum() >= fits[","].sum() else (",", ".")
        doubtful = either & bare.str.contains(other, regex=False) & (other in marks.seen)
    elif len(marks.seen) == 1:
        mark = min(marks.seen)
        doubtful = either & bare.str.contains(".", regex=False) & (mark == "," and marks.point_is_usual)
    else:
        mark, doubtful = ".", either & (bare.str.contains(",") | (not marks.point_is_usual))
    if fits[mark].all():
        refuse(
            text, doubtful, "may hold a decimal or a thousands mark; give --decimal point or --decimal comma"
        )
    return mark
