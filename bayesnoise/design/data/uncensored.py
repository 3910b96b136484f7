"""The mean and sd that a censored target would have, had every row been seen.

They set the units of the priors. Those of the recorded values would not do: with 90% of the rows at a limit,
their sd is a small share of the true one, and every effect would be shrunk to match.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from .distribution import Distribution

_STEPS, _HALVINGS, _SETTLED = 100, 30, 1e-14


class GaussianFit(NamedTuple):
    mean: float
    sd: float
    log_likelihood: float  # a row, less ½ ln 2π for each exact one


class Recorded(NamedTuple):
    """A target's distinct pairs of a value and a side, which is −1 or 1 for a bound and 0 if exact."""

    values: np.ndarray
    sides: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, sides: np.ndarray, weights: np.ndarray | None) -> "Recorded":
        pairs = Distribution.of(values + 1j * sides, weights)
        return cls(pairs.values.real, pairs.values.imag, pairs.counts)

    def gaussian(self, values: np.ndarray) -> GaussianFit:
        """Fit one Gaussian to `values`, which are this target's own on some scale.

        The log likelihood is concave in mean/sd and 1/sd (Olsen 1978), so Newton's method finds its maximum.
        Two more exact rows of half weight, one sd either side of the recorded mean, keep that finite.
        """
        centre = np.average(values, weights=self.counts)
        unit = float(np.sqrt(np.average((values - centre) ** 2, weights=self.counts)))
        rows = np.column_stack([-np.ones(len(values) + 2), np.append((values - centre) / unit, [-1, 1])])
        sides = np.append(self.sides, [0, 0])
        counts = np.append(self.counts, [0.5, 0.5])
        is_exact, shares = sides == 0, counts / counts.sum()
        exact = shares @ is_exact

        def cost(at: np.ndarray) -> float:
            e = rows @ at
            each = np.where(is_exact, e**2 / 2, -special.log_ndtr(-sides * e))
            return float(shares @ each - exact * np.log(at[1])) if at[1] > 0 else np.inf

        at = np.array([0.0, 1.0])
        for _ in range(_STEPS):
            e = rows @ at
            hazard = sides * np.exp(-(e**2) / 2 - special.log_ndtr(-sides * e)) / np.sqrt(2 * np.pi)
            slope = np.where(is_exact, e, hazard)
            curvature = np.where(is_exact, 1, hazard * (hazard - e))
            gradient = (shares * slope) @ rows - [0, exact / at[1]]
            step = -np.linalg.solve(
                rows.T * (shares * curvature) @ rows + np.diag([0, exact / at[1] ** 2]), gradient
            )
            if -gradient @ step < _SETTLED:
                break
            trials, least = (at + step / 2**k for k in range(_HALVINGS)), cost(at)
            at = next((each for each in trials if cost(each) <= least), at)
        return GaussianFit(
            float(centre + unit * at[0] / at[1]), float(unit / at[1]), -cost(at) - exact * np.log(unit)
        )
