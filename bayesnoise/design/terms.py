"""A formula's terms, fitted to training rows: their bases, their whitening and their blocks."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from . import limits, smooths
from .bases import Axis, Cycle, Gaussians, Levels, Line, Matrix, Polynomials, Spline
from .centring import centred_inputs
from .columns import Column
from .crowding import shrunk_noise
from .distribution import Distribution
from .kinds import level_label
from .process import MOST_POINTS, SD_RATE, Process
from .syntax import INTERCEPT, Input, TermSpec
from .table import Table
from .term import Part, Term

# Default basis sizes, for the mean and for the noise.
_LONE_CURVE = {"mean": 25, "noise": 20}
_ONE_OF_SEVERAL = {"mean": 12, "noise": 6}
_PER_LEVEL = {"mean": 8, "noise": 5}
_SURFACE = {"mean": 30, "noise": 10}  # for each input after the first
_PER_LEVEL_COLUMNS = 600  # the default per-level curves get simpler to stay near this


@dataclass
class Training:
    """The training rows, with each input's distribution worked out once."""

    columns: Mapping[str, Column]
    table: Table
    notes: list[str] = field(default_factory=list)
    _found: dict[Input, Distribution] = field(default_factory=dict)

    def distribution(self, each: Input) -> Distribution:
        key = each if each.wrapper == "log" else Input(each.column)
        if key not in self._found:
            self._found[key] = Distribution.of(self.table.of(key), self.table.weights)
        return self._found[key]

    def is_factor(self, each: Input) -> bool:
        return each.wrapper == "factor" or self.columns[each.column].kind == "text"

    def take(self, rows: np.ndarray) -> "Training":
        """Some of the rows, with the levels of them all."""
        return Training(self.columns, self.table.take(rows))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def levels_of(training: Training, each: Input) -> Levels:
    column = training.columns[each.column]
    # A fold of a cross-validation may lack a level, whose effect is then left to its prior.
    values = np.arange(float(len(column.levels))) if column.levels else training.distribution(each).values
    if len(values) > limits.MAX_LEVELS:
        raise ValueError(f"{each.label} has {len(values):,} levels; the limit is {limits.MAX_LEVELS:,}.")
    return Levels(each.column, values, column.levels or tuple(map(level_label, values)))


