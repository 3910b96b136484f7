"""A posterior as a Gaussian at a mode."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayesnoise.inference.linalg.bordered import RowMatrix, less
from bayesnoise.inference.linalg.factor import Factor
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.likelihood import Observations
from bayesnoise.inference.rows.shaped import likelihood_of

from .base import Coefficients, Gaussian, LeftOut, Moment, Posterior, Predictors, times_leading
from .mixture import Mixture
from .row_influence import RowInfluence
from .scale_spread import ScaleSpread
from .tether import Tether

_ETA_NODES = (25, 15, 7, 5)  # by the number of learnt parameters, each of which takes two nodes more
_STEP = 1e-4  # of a central difference in the skew


class LawSpread(NamedTuple):
    """How w, u and θ move with a standard normal vector that has one entry for each learnt parameter."""

    w: np.ndarray
    u: np.ndarray
    theta: np.ndarray


class _Loadings(NamedTuple):
    """Each row's y and η, written as `centre + loading @ ξ` for a standard normal ξ.

    The first entry of ξ moves y alone, the second moves η, and the others move the law.
    """

    y: np.ndarray  # (rows, 1)
    eta: np.ndarray
    of_y: np.ndarray  # (rows, 2 + parameters)
    of_eta: np.ndarray


@dataclass(frozen=True, eq=False)
class GaussianPosterior(Posterior):
    """A Gaussian posterior of w, u and θ about a mode.

    Given the law, u = û + U_u z₁ and w = ŵ + coupling (u − û) + U_w z₂, for standard normal z₁ and z₂.

    `coupling` is the slope of the best w in u. Maximum likelihood averages over neither w nor u, and
    type-II MAP over w alone; both keep the curvature, which an update needs.
    """

    w: np.ndarray
    u: np.ndarray
    w_factor: Factor
    u_factor: Factor
    coupling: np.ndarray
    w_sd: np.ndarray
    u_sd: np.ndarray
    averages_w: bool
    averages_u: bool
    law: Law
    law_spread: LawSpread
    drift: Any = None  # where u is an estimate of its mean, how far that lies from its mode
    scale_spread: ScaleSpread | None = None  # None where the scales are taken as known
    tether: Tether | None = None  # where this fit is one part of a mixture

    @property
    def chains(self) -> int:
        return 0

    @property
    def components(self) -> int:
        return len(_nodes(len(self.law.learnt))[1]) if self.averages_u else 1

    @property
    def at_mode(self) -> "GaussianPosterior":
        """The one Laplace fit at the best scales, as an `AveragedPosterior` has too."""
        return self

    @property
    def centre(self) -> Coefficients:
        return Coefficients(self.w, self.u, self.law)

    def mixture(self, rows: Predictors) -> Mixture:
        """Return the rows' predictive mixture.

        A row's ln β is one Gaussian variable, so quadrature averages over u with no Monte Carlo error.
        """
        if not self.averages_u and not rows.eta_variance.any():
            at = self._loadings(rows)
            return Mixture(
                at.y,
                at.of_y[:, :1] ** 2,
                rows.noise(at.eta),
                np.ones(1),
                self.law.tilted(rows.tilt(self.u[:, None])),
            )
        return self.mixture_at(rows, *_nodes(len(self.law.learnt)))

    def mixture_at(self, rows: Predictors, points: np.ndarray, weights: np.ndarray) -> Mixture:
        """Return the mixture that has a component at each of these points ξ of `_Loadings`."""
        at = self._loadings(rows)
        y, eta = at.y + at.of_y @ points.T, at.eta + at.of_eta @ points.T
        law = self._law_at(points[:, 2:]).tilted(rows.tilt(np.tile(self.u[:, None], len(points))))
        return Mixture(y, at.of_y[:, :1] ** 2, rows.noise(eta), weights, law)

    def moment_quantile(self, rows: Predictors, moment: Moment, q: float) -> np.ndarray:
        """Return a posterior quantile of the moment.

        It is the moment's value where ξ lies at that quantile along the moment's gradient. That is exact for
        an increasing function of a linear predictor. For any other, ξ also moves by what the curvature across
        the gradient adds on average.
        """
        at = self._loadings(rows)
        score = _score(q, self.averages_w if moment == "mean" else self.averages_u)

        def value(points: np.ndarray) -> np.ndarray:
            y, eta = (np.einsum("nd,ncd->nc", each, points) for each in (at.of_y, at.of_eta))
            weights = np.full(y.shape[1], 1 / y.shape[1])
            law = self._law_at(points[..., 2:]).tilted(rows.tilt(self.u[:, None]))
            mixture = Mixture(at.y + y, np.zeros((1, 1)), rows.noise(at.eta + eta), weights, law)
            return getattr(mixture.by_component, moment)

        if np.isnan(score):
            return np.full(len(at.y), np.nan)
        if (self.law.is_normal and self.law.is_linear) or not (score or self.averages_u):
            direction = _unit(at.of_y if moment == "mean" else -at.of_eta)
            return value(score * direction[:, None])[:, 0]
        axes = np.eye(at.of_y.shape[1])[None]
        found = value(np.hstack([0 * axes[:, :1], axes, -axes]))
        up, down = np.split(found[:, 1:] - found[:, :1], 2, axis=1)
        direction = _unit(up - down)[:, None]
        ahead, behind = (value(np.hstack([direction, -direction])) - found[:, :1]).T
        across = ((up + down).sum(axis=1) - ahead - behind) / np.maximum(ahead - behind, 1e-300)
        return value((score + np.clip(across, -1, 1))[:, None, None] * direction)[:, 0]

    def linear_quantile(self, side: str, matrix: RowMatrix, q: float) -> np.ndarray:
        centre, sd = self.linear_moments(side, matrix)
        return centre if q == 0.5 else centre + special.ndtri(q) * sd

    def linear_moments(self, side: str, matrix: RowMatrix) -> tuple[np.ndarray, np.ndarray]:
        centre, averaged = (self.w, self.averages_w) if side == "mean" else (self.u, self.averages_u)
        sd = np.linalg.norm(self.loadings(side, matrix), axis=1)
        return times_leading(matrix, centre), sd if averaged else np.full(len(sd), np.nan)

    def loadings(self, side: str, matrix: RowMatrix) -> np.ndarray:
        """Return how `matrix` times w, or times u, moves with a standard normal vector."""
        return matrix @ self.joint_loadings()[side != "mean"]

    def draw(self, n: int, rng: np.random.Generator) -> Coefficients:
        of_w, of_u = self._shifts(n, rng)
        of_law = rng.standard_normal((n, len(self.law.learnt))) * self.averages_u
        w = self.w + of_w + of_law @ self.law_spread.w.T
        return Coefficients(w, self.u + of_u + of_law @ self.law_spread.u.T, self._law_at(of_law))

    def scales(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if not self.scale_spread:
            return self.w_sd[None], self.u_sd[None]
        apart = np.random.default_rng(rng.integers(2**63))  # `draw` takes the first normal numbers of `rng`
        w_sd, u_sd = np.split(np.exp(self.scale_spread.draw(n, apart)), [len(self.w_sd)], axis=1)
        return w_sd, u_sd

    def moments(self, *, given_law: bool = False) -> tuple[Gaussian, Gaussian]:
        w, u = self.joint_loadings(given_law=given_law)
        return Gaussian(self.w, w @ w.T), Gaussian(self.u, u @ u.T)

    def joint_loadings(self, *, given_law: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return how w and u move with one standard normal vector."""
        by_law, u_root = self.averages_u and not given_law, self.u_factor.root
        w = [self.w_factor.root, self.coupling @ u_root * self.averages_u, self.law_spread.w * by_law]
        u = [np.zeros((len(self.u), len(self.w))), u_root, self.law_spread.u * by_law]
        return np.hstack(w), np.hstack(u)

    def left_out(self, rows: Predictors, observed: Observations) -> LeftOut:
        influence = self.influence(rows, observed)
        influence = influence._replace(variance=influence.variance * self.averages_w)
        return LeftOut(influence.removed_from(self.mixture(rows), rows), np.full(len(influence.eta), np.nan))

    def influence(self, rows: Predictors, observed: Observations) -> RowInfluence:
        """Return what each of these training rows did to its own prediction. Leverages are the mode's."""
        rows, y, eta = self._differenced(rows)
        noise = rows.noise(eta)
        drift = 0.0 if self.drift is None else rows.psi @ self.drift
        eta = -np.log(noise[:, 0])
        share = np.maximum(1 - rows.stated / noise, 1e-9)[:, 0]
        variances = self.w_factor.row_variance(rows.phi), share**2 * self.u_factor.row_variance(rows.psi)
        likelihood = likelihood_of(replace(observed, tilt=rows.tilt(self.u)), replace(self.law, held=True))
        found = RowInfluence.of(likelihood, y[:, 0], eta - share * drift, *variances)
        return found._replace(eta=eta[:, None])

    def _differenced(self, rows: Predictors) -> tuple[Predictors, np.ndarray, np.ndarray]:
        """Return the rows with Φ differenced, and their y and η given the rows before them in a series.

        The differenced Φ is the slope of that y in w. Independent rows come back as they are.
        """
        w, u = self.w[:, None], self.u[:, None]
        y, eta = rows.phi @ w, rows.psi @ u
        if not (past := rows.past):
            return rows, y, eta
        given, given_eta, share = past.condition(y, eta, w, u, self.law)
        # The variance of ln k².
        by_u = (
            self.u_factor.row_variance(less(past.psi, rows.psi, 1.0 * (share[:, 0] != 0)))[:, None]
            * self.averages_u
        )
        rows = rows._replace(phi=less(rows.phi, past.phi, share[:, 0])).widened(
            by_u * (given - y) ** 2 / 4, 0.0
        )
        return rows, given, given_eta

    def _loadings(self, rows: Predictors) -> _Loadings:
        """Return the `_Loadings` of these rows.

        In a series, each entry of θ acts along the line through its two nodes.
        """
        differenced, y, eta = self._differenced(rows)
        at = self._own_loadings(differenced)._replace(y=y, eta=eta)
        if not rows.past or not self.averages_u:
            return at
        ends = np.vstack([np.eye(len(self.law.learnt)), -np.eye(len(self.law.learnt))])
        w, u = (
            x[:, None] + by @ ends.T for x, by in ((self.w, self.law_spread.w), (self.u, self.law_spread.u))
        )
        y, eta, _ = rows.past.condition(rows.phi @ w, rows.psi @ u, w, u, self._law_at(ends))
        at.of_y[:, 2:], at.of_eta[:, 2:] = y @ ends / 2, eta @ ends / 2
        y, eta = (
            centre + (each - centre).sum(axis=1, keepdims=True) / 2
            for each, centre in ((y, at.y), (eta, at.eta))
        )
        return at._replace(y=y, eta=eta)

    def _own_loadings(self, rows: Predictors) -> _Loadings:
        phi, psi = rows.phi, rows.psi
        of_y, of_eta = np.zeros((2, len(phi), 2 + len(self.law.learnt)))
        if not self.averages_u:
            variance = self.w_factor.row_variance(phi) * self.averages_w
            of_eta[:, 1] = np.sqrt(rows.eta_variance[:, 0])
        else:
            variance, y_loading, eta_loading = self._through_u(phi, psi)
            of_y[:, 2:], of_eta[:, 2:] = phi @ self.law_spread.w, psi @ self.law_spread.u
            if rows.xi is not None:  # a row's skew is held, and what its doubt does to the mean goes to y
                lever = self._mean_by_skew(rows)
                y_loading = y_loading + lever * self.u_factor.loadings(rows.xi)
                of_y[:, 2:] += lever * rows.tilt(self.law_spread.u)
            of_eta[:, 1] = np.sqrt(_products(eta_loading, eta_loading) + rows.eta_variance[:, 0])
            of_y[:, 1] = _products(y_loading, eta_loading) / of_eta[:, 1]
            variance += np.maximum(_products(y_loading, y_loading) - of_y[:, 1] ** 2, 0)
        of_y[:, 0] = np.sqrt(variance + rows.y_variance[:, 0])
        return _Loadings((phi @ self.w)[:, None], (psi @ self.u)[:, None], of_y, of_eta)

    def _mean_by_skew(self, rows: Predictors) -> np.ndarray:
        """Return the slope of each row's mean z in its skew, as a column."""
        u = self.u[:, None]
        up, down = (self.law.shape.tilted(rows.tilt(u) + step).mean for step in (_STEP, -_STEP))
        return np.sqrt(rows.noise(rows.psi @ u)) * (up - down) / (2 * _STEP)

    def _shifts(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws of w and u about their centres, given the law."""
        shift = self.u_factor.draws(n, rng) * self.averages_u
        own = self.w_factor.draws(n, rng)
        return shift @ self.coupling.T + own * self.averages_w, shift

    def _through_u(self, phi: RowMatrix, psi: RowMatrix) -> tuple[Any, np.ndarray, np.ndarray]:
        """Return the variance of y that is independent of u, and the loadings of y and η on u's z.

        That z is the standard normal vector of `u_factor`.
        """
        loadings = self.u_factor.loadings(phi @ self.coupling), self.u_factor.loadings(psi)
        return self.w_factor.row_variance(phi), *loadings

    def _law_at(self, points: np.ndarray) -> Law:
        return self.law.at(self.law.theta + points @ self.law_spread.theta.T * self.averages_u)


@cache
def _nodes(parameters: int) -> tuple[np.ndarray, np.ndarray]:
    """Points ξ and their weights: Gauss–Hermite nodes in η, times two points on each axis of the law."""
    in_eta, weights = np.polynomial.hermite_e.hermegauss(_ETA_NODES[min(parameters, len(_ETA_NODES) - 1)])
    axes = np.sqrt(parameters) * np.eye(parameters)
    in_law = np.vstack([axes, -axes]) if parameters else np.zeros((1, 0))
    points = np.array([[0, x, *others] for others in in_law for x in in_eta])
    return points, np.tile(weights / weights.sum() / len(in_law), len(in_law))


def _products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors / np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-300)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)


def _score(q: float, averaged: bool) -> float:
    """Return the normal score of q, or NaN for any quantile of a point estimate but its median."""
    return float(special.ndtri(q)) if averaged or q == 0.5 else np.nan
