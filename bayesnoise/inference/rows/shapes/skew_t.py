"""Skew and heavy tails."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayesnoise.inference.rows.parameter import Parameter

from .base import Shape
from .student_t import NU, StudentT

SKEW = Parameter("skew", "half the log of the upper scale over the lower", (0.0, 0.5))


@dataclass(frozen=True, eq=False)
class SkewT(Shape):
    """The two-piece t of Fernández and Steel (1998): its scale is exp(skew) above 0, and exp(−skew) below."""

    name = "skew_t"
    parameters = (NU, SKEW)

    nu: Any = 8.0
    skew: Any = 0.0

    def log_density(self, e: np.ndarray) -> np.ndarray:
        return self._piece.log_density(e * self._shrink(e)) - np.log(np.cosh(self.skew))

    def slope(self, e: np.ndarray) -> np.ndarray:
        shrink = self._shrink(e)
        return shrink * self._piece.slope(e * shrink)

    def cost_and_slope(self, e: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shrink = self._shrink(e)
        cost, slope = self._piece.cost_and_slope(e * shrink)
        cost += np.log(np.cosh(self.skew))
        slope *= shrink
        return cost, slope

    def curvature(self, e: np.ndarray) -> np.ndarray:
        shrink = self._shrink(e)
        return shrink * shrink * self._piece.curvature(e * shrink)

    def cdf(self, e: np.ndarray) -> np.ndarray:
        shrink = self._shrink(e)
        tail = self._piece.cdf(-np.abs(e * shrink)) / (shrink * np.cosh(self.skew))
        return np.where(e < 0, tail, 1 - tail)

    def tail(self, e: np.ndarray, side: Any) -> np.ndarray:
        return SkewT(self.nu, -side * self.skew).cdf(-side * e)

    def tilted(self, tilt: Any) -> "SkewT":
        return replace(self, skew=self.skew + tilt) if np.ndim(tilt) else self

    @cached_property
    def information(self) -> tuple[float, float]:
        """Fisher's information on y and on ln β. The skew changes neither, so they are Student's."""
        return self._piece.information

    def quantile(self, q: Any) -> Any:
        side = np.where(q < special.expit(-2 * self.skew), -1.0, 1.0)
        scale, tail = np.exp(side * self.skew), np.where(side < 0, q, 1 - q)
        return -side * scale * self._piece.quantile(tail * np.cosh(self.skew) / scale)

    @property
    def mean(self) -> Any:
        nu = self.nu
        mean_size = 2 * np.sqrt(nu / np.pi) * special.poch(nu / 2, 0.5) / (nu - 1)
        return 2 * np.sinh(self.skew) * mean_size

    @property
    def variance(self) -> Any:
        return self._piece.variance * (2 * np.cosh(2 * self.skew) - 1) - self.mean**2

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        side = np.where(rng.random(size) < special.expit(-2 * self.skew), -1.0, 1.0)
        return side * np.exp(side * self.skew) * np.abs(self._piece.draw(rng, size))

    def blurred(self, variance: np.ndarray) -> "SkewT":
        """Return the skew t nearest to e plus a Gaussian. The third cumulant stays while the whole widens."""
        return SkewT(self._piece.blurred(variance).nu, self.skew * self._piece.widening(variance) ** -1.5)

    @property
    def _piece(self) -> StudentT:
        return StudentT(self.nu)

    def _shrink(self, e: np.ndarray) -> np.ndarray:
        if np.ndim(self.skew):
            return np.where(e < 0, np.exp(self.skew), np.exp(-self.skew))
        return np.exp([-self.skew, self.skew]).take(e < 0, mode="clip")  # no branch to mispredict
