"""Scores can be compared only on the same rows. Equal counts do not show that."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesnoise.design.layout import Layout

from .importance import Trace


class Observed(NamedTuple):
    """The rows behind a score. A run from PyMC shows only its target."""

    target: np.ndarray
    weights: np.ndarray
    layout: Layout | None

    @classmethod
    def of(cls, source: Layout | Trace) -> "Observed":
        if isinstance(source, Layout):
            return cls(source.target, source.weights, source)
        return cls(source.target.astype(float), np.ones(len(source.target)), None)

    @property
    def index(self) -> pd.Index:
        return pd.RangeIndex(len(self.target)) if self.layout is None else self.layout.index


def difference(observed: Mapping[str, Observed]) -> str | None:
    """How the first two that differ do so, as in "'a' has 10 rows and 'b' has 12"."""
    (first, reference), *others = sorted(observed.items(), key=lambda item: item[1].layout is None)
    for name, each in others:
        if len(each.target) != len(reference.target):
            return f"{first!r} has {len(reference.target):,} rows and {name!r} has {len(each.target):,}"
        rounding = 1e-9 * np.ptp(reference.target) + 1e-14 * np.abs(reference.target)
        unequal = {
            "targets": ~(np.abs(each.target - reference.target) <= rounding),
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


def _other_rows(one: Observed, other: Observed) -> np.ndarray:
    """Tied targets can hide that rows differ. Another label with another input gives them away."""
    unequal = np.zeros(len(one.target), bool)
    if one.layout is None or other.layout is None or one.index.equals(other.index):
        return unequal
    for name, column in one.layout.columns.items():
        if other.layout.columns.get(name) == column:
            values = one.layout.table.values[name] != other.layout.table.values[name]
            unequal |= values.reshape(len(unequal), -1).any(axis=1)
    return unequal
