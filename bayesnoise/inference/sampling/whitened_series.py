"""`whitened_kernels.evaluate` for a series: the same halves, around the cost of its rows.

w is placed by the gram of the mode, and by a moment that follows u and θ as that of the Laplace fit does.
"""

import numpy as np

from bayesnoise.inference.likelihood import wall
from bayesnoise.inference.mode.optimise import Mode
from bayesnoise.inference.mode.passes import log_precision

from . import whitened_kernels as kernels
from .frame import noise_reference
from .series_kernels import Series, misfit


class SeriesDensity:
    def __init__(self, mode: Mode, mean: kernels.Side, noise: kernels.Side) -> None:
        problem, point, basis = mode.marginal.problem, mode.point, mean.frame.basis
        rows = problem.observations(problem.everything).as_gaussian(problem.law)
        local = mode.marginal.passes.quadratic(point.u, point.w.mean)
        reference = noise_reference(mode, point.sums.expected, noise.frame.basis)
        residual, gram = rows.z - mean.frame.at_centre, basis.T @ local.gram @ basis
        self.target = kernels.Target(mean, noise, residual, np.zeros(len(problem)), *reference, gram)
        self.moment, self.coupling = local.moment @ basis, basis.T @ point.sums.cross @ noise.frame.basis
        self.series, self.floor = Series.of(problem.past, noise.frame), rows.floor

    def __call__(self, x: np.ndarray, gradient: np.ndarray, out: np.ndarray) -> float:
        target, series = self.target, self.series
        u = kernels.place_noise(target, x)
        w, rows = kernels.place_mean(target, x, u, target.residual, self.moment + self.coupling @ u.v)
        beta = np.exp(log_precision(rows.eta))
        floor = wall(beta, self.floor)
        by_y, by_eta = np.empty(len(beta)), 4 * floor - 0.5
        cost, by_theta = misfit(series, u.v, beta, target.residual - rows.shift, by_y, by_eta)
        cost += np.sum(floor - 0.5 * rows.eta)

        by_eta = -by_eta
        by_moment = kernels.back_mean(target, w, rows, -by_y, by_eta, gradient)
        slope = by_moment @ self.coupling[: len(by_moment)] - by_theta * series.theta_row
        return kernels.finish(target, w, u, by_eta, slope, gradient, out) - cost
