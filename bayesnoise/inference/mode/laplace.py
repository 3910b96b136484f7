"""The Gaussian approximation at a mode, and how it compares with the exact posterior."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesnoise.inference.gaussian_posterior import GaussianPosterior, LawSpread
from bayesnoise.inference.grouped_posterior import GroupedPosterior
from bayesnoise.inference.joint_factor import JointFactor
from bayesnoise.inference.law import Law
from bayesnoise.inference.problem import Problem

from .optimise import Mode, marginal_of, noise_quadratic
from .passes import log_precision
from .quadratic import scale_derivatives

_EVIDENCE_BUDGET = 1e8  # multiplications that the exact Hessian may take
_LEAST_CURVATURE = 0.25  # in a ln sd
_WIDEST_DRIFT = 1.0  # an sd of ln β, beyond which a correction of first order would overshoot


class WeightedDraws(NamedTuple):
    w: np.ndarray
    u: np.ndarray
    law: Law
    log_ratio: np.ndarray  # ln(exact / approximate) at each draw, up to a constant


def gaussian_at(mode: Mode, *, averages_w: bool, averages_u: bool) -> GaussianPosterior:
    point, joint, k = mode.point, mode.u_factor(), mode.marginal.problem.psi.width
    if isinstance(joint, JointFactor):
        return _grouped_at(mode, joint, averages_w, averages_u)
    coupling = point.w.factor.solve(point.sums.cross)  # dm/du = A⁻¹G
    by_law = joint.root[:, k:]
    return GaussianPosterior(
        point.w.mean,
        point.u[:k],
        point.w.factor,
        joint.leading(k),
        coupling[:, :k],
        np.exp(point.w.log_sd),
        np.exp(mode.u_log_sd),
        averages_w,
        averages_u,
        mode.law,
        LawSpread(coupling @ by_law, by_law[:k], by_law[k:]),
    )


def _grouped_at(mode: Mode, joint: JointFactor, averages_w: bool, averages_u: bool) -> GroupedPosterior:
    point, k, given_law = mode.point, mode.marginal.problem.psi.width, joint.given_tail()
    of_w, of_u = joint.by_tail()
    noise_has_groups = any(each.effects for each in getattr(mode.marginal.problem.u_prior, "populations", ()))
    drift = _drift(mode, given_law) if averages_w and noise_has_groups else np.zeros(k)
    return GroupedPosterior(
        point.w.mean,
        point.u[:k] + drift,
        point.w.factor,
        given_law,
        np.empty((0, 0)),
        np.exp(point.w.log_sd),
        np.exp(mode.u_log_sd),
        averages_w,
        averages_u,
        mode.law,
        LawSpread(of_w, of_u[:k], of_u[k:]),
        drift,
    )


def _drift(mode: Mode, factor: JointFactor) -> np.ndarray:
    """The mean of u less its mode: the Newton step on the gradient that is averaged over each row's η.

    A level's few rows leave its ln β skewed, and the mode is too high by half its variance. That is the same
    way for every level, so more levels don't make it smaller. Each row's leverage is held as it is.
    """
    problem, w, passes = mode.marginal.problem, mode.point.w, mode.marginal.passes
    (u, law), gradient = problem.split(mode.point.u), np.zeros(problem.psi.width)
    for rows in problem.slices():
        phi, psi = problem.phi.rows(rows), problem.psi.rows(rows)
        likelihood = problem.observations(rows).under(replace(law, held=True))
        y, eta, v = phi @ w.mean, log_precision(psi @ u), w.factor.row_variance(phi)
        sd = np.minimum(np.sqrt(factor.row_variance(psi)), _WIDEST_DRIFT)
        down, centre, up = (likelihood.on_noise(y, eta + d, v * np.exp(-d)).slope for d in (-sd, 0 * sd, sd))
        gradient += passes.psi.outward(passes.psi.read(rows).project((down + up) / 2 - centre))
    return -factor.solve(gradient)


def log_evidence(mode: Mode) -> float:
    """ln p(t) in the units of the target, by Laplace's method over u, θ and the scales."""
    problem, point = mode.marginal.problem, mode.point
    u_prior, log_2pi = problem.u_prior, np.log(2 * np.pi)
    value = -point.value - u_prior.penalty(point.u, mode.u_log_sd)[0] - u_prior.scale_penalty(mode.u_log_sd)
    value -= mode.u_factor(_EVIDENCE_BUDGET).half_log_det + mode.marginal.constant
    for prior, solution in (
        (problem.w_prior, point.w),
        (u_prior, noise_quadratic(point).solve(u_prior, mode.u_log_sd)),
    ):
        curvatures = np.maximum(np.linalg.eigvalsh(scale_derivatives(prior, solution)[1]), _LEAST_CURVATURE)
        value += 0.5 * (log_2pi - np.log(curvatures)).sum() + prior.log_normaliser
    return float(value)


def solved_draws(
    problem: Problem, posterior: GaussianPosterior, n: int, rng: np.random.Generator
) -> WeightedDraws:
    """Draw u and θ from the Gaussian, and w from its conditional at each. The scales stay as learnt."""
    marginal, u_log_sd, spread = marginal_of(problem), np.log(posterior.u_sd), posterior.law_spread
    centre = np.concatenate([posterior.u, posterior.law.theta])
    point = marginal.at(centre, posterior.w, np.log(posterior.w_sd))
    z = rng.standard_normal((n, len(centre)))
    of_u, of_law = np.split(z, [len(posterior.u)], axis=1)
    steps = np.hstack([posterior.u_factor.colour(of_u.T).T + of_law @ spread.u.T, of_law @ spread.theta.T])
    w, log_ratio = rng.standard_normal((n, len(posterior.w))), 0.5 * np.sum(z**2, axis=1)
    for i, step in enumerate(steps):
        w[i], cost = marginal.weighted_draw(point, step, w[i])
        log_ratio[i] -= cost + problem.u_prior.penalty(centre + step, u_log_sd)[0]
    return WeightedDraws(w, *problem.split(centre + steps), log_ratio)
