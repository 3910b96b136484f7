"""What a column means, whatever type stores it: a number, a time or a label."""

import datetime
import re
from collections.abc import Collection, Iterable
from typing import Any, Literal

import pandas as pd
from pandas.api import types

_PADDED = r"0\d+"
_FORMATTED_NUMBER = r"[-+−(]?[$€£¥]?\s?[-−]?\d[\d\s.,'’]*[%$€£¥)]?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_FORMATTED_DATE = (
    r"\d{1,4}[/.-]\d{1,2}[/.-]\d{1,4}\b.*|\d{4}-\d\d|"
    rf"(?:\d\d?[ -]{_MONTH}|{_MONTH} \d\d?,?)[ -]\d{{2,4}}\b.*"
)
_DAY_AND_MONTH = r"\s*\d\d?[/.-]\d\d?[/.-]\d\d"
_AS_DATES = "if the column holds dates, convert it with pd.to_datetime, whose dayfirst= sets the order"
_AS_NUMBERS = "if the column holds numbers, strip its units and separators, and convert it with pd.to_numeric"
_MANY_LEVELS = 20


def level_label(value: Any) -> str:
    """Return one spelling for a level, whether it is stored as 1, 1.0 or "1"."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", str(value).strip())


def plain(series: pd.Series) -> pd.Series:
    """Convert a column to pandas' ordinary types.

    A period becomes its start, and a time of day the duration since midnight.
    """
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    if isinstance(series.dtype, pd.ArrowDtype) and not types.is_numeric_dtype(series):
        series = series.array.__arrow_array__().to_pandas().set_axis(series.index).rename(series.name)
    if series.dtype == object:
        series = series.infer_objects()
    if isinstance(series.dtype, pd.PeriodDtype):
        return series.dt.to_timestamp()
    held = types.infer_dtype(series) if series.dtype == object else ""
    if held == "time" or (held == "mixed" and _are_clock_cells(series)):
        return pd.to_timedelta(series.map(_clock_cell, na_action="ignore"))
    return series.astype("boolean") if held == "boolean" else series


def _are_clock_cells(series: pd.Series) -> bool:
    """Whether a column is a sheet's h:mm cells, which pandas gives as dates of 1900 beyond one day."""
    cells = series.dropna()
    is_time = cells.map(lambda cell: isinstance(cell, datetime.time))
    return is_time.any() and all(isinstance(c, datetime.datetime) and c.year <= 1900 for c in cells[~is_time])


def _clock_cell(cell: datetime.time | datetime.datetime) -> datetime.timedelta:
    if isinstance(cell, datetime.time):
        return pd.Timedelta(f"{cell:%H:%M:%S.%f}")
    # A spreadsheet counts a 29 February 1900, which moves its first two months by a day.
    is_moved = cell.year == 1900 and cell.month < 3
    return cell - datetime.datetime(1899, 12, 31 if is_moved else 30)


def refuse_half_converted(series: pd.Series) -> None:
    """Refuse true dates among text such as 25/01/2023, as a spreadsheet in the other order leaves them."""
    if series.dtype != object or types.infer_dtype(series) != "mixed":
        return
    dates = [cell for cell in series.dropna() if isinstance(cell, datetime.date)]
    text = [cell for cell in series if isinstance(cell, str) and re.match(_DAY_AND_MONTH, cell)]
    if text and all(each.day <= 12 for each in dates) and any(each.day != each.month for each in dates):
        raise ValueError(
            f"{series.name!r} mixes true dates, none after the 12th, with text such as {text[0]!r}. A "
            "spreadsheet has probably swapped the day and month of the true dates; import the column again "
            "as text, and convert it with pd.to_datetime, whose dayfirst= sets the order."
        )


def kind_of(series: pd.Series, *, numeric: bool = False) -> Literal["number", "date", "text"]:
    """Infer whether a column holds numbers, dates or text.

    Text that is mostly numbers or ISO dates is such a column with typos. Zero-padded codes are labels.
    """
    if _is_categorical(series) and not numeric:
        return "text"
    series = plain(series)
    if types.is_datetime64_any_dtype(series):
        return "date"
    if types.is_numeric_dtype(series) or types.is_timedelta64_dtype(series):
        return "number"
    refuse_half_converted(series)
    counts = _spellings(series)
    if _mostly(counts, counts.index.str.match(r"\d{4}-\d\d-\d\d")):
        return "date"
    mostly_numbers = _mostly(counts, pd.to_numeric(counts.index, errors="coerce").notna())
    return "number" if numeric or (mostly_numbers and not _are_codes(counts)) else "text"


