"""Forward selection by the evidence, at a bounded cost.

Each round screens every candidate at the present fit, adds the best for the mean and for the noise, and
keeps them if the refitted evidence rises by more than their price.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayesnoise._util.progress import progress_bar
from bayesnoise._util.threads import one_blas_thread
from bayesnoise.design import limits
from bayesnoise.design.layout import Layout, build_layout
from bayesnoise.design.side import Side
from bayesnoise.design.spec import SIDES, Spec
from bayesnoise.design.syntax import Input, TermSpec, quote
from bayesnoise.design.terms import TermBuilder, Training
from bayesnoise.fitting.assembly import problem_of
from bayesnoise.inference.mode import laplace, optimise
from bayesnoise.inference.mode.screening import Screen

from . import candidates

_MAX_FITS = 12
_MAX_INPUTS = 8  # that can interact: those with the largest effects
_MAX_ADDED = 800  # columns, on each side
_CELLS, _LEAST_ROWS = 4_000_000, 10_000  # the search sees about this many rows × columns
_WORK = 1e11  # rows × columns², summed over the fits


class Move(NamedTuple):
    side: str
    term: TermSpec
    price: float  # in nats; it grows with the number of like candidates, so that chance alone adds few
    gain: float = 0.0  # that screening foresees


@dataclass(frozen=True, eq=False)
class Tried:
    layout: Layout
    mode: optimise.Mode
    evidence: float

    @classmethod
    def of(cls, spec: Spec, training: Training) -> "Tried":
        layout = build_layout(spec, training)
        mode = optimise.type2(problem_of(layout), tolerance=1e4)
        return cls(layout, mode, laplace.log_evidence(mode) if mode.converged else -math.inf)

    def side(self, name: str) -> Side:
        return self.layout.mean if name == "mean" else self.layout.noise


def search(additive: Spec, training: Training, progress: bool | None = False) -> Spec:
    """The best model found. It may lack a counter that `additive` has, if the target does not follow it."""
    training = replace(training, notes=[])
    counters = [each for each in additive.inputs if candidates.is_counter(each, training)]
    counters = counters if len(counters) < len(additive.inputs) else []
    spec = _with_terms(
        additive, {side: [t for t in additive.terms[side] if t.inputs[0] not in counters] for side in SIDES}
    )
    with one_blas_thread(), progress_bar("choosing terms", None, progress) as report:
        layout = build_layout(spec, training)
        training = _sample(training, max(_LEAST_ROWS, _CELLS // _width(layout)))
        if not additive.inputs or training.distribution(Input(spec.target)).is_constant:
            return spec
        room = {side.blocks[0].side: side.width + _MAX_ADDED for side in (layout.mean, layout.noise)}
        best, refused = Tried.of(spec, training), set[tuple[str, TermSpec]]()
        work, moves = 0.0, list[Move]()
        for _ in range(_MAX_FITS):
            work += (len(training.table) + _width(best.layout)) * _width(best.layout) ** 2
            if work > _WORK:
                break
            moves = moves or list(_best_moves(best, training, counters, refused, room))
            if not moves:
                break
            trial = Tried.of(_after(best.layout.spec, moves), training)
            report(1)
            if trial.evidence > best.evidence + sum(move.price for move in moves):
                best, moves = trial, []
            elif len(moves) > 1:
                moves = [max(moves, key=lambda move: move.gain - move.price)]
            else:
                refused.add(moves.pop()[:2])
    return best.layout.spec


def _best_moves(
    fitted: Tried,
    training: Training,
    counters: list[Input],
    refused: set[tuple[str, TermSpec]],
    room: dict[str, int],
) -> Iterator[Move]:
    spec, screens = fitted.layout.spec, dict(zip(SIDES, Screen.both(fitted.mode), strict=True))
    inputs = _leading_inputs(fitted, screens)
    for name, screen in screens.items():
        side, found = fitted.side(name), []
        present = {term.identity for term in spec.terms[name]}
        new = [*candidates.interactions(inputs, training), *candidates.seasons(inputs, training)]
        new += [TermSpec("s", (each,)) for each in counters]
        larger = list(candidates.larger_bases(side, training))
        for group, kept in ((new, [t for t in new if t.identity not in present]), (larger, larger)):
            for term in kept:
                if (name, term) in refused:
                    continue
                built = TermBuilder(training, name, (*spec.terms[name], term), True, {}).terms_of(term)
                added = Side.assemble(name, tuple(built), spec, 0, 1)
                if built and side.width + added.width <= min(room[name], limits.MAX_COLUMNS):
                    rate = min(block.rate for block in added.blocks)
                    # Outliers must not bring in a row number. Detail that they add along a real input
                    # thickens the predictive tails, which helps on held-out rows.
                    robust = any(each in counters for each in term.all_inputs)
                    gain = screen.gain(added.matrix(training.table)[:, 1:], rate, robust=robust)
                    price = 1 + 0.5 * math.log(len(group))
                    found.append(Move(name, term, price, gain))
        move = max(found, key=lambda each: each.gain - each.price, default=None)
        if move and move.gain > move.price:
            yield move


def _leading_inputs(fitted: Tried, screens: dict[str, Screen]) -> list[Input]:
    strength: dict[Input, float] = {}
    for name, screen in screens.items():
        side = fitted.side(name)
        for term in dict.fromkeys(each.spec for each in side.terms if each.spec.kind != "basis"):
            for each in term.all_inputs:
                strength[each] = strength.get(each, 0) + screen.strength(side.columns_of(term.label))
    return sorted(strength, key=lambda each: -strength[each])[:_MAX_INPUTS]


def _after(spec: Spec, moves: list[Move]) -> Spec:
    terms = {side: {term.identity: term for term in spec.terms[side]} for side in SIDES}
    for move in moves:
        terms[move.side][move.term.identity] = move.term
    return _with_terms(spec, {side: each.values() for side, each in terms.items()})


def _with_terms(spec: Spec, terms: dict[str, Iterable[TermSpec]]) -> Spec:
    mean, noise = (" + ".join(term.text for term in terms[side]) or "1" for side in SIDES)
    return Spec(f"{quote(spec.target)} ~ {mean}", noise)


def _sample(training: Training, rows: int) -> Training:
    """Evenly spaced rows in sorted order, so that the order in which they came does not matter."""
    table = training.table
    if len(table) <= rows:
        return training
    keys = [values for _, values in sorted(table.values.items()) if values.ndim == 1]
    return training.take(np.lexsort(keys)[np.linspace(0, len(table) - 1, rows).astype(int)])


def _width(layout: Layout) -> int:
    return layout.width
