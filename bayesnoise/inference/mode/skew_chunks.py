"""A chunk whose rows each have a skew of their own: the law's, plus Ξu.

The coefficients of `skew=` are entries of u, in whose columns Ψ is zero. Ξ is zero in all the others.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.shapes.skew_t import SKEW

from .chunks import Chunk, ChunkSums, Visit


@dataclass(frozen=True, eq=False)
class SkewChunk(Chunk):
    xi: Any

    def visit(self, w: np.ndarray, u: np.ndarray, law: Law, spread: Any) -> "SkewVisit":
        """Return the rows at this point, each with its own skew.

        Even a law that is held needs its slopes, since they are those of each row's skew.
        """
        tilted = replace(self, observations=replace(self.observations, tilt=self.xi.times(u)))
        return SkewVisit(
            **vars(Chunk.visit(tilted, w, u, replace(law, held=False), spread)), xi=self.xi, law=law
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class SkewVisit(Visit):
    xi: Any
    law: Law

    def sums(self, own_roots: np.ndarray | None) -> ChunkSums:
        found = super().sums(own_roots)
        rows = self.on_noise.law
        xi = self.xi
        s = self.law.parameters.index(SKEW)
        assert rows
        assert found.law
        between = self.psi.cross(xi, rows.with_eta[s])
        with_theta = np.column_stack([*map(xi.project, rows.curvature[s])])
        return found._replace(
            gradient=found.gradient + xi.project(rows.slopes[s]),
            observed=found.observed + xi.gram(rows.curvature[s, s]) + between + between.T,
            expected=found.expected + xi.gram(self._information(rows.slopes[s])),
            cross=found.cross + self.phi.cross(xi, rows.cross[s]),
            law=None if self.law.held else found.law._replace(with_u=found.law.with_u + with_theta),
        )

    def _information(self, slopes: np.ndarray) -> np.ndarray:
        """Return what each row says of its skew once y has followed, which can mimic 85% of a change."""
        pull, counts = self.on_mean.pull * np.exp(-self.eta / 2), self.likelihood.counts
        mimicked = (slopes / counts) @ pull / max((pull / counts) @ pull, 1e-300)
        return (slopes - mimicked * pull) ** 2 / counts
