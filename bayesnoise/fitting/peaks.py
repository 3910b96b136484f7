"""A process is equally rough everywhere. So on a plain with a few peaks, the evidence can call those noise.

Noise that truly varies helps the mean. Here it does harm, which shows in rows that are left out in turn.
"""

import numpy as np

from bayesnoise.design.layout import Layout
from bayesnoise.inference.mode.optimise import Mode
from bayesnoise.inference.mode.screening import Screen

_WORSE = 1.25  # times, in root mean square
_STANDARD_ERRORS = 2.0


def lost_peaks(layout: Layout, still: Mode, free: Mode) -> list[str]:
    """A sentence if the mean of the `free` fit is clearly worse than that under constant noise."""
    squares, weights = np.array([_left_out_errors(each) ** 2 for each in (still, free)]), layout.weights
    (before, after), change = np.average(squares, axis=1, weights=weights), squares[1] - squares[0]
    error = np.linalg.norm(weights * (change - after + before)) / weights.sum()
    if after < _WORSE**2 * before or after - before < _STANDARD_ERRORS * error:
        return []
    return [
        f"The noise has taken over part of the surface: the mean misses left-out rows by "
        f"{np.sqrt(after / before):.1f} times as much as it does under constant noise. Try "
        "transform='power', which evens out peaks, or give the noise fewer terms."
    ]


def _left_out_errors(mode: Mode) -> np.ndarray:
    rows = Screen.both(mode)[0]
    leverage = rows.curvature * rows.factor.row_variance(rows.matrix)
    return rows.slope / rows.curvature / np.maximum(1 - leverage, 1e-12)
