"""From the two predictors to the rows' innovations, and from their cost back to gradients.

A row's residual is scaled to ε = (z − y)√β. The row operator then gives its innovation: ε itself, or in a
series e = (ε − rε′)/√(1 − r²). Beside the cost that `shapes` gives e, a row costs −½ ln β, its Jacobians and
its floor.
"""

import numpy as np

from bayesnoise._util.jit import inner_kernel
from bayesnoise.inference.linalg.exp_kernels import exp
from bayesnoise.inference.rows.floor import WALL_LIMIT
from bayesnoise.inference.rows.parameter import LOG_LIMIT

from .dense import combine, dot
from .records import EXPONENT, NU, RHO, Array, Bend, Columns, Observed, RowState
from .shapes import shape_cost
from .sides import gather, times

_NEAR_LOG = 1e-2  # a power's logarithm below which 1 can't be taken from it
_HALF_LOG_2PI = 0.5 * np.log(2 * np.pi)


@inner_kernel
def set_noise(psi: Columns, observed: Observed, v: Array, rows: RowState) -> None:
    """Work out all that follows from the noise's coordinates v, whatever y is."""
    times(psi, v, rows.eta)
    exp(rows.eta, 0.5, rows.root)
    for n in range(len(observed.stated)):
        rows.scatter_share[n] = share = 1 / (1 + observed.stated[n] * rows.root[n] ** 2)
        rows.eta[n], rows.root[n] = rows.eta[n] + np.log(share), rows.root[n] * np.sqrt(share)
    if len(rows.tilt):
        combine(observed.tilt_centre, observed.tilt_rows, v, rows.tilt)
    if len(rows.theta) == 0:
        return
    combine(observed.theta_centre, observed.theta_rows, v, rows.theta)
    for i in range(len(observed.place)):
        if observed.place[i] >= 0:
            rows.law[i] = rows.theta[observed.place[i]]
    if observed.place[NU] >= 0:
        rows.law[NU] = observed.least_nu + np.exp(min(max(rows.law[NU], -LOG_LIMIT), LOG_LIMIT))
    if observed.place[EXPONENT] >= 0:
        _bend(observed.bend, rows.law[EXPONENT], rows.z, rows.z_slope, rows.log_slope, rows.floor)
        _bend(
            observed.cuts.bend, rows.law[EXPONENT], rows.ends_z, rows.ends_z_slope, rows.ends_e, rows.by_ends
        )
    if observed.place[RHO] >= 0:
        share = 1 / (1 + np.exp(-min(max(rows.law[RHO], -LOG_LIMIT), LOG_LIMIT)))
        rows.law[RHO] = observed.least_rho + (1 - observed.least_rho) * share
        _correlate(observed.gap, rows.law[RHO] + 1e-300, rows)


@inner_kernel
def _bend(bend: Bend, exponent: float, z: Array, z_slope: Array, log_slope: Array, floor: Array) -> None:
    """Set z, its slope in the exponent, the log Jacobian and the floor."""
    slopes, rounding = floor, bend.rounding * np.exp(-2 * bend.log_scale)
    for n in range(len(slopes)):
        log_slope[n] = bend.side[n] * (exponent - 1) * bend.log_base[n]
    exp(log_slope, 1.0, slopes)
    for n in range(len(slopes)):
        power, log, slope = 1 + bend.side[n] * (exponent - 1), bend.log_base[n], slopes[n]
        s = power * log
        if abs(s) < _NEAR_LOG:
            raised = log * (1 + s * (1 / 2 + s * (1 / 6 + s * (1 / 24 + s / 120))))
            by_power = log * log * (1 / 2 + s * (1 / 3 + s * (1 / 8 + s / 30)))
        else:
            raised = (slope * bend.base[n] - 1) / power
            by_power = (log * slope * bend.base[n] - raised) / power
        z[n] = bend.size[n] * raised + bend.beyond[n] * slope
        z_slope[n] = bend.side[n] * (bend.size[n] * by_power + bend.beyond[n] * slope * log)
        log_slope[n] -= bend.log_scale
        floor[n] = max(bend.least, rounding * slope * slope)


@inner_kernel
def _correlate(gaps: Array, rho: float, rows: RowState) -> None:
    """Set each row's r, its slope in ρ, its widening and its centring, as `series.Carry` does.

    Most rows have the gap of the row before, and reuse its powers.
    """
    gap, r, slope, widening = np.inf, 0.0, 0.0, 1.0
    for n in range(len(gaps)):
        if gaps[n] != gap:
            gap, log_r = gaps[n], gaps[n] * np.log(abs(rho))
            r, widening = np.exp(log_r), 1 / np.sqrt(-np.expm1(2 * log_r))
            r = -r if rho < 0 and r > 0 and round(gap) % 2 == 1 else r
            slope = gap * r / rho if r else 0.0
        rows.r[n], rows.r_slope[n], rows.widening[n] = r, slope, widening
        rows.centring[n] = 1 - (1 - r) * widening


@inner_kernel
def rows_cost(observed: Observed, rows: RowState) -> float:
    """Return the rows' cost at `rows.y`, after `set_noise`. Fill in `by_y`, `by_eta` and `by_theta`."""
    if len(rows.theta) == 0 and len(rows.ends_e) == 0 and rows.law[NU] == np.inf:
        return _plain_cost(observed.exact, rows)
    innovate(observed, rows)
    value, shape_mean = shape_cost(observed, rows)
    return value + pull_back(observed, rows, shape_mean)


