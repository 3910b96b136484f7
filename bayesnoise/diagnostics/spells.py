"""Noise that comes in spells: large residuals follow large ones, whatever their signs.

A curve that the noise misses also makes neighbours alike in size. So along an input, a spell must remain when
a curve like the noise's own is taken out.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayesnoise.results.fitted import Fitted

from .leave_one_out import LeaveOneOut
from .residuals import FALSE_ALARM
from .serial import less_curve, orderings, residuals_at, row_order

_WINDOWS = (1, 5, 25)  # how many earlier rows are averaged, for short spells and for long ones
_LEAST_ROWS = 100
_LEAST_CORRELATION = 0.1  # the smallest that matters
_LARGEST = 3.0  # a residual counts as no larger, so that two outliers side by side are no spell
_KNOTS, _ROWS_A_KNOT = 12, 100  # the curve that is taken out has at most so many knots, at least so far apart
_BEYOND_A_CURVE = 2.0  # standard errors


class Spells(NamedTuple):
    time: str | None  # None for the order of the rows
    by: str | None
    rows: int  # the window in which they are plainest
    correlation: float  # of a residual's size with the mean size in the window before it
    score: float  # that correlation, in standard errors


def find_spells(fit: Fitted, loo: LeaveOneOut) -> Spells | None:
    """The plainest spells along an input, in all or within the levels of a factor, or else down the rows."""
    layout = fit.layout
    orders: list[tuple[str | None, str | None, np.ndarray]] = [
        (time, by, positions) for time, by, positions, _ in orderings(layout, loo)
    ]
    if (positions := row_order(layout)) is not None:
        orders.append((None, None, positions))
    least_score = -special.ndtri(FALSE_ALARM / max(len(orders) * len(_WINDOWS), 1))
    found = []
    for time, by, positions in orders:
        if len(positions) < _LEAST_ROWS:
            continue
        size = np.minimum(np.abs(residuals_at(fit, loo, positions)), _LARGEST)
        spells = Spells(time, by, *_persistence(size))
        is_plain = spells.score > least_score and spells.correlation > _LEAST_CORRELATION
        if is_plain and _persistence(_less_inputs(fit, size, positions))[2] > _BEYOND_A_CURVE:
            found.append(spells)
    return max(found, key=lambda each: (each.time is not None, each.score), default=None)


def _persistence(size: np.ndarray) -> tuple[int, float, float]:
    """The window whose mean best foretells the next size, their correlation, and that in standard errors."""
    size = size - size.mean()
    totals, found = np.append(0, np.cumsum(size)), []
    for rows in _WINDOWS:
        before, after = totals[rows:-1] - totals[: -rows - 1], size[rows:]
        correlation = before @ after / max(np.linalg.norm(before) * np.linalg.norm(after), 1e-12)
        score = before @ after / max(np.linalg.norm(before * after), 1e-12)
        found.append((rows, float(correlation), float(score)))
    return max(found, key=lambda each: each[2])


def _less_inputs(fit: Fitted, size: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Take out what a term of the noise in each input could explain."""
    for column in fit.layout.inputs:
        values = fit.layout.table.values[column.name][positions]
        if column.kind == "text":
            size = less_curve(size, values, 1)
        elif column.kind != "matrix":
            size = less_curve(size, values, max(len(size) // _KNOTS, _ROWS_A_KNOT))
    return size
