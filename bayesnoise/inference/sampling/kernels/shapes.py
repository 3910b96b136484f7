"""The cost of the rows' innovations under the two-piece t, which is the compiled twin of all three shapes.

The normal has ν = ∞, and a symmetric shape a skew of 0. x is an innovation in the scale of its own piece.
"""

import math

import numpy as np

from bayesnoise._util.jit import inner_kernel, lean_kernel

from .records import NU, SKEW, Observed, RowState

_NU_STEP = 5e-5  # of ν, in a central difference; it balances rounding against the curve
_LARGE_NU = 300.0  # from here a series is more accurate than a difference of two log gammas
_SERIES_REACH, _ERFC_REACH = 4.0, 35.0  # in |x|
_MAX_TERMS, _LAST_TERM = 500, 1e-15


@inner_kernel
def shape_cost(observed: Observed, rows: RowState) -> tuple[float, float]:
    """Return the cost at `rows.e`, and the shape's mean. Fill in `by_e` and its part of `by_theta`."""
    nu, skew, xs, falls = rows.law[NU], rows.law[SKEW], rows.work, rows.other_work
    below, above, inverse = np.exp(skew), np.exp(-skew), 1 / nu
    mean_size = _mean_size(nu) if len(rows.centring) > 0 and skew != 0 else 0.0
    mean = 2 * np.sinh(skew) * mean_size
    for n in range(len(xs)):
        e = rows.e[n] + mean * rows.centring[n] if mean else rows.e[n]
        xs[n] = e * (below if e < 0 else above)
    for n in range(len(rows.tilt)):
        rows.shrink[n] = np.exp(rows.tilt[n] if xs[n] < 0 else -rows.tilt[n])
        xs[n] *= rows.shrink[n]
    for n in range(len(xs)):
        falls[n] = _fall(nu, xs[n])
    value = total = by_nu = by_skew = 0.0
    for n in range(len(xs)):
        count, x = observed.exact[n], xs[n]
        slope = (1 + inverse) * x / (1 + inverse * x * x)
        rows.by_e[n] = count * slope * (below if x < 0 else above)
        value += count * falls[n]
        by_nu += count * (falls[n] / (nu + 1) - 0.5 * slope * x * inverse)
        by_skew -= count * slope * abs(x)
        total += count
    log_cosh, tanh = np.log(np.cosh(skew)), np.tanh(skew)
    for n in range(len(rows.tilt)):
        count, own_tanh = observed.exact[n], np.tanh(skew + rows.tilt[n])
        rows.by_e[n] *= rows.shrink[n]
        rows.by_tilt[n] = count * own_tanh - rows.by_e[n] * abs(rows.e[n])
        value += count * (np.log(np.cosh(skew + rows.tilt[n])) - log_cosh)
        by_skew += count * (own_tanh - tanh)
    of_cut, cut_by_nu, cut_by_skew = _censored_cost(observed, rows)
    by_mean = 0.0
    for n in range(len(rows.centring)):
        by_mean += rows.by_e[n] * rows.centring[n]
    if observed.place[NU] >= 0:
        up, down = nu * (1 + _NU_STEP), nu * (1 - _NU_STEP)
        change = 2 * np.sinh(skew) * (_mean_size(up) - _mean_size(down)) * by_mean if mean else 0.0
        by_nu += cut_by_nu + (change - total * (_log_peak(up) - _log_peak(down))) / (up - down)
        rows.by_theta[observed.place[NU]] = by_nu * (nu - observed.least_nu)
    if observed.place[SKEW] >= 0:
        by_skew += cut_by_skew + total * tanh + 2 * np.cosh(skew) * mean_size * by_mean
        rows.by_theta[observed.place[SKEW]] = by_skew
    return value + of_cut + total * (log_cosh - _log_peak(nu)), mean


