"""Which laws `row_kernels` can stand in for, and the arrays that it takes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesnoise.inference.law import Law
from bayesnoise.inference.likelihood import Observations
from bayesnoise.inference.parameter import LOG_LIMIT
from bayesnoise.inference.shapes import NormalShape, SkewT, StudentT
from bayesnoise.inference.shapes.student_t import NU
from bayesnoise.inference.target_map import BoxCox, Power, YeoJohnson

from .row_kernels import Bend, Rows, Work

Array = np.ndarray
_ABSENT = {"nu": np.inf, "skew": 0.0, "exponent": 1.0}  # in the kernels' order, for a law that lacks them
_SHAPES = NormalShape, StudentT, SkewT


def _box_cox(power: Power, t: Array) -> tuple[Array, Array, Array]:
    return np.log(t / power.offset), np.ones(len(t)), np.full(len(t), power.offset / power.scale)


def _yeo_johnson(power: Power, t: Array) -> tuple[Array, Array, Array]:
    side = np.sign(t - power.offset)
    return np.log1p(np.abs(t - power.offset) / power.scale), side, side


_BENDS: dict[type, Callable[[Any, Array], tuple[Array, Array, Array]]] = {
    BoxCox: _box_cox,
    YeoJohnson: _yeo_johnson,
}


def lacking(law: Law) -> str | None:
    """The argument that asks for a part with no compiled twin. A map that is not learnt needs none."""
    if type(law.shape) not in _SHAPES:
        return f"family={law.shape.name!r}"
    if law.learns_map and type(law.target_map) not in _BENDS:
        return f"transform={law.target_map.name!r}"
    return None


def rows_of(observed: Observations, law: Law) -> Rows:
    sides = np.zeros(len(observed.counts)) if observed.censored is None else observed.censored.astype(float)
    cut, counts, learnt = np.flatnonzero(sides), observed.counts, [each.name for each in law.learnt]
    place = np.array([learnt.index(name) if name in learnt else -1 for name in _ABSENT])
    assert NU.least is not None
    return Rows(
        counts * (sides == 0), cut, sides[cut], counts[cut], place, NU.least, LOG_LIMIT, _bend(observed, law)
    )


def work_for(observed: Observations, law: Law) -> Work:
    values = np.array([law.values.get(name, absent) for name, absent in _ABSENT.items()], float)
    work = Work(values, *np.zeros((len(Work._fields) - 1, len(observed.counts))))
    work.z[:], work.log_slope[:] = law.target_map.forward(observed.values)
    work.floor[:] = observed.floor.at(work.log_slope)
    return work


def _bend(observed: Observations, law: Law) -> Bend:
    power, (least, rounding) = law.target_map, observed.floor
    numbers = float(np.log(power.scale)), float(least), float(rounding)
    if not law.learns_map:
        none = np.empty(0)
        return Bend(none, none, none, none, none, *numbers)
    assert isinstance(power, Power)
    inside = np.clip(observed.values, power.lo, power.hi)
    log_base, side, size = _BENDS[type(power)](power, inside)
    return Bend(np.exp(log_base), log_base, side, size, (observed.values - inside) / power.scale, *numbers)
