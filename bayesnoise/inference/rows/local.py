"""A row's cost near its scaled residual e = (z − y)√β, to second order.

An exact row has one e, and costs −ln of the density there. A censored row has one for each of its ends, and
costs −ln of the probability between them. Both say how the cost changes when e moves by given amounts, which
is all that the chain rule needs.
"""

from functools import cached_property

import numpy as np

from bayesnoise.inference.reals import Reals

from .shapes import Shape

_MOST_LOG_SLOPE = 60.0  # only rounding passes this, at a search's trial point many millions of scales out


class AtValue:
    def __init__(self, shape: Shape, e: np.ndarray) -> None:
        self._shape, self._e = shape, e
        self.cost, self.slope = shape.cost_and_slope(e)

    def along(self, move: Reals) -> np.ndarray:
        """Return the first derivative along a move of e."""
        return self.slope * move

    def bend(self, move: Reals, other: Reals) -> np.ndarray:
        """Return the second derivative along two moves."""
        return self._curvature * (move * other)

    @cached_property
    def _curvature(self) -> np.ndarray:
        return self._shape.curvature(self._e)


class BetweenEnds:
    """The cost of censored rows, each −ln of the probability between its ends.

    The first axis of e is for the ends. `signs` is 1 at a lower end, −1 at an upper one, and 0 at none.
    """

    def __init__(self, shape: Shape, e: np.ndarray, signs: np.ndarray) -> None:
        self._shape, self._e = shape, e
        lower = np.where(signs[0] > 0, e[0], -np.inf)
        upper = np.where(signs[-1] < 0, e[-1], np.inf)
        self.cost = -shape.log_between(lower, upper)
        self.by_end = signs * np.exp(np.minimum(shape.log_density(e) + self.cost, _MOST_LOG_SLOPE))
        self.slope = self.by_end.sum(axis=0)

    def along(self, move: Reals) -> np.ndarray:
        return np.sum(self.by_end * move, axis=0)

    def bend(self, move: Reals, other: Reals) -> np.ndarray:
        return self.along(move) * self.along(other) - self.along(self._decay * move * other)

    @cached_property
    def _decay(self) -> np.ndarray:
        return self._shape.slope(self._e)
