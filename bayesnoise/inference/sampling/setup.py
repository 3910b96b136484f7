"""Everything that the kernels need of one problem, worked out once from its mode."""

from dataclasses import replace

import numpy as np

from bayesnoise.inference.linalg.bordered import shared_columns
from bayesnoise.inference.linalg.bordered_factor import factorise
from bayesnoise.inference.mode.descent import Mode, noise_quadratic
from bayesnoise.inference.posterior.sampled import SampledPosterior
from bayesnoise.inference.priors.prior import Prior

from .frame import Frame, compact
from .kernels.records import Covariances, Gram, SidePrior, SideState, State, Target, Working
from .stand_ins import noise_information, working_weights
from .targets import new_row_state, observed_in

_STEP = 1e-4  # in posterior sds, of the differences that give the working rows' own response to u and θ
NOT_PINNED = np.empty(0, int)


class Setup:
    """The samplers' view of a posterior.

    Args:
        mode: Gives the coordinates and the stand-ins.
        given_w: Whether u moves with w held, as in Gibbs, and not with w whitened afresh.
        pinned: For each side, the coefficients that a caller sets directly. They lose their own prior.
    """

    def __init__(
        self, mode: Mode, *, given_w: bool, pinned: tuple[np.ndarray, np.ndarray] = (NOT_PINNED, NOT_PINNED)
    ) -> None:
        self.mode, self.problem = mode, mode.marginal.problem
        problem, point = self.problem, mode.point
        information = noise_information(mode, given_w=given_w)
        u_factor = factorise(information + problem.u_prior.precision_matrix(mode.u_log_sd))
        self.mean = Frame.of(point.w.mean, point.w.factor, pinned[0])
        self.noise = Frame.of(point.u, u_factor, pinned[1])
        phi, psi, _ = problem.whole()
        of_noise = noise_quadratic(point).solve(problem.u_prior, mode.u_log_sd)
        self.target = Target(
            self.mean.columns(phi),
            self.noise.columns(psi),
            self.mean.prior(_without(problem.w_prior, pinned[0]), point.w),
            self.noise.prior(_without(problem.u_prior, pinned[1]), replace(of_noise, mean=point.u)),
            observed_in(problem, self.noise),
            self._working(),
            self.noise.gram(information),
            self.noise.moment(-point.sums.gradient),
            problem.is_gaussian,
        )

    def with_single_precision(self) -> Target:
        """Return the target with a quicker gram, wherever v whitens all of it."""
        target = self.target
        if len(target.phi.own) or self.problem.past:
            return target
        return target._replace(working=target.working._replace(single=compact(target.phi.shared, np.float32)))

    def new_state(self) -> State:
        target, phi = self.target, self.target.phi
        return State(
            _new_side_state(target.w_prior, target.working.held_gram),
            _new_side_state(target.u_prior, target.u_gram),
            new_row_state(self.problem),
            phi._replace(shared=phi.shared.copy(), own=phi.own.copy()) if self.problem.past else phi,
            zeros_like(target.working.held_gram),
            np.zeros(len(self.mean.centre)),
        )

    def posterior(self, draws: np.ndarray, stats: dict[str, np.ndarray]) -> SampledPosterior:
        """Return the posterior of (chain, draw, ...) draws that hold both sides' v, then their log scales."""
        sizes = len(self.mean.centre), len(self.noise.centre), self.problem.w_prior.scale_count
        w, u, w_log_sd, u_log_sd = np.split(draws, np.cumsum(sizes), axis=2)
        u, law = self.problem.split(self.noise.coefficients(u))
        return SampledPosterior(self.mean.coefficients(w), u, np.exp(w_log_sd), np.exp(u_log_sd), law, stats)

    def _working(self) -> Working:
        problem, point, passes = self.problem, self.mode.point, self.mode.marginal.passes
        at = passes.whole(point.u, point.w.mean, point.w.factor)
        weight = working_weights(self.mode, at)
        held_weight = weight * np.exp(at.eta)
        excess = at.on_mean.pull / held_weight - (at.likelihood.z - at.y)
        # Each row of these is for one shared entry of the noise's v. In the Laplace fit, w's
        # moment has the slope G.
        moves = self.noise.coefficients(np.eye(len(self.noise.basis), len(point.u))) - point.u
        laplace = (shared_columns(point.sums.cross, slice(None)) @ self.noise.basis).T
        held_z = problem.law.at(point.u[problem.psi.width :]).target_map.forward(problem.target)[0]
        share = at.share

        def own_response(move: np.ndarray) -> np.ndarray:
            """Return the slope of the working rows' moment along this move of u and θ."""
            moved = passes.whole(point.u + _STEP * move, point.w.mean, None)
            moment = moved.phi.project(weight * np.exp(moved.eta) * (moved.likelihood.z - moved.y + excess))
            return (moment - at.phi.project(at.on_mean.pull)) / _STEP

        def through_z(move: np.ndarray) -> np.ndarray:
            """Return the held rows' part of `own_response`, which passes through the exponent."""
            law = problem.split(point.u + _STEP * move)[1]
            change = (law.target_map.forward(problem.target)[0] - held_z) / _STEP
            earlier = share * change[problem.past.position] if problem.past else 0
            return at.phi.project(held_weight * (change - earlier))

        return Working(
            weight=compact(weight),
            excess=compact(excess * (not problem.is_gaussian)),
            coupling=self.mean.moment(
                laplace[:0] if problem.is_gaussian else laplace - [*map(own_response, moves)]
            ),
            single=np.empty((0, 0), np.float32),
            held_z=compact(held_z),
            held_weight=held_weight,
            held_share=compact(share),
            held_gram=self.mean.gram(at.phi.gram(held_weight)),
            held_moment=self.mean.moment(at.phi.project(at.on_mean.pull)),
            held_coupling=self.mean.moment(
                laplace - [*map(through_z, moves)] if problem.law.learns_map else laplace
            ),
        )


def zeros_like(gram: Gram) -> Gram:
    return Gram(*map(np.zeros_like, gram))


def _without(prior: Prior, pinned: np.ndarray) -> Prior:
    """Return the prior with these coefficients flat, unless their sd is learnt."""
    sd = prior.sd.copy()
    sd[pinned] = np.inf
    return replace(prior, sd=sd)


def _new_side_state(prior: SidePrior, like: Gram) -> SideState:
    others = {
        "log_sd": prior.log_sd.copy(),
        "covariances": Covariances(*np.zeros((len(Covariances._fields), *prior.populations.places.shape))),
        "factor": zeros_like(like),
    }
    return SideState._make(others.get(name, np.zeros(len(prior.offsets))) for name in SideState._fields)