@inner_kernel
def _plain_cost(counts: Array, rows: RowState) -> float:
    """Return `rows_cost` for independent Gaussian rows, by a shortcut of one loop."""
    value = 0.0
    for n in range(len(counts)):
        e = rows.root[n] * (rows.z[n] - rows.y[n])
        wall = _wall(rows.root[n], rows.floor[n])
        value += counts[n] * (0.5 * (e * e - rows.eta[n]) + wall - rows.log_slope[n] + _HALF_LOG_2PI)
        rows.by_y[n], rows.by_eta[n] = (
            -counts[n] * e * rows.root[n],
            counts[n] * (0.5 * (e * e - 1) + 4 * wall),
        )
    return value


@inner_kernel
def innovate(observed: Observed, rows: RowState) -> None:
    """Set each row's innovation e, and that at each end of a censored row."""
    before, cut = observed.before, observed.cuts.rows
    for end in range(len(rows.ends_e)):
        n = cut[end if end < len(cut) else end - len(cut)]
        rows.ends_e[end] = rows.root[n] * (rows.ends_z[end] - rows.y[n])
    for n in range(len(rows.y)):
        rows.scaled[n] = rows.root[n] * (rows.z[n] - rows.y[n])
    for n in range(len(before)):
        rows.e[n] = (rows.scaled[n] - rows.r[n] * rows.scaled[before[n]]) * rows.widening[n]


@inner_kernel
def pull_back(observed: Observed, rows: RowState, shape_mean: float) -> float:
    """Return the rows' cost but for the shape's, and carry the shape's `by_e` back to y, η and θ."""
    value = _through_series(observed, rows, shape_mean) if len(observed.before) else 0.0
    for n in range(len(rows.y)):
        count, wall = observed.exact[n], _wall(rows.root[n], rows.floor[n])
        value += count * (wall - 0.5 * rows.eta[n] - rows.log_slope[n])
        rows.by_y[n] = -rows.by_scaled[n] * rows.root[n]
        rows.by_eta[n] = 0.5 * rows.by_scaled[n] * rows.scaled[n] + count * (4 * wall - 0.5)
    if observed.place[EXPONENT] >= 0:
        total, bend = -dot(rows.by_y, rows.z_slope), observed.bend
        for n in range(len(rows.y)):
            by_log_slope = 8 * _wall(rows.root[n], rows.floor[n]) * (rows.floor[n] > bend.least) - 1
            total += observed.exact[n] * by_log_slope * bend.side[n] * bend.log_base[n]
        rows.by_theta[observed.place[EXPONENT]] = total
    _through_ends(observed, rows)
    return value


@inner_kernel
def _through_ends(observed: Observed, rows: RowState) -> None:
    """Add what passes from the ends of the censored rows to y, η and the exponent."""
    cut, by_exponent = observed.cuts.rows, 0.0
    for end in range(len(rows.ends_e)):
        n = cut[end if end < len(cut) else end - len(cut)]
        rows.by_y[n] -= rows.by_ends[end] * rows.root[n]
        rows.by_eta[n] += 0.5 * rows.by_ends[end] * rows.ends_e[end]
        by_exponent += rows.by_ends[end] * rows.root[n] * rows.ends_z_slope[end]
    if observed.place[EXPONENT] >= 0:
        rows.by_theta[observed.place[EXPONENT]] += by_exponent


@inner_kernel
def _through_series(observed: Observed, rows: RowState, shape_mean: float) -> float:
    """Return Σ ½ ln(1 − r²), and set the slopes in ε and in ρ's entry of θ."""
    value = by_rho = log_widening = 0.0
    widening = 1.0
    rows.by_scaled.fill(0)
    for n, earlier in enumerate(observed.before):
        if rows.widening[n] != widening:
            widening, log_widening = rows.widening[n], np.log(rows.widening[n])
        r, pull = rows.r[n], rows.by_e[n] * widening
        rows.by_scaled[n] += pull
        rows.by_scaled[earlier] -= pull * r
        by_r = (
            pull * (rows.e[n] * r * widening - rows.scaled[earlier] + shape_mean / (1 + r)) - r * widening**2
        )
        value, by_rho = value - log_widening, by_rho + by_r * rows.r_slope[n]
    rho, least = rows.law[RHO], observed.least_rho
    rows.by_theta[observed.place[RHO]] = by_rho * (rho - least) * (1 - rho) / (1 - least)
    return value


@inner_kernel
def noise_slope(psi: Columns, observed: Observed, rows: RowState, out: Array) -> None:
    """Fill `out` with the gradient in the noise's coordinates, from `by_eta`, `by_tilt` and `by_theta`."""
    for n in range(len(rows.scatter_share)):
        rows.by_eta[n] *= rows.scatter_share[n]
    gather(psi, rows.by_eta, out)
    for i in range(len(observed.tilt_rows)):
        out[i] += dot(observed.tilt_rows[i], rows.by_tilt)
    for i in range(len(observed.theta_rows) if len(rows.theta) else 0):
        out[i] += dot(observed.theta_rows[i], rows.by_theta)


@inner_kernel
def _wall(root: float, floor: float) -> float:
    return min(root * root * floor, WALL_LIMIT) ** 4 / 8
