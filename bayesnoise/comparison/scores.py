"""Scores of held-out rows, the table of them, and what it says in words."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesnoise._util.findings import Finding
from bayesnoise.design.table import Table
from bayesnoise.inference.components import Components
from bayesnoise.inference.law import Law
from bayesnoise.inference.shapes import NormalShape
from bayesnoise.inference.target_map import Affine
from bayesnoise.results.fitted import Fitted
from bayesnoise.results.rows import Rows

NEGLIGIBLE = 0.01  # nats a row: a density that is 1% higher
_TAIL = 0.05  # beyond each end of a 90% interval
_PLAIN = Law(NormalShape(), Affine(0.0, 1.0))


class Scores(NamedTuple):
    """One entry for each held-out row. Densities are in the units of the target."""

    log_density: np.ndarray
    covered: np.ndarray  # 1 where the 90% interval holds the target; for a censored row, the chance of that
    plug_in: np.ndarray  # the log density of one Gaussian at the mean and the median noise variance

    @classmethod
    def unknown(cls, n: int) -> "Scores":
        return cls(*np.full((3, n), np.nan))


def score(fit: Fitted, table: Table) -> Scores:
    def work(rows: Rows) -> list[np.ndarray]:
        target, censored, mixture = rows.layout.target, rows.layout.censored, rows.mixture
        noise = rows.posterior.moment_quantile(rows.predictors, "noise_variance", 0.5)
        one = Components(mixture.moments.mean[:, None], np.sqrt(noise)[:, None], _PLAIN)
        plug_in = one.log_likelihood(target, censored)[:, 0]
        return [mixture.log_density(target, censored).value, covers(mixture.cdf(target), censored), plug_in]

    scores = Scores(*fit.map_rows(table, work, 3))
    if np.isnan(scores.log_density).any():
        raise ValueError("Some held-out rows got no predictive density.")
    return scores


def covers(cdf: np.ndarray, censored: np.ndarray | None = None) -> np.ndarray:
    """Whether the 90% interval holds a target, given the predictive probability below it."""
    inside = (np.abs(cdf - 0.5) <= 0.5 - _TAIL).astype(float)
    if censored is None:
        return inside
    beyond = np.maximum(np.where(censored < 0, cdf, 1 - cdf), 1e-300)
    return np.where(censored == 0, inside, (np.clip(beyond, _TAIL, 1 - _TAIL) - _TAIL) / beyond)


def score_table(scores: Mapping[str, Scores], weights: np.ndarray | None, label: str) -> pd.DataFrame:
    """One row a name. A name that lacks the score of any row gets NaN, never the mean of fewer rows."""
    w = np.ones(len(next(iter(scores.values())).log_density)) if weights is None else weights
    means = pd.Series({name: np.average(each.log_density, weights=w) for name, each in scores.items()})
    best = scores[means.fillna(-np.inf).idxmax()].log_density

    def line(each: Scores) -> dict[str, float]:
        values = each.log_density
        return {
            "log_density": np.average(values, weights=w),
            "median": _median(values, w),
            "worst": values.min(),
            "diff": np.average(values - best, weights=w),
            "diff_se": standard_error(values - best, w),
            "coverage90": np.average(each.covered, weights=w),
        }

    with np.errstate(invalid="ignore", over="ignore"):
        return pd.DataFrame([line(each) for each in scores.values()], pd.Index(list(scores), name=label))


def standard_error(values: np.ndarray, weights: np.ndarray) -> float:
    """Of a mean under frequency weights."""
    if weights.sum() <= 1:
        return np.nan
    deviations = values - np.average(values, weights=weights)
    return float(np.sqrt(np.average(deviations**2, weights=weights) / (weights.sum() - 1)))


def verdict(table: pd.DataFrame, doubts: Mapping[str, str]) -> list[Finding]:
    """Who leads, and whether the gaps matter. `doubts` says, by name, why a score is not to be relied on."""
    ranked = table.dropna(subset="log_density").sort_values("log_density", ascending=False, kind="stable")
    sentences = []
    if len(ranked):
        best, value = ranked.index[0], ranked["log_density"].iloc[0]
        claim = "predicts held-out rows best, with" if len(ranked) > 1 else "has"
        sentences.append(f"{best!r} {claim} a log density of {value:.4g} a row.")
        sentences += [_gap(name, line, ranked.iloc[0]) for name, line in ranked.iloc[1:].iterrows()]
    failures = [f"{name!r} failed, and has no score." for name in table.index if name not in ranked.index]
    return [
        *(Finding("ranking", "note", each) for each in sentences),
        *(Finding("failure", "problem", each) for each in failures),
        *(
            Finding("unreliable", "problem", unreliable(name, why))
            for name, why in doubts.items()
            if name in ranked.index
        ),
    ]


def unreliable(name: str, why: str) -> str:
    return f"The score of {name!r} is unreliable: {why}."


def _gap(name: object, line: pd.Series, best: pd.Series) -> str:
    gap, error = abs(line["diff"]), line["diff_se"]
    if gap > 2 * error and gap >= NEGLIGIBLE:
        reading = "a clear gap"
    elif gap < NEGLIGIBLE and error < NEGLIGIBLE:
        reading = "too small a gap to matter"
    elif gap > 0.1 and line["worst"] < best["worst"] - 10:
        reading = "because it predicts a few rows very badly"
    else:
        reading = "which chance could explain"
    return f"{name!r} trails by {gap:.2g} ± {error:.2g}, {reading}."


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    if np.isnan(values).any():
        return np.nan
    lower, upper = (s * np.quantile(s * values, 0.5, weights=weights, method="inverted_cdf") for s in (1, -1))
    return float(lower + upper) / 2


def as_text(table: pd.DataFrame, *paragraphs: str) -> str:
    return "\n\n".join([table.to_string(float_format="{:.4g}".format), *filter(None, paragraphs)])
