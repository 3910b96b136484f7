"""The distribution of the targets given each row's location and scale: a row operator, then a row cost."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pytensor.tensor as pt

from bayesnoise.design.layout.layout import Layout
from bayesnoise.inference.rows.series import RHO
from bayesnoise.inference.rows.shaped import finite_ends

from . import symbolic
from .symbolic import Values


class Operator(Protocol):
    """The link between the rows' standardised residuals e and their independent innovations."""

    def innovations(self, values: Values, e: Any) -> tuple[Any, Any]:
        """Return the innovations, and the log of each one's slope in its own row's e."""

    def residuals(self, values: Values, innovations: Any) -> Any:
        """Return the e that has these innovations."""


class Independent:
    def innovations(self, values: Values, e: Any) -> tuple[Any, Any]:
        return e, 0.0

    def residuals(self, values: Values, innovations: Any) -> Any:
        return innovations


@dataclass(frozen=True, eq=False)
class Autoregressive:
    """The row operator of AR(1) noise.

    e = r e′ + √(1 − r²) × the innovation, where e′ is that of the row before, and r = ρ^gap.
    """

    before: np.ndarray
    gap: np.ndarray  # infinite at the start of a series

    def innovations(self, values: Values, e: Any) -> tuple[Any, Any]:
        r, fresh = self._shares(values)
        return (e - r * e[self.before]) / fresh, -pt.log(fresh)

    def residuals(self, values: Values, innovations: Any) -> Any:
        """Return the e that has these innovations. Each pass doubles how far back the rows are followed."""
        r, fresh = self._shares(values)
        e, before, has_past = fresh * innovations, self.before, np.isfinite(self.gap)
        while has_past.any():
            e, r = e + r * e[before], r * r[before]
            before, has_past = before[before], has_past & has_past[before]
        return e

    def _shares(self, values: Values) -> tuple[Any, Any]:
        """Return r and √(1 − r²)."""
        has_past = np.isfinite(self.gap)
        gap = np.where(has_past, self.gap, 1.0)
        log_r = gap * pt.log(pt.maximum(abs(values[RHO.name]), np.float64(1e-150)))
        is_odd = np.round(gap) % 2 == 1
        sign = pt.where((values[RHO.name] < 0) & is_odd, -1.0, 1.0)
        return has_past * sign * pt.exp(log_r), pt.where(has_past, pt.sqrt(-pt.expm1(2 * log_r)), 1.0)


def operator_of(layout: Layout) -> Operator:
    return Autoregressive(*layout.history.before(layout.table)) if layout.history else Independent()


@dataclass(frozen=True)
class TargetDistribution:
    """The distribution of the targets, as the `draw` and `logp` that a `pm.CustomDist` needs.

    The arguments of its methods are the location, the scale and then the values of `names`.
    """

    layout: Layout
    operator: Operator
    noise: symbolic.Noise  # of the innovations
    names: tuple[str, ...]

    def draw(self, location: Any, scale: Any, *others: Any) -> Any:
        *given, size = others
        values = dict(zip(self.names, given, strict=True))
        mean = self._mean(values)
        e = mean + self.operator.residuals(values, self.noise.draw(values, size) - mean)
        law = self.layout.law
        t = symbolic.inverse(law.target_map, values, location + scale * e)
        return t if law.bounds.are_open else pt.clip(t, *map(np.float64, law.bounds))

    def logp(self, t: Any, *arguments: Any) -> Any:
        each, walls = self.log_likelihood(t, *arguments)
        return self.layout.weights * (each - walls)

    def log_likelihood(self, t: Any, location: Any, scale: Any, *given: Any) -> tuple[Any, Any]:
        """Return the log likelihood of one copy of each row, and the cost of its floor, (βδ²)⁴/8."""
        values = dict(zip(self.names, given, strict=True))
        floor, readings = self.layout.floor, self.layout.readings
        z, log_slope = symbolic.forward(self.layout.law.target_map, values, t)
        mean = self._mean(values)
        e, log_gain = self.operator.innovations(values, (z - location) / scale - mean)
        e = e + mean
        each = self.noise.log_density(values, e) + log_gain - pt.log(scale) + log_slope
        least, rounding = np.float64(floor.least), np.float64(floor.rounding)
        walls = (pt.maximum(least, rounding * pt.exp(2 * log_slope)) / scale**2) ** 4 / 8
        if readings.are_exact:
            return each, walls
        return each[readings.censored].set(
            self._of_censored(values, location, scale)
        ), walls * readings.is_exact

    def _of_censored(self, values: Values, location: Any, scale: Any) -> Any:
        """Return the log probability of each censored row."""
        layout, rows = self.layout, self.layout.readings.censored
        ends, signs = finite_ends(layout.observations.take(rows), layout.law)
        sides, found = signs.sum(axis=0), pt.zeros(len(rows))

        def at(some: np.ndarray, t: np.ndarray) -> tuple[Values, Any]:
            own = {name: each[rows[some]] if each.ndim else each for name, each in values.items()}
            z = symbolic.forward(layout.law.target_map, own, pt.as_tensor(t[some]))[0]
            return own, (z - location[rows[some]]) / scale[rows[some]]

        if len(some := np.flatnonzero(sides)):
            found = found[some].set(self.noise.log_tail(*at(some, np.where(signs[0], *ends)), sides[some]))
        if len(some := np.flatnonzero(signs.all(axis=0))):
            found = found[some].set(self.noise.log_between(*at(some, ends[0]), at(some, ends[1])[1]))
        return found

    def _mean(self, values: Values) -> Any:
        """Return the noise's mean, about which a series is correlated. Independent rows don't need it."""
        return self.noise.mean(values) if self.layout.history else 0.0
