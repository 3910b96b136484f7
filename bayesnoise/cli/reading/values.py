"""Turn one column of cells into numbers, dates or the levels of a factor."""

import re
import unicodedata
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

Kind = Literal["number", "date", "text", "any"]

NO_LEVEL = {"", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n"}
MISSING = NO_LEVEL | {"none", "nil", "missing", "nat", "n.a.", "-", "--", "–", "—", ".", "..", "?"}
MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv"}
NO_NUMBER = [*MISSING, *map(str.upper, MISSING), "NaN", "None"]

_ASCII = str.maketrans("０１２３４５６７８９．，－−–’", "0123456789.,---'")
_UNIT = "[$€£¥₹%]"
_DAY_AND_MONTH = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]*)\.?"
_NAMED_MONTH = {  # each spelling, and its year-month-day form
    rf"^(\d\d?)(?:st|nd|rd|th|\.)?[- ]?{_MONTH}[-, ]*(\d{{4}}|\d\d)\b": r"\3-\2-\1",
    rf"^{_MONTH} (\d\d?)(?:st|nd|rd|th)?,? (\d{{4}})\b": r"\3-\1-\2",
    rf"^{_MONTH}[- ](\d{{4}})$": r"\2-\1-1",
}
_YEAR_FIRST = r"\d{4}(?:[-/.]\d\d?[-/.]\d|-\d\d$)"
_DATE = "|".join([_YEAR_FIRST, _DAY_AND_MONTH, *_NAMED_MONTH])
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_FORMATS = [
    "ISO8601",
    *(day + time for day in ("%Y-%m-%d", "%Y-%b-%d", "%y-%m-%d", "%y-%b-%d") for time in _TIMES),
]


def _number_pattern(decimal: str, group: str) -> str:
    indian = rf"[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+|{indian}"
    return rf"[-+]?(?:(?:{whole})(?:{decimal}[0-9]*)?|{decimal}[0-9]+)(?:[eE][-+]?[0-9]+)?"


_NUMBER = {".": _number_pattern(r"\.", ","), ",": _number_pattern(",", r"\.")}


@dataclass(frozen=True)
class Style:
    """How a file writes numbers and dates: what the user said, and what its first rows show."""

    decimal: str | None
    dates: str | None
    marks_seen: set[str]
    orders_seen: set[str]
    point_is_usual: bool


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def tidy(text: str) -> str:
    """Return the text in one Unicode form, trimmed and singly spaced."""
    return unicodedata.normalize("NFC", " ".join(text.replace("\u200b", "").split()))


