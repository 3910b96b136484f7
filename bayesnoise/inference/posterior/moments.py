"""The mean and the variance of a target, given one component of a mixture."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bayesnoise.inference.rows.law import Law

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(4)  # for the variance of y
_JITTER, _TINY = 1e-10, 1e-100  # added to a variance, as a share of it and outright, so that none is singular


class Moments(NamedTuple):
    mean: np.ndarray  # E[t]
    noise_variance: np.ndarray  # E[Var(t | parameters)]
    model_variance: np.ndarray  # Var[E(t | parameters)]


def by_quadrature(
    law: Law, y: np.ndarray, spread: np.ndarray, scale: np.ndarray, reach: np.ndarray
) -> Moments:
    """Return the moments where y has this `spread`. They follow the transform exactly up to y + `reach`."""
    nodes, shares = (_NODES, _WEIGHTS / _WEIGHTS.sum()) if spread.any() else (np.zeros(1), np.ones(1))
    y = y + np.sqrt(spread) * nodes[:, None, None]
    origin = law.target(y)
    reach = y + reach
    first = np.zeros(y.shape)
    second = np.zeros(y.shape)
    for e, weight in _noise_nodes(law, y, scale):
        excess = law.bounds.clip(law.target_map.tame_inverse(y + scale * e, reach)) - origin
        first += weight * excess
        second += weight * excess**2
    mean, noise = (np.tensordot(shares, each, 1) for each in (origin + first, second - first**2))
    return Moments(law.bounds.clip(mean), noise, np.tensordot(shares, (origin + first - mean) ** 2, 1))


def _noise_nodes(law: Law, y: np.ndarray, scale: np.ndarray) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    if law.bounds.are_open:
        return zip(*law.shape.quadrature(2), strict=True)
    lower, upper = ((law.target_map.forward(np.array([each]))[0] - y) / scale for each in law.bounds)
    return law.shape.clipped_quadrature(lower, upper)


def matched(variables: list[np.ndarray], picks: np.ndarray) -> list[np.ndarray]:
    """Return a few draws of each variable, moved so that they have the means and covariances of all.

    Draws are on the last axis. The few are whitened by their own covariance, and coloured by that of all.
    """
    means = [each.mean(axis=-1, keepdims=True) for each in variables]
    few = [each[..., picks] - each[..., picks].mean(axis=-1, keepdims=True) for each in variables]
    whole = [each - mean for each, mean in zip(variables, means, strict=True)]
    change = _root_of_covariance(whole) @ np.linalg.inv(_root_of_covariance(few))
    moved = change @ np.stack(np.broadcast_arrays(*few), axis=-2)
    # A variable depends only on those before it, so leading ones that all rows share stay shared.
    are_shared = np.logical_and.accumulate([each.ndim < 2 for each in variables])
    return [
        mean + (moved[0, i] if is_shared else moved[:, i])
        for i, (mean, is_shared) in enumerate(zip(means, are_shared, strict=True))
    ]


def _root_of_covariance(centred: list[np.ndarray]) -> np.ndarray:
    """Return the lower Cholesky factor of each row's covariance, as (rows, variables, variables)."""
    count = len(centred)
    rows = max(len(each) for each in centred if each.ndim == 2)
    covariance = np.zeros((rows, count, count))
    for i, j in zip(*np.tril_indices(count), strict=True):
        covariance[:, i, j] = np.vecdot(centred[i], centred[j]) / centred[i].shape[-1]
    variances = np.einsum("nii->ni", covariance)
    variances += _JITTER * variances + _TINY
    return np.linalg.cholesky(covariance)
