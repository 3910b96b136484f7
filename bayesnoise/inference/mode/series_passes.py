"""The passes over the rows of a series. For w they are the ordinary ones, on differenced rows.

With η̃ = ln β − ln(1 − r²), κ = ln k and R = (z − y) − k (z′ − y′), a row costs ½ (exp(η̃) R² − η̃). Both η̃
and κ are linear in u, through ψ and ½ (ψ′ − ψ), and curved in θ, the logit of ρ.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesnoise.inference.likelihood import GaussianRows, wall
from bayesnoise.inference.problem import Problem
from bayesnoise.inference.series import Carry, Past

from .columns import DenseView
from .passes import Chunk, Passes, Sums, Visit, log_precision, summed


class Pairs(NamedTuple):
    """A chunk, and the rows before its own."""

    own: Chunk
    past: Past
    change: Any  # ψ′ − ψ


class _Step(NamedTuple):
    """Such a chunk at one point."""

    differenced: Visit
    carry: Carry
    eta: np.ndarray
    carried: np.ndarray  # k (z′ − y′)


class SeriesPasses(Passes):
    @classmethod
    def fastest(cls, problem: Problem) -> "SeriesPasses":
        return cls(problem, sparse=False)

    def sums(self, u: np.ndarray, w: np.ndarray, factor: Any, w_precision: Any = None) -> Sums:
        """The curvatures leave out the share of ½ ln|A| through κ, where that is nearly straight."""
        u, law = self.problem.split(u)

        def work(pairs: Any) -> tuple[Any, ...]:
            return _sums(pairs, _step(pairs, u, w, law.rho, factor), law.rho, factor)

        cost, gradient, observed, expected, cross, slope, *in_theta = summed(self._map(work))
        with_w, observed_with_u, curvature, expected_with_u, information = in_theta
        return Sums(
            cost,
            np.append(gradient, slope),
            np.block([[observed, observed_with_u[:, None]], [observed_with_u, curvature]]),
            np.block([[expected, expected_with_u[:, None]], [expected_with_u, information]]),
            np.column_stack([cross, with_w]),
        )

    def as_linear(self, u: np.ndarray, w: np.ndarray, factor: Any) -> list[tuple[Any, ...]]:
        """For each side, combinations of the rows that are independent; their curvatures and their pulls.

        The mean's are the differenced rows. The noise's are the rows themselves, and then each κ.
        """
        (u, law), pairs, n = self.problem.split(u), self._read(self.problem.everything), len(self.problem)
        step = _step(pairs, u, w, law.rho, factor)
        _, _, likelihood, predictors = step.differenced
        mean, noise = likelihood.on_mean(*predictors), likelihood.on_noise(*predictors)
        floor = wall(np.exp(step.eta), pairs.own.gaussian.floor)
        own, earlier = (
            sparse.eye_array(n),
            sparse.csr_array((np.ones(n), (np.arange(n), pairs.past.position)), (n, n)),
        )
        return [
            (own - earlier * step.carry.share[:, None], mean.weight, mean.pull),
            (
                sparse.vstack([own, (earlier - own) / 2], "csr"),
                np.append(noise.expected + 16 * floor, np.expm1(step.carry.gain)),
                -np.append(noise.slope + 4 * floor, _in_kappa(pairs, step, noise.cross, factor)),
            ),
        ]

    def _visits(
        self, work: Callable[[Visit], Any], u: np.ndarray, w: np.ndarray, factor: Any
    ) -> Iterator[Any]:
        u, law = self.problem.split(u)

        def visit(pairs: Any) -> Any:
            return work(_step(pairs, u, w, law.rho, factor).differenced)

        return self._map(visit)

    def _read(self, rows: slice) -> Any:
        own, past = super()._read(rows), self.problem.past
        assert past
        phi, psi = DenseView(past.phi).read(rows), DenseView(past.psi).read(rows)
        return Pairs(own, Past(phi, psi, *(each[rows] for each in past[2:])), psi.less(own.psi, np.ones(1)))


def _step(pairs: Pairs, u: np.ndarray, w: np.ndarray, rho: float, spread: Any) -> _Step:
    own, past, _ = pairs
    assert own.gaussian
    eta = log_precision(own.psi.times(u))
    carry = Carry.of(rho, past.gap, eta, log_precision(past.psi.times(u)))
    phi = own.phi.less(past.phi, carry.share)
    rows = replace(own.gaussian, z=own.gaussian.z - carry.share * past.z, floor=0.0)
    predictors = phi.times(w), eta + carry.gain, 0.0 if spread is None else phi.variance(spread)
    carried = carry.share * (past.z - past.phi.times(w))
    return _Step(Visit(phi, own.psi, rows, predictors), carry, eta, carried)


def _in_kappa(pairs: Pairs, step: _Step, cross: np.ndarray, spread: Any) -> np.ndarray:
    """The slope of each row's cost, averaged over w."""
    (own, past, _), (_, eta, variance), k = pairs, step.differenced.predictors, step.carry.share
    if spread is None:
        return -cross * step.carried
    twice_shared = own.phi.variance(spread) - variance - k * k * past.phi.variance(spread)
    return -cross * step.carried - np.exp(eta) * twice_shared / 2


def _sums(pairs: Pairs, step: _Step, rho: float, spread: Any) -> tuple[Any, ...]:
    (own, past, change), (phi, psi, likelihood, predictors), k = pairs, step.differenced, step.carry.share
    assert isinstance(own.gaussian, GaussianRows)
    rows, beta = likelihood.on_noise(*predictors), np.exp(predictors[1])
    floor = wall(np.exp(step.eta), own.gaussian.floor)

    # Derivatives in κ. Only the slope is averaged over w.
    mixed, slope = -rows.cross * step.carried, _in_kappa(pairs, step, rows.cross, spread)
    observed, expected = beta * step.carried**2 + mixed, np.expm1(step.carry.gain)
    on_phi, on_earlier = -beta * step.carried, -rows.cross * k  # of the pull

    # How κ and η̃ move with θ. `expected` is r²/(1 − r²).
    kappa_slope = np.nan_to_num(past.gap, posinf=0) * (1 - rho)
    eta_slope = 2 * expected * kappa_slope
    eta_bend = eta_slope * (2 * (1 + expected) * kappa_slope - rho)

    def in_u(by_eta: np.ndarray, by_kappa: np.ndarray) -> np.ndarray:
        return psi.project(by_eta) + change.project(by_kappa / 2)

    with_eta = rows.observed * eta_slope + mixed * kappa_slope
    with_kappa = mixed * eta_slope + observed * kappa_slope
    between = psi.cross(change, mixed / 2)
    return (
        rows.cost + floor.sum(),
        in_u(rows.slope + 4 * floor, slope),
        psi.gram(rows.observed + 16 * floor) + change.gram(observed / 4) + between + between.T,
        psi.gram(rows.expected + 16 * floor) + change.gram(expected / 4),
        phi.cross(psi, rows.cross) + phi.cross(change, on_phi / 2) + past.phi.cross(change, on_earlier / 2),
        rows.slope @ eta_slope + slope @ kappa_slope,
        phi.project(rows.cross * eta_slope + on_phi * kappa_slope)
        + past.phi.project(on_earlier * kappa_slope),
        in_u(with_eta, with_kappa),
        with_eta @ eta_slope + (with_kappa - rho * mixed) @ kappa_slope + rows.slope @ eta_bend,
        in_u(rows.expected * eta_slope, expected * kappa_slope),
        rows.expected @ eta_slope**2 + expected @ kappa_slope**2,
    )
