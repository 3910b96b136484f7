"""Each training row as predicted by all the others, and how often those predictions cover.

Weights are frequencies, so one copy of a row is left out, or the whole of a row that weighs less than 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

from bayesnoise._util.threads import one_blas_thread
from bayesnoise.design.data.columns import Column
from bayesnoise.inference.posterior.mixture import Mixture
from bayesnoise.results.fitted import Fitted
from bayesnoise.results.rows import Rows

_FEWEST_ROWS, _MOST_ROWS = 2_000, 20_000  # in the sample of a large fit
_WORK, _WORK_A_DRAW = 2e10, 2_000  # multiplications, or their worth in time
_MOST_REFITS, _REFIT_FROM, _REFIT_WORK = 10, 0.5, 1e9  # _REFIT_FROM is the influence that earns a refit
CHANCE_LEVEL = 0.95  # the share of calibrated regions, bins or residuals that a range by chance holds
_OWN_SEED = 0x5EED_CE25_0BED  # under a common seed, these uniforms would repeat an input of simulated data
_MOST_REGIONS, _MOST_LEVELS, _ROWS_A_REGION = 5, 8, 20


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """Leave-one-out results for training rows. Each array has one entry for each of `positions`.

    Attributes:
        positions: Which of the design's rows these are: all, or a fixed random sample of a large fit's.
        log_density: Of the row's target, in its units. For a censored row, the log of its probability.
        residual: The normal score of `pit`, which is standard normal if the model is right. That of a
            censored row is drawn from between its ends.
        influence: How far the row moves its own prediction: √(Δmean² / variance + ½ (Δ ln noise variance)²).
        leverage: The variance of the row's mean over that of its noise, before any transform is undone.
        khat: For draws, the Pareto shape of the row's importance weights. Otherwise NaN.
    """

    positions: np.ndarray
    log_density: np.ndarray
    residual: np.ndarray
    influence: np.ndarray
    leverage: np.ndarray
    khat: np.ndarray

    @property
    def pit(self) -> np.ndarray:
        """The predicted probability of a lower target."""
        return special.ndtr(self.residual)

    def inside(self, level: float) -> np.ndarray:
        return np.abs(self.residual) <= special.ndtri((1 + level) / 2)


def leave_one_out(fit: Fitted, positions: np.ndarray | None = None) -> LeaveOneOut:
    """Predict each row at `positions` from all the others; by default every row, or a large fit's sample.

    Draws are reweighted by PSIS. A Gaussian posterior has a formula, and refits influential rows.
    """
    layout, posterior = fit.layout, fit.posterior
    squares = layout.shared_width**2
    if positions is None:
        affordable = _WORK / (squares + _WORK_A_DRAW * posterior.components)
        positions = sample_of(len(layout), int(np.clip(affordable, _FEWEST_ROWS, _MOST_ROWS)))
    table = layout.table.take(positions)
    chances = np.random.default_rng(_OWN_SEED).random(len(layout))[positions]

    def work(rows: Rows) -> np.ndarray:
        without, khat = posterior.left_out(rows.predictors, rows.layout.observations.once())
        return np.array([*_scores(rows, without, chances[rows.positions]), _leverage(rows.mixture), khat])

    found = fit.map_rows(table, work, 5)
    count = 0 if posterior.chains else min(_MOST_REFITS, int(_REFIT_WORK / (len(layout) * layout.width**2)))
    for i in np.argsort(-found[2])[:count]:
        if found[2, i] > _REFIT_FROM:
            found[:3, i] = np.ravel(_refitted(fit, positions[i], chances[i : i + 1]))
    return LeaveOneOut(positions, *found)


def sample_of(rows: int, most: int) -> np.ndarray:
    """Return the sorted positions of up to `most` of the rows.

    They are random, because every nth row can fall in step with the data.
    """
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _refitted(fit: Fitted, position: int, chance: np.ndarray) -> list[np.ndarray]:
    others = fit.refit(fit.layout.table.without(np.array([position])))
    with one_blas_thread():
        row = Rows(fit.layout, fit.posterior, np.array([position]))
        return _scores(row, others.posterior.mixture(row.predictors), chance)


def _scores(rows: Rows, without: Mixture, chances: np.ndarray) -> list[np.ndarray]:
    """Return each row's log density, residual and influence, given its prediction `without` it.

    `chances` are uniform draws, which place each censored row's residual within its range.
    """
    full, readings = rows.mixture, rows.layout.readings
    log_density = without.log_density(readings).value
    residual = without.z_score(readings.values)
    if not readings.are_exact:
        sides, (lower, upper) = readings.sides, without.places(readings)
        beyond = -sides * special.ndtri_exp(np.minimum(log_density, 0) + np.log(chances))
        ends = (
            without.z_score(np.where(np.isinf(each), readings.values, each))
            for each in (readings.lower, readings.upper)
        )
        # Far out, a cdf rounds to 1.
        between = np.clip(special.ndtri(lower + chances * (upper - lower)), *ends)
        between = np.where(np.isinf(readings.lower), special.ndtri(chances), between)
        residual = np.select([readings.is_exact, sides == 0], [residual, between], beyond)
    mean = without.average(without.means)
    log_noise = without.average(np.log(without.noise))
    variance = without.average((without.means - mean[:, None]) ** 2 + without.spread) + np.exp(log_noise)
    moved = (full.average(full.means) - mean) ** 2 / variance
    moved += (full.average(np.log(full.noise)) - log_noise) ** 2 / 2
    return [log_density, residual, np.sqrt(moved)]


def _leverage(full: Mixture) -> np.ndarray:
    of_mean = full.average((full.means - full.average(full.means)[:, None]) ** 2 + full.spread)
    return of_mean / full.average(full.noise * full.law.shape.variance)


def effective_rows(weights: np.ndarray) -> int:
    """Return Kish's effective number of rows, (Σw)² / Σw².

    Copies of a row stand or fall together, so they are worth fewer rows than their weight.
    """
    return round(weights.sum() ** 2 / (weights @ weights))


def coverage_by_region(fit: Fitted, loo: LeaveOneOut, level: float = 0.9) -> pd.DataFrame:
    """The share of rows inside their interval, for ranges or levels of each input.

    `rows` is the effective number. Chance keeps 95% of calibrated regions from `lower` to `upper`.
    """
    layout, inside, found = fit.layout, loo.inside(level), []
    weights = layout.weights[loo.positions]
    for column in layout.inputs:
        if column.kind != "matrix":
            for region, members in regions_of(
                column, layout.table.values[column.name][loo.positions], weights
            ):
                share = np.average(inside[members], weights=weights[members])
                found.append((column.name, region, effective_rows(weights[members]), share))
    table = pd.DataFrame(found, columns=["input", "region", "rows", "coverage"])
    rows = table["rows"].to_numpy(float)
    lower, upper = stats.binom.interval(CHANCE_LEVEL, rows, level)
    return table.assign(lower=lower / rows, upper=upper / rows)


def quantile_bins(values: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Number each row's bin from 0. Bins have about equal weight, and tied values share one."""
    _, position = np.unique(values, return_inverse=True)
    totals = np.bincount(position, weights)
    middles = (np.cumsum(totals) - totals / 2) / totals.sum()
    return np.unique((middles * count + 1e-9).astype(int), return_inverse=True)[1][position]


