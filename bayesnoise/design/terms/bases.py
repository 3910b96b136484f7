"""Frozen functions of the inputs. Each gives a fixed number of non-zeros a row, in raw, unwhitened form."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from bayesnoise.design.data.columns import unseen_level
from bayesnoise.design.data.distribution import Distribution, Squash
from bayesnoise.design.data.kinds import level_label
from bayesnoise.design.data.table import Table
from bayesnoise.design.formula.syntax import Input

from .bspline import cubic_bsplines

_GATHER_BELOW = 30_000  # multiplications; fewer take less time than making a SciPy matrix
_DENSE_FROM = 40  # non-zeros a row; with so many, in a quarter of the columns or more, BLAS is faster


class Sparse(NamedTuple):
    """A matrix of n rows, held as the columns and values of its non-zeros: (non-zeros a row, n) each."""

    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def dense(cls, values: np.ndarray) -> "Sparse":
        return cls(np.broadcast_to(np.arange(len(values), dtype=np.int32)[:, None], values.shape), values)

    def times(self, other: "Sparse", width: int) -> "Sparse":
        """Return the row-by-row Kronecker product with `other`, which has `width` columns."""
        shape = len(self.values) * len(other.values), self.values.shape[1]
        columns = self.columns[:, None] * np.int32(width) + other.columns
        return Sparse(columns.reshape(shape), (self.values[:, None] * other.values).reshape(shape))

    def dot(self, matrix: np.ndarray) -> np.ndarray:
        count, n = self.values.shape
        if count * n * matrix[0].size < _GATHER_BELOW:
            return np.einsum("jn,jn...->n...", self.values, matrix[self.columns])
        from scipy.sparse import csr_array

        parts = self.values.T.ravel(), self.columns.T.ravel(), np.arange(n + 1) * count
        rows = csr_array(parts, shape=(n, len(matrix)))
        return (rows.toarray() if count >= max(_DENSE_FROM, len(matrix) / 4) else rows) @ matrix


class Basis(Protocol):
    @property
    def width(self) -> int: ...

    def rows(self, table: Table) -> Sparse: ...


@dataclass(frozen=True)
class Axis:
    """An input mapped onto [0, 1]: held at the ends of the training range, with long tails pulled in."""

    input: Input
    lo: float
    hi: float
    squash: Squash | None

    @classmethod
    def over(cls, each: Input, found: Distribution, *, squash: bool = True) -> "Axis":
        return cls(each, found.lo, found.hi, found.squash if squash else None)

    def _ends(self) -> np.ndarray:
        ends = np.array([self.lo, self.hi])
        return self.squash(ends) if self.squash else ends

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = np.clip(x, self.lo, self.hi)
        start, end = self._ends()
        return ((self.squash(x) if self.squash else x) - start) / (end - start)

    def slope(self, x: float) -> float:
        start, end = self._ends()
        return float((self.squash.slope(x) if self.squash else 1) / (end - start))


@dataclass(frozen=True)
class Line:
    input: Input
    centre: float
    scale: float

    @property
    def width(self) -> int:
        return 1

    def rows(self, table: Table) -> Sparse:
        return Sparse.dense((table.of(self.input)[None] - self.centre) / self.scale)


@dataclass(frozen=True, eq=False)
class Levels:
    column: str
    values: np.ndarray  # sorted, as the table stores them
    labels: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.values)

    def find(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """Return the position of each row's level, and whether that level is known and not excluded."""
        x = table.values[self.column]
        position = np.minimum(np.searchsorted(self.values, x), self.width - 1)
        known = self.values[position] == x
        if not (known.all() or table.allows_new or self.column in table.excluded):
            raise unseen_level(self.column, level_label(x[~known][0]), self.labels)
        return position.astype(np.int32), known & (self.column not in table.excluded)

    def positions(self, table: Table) -> np.ndarray:
        return self.find(table)[0]

    def rows(self, table: Table) -> Sparse:
        """Return an indicator column for each level.

        An excluded factor stands at the average of its levels. A new level has no column.
        """
        if self.column in table.excluded:
            return Sparse.dense(np.full((self.width, len(table)), 1 / self.width))
        position, known = self.find(table)
        return Sparse(position[None], known[None].astype(float))


