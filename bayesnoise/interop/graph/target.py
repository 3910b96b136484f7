"""The target as the observed variable of a PyMC model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import ancestors

from bayesnoise.design.data.columns import listing
from bayesnoise.design.layout.design import Design, layout_of
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.untransformed import with_raw_target
from bayesnoise.inference.rows.shapes.student_t import NU, StudentT
from bayesnoise.interop import declaration

from . import symbolic
from .coefficients import refuse_censoring
from .priors import add_parameter, with_priors
from .rows import TargetDistribution, operator_of

_UNKNOWN_UNITS = (
    "The location is not design.phi @ w, so its units are unknown. Pass units='data' if it is in the units "
    "of {target!r}, as in models.curve, or units='standard' if it is in those of design.t."
)
_SCALE_WITHOUT_U = (
    "units='data' is for the location alone, and the scale must come from u, as in models.curve. For one "
    "sd with a prior of your own, give the Model noise='1' and a prior for 'sigma'."
)


def pymc_target(
    design: Design,
    location: Any,
    scale: Any,
    noise: Any = None,
    *,
    units: str | None = None,
    priors: Mapping[str, Any] | None = None,
    **parameters: Any,
) -> Any:
    """Add the observed `t`, in the units of the data, to the PyMC model whose `with` block is open.

    Each row counts by its weight, pays for noise below the design's floor, and has any stated error. Under
    `AR1` each row is taken given the one before it, the innovations have the noise's shape, and `rho` is
    added. The model also gets a record of its likelihood, for `from_draws`.

    Args:
        design: From `Model.design`.
        location: Each row's `phi @ w`. Anything else needs `units`.
        scale: Each row's `exp(-psi @ u / 2)`.
        noise: A PyMC distribution, such as `pm.Normal`, for `(design.t - location) / scale`. By default
            the design's own family, transform and censoring, whose `nu`, `skew` and `exponent` are added with
            the design's priors. Those go with `pymc_coefficients(..., shaped=True)`.
        units: Those of a location of your own: `"data"` for the target's, or `"standard"` for those of
            `phi @ w`. Under a transform, a location in the units of the data is transformed like the target.
        priors: For the design's `rho`, `nu`, `skew` or `exponent`, as in `Model(priors=)`.
        parameters: Those of `noise`, such as `nu`. Without it, `pm.StudentT` has the default prior on ν.
    """
    layout, model = layout_of(design), pm.modelcontext(None)
    if noise is None and not parameters:
        declared, shape = declaration.OWN, symbolic.noise_of(layout.law.shape)
    elif isinstance(noise, type) and issubclass(noise, pm.Distribution):
        refuse_censoring(layout)
        if noise is pm.StudentT and "nu" not in parameters:
            parameters["nu"] = add_parameter(replace(layout, law=replace(layout.law, shape=StudentT())), NU)
        layout, declared = with_raw_target(layout), noise.__name__
        shape = symbolic.Noise(noise, tuple(parameters))
    else:
        raise TypeError(f"noise is {noise!r}; give the class of a PyMC distribution, such as pm.StudentT.")
    _check_units(layout, location, scale, units)
    values = _add_values(layout, priors or {}, parameters)
    if units == "data":
        location = symbolic.forward(layout.law.target_map, values, pt.as_tensor(location))[0]

    model.add_coord(declaration.DIMENSION, [declared])
    pm.Data("declaration", np.ones(1), dims=declaration.DIMENSION)
    if "row" not in model.coords:
        model.add_coord("row", range(len(layout)))
    if layout.spec.errors and "error_column" not in model.coords:  # `known_errors` has them in its scale
        errors = pm.Data("errors", layout.table.values[layout.spec.errors], dims="row")
        scale = pt.sqrt(scale**2 + (errors / np.float64(layout.scale)) ** 2)
    if declared == declaration.OWN and (noise_side := layout.noise).skew:
        columns = noise_side.skew_columns
        values["skew"] += pt.dot(noise_side.skew_matrix(layout.table)[:, columns], model["u"][columns])
    rows = TargetDistribution(layout, operator_of(layout), shape, tuple(values))
    arguments = *pt.broadcast_arrays(location, scale), *values.values()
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


def _add_values(layout: Layout, priors: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters of the noise and of the law by name. Each single number is kept in the run."""
    if unknown := [name for name in priors if name not in layout.law.values]:
        known = listing(layout.law.values) if layout.law.values else "none"
        raise ValueError(f"This likelihood has no parameter {unknown[0]!r} to take a prior; it has {known}.")
    layout = with_priors(layout, priors)
    of_law = {each.name: add_parameter(layout, each) for each in layout.law.parameters}
    values = {name: pt.as_tensor(each).astype(float) for name, each in {**given, **of_law}.items()}
    for name, value in values.items():
        if name not in pm.modelcontext(None).named_vars and not value.ndim:
            pm.Deterministic(name, value.copy())
    return values


def _check_units(layout: Layout, location: Any, scale: Any, units: str | None) -> None:
    """Refuse a location whose units are unknown, and `units="data"` with a scale that does not come from u.

    A location that is taken in the wrong units would give wrong parameters, and no sign of it.
    """
    model = pm.modelcontext(None)
    if units not in (None, "data", "standard"):
        raise ValueError(f"units is {units!r}; use 'data' or 'standard'.")
    if units is None and not ("w" in model and _is_linear_predictor(layout, location, model["w"])):
        raise ValueError(_UNKNOWN_UNITS.format(target=layout.spec.target))
    if units == "data" and not ("u" in model and model["u"] in ancestors([pt.as_tensor(scale)])):
        raise ValueError(_SCALE_WITHOUT_U)


def _is_linear_predictor(layout: Layout, location: Any, w: Any) -> bool:
    """Return whether the location is Φw, at a random w."""
    if w.ndim != 1 or w.type.shape[0] not in (None, layout.mean.width):
        return False
    at = np.random.default_rng(0).normal(size=layout.mean.width)
    found = pytensor.function([w], pt.as_tensor(location), mode="FAST_COMPILE", on_unused_input="ignore")(at)
    return found.shape == (len(layout),) and np.allclose(found, layout.mean.times(layout.table, at))
