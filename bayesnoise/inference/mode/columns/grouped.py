"""The column views of a model with groups: a dense or sparse view of the shared columns, and the rest."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesnoise.inference.linalg.bordered import Bordered, GroupedRows, Partition
from bayesnoise.inference.problem import Matrix

from .views import DenseView, SparseView


class GroupedColumns(NamedTuple):
    shared: Any
    level: np.ndarray
    own: np.ndarray  # (effects, rows)
    levels: int

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        shared, own = Partition(self.levels, len(self.own)).split(coefficients)
        return self.shared.times(shared) + self._at_level(own)

    def project(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([self.shared.project(x), *(self.totals(each * x) for each in self.own)])

    def gram(self, weights: np.ndarray) -> Bordered:
        return Bordered.symmetric(self.shared.gram(weights), *self.by_level(self.own * weights))

    def cross(self, other: "GroupedColumns", weights: np.ndarray) -> Bordered:
        below, blocks = other.by_level(self.own * weights)
        beside = self.shared.by_level(self.level, self.levels, other.own * weights)
        return Bordered(self.shared.cross(other.shared, weights), below, beside, blocks)

    def variance(self, spread: tuple[Any, np.ndarray, np.ndarray]) -> np.ndarray:
        corner, border, blocks = spread
        found = self.shared.variance(corner)
        for i, values in enumerate(self.own):
            found += values * (
                2 * self.shared.at_level(self.level, border[:, i]) + self._at_level(blocks[:, i])
            )
        return found

    def less(self, other: "GroupedColumns", share: np.ndarray) -> "GroupedColumns":
        """Return each row less its `share` of the other's row.

        Wherever the share is not 0, the two rows must be of the same level.
        """
        return self._replace(shared=self.shared.less(other.shared, share), own=self.own - share * other.own)

    @property
    def matrix(self) -> GroupedRows:
        """The rows themselves, where the shared columns are dense."""
        return GroupedRows(self.shared.matrix, self.level, self.own.T, self.levels)

    def whitened(self, own_roots: np.ndarray) -> np.ndarray:
        """Return how each row's predictor depends on the z of its level, as (effects, rows)."""
        found = [self._at_level(own_roots[:, :, i]) for i in range(len(self.own))]
        return np.reshape(found, self.own.shape)

    def totals(self, x: np.ndarray) -> np.ndarray:
        return np.bincount(self.level, x, self.levels)

    def by_level(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each level's sums of the shared columns and of its own, under each row of `weights`."""
        blocks = np.empty((self.levels, len(weights), len(self.own)))
        for i, j in np.ndindex(blocks.shape[1:]):
            blocks[:, i, j] = self.totals(weights[i] * self.own[j])
        return self.shared.by_level(self.level, self.levels, weights), blocks

    def _at_level(self, by_level: np.ndarray) -> Any:
        return sum(values * each.take(self.level) for values, each in zip(self.own, by_level.T, strict=True))


class GroupedView(NamedTuple):
    shared: DenseView | SparseView

    @property
    def matrix(self) -> Matrix:
        return self.shared.matrix

    def read(self, rows: slice) -> GroupedColumns:
        assert self.matrix.own
        return GroupedColumns(self.shared.read(rows), *self.matrix.own(rows), self.matrix.partition.levels)

    def inward(self, coefficients: np.ndarray) -> np.ndarray:
        shared, own = np.split(coefficients, [self.matrix.shared_width])
        return np.concatenate([self.shared.inward(shared), own])

    def spread(self, factor: Any) -> Any:
        covariance = factor.covariance
        border = covariance.below
        if isinstance(self.shared, SparseView):
            border = _times(border, self.matrix.thin_transform.T)
        return self.shared.spread(factor.shared), border, covariance.blocks

    def outward(self, sums: Any) -> Any:
        if isinstance(sums, Bordered):
            return replace(sums, corner=self.shared.outward(sums.corner), beside=self.border(sums.beside))
        shared, own = np.split(sums, [len(sums) - self.matrix.width + self.matrix.shared_width])
        return np.concatenate([self.shared.outward(shared), own])

    def gram(self, sums: Bordered) -> Bordered:
        return Bordered.symmetric(self.shared.gram(sums.corner), self.border(sums.below), sums.blocks)

    def border(self, sums: np.ndarray) -> np.ndarray:
        """Convert the shared columns' sums from `by_level` to the side's coefficients."""
        return _times(sums, self.matrix.thin_transform) if isinstance(self.shared, SparseView) else sums


def _times(border: np.ndarray, transform: Any) -> np.ndarray:
    found = border.reshape(len(border) * border.shape[1], border.shape[2]) @ transform
    return np.ascontiguousarray(found).reshape(*border.shape[:2], transform.shape[1])
