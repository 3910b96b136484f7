"""`whitened_kernels.evaluate` for rows that are not Gaussian: the same halves, around any row cost.

The target's counts and residuals are those of the `Working` rows, which only place w.
"""

import numpy as np

from bayesnoise.inference.problem import Problem

from . import row_costs
from . import whitened_kernels as kernels
from .reference import Working


class ShapedDensity:
    def __init__(self, problem: Problem, target: kernels.Target, working: Working) -> None:
        self.problem, self.target, self.working = problem, target, working
        self.rows = row_costs.fastest(problem.observations(problem.everything), problem.law)

    def __call__(self, x: np.ndarray, gradient: np.ndarray, out: np.ndarray) -> float:
        problem, target, working = self.problem, self.target, self.working
        mean, noise, k = target.mean.frame, target.noise.frame, problem.psi.width
        u = kernels.place_noise(target, x)
        theta, residual, moment = noise.coefficients(u.v)[k:], target.residual, working.coupling @ u.v
        held = len(target.w_gram) > 0
        if problem.law.learns_map:
            z, z_slopes = self.rows.mapped(theta)
            if held:  # w can move by many sds, so the moment must have the same weights as the gram
                moment += mean.rows @ (working.held_weight * (z - working.z))
            else:
                residual = residual + (z - working.z)
        w, rows = kernels.place_mean(target, x, u, residual, moment)
        cost = self.rows.cost(mean.at_centre + rows.shift, rows.eta, theta)

        by_eta, by_theta = -cost.by_eta, -cost.by_theta
        by_moment = kernels.back_mean(target, w, rows, -cost.by_y, by_eta, gradient)
        free = len(by_moment)
        if problem.law.learns_map:
            by_theta += z_slopes @ (
                (working.held_weight if held else rows.weight) * (by_moment @ mean.rows[:free])
            )
        slope = by_moment @ working.coupling[:free] + by_theta @ noise.basis[k:]
        return kernels.finish(target, w, u, by_eta, slope, gradient, out) - cost.value
