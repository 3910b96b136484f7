"""The rows that a model is fitted on or predicts: clean columns, weights and labels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesnoise.design.formula.syntax import Input, quote

from .alignment import aligned, labels_of, order_of, unmasked
from .columns import Column, Source, drop_unused_levels, listing, numbers
from .distribution import Distribution
from .intervals import doubts_on_ends

# What to write for the weights that are no counts.
_OTHER_WEIGHTS = (
    "If they are precisions in a column w, such as 1/variance, drop weights= and pass "
    "noise='offset(log(w))'. For known standard errors, name their column in errors=."
)
_NO_LABEL = "(missing)"  # the level of the rows that lack their group


@dataclass(frozen=True, eq=False)
class Table:
    values: Mapping[str, np.ndarray]
    index: pd.Index
    weights: np.ndarray | None = None  # frequencies; None is 1 for every row
    labelled: bool = True  # False where the data had no row labels, and `index` holds positions
    excluded: tuple[str, ...] = ()  # the columns whose levels have no effect on these rows
    allows_new: bool = False  # a plain factor's new level is no error
    # These hold 1 in each cell that was missing, and has been filled.
    gaps: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    def take(self, rows: slice | np.ndarray) -> "Table":
        weights = None if self.weights is None else self.weights[rows]
        values = {name: each[rows] for name, each in self.values.items()}
        gaps = {name: each[rows] for name, each in self.gaps.items()}
        return replace(self, values=values, index=self.index[rows], weights=weights, gaps=gaps)

    def evenly(self, rows: int) -> "Table":
        """Take `rows` rows, evenly spaced in sorted order, so that their original order does not matter."""
        keys = [values for _, values in sorted(self.values.items()) if values.ndim == 1]
        return self.take(np.lexsort(keys)[np.linspace(0, len(self) - 1, rows).astype(int)])

    def having(self, values: Mapping[str, np.ndarray]) -> "Table":
        return replace(self, values={**self.values, **values})

    def followed_by(self, other: "Table") -> "Table":
        values = {name: np.concatenate([each, other.values[name]]) for name, each in self.values.items()}
        weights = [np.ones(len(each)) if each.weights is None else each.weights for each in (self, other)]
        unweighted = self.weights is None and other.weights is None
        labelled = self.labelled and other.labelled
        index = self.index.append(other.index) if labelled else pd.RangeIndex(len(self) + len(other))
        gaps = {name: np.append(each, other.gaps[name]) for name, each in self.gaps.items()}
        return Table(values, index, None if unweighted else np.concatenate(weights), labelled, gaps=gaps)

    def align(self, values: Any, name: str) -> Any:
        """Match a column of the data to these rows. It may still hold rows that were dropped from them."""
        own = labels_of(values)
        if own is not None and len(own) > len(self):
            order = order_of(own if self.labelled else pd.RangeIndex(len(own)), self.index)
            return values if order is None else values.iloc[order]
        return unmasked(aligned(values, self.index if self.labelled else None, name))

    def by_row(self, values: Any, name: str) -> pd.Series:
        """Return an argument as a Series on these rows. It may have one value a row, or one for all."""
        if np.shape(values) not in ((), (len(self),)):
            raise ValueError(
                f"{name} has shape {np.shape(values)} but there are {len(self):,} rows; give one value a row."
            )
        if not np.ndim(values):
            return pd.Series([np.asarray(unmasked(values))[()]], name=name).repeat(len(self))
        return Source({name: self.align(values, name)}).series(name)

    def numbers(self, values: Any, name: str) -> np.ndarray:
        """Read an argument as `by_row` does, as floats. Unlike a column of the data, they may be infinite."""
        series = self.by_row(values, name)
        return series.to_numpy(float, na_value=np.nan) if series.dtype.kind == "f" else numbers(series)

    def without(self, rows: np.ndarray) -> "Table":
        """Take away one copy of each of these rows, or all of one that weighs less."""
        if self.weights is None:
            return self.take(np.delete(np.arange(len(self)), rows))
        weights = self.weights.copy()
        weights[rows] -= 1
        return replace(self, weights=weights).take(weights > 0)

    def of(self, each: Input) -> np.ndarray:
        """An input's values, with its log taken where the formula asks for it."""
        values = self.values[each.column]
        if each.wrapper != "log":
            return values
        if each.lo is not None:
            return np.log(np.maximum(values, each.lo)) + np.minimum(values / each.lo - 1, 0)
        if (bad := values <= 0).any():
            row = int(np.argmax(bad))
            raise ValueError(
                f"{each.label} needs positive values, but {self.index.name or 'row'} {self.index[row]} "
                f"holds {values[row]:g}; drop the log, or write log({quote(each.column)}, lo=...), which "
                "runs straight below lo."
            )
        return np.log(values)

    def filled(self, columns: Iterable[Column]) -> "Table":
        """Return the table with a value in each missing cell of the columns that have a `fill`."""
        fills = {each.name: each.fill for each in columns if each.fill is not None}
        gaps = {name: np.isnan(self.values[name]).astype(float) for name in fills}
        values = {name: np.nan_to_num(self.values[name], nan=fill) for name, fill in fills.items()}
        return replace(self.having(values), gaps=gaps)

    def missing(self) -> dict[str, np.ndarray]:
        """Return a mask of the rows that lack a value, for each column that has missing values."""
        masks = {
            name: np.isnan(v) if v.ndim == 1 else np.isnan(v).any(axis=1) for name, v in self.values.items()
        }
        return {name: mask for name, mask in masks.items() if mask.any()}


