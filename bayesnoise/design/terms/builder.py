"""A formula's terms, fitted to training rows: their bases, their whitening and their blocks."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bayesnoise.design import limits
from bayesnoise.design.data.columns import Column
from bayesnoise.design.data.distribution import Distribution
from bayesnoise.design.data.kinds import level_label
from bayesnoise.design.data.table import Table
from bayesnoise.design.formula.syntax import INTERCEPT, Input, TermSpec

from .bases import Levels, Line
from .cells import with_empty_cells
from .centring import centred_inputs
from .crowding import shrunk_noise
from .functions import FUNCTIONS
from .term import Part, Term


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
        """Return some of the rows, keeping the levels of all of them."""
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
    """Fits the terms of one predictor: "mean", "noise" or "skew"."""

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
        self.anchored = standardize and self.has_prior(INTERCEPT)

    def build(self) -> tuple[Term, ...]:
        terms: list[Term] = []
        for spec in self.specs:
            terms += self.terms_of(spec)
            limits.check_width(f"The {self.side}", 1 + sum(term.width for term in terms))
        shrinks = self.side == "noise" and self.standardize
        built = with_empty_cells(tuple(terms), self.training.table)
        return shrunk_noise(built, self.training.table.total_weight) if shrinks else built

    def terms_of(self, spec: TermSpec) -> list[Term]:
        function = FUNCTIONS.get(spec.kind)
        if (function is None or function.needs_all_inputs) and self.drops_constant(spec):
            return []
        return list(function.code.build(self, spec)) if function else self._product(spec)

    def drops_constant(self, spec: TermSpec) -> bool:
        constant = [each for each in spec.all_inputs if self.training.distribution(each).is_constant]
        if not constant or (not self.standardize and spec.kind == "product"):
            return False
        self.training.note(
            f"{constant[0].column!r} is constant in the training rows, so its terms were dropped."
        )
        return True

    def line(self, each: Input, *, centre: bool) -> Line:
        if not self.standardize:
            return Line(each, 0.0, 1.0)
        found = self.training.distribution(each)
        return Line(each, found.mean if centre else 0.0, found.sd)

    def has_prior(self, label: str) -> bool:
        return f"{self.side}.{label}" in self.priors

    def _absorbs(self, inputs: frozenset[Input]) -> bool:
        """Whether the model can absorb a multiple of the product of these inputs.

        Adding one must change neither the model nor what a prior says.
        """
        same = [spec for spec in self.specs if set(spec.inputs) == inputs and not spec.by]
        takers = [spec for spec in same if spec.kind == "product"]
        takers = takers or [spec for spec in same if spec.has_line and not self.anchored]
        return not inputs or (bool(takers) and not any(self.has_prior(t.block_labels[0]) for t in takers))

    def _product(self, spec: TermSpec) -> list[Term]:
        numbers = {each for each in spec.inputs if not self.training.is_factor(each)}
        centred = centred_inputs(frozenset(spec.inputs), numbers, self._absorbs)
        bases = [
            self.line(each, centre=each in centred) if each in numbers else levels_of(self.training, each)
            for each in spec.inputs
        ]
        limits.check_width(spec.label, math.prod(basis.width for basis in bases))
        lines = [basis for basis in bases if isinstance(basis, Line)]
        cells = itertools.product(*(basis.labels for basis in bases if isinstance(basis, Levels)))
        part = Part(spec.label, tuple(map(", ".join, cells)), 1 / math.prod(line.scale for line in lines))
        at_origin = np.array([math.prod(-line.centre / line.scale for line in lines)])
        shifted = self.anchored and len(lines) == len(bases)
        return [Term(spec, tuple(bases), (part,), shift=at_origin if shifted else None)]
