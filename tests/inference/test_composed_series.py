"""AR(1) together with groups, shapes, transforms, updates and the automatic model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from engine_models import BY_G, model_called, visits
from numpy.testing import assert_allclose
from scipy import signal, stats
from test_groups import without_priors_on_scales

import bayesnoise as bn
from bayesnoise.inference.rows.series import RHO
from bayesnoise.inference.rows.shapes import SkewT

pytestmark = pytest.mark.filterwarnings("ignore:. has only . levels")
DATA = Path(__file__).parents[1] / "data"


def correlated(rng, rho, shape, innovations=None):
    """Series of variance 1, or that of the innovations, along the last axis."""
    fresh = rng.normal(size=shape) if innovations is None else innovations.copy()
    fresh[..., 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], fresh)


def test_type2_matches_lme_on_the_mares(monkeypatch):
    without_priors_on_scales(monkeypatch)
    monkeypatch.setattr(
        "bayesnoise.inference.rows.law.RHO", RHO._replace(prior=(0.0, 1e6))
    )  # REML has no prior
    data = pd.read_csv(DATA / "ovary.csv")
    data = data.assign(sin=np.sin(2 * np.pi * data.Time), cos=np.cos(2 * np.pi * data.Time), row=data.index)
    options = {"precision": 1e-12, "standardize": False, "correlation": bn.AR1("row", by="Mare")}
    summary = bn.Model("follicles ~ sin + cos + (1 | Mare)", "1", **options).fit(data, "type2").summary()
    assert_allclose(summary["mean"][:3], [12.190, -2.947, -0.881], atol=0.001)
    assert_allclose(summary["sd"][:3], [0.945, 0.503, 0.514], atol=0.001)
    assert_allclose(
        summary.loc[["mean.(1 | Mare).sd", "rho", "sigma"], "mean"], [2.807, 0.607, 3.665], atol=0.002
    )


@pytest.mark.parametrize("method", ["ml", "type2", "laplace", "gibbs"])
def test_the_changes_of_the_nile_alternate(method):
    changes = np.diff(pd.read_csv(DATA / "nile.csv")["flow"])
    fit = bn.Model("y ~ 1", correlation=bn.AR1("t"), precision=1e-12).fit(
        {"t": np.arange(99), "y": changes}, method
    )
    assert fit.summary().loc["rho", "mean"] == pytest.approx(-0.39, abs=0.015)
    after = fit.predict({"t": [99, 100]})
    assert np.corrcoef(after.sample(4_000).T)[0, 1] == pytest.approx(-0.37, abs=0.06)


def test_laplace_reaches_the_shelf_toward_a_random_walk():
    gaps = []
    for seed in range(4):
        data = {"t": np.arange(30), "y": correlated(np.random.default_rng(seed), 0.7, 30)}
        fast, exact = (
            bn.Model("y ~ t", "1", correlation=bn.AR1("t")).fit(data, each).summary().loc["rho"].iloc[2:4]
            for each in ("laplace", "gibbs")
        )
        gaps.append(abs(fast.iloc[1] - exact.iloc[1]) / np.ptp(exact))
    assert np.mean(gaps) < 0.06


def test_uneven_gaps_allow_no_negative_rho():
    rng = np.random.default_rng(0)
    data = {"t": np.cumsum(rng.uniform(0.5, 1.5, 200)), "y": correlated(rng, -0.5, 200)}
    assert 0 < bn.Model("y ~ 1", correlation=bn.AR1("t")).fit(data).summary().loc["rho", "mean"] < 0.1


@pytest.mark.parametrize("name", ["grouped series", "series across groups", "everything"])
@pytest.mark.filterwarnings("ignore:.*draws diverged", "ignore:The chains disagree", "ignore:The smallest")
def test_the_methods_agree(name, tmp_path):
    data, model = visits(12, 8), model_called(name)
    new = data[data.t == 6].assign(t=9, h=0)
    fast, exact = model.fit(data), model.fit(data, "gibbs", draws=500)
    ours, theirs = (np.array(each.predict(new).interval(0.9)) for each in (fast, exact))
    assert np.abs((ours - theirs) / np.ptp(theirs, axis=0)).mean() < 0.04
    ml, type2 = (model.fit(data, method).predict(new).median for method in ("ml", "type2"))
    assert_allclose(type2, exact.predict(new).median, rtol=0.1)
    assert_allclose(ml, type2, rtol=0.1)  # its own bias leaves no room for the Monte Carlo error of `exact`
    fast.save(tmp_path / "fit.nc")
    assert_allclose(bn.load(tmp_path / "fit.nc").predict(new).mean, fast.predict(new).mean)


@pytest.mark.release
@pytest.mark.parametrize("name", ["series", "groups", "noise groups", "everything"])
def test_the_samplers_agree(name):
    exact, other = (model_called(name).fit(visits(12, 8), each).summary() for each in ("gibbs", "nuts"))
    rows = exact["measures"] != "prior sd"  # the heavy tail of such a scale leaves its mean erratic
    error = np.hypot(*(each["sd"] / np.sqrt(each["ess_bulk"]) for each in (exact, other)))
    assert (np.abs(exact["mean"] - other["mean"]) < 4.5 * error)[rows].all()


def test_nuts_keeps_to_pymc_priors_on_groups_and_rho():
    priors = {
        "mean.(1 | g).sd": pm.Uniform.dist(0.5, 0.6),
        "rho": pm.Uniform.dist(-0.3, -0.2),
        "mean.x": pm.Beta.dist(2, 2),
    }
    fit = bn.Model("y ~ x + (1 | g)", "1", priors=priors, correlation=BY_G).fit(visits(), "nuts", chains=2)
    ends = fit.summary(0.999).loc[list(priors)].iloc[:, 2:4].to_numpy(float)
    assert_allclose(ends[:2], [[0.5, 0.6], [-0.3, -0.2]], atol=0.005)
    assert 0 < ends[2, 0] < ends[2, 1] < 1


def test_a_skewed_series_forecasts_its_own_mean_at_any_horizon():
    rng, shape = np.random.default_rng(0), SkewT(8.0, 0.5)
    data = {"t": np.arange(3_000), "y": correlated(rng, 0.8, 3_000, shape.draw(rng, (3_000,)) - shape.mean)}
    fit = bn.Model("y ~ 1", family="skew_t", correlation=bn.AR1("t")).fit(data)
    assert_allclose(fit.summary().loc[["skew", "rho"], "mean"], [0.5, 0.8], atol=0.06)
    ahead = fit.predict({"t": 3_000 + np.arange(40)})
    assert ahead.mean[-1] == pytest.approx(data["y"].mean(), abs=0.1)
    assert_allclose(ahead.sample(8_000).mean(axis=0), ahead.mean, atol=0.08)


@pytest.mark.parametrize("name", ["series", "everything"])
@pytest.mark.filterwarnings("ignore:.*new rows lie outside the bases")
def test_an_update_is_the_fit_to_all_the_rows(name):
    data, model = visits(8, 10), model_called(name)
    new, early = data[data.t == 8].assign(t=11), data.t < 6
    both, whole = model.fit(data[early]).update(data[~early]).predict(new), model.fit(data).predict(new)
    assert_allclose(both.mean, whole.mean, atol=0.2 * np.sqrt(whole.variance.mean()))


@pytest.mark.filterwarnings("ignore:site has only 3 levels")
def test_a_new_row_in_another_level_than_its_series_is_refused():
    data = visits().assign(site=lambda d: d.g // 2)
    fit = bn.Model("y ~ (1 | site)", "1", correlation=BY_G).fit(data)
    with pytest.raises(ValueError, match="in another level of a grouping"):
        fit.predict({"g": [0], "site": [2], "t": [6]}).to_frame()


def test_auto_finds_a_series_and_is_then_honest_about_its_mean():
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=500)
    data = pd.DataFrame({"date": days, "y": np.arange(500) / 100 + correlated(rng, 0.8, 500)})
    model = bn.Model.auto(data, "y")
    assert model.correlation == bn.AR1("date")
    assert "k=" not in model.formula
    assert bn.Model.auto(data.assign(y=rng.normal(size=500)), "y").correlation is None


def test_auto_finds_the_series_of_each_subject():
    rng = np.random.default_rng(0)
    y = (rng.normal(size=(30, 1)) + correlated(rng, 0.7, (30, 10))).ravel()
    data = pd.DataFrame({"subject": np.repeat(range(30), 10), "week": np.tile(range(10), 30), "y": y})
    assert bn.Model.auto(data, "y").correlation == bn.AR1("week", by="subject")


@pytest.mark.filterwarnings("ignore:The rows are a series")
def test_diagnose_and_compare_take_subjects_with_serial_correlation():
    rng = np.random.default_rng(1)
    y = (
        rng.normal(size=(20, 1))
        + correlated(rng, 0.7, (20, 10), stats.t.rvs(5, size=(20, 10), random_state=rng))
    ).ravel()
    data = pd.DataFrame({"g": np.repeat(range(20), 10), "t": np.tile(range(10), 20), "y": y})
    models = {
        str(each): bn.Model("y ~ (1 | g)", "1", family="student_t", correlation=each) for each in (BY_G, None)
    }
    fit = models[str(BY_G)].fit(data)
    assert not [each for each in bn.diagnose(fit).findings if each.startswith("Neighbouring")]
    assert bn.compare(models, data, methods="laplace", folds=4).table["log_density"].idxmax() == str(BY_G)