def doubts_on_kind(series: pd.Series, kind: str) -> list[str]:
    """Return a warning if text was read as numbers but may be labels, or the other way round."""
    if kind == "date" or _is_categorical(series) or not _holds_text(series):
        return []
    counts, name = _spellings(series), series.name
    text, repeats = counts.index, 2 * len(counts) <= counts.sum()
    if kind == "number":
        if not repeats and not text.str.fullmatch(r"\d+").all():
            return []
        return [
            f"{name!r} holds text such as {text[0]!r}, which was read as numbers. If these are labels, write "
            "it inside factor() or make it categorical; if numbers, convert it with pd.to_numeric."
        ]
    formatted = _mostly(counts, text.str.fullmatch(f"(?:{_FORMATTED_NUMBER}|{_FORMATTED_DATE})"))
    if _are_codes(counts) or not (formatted or (len(counts) > _MANY_LEVELS and not repeats)):
        return []
    return [
        f"{name!r} holds text such as {text[0]!r}, which was read as {len(counts):,} labels. If these are "
        "numbers or dates, convert the column first; if labels, write it inside factor()."
    ]


def advice_on_text(cell: str) -> str:
    """Return advice on a cell of text that stands where a number should."""
    if re.match(r"\s*[<>≤≥]=?\s*[-−]?[\d.]", cell):
        return (
            "for a target beyond a limit, keep the number, mark the row 'left' (<) or 'right' (>) and the "
            "others 'none' in a new column, and name that in censored="
        )
    if re.fullmatch(_FORMATTED_DATE, cell.strip()):
        return _AS_DATES
    return "correct the cell, or use factor() if the column is a category"


def advice_on_labels(series: pd.Series) -> str | None:
    """Return advice on a column that was read as labels but looks like dates or numbers, or else None."""
    if _is_categorical(series) or not _holds_text(series) or _are_codes(counts := _spellings(series)):
        return None
    for pattern, advice in ((_FORMATTED_DATE, _AS_DATES), (_FORMATTED_NUMBER, _AS_NUMBERS)):
        if _mostly(counts, counts.index.str.fullmatch(f"(?:{pattern})")):
            return advice
    return None


def merged_labels(series: pd.Series) -> list[str]:
    """Return a warning on labels that were typed differently but count as one, such as "1.0" and "1.00"."""
    first: dict[str, str] = {}
    for text in (each.strip() for each in series.unique() if isinstance(each, str)):
        if (other := first.setdefault(level_label(text), text)) != text:
            return [f"In {series.name!r}, {other!r} and {text!r} are one level; rename one if they differ."]
    return []


def retyped_labels(name: str, labels: Iterable[str], known: Collection[str]) -> list[str]:
    """Return a warning if a new label differs from a known one only in case, leading zeros or " 00:00:00"."""
    if not (new := set(labels).difference(known)):
        return []
    spellings = {_loosely(each): each for each in known}
    if not (alike := sorted(each for each in new if _loosely(each) in spellings)):
        return []
    return [
        f"In {name!r}, {alike[0]!r} counts as a new level, though the training rows have "
        f"{spellings[_loosely(alike[0])]!r}; if they are one, store the column as it was in training."
    ]


def _loosely(label: str) -> str:
    return label.casefold().removesuffix(" 00:00:00").lstrip("0")


def _is_categorical(series: pd.Series) -> bool:
    return series.dtype.type is pd.CategoricalDtype.type  # Arrow's dictionaries have it too


def _holds_text(series: pd.Series) -> bool:
    return types.infer_dtype(plain(series)) in ("string", "mixed", "mixed-integer")


def _spellings(series: pd.Series) -> pd.Series:
    return series.dropna().astype(str).str.strip().value_counts()


def _mostly(counts: pd.Series, chosen: Any) -> bool:
    return bool(2 * counts[chosen].sum() > counts.sum())


def _are_codes(counts: pd.Series) -> bool:
    text = counts.index.str
    return bool(text.fullmatch(_PADDED).any() and not text.fullmatch(r"-?\d*\.\d+").any())
