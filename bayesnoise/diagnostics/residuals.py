"""What leave-one-out residuals say against a model. Each fault is a sentence with its remedy.

A fault must be both beyond chance, allowing for the number of places searched, and large enough to matter.
So neither many inputs nor many rows set off false alarms.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bayesnoise._util.findings import Finding
from bayesnoise.design.formula.syntax import quote
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.limits import MAX_K
from bayesnoise.design.terms.term import Term
from bayesnoise.results.fitted import Fitted

from .leave_one_out import LeaveOneOut, effective_rows, quantile_bins

LEVEL = 0.9
FALSE_ALARM = 0.003  # the chance of one from each check of a healthy fit
_OFF_OVERALL, _OFF_IN_A_REGION = 0.025, 0.05  # in coverage
_EXPLAINED = 0.02  # the least share of the residuals' variance that a pattern must explain
_ROWS_A_BIN, _MOST_BINS = 6, 512
_MOST_NAMED = 3


class Pattern(NamedTuple):
    side: str
    column: str
    share: float  # of the variance of the residuals, or of their size


def numeric_inputs(layout: Layout) -> list[str]:
    return [column.name for column in layout.inputs if column.kind in ("number", "date")]


def coverage(share: float, rows: int, regions: pd.DataFrame, first: str) -> Finding:
    """Return the finding on the intervals' coverage, overall and by region.

    `first` says what to mend before the noise's terms, if anything.
    """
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
        f"{sentence}{' They hold' if faulty else ', but'} {places}. {first or remedy}",
    )


def _is_off(share: np.ndarray, rows: np.ndarray, least: float) -> np.ndarray:
    inside = np.round(share * rows)
    chance = 2 * np.minimum(stats.binom.cdf(inside, rows, LEVEL), stats.binom.sf(inside - 1, rows, LEVEL))
    return (chance * len(rows) < FALSE_ALARM) & (np.abs(share - LEVEL) > least)


def find_patterns(fit: Fitted, loo: LeaveOneOut) -> list[Pattern]:
    """Return the patterns left along each numeric input, in the residuals or in their size.

    Such a pattern shows a basis that is too small.
    """
    layout, z = fit.layout, np.clip(loo.residual, -3, 3)
    weights, names, found = layout.weights[loo.positions], numeric_inputs(layout), []
    for name in names:
        values = layout.table.values[name][loo.positions]
        # A mean that misses also makes the residuals' size vary, so the noise is judged only after it.
        for side, signal in (("mean", z), ("noise", np.sqrt(np.abs(z)))):
            if share := pattern_share(signal, weights, values, FALSE_ALARM / (2 * len(names))):
                found.append(Pattern(side, name, share))
                break
    return sorted(found, key=lambda each: (each.side, -each.share))


def pattern_findings(layout: Layout, patterns: list[Pattern], first: str) -> list[Finding]:
    return [
        Finding(
            "pattern",
            "problem",
            f"The {side} misses a pattern along {column!r}, which explains {share:.0%} of the variance of "
            f"the residuals{'' if side == 'mean' else '’ size'}. "
            + (first if first and side == "noise" else _grow(layout, side, column)),
        )
        for side, column, share in patterns[:_MOST_NAMED]
    ]


def pattern_share(signal: np.ndarray, weights: np.ndarray, values: np.ndarray, chance: float) -> float:
    """The largest share of the variance that means in bins of `values` explain, if beyond chance; or else 0.

    Each bin's sum is set against its own sum of squares, so that unequal variances don't pass for a pattern.
    """
    signal = signal - np.average(signal, weights=weights)
    best, total = 0.0, max(float(weights @ signal**2), 1e-12)
    counts = 2 ** np.arange(1, np.log2(np.clip(effective_rows(weights) / _ROWS_A_BIN, 1, _MOST_BINS)) + 0.01)
    for count in counts:
        bins = quantile_bins(values, weights, int(count))
        sums = np.bincount(bins, weights * signal)
        squares = np.bincount(bins, (weights * signal) ** 2)
        if stats.chi2.sf(np.sum(sums**2 / np.maximum(squares, 1e-300)), len(sums)) < chance / len(counts):
            best = max(best, float(np.sum((sums**2 - squares) / np.bincount(bins, weights))) / total)
    return best if best > _EXPLAINED else 0.0


def _grow(layout: Layout, name: str, column: str) -> str:
    own = [term for term in layout.side(name).terms if [each.column for each in term.spec.inputs] == [column]]
    curves = [term for term in own if term.spec.kind in ("s", "rbf") and not term.spec.by]
    logs = [each.text for each in layout.spec.inputs if each.column == column and each.wrapper == "log"]
    add = f"Give the {name} the term s({logs[0] if logs else quote(column)})."
    if not curves:
        return add
    widest = max(curves, key=lambda term: term.spec.period or np.inf)
    cycles = np.ptp(layout.table.of(widest.spec.inputs[0])) / (widest.spec.period or np.inf)
    if cycles <= 1:
        return f"Its basis is too small: raise k of {_size(widest)}, or more."
    if cycles > len(layout) / (2 * _ROWS_A_BIN):  # the bins are too wide to see within a cycle
        return add
    return f"{add} If the pattern repeats with each cycle, raise k of {_size(widest)} instead."


def _size(term: Term) -> str:
    k = term.bases[-1].width
    return f"{term.spec.label} from {k} to {min(3 * k, MAX_K)}"
