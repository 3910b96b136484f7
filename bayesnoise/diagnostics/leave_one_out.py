"""Each training row as predicted by all the others, and how often those predictions cover.

Weights are frequencies, so one copy of a row is left out, or the whole of a row that weighs less than 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special, stats

from bayesnoise._util.threads import one_blas_thread
from bayesnoise.design.columns import Column
from bayesnoise.inference import psis
from bayesnoise.inference.mixture import Mixture
from bayesnoise.inference.posterior import GaussianPosterior, SampledPosterior
from bayesnoise.results.fitted import Fitted
from bayesnoise.results.prediction import Rows

_FEWEST_ROWS, _MOST_ROWS = 2_000, 20_000  # in the sample of a large fit
_WORK, _WORK_A_DRAW = 2e10, 2_000  # multiplications, or their worth in time
_MOST_REFITS, _REFIT_FROM, _REFIT_WORK = 10, 0.5, 1e9  # the second is an influence
_LEAST_SHARE = 0.05  # of the information on a row's noise that the other rows are taken to hold
_CHANCE = 0.95
_MOST_REGIONS, _MOST_LEVELS, _ROWS_A_REGION = 5, 8, 20


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """Arrays have one entry for each of `positions`.

    Attributes:
        positions: Which of the design's rows these are: all, or a fixed random sample of a large fit's.
        log_density: Of the row's target, in its units.
        residual: The normal score of `pit`, which is standard normal if the model is right.
        influence: How far the row moves its own prediction: √(Δmean² / variance + ½ (Δ ln noise variance)²).
        khat: For draws, the Pareto shape of the row's importance weights. Otherwise NaN.
    """

    positions: np.ndarray
    log_density: np.ndarray
    residual: np.ndarray
    influence: np.ndarray
    khat: np.ndarray

    @property
    def pit(self) -> np.ndarray:
        """The predicted probability of a lower target."""
        return special.ndtr(self.residual)

    def inside(self, level: float) -> np.ndarray:
        return np.abs(self.residual) <= special.ndtri((1 + level) / 2)


def leave_one_out(fit: Fitted, positions: np.ndarray | None = None) -> LeaveOneOut:
    """Draws are reweighted by PSIS. A Gaussian posterior has a formula, and refits influential rows."""
    layout, posterior = fit.layout, fit.posterior
    squares = (layout.width) ** 2
    if positions is None:
        affordable = _WORK / (squares + _WORK_A_DRAW * posterior.components)
        positions = sample_of(len(layout), int(np.clip(affordable, _FEWEST_ROWS, _MOST_ROWS)))
    part = layout.on(layout.table.take(positions))
    t, removed = part.t, np.minimum(part.weights, 1)

    def work(rows: Rows) -> np.ndarray:
        given = rows, t[rows.positions], removed[rows.positions]
        if isinstance(posterior, SampledPosterior):
            return _reweighted(*given)
        return _scores(rows.mixture, _downdated(posterior, *given), given[1])

    found = fit.predict(part.table)._map(work, 4)
    if isinstance(posterior, GaussianPosterior):
        count = min(_MOST_REFITS, int(_REFIT_WORK / (len(layout) * squares)))
        for i in np.argsort(-found[2])[:count]:
            if found[2, i] > _REFIT_FROM:
                found[:, i] = _refitted(fit, positions[i])[:, 0]
    return LeaveOneOut(positions, found[0] - np.log(layout.scale), *found[1:])


def sample_of(rows: int, most: int) -> np.ndarray:
    """Sorted positions. They are random, because every nth row can fall in step with the data."""
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _downdated(posterior: GaussianPosterior, rows: Rows, t: np.ndarray, removed: np.ndarray) -> Mixture:
    """Take each row out of the posterior.

    At a fixed u that is exact: with leverage h, the residual r and the variance of y both grow by 1/(1 − h).
    The row's share of M(u) has slope ½(z² − 1) and curvature ½z² in its ln β, where z² = β(r²/(1 − h) + δ²).
    The other rows' share is taken to have a gamma's shape, so that if P is the precision of ln β, its mode
    moves by ln((P − ½)/(P − ½z²)) and its precision falls to P − ½. For constant noise that is exact too.
    """
    full, t, removed = rows.mixture, t[:, None], removed[:, None]
    mean, beta = (rows.phi @ posterior.w)[:, None], 1 / rows.noise((rows.psi @ posterior.u)[:, None])
    spread = np.sum((rows.phi @ posterior.w_factor) ** 2, axis=1, keepdims=True)
    precision = 1 / np.sum((rows.psi @ posterior.u_factor) ** 2, axis=1, keepdims=True)
    rest = np.maximum(1 - removed * beta * spread, 1e-9)  # 1 − h
    squared = beta * ((t - mean) ** 2 / rest + rows.noise.floor)
    before, after = (
        np.maximum(precision - removed * each / 2, _LEAST_SHARE * precision) for each in (squared, 1)
    )
    shift, widening = np.log(after / before), np.sqrt(precision / after)
    eta = np.log(beta) + shift - widening * np.log(beta * full.noise)
    gained = spread * (np.exp(-shift) / rest - 1) * posterior.averages_w
    means = full.means - (t - mean) * (1 / rest - 1)
    return Mixture(means, full.spread + gained, rows.noise(eta), full.weights)


def _refitted(fit: Fitted, position: int) -> np.ndarray:
    layout, weights = fit.layout, fit.layout.weights.copy()
    weights[position] = max(weights[position] - 1, 0)
    others = fit.refit(replace(layout.table, weights=weights).take(weights > 0))
    row = np.array([position])
    with one_blas_thread():
        full, without = (Rows(layout, each.posterior, layout.table.take(row), row) for each in (fit, others))
        return _scores(full.mixture, without.mixture, layout.t[row])


def _reweighted(rows: Rows, t: np.ndarray, removed: np.ndarray) -> np.ndarray:
    full = rows.mixture
    own = (
        full.log_components(t) - 0.5 * rows.noise.floor / full.noise
    )  # the floor's factor leaves with its row
    log_weights, khat = psis.smooth(-removed[:, None] * own)
    found = _scores(full, full, t, log_weights)
    found[3] = khat
    return found


def _scores(
    full: Mixture, without: Mixture, t: np.ndarray, log_weights: np.ndarray | None = None
) -> np.ndarray:
    """The four arrays of a `LeaveOneOut`, stacked. `log_weights` gives each row its own mixture weights."""
    log_weights = np.log(without.weights) if log_weights is None else log_weights
    weights = np.exp(log_weights)

    def average(values: np.ndarray) -> np.ndarray:
        return np.sum(values * weights, axis=1)

    log_density = special.logsumexp(without.log_components(t) + log_weights, axis=1)
    mean, log_noise = average(without.means), average(np.log(without.noise))
    variance = average((without.means - mean[:, None]) ** 2 + without.spread) + np.exp(log_noise)
    moved = (full.mean - mean) ** 2 / variance + (np.log(full.noise) @ full.weights - log_noise) ** 2 / 2
    sign = np.where(t > mean, -1.0, 1.0)  # mirror the upper tail, where probabilities round to 1
    tail = average(replace(without, means=sign[:, None] * without.means).cdf_components(sign * t))
    residual = sign * special.ndtri(np.clip(tail, 1e-300, 1 - 1e-16))
    return np.array([log_density, residual, np.sqrt(moved), np.full(len(t), np.nan)])


def effective_rows(weights: np.ndarray) -> int:
    """Copies of a row stand or fall together, so they are worth fewer rows than their weight (Kish)."""
    return round(weights.sum() ** 2 / (weights @ weights))


def coverage_by_region(fit: Fitted, loo: LeaveOneOut, level: float = 0.9) -> pd.DataFrame:
    """The share of rows inside their interval, for ranges or levels of each input.

    `rows` is the effective number. Chance keeps 95% of calibrated regions from `lower` to `upper`.
    """
    layout, inside, found = fit.layout, loo.inside(level), []
    weights = layout.weights[loo.positions]
    for column in layout.inputs:
        if column.kind != "matrix":
            for region, members in _regions(column, layout.table.values[column.name][loo.positions], weights):
                share = np.average(inside[members], weights=weights[members])
                found.append((column.name, region, effective_rows(weights[members]), share))
    table = pd.DataFrame(found, columns=["input", "region", "rows", "coverage"])
    rows = table["rows"].to_numpy(float)
    lower, upper = stats.binom.interval(_CHANCE, rows, level)
    return table.assign(lower=lower / rows, upper=upper / rows)


def quantile_bins(values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Number each row's bin from 0. Bins have about equal weight, and tied values share one."""
    _, position = np.unique(values, return_inverse=True)
    totals = np.bincount(position, weights)
    middles = (np.cumsum(totals) - totals / 2) / totals.sum()
    return np.unique((middles * count + 1e-9).astype(int), return_inverse=True)[1][position]


