"""Users' data in any container and storage type, as float arrays with a known kind."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from . import limits

_EPOCH = pd.Timestamp("1970-01-01")
_DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class Column:
    """How a column is stored: dates as days since 1970, and text as positions in `levels`."""

    name: str
    kind: Literal["number", "date", "text", "matrix"]
    levels: tuple[str, ...] = ()
    width: int = 1

    def decode(self, values: np.ndarray) -> Any:
        """Turn stored values back into what a user would pass."""
        if self.kind == "text":
            codes = np.nan_to_num(values, nan=-1).astype(int)
            return pd.Categorical.from_codes(codes, categories=self.levels)
        if self.kind == "date":
            return pd.to_datetime(np.round(values * 86_400e6), unit="us")
        return values


class Source:
    """Named columns out of a pandas or polars frame, a mapping of arrays, or a plain array (x0, x1, ...)."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, np.ndarray) and data.dtype.names:
            data = {name: data[name] for name in data.dtype.names}
        elif isinstance(data, np.ndarray) and data.ndim == 2:
            data = {f"x{i}": data[:, i] for i in range(data.shape[1])}
        if not isinstance(data, Mapping) and not hasattr(data, "columns"):
            raise TypeError(
                f"data is a {type(data).__name__}; pass a data frame, a mapping from names to arrays, "
                "or a two-dimensional array, whose columns are called x0, x1, ..."
            )
        self._data = data
        self._keys = list(data if isinstance(data, Mapping) else data.columns)
        self.names = [str(key) for key in self._keys]

    @property
    def index(self) -> pd.Index:
        """The rows' labels."""
        if isinstance(self._data, pd.DataFrame):
            return self._data.index
        return pd.RangeIndex(len(np.atleast_1d(self._data[self._keys[0]])) if self._keys else 0)

    def raw(self, name: str) -> Any:
        if self.names.count(name) > 1:
            raise ValueError(f"The data have two columns called {name!r}; rename one.")
        if name not in self.names:
            close = difflib.get_close_matches(name, self.names, n=1)
            hint = f"did you mean {close[0]!r}? They have" if close else "they have"
            raise ValueError(f"The data have no column {name!r}; {hint} {listing(self.names)}.")
        return self._data[self._keys[self.names.index(name)]]

    def series(self, name: str) -> pd.Series:
        values = self.raw(name)
        if isinstance(values, pd.Series):
            return values.rename(name)
        if hasattr(values, "to_physical"):  # polars, which needs pyarrow for to_pandas()
            categorical = str(values.dtype).startswith(("Categorical", "Enum"))
            return pd.Series(values.to_numpy(), name=name, dtype="category" if categorical else None)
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
        kind = "text" if need == "text" else kind_of(series, numeric=need == "number")
        if kind != "text":
            return Column(name, kind), _days(series) if kind == "date" else _numbers(series)
        codes, labels = _factorize(series)
        levels = tuple(sorted(set(labels)))
        return Column(name, "text", levels), _positions(codes, labels, levels)

    def read(self, column: Column) -> np.ndarray:
        """Read new values of a column that training has defined."""
        if column.kind == "matrix":
            values = self._matrix(column.name)
            if values.shape[1] != column.width:
                raise ValueError(
                    f"{column.name!r} has {values.shape[1]} columns; the model has {column.width}."
                )
            return values
        series = self.series(column.name)
        if column.kind != "text":
            return _days(series) if column.kind == "date" else _numbers(series)
        codes, labels = _factorize(series)
        known = set(column.levels)
        if unseen := [label for label in labels if label not in known]:
            raise unseen_level(column.name, unseen[0], column.levels)
        return _positions(codes, labels, column.levels)

    def _matrix(self, name: str) -> np.ndarray:
        values = np.array(self.raw(name))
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
        f"{listing(known)}. Drop those rows or refit with them."
    )


def drop_unused_levels(column: Column, values: np.ndarray) -> tuple[Column, np.ndarray]:
    used, codes = np.unique(values.astype(int), return_inverse=True)
    if len(used) > limits.MAX_LEVELS:
        raise ValueError(
            f"{column.name!r} has {len(used):,} levels, and the limit is {limits.MAX_LEVELS:,}; "
            "merge rare levels, or leave the column out if it is an identifier."
        )
    return replace(column, levels=tuple(column.levels[i] for i in used)), codes.astype(float)


def level_label(value: Any) -> str:
    """One spelling for a level, whether it is stored as 1, 1.0 or "1"."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", str(value).strip())


def kind_of(series: pd.Series, *, numeric: bool = False) -> Literal["number", "date", "text"]:
    """Text that is mostly numbers or ISO dates is such a column with typos, and never a factor."""
    if types.is_datetime64_any_dtype(series):
        return "date"
    if types.is_numeric_dtype(series) or types.is_timedelta64_dtype(series):
        return "number"
    if isinstance(series.dtype, pd.CategoricalDtype) and not numeric:
        return "text"
    counts = series.dropna().astype(str).str.strip().value_counts()
    half = counts.sum() / 2
    if counts[counts.index.str.match(r"\d{4}-\d\d-\d\d")].sum() > half:
        return "date"
    mostly_numbers = counts[pd.to_numeric(counts.index, errors="coerce").notna()].sum() > half
    return "number" if numeric or mostly_numbers else "text"


def _bad_cell(series: pd.Series, bad: np.ndarray, problem: str) -> ValueError:
    row = int(np.argmax(bad))
    where = f"{series.index.name or 'row'} {series.index[row]}"
    return ValueError(f"{series.name!r} holds {str(series.iloc[row])!r} in {where}, {problem}.")


def _numbers(series: pd.Series) -> np.ndarray:
    if types.is_timedelta64_dtype(series):
        series = series / _DAY
    if types.is_datetime64_any_dtype(series) or types.is_complex_dtype(series):
        raise ValueError(f"{series.name!r} must hold real numbers, not {series.dtype}.")
    parsed = series
    if not types.is_numeric_dtype(series):
        parsed = pd.to_numeric(series.astype(object), errors="coerce")
        if (bad := (parsed.isna() & series.notna()).to_numpy()).any():
            advice = "correct the cell, or use factor() if the column is a category"
            raise _bad_cell(series, bad, f"which is not a number; {advice}")
        # float() rounds exactly; to_numeric does not.
        parsed = series.astype(object).where(series.notna(), np.nan)
    values = parsed.to_numpy(dtype=float, na_value=np.nan, copy=True)
    if (bad := np.abs(values) > 1e100).any():
        raise _bad_cell(series, bad, "which is infinite or beyond 1e100; correct it or mark it as missing")
    return values


def _days(series: pd.Series) -> np.ndarray:
    if types.is_numeric_dtype(series) and series.notna().any():
        raise ValueError(f"{series.name!r} held dates in training but holds numbers here; pass dates.")
    dates = pd.to_datetime(series, errors="coerce", utc=True, format="ISO8601")
    if (bad := (dates.isna() & series.notna()).to_numpy()).any():
        raise _bad_cell(series, bad, "which is not a date; write it as YYYY-MM-DD")
    return ((dates.dt.tz_localize(None) - _EPOCH) / _DAY).to_numpy(dtype=float, na_value=np.nan)


def _factorize(series: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, values = pd.factorize(series)
    return codes, [level_label(value) for value in values]


def _positions(codes: np.ndarray, labels: list[str], levels: tuple[str, ...]) -> np.ndarray:
    position = {level: float(i) for i, level in enumerate(levels)}
    return np.array([*(position[label] for label in labels), np.nan])[codes]  # a missing value has code -1
