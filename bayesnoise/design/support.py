"""Where the training rows lie, so that a prediction elsewhere can be flagged as extrapolated."""

import itertools
from dataclasses import dataclass

import numpy as np

from .bases import Axis, Cycle, Gaussians, Levels, Spline, Surface
from .distribution import Distribution
from .process import Process
from .syntax import Input
from .table import Table
from .term import Term
from .terms import Training

_CELLS = 4  # a side, of the grid on which a pair of inputs is checked


@dataclass(frozen=True, eq=False)
class Range:
    """An input's training range, less its wide gaps. A cyclic input is judged by its phase."""

    input: Input
    lo: float
    hi: float
    gaps: np.ndarray
    period: float | None = None

    def outside(self, table: Table) -> np.ndarray:
        x = table.of(self.input)
        if self.period:
            x = self.lo + np.mod(x - self.lo, self.period)
        slack = 1e-9 * (self.hi - self.lo)
        outside = (x < self.lo - slack) | (x > self.hi + slack)
        for start, end in self.gaps:
            outside |= (x > start + slack) & (x < end - slack)
        return outside


@dataclass(frozen=True, eq=False)
class Box:
    """The range of each column of a user's matrix."""

    column: str
    lo: np.ndarray
    hi: np.ndarray

    def outside(self, table: Table) -> np.ndarray:
        x = table.values[self.column]
        return np.any((x < self.lo) | (x > self.hi), axis=1)


@dataclass(frozen=True, eq=False)
class RangeByLevel:
    """The range of a curve's input within each level that has a curve of its own."""

    input: Input
    levels: Levels
    lo: np.ndarray
    hi: np.ndarray

    def outside(self, table: Table) -> np.ndarray:
        x, (level, known) = table.of(self.input), self.levels.find(table)
        return known & ((x < self.lo[level]) | (x > self.hi[level]))


@dataclass(frozen=True, eq=False)
class Cells:
    """Which cells of a coarse grid over two inputs of a surface hold training rows."""

    axes: tuple[Axis, ...]
    empty: np.ndarray

    def outside(self, table: Table) -> np.ndarray:
        return self.empty[_cell(self.axes, table)]


Support = Range | Box | RangeByLevel | Cells


def find_supports(
    training: Training, inputs: tuple[Input, ...], terms: tuple[Term, ...]
) -> tuple[Support, ...]:
    table = training.table
    supports: dict[object, Support] = {}
    cyclic = {each for each in inputs if _only_cyclic(each, terms)}
    for each in inputs:
        if training.columns[each.column].kind == "matrix":
            values = table.values[each.column]
            supports[each] = Box(each.column, values.min(axis=0), values.max(axis=0))
        elif not training.is_factor(each) and each not in cyclic:
            found = training.distribution(each)
            supports[each] = Range(each, found.lo, found.hi, found.gaps)
    for term in terms:
        first, last, each = term.bases[0], term.bases[-1], term.spec.inputs[0]
        if isinstance(last, Cycle):
            phase = np.mod(training.distribution(each).values - last.origin, last.period)
            gaps = Distribution.of(last.origin + np.append(phase, last.period), None).gaps
            supports[each, last.period] = Range(
                each, last.origin, last.origin + last.period, gaps, last.period
            )
        elif term.spec.by and isinstance(first, Levels):
            lo, hi = np.full(first.width, np.inf), np.full(first.width, -np.inf)
            np.minimum.at(lo, first.positions(table), table.of(each))
            np.maximum.at(hi, first.positions(table), table.of(each))
            supports[each, first.column] = RangeByLevel(each, first, lo, hi)
        elif isinstance(last, Surface):
            for pair in itertools.combinations(last.axes, 2):
                supports[frozenset(pair)] = Cells(
                    pair, np.bincount(_cell(pair, table), minlength=_CELLS**2) == 0
                )
    return tuple(supports.values())


def curve_supports(supports: tuple[Support, ...], terms: tuple[Term, ...]) -> tuple[Support, ...]:
    """Those that bound a basis which was laid out over the training rows."""
    curves = [
        term for term in terms if isinstance(term.bases[-1], Spline | Cycle | Surface | Gaussians | Process)
    ]
    inputs = {each for term in curves for each in term.spec.inputs}
    return tuple(
        each
        for each in supports
        if isinstance(each, RangeByLevel | Cells) or (isinstance(each, Range) and each.input in inputs)
    )


def _only_cyclic(each: Input, terms: tuple[Term, ...]) -> bool:
    uses = [bool(term.spec.period) and each != term.spec.by for term in terms if each in term.spec.all_inputs]
    return bool(uses) and all(uses)


def _cell(axes: tuple[Axis, ...], table: Table) -> np.ndarray:
    a, b = (np.minimum(axis(table.of(axis.input)) * _CELLS + 1e-9, _CELLS - 1).astype(int) for axis in axes)
    return a * _CELLS + b
