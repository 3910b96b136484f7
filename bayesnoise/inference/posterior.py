"""The two forms of a posterior. They answer the same questions, so no caller asks which method ran."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import special

from .mixture import Mixture, tail_factor
from .problem import LOG_PRECISION_LIMIT

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(25)


class Coefficients(NamedTuple):
    """Draws of (n, M) and (n, K), and for Student-t noise the degrees of freedom of each."""

    w: np.ndarray
    u: np.ndarray
    nu: np.ndarray | None = None


class Gaussian(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray


class NoiseModel(NamedTuple):
    """What turns ln β into the noise's variance for some rows."""

    floor: float
    stated: np.ndarray | float = 0.0  # (rows, 1): the variance of each row's known error

    def __call__(self, log_precision: np.ndarray) -> np.ndarray:
        variance = np.exp(-np.clip(log_precision, -LOG_PRECISION_LIMIT, LOG_PRECISION_LIMIT))
        return np.maximum(variance, self.floor) + self.stated


@dataclass(frozen=True, eq=False)
class GaussianPosterior:
    """u = û + u_factor z₁ and w = ŵ + coupling (u − û) + w_factor z₂, for standard normal z₁ and z₂.

    `coupling` is the slope of the best w in u. Maximum likelihood averages over neither w nor u, and
    type-II MAP over w alone; both keep the curvature, which an update needs.
    """

    w: np.ndarray
    u: np.ndarray
    w_factor: np.ndarray
    u_factor: np.ndarray
    coupling: np.ndarray
    w_sd: np.ndarray  # the learnt scales
    u_sd: np.ndarray
    averages_w: bool
    averages_u: bool

    @property
    def components(self) -> int:
        return len(_NODES) if self.averages_u else 1

    def mixture(self, phi: np.ndarray, psi: np.ndarray, noise: NoiseModel) -> Mixture:
        """A row's ln β is one Gaussian variable, so quadrature averages over u with no Monte Carlo error."""
        mean, eta = (phi @ self.w)[:, None], (psi @ self.u)[:, None]
        spread = _squares(phi @ self.w_factor) * self.averages_w
        if not self.averages_u:
            return Mixture(mean, spread, noise(eta), np.ones(1))
        eta_loading, mean_loading = psi @ self.u_factor, phi @ self.coupling @ self.u_factor
        eta_sd = np.sqrt(_squares(eta_loading))
        slope = np.sum(mean_loading * eta_loading, axis=1, keepdims=True) / eta_sd
        spread = spread + np.maximum(_squares(mean_loading) - slope**2, 0)
        return Mixture(mean + slope * _NODES, spread, noise(eta + eta_sd * _NODES), _WEIGHTS / _WEIGHTS.sum())

    def mean_quantile(self, phi: np.ndarray, q: float) -> np.ndarray:
        sd = np.sqrt(_squares(phi @ self._w_loading())[:, 0])
        return phi @ self.w + _score(q, self.averages_w) * sd

    def noise_quantile(self, psi: np.ndarray, noise: NoiseModel, q: float) -> np.ndarray:
        sd = np.sqrt(_squares(psi @ self.u_factor))
        return noise((psi @ self.u)[:, None] - _score(q, self.averages_u) * sd)[:, 0]

    def draw(self, n: int, rng: np.random.Generator) -> Coefficients:
        shift = rng.standard_normal((n, len(self.u))) @ self.u_factor.T * self.averages_u
        own = rng.standard_normal((n, len(self.w))) @ self.w_factor.T * self.averages_w
        return Coefficients(self.w + shift @ self.coupling.T + own, self.u + shift)

    def moments(self) -> tuple[Gaussian, Gaussian]:
        """Of w and of u."""
        loading = self._w_loading()
        return Gaussian(self.w, loading @ loading.T), Gaussian(self.u, self.u_factor @ self.u_factor.T)

    def _w_loading(self) -> np.ndarray:
        return np.hstack([self.w_factor, self.coupling @ self.u_factor * self.averages_u])


@dataclass(frozen=True, eq=False)
class SampledPosterior:
    """Draws, each array of shape (chain, draw, ...)."""

    w: np.ndarray
    u: np.ndarray
    w_sd: np.ndarray
    u_sd: np.ndarray
    stats: Mapping[str, np.ndarray] = field(default_factory=dict)
    nu: np.ndarray | None = None

    @property
    def averages_w(self) -> bool:
        return True

    @property
    def averages_u(self) -> bool:
        return True

    @property
    def components(self) -> int:
        return self.w.shape[0] * self.w.shape[1]

    @property
    def flat(self) -> Coefficients:
        nu = None if self.nu is None else self.nu.ravel()
        return Coefficients(self.w.reshape(self.components, -1), self.u.reshape(self.components, -1), nu)

    def mixture(self, phi: np.ndarray, psi: np.ndarray, noise: NoiseModel) -> Mixture:
        w, u, nu = self.flat
        return Mixture(phi @ w.T, np.zeros((1, 1)), noise(psi @ u.T), np.full(len(w), 1 / len(w)), nu)

    def mean_quantile(self, phi: np.ndarray, q: float) -> np.ndarray:
        return np.quantile(phi @ self.flat.w.T, q, axis=1)

    def noise_quantile(self, psi: np.ndarray, noise: NoiseModel, q: float) -> np.ndarray:
        _, u, nu = self.flat
        return np.quantile(
            noise(psi @ u.T) * tail_factor(nu), q, axis=1, method="linear" if nu is None else "nearest"
        )

    def draw(self, n: int, rng: np.random.Generator) -> Coefficients:
        picks = rng.choice(self.components, n, replace=n > self.components)
        w, u, nu = self.flat
        return Coefficients(w[picks], u[picks], None if nu is None else nu[picks])

    def moments(self) -> tuple[Gaussian, Gaussian]:
        w, u = (Gaussian(each.mean(axis=0), np.atleast_2d(np.cov(each.T))) for each in self.flat[:2])
        return w, u


Posterior = GaussianPosterior | SampledPosterior


def _squares(matrix: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", matrix, matrix)[:, None]


def _score(q: float, averaged: bool) -> float:
    """A point estimate has a median and no other quantile."""
    return float(special.ndtri(q)) if averaged or q == 0.5 else np.nan
