"""A graph's log density at the engines' own coordinates, to check the engines against.

Both sides state the same model, in different variables. The engines have w, u followed by θ, and the log of
each scale, where the log scale of a correlation is its atanh. Each of the graph's variables is a function of
those, entry by entry.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.graph import graph_replace

from bayesnoise.design.layout.design import Design, layout_of
from bayesnoise.design.layout.layout import Layout
from bayesnoise.fitting.assembly import learnt_blocks
from bayesnoise.inference.rows.parameter import Parameter

from .priors import variable_name
from .side import GraphSide


class Coordinates(NamedTuple):
    """A point as the engines have it, or a gradient there."""

    w: Any
    u: Any  # followed by θ
    w_log_sd: Any
    u_log_sd: Any


class _Variable(NamedTuple):
    name: str
    entries: Any  # of the engines' coordinates
    value: Any


class LogDensity:
    """A model's ln p(t, coordinates), with all its constants, and its gradient. Each compiles on first use.

    Args:
        model: `models.shaped.build(design)`, or any model whose priors are all the design's.
        design: From `Model.design`.
    """

    def __init__(self, model: Any, design: Design) -> None:
        model = remove_value_transforms(model)
        self._point = Coordinates(*pt.dvectors(*Coordinates._fields))
        values, log_jacobian = {}, 0.0
        for name, entries, value in _variables(layout_of(design), self._point):
            if name in model and model[name] in model.free_RVs:
                free = model.rvs_to_values[model[name]]
                values[free] = free.type.filter_variable(value if free.ndim else value.sum())
                log_jacobian += pt.log(abs(pt.grad(value.sum(), entries))).sum()
        if others := [each.name for each in model.value_vars if each not in values]:
            raise ValueError(f"The engines have no variable {others[0]!r}; give all the priors in priors=.")
        # Otherwise PyMC 5 works out some constants in single precision.
        with pytensor.config.change_flags(cast_policy="numpy+floatX"):
            self._total = graph_replace(model.logp(), values) + log_jacobian

    def value(self, at: Coordinates) -> float:
        return float(self._value(*at))

    def gradient(self, at: Coordinates) -> Coordinates:
        return Coordinates(*self._gradient(*at))

    @cached_property
    def _value(self) -> Any:
        return pytensor.function(list(self._point), self._total, on_unused_input="ignore")

    @cached_property
    def _gradient(self) -> Any:
        slopes = pt.grad(self._total, list(self._point), disconnected_inputs="ignore")
        return pytensor.function(list(self._point), slopes, on_unused_input="ignore")


def _variables(layout: Layout, point: Coordinates) -> Iterator[_Variable]:
    """Yield every variable that the graph may have. Some of them it derives from others."""
    for letter, coefficients, log_scales in ("w", point.w, point.w_log_sd), ("u", point.u, point.u_log_sd):
        own = GraphSide(layout, letter)
        entries, log_sds = coefficients[own.other_coefficients], log_scales[own.other_sds]
        for suffix in "", "_rest":
            yield _Variable(letter + suffix, entries, entries)
            yield _Variable(f"{letter}_sd{suffix}", log_sds, pt.exp(log_sds))
        angles = log_scales[len(learnt_blocks(own.side)) :]
        yield _Variable(f"{letter}_corr", angles, pt.tanh(angles))
        for stated in own.stated_coefficients + own.stated_sds:
            entries = (log_scales if stated.on_scale else coefficients)[stated.positions]
            yield _Variable(variable_name(stated), entries, stated.to_user(entries))
    for position, parameter in enumerate(layout.law.learnt, layout.noise.width):
        theta = point.u[position]
        yield _Variable(parameter.name, theta, _value(parameter, theta))


def _value(parameter: Parameter, theta: Any) -> Any:
    """Return `parameter.value(theta)` as a graph."""
    if parameter.bounded:
        return np.float64(parameter.least) + np.float64(parameter.span) * pt.sigmoid(theta)
    return theta if parameter.least is None else np.float64(parameter.least) + pt.exp(theta)
