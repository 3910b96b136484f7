"""Clipped targets, the logit, and targets that are known only to an interval."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import bayesnoise as bn

NEW = pd.DataFrame({"x": [0.02, 0.4, 0.98]})


def clipped(n=300, seed=0, lo=0.0, hi=2.0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    return pd.DataFrame({"x": x, "y": np.clip(3 * x - 0.5 + (0.3 + 0.3 * x) * rng.normal(size=n), lo, hi)})


def test_a_bound_is_censoring_to_the_fit_and_clipping_to_its_predictions():
    data = clipped()
    marked = data.assign(side=1 * (data.y == 2) - 1 * (data.y == 0))
    latent = bn.Model("y ~ x", censored="side").fit(marked, "type2").predict(NEW)
    found = bn.Model("y ~ x", bounds=(0, 2)).fit(data, "type2").predict(NEW)
    mean, sd = latent.mean, np.sqrt(latent.variance)
    a, b = -mean / sd, (2 - mean) / sd
    inside, middle = stats.norm.cdf(b) - stats.norm.cdf(a), stats.truncnorm(a, b, mean, sd)
    expected = inside * middle.mean() + 2 * stats.norm.sf(b)
    assert_allclose(found.mean, expected, rtol=1e-6)
    assert_allclose(
        found.variance,
        inside * (middle.var() + middle.mean() ** 2) + 4 * stats.norm.sf(b) - expected**2,
        rtol=1e-5,
    )
    assert_allclose(found.quantile([0.05, 0.5, 0.95]), np.clip(latent.quantile([0.05, 0.5, 0.95]), 0, 2))
    assert_allclose(found.log_density([0, 1, 2]), latent.log_density([0, 1, 2], censored=[-1, 0, 1]))
    assert_allclose(found.cdf([-0.1, 0, 2]), [0, latent.cdf(0)[1], 1])
    with pytest.warns(bn.FitWarning, match="2 of 3 targets lie beyond"):
        assert_allclose(found.log_density([-1, 1, 3]), found.log_density([0, 1, 2]))


@pytest.mark.parametrize("method", ["ml", "laplace", "gibbs"])
@pytest.mark.parametrize("options", [{}, {"family": "skew_t", "transform": "power"}, {"transform": "logit"}])
def test_every_prediction_is_of_the_clipped_target(options, method):
    found = bn.Model("y ~ x", bounds=(0, 2), **options).fit(clipped(), method).predict(NEW)
    sample = found.sample(40_000)
    answers = np.concatenate([sample, found.interval(0.999), found.mean_interval(), found.draws(50).mean])
    assert np.nanmin(answers) == 0
    assert np.nanmax(answers) == 2
    assert (np.abs(found.mean - sample.mean(axis=0)) < 4 * stats.sem(sample) + 0.003).all()
    squares, (nodes, weights) = (sample - sample.mean(axis=0)) ** 2, np.polynomial.legendre.leggauss(16)
    assert (np.abs(found.variance - squares.mean(axis=0)) < 4 * stats.sem(squares) + 1e-4).all()
    above = 1 - np.transpose([found.cdf(1 + each) for each in nodes])
    mean, square = above @ weights, 2 * (1 + nodes) * above @ weights
    assert_allclose(found.variance, square - mean**2, rtol=0.05)
    assert_allclose(np.exp(found.log_density(0)), np.mean(sample == 0, axis=0), atol=0.012)
    expected = np.mean(np.abs(sample - 0.5) - np.abs(sample - sample[::-1]) / 2, axis=0)
    assert_allclose(found.crps(0.5), expected, atol=0.01)


def test_the_mean_of_a_new_group_allows_for_a_spread_that_dwarfs_the_noise():
    rng, g = np.random.default_rng(0), np.repeat(range(30), 5)
    data = {"g": g, "y": np.maximum(rng.normal(size=30)[g] + 0.1 * rng.normal(size=150), 0)}
    found = bn.Model("y ~ (1 | g)", "1", bounds=(0, None)).fit(data, "type2").predict({"g": [-1]})
    assert found.mean[0] == pytest.approx(integrate.quad(lambda t: 1 - found.cdf(t)[0], 0, 12)[0], rel=1e-3)


def test_a_power_bends_close_to_a_bound_as_rain_needs():
    """The square root is Gaussian before it is clipped. One target is all but zero."""
    data = clipped(2000, hi=np.inf).assign(x=lambda d: d.x.where(d.index > 0, 0.2))
    data["y"] = np.append(1e-14, np.maximum(data.y[1:] - 0.5, 0) ** 2)
    fit = bn.Model("y ~ x", bounds=(0, None), transform="power").fit(data, "type2")
    found = fit.predict(data)
    assert fit.summary().loc["exponent", "mean"] == pytest.approx(0.5, abs=0.07)
    assert found.cdf(0).mean() == pytest.approx(np.mean(data.y == 0), abs=0.01)
    assert found.mean.mean() == pytest.approx(data.y.mean(), rel=0.02)


def test_a_logit_is_a_gaussian_model_of_the_logit():
    data = clipped(lo=-np.inf, hi=np.inf)
    shares = data.assign(y=100 * special.expit(data.y))
    found = bn.Model("y ~ x", transform="logit", bounds=(0, 100)).fit(shares).predict(NEW)
    expected = bn.Model("y ~ x").fit(data).predict(NEW)
    assert_allclose(found.interval(), 100 * special.expit(expected.interval()), rtol=1e-6)
    assert_allclose(found.log_density(50), expected.log_density(0) - np.log(25), rtol=1e-6)
    with pytest.raises(ValueError, match="has the bounds 0 and 1, but row 0 holds"):
        bn.Model("y ~ x", transform="logit").fit(shares)


def test_auto_finds_a_heap_at_either_end_and_diagnose_advises_it():
    data = clipped(150)
    assert bn.Model.auto(data, "y").bounds == (0, 2)
    assert bn.Model.auto(clipped(150, lo=-np.inf), "y").bounds == (None, 2)
    assert bn.Model.auto(clipped(150, lo=-np.inf, hi=np.inf), "y").bounds is None
    assert any("bounds=(0, 2)" in each for each in bn.diagnose(bn.Model("y ~ x").fit(data)).problems)
    assert not bn.diagnose(bn.Model("y ~ x", bounds=(0, 2)).fit(data)).problems


def test_comparisons_score_every_model_by_the_probability_at_any_bound():
    models, data, test = (
        {"plain": bn.Model("y ~ x"), "clipped": bn.Model("y ~ x", bounds=(0, 2))},
        clipped(80),
        clipped(50, 1),
    )
    fits = {name: each.fit(data, "type2") for name, each in models.items()}
    expected = fits["plain"].predict(test).log_density(test.y, censored=1 * (test.y == 2) - 1 * (test.y == 0))
    assert_allclose(bn.compare_fits(fits, test=test).scores["plain"], expected)
    assert_allclose(bn.compare(models, data, test=test, methods="type2").scores.iloc[:, 0], expected)


def binned(n=120):
    data = clipped(n, lo=-np.inf, hi=np.inf)
    low = np.floor(2 * data.y) / 2
    data = data.assign(low=np.where(low < -0.4, -np.inf, low), high=np.where(low > 2.4, np.inf, low + 0.5))
    data.loc[:9, "low"], data.loc[:4, "high"], data.loc[5:9, "high"] = data.y, data.y, np.nan
    return data


def test_maximum_likelihood_is_that_of_interval_regression():
    data = binned()
    exact = ~(data.high > data.low)

    def cost(p):
        noise = stats.norm(p[0] + p[1] * data.x, np.exp(p[2]))
        return -np.log(np.where(exact, noise.pdf(data.low), noise.cdf(data.high) - noise.cdf(data.low))).sum()

    a, b, log_sd = optimize.minimize(
        cost, [0, 2, 0], method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-12}
    ).x
    fit = bn.Model("low ~ x", "1", upper="high", precision=1e-12).fit(data, "ml")
    assert_allclose(
        fit.summary().loc[["mean.intercept", "mean.x", "sigma"], "mean"], [a, b, np.exp(log_sd)], atol=2e-4
    )
    assert -fit.predict(data).log_density(data.low, upper=data.high).sum() == pytest.approx(
        cost([a, b, log_sd])
    )


def test_maximum_likelihood_is_that_of_survreg():
    """survival 3.5.3: `survreg(Surv(low, high, type = "interval2") ~ x, dist = "gaussian")` on these rows."""
    data, model = binned(), bn.Model("low ~ x", "1", upper="high", precision=1e-12)
    fit = model.fit(data, "ml")
    found = fit.summary().loc[["mean.intercept", "mean.x", "sigma"], "mean"]
    assert_allclose(found, [-0.661746, 3.202486, 0.489366], atol=1e-5)
    assert fit.predict(data).log_density(data.low, upper=data.high).sum() == pytest.approx(-142.852893)
    assert_allclose(model.fit(data).summary()["sd"].iloc[:2], [0.109356, 0.171592], rtol=0.03)


def test_other_ways_to_write_an_open_end_are_named():
    model = bn.Model("low ~ x", upper="high")
    with pytest.raises(ValueError, match="dwarfs the other rows; write inf"):
        model.fit(binned().replace(np.inf, 1e9))
    with pytest.warns(bn.FitWarning) as caught:
        model.fit(binned().replace(-np.inf, np.nan), "type2")
    assert any("write -inf there" in str(each.message) for each in caught)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_line_that_passes_through_every_interval_is_found():
    data = clipped(200).assign(low=lambda d: np.floor(3 * d.x), high=lambda d: d.low + 1)
    assert_allclose(bn.Model("low ~ x", upper="high").fit(data).predict(NEW).median, 3 * NEW.x, atol=0.1)


@pytest.mark.parametrize("options", [{}, {"transform": "log"}, {"family": "skew_t", "transform": "power"}])
def test_narrow_intervals_are_exact_targets(options):
    data = clipped(100, lo=-np.inf, hi=np.inf).assign(y=lambda d: np.exp(d.y / 2))
    data = data.assign(low=data.y - 1e-4, high=data.y + 1e-4)
    found = bn.Model("low ~ x", upper="high", **options).fit(data, "ml").predict(NEW)
    assert_allclose(
        found.interval(), bn.Model("y ~ x", **options).fit(data, "ml").predict(NEW).interval(), rtol=0.02
    )


def test_under_a_log_an_interval_may_start_at_zero():
    data = binned().assign(low=lambda d: np.exp(d.low), high=lambda d: np.exp(d.high))
    found = bn.Model("log(low) ~ x", upper="high").fit(data).predict(NEW)
    assert_allclose(
        np.log(found.median), bn.Model("low ~ x", upper="high").fit(binned()).predict(NEW).median, atol=0.02
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (2, 0)}, "give the least and the greatest"),
        ({"bounds": "auto"}, "give the least and the greatest"),
        ({"bounds": (0, 1)}, "has the bounds 0 and 1, but row"),
        ({"bounds": (0, None), "transform": "logit"}, "needs two bounds"),
        ({"bounds": (0, 2), "correlation": bn.AR1("x")}, "AR1 can't take bounds="),
        ({"upper": "below"}, "In row 0, 'y' is .* and 'below' is"),
        ({"upper": "x"}, "holds the upper ends"),
        ({"upper": "below", "censored": "side"}, "can't be combined"),
    ],
)
def test_what_cannot_work_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        bn.Model("y ~ x", **options).fit(clipped().assign(below=-1.0))
