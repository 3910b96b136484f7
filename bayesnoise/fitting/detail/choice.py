"""The last word on local detail, by the evidence of the whole model: its own noise, family and transform."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesnoise.design.layout.detail import Detail, Host, detail_of, with_detail
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.terms.patches import Feature
from bayesnoise.fitting.assembly import problem_of
from bayesnoise.fitting.processes import evidence_with_lengths, with_lengths
from bayesnoise.fitting.warm_starts import mode_from, start_near
from bayesnoise.inference.linalg.factor import IllConditioned
from bayesnoise.inference.mode import optimise
from bayesnoise.inference.mode.screening import log_bayes_factor

from .pursuit import PRICE, Pursuit
from .sample import rows_to_search
from .shaping import is_allowed

_FEWEST_ROWS = 20
_SEARCH = optimise.Search(enough=0.05, steps=40)
_SHORT_SEARCH = optimise.Search(enough=1.0, steps=8)
_MOVES = 2
_STRAYED = 0.5  # prior sds of a feature's position or width, beyond which it is moved
_IDLE = 4.0  # nats: a patch that gains less than this beside the others is dropped


class _Fit(NamedTuple):
    layout: Layout
    mode: optimise.Mode
    evidence: float

    @classmethod
    def of(cls, layout: Layout, near: "_Fit | None" = None) -> "_Fit":
        problem = problem_of(layout)
        mode = mode_from(problem, _SEARCH, near and start_near(layout, problem, near.layout, near.mode))
        return cls(layout, mode, evidence_with_lengths(layout, mode))


def learn_detail(layout: Layout, hosts: list[Host]) -> Layout | None:
    """Return the layout with the patches that its evidence asks for, or None, as for most data.

    Its gp() terms come with their lengths learnt, and learn them again beside the patches.
    """
    if not hosts or _has_few_rows(layout):
        return None
    if (sample := rows_to_search(layout, hosts)) is None:
        return None
    try:
        pursuit = Pursuit(sample, hosts)
        stiffer, detail = pursuit.run()
        if not detail:
            return None
        stiffer = replace(sample, mean=stiffer.mean)
        found = (
            _confirmed_at_once(stiffer, detail) if pursuit.is_table else _confirmed(sample, stiffer, detail)
        )
    except IllConditioned:  # the mean is all but exact already
        return None
    if found is None or sample is layout:
        return found
    mean = replace(found.mean, groups=layout.mean.groups)
    return with_lengths(with_detail(replace(layout, mean=mean), detail_of(found)))


def _has_few_rows(layout: Layout) -> bool:
    """Whether the rows are too few to search. Copies of a row show no more of a feature, so count once."""
    if len(layout) > _FEWEST_ROWS**2:
        return False
    rows = np.column_stack([layout.target, *layout.table.values.values()])
    return min(len(np.unique(rows, axis=0)), layout.table.total_weight) < _FEWEST_ROWS


def _confirmed(plain: Layout, stiffer: Layout, detail: list[Detail]) -> Layout | None:
    """The layout with the patches that the whole model keeps, each where the rows' true weights put it."""
    layout = with_detail(stiffer, detail)
    fit = _Fit.of(with_lengths(layout))
    for _ in range(_MOVES):
        moved = [_moved(fit, *pair) for pair in zip(detail, _columns(fit.layout), strict=True)]
        if all(new is old for new, old in zip(moved, detail, strict=True)):
            break
        if (trial := _Fit.of(with_detail(fit.layout, moved), fit)).evidence < fit.evidence:
            break
        fit, detail = trial, moved
    while detail and min(gains := _gains(fit.layout, fit.mode)) < _IDLE:
        detail = [each for i, each in enumerate(detail) if i != np.argmin(gains)]
        fit = _Fit.of(with_detail(fit.layout, detail), fit)
    return fit.layout if detail and fit.evidence > _Fit.of(plain).evidence + PRICE * len(detail) else None


def _confirmed_at_once(stiffer: Layout, detail: list[Detail]) -> Layout | None:
    """Return the layout with the patches that one short fit keeps, or None if it keeps none.

    This stands in for `_confirmed` on a large table. The patches stay where they were found.
    """
    layout = with_detail(stiffer, detail)
    layout = with_lengths(layout) if any(each.spec.kind == "gp" for each in detail) else layout
    gains = _gains(layout, optimise.type2(problem_of(layout), _SHORT_SEARCH))
    kept = [each for each, gain in zip(detail, gains, strict=True) if gain > PRICE]
    return with_detail(layout, kept) if kept else None


def _moved(fit: _Fit, detail: Detail, columns: slice) -> Detail:
    patch, coefficients = detail.patch, fit.mode.point.w.mean[columns]
    if not isinstance(patch, Feature) or np.abs(coefficients[1:]).max() <= _STRAYED * abs(coefficients[0]):
        return detail
    moved = patch.moved(coefficients)
    return (
        detail._replace(patch=moved) if is_allowed(moved, patch.ground.points(fit.layout.table)) else detail
    )


def detail_price(layout: Layout, mode: optimise.Mode) -> float:
    """Return what the evidence owes for its patches. One that gains less than its price would be dropped."""
    return sum(min(gain, PRICE) for gain in _gains(layout, mode))


def _columns(layout: Layout) -> list[slice]:
    """The columns of each patch, which are the last blocks of the mean."""
    blocks = layout.mean.blocks
    return [block.columns for block in blocks[len(blocks) - len(detail_of(layout)) :]]


def _gains(layout: Layout, mode: optimise.Mode) -> list[float]:
    """Each patch's log Bayes factor under the mode's noise: its prior over its posterior, at zero."""
    w = mode.point.w
    precision, root = mode.marginal.problem.w_prior.precision(w.log_sd), w.factor.root
    return [
        log_bayes_factor(w.mean[each], root[each] @ root[each].T, precision[each.start])
        for each in _columns(layout)
    ]