def _regions(column: Column, values: np.ndarray, weights: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    if column.kind == "text":
        totals = np.bincount(values.astype(int), weights)
        present = np.count_nonzero(totals)
        named = np.argsort(-totals, kind="stable")[: present if present <= _MOST_LEVELS else _MOST_LEVELS - 1]
        yield from ((column.levels[code], values == code) for code in np.sort(named))
        if present > len(named):
            yield f"{present - len(named):,} other levels", ~np.isin(values, named)
        return
    count = int(np.clip(effective_rows(weights) // _ROWS_A_REGION, 2, _MOST_REGIONS))
    bins = quantile_bins(values, weights, count)
    members = [bins == each for each in range(bins.max() + 1)]
    ends = _spelled(column, np.array([(values[each].min(), values[each].max()) for each in members]).ravel())
    for each, lo, hi in zip(members, ends[::2], ends[1::2], strict=True):
        yield lo if lo == hi else f"{lo} to {hi}", each


def _spelled(column: Column, ends: np.ndarray) -> list[str]:
    """With enough digits to tell the regions apart."""
    width = min((each for each in np.diff(ends[::2]) if each > 0), default=np.inf)
    if column.kind == "date":
        form = "%Y-%m-%d" if width >= 2 else "%Y-%m-%d %H:%M" if width >= 2 / 1440 else "%Y-%m-%d %H:%M:%S.%f"
        return list(column.decode(ends).strftime(form))
    digits = int(np.log10(np.maximum(np.abs(ends).max() / width, 1))) + 2
    return [f"{float(f'{each:.{max(digits, 3)}g}'):.15g}" for each in ends]
