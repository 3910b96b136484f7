"""The rivals of a sharp feature: one wild row, and a burst of noise.

Under calm noise either of them looks like detail, since a patch can follow a few of its rows. So a patch
must still pay without its most telling row, and it must beat noise that is free to be loudest at its centre.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from bayesnoise.design.terms.patches import Points
from bayesnoise.inference.mode.leftover import Leftover

_IGNORED = 1e6  # times the noise's variance, for a row that is to have no say
_QUIETEST = 0.5  # share of the rows: the furthest, which have one variance between them
_REWEIGHTINGS = 3
_WIDE, _ROWS_A_COLUMN = 150, 2


@dataclass(frozen=True, eq=False)
class Rivals:
    target: np.ndarray
    counts: np.ndarray

    def without_top_row(self, leftover: Leftover, column: np.ndarray, points: Points) -> Leftover:
        """Mute the row that speaks most for this column, along with any copies of it."""
        top = np.argmax(leftover.support(column) / self.counts)
        is_same_place = (points.coordinates == points.coordinates[top]).all(axis=1)
        copies = is_same_place & (self.target == self.target[top])
        variance = _IGNORED * self.counts[top] / leftover.root[top] ** 2
        return leftover.with_columns(copies[:, None].astype(float), variance)

    def with_burst(self, leftover: Leftover, distances: np.ndarray) -> Leftover:
        """Give the rows the likeliest variances among all that fall with distance, and solve again."""
        held = _held_columns(leftover)
        variances, found = self._burst(leftover.holding(held), distances)
        return leftover.reweighted(variances, self.counts) if held else found

    def lead_over_burst(self, before: Leftover, after: Leftover, *orders: np.ndarray) -> float:
        """Return the log evidence that a patch gains, where the noise may fall along any of these orders."""
        held = _held_columns(before)
        with_it, without = (
            max(self._burst(each.holding(held), order)[1].evidence for order in orders)
            for each in (after, before)
        )
        return with_it - without

    def _burst(self, leftover: Leftover, distances: np.ndarray) -> tuple[np.ndarray, Leftover]:
        ring = np.unique(distances.round(9), return_inverse=True)[1]
        inside = np.cumsum(np.bincount(ring, self.counts)) < (1 - _QUIETEST) * leftover.rows
        ring = np.minimum(ring, inside.sum())
        counts = np.bincount(ring, self.counts)
        found = leftover
        variances = np.ones(len(ring))
        for _ in range(_REWEIGHTINGS):
            doubt = np.sum(found.loadings**2, axis=1) * found.squares / found.rows
            squares = np.bincount(ring, variances * (found.residuals**2 + doubt)) / counts
            variances = isotonic_regression(squares, weights=counts, increasing=False).x[ring]
            found = leftover.reweighted(variances, self.counts)
        return variances, found


def _held_columns(leftover: Leftover) -> int:
    """Return how many of the mean's columns to hold during a burst: all of a wide mean's, or else none.

    To solve a wide mean again for each burst would take most of a fit's time.
    """
    rows, width = leftover.loadings.shape
    return width if width > _WIDE and rows > _ROWS_A_COLUMN * width else 0
