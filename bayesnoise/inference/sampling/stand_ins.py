"""The Gaussians that stand in for each side's likelihood. They decide only how well the chains mix."""

import numpy as np

from bayesnoise.inference.linalg.bordered import Symmetric, plus_diagonal, with_tail, without_tail
from bayesnoise.inference.mode.chunks import Visit
from bayesnoise.inference.mode.descent import Mode
from bayesnoise.inference.mode.tethered import columns_of_covariance
from bayesnoise.inference.rows.shaped import ShapedRows

_BLUR = 0.25  # of the noise's squared scale: a row's weight is an average over residuals this far apart
_LEAST_WEIGHT = 1e-12


def working_weights(mode: Mode, at: Visit) -> np.ndarray:
    """Return each working row's precision over its own β, which under Gaussian noise is its count.

    Otherwise they are the weights of reweighted least squares, scaled to Fisher's information. A censored row
    has its curvature.
    """
    rows, shape, beta = at.likelihood, mode.law.shape, np.exp(at.eta)
    if mode.marginal.problem.is_gaussian:
        return rows.counts
    variance, exact = at.variance + _BLUR / beta, mode.marginal.problem.readings.is_exact
    e = np.sqrt(beta) * (rows.z - at.y + np.sqrt(variance) * [[1], [-1]])
    e[e == 0] = _LEAST_WEIGHT
    tilt = rows.rows.tilt if isinstance(rows, ShapedRows) else 0.0
    weight = np.mean(shape.tilted(tilt).slope(e) / e, axis=0)
    if exact.any():
        weight *= shape.information[0] / np.average(weight, weights=rows.counts * exact)
    weight = np.where(exact, rows.counts * weight, rows.on_mean(at.y, at.eta, variance).weight / beta)
    return np.maximum(weight, _LEAST_WEIGHT)


def noise_information(mode: Mode, *, given_w: bool) -> Symmetric:
    """Return a curvature of the likelihood of u and θ that is never negative.

    It is Fisher's information, with w known or integrated out. That knows nothing of how u and w trade off
    against a shape or an exponent. So unless the noise is Gaussian, θ gets the precision that it has in the
    Laplace fit, and u follows θ as it does there.
    """
    problem, point = mode.marginal.problem, mode.point
    expected, width = point.sums.expected, problem.psi.width
    if given_w:
        expected = mode.marginal.passes.sums(point.u, point.w.mean, None).expected
        expected = plus_diagonal(expected, problem.u_prior.linked_penalty(point.u)[2])
    if not problem.law.learnt or (problem.is_gaussian and given_w):
        return expected
    with_theta = columns_of_covariance(mode.u_factor(budget=0), np.arange(width, len(point.u)), len(point.u))
    precision = np.linalg.inv(with_theta[width:])
    slopes = with_theta[:width] @ precision
    of_u = without_tail(expected, len(precision))
    values, vectors = np.linalg.eigh(precision - np.diag(problem.u_prior.fixed_precision[width:]))
    pulls = np.column_stack([of_u @ each for each in slopes.T])
    return with_tail(of_u, -pulls, vectors * np.maximum(values, 0) @ vectors.T + slopes.T @ pulls)
