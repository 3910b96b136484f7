"""Both samplers under skew, heavy tails, transforms and censoring."""

from dataclasses import dataclass, replace

import numpy as np
import oracles
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesnoise as bn
from bayesnoise.fitting.assembly import custom_priors, problem_of
from bayesnoise.fitting.prior_draws import draw_prior
from bayesnoise.inference.law import Law
from bayesnoise.inference.likelihood import Floor, Observations
from bayesnoise.inference.mode import optimise
from bayesnoise.inference.sampling import gibbs, row_costs, row_kernels, shaped_kernels, twins
from bayesnoise.inference.sampling.whitened import WhitenedPosterior
from bayesnoise.inference.shapes import SHAPES, NormalShape, SkewT, StudentT
from bayesnoise.inference.target_map import Affine, BoxCox, Log, YeoJohnson

LAWS = [  # family, transform, censored
    ("normal", "power", False),
    ("normal", None, True),
    ("student_t", "log", False),
    ("student_t", "power", True),
    ("skew_t", None, False),
    ("skew_t", "power", True),
]
FEW = {
    "y": [0.7131, 1.2047, 1.5519, 1.9283, 2.3761, 3.1477, 4.4093, 8.2359],
    "cut": [0, -1, 0, 0, 0, 0, 1, 0],
}


def model_of(formula, law, **arguments):
    family, transform, censored = law
    return bn.Model(
        formula, family=family, transform=transform, censored="cut" if censored else None, **arguments
    )


@pytest.fixture
def skewed(wavy):
    return wavy.assign(y=np.exp(wavy.y), cut=np.resize([0, 0, -1, 0, 1, 0, 0], len(wavy)))


