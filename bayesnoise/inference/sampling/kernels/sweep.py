"""The Gibbs sweep. Every move leaves the exact posterior unchanged.

1. The mean, given u and θ. Its scales move by Metropolis with z held, and then z moves by a flight:
   Hamiltonian Monte Carlo that follows the stand-in's Gaussian exactly, and takes steps only for the
   remainder. Under Gaussian noise there is no remainder, so w is drawn exactly and its scales move with w
   integrated out.
2. u and θ, in the same way. Unless the noise is Gaussian they carry w along: it keeps its distance from the
   mean of the held rows. That shear has a Jacobian of 1. With w held still, the exponent could hardly move.
3. Each scale given its coefficients, by slice sampling. This move and the first mix well in opposite regimes.
"""

from typing import NamedTuple

import numpy as np

from bayesnoise._util.jit import inner_kernel, lean_kernel

from . import priors, sides, working
from .dense import copy, dot
from .records import Array, Covariances, Populations, SidePrior, SideState, State, Target
from .rows import noise_slope, rows_cost, set_noise

Generator = np.random.Generator

# A quarter turn of a Gaussian's flow is an independent draw from it. A little more (overrelaxation) cancels
# the correlation that rejections and the other side leave. Much more would spoil estimates of variances.
_EXACT_TURN, FLIGHT_TURN = 0.55 * np.pi, 0.6 * np.pi
_TURN_JITTER, _STEP_JITTER = 0.1, 0.5  # the most by which a flight's angle varies, and its step is shortened
_MAX_STEPS = 40
_DIVERGENT = 1000.0  # the error in energy from which a flight has diverged, as in Stan and PyMC
_LEAST_LOG_STEP, _MOST_LOG_STEP = -3.0, 1.3
_JUMP_CHANCE, _FLIGHT_CHANCE = 0.44, 0.92  # what warm-up aims for
_RATE, _RATE_DELAY, _RATE_DECAY = 2.0, 5, 0.65  # of warm-up's changes
# How far a ln sd may fall below the mode's. The posterior has a share of about e⁻¹² beyond. There the prior's
# precision swamps the rows' in rounding error, which can pass for evidence and trap a chain for good.
_DEEPEST_FALL = 12.0
_SLICE_WIDTH, _MAX_SHRINKS = 10.0, 200  # the width is in ln sd, for the scale of one coefficient


class Walker(NamedTuple):
    """A chain's place on one side, and the sizes of its proposals. The `SideState` holds what it tries."""

    v: Array  # NaN at first for w, which then starts at the mean of its stand-in
    jumping: Array  # the scales that take Metropolis steps; that of a lone coefficient mixes well without
    log_jump: Array  # the size of each scale's step
    log_step: Array  # (1,): of flights
    momentum: Array
    slope: Array  # in z, of the whole cost at v


class Chain(NamedTuple):
    w: Walker
    u: Walker
    anchor: Array  # w's coordinates, less the part that follows u and θ
    tuned: Array  # (1,): sweeps of warm-up so far


@lean_kernel
def advance(
    target: Target, state: State, chain: Chain, rng: Generator, sweeps: int, adapt: bool, out: Array
) -> None:
    """Fill each row of `out` with a draw: both sides' v, their log scales, and a flight's mean chance.

    That chance is NaN where a flight diverged, or where rounding error left a side with no Cholesky factor.
    """
    rows_are_current = False
    for draw in range(len(out)):
        chance = 0.0
        for _ in range(sweeps):
            chain.tuned[0] += adapt
            rate = adapt * _RATE / (chain.tuned[0] + _RATE_DELAY) ** _RATE_DECAY
            if not rows_are_current:
                set_noise(target.psi, target.observed, chain.u.v, state.rows)
            working.reweigh(target, state, chain.u.v)
            for on_noise in (False, True):
                if target.is_gaussian and not on_noise:
                    chance += _draw_mean_exactly(target.w_prior, state, chain.w, rate, rng)
                    sides.times(target.phi, chain.w.v, state.rows.y)
                else:
                    of_flight, rows_are_current = _move(target, state, chain, on_noise, rate, rng)
                    chance += of_flight / (2 - target.is_gaussian)
            _draw_scales(target.w_prior, state.w, chain.w.v, rng)
            _draw_scales(target.u_prior, state.u, chain.u.v, rng)
        column = 0
        for values in (chain.w.v, chain.u.v, state.w.log_sd, state.u.log_sd):
            copy(values, out[draw][column : column + len(values)])
            column += len(values)
        out[draw, column] = chance / sweeps


