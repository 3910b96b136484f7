"""Dates, times of day and durations. pandas parses them, once the order of day and month is known."""

import re
from collections.abc import Collection

import pandas as pd

from .cells import mention, refuse

_DAY_AND_MONTH = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]*)\.?"
_NAMED_MONTH = {  # each spelling, and its year-month-day form
    rf"^(\d\d?)(?:st|nd|rd|th|\.)?[- ]?{_MONTH}[-, ]*(\d{{4}}|\d\d)\b": r"\3-\2-\1",
    rf"^{_MONTH} (\d\d?)(?:st|nd|rd|th)?,? (\d{{4}})\b": r"\3-\1-\2",
    rf"^{_MONTH}[- ](\d{{4}})$": r"\2-\1-1",
}
_YEAR_FIRST = r"\d{4}(?:[-/.]\d\d?[-/.]\d|-\d\d$)"
DATE = "|".join([_YEAR_FIRST, _DAY_AND_MONTH, *_NAMED_MONTH])
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_FORMATS = [
    "ISO8601",
    *(day + clock for day in ("%Y-%m-%d", "%Y-%b-%d", "%y-%m-%d", "%y-%b-%d") for clock in _CLOCKS),
]
# As pandas and spreadsheets write them: "2 days", "1 days 06:00:00", "30:15:00", "6:30 pm".
_DURATION = r"^(?:(-?\d+) days?(?:,? \+?|$))?(?:(-?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?)?$"


def is_date(text: str) -> bool:
    return bool(re.match(DATE, text.lower()))


def are_durations(lower: pd.Series) -> pd.Series:
    """Ratios such as 1:10 and 1:20 are not, unless some cell has seconds or an hour of two digits."""
    return lower.str.match(_DURATION) & lower.str.contains(r"\d\d:|day|m$").any()


def date_orders(text: pd.Series) -> set[str]:
    """Return the orders of day and month without which some of these cells would not be dates."""
    parts = text.str.extract(_DAY_AND_MONTH).astype(float)
    return {
        order for order, day in (("dmy", 0), ("mdy", 1)) if ((parts[day] > 12) & (parts[1 - day] <= 12)).any()
    }


def read_dates(text: pd.Series, given: str | None, seen: Collection[str]) -> pd.Series:
    """Parse dates in the order that is `given`, or else shown by the column, or else `seen` in the file."""
    refuse(
        text, text.str.fullmatch(r"\d{5}(?:\.\d+)?"), "may be a spreadsheet's day count; format it as a date"
    )
    lower = text.str.lower()
    iso = lower.str.replace(r" ?(?:utc|gmt|z)$", "+00:00", regex=True)
    iso = iso.str.replace(r"(\d) ?([ap]m)$", r"\1 \2", regex=True)
    refuse(text, ~iso.str.match(DATE + r"|\d{8}$"), "is not a date; write it like 2024-01-31")
    order = given or _order(text[iso.str.match(_DAY_AND_MONTH)], seen)
    spellings = {_DAY_AND_MONTH: r"\3-\2-\1" if order == "dmy" else r"\3-\1-\2", **_NAMED_MONTH}
    for pattern, year_first in spellings.items():
        spelt = lower.str.match(pattern)
        iso[spelt] = iso[spelt].str.replace(pattern, year_first, regex=True)
    iso = iso.str.replace(r"^(\d{4})[/.](\d+)[/.]", r"\1-\2-", regex=True).str.replace(",", "").str.upper()
    zoned, short = iso.str.contains(r":\d\d(?:\.\d+)? ?[-+]\d"), iso.str.match(r"\d\d-")
    refuse(text, ~zoned & zoned.any(), "has no UTC offset though other cells do; give one to all or none")
    mention(text, short, "has a two-digit year; such years are read as 1969 to 2068")
    dates = pd.Series(pd.NaT, text.index, dtype="datetime64[us, UTC]")
    for form in _FORMATS:
        left = iso[dates.isna() & (short == form.startswith("%y"))]
        dates = dates.fillna(pd.to_datetime(left, format=form, errors="coerce", utc=True).dt.as_unit("us"))
    refuse(text, dates.isna(), "is not a valid date; write it like 2024-01-31, or check --dates")
    if not zoned.any():
        return dates.dt.tz_localize(None)
    offsets = iso.str.replace(r".*([-+])", r"\1", regex=True)
    mention(
        text,
        offsets != offsets.iloc[0],
        "has another UTC offset than the first, so the column's clock is UTC",
    )
    return dates.dt.tz_convert(pd.Timestamp(iso.iloc[0]).tz if offsets.nunique() == 1 else "UTC")


def read_durations(text: pd.Series) -> pd.Series:
    """Return durations. A time of day is the duration since midnight, as a spreadsheet stores it."""
    lower = text.str.lower()
    refuse(text, ~lower.str.match(_DURATION), "is not a time; write it like 13:05:00")
    days, minus, hours, minutes, seconds, half = (part for _, part in lower.str.extract(_DURATION).items())
    days, hours, minutes, seconds = (part.astype(float).fillna(0) for part in (days, hours, minutes, seconds))
    hours = hours.where(~half.isin(["a", "p"]), hours % 12 + 12 * half.isin(["p"]))
    clock = (hours * 3600 + minutes * 60 + seconds) * (1 - 2 * minus.isin(["-"]))
    seconds = days * 86_400 + clock
    refuse(text, seconds.abs() > pd.Timedelta.max.total_seconds(), "is too long a time; write it as a number")
    first = f"{seconds.iloc[0] / 86_400:.4g} days"
    mention(text, seconds.notna(), f"is read as {first}; write factor() if such times are labels")
    return pd.to_timedelta(seconds, unit="s")


def _order(text: pd.Series, seen: Collection[str]) -> str:
    days = text.str.replace(r"[ T]\d+:.*", "", regex=True).drop_duplicates()
    parts, shown = days.str.extract(_DAY_AND_MONTH).astype(float), date_orders(days)
    if len(shown) > 1:
        refuse(text, parts[1] > 12, "has the month first but other cells the day; use one order, and --dates")
    if shown:
        return min(shown)
    if len(seen) != 1:
        refuse(
            text, parts[0] != parts[1], "may have the day or the month first; give --dates dmy or --dates mdy"
        )
    order = min(seen, default="dmy")
    mention(
        text, parts[0] != parts[1], f"is read in the order {order}, like other dates; if not, give --dates"
    )
    return order
