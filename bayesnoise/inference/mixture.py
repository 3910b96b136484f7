"""The predictive distribution of some rows: a mixture over the posterior, in the engines' units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

_SECANT_STEPS = 6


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
        return self._scatter + (self.spread * self.weights).sum(axis=1)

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
        return self._standard_cdf((t[:, None] - self.means) / self._sd)

    def log_density(self, t: np.ndarray) -> np.ndarray:
        components = self.log_components(t)
        top = np.nan_to_num(components.max(axis=1), neginf=0)
        with np.errstate(divide="ignore"):  # scipy's logsumexp takes four times as long
            return top + np.log(np.exp(components - top[:, None]) @ self.weights)

    def cdf(self, t: np.ndarray) -> np.ndarray:
        return np.minimum(self.cdf_components(t) @ self.weights, 1)

    def quantile(self, q: float) -> np.ndarray:
        """In normal scores the cdf is nearly straight, so a few secant steps settle most rows."""
        sd, score = self._sd, special.ndtri(q)
        own_score = score if self.nu is None else special.stdtrit(self.nu, q)
        if len(self.weights) == 1:
            return (self.means + sd * own_score)[:, 0]

        def excess(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
            some = slice(None) if len(rows) == len(sd) else rows.astype(int)
            probability = self._standard_cdf((x[:, None] - self.means[some]) / sd[some]) @ self.weights
            return special.ndtri(np.clip(probability, 1e-300, 1 - 1e-16)) - score

        spread = np.sqrt(self._scatter + (sd @ self.weights) ** 2)
        rows, x = np.arange(len(sd)), self.mean + spread * score
        last = excess(x, rows)
        step = -last * spread
        with np.errstate(all="ignore"):
            for _ in range(_SECANT_STEPS):
                x[rows] += step
                now = excess(x[rows], rows)
                step *= np.where(now == last, 0, now / (last - now))
                done = (np.abs(now * last) < 1e-13) & (np.abs(step) < 1e-6 * spread[rows])
                x[rows[done]] += step[done]
                rows, step, last = rows[~done], step[~done], now[~done]
                if not len(rows):
                    return x
        from scipy.optimize.elementwise import find_root

        own = self.means[rows] + sd[rows] * own_score  # the mixture's quantile lies among its components'
        lower, upper = own.min(axis=1), own.max(axis=1)
        found = find_root(excess, (lower, upper), args=(rows,), tolerances={"fatol": 1e-12})
        x[rows] = np.where(found.status == -1, lower, found.x)  # −1: a bracket narrower than rounding error
        return x

    @cached_property
    def _sd(self) -> np.ndarray:
        return np.sqrt(self.spread + self.noise)

    @cached_property
    def _scatter(self) -> np.ndarray:
        """The variance of the components' means."""
        return (self.means - self.mean[:, None]) ** 2 @ self.weights

    def _standard_cdf(self, z: np.ndarray) -> np.ndarray:
        return special.ndtr(z) if self.nu is None else special.stdtr(self.nu, z)


def tail_factor(nu: np.ndarray | None) -> Any:
    """A Student-t's variance over its squared scale."""
    if nu is None:
        return 1.0
    return np.divide(nu, nu - 2, out=np.full(nu.shape, np.inf), where=nu > 2)
