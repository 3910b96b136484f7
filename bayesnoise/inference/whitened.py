"""The posterior's log density and gradient, in coordinates z in which it is close to a standard normal.

Given the scales, u is whitened by the Laplace fit at those scales. Given both, w is whitened by its
conditional Gaussian, which removes the funnel between the noise and the mean. The density is the plain
joint one times the Jacobian, so the fit decides only how well a sampler mixes.

The gradient is written out because PyTensor takes over a minute to compile that of the two Cholesky factors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .frame import Frame, noise_reference
from .gaussian import IllConditioned, Solution, inverse_factor, scale_derivatives
from .optimise import Mode, noise_quadratic
from .problem import Prior

_EXACT_GRAM = (
    4e5  # N M² up to which w's conditional precision is worked out at every step; above, it hardly moves
)


@dataclass(frozen=True, eq=False)
class Custom:
    """A PyMC distribution in place of one of the Gaussian or Exponential priors."""

    name: str
    side: Literal["mean", "noise"]
    target: Literal["coefficients", "sd", "sigma"]
    positions: np.ndarray  # columns, or the one group
    distribution: Any
    unit: float = 1.0
    offset: float = 0.0

    def to_engine(self, value: np.ndarray) -> tuple[np.ndarray, Any]:
        """A value in the user's units as a coefficient or ln sd, and the slope of that map."""
        if self.target == "coefficients":
            return (value - self.offset) / self.unit, 1 / self.unit
        power = 1 if self.target == "sd" else -2
        return power * np.log(value / self.unit), power / value

    def to_user(self, value: np.ndarray) -> np.ndarray:
        if self.target == "coefficients":
            return self.offset + self.unit * value
        return self.unit * np.exp(value if self.target == "sd" else -value / 2)


class _Side:
    """One side's map from (z for the scales, z for the coefficients, values with their own priors) to v."""

    def __init__(
        self, matrix: np.ndarray, prior: Prior, centre: np.ndarray, at: Solution, custom: list[Custom]
    ) -> None:
        self.prior, self.log_sd = prior, at.log_sd
        self.own = np.array([i for each in custom if each.target != "sd" for i in each.positions], int)
        self.own_sd = np.array([each.positions[0] for each in custom if each.target == "sd"], int)
        self.free_sd = np.setdiff1d(np.arange(prior.groups), self.own_sd)
        self.sd_unit = np.maximum(scale_derivatives(prior, at)[1].diagonal(), 1.0)[self.free_sd] ** -0.5
        free = np.setdiff1d(np.arange(len(centre)), self.own)
        basis = at.factor
        if len(self.own):  # these come last in v, and are not mixed with the others
            root = np.linalg.qr(np.linalg.inv(at.factor)[:, free], mode="r")
            basis = np.eye(len(centre))[:, [*free, *self.own]]
            basis[free, : len(free)] = np.linalg.inv(root)
        self.frame = Frame.of(matrix, prior, centre, basis)
        self.fixed_precision = prior.fixed_precision.copy()
        self.fixed_precision[self.own] = 0
        self.free, self.size = len(free), len(free) + len(self.free_sd)
        self.sizes = prior.members.sum(axis=1)
        self.lower = np.tri(self.free) - 0.5 * np.eye(self.free)


