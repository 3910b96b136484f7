"""Φ or Ψ as a pass over the rows sees it: dense, which is the plain reference, or by each row's non-zeros.

A view reads chunks of columns, and translates between the side's coefficients and those of its chunks.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesnoise.inference.linalg.factor import Factor
from bayesnoise.inference.problem import Matrix


class DenseColumns(NamedTuple):
    matrix: np.ndarray

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        return self.matrix @ coefficients

    def project(self, x: np.ndarray) -> np.ndarray:
        return x @ self.matrix

    def gram(self, weights: np.ndarray) -> np.ndarray:
        rows = self.matrix * np.sqrt(np.abs(weights))[:, None]
        if weights.min() >= 0:
            return rows.T @ rows  # BLAS does half the work for this form
        negative = rows[weights < 0]
        return rows.T @ rows - 2 * (negative.T @ negative)

    def cross(self, other: Any, weights: np.ndarray) -> np.ndarray:
        return self.matrix.T @ (other.matrix * weights[:, None])

    def variance(self, spread: Factor) -> np.ndarray:
        return spread.row_variance(self.matrix)

    def less(self, other: "DenseColumns", share: np.ndarray) -> "DenseColumns":
        return DenseColumns(self.matrix - share[:, None] * other.matrix)

    def by_level(self, level: np.ndarray, levels: int, weights: np.ndarray) -> np.ndarray:
        """Sum each level's rows under each row of `weights`, giving (levels, len(weights), columns)."""
        from scipy.sparse import csc_array

        count, n = weights.shape
        places = level[:, None] * count + np.arange(count)
        adder = csc_array((weights.T.ravel(), places.ravel(), np.arange(n + 1) * count), (levels * count, n))
        return (adder @ self.matrix).reshape(levels, count, self.matrix.shape[1])

    def at_level(self, level: np.ndarray, by_level: np.ndarray) -> np.ndarray:
        """Each row times its level's row of `by_level`."""
        return np.einsum("nm,nm->n", self.matrix, by_level.take(level, axis=0))


class SparseColumns(NamedTuple):
    at: np.ndarray
    values: np.ndarray
    width: int
    packed: int = 0  # how many of the non-zeros, from the first, are in fours of adjacent columns

    def in_fours(self) -> "SparseColumns":
        follows, fours = (self.at[1:] == self.at[:-1] + 1).all(axis=1), [-1]
        for j in range(len(follows) - 2):
            if j > fours[-1] and follows[j : j + 3].all():
                fours += range(j, j + 4)
        order = list(dict.fromkeys([*fours[1:], *range(len(self.at))]))
        return SparseColumns(self.at[order], self.values[order], self.width, len(fours) - 1)

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        return _kernels().times(self.at, self.values, coefficients)

    def project(self, x: np.ndarray) -> np.ndarray:
        return _kernels().project(self.at, self.values, self.width, x)

    def gram(self, weights: np.ndarray) -> np.ndarray:
        return _kernels().half_gram(*self, weights)

    def cross(self, other: Any, weights: np.ndarray) -> np.ndarray:
        out = np.zeros((self.width, other.width))
        (fours, rest), (other_fours, other_rest) = self._parts(), other._parts()
        _kernels().add_cross(*rest, *other_rest, weights, out)
        if self.packed or other.packed:
            _kernels().add_by_fours(self.at, self.values, self.packed, *other_fours, weights, out)
            out += _kernels().add_by_fours(*other_rest, 0, *fours, weights, np.zeros(out.shape[::-1])).T
        return out

    def _parts(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(self.at[part], self.values[part]) for part in (np.s_[: self.packed], np.s_[self.packed :])]

    def variance(self, spread: np.ndarray) -> np.ndarray:
        return _kernels().variance(self.at, self.values, self.packed, spread)

    def by_level(self, level: np.ndarray, levels: int, weights: np.ndarray) -> np.ndarray:
        count = len(weights)
        places = level * np.int32(count) + np.arange(count, dtype=np.int32)[:, None]
        sums = SparseColumns(places, weights, levels * count).cross(self, np.ones(len(level)))
        return sums.reshape(levels, count, self.width)

    def at_level(self, level: np.ndarray, by_level: np.ndarray) -> np.ndarray:
        return np.einsum("jn,jn->n", self.values, by_level[level, self.at])


class DenseView(NamedTuple):
    matrix: Matrix

    def read(self, rows: slice) -> DenseColumns:
        return DenseColumns(self.matrix.dense(rows))

    def inward(self, coefficients: np.ndarray) -> np.ndarray:
        """Convert the side's coefficients to those that a chunk's `times` takes."""
        return coefficients

    def spread(self, factor: Factor) -> Any:
        """Convert the factor of the coefficients' precision to the form that a chunk's `variance` takes."""
        return factor

    def outward(self, sums: np.ndarray) -> np.ndarray:
        """Convert sums from a chunk's `project`, or the first axis of `cross`, to the side's coefficients."""
        return sums

    def gram(self, sums: np.ndarray) -> np.ndarray:
        """Convert sums from a chunk's `gram` to the Gram matrix of the side's coefficients."""
        return sums


class SparseView(NamedTuple):
    matrix: Matrix

    def read(self, rows: slice) -> SparseColumns:
        return SparseColumns(*self.matrix.sparse(rows), len(self.matrix.transform))

    def inward(self, coefficients: np.ndarray) -> np.ndarray:
        return self.matrix.thin_transform @ coefficients

    def spread(self, factor: Factor) -> Any:
        transform = self.matrix.thin_transform
        if isinstance(transform, np.ndarray):
            loadings = factor.loadings(transform)
            return loadings @ loadings.T
        return np.ascontiguousarray(transform @ (transform @ factor.covariance).T)

    def outward(self, sums: np.ndarray) -> np.ndarray:
        return self.matrix.thin_transform.T @ sums

    def gram(self, sums: np.ndarray) -> np.ndarray:
        return self.outward(self.outward(sums + sums.T - np.diag(sums.diagonal())).T)


def _kernels() -> Any:
    """Import the compiled sums on first use, so that small fits never pay for loading numba."""
    from . import sparse_kernels

    return sparse_kernels
