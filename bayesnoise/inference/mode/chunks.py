"""Some rows at one point (w, u, θ), and their share of M(u) and of its derivatives.

The sums here are in the chunk's own columns, and `Passes` translates their totals to the coefficients'.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesnoise.inference.linalg.bordered import Mixing
from bayesnoise.inference.reals import Reals
from bayesnoise.inference.rows.floor import log_precision
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.likelihood import GaussianRows, Observations, OnMean, OnNoise, with_errors
from bayesnoise.inference.rows.shaped import ShapedRows, likelihood_of

from .within_levels import PairSums, pair_sums


class LawSums(NamedTuple):
    """Derivatives that involve θ, which is on the last axis."""

    gradient: np.ndarray
    curvature: np.ndarray
    information: np.ndarray  # a stand-in for the curvature that is never negative
    with_u: np.ndarray
    expected_with_u: np.ndarray
    with_w: np.ndarray  # of the pull on w
    stiffness: Any  # the rows' own curvature in w, or None where that is their gram


class ChunkSums(NamedTuple):
    cost: float
    gradient: np.ndarray
    observed: Any
    expected: Any
    cross: Any
    pairs: PairSums | None
    law: LawSums | None


class LinearRows(NamedTuple):
    """One side's likelihood as independent rows, with each one's curvature and pull."""

    weight: np.ndarray
    pull: np.ndarray
    mixing: Mixing = None  # where these rows are combinations of those of the data


@dataclass(frozen=True, eq=False)
class Visit:
    """Independent rows at one point. A series presents its rows so too, each given the one before."""

    phi: Any
    psi: Any
    likelihood: GaussianRows | ShapedRows
    y: np.ndarray
    eta: np.ndarray  # of the whole noise, with any stated error
    variance: Any  # of y, or 0 where w is taken as known
    scatter_share: Reals = field(default=1.0, kw_only=True)  # the slope of that η in Ψu

    @cached_property
    def on_mean(self) -> OnMean:
        return self.likelihood.on_mean(self.y, self.eta, self.variance)

    @cached_property
    def on_noise(self) -> OnNoise:
        return self.likelihood.on_noise(self.y, self.eta, self.variance).in_scatter(self.scatter_share)

    @property
    def share(self) -> np.ndarray:
        """How much of the residual before it each row's mean takes over. Independent rows have no entries."""
        return np.empty(0)

    def as_linear(self) -> tuple[LinearRows, LinearRows]:
        """Return the mean's likelihood and the noise's, each to second order."""
        mean, noise = self.on_mean, self.on_noise
        return LinearRows(mean.weight, mean.pull), LinearRows(noise.expected, -noise.slope)

    def sums(self, own_roots: np.ndarray | None) -> ChunkSums:
        """Return these rows' share of M(u) and of its derivatives.

        `own_roots` are those of w's factor, where the rows of one level share its effects.
        """
        phi, psi, rows, counts = self.phi, self.psi, self.on_noise, self.likelihood.counts
        pairs = law = None
        if own_roots is not None:
            pairs = pair_sums(phi, psi, own_roots, self.on_mean.weight, rows.expected, counts)
        if rows.law:
            with_u = np.column_stack([*map(psi.project, rows.law.with_eta)])
            law = LawSums(
                rows.law.slopes.sum(axis=1),
                rows.law.curvature.sum(axis=2),
                rows.law.slopes / counts @ rows.law.slopes.T,
                with_u,
                np.zeros(with_u.shape),
                np.column_stack([*map(phi.project, rows.law.cross)]),
                phi.gram(rows.law.stiffness),
            )
        grams = psi.gram(rows.observed), psi.gram(rows.expected)
        return ChunkSums(rows.cost, psi.project(rows.slope), *grams, phi.cross(psi, rows.cross), pairs, law)


@dataclass(frozen=True, eq=False)
class Chunk:
    phi: Any
    psi: Any
    observations: Observations
    gaussian: GaussianRows | None  # kept where the law never changes
    # The last covariance of w that was given, and the rows' variances under it.
    last_variance: list[Any] = field(default_factory=lambda: [None, 0.0], kw_only=True)

    def visit(self, w: np.ndarray, u: np.ndarray, law: Law, spread: Any) -> Visit:
        """Return the rows at this point. `spread` is w's covariance as the columns take it, or None."""
        likelihood = self.gaussian or likelihood_of(self.observations, law)
        if spread is not self.last_variance[0]:
            self.last_variance[:] = spread, 0.0 if spread is None else self.phi.variance(spread)
        variance = self.last_variance[1]
        eta, share = with_errors(log_precision(self.psi.times(u)), self.observations.stated)
        return Visit(self.phi, self.psi, likelihood, self.phi.times(w), eta, variance, scatter_share=share)


def added(a: Any, b: Any) -> Any:
    """Return the sum of two chunks' results, entry by entry through any tuples."""
    if isinstance(a, tuple):
        return getattr(a, "_make", tuple)(map(added, a, b))
    return None if a is None else a + b
