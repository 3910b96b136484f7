"""Decide what a column of cells holds, and turn it into numbers, times or the levels of a factor."""

import re
from collections.abc import Collection
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from .cells import BY_HAND, MISSING, NO_VALUE, NUMBER, NUMBERS, Style, fold, mention, refuse, tidy

# A "quantity" is a number or a date. A "number" may be written as a duration, or as TRUE and FALSE.
# An "end" of an interval is a number that may be infinite.
Kind = Literal["number", "end", "date", "text", "quantity", "any"]
_FLAGS = {"true": 1.0, "false": 0.0}
_ASCII = str.maketrans("０１２３４５６７８９．，－−–’", "0123456789.,---'")
_INFINITY = r"(?i)^\s*([-+−]?)\s*(?:inf(?:inity)?|∞)\s*$"
_UNIT = "[$€£¥₹%]"
_BOUND = r"^\s*(?:[<≤⩽＜>≥⩾＞]=?|=[<>])\s*(?=[-+−$€£¥₹.,]*\d)"
_DAY_AND_MONTH = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]*)\.?"
_NAMED_MONTH = {  # each spelling, and its year-month-day form
    rf"^(\d\d?)(?:st|nd|rd|th|\.)?[- ]?{_MONTH}[-, ]*(\d{{4}}|\d\d)\b": r"\3-\2-\1",
    rf"^{_MONTH} (\d\d?)(?:st|nd|rd|th)?,? (\d{{4}})\b": r"\3-\1-\2",
    rf"^{_MONTH}[- ](\d{{4}})$": r"\2-\1-1",
}
_YEAR_FIRST = r"\d{4}(?:[-/.]\d\d?[-/.]\d|-\d\d$)"
_DATE = "|".join([_YEAR_FIRST, _DAY_AND_MONTH, *_NAMED_MONTH])
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_FORMATS = [day + clock for day in ("%Y-%m-%d", "%Y-%b-%d", "%y-%m-%d", "%y-%b-%d") for clock in _CLOCKS]
_DURATION = r"(?:-?\d+ days?(?:,? \+?|$))?(?:-?\d+(?::[0-5]\d){1,2}(?:\.\d+)?(?: ?[ap]m)?)?$"
_SEVERAL_OFFSETS = (
    "has another UTC offset, so the column's clock is UTC; for a daily or weekly cycle that follows the "
    "local clock through summer time, delete the offsets"
)


def convert(cells: pd.Series, kind: Kind, style: Style, levels: Collection[str]) -> pd.Series:
    """Return a column, named and indexed by line, as `kind`. Each distinct cell is parsed once."""
    if kind == "end":
        signs = cells.astype(str).str.extract(_INFINITY, expand=False)
        ends = convert(cells.mask(signs.notna()), "number", style, levels)
        return ends.mask(signs.notna(), np.where(signs.isin(["-", "−"]), -np.inf, np.inf))
    values = cells
    if cells.dtype != float or kind in ("date", "text"):
        filled = pd.Series(cells.to_numpy(object, na_value=""), cells.index, object, cells.name)
        codes = pd.factorize(filled.to_numpy())[0]
        first = filled[~pd.Index(codes).duplicated()]
        values = _parse(first, pd.Series(np.bincount(codes), first.index), kind, style, set(levels))
        values = values.reindex(first.index).take(codes).set_axis(cells.index).rename(cells.name)
    if values.dtype == float:
        refuse(cells, np.isinf(values), "is not finite; correct it or leave it empty")
        dated = kind != "number" and re.search(r"(?i)dat(e|um)|day(?!s)|time|fecha", str(cells.name))
        if dated and values.dropna().between(20_000, 60_000).all():  # a spreadsheet's years 1954 to 2064
            mention(cells, values.notna(), "and the rest are read as numbers; format any dates as dates")
    return values


