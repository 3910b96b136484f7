"""The heteroscedastic model with w integrated out, so that the sampler sees only u and the scales.

    t ~ Normal(Φ m, B⁻¹ + Φ S² Φᵀ)        B = diag(β)        ln β = uᵀψ

where w's prior has mean m and the diagonal S of sds. `bn.from_draws` draws w again, given each draw of u.

To predict in PyMC, use the run with `build(design, predict=True)`. With `new = design.at(data)`:
`pm.set_data({"phi": new.phi, "psi": new.psi}, coords={"row": range(len(new))})`, then sample `t`.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayesnoise as bn


def build(design: bn.Design, *, w_prior: Any = None, u_prior: Any = None, predict: bool = False) -> pm.Model:
    """Return the model. `u` goes with `design.psi`.

    Args:
        design: From `Model.design`.
        w_prior: In place of the design's priors on w: a `bn.Normal` or a `pm.Normal.dist`. No other can be
            integrated out.
        u_prior: In place of the design's priors on u: a `bn.Normal`, a distribution such as
            `pm.Laplace.dist(0, 1)`, or a function of `(name, dims)` that makes the variable.
        predict: Add `w`, given u and the data, and a new target `t` in the units of the data. This form is
            for `pm.sample_posterior_predictive`.
    """
    if design.correlation:
        raise ValueError("This model takes the rows as independent; for AR1, use models.series.")
    phi, target = design.phi, design.offset + design.scale * design.t

    def draw(log_beta: Any, centre: Any, spread: Any, size: Any) -> Any:
        mean = phi @ pm.Normal.dist(centre, spread)
        return design.offset + design.scale * pm.Normal.dist(mean, pt.exp(-log_beta / 2))

    def logp(t: Any, log_beta: Any, centre: Any, spread: Any) -> Any:
        """The floor keeps the noise above zero."""
        walls = design.weights * (design.floor * pt.exp(log_beta)) ** 4 / 8
        return _solve(design, t, log_beta, centre, spread)[0] - walls.sum()

    with pm.Model(coords={"row": range(len(design))}) as model:
        centre, spread = bn.pymc_prior(design, "w", prior=w_prior)
        centre = pm.Deterministic("w_prior_mean", centre.copy(), dims="w_dim")  # both are for `from_draws`
        spread = pm.Deterministic("w_prior_sd", spread.copy(), dims="w_dim")
        u = bn.pymc_coefficients(design, "u", prior=u_prior)
        given = design.psi @ u, centre, spread
        pm.CustomDist("marginal", *given, dist=draw, logp=logp, signature="(n),(m),(m)->(n)", observed=target)
        total, best, factor = _solve(design, target, *given)
        pm.Deterministic("total_log_likelihood", total)  # `from_draws` checks it

        if predict:
            v = best + pt.linalg.solve_triangular(factor.T, pm.Normal("w_raw", dims="w_dim"), lower=False)
            w = pm.Deterministic("w", centre + spread * v, dims="w_dim")
            mean = design.offset + design.scale * (pm.Data("phi", design.phi, dims=("row", "w_dim")) @ w)
            sd = design.scale * pm.math.exp(-(pm.Data("psi", design.psi, dims=("row", "u_dim")) @ u) / 2)
            pm.Normal("t", mean, sd, dims="row")
    return model


def _solve(design: bn.Design, t: Any, log_beta: Any, centre: Any, spread: Any) -> tuple[Any, Any, Any]:
    """ln p(t | u). Also, with w = m + S v, the mean of v given u, and L for its precision I + S ΦᵀBΦ S."""
    phi, weights = design.phi, design.weights
    precision = weights * pt.exp(log_beta)
    residual = (t - design.offset) / design.scale - phi @ centre
    factor = pt.linalg.cholesky((phi.T * precision) @ phi * spread * spread[:, None] + np.eye(phi.shape[1]))
    half = pt.linalg.solve_triangular(factor, spread * ((precision * residual) @ phi), lower=True)
    best = pt.linalg.solve_triangular(factor.T, half, lower=False)
    squares = (precision * (residual - phi @ (spread * best)) ** 2).sum() + (best**2).sum()
    constants = (weights * (log_beta - np.log(2 * np.pi * design.scale**2))).sum()
    return (constants - squares) / 2 - pt.log(pt.diagonal(factor)).sum(), best, factor
