"""The compiled Gibbs sweep. Every move leaves the exact posterior unchanged.

1. The scales of w, by Metropolis with w integrated out; then w given u, in one overrelaxed Gaussian draw.
2. The scales of u, by Metropolis with u's whitened coordinates held; then u given w, by Hamiltonian Monte
   Carlo that follows a Gaussian reference exactly and takes steps only for the remainder.
3. Each scale given its coefficients, by slice sampling. This centred move and the collapsed one above
   mix well in opposite regimes.
"""

from typing import NamedTuple

import numpy as np

from bayesnoise._util.jit import lean_kernel

from .dense_kernels import add_gram, cholesky, combine, dot, exp, project, solve_lower, solve_upper
from .frame import Frame

Array = np.ndarray
Generator = np.random.Generator
_MAX_STEPS = 40
_NEAR = 2.0  # in ln β, from the mode
# A quarter turn of a Gaussian's flow is an independent draw from it. A little more (overrelaxation) cancels
# the correlation that rejections and the other side leave. Much more would spoil estimates of variances.
_W_TURN, _U_TURN = 0.55 * np.pi, 0.6 * np.pi


class Target(NamedTuple):
    mean: Frame
    noise: Frame
    residual: Array  # t − Φ centre
    counts: Array
    floor: Array
    u_gram: Array  # the Gaussian reference for the likelihood of u
    u_moment: Array
    sigma: Array  # mean and precision of a Normal prior on σ; a precision of 0 is no such prior


class Side(NamedTuple):
    """A chain's state on one side, and the Gaussian that its scales imply."""

    v: Array
    log_sd: Array
    log_jump: Array  # the size of each scale's Metropolis proposal
    factor: Array  # L, with LLᵀ = gram + prior precision
    shift: Array  # L⁻¹(moment − prior pull): v = L⁻ᵀ(shift + z) for standard normal z
    prior_gram: Array
    prior_pull: Array
    built_for: Array  # the ln sds of prior_gram and prior_pull, then their constant term
    gram: Array  # scratch, as is the next
    vectors: Array  # (7, size); the last two rows are `_build_prior`'s


class Chain(NamedTuple):
    w: Side
    u: Side
    log_step: Array  # (1,)
    tuned: Array  # (1,): sweeps of warm-up so far
    rows: Array  # (6, N): ln β and β, the same for a proposal, r², and scratch


@lean_kernel
def _log_hyperprior(hyper: Array, j: int, log_sd: float) -> float:
    sd = np.exp(log_sd)
    return log_sd - hyper[j, 0] * sd - 0.5 * hyper[j, 2] * (sd - hyper[j, 1]) ** 2


@lean_kernel
def _build_prior(frame: Frame, side: Side) -> None:
    precision, pull, constant = side.vectors[5], side.vectors[6], 0.0
    for i in range(len(precision)):
        precision[i] = frame.fixed_precision[i]
        if frame.group[i] >= 0:
            precision[i] = np.exp(-2 * side.log_sd[frame.group[i]])
            constant += side.log_sd[frame.group[i]]
        pull[i] = precision[i] * frame.prior_offset[i]
        constant += 0.5 * pull[i] * frame.prior_offset[i]
    for j in range(len(side.log_sd)):
        constant -= _log_hyperprior(frame.hyper, j, side.log_sd[j])
        side.built_for[j] = side.log_sd[j]
    side.built_for[-1] = constant
    side.prior_gram.fill(0)
    add_gram(frame.prior_rows, precision, side.prior_gram)
    project(frame.prior_rows, pull, side.prior_pull)


@lean_kernel
def _condition(frame: Frame, side: Side, gram: Array, moment: Array) -> float:
    """Set the side's Gaussian for its present scales, and return ln(evidence × hyperprior)."""
    stale = np.isnan(side.built_for[-1])
    for j in range(len(side.log_sd)):
        stale |= side.built_for[j] != side.log_sd[j]
    if stale:
        _build_prior(frame, side)
    for i in range(len(moment)):
        side.shift[i] = moment[i] - side.prior_pull[i]
        for k in range(i + 1):
            side.factor[i, k] = gram[i, k] + side.prior_gram[i, k]
    half_log_det = cholesky(side.factor)
    solve_lower(side.factor, side.shift)
    return 0.5 * dot(side.shift, side.shift) - half_log_det - side.built_for[-1]


@lean_kernel
def _place(side: Side, z: Array, v: Array) -> None:
    for i in range(len(z)):
        v[i] = side.shift[i] + z[i]
    solve_upper(side.factor, v)