@inner_kernel
def _draw_mean_exactly(prior: SidePrior, state: State, walker: Walker, rate: float, rng: Generator) -> float:
    """Draw w from its exact Gaussian, and move its scales with w integrated out.

    Return 0, or NaN if w has no factor.
    """
    side = state.w
    of_scales, misfit = sides.condition(prior, state.w_gram, state.w_moment, side)
    cost = of_scales + misfit
    if not np.isfinite(cost):
        return np.nan
    _locate(side, walker)
    for i in range(len(side.z)):
        side.z[i] = np.cos(_EXACT_TURN) * side.z[i] + np.sin(_EXACT_TURN) * rng.standard_normal()
    sides.place(side)
    for j in walker.jumping:
        old = _jump(side.log_sd, walker, j, rng)
        of_scales, misfit = sides.condition(prior, state.w_gram, state.w_moment, side)
        if _keeps_jump(side.log_sd, prior.log_sd, walker, j, old, cost - of_scales - misfit, rate, rng):
            cost = of_scales + misfit
            sides.place(side)
    copy(side.v, walker.v)
    return 0.0


@inner_kernel
def _move(
    target: Target, state: State, chain: Chain, on_noise: bool, rate: float, rng: Generator
) -> tuple[float, bool]:
    """Move a side's scales, and then the side. Return the flight's chance, and whether it was accepted."""
    if on_noise:
        prior, side, walker, gram, moment = target.u_prior, state.u, chain.u, target.u_gram, target.u_moment
        if not target.is_gaussian:
            _anchor_mean(target, state, chain)
    else:
        prior, side, walker, gram, moment = target.w_prior, state.w, chain.w, state.w_gram, state.w_moment
    of_scales, _ = sides.condition(prior, gram, moment, side)
    if not np.isfinite(of_scales):
        return np.nan, False
    _locate(side, walker)
    cost, kept = _cost(target, state, chain.anchor, on_noise, False), True
    copy(side.slope, walker.slope)
    for j in walker.jumping:
        old = _jump(side.log_sd, walker, j, rng)
        proposed, _ = sides.condition(prior, gram, moment, side)
        trial = _cost(target, state, chain.anchor, on_noise, True)
        kept = _keeps_jump(
            side.log_sd, prior.log_sd, walker, j, old, of_scales + cost - proposed - trial, rate, rng
        )
        if kept:
            of_scales, cost = proposed, trial
            _keep(state, chain, on_noise)
            copy(side.slope, walker.slope)
    if not kept:
        sides.condition(prior, gram, moment, side)

    angle = FLIGHT_TURN * (1 + _TURN_JITTER * (2 * rng.random() - 1))
    steps = min(int(angle / (np.exp(walker.log_step[0]) * (1 - _STEP_JITTER * rng.random()))) + 1, _MAX_STEPS)
    for i in range(len(side.z)):
        walker.momentum[i] = rng.standard_normal()
    energy = cost + 0.5 * dot(walker.momentum, walker.momentum)
    copy(walker.slope, side.slope)
    for _ in range(steps):
        _kick(side, walker.momentum, angle / steps)
        _turn(side.z, walker.momentum, angle / steps)
        cost = _cost(target, state, chain.anchor, on_noise, True)
        _kick(side, walker.momentum, angle / steps)
    error = cost + 0.5 * dot(walker.momentum, walker.momentum) - energy
    chance = _chance(-error)
    walker.log_step[0] = min(
        max(walker.log_step[0] + rate * (chance - _FLIGHT_CHANCE), _LEAST_LOG_STEP), _MOST_LOG_STEP
    )
    accepted = rng.random() < chance
    if accepted:
        _keep(state, chain, on_noise)
    return (chance if error < _DIVERGENT else np.nan), accepted


@inner_kernel
def _cost(target: Target, state: State, anchor: Array, on_noise: bool, has_moved: bool) -> float:
    """Place a side at its z. Return the cost of the rows and the coefficients, and set its slope in z."""
    w, rows, side = state.w, state.rows, state.u if on_noise else state.w
    carries = on_noise and not target.is_gaussian
    sides.place(side)
    if on_noise and has_moved:
        set_noise(target.psi, target.observed, side.v, rows)
    if carries:
        _followed(target, state, side.v, w.v)
        for i in range(len(anchor)):
            w.v[i] += anchor[i]
    if not target.is_gaussian:
        sides.times(target.phi, w.v, rows.y)
    value = rows_cost(target.observed, rows)
    if not target.is_gaussian:
        sides.gather(target.phi, rows.by_y, w.slope)
        value += priors.prior_cost(target.w_prior, w)
        sides.whiten(w.factor, w.slope)
    if carries:
        sides.colour(w.factor, w.slope)
        working.follow_back(target, state, w.slope)
    if on_noise:
        noise_slope(target.psi, target.observed, rows, side.slope)
        if carries:
            working.add_coupled(target.working.held_coupling, w.slope, side.slope)
        value += priors.prior_cost(target.u_prior, side)
        sides.whiten(side.factor, side.slope)
    return value


