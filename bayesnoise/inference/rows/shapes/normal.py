"""Gaussian noise."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesnoise.inference.reals import Reals

from .base import Shape


@dataclass(frozen=True, eq=False)
class NormalShape(Shape):
    name = "normal"
    information = 1.0, 0.5
    furthest = 9.0

    def log_density(self, e: np.ndarray) -> np.ndarray:
        return -0.5 * (e * e + np.log(2 * np.pi))

    def slope(self, e: np.ndarray) -> np.ndarray:
        return e

    def curvature(self, e: np.ndarray) -> np.ndarray:
        return np.ones(e.shape)

    def cdf(self, e: np.ndarray) -> np.ndarray:
        return special.ndtr(e)

    def log_tail(self, e: np.ndarray, side: Reals) -> np.ndarray:
        return special.log_ndtr(-side * e)

    def quantile(self, q: Reals) -> Reals:
        return special.ndtri(q)

    @property
    def variance(self) -> float:
        return 1.0

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return rng.standard_normal(size)
