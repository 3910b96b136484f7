"""The derivatives of the evidence in the scales of a side that has groups.

With P the prior precision, P_a its derivative in scale a, and m and S the posterior's mean and covariance:

    gradient = ½ tr(P_a (mmᵀ + S))
    Hessian  = ½ tr(P_ab (mmᵀ + S)) − mᵀP_a S P_b m − ½ tr(S P_a S P_b)

plus those of the normalisers and the hyperpriors. P repeats one small matrix for each level of a population,
so the traces need only sums over the levels. A block with a learnt sd is a population of one effect.
"""

import itertools
from typing import Any

import numpy as np

from bayesnoise.inference.linalg.bordered import Bordered, each_level
from bayesnoise.inference.linalg.factor import Factor
from bayesnoise.inference.priors.population import Population
from bayesnoise.inference.priors.prior import Prior

_STEP = 1e-4  # of finite differences in the small matrices


def population_derivatives(
    prior: Prior, mean: np.ndarray, factor: Factor, log_sd: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    gradient, curvature = prior.scale_derivatives(log_sd)
    hessian = np.diag(curvature)
    pulls = np.zeros((len(mean), len(log_sd)))
    moments = _Moments(factor, prior.eliminated)
    slopes = {}
    for each in prior.every_population:
        own, offsets = log_sd[each.scales], each.of(mean - prior.mean)
        slopes[each], second = _precision_derivatives(each, own)
        squares = offsets @ offsets.T + moments.within(each)
        gradient[each.scales] += 0.5 * np.tensordot(slopes[each], squares)
        hessian[np.ix_(each.scales, each.scales)] += 0.5 * np.tensordot(second, squares)
        pulls[each.columns, each.scales] = (slopes[each] @ offsets).reshape(len(own), -1).T
    for a, b in itertools.combinations_with_replacement(slopes, 2):
        half = np.einsum("sij,ikjl->skl", slopes[a], moments.between(a, b))
        traces = 0.5 * np.tensordot(half, slopes[b], ((1, 2), (1, 2)))
        hessian[np.ix_(a.scales, b.scales)] -= traces
        hessian[np.ix_(b.scales, a.scales)] -= traces.T * (a is not b)
    whitened = factor.whiten(pulls)
    return gradient, hessian - whitened.T @ whitened


def _precision_derivatives(population: Population, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    steps = _STEP * np.eye(len(at))
    return _slopes(population, at), (_slopes(population, at + steps) - _slopes(population, at - steps)) / (
        2 * _STEP
    )


def _slopes(population: Population, at: np.ndarray) -> np.ndarray:
    steps = _STEP * np.eye(at.shape[-1])
    up, down = (population.precision(at[..., None, :] + sign * steps) for sign in (1, -1))
    return (up - down) / np.sinh(2 * _STEP)  # exact for the exp(−2 ln sd) of a lone effect


class _Moments:
    """Sums over the levels of the posterior's covariance S, and of products of two of its entries."""

    def __init__(self, factor: Any, eliminated: Population | None) -> None:
        self.factor = factor
        self.covariance = Bordered.of(factor.covariance)
        self.eliminated = eliminated

    def within(self, each: Population) -> np.ndarray:
        if each is self.eliminated:
            return self.covariance.blocks.sum(axis=0)
        return np.einsum("imjm->ij", self._part(each, each))

    def between(self, a: Population, b: Population) -> np.ndarray:
        """Return an array whose [i, k, j, l] is Σ S[im, kn] S[jm, ln] over the levels m of a and n of b."""
        if a is not self.eliminated:
            part = self._part(a, b)
            return np.tensordot(part, part, ((1, 3), (1, 3)))
        # Two levels covary by C_m C_nᵀ, and one level has its own covariance besides.
        through = each_level(self.factor.slopes, self.factor.root)
        products = np.tensordot(through, through, (0, 0))
        whole = self.covariance.blocks
        indirect = whole - self.factor.own_covariance
        direct = np.tensordot(whole, whole, (0, 0)) - np.tensordot(indirect, indirect, (0, 0))
        return np.tensordot(products, products, ((1, 3), (1, 3))).transpose(0, 2, 1, 3) + direct

    def _part(self, a: Population, b: Population) -> np.ndarray:
        """Return the block of S between two populations, of which a is not the eliminated one.

        Its shape is (a's effects, a's levels, b's effects, b's levels).
        """
        if b is self.eliminated:
            part = self.covariance.below[:, :, a.columns].T
        else:
            part = self.covariance.corner[a.columns, b.columns]
        return part.reshape(a.effects, a.levels, b.effects, b.levels)
