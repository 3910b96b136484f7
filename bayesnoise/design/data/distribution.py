"""What the design needs to know of one numeric column. Weight 2 counts exactly as the row twice."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_GRID = 2_001  # points that stand in for a column with more distinct values than this
_WILD = 4.0  # interquartile ranges beyond a quartile


@dataclass(frozen=True)
class Squash:
    """A smooth, increasing map that is the identity between two fences and bounded beyond them.

    Without it a few far rows take most of the knots, and the mean can pass through each of them.
    """

    lower: float
    upper: float
    reach: float  # how far beyond a fence the map can go

    def __call__(self, x: np.ndarray) -> np.ndarray:
        inside = np.clip(x, self.lower, self.upper)
        excess = x - inside
        return inside + excess / (1 + np.abs(excess) / self.reach)

    def slope(self, x: float) -> float:
        return 1 / (1 + max(self.lower - x, x - self.upper, 0) / self.reach) ** 2


@dataclass(frozen=True, eq=False)
class Distribution:
    values: np.ndarray  # distinct and sorted
    counts: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray | None) -> "Distribution":
        if weights is None:
            return cls(*np.unique(x, return_counts=True))
        values, position = np.unique(x, return_inverse=True)
        return cls(values, np.bincount(position, weights))

    @property
    def lo(self) -> float:
        return float(self.values[0])

    @property
    def hi(self) -> float:
        return float(self.values[-1])

    @cached_property
    def is_constant(self) -> bool:
        """Whether the values are all equal, or differ by rounding error alone."""
        return self.hi - self.lo <= max(8 * np.spacing(max(-self.lo, self.hi)), 1e-100)

    @cached_property
    def mean(self) -> float:
        return self.lo + float(np.average(self.values - self.lo, weights=self.counts))

    @cached_property
    def sd(self) -> float:
        return float(np.sqrt(np.average((self.values - self.mean) ** 2, weights=self.counts)))

    @cached_property
    def bulk(self) -> "Distribution":
        """The same distribution with its wild values pulled in. A Gaussian has none."""
        if len(self.values) < 5:
            return self
        q1, q3 = self.values[[len(self.values) // 4, -1 - len(self.values) // 4]]
        return Distribution(np.clip(self.values, q1 - _WILD * (q3 - q1), q3 + _WILD * (q3 - q1)), self.counts)

    def quantile(self, q: float) -> float:
        total = np.cumsum(self.counts, dtype=float)
        return float(self.values[np.searchsorted(total, q * total[-1] * (1 - 1e-12))])

    def share_up_to(self, value: float) -> float:
        return float(self.counts[self.values <= value].sum() / self.counts.sum())

    def distinct_quantile(self, q: np.ndarray) -> np.ndarray:
        position = q * (len(self.values) - 1)
        below = np.minimum(position.astype(int), len(self.values) - 2)
        return self.values[below] + (position - below) * (self.values[below + 1] - self.values[below])

    @cached_property
    def grid(self) -> tuple[np.ndarray, np.ndarray]:
        """A few points and their probabilities, which stand in for the column in averages over the rows."""
        if len(self.values) <= _GRID:
            return self.values, self.counts / self.counts.sum()
        total = np.cumsum(self.counts, dtype=float)
        picks = np.searchsorted(total, (np.arange(_GRID) + 0.5) / _GRID * total[-1])
        return self.values[picks], np.full(_GRID, 1 / _GRID)

    @cached_property
    def squash(self) -> Squash | None:
        """The map that pulls a long tail in, or None where no value lies beyond Tukey's fences."""
        q1, q3 = self.distinct_quantile(np.array([0.25, 0.75]))
        spread = float(q3 - q1)
        squash = Squash(float(q1) - 1.5 * spread, float(q3) + 1.5 * spread, 2 * spread)
        excess = max(squash.lower - self.lo, self.hi - squash.upper)
        return squash if excess > 1e-6 * spread else None

    @cached_property
    def gaps(self) -> np.ndarray:
        """Wide stretches without data, as rows of (start, end)."""
        if len(self.values) < 4:
            return np.empty((0, 2))
        z = self.squash(self.values) if self.squash else self.values
        steps = np.diff(z)
        wide = np.flatnonzero(steps > 0.1001 * (z[-1] - z[0]))
        if len(wide):
            wide = wide[steps[wide] > 4.001 * np.median(steps)]  # evenly spaced settings are no gaps
        return np.column_stack([self.values[wide], self.values[wide + 1]])

    @property
    def rounding_step(self) -> float:
        """The step to which the values were rounded, or 0 where nothing shows that they were."""
        if self.counts.max() <= 1:
            return 0.0
        steps = np.diff(self.values)
        steps = steps[steps > 1e-9 * (self.bulk.hi - self.bulk.lo)]
        multiples = steps / steps.min()
        # Heaps that a coarse instrument leaves lie on a lattice, and its points are seldom all in use.
        on_lattice = np.abs(multiples - np.round(multiples)).max() < 0.01
        return float(steps.min()) if len(steps) >= 10 or (on_lattice and len(steps) > 1) else 0.0
