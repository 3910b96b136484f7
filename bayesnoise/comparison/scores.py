"""Scores of held-out rows, and the table of them."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesnoise.design.data.table import Table
from bayesnoise.design.layout.layout import Layout
from bayesnoise.inference.posterior.components import Components
from bayesnoise.inference.posterior.mixture import Mixture
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.readings import Bounds
from bayesnoise.inference.rows.shapes import NormalShape
from bayesnoise.inference.rows.target_map import Affine
from bayesnoise.results.fitted import Fitted
from bayesnoise.results.rows import Rows

from .names import Name, index_of
from .window import Window

_TAIL = 0.05  # beyond each end of a 90% interval
_SURE = special.ndtr(2)  # chance explains a gap up to this quantile
_PLAIN = Law(NormalShape(), Affine(0.0, 1.0))


class Scores(NamedTuple):
    """The scores of each held-out row, in the units of the target. A censored row has a log probability."""

    log_density: np.ndarray
    covered: np.ndarray  # 1 where the 90% interval holds the target; for a censored row, the chance of that
    plug_in: np.ndarray  # the log density of one Gaussian at the mean and the median noise variance
    crps: np.ndarray
    rough: np.ndarray  # 1 where too few draws reach the target to give its density

    @classmethod
    def unknown(cls, n: int) -> "Scores":
        return cls(*np.full((len(cls._fields), n), np.nan))

    @classmethod
    def under(cls, mixture: Mixture, rows: Rows, window: Window, bounds: Bounds) -> "Scores":
        """Return every score but `plug_in` under this mixture, for a target that is clipped at `bounds`."""
        mixture, readings = mixture.within(bounds), rows.layout.recorded
        value, rough = mixture.log_density(readings)
        covered = covers(*mixture.places(readings))
        return cls(value, covered, np.full(len(value), np.nan), window.crps(mixture, readings.values), rough)

    @property
    def rough_rows(self) -> int:
        return int(np.sum(self.rough > 0))


def shared_bounds(layouts: Iterable[Layout]) -> Bounds:
    """Return the tightest of the models' bounds, at which every model is scored.

    They must share bounds because a probability can't be set against a density.
    """
    return reduce(Bounds.meet, (each.law.bounds for each in layouts), Bounds())


def beyond_bounds(targets: np.ndarray, bounds: Bounds) -> list[str]:
    count = np.sum(targets != bounds.clip(targets))
    return [f"{count:,} held-out targets lie beyond a model's bounds, and are scored as at them."] * bool(
        count
    )


def score(fit: Fitted, table: Table, bounds: Bounds) -> Scores:
    window = Window.of(fit.layout, fit.layout.on(table))

    def work(rows: Rows) -> Scores:
        noise = rows.posterior.moment_quantile(rows.predictors, "noise_variance", 0.5)
        one = Components(
            rows.mixture.moments.mean[:, None], np.sqrt(np.maximum(noise, 1e-300))[:, None], _PLAIN
        )
        plug_in = one.log_likelihood(rows.layout.recorded.within(bounds))[:, 0]
        return Scores.under(rows.mixture, rows, window, bounds)._replace(plug_in=plug_in)

    scores = Scores(*fit.map_rows(table, work, len(Scores._fields)))
    if np.isnan(scores.log_density).any():
        raise ValueError("Some held-out rows got no predictive density.")
    return scores


def roughness(count: int) -> list[str]:
    """Return the end of the sentence "The score is unreliable: ..." for `count` rough rows, if any."""
    text = (
        f"almost no draw reaches {count:,} of the held-out targets, so their log densities are rough and "
        "likely too low; check them, or model them with family='student_t'"
    )
    return [text] if count else []


def covers(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return the chance that the 90% interval holds a target, from the probability below each of its ends."""
    inside = np.clip(upper, _TAIL, 1 - _TAIL) - np.clip(lower, _TAIL, 1 - _TAIL)
    return np.where(
        upper > lower, inside / np.maximum(upper - lower, 1e-300), np.abs(lower - 0.5) <= 0.5 - _TAIL
    )


class Sample(NamedTuple):
    """The weights and grouping of the scored rows, which set a score's mean and standard error."""

    weights: np.ndarray  # frequencies
    units: np.ndarray | None = None  # rows with the same number stand or fall together

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    def median(self, values: np.ndarray) -> float:
        if np.isnan(values).any():
            return np.nan
        lower, upper = (
            side * np.quantile(side * values, 0.5, weights=self.weights, method="inverted_cdf")
            for side in (1, -1)
        )
        return float(lower + upper) / 2

    def standard_error(self, values: np.ndarray) -> float:
        """Return the standard error of the mean of `values`.

        With units it is a jackknife over them, but never less than the error for independent rows.
        """
        if (total := self.weights.sum()) <= 1:
            return np.nan
        deviations = values - self.mean(values)
        variance = self.mean(deviations**2) / (total - 1)
        if self.units is not None:
            sizes = np.bincount(self.units, self.weights)
            shifts = np.bincount(self.units, self.weights * deviations) / (total - sizes)
            variance = np.maximum(variance, shifts @ shifts * (1 - 1 / np.count_nonzero(sizes)))
        return float(np.sqrt(variance))

    @property
    def reach(self) -> float:
        """How many standard errors chance can explain: 2, or by Student's t more if the units are few."""
        count = self.weights.sum()
        if self.units is not None:
            count = count**2 / np.sum(np.bincount(self.units, self.weights) ** 2)
        return float(special.stdtrit(max(count - 1, 1), _SURE))


def score_table(scores: Mapping[Name, Scores], sample: Sample, kind: str) -> pd.DataFrame:
    """Return the table of scores, with one row a name.

    A name that lacks the score of any row gets NaN, never the mean of fewer rows.
    """
    means = np.array([sample.mean(each.log_density) for each in scores.values()])
    best = list(scores.values())[np.argmax(np.where(np.isnan(means), -np.inf, means))].log_density

    def line(each: Scores) -> dict[str, float]:
        values = each.log_density
        return {
            "log_density": sample.mean(values),
            "median": sample.median(values),
            "worst": values.min(),
            "diff": sample.mean(values - best),
            "diff_se": sample.standard_error(values - best),
            "coverage90": sample.mean(each.covered),
        }

    with np.errstate(invalid="ignore", over="ignore"):
        return pd.DataFrame([line(each) for each in scores.values()], index_of(scores, kind))


def as_text(table: pd.DataFrame, *paragraphs: str) -> str:
    return "\n\n".join([table.to_string(float_format="{:.4g}".format), *filter(None, paragraphs)])
