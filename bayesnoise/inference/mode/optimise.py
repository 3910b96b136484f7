"""The mode of M(u) and of the learnt scales: type-II MAP, and the maximum-likelihood baseline."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesnoise._util.progress import Report
from bayesnoise.inference.linalg.factor import IllConditioned
from bayesnoise.inference.linalg.joint_factor import NoiseFactor
from bayesnoise.inference.problem import Problem
from bayesnoise.inference.rows.law import Law

from . import scg
from .crossed import crossed_start, is_widely_crossed
from .curvature import newton_factor, scoring_factor
from .marginal import Marginal, Point
from .passes import Passes
from .quadratic import Quadratic, rougher_mode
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

_MAX_ITERATIONS = 300
_INNER_STEPS = 6  # for each iteration allowed. Two are usual; a mean that interpolates its rows can take 100
_TOLERANCE = 1e-12  # on the mean square of the step in ln β
_SCALE_TOLERANCE = 1e-7  # on the gain that a step in the scales promises
_NEGLIGIBLE = 0.1  # twice the gain that is left: a third of a standard error, in all directions together
_LAST_STEP = 1e-3  # likewise: a step that may be taken on trust
_LONGEST_STEP = 2.0  # root mean square, in ln β
_FREE_STEPS = 10  # most searches end within so many, and their first swings die down unaided
_LEAST_SWING, _RECOVERY = 0.02, 1.1  # in ln sd; and how fast a scale that no longer swings regains its pace
_STEP_BUDGET, _FINAL_BUDGET = 1e6, 2e10  # multiplications that the exact Hessian may take
_WARM_START_FROM, _WARM_START_STEP = 40_000, 16
_SLOW_PASS, _ROWS_A_COLUMN, _FEWER_ROWS = 1e9, 8, 4  # a wide problem starts from a fit to a share of its rows
_FEW_ROWS = 1_000  # among more, outliers can't hide a supple mean from a Gaussian fit
_SAME_MODE = 1.0  # squared standard errors of the mean, in all directions together


class Search(NamedTuple):
    """How a mode is sought."""

    tolerance: float = 1.0  # multiplies the usual ones, for a fit that is only a start or a candidate
    enough: float = 0.0  # it also ends once it has fewer nats than this left to gain
    steps: int = _MAX_ITERATIONS
    optimizer: str = "newton"
    report: Report = lambda _: None


FULL = Search()
_FOR_A_START = Search(1e7, enough=0.2, steps=25)


@dataclass(frozen=True, eq=False)
class Mode:
    marginal: Marginal
    point: Point
    u_log_sd: np.ndarray
    converged: bool
    iterations: int

    @property
    def start(self) -> Start:
        return Start(self.point.u, self.point.w.mean, self.u_log_sd, self.point.w.log_sd)

    @property
    def law(self) -> Law:
        return self.marginal.problem.split(self.point.u)[1]

    @property
    def struggled(self) -> bool:
        """Whether it stopped short, after more work than its iterations should have taken."""
        return not self.converged and self.marginal.inner_steps > 2 * _INNER_STEPS * self.iterations

    @property
    def is_peaked(self) -> bool:
        """Whether M is convex here."""
        return self._final_factor is not None

    def u_factor(self, budget: float | None = None) -> NoiseFactor:
        """That of ∇²M: a `Factor`, or for a model with groups a `JointFactor`."""
        here = self.marginal, self.point, self.u_log_sd
        factor = self._final_factor if budget is None else newton_factor(*here, budget)
        return factor or scoring_factor(*here)

    @cached_property
    def _final_factor(self) -> NoiseFactor | None:
        return newton_factor(self.marginal, self.point, self.u_log_sd, _FINAL_BUDGET)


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

    def descend(marginal: Marginal, start: Start) -> Mode:
        return _descend(marginal, start, search, learn=True)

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
    if _is_large(problem) or not (problem.is_gaussian or (len(found) == 1 and len(problem) < _FEW_ROWS)):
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
    from .laplace import log_evidence  # which is built on this module

    distinct: list[Mode] = []
    for mode in [each for each in found if each.converged] or found[-1:]:
        if not any(_is_same(mode, other) for other in distinct):
            distinct.append(mode)
    return sorted(distinct, key=log_evidence, reverse=True) if len(distinct) > 1 else distinct


def _is_same(one: Mode, other: Mode) -> bool:
    """Whether two searches ended with the same mean and noise, by the standard errors of each."""
    in_w, in_u = one.point.w.mean - other.point.w.mean, one.point.u - other.point.u
    return all(
        max(in_w @ (point.gram @ in_w), in_u @ (point.sums.expected @ in_u)) < _SAME_MODE
        for point in (one.point, other.point)
    )


def maximum_likelihood(problem: Problem, search: Search = FULL) -> Mode:
    """The joint mode of w and u, under type-II MAP's scales, so that only the treatment of w differs."""
    learns = problem.w_prior.scale_count or problem.u_prior.scale_count or not problem.is_gaussian
    start = type2(problem, Search(report=search.report)).start if learns else cold_start(problem)
    return _descend(marginal_of(problem, integrate=False), start, search, learn=False)


