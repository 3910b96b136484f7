"""Users' data in any container and storage type, as float arrays with a known kind."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from bayesnoise._util.warnings import warn
from bayesnoise.design import limits

from .alignment import aligned, labels_of, order_of, unmasked
from .censoring import read_sides
from .intervals import value_and_reach
from .kinds import (
    advice_on_text,
    doubts_on_kind,
    kind_of,
    level_label,
    merged_labels,
    plain,
    refuse_half_converted,
    retyped_labels,
)
from .times import DAY, DURATION, PLAIN, Times, from_days

NEW_LEVEL = -2.0  # as an open column stores a level that has no label


@dataclass(frozen=True)
class Column:
    """How a column is stored: dates as days since 1970, and text as positions in `levels`."""

    name: str
    kind: Literal["number", "date", "text", "matrix", "censoring", "error", "reach"]
    levels: tuple[str, ...] = ()
    width: int = 1
    clock: str | None = None  # as in times.py; None where a fit of format 1 did not record it
    is_open: bool = False  # a label that `levels` lacks is no error, and is stored as a number below −1
    is_optional: bool = False  # data without the column are all of one new level, or have no error
    ends: tuple[str, str] | None = None  # the two columns that this one is read from, as `intervals` says
    fill: float | None = None  # takes the place of a missing cell, where such a row is kept

    def decode(self, values: np.ndarray) -> Any:
        """Turn stored values back into what a user would pass."""
        if self.kind == "text":
            codes = np.fmax(values, -1).astype(int)
            return pd.Categorical.from_codes(codes, categories=self.levels)
        if self.kind == "date":
            return from_days(values, self.clock)
        return values


class Source:
    """Named columns out of a data frame, a mapping of arrays, or a plain array (x0, x1, ...)."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, np.ndarray) and data.dtype.names:
            data = {name: data[name] for name in data.dtype.names}
        elif isinstance(data, np.ndarray) and data.ndim == 2:
            data = {f"x{i}": data[:, i] for i in range(data.shape[1])}
        elif hasattr(data, "column_names") and hasattr(data, "schema"):  # an Arrow table
            data = data.to_pandas()
        if not isinstance(data, Mapping) and not hasattr(data, "columns"):
            raise TypeError(
                f"data is a {type(data).__name__}; pass a data frame, a mapping from names to arrays, "
                "or a two-dimensional array, whose columns are called x0, x1, ..."
            )
        self._data = data
        self._keys = list(data if isinstance(data, Mapping) else data.columns)
        self.names = [str(key) for key in self._keys]
        parts = data.values() if isinstance(data, Mapping) else [data]
        self._indexes = [labels for each in parts if (labels := labels_of(each)) is not None]
        self.notes: list[str] = []  # on how the training columns were read

    @property
    def labels(self) -> pd.Index | None:
        """The rows' labels, if they came with any. A mapping's are those of its first Series."""
        return self._indexes[0] if self._indexes else None

    @property
    def index(self) -> pd.Index:
        """The rows' labels, or else their positions."""
        if self.labels is not None:
            return self.labels
        return pd.RangeIndex(len(np.atleast_1d(self._data[self._keys[0]])) if self._keys else 0)

    def raw(self, name: str) -> Any:
        if self.names.count(name) > 1:
            raise ValueError(f"The data have two columns called {name!r}; rename one.")
        if name not in self.names:
            close = difflib.get_close_matches(name, self.names, n=1)
            hint = f"did you mean {close[0]!r}? They have" if close else "they have"
            raise ValueError(f"The data have no column {name!r}; {hint} {listing(self.names)}.")
        values = self._data[self._keys[self.names.index(name)]]
        if (own := labels_of(values)) is not None:
            return aligned(values, self._first_like(own), repr(name))
        if any(_is_shuffle(each, self.index) for each in self._indexes):
            warn(
                [f"{name!r} has no row labels and the Series beside it differ in order; pass one data frame."]
            )
        return unmasked(values)

    def is_single(self, name: str) -> bool:
        """Whether the column is absent, or is one bare value in a mapping."""
        return name not in self.names or np.ndim(self.raw(name)) == 0

    def series(self, name: str) -> pd.Series:
        values = self.raw(name)
        if isinstance(values, pd.Series):
            return values.rename(name)
        if hasattr(values, "to_physical"):  # polars, which needs pyarrow for to_pandas()
            categorical = str(values.dtype).startswith(("Categorical", "Enum"))
            series = pd.Series(values.to_numpy(), name=name, dtype="category" if categorical else None)
            zone = getattr(values.dtype, "time_zone", None)
            return series.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else series
        if hasattr(values, "null_count") and hasattr(values, "type"):  # an Arrow array
            return values.to_pandas().rename(name)
        if np.ndim(values) > 1:
            raise ValueError(f"{name!r} is a matrix; write basis({name}) to use its columns.")
        return pd.Series(values, name=name)

    def learn(self, name: str, need: str) -> tuple[Column, np.ndarray]:
        """Read a training column. `need` is one of Spec.kinds."""
        if need == "matrix":
            values = self._matrix(name)
            limits.check_width(f"basis({name})", values.shape[1])
            return Column(name, "matrix", width=values.shape[1]), values
        series = self.series(name)
        if need == "censoring":
            return Column(name, "censoring"), read_sides(series)
        if need == "error":
            return Column(name, "error", is_optional=True), numbers(series)
        kind = "text" if need in ("text", "label", "group") else kind_of(series, numeric=need == "number")
        if kind == "date":
            times = _times(series)
            self.notes += times.doubts(clock := times.clock)
            return Column(name, kind, clock=clock), times.days(clock)
        self.notes += doubts_on_kind(series, kind) if need == "any" else []
        if kind == "number":
            return Column(name, kind, clock=DURATION if _is_duration(series) else PLAIN), numbers(series)
        self.notes += merged_labels(series)
        codes, labels = _factorize(series)
        levels = tuple(sorted(set(labels)))
        column = Column(name, "text", levels, is_open=need in ("label", "group"), is_optional=need == "group")
        return column, _positions(codes, labels, levels)

    def read(self, column: Column) -> np.ndarray:
        """Read new values of a column that training has defined."""
        if column.ends:
            ends = (self.series(name) for name in column.ends)
            lower, upper = (pd.Series(numbers(each, infinite=True), name=each.name) for each in ends)
            if len(lower) == len(self.index):
                lower.index = self.index
            return value_and_reach(lower, upper.set_axis(lower.index))[column.kind == "reach"]
        if column.kind == "matrix":
            values = self._matrix(column.name)
            if values.shape[1] != column.width:
                raise ValueError(
                    f"{column.name!r} has {values.shape[1]} columns; the model has {column.width}."
                )
            return values
        # A name that is all but right is a slip, which `series` points out.
        if column.is_optional and _folded(column.name) not in map(_folded, self.names):
            return np.full(len(self.index), 0.0 if column.kind == "error" else NEW_LEVEL)
        series = self.series(column.name)
        if column.kind == "censoring":
            return read_sides(series)
        if column.kind == "date":
            times = _times(series)
            warn(times.doubts(column.clock))
            return times.days(column.clock)
        if column.kind in ("number", "error"):
            if column.clock == PLAIN and _is_duration(series):
                advice = "divide it by the training rows' unit, such as pd.Timedelta(hours=1)"
                warn(
                    [f"{column.name!r} held numbers in training, and its durations count as days; {advice}."]
                )
            return numbers(series)
        codes, labels = _factorize(series)
        known = set(column.levels)
        if not column.is_open and (unseen := [label for label in labels if label not in known]):
            raise unseen_level(column.name, unseen[0], column.levels)
        warn(retyped_labels(column.name, labels, known))
        return _positions(codes, labels, column.levels)

    def with_new_levels(self, column: Column) -> Column:
        """Return the column with any new labels in these data added to its levels, if it is open."""
        if not column.is_open:
            return column
        added = set(_factorize(self.series(column.name))[1]) - set(column.levels)
        warn(retyped_labels(column.name, added, column.levels))
        return replace(column, levels=(*column.levels, *sorted(added)))

    def _first_like(self, own: pd.Index) -> pd.Index:
        """Return the row order for a column with the labels `own`.

        That is the first order in which the data have those labels, or the rows' labels if it is `own`
        itself.
        """
        first = next(each for each in self._indexes if each.equals(own) or _is_shuffle(each, own))
        return self.index if first.equals(own) else first

    def _matrix(self, name: str) -> np.ndarray:
        values = self.raw(name)
        if isinstance(values, pd.DataFrame) and all(map(types.is_numeric_dtype, values.dtypes)):
            values = values.to_numpy(dtype=float, na_value=np.nan)
        values = np.array(values)
        if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or np.isinf(values).any():
            raise ValueError(f"{name!r} must be a matrix of finite numbers with one row per observation.")
        return (values[:, None] if values.ndim == 1 else values).astype(float)