@inner_kernel
def _anchor_mean(target: Target, state: State, chain: Chain) -> None:
    """Set `chain.anchor`, the part of w's coordinates that stays still while u and θ move."""
    sides.condition(target.w_prior, target.working.held_gram, state.w_moment, state.w)
    _followed(target, state, chain.u.v, chain.anchor)
    for i in range(len(chain.anchor)):
        chain.anchor[i] = chain.w.v[i] - chain.anchor[i]


@inner_kernel
def _followed(target: Target, state: State, v_u: Array, out: Array) -> None:
    """Fill `out` with the part of w's coordinates that follows u and θ."""
    working.follow(target, state, v_u, out)
    sides.whiten(state.w.factor, out)
    sides.colour(state.w.factor, out)


@inner_kernel
def _locate(side: SideState, walker: Walker) -> None:
    if np.isnan(walker.v[0]):
        copy(side.shift, walker.v)
        sides.colour(side.factor, walker.v)
    sides.locate(side, walker.v)


@inner_kernel
def _keep(state: State, chain: Chain, on_noise: bool) -> None:
    copy(state.w.v, chain.w.v)
    if on_noise:
        copy(state.u.v, chain.u.v)


@inner_kernel
def _chance(log_ratio: float) -> float:
    return 0.0 if np.isnan(log_ratio) else np.exp(min(log_ratio, 0.0))


@inner_kernel
def _jump(log_sd: Array, walker: Walker, j: int, rng: Generator) -> float:
    """Propose a new log for one scale, and return the old one."""
    old = log_sd[j]
    log_sd[j] += np.exp(walker.log_jump[j]) * rng.standard_normal()
    return old


@inner_kernel
def _keeps_jump(
    log_sd: Array,
    at_mode: Array,
    walker: Walker,
    j: int,
    old: float,
    log_ratio: float,
    rate: float,
    rng: Generator,
) -> bool:
    """Accept the proposed scale, or put the old one back."""
    chance = _chance(log_ratio) if log_sd[j] > at_mode[j] - _DEEPEST_FALL else 0.0
    walker.log_jump[j] += rate * (chance - _JUMP_CHANCE)
    if rng.random() < chance:
        return True
    log_sd[j] = old
    return False


@inner_kernel
def _kick(side: SideState, momentum: Array, angle: float) -> None:
    """Give half of a step's push by the remainder. The tangent makes it exact where that is constant."""
    size = np.tan(0.5 * angle)
    for i in range(len(momentum)):
        momentum[i] -= size * (side.slope[i] - side.z[i])


@inner_kernel
def _turn(z: Array, momentum: Array, angle: float) -> None:
    """Rotate z and its momentum by this angle, which is the exact flow of a standard normal."""
    cosine, sine = np.cos(angle), np.sin(angle)
    for i in range(len(z)):
        z[i], momentum[i] = cosine * z[i] + sine * momentum[i], cosine * momentum[i] - sine * z[i]


@inner_kernel
def _draw_scales(prior: SidePrior, side: SideState, v: Array, rng: Generator) -> None:
    """Draw each scale given the coefficients v and the other scales, by slice sampling."""
    populations, log_sd, covariances = prior.populations, side.log_sd, side.covariances
    if len(log_sd) == 0:
        return
    priors.to_offsets(prior, v, 1.0, side.offsets)
    covariances.by_precision.fill(0)
    priors.add_products(populations, side.offsets, side.offsets, 0.5, covariances.by_precision)
    for p in range(len(populations.start)):
        width = _SLICE_WIDTH / np.sqrt(populations.levels[p])
        for j in populations.places[p].flat:
            if j < 0:
                continue
            here = log_sd[j]
            ceiling = _scales_cost(populations, p, log_sd, covariances) - np.log(rng.random())
            left = here - width * rng.random()
            left, right = max(left, prior.log_sd[j] - _DEEPEST_FALL), left + width
            for _ in range(_MAX_SHRINKS):
                log_sd[j] = left + (right - left) * rng.random()
                if _scales_cost(populations, p, log_sd, covariances) <= ceiling:
                    break
                left, right = (log_sd[j], right) if log_sd[j] < here else (left, log_sd[j])
                log_sd[j] = here


@inner_kernel
def _scales_cost(populations: Populations, p: int, log_sd: Array, covariances: Covariances) -> float:
    """Return the cost of one population's scales. `by_precision` holds half its sums of squares."""
    value = priors.set_covariance(populations, p, log_sd, covariances)
    for a in range(populations.effects[p]):
        value += dot(covariances.precision[p, a], covariances.by_precision[p, a])
    return value
