"""The mean and the variance of a target, given one component of a mixture."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bayesnoise.inference.rows.law import Law

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(4)  # for the variance of y
_TINY = 1e-300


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
    origin, reach, first, second = law.target(y), y + reach, np.zeros(y.shape), np.zeros(y.shape)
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

    Draws are on the last axis. Each variable is regressed on those before it, among all and among the few.
    """
    found, earlier = [], list[tuple[np.ndarray, np.ndarray]]()
    for values in variables:
        few, result = values[..., picks], values.mean(axis=-1, keepdims=True)
        whole, few = values - result, few - few.mean(axis=-1, keepdims=True)
        for whole_axis, few_axis in earlier:
            slope = _mean_product(whole, whole_axis)
            whole, few = whole - slope * whole_axis, few - _mean_product(few, few_axis) * few_axis
            result = result + slope * few_axis
        sd, few_sd = (np.sqrt(_mean_product(each, each)) + _TINY for each in (whole, few))
        earlier.append((whole / sd, few / few_sd))
        found.append(result + sd * earlier[-1][1])
    return found


def _mean_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.vecdot(a, b)[..., None] / a.shape[-1]
