"""What leave-one-out residuals say against a model. Each fault is a sentence with its remedy.

A fault must be both beyond chance, allowing for the number of places searched, and large enough to matter.
So neither many inputs nor many rows set off false alarms.
"""

import numpy as np
import pandas as pd
from scipy import stats

from bayesnoise._util.findings import Finding
from bayesnoise.design.limits import MAX_K
from bayesnoise.design.side import Side
from bayesnoise.design.syntax import quote
from bayesnoise.design.terms import Term
from bayesnoise.results.fitted import Fitted

from .leave_one_out import LeaveOneOut, effective_rows, quantile_bins

LEVEL = 0.9
FALSE_ALARM = 0.003  # the chance of one from each check of a healthy fit
_OFF_OVERALL, _OFF_IN_A_REGION = 0.025, 0.05  # in coverage
_LEAST_ROWS = 20  # to say anything of a shape
_SKEW, _KURTOSIS = 0.4, 0.8  # the least that matter
_EXPLAINED = 0.02  # the least share of the residuals' variance that a pattern must explain
_ROWS_A_BIN, _MOST_BINS = 6, 512
_MOST_NAMED = 3
_SHAPE_FIRST = "Skew or heavy tails can cause this, so mend those first."


def coverage(share: float, rows: int, regions: pd.DataFrame, *, misshapen: bool) -> Finding:
    sentence = f"The {LEVEL:.0%} intervals hold {share:.0%} of left-out rows"
    faulty = _is_off(np.array([share]), np.array([rows]), _OFF_OVERALL)[0]
    if faulty:
        remedy = (
            "They are too narrow; see the other findings, or fit with method='gibbs'."
            if share < LEVEL
            else "They are too wide, as when a few outliers inflate the noise or the target is coarse."
        )
        sentence = f"{sentence}, which is beyond chance. {remedy}"
    off = regions[
        _is_off(regions["coverage"].to_numpy(float), regions["rows"].to_numpy(int), _OFF_IN_A_REGION)
    ]
    if not len(off):
        in_regions = ", and no region is off by more than chance" if len(regions) else ""
        return Finding.of_check("coverage", sentence if faulty else f"{sentence}{in_regions}.", failed=faulty)
    worst = off.loc[(off["coverage"] - LEVEL).abs().sort_values(ascending=False, kind="stable").index]
    places = ", and ".join(
        f"{row.coverage:.0%} where {row.input!r} is {row.region}" for row in worst[:_MOST_NAMED].itertuples()
    )
    remedy = f"Give the noise a term in {worst['input'].iloc[0]!r}, or a larger k if it has one."
    return Finding(
        "coverage",
        "problem",
        f"{sentence}{' They hold' if faulty else ', but'} {places}. {_SHAPE_FIRST if misshapen else remedy}",
    )


def _is_off(share: np.ndarray, rows: np.ndarray, least: float) -> np.ndarray:
    inside = np.round(share * rows)
    chance = 2 * np.minimum(stats.binom.cdf(inside, rows, LEVEL), stats.binom.sf(inside - 1, rows, LEVEL))
    return (chance * len(rows) < FALSE_ALARM) & (np.abs(share - LEVEL) > least)


def shape(fit: Fitted, loo: LeaveOneOut) -> Finding:
    """Skew and kurtosis. The worst row is left out, and far ones pulled in, so that no few rows decide."""
    kept = np.argsort(np.abs(loo.residual))[:-1]
    z, weights = loo.residual[kept], fit.layout.weights[loo.positions[kept]]
    if len(z) < _LEAST_ROWS or (rows := effective_rows(weights)) < _LEAST_ROWS:
        return Finding("shape", "ok", "There are too few rows to judge the shape of the noise.")
    skew, kurtosis = _moment(np.clip(z, -3, 3), weights, 3), _moment(np.clip(z, -6, 6), weights, 4) - 3
    if abs(skew) > max(_SKEW, 3 * np.sqrt(6 / rows)):
        positive = skew > 0 and fit.layout.target.min() > 0
        transform = "its log or square root" if positive else "a transform of it, such as Yeo-Johnson's"
        return Finding(
            "shape",
            "problem",
            f"The residuals are skewed to the {'right' if skew > 0 else 'left'} (skewness {skew:.1f}), so "
            f"the intervals sit off centre. In place of {fit.layout.spec.target!r}, model a new column "
            f"that holds {transform}.",
        )
    if kurtosis > max(_KURTOSIS, 4 * np.sqrt(24 / rows)):
        return Finding(
            "shape",
            "problem",
            f"The residuals have heavier tails than the model's (excess kurtosis {kurtosis:.1f}), which "
            f"can also pass for varying noise. {heavy_tail_remedy(fit).capitalize()}.",
        )
    return Finding("shape", "ok", "The residuals show neither skew nor heavy tails.")


