"""The Gaussian approximation at a mode, and how it compares with the exact posterior."""

from typing import NamedTuple

import numpy as np

from bayesnoise.inference.posterior import GaussianPosterior
from bayesnoise.inference.problem import Problem

from .marginal import Marginal
from .optimise import Mode, noise_quadratic
from .quadratic import scale_derivatives


class WeightedDraws(NamedTuple):
    w: np.ndarray
    u: np.ndarray
    log_ratio: np.ndarray  # ln(exact / approximate) at each u, up to a constant


def gaussian_at(mode: Mode, *, averages_w: bool, averages_u: bool) -> GaussianPosterior:
    point, factor = mode.point, mode.point.w.factor
    coupling = factor @ (factor.T @ point.sums.cross)  # dm/du = A⁻¹G
    scales = np.exp(point.w.log_sd), np.exp(mode.u_log_sd)
    return GaussianPosterior(
        point.w.mean, point.u, factor, mode.u_factor(), coupling, *scales, averages_w, averages_u
    )


def log_evidence(mode: Mode) -> float:
    """ln p(t) in the engines' units, by Laplace's method over u and the scales."""
    problem, point = mode.marginal.problem, mode.point
    u_prior, log_2pi = problem.u_prior, np.log(2 * np.pi)
    value = -point.value - u_prior.penalty(point.u, mode.u_log_sd)[0] - u_prior.scale_penalty(mode.u_log_sd)
    value += np.log(mode.u_factor(budget=1e8).diagonal()).sum() - 0.5 * problem.total * log_2pi
    for prior, solution in (
        (problem.w_prior, point.w),
        (u_prior, noise_quadratic(point).solve(u_prior, mode.u_log_sd)),
    ):
        curvatures = np.maximum(np.linalg.eigvalsh(scale_derivatives(prior, solution)[1]), 0.25)
        value += 0.5 * (log_2pi - np.log(curvatures)).sum() + prior.log_normaliser
    return float(value)


def solved_draws(
    problem: Problem, posterior: GaussianPosterior, n: int, rng: np.random.Generator
) -> WeightedDraws:
    """Draw u from the Gaussian, and w from its exact conditional at each u. The scales stay as learnt."""
    marginal, w_log_sd, u_log_sd = Marginal(problem), np.log(posterior.w_sd), np.log(posterior.u_sd)
    z = rng.standard_normal((n, len(posterior.u)))
    u, w = posterior.u + z @ posterior.u_factor.T, rng.standard_normal((n, len(posterior.w)))
    log_ratio = 0.5 * np.sum(z**2, axis=1)
    for i in range(n):
        point = marginal.at(u[i], posterior.w, w_log_sd)
        w[i] = point.w.mean + point.w.factor @ w[i]
        log_ratio[i] -= point.value + problem.u_prior.penalty(u[i], u_log_sd)[0]
    return WeightedDraws(w, u, log_ratio)
