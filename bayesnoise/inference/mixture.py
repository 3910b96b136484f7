"""The predictive distribution of some rows: a mixture over the posterior, in the engines' units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special


@dataclass(frozen=True, eq=False)
class Mixture:
    """Arrays are (rows, components), or broadcast to that."""

    means: np.ndarray
    spread: np.ndarray  # the variance of y within a component
    noise: np.ndarray  # 1/β, with any stated error added
    weights: np.ndarray  # (components,), summing to 1
    nu: np.ndarray | None = None  # (components,): Student-t noise of scale √noise, where not None

    @property
    def mean(self) -> np.ndarray:
        return self.means @ self.weights

    @property
    def model_variance(self) -> np.ndarray:
        return ((self.means - self.mean[:, None]) ** 2 + self.spread) @ self.weights

    @property
    def noise_variance(self) -> np.ndarray:
        return (self.noise * tail_factor(self.nu)) @ self.weights

    def log_components(self, t: np.ndarray) -> np.ndarray:
        """Each component's log density: for draws, the pointwise log likelihood."""
        variance = self.spread + self.noise
        squared = (t[:, None] - self.means) ** 2 / variance
        if (nu := self.nu) is None:
            return -0.5 * (squared + np.log(2 * np.pi * variance))
        return (
            -special.betaln(nu / 2, 0.5) - 0.5 * np.log(nu * variance) - (nu + 1) / 2 * np.log1p(squared / nu)
        )

    def cdf_components(self, t: np.ndarray) -> np.ndarray:
        return self._standard_cdf((t[:, None] - self.means) / np.sqrt(self.spread + self.noise))

    def log_density(self, t: np.ndarray) -> np.ndarray:
        return special.logsumexp(self.log_components(t) + np.log(self.weights), axis=1)

    def cdf(self, t: np.ndarray) -> np.ndarray:
        return np.minimum(self.cdf_components(t) @ self.weights, 1)

    def quantile(self, q: float) -> np.ndarray:
        sd, score = np.sqrt(self.spread + self.noise), special.ndtri(q)
        own = self.means + sd * (score if self.nu is None else special.stdtrit(self.nu, q))
        lower, upper = own.min(axis=1), own.max(axis=1)  # the mixture's quantile lies among its components'
        if len(self.weights) == 1:
            return lower
        from scipy.optimize.elementwise import find_root

        def excess(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
            """In normal scores the distribution function is nearly straight, so the search is short."""
            rows = rows.astype(int)
            probability = self._standard_cdf((x[:, None] - self.means[rows]) / sd[rows]) @ self.weights
            return special.ndtri(np.clip(probability, 1e-300, 1 - 1e-16)) - score

        found = find_root(excess, (lower, upper), args=(np.arange(len(own)),), tolerances={"fatol": 1e-12})
        return np.where(found.status == -1, lower, found.x)  # −1: the bracket is narrower than rounding error

    def _standard_cdf(self, z: np.ndarray) -> np.ndarray:
        return special.ndtr(z) if self.nu is None else special.stdtr(self.nu, z)


def tail_factor(nu: np.ndarray | None) -> Any:
    """A Student-t's variance over its squared scale."""
    if nu is None:
        return 1.0
    return np.divide(nu, nu - 2, out=np.full(nu.shape, np.inf), where=nu > 2)