class TermBuilder:
    """Fits the terms of one side, "mean" or "noise"."""

    def __init__(
        self,
        training: Training,
        side: str,
        specs: tuple[TermSpec, ...],
        standardize: bool,
        priors: Mapping[str, object],
    ) -> None:
        self.training, self.side, self.specs = training, side, specs
        self.standardize, self.priors = standardize, priors
        # A prior on the intercept speaks of the point where the inputs are 0, so terms must vanish there.
        self.anchored = standardize and self._has_prior(INTERCEPT)

    def build(self) -> tuple[Term, ...]:
        terms: list[Term] = []
        for spec in self.specs:
            terms += self.terms_of(spec)
            limits.check_width(f"The {self.side}", 1 + sum(term.width for term in terms))
        shrinks = self.side == "noise" and self.standardize
        return shrunk_noise(tuple(terms), self.training.table.total_weight) if shrinks else tuple(terms)

    def terms_of(self, spec: TermSpec) -> list[Term]:
        if spec.kind not in ("basis", "gp") and self._drops_constant(spec):
            return []
        return list(getattr(self, f"_{spec.kind}")(spec))

    def _drops_constant(self, spec: TermSpec) -> bool:
        constant = [each for each in spec.all_inputs if self.training.distribution(each).is_constant]
        if not constant or (not self.standardize and spec.kind == "product"):
            return False
        self.training.note(
            f"{constant[0].column!r} is constant in the training rows, so its terms were dropped."
        )
        return True

    def _line(self, each: Input, *, centre: bool) -> Line:
        if not self.standardize:
            return Line(each, 0.0, 1.0)
        found = self.training.distribution(each)
        return Line(each, found.mean if centre else 0.0, found.sd)

    def _has_prior(self, label: str) -> bool:
        return f"{self.side}.{label}" in self.priors

    def _absorbs(self, inputs: frozenset[Input]) -> bool:
        """Whether adding a multiple of their product changes neither the model nor what a prior says."""
        same = [spec for spec in self.specs if set(spec.inputs) == inputs and not spec.by]
        takers = [spec for spec in same if spec.kind == "product"]
        takers = takers or [spec for spec in same if spec.has_line and not self.anchored]
        return not inputs or (bool(takers) and not any(self._has_prior(t.block_labels[0]) for t in takers))

    def _product(self, spec: TermSpec) -> list[Term]:
        numbers = {each for each in spec.inputs if not self.training.is_factor(each)}
        centred = centred_inputs(frozenset(spec.inputs), numbers, self._absorbs)
        bases = [
            self._line(each, centre=each in centred) if each in numbers else levels_of(self.training, each)
            for each in spec.inputs
        ]
        limits.check_width(spec.label, math.prod(basis.width for basis in bases))
        lines = [basis for basis in bases if isinstance(basis, Line)]
        cells = itertools.product(*(basis.labels for basis in bases if isinstance(basis, Levels)))
        part = Part(spec.label, tuple(map(", ".join, cells)), 1 / math.prod(line.scale for line in lines))
        at_origin = np.array([math.prod(-line.centre / line.scale for line in lines)])
        shifted = self.anchored and len(lines) == len(bases)
        return [Term(spec, tuple(bases), (part,), shift=at_origin if shifted else None)]

    def _s(self, spec: TermSpec) -> list[Term]:
        if not spec.is_curve:
            return [self._surface(spec)]
        each, found = spec.inputs[0], self.training.distribution(spec.inputs[0])
        by: tuple[Line | Levels, ...] = ()
        if spec.by:
            by = (
                levels_of(self.training, spec.by)
                if self.training.is_factor(spec.by)
                else self._line(spec.by, centre=not self._has_prior(f"s({each.label}).line")),
            )
        copies = by[0].width if by else 1
        groups = by[0].labels if by and isinstance(by[0], Levels) else ("",)
        unit = 1 / by[0].scale if by and isinstance(by[0], Line) else 1.0
        k = spec.k or self._curve_size(spec, copies, len(found.values))
        limits.check_width(spec.label, copies * (k - 1))

        def wiggles(count: int) -> Part:
            names = (f"{group}, {i}".removeprefix(", ") for group in groups for i in range(1, count + 1))
            # A wave needs an sd that grows with its squared frequency, and larger bases are for faster waves.
            return Part(spec.label, tuple(names), unit, rate=min(1, _LONE_CURVE["mean"] / k) ** 2)

        def term(basis: Cycle | Spline, parts: tuple[Part, ...], *columns: np.ndarray) -> Term:
            return Term(
                spec, (*by, basis), parts, np.hstack([np.kron(np.eye(copies), each) for each in columns])
            )

        if spec.period:
            cycle = Cycle(each, found.lo, spec.period, k)
            return [term(cycle, (wiggles(k - 1),), smooths.whiten_cycle(cycle, found).wiggles)]
        line_label = spec.block_labels[0]
        raw_line = Term(
            spec, (*by, Line(each, found.mean, found.sd)), (Part(line_label, groups, unit / found.sd),)
        )
        axis = Axis.over(each, found, squash=self.standardize and not self._has_prior(line_label))
        spline = smooths.spline_over(axis, found, k, extend=self.side == "mean")
        if len(found.values) == 2:
            ramp = (np.arange(4)[:, None] / 3 - axis(np.array(found.mean))) * (found.hi - found.lo) / found.sd
            return [term(smooths.spline_over(axis, found, 4, extend=spline.extend), raw_line.parts, ramp)]
        line, curves, line_scale = smooths.whiten_spline(spline, found)
        assert line is not None
        slope = unit * axis.slope(float(found.distinct_quantile(np.array([0.5]))[0])) / line_scale
        terms = [term(spline, (Part(line_label, groups, slope), wiggles(k - 2)), line, curves)]
        # A straight line in x is no line on a squashed axis.
        if axis.squash and self.side == "mean" and not by:
            terms.append(Term(spec, raw_line.bases, (Part(f"{spec.label}.tail", groups, 1 / found.sd),)))
        return terms

    def _curve_size(self, spec: TermSpec, copies: int, distinct: int) -> int:
        if spec.by:
            k = min(_PER_LEVEL[self.side], _PER_LEVEL_COLUMNS // copies)
        else:
            curves = sum(each.is_curve and not each.by for each in self.specs)
            k = (_LONE_CURVE if curves == 1 else _ONE_OF_SEVERAL)[self.side]
        return max(4, k if spec.period else min(k, distinct + 2))

    def _surface(self, spec: TermSpec) -> Term:
        found = [self.training.distribution(each) for each in spec.inputs]
        axes = tuple(
            Axis.over(*pair, squash=self.standardize) for pair in zip(spec.inputs, found, strict=True)
        )
        surface, sd = smooths.surface_over(axes, found, spec.k or _SURFACE[self.side] * (len(axes) - 1))
        return Term(spec, (surface,), (Part.numbered(spec.label, len(sd)),), np.diag(sd))

    def _gp(self, spec: TermSpec) -> list[Term]:
        """As the prior expects it. Its lengths and its points are learnt once the whole model is laid out."""
        varying = [each for each in spec.inputs if not self._drops_constant(TermSpec("gp", (each,)))]
        if not varying:
            return []
        found = [self.training.distribution(each).bulk for each in varying]
        axes = [Line(each, bulk.mean, bulk.sd) for each, bulk in zip(varying, found, strict=True)]
        process = Process.over(axes, self.training.table, spec.k or MOST_POINTS[self.side])
        return [Term(spec, (process,), (Part.numbered(spec.label, process.width, SD_RATE[self.side]),))]

    def _rbf(self, spec: TermSpec) -> list[Term]:
        found = self.training.distribution(spec.inputs[0])
        lo, hi = found.lo if spec.lo is None else spec.lo, found.hi if spec.hi is None else spec.hi
        if lo >= hi:
            raise ValueError(f"{spec.label} needs lo below hi, but they are {lo:g} and {hi:g}.")
        basis = Gaussians(spec.inputs[0], lo, hi, spec.k or 4)
        return [Term(spec, (basis,), (Part.numbered(spec.label, basis.width),))]

    def _poly(self, spec: TermSpec) -> list[Term]:
        """Polynomials that are orthogonal over the training rows, as in R, each of variance 1."""
        found = self.training.distribution(spec.inputs[0])
        points, probability = found.grid
        basis = Polynomials(spec.inputs[0], found.lo, found.hi, spec.k or 1)
        raw = basis.at(points).values.T
        means = probability @ raw
        root = np.asarray(np.linalg.qr((raw - means) * np.sqrt(probability)[:, None], mode="r"))
        pivots = np.abs(np.diag(root))
        degree = int(np.argmin([*(pivots > 1e-8 * pivots[0]), False]))
        if degree < basis.width:
            self.training.note(f"The values of its input support {spec.label} only up to degree {degree}.")
        transform = np.linalg.inv(root[:degree, :degree]) * np.sign(np.diag(root)[:degree])
        basis = Polynomials(basis.input, basis.lo, basis.hi, degree)
        return [
            Term(spec, (basis,), (Part.numbered(spec.label, degree),), transform, means[:degree] @ transform)
        ]

    def _basis(self, spec: TermSpec) -> list[Term]:
        """One scale serves all columns: their relative sizes are the user's choice of prior."""
        name, weights = spec.inputs[0].column, self.training.table.weights
        values = self.training.table.values[name]
        means = np.average(values, axis=0, weights=weights)
        spread = float(np.sqrt(np.average((values - means) ** 2, axis=0, weights=weights).mean()))
        varies = self.standardize and spread > 1e-12 * np.abs(means).max()
        matrix = Matrix(name, means * (self.standardize and not self.anchored), spread if varies else 1.0)
        part = Part(
            spec.label,
            Part.numbered(spec.label, matrix.width).names,
            1 / matrix.scale,
            -matrix.centre / matrix.scale,
        )
        return [Term(spec, (matrix,), (part,))]
