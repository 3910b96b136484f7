"""Inputs are centred for the engines, and coefficients are stated about the data's own origin.

(x − c)(z − d) = xz − d·x − c·z + cd, so a centred product spills into its lower terms. `centred_inputs`
allows that only where it leaves the model as written, and `Spill`s carry it back.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayesnoise.design.formula.syntax import Input

from .bases import Line, Polynomials, Spline
from .term import Term

_SEARCH_POINTS = 1_001  # at which a curve's line is searched for its zero


def centred_inputs(
    inputs: frozenset[Input], numbers: set[Input], absorbs: Callable[[frozenset[Input]], bool]
) -> set[Input]:
    """Return the `numbers` of a product whose centring adds only lower products that the model `absorbs`."""
    centred = set(numbers)
    for size in range(1, len(numbers) + 1):
        subsets = itertools.combinations(centred, size)
        centred -= {each for subset in subsets if not absorbs(inputs - set(subset)) for each in subset}
    return centred


class Spill(NamedTuple):
    """What centring moves from one term to a lower one.

    In the units of the data, the columns `into` gain `factor` times the coefficients of `source`.
    """

    source: np.ndarray
    into: np.ndarray
    factor: float


def spills(terms: tuple[Term, ...]) -> list[Spill]:
    """Return all the spills of one side's terms.

    They follow from the bases alone, so a saved fit needs to hold nothing more.
    """
    placed = TermColumns(terms)
    return [spill for term in terms for spill in placed.spills_of(term) if spill.factor]


def pivots(terms: tuple[Term, ...], term: Term, *, straight: bool) -> list[Line]:
    """Return the inputs at whose centres the engines' coefficients of a term apply.

    `straight` chooses between the term's straight part and its curved one.
    """
    own = set(term.spec.all_inputs)
    found: dict[Input, Line] = {}
    for other in terms:
        varies_it = other.spec.by and term.spec.is_curve and other.spec.inputs == term.spec.inputs
        if varies_it or (straight and other.spec.kind == "product"):
            extra, lines = set(other.spec.all_inputs) - own, _centred(other)
            if own < set(other.spec.all_inputs) and extra <= lines.keys():
                found |= {each: line for each, line in lines.items() if each in extra}
    return list(found.values())


class TermColumns:
    """A side's terms, with the columns of each."""

    def __init__(self, terms: tuple[Term, ...]) -> None:
        stops = np.cumsum([1, *(term.width for term in terms)])
        self.columns = {term: np.arange(*stops[i : i + 2]) for i, term in enumerate(terms)}
        self.products = {frozenset(term.spec.inputs): term for term in terms if term.spec.kind == "product"}
        # The later of two terms wins, which is a curve's `.tail`: the one that is straight in the raw input.
        curves = [term for term in terms if term.spec.has_line and not (term.spec.by or term.is_detail)]
        self.curves = {term.spec.inputs[0]: term for term in curves}

    def spills_of(self, term: Term) -> Iterator[Spill]:
        columns, first = self.columns[term], term.bases[0]
        if term.spec.kind == "product":
            yield from self._of_product(term)
        elif term.spec.by and term.spec.has_line and isinstance(first, Line):
            if shared := self.curves.get(term.spec.inputs[0]):
                yield Spill(columns[:1], self.columns[shared][:1], -first.centre / line_of(shared)[1])
        elif (part := term.parts[0]).origin is not None:
            for column, origin in zip(columns, part.origin, strict=True):
                yield Spill(np.array([column]), np.zeros(1, int), origin / part.unit)

    def _of_product(self, term: Term) -> Iterator[Spill]:
        lines = _centred(term)
        source = self.columns[term]
        intercept = np.zeros(1, int)
        for size in range(1, len(lines) + 1):
            for subset in itertools.combinations(lines, size):
                factor = math.prod(-lines[each].centre for each in subset)
                rest = frozenset(term.spec.inputs) - set(subset)
                if not rest and term.shift is None:  # a shift has taken the constant out of the column
                    yield Spill(source, intercept, factor)
                elif lower := self.products.get(rest):
                    yield Spill(source, self._cells(lower, like=term), factor)
                elif len(rest) == 1 and (curve := self.curves.get(next(iter(rest)))):
                    zero, slope = line_of(curve)
                    yield Spill(source, self.columns[curve][:1], factor / slope)
                    yield Spill(source, intercept, factor * zero)

    def _cells(self, term: Term, like: Term) -> np.ndarray:
        """Return a product's columns, in the order of another product that names the same factors."""
        cells = self.columns[term].reshape([levels.width for levels in term.factors.values()])
        return cells.transpose([list(term.factors).index(each) for each in like.factors]).ravel()


def _centred(term: Term) -> dict[Input, Line]:
    return {basis.input: basis for basis in term.bases if isinstance(basis, Line) and basis.centre}


def line_of(curve: Term) -> tuple[float, float]:
    """Return the zero and the slope of a curve's line.

    The curve's first coefficient, in the units of the data, multiplies slope · (x − zero).
    """
    basis = curve.bases[-1]
    if isinstance(basis, Line):
        return basis.centre, 1.0
    assert isinstance(basis, Spline | Polynomials)
    assert curve.transform is not None
    ends = basis.axis if isinstance(basis, Spline) else basis
    x = np.linspace(ends.lo, ends.hi, _SEARCH_POINTS)
    line = basis.at(x).dot(curve.transform[:, 0]) - (0 if curve.shift is None else curve.shift[0])
    slope = 1.0 if isinstance(basis, Spline) else float(np.ptp(line) / np.ptp(x))
    return float(np.interp(0, line, x)), slope
