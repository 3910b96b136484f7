"""The components of a mixture, each a shape with a location and a scale in z, and their joint quantiles."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesnoise.inference.reals import Reals
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.readings import Readings
from bayesnoise.inference.rows.shapes import NormalShape, SkewT, StudentT

_DRAWS_TO_START = 500  # of many, whose spread gives the first guess at a quantile
_SECANT_STEPS = 7
COMPILE_FROM = 100_000  # rows × draws; a few rows never pay for loading numba
_MOST_SCORE = 3.5  # further out, the compiled cdf has too few digits


@dataclass(frozen=True, eq=False)
class Components:
    """The components of some rows' mixtures.

    Arrays are (rows, components). The values of the law broadcast to that.
    """

    location: np.ndarray
    scale: np.ndarray
    law: Law

    def take(self, rows: np.ndarray) -> "Components":
        law = self.law.arranged(lambda values: values[rows] if values.ndim == 2 else values)
        return Components(self.location[rows], self.scale[rows], law)

    def standardised(self, t: np.ndarray) -> tuple[np.ndarray, Reals]:
        """Each component's residual e, and the log Jacobian of the target map."""
        z, log_slope = self.law.target_map.forward(t[:, None])
        return (z - self.location) / self.scale, log_slope

    def log_likelihood(self, readings: Readings) -> np.ndarray:
        """Return the log density, or for a censored row the log of the probability between its ends."""
        e, log_slope = self.standardised(readings.values)
        logs = self.law.shape.log_density(e) - np.log(self.scale) + log_slope
        if len(rows := readings.censored):
            some = self.take(rows)
            ends = (some.standardised(each[rows])[0] for each in (readings.lower, readings.upper))
            logs[rows] = some.law.shape.log_between(*ends)
        return logs

    def cdf(self, t: np.ndarray) -> np.ndarray:
        return self.law.shape.cdf(self.standardised(t)[0])

    def quantile(self, q: float, weights: np.ndarray) -> np.ndarray:
        """Return each row's quantile q, in the target's units, of the mixture with these weights."""
        target_map, score = self.law.target_map, float(special.ndtri(q))
        if len(weights) == 1:
            return target_map.inverse(self._own_quantiles(q))[:, 0]
        is_bulk = self.location.size >= COMPILE_FROM and not np.ptp(weights) and abs(score) <= _MOST_SCORE
        if not is_bulk or not self._has_polynomials:
            return self._by_secants(q, weights)
        if not self.law.is_normal or target_map.parameters:
            from .many_shapes import NearQuantile

            return self._by_secants(q, weights, NearQuantile(self.location, self.scale, self.law, q))
        from .many_gaussians import quantiles

        found = target_map.inverse(quantiles(self.location, self.scale, score))
        if len(rows := np.flatnonzero(np.isnan(found))):
            found[rows] = self.take(rows)._by_secants(q, weights)
        return found

    @property
    def _has_polynomials(self) -> bool:
        """Whether the compiled code knows the shape, and each draw has the same one in all the rows."""
        values = self.law.values
        is_known = type(self.law.shape) in (NormalShape, StudentT, SkewT) and np.min(values.get("nu", 2)) >= 2
        return is_known and max(map(np.ndim, values.values()), default=0) < 2

    def _by_secants(
        self, q: float, weights: np.ndarray, cdf: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    ) -> np.ndarray:
        """Find each row's quantile by secant steps, or where those fail by a bracketed search.

        In normal scores the cdf is nearly straight, so secant steps settle most rows.

        `cdf` is a quicker way to the probability below x in each of some rows. There x is z under the median
        law.
        """
        typical = self.law.arranged(lambda values: np.median(values, axis=-1))
        central = typical.target_map
        score = special.ndtri(q)
        count = len(self.location)

        def probability(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
            if cdf:
                return cdf(x, rows)
            own = self if len(rows) == count else self.take(rows)
            z = (
                self.law.target_map.forward(central.inverse(x)[:, None])[0]
                if central.parameters
                else x[:, None]
            )
            return own.law.shape.cdf((z - own.location) / own.scale) @ weights

        def excess(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return special.ndtri(np.clip(probability(x, rows.astype(int)), 1e-300, 1 - 1e-16)) - score

        centre = self.location @ weights
        some = slice(_DRAWS_TO_START if cdf else None)
        offsets = self.location[:, some] - centre[:, None]
        spread = np.sqrt(offsets**2 @ weights[some] / weights[some].sum() + (self.scale @ weights) ** 2)
        rows, x = np.arange(count), centre + spread * typical.shape.quantile(q)
        last = excess(x, rows)
        step, (product, stride) = -last * spread, (1e-13, 1e-6)
        if cdf:  # each evaluation is costly, and the draws' own error is a thousand times what is left
            ends = typical.shape.quantile(special.ndtr(score + np.array([-0.05, 0.05])))
            step, (product, stride) = step * np.ptp(ends) / 0.1, (2e-5, 1e-2)
        with np.errstate(all="ignore"):
            for _ in range(_SECANT_STEPS):
                x[rows] += step
                now = excess(x[rows], rows)
                step *= np.where(now == last, 0, now / (last - now))
                done = (np.abs(now * last) < product) & (np.abs(step) < stride * spread[rows])
                x[rows[done]] += step[done]
                rows, step, last = rows[~done], step[~done], now[~done]
                if not len(rows):
                    return central.inverse(x)
        from scipy.optimize.elementwise import find_root

        own = self.take(rows)._own_quantiles(q)  # the mixture's quantile lies among its components'
        if self.law.target_map.parameters:
            own = central.forward(self.law.target_map.inverse(own))[0]
        lower, upper = own.min(axis=1), own.max(axis=1)
        found = find_root(excess, (lower, upper), args=(rows,), tolerances={"fatol": 1e-12})
        x[rows] = np.where(found.status == -1, lower, found.x)  # −1: a bracket narrower than rounding error
        return central.inverse(x)

    def _own_quantiles(self, q: float) -> np.ndarray:
        return self.location + self.scale * self.law.shape.quantile(q)