@lean_kernel
def _whiten(side: Side, z: Array) -> None:
    """The z that `_place` would turn into the side's present v."""
    for i in range(len(z)):
        z[i] = -side.shift[i]
        for k in range(i + 1):
            z[k] += side.factor[i, k] * side.v[i]


@lean_kernel
def _chance(log_ratio: float) -> float:
    return 0.0 if np.isnan(log_ratio) else np.exp(min(log_ratio, 0.0))


@lean_kernel
def _has_collapsed_move(frame: Frame, j: int) -> bool:
    """The scale of a single coefficient mixes well by the centred move alone."""
    count = 0
    for group in frame.group:
        count += group == j
    return count > 1


@lean_kernel
def _draw_w(target: Target, w: Side, rows: Array, rate: float, rng: Generator) -> bool:
    eta, beta, work, strays = rows[0], rows[1], rows[5], 0
    frame, gram, moment, z = target.mean, w.gram, w.vectors[0], w.vectors[1]
    gram.fill(0)
    for n in range(len(beta)):
        work[n] = target.counts[n] * beta[n]
        strays += abs(eta[n] - target.noise.at_centre[n]) > _NEAR
    if strays:
        add_gram(frame.rows, work, gram)
    else:  # the frame still whitens the gram, so single precision leaves it right to five digits or more
        add_gram(frame.rows, work, gram, np.float32)
    for n in range(len(beta)):
        work[n] *= target.residual[n]
    project(frame.rows, work, moment)
    evidence = _condition(frame, w, gram, moment)
    if not np.isfinite(evidence):
        return False
    _whiten(w, z)
    for i in range(len(z)):
        z[i] = np.cos(_W_TURN) * z[i] + np.sin(_W_TURN) * rng.standard_normal()
    _place(w, z, w.v)
    for j in range(len(w.log_sd)):
        if _has_collapsed_move(frame, j):
            old = w.log_sd[j]
            w.log_sd[j] += np.exp(w.log_jump[j]) * rng.standard_normal()
            proposed = _condition(frame, w, gram, moment)
            chance = _chance(proposed - evidence)
            w.log_jump[j] += rate * (chance - 0.44)
            if rng.random() < chance:
                evidence = proposed
                _place(w, z, w.v)
            else:
                w.log_sd[j] = old
    return True


@lean_kernel
def _remainder(
    target: Target, v: Array, eta: Array, beta: Array, squares: Array, work: Array, slope: Array
) -> float:
    """−ln p(t | w, u) less its Gaussian reference. Its gradient in v goes into `slope`."""
    value = 0.0
    for n in range(len(eta)):
        half, misfit = 0.5 * target.counts[n], beta[n] * squares[n]
        wall = (beta[n] * target.floor[n]) ** 4
        value += half * (misfit - eta[n] + wall / 4)
        work[n] = half * (misfit - 1 + wall)
    project(target.noise.rows, work, slope)
    for i in range(len(v)):
        pull = dot(target.u_gram[i], v)
        value -= v[i] * (0.5 * pull - target.u_moment[i])
        slope[i] -= pull - target.u_moment[i]
    if target.sigma[1] > 0:  # the noise is constant, so every row's ln β is u₀
        sigma = np.exp(-eta[0] / 2)
        pull = target.sigma[1] * (sigma - target.sigma[0])
        value += 0.5 * pull * (sigma - target.sigma[0]) + eta[0] / 2
        slope[0] += 0.5 * (1 - pull * sigma) * target.noise.rows[0, 0]
    return value


@lean_kernel
def _evaluate(target: Target, u: Side, z: Array, v: Array, rows: Array, slope: Array) -> float:
    """Place v at whitened position z, and return the remainder there, with `slope` its gradient in z."""
    _place(u, z, v)
    combine(target.noise.at_centre, target.noise.rows, v, rows[2])
    exp(rows[2], rows[3])
    value = _remainder(target, v, rows[2], rows[3], rows[4], rows[5], slope)
    solve_lower(u.factor, slope)
    return value


