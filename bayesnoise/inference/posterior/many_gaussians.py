"""Quantiles of mixtures of very many Gaussians, of equal weights.

Near a quantile, most components put the point at about the same normal score. So one polynomial stands in for
Φ around that score, in a loop that vectorises, and the components that lie further off get Φ itself.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from bayesnoise._util.jit import lean_kernel

Array = np.ndarray
_REACH, _DEGREE = 1.25, 19  # the polynomial is within 1e-14 of Φ, this far to either side
_SECANT_STEPS = 8
_SETTLED = 1e-10  # the product of the last two errors in normal scores, which is about the next


def quantiles(location: Array, scale: Array, score: float) -> Array:
    """Return each row's quantile at the probability Φ(score), or NaN where secant steps don't settle it.

    `location` and `scale` are (rows, components).
    """
    out = np.empty(len(location))
    _solve(location, scale, score, _polynomial(score), np.empty(location.shape[1]), out)
    return out


@lru_cache(maxsize=64)
def _polynomial(score: float) -> Array:
    """Return the coefficients of a polynomial in d that fits Φ(score + d), from the lowest power."""
    fitted = Chebyshev.interpolate(lambda d: special.ndtr(score + d), _DEGREE, [-_REACH, _REACH])
    coefficients = fitted.convert(kind=Polynomial).coef
    return np.pad(coefficients, (0, _DEGREE + 1 - len(coefficients)))


@lean_kernel
def _solve(
    location: Array, scale: Array, score: float, polynomial: Array, inverse: Array, out: Array
) -> None:
    wanted = math.erfc(-score / math.sqrt(2)) / 2
    density = math.exp(-(score**2) / 2) / math.sqrt(2 * math.pi)
    for row in range(len(out)):
        centre, spread = _prepare(location[row], scale[row], inverse)
        x, out[row] = centre + spread * score, np.nan
        last = (_cdf(x, location[row], inverse, score, polynomial) - wanted) / density
        step = -last * spread
        for _ in range(_SECANT_STEPS):
            x += step
            now = (_cdf(x, location[row], inverse, score, polynomial) - wanted) / density
            step *= 0.0 if now == last else now / (last - now)
            if abs(now * last) < _SETTLED and abs(step) < 1e-6 * spread:
                out[row] = x + step
                break
            last = now


@lean_kernel
def _prepare(location: Array, scale: Array, inverse: Array) -> tuple[float, float]:
    """Fill in 1/scale, and return the mixture's centre and about its sd."""
    first = second = width = 0.0
    origin, count = location[0], len(location)
    for j in range(count):
        first += location[j] - origin
        second += (location[j] - origin) ** 2
        width += scale[j]
        inverse[j] = 1 / scale[j]
    return origin + first / count, math.sqrt(second / count - (first / count) ** 2 + (width / count) ** 2)


@lean_kernel
def _cdf(x: float, location: Array, inverse: Array, score: float, c: Array) -> float:
    """Return one mixture's cdf at x.

    The polynomial is written out, and has no branch around it, so that the loop vectorises.
    """
    total = far = 0.0
    for j in range(len(location)):
        d = (x - location[j]) * inverse[j] - score
        near = 1.0 if abs(d) <= _REACH else 0.0
        d = d if near else 0.0
        fourth = (d * d) * (d * d)
        value = c[16] + d * (c[17] + d * (c[18] + d * c[19]))
        value = c[12] + d * (c[13] + d * (c[14] + d * c[15])) + fourth * value
        value = c[8] + d * (c[9] + d * (c[10] + d * c[11])) + fourth * value
        value = c[4] + d * (c[5] + d * (c[6] + d * c[7])) + fourth * value
        total += near * (c[0] + d * (c[1] + d * (c[2] + d * c[3])) + fourth * value)
        far += 1 - near
    for j in range(len(location) if far else 0):
        d = (x - location[j]) * inverse[j] - score
        if not abs(d) <= _REACH:
            total += math.erfc(-(d + score) / math.sqrt(2)) / 2
    return total / len(location)
