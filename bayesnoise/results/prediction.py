"""A fit's predictions for some rows, in the units of the target."""

import copy
import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesnoise._util import checks
from bayesnoise._util.seeds import Seed, generator
from bayesnoise._util.warnings import warn
from bayesnoise.design.data.censoring import read_sides
from bayesnoise.design.data.intervals import between, value_and_reach
from bayesnoise.design.data.table import Table
from bayesnoise.design.layout.layout import Layout
from bayesnoise.inference.posterior.base import Posterior, scattered
from bayesnoise.inference.posterior.crps import crps
from bayesnoise.inference.posterior.mixture import Mixture
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.readings import Readings
from bayesnoise.inference.rows.series import joined

from .new_levels import new_level_draws
from .remainders import draw_remainders, with_whole_remainders
from .rows import Rows, map_rows, outside_training


class Interval(NamedTuple):
    """The two ends of an equal-tailed interval, each with one entry a row."""

    lower: np.ndarray
    upper: np.ndarray


class Curves(NamedTuple):
    """Whole curves, each from one posterior draw. Both arrays are (draws, rows)."""

    mean: np.ndarray
    noise_variance: np.ndarray


class Prediction:
    """The posterior predictive distribution of each row. `Fit.predict` makes one.

    Arrays have one entry a row, in the units of the target, and are NaN where an input is missing. Densities
    and quantiles come from the mixture over the posterior. An interval that a method can't give is NaN.
    Under `AR1` all but `noise_quantile` and `noise_interval` are given the series' earlier training rows.
    """

    def __init__(self, layout: Layout, posterior: Posterior, table: Table) -> None:
        self._layout, self._posterior = layout.on(table), posterior
        self._extrapolated = outside_training(self._layout, posterior)

    @property
    def extrapolated(self) -> np.ndarray:
        """True where a row lies beyond the training rows, or in a wide gap between them."""
        return self._extrapolated.copy()

    @property
    def mean(self) -> np.ndarray:
        """The mean of a new target."""
        return self._moments[0].copy()

    @property
    def median(self) -> np.ndarray:
        """The median of a new target."""
        return self.quantile(0.5)

    @property
    def noise_variance(self) -> np.ndarray:
        """The posterior mean of the noise's variance: E[Var(t | parameters)]."""
        return self._moments[1].copy()

    @property
    def model_variance(self) -> np.ndarray:
        """The posterior variance of the mean: Var[E(t | parameters)]."""
        return self._moments[2].copy()

    @property
    def variance(self) -> np.ndarray:
        """The variance of a new target: `noise_variance + model_variance`."""
        return self.noise_variance + self.model_variance

    def quantile(self, q: ArrayLike) -> np.ndarray:
        """Quantiles of a new target: (rows,) for one probability, and (len(q), rows) for several."""
        return self._quantiles(q, lambda rows, p: rows.mixture.quantile(p))

    def noise_quantile(self, q: ArrayLike) -> np.ndarray:
        """Quantiles of the noise's variance. `ml` and `type2` give their estimate at 0.5, otherwise NaN."""
        return self._quantiles(
            q,
            lambda rows, p: rows.posterior.moment_quantile(
                rows.predictors._replace(past=None), "noise_variance", p
            ),
        )

    def interval(self, level: float = 0.9) -> Interval:
        """The interval that holds a new target with probability `level`."""
        return Interval(*self.quantile(tails_of(level)))

    def mean_interval(self, level: float = 0.9) -> Interval:
        """The interval that holds the mean, E(t | parameters), with probability `level`."""
        return Interval(
            *self._of_the_mean._quantiles(
                tails_of(level), lambda rows, p: rows.posterior.moment_quantile(rows.predictors, "mean", p)
            )
        )

    def noise_interval(self, level: float = 0.9) -> Interval:
        """The interval that holds the noise's variance with probability `level`."""
        return Interval(*self.noise_quantile(tails_of(level)))

    def log_density(
        self, t: ArrayLike, *, censored: ArrayLike | None = None, upper: ArrayLike | None = None
    ) -> np.ndarray:
        """The log predictive density of `t`, which is one value a row or one for all.

        Where `censored` is "left" or "right", or −1 or 1, a row gets the log probability below or above `t`.
        With `upper` it gets that between `t` and `upper`, and at one of the model's bounds that of the bound.
        """
        readings, bounds = self._readings(t, censored, upper), self._layout.law.bounds
        if count := int(np.sum((readings.values < bounds.lower) | (readings.values > bounds.upper))):
            warn(
                [
                    f"{count:,} of {len(self):,} targets lie beyond the model's bounds, and are scored as at "
                    "them."
                ]
            )
        found, rough = self._map(lambda rows: rows.mixture.log_density(readings.take(rows.positions)), 2)
        if count := int(np.nansum(rough)):
            warn(
                [
                    f"{count:,} of {len(self):,} targets lie so far out that almost no draw reaches them, so "
                    "their log densities are rough. Check them, or model them with family='student_t'."
                ]
            )
        return found

    def crps(self, t: ArrayLike, *, censored: ArrayLike | None = None) -> np.ndarray:
        """The continuous ranked probability score of `t`, in the units of the target. Lower is better.

        It is ∫ (cdf(x) − [x ≥ t])² dx. Where `censored` marks `t` as a bound, as in `log_density`, the
        integral runs only over the side of `t` where the truth is known not to be.
        """
        readings = self._readings(t, censored)
        values, sides = readings.values, readings.sides
        return self._map(lambda rows: crps(rows.mixture, values[rows.positions], sides[rows.positions]))

    def cdf(self, t: ArrayLike) -> np.ndarray:
        """The probability that a new target is at most `t`."""
        values = self._layout.table.numbers(t, "t")
        return self._map(lambda rows: rows.mixture.cdf(values[rows.positions]))

    def z_score(self, t: ArrayLike) -> np.ndarray:
        """The standard normal quantile of `cdf(t)`, as on a growth chart. It is accurate in far tails.

        At a bound it is the score at which the heap there begins.
        """
        values = self._layout.table.numbers(t, "t")
        return self._map(lambda rows: rows.mixture.z_score(values[rows.positions]))

    def sample(self, n: int, *, seed: Seed = 0) -> np.ndarray:
        """Draw (n, rows) new targets. The rows of one draw share a curve, and each has its own noise.

        The curves depend on the seed alone. The noise also depends on the rows, so that two predictions of
        different rows don't share it. Rows of one new group share its effect.
        Under `AR1`, the rows of one series make a joint path.
        """
        rng = generator(seed)
        law, mixture_of = self._drawn(n, rng)
        law = law.arranged(lambda values: values[:, None])

        def work(rows: Rows) -> list[np.ndarray]:
            mixture = mixture_of(rows)
            skews = [mixture.law.values["skew"].T] if self._layout.noise.skew else []
            return [mixture.means.T, np.sqrt(mixture.noise.T), *skews]

        y, scale, *skews = self._map(work, 2 + bool(self._layout.noise.skew), n)
        law = law.with_values(dict(zip(["skew"], skews, strict=False)))
        inputs = (self._layout.table.values[column.name] for column in self._layout.inputs)
        own = np.random.default_rng(
            [int(rng.integers(2**63)), *(zlib.crc32(each.tobytes()) for each in inputs)]
        )
        noise = law.shape.draw(own, y.shape)
        if history := self._layout.history:
            noise = joined(noise, law, history.links(self._layout.table))
        return law.target(y + scale * noise)

    def draws(self, n: int, *, seed: Seed = 0) -> Curves:
        """Draw n whole curves of the mean and of the noise's variance."""
        mixture_of = self._of_the_mean._drawn(n, generator(seed))[1]
        return Curves(*self._map(lambda rows: [each.T for each in mixture_of(rows).by_component[:2]], 2, n))

    def to_frame(self, level: float = 0.9) -> pd.DataFrame:
        """The mean, the three variances, `interval(level)` as `lower` and `upper`, and `extrapolated`."""
        tails = tails_of(level)
        mean, noise, model, lower, upper = self._map(  # in one pass, which lays the rows out once
            lambda rows: [*rows.mixture.moments, *map(rows.mixture.quantile, tails)], 5, lean=True
        )
        columns = {"mean": mean, "noise_variance": noise, "model_variance": model, "variance": noise + model}
        columns |= {"lower": lower, "upper": upper, "extrapolated": self.extrapolated}
        return pd.DataFrame(columns, index=self._layout.index)

    def __len__(self) -> int:
        return len(self._layout)

    def __repr__(self) -> str:
        target = self._layout.spec.target
        return f"<Prediction of {target!r}: {len(self):,} rows, {self.extrapolated.sum():,} extrapolated>"

    @cached_property
    def _of_the_mean(self) -> "Prediction":
        """The same prediction, with all that a gp()'s points leave out as doubt about the mean."""
        found = copy.copy(self)
        found._layout = with_whole_remainders(self._layout)
        return found

    @cached_property
    def _moments(self) -> np.ndarray:
        return self._map(lambda rows: rows.mixture.moments, 3)

    def _drawn(self, n: int, rng: np.random.Generator) -> tuple[Law, Callable[[Rows], Mixture]]:
        """Take n posterior draws, and return their law and a function that gives their curves on any rows."""
        twin = copy.deepcopy(rng)
        draws = self._posterior.draw(checks.whole_number("n", n, 1), rng)
        scales, seed = self._posterior.scales(n, twin), int(twin.integers(2**63))
        remainders = draw_remainders(self._layout, self._posterior, n, seed)

        def mixture_of(rows: Rows) -> Mixture:
            table, added = rows.layout.table, new_level_draws(rows.layout, scales, n, seed)
            predictors, history = rows.layout.predictors(table), rows.layout.history
            for side, (name, variance) in enumerate(zip(("y", "eta"), rows.filled[1:], strict=True)):
                added[side] = scattered(added[side], variance, name)
            to_past: list[Any] = [0.0, 0.0]
            for each in remainders:
                added[each.side] += each.at(table)
                if history and predictors.past:
                    to_past[each.side] += each.at(history.table.take(predictors.past.position))
            return predictors.mixture_of(draws, added, to_past)

        return draws.law, mixture_of

    def _map(self, work: Callable[[Rows], Any], *shape: int, lean: bool = False) -> np.ndarray:
        return map_rows(self._layout, self._posterior, work, *shape, lean=lean)

    def _readings(self, t: ArrayLike, censored: ArrayLike | None, upper: ArrayLike | None = None) -> Readings:
        table = self._layout.table
        values = table.numbers(t, "t")
        if upper is not None:
            if censored is not None:
                raise ValueError("Give censored= or upper=, and not both.")
            ends = values, table.numbers(upper, "upper")
            named = (
                pd.Series(each, table.index, name=name)
                for each, name in zip(ends, ("t", "upper"), strict=True)
            )
            return between(*value_and_reach(*named))
        if censored is None:
            return Readings.exact(values)
        sides = read_sides(table.by_row(censored, "censored"))
        return Readings.marked(np.where(np.isnan(sides), np.nan, values), np.nan_to_num(sides))

    def _quantiles(self, q: ArrayLike, work: Callable[[Rows, float], np.ndarray]) -> np.ndarray:
        levels = [checks.probability("q", each) for each in np.ravel(q)]
        found = self._map(lambda rows: [work(rows, p) for p in levels], len(levels), lean=True)
        return found.reshape(*np.shape(q), len(self))


def tails_of(level: float) -> np.ndarray:
    """Return the probabilities at the two ends of an equal-tailed interval."""
    outside = (1 - checks.probability("level", level)) / 2
    return np.array([outside, 1 - outside])
