"""The factor of M's curvature in u and θ: a `Factor`, or for a model with groups a `JointFactor`."""

from typing import Any

import numpy as np

from bayesnoise.inference.linalg.bordered import plus_diagonal
from bayesnoise.inference.linalg.factor import Factor, IllConditioned
from bayesnoise.inference.linalg.joint_factor import JointFactor, NoiseFactor

from .marginal import Marginal, Point


def newton_factor(marginal: Marginal, point: Point, log_sd: np.ndarray, budget: float) -> NoiseFactor | None:
    """Return the factor of ∇²M, or None where M is not convex."""
    precision = marginal.problem.u_prior.precision_matrix(log_sd)
    try:
        if marginal.problem.is_bordered:
            return _joint(marginal, point, point.sums.cross, point.sums.observed + precision)
        return Factor.of(marginal.curvature(point, budget) + precision)
    except IllConditioned:
        return None


def scoring_factor(marginal: Marginal, point: Point, log_sd: np.ndarray) -> NoiseFactor:
    """Return the factor of Fisher scoring, which always exists. It holds w, so is too sure of an exponent."""
    expected = point.sums.expected + marginal.problem.u_prior.precision_matrix(log_sd)
    expected = plus_diagonal(expected, 1e-10 * expected.diagonal())
    if marginal.problem.is_bordered:
        return _joint(marginal, point, 0 * point.sums.cross, expected)
    return Factor.of(expected)


def _joint(marginal: Marginal, point: Point, cross: Any, of_u: Any) -> JointFactor:
    of_w = point.gram + marginal.problem.w_prior.precision_matrix(point.w.log_sd)
    return JointFactor.of(of_w, cross, of_u, point.w.factor.half_log_det)
