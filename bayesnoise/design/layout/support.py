"""Where the training rows lie, so that a prediction elsewhere can be flagged as extrapolated."""

import itertools
from dataclasses import dataclass

import numpy as np

from bayesnoise.design.data.distribution import Distribution
from bayesnoise.design.data.table import Table
from bayesnoise.design.formula.syntax import Input
from bayesnoise.design.terms.bases import Axis, Cycle, Gaussians, Levels, Spline, Surface
from bayesnoise.design.terms.builder import Training
from bayesnoise.design.terms.cells import find_cells, ranges_by_cell
from bayesnoise.design.terms.process import Process
from bayesnoise.design.terms.term import Term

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
    """The range of an input within each level, or each cell of levels, that has its own curve or slope."""

    input: Input
    levels: Levels
    lo: np.ndarray
    hi: np.ndarray
    crossed: tuple[Levels, ...] = ()  # further factors, which split the levels into cells

    @classmethod
    def of(cls, each: Input, factors: list[Levels], table: Table) -> "RangeByLevel":
        return cls(each, factors[0], *ranges_by_cell(factors, table.of(each), table), tuple(factors[1:]))

    def outside(self, table: Table) -> np.ndarray:
        x = table.of(self.input)
        cell, known = find_cells([self.levels, *self.crossed], table)
        return known & ((x < self.lo[cell]) | (x > self.hi[cell]))


@dataclass(frozen=True, eq=False)
class Cells:
    """Which cells of a coarse grid over two inputs of a surface or a product hold training rows."""

    axes: tuple[Axis, ...]
    empty: np.ndarray

    @classmethod
    def of(cls, axes: tuple[Axis, ...], table: Table) -> "Cells":
        return cls(axes, np.bincount(_cell(axes, table), minlength=_CELLS**2) == 0)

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
        last, each = term.bases[-1], term.spec.inputs[0]
        if isinstance(last, Cycle):
            phase = np.mod(training.distribution(each).values - last.origin, last.period)
            gaps = Distribution.of(last.origin + np.append(phase, last.period), None).gaps
            supports[each, last.period] = Range(
                each, last.origin, last.origin + last.period, gaps, last.period
            )
        elif isinstance(last, Surface):
            for pair in itertools.combinations(last.axes, 2):
                supports[frozenset(pair)] = Cells.of(pair, table)
        elif term.spec.by or term.spec.kind == "product":
            supports |= _of_product(training, term)
    return tuple(supports.values())


def _of_product(training: Training, term: Term) -> dict[object, Support]:
    """Find where each number lies within the cells of a product's factors, and beside its other numbers."""
    table, supports = training.table, dict[object, Support]()
    found = {each: training.distribution(each) for each in term.numbers}
    found = {each: values for each, values in found.items() if not values.is_constant}
    # A number with two values, such as a 0 or 1 for the arm of a trial, is a factor in all but name.
    switches = [each for each in found if len(found[each].values) == 2]
    factors = term.factors | {each: _as_levels(each, table) for each in switches}
    for each in found:
        if others := {name: levels for name, levels in factors.items() if name != each}:
            supports[each, frozenset(others)] = RangeByLevel.of(each, list(others.values()), table)
    axes = [Axis.over(each, found[each]) for each in found if each not in switches]
    for pair in itertools.combinations(axes, 2):
        supports[frozenset(pair)] = Cells.of(pair, table)
    return supports


def _as_levels(each: Input, table: Table) -> Levels:
    values = np.unique(table.values[each.column])
    return Levels(each.column, values, tuple(map(str, values)))


def curve_supports(supports: tuple[Support, ...], terms: tuple[Term, ...]) -> tuple[Support, ...]:
    """Return the supports that bound a curve, or any other basis laid out over the training rows."""
    curves = [
        term for term in terms if isinstance(term.bases[-1], Spline | Cycle | Surface | Gaussians | Process)
    ]
    spans = [{each.column for each in term.spec.all_inputs} for term in curves]
    inputs = {each for term in curves for each in term.spec.inputs}

    def bounds_a_curve(support: Support) -> bool:
        if isinstance(support, RangeByLevel):
            return {support.input.column, support.levels.column} in spans
        if isinstance(support, Cells):
            return any({axis.input.column for axis in support.axes} <= span for span in spans)
        return isinstance(support, Range) and support.input in inputs

    return tuple(filter(bounds_a_curve, supports))


def _only_cyclic(each: Input, terms: tuple[Term, ...]) -> bool:
    uses = [bool(term.spec.period) and each != term.spec.by for term in terms if each in term.spec.all_inputs]
    return bool(uses) and all(uses)


def _cell(axes: tuple[Axis, ...], table: Table) -> np.ndarray:
    a, b = (np.minimum(axis(table.of(axis.input)) * _CELLS + 1e-9, _CELLS - 1).astype(int) for axis in axes)
    return a * _CELLS + b
