"""The Gaussian that the levels of a grouping factor are drawn from.

Correlations are learnt beside the sds, as further scales. The scale of a partial correlation ρ is
√((1 + ρ)/(1 − ρ)), the sd of a sum over that of a difference, so its log is atanh ρ and any value is allowed.
The prior is uniform over correlation matrices (Lewandowski, Kurowicka and Joe 2009, with η = 1).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesnoise.inference.linalg.bordered import transposed

_WIDEST = 30.0  # atanh ρ, far beyond any that a posterior reaches


@dataclass(frozen=True, eq=False)
class Population:
    """The Gaussian prior of one grouping's effects, or of one block whose sd is learnt.

    Scales are given by their logs, on the last axis: the sd of each effect, and then one for each pair.
    """

    start: int  # of its coefficients
    levels: int
    scales: np.ndarray  # their places among the side's
    pairs: tuple[tuple[int, int], ...] = ()  # the effects (i, j) that are correlated, with i > j

    @property
    def effects(self) -> int:
        return len(self.scales) - len(self.pairs)

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.effects * self.levels)

    def of(self, coefficients: np.ndarray) -> np.ndarray:
        """Return this population's part of the coefficients, as (..., effects, levels)."""
        return coefficients[..., self.columns].reshape(*coefficients.shape[:-1], self.effects, self.levels)

    def root(self, log_scales: np.ndarray) -> np.ndarray:
        """The lower Cholesky factor of the covariance of one level's effects."""
        q = self.effects
        angles = np.zeros((*log_scales.shape[:-1], q, q))
        for place, (i, j) in enumerate(self.pairs, q):
            angles[..., i, j] = np.clip(log_scales[..., place], -_WIDEST, _WIDEST)
        left = np.cosh(angles) / np.cumprod(np.cosh(angles), axis=-1)  # the sd that earlier effects leave
        return np.exp(log_scales[..., :q, None]) * (np.tanh(angles) + np.eye(q)) * left

    def precision(self, log_scales: np.ndarray) -> np.ndarray:
        sds = np.exp(log_scales[..., : self.effects])
        inverse = (
            np.linalg.inv(self.root(log_scales * (np.arange(len(self.scales)) >= self.effects)))
            / sds[..., None, :]
        )
        return transposed(inverse) @ inverse

    @cached_property
    def shapes(self) -> np.ndarray:
        """The shape of each pair's prior, under which (1 + ρ)/2 is Beta(shape, shape)."""
        return np.array([(1 + sum(k == j for _, k in self.pairs)) / 2 for _, j in self.pairs])

    def pair_penalty(self, log_scales: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the cost of the correlations, with its slope and curvature in each pair's log scale.

        The cost is their share of the levels' normalisers, plus that of their own prior.
        """
        angles, weight = log_scales[self.effects :], 2 * self.shapes - self.levels
        log_cosh, rho = np.logaddexp(angles, -angles) - np.log(2), np.tanh(angles)
        return float(weight @ log_cosh), weight * rho, weight * (1 - rho**2)