def _parse(cells: pd.Series, counts: pd.Series, kind: Kind, style: Style, known: set[str]) -> pd.Series:
    text = pd.Series(list(map(tidy, cells.tolist())), cells.index, "str", cells.name)
    types, lower = cells.map(type), text.str.lower()
    present, by_hand = text[~lower.isin(MISSING)], lower.isin(BY_HAND)
    found = kind if kind in ("date", "text") else _infer(present, counts[present.index], kind)
    if found in ("text", "code") or (kind == "any" and present.empty and by_hand.any()):
        mixed = ~types.isin([str]) & (kind == "any" and found == "text")
        mention(text, mixed, "is not stored as text, but its column of mixed types is read as labels")
        labels = text[text != ""] if style.options.as_typed else _labels(text, counts, known)
        return labels.astype("category") if found == "code" else labels  # or a model takes them for numbers
    mention(text, by_hand, "is read as missing; write factor() if it is a level")
    if found in ("date", "duration"):
        return _dates(present, style) if found == "date" else _durations(present)
    if found == "flag":
        return present.str.lower().map(_FLAGS).astype(float)
    stored = cells[types.isin([int, float])].astype(float)  # in a workbook, with no doubt about the point
    written = _numbers(present.drop(stored.index, errors="ignore"), style)
    if style.separator is None and kind == "any":
        mention(text, written.notna(), "is stored as text, but read as a number; write factor() for labels")
    return pd.concat([stored, written])


