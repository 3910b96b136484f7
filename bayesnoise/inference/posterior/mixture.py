"""The predictive distribution of some rows: a mixture over the posterior, in the target's units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.readings import Bounds, Readings

from .components import Components
from .far_tail import Estimate, beyond_the_draws
from .moments import Moments, by_quadrature, matched

# Under a transform or bounds, the moments of each draw cost a quadrature. So many draws give way to a few.
_MANY_DRAWS, _MATCHED_DRAWS = 1_000, 64
_REACH = 5.0  # scales of the noise, up to which moments follow the transform exactly


@dataclass(frozen=True, eq=False)
class Mixture:
    """The predictive distribution of each of some rows, as a weighted mixture.

    Arrays are in z, and are (rows, components) or broadcast to that, as do the values of the law.
    """

    means: np.ndarray
    spread: np.ndarray  # the variance of y within a component
    noise: np.ndarray  # 1/β, with any stated error added
    weights: np.ndarray  # summing to 1 for each row
    law: Law
    drawn: bool = False  # the components are Monte Carlo draws of equal weight
    conjugate: bool = False  # the noise is constant, under a wide prior

    def average(self, values: np.ndarray) -> np.ndarray:
        if self.weights.ndim == 1 and values.shape[1:] == self.weights.shape:
            return values @ self.weights
        return np.sum(values * self.weights, axis=1)

    @cached_property
    def moments(self) -> Moments:
        law = self.law
        if self.drawn and law.is_linear:  # the same as below, in a third of the passes over the draws
            means = (
                self.means + np.sqrt(self.noise) * law.shape.mean if np.any(law.shape.mean) else self.means
            )
            mean, unit = self.average(means), law.target_map.scale**2
            offsets = means - mean[:, None]
            noise = self.noise if law.is_normal else self.noise * law.shape.variance
            model = np.vecdot(offsets, offsets) / len(self.weights) + self.spread.mean(axis=1)
            return Moments(law.target(mean), self.average(noise) * unit, model * unit)
        if self.drawn and len(self.weights) >= _MANY_DRAWS:
            return self._matched().moments
        means, noise, within = self.by_component
        mean = self.average(means)
        return Moments(mean, self.average(noise), self.average((means - mean[:, None]) ** 2 + within))

    def _matched(self) -> "Mixture":
        """Return a few of the draws, moved so that each row keeps the means and covariances of them all."""
        picks = np.linspace(0, len(self.weights) - 1, _MATCHED_DRAWS).astype(int)
        varying = [each for each in self.law.parameters if np.ndim(self.law.values[each.name])]
        thetas = [np.asarray(each.theta(self.law.values[each.name])) for each in varying]
        *thetas, means, log_noise = matched([*thetas, self.means, np.log(self.noise)], picks)
        law = self.law.with_values(
            {each.name: each.value(x) for each, x in zip(varying, thetas, strict=True)}
        )
        spread, weights = self.spread, np.full(len(picks), 1 / len(picks))
        if spread.shape[1] > 1:
            spread = (
                spread[:, picks] * (spread.mean(axis=1) / (spread[:, picks].mean(axis=1) + 1e-300))[:, None]
            )
        return replace(self, means=means, spread=spread, noise=np.exp(log_noise), weights=weights, law=law)

    @property
    def by_component(self) -> Moments:
        law = self.law
        scale = np.sqrt(self.noise)
        reach = self.reach(np.zeros((1, 1)))
        if law.is_linear:
            unit = law.target_map.scale**2
            mean = law.target(self.means + scale * law.shape.mean)
            return Moments(mean, self.noise * law.shape.variance * unit, self.spread * unit)
        found = by_quadrature(law, self.means, self.spread, scale, reach)
        if law.bounds.are_open or not self.spread.any():
            return found
        # A few nodes of y can't follow the kink at a bound, so they only share out the whole variance.
        whole = self.components
        mean, variance, _ = by_quadrature(whole.law, whole.location, np.zeros(1), whole.scale, reach)
        ratio = variance / np.maximum(found.noise_variance + found.model_variance, 1e-300)
        return Moments(mean, ratio * found.noise_variance, ratio * found.model_variance)

    def within(self, bounds: Bounds) -> "Mixture":
        """Return the mixture with these bounds in place of its own."""
        return self if bounds == self.law.bounds else replace(self, law=replace(self.law, bounds=bounds))

    def reach(self, y: np.ndarray) -> np.ndarray:
        """The z up to which `tame_inverse` must be exact, for noise around y."""
        return y + _REACH * np.exp(self.average(np.log(self.noise)) / 2)[:, None]

    @cached_property
    def components(self) -> Components:
        """The components, each as one shape.

        y's variance widens the shape, so that the mean and the variance in z are exact.
        """
        shape = self.law.shape
        if self.law.is_normal or not self.spread.any():
            variance = self.spread + self.noise if self.spread.any() else self.noise
            return Components(self.means, np.sqrt(variance), self.law)
        wider = shape.blurred(self.spread / self.noise)
        scale = np.sqrt((self.noise * shape.variance + self.spread) / wider.variance)
        location = self.means + np.sqrt(self.noise) * shape.mean - scale * wider.mean
        return Components(location, scale, replace(self.law, shape=wider))

    def cdf(self, t: np.ndarray) -> np.ndarray:
        lower, upper = self.law.bounds
        return np.select(
            [t < lower, t >= upper], [0.0, 1.0], np.minimum(self.average(self.components.cdf(t)), 1)
        )

    def places(self, readings: Readings) -> list[np.ndarray]:
        """Return the probability below the lower end of each reading, and below its upper end."""
        readings = readings.within(self.law.bounds)
        lower = self.average(self.components.cdf(readings.lower))
        return [lower, lower if readings.are_exact else self.average(self.components.cdf(readings.upper))]

    def z_score(self, t: np.ndarray) -> np.ndarray:
        """Return the normal score of t before any clipping, from the tail in which it does not round to 1."""
        sides = np.where(self.average(self.components.standardised(t)[0]) > 0, 1.0, -1.0)
        log_tail = self._log_likelihood(Readings.marked(t, sides)).value
        return -sides * special.ndtri_exp(np.minimum(log_tail, 0))

    def quantile(self, q: float) -> np.ndarray:
        return self.law.bounds.clip(self.components.quantile(q, self.weights))

    def log_density(self, readings: Readings) -> Estimate:
        """Return each row's log density, or its log probability if it is censored or at a bound."""
        return self._log_likelihood(readings.within(self.law.bounds))

    def _log_likelihood(self, readings: Readings) -> Estimate:
        logs = self.components.log_likelihood(readings)
        top = np.nan_to_num(logs.max(axis=1), neginf=0)
        shares = np.exp(logs - top[:, None])
        with np.errstate(divide="ignore"):  # scipy's logsumexp takes four times as long
            value = top + np.log(self.average(shares))
        if self.drawn:
            return beyond_the_draws(self.components, readings, shares, value, conjugate=self.conjugate)
        return Estimate(value, np.zeros(len(value), bool))