@lean_kernel
def _copy(source: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = source[i]


@lean_kernel
def _keep(u: Side, v: Array, rows: Array) -> None:
    _copy(v, u.v)
    _copy(rows[2], rows[0])
    _copy(rows[3], rows[1])


@lean_kernel
def _draw_u(target: Target, chain: Chain, rows: Array, rate: float, rng: Generator) -> float:
    """Returns the chance of the Hamiltonian move."""
    u, frame, size = chain.u, target.noise, len(chain.u.v)
    z, v, slope, trial_slope, momentum = u.vectors[0], u.vectors[1], u.vectors[2], u.vectors[3], u.vectors[4]
    evidence = _condition(frame, u, target.u_gram, target.u_moment)
    _whiten(u, z)
    value = _remainder(target, u.v, rows[0], rows[1], rows[4], rows[5], slope)
    solve_lower(u.factor, slope)

    undone = False
    for j in range(len(u.log_sd)):
        if _has_collapsed_move(frame, j):
            old = u.log_sd[j]
            u.log_sd[j] += np.exp(u.log_jump[j]) * rng.standard_normal()
            proposed = _condition(frame, u, target.u_gram, target.u_moment)
            trial = _evaluate(target, u, z, v, rows, trial_slope)
            chance = _chance(proposed - trial - evidence + value)
            u.log_jump[j] += rate * (chance - 0.44)
            undone = rng.random() >= chance
            if undone:
                u.log_sd[j] = old
            else:
                evidence, value = proposed, trial
                _keep(u, v, rows)
                _copy(trial_slope, slope)
    if undone:
        _condition(frame, u, target.u_gram, target.u_moment)

    angle = _U_TURN * (0.9 + 0.2 * rng.random())
    steps = min(int(angle / (np.exp(chain.log_step[0]) * (0.5 + 0.5 * rng.random()))) + 1, _MAX_STEPS)
    cosine, sine = np.cos(angle / steps), np.sin(angle / steps)
    kick = np.tan(0.5 * angle / steps)  # makes a step exact when the remainder's slope is constant
    for i in range(size):
        momentum[i] = rng.standard_normal()
    energy = value + 0.5 * (dot(z, z) + dot(momentum, momentum))
    for _ in range(steps):
        for i in range(size):
            pushed = momentum[i] - kick * slope[i]
            z[i], momentum[i] = cosine * z[i] + sine * pushed, cosine * pushed - sine * z[i]
        value = _evaluate(target, u, z, v, rows, slope)
        for i in range(size):
            momentum[i] -= kick * slope[i]
    chance = _chance(energy - value - 0.5 * (dot(z, z) + dot(momentum, momentum)))
    chain.log_step[0] = min(max(chain.log_step[0] + rate * (chance - 0.92), -3.0), 1.3)
    if rng.random() < chance:
        _keep(u, v, rows)
    return chance


@lean_kernel
def _draw_scales(frame: Frame, side: Side, rng: Generator) -> None:
    if len(side.log_sd) == 0:
        return
    offsets = side.vectors[0]
    combine(frame.prior_offset, frame.prior_rows, side.v, offsets)
    for j in range(len(side.log_sd)):
        count, squares = 0, 0.0
        for i in range(len(offsets)):
            if frame.group[i] == j:
                count, squares = count + 1, squares + offsets[i] ** 2
        here, width = side.log_sd[j], 10 / np.sqrt(count)
        level = _log_hyperprior(frame.hyper, j, here) - count * here - 0.5 * squares * np.exp(-2 * here)
        level += np.log(rng.random())
        left = here - width * rng.random()
        right = left + width
        for _ in range(200):
            x = left + (right - left) * rng.random()
            if _log_hyperprior(frame.hyper, j, x) - count * x - 0.5 * squares * np.exp(-2 * x) >= level:
                side.log_sd[j] = x
                break
            left, right = (x, right) if x < here else (left, x)


@lean_kernel
def advance(target: Target, chain: Chain, rng: Generator, sweeps: int, adapt: bool, out: Array) -> None:
    """Fill each row of `out` with v_w, v_u, ln sd_w, ln sd_u and the mean chance of u's move.

    The chance is NaN where rounding error left w with no Cholesky factor, so that it stayed where it was.
    """
    rows = chain.rows
    combine(target.noise.at_centre, target.noise.rows, chain.u.v, rows[0])
    exp(rows[0], rows[1])
    for draw in range(len(out)):
        chance = 0.0
        for _ in range(sweeps):
            chain.tuned[0] += adapt
            rate = adapt * 2 / (chain.tuned[0] + 5) ** 0.65
            if not _draw_w(target, chain.w, rows, rate, rng):
                chance = np.nan
            squares = rows[4]
            for i in range(len(chain.w.v)):
                chain.w.vectors[0, i] = -chain.w.v[i]
            combine(target.residual, target.mean.rows, chain.w.vectors[0], squares)
            for n in range(len(squares)):
                squares[n] = squares[n] ** 2
            chance += _draw_u(target, chain, rows, rate, rng) / sweeps
            _draw_scales(target.mean, chain.w, rng)
            _draw_scales(target.noise, chain.u, rng)
        column = 0
        for values in (chain.w.v, chain.u.v, chain.w.log_sd, chain.u.log_sd):
            for value in values:
                out[draw, column] = value
                column += 1
        out[draw, column] = chance
