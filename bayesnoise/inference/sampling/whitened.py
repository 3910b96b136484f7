"""The posterior's log density and gradient, in coordinates z in which it is close to a standard normal.

Given the scales, u is whitened by the Laplace fit at those scales. Given both, w is whitened by its
conditional Gaussian, or by that of the `Working` rows, which removes the funnel between the noise and the
mean. The density is the plain joint one times the Jacobian, so the fit decides only how well a sampler mixes.

The gradient is written out because PyTensor takes over a minute to compile that of the two Cholesky factors.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesnoise.inference.mode.optimise import Mode, noise_quadratic
from bayesnoise.inference.mode.quadratic import Solution, scale_derivatives
from bayesnoise.inference.problem import Custom, Prior

from .frame import Frame, noise_reference
from .reference import Working, shaped_noise_reference
from .whitened_kernels import Side, Target, evaluate
from .whitened_series import SeriesDensity
from .whitened_shaped import ShapedDensity

_EXACT_GRAM = 4e6  # N M² up to which w's precision is worked out at every step; above, it hardly moves
_ROWS_A_COLUMN = 10  # with fewer, it moves whatever the size


class WhitenedPosterior:
    """`values` holds one array for each custom prior, in the user's units. Their densities are left out."""

    def __init__(self, mode: Mode, custom: tuple[Custom, ...] = ()) -> None:
        problem, point = mode.marginal.problem, mode.point
        phi, psi, observations = problem.whole()
        self.custom, self.ends = custom, np.cumsum([0, *(len(each.positions) for each in custom)])
        (n, m), k = phi.shape, len(point.u)
        self.splits = np.cumsum([m, problem.w_prior.groups, k, problem.u_prior.groups])
        self.size = int(self.splits[-1] - self.ends[-1])  # of z
        u_solution = replace(noise_quadratic(point).solve(problem.u_prior, mode.u_log_sd), mean=point.u)
        mean = self._side("mean", phi, problem.w_prior, point.w, 0)
        noise = self._side("noise", psi, problem.u_prior, u_solution, int(np.sum(mean.place < self.size)))
        held = n * m * m > _EXACT_GRAM and n >= _ROWS_A_COLUMN * m

        def target(
            residual: np.ndarray, counts: np.ndarray, reference: tuple[np.ndarray, np.ndarray]
        ) -> Target:
            rows, w_gram = mean.frame.rows, np.empty((0, 0))
            if held:
                w_gram = rows * (counts * np.exp(noise.frame.at_centre)) @ rows.T
            return Target(mean, noise, residual, counts.copy(), *reference, w_gram)

        self.mean, self.noise = mean.frame, noise.frame
        self.density: Callable[[np.ndarray, np.ndarray, np.ndarray], float]
        if problem.past:
            self.density = SeriesDensity(mode, mean, noise)
        elif problem.is_gaussian:
            rows = observations.as_gaussian(problem.law)
            reference = noise_reference(mode, point.sums.expected, self.noise.basis)
            gaussian = target(rows.z - self.mean.at_centre, rows.counts, reference)
            self.density = partial(evaluate, gaussian, np.full(n, rows.floor))
        else:
            working = Working.of(mode, phi, observations, self.mean, self.noise)
            reference = shaped_noise_reference(mode, self.noise.basis)
            self.density = ShapedDensity(
                problem, target(working.residual, working.weight, reference), working
            )

    def _side(self, name: str, matrix: np.ndarray, prior: Prior, at: Solution, start: int) -> Side:
        """The kernel's x is z, in which this side begins at `start`, and then the custom values."""
        width = len(at.mean)
        given: dict[int, int] = {}  # a coefficient's column, or width + a scale's group: its place in x
        for each, first in zip(self.custom, self.size + self.ends, strict=False):
            if each.side == name:
                numbers = each.positions + width * each.on_scale
                given |= dict(zip(numbers, first + np.arange(len(numbers)), strict=True))
        is_given = np.isin(np.arange(width + prior.groups), list(given))
        own, free = np.flatnonzero(is_given[:width]), np.flatnonzero(~is_given[:width])
        order = np.concatenate([free, own, width + np.arange(prior.groups)])
        place = start + np.cumsum(~is_given) - 1
        place[list(given)] = list(given.values())
        sd_unit = np.maximum(scale_derivatives(prior, at)[1].diagonal(), 1.0) ** -0.5
        origin = np.concatenate([-at.mean * is_given[:width], at.log_sd * ~is_given[width:]])
        unit = np.where(is_given, 1.0, np.concatenate([np.ones(width), sd_unit]))
        basis = at.factor.root
        if len(own):  # these are not mixed with the others
            basis = np.eye(width)[:, order[:width]]
            basis[free, : len(free)] = np.linalg.inv(
                np.linalg.qr(np.linalg.inv(at.factor.root)[:, free], mode="r")
            )
        frame = Frame.of(matrix, prior, at.mean, basis)
        frame = frame._replace(fixed_precision=frame.fixed_precision * ~is_given[:width])
        return Side(frame, len(free), place[order], origin[order], unit[order], ~is_given[width:])

    def _evaluate(self, z: np.ndarray, values: Sequence[np.ndarray]) -> tuple[float, np.ndarray, np.ndarray]:
        x, slopes = np.empty(self.splits[-1]), np.ones(self.splits[-1])
        x[: self.size] = z[: self.size]
        for each, value, start in zip(self.custom, values, self.size + self.ends, strict=False):
            x[start : start + len(value)], slopes[start : start + len(value)] = each.to_engine(value)
        gradient, out = np.empty(len(x)), np.empty(len(x))
        return self.density(x, gradient, out), gradient * slopes, out

    def parameters(self, z: np.ndarray, *values: np.ndarray) -> tuple[np.ndarray, ...]:
        """w, u followed by θ, and the two sides' scales, for (draws, ...) of each argument."""
        out = np.array([self._evaluate(each, rest)[2] for each, *rest in zip(z, *values, strict=True)])
        w, w_log_sd, u, u_log_sd = np.split(out, self.splits[:-1], axis=1)
        return self.mean.coefficients(w), self.noise.coefficients(u), np.exp(w_log_sd), np.exp(u_log_sd)

    def value_and_gradient(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        """Of the log density, where there is no custom prior."""
        gradient = np.empty(self.size)
        return self.density(z.copy(), gradient, np.empty(self.size)), gradient

    def log_density(self, z: np.ndarray, *values: np.ndarray) -> list[np.ndarray]:
        """The log density, then its gradient in each argument. Beyond `size`, z is standard normal."""
        value, gradient, _ = self._evaluate(z, values)
        spare, z_slope = z[self.size :], -z
        z_slope[: self.size] = gradient[: self.size]
        slopes = np.split(gradient[self.size :], self.ends[1:-1]) if values else ()
        return [np.array(value - 0.5 * (spare @ spare)), z_slope, *slopes]
