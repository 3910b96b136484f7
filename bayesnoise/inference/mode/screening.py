"""How much the evidence would gain from more columns, worked out at a mode without fitting again."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .optimise import Mode, noise_quadratic
from .passes import log_precision
from .quadratic import evidence_by_scale

_LOG_SDS = np.linspace(-12, 8, 101)


@dataclass(frozen=True, eq=False)
class Screen:
    """One side as a weighted linear model. That is exact for the mean, and a scoring step for the noise."""

    matrix: np.ndarray
    coefficients: np.ndarray
    factor: np.ndarray  # their covariance is factor @ factor.T
    curvature: np.ndarray  # of each row's log likelihood
    slope: np.ndarray
    dispersion: float = 1.0  # how many times more the slopes scatter than the likelihood expects

    @classmethod
    def both(cls, mode: Mode) -> tuple["Screen", "Screen"]:
        """For the mean, and for the noise."""
        problem, w, u = mode.marginal.problem, mode.point.w, mode.point.u
        phi, psi, t, counts = problem.whole()
        beta, r = np.exp(log_precision(psi, u)), t - phi @ w.mean
        h = beta * np.sum((phi @ w.factor) ** 2, axis=1)
        u_factor = noise_quadratic(mode.point).solve(problem.u_prior, mode.u_log_sd).factor
        slope, curvature = 0.5 * (1 - h - beta * (r * r + problem.floor)), 0.5 * (1 - h) ** 2
        dispersion = max(1.0, float(counts @ slope**2 / (counts @ curvature)))
        return (
            cls(phi, w.mean, w.factor, counts * beta, counts * beta * r),
            cls(psi, u, u_factor, counts * curvature, counts * slope, dispersion),
        )

    def gain(self, columns: np.ndarray, rate: float, *, robust: bool = False) -> float:
        """The log Bayes factor for adding `columns` Z as one block, whose sd s is Exponential(rate).

        Under heavy tails each outlier passes for detail in the noise. `robust` discounts that, by
        quasi-likelihood.
        """
        weighted = columns.T * self.curvature
        shared = weighted @ self.matrix @ self.factor
        curvatures, directions = np.linalg.eigh(weighted @ columns - shared @ shared.T)
        slopes, dispersion = self.slope @ columns @ directions, self.dispersion if robust else 1
        given = evidence_by_scale(slopes / dispersion, curvatures / dispersion, _LOG_SDS)
        return float(special.logsumexp(given + special.log_softmax(_LOG_SDS - rate * np.exp(_LOG_SDS))))

    def strength(self, columns: np.ndarray) -> float:
        """The squared size of these columns' effect, in standard errors."""
        effect = self.matrix[:, columns] @ self.coefficients[columns]
        return float(self.curvature @ (effect - np.average(effect, weights=self.curvature)) ** 2)
