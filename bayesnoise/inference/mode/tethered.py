"""One Laplace fit at given scales, with the noise's level and the law's parameters tethered near a point.

The posterior of those few entries x of u and θ is the furthest from Gaussian, and all else depends on them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesnoise.inference.linalg.joint_factor import NoiseFactor
from bayesnoise.inference.posterior.tether import Tether

from .curvature import newton_factor, scoring_factor
from .descent import Mode, extrapolated, limited, noise_quadratic
from .marginal import Marginal, Point

_SLACK = 0.5  # τ, in posterior sds. A fit then keeps a fifth of the variance of x, and 4% of its skew
_FATTENING = 0.05  # of the tails of c, since ρ and ν reach further than their curvature says
_SETTLED = 0.2  # twice the gain of a Newton step that is taken on trust
_MOST_STEPS, _MOST_HALVINGS = 12, 6
_BUDGET = 1e8  # multiplications that the exact Hessian may take


class TetheredFit(NamedTuple):
    mode: Mode
    factor: NoiseFactor  # of ∇²M there
    tether: Tether
    log_density: float  # of the scales' logs and of c's scores, up to a constant


class RhoBend(NamedTuple):
    """A map of offsets from the mode of x, which carries a Gaussian to the profile of its last entry."""

    straight: np.ndarray  # (points,): rising offsets of the last entry
    shifts: np.ndarray  # (entries, points): what each entry gains there
    stretch: np.ndarray  # (points,): the slope of the last entry's map

    def of(self, offset: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the bent offset, and the Jacobian."""
        shift = [np.interp(offset[-1], self.straight, each) for each in self.shifts]
        return offset + shift, float(np.interp(offset[-1], self.straight, self.stretch, left=1, right=1))


def tethered_places(mode: Mode) -> np.ndarray:
    """Return the places of the noise's intercept and of θ."""
    return np.r_[0, mode.marginal.problem.psi.width : len(mode.point.u)]


def columns_of_covariance(factor: NoiseFactor, places: np.ndarray, size: int) -> np.ndarray:
    """Return the posterior covariance of all of u and θ with a few of their entries."""
    picks = np.zeros((size, len(places)))
    picks[places, np.arange(len(places))] = 1
    return factor.solve(picks)


def fit_tethered(
    mode: Mode, log_sds: np.ndarray, scores: np.ndarray, bend: RhoBend | None = None
) -> TetheredFit:
    """Fit at these scales, starting from a mode. `scores` place c in its distribution given the scales."""
    marginal, problem = mode.marginal, mode.marginal.problem
    w_log_sd, u_log_sd = np.split(log_sds, [len(mode.point.w.log_sd)])
    start = replace(mode.point, w=replace(mode.point.w, log_sd=w_log_sd))
    foreseen = noise_quadratic(start).solve(problem.u_prior, u_log_sd).mean
    free = marginal.moved(start, limited(problem, start, foreseen - start.u))

    places = tethered_places(mode)
    factor, step, _ = _newton(marginal, free, u_log_sd, 0)
    covariance = columns_of_covariance(factor, places, len(step))[places]
    slack = _SLACK * np.sqrt(covariance.diagonal())
    root = np.linalg.cholesky(covariance + np.diag(slack**2))
    offset = root @ (scores + _FATTENING * scores**3)
    log_jacobian = np.log(root.diagonal() * (1 + 3 * _FATTENING * scores**2)).sum()
    if bend:
        offset, stretch = bend.of(offset)
        log_jacobian += np.log(stretch)
    centre = (free.u + limited(problem, free, step))[places] + offset
    fit = settle(marginal, free, u_log_sd, Tether(places, centre, slack))
    return fit._replace(log_density=fit.log_density + float(log_jacobian))


def settle(marginal: Marginal, free: Point, u_log_sd: np.ndarray, tether: Tether) -> TetheredFit:
    """Find the mode under a tether, by Newton's method from a point that has none."""
    problem, prior = marginal.problem, marginal.problem.u_prior

    def cost(point: Point) -> float:
        return point.value + prior.penalty(point.u, u_log_sd)[0]

    point = free.penalised(tether.penalty(free.u))
    factor, step, decrement = _newton(marginal, point, u_log_sd, 0)
    for count in range(_MOST_STEPS):
        if count and decrement < _SETTLED:
            break
        step = limited(problem, point, step)
        trials = (marginal.moved(point, step / 2**k) for k in range(_MOST_HALVINGS))
        trials = (each.penalised(tether.penalty(each.u)) for each in trials)
        if (better := next((each for each in trials if cost(each) <= cost(point) + _SETTLED), None)) is None:
            break
        point = better
        factor, step, decrement = _newton(marginal, point, u_log_sd, _BUDGET)
    if settled := decrement < _SETTLED:
        point = extrapolated(problem, point, u_log_sd, step, decrement)
    log_density = -cost(point) - prior.scale_penalty(u_log_sd) - factor.half_log_det
    return TetheredFit(
        Mode(marginal, point, u_log_sd, settled, count + 1), factor, tether, float(log_density)
    )


def _newton(
    marginal: Marginal, point: Point, u_log_sd: np.ndarray, budget: float
) -> tuple[NoiseFactor, np.ndarray, float]:
    """Return the factor of the curvature, the Newton step and its decrement."""
    factor = newton_factor(marginal, point, u_log_sd, budget) or scoring_factor(marginal, point, u_log_sd)
    whitened = factor.whiten(point.sums.gradient + marginal.problem.u_prior.penalty(point.u, u_log_sd)[1])
    return factor, -factor.colour(whitened), float(whitened @ whitened)
