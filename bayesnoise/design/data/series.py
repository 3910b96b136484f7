"""Rows that follow each other in time: which row comes before which, and by how much."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesnoise.inference.rows.series import Links

from .columns import Column
from .table import Table

_NEARLY_WHOLE = 0.15  # of a step, which lets months and years count as even
_NO_SERIES = 1e200  # beyond any stored label, so that rows whose series is excluded have no past


@dataclass(frozen=True)
class AR1:
    """Noise that is correlated in time, for `Model(correlation=)`.

    The standardised residuals of two rows of one series have the correlation ρ^gap, with the gap in units of
    the median gap. Gaps may be uneven, and the rows in any order. ρ may be negative if every gap is a whole
    number of those units.

    Args:
        time: The column of numbers or dates that orders the rows.
        by: The column that labels each row's series. By default all rows are one series.
    """

    time: str
    by: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.time, str) or not isinstance(self.by, str | None):
            raise TypeError("AR1 takes the names of columns, as in AR1('date', by='id').")
        if self.time == self.by:
            raise ValueError(f"{self.time!r} can't be both the time and the label of a series; drop by=.")

    def __repr__(self) -> str:
        return f"AR1({self.time!r})" if self.by is None else f"AR1({self.time!r}, by={self.by!r})"


def kinds_of(correlation: AR1) -> dict[str, str]:
    """Return the columns that an `AR1` names, and how each must be read."""
    return {correlation.time: "number"} | ({} if correlation.by is None else {correlation.by: "label"})


@dataclass(frozen=True, eq=False)
class History:
    """The training rows, as the past of other rows."""

    correlation: AR1
    table: Table
    step: float  # the median gap, which is the unit of every other

    @classmethod
    def of(
        cls, correlation: AR1, table: Table, columns: Mapping[str, Column], step: float | None = None
    ) -> "History":
        if table.weights is not None and (table.weights != 1).any():
            raise ValueError(
                "AR1 can't take weights: they are frequencies, and a series has one row at a time. Drop "
                "weights=, and if the rows are averages, put log(count) in the noise."
            )
        keys = _keys(correlation, table)
        order = np.argsort(keys)
        gaps = np.where(np.diff(keys.real[order]) == 0, np.diff(keys.imag[order]), np.nan)
        if len(tied := np.flatnonzero(gaps == 0)):
            raise _same_time(correlation, table.take(np.sort(order[tied[0] : tied[0] + 2])), columns)
        if step is None and np.isnan(gaps).all():
            raise ValueError(
                f"Every level of {correlation.by!r} has one row, so AR1 has no gap to learn from; check by=."
            )
        return cls(correlation, table, step or float(np.nanmedian(gaps)))

    @property
    def least_rho(self) -> float:
        """The least ρ allowed: −1 if every gap is a whole number of steps, else 0.

        Half a step has no sign.
        """
        gaps = self.before(self.table)[1]
        gaps = gaps[np.isfinite(gaps)]
        return -1.0 if (np.abs(gaps - np.maximum(np.round(gaps), 1)) < _NEARLY_WHOLE).all() else 0.0

    def before(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """Return the position of each row's last strictly earlier training row in its series, and the gap.

        Where there is none, the gap is infinite and the position is arbitrary.
        """
        place, gap = self._find(_keys(self.correlation, table))
        return self._order[place], gap

    def links(self, table: Table) -> Links:
        """Link each new row to the new row before it in its series, unless a training row lies between.

        A row that lacks its time or its series follows none.
        """
        keys = _keys(self.correlation, table)
        (place, horizon), order = self._find(keys), np.argsort(keys, kind="stable")
        before = np.zeros(len(keys), int)
        before[order[1:]] = order[:-1]
        source = np.where(np.isinf(horizon), -1, place)
        follows = (keys.real == keys.real[before]) & (source == source[before]) & ~np.isnan(keys)
        follows[order[:1]] = False
        rank = np.arange(len(keys))
        depth = rank - np.maximum.accumulate(np.where(follows[order], 0, rank))
        steps = np.split(order[np.argsort(depth, kind="stable")], np.cumsum(np.bincount(depth))[:-1])
        return Links(steps[1:], before, (keys.imag - keys.imag[before]) / self.step, horizon)

    def _find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        place = np.maximum(np.searchsorted(self._sorted, keys) - 1, 0)
        apart = keys - self._sorted[place]
        return place, np.where((apart.real == 0) & (apart.imag > 0), apart.imag / self.step, np.inf)

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(_keys(self.correlation, self.table))

    @cached_property
    def _sorted(self) -> np.ndarray:
        return _keys(self.correlation, self.table)[self._order]


def _keys(correlation: AR1, table: Table) -> np.ndarray:
    """Return each row's sort key, series + i × time.

    NumPy sorts and searches complex numbers by the real part and then the imaginary one.
    """
    time = 1j * table.values[correlation.time]
    if correlation.by is None:
        return time
    return time + (_NO_SERIES if correlation.by in table.excluded else table.values[correlation.by])


def _same_time(correlation: AR1, pair: Table, columns: Mapping[str, Column]) -> ValueError:
    shared = " and ".join(
        f"{name!r} is {columns[name].decode(pair.values[name])[0]}" for name in kinds_of(correlation)
    )
    hint = "" if correlation.by else "name the column that tells the series apart with by=, or "
    return ValueError(
        f"AR1 needs one row at a time in each series, but {shared} in both {pair.index.name or 'row'} "
        f"{pair.index[0]} and {pair.index[1]}; {hint}average such rows."
    )
