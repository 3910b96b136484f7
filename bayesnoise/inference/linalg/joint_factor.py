"""The precision of u with w integrated out, for a model with groups.

That precision, H − GᵀA⁻¹G, is dense, since the shared entries of w tie all the levels together. The joint
precision of w and u, [[A, −G], [−Gᵀ, H]], is bordered, and its factor answers for u's as well.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .bordered import Bordered, GroupedRows, Partition, transposed
from .bordered_factor import BorderedFactor, factorise
from .factor import Factor


@dataclass(frozen=True, eq=False)
class JointFactor:
    """The factor of the joint precision of w and u.

    It has the methods of u's own `Factor`, but its z has an entry for each coefficient of w too.
    """

    both: BorderedFactor  # w comes first, among the shared entries and in each level's block
    w_shared: int
    w_effects: int
    w_half_log_det: float

    @classmethod
    def of(cls, of_w: Bordered, cross: Bordered, of_u: Bordered, w_half_log_det: float) -> "JointFactor":
        joint = Bordered.symmetric(
            np.block([[of_w.corner, -cross.corner], [-cross.corner.T, of_u.corner]]),
            np.block([[of_w.below, -cross.below], [-cross.beside, of_u.below]]),
            np.block([[of_w.blocks, -cross.blocks], [-transposed(cross.blocks), of_u.blocks]]),
            of_u.tails[0],
        )
        both = factorise(joint)
        assert isinstance(both, BorderedFactor)
        return cls(both, len(of_w.corner), of_w.partition.effects, w_half_log_det)

    @cached_property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions of w's entries, and those of u's, in the joint vector."""
        levels, effects, tail = self.both.partition
        shared, own = self.both.partition.split(np.arange(len(self.both)))
        m, q = self.w_shared, self.w_effects
        return (
            Partition(levels, q).join(shared[:m], own[:, :q]),
            Partition(levels, effects - q, tail).join(shared[m:], own[:, q:]),
        )

    @property
    def half_log_det(self) -> float:
        return self.both.half_log_det - self.w_half_log_det

    def whiten(self, b: np.ndarray) -> np.ndarray:
        joint = np.zeros((len(self.both), *b.shape[1:]))
        joint[self.places[1]] = b
        return self.both.whiten(joint)

    def colour(self, z: np.ndarray) -> np.ndarray:
        return self.both.colour(z)[self.places[1]]

    def solve(self, b: np.ndarray) -> np.ndarray:
        return self.colour(self.whiten(b))

    def loadings(self, rows: GroupedRows) -> np.ndarray:
        """Return how each row's η depends on z."""
        return self._padded(rows, (self.w_shared, 0), (self.w_effects, 0))

    def mean_loadings(self, rows: GroupedRows) -> np.ndarray:
        """Return how each row's y depends on the same z as in `loadings`."""
        lacking = len(self.both.root) - self.w_shared, self.both.partition.effects - self.w_effects
        return self._padded(rows, (0, lacking[0]), (0, lacking[1]))

    def row_variance(self, rows: GroupedRows) -> np.ndarray:
        return np.square(self.loadings(rows)).sum(axis=1)

    def by_tail(self) -> tuple[np.ndarray, np.ndarray]:
        """Return how w, and u followed by θ, move with the entries of z that belong to θ."""
        size, count = len(self.both), self.both.tail
        moves = self.both.colour(np.eye(size, count, count - size))
        return moves[self.places[0]], moves[self.places[1]]

    def given_tail(self) -> "JointFactor":
        return replace(self, both=self.both.leading(len(self.both) - self.both.tail))

    def _padded(self, rows: GroupedRows, shared: tuple[int, int], own: tuple[int, int]) -> np.ndarray:
        return self.both.loadings(
            replace(rows, shared=np.pad(rows.shared, [(0, 0), shared]), own=np.pad(rows.own, [(0, 0), own]))
        )


NoiseFactor = Factor | JointFactor  # of the curvature in u and θ