class _Placed:
    """A side at one z: v = A⁻¹b + U z with UUᵀ = A⁻¹, and its log prior and Jacobian. `back` differentiates it."""

    def __init__(
        self,
        side: _Side,
        z: np.ndarray,
        own: np.ndarray,
        own_sd: np.ndarray,
        gram: np.ndarray,
        moment: np.ndarray,
    ) -> None:
        frame, free = side.frame, side.free
        self.side, self.z, self.log_sd = side, z[:free], side.log_sd.copy()
        self.log_sd[side.free_sd] += side.sd_unit * z[free:]
        self.log_sd[side.own_sd] = own_sd
        self.precision = side.fixed_precision + np.exp(-2 * self.log_sd) @ side.prior.members
        weighted, own = frame.prior_rows * self.precision, own - frame.centre[side.own]
        matrix = gram + weighted @ frame.prior_rows.T
        self.coupling, self.factor = (
            matrix[:free, free:],
            inverse_factor(matrix[:free, :free]) if free else np.eye(0),
        )
        shift = ((moment - weighted @ frame.prior_offset)[:free] - self.coupling @ own) @ self.factor
        self.mean = np.concatenate([self.factor @ shift, own])
        self.v = np.concatenate([self.factor @ (shift + self.z), own])
        self.offsets = self.v @ frame.prior_rows + frame.prior_offset
        log_sd, (rate, centre, precision) = self.log_sd[side.free_sd], frame.hyper[side.free_sd].T
        sd = np.exp(log_sd)
        self.hyper_slope = 1 - sd * (rate + precision * (sd - centre))
        self.log_density = (
            np.sum(log_sd - rate * sd - 0.5 * precision * (sd - centre) ** 2) - side.sizes @ self.log_sd
        )
        self.log_density += np.log(self.factor.diagonal()).sum() - 0.5 * self.precision @ self.offsets**2

    def back(self, slope: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From the likelihood's gradient in v, the log density's in z, in `own` and in `own_sd`."""
        side, frame, free = self.side, self.side.frame, self.side.free
        slope = slope - frame.prior_rows @ (self.precision * self.offsets)
        z_slope = slope[:free] @ self.factor
        self.moment_slope = self.factor @ z_slope
        self.factor_slope = side.lower * np.outer(self.z, z_slope) + 0.5 * np.eye(free)
        by_precision = self.through(frame.prior_rows, -frame.prior_offset) - 0.5 * self.offsets**2
        sd_slope = -2 * side.prior.members @ (self.precision * by_precision) - side.sizes
        z_slope = np.concatenate([z_slope, (sd_slope[side.free_sd] + self.hyper_slope) * side.sd_unit])
        return z_slope, slope[free:] - self.moment_slope @ self.coupling, sd_slope[side.own_sd]

    def through(self, rows: np.ndarray, targets: np.ndarray, *, in_gram: bool = True) -> np.ndarray:
        """The gradient in weights x that add rows·diag(x)·rowsᵀ to A and rows·(x targets) to b."""
        along = self.moment_slope @ rows[: self.side.free]
        if not in_gram:
            return along * targets
        spread = self.factor.T @ rows[: self.side.free]
        return along * (targets - self.mean @ rows) - np.einsum(
            "in,in->n", spread, self.factor_slope @ spread
        )


class WhitenedPosterior:
    """`values` holds one array for each custom prior, in the user's units. Those priors' densities are left out."""

    def __init__(self, mode: Mode, custom: tuple[Custom, ...] = ()) -> None:
        problem, point = mode.marginal.problem, mode.point
        phi, psi, t, self.counts = problem.whole()
        self.custom, self.floor, self.u_prior = custom, problem.floor, problem.u_prior
        u_solution = noise_quadratic(point).solve(problem.u_prior, mode.u_log_sd)
        self.mean = _Side(
            phi, problem.w_prior, point.w.mean, point.w, [c for c in custom if c.side == "mean"]
        )
        self.noise = _Side(
            psi, problem.u_prior, point.u, u_solution, [c for c in custom if c.side == "noise"]
        )
        self.size, self.residual = self.mean.size + self.noise.size, t - self.mean.frame.at_centre
        self.u_reference = noise_reference(mode, point.sums.expected, self.noise.frame.basis)
        rows, (n, m) = self.mean.frame.rows, phi.shape
        exact = n * m * m <= _EXACT_GRAM or n < 10 * m
        self.gram = None if exact else rows * (self.counts * np.exp(self.noise.frame.at_centre)) @ rows.T
        # The custom values, end to end, fall into four sets: each side's coefficients and scales.
        sets = [2 * (each.side == "noise") + (each.target == "sd") for each in custom for _ in each.positions]
        self.sets = [np.flatnonzero(np.equal(sets, i)) for i in range(4)]
        self.ends = np.cumsum([0, *(len(each.positions) for each in custom)])

    def _place(self, z: np.ndarray, own: np.ndarray) -> tuple[_Placed, _Placed, np.ndarray, np.ndarray]:
        w_own, w_sd, u_own, u_sd = (own[each] for each in self.sets)
        u = _Placed(self.noise, z[self.mean.size : self.size], u_own, u_sd, *self.u_reference)
        eta, rows = self.noise.frame.at_centre + u.v @ self.noise.frame.rows, self.mean.frame.rows
        weight = self.counts * np.exp(eta)
        gram = rows * weight @ rows.T if self.gram is None else self.gram
        return (
            _Placed(self.mean, z[: self.mean.size], w_own, w_sd, gram, rows @ (weight * self.residual)),
            u,
            eta,
            weight,
        )

    def _converted(self, values: Sequence[np.ndarray]) -> np.ndarray:
        converted = np.empty((2, self.ends[-1]))
        for each, value, start, stop in zip(self.custom, values, self.ends, self.ends[1:], strict=False):
            converted[0, start:stop], converted[1, start:stop] = each.to_engine(value)
        return converted

    def parameters(self, z: np.ndarray, *values: np.ndarray) -> tuple[np.ndarray, ...]:
        """w, u and the two sides' scales."""
        w, u, _, _ = self._place(z, self._converted(values)[0])
        return (
            self.mean.frame.coefficients(w.v),
            self.noise.frame.coefficients(u.v),
            np.exp(w.log_sd),
            np.exp(u.log_sd),
        )

    def log_density(self, z: np.ndarray, *values: np.ndarray) -> list[np.ndarray]:
        """The log density, then its gradient in each argument. Entries of z beyond `size` are standard normal."""
        own, own_slope = self._converted(values)
        try:
            w, u, eta, weight = self._place(z, own)
        except IllConditioned:
            return [np.array(-np.inf), *(np.zeros_like(each) for each in (z, *values))]
        rows, spare = self.mean.frame.rows, z[self.size :]
        r = self.residual - w.v @ rows
        misfit = weight * (r * r + self.floor)
        sigma, sigma_slope, _ = self.u_prior.sigma_penalty(eta)
        value = (
            0.5 * (self.counts @ eta - misfit.sum() - spare @ spare) + w.log_density + u.log_density - sigma
        )

        w_slope, *w_own = w.back(rows @ (weight * r))
        eta_slope = 0.5 * (self.counts - misfit) + weight * w.through(
            rows, self.residual, in_gram=self.gram is None
        )
        eta_slope[0] -= sigma_slope
        u_slope, *u_own = u.back(self.noise.frame.rows @ eta_slope)
        for positions, slope in zip(self.sets, (*w_own, *u_own), strict=True):
            own_slope[positions] *= slope
        slopes = (own_slope[start:stop] for start, stop in zip(self.ends, self.ends[1:], strict=False))
        return [np.array(value), np.concatenate([w_slope, u_slope, -spare]), *slopes]
