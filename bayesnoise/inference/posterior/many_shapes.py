"""The cdf of a mixture of very many draws of a two-piece t, near one of its quantiles.

Near a quantile, most draws put the point at about the same place x in their own piece. So for each draw a
polynomial stands in for Student's cdf around that place, in a loop that vectorises. The few draws that lie
further off get the cdf itself. Each draw's polynomial is interpolated in 1/ν, and its z in the exponent.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from bayesnoise._util.jit import lean_kernel
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.shapes import SkewT

Array = np.ndarray
_POINTS = 16  # of each interpolation, which is then good to about 1e-8
_NODES = chebyshev.chebpts1(_POINTS)
_TO_POWERS = np.linalg.inv(np.vander(_NODES, increasing=True))
_NARROW = 0.8  # a range of exponents for which half as many points will do
_TILE = 256  # draws, whose polynomials stay in the processor's cache while all the rows use them
_GAUSSIAN = 1e12  # degrees of freedom


class NearQuantile:
    """The cdf of each row's mixture, for points near its quantile q.

    A call takes a z for each of some rows, under the median law. `location` and `scale` are (rows, draws).
    """

    def __init__(self, location: Array, scale: Array, law: Law, q: float) -> None:
        self._location, self._scale, count = location, scale, location.shape[1]
        nu, skew = (
            np.broadcast_to(law.values.get(*each), count) for each in (("nu", _GAUSSIAN), ("skew", 0.0))
        )
        self._shape, typical = SkewT(nu, skew), np.median(skew)
        e = float(SkewT(np.median(nu), typical).quantile(q))
        self._centre = e * np.exp(-np.sign(e) * typical)
        self._reach = max(1.0, abs(self._centre) / 2)
        at, shares = _interpolation(1 / nu)
        polynomials = (
            _TO_POWERS @ special.stdtr(1 / at, self._centre + self._reach * _NODES[:, None]) @ shares
        )
        self._table = np.vstack([polynomials, np.exp(skew), np.exp(-skew), 1 / np.cosh(skew)])
        exponents = np.broadcast_to(law.values.get("exponent", 1.0), count)
        exponents, self._shares = _interpolation(exponents, _POINTS // (1 + (np.ptp(exponents) < _NARROW)))
        self._maps = law.arranged(np.median).target_map, law.with_values({"exponent": exponents}).target_map

    def __call__(self, x: Array, rows: Array) -> Array:
        central, at_points = self._maps
        z = at_points.forward(central.inverse(x)[:, None])[0] if central.parameters else x[:, None].copy()
        total = np.zeros(len(rows))
        far = np.zeros((len(rows), self._location.shape[1]), bool)
        where = self._location, self._scale, rows, self._centre, 1 / self._reach
        _sum_near(z, self._shares, *where, self._table, np.empty(_TILE), total, far)
        i, j = np.divmod(np.flatnonzero(far), far.shape[1])
        e = (np.vecdot(z[i], self._shares.T[j]) - self._location[rows[i], j]) / self._scale[rows[i], j]
        of_far = replace(self._shape, nu=self._shape.nu[j], skew=self._shape.skew[j]).cdf(e)
        return (total + np.bincount(i, of_far, len(rows))) / far.shape[1]


def _interpolation(values: Array, count: int = _POINTS) -> tuple[Array, Array]:
    """Return points across the range of the values, and (points, values) weights that interpolate to each."""
    middle, half = (values.max() + values.min()) / 2, np.ptp(values) / 2
    if not half:
        return values[:1], np.ones((1, len(values)))
    nodes = chebyshev.chebpts1(count)
    at_points, at_values = (chebyshev.chebvander(x, count - 1).T for x in (nodes, (values - middle) / half))
    return middle + half * nodes, np.linalg.inv(at_points) @ at_values


@lean_kernel
def _sum_near(
    z: Array,
    shares: Array,
    location: Array,
    scale: Array,
    rows: Array,
    centre: float,
    inverse_reach: float,
    c: Any,
    work: Array,
    totals: Array,
    far: Array,
) -> None:
    """Add up the cdfs of each row's near draws, and mark the far ones. Each draw's z is `z @ shares`."""
    for first in range(0, far.shape[1], _TILE):
        start, size = np.uint64(first), np.uint64(min(_TILE, far.shape[1] - first))  # unsigned, to vectorise
        for i, row in enumerate(rows):
            _fill_offsets(z[i], shares, location[row], start, work[:size])
            total = count = 0.0
            for k in range(size):
                j = start + k
                e, below, above = work[k] / scale[row, j], c[16, j], c[17, j]
                d = (e * (below if e < 0 else above) - centre) * inverse_reach
                near = 1.0 if abs(d) <= 1 else 0.0
                d = d if near else 0.0
                fourth = (d * d) * (d * d)
                value = c[12, j] + d * (c[13, j] + d * (c[14, j] + d * c[15, j]))
                value = c[8, j] + d * (c[9, j] + d * (c[10, j] + d * c[11, j])) + fourth * value
                value = c[4, j] + d * (c[5, j] + d * (c[6, j] + d * c[7, j])) + fourth * value
                value = c[0, j] + d * (c[1, j] + d * (c[2, j] + d * c[3, j])) + fourth * value
                lower, upper = value * above * c[18, j], 1 - (1 - value) * below * c[18, j]
                total = total + near * (lower if e < 0 else upper)
                count = count + 1 - near
                work[k] = near
            totals[i] += total
            if count:
                for k in range(size):
                    far[i, start + k] = work[k] == 0


@lean_kernel
def _fill_offsets(z: Array, shares: Array, location: Array, start: int, out: Array) -> None:
    """Fill `out` with `z @ shares − location`, for the draws from `start` on. z has one entry, or eights."""
    size = np.uint64(len(out))
    lone = z[0] if len(z) == 1 else 0.0
    for k in range(size):
        out[k] = lone - location[start + k]
    for first in range(0, len(z) - 1, 8):
        for k in range(size):
            total = 0.0
            for point in range(8):
                total += z[first + point] * shares[first + point, start + k]
            out[k] += total
