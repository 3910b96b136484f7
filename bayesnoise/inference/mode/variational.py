"""M(u, θ) where w is not Gaussian given u: under heavy tails, skew, a learnt transform or censoring.

w is integrated out under the Gaussian Normal(m, S) that is nearest to its posterior, which minimises

    F = Σ c E[cost] + ½ mᵀP_w m + ½ tr(P_w S) − ½ ln|S| − M/2

For Gaussian noise that minimum is M(u) exactly. Otherwise it approximates M, and `ShapedRows` says how the
expectation is taken. At the minimum S⁻¹ = Φᵀ diag(weight) Φ + P_w. The weights depend on m and S, so steps
toward that are shortened until F falls.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesnoise.inference.linalg.bordered import inner
from bayesnoise.inference.linalg.bordered_factor import factorise
from bayesnoise.inference.linalg.factor import IllConditioned
from bayesnoise.inference.rows.shaped import ShapedRows

from .marginal import Marginal, Point
from .quadratic import Quadratic, Solution

_MAX_STEPS, _MAX_HALVINGS = 6, 10
_SETTLED, _SHRINK = 1e-7, 0.02  # steps end below this promised gain, or below this share of the first one's
_RECOVERY, _LEAST_PACE = 1.25, 0.4
_WIDE_SHRINK = 0.1  # likewise where passes are slow, however far the first step went


class InnerFit(NamedTuple):
    w: Solution
    gram: np.ndarray  # the rows' share of S⁻¹
    local: Quadratic  # what the rows ask for here
    of_spread: float  # the terms of F in S alone
    value: float


class Variational(Marginal):
    looseness = 300.0
    patience = 15
    near_enough = 0.1
    halvings = 10
    _pace = 1.0  # the share of a step that is tried first

    @property
    def sought(self) -> int:
        return super().sought + self.problem.phi.shared_width

    @property
    def constant(self) -> float:
        return 0.0

    def at(self, u: np.ndarray, near: np.ndarray, log_sd: np.ndarray, *, learn: bool = False) -> Point:
        return self._finished(u, self._state(u, near, self.passes.gaussian_gram(u), log_sd), learn)

    def moved(self, point: Point, step: np.ndarray, *, learn: bool = False) -> Point:
        return self._finished(point.u + step, self._foreseen(point, step), learn)

    def weighted_draw(self, point: Point, step: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the draw of w given u that z stands for, and −ln of the joint density over the draw's.

        The joint density is the exact one, so the weights also judge how well w was integrated out.
        """
        problem, extended = self.problem, point.u + step
        state = self._settle(extended, self._foreseen(point, step), learn=False)[0]
        w = state.w.mean + state.w.factor.colour(z)
        at = self.passes.whole(extended, w, None, held=False)
        assert isinstance(at.likelihood, ShapedRows)
        cost = at.likelihood.counts @ at.likelihood.cost(at.y, at.eta)
        cost += problem.w_prior.penalty(w, state.w.log_sd)[0] + problem.u_prior.linked_penalty(extended)[0]
        return w, cost + state.w.factor.half_log_det - 0.5 * z @ z

    def _finished(self, u: np.ndarray, state: InnerFit, learn: bool) -> Point:
        """Settle w from this state, and return the `Point` at u.

        The gradient allows for the step that w has left, which can turn its sign in an exponent.
        """
        state, unsettled = self._settle(u, state, learn)
        point = self._point(u, state.w, state.gram, state.of_spread, unsettled)
        gradient = point.sums.gradient - point.sums.cross.T @ state.w.factor.solve(self._pull(state))
        return replace(point, sums=point.sums._replace(gradient=gradient))

    def _pull(self, state: InnerFit) -> np.ndarray:
        """Minus the gradient of F in m."""
        return state.local.moment - self.problem.w_prior.penalty(state.w.mean, state.w.log_sd)[1]

    def _foreseen(self, point: Point, step: np.ndarray) -> InnerFit:
        mean = point.w.mean + point.w.factor.solve(point.sums.cross @ step)
        return self._state(point.u + step, mean, point.gram, point.w.log_sd)

    def _state(self, u: np.ndarray, mean: np.ndarray, gram: np.ndarray, log_sd: np.ndarray) -> InnerFit:
        prior, self.inner_steps = self.problem.w_prior, self.inner_steps + 1
        precision = prior.precision_matrix(log_sd)
        factor = factorise(gram + precision)
        local = replace(self.passes.quadratic(u, mean, factor if self.integrate else None), least_pivot=0)
        of_spread = 0.5 * (inner(factor.covariance, precision) - len(mean)) + factor.half_log_det
        of_spread *= self.integrate
        value = local.cost + prior.penalty(mean, log_sd)[0] + prior.scale_penalty(log_sd) + of_spread
        return InnerFit(Solution(mean, factor, log_sd, value), gram, local, of_spread, value)

    def _settle(self, u: np.ndarray, state: InnerFit, learn: bool) -> tuple[InnerFit, float]:
        """Step toward the minimum of F at this u. Return the state reached, and how much gain was left.

        That gain is in m and S and in the scales, which take only one step.
        """
        left, of_scales = self._promised(state), 0.0
        goal = max(_SETTLED, _SHRINK * min(left, 1))
        if self.is_hurried and self.enough:
            goal = max(self.enough, _WIDE_SHRINK * left)
        for count in range(_MAX_STEPS):
            first = learn and not count and self.problem.w_prior.scale_count > 0
            if not np.isfinite(left) or (left <= goal and not first):
                break
            better, promised = self._step(u, state, first)
            of_scales += promised
            if better is state:
                break
            state, left = better, self._promised(better)
        return state, left + of_scales

    def _promised(self, state: InnerFit) -> float:
        """Twice the gain of a full step."""
        gradient = state.w.factor.whiten(self._pull(state))
        change = state.w.factor.sandwich(state.local.gram - state.gram)
        return float(gradient @ gradient + 0.5 * self.integrate * inner(change, change))

    def _step(self, u: np.ndarray, state: InnerFit, learn: bool) -> tuple[InnerFit, float]:
        prior, w, promised = self.problem.w_prior, state.w, 0.0
        rounding = 1e-12 * (self.problem.total + abs(state.value))
        for share in self._pace * 0.5 ** np.arange(_MAX_HALVINGS):
            local = replace(state.local, gram=state.gram + share * (state.local.gram - state.gram))
            try:
                if learn:
                    goal, promised = local.improve_scales(prior, w.log_sd, len(self.problem))
                else:
                    goal = local.solve(prior, w.log_sd)
                mean = w.mean + share * (goal.mean - w.mean)
                log_sd = w.log_sd + share * (goal.log_sd - w.log_sd)
                trial = self._state(u, mean, local.gram, log_sd)
            except IllConditioned:
                continue
            if trial.value <= state.value + rounding:
                # Near the kink of a skewed shape, whole steps would overshoot again and again.
                if self.enough:
                    self._pace = np.clip(share * _RECOVERY, _LEAST_PACE, 1)
                return trial, promised
        return state, promised
