"""Matrices and rows of a model in which one grouping factor has many levels.

Each row belongs to one level, so two levels' effects meet only through the coefficients that all rows share.
A precision is then block-diagonal with a dense border, and everything here costs time linear in the levels.

A vector holds the shared entries, then each effect for all the levels in turn, and last a `tail` of further
shared entries, which is θ.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

_LARGE, _THIN = 60_000, 0.04  # entries, and the share of them that are not zero


class Partition(NamedTuple):
    levels: int
    effects: int  # of each level
    tail: int = 0

    def split(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split (size, ...) vectors into the shared entries and the levels' own.

        Their shapes are (shared, ...) and (levels, effects, ...).
        """
        stop = len(vectors) - self.tail
        start = stop - self.levels * self.effects
        own = vectors[start:stop].reshape(self.effects, self.levels, *vectors.shape[1:])
        return np.concatenate([vectors[:start], vectors[stop:]]), own.swapaxes(0, 1)

    def join(self, shared: np.ndarray, own: np.ndarray) -> np.ndarray:
        start = len(shared) - self.tail
        flat = (self.levels * self.effects, *shared.shape[1:])
        return np.concatenate([shared[:start], own.swapaxes(0, 1).reshape(flat), shared[start:]])


@dataclass(frozen=True, eq=False)
class Bordered:
    """The parts of a matrix that is zero between two different levels. It has an array's arithmetic."""

    corner: np.ndarray  # (shared, shared′)
    below: np.ndarray  # (levels, effects, shared′)
    beside: np.ndarray  # (levels, effects′, shared), which is transposed
    blocks: np.ndarray  # (levels, effects, effects′)
    tails: tuple[int, int] = (0, 0)

    __array_ufunc__ = None  # so that `array * bordered` comes here

    @classmethod
    def symmetric(
        cls, corner: np.ndarray, border: np.ndarray, blocks: np.ndarray, tail: int = 0
    ) -> "Bordered":
        return cls(corner, border, border, blocks, (tail, tail))

    @classmethod
    def of(cls, matrix: "Symmetric") -> "Bordered":
        """Return the matrix itself, or a dense one as bordered by no levels."""
        if isinstance(matrix, Bordered):
            return matrix
        rows, columns = matrix.shape
        return cls(matrix, np.empty((0, 0, columns)), np.empty((0, 0, rows)), np.empty((0, 0, 0)))

    @classmethod
    def block_diagonal(cls, corner: np.ndarray, blocks: np.ndarray, tail: int) -> "Bordered":
        return cls.symmetric(corner, np.broadcast_to(0.0, (*blocks.shape[:2], len(corner))), blocks, tail)

    @property
    def parts(self) -> tuple[np.ndarray, ...]:
        return self.corner, self.below, self.beside, self.blocks

    @property
    def partition(self) -> Partition:
        """The partition of the matrix's rows into shared entries and the levels' own."""
        return Partition(len(self.blocks), self.blocks.shape[1], self.tails[0])

    @property
    def T(self) -> "Bordered":
        return Bordered(self.corner.T, self.beside, self.below, transposed(self.blocks), self.tails[::-1])

    def diagonal(self) -> np.ndarray:
        return self.partition.join(self.corner.diagonal(), self.blocks.diagonal(axis1=1, axis2=2))

    def __add__(self, other: "Bordered") -> "Bordered":
        if self.below is self.beside and other.below is other.beside:  # half the memory
            border = self.below + other.below
            return Bordered(
                self.corner + other.corner, border, border, self.blocks + other.blocks, self.tails
            )
        return self._of(a + b for a, b in zip(self.parts, other.parts, strict=True))

    def __sub__(self, other: "Bordered") -> "Bordered":
        return self + -1 * other

    def __rmul__(self, number: float) -> "Bordered":
        below = number * self.below
        beside = below if self.below is self.beside else number * self.beside
        return Bordered(number * self.corner, below, beside, number * self.blocks, self.tails)

    def __matmul__(self, vector: np.ndarray) -> np.ndarray:
        shared, own = self.T.partition.split(vector)
        return self.partition.join(
            self.corner @ shared + summed(self.beside, own),
            each_level(self.below, shared) + apply(self.blocks, own),
        )

    def _of(self, parts: Iterator[np.ndarray]) -> "Bordered":
        corner, below, beside, blocks = parts
        return Bordered(corner, below, beside, blocks, self.tails)


