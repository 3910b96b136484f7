"""The Gaussian that the levels of a grouping factor are drawn from, and the prior of a side that has some.

Correlations are learnt beside the sds, as further scales. The scale of a partial correlation ρ is
√((1 + ρ)/(1 − ρ)), the sd of a sum over that of a difference, so its log is atanh ρ and any value is allowed.
The prior is uniform over correlation matrices (Lewandowski, Kurowicka and Joe 2009, with η = 1).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from .bordered import Bordered, Partition, transposed
from .problem import Prior

_WIDEST = 30.0  # atanh ρ, far beyond any that a posterior reaches


@dataclass(frozen=True, eq=False)
class Population:
    """Scales are given by their logs, on the last axis: the sd of each effect, and then one for each pair."""

    start: int  # of its coefficients
    levels: int
    scales: np.ndarray  # their places among the side's
    pairs: tuple[tuple[int, int], ...] = ()  # the effects (i, j) that are correlated, with i > j

    @property
    def effects(self) -> int:
        return len(self.scales) - len(self.pairs)

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.effects * self.levels)

    def of(self, coefficients: np.ndarray) -> np.ndarray:
        """(..., effects, levels)."""
        return coefficients[..., self.columns].reshape(*coefficients.shape[:-1], self.effects, self.levels)

    def root(self, log_scales: np.ndarray) -> np.ndarray:
        """The lower Cholesky factor of the covariance of one level's effects."""
        q = self.effects
        angles = np.zeros((*log_scales.shape[:-1], q, q))
        for place, (i, j) in enumerate(self.pairs, q):
            angles[..., i, j] = np.clip(log_scales[..., place], -_WIDEST, _WIDEST)
        left = np.cosh(angles) / np.cumprod(np.cosh(angles), axis=-1)  # the sd that earlier effects leave
        return np.exp(log_scales[..., :q, None]) * (np.tanh(angles) + np.eye(q)) * left

    def precision(self, log_scales: np.ndarray) -> np.ndarray:
        sds = np.exp(log_scales[..., : self.effects])
        inverse = (
            np.linalg.inv(self.root(log_scales * (np.arange(len(self.scales)) >= self.effects)))
            / sds[..., None, :]
        )
        return transposed(inverse) @ inverse

    @cached_property
    def shapes(self) -> np.ndarray:
        """Under the prior, each pair's (1 + ρ)/2 is Beta(shape, shape)."""
        return np.array([(1 + sum(k == j for _, k in self.pairs)) / 2 for _, j in self.pairs])

    def pair_penalty(self, log_scales: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The pairs' share of the levels' normalisers, with their own prior; its slopes and curvatures."""
        angles, weight = log_scales[self.effects :], 2 * self.shapes - self.levels
        log_cosh, rho = np.logaddexp(angles, -angles) - np.log(2), np.tanh(angles)
        return float(weight @ log_cosh), weight * rho, weight * (1 - rho**2)


@dataclass(frozen=True, eq=False)
class GroupedPrior(Prior):
    """The last population is that of the factor that is eliminated. `hyper` has no rows for the pairs."""

    populations: tuple[Population, ...] = ()

    @property
    def groups(self) -> int:
        return len(self.hyper) + sum(len(each.pairs) for each in self.populations)

    @cached_property
    def uncorrelated(self) -> Prior:
        return Prior(self.mean, self.sd, self.group, self.hyper, linked=self.linked)

    @cached_property
    def every_population(self) -> list[Population]:
        """Those that have effects, after one for each other block whose sd is learnt."""
        taken = {int(j) for each in self.populations for j in each.scales}
        blocks = {j: np.flatnonzero(self.group == j) for j in range(len(self.hyper)) if j not in taken}
        others = [Population(int(own[0]), len(own), np.array([j])) for j, own in blocks.items()]
        return others + [each for each in self.populations if each.effects]

    @property
    def partition(self) -> Partition:
        last = self.populations[-1]
        return Partition(last.levels, last.effects, len(self.mean) - last.columns.stop)

    def precision_matrix(self, log_sd: np.ndarray) -> Any:
        *others, last = self.populations
        corner = np.diag(self.partition.split(self.precision(log_sd))[0])
        for each in others:
            corner[each.columns, each.columns] = np.kron(
                each.precision(log_sd[each.scales]), np.eye(each.levels)
            )
        blocks = np.broadcast_to(
            last.precision(log_sd[last.scales]), (last.levels, last.effects, last.effects)
        )
        return Bordered.block_diagonal(corner, blocks, self.partition.tail)

    def penalty(self, coefficients: np.ndarray, log_sd: np.ndarray) -> tuple[float, np.ndarray]:
        offset = coefficients - self.mean
        pull = self.precision(log_sd) * offset
        for each in self.populations:
            if each.pairs:
                pull[each.columns] = (each.precision(log_sd[each.scales]) @ each.of(offset)).ravel()
        return 0.5 * float(offset @ pull), pull

    def scale_penalty(self, log_sd: np.ndarray) -> float:
        of_pairs = sum(each.pair_penalty(log_sd[each.scales])[0] for each in self.populations if each.pairs)
        return self.uncorrelated.scale_penalty(log_sd[: len(self.hyper)]) + of_pairs

    @property
    def log_normaliser(self) -> float:
        of_pairs = sum(special.betaln(0.5, each.shapes).sum() for each in self.populations)
        return self.uncorrelated.log_normaliser - float(of_pairs)

    def starting_log_sd(self, default: float) -> np.ndarray:
        return np.pad(super().starting_log_sd(default), (0, self.groups - len(self.hyper)))
