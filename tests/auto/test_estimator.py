import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import bayesnoise as bn

scorer = bn.NoiseRegressor.log_density_scorer


@pytest.fixture
def mixed(wavy):
    rng = np.random.default_rng(1)
    frame = wavy.assign(
        site=rng.choice(["north", "south"], 200),
        grade=pd.Categorical(rng.choice(["1", "2", "3"], 200)),
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 200), unit="D"),
    )
    return frame.drop(columns="y"), frame.y + 2 * (frame.site == "north")


@pytest.mark.filterwarnings("ignore::bayesnoise.FitWarning")
@parametrize_with_checks([bn.NoiseRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::bayesnoise.FitWarning")
def test_feature_names_follow_scikit_learn():
    check_dataframe_column_names_consistency("NoiseRegressor", bn.NoiseRegressor("col_0"))


@pytest.mark.parametrize("formula", ["s(x)", "~ s(x)", "y ~ s(x)", "`any name` ~ s(x)"])
def test_agrees_with_the_model(wavy, grid, formula):
    weights = np.random.default_rng(1).integers(0, 4, 200)
    estimator = bn.NoiseRegressor(formula, "x", method="type2").fit(wavy[["x"]], wavy.y, weights)
    expected = bn.Model("y ~ s(x)", noise="x").fit(wavy, "type2", weights=weights).predict(grid)
    mean, sd = estimator.predict(grid, return_std=True)
    assert_allclose(mean, expected.mean)
    assert_allclose(sd**2, expected.noise_variance + expected.model_variance)
    assert_allclose(estimator.log_density(grid, grid.x), expected.log_density(grid.x))


def test_text_categories_and_dates_from_pandas_and_polars(mixed):
    X, y = mixed
    polars = pl.DataFrame({name: X[name].to_list() for name in X}).cast(
        {"grade": pl.Categorical, "day": pl.Date}
    )
    from_pandas = bn.NoiseRegressor().fit(X.set_axis([7] * 200), y.set_axis([7] * 200))
    from_polars = bn.NoiseRegressor().fit(polars, pl.Series("y", y.to_numpy()))
    assert list(from_polars.feature_names_in_) == ["x", "site", "grade", "day"]
    assert_allclose(from_polars.predict(polars), from_pandas.predict(X), atol=1e-6)
    assert_allclose(from_pandas.predict(polars), from_pandas.predict(X))
    assert np.mean(
        from_pandas.predict(X.assign(site="north")) - from_pandas.predict(X.assign(site="south"))
    ) == (pytest.approx(2, abs=0.15))


def test_each_target_gets_its_own_fit(wavy):
    X, Y = wavy[["x"]].to_numpy(), pd.DataFrame({"volts": wavy.y, "x0": wavy.y**2 + wavy.x})
    both = bn.NoiseRegressor("s(x0)").fit(X, Y)
    singles = [bn.NoiseRegressor("s(x0)").fit(X, Y[name]) for name in Y]
    assert [fit.formula for fit in both.fits_] == ["volts ~ s(x0)", "x0_ ~ s(x0)"]
    assert_allclose(both.predict(X, True), np.stack([each.predict(X, True) for each in singles], axis=-1))
    assert_allclose(
        both.log_density(X, Y), singles[0].log_density(X, Y.volts) + singles[1].log_density(X, Y.x0)
    )
    with pytest.raises(ValueError, match="y has 1 columns, but the fit was to 2"):
        both.log_density(X, Y.volts)


def test_a_search_over_a_pipeline_finds_that_the_noise_varies(wavy):
    X, folds = wavy[["x"]].to_numpy(), KFold(3)
    pipeline = make_pipeline(StandardScaler(), bn.NoiseRegressor())
    search = GridSearchCV(pipeline, {"noiseregressor__noise": ["1", "x0"]}, scoring=scorer, cv=folds)
    search.fit(X, wavy.y)
    model = bn.Model("y ~ s(x)", noise="x")
    by_hand = [
        model.fit(wavy.iloc[train]).predict(wavy.iloc[test]).log_density(wavy.y.iloc[test]).mean()
        for train, test in folds.split(X)
    ]
    assert search.best_params_ == {"noiseregressor__noise": "x0"}
    assert search.best_score_ == pytest.approx(np.mean(by_hand), abs=0.01)
    assert scorer(search, X, wavy.y) == search.score(X, wavy.y)


def test_the_scorer_takes_weights_and_nested_pipelines(wavy):
    X, weights = wavy[["x"]], np.arange(200) % 3
    inner = bn.NoiseRegressor("s(x)")
    nested = make_pipeline(FunctionTransformer(np.sqrt), make_pipeline(inner)).fit(X, wavy.y)
    expected = np.repeat(inner.log_density(np.sqrt(X), wavy.y), weights).mean()
    assert scorer(nested, X, wavy.y, weights) == pytest.approx(expected)
    with pytest.raises(TypeError, match="A Ridge has no log density"):
        scorer(Ridge().fit(X, wavy.y), X, wavy.y)


def test_random_state_fixes_the_draws(wavy):
    def predicted(state):
        estimator = bn.NoiseRegressor("x", method="gibbs", random_state=state)
        return estimator.fit(wavy[["x"]], wavy.y).predict(wavy[["x"]][:3])

    assert_array_equal(predicted(np.random.RandomState(1)), predicted(np.random.RandomState(1)))
    assert not np.array_equal(predicted(1), predicted(2))


def test_missing_values_are_refused_only_where_they_are_used(wavy):
    X = wavy[["x"]].assign(spare=np.nan)
    estimator = bn.NoiseRegressor("x").fit(X, wavy.y)
    assert np.isfinite(estimator.predict(X)).all()
    with pytest.raises(ValueError, match=r"missing values \(NaN\) in 'x'"):
        estimator.predict(X.assign(x=np.nan))
    with pytest.warns(bn.FitWarning, match="'spare'"):
        assert "spare" not in bn.NoiseRegressor().fit(X, wavy.y).fits_[0].formula


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"method": "vi"}, [1, 2, 4, 3], "method is 'vi'"),
        ({"formula": "s(age)"}, [1, 2, 4, 3], "no column 'age'"),
        ({}, [2, 2, 2, 2], "'y' is constant"),
    ],
)
def test_a_refused_fit_says_why_and_stays_unfitted(options, y, message):
    estimator, X = bn.NoiseRegressor(**options), [[1], [2], [3], [4]]
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, y)
    with pytest.raises(NotFittedError):
        estimator.predict(X)