def _is_large(problem: Problem) -> bool:
    """Thinning would break up groups, whose levels have few rows however many there are in all."""
    return len(problem) >= _WARM_START_FROM and not problem.is_bordered


def _starts(problem: Problem) -> list[Start]:
    rows, width = len(problem), problem.shared_width
    is_slow = rows * width**2 > _SLOW_PASS and rows > _ROWS_A_COLUMN * width and not problem.is_bordered
    if is_slow:
        return [unpinned(problem, type2(problem.every(_FEWER_ROWS), _FOR_A_START).start)]
    if _is_large(problem):
        return [type2(problem.every(_WARM_START_STEP), Search(1e5)).start]
    if problem.is_gaussian and problem.mean_first:
        return [released(problem, type2(problem.with_still_noise(), _FOR_A_START).start)]
    if problem.is_gaussian:
        cold = cold_start(problem)
        return [crossed_start(problem, cold) if is_widely_crossed(problem) else cold]
    # Heavy tails from the outset would write off as outliers whatever the mean had not reached yet.
    gaussian = modes(as_gaussian(problem), _FOR_A_START)
    return [under_law(problem, each.start) for each in gaussian]


def _descend(marginal: Marginal, start: Start, search: Search, *, learn: bool) -> Mode:
    """Alternate a step in the scales with a step in u, until neither moves."""
    problem, log_sd, tolerance = marginal.problem, start.u_log_sd, max(search.tolerance, marginal.looseness)
    enough, steps = max(search.enough, marginal.enough), search.steps
    prior, last_step, pace = problem.u_prior, np.zeros(len(log_sd)), np.ones(len(log_sd))
    last_move, before, is_large = np.zeros(len(start.u)), 0.0, _is_large(problem)
    point = marginal.at(start.u, start.w, start.w_log_sd, learn=learn)
    for iteration in range(1, steps + 1):
        unsettled = point.unsettled
        if learn and prior.scale_count:
            solution, promised = noise_quadratic(point).improve_scales(prior, log_sd, len(problem))
            step, unsettled = solution.log_sd - log_sd, unsettled + promised
            pace = _paced(pace, step, last_step) if iteration > _FREE_STEPS else pace
            stretch = _stretch(step, last_step)
            log_sd, last_step = log_sd + stretch * pace * step, step * (stretch == 1)
        factor = newton_factor(marginal, point, log_sd, _STEP_BUDGET)
        factor = factor or scoring_factor(marginal, point, log_sd)
        whitened = factor.whiten(point.sums.gradient + prior.penalty(point.u, log_sd)[1])
        decrement = float(whitened @ whitened)
        goal = tolerance * _TOLERANCE * problem.total / 2 if unsettled < tolerance * _SCALE_TOLERANCE else 0
        # Under strong skew the mean creeps along the steep side of the noise, for ever smaller gains.
        negligible = max(_NEGLIGIBLE * min(iteration / marginal.patience - 1, 1), 2 * enough)
        if decrement < goal or decrement + unsettled < negligible:
            return Mode(marginal, point, log_sd, True, iteration)
        if is_large and decrement < _LAST_STEP and decrement**2 < goal * before:  # it falls as fast again
            point = extrapolated(problem, point, log_sd, -factor.colour(whitened), decrement)
            return Mode(marginal, point, log_sd, True, iteration)
        better: Point | None
        if search.optimizer == "scg":
            better = _by_scg(marginal, point, log_sd, learn)
        else:
            move = -factor.colour(whitened)
            damping = _damping(move, last_move)
            better = _by_line_search(marginal, point, log_sd, damping * move, decrement, learn)
            last_move = move * (damping == 1)
        if better is None or marginal.inner_steps > _INNER_STEPS * steps:
            break
        point, before = better, decrement
        search.report(1)
    # Where the noise has collapsed, rounding error can end the search a negligible way from the mode.
    return Mode(
        marginal,
        point,
        log_sd,
        decrement + unsettled < (1e-3 if problem.is_gaussian else _NEGLIGIBLE),
        iteration,
    )


