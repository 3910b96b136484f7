"""The Matérn 5/2 correlation, and its basis on inducing points. Points are rows, in length scales.

    k(r) = (1 + a + a²/3) exp(−a),  a = √5 r

With K = RᵀR among the inducing points Z, the columns k(x, Z) R⁻¹ under independent standard normal weights
have the covariance q(x, x′) = k(x, Z) K⁻¹ k(Z, x′). That equals k at the points, and fades away from them.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from .factor import Factor

_JITTER = 1e-10  # on K's diagonal
_RESOLVED = 1e-8  # a site with less variance left than this adds only rounding error
_FAR = 200.0  # in a; beyond it the correlation is as good as 0, and would underflow, which is slow
_FEWEST_POINTS = 20
_LEFT_A_POINT = 0.03  # in variances of a site's noise: a small share of the error that each column brings


class Correlation(NamedTuple):
    value: np.ndarray
    slope: np.ndarray  # times the squared distance along an input, the derivative in its ln length

    @classmethod
    def between(cls, x: np.ndarray, points: np.ndarray) -> "Correlation":
        return cls.at(cdist(x, points))

    @classmethod
    def at(cls, distance: np.ndarray) -> "Correlation":
        a = np.minimum(np.sqrt(5) * distance, _FAR)
        slope = np.exp(-a)
        value = a * slope  # from here on in place, which takes half the time on a large matrix
        slope += value
        value *= a
        value /= 3
        value += slope
        slope *= 5 / 3
        return cls(value, slope)


def whitening(among_points: np.ndarray) -> Factor:
    """Return the factor of K, the correlations among the inducing points.

    Its `loadings` turn correlations with the points into the columns of the basis.
    """
    return Factor.of(among_points + _JITTER * np.eye(len(among_points)))


def left_out(columns: np.ndarray) -> np.ndarray:
    """Return k(x, x) − q(x, x) for each row: the share of the variance that the basis leaves out."""
    return np.maximum(1 - np.einsum("nm,nm->n", columns, columns), 0)


def choose_points(sites: np.ndarray, importance: np.ndarray, most: int) -> np.ndarray:
    """The positions of inducing points among the sites, by a pivoted Cholesky factorisation.

    `importance` is the process's variance over that of each site's noise. Each new point is the site where
    most of that is still left out, until little is.
    """
    columns = np.empty((min(most, len(sites)), len(sites)))
    left = np.ones(len(sites))
    chosen: list[int] = []
    for j in range(len(columns)):
        missed = np.where(left > _RESOLVED, importance * left, 0)
        if not missed.any() or (j >= _FEWEST_POINTS and missed.sum() < _LEFT_A_POINT * j):
            break
        chosen.append(best := int(np.argmax(missed >= missed.max() * (1 - 1e-6))))  # rounding breaks no tie
        correlation = Correlation.between(sites[[best]], sites).value[0]
        columns[j] = (correlation - columns[:j, best] @ columns[:j]) / np.sqrt(left[best])
        left -= columns[j] ** 2
    return np.array(chosen)
