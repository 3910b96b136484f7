"""Heavy tails."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayesnoise.inference.reals import Reals
from bayesnoise.inference.rows.parameter import Parameter

from .base import Shape

NU = Parameter("nu", "degrees of freedom", (np.log(10), 1.5), least=2.0)
_GAUSSIAN = 1e7  # degrees of freedom


@dataclass(frozen=True, eq=False)
class StudentT(Shape):
    name = "student_t"
    parameters = (NU,)

    nu: Reals = 8.0

    def log_density(self, e: np.ndarray) -> np.ndarray:
        return self._log_peak - (self.nu + 1) / 2 * np.log1p(e * e / self.nu)

    def slope(self, e: np.ndarray) -> np.ndarray:
        return (self.nu + 1) * e / (self.nu + e * e)

    def cost_and_slope(self, e: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nu, scaled = self.nu, e * (1 / self.nu)
        excess = scaled * e
        return (nu + 1) / 2 * np.log1p(excess) - self._log_peak, scaled / (1 + excess) * (nu + 1)

    def curvature(self, e: np.ndarray) -> np.ndarray:
        inverse = 1 / (self.nu + e * e)
        return (self.nu + 1) * inverse * (2 * self.nu * inverse - 1)

    def cdf(self, e: np.ndarray) -> np.ndarray:
        return special.stdtr(self.nu, e)

    def quantile(self, q: Reals) -> Reals:
        return special.stdtrit(self.nu, q)

    @property
    def variance(self) -> Reals:
        """The variance ν/(ν − 2). It is infinite for ν ≤ 2, which a user's own draws may hold."""
        with np.errstate(divide="ignore"):
            return self.nu / np.maximum(self.nu - 2, 0)

    @cached_property
    def information(self) -> tuple[float, float]:
        nu = float(self.nu)
        return (nu + 1) / (nu + 3), nu / (2 * (nu + 3))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.standard_t(self.nu, size)

    def blurred(self, variance: np.ndarray) -> "StudentT":
        """Return the Student t that is nearest to e plus a Gaussian of this variance.

        Variances add, and so, very nearly, do the inverses of the information J on the location. Their
        product is 1 + 6/((ν − 2)(ν + 3)), which gives the new ν.
        """
        product = (self.nu - 2) * (self.nu + 3) * self.widening(variance)
        return StudentT(np.minimum(np.sqrt(6.25 + product) - 0.5, _GAUSSIAN))

    def widening(self, variance: np.ndarray) -> np.ndarray:
        """The factor by which adding a Gaussian raises 1/J."""
        return 1 + variance * (self.nu + 1) / (self.nu + 3)

    @property
    def _log_peak(self) -> Reals:
        return np.log(special.poch(self.nu / 2, 0.5) / np.sqrt(np.pi * self.nu))
