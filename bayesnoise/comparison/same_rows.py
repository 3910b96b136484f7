"""Checks that scores are of the same rows, as a comparison needs. Equal counts do not show that."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnoise.design.data.table import Table, read_table, usable_rows
from bayesnoise.design.layout.layout import Layout

from .importance import Trace


class ScoredTargets(NamedTuple):
    """The rows behind a score. A run from PyMC shows only its target."""

    target: np.ndarray
    weights: np.ndarray
    ends: np.ndarray | None  # (2, rows): of each target, as the data record them
    layout: Layout | None

    @classmethod
    def of(cls, source: Layout | Trace) -> "ScoredTargets":
        if isinstance(source, Layout):
            return cls(
                source.target,
                source.weights,
                np.array([source.recorded.lower, source.recorded.upper]),
                source,
            )
        return cls(source.target.astype(float), np.ones(len(source.target)), None, None)

    @property
    def index(self) -> pd.Index:
        return pd.RangeIndex(len(self.target)) if self.layout is None else self.layout.index


def difference(observed: Mapping[str, ScoredTargets]) -> str | None:
    """Describe the first difference between the fits' rows, as in "'a' has 10 rows and 'b' has 12".

    Return None if they all have the same rows.
    """
    (first, reference), *others = sorted(observed.items(), key=lambda item: item[1].layout is None)
    for name, each in others:
        if len(each.target) != len(reference.target):
            return f"{first!r} has {len(reference.target):,} rows and {name!r} has {len(each.target):,}"
        rounding = 1e-9 * np.ptp(reference.target) + 1e-14 * np.abs(reference.target)
        unequal = {
            "targets": ~(np.abs(each.target - reference.target) <= rounding),
            "censoring marks": _other_sides(reference, each),
            "weights": each.weights != reference.weights,
            "inputs": _other_rows(reference, each),
        }
        for what, mask in unequal.items():
            if mask.any():
                return (
                    f"{first!r} and {name!r} each have {len(mask):,} rows, but their {what} differ in "
                    f"{mask.sum():,}, first in row {reference.index[np.argmax(mask)]}"
                )
    return None


def shared_test(layouts: Mapping[str, Layout], test: Any, weights: Any) -> tuple[dict[str, Table], list[str]]:
    """Return the test set as each layout reads it, and notes. Drop for all a row that any can't score."""
    try:
        tables = {name: read_table(test, each.columns.values(), weights) for name, each in layouts.items()}
    except ValueError as error:
        raise ValueError(f"In the test set: {error}") from None
    first = next(iter(tables.values()))
    values = {name: each for table in tables.values() for name, each in table.values.items()}
    usable, notes = usable_rows(Table(values, pd.RangeIndex(len(first))), "drop")
    rows = usable.index.to_numpy()
    if not len(rows := rows if first.weights is None else rows[first.weights[rows] > 0]):
        raise ValueError("The test set has no complete rows; each needs all the inputs and the target.")
    tables = {name: table.take(rows) for name, table in tables.items()}
    if differ := difference(
        {name: ScoredTargets.of(layouts[name].on(table)) for name, table in tables.items()}
    ):
        raise ValueError(
            f"In the test set, {differ}. Compare fits of one target, in the same units and censored alike."
        )
    return tables, [f"In the test set: {note}" for note in notes]


def _other_sides(one: ScoredTargets, other: ScoredTargets) -> np.ndarray:
    """Mark the rows that the two censor differently. A probability can't be set against a density."""
    if one.ends is None or other.ends is None:
        return np.zeros(len(one.target), bool)
    return ~np.isclose(one.ends - one.target, other.ends - other.target, atol=0).all(axis=0)


def _other_rows(one: ScoredTargets, other: ScoredTargets) -> np.ndarray:
    """Mark the rows whose inputs differ, if the two also label their rows differently.

    Tied targets can hide that rows differ, so the targets alone are not enough.
    """
    unequal = np.zeros(len(one.target), bool)
    if one.layout is None or other.layout is None or one.index.equals(other.index):
        return unequal
    for name, column in one.layout.columns.items():
        if other.layout.columns.get(name) == column:
            values = one.layout.table.values[name] != other.layout.table.values[name]
            unequal |= values.reshape(len(unequal), -1).any(axis=1)
    return unequal
