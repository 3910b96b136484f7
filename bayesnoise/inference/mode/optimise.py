"""The mode of M(u) and of the learnt scales: type-II MAP, and the maximum-likelihood baseline."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesnoise.inference.problem import Problem

from . import scg
from .marginal import Marginal, Point
from .quadratic import IllConditioned, Quadratic, inverse_factor, rougher_mode

_MAX_ITERATIONS = 300
_TOLERANCE = 1e-12  # on the mean square of the step in ln β
_SCALE_TOLERANCE = 1e-7  # on the gain that a step in the scales promises
_LONGEST_STEP = 2.0  # root mean square, in ln β
_STEP_BUDGET, _FINAL_BUDGET = 1e6, 2e10  # multiplications that the exact Hessian may take
_WARM_START_FROM, _WARM_START_STEP = 40_000, 16


Report = Callable[[int], object]  # hears of each finished iteration


def _ignore(_: int) -> None:
    pass


class Start(NamedTuple):
    u: np.ndarray
    w: np.ndarray
    u_log_sd: np.ndarray
    w_log_sd: np.ndarray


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

    def u_factor(self, budget: float = _FINAL_BUDGET) -> np.ndarray:
        """U with UUᵀ = (∇²M)⁻¹."""
        return _newton_factor(self.marginal, self.point, self.u_log_sd, budget)


def type2(
    problem: Problem, optimizer: str = "newton", *, tolerance: float = 1.0, report: Report = _ignore
) -> Mode:
    """`tolerance` multiplies the usual ones, for a fit that is only a start or a candidate."""
    if len(problem) >= _WARM_START_FROM:
        start = type2(problem.every(_WARM_START_STEP), tolerance=1e5).start
    else:
        start = _cold_start(problem)
    mode = _descend(Marginal(problem), start, optimizer, tolerance, report, learn=True)
    for _ in range(problem.w_prior.groups):
        if not mode.converged or (leap := rougher_mode(problem.w_prior, mode.point.w)) is None:
            break
        start = mode.start._replace(w_log_sd=leap)
        mode = _descend(mode.marginal, start, optimizer, tolerance, report, learn=True)
    return mode


def maximum_likelihood(problem: Problem, optimizer: str = "newton", *, report: Report = _ignore) -> Mode:
    """The joint mode of w and u, under type-II MAP's scales, so that only the treatment of w differs."""
    learnt = type2(problem, report=report) if problem.w_prior.groups or problem.u_prior.groups else None
    start = learnt.start if learnt else _cold_start(problem)
    return _descend(Marginal(problem, integrate=False), start, optimizer, 1.0, report, learn=False)


def _cold_start(problem: Problem) -> Start:
    w_prior, u_prior = problem.w_prior, problem.u_prior
    u, w = u_prior.mean.copy(), w_prior.mean.copy()
    if u_prior.root is None:  # otherwise the prior is an earlier posterior, and already near
        centre = np.average(problem.t, weights=problem.counts)
        u[0] = -np.log(np.average((problem.t - centre) ** 2, weights=problem.counts) or 1.0)
    return Start(u, w, u_prior.starting_log_sd(0.5), w_prior.starting_log_sd(0.5 * np.exp(-u[0] / 2)))


