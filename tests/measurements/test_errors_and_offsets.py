"""Stated errors and offsets, against REML, weighted least squares and dense densities."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection
from numpy.testing import assert_allclose
from scipy import stats

import bayesnoise as bn

# The 13 trials of the BCG vaccine (Colditz and others 1994): cases and people, vaccinated and not.
_CASES = np.array(
    [
        [4, 6, 3, 62, 33, 180, 8, 505, 29, 17, 186, 5, 27],
        [11, 29, 11, 248, 47, 372, 10, 499, 45, 65, 141, 3, 29],
    ]
)
_PEOPLE = np.array(
    [
        [123, 306, 231, 13598, 5069, 1541, 2545, 88391, 7499, 1716, 50634, 2498, 16913],
        [139, 303, 220, 12867, 5808, 1451, 629, 88391, 7277, 1665, 27338, 2341, 17854],
    ]
)
BCG = pd.DataFrame(
    {"yi": np.subtract(*np.log(_CASES / _PEOPLE)), "se": np.sqrt(np.sum(1 / _CASES - 1 / _PEOPLE, axis=0))}
)
META = bn.Model("yi ~ 1", errors="se")


def test_under_flat_priors_type2_is_reml():
    summary = bn.Model("yi ~ 1", errors="se", precision=1e-12).fit(BCG, "type2").summary()
    assert_allclose(summary.loc["mean.intercept", ["mean", "sd"]].astype(float), [-0.7145, 0.1798], atol=1e-4)
    assert summary.loc["sigma", "mean"] == pytest.approx(0.5597, abs=1e-4)


def by_quadrature(data):
    """The posterior's mean and sd of the mean, and its mean of the scatter, under the default priors."""
    centre, unit = data.yi.mean(), max(data.yi.std(ddof=0), np.quantile(data.se, 0.5, method="inverted_cdf"))
    mu, tau = np.meshgrid(centre + unit * np.linspace(-4, 4, 401), unit * np.linspace(0.005, 5, 500))
    rows = stats.norm.logpdf(data.yi.to_numpy(), mu[..., None], np.hypot(tau[..., None], data.se.to_numpy()))
    weights = np.exp(rows.sum(axis=2) - ((mu - centre) / (5 * unit)) ** 2 / 2 - (tau / unit) ** 2 / 2)
    mean = np.average(mu, weights=weights)
    return mean, np.average((mu - mean) ** 2, weights=weights) ** 0.5, np.average(tau, weights=weights)


@pytest.mark.parametrize("method", ["laplace", "gibbs", "nuts"])
@pytest.mark.parametrize("data", [BCG, BCG.assign(se=2 * BCG.se + 0.5)], ids=["scatter", "none"])
def test_the_posterior_is_that_of_quadrature(data, method):
    summary, (mean, sd, scatter) = META.fit(data, method).summary(), by_quadrature(data)
    assert summary.loc["mean.intercept", "mean"] == pytest.approx(mean, abs=0.1 * sd)
    assert summary.loc["mean.intercept", "sd"] == pytest.approx(sd, rel=0.08)
    assert summary.loc["sigma", "mean"] == pytest.approx(scatter, rel=0.1)


def test_a_new_row_has_its_own_error_or_none():
    fit = META.fit(BCG)
    bare, stated = fit.predict({"other": [1]}), fit.predict({"se": [0.5, np.nan]})
    assert_allclose(stated.noise_variance, bare.noise_variance + np.array([0.25, 0]))
    assert_allclose(stated.mean, bare.mean[0])


@pytest.mark.filterwarnings("error")
def test_an_empty_mapping_is_one_new_row():
    fit = META.fit(BCG)
    pd.testing.assert_frame_equal(fit.predict({}).to_frame(), fit.predict({"se": [0]}).to_frame())


def test_the_band_of_pooled_studies_is_that_of_a_true_effect():
    data = pd.DataFrame({"y": [0.1, 0.9, 0.4, -0.3, 1.2, 0.5, 0.0, 0.7, 0.3], "se": np.linspace(0.1, 0.9, 9)})
    fit = bn.Model("y ~ 1", errors="se").fit(data)
    heights = bn.plots.predictive(fit).axes[0].collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([heights.min(), heights.max()], np.ravel(fit.predict({}).interval()))


def test_the_predictive_plot_has_a_bar_for_each_stated_error():
    ax = bn.plots.predictive(META.fit(BCG)).axes[0]
    bars = next(each for each in ax.collections if isinstance(each, LineCollection) and each.zorder == 1)
    assert_allclose([np.ptp(each[:, 1]) / 2 for each in bars.get_segments()], BCG["se"])


