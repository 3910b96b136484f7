"""What every method's posterior answers, so that no caller asks which method ran."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from bayesnoise.inference.linalg.bordered import RowMatrix
from bayesnoise.inference.reals import Reals
from bayesnoise.inference.rows.floor import log_precision
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.likelihood import Observations
from bayesnoise.inference.rows.series import Past

from .components import COMPILE_FROM
from .mixture import Mixture

Moment = Literal["mean", "noise_variance"]

_MOST_TILT = 20.0  # keeps the skew finite, however far a line in it is extrapolated
_STRIDES = {"y": 2**0.5, "eta": (1 + 5**0.5) / 2}  # irrational, so that their multiples fill (0, 1) evenly


class Coefficients(NamedTuple):
    """Values of w, u and the law: one point, or draws along the first axes."""

    w: np.ndarray
    u: np.ndarray
    law: Law


class Gaussian(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray


class Predictors(NamedTuple):
    """Some rows, as a posterior needs them.

    A row's y and η may have Gaussian parts that no coefficient holds, such as the effect of a new group.
    Their variances are (rows, 1), or (rows, draws) where they differ between a posterior's own draws.
    """

    phi: RowMatrix
    psi: RowMatrix
    floor: float = 0.0  # the least variance of the noise
    stated: np.ndarray | float = 0.0  # (rows, 1): the variance of each row's known error
    conjugate: bool = False  # as in a `Mixture`
    y_variance: np.ndarray = np.zeros((1, 1))
    eta_variance: np.ndarray = np.zeros((1, 1))
    past: Past | None = None  # the rows of a series that these are conditioned on
    xi: RowMatrix = None  # Ξ, where each row adds Ξu to the skew

    def tilt(self, u: np.ndarray) -> Reals:
        return 0.0 if self.xi is None else np.clip(self.xi @ u, -_MOST_TILT, _MOST_TILT)

    def widened(self, y_variance: np.ndarray | float, eta_variance: np.ndarray | float) -> "Predictors":
        return self._replace(
            y_variance=self.y_variance + y_variance, eta_variance=self.eta_variance + eta_variance
        )

    def noise(self, eta: np.ndarray, *, compiled: bool = False) -> np.ndarray:
        """Return the squared scale of the noise, with any stated error."""
        if compiled:
            from bayesnoise.inference.linalg.exp_kernels import exp

            work = np.empty(eta.shape)
            exp(eta.ravel(), -1.0, work.ravel())
        else:
            work = np.exp(-log_precision(eta))
        if np.any(self.stated):
            work += self.stated
        return np.maximum(work, self.floor, out=work)

    def mixture_of(self, draws: Coefficients, added: Any = None, to_past: Any = (0.0, 0.0)) -> Mixture:
        """Return the rows' predictive mixture, with a component for each draw.

        `added` holds two (rows, draws) arrays, which add to y and to η. `to_past` does the same for the
        earlier rows of a series.
        """
        weights = np.full(len(draws.w), 1 / len(draws.w))
        y, eta = self.phi @ draws.w.T, self.psi @ draws.u.T
        if added is not None:
            y, eta = y + added[0], eta + added[1]
        eta = scattered(eta, self.eta_variance, "eta")
        if self.past:
            y, eta, _ = self.past.condition(y, eta, draws.w.T, draws.u.T, draws.law, to_past)
        noise = self.noise(eta, compiled=eta.size >= COMPILE_FROM)
        return Mixture(
            y, self.y_variance, noise, weights, draws.law.tilted(self.tilt(draws.u.T)), True, self.conjugate
        )


def scattered(draws: np.ndarray, variance: np.ndarray, predictor: str) -> np.ndarray:
    """Return (rows, draws) values with Gaussian scatter added, by a fixed normal score for each draw."""
    if not variance.any():
        return draws
    places = (0.5 + _STRIDES[predictor] * np.arange(draws.shape[1])) % 1
    return draws + np.sqrt(variance) * special.ndtri(places)


def times_leading(matrix: RowMatrix, coefficients: np.ndarray) -> np.ndarray:
    """Return `matrix @ coefficients`. A dense matrix may lack the last columns, which are the groups'."""
    return matrix @ (coefficients[: matrix.shape[1]] if isinstance(matrix, np.ndarray) else coefficients)


class LeftOut(NamedTuple):
    mixture: Mixture  # of each row, given all the others
    khat: np.ndarray  # the Pareto shape of its importance weights, or NaN where there are none


class Posterior(ABC):
    """A posterior of w, u, the law's parameters and the learnt scales."""

    w_sd: np.ndarray  # the learnt scales, on the last axis
    u_sd: np.ndarray
    law: Law
    averages_w: bool
    averages_u: bool  # and over the law's parameters

    @property
    @abstractmethod
    def chains(self) -> int:
        """The number of chains, which is 0 for an approximation that has no draws of its own."""

    @property
    @abstractmethod
    def components(self) -> int:
        """The number of components in a row's predictive mixture."""

    @property
    @abstractmethod
    def centre(self) -> Coefficients: ...

    @abstractmethod
    def mixture(self, rows: Predictors) -> Mixture: ...

    @abstractmethod
    def moment_quantile(self, rows: Predictors, moment: Moment, q: float) -> np.ndarray:
        """A posterior quantile of E(t | parameters) or of Var(t | parameters), in the target's units."""

    @abstractmethod
    def linear_quantile(self, side: str, matrix: RowMatrix, q: float) -> np.ndarray:
        """A posterior quantile of `matrix` times w, on the side "mean", or else times u."""

    @abstractmethod
    def linear_moments(self, side: str, matrix: RowMatrix) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean and sd of `matrix` times w, on the side "mean", or else times u."""

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> Coefficients: ...

    @abstractmethod
    def scales(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The learnt scales, (n or 1, scales), that go with `draw` from a generator in the same state."""

    def by_chain(self, n: int, rng: np.random.Generator) -> Coefficients:
        """Return draws as (chain, draw, ...): the posterior's own, or else one chain of n fresh ones."""
        w, u, law = self.draw(n, rng)
        return Coefficients(w[None], u[None], law.arranged(lambda values: values[None]))

    @abstractmethod
    def moments(self, *, given_law: bool = False) -> tuple[Gaussian, Gaussian]:
        """Return the mean and covariance of w, and those of u.

        With `given_law` they are conditional on the law's parameters being at their centre.
        """

    @abstractmethod
    def left_out(self, rows: Predictors, observed: Observations) -> LeftOut:
        """Take each of these training rows out in turn, as many times as `observed.counts` says."""

    @property
    def sampler_stats(self) -> Mapping[str, np.ndarray]:
        return {}
