"""The gram and the moment of the `Working` rows, which stand in for the likelihood of w given u and θ."""

import numpy as np

from bayesnoise._util.jit import inner_kernel

from .dense import add_gram, combine, dot
from .records import EXPONENT, Array, Columns, Gram, RowState, State, Target
from .sides import gather

_NEAR = 2.0  # in ln β, from the mode: so far the coordinates still whiten the gram


@inner_kernel
def reweigh(target: Target, state: State, v_u: Array) -> None:
    """Set w's gram and moment under the present noise, after `set_noise`.

    The rows' precisions stay in `rows.work`, and those times their residuals in `rows.other_work`.
    """
    working, rows, before = target.working, state.rows, target.observed.before
    weights, pulls, strays = rows.work, rows.other_work, 0
    for n in range(len(weights)):
        weights[n] = working.weight[n] * rows.root[n] ** 2
        pulls[n] = rows.z[n] - target.phi.at_centre[n] + working.excess[n]
        strays += abs(rows.eta[n] - target.psi.at_centre[n]) > _NEAR
    if len(before):
        _difference(target.phi, before, rows, state.differenced)
    for n in range(len(weights)):
        pulls[n] *= weights[n]
    state.w_gram.corner.fill(0)
    # Near the mode, single precision leaves the gram right to five digits or more.
    if len(working.single) > 0 and strays == 0:
        add_gram(working.single, weights, state.w_gram.corner, np.float32)
    else:
        add_gram(state.differenced.shared, weights, state.w_gram.corner, np.float64)
    _sum_levels(state.differenced, weights, state.w_gram)
    gather(state.differenced, pulls, state.w_moment)
    combine(state.w_moment, working.coupling, v_u, state.w_moment)


@inner_kernel
def _difference(phi: Columns, before: Array, rows: RowState, out: Columns) -> None:
    """Turn the columns, the precisions and the residuals into those of each row given the one before."""
    shares = rows.by_e  # k
    for n, earlier in enumerate(before):
        shares[n] = rows.r[n] * rows.root[earlier] / rows.root[n]
        rows.work[n] *= rows.widening[n] ** 2
        rows.other_work[n] -= shares[n] * (rows.z[earlier] - phi.at_centre[earlier])
    for columns, differenced in (phi.shared, out.shared), (phi.own, out.own):
        for i in range(len(columns)):
            for n in range(len(before)):
                differenced[i, n] = columns[i, n] - shares[n] * columns[i, before[n]]


@inner_kernel
def _sum_levels(columns: Columns, weights: Array, out: Gram) -> None:
    out.border.fill(0)
    out.blocks.fill(0)
    for a in range(len(columns.own)):
        for n, level in enumerate(columns.level):
            weighted = weights[n] * columns.own[a, n]
            for i in range(len(columns.shared)):
                out.border[level, a, i] += weighted * columns.shared[i, n]
            for b in range(len(columns.own)):
                out.blocks[level, a, b] += weighted * columns.own[b, n]


@inner_kernel
def follow(target: Target, state: State, v_u: Array, out: Array) -> None:
    """Fill `out` with the moment of the held rows, after `set_noise`. It is linear in v_u and in z."""
    working, rows = target.working, state.rows
    combine(working.held_moment, working.held_coupling, v_u, out)
    if target.observed.place[EXPONENT] >= 0:
        for n in range(len(rows.z)):
            rows.work[n] = rows.z[n] - working.held_z[n]
        _held_moment_of(target, rows, rows.work, state.w.work)
        for i in range(len(out)):
            out[i] += state.w.work[i]


@inner_kernel
def follow_back(target: Target, state: State, by_moment: Array) -> None:
    """Add to `by_theta` what passes from the held rows' moment through z."""
    place = target.observed.place[EXPONENT]
    if place >= 0:
        _held_moment_of(target, state.rows, state.rows.z_slope, state.w.work)
        state.rows.by_theta[place] += dot(state.w.work, by_moment)


@inner_kernel
def add_coupled(coupling: Array, by_moment: Array, slope: Array) -> None:
    """Add to the noise's `slope` what passes from a moment through its coupling."""
    for i in range(len(coupling)):
        slope[i] += dot(coupling[i], by_moment)


@inner_kernel
def _held_moment_of(target: Target, rows: RowState, change: Array, out: Array) -> None:
    """Fill `out` with what this change in z adds to the held rows' moment."""
    working, before, pulls = target.working, target.observed.before, rows.other_work
    for n in range(len(pulls)):
        pulls[n] = working.held_weight[n] * change[n]
    for n, earlier in enumerate(before):
        carried = working.held_weight[n] * working.held_share[n]
        pulls[n] -= carried * change[earlier]
        pulls[earlier] -= carried * (change[n] - working.held_share[n] * change[earlier])
    gather(target.phi, pulls, out)
