"""What every engine is given: rows, the law of their targets, and priors.

The mean is y = Φw and the log precision is ln β = Ψu. The law's learnt parameters θ follow u, as further
entries of the same vector and of its prior.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesnoise._util.threads import slices

from .linalg.bordered import GroupedRows, Partition, RowMatrix, sparse_if_thin
from .priors import scale_prior
from .priors.prior import Prior
from .priors.scale_prior import ScalePrior
from .reals import Reals
from .rows.floor import Floor
from .rows.law import Law
from .rows.likelihood import Observations, of_rows
from .rows.readings import Readings
from .rows.series import Past

_CELLS_A_CHUNK = 400_000
STILL_SD = 1e-3  # of a term of the noise that is held near zero
_NO_GROUPS = Partition(0, 0)


@dataclass(frozen=True, eq=False)
class Matrix:
    """Φ or Ψ, produced a few rows at a time: `dense(rows)` equals `sparse(rows)` times `transform`.

    `sparse` gives the columns and the values of each row's non-zeros, both (non-zeros a row, rows).
    In a model with groups these are the shared columns. The eliminated factor's follow, and for them `own`
    gives each row's level and its values, (effects, rows).
    """

    dense: Callable[[slice], np.ndarray]
    sparse: Callable[[slice], tuple[np.ndarray, np.ndarray]]
    transform: np.ndarray
    own: Callable[[slice], tuple[np.ndarray, np.ndarray]] | None = None
    partition: Partition = _NO_GROUPS

    @property
    def shared_width(self) -> int:
        return self.transform.shape[1]

    @property
    def width(self) -> int:
        return self.shared_width + self.partition.levels * self.partition.effects

    def rows(self, rows: slice) -> RowMatrix:
        if self.own is None:
            return self.dense(rows)
        level, values = self.own(rows)
        return GroupedRows(self.dense(rows), level, values.T, self.partition.levels)

    def times(self, coefficients: np.ndarray, count: int) -> np.ndarray:
        """Return the predictor at the first `count` rows."""
        parts = slices(count, max(_CELLS_A_CHUNK // self.shared_width, 1))
        return np.concatenate([self.rows(part) @ coefficients for part in parts])

    @cached_property
    def nonzeros(self) -> int:
        return len(self.sparse(slice(0, 1))[0])

    @cached_property
    def thin_transform(self) -> Any:
        """`transform`, as a sparse matrix if it is large and each term keeps to a few columns."""
        return sparse_if_thin(self.transform)

    def every(self, step: int) -> "Matrix":
        def spread(rows: slice) -> slice:
            return slice(rows.start * step, rows.stop * step, (rows.step or 1) * step)

        return Matrix(
            lambda rows: self.dense(spread(rows)), lambda rows: self.sparse(spread(rows)), self.transform
        )


@dataclass(frozen=True, eq=False)
class Problem:
    phi: Matrix
    psi: Matrix
    readings: Readings  # in the units of the target
    counts: np.ndarray | None  # None is 1 for every row
    floor: Floor
    law: Law  # with the values that a search starts from
    w_prior: Prior
    u_prior: Prior
    past: Past | None = None  # in a series, with a `Matrix` on each side
    mean_first: bool = False  # a search starts from the fit under constant noise
    stated: Reals = 0.0  # as in `Observations`
    xi: Matrix | None = None  # Ξ, where each row adds Ξu to the skew

    def __len__(self) -> int:
        return len(self.readings)

    @property
    def target(self) -> np.ndarray:
        return self.readings.values

    @cached_property
    def total(self) -> float:
        return float(len(self) if self.counts is None else self.counts.sum())

    @property
    def is_gaussian(self) -> bool:
        """Whether w is exactly Gaussian given u."""
        return self.law.leaves_w_gaussian(self.readings)

    @property
    def is_bordered(self) -> bool:
        """Whether the effects of one grouping are eliminated level by level."""
        return self.phi.own is not None

    @property
    def shared_width(self) -> int:
        return self.phi.shared_width + self.psi.shared_width

    @property
    def everything(self) -> slice:
        return slice(0, len(self))

    def observations(self, rows: slice) -> Observations:
        counts = np.ones(rows.stop - rows.start) if self.counts is None else self.counts[rows]
        return Observations(self.readings.take(rows), counts, self.floor, of_rows(self.stated, rows))

    def whole(self) -> tuple[RowMatrix, RowMatrix, Observations]:
        """Return Φ, Ψ and the observations of all the rows."""
        rows = self.everything
        return self.phi.rows(rows), self.psi.rows(rows), self.observations(rows)

    def split(self, extended: np.ndarray) -> tuple[np.ndarray, Law]:
        """Return u and the law, from a vector that holds u followed by θ on its last axis."""
        return extended[..., : self.psi.width], self.law.at(extended[..., self.psi.width :])

    def slices(self) -> list[slice]:
        width = self.shared_width
        return slices(len(self), max(_CELLS_A_CHUNK // width, width, self.phi.partition.levels))

    def with_still_noise(self) -> "Problem":
        """Return the problem with the noise's learnt scales held near zero."""
        hyper = scale_prior.stacked([ScalePrior.normal(STILL_SD, STILL_SD / 10)] * len(self.u_prior.hyper))
        return replace(self, u_prior=replace(self.u_prior, hyper=hyper), mean_first=False)

    def every(self, step: int) -> "Problem":
        rows = np.arange(0, len(self), step)
        past = self.past and Past(
            self.past.phi.every(step),
            self.past.psi.every(step),
            *(each[::step] for each in (self.past.target, self.past.gap, self.past.position)),
        )
        return replace(
            self,
            phi=self.phi.every(step),
            psi=self.psi.every(step),
            xi=self.xi and self.xi.every(step),
            past=past,
            readings=self.readings.take(rows),
            counts=None if self.counts is None else self.counts[rows],
            stated=of_rows(self.stated, rows),
        )