@dataclass(frozen=True, eq=False)
class GroupedRows:
    """Rows of Φ or Ψ: dense in the shared columns, and otherwise zero but for their own level's effects."""

    shared: np.ndarray  # (rows, shared)
    level: np.ndarray  # (rows,)
    own: np.ndarray  # (rows, effects)
    levels: int

    __array_ufunc__ = None  # so that `array @ rows` comes here

    @classmethod
    def of(cls, rows: "RowMatrix") -> "GroupedRows":
        """Return the rows themselves, or dense ones as all in one level that has no effects."""
        if isinstance(rows, GroupedRows):
            return rows
        return cls(rows, np.zeros(len(rows), int), np.empty((len(rows), 0)), 1)

    def __len__(self) -> int:
        return len(self.level)

    def __matmul__(self, coefficients: np.ndarray) -> np.ndarray:
        shared, own = Partition(self.levels, self.own.shape[1]).split(coefficients)
        return self.shared @ shared + self.at_level(own)

    def __rmatmul__(self, weights: np.ndarray) -> np.ndarray:
        """Return `weights @ self`, for weights of shape (count, rows)."""
        by_level = sparse.csr_array(
            (np.ones(len(self)), (self.level, np.arange(len(self)))), (self.levels, len(self))
        )
        return np.hstack([weights @ self.shared, *((by_level @ (weights * each).T).T for each in self.own.T)])

    def at_level(self, by_level: np.ndarray) -> np.ndarray:
        """Multiply each row's own values by its level's part of `by_level`, (levels, effects, ...)."""
        return np.einsum("nq,nq...->n...", self.own, by_level.take(self.level, axis=0))

    def by_level(self) -> sparse.csr_array:
        """Return the columns of the levels' effects, as a sparse matrix."""
        rows, effects = np.indices(self.own.shape).reshape(2, -1)
        places = rows, self.level[rows] + self.levels * effects
        return sparse.csr_array((self.own.ravel(), places), (len(self), self.own.shape[1] * self.levels))

    def dense(self) -> np.ndarray:
        own = np.zeros((len(self), self.own.shape[1], self.levels))
        own[np.arange(len(self)), :, self.level] = self.own
        return np.hstack([self.shared, own.reshape(len(self), self.own.shape[1] * self.levels)])


Symmetric = Any  # a dense array or a `Bordered`, which have the same arithmetic
Mixing: TypeAlias = sparse.csr_array | None  # takes the rows of a series to independent ones
RowMatrix = Any  # a dense array or `GroupedRows`, likewise


def less(rows: RowMatrix, earlier: RowMatrix, share: np.ndarray) -> RowMatrix:
    """Return each row less its `share` of an earlier one. Where both have effects, those are of one level."""
    if not isinstance(rows, GroupedRows):
        return rows - share[:, None] * earlier
    taken = share[:, None] * earlier.own
    if (rows.own.any(axis=1) & taken.any(axis=1) & (rows.level != earlier.level)).any():
        raise ValueError(
            "A new row follows a training row of its series that is in another level of a grouping, and each "
            "training series kept to one level. Check the row's labels, or fit with it among the rows."
        )
    level = np.where(taken.any(axis=1), earlier.level, rows.level)
    return GroupedRows(rows.shared - share[:, None] * earlier.shared, level, rows.own - taken, rows.levels)


def mixed(mixing: Mixing, rows: RowMatrix) -> RowMatrix:
    """Return `mixing @ rows`, or the rows if it is None. Each stack of its rows mixes only within levels."""
    if mixing is None or not isinstance(rows, GroupedRows):
        return rows if mixing is None else mixing @ rows
    return GroupedRows(
        mixing @ rows.shared, np.resize(rows.level, mixing.shape[0]), mixing @ rows.own, rows.levels
    )


