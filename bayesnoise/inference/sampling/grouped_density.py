"""The log posterior of a model with groups, and its gradient, at a cost that is linear in the levels.

θ is whitened by the Laplace fit, and each side given θ and its own scales. The density is the plain joint one
times the Jacobian, so the fit decides only how well a sampler mixes.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesnoise.inference.mode.optimise import Mode, noise_quadratic
from bayesnoise.inference.mode.passes import log_precision

from .grouped_side import GroupedSide
from .row_costs import fastest

Array = np.ndarray


class GroupedDensity:
    """z holds the mean's coordinates, then the noise's, then those of θ."""

    def __init__(self, mode: Mode) -> None:
        self.problem, point = mode.marginal.problem, mode.point
        problem, everything, k = self.problem, self.problem.everything, self.problem.psi.width
        of_w, of_u = mode.marginal.passes.positive_grams(point.u, point.w.mean, point.w.factor)
        at = replace(noise_quadratic(point).solve(problem.u_prior, mode.u_log_sd), mean=point.u)
        self.mean = GroupedSide(problem.phi, everything, problem.w_prior, point.w, of_w)
        self.noise = GroupedSide(problem.psi, everything, problem.u_prior, at, of_u)
        self.observed = problem.observations(everything)
        self.rows = fastest(self.observed, problem.law)
        self.theta, self.ends = point.u[k:], (self.mean.size, self.mean.size + self.noise.size)
        self.size = self.ends[1] + len(self.theta)
        by_w, by_u = mode.u_factor().by_tail()
        self.theta_root = by_u[k:]
        self.pulls = _pulls(self.mean, by_w), _pulls(self.noise, by_u[:k])

    def point(self, z: Array) -> tuple[Array, Array, Array, Array, float]:
        """w, u followed by θ, the two sides' log scales, and the cost of the scales and the Jacobian."""
        a, b = self.ends
        w, w_log_sd, of_mean = self.mean.forward(z[:a], self.pulls[0] @ z[b:])
        u, u_log_sd, of_noise = self.noise.forward(z[a:b], self.pulls[1] @ z[b:])
        return w, np.append(u, self.theta + self.theta_root @ z[b:]), w_log_sd, u_log_sd, of_mean + of_noise

    def cost(self, z: Array) -> tuple[float, Array]:
        """−ln density, and its gradient."""
        (a, b), gradient, k = self.ends, np.empty(len(z)), self.noise.width
        w, u, w_log_sd, u_log_sd, value = self.point(z)
        of_rows, by_y, by_u = self._of_rows(self.mean.times(w), u)
        by_w = self.mean.project(by_y)
        value += self.mean.backward(z[:a], w_log_sd, by_w, gradient[:a])
        value += self.noise.backward(z[a:b], u_log_sd, by_u[:k], gradient[a:b])
        gradient[b:] = by_u[k:] @ self.theta_root + by_w @ self.pulls[0] + by_u[:k] @ self.pulls[1]
        return value + of_rows, gradient

    def noise_cost(self, y: Array, z: Array) -> tuple[float, Array]:
        """As `cost`, for the noise's coordinates alone, given the mean. There must be no θ."""
        (u, log_sd, value), gradient = self.noise.forward(z, np.zeros(1)), np.empty(len(z))
        of_rows, _, by_u = self._of_rows(y, u)
        return value + of_rows + self.noise.backward(z, log_sd, by_u, gradient), gradient

    def value_and_gradient(self, z: Array) -> tuple[float, Array]:
        """Of the log density."""
        value, gradient = self.cost(z.copy())
        return -value, -gradient

    def parameters(self, z: Array) -> tuple[Array, ...]:
        """w, u followed by θ, and the two sides' scales, for each row of z."""
        w, u, w_log_sd, u_log_sd, _ = map(
            np.array, zip(*map(self.point, z[:, : self.size].copy()), strict=True)
        )
        return w, u, np.exp(w_log_sd), np.exp(u_log_sd)

    def _of_rows(self, y: Array, extended: Array) -> tuple[float, Array, Array]:
        """With the priors that no side holds: the linked ones, and that of θ."""
        k, prior = self.noise.width, self.problem.u_prior
        value, by_y, by_eta, by_theta = self.rows.cost(
            y, log_precision(self.noise.times(extended[:k])), extended[k:]
        )
        by_u = self.noise.project(by_eta)
        if len(by_theta):
            offset = extended[k:] - prior.mean[k:]
            pull = prior.fixed_precision[k:] * offset
            value, by_u = value + 0.5 * pull @ offset, np.append(by_u, by_theta + pull)
        for each in prior.linked:
            penalty, slope, _ = each.penalty(extended[each.position])
            value, by_u[each.position] = value + penalty, by_u[each.position] + slope
        return value, by_y, by_u


def _pulls(side: GroupedSide, moves: Array) -> Array:
    """The changes of the stand-in's moment that move its mode by the columns of `moves`."""
    precision: Any = side.gram + side.prior.precision_matrix(side.log_sd)
    return np.reshape([precision @ each for each in moves.T], moves.T.shape).T
