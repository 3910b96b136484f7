"""Heavy-tailed noise whose scale depends on the input, for data with outliers.

    t ~ StudentT(ν, wᵀφ, scale 1/√β)        ln β = uᵀψ

To predict, with `new = design.at(data)`:
`pm.set_data({"phi": new.phi, "psi": new.psi}, coords={"row": range(len(new))})`, then sample `t`.
"""

from typing import Any

import pymc as pm
from pymc.distributions.shape_utils import change_dist_size

import bayesnoise as bn


def build(design: bn.Design, *, w_prior: Any = None, u_prior: Any = None, nu_prior: Any = None) -> pm.Model:
    """Return the model. `w` and `u` go with `design.phi` and `design.psi`; `t` is in the units of the data.

    Args:
        design: From `Model.design`.
        w_prior: In place of the design's priors on w: a `bn.Normal`, a distribution such as
            `pm.Laplace.dist(0, 1)`, or a function of `(name, dims)` that makes the variable.
        u_prior: The same for u.
        nu_prior: A distribution for the degrees of freedom `nu`. By default 2 + Gamma(2, rate 0.1), so that
            the noise has a finite variance.
    """
    if nu_prior is not None and (getattr(nu_prior, "owner", None) is None or nu_prior.ndim):
        raise ValueError("nu_prior must be a PyMC .dist() of one number, such as pm.Gamma.dist(2, 0.1).")
    target = design.offset + design.scale * design.t
    with pm.Model(coords={"row": range(len(design))}) as model:
        w = bn.pymc_coefficients(design, "w", prior=w_prior)
        u = bn.pymc_coefficients(design, "u", prior=u_prior)
        if nu_prior is None:
            nu = pm.Deterministic("nu", 2 + pm.Gamma("nu_excess", 2, 0.1))
        else:
            nu = model.register_rv(change_dist_size(nu_prior, ()), "nu")
        mean = design.offset + design.scale * (pm.Data("phi", design.phi, dims=("row", "w_dim")) @ w)
        scale = design.scale * pm.math.exp(-(pm.Data("psi", design.psi, dims=("row", "u_dim")) @ u) / 2)
        t = pm.StudentT("t", nu, mu=mean, sigma=scale, observed=target, shape=mean.shape, dims="row")

        # `from_draws` checks the total. A row counts by its weight, and the floor keeps the noise above zero.
        each, weights = pm.logp(t, target), design.weights
        pm.Deterministic("total_log_likelihood", (weights * each).sum())
        pm.Potential("repeats", ((weights - 1) * each).sum())
        pm.Potential("floor", -0.5 * design.floor * (weights * (design.scale / scale) ** 2).sum())
    return model