def as_text(value: object) -> str:
    """Return a worksheet's cell as a CSV would hold it."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def is_number(text: str) -> bool:
    return any(re.fullmatch(pattern, tidy(text)) for pattern in _NUMBER.values())


def decimal_marks(text: pd.Series) -> set[str]:
    """Return the decimal marks without which some of these cells would not be numbers."""
    point, comma = (text.str.fullmatch(pattern) for pattern in _NUMBER.values())
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def date_orders(text: pd.Series) -> set[str]:
    """Return the orders of day and month without which some of these cells would not be dates."""
    parts = text.str.extract(_DAY_AND_MONTH).astype(float)
    return {
        order for order, day in (("dmy", 0), ("mdy", 1)) if ((parts[day] > 12) & (parts[1 - day] <= 12)).any()
    }


def convert(cells: pd.Series, kind: Kind, style: Style, levels: Collection[str] = ()) -> pd.Series:
    """Return a column, named and indexed by line, as `kind`. Each distinct cell is parsed once."""
    if cells.dtype == float:
        return _finite(cells, cells)
    codes, distinct = pd.factorize(cells.to_numpy(object, na_value=""))
    lines = cells.index[np.unique(codes, return_index=True)[1]]
    text = pd.Series([tidy(as_text(value)) for value in distinct], lines, name=cells.name, dtype="str")
    counts = pd.Series(np.bincount(codes), lines)
    stored = pd.Series([v if type(v) in (int, float) else np.nan for v in distinct], lines, dtype=float)
    present = text[~text.str.lower().isin(MISSING)]
    if kind == "any":
        kind = _infer(present, counts[present.index])
    if kind == "number":
        values = stored.fillna(_numbers(present[stored[present.index].isna()], style))
    elif kind == "date":
        values = _dates(present, style)
    else:
        values = _known_levels(text, levels) if levels else _levels(text, counts)
    return values.reindex(lines).take(codes).set_axis(cells.index).rename(cells.name)


def _refuse(text: pd.Series, bad: pd.Series, why: str) -> None:
    if bad.any():
        line = bad.idxmax()
        raise ValueError(f"line {line}, column {text.name!r}: {str(text[line])[:60]!r} {why}.")


def _bare(text: pd.Series) -> pd.Series:
    """Return would-be numbers in ASCII, without currency or percent signs, and with the minus in front."""
    bare = text.copy()
    odd = ~text.str.fullmatch(r"-?[0-9., ]+")
    plain = text[odd].str.translate(_ASCII).str.replace(f" ?{_UNIT} ?", "", n=1, regex=True)
    bare[odd] = plain.str.replace(r"^\((.+)\)$", r"-\1", regex=True).str.replace(
        r"^(.+)-$", r"-\1", regex=True
    )
    return bare


def _infer(text: pd.Series, counts: pd.Series) -> Kind:
    """Take a column for numbers or dates if half of it is, unless the rest is too varied to be typos."""
    text, counts = text.iloc[:: 1 + len(text) // 20_000], counts.iloc[:: 1 + len(text) // 20_000]
    number = _bare(text).str.fullmatch("|".join(f"(?:{pattern})" for pattern in _NUMBER.values()))
    tests: dict[Kind, pd.Series] = {"number": number, "date": text.str.lower().str.match(_DATE)}
    for kind, fits in tests.items():
        misfits = counts[~fits].sum() / max(counts.sum(), 1)
        if misfits <= 0.1 or (misfits <= 0.5 and (~fits).sum() <= 5):
            return kind
    numeric = text[text.str.match(r"\W*\d")]
    if len(numeric) > max(5, len(text) / 2):
        warn(
            f"Column {text.name!r} is read as text: cells such as {text[~number].iloc[0]!r} are not numbers."
        )
    return "text"


def _numbers(text: pd.Series, style: Style) -> pd.Series:
    bare = _bare(text)
    fits = {mark: bare.str.fullmatch(pattern) for mark, pattern in _NUMBER.items()}
    _refuse(
        text, ~(fits["."] | fits[","]), "is not a number; correct it, or use factor() for a column of labels"
    )
    mark = style.decimal or _decimal_mark(text, bare, fits, style)
    _refuse(text, ~fits[mark], f"does not have the decimal mark {mark!r}; correct it, or check --decimal")
    units = text[text.str.contains(_UNIT)].str.extract(f"({_UNIT})")[0]
    if len(units):
        other = (
            units.reindex(text.index, fill_value="" if "%" in set(units) else units.iloc[0]) != units.iloc[0]
        )
        _refuse(text, other, f"is not in {units.iloc[0]} like line {units.index[0]}; use one unit")
    digits = bare.str.replace(f"[^-+0-9eE{mark}]", "", regex=True).str.replace(",", ".")
    values = digits.astype(float) / (100 if "%" in set(units) else 1)
    return _finite(text, values)


def _finite(text: pd.Series, values: pd.Series) -> pd.Series:
    _refuse(text, np.isinf(values), "is not finite; correct it or leave it empty")
    return values


def _decimal_mark(text: pd.Series, bare: pd.Series, fits: dict[str, pd.Series], style: Style) -> str:
    """Return the mark that the column shows, or else the file; refuse a 1,234 that neither settles."""
    lead = fits["."].sum() - fits[","].sum()
    either = fits["."] & fits[","] & bare.str.contains("[.,]")
    if (fits["."] != fits[","]).any():
        mark = "." if lead >= 0 else ","
        other = "," if mark == "." else "."
        doubtful = either & bare.str.contains(other, regex=False) & (other in style.marks_seen)
    elif len(style.marks_seen) == 1:
        mark = min(style.marks_seen)
        doubtful = either & bare.str.contains(".", regex=False) & (mark == "," and style.point_is_usual)
    else:
        mark, doubtful = ".", either & (bare.str.contains(",") | (not style.point_is_usual))
    if fits[mark].all():
        _refuse(
            text, doubtful, "may hold a decimal or a thousands mark; give --decimal point or --decimal comma"
        )
    return mark


def _dates(text: pd.Series, style: Style) -> pd.Series:
    _refuse(
        text, text.str.fullmatch(r"\d{5}(?:\.\d+)?"), "may be a spreadsheet's day count; format it as a date"
    )
    lower = text.str.lower()
    iso = lower.str.replace(r" ?(?:utc|gmt|z)$", "+00:00", regex=True)
    iso = iso.str.replace(r"(\d) ?([ap]m)$", r"\1 \2", regex=True)
    _refuse(text, ~iso.str.match(_DATE + r"|\d{8}$"), "is not a date; write it like 2024-01-31")
    numeric = iso[iso.str.match(_DAY_AND_MONTH)]
    order = style.dates or _date_order(text[numeric.index], style)
    spellings = {_DAY_AND_MONTH: r"\3-\2-\1" if order == "dmy" else r"\3-\1-\2", **_NAMED_MONTH}
    for pattern, year_first in spellings.items():
        spelt = lower.str.match(pattern)
        iso[spelt] = iso[spelt].str.replace(pattern, year_first, regex=True)
    iso = iso.str.replace(r"^(\d{4})[/.](\d+)[/.]", r"\1-\2-", regex=True).str.replace(",", "").str.upper()
    zoned = iso.str.contains(r":\d\d(?:\.\d+)? ?[-+]\d")
    _refuse(text, ~zoned & zoned.any(), "has no UTC offset though other cells do; give one to all or none")
    if (short := iso.str.match(r"\d\d-")).any():
        warn(
            f"Column {text.name!r} has two-digit years, as in {text[short].iloc[0]!r}: read as 1969 to 2068."
        )
    dates = pd.Series(pd.NaT, text.index, dtype="datetime64[us]")
    for form in _FORMATS:
        left = iso[dates.isna() & (short == form.startswith("%y"))]
        parsed = pd.to_datetime(left, format=form, errors="coerce", utc=True)
        dates = dates.fillna(parsed.dt.tz_localize(None).dt.as_unit("us"))
    _refuse(text, dates.isna(), "is not a valid date; write it like 2024-01-31, or check --dates")
    return dates


def warn_of_day_counts(column: pd.Series) -> None:
    """Warn of numbers that are named like dates and lie in a spreadsheet's years 1954 to 2064."""
    named = re.search(r"(?i)dat(e|um)|day(?!s)|time|fecha", str(column.name))
    if named and column.dtype == float and 20_000 < column.min() <= column.max() < 60_000:
        warn(f"Column {column.name!r} is read as numbers; if it holds dates, format its cells as dates.")


