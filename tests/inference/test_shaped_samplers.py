"""Both samplers under skew, heavy tails, transforms and censoring."""

from dataclasses import replace

import numpy as np
import oracles
import pymc as pm
import pytest
from scipy import special, stats

import bayesnoise as bn
from bayesnoise.fitting.assembly import problem_of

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
    for t, count, side in zip(problem.target, observed.counts, problem.readings.sides, strict=True):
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
@pytest.mark.filterwarnings("ignore:.*draws diverged", "ignore:The chains disagree", "ignore:The smallest")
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


@pytest.mark.filterwarnings("ignore:The chains disagree", "ignore:The smallest effective")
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
