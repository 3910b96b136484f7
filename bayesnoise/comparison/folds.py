"""The ways to say which rows are held out, as positions among the rows that a fit can use."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnoise._util import checks
from bayesnoise.design import limits
from bayesnoise.design.data.alignment import aligned, unmasked
from bayesnoise.design.data.columns import Source
from bayesnoise.design.data.table import Table, read_table
from bayesnoise.design.formula.spec import Spec
from bayesnoise.design.layout.building import read_training


class Fold(NamedTuple):
    test: np.ndarray
    train: np.ndarray | None = None  # None is all the other rows

    def training_rows(self, n: int) -> np.ndarray:
        return np.delete(np.arange(n), self.test) if self.train is None else self.train


class Kept(NamedTuple):
    """Where the usable rows stand among the user's `total` rows."""

    positions: np.ndarray
    total: int
    labels: pd.Index | None  # of all those rows

    @classmethod
    def of(cls, table: Table, spec: Spec, data: Any, weights: Any) -> "Kept":
        source = Source(data)
        total = len(source.raw(spec.target))
        if len(table) == total:
            return cls(np.arange(total), total, source.labels)
        if table.labelled:  # labels may repeat, so the rows are read again under their positions
            columns = {name: _without_labels(source.raw(name)) for name in spec.kinds}
            table = read_training(spec, columns, read_table(data, (), weights).weights).table
        return cls(table.index.to_numpy(), total, source.labels)


def random_folds(n: int, count: int, seed: int) -> list[Fold]:
    if checks.whole_number("folds", count, 2) > n:
        raise ValueError(f"There are {n:,} complete rows, too few for {count:,} folds; use fewer folds.")
    return _by_label(np.random.default_rng(seed).permutation(n) % count)


def read_folds(folds: Any, kept: Kept, seed: int) -> list[Fold]:
    """Return the folds given by a count, a label a row, (train, test) pairs or a scikit-learn splitter."""
    if isinstance(folds, Integral):
        return random_folds(len(kept.positions), int(folds), seed)
    if hasattr(folds, "get_n_splits"):
        folds = _split(folds, kept.total)
    if isinstance(folds, str) or not isinstance(folds, Iterable):
        raise ValueError(
            f"folds is {folds!r}; give a count, one label a row, (train, test) pairs of row positions, "
            "or a scikit-learn splitter."
        )
    items = list(unmasked(aligned(folds, kept.labels, "folds")))
    if items and isinstance(items[0], tuple | list | np.ndarray):
        found = [fold for fold in (_from_pair(pair, kept) for pair in items) if len(fold.test)]
        if not found:
            raise ValueError("No fold holds out a complete row, so there is nothing to score.")
        return found
    return _from_labels(items, kept)


def as_setting(folds: list[Fold], kept: Kept) -> list[Any]:
    """Return the folds as plain lists, which `read_folds` turns back into the same folds."""
    if folds[0].train is None:
        labels = np.zeros(kept.total, int)
        for label, fold in enumerate(folds):
            labels[kept.positions[fold.test]] = label
        return labels.tolist()
    return [(kept.positions[fold.train].tolist(), kept.positions[fold.test].tolist()) for fold in folds]


def check_training_rows(folds: list[Fold], table: Table) -> None:
    for number, fold in enumerate(folds, 1):
        rows = fold.training_rows(len(table))
        left = len(rows) if table.weights is None else table.weights[rows].sum()
        if left < limits.MIN_ROWS:
            raise ValueError(
                f"Fold {number} leaves {left:g} complete rows to fit on, and a fit needs at least "
                f"{limits.MIN_ROWS}; hold out fewer rows, or add data."
            )


def _without_labels(values: Any) -> Any:
    return values.reset_index(drop=True) if isinstance(values, pd.Series | pd.DataFrame) else values


def _split(splitter: Any, n: int) -> list[Any]:
    try:
        return list(splitter.split(np.zeros((n, 1))))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{type(splitter).__name__} can't split these rows by their number alone ({error}); "
            "pass folds=list(splitter.split(data, y, groups))."
        ) from None


def _by_label(codes: np.ndarray) -> list[Fold]:
    order = np.argsort(codes, kind="stable")
    return [Fold(rows) for rows in np.split(order, np.cumsum(np.bincount(codes))[:-1])]


def _from_labels(labels: list[Any], kept: Kept) -> list[Fold]:
    if len(labels) != kept.total:
        raise ValueError(
            f"folds has {len(labels):,} labels but the data have {kept.total:,} rows; give one label a row."
        )
    codes, distinct = pd.factorize(pd.Series(labels).iloc[kept.positions], sort=True)
    if (codes < 0).any() or len(distinct) < 2:
        raise ValueError("folds needs a label for every row, none missing, and at least two different ones.")
    return _by_label(codes)


def _from_pair(pair: Any, kept: Kept) -> Fold:
    parts = [np.asarray(part) for part in pair]
    if len(parts) != 2 or not all(_are_positions(part, kept.total) for part in parts):
        raise ValueError(
            f"Each fold must be a pair (train, test) of distinct row positions from 0 to {kept.total - 1:,}."
        )
    if len(shared := np.intersect1d(parts[0], parts[1])):
        raise ValueError(f"A fold both trains on and tests row {shared[0]}; keep its two parts apart.")
    train, test = (np.flatnonzero(np.isin(kept.positions, part)) for part in parts)
    return Fold(test, train)


def _are_positions(part: np.ndarray, n: int) -> bool:
    if part.ndim != 1 or not part.size:
        return part.ndim == 1
    return (
        part.dtype.kind in "iu" and part.min() >= 0 and part.max() < n and len(np.unique(part)) == len(part)
    )
