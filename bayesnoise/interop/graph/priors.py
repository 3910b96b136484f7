"""The priors in `priors=` as PyMC variables, each in the units that the user stated it in."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import Interval, Transform

from bayesnoise.design.formula.spec import Normal
from bayesnoise.design.layout.layout import Layout
from bayesnoise.fitting.assembly import placed_priors
from bayesnoise.inference.priors.custom import Custom
from bayesnoise.inference.rows.parameter import Parameter
from bayesnoise.inference.sampling.pymc_priors import prior_draws


def with_priors(layout: Layout, priors: Mapping[str, Any]) -> Layout:
    """Return the layout with further priors on its sds or on its law."""
    if twice := [name for name in priors if name in layout.priors]:
        raise ValueError(f"The Model already has a prior for {twice[0]!r}; keep one of the two.")
    return replace(layout, spec=replace(layout.spec, priors={**layout.spec.priors, **priors}))


def stated_priors(layout: Layout) -> tuple[Custom, ...]:
    """Return the priors that get a variable of their own.

    They are all those in `priors=` but a `Normal` on coefficients, which the prior of w or u holds itself.
    """
    blocks = {block.name for block in layout.blocks}
    priors = {
        name: _cut_off(layout, name, prior) if isinstance(prior, Normal) and name not in blocks else prior
        for name, prior in layout.priors.items()
    }
    return placed_priors(
        layout, {name: each for name, each in priors.items() if not isinstance(each, Normal)}
    )


def variable_name(stated: Custom) -> str:
    """Return the prior's name as in `priors=`, but without the slashes that netCDF refuses."""
    return stated.name.replace("/", "_")


def add_stated(stated: Custom) -> Any:
    """Add the variable of a prior on coefficients or sds. Return its entries as the engines have them."""
    size = len(stated.positions)
    distribution = change_dist_size(stated.distribution, () if size == 1 else (size,))
    options = {}
    if stated.power is None and _is_unbounded(distribution):
        options["default_transform"] = _InSteps(stated.unit)
    variable = pm.modelcontext(None).register_rv(distribution, variable_name(stated), **options)
    return pt.atleast_1d(stated.to_engine(variable)[0])


def add_parameter(layout: Layout, parameter: Parameter) -> Any:
    """Add a parameter of the law, such as ν or ρ, with the prior that the five methods give it."""
    name = parameter.name
    least = parameter.least
    mean, sd = map(np.float64, parameter.prior)
    if layout.law.held:
        return np.float64(layout.law.values[name])
    if stated := next((each for each in stated_priors(layout) if each.name == name), None):
        if parameter.bounded:
            prior_draws(stated, 1000, np.random.default_rng(0))  # refuses a prior that passes the bounds
        return pm.modelcontext(None).register_rv(change_dist_size(stated.distribution, ()), name)
    if parameter.bounded:
        return pm.CustomDist(
            name,
            dist=lambda size: least + parameter.span * pt.sigmoid(pm.Normal.dist(mean, sd, size=size)),
            default_transform=Interval(least, 1.0),
        )
    if least is None:
        return pm.Normal(name, mean, sd)
    return pm.CustomDist(
        name,
        dist=lambda size: least + pm.LogNormal.dist(mean, sd, size=size),
        default_transform=Interval(least, None),
    )


def _cut_off(layout: Layout, name: str, prior: Normal) -> Any:
    """Return a `Normal` as a PyMC distribution on the values that the parameter can take."""
    mean, sd = np.float64(prior.mean), np.float64(prior.sd)
    parameter = next((each for each in layout.law.parameters if each.name == name), None)
    if parameter is None:  # an sd
        return pm.TruncatedNormal.dist(mean, sd, lower=0.0)
    if parameter.least is None:
        return pm.Normal.dist(mean, sd)
    return pm.TruncatedNormal.dist(mean, sd, lower=parameter.least, upper=1.0 if parameter.bounded else None)


def _is_unbounded(distribution: Any) -> bool:
    with pm.Model(model=None) as scratch:
        variable = scratch.register_rv(change_dist_size(distribution, ()), "variable")
    return scratch.rvs_to_transforms[variable] is None


class _InSteps(Transform):
    """Makes a sampler move in standardised steps, where a slope in the data's units may be 1e-6 or 1e6."""

    name = "standardised"

    def __init__(self, step: float) -> None:
        self.step = np.float64(step)

    def forward(self, value: Any, *inputs: Any) -> Any:
        return value / self.step

    def backward(self, value: Any, *inputs: Any) -> Any:
        return value * self.step

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros_like(value) + np.log(abs(self.step))
