"""The least variance δ² that the noise may have.

Each exact row costs (βδ²)⁴/8. That is a wall, which stops the variance at δ² and leaves it alone well above.
"""

from typing import NamedTuple

import numpy as np

from bayesnoise.inference.reals import Reals

LOG_PRECISION_LIMIT = 200.0  # |ln β| is held below this, so that nothing overflows
WALL_LIMIT = 1e30  # likewise for βδ²


class Floor(NamedTuple):
    least: float  # δ², in z
    rounding: float = 0.0  # the variance that rounding gave the target, in its own units

    def at(self, log_slope: Reals) -> Reals:
        """Return δ² where the target map has this log Jacobian."""
        return np.maximum(self.least, self.rounding * np.exp(2 * log_slope)) if self.rounding else self.least


def wall(beta: np.ndarray, floor: Reals) -> np.ndarray:
    """Return the cost of the floor. Each of its derivatives in η is four times the one before."""
    return np.square(np.square(np.minimum(beta * floor, WALL_LIMIT))) / 8


def log_precision(eta: np.ndarray) -> np.ndarray:
    return np.clip(eta, -LOG_PRECISION_LIMIT, LOG_PRECISION_LIMIT)
