"""Find the rows that sum up others. A word alone is no evidence, since "total" is also a kind of surgery."""

from collections.abc import Mapping
from statistics import mode
from typing import NamedTuple

import numpy as np
import pandas as pd

from .cells import AS_DATA, is_missing, mention_lines
from .header import Header
from .numbers import is_number, rough_numbers
from .times import is_date

_TOTALS = {"total", "totals", "grand total", "subtotal", "sub-total", "totale", "totaal", "summe", "gesamt"}
_TOTALS |= {"zwischensumme", "gesamtergebnis", "insgesamt", "total général", "итого", "合计", "合計"}
_SUMMARIES = {"sum", "mean", "average", "avg", "median", "std dev", "stdev", "standard deviation"}
WORDS = {case(word) + end for word in _TOTALS | _SUMMARIES
         for case in (str, str.title, str.capitalize, str.upper) for end in ("", ":", " ")}  # fmt: skip
DOUBTFUL = "is read as data, but may be a total or summary; if so, delete it"
_MANY_TERMS = 5  # a sum of this many is no chance, even in a single column
_SUM_TOLERANCE = 1e-3  # as the terms may have been rounded after they were added
_SUMMARY_ROWS = 5  # the most that stand together at the bottom of a table
_LEVEL_SHARE = 0.25  # a word on more of the rows than this is plainly a level


class Label(NamedTuple):
    """The cell that makes its row a possible total."""

    column: int
    text: str
    leads: bool  # whether no filled cell precedes it
    filled: int  # the row's number of values


def label_of(cells: list[str]) -> Label | None:
    words = [(i, word) for i, cell in enumerate(cells) if (word := cell.strip(" :").lower())]
    for i, word in words:
        leads = i == words[0][0]
        if word in _TOTALS or (leads and (word in _SUMMARIES or "total" in word.split())):
            return Label(i, cells[i].strip(), leads, _filled(cells))
    return None


def find_totals(
    header: Header, table: pd.DataFrame, labels: Mapping[int, Label], mark: str
) -> tuple[list[int], list[int]]:
    """Return the labelled lines that their numbers or shape show to be totals, and those left in doubt."""
    if not labels:
        return [], []
    rows = pd.DataFrame(labels.values(), list(labels))
    alike = [rows["column"], rows["text"]]
    count = rows["text"].groupby(alike).transform("size")
    once, word = count == 1, rows["text"].str.strip(" :").str.lower()
    labelled = pd.Series(table.index.isin(rows.index), table.index)
    bottom = labelled[::-1].cummin()[rows.index]

    values = table.apply(rough_numbers, mark=mark).astype(float)
    own, data = values[labelled], values.mask(labelled, axis=0)
    section = (labelled.shift(fill_value=False) & ~labelled).cumsum()
    evidence = _sums_up(own, data, section) | _sums_up(own, data, section * 0)
    share = evidence.groupby(alike).transform("mean")
    sure = (share["sum"] > 0.5) | ((share["mean"] == 1) & (bottom | ~once))
    for line in rows.index[bottom][
        -_SUMMARY_ROWS:
    ]:  # A true total counts the rows that are merely called so.
        above = values.loc[:line].shift()
        if once[line] or len(above) > _MANY_TERMS:
            sure[line] |= _sums_up(own.loc[[line]], above, section * 0)["sum"].item()

    measures = [column for column in rows["column"].unique() if _holds_measures(header.sample(column))]
    sparse = rows["filled"] < mode([_filled(cells) for _, cells in header.below] or [0])
    sure |= once & ((rows["leads"] & rows["column"].isin(measures)) | (bottom & sparse))
    # One total vouches for the subtotal of a single row, and for the summaries below it.
    sure |= ((share["copy"] == 1) & sure.any()) | (once & (sure & bottom).cummax())
    doubtful = ~sure & ((once & bottom) | (word.isin(_TOTALS) & (count < _LEVEL_SHARE * len(table))))
    return list(rows.index[sure]), list(rows.index[doubtful])


def drop_unlabelled_total(table: pd.DataFrame, as_typed: bool) -> pd.DataFrame:
    """Drop a last row that adds up the rows above too well for chance, and name one that may."""
    numbers = table.select_dtypes(float)
    above, last = numbers.iloc[:-1], numbers.iloc[-1]
    terms = (above.abs() > 0).sum()
    summed = np.isclose(above.sum(), last, rtol=1e-9, atol=0) & (last != 0) & (terms >= 3)
    strong = summed & (terms >= _MANY_TERMS) & ((last.abs() > above.abs().max()) | (last % 1 != 0))
    if summed.sum() + strong.sum() < 2:
        return table
    gap = (table.iloc[-1].isna() & table.iloc[:-1].notna().all()).any()
    if as_typed or not (gap or summed.sum() > last.count() / 2):
        mention_lines([table.index[-1]], DOUBTFUL)
        return table
    mention_lines([table.index[-1]], f"skipped as the total of the rows above; {AS_DATA}")
    return table.iloc[:-1]


def _sums_up(own: pd.DataFrame, data: pd.DataFrame, section: pd.Series) -> pd.DataFrame:
    """Whether each of `own` is the sum, the mean or the only row of its section's `data`."""

    def of(cells: pd.DataFrame, how: str) -> pd.DataFrame:
        return cells.groupby(section).transform(how).loc[own.index]

    def mostly(matches: pd.DataFrame) -> pd.Series:
        return matches.sum(axis=1) > own.count(axis=1) / 2

    terms = of(data.abs() > 0, "sum")
    summed = _shows(own, of(data, "sum"), _SUM_TOLERANCE)
    averaged = _shows(own, of(data, "mean"), 1e-9) & (of(data, "min") < of(data, "max"))
    several = summed & (terms > 1)
    sums = (mostly(several | averaged) & several.any(axis=1)) | (summed & (terms >= _MANY_TERMS)).any(axis=1)
    return pd.DataFrame({"sum": sums, "mean": mostly(averaged), "copy": mostly(summed)})


def _shows(shown: pd.DataFrame, exact: pd.DataFrame, tolerance: float) -> pd.DataFrame:
    """Whether numbers agree, allowing for those that were rounded to a few decimals for show."""
    rounded = sum(exact.round(decimals) == shown for decimals in range(1, 7)) > 0
    return (rounded & (shown % 1 != 0)) | ((exact - shown).abs() < tolerance * shown.abs())


def _holds_measures(sample: list[str]) -> bool:
    return sum(is_number(cell) or is_date(cell) for cell in sample) > len(sample) / 2


def _filled(cells: list[str]) -> int:
    return sum(not is_missing(cell) for cell in cells)
