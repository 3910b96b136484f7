"""The input behind a reading: the posterior of one input given a new target, under a flat prior.

The prior spans the training range, and is flat in the log of an input that the formula takes the log of. The
posterior is then the predictive density of the reading, taken as a function of the input.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import integrate

from bayesnoise._util.threads import slices
from bayesnoise.design.data.columns import Source, listing, numbers
from bayesnoise.design.data.table import Table
from bayesnoise.design.formula.syntax import Input
from bayesnoise.design.layout.layout import Layout
from bayesnoise.inference.posterior.sampled import SampledPosterior
from bayesnoise.inference.rows.readings import Readings

from .fitted import Fitted
from .prediction import tails_of
from .rows import Rows

_EVEN_POINTS, _MOST_POINTS = 300, 20_000
_POINTS_A_SCALE = 6  # further points, wherever the prediction moves by one scale of the noise
_MOST_DRAWS = 400  # of a sampler; more would change no digit that matters
_CELLS_A_CHUNK = 2_000_000
_AT_AN_END = 0.15  # of the peak's density: a Gaussian that is cut off there loses 2.5% of its mass
_VALLEY = 0.5  # of the lower of two peaks, for them to count as two
_BEYOND_THE_CURVE = 3.0  # in normal scores, for a reading that no input explains
_VAGUE = 0.1  # of the range: such a reading gets an answer only this close to where the curve comes nearest


@dataclass(frozen=True, eq=False)
class Sweep:
    """A fit's predictions as one input runs over its training range, while the others are held."""

    fit: Fitted
    x: Input
    at: Mapping[str, Any]

    @classmethod
    def of(cls, fit: Fitted, x: str | None, at: Mapping[str, Any] | None) -> "Sweep":
        fit, posterior = fit.unconditional, fit.posterior
        if isinstance(posterior, SampledPosterior):
            fit = replace(fit, posterior=posterior.every(-(-posterior.components // _MOST_DRAWS)))
        if not isinstance(at, Mapping | None):
            raise TypeError(f"at is {at!r}; give a mapping from inputs to values, such as {{'plate': 'A'}}.")
        sought, at = sought_input(fit.layout, x, at or {}), dict(at or {})
        others = [name for name in fit.layout.readable if name != sought.column]
        if unknown := [name for name in at if name not in others]:
            raise ValueError(f"at names {unknown[0]!r}, but the model's other inputs are: {listing(others)}.")
        needed = [each.name for each in fit.layout.inputs if not each.is_optional]
        if lacking := [name for name in needed if name in others and name not in at]:
            raise ValueError(f"The reading also depends on {listing(lacking)}; give its value in at=.")
        return cls(fit, sought, at)

    @property
    def is_logged(self) -> bool:
        return self.x.wrapper == "log"

    def stored(self, places: np.ndarray) -> np.ndarray:
        """Return the input's values at these places on the scale of the formula."""
        if not self.is_logged:
            return places
        lo = self.x.lo or 0.0
        straight = np.minimum(places - np.log(lo), 0) if lo else 0.0
        return np.maximum(np.exp(places), lo) + lo * straight

    def table(self, places: np.ndarray) -> Table:
        layout = self.fit.layout
        return layout.read(
            {self.x.column: layout.columns[self.x.column].decode(self.stored(places)), **self.at}
        )

    def even_places(self) -> np.ndarray:
        values = self.fit.layout.table.of(self.x)
        return np.linspace(values.min(), values.max(), _EVEN_POINTS)

    def places(self) -> np.ndarray:
        """Return a grid that is fine enough for any reading's posterior."""
        even = self.even_places()
        centre, scale = self.fit.map_rows(self.table(even), _centre_and_scale, 2)
        steps = 1 + _POINTS_A_SCALE * np.abs(np.diff(centre)) / np.minimum(scale[1:], scale[:-1])
        along = np.append(0, np.cumsum(steps))
        return np.interp(np.linspace(0, along[-1], min(int(along[-1]), _MOST_POINTS)), along, even)

    def nearest_places(self, readings: np.ndarray) -> np.ndarray:
        """Return, for each reading, the place where the predicted median comes nearest to it."""
        even = self.even_places()
        return even[np.abs(readings[:, None] - self.fit.predict(self.table(even)).median).argmin(axis=1)]

    def solve(self, readings: np.ndarray, level: float) -> np.ndarray:
        """Return (4, readings): the median and the two ends on the formula's scale, and 1 where ambiguous."""
        probabilities = np.append(0.5, tails_of(level))
        found = np.full((4, len(readings)), np.nan)
        if self.table(self.even_places()[:1]).missing():
            return found
        places, known = self.places(), np.flatnonzero(np.isfinite(readings))
        for part in slices(len(known), _CELLS_A_CHUNK // len(places)):
            some = readings[known[part]]
            logs = self.fit.map_rows(self.table(places), partial(_log_densities, readings=some), len(some))
            found[:, known[part]] = np.transpose([_summary(places, each, probabilities) for each in logs])
            peaks = self.fit.predict(self.table(places[logs.argmax(axis=1)]))
            beyond = known[part][np.abs(peaks.z_score(some)) > _BEYOND_THE_CURVE]
            if not len(beyond):
                continue
            found[3, beyond] = 1
            # Heavy tails take such a reading for an outlier, which is likeliest where the noise is loudest.
            nearest = self.nearest_places(readings[beyond])
            is_vague = np.abs(found[1:3, beyond] - nearest).max(axis=0) > _VAGUE * np.ptp(places)
            found[:3, beyond[is_vague]] = np.nan
        return found


def invert(fit: Fitted, t: Any, x: str | None, at: Mapping[str, Any] | None, level: float) -> pd.DataFrame:
    """Build the table that `Fit.invert` returns."""
    sweep = Sweep.of(fit, x, at)
    readings = Source({"t": t if np.ndim(t) else [t]}).series("t")
    table, found = Table({}, readings.index), np.full((4, len(readings)), np.nan)
    held = pd.DataFrame({name: table.by_row(each, name).to_numpy() for name, each in sweep.at.items()})
    settings = (
        held.groupby(list(held), dropna=False).indices.values() if sweep.at else [np.arange(len(table))]
    )
    for rows in settings:
        own = replace(sweep, at={name: held[name].iloc[rows[0]] for name in held})
        found[:, rows] = own.solve(numbers(readings)[rows], level)
    column = sweep.fit.layout.columns[sweep.x.column]
    ends = zip(("median", "lower", "upper"), found[:3], strict=True)
    columns = {name: column.decode(sweep.stored(places)) for name, places in ends}
    return pd.DataFrame(columns | {"ambiguous": found[3] > 0}).set_axis(readings.index)


def sought_input(layout: Layout, x: str | None, at: Mapping[str, Any]) -> Input:
    """Return the input to solve for, as the mean's formula has it, or else as the noise's does."""
    found: dict[str, Input] = {}
    for each in layout.spec.inputs:
        if each.wrapper != "factor" and layout.columns[each.column].kind in ("number", "date"):
            found.setdefault(each.column, each)
    left = [name for name in found if name not in at]
    if x is None and len(left) == 1:
        return found[left[0]]
    if x not in found:
        raise ValueError(
            f"x is {x!r}; name the input to find, which is one of these numbers: {listing(found)}."
        )
    return found[x]


def _centre_and_scale(rows: Rows) -> list[np.ndarray]:
    mixture = rows.mixture
    return [mixture.average(mixture.means), np.exp(mixture.average(np.log(mixture.components.scale)))]


def _log_densities(rows: Rows, readings: np.ndarray) -> list[np.ndarray]:
    mixture, count = replace(rows.mixture, drawn=False), len(rows.positions)
    return [mixture.log_density(Readings.exact(np.full(count, t))).value for t in readings]


def _summary(places: np.ndarray, log_density: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    if not np.isfinite(log_density.max()):  # the model can't give this reading at all
        return np.array([np.nan, np.nan, np.nan, 1.0])
    density = np.exp(log_density - log_density.max())
    below = integrate.cumulative_trapezoid(density, places, initial=0)
    below /= below[-1]
    # A valley lies well under the highest density on each side of it, and leaves each a tail's share of mass.
    lower_peak = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    is_valley = (density < _VALLEY * lower_peak) & (np.minimum(below, 1 - below) > probabilities[1] / 2)
    is_ambiguous = is_valley.any() or max(density[0], density[-1]) > _AT_AN_END
    return np.append(np.interp(probabilities, below, places), is_ambiguous)
