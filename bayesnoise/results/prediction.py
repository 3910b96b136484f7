"""A fit's predictions for some rows, in the units of the target."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesnoise._util import checks
from bayesnoise._util.progress import progress_bar
from bayesnoise._util.seeds import Seed, generator
from bayesnoise._util.threads import in_threads, one_blas_thread, slices
from bayesnoise.design.layout import Layout
from bayesnoise.design.table import Table
from bayesnoise.inference.mixture import Mixture, tail_factor
from bayesnoise.inference.posterior import NoiseModel, Posterior

_CELLS_A_CHUNK = 250_000


class Interval(NamedTuple):
    """The two ends of an equal-tailed interval, each with one entry a row."""

    lower: np.ndarray
    upper: np.ndarray


class Curves(NamedTuple):
    """Whole curves, each from one posterior draw. Both arrays are (draws, rows)."""

    mean: np.ndarray
    noise_variance: np.ndarray


class Rows:
    """A chunk of rows with no missing input, in the engines' units."""

    def __init__(self, layout: Layout, posterior: Posterior, table: Table, positions: np.ndarray) -> None:
        self.posterior, self.positions = posterior, positions
        self.phi, self.psi = layout.mean.matrix(table), layout.noise.matrix(table)
        self.noise = NoiseModel(layout.floor, layout.stated_variance(table))

    @cached_property
    def mixture(self) -> Mixture:
        return self.posterior.mixture(self.phi, self.psi, self.noise)


