"""A posterior as a weighted mixture of Laplace fits, each at its own scales."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayesnoise.inference.linalg.bordered import RowMatrix
from bayesnoise.inference.linalg.even_points import even_points
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.likelihood import Observations
from bayesnoise.inference.rows.shapes import NormalShape
from bayesnoise.inference.rows.target_map import Affine

from .base import Coefficients, Gaussian, LeftOut, Moment, Posterior, Predictors
from .components import Components
from .gaussian import GaussianPosterior
from .mixture import Mixture

_ETA_NODES, _ETA_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)  # for each fit
_STEP = 0.01  # in posterior sds: of the differences that give a moment's slopes
_STANDARD = Law(NormalShape(), Affine(0.0, 1.0))


@dataclass(frozen=True, eq=False)
class AveragedPosterior(Posterior):
    parts: tuple[GaussianPosterior, ...]
    weights: np.ndarray  # of the parts, summing to 1
    at_mode: GaussianPosterior  # the one Laplace fit at the best scales

    averages_w = averages_u = True

    @property
    def w_sd(self) -> np.ndarray:  # type: ignore[override]
        return np.array([part.w_sd for part in self.parts])

    @property
    def u_sd(self) -> np.ndarray:  # type: ignore[override]
        return np.array([part.u_sd for part in self.parts])

    @property
    def law(self) -> Law:  # type: ignore[override]
        return self.centre.law

    @property
    def chains(self) -> int:
        return 0

    @property
    def components(self) -> int:
        return len(self.parts) * len(_ETA_NODES)

    @cached_property
    def centre(self) -> Coefficients:
        w, u, theta = (
            self.weights @ np.array(each)
            for each in zip(*((part.w, part.u, part.law.theta) for part in self.parts), strict=True)
        )
        return Coefficients(w, u, self.at_mode.law.at(theta))

    def mixture(self, rows: Predictors) -> Mixture:
        return self._joined(self._mixtures(rows))

    def moment_quantile(self, rows: Predictors, moment: Moment, q: float) -> np.ndarray:
        """Return a posterior quantile of the moment, from a mixture with one Gaussian for each fit.

        Within one fit, the moment is all but Gaussian on the scale of z, or for a variance of its log.
        """
        law, size = self.law, 2 + len(self.law.learnt)
        points = _STEP * np.eye(size + 1, size, -1)
        shares = np.full(size + 1, 1 / (size + 1))
        mixture = self._joined(part.mixture_at(own, points, shares) for part, own in self._with_rows(rows))
        values = getattr(replace(mixture, spread=np.zeros((1, 1))).by_component, moment)
        to_line, from_line = _straightening(law) if moment == "mean" else (_log, np.exp)
        values = to_line(values)
        values = values.reshape(len(values), len(self.parts), size + 1)
        sd = np.linalg.norm(values[..., 1:] - values[..., :1], axis=2) / _STEP
        return from_line(self._quantile(values[..., 0], sd, q))

    def linear_quantile(self, side: str, matrix: RowMatrix, q: float) -> np.ndarray:
        centres, sds = self._linear(side, matrix)
        return self._quantile(centres, sds, q)

    def linear_moments(self, side: str, matrix: RowMatrix) -> tuple[np.ndarray, np.ndarray]:
        centres, sds = self._linear(side, matrix)
        mean = centres @ self.weights
        return mean, np.sqrt((sds**2 + (centres - mean[:, None]) ** 2) @ self.weights)

    def draw(self, n: int, rng: np.random.Generator) -> Coefficients:
        def of_part(part: GaussianPosterior, count: int) -> tuple[np.ndarray, ...]:
            w, u, law = part.draw(count, rng)
            return w, u, law.theta.reshape(count, len(law.learnt))

        w, u, theta = self.from_parts(n, rng, of_part)
        return Coefficients(w, u, self.law.at(theta))

    def scales(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        w_sd, u_sd = self.from_parts(n, rng, lambda part, count: part.scales(count, rng))
        return w_sd, u_sd

    def moments(self, *, given_law: bool = False) -> tuple[Gaussian, Gaussian]:
        of_w, of_u = (self._moments(side, given_law) for side in (0, 1))
        return of_w, of_u

    def left_out(self, rows: Predictors, observed: Observations) -> LeftOut:
        """Return each training row's prediction from all the others.

        Each fit takes a row out of its mean. The noise moves as at the mode, where nothing tethers it.
        """
        whole = self.at_mode.influence(rows, observed)
        without = (
            part.influence(own, observed)
            ._replace(shift=whole.shift, widening=whole.widening)
            .removed_from(full, own)
            for (part, own), full in zip(self._with_rows(rows), self._mixtures(rows), strict=True)
        )
        return LeftOut(self._joined(without), np.full(len(whole.shift), np.nan))

    def _with_rows(self, rows: Predictors) -> Iterator[tuple[GaussianPosterior, Predictors]]:
        """Yield each part, with the rows under the variances that its scales give to new levels."""
        for k, part in enumerate(self.parts):
            y, eta = (each[:, [k % each.shape[1]]] for each in (rows.y_variance, rows.eta_variance))
            yield part, rows._replace(y_variance=y, eta_variance=eta)

    def _mixtures(self, rows: Predictors) -> Iterator[Mixture]:
        """Yield each part's predictive mixture.

        The law varies little within a part, so each takes it at one point, and they take different points.
        """
        in_law = even_points(len(self.parts), len(self.law.learnt))
        for (part, own), of_law in zip(self._with_rows(rows), in_law, strict=True):
            points = np.array([[0, node, *of_law] for node in _ETA_NODES])
            yield part.mixture_at(own, points, _ETA_WEIGHTS / _ETA_WEIGHTS.sum())

    def _joined(self, mixtures: Iterable[Mixture]) -> Mixture:
        """Return one mixture from one for each part."""
        each = list(mixtures)
        means = np.hstack([one.means for one in each])
        noise = np.hstack([one.noise for one in each])
        spread = np.hstack([np.broadcast_to(one.spread, one.means.shape) for one in each])
        names = [name for name, values in each[0].law.values.items() if np.ndim(values)]
        values = {name: np.concatenate([one.law.values[name] for one in each], axis=-1) for name in names}
        weights = np.outer(self.weights, each[0].weights).ravel()
        return Mixture(means, spread, noise, weights, self.law.with_values(values))

    def _linear(self, side: str, matrix: RowMatrix) -> np.ndarray:
        """Return the centres and the sds, each (rows, parts)."""
        return np.stack([part.linear_moments(side, matrix) for part in self.parts], axis=-1)

    def _quantile(self, centres: np.ndarray, sds: np.ndarray, q: float) -> np.ndarray:
        return Components(centres, np.maximum(sds, 1e-150), _STANDARD).quantile(q, self.weights)

    def from_parts(
        self, n: int, rng: np.random.Generator, take: Callable[[GaussianPosterior, int], Iterable[np.ndarray]]
    ) -> list[np.ndarray]:
        """Gather n draws in a random order, each part giving its share of them."""
        places = (rng.permutation(n) + rng.random()) / n
        picks = np.searchsorted(np.cumsum(self.weights)[:-1], places)
        counts = np.bincount(picks)
        order = np.argsort(np.argsort(picks, kind="stable"))
        found = [take(self.parts[k], counts[k]) for k in np.flatnonzero(counts)]
        return [np.concatenate(each)[order] for each in zip(*found, strict=True)]

    def _moments(self, side: int, given_law: bool) -> Gaussian:
        """Return the mean and covariance of w, for side 0, or of u."""
        mean, size = self.centre[:2][side], len(self.law.learnt)
        covariance = np.zeros((len(mean) + size,) * 2)
        for part, weight in zip(self.parts, self.weights, strict=True):
            own = part.joint_loadings()[side]
            own = np.vstack([own, np.pad(part.law_spread.theta, [(0, 0), (own.shape[1] - size, 0)])])
            offset = np.concatenate([part.centre[:2][side] - mean, part.law.theta - self.law.theta])
            covariance += weight * (own @ own.T + np.outer(offset, offset))
        own, with_law = np.split(covariance[: len(mean)], [len(mean)], axis=1)
        explained = with_law @ np.linalg.solve(covariance[len(mean) :, len(mean) :], with_law.T)
        return Gaussian(mean, own - given_law * explained)


def _straightening(law: Law) -> tuple[Callable[[np.ndarray], np.ndarray], Callable[[np.ndarray], np.ndarray]]:
    """Return a map of the mean under which it is near Gaussian and has no bound, and the map back."""
    lower, upper = law.bounds
    if law.bounds.are_open:
        return lambda t: law.target_map.forward(t)[0], law.target_map.inverse
    if np.isfinite(upper - lower):
        return (
            lambda t: _log(t - lower) - _log(upper - t),
            lambda x: lower + (upper - lower) * special.expit(x),
        )
    end, sign = (lower, 1) if np.isfinite(lower) else (upper, -1)
    return lambda t: sign * _log(sign * (t - end)), lambda x: end + sign * np.exp(sign * x)


def _log(x: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(x, 1e-300))


Approximation = GaussianPosterior | AveragedPosterior  # what an optimiser gives
