"""The compiled twin of `ShapedRows.cost` and its gradient, for the two-piece t under a power transform.

The normal has ν = ∞, and a symmetric shape a skew of 0. x is a row's residual in the scale of its own piece.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesnoise._util.jit import lean_kernel
from bayesnoise.inference.exp_kernels import exp

Array = np.ndarray
NU, SKEW, EXPONENT = range(3)  # places in arrays of the law's parameters

_NU_STEP = 1e-6  # of ν, in a finite difference
_WALL_LIMIT = 1e30
_LARGE_NU = 300.0  # from here a series is more accurate than a difference of two log gammas
_SERIES_REACH, _ERFC_REACH = 4.0, 35.0  # in |x|
_NEAR_LOG = 1e-2  # a power's logarithm below which 1 can't be taken from it
_MAX_TERMS, _LAST_TERM = 500, 1e-15


class Bend(NamedTuple):
    """With p = 1 + side × (exponent − 1), z = size × (base^p − 1) / p + beyond × base^(p − 1)."""

    base: Array
    log_base: Array
    side: Array
    size: Array
    beyond: Array
    log_scale: float
    least: float  # the two numbers of a `Floor`
    rounding: float


class Rows(NamedTuple):
    exact: Array  # each row's count, or 0 if it is censored
    cut: Array  # which rows are censored, and then the side and the count of each of those
    cut_side: Array
    cut_count: Array
    place: Array  # of each parameter in θ, or −1 where it is given
    least_nu: float  # ν = least_nu + exp(θ), with |θ| held below the next
    log_limit: float
    bend: Bend  # with no rows unless the exponent is learnt


class Work(NamedTuple):
    """The rows at one point. What does not depend on θ keeps the value that it starts with."""

    law: Array  # ν, the skew and the exponent
    z: Array
    log_slope: Array
    floor: Array
    z_slope: Array  # in the exponent
    y: Array  # the caller sets this and the next
    eta: Array
    root: Array  # √β
    x: Array
    fall: Array  # of the log density from its peak
    by_y: Array  # the cost's slopes
    by_eta: Array


@lean_kernel
def prepare(rows: Rows, theta: Array, at: Work) -> None:
    """Work out what follows from θ and from `at.eta`, whatever y is."""
    for i in range(len(rows.place)):
        if rows.place[i] >= 0:
            at.law[i] = theta[rows.place[i]]
    if rows.place[NU] >= 0:
        at.law[NU] = rows.least_nu + np.exp(min(max(at.law[NU], -rows.log_limit), rows.log_limit))
    for n in range(len(at.eta)):
        at.x[n] = 0.5 * at.eta[n]
    exp(at.x, at.root)
    if rows.place[EXPONENT] >= 0:
        _bend(rows.bend, at.law[EXPONENT], at)


@lean_kernel
def _bend(bend: Bend, exponent: float, at: Work) -> None:
    slopes, rounding = at.floor, bend.rounding * np.exp(-2 * bend.log_scale)
    for n in range(len(slopes)):
        at.log_slope[n] = bend.side[n] * (exponent - 1) * bend.log_base[n]
    exp(at.log_slope, slopes)
    for n in range(len(slopes)):
        power, log, slope = 1 + bend.side[n] * (exponent - 1), bend.log_base[n], slopes[n]
        s = power * log
        if abs(s) < _NEAR_LOG:
            raised = log * (1 + s * (1 / 2 + s * (1 / 6 + s * (1 / 24 + s / 120))))
            by_power = log * log * (1 / 2 + s * (1 / 3 + s / 8))
        else:
            raised = (slope * bend.base[n] - 1) / power
            by_power = (log * slope * bend.base[n] - raised) / power
        at.z[n] = bend.size[n] * raised + bend.beyond[n] * slope
        at.z_slope[n] = bend.side[n] * (bend.size[n] * by_power + bend.beyond[n] * slope * log)
        at.log_slope[n] -= bend.log_scale
        at.floor[n] = max(bend.least, rounding * slope * slope)


@lean_kernel
def cost(rows: Rows, at: Work, by_theta: Array) -> float:
    """The total at `at.y`, after `prepare`. Fills in the slopes, and `by_theta` unless it is empty."""
    nu, skew = at.law[NU], at.law[SKEW]
    below, above, inverse = np.exp(skew), np.exp(-skew), 1 / nu
    for n in range(len(at.y)):
        e = at.root[n] * (at.z[n] - at.y[n])
        at.x[n] = e * (below if e < 0 else above)
    for n in range(len(at.y)):
        at.fall[n] = _fall(nu, at.x[n])
    value = total = by_nu = by_skew = 0.0
    for n in range(len(at.y)):
        count, x = rows.exact[n], at.x[n]
        slope, wall = (1 + inverse) * x / (1 + inverse * x * x), _wall(at.root[n], at.floor[n])
        at.by_y[n] = -count * slope * at.root[n] * (below if x < 0 else above)
        at.by_eta[n] = count * (0.5 * (slope * x - 1) + 4 * wall)
        value += count * (at.fall[n] - 0.5 * at.eta[n] - at.log_slope[n] + wall)
        by_nu += count * (at.fall[n] / (nu + 1) - 0.5 * slope * x * inverse)
        by_skew -= count * slope * abs(x)
        total += count
    value += total * (np.log(np.cosh(skew)) - _log_peak(nu))
    learns_nu = len(by_theta) > 0 and rows.place[NU] >= 0
    of_cut, cut_by_nu, cut_by_skew = _censored_cost(rows, at, learns_nu)
    if learns_nu:
        by_nu -= (
            total * (_log_peak(nu * (1 + _NU_STEP)) - _log_peak(nu * (1 - _NU_STEP))) / (2 * nu * _NU_STEP)
        )
        by_theta[rows.place[NU]] = (by_nu + cut_by_nu) * (nu - rows.least_nu)
    if len(by_theta) and rows.place[SKEW] >= 0:
        by_theta[rows.place[SKEW]] = by_skew + total * np.tanh(skew) + cut_by_skew
    if len(by_theta) and rows.place[EXPONENT] >= 0:
        by_theta[rows.place[EXPONENT]] = _by_exponent(rows, at)
    return value + of_cut


@lean_kernel
def _wall(root: float, floor: float) -> float:
    return min(root * root * floor, _WALL_LIMIT) ** 4 / 8


@lean_kernel
def _by_exponent(rows: Rows, at: Work) -> float:
    total, bend = 0.0, rows.bend
    for n in range(len(at.y)):
        by_log_slope = 8 * _wall(at.root[n], at.floor[n]) * (at.floor[n] > bend.least) - 1
        total += rows.exact[n] * by_log_slope * bend.side[n] * bend.log_base[n] - at.by_y[n] * at.z_slope[n]
    return total


@lean_kernel
def _censored_cost(rows: Rows, at: Work, learns_nu: bool) -> tuple[float, float, float]:
    """Also its slopes in ν and in the skew."""
    nu, skew = at.law[NU], at.law[SKEW]
    nearby = nu * (1 + _NU_STEP)
    peak, nearby_peak, log_cosh, tanh = _log_peak(nu), _log_peak(nearby), np.log(np.cosh(skew)), np.tanh(skew)
    below, above = np.exp(skew), np.exp(-skew)
    value = by_nu = by_skew = 0.0
    for i, n in enumerate(rows.cut):
        count, x, log_density = rows.cut_count[i], at.x[n], peak - at.fall[n]
        sign = -1.0 if x < 0 else 1.0
        of_piece = log_tail(nu, abs(x), log_density)
        outer = of_piece + sign * skew - log_cosh  # the log of the mass further from the mode than x
        if sign == rows.cut_side[i]:
            value, by_outer = value - count * outer, -count
        else:
            mass = np.exp(outer)
            value, by_outer = value - count * np.log1p(-mass), count * mass / (1 - mass)
        by_x = -by_outer * sign * np.exp(log_density - of_piece)
        at.by_y[n], at.by_eta[n] = -by_x * at.root[n] * (below if x < 0 else above), 0.5 * by_x * x
        by_skew += by_outer * (sign - tanh) - by_x * abs(x)
        if learns_nu:
            moved = log_tail(nearby, abs(x), nearby_peak - _fall(nearby, x))
            by_nu += by_outer * (moved - of_piece) / (nearby - nu)
    return value, by_nu, by_skew


@lean_kernel
def _fall(nu: float, x: float) -> float:
    return 0.5 * x * x if nu == np.inf else 0.5 * (nu + 1) * np.log(1 + x * x / nu)


@lean_kernel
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


@lean_kernel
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
