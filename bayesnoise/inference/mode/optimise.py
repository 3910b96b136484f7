"""Type-II MAP and the maximum-likelihood baseline: where their descents start, and which mode is best."""

from functools import partial

from bayesnoise.inference.linalg.factor import IllConditioned
from bayesnoise.inference.problem import Problem

from . import descent
from .crossed import crossed_start, is_widely_crossed
from .descent import Mode, Search, has_many_rows
from .evidence import log_evidence
from .marginal import Marginal
from .passes import Passes
from .quadratic import rougher_mode
from .starts import (
    Start,
    as_gaussian,
    cold_start,
    lively_start,
    released,
    supple_start,
    under_law,
    unpinned,
    without_outliers,
)
from .variational import Variational

_WARM_START_STEP = 16  # a problem of many rows starts from a fit to one row in so many
_SLOW_PASS, _ROWS_A_COLUMN, _FEWER_ROWS = 1e9, 8, 4  # a wide problem starts from a fit to a share of its rows
_FEW_ROWS = 1_000  # among more, outliers can't hide a supple mean from a Gaussian fit
_SAME_MODE = 1.0  # squared standard errors of the mean, in all directions together


FULL = Search()
_FOR_A_START = Search(1e7, enough=0.2, steps=25)


def marginal_of(problem: Problem, *, integrate: bool = True) -> Marginal:
    return (Marginal if problem.is_gaussian else Variational)(problem, integrate=integrate)


def type2(problem: Problem, search: Search = FULL, start: Start | None = None) -> Mode:
    """Return the best of the `modes`."""
    return modes(problem, search, start)[0]


def modes(problem: Problem, search: Search = FULL, start: Start | None = None) -> list[Mode]:
    """Return the distinct modes that the search finds, best first by their evidence. Most problems have one.

    A given `start` takes the place of the search's own. A mode that has not converged is returned only if
    none has.
    """

    descend = partial(descent.descend, search=search, learn=True)
    found = [descend(marginal_of(problem), each) for each in ([start] if start else _starts(problem))]
    # Any other problem has set out from each mode of a Gaussian one.
    for _ in range(problem.w_prior.scale_count * problem.is_gaussian):
        last = found[-1]
        if not last.converged or (leap := rougher_mode(problem.w_prior, last.point.w)) is None:
            break
        found.append(descend(last.marginal, last.start._replace(w_log_sd=leap)))
    if not start and (supple := _supple_start(found)):
        found.append(descend(marginal_of(problem), supple))
    if not start and (lively := lively_start(problem, found[-1].start)):
        found.append(descend(found[-1].marginal, lively))
    return _ranked(found)


def _supple_start(found: list[Mode]) -> Start | None:
    """A start with a more supple mean than the search has found, if one looks promising."""
    marginal, point = found[-1].marginal, found[-1].point
    problem = marginal.problem
    if has_many_rows(problem) or not (problem.is_gaussian or (len(found) == 1 and len(problem) < _FEW_ROWS)):
        return None
    try:
        if problem.is_gaussian:
            return supple_start(marginal.passes, point.w)
        tamed = as_gaussian(problem, without_outliers(problem, point.w.mean, point.u))
        start = supple_start(Passes.fastest(tamed), point.w)
    except IllConditioned:  # the rows are all but exact, so there is no noise to hide a signal
        return None
    return start and under_law(problem, start)


def _ranked(found: list[Mode]) -> list[Mode]:
    distinct: list[Mode] = []
    for mode in [each for each in found if each.converged] or found[-1:]:
        if not any(_is_same(mode, other) for other in distinct):
            distinct.append(mode)
    return sorted(distinct, key=log_evidence, reverse=True) if len(distinct) > 1 else distinct


def _is_same(one: Mode, other: Mode) -> bool:
    """Whether two searches ended with the same mean and noise, by the standard errors of each."""
    in_w = one.point.w.mean - other.point.w.mean
    in_u = one.point.u - other.point.u
    return all(
        max(in_w @ (point.gram @ in_w), in_u @ (point.sums.expected @ in_u)) < _SAME_MODE
        for point in (one.point, other.point)
    )


def maximum_likelihood(problem: Problem, search: Search = FULL) -> Mode:
    """The joint mode of w and u, under type-II MAP's scales, so that only the treatment of w differs."""
    learns = problem.w_prior.scale_count or problem.u_prior.scale_count or not problem.is_gaussian
    start = type2(problem, Search(report=search.report)).start if learns else cold_start(problem)
    return descent.descend(marginal_of(problem, integrate=False), start, search, learn=False)


def _starts(problem: Problem) -> list[Start]:
    rows, width = len(problem), problem.shared_width
    is_slow = rows * width**2 > _SLOW_PASS and rows > _ROWS_A_COLUMN * width and not problem.is_bordered
    if is_slow:
        return [unpinned(problem, type2(problem.every(_FEWER_ROWS), _FOR_A_START).start)]
    if has_many_rows(problem):
        return [type2(problem.every(_WARM_START_STEP), Search(1e5)).start]
    if problem.is_gaussian and problem.mean_first:
        return [released(problem, type2(problem.with_still_noise(), _FOR_A_START).start)]
    if problem.is_gaussian:
        cold = cold_start(problem)
        return [crossed_start(problem, cold) if is_widely_crossed(problem) else cold]
    # Heavy tails from the outset would write off as outliers whatever the mean had not reached yet.
    gaussian = modes(as_gaussian(problem), _FOR_A_START)
    return [under_law(problem, each.start) for each in gaussian]