def regions_of(
    column: Column, values: np.ndarray, weights: np.ndarray, most: int = _MOST_REGIONS
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and the row mask of each level of an input, or of up to `most` ranges of it."""
    if column.kind == "text":
        totals = np.bincount(values.astype(int), weights)
        present = np.count_nonzero(totals)
        named = np.argsort(-totals, kind="stable")[: present if present <= _MOST_LEVELS else _MOST_LEVELS - 1]
        yield from ((column.levels[code], values == code) for code in np.sort(named))
        if present > len(named):
            yield f"{present - len(named):,} other levels", ~np.isin(values, named)
        return
    count = int(np.clip(effective_rows(weights) // _ROWS_A_REGION, 2, most))
    bins = quantile_bins(values, weights, count)
    members = [bins == each for each in range(bins.max() + 1)]
    ends = _spelled(column, np.array([(values[each].min(), values[each].max()) for each in members]).ravel())
    for each, lo, hi in zip(members, ends[::2], ends[1::2], strict=True):
        yield lo if lo == hi else f"{lo} to {hi}", each


def _spelled(column: Column, ends: np.ndarray) -> list[str]:
    """Return the ends of the regions as text, with enough digits to tell the regions apart."""
    width = min((each for each in np.diff(ends[::2]) if each > 0), default=np.inf)
    if column.kind == "date":
        form = "%Y-%m-%d" if width >= 2 else "%Y-%m-%d %H:%M" if width >= 2 / 1440 else "%Y-%m-%d %H:%M:%S.%f"
        return list(column.decode(ends).strftime(form))
    digits = int(np.log10(np.maximum(np.abs(ends).max() / width, 1))) + 2
    return [f"{float(f'{each:.{max(digits, 3)}g}'):.15g}" for each in ends]