def _infer(text: pd.Series, counts: pd.Series, kind: Kind) -> str:
    """Take a column for numbers or dates if half of it is, unless the rest is too varied to be typos."""
    if text.str.lower().isin(_FLAGS).all():
        return "flag"
    if kind == "any" and (padded := text.str.fullmatch(r"0\d+")).any():
        unpadded = text.str.fullmatch(NUMBER) & ~text.str.fullmatch(rf"\d{{{text[padded].str.len().min()},}}")
        if counts[padded].sum() >= counts[unpadded].sum():
            mention(text, padded, "has a leading zero, so the column is read as labels; s(x) reads numbers")
            return "code"
        mention(text, padded, "is read as a number, like the rest; write factor() if they are labels")
    lower = text.iloc[:: 1 + len(text) // 20_000].str.lower()  # enough to tell a column's kind
    # Ratios such as 1:10 and 1:20 are no times, unless some cell has seconds or an hour of two digits.
    timed = lower.str.match(_DURATION) & lower.str.contains(r"\d\d:|day|m$").any()
    if timed.all() or (kind != "any" and timed.mean() > 0.5):
        return "duration"
    number = _bare(lower).str.fullmatch(NUMBER)
    for found, fits in {"number": number, "date": lower.str.match(_DATE)}.items():
        misfits = counts[lower.index[~fits]].sum() / counts[lower.index].sum()
        if kind == found or misfits <= 0.1 or (misfits <= 0.5 and (~fits).sum() <= 5):
            return found
    if lower.str.match(r"\W*\d").sum() > max(5, len(lower) / 2):
        mention(text, ~number & ~timed, "is not a number, so the column is read as text")
    return "text"


def _labels(text: pd.Series, counts: pd.Series, known: set[str]) -> pd.Series:
    """Spell each label like the one `known` level that it resembles, or else like the commonest cell."""
    missing = text.isin(NO_VALUE - known)
    if not known and not missing.all() and text[~missing].str.fullmatch("[A-Z]{2}").all():
        mention(text, text == "NA", "is read as a code like the others; if it means missing, empty it")
        missing &= text != "NA"
    mention(text, missing & (text != ""), "is read as missing; if it is a level, give --as-typed")
    text, key = text[~missing], partial(fold, ignored=r" |\.$")
    pool = list(known or text[counts[text.index].sort_values(ascending=False, kind="stable").index])
    spellings = pd.Series(pool, list(map(key, pool)), object)
    spellings = spellings[~spellings.index.duplicated(keep=False if known else "first")].to_dict()
    levels = text.map(lambda cell: cell if cell in known else spellings.get(key(cell), cell)).astype("str")
    if not (changed := levels.map(tidy) != text).any():
        return levels
    # In a short code, such as the genotype Aa, the case is the meaning, unless the spelling is rare.
    short = not known and text[changed].str.len().max() <= 2
    other = levels[changed.idxmax()]
    if short and counts[text.index[changed]].sum() > 0.05 * counts.sum():
        mention(text, changed, f"is kept apart from {other!r}; spell them alike, or else give --as-typed")
        return text
    mention(text, changed, f"is read as {other!r}, as it is spelt almost alike; --as-typed keeps them apart")
    return levels


def decimal_marks(text: pd.Series) -> set[str]:
    """Return the decimal marks without which some of these cells would not be numbers."""
    point, comma = (text.str.fullmatch(pattern) for pattern in NUMBERS)
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def _bare(text: pd.Series) -> pd.Series:
    """Return would-be numbers in ASCII, without currency or percent signs, and with the minus in front."""
    odd = text[~text.str.fullmatch(r"-?[0-9., ]+")].str.translate(_ASCII)
    odd = odd.str.replace(f" ?{_UNIT} ?", "", n=1, regex=True)
    return text.mask(text.index.isin(odd.index), odd.str.replace(r"^\((.+)\)$|^(.+)-$", r"-\1\2", regex=True))


def _numbers(text: pd.Series, style: Style) -> pd.Series:
    digits = _bare(text)
    point, comma = (digits.str.fullmatch(pattern) for pattern in NUMBERS)
    refuse(text, ~(point | comma), "is not a number; correct it, or use factor() for a column of labels")
    # A 1,234 fits either mark. The flag decides, or else the rest of the column, or else the file.
    by_column = not style.options.decimal and (point != comma).any()
    mark = ("." if point.sum() + (style.mark != ",") > comma.sum() else ",") if by_column else style.mark
    fits, other = (comma, ".") if mark == "," else (point, ",")
    refuse(text, ~fits, f"does not have the decimal mark {mark!r}; correct it, or check --decimal")
    either = point & comma & digits.str.contains(f"[{other}]" if mark else "[.,]")
    unsettled = other in style.marks if by_column else style.marks != {mark} or style.separator == mark
    if unsettled and not style.options.decimal:
        refuse(text, either, "may hold a decimal or a thousands mark; give --decimal point or comma")
    elif not by_column and not style.options.decimal:
        mention(text, either, f"is read with the decimal mark {mark!r}, like other columns; check --decimal")
    units = text[text.str.contains(_UNIT)].str.extract(f"({_UNIT})")[0]
    percent = "%" in set(units)
    if len(units):  # A bare number may be in the column's currency, but hardly in percent.
        mixed = units.reindex(text.index, fill_value="" if percent else units.iloc[0]) != units.iloc[0]
        refuse(text, mixed, f"is not in {units.iloc[0]} like line {units.index[0]}; use one unit")
    mention(text, text.str.contains("[-)]$"), "is read as a negative number; write factor() if it is a label")
    digits = digits.str.replace(f"[^-+0-9eE{mark or '.'}]", "", regex=True).str.replace(",", ".")
    return digits.astype(float) / (100 if percent else 1)


def split_bounds(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return the cells without a leading < or >, and each row's side: -1 below, 1 above, 0 exact."""
    sides = pd.Series(0, cells.index, dtype="int8", name=cells.name)
    if cells.dtype == float or (bounds := cells[cells.astype(str).str.contains(_BOUND)]).empty:
        return cells, sides
    sides[bounds.index] = (1 - 2 * bounds.str.contains("[<≤⩽＜]")).astype("int8")
    left, right = (sides < 0).sum(), (sides > 0).sum()
    counts = f"{left + right:,} of {len(cells):,} cells are read as bounds, {left:,} left and {right:,} right"
    mention(cells, sides != 0, f"is censored; {counts}")
    return cells.mask(sides != 0, bounds.str.replace(_BOUND, "", regex=True)), sides


def date_orders(text: pd.Series) -> set[str]:
    late = text[text.str.match(_DAY_AND_MONTH)].str.extract(_DAY_AND_MONTH).astype(float) > 12
    return {order for order, day in (("dmy", 0), ("mdy", 1)) if (late[day] & ~late[1 - day]).any()}


def _dates(text: pd.Series, style: Style) -> pd.Series:
    refuse(text, text.str.fullmatch(r"\d{5}(?:\.\d+)?"), "may be a sheet's day count; format it as a date")
    iso = text.str.lower().str.replace(r" ?(?:utc|gmt|z)$", "+00:00", regex=True)
    refuse(text, ~iso.str.match(_DATE + r"|\d{8}$"), "is not a date; write it like 2024-01-31")
    _refuse_half_converted(text, iso)
    order: str | None = style.options.dates
    if order is None:  # A day above 12 shows it, in the column or else in the file.
        days = iso[iso.str.match(_DAY_AND_MONTH)].str.replace(r"[ t]\d+:.*", "", regex=True).drop_duplicates()
        parts = days.str.extract(_DAY_AND_MONTH).astype(float)
        shown = date_orders(days)
        order = min(shown or style.orders, default="dmy")
        either = (parts[0] != parts[1]) & (not shown)
        refuse(text, (parts[1] > 12) & (len(shown) > 1), "has the month first, unlike others; use one order")
        refuse(text, either & (len(style.orders) != 1), "may be day or month first; give --dates dmy or mdy")
        mention(text, either, f"is read in the order {order}, like other dates; if not, give --dates")
    spellings = {_DAY_AND_MONTH: r"\3-\2-\1" if order == "dmy" else r"\3-\1-\2", **_NAMED_MONTH}
    spelt = {pattern: iso.str.match(pattern) for pattern in spellings}
    for pattern, cells in spelt.items():
        iso[cells] = iso[cells].str.replace(pattern, spellings[pattern], regex=True)
    iso = iso.str.replace(r"^(\d{4})[/.](\d+)[/.]", r"\1-\2-", regex=True).str.replace(",", "")
    iso = iso.str.replace(r" ?([ap]m)$", r" \1", regex=True).str.upper()
    zoned = iso.str.contains(r":\d\d(?:\.\d+)? ?[-+]\d")
    short = iso.str.match(r"\d\d-")
    refuse(text, ~zoned & zoned.any(), "has no UTC offset though other cells do; give one to all or none")
    mention(text, short, "has a two-digit year; such years are read as 1969 to 2068")
    dates = pd.Series(pd.NaT, text.index, dtype="datetime64[us, UTC]")
    for form in ("ISO8601", *_FORMATS):
        if len(left := iso[dates.isna() & (short == form.startswith("%y"))]):
            dates[left.index] = pd.to_datetime(left, format=form, errors="coerce", utc=True).dt.as_unit("us")
    refuse(text, dates.isna(), "is not a valid date; write it like 2024-01-31, or check --dates")
    if not zoned.any():
        return dates.dt.tz_localize(None)
    offsets = iso.str.replace(r".*([-+])", r"\1", regex=True)
    mention(text, offsets != offsets.iloc[0], _SEVERAL_OFFSETS)
    return dates.dt.tz_convert(pd.Timestamp(iso.iloc[0]).tz if offsets.nunique() == 1 else "UTC")


def _refuse_half_converted(text: pd.Series, lower: pd.Series) -> None:
    """Refuse a column of which a spreadsheet read what it could in its own order, and left the rest.

    The cells that it left then all have a part above 12, and none of those that it read has such a day.
    """
    left = lower[lower.str.match(_DAY_AND_MONTH)].str.extract(_DAY_AND_MONTH).astype(float)
    if left.empty or (left[[0, 1]].max(axis=1) <= 12).any():
        return
    read = lower.str.extract(r"^\d{4}-(\d\d)-(\d\d)").dropna().astype(int)
    if (read[1] <= 12).all():
        why = (
            f"may have its day and month swapped, as a spreadsheet took it for a date but left line "
            f"{left.index[0]}, {text[left.index[0]]!r}, as text; import the column again as text, or "
            "write every date like 2024-01-31"
        )
        refuse(text, read[0] != read[1], why)


def _durations(text: pd.Series) -> pd.Series:
    """Return durations. A time of day is the duration since midnight, as a spreadsheet stores it."""
    lower = text.str.lower()
    clock = lower.str.replace(r"^12(:.*m)$", r"0\1", regex=True).str.replace(r" ?[ap]m$", "", regex=True)
    times = pd.to_timedelta(clock.mask(clock.str.count(":") == 1, clock + ":00"), errors="coerce")
    refuse(text, ~lower.str.match(_DURATION) | times.isna(), "is not like 13:05:00, or too long a time")
    times += pd.Timedelta(hours=12) * lower.str.endswith("pm").astype(int)
    days = times.iloc[0] / pd.Timedelta(days=1)
    mention(text, times.notna(), f"is read as {days:.4g} days; write factor() if such times are labels")
    return times