@pytest.mark.parametrize("routing", [True, False])
def test_a_search_hands_its_weights_to_the_scorer(routing, wavy):
    X, y, weights = wavy[["x"]], wavy["y"], np.where(wavy["x"] < 0.3, 9.0, 1.0)
    train, test = np.arange(100), np.arange(100, 200)
    fitted = bn.NoiseRegressor("x").fit(X[:100], y[:100], weights[train])
    expected = np.average(fitted.log_density(X[100:], y[100:]), weights=weights[test])
    with sklearn.config_context(enable_metadata_routing=routing):
        regressor = bn.NoiseRegressor("x")
        regressor = regressor.set_fit_request(sample_weight=True) if routing else regressor
        scoring = {"density": bn.NoiseRegressor.log_density_scorer}
        for given, name in ((scoring["density"], "score"), (scoring, "density")):
            search = GridSearchCV(regressor, {"noise": ["x"]}, scoring=given, cv=[(train, test)], refit=False)
            found = search.fit(X, y, sample_weight=weights).cv_results_[f"mean_test_{name}"]
            assert found == pytest.approx([expected])


@pytest.mark.parametrize("formula", [None, "x0"])
def test_a_misspelt_word_for_the_bounds_is_refused(formula):
    x = np.linspace(0, 1, 30)
    with pytest.raises(ValueError, match="bounds is 'atuo'"):
        bn.NoiseRegressor(formula, bounds="atuo").fit(x[:, None], np.sin(20 * x))
