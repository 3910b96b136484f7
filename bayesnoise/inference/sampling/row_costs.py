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


class Differenced:
    """For any law, by finite differences."""

    def __init__(self, observed: Observations, law: Law) -> None:
        self.observed, self.law = observed, law

    def mapped(self, theta: Array) -> tuple[Array, Array]:
        """z, and its slope in each entry of θ."""

        def at(theta: Array) -> Array:
            return self.law.at(theta).target_map.forward(self.observed.values)[0]

        return at(theta), _slopes(at, theta).reshape(len(theta), len(self.observed.values))

    def cost(self, y: Array, eta: Array, theta: Array) -> Cost:
        def each(y: Array, eta: Array, theta: Array) -> Array:
            rows = ShapedRows(self.observed, self.law.at(theta))
            return rows.counts * rows.cost(y, log_precision(eta))

        step = _STEP * np.exp(-eta / 2)
        return Cost(
            each(y, eta, theta).sum(),
            (each(y + step, eta, theta) - each(y - step, eta, theta)) / (2 * step),
            (each(y, eta + _STEP, theta) - each(y, eta - _STEP, theta)) / (2 * _STEP),
            _slopes(lambda theta: each(y, eta, theta).sum(), theta),
        )


class Compiled:
    """The same answers, for a law with a twin. Each call overwrites the arrays that the last one returned."""

    def __init__(self, observed: Observations, law: Law) -> None:
        self.rows, self.at = twins.rows_of(observed, law), twins.work_for(observed, law)
        self.is_exponent = np.arange(len(law.learnt))[:, None] == self.rows.place[row_kernels.EXPONENT]

    def mapped(self, theta: Array) -> tuple[Array, Array]:
        row_kernels.prepare(self.rows, theta, self.at)
        return self.at.z, self.is_exponent * self.at.z_slope

    def cost(self, y: Array, eta: Array, theta: Array) -> Cost:
        at, by_theta = self.at, np.empty(len(theta))
        at.y[:], at.eta[:] = y, eta
        row_kernels.prepare(self.rows, theta, at)
        return Cost(row_kernels.cost(self.rows, at, by_theta), at.by_y, at.by_eta, by_theta)


def fastest(observed: Observations, law: Law) -> Differenced | Compiled:
    return (Differenced if twins.lacking(law) else Compiled)(observed, law)


def _slopes(function: Callable[[Array], Array], theta: Array) -> Array:
    changes = [function(theta + step) - function(theta - step) for step in _STEP * np.eye(len(theta))]
    return np.array(changes) / (2 * _STEP)
