"""The continuous ranked probability score of a mixture, in the target's units. Lower is better.

With F the predictive cdf, CRPS = ∫ F² dx below the target + ∫ (1 − F)² dx above it. A bound settles only one
of the two, so a censored row gets that one. Under a log the upper tail is the one that moments are taken
with, since heavy tails would otherwise have no finite score.
"""

from typing import NamedTuple

import numpy as np

from .mixture import Mixture
from .posterior import scattered

_MANY = 64  # components, beyond which sorting points is cheaper than averaging cdfs
_POINTS, _MOST_A_DRAW = 4000, 4  # more would be finer than the draws themselves are
_STRIDE = 3**0.5  # as in `scattered`, whose strides it must not share
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_STEP = 1e-3  # of a central difference, in scales of the mixture


class Parts(NamedTuple):
    below: np.ndarray
    above: np.ndarray


def crps(mixture: Mixture, t: np.ndarray, censored: np.ndarray | None = None) -> np.ndarray:
    """Where `censored` is −1 or 1 the truth is below or above t."""
    is_many = mixture.means.shape[1] > _MANY
    below, above = (_by_points if is_many else _by_quadrature)(mixture, np.where(np.isinf(t), 0, t))
    sides = 0 if censored is None else censored
    return np.where(np.isinf(t), np.inf, below * (sides >= 0) + above * (sides <= 0))


def _by_quadrature(mixture: Mixture, t: np.ndarray) -> Parts:
    """Over the angle a in z = centre + scale · tan a, in three pieces that meet at the centre and at t.

    Between those two the integrand tends to 1, so its shortfall from 1 is integrated instead.
    """
    parts, target_map = mixture.components, mixture.law.arranged(np.median).target_map
    centre = mixture.average(parts.location)
    scale = 2 * np.hypot(
        np.exp(mixture.average(np.log(parts.scale))),
        np.sqrt(mixture.average((parts.location - centre[:, None]) ** 2)),
    )
    target = target_map.forward(t)[0]
    angle, reach = (
        np.arctan((target - centre) / scale),
        np.maximum(mixture.reach(centre[:, None])[:, 0], target),
    )

    def integral(start: np.ndarray, end: np.ndarray, side: np.ndarray, *, shortfall: bool) -> np.ndarray:
        total = np.zeros(len(t))
        for node, weight in zip(_NODES, _WEIGHTS, strict=True):
            a = (start + end + node * (end - start)) / 2
            z, step = centre + scale * np.tan(a), _STEP * scale / np.cos(a)
            rise = target_map.tame_inverse(z + step, reach) - target_map.tame_inverse(z - step, reach)
            if target_map.parameters:
                cdf = mixture.cdf(target_map.inverse(z))
            else:
                cdf = mixture.average(parts.law.shape.cdf((z[:, None] - parts.location) / parts.scale))
            tail = np.where(side < 0, cdf, np.where(cdf > 1 - 1e-14, 0, 1 - cdf))
            total += weight * (tail * (2 - tail) if shortfall else tail**2) * rise / np.cos(a)
        return total * np.abs(end - start) / (4 * _STEP)

    up, edge = np.ones(len(t)), np.full(len(t), np.pi / 2)
    below = integral(-edge, np.minimum(angle, 0), -up, shortfall=False)
    above = integral(np.maximum(angle, 0), edge, up, shortfall=False)
    between = np.abs(t - target_map.inverse(centre)) - integral(0 * angle, angle, angle, shortfall=True)
    return Parts(below + between * (angle > 0), above + between * (angle <= 0))


def _by_points(mixture: Mixture, t: np.ndarray) -> Parts:
    """Exact for weighted points that stand in for the draws. Between them they take the noise's quantiles."""
    count = mixture.means.shape[1]
    total = count * int(np.clip(_POINTS // count, 1, _MOST_A_DRAW))
    picks, ranks = np.arange(total) % count, np.argsort(np.arange(total) * _STRIDE % 1)
    law = mixture.law.arranged(lambda values: values[..., picks])
    y = scattered(
        mixture.means[:, picks], np.broadcast_to(mixture.spread, mixture.means.shape)[:, picks], "y"
    )
    z = y + np.sqrt(mixture.noise)[:, picks] * law.shape.quantile((ranks + 0.5) / total)
    reach = np.maximum(mixture.reach(y), law.target_map.forward(t[:, None])[0])
    excess = law.target_map.tame_inverse(z, reach) - t[:, None]
    order = np.argsort(excess, axis=1)
    weights = np.broadcast_to(mixture.weights[..., picks] * (count / total), excess.shape)
    excess, weights = (np.take_along_axis(each, order, axis=1) for each in (excess, weights))
    cdf = np.cumsum(weights, axis=1) - weights / 2
    return Parts(
        2 * np.sum(weights * cdf * np.maximum(-excess, 0), axis=1),
        2 * np.sum(weights * (1 - cdf) * np.maximum(excess, 0), axis=1),
    )
