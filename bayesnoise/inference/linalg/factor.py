"""The factorisation of a Gaussian's precision A, and all that the engines ask of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from bayesnoise._util.work import spend

from .bordered import Partition

_BAND = 96  # columns of a triangle that are multiplied at once


def times_triangle(rows: np.ndarray, triangle: np.ndarray) -> np.ndarray:
    """Return `rows @ triangle`, skipping the zeros below the diagonal. SciPy's routine would hold the GIL."""
    if len(triangle) < 2 * _BAND:
        return rows @ triangle
    found = np.empty((len(rows), len(triangle)), order="F")
    for start in range(0, len(triangle), _BAND):
        stop = start + _BAND
        np.matmul(rows[:, :stop], triangle[:stop, start:stop], out=found[:, start:stop])
    return found


class IllConditioned(np.linalg.LinAlgError):
    """The matrix is too near singular for Cholesky."""


@dataclass(frozen=True, eq=False)
class Factor:
    """An upper triangular U with UUᵀ = A⁻¹. Vectors are columns, and rows of a design are rows."""

    root: np.ndarray

    @classmethod
    def of(cls, precision: np.ndarray, least_pivot: float = 0.0) -> "Factor":
        """Factorise a precision by Cholesky, or raise `IllConditioned`.

        A pivot below `least_pivot` times its diagonal entry has lost too many digits.
        """
        spend(len(precision) ** 3)
        root, info = lapack.dpotrf(precision, lower=False, clean=True)
        if info or not (root.diagonal() ** 2 > least_pivot * precision.diagonal()).all():
            raise IllConditioned
        return cls.of_triangle(root)

    @classmethod
    def of_triangle(cls, triangle: np.ndarray) -> "Factor":
        """Return the factor of A, from an upper triangular R with RᵀR = A."""
        return cls(lapack.dtrtri(triangle, lower=False)[0] if len(triangle) else triangle)

    def __len__(self) -> int:
        return len(self.root)

    @property
    def partition(self) -> Partition:
        return Partition(0, 0)

    @property
    def half_log_det(self) -> float:
        """½ ln|A|."""
        return -float(np.log(np.abs(self.root.diagonal())).sum())

    @cached_property
    def covariance(self) -> np.ndarray:
        return self.root @ self.root.T

    def whiten(self, b: np.ndarray) -> np.ndarray:
        """Uᵀb, whose squared length is bᵀA⁻¹b."""
        return self.root.T @ b

    def colour(self, z: np.ndarray) -> np.ndarray:
        """Uz, which is a draw if z is standard normal."""
        return self.root @ z

    def solve(self, b: np.ndarray) -> np.ndarray:
        return self.colour(self.whiten(b))

    def sandwich(self, matrix: np.ndarray) -> np.ndarray:
        """Uᵀ matrix U, for a symmetric matrix."""
        return times_triangle(times_triangle(matrix, self.root).T, self.root)

    def loadings(self, rows: np.ndarray) -> np.ndarray:
        """Return `rows @ U`, which says how each row's predictor depends on the z of `colour`."""
        return times_triangle(rows, self.root)

    def row_variance(self, rows: np.ndarray) -> np.ndarray:
        loadings = self.loadings(rows)
        return np.einsum("nm,nm->n", loadings, loadings)

    def draws(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Return n draws from Normal(0, A⁻¹), as (n, size)."""
        return rng.standard_normal((n, len(self))) @ self.root.T

    def leading(self, size: int) -> "Factor":
        """Return the factor of the first `size` entries, given the others."""
        return Factor(self.root[:size, :size])
