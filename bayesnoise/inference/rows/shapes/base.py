"""What a shape of the noise must answer, and what follows from those answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from bayesnoise.inference.reals import Reals
from bayesnoise.inference.rows.parameter import Parameter


def _spread_out(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes that part doubly exponentially, as a tail that falls as a power needs, and their slope."""
    inner = 2 * np.sinh(steps / 2)
    return np.sinh(inner), np.cosh(inner) * np.cosh(steps / 2)


_NODES, _WIDTHS = _spread_out(np.linspace(-4.6, 4.6, 47))  # 0.2 apart in the middle, and out to ±10,000
_LEGENDRE = np.polynomial.legendre.leggauss(16)  # for each side of the mode, between two bounds
_NEGLIGIBLE = 1e-14
_LEAST_PROBABILITY = 1e-290


@dataclass(frozen=True, eq=False)
class Shape(ABC):
    """The distribution of e = (z − y)√β, with its mode at 0.

    A subclass has one field for each of its `parameters`, whose default is where a search starts. A field
    holds a number, or an array that broadcasts against e.
    """

    name: ClassVar[str]
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    furthest: ClassVar[float] = _NODES[-1]  # no e beyond this adds anything to an average

    @abstractmethod
    def log_density(self, e: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def slope(self, e: np.ndarray) -> np.ndarray:
        """The first derivative of −log_density."""

    @abstractmethod
    def curvature(self, e: np.ndarray) -> np.ndarray:
        """The second derivative of −log_density."""

    @abstractmethod
    def cdf(self, e: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def quantile(self, q: Reals) -> Reals: ...

    @property
    @abstractmethod
    def variance(self) -> Reals: ...

    @property
    def mean(self) -> Reals:
        """The mean of e, which is 0 by symmetry. A skewed shape overrides this and `tail`."""
        return 0.0

    def cost_and_slope(self, e: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """−log_density and `slope`. A shape may override this to share their work."""
        return -self.log_density(e), self.slope(e)

    def tail(self, e: np.ndarray, side: Reals) -> np.ndarray:
        """Return the probability below e where `side` is −1, and above e where it is 1."""
        return self.cdf(-side * e)

    def tilted(self, tilt: Reals) -> "Shape":
        """Return the shape with this added to its skew, if it has one."""
        return self

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return np.asarray(self.quantile(rng.random(size)))

    def blurred(self, variance: np.ndarray) -> "Shape":
        """Return the shape of this family that is nearest to e plus a Gaussian of this variance.

        The match is up to location and scale.
        """
        return self

    def log_tail(self, e: np.ndarray, side: Reals) -> np.ndarray:
        """Return the log of `tail`, however small."""
        tail = self.tail(e, side)
        if not (lost := (tail < _LEAST_PROBABILITY) & np.isfinite(e)).any():
            with np.errstate(divide="ignore"):
                return np.log(tail)
        with np.errstate(all="ignore"):  # that far out, a tail is the density over its rate of decay
            return np.where(lost, self.log_density(e) - np.log(np.abs(self.slope(e))), np.log(tail))

    def log_between(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Return the log probability between two ends, from the nearer tail. Either may be infinite."""
        is_above = lower > -upper
        side = 2.0 * is_above - 1
        near = np.where(is_above, lower, upper)
        far = np.where(is_above, upper, lower)
        beyond_near = self.log_tail(near, side)
        if not np.isfinite(far).any():
            return beyond_near
        with np.errstate(divide="ignore", invalid="ignore"):
            return beyond_near + np.log(-np.expm1(np.fmin(self.log_tail(far, side) - beyond_near, -1e-300)))

    def clipped_quadrature(
        self, lower: np.ndarray, upper: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield nodes and weights for averages over e, clipped at these ends, which may be infinite."""
        for end, side in (lower, -1), (upper, 1):
            if np.isfinite(end).any():
                yield np.clip(end, -self.furthest, self.furthest), self.tail(end, side)
        for lo, hi in (-self.furthest, 0), (0, self.furthest):  # a skewed shape has a kink at its mode
            start, stop = (2 * np.arcsinh(np.arcsinh(np.clip(each, lo, hi)) / 2) for each in (lower, upper))
            for node, weight in zip(*_LEGENDRE, strict=True):
                e, slope = _spread_out((start + stop + node * (stop - start)) / 2)
                yield e, weight * (stop - start) / 2 * slope * np.exp(self.log_density(e))

    def quadrature(self, ndim: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Nodes and weights for averages over e, on a first axis before `ndim` more.

        The two last nodes also stand for all that lies beyond them, so the variance is exact.
        """
        nodes, widths = (each.reshape(-1, *[1] * ndim) for each in (_NODES, _WIDTHS))
        weights = np.exp(self.log_density(nodes)) * widths
        weights /= weights.sum(axis=0)
        squares = weights * nodes**2
        matters = (weights + squares).reshape(len(nodes), -1).max(axis=1) > _NEGLIGIBLE
        if matters[0] or matters[-1]:
            beyond = np.maximum(self.variance + self.mean**2 - squares.sum(axis=0), 0)
            weights[[0, -1]] *= 1 + beyond / np.maximum(squares[0] + squares[-1], _NEGLIGIBLE)
        return nodes[matters], weights[matters]

    @cached_property
    def information(self) -> tuple[float, float]:
        """Fisher's information in one row: on y, in units of β, and on ln β."""
        nodes, weights = self.quadrature()
        slopes = self.slope(nodes)
        return float(weights @ slopes**2), float(weights @ (nodes * slopes - 1) ** 2 / 4)
