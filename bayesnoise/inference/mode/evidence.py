"""The evidence at a mode, by which modes and models are ranked."""

import numpy as np

from .descent import Mode, noise_quadratic
from .quadratic import LEAST_CURVATURE, scale_derivatives

_BUDGET = 1e8  # multiplications that the exact Hessian may take


def log_evidence(mode: Mode) -> float:
    """Return ln p(t) in the units of the target, by Laplace's method over u, θ and the scales."""
    problem, point = mode.marginal.problem, mode.point
    u_prior, log_2pi = problem.u_prior, np.log(2 * np.pi)
    value = -point.value - u_prior.penalty(point.u, mode.u_log_sd)[0] - u_prior.scale_penalty(mode.u_log_sd)
    value -= mode.u_factor(_BUDGET).half_log_det + mode.marginal.constant
    for prior, solution in (
        (problem.w_prior, point.w),
        (u_prior, noise_quadratic(point).solve(u_prior, mode.u_log_sd)),
    ):
        curvatures = np.maximum(np.linalg.eigvalsh(scale_derivatives(prior, solution)[1]), LEAST_CURVATURE)
        value += 0.5 * (log_2pi - np.log(curvatures)).sum() + prior.log_normaliser
    return float(value)