def read_table(data: Any, columns: Iterable[Column], weights: Any = None) -> Table:
    """Read known columns from new data. Missing values stay, as NaN, and a single value serves all rows."""
    if isinstance(data, Mapping) and not data:  # one row, of which nothing is known
        data = pd.DataFrame(index=[0])
    source, columns = Source(data), list(columns)
    values = {column.name: source.read(column) for column in columns}
    n = max(map(len, values.values()), default=1)
    single = [name for name, each in values.items() if len(each) == 1 < n and source.is_single(name)]
    return _table(source, values | {name: values[name].repeat(n) for name in single}, weights).filled(columns)


def learn_table(
    data: Any, kinds: Mapping[str, str], weights: Any, missing: str, filled: Iterable[str] = ()
) -> tuple[dict[str, Column], Table, list[str]]:
    """Read training data: each column's kind, the usable rows, and notes on doubts and dropped rows.

    A row is not dropped for lacking one of the `filled` columns.
    """
    source, by_need = Source(data), {need: name for name, need in kinds.items()}
    columns, values = {}, {}
    for name, need in kinds.items():
        if need in ("lower", "upper"):
            ends = by_need["lower"], by_need["upper"]
            columns[name] = Column(name, "number" if need == "lower" else "reach", ends=ends)
            values[name] = source.read(columns[name])
        else:
            columns[name], values[name] = source.learn(name, need)
    table = _table(source, values, weights)
    table, notes = usable_rows(table, missing, filled)
    if "lower" in by_need:
        notes += doubts_on_ends(source.series(by_need["lower"]), source.series(by_need["upper"]))
    columns |= {name: _with_fill(columns[name], table) for name in filled}
    table = table.filled(columns.values())
    values = dict(table.values)
    for name, column in columns.items():
        if column.kind == "text":
            columns[name], values[name] = drop_unused_levels(column, values[name])
    return columns, replace(table, values=values), source.notes + notes


def _with_fill(column: Column, table: Table) -> Column:
    """Return the column with its `fill`: a number's median, or a factor's commonest level.

    A grouping gains a level for the missing cells.
    """
    if column.kind == "matrix":
        raise ValueError(f"missing() can't take the matrix {column.name!r}; fill its missing cells first.")
    if column.is_open:
        return replace(column, levels=(*column.levels, _NO_LABEL), fill=float(len(column.levels)))
    if not len(present := table.take(~np.isnan(table.values[column.name]))):
        raise ValueError(f"{column.name!r} is missing in every row; leave it out.")
    found = Distribution.of(present.values[column.name], present.weights)
    return replace(
        column, fill=float(found.values[found.counts.argmax()] if column.levels else found.quantile(0.5))
    )


def usable_rows(table: Table, missing: str, filled: Iterable[str] = ()) -> tuple[Table, list[str]]:
    """Drop the rows of weight zero, and those with a missing value. Return the rest, and notes."""
    if missing not in ("drop", "raise"):
        raise ValueError(f"missing is {missing!r}; use 'drop' or 'raise'.")
    if table.weights is not None and not table.weights.all():
        table = table.take(table.weights > 0)
    notes = _doubts_on_weights(table)
    if not (masks := {name: mask for name, mask in table.missing().items() if name not in filled}):
        return table, notes
    lacking = np.logical_or.reduce(list(masks.values()))
    count = f"{lacking.sum():,} of {len(table):,} rows"
    if missing == "raise":
        raise ValueError(
            f"{count} have missing values in {listing(masks)}; fill them in or pass missing='drop'."
        )
    return table.take(~lacking), [*notes, f"Dropped {count} with missing values in {listing(masks)}."]


def _doubts_on_weights(table: Table) -> list[str]:
    """Return a sentence on weights that are not whole numbers, and so can hardly be counts."""
    if table.weights is None or np.allclose(table.weights, table.weights.round(), rtol=1e-9, atol=0):
        return []
    return [
        f"The weights are not whole numbers, but they count as frequencies: {len(table):,} rows stand for "
        f"{table.total_weight:,.6g}, and that sets the width of every interval. {_OTHER_WEIGHTS}"
    ]


def _table(source: Source, values: dict[str, np.ndarray], weights: Any) -> Table:
    lengths = {name: len(each) for name, each in values.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The columns differ in length ({lengths}); give each one value per row.")
    index, n = source.index, next(iter(lengths.values()), None)
    table = Table(values, index, labelled=source.labels is not None)
    if n is not None and n != len(index):
        table = Table(values, pd.RangeIndex(n), labelled=False)
    return table if weights is None else replace(table, weights=_weights(source, weights, len(table)))


def _weights(source: Source, weights: Any, n: int) -> np.ndarray:
    given = source.raw(weights) if isinstance(weights, str) else aligned(weights, source.labels, "weights")
    try:
        values = np.array(unmasked(given), dtype=float)
    except (TypeError, ValueError):
        raise ValueError("weights must be numbers, one for each row, or the name of such a column.") from None
    if values.shape != (n,):
        raise ValueError(
            f"weights has shape {values.shape} but the data have {n:,} rows; give one weight a row."
        )
    if not np.isfinite(values).all() or (values < 0).any() or not values.any():
        raise ValueError("weights are frequencies: they must be finite and not negative, and not all zero.")
    return values