def _descend(
    marginal: Marginal, start: Start, optimizer: str, tolerance: float, report: Report, *, learn: bool
) -> Mode:
    """Alternate a step in the scales with a step in u, until neither moves."""
    problem, log_sd = marginal.problem, start.u_log_sd
    prior, last_step = problem.u_prior, np.zeros(len(log_sd))
    point = marginal.at(start.u, start.w, start.w_log_sd, learn=learn)
    for iteration in range(1, _MAX_ITERATIONS + 1):
        unsettled = point.unsettled
        if learn and prior.groups:
            solution, promised = noise_quadratic(point).improve_scales(prior, log_sd)
            step, unsettled = solution.log_sd - log_sd, unsettled + promised
            stretch = _stretch(step, last_step)
            log_sd, last_step = log_sd + stretch * step, step * (stretch == 1)
        factor = _newton_factor(marginal, point, log_sd, _STEP_BUDGET)
        whitened = (point.sums.gradient + prior.penalty(point.u, log_sd)[1]) @ factor
        decrement = float(whitened @ whitened)
        if (
            2 * decrement < tolerance * _TOLERANCE * problem.total
            and unsettled < tolerance * _SCALE_TOLERANCE
        ):
            return Mode(marginal, point, log_sd, True, iteration)
        better: Point | None
        if optimizer == "scg":
            better = _by_scg(marginal, point, log_sd, learn)
        else:
            better = _by_line_search(marginal, point, log_sd, -factor @ whitened, decrement, learn)
        if better is None:
            break
        point = better
        report(1)
    # Where the noise has collapsed, rounding error can end the search a negligible way from the mode.
    return Mode(marginal, point, log_sd, decrement + unsettled < 1e-3, iteration)


def _stretch(step: np.ndarray, last: np.ndarray) -> float:
    """Where the scales creep along a line in shrinking steps, sum the series (Aitken's extrapolation)."""
    along, lengths = step @ last, (step @ step) * (last @ last)
    if along**2 <= 0.9 * lengths or step @ step > 0.01 or abs(ratio := along / (last @ last)) > 0.9:
        return 1.0
    return float(1 / (1 - ratio))


def noise_quadratic(point: Point) -> Quadratic:
    """The likelihood of u near this point, with the expected curvature, which is never negative."""
    return Quadratic(point.u, point.sums.expected, -point.sums.gradient, least_pivot=0)


def _newton_factor(marginal: Marginal, point: Point, log_sd: np.ndarray, budget: float) -> np.ndarray:
    precision = marginal.problem.u_prior.precision_matrix(log_sd)
    try:
        return inverse_factor(marginal.curvature(point, budget) + precision)
    except IllConditioned:  # M is not convex here: take a step of Fisher scoring
        expected = point.sums.expected + precision
        return inverse_factor(expected + 1e-10 * np.diag(expected.diagonal()))


def _by_line_search(
    marginal: Marginal, point: Point, log_sd: np.ndarray, step: np.ndarray, decrement: float, learn: bool
) -> Point | None:
    problem = marginal.problem
    value = point.value + problem.u_prior.penalty(point.u, log_sd)[0]
    length = np.sqrt(max(2 * step @ point.sums.expected @ step, 0) / problem.total)
    if problem.u_prior.sigma:  # u is one number, and `expected` holds its prior's curvature too
        length = abs(step[0])
    step = step / max(1, length / _LONGEST_STEP)
    rounding = 1e-12 * (problem.total + abs(value)) + (1e-6 if decrement < 1e-5 else 0)
    for _ in range(25):
        trial = marginal.at(point.u + step, point.w.mean, point.w.log_sd, learn=learn)
        if trial.value + problem.u_prior.penalty(trial.u, log_sd)[0] <= value + rounding:
            return trial
        step = step / 2
    return None


def _by_scg(marginal: Marginal, point: Point, log_sd: np.ndarray, learn: bool) -> Point:
    prior, w = marginal.problem.u_prior, point.w
    unit = (
        point.sums.expected + prior.precision_matrix(log_sd)
    ).diagonal() ** -0.5  # evens out the columns' units

    def function(x: np.ndarray) -> tuple[float, np.ndarray]:
        trial = marginal.at(point.u + unit * x, w.mean, w.log_sd)
        penalty, pull = prior.penalty(trial.u, log_sd)
        return trial.value + penalty, unit * (trial.sums.gradient + pull)

    x = scg.minimise(function, np.zeros(len(unit)), tolerance=1e-8, steps=4 * len(unit))
    return marginal.at(point.u + unit * x, w.mean, w.log_sd, learn=learn)