def extrapolated(
    problem: Problem, point: Point, log_sd: np.ndarray, step: np.ndarray, decrement: float
) -> Point:
    """The end of a Newton step so short that a pass over the rows would only confirm it."""
    u, prior = point.u + step, problem.u_prior
    (penalty, pull), before = prior.penalty(u, log_sd), prior.penalty(point.u, log_sd)[0]
    w = replace(point.w, mean=point.w.mean + point.w.factor.solve(point.sums.cross @ step))
    value = point.value + before - penalty - decrement / 2
    return replace(point, u=u, w=w, value=value, sums=point.sums._replace(gradient=-pull))


def _paced(pace: np.ndarray, step: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return the share of its step that each scale takes. It halves for one that swings back and forth."""
    swings = (step * last < 0) & (np.abs(step) > np.maximum(0.5 * np.abs(last), _LEAST_SWING))
    return np.where(swings, pace / 2, np.minimum(pace * _RECOVERY, 1))


def _stretch(step: np.ndarray, last: np.ndarray) -> float:
    """Where the scales creep along a line in shrinking steps, sum the series (Aitken's extrapolation)."""
    along, lengths = step @ last, (step @ step) * (last @ last)
    if along**2 <= 0.9 * lengths or step @ step > 0.01 or abs(ratio := along / (last @ last)) > 0.9:
        return 1.0
    return float(1 / (1 - ratio))


def _damping(step: np.ndarray, last: np.ndarray) -> float:
    """Where u swings back along its last step, go only as far as the middle of the swing."""
    along, lengths = step @ last, (step @ step) * (last @ last)
    return float(1 / (1 - along / (last @ last))) if along < -0.8 * np.sqrt(lengths) else 1.0


def noise_quadratic(point: Point) -> Quadratic:
    """The likelihood of u near this point, with the expected curvature, which is never negative."""
    return Quadratic(point.u, point.sums.expected, -point.sums.gradient, least_pivot=0)


def _by_line_search(
    marginal: Marginal, point: Point, log_sd: np.ndarray, step: np.ndarray, decrement: float, learn: bool
) -> Point | None:
    problem = marginal.problem
    value = point.value + problem.u_prior.penalty(point.u, log_sd)[0]
    step = limited(problem, point, step)
    rounding = 1e-12 * (problem.total + abs(value)) + (1e-6 if decrement < 1e-5 else 0)
    for _ in range(25 if problem.is_gaussian else 10):
        trial = marginal.moved(point, step, learn=learn)
        if trial.value + problem.u_prior.penalty(trial.u, log_sd)[0] <= value + rounding:
            return trial
        step = step / 2
    return None


def limited(problem: Problem, point: Point, step: np.ndarray) -> np.ndarray:
    """Return the step in u and θ, shortened if it goes further than a quadratic can be trusted."""
    return step / max(1, _length(problem, point, step) / _LONGEST_STEP)


def _length(problem: Problem, point: Point, step: np.ndarray) -> float:
    """The root mean square of a step in ln β, or twice its longest in θ."""
    k = problem.psi.width
    in_u, in_theta = step[:k], step[k:]
    pull = (point.sums.expected @ np.pad(in_u, (0, len(in_theta))))[:k]
    squares = in_u[0] ** 2 if k == 1 else 2 * in_u @ pull / problem.total
    return float(np.abs(2 * in_theta).max(initial=np.sqrt(max(squares, 0))))


def _by_scg(marginal: Marginal, point: Point, log_sd: np.ndarray, learn: bool) -> Point:
    prior = marginal.problem.u_prior
    unit = (
        point.sums.expected + prior.precision_matrix(log_sd)
    ).diagonal() ** -0.5  # evens out the columns' units

    def function(x: np.ndarray) -> tuple[float, np.ndarray]:
        trial = marginal.moved(point, unit * x)
        penalty, pull = prior.penalty(trial.u, log_sd)
        return trial.value + penalty, unit * (trial.sums.gradient + pull)

    x = scg.minimise(function, np.zeros(len(unit)), tolerance=1e-8, steps=4 * len(unit))
    return marginal.moved(point, unit * x, learn=learn)
