"""A user's `Normal` on a quantity that the engines hold through a link, such as σ, ν or ρ."""

from typing import NamedTuple

import numpy as np
from scipy import special

from . import scale_prior


class Linked(NamedTuple):
    """A Normal prior on `least + exp(power × x)`, cut off at `least`, in place of a Gaussian on an entry x.

    If `bounded`, it is on `least + (1 − least) × expit(x)` instead, and is cut off at 1 too.
    """

    position: int
    least: float
    power: float
    mean: float
    sd: float
    bounded: bool = False

    def excess(self, x: np.ndarray) -> np.ndarray:
        """Return how far the quantity lies above `least`."""
        return (1 - self.least) * special.expit(x) if self.bounded else np.exp(self.power * x)

    def entry(self, excess: np.ndarray) -> np.ndarray:
        """Return the x that has this excess."""
        return special.logit(excess / (1 - self.least)) if self.bounded else np.log(excess) / self.power

    def penalty(self, x: np.ndarray) -> tuple[float, float, float]:
        """Return −ln p(x), its slope, and a curvature that is never negative."""
        rest = special.expit(-x) if self.bounded else 1.0
        excess, bend = self.excess(x), self.power * (2 * rest - 1)
        z = (self.least + excess - self.mean) / self.sd
        slope = self.power * excess * rest / self.sd
        curvature = slope**2 + max(z * slope * bend, 0) + 2 * rest * (1 - rest)
        return 0.5 * z**2 - self.power * x - 2 * np.log(rest), z * slope - bend, curvature

    @property
    def log_normaliser(self) -> float:
        total = scale_prior.log_normaliser_above_zero(self.mean - self.least, self.sd)
        if self.bounded:
            above = special.log_ndtr(np.array([self.mean - 1, self.mean - self.least]) / self.sd)
            total += np.log(1 - self.least) - np.log(-np.expm1(above[0] - above[1]))
        return float(total + np.log(abs(self.power) * np.sqrt(2 * np.pi)))
