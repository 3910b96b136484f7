"""The four non-zero cubic B-splines at each point, by SciPy or, for many points, by compiled code.

That is five times as fast. With SciPy alone, fitting `y ~ s(x)` to a million rows takes 1.8 times as long.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

COMPILE_FROM = 5_000  # points; below this, loading numba costs more than it saves


def cubic_bsplines(z: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and values of the B-splines that are non-zero at each z, as (4, n) each.

    Each z must lie in [knots[3], knots[-4]].
    """
    index, value = np.empty((4, len(z)), np.int32), np.empty((4, len(z)))
    if len(z) >= COMPILE_FROM:
        _compiled()(z, knots, index, value)
        return index, value
    from scipy.interpolate import BSpline

    matrix = BSpline.design_matrix(z, knots, 3, extrapolate=True)
    index[:] = matrix.indices.reshape(-1, 4).T
    value[:] = matrix.data.reshape(-1, 4).T
    return index, value


@cache
def _compiled() -> Callable[..., Any]:
    from bayesnoise._util.jit import kernel

    return kernel(_de_boor)


def _de_boor(z: np.ndarray, t: np.ndarray, index: np.ndarray, value: np.ndarray) -> None:
    inner = t[4:-4].copy()
    for n in range(len(z)):
        x, i = z[n], 3
        for j in range(len(inner)):  # counting has no branch to mispredict, unlike bisection
            i += inner[j] <= x
        l1, l2, l3 = x - t[i], x - t[i - 1], x - t[i - 2]
        r1, r2, r3 = t[i + 1] - x, t[i + 2] - x, t[i + 3] - x
        a = 1 / (r1 + l1)
        b0, b1 = r1 * a / (r1 + l2), l1 * a / (r2 + l1)
        c0 = r1 * b0 / (r1 + l3)
        c1 = (l2 * b0 + r2 * b1) / (r2 + l2)
        c2 = l1 * b1 / (r3 + l1)
        value[0, n], value[1, n] = r1 * c0, l3 * c0 + r2 * c1
        value[2, n], value[3, n] = l2 * c1 + r3 * c2, l1 * c2
        for j in range(4):
            index[j, n] = i - 3 + j
