"""Residuals that follow one another: along an input such as time, or down the rows of the data.

A curve that the mean misses also makes neighbours alike. But it leaves the fast changes of the residuals
white, where correlated noise has more of the slower ones all the way up its spectrum.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import fft, interpolate, ndimage, special, stats

from bayesnoise.design.layout.layout import Layout
from bayesnoise.results.fitted import Fitted

from .leave_one_out import LeaveOneOut, leave_one_out
from .residuals import FALSE_ALARM, numeric_inputs, pattern_share

_LEAST_ROWS, _STRETCH = 30, 2_000  # the second is how many neighbouring rows of a large fit are examined
_MOST_TIMES, _MOST_SERIES = 3, 3  # inputs tried as the time of a large fit, and as the label of a series
_LEAST_CORRELATION = 0.1  # the smallest that matters
_ROWS_A_KNOT, _WINDOW = 12, 25
_NOT_WHITE, _ALL_CURVE = 2.0, 0.05  # standard errors; a share of the variance
_PEAK = 150  # times the power around it, from which one frequency is a cycle
_HARMONIC, _MOST_HARMONICS = 20, 12  # as `_PEAK`, where the frequency is known
_PADDING, _LEAST_CYCLES = 32, 8
_DISTINCT, _TRACKING, _SORTED = 0.9, 0.3, 0.95  # a share of times; a correlation; a share of steps


class Series(NamedTuple):
    time: str
    by: str | None
    correlation: float  # of neighbouring residuals
    period: float | None  # in the time's stored units, if one cycle is the cause


class Ordering(NamedTuple):
    """Rows in the order of an input that could be their time, one series after another."""

    time: str
    by: str | None
    positions: np.ndarray
    gaps: np.ndarray  # in time, before each row


def orderings(layout: Layout, loo: LeaveOneOut) -> list[Ordering]:
    """Order the rows along each input that could be a time, both overall and within each factor's levels."""
    times, values = numeric_inputs(layout), layout.table.values
    if len(loo.positions) < len(layout):
        likely = {name: (layout.columns[name].kind == "date", _tracks_rows(values[name])) for name in times}
        times = sorted(times, key=likely.__getitem__, reverse=True)[:_MOST_TIMES]
    labels = [None, *[each.name for each in layout.inputs if each.kind == "text"][:_MOST_SERIES]]
    return [
        Ordering(time, by, *ordered)
        for time, by in product(times, labels)
        if (ordered := _in_order(values[time], values[by] if by else np.zeros(len(layout))))
    ]


def row_order(layout: Layout) -> np.ndarray | None:
    """Return the positions of a stretch of the rows, in the order in which they came.

    Return None if the rows are few, or sorted by the target or by an input.
    """
    if len(layout) < _LEAST_ROWS or _is_sorted_by_target(layout):
        return None
    tracking = (layout.table.values[name] for name in inputs_in_row_order(layout))
    if any(abs(np.sign(np.diff(each)).mean()) > _SORTED for each in tracking):
        return None
    return _middle(np.arange(len(layout)))


def find_series(fit: Fitted, loo: LeaveOneOut) -> Series | None:
    """The input along which the noise is most plainly correlated, within the levels of a factor or in all."""
    values, orders = fit.layout.table.values, orderings(fit.layout, loo)
    chance, found, best = FALSE_ALARM / max(len(orders), 1), None, 0.0
    for time, by, positions, gaps in orders:
        z = residuals_at(fit, loo, positions)
        z = less_curve(z, values[time][positions]) if by else z
        rest = less_curve(z, np.cumsum(gaps))
        if rest.var() < _ALL_CURVE * z.var() and _lag_one(np.diff(z)) > _LEAST_CORRELATION:
            continue  # a missed curve with almost no noise: what is left is the error of taking it out
        score, rows_a_cycle = _fast_correlation(rest)
        if rows_a_cycle:
            return Series(time, by, _lag_one(z), _whole_cycle(z, rows_a_cycle) * float(np.median(gaps)))
        if score > max(best, _NOT_WHITE) and _follow_each_other(z, chance):
            found, best = Series(time, by, _lag_one(z), None), score
    return found


def find_drift(fit: Fitted, loo: LeaveOneOut) -> float | None:
    """The correlation of neighbouring rows, or that which a slow drift gives them, if beyond chance."""
    layout = fit.layout
    if (stretch := row_order(layout)) is None:
        return None
    tracking = [layout.table.values[name] for name in inputs_in_row_order(layout)]

    def unexplained(positions: np.ndarray) -> np.ndarray:
        z = residuals_at(fit, loo, positions)
        for values in tracking:
            z = less_curve(z, values[positions])
        return z

    z, chance = unexplained(stretch), FALSE_ALARM / 2
    if _follow_each_other(z, chance):
        return _lag_one(z)
    weights = layout.weights[loo.positions]
    return pattern_share(unexplained(loo.positions), weights, loo.positions, chance) or None


def inputs_in_row_order(layout: Layout) -> list[str]:
    return [name for name in numeric_inputs(layout) if _tracks_rows(layout.table.values[name])]


