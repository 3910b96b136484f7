"""M(u), the negative log posterior of the noise weights with w integrated out (Bishop and Qazaz, eq. 16).

With B = diag(cβ), A = ΦᵀBΦ + P_w, m the posterior mean of w, r = t − Φm and h = β φᵀA⁻¹φ:

    M   = ½ Σ c (β(r² + δ²) − ln β) + ½ mᵀP_w m + ½ uᵀP_u u + ½ ln|A|
    ∇M  = ½ Ψᵀ c (β(r² + δ²) + h − 1) + P_u u
    ∇²M = ½ Ψᵀ diag(c (β(r² + δ²) + h)) Ψ − GᵀA⁻¹G − ½ [tr(A⁻¹A_k A⁻¹A_l)] + P_u

where G = Φᵀ diag(cβr) Ψ and A_k = Φᵀ diag(cβψ_k) Φ. The printed paper leaves out the term in mᵀP_w m.
Dropping ½ ln|A|, h and the trace gives the penalised likelihood with w at its best.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesnoise.inference.problem import Chunk, Problem

from .passes import DensePasses, Sums, choose_passes, log_precision
from .quadratic import IllConditioned, Solution

_ROWS_A_COLUMN = 200  # with more than this, the trace is about 1% of the Hessian or less
_CHEAP = 1e7  # multiplications


@dataclass(frozen=True, eq=False)
class Point:
    """Everything known at one u. `value` and `sums` leave out the Gaussian prior on u."""

    u: np.ndarray
    w: Solution
    value: float
    sums: Sums
    unsettled: float  # how far the scales of w were from their mode


class Marginal:
    def __init__(self, problem: Problem, *, integrate: bool = True) -> None:
        self.problem, self.integrate = problem, integrate
        self.passes = choose_passes(problem)

    @cached_property
    def _whole(self) -> Chunk:
        return self.problem.whole()

    def at(self, u: np.ndarray, near: np.ndarray, log_sd: np.ndarray, *, learn: bool = False) -> Point:
        """Evaluate at u. `near` is a guess at w. With `learn`, first move w's scales to their mode."""
        prior = self.problem.w_prior
        quadratic = self.passes.quadratic(u, near)
        try:
            w, unsettled = (
                quadratic.improve_scales(prior, log_sd) if learn else (quadratic.solve(prior, log_sd), 0)
            )
        except IllConditioned:
            self.passes = DensePasses(self.problem, by_qr=True)
            return self.at(u, near, log_sd, learn=learn)
        sums = self.passes.sums(u, w.mean, w.factor * self.integrate)
        value = sums.misfit + prior.penalty(w.mean, w.log_sd)[0] + prior.scale_penalty(w.log_sd)
        if self.problem.u_prior.sigma:
            penalty, slope, curvature = self.problem.u_prior.sigma_penalty(u)
            value += penalty
            sums.gradient[0] += slope
            sums.observed[0, 0] += curvature
            sums.expected[0, 0] += curvature
        return Point(u, w, value + w.half_log_det * self.integrate, sums, unsettled)

    def curvature(self, point: Point, budget: float) -> np.ndarray:
        """∇²M less P_u.

        The trace sums (φ_nᵀA⁻¹φ_m)² over all pairs of rows. Where that is negligible, or takes more than
        `budget` multiplications, only the pairs n = m are kept, which errs by about M/N of the whole.
        """
        coupling = point.w.factor.T @ point.sums.cross
        curvature = point.sums.observed - coupling.T @ coupling
        n, (m, k) = len(self.problem), point.sums.cross.shape
        by_rows, by_columns = n * n * (m + k), n * m * m * k
        negligible = self.problem.total > max(_ROWS_A_COLUMN * m, _CHEAP / (m * m * k))
        if not self.integrate or negligible or min(by_rows, by_columns) > budget:
            return curvature
        phi, psi, _, counts = self._whole
        spread = phi @ point.w.factor * np.exp(log_precision(psi, point.u) / 2)[:, None]
        counted = psi * counts[:, None]
        if by_rows < by_columns:
            parts = (slice(start, start + 500) for start in range(0, n, 500))
            trace = sum(counted[rows].T @ ((spread[rows] @ spread.T) ** 2 @ counted) for rows in parts)
        else:
            stacked = np.array([(spread.T * column @ spread).ravel() for column in counted.T])
            trace = stacked @ stacked.T
        same_row = counted.T * np.einsum("nm,nm->n", spread, spread) ** 2 @ psi
        return curvature - 0.5 * (trace - same_row)
