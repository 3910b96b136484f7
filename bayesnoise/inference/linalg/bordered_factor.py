"""The factorisation of a bordered precision, by eliminating one level after another."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .bordered import Bordered, GroupedRows, Partition, apply, each_level, summed, transposed
from .factor import Factor, IllConditioned

_ROUNDING = 1e-13  # of the corner's diagonal: what elimination may lose where groups dwarf the noise


def factorise(precision: Any, least_pivot: float = 0.0) -> Factor:
    """Return the factor of a precision: a `BorderedFactor` if it is bordered, and otherwise a `Factor`."""
    if not isinstance(precision, Bordered):
        return Factor.of(precision, least_pivot)
    own_roots = _inverse_roots(precision.blocks)
    whitened = transposed(own_roots) @ precision.below
    rest = precision.corner - summed(whitened, whitened) + _ROUNDING * np.diag(precision.corner.diagonal())
    return BorderedFactor(Factor.of(rest).root, own_roots, own_roots @ whitened, precision.tails[0])


@dataclass(frozen=True, eq=False)
class BorderedFactor(Factor):
    """The factor of a bordered precision.

    It maps z to the shared entries `root @ z`, and to level j's `own_roots[j] @ z_j − slopes[j] @ shared`.
    """

    own_roots: np.ndarray  # (levels, effects, effects), each upper triangular
    slopes: np.ndarray  # (levels, effects, shared)
    tail: int

    @property
    def partition(self) -> Partition:
        return Partition(len(self.own_roots), self.own_roots.shape[1], self.tail)

    @property
    def shared(self) -> Factor:
        """The factor of the shared entries, with the levels' effects integrated out."""
        return Factor(self.root)

    def __len__(self) -> int:
        return len(self.root) + self.own_roots[:, :, :1].size

    @property
    def half_log_det(self) -> float:
        return self.shared.half_log_det - float(np.log(self.own_roots.diagonal(axis1=1, axis2=2)).sum())

    @cached_property
    def own_covariance(self) -> np.ndarray:
        """The covariance of each level's effects, given the shared entries."""
        return self.own_roots @ transposed(self.own_roots)

    @cached_property
    def covariance(self) -> Any:
        """The parts of A⁻¹ where A is not zero, which are all that one row needs."""
        corner = self.shared.covariance
        border = each_level(self.slopes, -corner)
        blocks = self.own_covariance - border @ transposed(self.slopes)
        return Bordered.symmetric(corner, border, blocks, self.tail)

    def whiten(self, b: np.ndarray) -> np.ndarray:
        shared, own = self.partition.split(b)
        shared = self.root.T @ (shared - summed(self.slopes, own))
        return self.partition.join(shared, apply(transposed(self.own_roots), own))

    def colour(self, z: np.ndarray) -> np.ndarray:
        shared, own = self.partition.split(z)
        shared = self.root @ shared
        return self.partition.join(shared, apply(self.own_roots, own) - each_level(self.slopes, shared))

    def sandwich(self, matrix: Any) -> Any:
        through = matrix.below - matrix.blocks @ self.slopes
        corner = matrix.corner - summed(matrix.below, self.slopes) - summed(self.slopes, through)
        own = transposed(self.own_roots)
        parts = self.root.T @ corner @ self.root, each_level(own @ through, self.root)
        return Bordered.symmetric(*parts, own @ matrix.blocks @ self.own_roots, self.tail)

    def loadings(self, rows: Any) -> np.ndarray:
        """Return how each row's predictor depends on z.

        For grouped rows, the columns are for the shared z and then for the z of the row's own level.
        """
        if not isinstance(rows, GroupedRows):
            return self.whiten(rows.T).T
        shared = (rows.shared - rows.at_level(self.slopes)) @ self.root
        return np.hstack([shared, rows.at_level(self.own_roots)])

    def draws(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return self.colour(rng.standard_normal((n, len(self))).T).T

    def leading(self, size: int) -> "BorderedFactor":
        """Return the factor of the first `size` entries, given the others, which must all be in the tail."""
        dropped = len(self) - size
        kept = len(self.root) - dropped
        return replace(
            self, root=self.root[:kept, :kept], slopes=self.slopes[:, :, :kept], tail=self.tail - dropped
        )


def _inverse_roots(blocks: np.ndarray) -> np.ndarray:
    """Upper triangular U with UUᵀ = block⁻¹, by Gram–Schmidt on all the blocks at once.

    LAPACK, called for each tiny block, takes five times as long.
    """
    roots = np.zeros(blocks.shape)
    for i in range(blocks.shape[1]):
        earlier = apply(transposed(roots[:, :i, :i]), blocks[:, :i, i])
        pivots = blocks[:, i, i] - np.einsum("ja,ja->j", earlier, earlier)
        if not (pivots > 0).all():
            raise IllConditioned
        roots[:, i, i] = pivots**-0.5
        roots[:, :i, i] = -apply(roots[:, :i, :i], earlier) * roots[:, i, i, None]
    return roots