def listing(names: Any, most: int = 20) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return (", ".join(map(repr, names[:most])) or "none") + more


def unseen_level(column: str, level: str, known: tuple[str, ...]) -> ValueError:
    return ValueError(
        f"{column!r} has the level {level!r}, which the training rows lack; the known levels are "
        f"{listing(known)}. Drop those rows, refit with them, or predict with new_levels='allow'."
    )


def drop_unused_levels(column: Column, values: np.ndarray) -> tuple[Column, np.ndarray]:
    used, codes = np.unique(values.astype(int), return_inverse=True)
    if len(used) > limits.MAX_LEVELS and not column.is_open:
        raise ValueError(
            f"{column.name!r} has {len(used):,} levels, and the limit is {limits.MAX_LEVELS:,}; "
            "merge rare levels, or if it is an identifier give it a group term, as in (1 | id)."
        )
    fill = column.fill and float(np.searchsorted(used, column.fill) if column.fill in used else NEW_LEVEL)
    return replace(column, levels=tuple(column.levels[i] for i in used), fill=fill), codes.astype(float)


def _folded(name: str) -> str:
    return name.strip().casefold()


def _is_shuffle(a: pd.Index, b: pd.Index) -> bool:
    return len(a) == len(b) and not a.equals(b) and order_of(a, b) is not None


