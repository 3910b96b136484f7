"""Gibbs and NUTS under AR(1) noise."""

from dataclasses import replace

import numpy as np
import oracles
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from test_series import BY_ID, correlations, median_gap, simulated

import bayesnoise as bn
from bayesnoise.design.design import layout_of
from bayesnoise.fitting.assembly import custom_priors, problem_of
from bayesnoise.fitting.prior_draws import draw_prior
from bayesnoise.inference.likelihood import Floor
from bayesnoise.inference.mode import optimise
from bayesnoise.inference.sampling import gibbs, gibbs_kernels
from bayesnoise.inference.sampling.whitened import WhitenedPosterior


def geweke_scores(stretch):
    """Alternate a sweep with fresh data from the dense Gaussian. A right sampler then keeps to the prior."""
    priors = {"mean.intercept": bn.Normal(5, 0.5), "noise.intercept": bn.Normal(0, 0.7)}
    priors |= {"noise.x.sd": bn.Normal(0.3, 0.4), "rho": bn.Normal(0.6, 0.3)}
    data, rng = simulated(series=2, length=4), np.random.default_rng(0)
    layout = layout_of(bn.Model("y ~ x", priors=priors, correlation=BY_ID).design(data))
    problem = problem_of(layout := replace(layout, floor=Floor(0.0)))
    mode, (phi, psi, _) = optimise.type2(problem), problem.whole()
    target = gibbs.build_target(mode)
    chain, out = gibbs.start_chain(mode, target, rng), np.empty((12_000, 8))
    powers = np.log(correlations(data, 0.5) + 1e-300) / np.log(0.5) * stretch / median_gap(data)
    for i, draw in enumerate(out):
        gibbs_kernels.advance(target, chain, rng, 1, False, out[i : i + 1])
        draw[:2], draw[2:5] = target.mean.coefficients(chain.w.v), target.noise.coefficients(chain.u.v)
        e = np.linalg.cholesky(special.expit(draw[4]) ** powers * (powers < 100)) @ rng.standard_normal(8)
        target.residual[:] = phi @ draw[:2] + np.exp(-psi @ draw[2:4] / 2) * e - target.mean.at_centre
    prior = draw_prior(layout, 100_000, rng)
    expected = np.concatenate([prior.w, prior.u, prior.law.theta, np.log(prior.w_sd), np.log(prior.u_sd)], 2)
    below = out[None, :, None, :-1] < np.quantile(expected[0], [0.25, 0.75], axis=0)
    mean, error = oracles.mean_and_error(below.astype(float))
    return np.abs(mean - [[0.25], [0.75]]) / error


def test_gibbs_passes_gewekes_test_and_fails_it_with_wrong_gaps():
    assert geweke_scores(1.0).max() < 4.5
    assert geweke_scores(1.5).max() > 4.5


@pytest.mark.parametrize("priors", [{}, {"rho": bn.Normal(0.6, 0.3)}, {"rho": pm.Beta.dist(2, 2)}])
def test_the_gradient_for_nuts_matches_finite_differences(priors):
    layout = layout_of(bn.Model("y ~ s(x, k=5)", priors=priors, correlation=BY_ID).design(simulated()))
    custom = custom_priors(layout)
    posterior = WhitenedPosterior(optimise.type2(problem_of(layout)), custom)

    def density(x):
        return posterior.log_density(x[: posterior.size], *x[posterior.size :, None])

    x = np.append(np.random.default_rng(0).normal(0, 0.7, posterior.size), [0.6][: len(custom)])
    expected = oracles.jacobian(lambda x: density(x)[0], x)
    assert_allclose(np.concatenate(density(x)[1:]), expected, rtol=1e-4, atol=1e-4)


def test_the_samplers_and_laplace_agree():
    data = simulated(series=4, length=50)
    fits = [bn.Model("y ~ x", correlation=BY_ID).fit(data, each) for each in ("gibbs", "nuts", "laplace")]
    exact, other = (fit.summary() for fit in fits[:2])
    error = np.hypot(*(each["sd"] / np.sqrt(each["ess_bulk"]) for each in (exact, other)))
    assert (np.abs(exact["mean"] - other["mean"]) < 4.5 * error).all()
    p, fast = fits[0].predict(data), fits[2].predict(data)
    assert_allclose((fast.mean - p.mean) / np.sqrt(p.variance), 0, atol=0.06)
    assert_allclose(fast.variance, p.variance, rtol=0.06)


def test_the_exported_log_likelihoods_sum_to_the_dense_density():
    data = simulated()
    fit = bn.Model("y ~ 1", correlation=BY_ID).fit(data, "gibbs")
    tree = fit.to_arviz()
    (mean, log_precision), rho = (
        tree.posterior["coefficient"].values[0, 0],
        tree.posterior["rho"].values[0, 0],
    )
    covariance = np.exp(-log_precision) * correlations(data, rho ** (1 / median_gap(data)))
    expected = stats.multivariate_normal.logpdf(data["y"] - mean, cov=covariance)
    assert_allclose(tree.log_likelihood["t"].values[0, 0].sum(), expected)


def test_a_users_own_model_is_refused():
    design = bn.Model("y ~ x", correlation=BY_ID).design(simulated())
    with pm.Model(), pytest.raises(ValueError, match="AR1"):
        bn.pymc_coefficients(design, "w")
