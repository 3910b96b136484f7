"""The posterior's cost in whitened coordinates x, and its gradient by the chain rule in reverse.

x holds w's z, w's scales, the z of u and θ, and u's scales. Given its scales, u is whitened by its stand-in.
Given both, w is whitened by the working rows, which removes the funnel between the noise and the mean. The
density is the plain joint one times the Jacobian, so the stand-ins decide only how well a sampler mixes.
"""

from typing import NamedTuple

from bayesnoise._util.jit import inner_kernel, lean_kernel

from . import sides, working
from .dense import combine, copy, dot
from .priors import prior_cost
from .records import EXPONENT, Array, Gram, SidePrior, SideState, State, Target
from .rows import innovate, noise_slope, pull_back, rows_cost, set_noise

# A shape with no compiled twin takes two calls, and Python works out its cost between them.
WHOLE, UP_TO_THE_SHAPE, FROM_THE_SHAPE = range(3)


class Tape(NamedTuple):
    """What the reverse pass for the gradient needs, beside the `State`."""

    reweighs: bool  # w is whitened at each u afresh, and not by the held rows
    weights: Array  # of the working rows
    pulls: Array  # those weights times the rows' residuals
    w_by_gram: Gram
    u_by_gram: Gram


@lean_kernel
def evaluate(
    target: Target, state: State, tape: Tape, x: Array, gradient: Array, stage: int, shape_mean: float
) -> float:
    """Return this stage's share of the cost. All but `UP_TO_THE_SHAPE` fill in the `gradient`."""
    w, u, rows, end = state.w, state.u, state.rows, len(state.w.z) + len(state.w.log_sd)
    value = 0.0
    if stage != FROM_THE_SHAPE:
        value += _place(target.u_prior, target.u_gram, target.u_moment, x[end:], u)
        set_noise(target.psi, target.observed, u.v, rows)
        if tape.reweighs:
            working.reweigh(target, state, u.v)
            copy(rows.work, tape.weights)
            copy(rows.other_work, tape.pulls)
        else:
            working.follow(target, state, u.v, state.w_moment)
        gram = state.w_gram if tape.reweighs else target.working.held_gram
        value += _place(target.w_prior, gram, state.w_moment, x, w)
        sides.times(target.phi, w.v, rows.y)
    if stage == UP_TO_THE_SHAPE:
        innovate(target.observed, rows)
        return value
    value += (
        rows_cost(target.observed, rows) if stage == WHOLE else pull_back(target.observed, rows, shape_mean)
    )

    sides.gather(target.phi, rows.by_y, w.slope)
    value += _pass_back(target.w_prior, w, tape.w_by_gram, gradient)
    if tape.reweighs:
        _through_weights(target, state, tape)
    else:
        working.follow_back(target, state, w.slope)
    noise_slope(target.psi, target.observed, rows, u.slope)
    working.add_coupled(
        target.working.coupling if tape.reweighs else target.working.held_coupling, w.slope, u.slope
    )
    return value + _pass_back(target.u_prior, u, tape.u_by_gram, gradient[end:])


@inner_kernel
def _place(prior: SidePrior, gram: Gram, moment: Array, x: Array, side: SideState) -> float:
    """Set a side from its part of x. Return the cost of its scales and of the Jacobian."""
    copy(x, side.z)
    for j in range(len(side.log_sd)):
        side.log_sd[j] = prior.log_sd[j] + prior.log_sd_unit[j] * x[len(side.z) + j]
    value, _ = sides.condition(prior, gram, moment, side)
    sides.place(side)
    return value


@inner_kernel
def _pass_back(prior: SidePrior, side: SideState, by_gram: Gram, gradient: Array) -> float:
    """Return the cost of a side's coefficients, and fill in its part of the gradient."""
    value, size = prior_cost(prior, side), len(side.z)
    sides.pass_back(prior, side, by_gram, gradient[:size], gradient[size:])
    for j in range(len(side.log_sd)):
        gradient[size + j] *= prior.log_sd_unit[j]
    return value


@inner_kernel
def _through_weights(target: Target, state: State, tape: Tape) -> None:
    """Add to `by_eta` and `by_theta` what passes through the working rows, which are independent."""
    phi, rows, square, row = target.phi.shared, state.rows, tape.w_by_gram.corner, state.w.work
    along, other, zeros = rows.work, rows.other_work, rows.by_y
    zeros.fill(0)
    combine(zeros, phi, state.w.slope, along)
    combine(zeros, phi, state.w.shift, other)
    for n in range(len(along)):
        rows.by_eta[n] += along[n] * (tape.pulls[n] - tape.weights[n] * other[n])
        along[n] *= tape.weights[n]
    if target.observed.place[EXPONENT] >= 0:
        rows.by_theta[target.observed.place[EXPONENT]] += dot(along, rows.z_slope)
    for i in range(len(square)):  # each row's quadratic form in `square`, from its lower triangle
        for k in range(i + 1):
            row[k] = square[i, k] * (2 - (k == i))
        combine(zeros, phi[: i + 1], row, other)
        for n in range(len(other)):
            rows.by_eta[n] += tape.weights[n] * phi[i, n] * other[n]
