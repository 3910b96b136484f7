"""The Gaussian approximation at a mode, and how it compares with the exact posterior."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesnoise.inference.linalg.joint_factor import JointFactor, NoiseFactor
from bayesnoise.inference.posterior.averaged import Approximation, AveragedPosterior
from bayesnoise.inference.posterior.gaussian import GaussianPosterior, LawSpread
from bayesnoise.inference.posterior.grouped import GroupedPosterior
from bayesnoise.inference.problem import Problem
from bayesnoise.inference.rows.law import Law

from .descent import Mode
from .marginal import Marginal
from .optimise import marginal_of

_WIDEST_DRIFT = 1.0  # an sd of ln β, beyond which a correction of first order would overshoot


class WeightedDraws(NamedTuple):
    w: np.ndarray
    u: np.ndarray
    law: Law
    log_ratio: np.ndarray  # ln(exact / approximate) at each draw, up to a constant


def gaussian_at(
    mode: Mode, *, averages_w: bool, averages_u: bool, factor: NoiseFactor | None = None
) -> GaussianPosterior:
    """Return the Gaussian at a mode. `factor` is that of ∇²M, where it is known already.

    Where the noise has groups, u moves from its mode to an estimate of its mean.
    """
    point, joint, problem = mode.point, factor or mode.u_factor(), mode.marginal.problem
    k, kind = problem.psi.width, GaussianPosterior
    given_law: Any
    if isinstance(joint, JointFactor):
        kind = GroupedPosterior
        given_law = joint.given_tail()
        coupling = np.empty((0, 0))
        w_by_law, by_law = joint.by_tail()
    else:
        slopes = point.w.factor.solve(point.sums.cross)  # dm/du = A⁻¹G
        given_law, coupling, by_law = joint.leading(k), slopes[:, :k], joint.root[:, k:]
        w_by_law = slopes @ by_law
    noise_has_groups = any(each.effects for each in problem.u_prior.populations)
    drift = _drift(mode, given_law) if averages_w and noise_has_groups else np.zeros(k)
    return kind(
        point.w.mean,
        point.u[:k] + drift,
        point.w.factor,
        given_law,
        coupling,
        np.exp(point.w.log_sd),
        np.exp(mode.u_log_sd),
        averages_w,
        averages_u,
        mode.law,
        LawSpread(w_by_law, by_law[:k], by_law[k:]),
        drift,
    )


def _drift(mode: Mode, factor: NoiseFactor) -> np.ndarray:
    """The mean of u less its mode: the Newton step on the gradient that is averaged over each row's η.

    A level's few rows leave its ln β skewed, and the mode is too high by half its variance. That is the same
    way for every level, so more levels don't make it smaller. Each row's leverage is held as it is.
    """
    point, gradient = mode.point, np.zeros(mode.marginal.problem.psi.width)
    for at in mode.marginal.passes.dense_visits(point.u, point.w.mean, point.w.factor):
        share = at.scatter_share
        sd = share * np.minimum(np.sqrt(factor.row_variance(at.psi.matrix)), _WIDEST_DRIFT)
        down, up = (
            at.likelihood.on_noise(at.y, at.eta + d, at.variance * np.exp(-d)).slope for d in (-sd, sd)
        )
        gradient += at.psi.project(share * (down + up) / 2 - at.on_noise.slope)
    return -factor.solve(gradient)


def solved_draws(
    problem: Problem, posterior: Approximation, n: int, rng: np.random.Generator
) -> WeightedDraws:
    """Draw u and θ from the approximation, and w from its conditional at each.

    The draws go with `posterior.scales` from a generator in the same state.
    """
    draw = partial(_solved_draws, marginal_of(problem), rng)
    if isinstance(posterior, AveragedPosterior):
        w, extended, log_ratio = posterior.from_parts(n, rng, draw)
    else:
        w, extended, log_ratio = draw(posterior, n)
    return WeightedDraws(w, *problem.split(extended), log_ratio)


def _solved_draws(
    marginal: Marginal, rng: np.random.Generator, posterior: GaussianPosterior, n: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return w, u followed by θ, and the log ratios, which are 0 at the centre. The scales are held."""
    prior = marginal.problem.u_prior
    u_log_sd = np.log(posterior.u_sd)
    spread = posterior.law_spread
    centre = np.concatenate([posterior.u, posterior.law.theta])
    point = marginal.at(centre, posterior.w, np.log(posterior.w_sd))

    def solved(step: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, float]:
        w, cost = marginal.weighted_draw(point, step, z)
        cost += posterior.tether.penalty(centre + step)[0] if posterior.tether else 0
        return w, cost + prior.penalty(centre + step, u_log_sd)[0]

    z = rng.standard_normal((n, len(centre)))
    of_u, of_law = np.split(z, [len(posterior.u)], axis=1)
    steps = np.hstack([posterior.u_factor.colour(of_u.T).T + of_law @ spread.u.T, of_law @ spread.theta.T])
    w, costs = zip(*map(solved, steps, rng.standard_normal((n, len(posterior.w)))), strict=True)
    at_centre = solved(0 * centre, 0 * posterior.w)[1]
    return np.array(w), centre + steps, 0.5 * np.sum(z**2, axis=1) + at_centre - np.array(costs)
