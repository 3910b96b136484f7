"""The rows' total cost and its gradient, for NUTS: compiled where the law has a twin, and else by numpy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesnoise.inference.law import Law
from bayesnoise.inference.likelihood import Observations, ShapedRows
from bayesnoise.inference.mode.passes import log_precision

from . import row_kernels, twins

Array = np.ndarray
_STEP = 1e-5  # of finite differences: in η, in θ, and in scales of the noise


class Cost(NamedTuple):
    value: float
    by_y: Array
    by_eta: Array
    by_theta: Array


RowCost = Callable[[Array, Array, Array], Cost]  # of y, η and θ


def row_cost(observed: Observations, law: Law) -> RowCost:
    return (differenced if twins.lacking(law) else compiled)(observed, law)


def compiled(observed: Observations, law: Law) -> RowCost:
    """Each call overwrites the slopes that the last one returned."""
    rows, at = twins.rows_of(observed, law), twins.work_for(observed, law)

    def cost(y: Array, eta: Array, theta: Array) -> Cost:
        at.y[:], at.eta[:], by_theta = y, eta, np.empty(len(theta))
        row_kernels.prepare(rows, theta, at)
        return Cost(row_kernels.cost(rows, at, by_theta), at.by_y, at.by_eta, by_theta)

    return cost


def differenced(observed: Observations, law: Law) -> RowCost:
    def each(y: Array, eta: Array, theta: Array) -> Array:
        return observed.counts * ShapedRows(observed, law.at(theta)).cost(y, log_precision(eta))

    def cost(y: Array, eta: Array, theta: Array) -> Cost:
        step, steps = _STEP * np.exp(-eta / 2), _STEP * np.eye(len(theta))
        return Cost(
            each(y, eta, theta).sum(),
            (each(y + step, eta, theta) - each(y - step, eta, theta)) / (2 * step),
            (each(y, eta + _STEP, theta) - each(y, eta - _STEP, theta)) / (2 * _STEP),
            np.array([np.sum(each(y, eta, theta + h) - each(y, eta, theta - h)) for h in steps])
            / (2 * _STEP),
        )

    return cost
