"""Bayesian linear regression with constant noise, in the units of the data.

    y ~ Normal(intercept + x · slope, sigma)

To predict: `pm.set_data({"x": new}, coords={"row": range(len(new))})`, then sample `y`.
"""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike
from pymc.distributions.shape_utils import change_dist_size

import bayesnoise as bn


def build(
    x: ArrayLike,
    y: ArrayLike,
    *,
    intercept_prior: Any = None,
    slope_prior: Any = None,
    sigma_prior: Any = None,
) -> pm.Model:
    """Return the model, with the variables `intercept`, `slope` and `sigma`.

    A prior is a `bn.Normal`, a distribution such as `pm.Laplace.dist(0, 1)`, or a function of
    `(name, dims)` that makes the variable.

    Args:
        x: One input, or a matrix or data frame of several. Then `slope` has the dimension `input`.
        y: The target.
        intercept_prior: By default Normal(0, 20).
        slope_prior: By default Normal(0, 20).
        sigma_prior: By default HalfCauchy(10). A `bn.Normal` is cut off at zero.
    """
    if isinstance(x, pd.Series | pd.DataFrame) and isinstance(y, pd.Series) and y.index.is_unique:
        y = y.loc[x.index] if len(x) == len(y) and set(x.index) == set(y.index) else y
    inputs: np.ndarray = np.ma.asarray(x, dtype=float).filled(np.nan)
    target: np.ndarray = np.ma.asarray(y, dtype=float).filled(np.nan)
    if inputs.ndim not in (1, 2) or target.shape != inputs.shape[:1]:
        raise ValueError(f"x has shape {inputs.shape} and y {target.shape}; give one y for each row of x.")
    if not (np.isfinite(inputs).all() and np.isfinite(target).all()):
        raise ValueError("x or y has missing or infinite values; drop those rows.")
    if isinstance(sigma_prior, bn.Normal):
        sigma_prior = pm.TruncatedNormal.dist(sigma_prior.mean, sigma_prior.sd, lower=0)
    names = {"input": list(getattr(x, "columns", range(inputs.shape[1])))} if inputs.ndim == 2 else {}

    with pm.Model(coords={"row": range(len(target)), **names}) as model:
        data = pm.Data("x", inputs, dims=("row", *names))
        intercept = _variable("intercept", intercept_prior, pm.Normal.dist(0, 20))
        slope = _variable("slope", slope_prior, pm.Normal.dist(0, 20), tuple(names))
        sigma = _variable("sigma", sigma_prior, pm.HalfCauchy.dist(10))
        mean = intercept + pm.math.dot(data, slope)
        pm.Normal("y", mean, sigma, observed=target, shape=mean.shape, dims="row")
    return model


def _variable(name: str, prior: Any, default: Any, dims: tuple[str, ...] = ()) -> Any:
    model, prior = pm.modelcontext(None), default if prior is None else prior
    if callable(prior):
        return prior(name, dims=dims)
    prior = pm.Normal.dist(prior.mean, prior.sd) if isinstance(prior, bn.Normal) else prior
    shape = tuple(len(model.coords[dim]) for dim in dims)
    if getattr(prior, "owner", None) is None or tuple(prior.shape.eval()) not in ((), shape):
        raise ValueError(f"{name}_prior must be a bn.Normal, or a PyMC .dist() of shape () or {shape}.")
    return model.register_rv(change_dist_size(prior, shape[prior.ndim :], expand=True), name, dims=dims)