@inner_kernel
def _censored_cost(observed: Observed, rows: RowState) -> tuple[float, float, float]:
    """Return the cost of the censored rows, and its slopes in ν and in the skew. Fill in `by_ends`.

    Each end has the log of the mass that lies further from the mode than it does, which is called `outer`.
    """
    cuts, nu, size = observed.cuts, rows.law[NU], len(observed.cuts.rows)
    if size == 0:
        return 0.0, 0.0, 0.0
    up, down = nu * (1 + _NU_STEP), nu * (1 - _NU_STEP)
    peak, up_peak, down_peak = _log_peak(nu), _log_peak(up), _log_peak(down)
    value = by_nu = by_skew = 0.0
    skew, below, log_cosh, tanh = 0.0, 1.0, 0.0, 0.0
    for i in range(size):
        n = cuts.rows[i]
        own = rows.law[SKEW] + rows.tilt[n] if len(rows.tilt) else rows.law[SKEW]
        if own != skew:
            skew = own
            below = np.exp(own)
            log_cosh = np.log(np.cosh(own))
            tanh = np.tanh(own)
        for end in (i, i + size):  # `by_ends` first holds each `outer`
            e, rows.by_ends[end] = rows.ends_e[end], -np.inf
            if cuts.signs[end]:
                x = e * below if e < 0 else e / below
                rows.by_ends[end] = (
                    log_tail(nu, abs(x), peak - _fall(nu, x)) + (-skew if e < 0 else skew) - log_cosh
                )
        straddles = not (cuts.signs[i] and rows.ends_e[i] >= 0) and not (
            cuts.signs[i + size] and rows.ends_e[i + size] < 0
        )
        log_mass = _log_mass(rows.by_ends[i], rows.by_ends[i + size], straddles)
        value, of_row = value - cuts.counts[i] * log_mass, 0.0
        for end in (i, i + size):
            e, outer, rows.by_ends[end] = rows.ends_e[end], rows.by_ends[end], 0.0
            if not cuts.signs[end]:
                continue
            sign, shrink = (-1.0, below) if e < 0 else (1.0, 1 / below)
            x = e * shrink
            by_outer = -cuts.counts[i] * cuts.signs[end] * sign * np.exp(outer - log_mass)
            by_x = -by_outer * sign * np.exp(peak - _fall(nu, x) - (outer - sign * skew + log_cosh))
            rows.by_ends[end] = by_x * shrink
            of_row = of_row + by_outer * (sign - tanh) - by_x * abs(x)
            if observed.place[NU] >= 0:
                higher = log_tail(up, abs(x), up_peak - _fall(up, x))
                by_nu += (
                    by_outer * (higher - log_tail(down, abs(x), down_peak - _fall(down, x))) / (up - down)
                )
        by_skew += of_row
        if len(rows.tilt):
            rows.by_tilt[n] = of_row
    return value, by_nu, by_skew


@inner_kernel
def _log_mass(one: float, other: float, straddles: bool) -> float:
    """Return the log of the mass between two ends, from each one's `outer`. They may straddle the mode."""
    if straddles:
        return np.log1p(-np.exp(one) - np.exp(other))
    return max(one, other) + np.log(-np.expm1(-abs(one - other)))


@inner_kernel
def _mean_size(nu: float) -> float:
    """Return the mean of |x|."""
    return 2 * np.exp(_log_peak(nu)) / (1 - 1 / nu)


@inner_kernel
def _fall(nu: float, x: float) -> float:
    return 0.5 * x * x if nu == np.inf else 0.5 * (nu + 1) * np.log(1 + x * x / nu)


@inner_kernel
def _log_peak(nu: float) -> float:
    if nu > _LARGE_NU:
        return -0.5 * np.log(2 * np.pi) - 1 / (4 * nu) + 1 / (24 * nu**3)
    return math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - 0.5 * np.log(np.pi * nu)


@lean_kernel
def log_tail(nu: float, x: float, log_density: float) -> float:
    """ln of Student's probability above x ≥ 0, however small, from its log density at x."""
    square = x * x
    if nu == np.inf:
        if x < _ERFC_REACH:
            return np.log(0.5 * math.erfc(x / np.sqrt(2.0)))
        return log_density + np.log((1 - (1 - (3 - 15 / square) / square) / square) / x)
    if x < _SERIES_REACH and square < nu:  # a half, less the mass from 0 to x (DLMF 8.17.8)
        share, term, total = square / (nu + square), 1.0, 1.0
        for k in range(_MAX_TERMS):
            term *= share * (nu + 1 + 2 * k) / (3 + 2 * k)
            total += term
            if term < _LAST_TERM * total:
                break
        return np.log(0.5 - x * np.exp(log_density) * total)
    return log_density + np.log(x / nu * _beta_fraction(nu / 2, nu / (nu + square)))


@inner_kernel
def _beta_fraction(a: float, x: float) -> float:
    """The continued fraction of the incomplete beta function I_x(a, ½) (DLMF 8.17.22), by Lentz's method."""
    c, d = 1.0, 1 / (1 - (a + 0.5) * x / (a + 1))
    value = d
    for m in range(1, _MAX_TERMS):
        even = m * (0.5 - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + m + 0.5) * x / ((a + 2 * m) * (a + 2 * m + 1))
        before = value
        for term in (even, odd):
            c, d = 1 + term / c, 1 / (1 + term * d)
            value *= c * d
        if not abs(value - before) > _LAST_TERM * value:
            break
    return value