def _is_duration(series: pd.Series) -> bool:
    return bool(types.is_timedelta64_dtype(plain(series)))


def _bad_cell(series: pd.Series, bad: np.ndarray, problem: str) -> ValueError:
    row = int(np.argmax(bad))
    where = f"{series.index.name or 'row'} {series.index[row]}"
    return ValueError(f"{series.name!r} holds {str(series.iloc[row])!r} in {where}, {problem}.")


def numbers(series: pd.Series, *, infinite: bool = False) -> np.ndarray:
    """Convert a column to floats, with durations in days and NaN for what is missing."""
    series = plain(series)
    if types.is_timedelta64_dtype(series):
        series = series / DAY
    if types.is_datetime64_any_dtype(series) or types.is_complex_dtype(series):
        raise ValueError(f"{series.name!r} must hold real numbers, not {series.dtype}.")
    parsed = series
    if not types.is_numeric_dtype(series):
        parsed = pd.to_numeric(series.astype(object), errors="coerce")
        if (bad := (parsed.isna() & series.notna()).to_numpy()).any():
            advice = advice_on_text(str(series[bad].iloc[0]))
            raise _bad_cell(series, bad, f"which is not a number; {advice}")
        # float() rounds exactly; to_numeric does not.
        parsed = series.astype(object).where(series.notna(), np.nan)
    values = parsed.to_numpy(dtype=float, na_value=np.nan, copy=True)
    if (bad := (np.abs(values) > 1e100) & ~(np.isinf(values) & infinite)).any():
        raise _bad_cell(series, bad, "which is infinite or beyond 1e100; correct it or mark it as missing")
    return values


def _times(series: pd.Series) -> Times:
    series = plain(series)
    if types.is_numeric_dtype(series) and series.notna().any():
        raise ValueError(f"{series.name!r} held dates in training but holds numbers here; pass dates.")
    refuse_half_converted(series)
    times = Times(series)
    if (bad := (times.utc.isna() & series.notna()).to_numpy()).any():
        raise _bad_cell(series, bad, "which is not a date; write it as YYYY-MM-DD")
    return times


def _factorize(series: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, values = pd.factorize(series)
    return codes, [level_label(value) for value in values]


def _positions(codes: np.ndarray, labels: list[str], levels: tuple[str, ...]) -> np.ndarray:
    position = {level: float(i) for i, level in enumerate(levels)}
    if unseen := [label for label in labels if label not in position]:
        hashes = pd.util.hash_array(np.array(unseen, object)) >> 12  # a float holds 52 bits exactly
        position |= dict(zip(unseen, NEW_LEVEL - 1 - hashes.astype(float), strict=True))
    return np.array([*(position[label] for label in labels), np.nan])[codes]  # a missing value has code -1
