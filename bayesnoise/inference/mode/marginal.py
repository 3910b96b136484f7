"""M(u), the negative log posterior of the noise weights with w integrated out (Bishop and Qazaz, eq. 16).

With B = diag(cβ), A = ΦᵀBΦ + P_w, m the posterior mean of w, r = t − Φm and h = β φᵀA⁻¹φ:

    M   = ½ Σ c (βr² − ln β) + ½ mᵀP_w m + ½ uᵀP_u u + ½ ln|A|
    ∇M  = ½ Ψᵀ c (βr² + h − 1) + P_u u
    ∇²M = ½ Ψᵀ diag(c (βr² + h)) Ψ − GᵀA⁻¹G − ½ [tr(A⁻¹A_k A⁻¹A_l)] + P_u

where G = Φᵀ diag(cβr) Ψ and A_k = Φᵀ diag(cβψ_k) Φ. The printed paper leaves out the term in mᵀP_w m.
Dropping ½ ln|A|, h and the trace gives the penalised likelihood with w at its best. The floor adds a cost
of its own, which `likelihood` states.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesnoise.inference.linalg.bordered import Symmetric, plus_diagonal
from bayesnoise.inference.linalg.factor import IllConditioned
from bayesnoise.inference.problem import Problem

from .passes import Passes, Sums
from .quadratic import Solution

_ROWS_A_COLUMN = 200  # with more than this, the trace is about 1% of the Hessian or less
_SERIES_ROWS_A_COLUMN = 500  # likewise in a series
_CHEAP, _A_PASS = 1e7, 1e8  # multiplications; the least that a pass over the rows is worth
_STEP = 1e-4  # of finite differences, in standard errors

_WIDE, _COSTLY = 200, 3e7  # columns, and operations a pass. Below these the last digits are quick to get
_ENOUGH_A_NUMBER, _LEAST_ENOUGH = 2e-3, 0.02  # nats. The first is 0.06 standard errors of each number sought


@dataclass(frozen=True, eq=False)
class Point:
    """Everything known at one u. `value` and `sums` leave out the Gaussian prior on u."""

    u: np.ndarray
    w: Solution
    value: float
    sums: Sums
    unsettled: float  # how far w and its scales were from their best
    gram: Symmetric  # the rows' share of the precision of w

    def penalised(self, penalty: tuple[float, np.ndarray, np.ndarray]) -> "Point":
        """Return the point with a further cost, given with its slope and curvature in each entry of u."""
        value, slope, curvature = penalty
        observed, expected = (
            plus_diagonal(each, curvature) for each in (self.sums.observed, self.sums.expected)
        )
        sums = Sums(self.sums.cost, self.sums.gradient + slope, observed, expected, self.sums.cross)
        return replace(self, value=self.value + value, sums=sums)


class Marginal:
    """The evaluator of M(u) and its derivatives for one problem.

    It is exact for Gaussian noise. Without `integrate`, w is held at its mode.
    """

    looseness = 1.0  # the least multiple of a search's tolerances that is worth reaching
    patience = np.inf  # iterations after which a search may settle for a negligible gain
    near_enough = 1e-3  # twice the gain that a search may have left, if it can't go on
    halvings = 25  # of a step in u, at most
    is_hurried = True  # whether slow passes may leave w roughly settled
    inner_steps = 0  # taken so far, where w has a search of its own at each u

    def __init__(self, problem: Problem, *, integrate: bool = True) -> None:
        self.problem, self.integrate = problem, integrate
        self.passes = Passes.fastest(problem)

    @property
    def constant(self) -> float:
        """What `Point.value` lacks of −ln p(t), in the units of the target."""
        problem = self.problem
        log_slope = np.broadcast_to(problem.law.target_map.forward(problem.target)[1], len(problem))
        return problem.total * (
            0.5 * np.log(2 * np.pi) - float(np.average(log_slope, weights=problem.counts))
        )

    @property
    def enough(self) -> float:
        """The nats that are not worth another pass: none, unless passes are wide and slow."""
        width = self.problem.shared_width
        is_slow = width > _WIDE and self.passes.cost + width**3 > _COSTLY
        return is_slow * max(_LEAST_ENOUGH, _ENOUGH_A_NUMBER * self.sought)

    @property
    def sought(self) -> int:
        """How many numbers have no closed form, and are found by a search."""
        problem = self.problem
        return problem.psi.shared_width + problem.w_prior.scale_count + problem.u_prior.scale_count

    def at(self, u: np.ndarray, near: np.ndarray, log_sd: np.ndarray, *, learn: bool = False) -> Point:
        """Evaluate at u. `near` is a guess at w. With `learn`, first move w's scales toward their mode."""
        prior = self.problem.w_prior
        quadratic = self.passes.quadratic(u, near)
        try:
            if learn:
                w, unsettled = quadratic.improve_scales(prior, log_sd, len(self.problem))
            else:
                w, unsettled = quadratic.solve(prior, log_sd), 0.0
        except IllConditioned:
            if self.problem.is_bordered:
                raise
            self.passes = Passes(self.problem, sparse=False, by_qr=True)
            return self.at(u, near, log_sd, learn=learn)
        return self._point(u, w, quadratic.gram, w.factor.half_log_det * self.integrate, unsettled)

    def moved(self, point: Point, step: np.ndarray, *, learn: bool = False) -> Point:
        return self.at(point.u + step, point.w.mean, point.w.log_sd, learn=learn)

    def weighted_draw(self, point: Point, step: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, float]:
        """The draw of w given u that z stands for, and −ln of the joint density over that of the draw."""
        moved = self.moved(point, step)
        return moved.w.mean + moved.w.factor.colour(z), moved.value

    def _point(
        self, u: np.ndarray, w: Solution, gram: Symmetric, of_spread: float, unsettled: float
    ) -> Point:
        """Return the `Point` at u, given the solution for w.

        `of_spread` is what the uncertainty of w adds to the value, beyond the rows' own costs.
        """
        prior = self.problem.w_prior
        precision = prior.precision_matrix(w.log_sd) if self.problem.law.learnt else None
        sums = self.passes.sums(u, w.mean, w.factor if self.integrate else None, precision)
        value = sums.cost + prior.penalty(w.mean, w.log_sd)[0] + prior.scale_penalty(w.log_sd) + of_spread
        point, u_prior = Point(u, w, value, sums, unsettled, gram), self.problem.u_prior
        return point.penalised(u_prior.linked_penalty(u)) if u_prior.linked else point

    def curvature(self, point: Point, budget: float) -> np.ndarray:
        """∇²M less P_u.

        The trace sums (φ_nᵀA⁻¹φ_m)² over all pairs of rows. Where that is negligible, or takes more than
        `budget` multiplications, only the pairs n = m are kept, which errs by about M/N of the whole.
        """
        coupling = point.w.factor.whiten(point.sums.cross)
        curvature = point.sums.observed - coupling.T @ coupling
        n, m, k = len(self.problem), self.problem.phi.width, self.problem.psi.width
        if self.problem.past and self.problem.is_gaussian and self.integrate:
            work = len(point.u) * max(10 * n * (m + k) ** 2, _A_PASS)
            if work <= budget and n <= _SERIES_ROWS_A_COLUMN * m:
                return self._differenced_curvature(point)
        by_rows, by_columns = n * n * (m + k), n * m * m * k
        negligible = self.problem.total > max(_ROWS_A_COLUMN * m, _CHEAP / (m * m * k))
        if not self.integrate or negligible or min(by_rows, by_columns) > budget:
            return curvature
        at = self.passes.whole(point.u, point.w.mean, point.w.factor)
        psi = at.psi.matrix * np.reshape(at.scatter_share, (-1, 1))
        counts = at.likelihood.counts
        spread = (
            point.w.factor.loadings(at.phi.matrix)
            * np.sqrt(np.maximum(at.on_mean.weight, 0) / counts)[:, None]
        )
        counted = psi * counts[:, None]
        if by_rows < by_columns:
            parts = (slice(start, start + 500) for start in range(0, n, 500))
            trace = sum(counted[rows].T @ ((spread[rows] @ spread.T) ** 2 @ counted) for rows in parts)
        else:
            stacked = np.array([(spread.T * column @ spread).ravel() for column in counted.T])
            trace = stacked @ stacked.T
        same_row = counted.T * np.einsum("nm,nm->n", spread, spread) ** 2 @ psi
        curvature[:k, :k] -= 0.5 * (trace - same_row)
        return curvature

    def _differenced_curvature(self, point: Point) -> np.ndarray:
        """Return ∇²M less P_u by differences of the exact gradient, as a series' trace has further terms."""
        steps = _STEP / np.sqrt(1 + point.sums.expected.diagonal())
        gradients = np.array([self.moved(point, step).sums.gradient for step in np.diag(steps)])
        found = (gradients - point.sums.gradient) / steps[:, None]
        return (found + found.T) / 2
