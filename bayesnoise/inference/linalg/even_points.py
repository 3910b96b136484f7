"""Fixed points that stand for a standard normal vector better than random ones do."""

from functools import cache

import numpy as np
from scipy import special

_STRIDE = (1 + 5**0.5) / 2  # irrational, so that its multiples fill (0, 1) evenly
_PASSES = 3


@cache
def even_points(count: int, dimensions: int) -> np.ndarray:
    """Return a Latin hypercube, (count, dimensions), whose columns have mean 0 and variance 1.

    Each column holds the same evenly spaced quantiles. Their order is chosen, a column at a time, to leave
    it all but uncorrelated with the columns before it.
    """
    quantiles = special.ndtri((np.arange(count) + 0.5) / count)
    quantiles /= quantiles.std()
    points = np.empty((count, dimensions))
    for j in range(dimensions):
        column = np.sin(_STRIDE * (j + 1) * np.arange(1, count + 1) ** 2)
        earlier = points[:, :j]
        ridge = earlier.T @ earlier + max(j - count / 2, 0) * np.eye(j)  # so many can't all be uncorrelated
        for _ in range(_PASSES):
            column = column - earlier @ np.linalg.solve(ridge, earlier.T @ column)
            column = quantiles[np.argsort(np.argsort(column))]
        points[:, j] = column
    points.setflags(write=False)
    return points
