"""Gibbs and NUTS with group terms."""

from dataclasses import replace

import numpy as np
import oracles
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from test_groups import subjects

import bayesnoise as bn
from bayesnoise.design.design import layout_of
from bayesnoise.fitting.assembly import problem_of
from bayesnoise.fitting.prior_draws import draw_prior
from bayesnoise.inference.likelihood import Floor, Observations
from bayesnoise.inference.mode import optimise
from bayesnoise.inference.sampling import grouped_gibbs, row_costs
from bayesnoise.inference.sampling.grouped_density import GroupedDensity

pytestmark = pytest.mark.filterwarnings("ignore:. has only . levels")
SKEWED = {"family": "skew_t", "transform": "power", "censored": "cut"}


def with_more_columns(data):
    return data.assign(z=np.cos(7 * data.x), cut=(data.index % 5 == 0) * 1, y=np.exp(data.y / 8))


@pytest.mark.parametrize(
    ("terms", "noise", "options"),
    [
        ("s(x, k=5) + (1 + x + z | g) + (1 + x | h)", "x + (1 + x | g)", {}),
        ("x + (1 + x || g)", "1", {"priors": {"sigma": bn.Normal(1, 0.5)}}),
        ("x + (1 | h)", "(1 | g)", SKEWED | {"priors": {"nu": bn.Normal(6, 3)}}),
    ],
)
def test_the_density_is_the_dense_one_with_its_jacobian_and_gradient(terms, noise, options):
    design = bn.Model(f"y ~ {terms}", noise, **options).design(with_more_columns(subjects(7)))
    problem = problem_of(layout_of(design))
    density, gaps = GroupedDensity(optimise.type2(problem)), []
    rows = row_costs.Differenced(problem.observations(problem.everything), problem.law)
    for z in np.random.default_rng(0).normal(0, 0.7, (3, density.size)):
        (value, gradient), (w, u, w_log_sd, u_log_sd, _) = density.cost(z), density.point(z)
        assert_allclose(gradient, oracles.jacobian(lambda z: density.cost(z)[0], z), rtol=1e-4, atol=1e-4)
        cost = rows.cost(design.phi @ w, design.psi @ u[: problem.psi.width], u[problem.psi.width :]).value
        for prior, x, log_sd in ((problem.w_prior, w, w_log_sd), (problem.u_prior, u, u_log_sd)):
            cost += prior.penalty(x, log_sd)[0] + prior.scale_penalty(log_sd) + prior.linked_penalty(x)[0]
        jacobian = oracles.jacobian(lambda z: np.concatenate(density.point(z)[:4]), z)
        gaps.append(value - cost + np.linalg.slogdet(jacobian)[1])
    assert np.ptp(gaps) < 1e-5


def geweke_scores(options, counts=1.0, sweeps=5_000):
    """Alternate a sweep with fresh data from the likelihood. A right sampler then keeps to the prior."""
    priors = {"mean.intercept": bn.Normal(4, 0.5), "noise.intercept": bn.Normal(0, 0.5)}
    priors |= {"noise.(1 | g).sd": bn.Normal(0.3, 0.4)}
    model = bn.Model("y ~ (1 + x | g) + (1 | h)", "(1 | g)", priors=priors, **options)
    data, rng = with_more_columns(subjects(3, 2)).assign(h=[0, 1] * 3), np.random.default_rng(0)
    layout = replace(layout_of(model.design(data)), floor=Floor(0.0))
    problem, phi, psi = problem_of(layout), layout.phi, layout.psi
    chain = grouped_gibbs.Chain(density := GroupedDensity(optimise.type2(problem)), rng)
    sides, out = data.cut.to_numpy() * ("censored" in options), []
    for i in range(sweeps):
        out.append(chain.sweep(adapt=i < 200)[:-1])
        w, extended, _ = np.split(out[-1], np.cumsum([problem.phi.width, len(problem.u_prior.mean)]))
        u, law = problem.split(extended)
        t = law.target_map.inverse(phi @ w + np.exp(-psi @ u / 2) * law.shape.draw(rng, (6,)))
        cut = sides * (t > problem.target)
        density.observed = Observations(
            np.where(cut, problem.target, t), np.full(6, counts), cut, problem.floor
        )
        density.rows = row_costs.fastest(density.observed, problem.law)
    prior = draw_prior(layout, 100_000, rng)
    theta = prior.law.theta.reshape(1, 100_000, -1)
    expected = np.concatenate([prior.w, prior.u, theta, np.log(prior.w_sd), np.log(prior.u_sd)], axis=2)[0]
    below = np.array(out)[None, 200:, None] < np.quantile(expected, [0.25, 0.75], axis=0)
    mean, error = oracles.mean_and_error(below.astype(float))
    return np.abs(mean - [[0.25], [0.75]]) / error


@pytest.mark.parametrize(
    "options",
    [{}, *(pytest.param(each, marks=pytest.mark.release) for each in ({"family": "student_t"}, SKEWED))],
    ids=str,
)
def test_gibbs_passes_gewekes_test(options):
    assert geweke_scores(options).max() < 4.5


@pytest.mark.release
def test_a_wrong_likelihood_fails_gewekes_test():
    assert geweke_scores({}, counts=2.0).max() > 4.5


@pytest.mark.release
@pytest.mark.parametrize("options", [{}, SKEWED], ids=str)
def test_the_samplers_agree(options):
    model, data = bn.Model("y ~ x + (1 + x | g)", **options), with_more_columns(subjects(12))
    exact, other = (model.fit(data, each, draws=400, chains=2).summary() for each in ("gibbs", "nuts"))
    error = np.hypot(*(each["sd"] / np.sqrt(each["ess_bulk"]) for each in (exact, other)))
    assert (np.abs(exact["mean"] - other["mean"]) < 4.5 * error).all()


def test_a_pymc_prior_is_refused():
    with pytest.raises(ValueError, match="group terms"):
        bn.Model("y ~ x + (1 | g)", priors={"mean.x": pm.Laplace.dist(0, 1)}).fit(subjects(), "nuts")