def less_curve(z: np.ndarray, x: np.ndarray, rows_a_knot: int = _ROWS_A_KNOT) -> np.ndarray:
    """Return z less a curve fitted in x, which by default is far more flexible than a model's would be."""
    sites, position, counts = np.unique(x, return_inverse=True, return_counts=True)
    means = np.bincount(position, z) / counts
    step = round(rows_a_knot * len(sites) / len(z))
    if step < 2 or len(sites) < 4:
        return z - means[position]
    sites = (sites - sites[0]) / np.ptp(sites)
    knots = np.concatenate([np.zeros(4), sites[step + 1 : -step - 1 : step], np.ones(4)])
    return z - interpolate.make_lsq_spline(sites, means, knots, w=np.sqrt(counts))(sites)[position]


def _fast_correlation(z: np.ndarray) -> tuple[float, float | None]:
    """Return the score test of AR(1), and the length in rows of a cycle if one stands out.

    Only the frequencies that `less_curve` leaves are used.
    Residuals are divided by their local size and powers are ranked, so that no jump or burst decides.
    """
    z = z / np.sqrt(np.maximum(ndimage.uniform_filter1d(z**2, _WINDOW), 1e-12))
    frequency = np.pi * np.arange(len(z)) / len(z)
    fast = frequency >= 1.5 * np.pi / _ROWS_A_KNOT
    power, frequency = fft.dct(z, norm="ortho")[fast] ** 2, frequency[fast]
    top = int(np.argmax(power))
    if len(power) > 2 * _WINDOW and power[top] > _PEAK * np.median(
        power[max(top - _WINDOW, 0) : top + _WINDOW]
    ):
        return 0.0, float(2 * np.pi / frequency[top])
    scores = stats.chi2.ppf(stats.rankdata(power) / (len(power) + 1), 1)
    contrast = np.cos(frequency) - np.cos(frequency).mean()
    return float(contrast @ scores / max(np.linalg.norm(contrast) * scores.std(), 1e-12)), None


def _whole_cycle(z: np.ndarray, rows: float) -> float:
    """Return the length in rows of the whole cycle, given that of its strongest wave.

    That wave may be a harmonic of a spiky cycle, so take the multiple that explains most peaks.
    """
    n = _PADDING * len(z)
    power = np.abs(fft.rfft((z - z.mean()) * np.hanning(len(z)), n)) ** 2
    start = round(n / rows) - _PADDING
    top = start + int(np.argmax(power[start : start + 2 * _PADDING]))

    def is_peak(place: int) -> bool:
        reach = min(_WINDOW * _PADDING, place)
        return bool(power[place] > _HARMONIC * np.median(power[place - reach : place + reach]))

    def peaks(multiple: int) -> int:
        return sum(is_peak(round(each)) for each in np.arange(top / multiple, len(power) - 1, top / multiple))

    most = np.clip(top // (_LEAST_CYCLES * _PADDING), 1, _MOST_HARMONICS)
    return max(range(1, most + 1), key=peaks) * n / top


def _in_order(time: np.ndarray, series: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the positions sorted by series and then time, and the gap before each.

    Return None if many rows share their time, or too few are left.
    """
    order = _middle(np.lexsort([time, series]))
    gaps = np.diff(time[order], prepend=np.nan)
    continues = np.diff(series[order], prepend=np.nan) == 0
    distinct = ~continues | (gaps > 1e-9 * np.ptp(time[order]))
    if distinct.mean() < _DISTINCT or np.sum(distinct & continues) < _LEAST_ROWS:
        return None
    return order[distinct], np.where(continues, gaps, np.median(gaps[distinct & continues]))[distinct]


def _middle(positions: np.ndarray) -> np.ndarray:
    start = max(len(positions) - _STRETCH, 0) // 2
    return positions[start : start + _STRETCH]


def residuals_at(fit: Fitted, loo: LeaveOneOut, positions: np.ndarray) -> np.ndarray:
    if np.isin(positions, loo.positions).all():
        return np.clip(loo.residual[np.searchsorted(loo.positions, positions)], -4, 4)
    return np.clip(leave_one_out(fit, positions).residual, -4, 4)


def _follow_each_other(z: np.ndarray, chance: float) -> bool:
    """Return whether neighbouring residuals are correlated, beyond chance and by enough to matter.

    The sum of their products is set against its own squares, so that unequal variances don't matter.
    """
    products = (z[1:] - z.mean()) * (z[:-1] - z.mean())
    is_plain = products.sum() > -special.ndtri(chance) * np.linalg.norm(products)
    return bool(is_plain) and _lag_one(z) > _LEAST_CORRELATION


def _lag_one(z: np.ndarray) -> float:
    z = z - z.mean()
    return float(z[1:] @ z[:-1] / max(z @ z, 1e-12))


def _tracks_rows(values: np.ndarray) -> bool:
    return _lag_one(stats.rankdata(_middle(values))) > _TRACKING


def _is_sorted_by_target(layout: Layout) -> bool:
    """Return whether the rows are sorted by the target, overall or among neighbours that share an input.

    Neighbouring residuals are then alike for that reason alone.
    """
    steps = np.sign(np.diff(layout.target))
    inputs = (layout.table.values[each.name] for each in layout.inputs if each.kind != "matrix")
    chosen = (steps[(steps != 0) & same] for same in (True, *(np.diff(each) == 0 for each in inputs)))
    return any(len(each) >= _LEAST_ROWS / 2 and abs(each.mean()) > 2 * _SORTED - 1 for each in chosen)
