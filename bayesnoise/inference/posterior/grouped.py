"""The Gaussian at a mode, for a model with groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesnoise.inference.linalg.bordered import GroupedRows, RowMatrix

from .gaussian import GaussianPosterior


@dataclass(frozen=True, eq=False)
class GroupedPosterior(GaussianPosterior):
    """A `GaussianPosterior` for a model with groups.

    `u_factor` is a `JointFactor`, which holds the coupling too, so that `coupling` is empty.
    """

    u_factor: Any

    def loadings(self, side: str, matrix: RowMatrix) -> np.ndarray:
        """Return how `matrix` times w, or times u, moves with a standard normal vector.

        `matrix` is grouped rows, or else the dense leading columns of rows that involve no group.
        """
        rows: Any = self._grouped(side, matrix)
        if side == "mean":
            own = self.u_factor.mean_loadings(rows) if self.averages_u else self.w_factor.loadings(rows)
        else:
            own = self.u_factor.loadings(rows)
        by_law = self.law_spread.w if side == "mean" else self.law_spread.u
        return np.hstack([own, rows @ by_law * self.averages_u])

    def _grouped(self, side: str, matrix: RowMatrix) -> GroupedRows:
        if isinstance(matrix, GroupedRows):
            return matrix
        joint, n = self.u_factor, len(matrix)
        (levels, effects, _), shared = joint.both.partition, len(joint.both.root)
        sizes = joint.w_shared, joint.w_effects
        shared, effects = sizes if side == "mean" else (shared - sizes[0], effects - sizes[1])
        padded = np.pad(matrix, [(0, 0), (0, shared - matrix.shape[1])])
        return GroupedRows(padded, np.zeros(n, int), np.zeros((n, effects)), levels)

    def _shifts(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if not self.averages_u:
            return self.w_factor.draws(n, rng) * self.averages_w, np.zeros((n, len(self.u)))
        both, (of_w, of_u) = self.u_factor.both.draws(n, rng), self.u_factor.places
        return both[:, of_w], both[:, of_u]

    def _through_u(self, phi: RowMatrix, psi: RowMatrix) -> tuple[Any, np.ndarray, np.ndarray]:
        return 0.0, self.u_factor.mean_loadings(phi), self.u_factor.loadings(psi)
