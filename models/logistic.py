"""Bayesian logistic regression, in the units of the data.

    y ~ Bernoulli(1 / (1 + exp(−intercept − x · slope)))

To predict: `pm.set_data({"x": new}, coords={"row": range(len(new))})`, then sample `y`.
"""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike
from pymc.distributions.shape_utils import change_dist_size

import bayesnoise as bn


def build(x: ArrayLike, y: ArrayLike, *, intercept_prior: Any = None, slope_prior: Any = None) -> pm.Model:
    """Return the model, with the variables `intercept` and `slope`.

    A prior is a `bn.Normal`, a distribution such as `pm.Laplace.dist(0, 1)`, or a function of
    `(name, dims)` that makes the variable.

    Args:
        x: One input, or a matrix or data frame of several. Then `slope` has the dimension `input`.
        y: Each row's outcome: 0 or 1, False or True.
        intercept_prior: By default Normal(0, 20).
        slope_prior: By default Normal(0, 20).
    """
    if isinstance(x, pd.Series | pd.DataFrame) and isinstance(y, pd.Series) and y.index.is_unique:
        y = y.loc[x.index] if len(x) == len(y) and set(x.index) == set(y.index) else y
    inputs: np.ndarray = np.ma.asarray(x, dtype=float).filled(np.nan)
    target = np.asarray(y)
    if inputs.ndim not in (1, 2) or target.shape != inputs.shape[:1]:
        raise ValueError(f"x has shape {inputs.shape} and y {target.shape}; give one y for each row of x.")
    if not np.isfinite(inputs).all():
        raise ValueError("x has missing or infinite values; drop those rows.")
    if np.ma.is_masked(y) or not set(target.tolist()) <= {0, 1}:
        raise ValueError("y must hold only 0 and 1; drop missing rows, and pass labels as y == 'yes'.")
    names = {"input": list(getattr(x, "columns", range(inputs.shape[1])))} if inputs.ndim == 2 else {}

    with pm.Model(coords={"row": range(len(target)), **names}) as model:
        data = pm.Data("x", inputs, dims=("row", *names))
        intercept = _variable("intercept", intercept_prior, pm.Normal.dist(0, 20))
        slope = _variable("slope", slope_prior, pm.Normal.dist(0, 20), tuple(names))
        log_odds = intercept + pm.math.dot(data, slope)
        pm.Bernoulli("y", logit_p=log_odds, observed=target.astype(int), shape=log_odds.shape, dims="row")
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