def sparse_if_thin(matrix: np.ndarray) -> Any:
    """Return a large matrix as a sparse one, if it has so many zeros that its products are then quicker."""
    if (
        matrix.size < _LARGE
        or np.count_nonzero(matrix[:: len(matrix) // 50 + 1]) > _THIN * 50 * matrix.shape[1]
    ):
        return matrix
    places = np.flatnonzero(matrix != 0)
    return sparse.csr_array((matrix.flat[places], np.divmod(places, matrix.shape[1])), matrix.shape)


def transposed(blocks: np.ndarray) -> np.ndarray:
    return blocks.swapaxes(-1, -2)


def apply(blocks: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Multiply each level's block by that level's part of `own`, which is (levels, effects, ...)."""
    return np.einsum("jab,jb->ja", blocks, own) if own.ndim == 2 else blocks @ own


def each_level(border: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Multiply each level's part of the border by the same `shared`, which is (shared, ...)."""
    if shared.ndim < 2 or shared.size < _LARGE:
        return np.tensordot(border, shared, 1)
    return (sparse_if_thin(_stacked(border)) @ shared).reshape(*border.shape[:2], shared.shape[1])


def summed(border: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Return the sum over the levels j of border[j]ᵀ own[j], where `own` is (levels, effects, ...)."""
    if own.ndim < 3 or border.shape[2] * own.shape[2] < _LARGE:
        return np.tensordot(border, own, ((0, 1), (0, 1)))
    one = sparse_if_thin(_stacked(border))
    found = one.T @ (one if own is border else sparse_if_thin(_stacked(own)))
    return found.toarray() if sparse.issparse(found) else found


def _stacked(border: np.ndarray) -> np.ndarray:
    """Return the border with a row for each effect of each level. Crossed groups leave it mostly zeros."""
    return border.reshape(len(border) * border.shape[1], border.shape[2])


def inner(a: Any, b: Any) -> float:
    """The sum of the products of two matrices' entries."""
    pairs = zip(a.parts, b.parts, strict=True) if isinstance(a, Bordered) else [(a, b)]
    return float(sum(np.sum(x * y) for x, y in pairs))


def shared_columns(matrix: Any, columns: slice) -> np.ndarray:
    """Return some of the matrix's shared columns, which precede the levels' own, as a dense array."""
    if not isinstance(matrix, Bordered):
        return matrix[:, columns]
    return matrix.partition.join(matrix.corner[:, columns], matrix.below[:, :, columns])


def plus_diagonal(matrix: Any, diagonal: np.ndarray) -> Any:
    if not isinstance(matrix, Bordered):
        return matrix + np.diag(diagonal)
    shared, own = matrix.partition.split(diagonal)
    blocks = matrix.blocks + own[:, :, None] * np.eye(own.shape[1])
    return replace(matrix, corner=matrix.corner + np.diag(shared), blocks=blocks)


def with_columns(matrix: Any, columns: np.ndarray) -> Any:
    """Return the matrix with these columns appended. In a `Bordered` they become the tail."""
    if not isinstance(matrix, Bordered):
        return np.hstack([matrix, columns])
    shared, own = matrix.partition.split(columns)
    corner = np.hstack([matrix.corner, shared])
    below = np.concatenate([matrix.below, own], axis=2)
    return replace(matrix, corner=corner, below=below, tails=(matrix.tails[0], columns.shape[1]))


def with_tail(matrix: Any, columns: np.ndarray, last: np.ndarray) -> Any:
    """[[matrix, columns], [columnsᵀ, last]], for symmetric `matrix` and `last`."""
    return with_columns(with_columns(matrix, columns).T, np.vstack([columns, last]))


def without_tail(matrix: Symmetric, size: int) -> Symmetric:
    """Return the matrix without its last `size` rows and columns, which undoes `with_tail`."""
    if not isinstance(matrix, Bordered):
        return matrix[:-size, :-size]
    return Bordered.symmetric(matrix.corner[:-size, :-size], matrix.below[:, :, :-size], matrix.blocks)