@dataclass(frozen=True, eq=False)
class Spline:
    """Cubic B-splines. Beyond the training range they go on as straight lines, or hold their edge values."""

    axis: Axis
    knots: np.ndarray  # on [0, 1], each end four times
    extend: bool

    @property
    def width(self) -> int:
        return len(self.knots) - 4

    def at(self, x: np.ndarray) -> Sparse:
        columns, values = cubic_bsplines(self.axis(x), self.knots)
        lo, hi = self.axis.lo, self.axis.hi
        if self.extend and (x.min() < lo or x.max() > hi):
            # At an end only the outer two B-splines have a slope: ±3 over the width of the outer interval.
            below = np.minimum(x - lo, 0) * self.axis.slope(lo) * 3 / self.knots[4]
            above = np.maximum(x - hi, 0) * self.axis.slope(hi) * 3 / (1 - self.knots[-5])
            values += np.array([-below, below, -above, above])
        return Sparse(columns, values)

    def rows(self, table: Table) -> Sparse:
        return self.at(table.of(self.axis.input))


@dataclass(frozen=True)
class Cycle:
    """Cubic B-splines on evenly spaced knots around a circle."""

    input: Input
    origin: float
    period: float
    width: int

    def at(self, x: np.ndarray) -> Sparse:
        phase = np.mod((x - self.origin) / self.period, 1)
        columns, values = cubic_bsplines(phase, np.arange(-3, self.width + 4) / self.width)
        return Sparse(columns % np.int32(self.width), values)

    def rows(self, table: Table) -> Sparse:
        return self.at(table.of(self.input))


@dataclass(frozen=True, eq=False)
class Surface:
    """Products of one wave per input: order 0 is 1, order 1 a straight line, order i is cos(π i z)."""

    axes: tuple[Axis, ...]
    orders: np.ndarray  # (width, inputs)
    means: np.ndarray  # (inputs, highest order + 1): subtracted, so that margins stay with the curves

    @property
    def width(self) -> int:
        return len(self.orders)

    @staticmethod
    def waves(z: np.ndarray, highest: int) -> np.ndarray:
        waves = np.sqrt(2) * np.cos(np.pi * np.arange(highest + 1)[:, None] * z)
        waves[0], waves[1] = 1, np.sqrt(12) * (z - 0.5)
        return waves

    def rows(self, table: Table) -> Sparse:
        values = np.ones((self.width, len(table)))
        for axis, orders, means in zip(self.axes, self.orders.T, self.means, strict=True):
            values *= (self.waves(axis(table.of(axis.input)), len(means) - 1) - means[:, None])[orders]
        return Sparse.dense(values)


@dataclass(frozen=True)
class Gaussians:
    """Gaussian bumps exp(−(x − c)² / 2s²), for evenly spaced centres c, with s their spacing."""

    input: Input
    lo: float
    hi: float
    width: int

    def rows(self, table: Table) -> Sparse:
        centres, spacing = np.linspace(self.lo, self.hi, self.width, retstep=True)
        return Sparse.dense(np.exp(-0.5 * ((table.of(self.input) - centres[:, None]) / spacing) ** 2))


@dataclass(frozen=True)
class Polynomials:
    """Legendre polynomials of degree 1 and up, over the training range."""

    input: Input
    lo: float
    hi: float
    width: int

    def at(self, x: np.ndarray) -> Sparse:
        z = np.clip(2 * (x - self.lo) / (self.hi - self.lo) - 1, -1e10, 1e10)  # z¹² squared stays finite
        return Sparse.dense(np.polynomial.legendre.legvander(z, self.width).T[1:])

    def rows(self, table: Table) -> Sparse:
        return self.at(table.of(self.input))


@dataclass(frozen=True, eq=False)
class GivenColumns:
    column: str
    centre: np.ndarray
    scale: float

    @property
    def width(self) -> int:
        return len(self.centre)

    def rows(self, table: Table) -> Sparse:
        return Sparse.dense(((table.values[self.column] - self.centre) / self.scale).T)