def heavy_tail_remedy(fit: Fitted) -> str:
    if fit.posterior.law.is_normal:
        return "use models.student_t"
    return "let the prior allow fewer degrees of freedom"


def _moment(z: np.ndarray, weights: np.ndarray, order: int) -> float:
    z = z - np.average(z, weights=weights)
    variance = max(np.average(z**2, weights=weights), 1e-12)
    return float(np.average(z**order, weights=weights) / variance ** (order / 2))


def patterns(fit: Fitted, loo: LeaveOneOut, *, misshapen: bool) -> list[Finding]:
    """Structure left along an input, in the residuals or in their size, shows a basis that is too small."""
    layout, z = fit.layout, np.clip(loo.residual, -3, 3)
    weights, found = layout.weights[loo.positions], []
    inputs = [column for column in layout.inputs if column.kind in ("number", "date")]
    for column in inputs:
        values = layout.table.values[column.name][loo.positions]
        counts = 2 ** np.arange(
            1, np.log2(np.clip(effective_rows(weights) / _ROWS_A_BIN, 1, _MOST_BINS)) + 0.01
        )
        binnings = [quantile_bins(values, weights, int(count)) for count in counts]
        # A mean that misses also makes the residuals' size vary, so the noise is judged only after it.
        for name, side, signal in (("mean", layout.mean, z), ("noise", layout.noise, np.sqrt(np.abs(z)))):
            share = _explained(signal, weights, binnings, FALSE_ALARM / (2 * len(inputs)))
            if share > _EXPLAINED:
                found.append((share, name, side, column.name))
                break
    found.sort(key=lambda each: (each[1], -each[0]))
    return [
        Finding(
            "pattern",
            "problem",
            f"The {name} misses a pattern along {column!r}, which explains {share:.0%} of the variance of "
            f"the residuals{'' if name == 'mean' else '’ size'}. "
            + (_SHAPE_FIRST if misshapen and name == "noise" else _grow(name, side, column)),
        )
        for share, name, side, column in found[:_MOST_NAMED]
    ]


def _explained(signal: np.ndarray, weights: np.ndarray, binnings: list[np.ndarray], chance: float) -> float:
    """The largest share of the variance that bin means explain beyond chance.

    Each bin's sum is set against its own sum of squares, so that unequal variances don't pass for a pattern.
    """
    signal = signal - np.average(signal, weights=weights)
    best, total = 0.0, max(float(weights @ signal**2), 1e-12)
    for bins in binnings:
        sums, squares = np.bincount(bins, weights * signal), np.bincount(bins, (weights * signal) ** 2)
        if stats.chi2.sf(np.sum(sums**2 / np.maximum(squares, 1e-300)), len(sums)) < chance / len(binnings):
            best = max(best, float(np.sum((sums**2 - squares) / np.bincount(bins, weights))) / total)
    return best


def _grow(name: str, side: Side, column: str) -> str:
    own = [term for term in side.terms if [each.column for each in term.spec.inputs] == [column]]
    curves = [term for term in own if term.spec.kind in ("s", "rbf") and not term.spec.by]
    if not curves:
        return f"Give the {name} the term s({quote(column)})."
    return f"Its basis is too small: raise k of {_size(curves[0])}, or more."


def _size(term: Term) -> str:
    k = term.bases[-1].width
    return f"{term.spec.label} from {k} to {min(3 * k, MAX_K)}"
