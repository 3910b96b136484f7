"""The target as the observed variable of a user's own PyMC model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import Interval

from bayesnoise.design.design import Design, independent_layout_of
from bayesnoise.design.layout import Layout
from bayesnoise.design.raw_units import in_raw_units, with_raw_target
from bayesnoise.design.spec import Described, Normal
from bayesnoise.inference.parameter import Parameter

from . import declaration, symbolic
from .variables import refuse_censoring


def pymc_target(design: Design, location: Any, scale: Any, noise: Any = None, **parameters: Any) -> Any:
    """Add the observed `t`, in the units of the data, to the PyMC model whose `with` block is open.

    Each row counts by its weight, and pays for noise below the design's floor. The model also gets a record
    of its likelihood, for `from_draws`.

    Args:
        design: From `Model.design`.
        location: Each row's `phi @ w`.
        scale: Each row's `exp(-psi @ u / 2)`.
        noise: A PyMC distribution, such as `pm.Normal`, for `(design.t - location) / scale`. By default
            the design's own family, transform and censoring, whose `nu`, `skew` and `exponent` are added with
            the design's priors. Those go with `pymc_coefficients(..., shaped=True)`.
        parameters: Those of `noise`, such as `nu`.
    """
    layout, model = independent_layout_of(design), pm.modelcontext(None)
    if noise is None and not parameters:
        layout, declared = in_raw_units(layout), declaration.OWN
        parameters = {each.name: _variable(layout, each) for each in layout.law.parameters}
        rows = _Rows(layout, symbolic.noise_of(layout.law.shape), tuple(parameters))
    elif isinstance(noise, type) and issubclass(noise, pm.Distribution):
        refuse_censoring(layout)
        declared, names = noise.__name__, tuple(parameters)
        rows = _Rows(with_raw_target(layout), symbolic.Noise(noise, names), names)
    else:
        raise TypeError(f"noise is {noise!r}; give the class of a PyMC distribution, such as pm.StudentT.")
    values = [pt.as_tensor(each).astype(float) for each in parameters.values()]
    for name, value in zip(parameters, values, strict=True):
        if name not in model.named_vars and not value.ndim:
            pm.Deterministic(name, value.copy())
    model.add_coord(declaration.DIMENSION, [declared])
    pm.Data("declaration", np.ones(1), dims=declaration.DIMENSION)
    if "row" not in model.coords:
        model.add_coord("row", range(len(layout)))
    arguments = *pt.broadcast_arrays(location, scale), *values
    each = rows.log_likelihood(pt.as_tensor(layout.target), *arguments)[0]
    pm.Deterministic("total_log_likelihood", (layout.weights * each).sum())
    # A Potential for the weights and the floor would make PyMC warn that its predictions are invalid.
    return pm.CustomDist(
        "t",
        *arguments,
        dist=rows.draw,
        logp=rows.logp,
        observed=layout.target,
        shape=arguments[0].shape,
        dims="row",
    )


@dataclass(frozen=True)
class _Rows:
    """The distribution of `t`. Its arguments are the location, the scale and the values of `names`."""

    layout: Layout
    noise: symbolic.Noise
    names: tuple[str, ...]

    def draw(self, location: Any, scale: Any, *others: Any) -> Any:
        *given, size = others
        values = dict(zip(self.names, given, strict=True))
        z = location + scale * self.noise.draw(values, size)
        return symbolic.inverse(self.layout.law.target_map, values, z)

    def logp(self, t: Any, *arguments: Any) -> Any:
        each, walls = self.log_likelihood(t, *arguments)
        return self.layout.weights * (each - walls)

    def log_likelihood(self, t: Any, location: Any, scale: Any, *given: Any) -> tuple[Any, Any]:
        """Of one copy of each row; and the cost of its floor, (βδ²)⁴/8."""
        values = dict(zip(self.names, given, strict=True))
        floor, sides = self.layout.floor, self.layout.censored
        z, log_slope = symbolic.forward(self.layout.law.target_map, values, t)
        e = (z - location) / scale
        each = self.noise.log_density(values, e) - pt.log(scale) + log_slope
        walls = (pt.maximum(floor.least, floor.rounding * pt.exp(2 * log_slope)) / scale**2) ** 4 / 8
        if sides is None:
            return each, walls
        cut = np.flatnonzero(sides)
        return each[cut].set(self.noise.log_tail(values, e[cut], sides[cut])), walls * (sides == 0)


def _variable(layout: Layout, parameter: Parameter) -> Any:
    """A parameter of the law, with the prior that the five methods give it."""
    name, least, given = parameter.name, parameter.least, layout.priors.get(parameter.name)
    if layout.law.held:
        return np.float64(layout.law.values[name])
    if isinstance(given, Described):
        raise ValueError(f"A saved fit can't hold its PyMC prior for {name!r}; make the design again.")
    if isinstance(given, Normal) and least is not None:
        return pm.TruncatedNormal(name, given.mean, given.sd, lower=least)
    if isinstance(given, Normal):
        return pm.Normal(name, given.mean, given.sd)
    if given is not None:
        return pm.modelcontext(None).register_rv(change_dist_size(given, ()), name)
    if least is None:
        return pm.Normal(name, *parameter.prior)
    return pm.CustomDist(
        name,
        dist=lambda size: least + pm.LogNormal.dist(*parameter.prior, size=size),
        default_transform=Interval(least, None),
    )
