"""The samplers' coordinates v on one side, and that side's arrays in them.

Basis columns are strongly correlated, and where the noise collapses their precision spans twelve orders of
magnitude. In v, which is near standard normal at the mode, neither matters.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from bayesnoise.inference.linalg.bordered import Bordered, GroupedRows, Partition, RowMatrix, Symmetric
from bayesnoise.inference.linalg.factor import Factor
from bayesnoise.inference.mode.quadratic import Solution, scale_derivatives
from bayesnoise.inference.priors.linked import Linked
from bayesnoise.inference.priors.prior import Prior

from .kernels.records import Columns, Gram, LinkedPriors, Populations, SidePrior


def compact(values: ArrayLike, kind: type = float) -> np.ndarray:
    """Return a writable, contiguous copy, so that every model's arrays are of the types compiled for."""
    return np.array(values, kind, order="C")


@dataclass(frozen=True, eq=False)
class Frame:
    """The map from a sampler's coordinates v to one side's coefficients.

    The shared coefficients, with θ, lie `basis @ v` from the centre. The levels' own lie v from it.
    """

    centre: np.ndarray
    basis: np.ndarray
    partition: Partition

    @classmethod
    def of(cls, centre: np.ndarray, factor: Factor, pinned: np.ndarray) -> "Frame":
        """Return the frame that whitens by this factor, but gives each `pinned` coefficient its own axis."""
        frame = cls(centre, factor.root, factor.partition)
        own = frame.places[pinned]
        own = np.sort(own[own < len(factor.root)])
        if not len(own):
            return frame
        rows = factor.root[own] / np.linalg.norm(factor.root[own], axis=1, keepdims=True)
        change = np.empty(factor.root.shape)
        change[own] = rows
        change[np.delete(np.arange(len(change)), own)] = linalg.null_space(rows).T
        return cls(centre, factor.root @ np.linalg.inv(change), factor.partition)

    @property
    def order(self) -> np.ndarray:
        """The coefficient that has each place in v."""
        shared, own = self.partition.split(np.arange(len(self.centre)))
        return np.concatenate([shared, own.T.ravel()])

    @property
    def places(self) -> np.ndarray:
        """The place in v of each coefficient."""
        return np.argsort(self.order)

    @property
    def units(self) -> np.ndarray:
        """How far each coefficient moves with the entry of v in its own place."""
        return np.append(self.basis.diagonal(), np.ones(len(self.centre) - len(self.basis)))[self.places]

    def coefficients(self, v: np.ndarray) -> np.ndarray:
        """Return the coefficients at v, which is on the last axis."""
        shared, own = np.split(v, [len(self.basis)], axis=-1)
        return self.centre + np.concatenate([shared @ self.basis.T, own], axis=-1)[..., self.places]

    def moment(self, slopes: np.ndarray) -> np.ndarray:
        """Convert slopes in the coefficients, on the last axis, to slopes in v."""
        shared, own = np.split(slopes[..., self.order], [len(self.basis)], axis=-1)
        return compact(np.concatenate([shared @ self.basis, own], axis=-1))

    def gram(self, matrix: Symmetric) -> Gram:
        corner, border, _, blocks = Bordered.of(matrix).parts
        levels = len(blocks) if blocks.size else 0
        parts = self.basis.T @ corner @ self.basis, border[:levels] @ self.basis, blocks[:levels]
        return Gram(*map(compact, parts))

    def columns(self, rows: RowMatrix) -> Columns:
        rows = GroupedRows.of(rows)
        at_centre = rows @ self.centre[: len(self.centre) - len(self.basis) + rows.shared.shape[1]]
        shared = self.basis[: rows.shared.shape[1]].T @ rows.shared.T
        return Columns(compact(shared), compact(rows.level, int), compact(rows.own.T), compact(at_centre))

    def prior(self, prior: Prior, at: Solution) -> SidePrior:
        """Return the prior in these coordinates. `at` gives the scales at the mode, and their curvature."""
        size, populations = len(self.basis), prior.every_population
        rows = prior.rooted(self.basis)
        offsets = prior.rooted(self.centre - prior.mean)[self.order]
        fixed = prior.fixed_precision[self.order][:size]
        extended = np.column_stack([rows, offsets[:size]])
        entries, squares = [(0, 0, 0)], [extended.T * fixed @ extended]
        for p, each in enumerate(populations):
            for a, b in zip(*np.tril_indices(each.effects * (each is not prior.eliminated)), strict=True):
                by_effect = extended[each.columns].reshape(each.effects, each.levels, size + 1)
                square = by_effect[a].T @ by_effect[b]
                entries.append((p, int(a), int(b)))
                squares.append(square if a == b else square + square.T)
        pulls = compact([each[size] for each in squares])
        pulls[:, size] /= 2  # the cost at v = 0
        curvature = scale_derivatives(prior, at)[1].diagonal()
        return SidePrior(
            compact(rows.T),
            compact(offsets),
            compact(fixed),
            self._populations(prior),
            compact(entries, int),
            compact([each[:size, :size] for each in squares]),
            pulls,
            self._links(prior.linked),
            compact(at.log_sd),
            np.maximum(curvature, 1.0) ** -0.5,
        )

    def _populations(self, prior: Prior) -> Populations:
        every = prior.every_population
        shape = len(every), *[max((each.effects for each in every), default=0)] * 2
        places, pair_shapes = np.full(shape, -1), np.zeros(shape)
        for p, each in enumerate(every):
            rows, columns = np.array([*((i, i) for i in range(each.effects)), *each.pairs]).T
            places[p, rows, columns] = each.scales
            pair_shapes[p, rows, columns] = np.pad(each.shapes, (each.effects, 0))
        return Populations(
            compact(self.places[[each.start for each in every]], int),
            compact([each.levels for each in every], int),
            compact([each.effects for each in every], int),
            places,
            pair_shapes,
            compact(prior.hyper),
        )

    def _links(self, linked: tuple[Linked, ...]) -> LinkedPriors:
        positions = [each.position for each in linked]
        numbers = ([getattr(each, name) for each in linked] for name in LinkedPriors._fields[2:])
        return LinkedPriors(
            *map(compact, (self.basis[self.places[positions]], self.centre[positions], *numbers))
        )
