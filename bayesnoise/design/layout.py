"""A model laid out on rows of data. `Design` is its public face."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from . import limits
from .columns import Column
from .side import Block, Side
from .spec import SIDES, Spec
from .support import Support, curve_supports, find_supports
from .syntax import Input
from .table import Table, learn_table, read_table
from .terms import TermBuilder, Training

_FLOOR = 1e-6  # the least noise sd, relative to the target's


@dataclass(frozen=True, eq=False, repr=False)
class Layout:
    offset: float
    scale: float
    floor: float  # δ², in the engines' units
    spec: Spec
    columns: Mapping[str, Column]
    mean: Side
    noise: Side
    supports: tuple[Support, ...]
    table: Table
    notes: tuple[str, ...] = ()
    errors: str | None = None  # the column of each row's stated error, an sd that adds to the noise

    def __len__(self) -> int:
        return len(self.table)

    @property
    def t(self) -> np.ndarray:
        return (self.target - self.offset) / self.scale

    @property
    def phi(self) -> np.ndarray:
        return self.mean.matrix(self.table)

    @property
    def psi(self) -> np.ndarray:
        return self.noise.matrix(self.table)

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.table.weights is None else self.table.weights

    @property
    def index(self) -> pd.Index:
        return self.table.index

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.mean.blocks + self.noise.blocks

    @property
    def width(self) -> int:
        return self.mean.width + self.noise.width

    @property
    def priors(self) -> Mapping[str, Any]:
        return self.spec.priors

    def side(self, name: str) -> Side:
        return self.mean if name == "mean" else self.noise

    @property
    def target(self) -> np.ndarray:
        values = self.table.values
        return values[self.spec.target] if self.spec.target in values else np.full(len(self), np.nan)

    @property
    def inputs(self) -> list[Column]:
        return [column for name, column in self.columns.items() if name != self.spec.target]

    def read(self, data: Any) -> Table:
        """The inputs of new rows."""
        return read_table(data, self.inputs)

    def on(self, table: Table) -> "Layout":
        return replace(self, table=table, notes=())

    def data(self, rows: slice | np.ndarray = slice(None)) -> pd.DataFrame | dict[str, Any]:
        """The rows as a user would pass them: a frame, or a mapping where an input is a matrix."""
        table = self.table.take(rows)
        data = {name: self.columns[name].decode(values) for name, values in table.values.items()}
        has_matrix = any(column.kind == "matrix" for column in self.columns.values())
        return data if has_matrix else pd.DataFrame(data, index=table.index)

    def stated_variance(self, table: Table) -> np.ndarray | float:
        return 0.0 if self.errors is None else (table.values[self.errors][:, None] / self.scale) ** 2

    def outside(self, table: Table) -> np.ndarray:
        outside = np.zeros(len(table), dtype=bool)
        for support in self.supports:
            outside |= support.outside(table)
        return outside

    def outside_bases(self, table: Table) -> np.ndarray:
        """The extrapolated rows that a curve can't follow. A line or a polynomial serves anywhere."""
        curves = curve_supports(self.supports, (*self.mean.terms, *self.noise.terms))
        return replace(self, supports=curves).outside(table)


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


def build_layout(spec: Spec, training: Training) -> Layout:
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
    return Layout(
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