def test_a_far_study_with_an_error_to_match_is_no_slip():
    data = pd.concat([BCG, pd.DataFrame({"yi": [500.0], "se": [1000.0]})], ignore_index=True)
    assert META.fit(data).summary().loc["mean.intercept", "mean"] == pytest.approx(-0.714, abs=0.02)


def test_diagnose_does_not_take_the_scatters_default_prior_for_the_users():
    assert "prior" not in str(bn.diagnose(META.fit(BCG)))


@pytest.mark.release
def test_the_interval_for_the_mean_of_few_studies_covers():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        se = rng.uniform(0.1, 0.5, rng.integers(5, 16))
        data = {"yi": rng.normal(0.3, np.hypot(se, rng.choice([0.05, 0.15, 0.3, 0.6]))), "se": se}
        with pytest.warns() if len(se) <= 8 else np.errstate():
            row = META.fit(data).summary().loc["mean.intercept"]
        covered.append(row["lower"] < 0.3 < row["upper"])
    assert 0.87 <= np.mean(covered) <= 0.95


@pytest.fixture
def weighted():
    rng = np.random.default_rng(0)
    x, w, forecast = rng.normal(size=60), rng.uniform(0.2, 30, 60), rng.normal(1000, 300, 60)
    y = 1 + 2 * x + 0.7 * rng.normal(size=60) / np.sqrt(w)
    return pd.DataFrame({"x": x, "w": w, "forecast": forecast, "y": y, "total": y + forecast})


def test_an_offset_in_the_noise_is_weighted_least_squares(weighted):
    summary = bn.Model("y ~ x", "offset(log(w))", precision=1e-12).fit(weighted, "type2").summary()
    rows, root = np.column_stack([np.ones(60), weighted.x]), np.sqrt(weighted.w.to_numpy())
    coefficients, (squares,), *_ = np.linalg.lstsq(rows * root[:, None], weighted.y * root)
    errors = np.sqrt(np.linalg.inv(rows.T * root**2 @ rows).diagonal() * squares / 58)
    assert list(summary.index) == ["mean.intercept", "mean.x", "noise.intercept", "sigma"]
    assert_allclose(summary.iloc[:2, :2], np.column_stack([coefficients, errors]), rtol=1e-5)
    assert summary.loc["sigma", "mean"] == pytest.approx(np.sqrt(squares / 58), rel=1e-5)


@pytest.mark.parametrize("method", ["ml", "type2", "laplace", "gibbs", "nuts"])
def test_an_offset_in_the_mean_is_taken_from_the_target(weighted, method):
    model = bn.Model("total ~ x + offset(forecast)")
    assert model.noise == "x"
    found, expected = (each.fit(weighted, method).predict(weighted) for each in (model, bn.Model("y ~ x")))
    assert_allclose(
        found.mean - weighted.forecast, expected.mean, atol=0.02 if method in ("gibbs", "nuts") else 1e-4
    )
    assert_allclose(found.variance, expected.variance, rtol=0.1 if method in ("gibbs", "nuts") else 1e-3)


def test_diagnose_and_the_plots_leave_an_offset_out(weighted):
    fit = bn.Model("total ~ x + offset(forecast)", "offset(log(w))").fit(weighted, "gibbs")
    text = " ".join(str(bn.diagnose(fit)).split())
    assert "apart from its offset" in text
    assert "a factor of" not in text or "a factor of 1." in text
    axes = bn.plots.approximation(fit).axes[0]
    assert "offset" not in axes.get_xlabel() + axes.get_ylabel()


def test_an_offset_is_on_the_scale_of_the_log_and_may_be_constant(weighted):
    data = weighted.assign(count=np.exp(weighted.y) * 50, exposure=50.0)
    fit = bn.Model("log(count) ~ x + offset(log(exposure))", "1").fit(data)
    assert fit.summary().loc["mean.intercept", "mean"] == pytest.approx(1, abs=0.1)
    small, large = fit.predict({"x": 0, "exposure": [50, 150]}).median
    assert large / small == pytest.approx(3)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("yi ~ 1", {"errors": "se", "transform": "power"}, "errors= can't take transform='power'"),
        ("yi ~ 1", {"errors": "se", "correlation": bn.AR1("t")}, "AR1 can't take errors="),
        ("yi ~ 1", {"errors": "yi"}, "can't have another role"),
        ("yi ~ 1", {"errors": "negative"}, "standard deviations, but row 0 holds -"),
        ("yi ~ offset(se)", {"transform": "power"}, r"offset\(\) in the mean can't take"),
    ],
)
def test_what_cannot_work_is_refused_by_name(formula, options, message):
    with pytest.raises(ValueError, match=message):
        bn.Model(formula, **options).fit(BCG.assign(negative=-BCG.se))
