"""Gaussians that stand in for a likelihood that is not Gaussian. They decide only how well chains mix."""

from typing import NamedTuple

import numpy as np

from bayesnoise.inference.likelihood import Observations, ShapedRows
from bayesnoise.inference.mode.optimise import Mode

from .frame import Frame, noise_reference
from .row_costs import Differenced

Array = np.ndarray
_BLUR = 0.25  # of the noise's squared scale: a row's weight is an average over residuals this far apart
_LEAST_WEIGHT = 1e-12
_LEAST_SHARE = 0.7  # of Fisher's information on u


class Working(NamedTuple):
    """Gaussian rows for v_w, given v_u, with precisions weight × β and targets residual + z − `z`.

    Their moment gains `coupling` @ v_u, so that their mean follows u and θ as that of the Laplace fit does.
    """

    weight: Array
    residual: Array
    z: Array  # the mapped targets at the mode
    coupling: Array
    held_weight: Array  # weight × β at the mode, and the gram and the coupling for rows that keep it
    held_gram: Array
    held_coupling: Array

    @classmethod
    def of(cls, mode: Mode, phi: Array, observed: Observations, mean: Frame, noise: Frame) -> "Working":
        problem, point, law = mode.marginal.problem, mode.point, mode.law
        rows, y, eta = ShapedRows(observed, law), mean.at_centre, noise.at_centre
        variance = point.w.factor.row_variance(phi)
        weight, pull = _weights(rows, y, eta, variance), rows.on_mean(y, eta, variance).pull
        held = weight * np.exp(eta)
        gram = mean.rows * held @ mean.rows.T
        precision = mean.prior_rows * problem.w_prior.precision(point.w.log_sd) @ mean.prior_rows.T
        follows = np.linalg.solve(mean.basis, point.w.factor.solve(point.sums.cross) @ noise.basis)
        z, z_slopes = Differenced(observed, law).mapped(point.u[problem.psi.width :])
        coupling = (gram + precision) @ follows - mean.rows * held @ z_slopes.T @ noise.basis[
            problem.psi.width :
        ]
        return cls(weight, pull / held, z, coupling - mean.rows * pull @ noise.rows.T, held, gram, coupling)


def _weights(rows: ShapedRows, y: Array, eta: Array, variance: Array) -> Array:
    """Those of reweighted least squares, scaled to Fisher's information. A censored row has its curvature."""
    shape, beta, censored = rows.law.shape, np.exp(eta), rows.rows.censored
    variance = variance + _BLUR / beta
    residual = rows.law.target_map.forward(rows.rows.values)[0] - y
    e = np.sqrt(beta) * (residual + np.sqrt(variance) * [[1], [-1]])
    e[e == 0] = _LEAST_WEIGHT
    weight, (nodes, shares) = np.mean(shape.slope(e) / e, axis=0), shape.quadrature()
    exact = np.full(len(y), True) if censored is None else censored == 0
    if exact.any():
        weight *= shares @ shape.slope(nodes) ** 2 / np.average(weight, weights=rows.counts * exact)
    weight = np.where(exact, rows.counts * weight, rows.on_mean(y, eta, variance).weight / beta)
    return np.maximum(weight, _LEAST_WEIGHT)


def shaped_noise_reference(mode: Mode, basis: Array) -> tuple[Array, Array]:
    """As `noise_reference`, for u and θ with w following them.

    Only the observed curvature knows how they trade off. Few rows leave it erratic, so it is topped up.
    """
    point, k, root = mode.point, mode.marginal.problem.psi.width, mode.u_factor(budget=0).root
    gram = _positive_part(root.T @ mode.marginal.curvature(point, budget=0) @ root)
    fisher = root[:k, :k].T @ point.sums.expected[:k, :k] @ root[:k, :k]
    gram[:k, :k] += _positive_part(_LEAST_SHARE * fisher - gram[:k, :k])
    change = np.linalg.solve(root, basis)
    return change.T @ gram @ change, noise_reference(mode, point.sums.expected, basis)[1]


def _positive_part(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 0) @ vectors.T
