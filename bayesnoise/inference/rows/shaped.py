"""The rows' costs under any law, and with censoring.

The average over y is taken at two nodes. For an exact row they carry half of the variance of y, and the other
half costs what Fisher's information foresees. Nodes alone would give an outlier a negative weight, and a lone
one a cost with two minima. A censored row has no such information, so there the nodes carry it all.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bayesnoise.inference.reals import Reals

from .floor import wall
from .law import Law
from .likelihood import GaussianRows, Observations, OnLaw, OnMean, OnNoise, of_rows
from .local import AtValue, BetweenEnds

_STEP = 1e-4  # of finite differences in θ; rounding leaves a second difference eight digits
_LEAST_VARIANCE = 1e-10  # keeps the two nodes of y apart
_SIDES = np.array([[1.0], [-1.0]])


def likelihood_of(rows: Observations, law: Law) -> "GaussianRows | ShapedRows":
    """Return the rows' costs, in closed form wherever that exists."""
    return rows.as_gaussian(law) if law.leaves_w_gaussian(rows.readings) else ShapedRows(rows, law)


@dataclass(frozen=True, eq=False)
class ShapedRows:
    """The costs of some rows under any law.

    The exact rows and the censored ones are worked out apart, and their results put back in order.
    """

    rows: Observations
    law: Law

    @property
    def counts(self) -> np.ndarray:
        return self.rows.counts

    @property
    def z(self) -> np.ndarray:
        return self.rows.mapped(self.law)[0]

    def cost(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Return the cost of one copy of each row, at a known y."""
        return self._ask("cost", y, eta)

    def on_mean(self, y: np.ndarray, eta: np.ndarray, v: Reals) -> OnMean:
        return self._ask("on_mean", y, eta, v)

    def on_noise(self, y: np.ndarray, eta: np.ndarray, v: Reals) -> OnNoise:
        return self._ask("on_noise", y, eta, v)

    def _ask(self, question: str, *arguments: Reals) -> Any:
        if self.rows.readings.are_exact:
            return getattr(_Exact(self.rows, self.law), question)(*arguments)
        split = self.rows.split
        answers = (
            getattr(part, question)(*(of_rows(each, places) for each in arguments))
            for part, places in zip(self._parts, split.places, strict=True)
        )
        return _merged(split.order, *answers)

    @cached_property
    def _parts(self) -> tuple["_Exact", "_Censored"]:
        exact, censored = self.rows.split.parts
        return _Exact(exact, self.law), _Censored(censored, self.law)


def _merged(order: np.ndarray, one: Any, other: Any) -> Any:
    """Return one answer from those for two sets of rows: totals add, and arrays are joined along the rows."""
    if isinstance(one, tuple):
        return type(one)(*(_merged(order, *pair) for pair in zip(one, other, strict=True)))
    if np.ndim(one):
        return np.concatenate([one, other], axis=-1).take(order, axis=-1)
    return None if one is None else one + other


class _Place(NamedTuple):
    y: np.ndarray
    eta: np.ndarray
    root: np.ndarray  # √β
    variance: np.ndarray  # of y, in squared scales of the noise
    offsets: np.ndarray  # of the two nodes from the residual, in scales of the noise


class _Mapped(NamedTuple):
    """The parts of the rows' costs that depend on the target map, and not on the shape."""

    e: np.ndarray  # at each of the two nodes of y
    floor: np.ndarray  # the wall
    own: np.ndarray  # the costs that do not depend on y


class _Nodes(NamedTuple):
    mapped: _Mapped
    local: AtValue | BetweenEnds
    foreseen: np.ndarray  # the cost of the variance that the nodes leave out

    @property
    def cost(self) -> np.ndarray:
        return _mean(self.local.cost) + self.mapped.own + self.foreseen

    @property
    def slope_in_eta(self) -> np.ndarray:
        """The slope of the cost in η, but for the −½ of an exact row's Jacobian."""
        return 0.5 * _mean(self.local.along(self.mapped.e)) + 4 * self.mapped.floor + self.foreseen

    def leverage(self, at: _Place) -> np.ndarray:
        """Return twice the slope of the cost in ln v."""
        return 0.5 * (self.local.slope[0] - self.local.slope[1]) * at.offsets[0] + 2 * self.foreseen


@dataclass(frozen=True, eq=False)
class _Exact:
    rows: Observations
    law: Law

    _foreseen: ClassVar[float] = 0.5  # the share of the variance of y that the nodes leave out
    _jacobian: ClassVar[float] = 0.5  # minus the slope in η of the cost of scaling the density

    def cost(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        at = _Place(y, eta, np.exp(eta / 2), np.zeros(1), np.zeros((2, 1)))
        return self._nodes(self.law, at, self._map(self.law, at)).cost

    def on_mean(self, y: np.ndarray, eta: np.ndarray, v: Reals) -> OnMean:
        at, counts = self._place(y, eta, v), self.rows.counts
        nodes = self._nodes(self.law, at, self._map(self.law, at))
        # At a known y, the search for w wants the cost's own curvature.
        weight = nodes.leverage(at) / at.variance if np.ndim(v) else _mean(nodes.local.bend(1.0, 1.0))
        pull = counts * at.root * _mean(nodes.local.slope)
        return OnMean(counts @ nodes.cost, counts * weight * at.root**2, pull)

    def on_noise(self, y: np.ndarray, eta: np.ndarray, v: Reals) -> OnNoise:
        at, counts = self._place(y, eta, v), self.rows.counts
        nodes = self._nodes(self.law, at, self._map(self.law, at))
        e, floor, _ = nodes.mapped
        local = nodes.local
        leverage = np.clip(nodes.leverage(at), 0, 1)
        observed = _mean(local.along(e) + local.bend(e, e)) / 4 + nodes.foreseen
        return OnNoise(
            counts @ nodes.cost,
            counts * (nodes.slope_in_eta - self._jacobian),
            counts * (observed - 0.5 * leverage**2 + 16 * floor),
            counts * (self._expected(observed, leverage) + 16 * floor),
            counts * at.root * _mean(local.slope + local.bend(e, 1.0)) / 2,
            counts * floor,
            self._on_law(at, nodes) if self.law.learnt else None,
        )

    def _expected(self, observed: np.ndarray, leverage: np.ndarray) -> np.ndarray:
        return self.law.shape.information[1] * (1 - leverage) ** 2

    def _map(self, law: Law, at: _Place) -> _Mapped:
        z, log_slope, least = self.rows.mapped(law)
        floor = wall(at.root * at.root, least)
        return _Mapped(at.root * (z - at.y) + at.offsets, floor, floor - 0.5 * at.eta - log_slope)

    def _local(self, law: Law, e: np.ndarray) -> AtValue | BetweenEnds:
        """Return the shape's cost near e. In a series, e first gains its share of the shape's mean."""
        shape, earlier = law.shape.tilted(self.rows.tilt), self.rows.earlier
        return AtValue(shape, e + shape.mean * earlier.carry.centring if earlier else e)

    def _place(self, y: np.ndarray, eta: np.ndarray, v: Reals) -> _Place:
        root = np.exp(eta / 2)
        variance = np.maximum(root * root * v, _LEAST_VARIANCE)
        return _Place(y, eta, root, variance, _SIDES * np.sqrt(variance * (1 - self._foreseen)))

    def _nodes(self, law: Law, at: _Place, mapped: _Mapped) -> _Nodes:
        foreseen = 0.5 * self._foreseen * law.shape.information[0] * at.variance
        return _Nodes(mapped, self._local(law, mapped.e), foreseen)

    def _on_law(self, at: _Place, nodes: _Nodes) -> OnLaw:
        """Return the derivatives in θ.

        Those in the shape's parameters are finite differences, so that a shape need not know its own. For the
        exponent only the map is differenced, and the chain rule does the rest: its step moves a precise row
        by hundreds of times itself, so a step short enough for the costs would leave mostly rounding error.
        """
        (ups, downs, pairs), counts, cost = _neighbours(self.law), self.rows.counts, nodes.cost
        slopes, with_eta, cross, rises = np.empty((4, len(ups), len(counts)))
        curvature, local = np.empty((len(ups), *slopes.shape)), nodes.local
        if self.law.learns_map:  # the exponent is the last entry of θ
            ends = list(zip(self._map(ups[-1], at), nodes.mapped, self._map(downs[-1], at), strict=True))
            first = _Mapped(*((up - down) / (2 * _STEP) for up, _, down in ends))
            second = _Mapped(*((up + down - 2 * here) / _STEP**2 for up, here, down in ends))
            slope = _mean(local.along(first.e))
            slopes[-1] = slope + first.own
            with_eta[-1] = 0.5 * (slope + _mean(local.bend(nodes.mapped.e, first.e))) + 4 * first.floor
            cross[-1] = _mean(local.bend(first.e, 1.0)) * at.root
            curvature[-1, -1] = _mean(local.bend(first.e, first.e) + local.along(second.e)) + second.own
        for i in range(len(self.law.shape.parameters)):
            up = self._nodes(ups[i], at, nodes.mapped)
            down = self._nodes(downs[i], at, nodes.mapped)
            rises[i], fall = up.cost - cost, cost - down.cost
            slopes[i], curvature[i, i] = (rises[i] + fall) / (2 * _STEP), (rises[i] - fall) / _STEP**2
            with_eta[i] = (up.slope_in_eta - down.slope_in_eta) / (2 * _STEP)
            cross[i] = _mean(up.local.slope - down.local.slope) * at.root / (2 * _STEP)
            if self.law.learns_map:
                change = _mean(up.local.along(first.e) - down.local.along(first.e))
                curvature[i, -1] = curvature[-1, i] = change / (2 * _STEP)
        for (i, j), law in pairs.items():
            together = self._nodes(law, at, nodes.mapped).cost - cost
            curvature[i, j] = curvature[j, i] = (together - rises[i] - rises[j]) / _STEP**2
        stiffness = at.root**2 * _mean(local.bend(1.0, 1.0))
        return OnLaw(*(counts * each for each in (slopes, curvature, with_eta, cross, stiffness)))


class _Censored(_Exact):
    """The costs of censored rows. Each is of a probability, so it has no Jacobian and needs no floor."""

    _foreseen = _jacobian = 0.0

    def _expected(self, observed: np.ndarray, leverage: np.ndarray) -> np.ndarray:
        return np.maximum(observed, 0)

    def _map(self, law: Law, at: _Place) -> _Mapped:
        z, none = law.target_map.forward(self._ends[0])[0], np.zeros(len(at.y))
        return _Mapped(at.root * (z[:, None] - at.y) + at.offsets, none, none)

    def _local(self, law: Law, e: np.ndarray) -> BetweenEnds:
        return BetweenEnds(law.shape.tilted(self.rows.tilt), e, self._ends[1][:, None])

    @cached_property
    def _ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The ends and signs from `finite_ends`, cut to one end a row if no row has two."""
        ends, signs = finite_ends(self.rows, self.law)
        if signs.all(axis=0).any():
            return ends, signs
        return np.where(signs[0], *ends)[None], signs.sum(axis=0, keepdims=True)


def finite_ends(rows: Observations, law: Law) -> tuple[np.ndarray, np.ndarray]:
    """Return the two ends of each row, and their signs for `BetweenEnds`. An open end gets a finite value."""
    ends = np.array([rows.readings.lower, rows.readings.upper])
    is_closed = np.isfinite(law.target_map.forward(ends)[0])
    return np.where(is_closed, ends, rows.readings.values), _SIDES * is_closed


@lru_cache(maxsize=1)  # every chunk of a pass asks for the same ones
def _neighbours(law: Law) -> tuple[list[Law], list[Law], dict[tuple[int, int], Law]]:
    """Return the law a step up in each entry of θ, a step down, and up in each pair of the shape's."""
    steps = _STEP * np.eye(len(law.learnt))
    ups = [law.nudged(step) for step in steps]
    downs = [law.nudged(-step) for step in steps]
    pairs = itertools.combinations(range(len(law.shape.parameters)), 2)
    return ups, downs, {(i, j): ups[j].nudged(steps[i]) for i, j in pairs}


def _mean(pair: np.ndarray) -> np.ndarray:
    return 0.5 * (pair[0] + pair[1])
