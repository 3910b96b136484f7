"""What is known of each row's target: its value, or only two ends between which it lies."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np


class Bounds(NamedTuple):
    """The range to which a target is clipped. An infinite end is no bound."""

    lower: float = -np.inf
    upper: float = np.inf

    @property
    def are_open(self) -> bool:
        return self.lower == -np.inf and self.upper == np.inf

    def clip(self, t: np.ndarray) -> np.ndarray:
        return t if self.are_open else np.clip(t, self.lower, self.upper)

    def meet(self, other: "Bounds") -> "Bounds":
        """Return the range that lies within both."""
        return Bounds(max(self.lower, other.lower), min(self.upper, other.upper))


@dataclass(frozen=True, eq=False)
class Readings:
    """The targets of some rows, each known to lie from `lower` to `upper`, which may be infinite.

    A row is censored where the two differ. `values` holds the exact targets. A censored row has a finite
    stand-in, for starting points and plots.
    """

    values: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def exact(cls, values: np.ndarray) -> "Readings":
        return cls(values, values, values)

    @classmethod
    def marked(cls, values: np.ndarray, sides: np.ndarray) -> "Readings":
        """Return targets whose truth is below the value where `sides` is −1, and above it where that is 1."""
        return cls(values, np.where(sides < 0, -np.inf, values), np.where(sides > 0, np.inf, values))

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def censored(self) -> np.ndarray:
        """The positions of the censored rows."""
        return np.empty(0, int) if self.lower is self.upper else np.flatnonzero(self.lower < self.upper)

    @property
    def are_exact(self) -> bool:
        return not len(self.censored)

    @property
    def is_exact(self) -> np.ndarray:
        """A mask of the rows that are not censored."""
        return ~(self.lower < self.upper)

    @property
    def sides(self) -> np.ndarray:
        """Each row's side of censoring: −1 if it has only an upper end, 1 if only a lower one, or else 0."""
        return (1.0 * (self.upper == np.inf) - (self.lower == -np.inf)) * ~self.is_exact

    def take(self, rows: slice | np.ndarray) -> "Readings":
        if self.lower is self.upper:
            return Readings.exact(self.values[rows])
        return Readings(self.values[rows], self.lower[rows], self.upper[rows])

    def within(self, bounds: Bounds) -> "Readings":
        """Return what these readings of a clipped target say of its value before it was clipped."""
        if bounds.are_open:
            return self
        lower, upper = bounds.clip(self.lower), bounds.clip(self.upper)
        # "Above the lower bound" leaves out the heap there, as "below the upper bound" does.
        has_floor = (lower == bounds.lower) & ~((self.lower == bounds.lower) & (self.sides > 0))
        has_ceiling = (upper == bounds.upper) & ~((self.upper == bounds.upper) & (self.sides < 0))
        return Readings(
            bounds.clip(self.values),
            np.where(has_floor, -np.inf, lower),
            np.where(has_ceiling, np.inf, upper),
        )
