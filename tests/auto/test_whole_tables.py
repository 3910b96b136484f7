"""`Model.auto` on tables as they come: wide, long, with missing cells and with rare levels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score
from sklearn.utils import get_tags

import bayesnoise as bn
from bayesnoise.auto.budget import STEPS, Budget


def with_gaps(n, seed=0):
    """A third of the rows lack x, which moves the mean by far more than the noise does."""
    rng = np.random.default_rng(seed)
    x, z, site = rng.uniform(size=n), rng.uniform(size=n), rng.choice(["north", "south"], n)
    y = 4 * x + np.sin(5 * z) + (site == "north") + 0.2 * rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "site": site, "y": y}).assign(
        x=lambda d: d.x.mask(rng.uniform(size=n) < 0.3), site=lambda d: d.site.mask(rng.uniform(size=n) < 0.1)
    )


def inside(prediction, y):
    return y.between(*prediction.interval(0.9))


def test_no_row_is_dropped_and_a_row_with_a_gap_gets_a_wider_honest_interval(tmp_path):
    train, test = with_gaps(800), with_gaps(4000, 1)
    model = bn.Model.auto(train, "y")
    fit = model.fit(train)
    prediction, lacks_x = fit.predict(test), test.x.isna()
    assert "800 rows" in repr(fit.design)
    assert prediction.variance[lacks_x].mean() > 5 * prediction.variance[~lacks_x].mean()
    assert_allclose(inside(prediction, test.y).groupby(lacks_x).mean(), 0.9, atol=0.04)
    assert_allclose(eval("bn." + repr(model)).fit(train).predict(test).mean, prediction.mean)
    fit.save(tmp_path / "fit.nc")
    assert_allclose(bn.load(tmp_path / "fit.nc").predict(test).variance, prediction.variance)


def test_a_gap_that_no_training_row_had_widens_the_interval():
    train, test = with_gaps(1200).dropna(), with_gaps(2000, 1).dropna()
    fit = bn.Model.auto(train, "y").fit(train)
    assert inside(fit.predict(test.assign(x=np.nan)), test.y).mean() == pytest.approx(0.9, abs=0.07)


def test_a_row_with_such_a_gap_is_still_marked_as_extrapolated():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(size=(100, 4)), columns=list("abcy"))
    data.loc[:9, "c"] = np.nan
    fit = bn.Model("y ~ a + b + c + missing(c)", "1").fit(data, "type2")
    new = {"a": [100, 100, 100, 0.5], "b": [0.5, np.nan, 0.5, np.nan], "c": [0.5, 0.5, np.nan, 0.5]}
    assert fit.predict(new).extrapolated.tolist() == [True, True, True, False]


def test_a_formula_without_missing_drops_such_rows():
    data = with_gaps(200)
    with pytest.warns(bn.FitWarning, match="missing"):
        fit = bn.Model("y ~ x").fit(data)
    assert f"{data.x.count()} rows" in repr(fit.design)


def test_the_estimator_takes_gaps_and_levels_that_a_fold_never_saw():
    data = with_gaps(150)
    data.loc[0, "site"] = "island"
    estimator = bn.NoiseRegressor(effort=0.2)
    scores = cross_val_score(estimator, data.drop(columns="y"), data.y, cv=2, error_score="raise")
    assert (scores > 0.5).all()
    assert get_tags(estimator).input_tags.allow_nan


@pytest.mark.release
def test_a_wide_table_keeps_the_curve_and_the_noise_that_matter():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(size=(2500, 40))).add_prefix("x")
    mean, sd = np.sin(7 * data.x3) + data.x20, 0.1 * np.exp(2 * data.x11)
    data["y"] = mean + sd * rng.normal(size=len(data))
    model = bn.Model.auto(data[:1500], "y")
    fit = model.fit(data[:1500])
    best = -0.5 * ((data.y - mean) / sd) ** 2 - np.log(np.sqrt(2 * np.pi) * sd)
    assert fit.converged
    assert model.formula.count("s(") < 15
    assert "x11" in model.noise
    assert np.mean(best[1500:] - fit.predict(data[1500:]).log_density(data.y[1500:])) < 0.06


def test_effort_buys_more_terms():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(size=400), "kind": rng.choice(["a", "b"], 400)})
    data["y"] = np.where(data.kind == "a", 1, -1) * np.sin(6 * data.x) + 0.1 * rng.normal(size=400)
    assert "by=kind" in bn.Model.auto(data, "y").formula
    assert "by=kind" not in bn.Model.auto(data, "y", effort=1e-4).formula


@pytest.mark.parametrize("effort", [0, -1, np.nan, np.inf, "high"])
def test_an_effort_that_is_no_positive_number_is_refused(effort):
    with pytest.raises((ValueError, TypeError), match="effort"):
        bn.Model.auto(with_gaps(50), "y", effort=effort)


def test_the_progress_bar_only_moves_forward_and_ends_when_the_search_does():
    steps = []
    budget = Budget(1000, 1.0, steps.append)
    budget.spend(3 * budget.total)
    budget.begin()
    for _ in range(30):
        budget.spend(budget.total / 10)
    assert sum(steps) == STEPS - 1
    budget.finish()
    assert min(steps) >= 0
    assert sum(steps) == STEPS
