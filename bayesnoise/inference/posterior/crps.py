"""The continuous ranked probability score of a mixture, in the target's units. Lower is better.

With F the predictive cdf, CRPS = ∫ F² dx below the target + ∫ (1 − F)² dx above it. A bound settles only one
of the two, so a censored row gets that one. Under a log the upper tail is the one that moments are taken
with, since heavy tails would otherwise have no finite score.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesnoise.inference.rows.readings import Bounds

from .base import scattered
from .mixture import Mixture

_FEW = 64  # components, up to which the sum over their pairs is cheap
_MANY = 400  # beyond these, points are fine enough, and sorting them is cheaper than averaging cdfs
_FEW_DRAWS, _COPIES = 2000, 4  # so few draws get so many points each, and more get one
_STRIDE = 3**0.5  # as in `scattered`, whose strides it must not share
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_LEAST_WEIGHT = 1e-6
_STEP = 1e-3  # of a central difference, in scales of the mixture


class Parts(NamedTuple):
    below: np.ndarray
    above: np.ndarray


def crps(mixture: Mixture, t: np.ndarray, censored: np.ndarray | None = None) -> np.ndarray:
    """Return each row's CRPS at t. Where `censored` is −1 or 1 the truth is below or above t."""
    if not mixture.law.bounds.are_open:
        return _of_clipped(mixture, t, censored)
    finite = np.where(np.isinf(t), 0, t)
    sides = np.zeros(len(t)) if censored is None else censored
    if (count := mixture.means.shape[1]) > _MANY:
        parts = _by_points(mixture, finite)
    elif count <= _FEW and mixture.law.is_plain and not sides.any():
        return np.where(np.isinf(t), np.inf, _of_gaussians(_pruned(mixture), finite))
    else:
        parts = _by_quadrature(_pruned(mixture), finite)
    return np.where(np.isinf(t), np.inf, parts.below * (sides >= 0) + parts.above * (sides <= 0))


def _of_clipped(mixture: Mixture, t: np.ndarray, censored: np.ndarray | None) -> np.ndarray:
    """Return the CRPS of a target with bounds, by integrating between them.

    Beyond them the cdf is 0 or 1, so a target there adds its gap.
    """
    bounds, unclipped = mixture.law.bounds, mixture.within(Bounds())
    sides = np.zeros(len(t)) if censored is None else censored
    inside = bounds.clip(t)
    found = crps(unclipped, inside, sides) + np.abs(t - inside) * (sides * (t - inside) >= 0)
    for end, inward in zip(bounds, (1, -1), strict=True):
        if np.isfinite(unclipped.law.target_map.forward(np.array([end]))[0]).all():
            beyond = crps(unclipped, np.full(len(t), end), np.full(len(t), inward))
            found -= beyond * (sides != -inward)
    return np.maximum(found, 0)


def _pruned(mixture: Mixture) -> Mixture:
    """Return the mixture without the far nodes of a quadrature, which matter only to densities."""
    if mixture.weights.ndim > 1:
        return mixture
    kept = mixture.weights > _LEAST_WEIGHT
    means, spread, noise = (
        each[:, kept] for each in np.broadcast_arrays(mixture.means, mixture.spread, mixture.noise)
    )
    weights = mixture.weights[kept] / mixture.weights[kept].sum()
    law = mixture.law.arranged(lambda x: x[..., kept])
    return replace(mixture, means=means, spread=spread, noise=noise, weights=weights, law=law)


def _of_gaussians(mixture: Mixture, t: np.ndarray) -> np.ndarray:
    """Return the CRPS of a mixture of Gaussians, E|X − t| − ½ E|X − X′|, in closed form."""
    means = mixture.means
    variances = mixture.spread + mixture.noise
    target_map = mixture.law.target_map

    def mean_size(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        width = np.sqrt(2 * variance)
        return mean * special.erf(mean / width) + width * np.exp(-((mean / width) ** 2)) / np.sqrt(np.pi)

    weights = mixture.weights
    total = mixture.average(mean_size(means - target_map.forward(t)[0][:, None], variances))
    total -= mixture.average(weights * np.sqrt(variances / np.pi))
    for i in range(1, means.shape[1]):
        apart = mean_size(means[:, :i] - means[:, [i]], variances[:, :i] + variances[:, [i]])
        total -= weights[..., i] * np.sum(weights[..., :i] * apart, axis=1)
    return total * target_map.scale


def _by_quadrature(mixture: Mixture, t: np.ndarray) -> Parts:
    """Return the two parts of the CRPS, by quadrature over the angle a in z = centre + scale · tan a.

    The range is in three pieces, which meet at the centre and at t. Between those two the integrand tends to
    1, so its shortfall from 1 is integrated instead.
    """
    parts, target_map = mixture.components, mixture.law.arranged(np.median).target_map
    centre = mixture.average(parts.location)
    scale = 2 * np.hypot(
        np.exp(mixture.average(np.log(parts.scale))),
        np.sqrt(mixture.average((parts.location - centre[:, None]) ** 2)),
    )
    target = target_map.forward(t)[0]
    angle = np.arctan((target - centre) / scale)
    reach = np.maximum(mixture.reach(centre[:, None])[:, 0], target)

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
    """Return the two parts of the CRPS, exactly for weighted points that stand in for the draws.

    Between them, the points take evenly spaced quantiles of the noise.
    """
    count = mixture.means.shape[1]
    copies = _COPIES if count <= _FEW_DRAWS else 1
    # A draw's copies lie in different slices of the noise, and in mirror image from one slice to the next.
    within = np.argsort(np.arange(count) * _STRIDE % 1)
    ranks = np.concatenate([k * count + (count - 1 - within if k % 2 else within) for k in range(copies)])

    def copied(values: np.ndarray) -> np.ndarray:
        return np.tile(values, copies) if values.shape[-1] == count else values

    law = mixture.law.arranged(copied)
    y = scattered(copied(mixture.means), copied(mixture.spread), "y")
    z = y + copied(np.sqrt(mixture.noise)) * law.shape.quantile((ranks + 0.5) / len(ranks))
    reach = z if law.is_affine else np.maximum(mixture.reach(y), law.target_map.forward(t[:, None])[0])
    excess = law.target_map.tame_inverse(z, reach) - t[:, None]
    weights = copied(mixture.weights) / copies
    if np.ptp(weights):
        order = np.argsort(excess, axis=1)
        excess, weights = (
            np.take_along_axis(each, order, 1) for each in np.broadcast_arrays(excess, weights)
        )
    else:
        excess.sort(axis=1)  # several times as fast
    cdf = np.cumsum(weights, axis=-1) - weights / 2
    return Parts(
        -2 * np.vecdot(np.minimum(excess, 0), weights * cdf),
        2 * np.vecdot(np.maximum(excess, 0), weights * (1 - cdf)),
    )
