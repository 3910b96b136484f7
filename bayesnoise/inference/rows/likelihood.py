"""Each row's cost, −ln p(t | y, η), and its derivatives in the mean y, in η = ln β and in the law's θ.

The dense pass, the sparse pass, screening and leave-one-out all take them from here, or for any law but the
Gaussian from `shaped`. A cost is averaged over y ~ Normal(y, v), which is how the uncertainty of the mean
reaches the noise. It includes that of the floor, and counts by the row's weight.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesnoise.inference.reals import Reals

from .floor import Floor, wall
from .law import Law
from .readings import Readings
from .series import Earlier


class OnMean(NamedTuple):
    cost: float
    weight: np.ndarray  # twice the slope in v: the row's precision for y
    pull: np.ndarray  # minus the slope in y


class OnLaw(NamedTuple):
    """Derivatives in θ. Rows are on the last axis."""

    slopes: np.ndarray
    curvature: np.ndarray
    with_eta: np.ndarray  # the derivative of those slopes in η
    cross: np.ndarray  # the derivative of the pull in θ
    stiffness: np.ndarray  # the curvature in y, of which `OnMean.weight` is a smoothed form


class OnNoise(NamedTuple):
    """Derivatives in η. The curvatures allow for the row's own effect on v, through its leverage h."""

    cost: float
    slope: np.ndarray
    observed: np.ndarray
    expected: np.ndarray  # never negative
    cross: np.ndarray  # the derivative of the pull in η
    wall: Reals  # the floor's share of each row's cost
    law: OnLaw | None = None

    def in_scatter(self, share: Reals) -> "OnNoise":
        """Return the derivatives in the η of the scatter alone, given its `share` from `with_errors`."""
        if not np.ndim(share):
            return self
        return self._replace(
            slope=share * self.slope,
            observed=share * (share * self.observed - (1 - share) * self.slope),
            expected=share * share * self.expected,
            cross=share * self.cross,
            law=self.law and self.law._replace(with_eta=share * self.law.with_eta),
        )


def with_errors(eta: np.ndarray, stated: Reals) -> tuple[np.ndarray, Reals]:
    """Return the log precision of the whole noise, whose variance is `stated` + exp(−η), and its slope in η.

    That slope is the scatter's share of the variance. `stated` is a bare 0 where no error is stated.
    """
    if not np.ndim(stated):
        return eta, 1.0
    share = 1 / (1 + stated * np.exp(eta))
    return eta + np.log(share), share


def of_rows(values: Reals, rows: slice | np.ndarray) -> Reals:
    """Return the values of these rows, or the one that all the rows have."""
    return values[rows] if isinstance(values, np.ndarray) else values


class ByCensoring(NamedTuple):
    """Some observations in two parts: the exact rows, and then the censored ones."""

    parts: list["Observations"]
    places: tuple[np.ndarray, np.ndarray]
    order: np.ndarray  # puts the two parts, once joined, back in the order of the rows


@dataclass(frozen=True, eq=False)
class Observations:
    """Some rows' targets, in their own units, and all else that their costs need."""

    readings: Readings
    counts: np.ndarray
    floor: Floor
    stated: Reals = 0.0  # the variance of each row's stated error, in z
    tilt: Reals = 0.0  # what each row adds to the shape's skew
    earlier: Earlier | None = None  # where each row is taken given the one before it in a series

    def take(self, rows: np.ndarray) -> "Observations":
        stated, tilt = of_rows(self.stated, rows), of_rows(self.tilt, rows)
        return Observations(self.readings.take(rows), self.counts[rows], self.floor, stated, tilt)

    @cached_property
    def split(self) -> ByCensoring:
        places = np.flatnonzero(self.readings.is_exact), self.readings.censored
        order = np.argsort(np.concatenate(places), kind="stable")
        return ByCensoring([self.take(each) for each in places], places, order)

    def once(self) -> "Observations":
        """Return one copy of each row, or the whole of one that weighs less."""
        return replace(self, counts=np.minimum(self.counts, 1))

    def as_gaussian(self, law: Law) -> "GaussianRows":
        z, _, floor = self.mapped(law)
        return GaussianRows(z, self.counts, floor)

    def mapped(self, law: Law) -> tuple[np.ndarray, Reals, Reals]:
        """Return z, the log Jacobian and the floor. In a series, each row is taken given the one before."""
        z, log_slope = law.target_map.forward(self.readings.values)
        if not self.earlier:
            return z, log_slope, self.floor.at(log_slope)
        target, carry = self.earlier
        z = z - carry.share * law.target_map.forward(target)[0]
        return z, log_slope, self.floor.at(log_slope) * np.exp(-carry.gain)


@dataclass(frozen=True, eq=False)
class GaussianRows:
    """Exact rows under Gaussian noise. Costs leave out the constants and ½βv, which ½ ln|A| accounts for."""

    z: np.ndarray
    counts: np.ndarray
    floor: Reals

    def on_mean(self, y: np.ndarray, eta: np.ndarray, v: Reals = 0.0) -> OnMean:
        weight = self.counts * np.exp(eta)
        return OnMean(np.nan, weight, weight * (self.z - y))  # the cost comes with `on_noise`

    def on_noise(self, y: np.ndarray, eta: np.ndarray, v: Reals) -> OnNoise:
        beta, r, half = np.exp(eta), self.z - y, 0.5 * self.counts
        pull, rest = beta * r, 1 - beta * v
        squared = pull * r
        cost, slope, expected = squared - eta, squared - rest, rest * rest
        observed, floor = squared + rest - expected, np.zeros(1)
        if beta.max(initial=0) * np.max(self.floor) > 1e-5:  # otherwise the wall is below rounding error
            floor = 2 * wall(beta, self.floor)
            cost, slope = cost + floor, slope + 4 * floor
            observed, expected = observed + 16 * floor, expected + 16 * floor
        return OnNoise(
            half @ cost, half * slope, half * observed, half * expected, self.counts * pull, half * floor
        )