@pytest.mark.parametrize("shape", [NormalShape(), StudentT(2.5), StudentT(900.0), SkewT(6.0, -0.7)], ids=repr)
@pytest.mark.parametrize(
    "target_map",
    [
        Affine(1.0, 2.0),
        Log(0.5, 0.7, 9.0),
        BoxCox(2.0, 1.5, 0.5, 6.0, 0.0),
        BoxCox(2.0, 1.5, 0.5, 6.0, -0.8),
        YeoJohnson(2.0, 1.5, 0.5, 6.0, 1.6),
    ],
    ids=lambda each: type(each).__name__,
)
@pytest.mark.parametrize("held", [False, True])
def test_the_compiled_row_cost_is_numpys(shape, target_map, held):
    rng, law = np.random.default_rng(0), Law(shape, target_map, held)
    t, y, eta = rng.uniform(0.1, 8, 60), rng.normal(size=60), rng.normal(1, 1.5, 60)
    observed = Observations(t, rng.uniform(0.5, 2, 60), rng.integers(-1, 2, 60), Floor(0.02, 0.05))
    compiled, by_numpy = row_costs.Compiled(observed, law), row_costs.Differenced(observed, law)
    assert_allclose(np.vstack(compiled.mapped(law.theta)), np.vstack(by_numpy.mapped(law.theta)), atol=1e-8)
    found, expected = compiled.cost(y, eta, law.theta), by_numpy.cost(y, eta, law.theta)
    assert found.value == pytest.approx(expected.value, rel=1e-10)
    for slopes, differences in zip(found[1:], expected[1:], strict=True):
        assert_allclose(slopes, differences, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("nu", [2.0, 3.3, 15.9, 16.1, 200.0, 3e6, np.inf])
def test_the_compiled_tail_is_scipys(nu):
    x, t = np.array([0, 0.3, 1.4, 1.5, 3.99, 4.01, 9, 34, 36]), stats.norm if nu == np.inf else stats.t(nu)
    found = [row_kernels.log_tail(nu, *each) for each in zip(x, t.logpdf(x), strict=True)]
    assert_allclose(found, t.logsf(x), rtol=1e-9 if nu != 3e6 else 1e-5)


def exact_moments(problem, centre, sd):
    """Of w, u and θ, on a grid, with the two-piece t written out from SciPy's."""
    sizes = [25, 17, 11, 11, 11][: len(centre)]
    axes = np.ix_(*(c + s * np.linspace(-5.5, 5.5, n) for c, s, n in zip(centre, sd, sizes, strict=True)))
    prior_mean, prior_sd = (
        np.append(*(getattr(p, name) for p in (problem.w_prior, problem.u_prior))) for name in ("mean", "sd")
    )
    total = sum(stats.norm.logpdf(*each) for each in zip(axes, prior_mean, prior_sd, strict=True))
    (w, u, *theta), law = axes, problem.law
    theta = dict(zip([each.name for each in law.learnt], theta, strict=True))
    piece = stats.t(2 + np.exp(theta["nu"])) if "nu" in theta else stats.norm
    upper, target_map = np.exp(theta.get("skew", 0.0)), law.with_values(theta).target_map
    observed = problem.observations(problem.everything)
    sides = np.zeros(len(problem)) if observed.censored is None else observed.censored
    for t, count, side in zip(observed.values, observed.counts, sides, strict=True):
        z, log_slope = target_map.forward(np.array(t))
        e = (z - w) * np.exp(u / 2)
        scale, share = np.where(e < 0, 1 / upper, upper), 2 / (upper + 1 / upper)
        if side:
            outer = share * scale * piece.cdf(-np.abs(e) / scale)
            total = total + count * np.log(np.where(side * e > 0, outer, 1 - outer) + 1e-300)
        else:
            total = total + count * (piece.logpdf(e / scale) + np.log(share) + u / 2 + log_slope)
    weights = special.softmax(total)
    return [
        np.array([np.sum(weights * (x - c) ** power) for x, c in zip(axes, centre, strict=True)])
        for power in (1, 2)
    ]


@pytest.mark.parametrize("law", LAWS, ids=str)
def test_samplers_match_quadrature(law):
    model, found = model_of("y ~ 1", law), []
    for method, draws in (("gibbs", 4_000), ("nuts", 400)):
        fit = model.fit(FEW, method, weights=[1, 2, 1, 1, 2, 1, 2, 1], draws=draws)
        drawn = fit._fitted.posterior
        theta = drawn.law.theta.reshape(4, draws, -1)
        found.append(np.concatenate([drawn.w, drawn.u, theta], axis=2))
    centre, sd = found[0].mean(axis=(0, 1)), found[0].std(axis=(0, 1))
    for power, exact in enumerate(exact_moments(problem_of(fit.design._layout), centre, sd), 1):
        for draws in found:
            mean, error = oracles.mean_and_error((draws - centre) ** power)
            assert np.abs((mean - exact) / error).max() < 4.5


def geweke_scores(law, data, counts=1.0):
    """Alternate a sweep with fresh data from the likelihood. A right sampler then keeps to the prior."""
    priors = {"mean.intercept": bn.Normal(1, 0.5), "noise.intercept": bn.Normal(0, 0.7)}
    priors |= {f"noise.s(x).{name}": bn.Normal(0.3, 0.4) for name in ("sd", "line.sd")}
    priors |= {"nu": bn.Normal(5, 3)} if law[0] == "skew_t" else {}
    layout = replace(model_of("y ~ s(x, k=4)", law, priors=priors).design(data[:5])._layout, floor=Floor(0.0))
    problem, rng = problem_of(layout), np.random.default_rng(0)
    mode, (phi, psi, observed) = optimise.type2(problem), problem.whole()
    target = gibbs.build_target(mode)
    chain, sides = gibbs.start_chain(mode, target, rng), data.cut[:5].to_numpy() * law[2]
    m, k = len(chain.w.v), len(chain.u.v)
    out = np.empty((8_000, m + k + 5))
    for i, draw in enumerate(out):
        shaped_kernels.advance(target, chain, rng, 1, False, out[i : i + 1])
        draw[:m], draw[m : m + k] = target.mean.coefficients(chain.w.v), target.noise.coefficients(chain.u.v)
        u, drawn = problem.split(draw[m : m + k])
        t = drawn.target_map.inverse(phi @ draw[:m] + np.exp(-psi @ u / 2) * drawn.shape.draw(rng, (5,)))
        cut = sides * (sides * (t - problem.target) > 0)
        observed = Observations(np.where(cut, problem.target, t), np.full(5, counts), cut, problem.floor)
        target = target._replace(rows=twins.rows_of(observed, problem.law))
        chain = chain._replace(at=twins.work_for(observed, problem.law))
    prior = draw_prior(layout, 100_000, rng)
    theta = prior.law.theta.reshape(1, 100_000, -1)
    expected = np.concatenate([prior.w, prior.u, theta, np.log(prior.w_sd), np.log(prior.u_sd)], axis=2)[0]
    below = out[None, :, None, :-1] < np.quantile(expected, [0.25, 0.75], axis=0)
    mean, error = oracles.mean_and_error(below.astype(float))
    return np.abs(mean - [[0.25], [0.75]]) / error


@pytest.mark.parametrize("law", LAWS, ids=str)
def test_gibbs_passes_gewekes_test(law, skewed):
    assert geweke_scores(law, skewed).max() < 4.5


def test_a_wrong_likelihood_fails_gewekes_test(skewed):
    assert geweke_scores(LAWS[-1], skewed, counts=1.5).max() > 4.5


PRIORS = {
    "default": ("s(x, k=4)", {}),
    "linked": ("1", {"sigma": bn.Normal(0.3, 0.2), "nu": bn.Normal(6, 3), "skew": bn.Normal(0.1, 0.2)}),
    "custom": (
        "x",
        {
            "exponent": pm.Uniform.dist(-1, 3),
            "mean.s(x).line": pm.Laplace.dist(0, 1),
            "nu": pm.Uniform.dist(2, 30),
        },
    ),
}


@pytest.mark.parametrize("rows", [30, 200])
@pytest.mark.parametrize("name", PRIORS)
def test_the_gradient_for_nuts_matches_finite_differences(name, rows, skewed, monkeypatch):
    monkeypatch.setattr("bayesnoise.inference.sampling.whitened._EXACT_GRAM", 0)  # 200 rows fix the gram
    noise, priors = PRIORS[name]
    layout = model_of("y ~ s(x, k=6)", LAWS[-1], noise=noise, priors=priors).design(skewed[:rows])._layout
    custom = custom_priors(layout)
    posterior = WhitenedPosterior(optimise.type2(problem_of(layout)), custom)

    def density(x):
        return posterior.log_density(x[: posterior.size], *x[posterior.size :, None])

    x = np.append(np.random.default_rng(0).normal(0, 0.7, posterior.size), [0.4, 0.6, 5.0][: len(custom)])
    expected = oracles.jacobian(lambda x: density(x)[0], x)
    assert_allclose(np.concatenate(density(x)[1:]), expected, rtol=1e-4, atol=1e-4)


def test_nuts_keeps_to_pymc_priors_on_the_law(skewed):
    priors = {
        "nu": pm.Uniform.dist(3, 4),
        "skew": pm.Uniform.dist(0, 0.2),
        "exponent": pm.Normal.dist(0.3, 0.001),
    }
    model = model_of("y ~ 1", ("skew_t", "power", False), priors=priors)
    fit = model.fit(skewed[:30], "nuts", draws=300, chains=2)
    values = fit._fitted.posterior.law.values
    assert 3 < values["nu"].min() < 3.1 < 3.9 < values["nu"].max() < 4
    assert 0 < values["skew"].min() < values["skew"].max() < 0.2
    assert values["exponent"].std() == pytest.approx(0.001, rel=0.2)


def test_an_update_holds_the_law_and_the_samplers_agree(skewed):
    first, found = model_of("y ~ x", LAWS[-1]).fit(skewed[:100], "gibbs")._fitted, []
    for method in ("gibbs", "nuts"):
        earlier = bn.Fit(replace(first, options=replace(first.options, method=method, draws=400)))
        found.append(earlier.update(skewed[100:130])._fitted.posterior)
        assert found[-1].law.values == first.posterior.centre.law.values
    (a, a_error), (b, b_error) = (oracles.mean_and_error(np.dstack([each.w, each.u])) for each in found)
    assert np.abs((a - b) / np.hypot(a_error, b_error)).max() < 4.5


@dataclass(frozen=True, eq=False)
class Unknown(NormalShape):
    name = "unknown"


def test_a_shape_with_no_twin_is_served_by_nuts_and_refused_by_gibbs(monkeypatch):
    monkeypatch.setitem(SHAPES, "unknown", Unknown)
    with pytest.raises(ValueError, match="no compiled code for family='unknown'; use method='nuts'"):
        model_of("y ~ 1", ("unknown", None, True)).fit(FEW, "gibbs")
    problems = (
        problem_of(model_of("y ~ 1", (name, None, True)).design(FEW)._layout)
        for name in ("unknown", "normal")
    )
    found, expected = (WhitenedPosterior(optimise.type2(each)).log_density(np.ones(2)) for each in problems)
    assert_allclose(np.hstack(found), np.hstack(expected), rtol=1e-6)
