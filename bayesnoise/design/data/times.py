"""Times as days since 1970 in UTC, and the clock on which a column showed them."""

import datetime

import numpy as np
import pandas as pd
from pandas.api import types

DAY = pd.Timedelta(days=1)
# A column's clock is the name of a time zone, or one of these.
PLAIN = ""  # numbers, or times without a zone
DURATION = "duration"
SEVERAL = "several offsets"

_EPOCH = pd.Timestamp("1970-01-01")
_OFFSET = r"[T ]\d\d[\d:.,]*\s*(Z|[+-]\d\d(?::?\d\d)?)\s*$"


def zone_of(clock: str | None) -> str | None:
    return None if clock in (None, PLAIN, DURATION, SEVERAL) else clock


def from_days(days: np.ndarray, clock: str | None) -> pd.DatetimeIndex:
    times = pd.to_datetime(np.round(days * 86_400e6), unit="us")
    return times.tz_localize("UTC").tz_convert(zone_of(clock) or "UTC") if clock else times


class Times:
    """A column of times, parsed. One that can't be read is missing in `utc`."""

    def __init__(self, series: pd.Series) -> None:
        self._series = series
        self.utc = pd.to_datetime(series, errors="coerce", utc=True, format="ISO8601").dt.tz_localize(None)
        self._offsets = _offsets(series)
        self._bare = (self._offsets.isna() & self.utc.notna()).to_numpy()

    @property
    def clock(self) -> str:
        offsets = self._offsets.dropna().unique()
        if not len(offsets):
            return PLAIN
        zone = getattr(self._series.dtype, "tz", None)
        if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
            return str(name)
        return str(datetime.timezone(offsets[0])) if len(offsets) == 1 else SEVERAL

    def days(self, clock: str | None) -> np.ndarray:
        """Return the times as days since 1970 in UTC.

        Times without a zone are read on `clock`. An hour that it shows twice is the first of the two.
        """
        utc = self.utc
        if (zone := zone_of(clock)) and self._bare.any():
            local = utc.dt.tz_localize(zone, ambiguous=np.ones(len(utc), bool), nonexistent="shift_forward")
            utc = utc.mask(self._bare, local.dt.tz_convert(None))
        return ((utc - _EPOCH) / DAY).to_numpy(dtype=float, na_value=np.nan)

    def doubts(self, clock: str | None) -> list[str]:
        """Return a warning on any times that the training rows' clock can't place."""
        name = self._series.name
        if clock == PLAIN and (self._offsets.dropna() != pd.Timedelta(0)).any():
            return [
                f"{name!r} has a time zone here and had none in training, so it was converted to UTC. If the "
                "training times were local, drop the zone with .dt.tz_localize(None)."
            ]
        if clock == SEVERAL and self._bare.any():
            return [
                f"{name!r} has times without a zone, and its training rows have several offsets from UTC, so "
                "they were read as UTC. Give them their zone with .dt.tz_localize(...)."
            ]
        return []


def _offsets(series: pd.Series) -> pd.Series:
    """Return how far each time's clock is ahead of UTC, or a missing value where it has no zone."""
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        return series.dt.tz_localize(None) - series.dt.tz_convert(None)
    if types.is_datetime64_any_dtype(series):
        return pd.Series(pd.NaT, series.index, dtype="timedelta64[s]")
    codes, spelt = pd.factorize(series.astype(str).str.extract(_OFFSET, expand=False))
    offsets = pd.to_timedelta(
        [*(pd.Timestamp(f"2000-01-01T00:00{each}").utcoffset() for each in spelt), None]
    )
    return pd.Series(offsets[codes], series.index)
