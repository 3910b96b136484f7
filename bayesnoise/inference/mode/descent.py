"""One descent to the nearest mode of M(u) and of the learnt scales, by Newton steps."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesnoise._util.progress import Report
from bayesnoise.inference.linalg.joint_factor import NoiseFactor
from bayesnoise.inference.problem import Problem
from bayesnoise.inference.rows.law import Law

from . import scg
from .curvature import newton_factor, scoring_factor
from .marginal import Marginal, Point
from .quadratic import Quadratic
from .starts import Start

_MAX_ITERATIONS = 300
_INNER_STEPS = 6  # for each iteration allowed. Two are usual; a mean that interpolates its rows can take 100
_TOLERANCE = 1e-12  # on the mean square of the step in ln β
_SCALE_TOLERANCE = 1e-7  # on the gain that a step in the scales promises
_NEGLIGIBLE = 0.1  # twice the gain that is left: a third of a standard error, in all directions together
_LAST_STEP = 1e-3  # likewise: a step that may be taken on trust
_LONGEST_STEP = 2.0  # root mean square, in ln β
_RETRIES = 3  # of a line search that found no better point
_FREE_STEPS = 10  # most searches end within so many, and their first swings die down unaided
_LEAST_SWING, _RECOVERY = 0.02, 1.1  # in ln sd; and how fast a scale that no longer swings regains its pace
_IN_LINE, _REVERSED = 0.9, -0.8  # two steps' squared cosine on one line, and their cosine in a swing
_CREEPING, _SHRINKING = 0.01, 0.9  # a creeping step's squared length, and its ratio to the last, at most
_STEP_BUDGET, _FINAL_BUDGET = 1e6, 2e10  # multiplications that the exact Hessian may take
_MANY_ROWS = 40_000


class Search(NamedTuple):
    """How a mode is sought."""

    tolerance: float = 1.0  # multiplies the usual ones, for a fit that is only a start or a candidate
    enough: float = 0.0  # it also ends once it has fewer nats than this left to gain
    steps: int = _MAX_ITERATIONS
    optimizer: str = "newton"
    report: Report = lambda _: None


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
        """Return the factor of ∇²M: a `Factor`, or for a model with groups a `JointFactor`."""
        here = self.marginal, self.point, self.u_log_sd
        factor = self._final_factor if budget is None else newton_factor(*here, budget)
        return factor or scoring_factor(*here)

    @cached_property
    def _final_factor(self) -> NoiseFactor | None:
        return newton_factor(self.marginal, self.point, self.u_log_sd, _FINAL_BUDGET)


def has_many_rows(problem: Problem) -> bool:
    """Whether the problem has so many rows that its search takes shortcuts, such as a thinned start.

    One with groups never counts: thinning would break up its levels, which have few rows however many there
    are in all.
    """
    return len(problem) >= _MANY_ROWS and not problem.is_bordered


def descend(marginal: Marginal, start: Start, search: Search, *, learn: bool) -> Mode:
    """Alternate a step in the scales with a step in u, until neither moves."""
    problem = marginal.problem
    log_sd = start.u_log_sd
    tolerance = max(search.tolerance, marginal.looseness)
    steps, retries = search.steps, 0
    prior = problem.u_prior
    last_step = np.zeros(len(log_sd))
    pace = np.ones(len(log_sd))
    last_move = np.zeros(len(start.u))
    before = 0.0
    is_large = has_many_rows(problem)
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
        if not factor and marginal.is_hurried and marginal.enough and unsettled < 1:
            marginal.is_hurried = False  # a w that is only roughly settled can make M look concave
            point = marginal.moved(point, np.zeros(len(point.u)))
            factor = newton_factor(marginal, point, log_sd, _STEP_BUDGET)
        # A scoring step promises too little, so only a Newton step may cut a slow search short.
        enough = max(search.enough, marginal.enough * bool(factor))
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
        if better is None and point.unsettled > _LAST_STEP and (retries := retries + 1) <= _RETRIES:
            better = marginal.moved(point, np.zeros(len(point.u)), learn=learn)  # w had not settled
        if better is None or marginal.inner_steps > _INNER_STEPS * steps:
            break
        point, before = better, decrement
        search.report(1)
    # Where the noise has collapsed, rounding error can end the search a negligible way from the mode.
    return Mode(marginal, point, log_sd, decrement + unsettled < marginal.near_enough, iteration)


def extrapolated(
    problem: Problem, point: Point, log_sd: np.ndarray, step: np.ndarray, decrement: float
) -> Point:
    """Return the end of a Newton step so short that a pass over the rows would only confirm it."""
    u, prior = point.u + step, problem.u_prior
    penalty, pull = prior.penalty(u, log_sd)
    before = prior.penalty(point.u, log_sd)[0]
    w = replace(point.w, mean=point.w.mean + point.w.factor.solve(point.sums.cross @ step))
    value = point.value + before - penalty - decrement / 2
    return replace(point, u=u, w=w, value=value, sums=point.sums._replace(gradient=-pull))


def _paced(pace: np.ndarray, step: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return the share of its step that each scale takes. It halves for one that swings back and forth."""
    swings = (step * last < 0) & (np.abs(step) > np.maximum(0.5 * np.abs(last), _LEAST_SWING))
    return np.where(swings, pace / 2, np.minimum(pace * _RECOVERY, 1))


def _stretch(step: np.ndarray, last: np.ndarray) -> float:
    """Return the factor by which to lengthen a step in the scales, which is usually 1.

    Where they creep along a line in shrinking steps, it sums the series (Aitken's extrapolation).
    """
    along = step @ last
    if along**2 <= _IN_LINE * (step @ step) * (last @ last) or step @ step > _CREEPING:
        return 1.0
    ratio = along / (last @ last)
    return 1.0 if abs(ratio) > _SHRINKING else float(1 / (1 - ratio))


def _damping(step: np.ndarray, last: np.ndarray) -> float:
    """Return the share of a step in u to take: all, or if u swings back, up to the middle of the swing."""
    along = step @ last
    swings_back = along < _REVERSED * np.sqrt((step @ step) * (last @ last))
    return float(1 / (1 - along / (last @ last))) if swings_back else 1.0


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
    for _ in range(marginal.halvings):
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
    # This evens out the columns' units.
    unit = (point.sums.expected + prior.precision_matrix(log_sd)).diagonal() ** -0.5

    def function(x: np.ndarray) -> tuple[float, np.ndarray]:
        trial = marginal.moved(point, unit * x)
        penalty, pull = prior.penalty(trial.u, log_sd)
        return trial.value + penalty, unit * (trial.sums.gradient + pull)

    x = scg.minimise(function, np.zeros(len(unit)), tolerance=1e-8, steps=4 * len(unit))
    return marginal.moved(point, unit * x, learn=learn)
