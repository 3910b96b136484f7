"""A model laid out on rows of data: what the engines see."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from . import limits
from .columns import Column, Source
from .side import Block, Side
from .spec import SIDES, Spec
from .support import Support, curve_supports, find_supports
from .syntax import Input
from .table import Table, learn_table, read_table
from .terms import TermBuilder, Training

_FLOOR = 1e-6  # the least noise sd, relative to the target's


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """The matrices, target and priors that every method works on. `Model.design` makes one.

    Attributes:
        offset: The target in the units of the data is `offset + scale * t`.
        scale: See `offset`.
        floor: δ², which is added to each squared residual so that the noise can't collapse to zero.
    """

    offset: float
    scale: float
    floor: float
    _spec: Spec
    _columns: Mapping[str, Column]
    _mean: Side
    _noise: Side
    _supports: tuple[Support, ...]
    _table: Table
    _notes: tuple[str, ...] = ()
    _errors: str | None = None  # the column of each row's stated error, an sd that adds to the noise

    @property
    def phi(self) -> np.ndarray:
        """Φ, the columns of the mean: (rows, M). It is built on each call."""
        return self._mean.matrix(self._table)

    @property
    def psi(self) -> np.ndarray:
        """Ψ, the columns of the log precision: (rows, K). It is built on each call."""
        return self._noise.matrix(self._table)

    @property
    def t(self) -> np.ndarray:
        """The standardised target; NaN for rows that came without one."""
        return (self._target - self.offset) / self.scale

    @property
    def weights(self) -> np.ndarray:
        """Each row's frequency."""
        return np.ones(len(self)) if self._table.weights is None else self._table.weights

    @property
    def index(self) -> pd.Index:
        """The labels, in the data, of the rows that were kept."""
        return self._table.index

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The blocks of Φ, then those of Ψ. Each side starts with its intercept."""
        return self._mean.blocks + self._noise.blocks

    @property
    def priors(self) -> Mapping[str, Any]:
        """The model's `priors=`. Those that are a `Normal` on coefficients are already in `blocks`."""
        return MappingProxyType(self._spec.priors)

    def at(self, data: Any) -> "Design":
        """The same knots, levels and scaling on other rows, which need no target."""
        has_target = self._spec.target in Source(data).names
        table = read_table(data, self._columns.values() if has_target else self._inputs)
        if masks := {name: mask for name, mask in table.missing().items() if name != self._spec.target}:
            raise ValueError(f"{next(iter(masks))!r} has missing values; drop those rows or fill them in.")
        return self._on(table)

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return f"<Design: {len(self):,} rows, {self._mean.width} mean and {self._noise.width} noise columns>"

    @property
    def _target(self) -> np.ndarray:
        values = self._table.values
        return values[self._spec.target] if self._spec.target in values else np.full(len(self), np.nan)

    @property
    def _inputs(self) -> list[Column]:
        return [column for name, column in self._columns.items() if name != self._spec.target]

    def _on(self, table: Table) -> "Design":
        return replace(self, _table=table, _notes=())

    def _data(self, rows: slice | np.ndarray = slice(None)) -> pd.DataFrame | dict[str, Any]:
        """The rows as a user would pass them: a frame, or a mapping where an input is a matrix."""
        table = self._table.take(rows)
        data = {name: self._columns[name].decode(values) for name, values in table.values.items()}
        has_matrix = any(column.kind == "matrix" for column in self._columns.values())
        return data if has_matrix else pd.DataFrame(data, index=table.index)

    def _stated_variance(self, table: Table) -> np.ndarray | float:
        return 0.0 if self._errors is None else (table.values[self._errors][:, None] / self.scale) ** 2

    def _outside(self, table: Table) -> np.ndarray:
        outside = np.zeros(len(table), dtype=bool)
        for support in self._supports:
            outside |= support.outside(table)
        return outside

    def _outside_bases(self, table: Table) -> np.ndarray:
        """The extrapolated rows that a curve can't follow. A line or a polynomial serves anywhere."""
        curves = curve_supports(self._supports, (*self._mean.terms, *self._noise.terms))
        return replace(self, _supports=curves)._outside(table)


def read_training(spec: Spec, data: Any, weights: Any = None, missing: str = "drop") -> Training:
    training = Training(*learn_table(data, spec.kinds, weights, missing))
    if training.columns[spec.target].kind != "number":
        raise ValueError(f"The target {spec.target!r} holds dates; convert it to a number, such as days.")
    check_enough_rows(training.table, training.notes)
    return training


def check_enough_rows(table: Table, notes: Iterable[str] = ()) -> None:
    if table.total_weight < limits.MIN_ROWS:
        counted = "complete rows" if table.weights is None else "rows by their weights, which are frequencies"
        problem = f"There are {table.total_weight:g} {counted}; a fit needs at least {limits.MIN_ROWS}."
        raise ValueError(" ".join([problem, *notes]))


def build_design(spec: Spec, training: Training) -> Design:
    check_enough_rows(training.table)
    target = training.distribution(Input(spec.target))
    if target.is_constant:
        raise ValueError(
            f"The target {spec.target!r} is constant, so there is no noise to estimate; check the column."
        )
    offset, scale, floor = 0.0, 1.0, 0.0
    if spec.standardize:
        offset, scale = target.mean, target.sd
        floor = max(_FLOOR**2, (target.rounding_step / scale) ** 2 / 12)
    mean, noise = (
        TermBuilder(training, side, spec.terms[side], spec.standardize, spec.priors).build() for side in SIDES
    )
    return Design(
        offset,
        scale,
        floor,
        spec,
        training.columns,
        Side.assemble("mean", mean, spec, offset, scale),
        Side.assemble("noise", noise, spec, -2 * math.log(scale), 1.0),
        find_supports(training, spec.inputs, mean + noise),
        training.table,
        tuple(training.notes),
    )
