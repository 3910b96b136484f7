"""How much the evidence would gain from more columns, worked out at a mode without fitting again."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesnoise._util.work import spend
from bayesnoise.inference.linalg.bordered import Mixing, mixed
from bayesnoise.inference.linalg.bordered_factor import factorise
from bayesnoise.inference.linalg.factor import Factor
from bayesnoise.inference.priors import scale_prior
from bayesnoise.inference.priors.scale_prior import ScalePrior

from .descent import Mode, noise_quadratic
from .quadratic import evidence_by_scale

_A_CELL = 500  # operations, to make one entry of a column
_LOG_SDS = np.linspace(-12, 8, 101)


@dataclass(frozen=True, eq=False)
class Screen:
    """One side as a weighted linear model. It is exact for a Gaussian's mean, and else a scoring step."""

    matrix: Any  # an array, or `GroupedRows`
    coefficients: np.ndarray
    factor: Factor
    curvature: np.ndarray  # of each row's log likelihood
    slope: np.ndarray
    dispersion: float = 1.0  # how many times more the slopes scatter than the likelihood expects
    mixing: Mixing = None  # in a series, these rows are combinations of those of the data

    @classmethod
    def both(cls, mode: Mode) -> tuple["Screen", "Screen"]:
        """Return the screen of the mean, and that of the noise, at this mode."""
        problem, w = mode.marginal.problem, mode.point.w
        (phi, psi, _), u = problem.whole(), mode.point.u[: problem.psi.width]
        u_factor = noise_quadratic(mode.point).solve(problem.u_prior, mode.u_log_sd).factor.leading(len(u))
        at, w_factor = mode.marginal.passes.whole(mode.point.u, w.mean, w.factor), w.factor
        mean, noise = at.as_linear()
        weight = np.maximum(mean.weight, 0)
        # Otherwise the mode's factor is of earlier weights, and new columns could find negative curvature.
        if not problem.is_gaussian or (mean.weight < 0).any():
            w_factor = factorise(at.phi.gram(weight) + problem.w_prior.precision_matrix(w.log_sd))
        scatter = np.sum(at.on_noise.slope**2 / at.likelihood.counts) / at.on_noise.expected.sum()
        # A search may stop just short of the mode. What is left for w to gain must not pass for a new term's.
        phi = mixed(mean.mixing, phi)
        prior_pull = problem.w_prior.penalty(w.mean, w.log_sd)[1]
        pull = mean.pull - weight * (phi @ w_factor.solve(mean.pull @ phi - prior_pull))
        return (
            cls(phi, w.mean, w_factor, weight, pull, 1.0, mean.mixing),
            cls(
                mixed(noise.mixing, psi),
                u,
                u_factor,
                noise.weight,
                noise.pull,
                max(1.0, scatter),
                noise.mixing,
            ),
        )

    def gain(self, columns: np.ndarray, prior: ScalePrior, *, robust: bool = False) -> float:
        """The log Bayes factor for adding `columns` Z as one block, whose sd has this prior.

        Under heavy tails each outlier passes for detail in the noise. `robust` discounts that, by
        quasi-likelihood.
        """
        columns = mixed(self.mixing, columns)
        spend(columns.size * (columns.shape[1] + len(self.coefficients) + _A_CELL))
        weighted = columns.T * self.curvature
        shared = self.factor.loadings(weighted @ self.matrix)
        curvatures, directions = np.linalg.eigh(weighted @ columns - shared @ shared.T)
        slopes = self.slope @ columns @ directions
        dispersion = self.dispersion if robust else 1
        given = evidence_by_scale(slopes / dispersion, curvatures / dispersion, _LOG_SDS)
        return float(special.logsumexp(given + special.log_softmax(-scale_prior.penalty(prior, _LOG_SDS))))

    def strength(self, columns: np.ndarray) -> float:
        """The squared size of these columns' effect, in standard errors."""
        effect = getattr(self.matrix, "shared", self.matrix)[:, columns] @ self.coefficients[columns]
        return float(self.curvature @ (effect - np.average(effect, weights=self.curvature)) ** 2)


def log_bayes_factor(mean: np.ndarray, covariance: np.ndarray, precision: float) -> float:
    """Return what a block of the model adds to the log evidence: its prior over its posterior, at 0."""
    narrowing = np.linalg.slogdet(precision * covariance)[1]
    return 0.5 * float(mean @ np.linalg.solve(covariance, mean) + narrowing)
