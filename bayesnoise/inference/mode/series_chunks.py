"""AR(1) as a row operator: a chunk whose rows are each taken given the one before, under any law.

With d = z′ − y′ the earlier residual, a row has the columns φ − kφ′, the target z − kz′ and the log precision
η + gain. Those make an ordinary `Visit`. But k = r√(β′/β) also moves with u, through κ = ln k and the columns
½(ψ′ − ψ), and both k and the gain move with ρ. This file adds the derivatives that pass that way.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesnoise.inference.rows.floor import log_precision
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.series import Carry, Earlier, Past, rho_slopes
from bayesnoise.inference.rows.shaped import likelihood_of

from .chunks import Chunk, ChunkSums, LawSums, LinearRows, Visit

_STEP = 1e-4  # in the exponent, of a central difference


@dataclass(frozen=True, eq=False)
class SeriesChunk(Chunk):
    past: Past  # with columns of the same kind as the chunk's own

    @cached_property
    def change(self) -> Any:
        """The columns ψ′ − ψ: the earlier row's Ψ less each row's own."""
        return self.past.psi.less(self.psi, np.ones(1))

    def visit(self, w: np.ndarray, u: np.ndarray, law: Law, spread: Any) -> "SeriesVisit":
        past, eta = self.past, log_precision(self.psi.times(u))
        carry = Carry.of(law.rho, past.gap, eta, log_precision(past.psi.times(u)))
        phi = self.phi.less(past.phi, carry.share)
        earlier_residual = law.target_map.forward(past.target)[0] - past.phi.times(w)
        rows = replace(self.observations, earlier=Earlier(past.target, carry))
        likelihood = likelihood_of(rows, replace(law, rho=None))
        variance = 0.0 if spread is None else phi.variance(spread)
        return SeriesVisit(
            phi,
            self.psi,
            likelihood,
            phi.times(w),
            eta + carry.gain,
            variance,
            self,
            law,
            carry,
            earlier_residual,
            spread,
        )


class _InRho(NamedTuple):
    """Each row's derivatives in ρ's entry of θ."""

    r: np.ndarray
    share: np.ndarray
    share_bend: np.ndarray  # the second derivative
    gain: np.ndarray
    gain_bend: np.ndarray
    mean: np.ndarray  # of the row's mean given the one before


@dataclass(frozen=True, eq=False)
class SeriesVisit(Visit):
    """The rows of a series at one point, each given the one before.

    The curvatures leave out the share of ½ ln|A| through k, where that is nearly straight.
    """

    chunk: SeriesChunk
    law: Law
    carry: Carry
    earlier_residual: np.ndarray  # d
    spread: Any

    @property
    def share(self) -> np.ndarray:
        return self.carry.share

    def as_linear(self) -> tuple[LinearRows, LinearRows]:
        """Return the mean's likelihood and the noise's, each to second order.

        The mean's rows are the differenced ones. The noise's are the rows themselves, and then each κ.
        """
        (mean, noise), n = super().as_linear(), len(self.y)
        own = sparse.eye_array(n)
        earlier = sparse.csr_array((np.ones(n), (np.arange(n), self.chunk.past.position)), (n, n))
        return mean._replace(mixing=own - earlier * self.share[:, None]), LinearRows(
            np.append(noise.weight, self._information * self.carry.correlation**2),
            np.append(noise.pull, -self.share * self._by_share),
            sparse.vstack([own, (earlier - own) / 2], "csr"),
        )

    def sums(self, own_roots: np.ndarray | None) -> ChunkSums:
        found = super().sums(own_roots)
        change = self.chunk.change
        _, weight, pull = self.on_mean
        carried = self.share * self.earlier_residual
        between = self.psi.cross(change, -self.on_noise.cross * carried / 2)
        cross = self.phi.cross(change, -weight * carried / 2) + self.chunk.past.phi.cross(
            change, -pull * self.share / 2
        )
        return found._replace(
            gradient=found.gradient + change.project(self.share * self._by_share / 2),
            observed=found.observed
            + change.gram((weight * carried - pull) * carried / 4)
            + between
            + between.T,
            expected=found.expected + change.gram(self._information * self.carry.correlation**2 / 4),
            cross=found.cross + cross,
            law=self._beside(found.law) if found.law else self._of_rho,
        )

    @cached_property
    def _by_share(self) -> np.ndarray:
        """The slope of each row's cost in k, averaged over w."""
        _, weight, pull = self.on_mean
        if self.spread is None:
            return -pull * self.earlier_residual
        earlier = self.chunk.past.phi
        together = self.phi.less(earlier, -np.ones(1)).variance(self.spread)
        covariance = (together - self.variance - earlier.variance(self.spread)) / 2
        return -pull * self.earlier_residual - weight * covariance

    @cached_property
    def _information(self) -> np.ndarray:
        """Fisher's information on each row's r, through k alone."""
        shape = self.law.shape
        return (1 if self.law.is_normal else shape.information[0] * shape.variance) * np.exp(self.carry.gain)

    @cached_property
    def _in_rho(self) -> _InRho:
        (r, ratio, gain), law = self.carry, self.law
        slope, bend = rho_slopes(law.rho, law.least_rho, self.chunk.past.gap)
        of_gain = 2 * r * slope * np.exp(gain)
        gain_bend = 2 * (slope**2 + r * bend) * np.exp(gain) + of_gain**2
        of_centring = law.shape.mean * np.exp((gain - self.eta) / 2) / (1 + r)
        mean = slope * (ratio * self.earlier_residual - of_centring)
        return _InRho(slope, ratio * slope, ratio * bend, of_gain, gain_bend, mean)

    @cached_property
    def _of_rho(self) -> LawSums:
        """The derivatives in ρ's entry of θ. The floor is on β itself, so the gain does not move it."""
        rows, (_, weight, pull), rho, d = self.on_noise, self.on_mean, self._in_rho, self.earlier_residual
        slope = rows.slope - 4 * rows.wall
        observed = rows.observed - 16 * rows.wall
        expected = rows.expected - 16 * rows.wall
        with_eta = observed * rho.gain - rows.cross * rho.mean
        of_pull = rows.cross * rho.gain - weight * rho.mean
        with_kappa = -of_pull * self.share * d - pull * d * rho.share
        gradient = slope @ rho.gain + self._by_share @ rho.share - pull @ (rho.mean - d * rho.share)
        curvature = (
            with_eta @ rho.gain - of_pull @ rho.mean + slope @ rho.gain_bend - (pull * d) @ rho.share_bend
        )
        return LawSums(
            np.array([gradient]),
            np.array([[curvature]]),
            np.array([[expected @ rho.gain**2 + self._information @ rho.r**2]]),
            self._in_u(with_eta, with_kappa),
            self._in_u(expected * rho.gain, self._information * self.carry.correlation * rho.r),
            (self.phi.project(of_pull) - self.chunk.past.phi.project(pull * rho.share))[:, None],
            None,
        )

    def _beside(self, others: LawSums) -> LawSums:
        """Return the derivatives in the shape's and the map's parameters, followed by those in ρ."""
        own, rho, rows, law = self._of_rho, self._in_rho, self.on_noise.law, self.law
        assert rows
        through_z = np.zeros(rows.cross.shape)  # an exponent moves the earlier residual too
        if law.learns_map:
            steps = _STEP * np.outer([1, -1], np.eye(len(law.learnt))[-2])
            up, down = (law.nudged(step).target_map.forward(self.chunk.past.target)[0] for step in steps)
            through_z[-1] = -self.on_mean.pull * (up - down) / (2 * _STEP)
        with_kappa = (through_z - rows.cross * self.earlier_residual) * self.share
        with_rho = (rows.with_eta @ rho.gain - rows.cross @ rho.mean + through_z @ rho.share)[:, None]
        return LawSums(
            np.append(others.gradient, own.gradient),
            np.block([[others.curvature, with_rho], [with_rho.T, own.curvature]]),
            np.block([[others.information, 0 * with_rho], [0 * with_rho.T, own.information]]),
            np.hstack(
                [others.with_u + np.hstack([self._in_u(0 * each, each) for each in with_kappa]), own.with_u]
            ),
            np.hstack([others.expected_with_u, own.expected_with_u]),
            np.hstack([others.with_w, own.with_w]),
            others.stiffness,
        )

    def _in_u(self, by_eta: np.ndarray, by_kappa: np.ndarray) -> np.ndarray:
        """Return, as a column, the derivative in u of what has these derivatives in each row's η and κ."""
        return (self.psi.project(by_eta) + self.chunk.change.project(by_kappa / 2))[:, None]
