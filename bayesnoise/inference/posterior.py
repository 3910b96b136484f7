"""What every method's posterior answers, so that no caller asks which method ran."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from .law import Law
from .likelihood import LOG_PRECISION_LIMIT, Observations
from .mixture import Mixture

Moment = Literal["mean", "noise_variance"]


class Coefficients(NamedTuple):
    """One point, or draws along the first axes."""

    w: np.ndarray
    u: np.ndarray
    law: Law


class Gaussian(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray


class Predictors(NamedTuple):
    """Some rows, as a posterior needs them."""

    phi: np.ndarray
    psi: np.ndarray
    floor: float = 0.0  # the least variance of the noise
    stated: np.ndarray | float = 0.0  # (rows, 1): the variance of each row's known error
    conjugate: bool = False  # as in a `Mixture`

    def noise(self, log_precision: np.ndarray) -> np.ndarray:
        """The noise's squared scale."""
        variance = np.exp(-np.clip(log_precision, -LOG_PRECISION_LIMIT, LOG_PRECISION_LIMIT))
        return np.maximum(variance, self.floor) + self.stated

    def mixture_of(self, draws: Coefficients) -> Mixture:
        weights = np.full(len(draws.w), 1 / len(draws.w))
        noise = self.noise(self.psi @ draws.u.T)
        return Mixture(
            self.phi @ draws.w.T, np.zeros((1, 1)), noise, weights, draws.law, True, self.conjugate
        )


class LeftOut(NamedTuple):
    mixture: Mixture  # of each row, given all the others
    khat: np.ndarray  # the Pareto shape of its importance weights, or NaN where there are none


class Posterior(ABC):
    """Of w, u, the law's parameters and the learnt scales."""

    w_sd: np.ndarray  # the learnt scales, on the last axis
    u_sd: np.ndarray
    law: Law
    averages_w: bool
    averages_u: bool  # and over the law's parameters

    @property
    @abstractmethod
    def chains(self) -> int:
        """0 for an approximation that has no draws of its own."""

    @property
    @abstractmethod
    def components(self) -> int:
        """How many a row's mixture has."""

    @property
    @abstractmethod
    def centre(self) -> Coefficients: ...

    @abstractmethod
    def mixture(self, rows: Predictors) -> Mixture: ...

    @abstractmethod
    def moment_quantile(self, rows: Predictors, moment: Moment, q: float) -> np.ndarray:
        """A posterior quantile of E(t | parameters) or of Var(t | parameters), in the target's units."""

    @abstractmethod
    def linear_quantile(self, side: str, matrix: np.ndarray, q: float) -> np.ndarray:
        """A posterior quantile of `matrix` times w, on the side "mean", or else times u."""

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> Coefficients: ...

    @abstractmethod
    def by_chain(self, n: int, rng: np.random.Generator) -> Coefficients:
        """(chain, draw, ...): its own draws, or else one chain of n fresh ones."""

    @abstractmethod
    def moments(self, *, given_law: bool = False) -> tuple[Gaussian, Gaussian]:
        """Of w and of u. With `given_law`, where the law's parameters are at their centre."""

    @abstractmethod
    def left_out(self, rows: Predictors, observed: Observations) -> LeftOut:
        """Take each of these training rows out in turn, as many times as `observed.counts` says."""

    @property
    def sampler_stats(self) -> Mapping[str, np.ndarray]:
        return {}