class Prediction:
    """The posterior predictive distribution of each row. `Fit.predict` makes one.

    Arrays have one entry a row, in the units of the target, and are NaN where an input is missing. Densities
    and quantiles come from the mixture over the posterior. An interval that a method can't give is NaN.

    Attributes:
        extrapolated: True where a row lies beyond the training rows, or in a wide gap between them.
    """

    def __init__(self, layout: Layout, posterior: Posterior, table: Table) -> None:
        self._layout, self._posterior, self._table = layout, posterior, table
        lacking = [mask for name, mask in table.missing().items() if name != layout.spec.target]
        self._complete = ~np.logical_or.reduce([np.zeros(len(table), bool), *lacking])
        self.extrapolated = np.zeros(len(table), bool)
        for rows in slices(len(table), 50_000):
            positions = self._positions(rows)
            self.extrapolated[positions] = layout.outside(table.take(positions))

    @property
    def mean(self) -> np.ndarray:
        """The posterior mean of y(x)."""
        return self._moments[0]

    @property
    def noise_variance(self) -> np.ndarray:
        """E[1/β], the posterior mean of the noise's variance."""
        return self._moments[1]

    @property
    def model_variance(self) -> np.ndarray:
        """The posterior variance of y(x)."""
        return self._moments[2]

    @property
    def variance(self) -> np.ndarray:
        """The variance of a new target: `noise_variance + model_variance`."""
        return self.noise_variance + self.model_variance

    def quantile(self, q: ArrayLike) -> np.ndarray:
        """Quantiles of a new target: (rows,) for one probability, and (len(q), rows) for several."""
        return self._in_units(self._quantiles(q, lambda rows, p: rows.mixture.quantile(p)))

    def noise_quantile(self, q: ArrayLike) -> np.ndarray:
        """Quantiles of the noise's variance. `ml` and `type2` give their estimate at 0.5, otherwise NaN."""
        found = self._quantiles(q, lambda rows, p: rows.posterior.noise_quantile(rows.psi, rows.noise, p))
        return found * self._layout.scale**2

    def interval(self, level: float = 0.9) -> Interval:
        """The interval that holds a new target with probability `level`."""
        return Interval(*self.quantile(_tails(level)))

    def mean_interval(self, level: float = 0.9) -> Interval:
        """The interval that holds y(x) with probability `level`."""
        found = self._quantiles(_tails(level), lambda rows, p: rows.posterior.mean_quantile(rows.phi, p))
        return Interval(*self._in_units(found))

    def noise_interval(self, level: float = 0.9) -> Interval:
        """The interval that holds the noise's variance with probability `level`."""
        return Interval(*self.noise_quantile(_tails(level)))

    def log_density(self, t: ArrayLike) -> np.ndarray:
        """The log predictive density of `t`, which is one value a row or one for all."""
        values = self._standardised(t)
        return self._map(lambda rows: rows.mixture.log_density(values[rows.positions])) - np.log(
            self._layout.scale
        )

    def cdf(self, t: ArrayLike) -> np.ndarray:
        """The probability that a new target is at most `t`."""
        values = self._standardised(t)
        return self._map(lambda rows: rows.mixture.cdf(values[rows.positions]))

    def sample(self, n: int, *, seed: Seed = 0) -> np.ndarray:
        """Draw (n, rows) new targets. The rows of one draw share a curve, and each has its own noise."""
        rng = generator(seed)
        mean, scale, nu = self._draw(n, rng)
        noise = rng.standard_normal(mean.shape) if nu is None else rng.standard_t(nu[:, None], mean.shape)
        return mean + np.sqrt(scale) * noise

    def draws(self, n: int, *, seed: Seed = 0) -> Curves:
        """Draw n whole curves of the mean and of the noise's variance."""
        mean, scale, nu = self._draw(n, generator(seed))
        return Curves(mean, (scale.T * tail_factor(nu)).T)

    def to_frame(self, level: float = 0.9) -> pd.DataFrame:
        """The mean, the three variances, `interval(level)` as `lower` and `upper`, and `extrapolated`."""
        columns = {
            name: getattr(self, name) for name in ("mean", "noise_variance", "model_variance", "variance")
        }
        columns |= self.interval(level)._asdict() | {"extrapolated": self.extrapolated}
        return pd.DataFrame(columns, index=self._table.index)

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        target = self._layout.spec.target
        return f"<Prediction of {target!r}: {len(self):,} rows, {self.extrapolated.sum():,} extrapolated>"

    @cached_property
    def _moments(self) -> np.ndarray:
        found = self._map(
            lambda rows: [rows.mixture.mean, rows.mixture.noise_variance, rows.mixture.model_variance], 3
        )
        found[0] = self._in_units(found[0])
        found[1:] *= self._layout.scale**2
        return found

    def _map(self, work: Callable[[Rows], Any], *shape: int) -> np.ndarray:
        """Gather `work`'s (*shape, rows) results over all chunks. Memory is bounded, whatever the draws."""
        layout, out = self._layout, np.full((*shape, len(self)), np.nan)
        cells = self._posterior.components + layout.width + int(np.prod(shape))

        def fill(rows: slice) -> int:
            if len(positions := self._positions(rows)):
                out[..., positions] = work(
                    Rows(layout, self._posterior, self._table.take(positions), positions)
                )
            return rows.stop - rows.start

        with one_blas_thread(), progress_bar("predicting", len(self), None) as report:
            for count in in_threads(fill, slices(len(self), _CELLS_A_CHUNK // cells)):
                report(count)
        return out

    def _positions(self, rows: slice) -> np.ndarray:
        return rows.start + np.flatnonzero(self._complete[rows])

    def _quantiles(self, q: ArrayLike, work: Callable[[Rows, float], np.ndarray]) -> np.ndarray:
        levels = [checks.probability("q", each) for each in np.ravel(q)]
        return self._map(lambda rows: [work(rows, p) for p in levels], len(levels)).reshape(
            *np.shape(q), len(self)
        )

    def _draw(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        w, u, nu = self._posterior.draw(checks.whole_number("n", n, 1), rng)
        mean, scale = self._map(lambda rows: [w @ rows.phi.T, rows.noise(rows.psi @ u.T).T], 2, n)
        return self._in_units(mean), scale * self._layout.scale**2, nu

    def _in_units(self, t: np.ndarray) -> np.ndarray:
        return self._layout.offset + self._layout.scale * t

    def _standardised(self, t: ArrayLike) -> np.ndarray:
        values = np.asarray(t, dtype=float)
        if values.shape not in ((), (len(self),)):
            raise ValueError(
                f"t has shape {values.shape} but there are {len(self):,} rows; give one value a row."
            )
        return np.broadcast_to((values - self._layout.offset) / self._layout.scale, len(self))


def _tails(level: float) -> list[float]:
    outside = (1 - checks.probability("level", level)) / 2
    return [outside, 1 - outside]