def _date_order(text: pd.Series, style: Style) -> str:
    days = text.str.replace(r"[ T]\d+:.*", "", regex=True).drop_duplicates()
    orders = date_orders(days) or style.orders_seen
    if len(orders) == 1:
        return min(orders)
    parts = days.str.extract(_DAY_AND_MONTH).astype(float)
    if date_orders(days):
        _refuse(
            text, parts[1] > 12, "has the month first but other cells the day; use one order, and --dates"
        )
    _refuse(
        text, parts[0] != parts[1], "may have the day or the month first; give --dates dmy or --dates mdy"
    )
    return "dmy"


def _levels(text: pd.Series, counts: pd.Series) -> pd.Series:
    """Return the levels, with those that have the same `_level_key` spelt in their commonest way."""
    levels = text[~text.str.lower().isin(NO_LEVEL)]
    if (text == "NA").any() and levels.str.fullmatch("[A-Z]{2}").any():
        warn(f"Column {text.name!r}: 'NA' is read as missing. If it is a code like the others, rename it.")
    by_count = levels[counts[levels.index].sort_values(ascending=False, kind="stable").index]
    merged = by_count.groupby(by_count.map(_level_key), sort=False).transform("first")
    if (changed := merged != by_count).any():
        line = changed.idxmax()
        warn(
            f"Line {line}, column {text.name!r}: {text[line]!r} is read as {merged[line]!r}. Levels that "
            "differ only in case, spaces, Unicode form or a final full stop count as one; rename them to "
            "keep them apart."
        )
    return merged


def _known_levels(text: pd.Series, known: Collection[str]) -> pd.Series:
    """Return each cell as the one known level that it spells most closely. Any other level stays as it is."""
    missing = text.str.lower().isin(NO_LEVEL) & ~text.isin(known)
    levels = text[~missing]
    matched = pd.Series(np.nan, levels.index, dtype=object)
    for form in (str, tidy, _level_key):
        spellings = pd.Series(list(known), list(map(form, known)), dtype=object)
        unique = spellings[~spellings.index.duplicated(keep=False)]
        matched = matched.where(matched.notna(), levels.map(form).map(unique))
    return matched.where(matched.notna(), levels).astype("str")


def _level_key(level: str) -> str:
    return unicodedata.normalize("NFKC", tidy(level)).casefold().replace(" ", "").removesuffix(".")
