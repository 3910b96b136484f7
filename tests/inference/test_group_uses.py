"""Group terms in the rest of the package: comparing, diagnosing, exporting, plotting and the command line."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_groups import subjects

import bayesnoise as bn
from bayesnoise.cli import main

MODEL = bn.Model("y ~ x + (1 + x | g)")
SHORT = {"draws": 60, "tune": 40, "chains": 2}
pytestmark = pytest.mark.filterwarnings("ignore:The (chains disagree|smallest effective)")


@pytest.fixture(scope="module", params=["ml", "type2", "laplace", "gibbs"])
def fit(request):
    return MODEL.fit(subjects(18), request.param, **SHORT)


def test_a_new_group_is_less_certain_than_a_known_one_and_survives_saving(fit, tmp_path):
    new = pd.DataFrame({"x": 2.0, "g": [0, 99]})
    fit.save(tmp_path / "fit.nc")
    found = bn.load(tmp_path / "fit.nc").predict(new)
    assert found.model_variance[1] > 5 * found.model_variance[0]
    pd.testing.assert_frame_equal(found.to_frame(), fit.predict(new).to_frame())
    assert found.sample(4000).var(axis=0) == pytest.approx(found.variance, rel=0.3)


def test_an_update_learns_a_new_group(fit):
    more = subjects(19).query("g == 18")
    assert (fit.update(more).predict(more).variance < fit.predict(more).variance).all()


@pytest.mark.filterwarnings("ignore:.*holds u fixed")
def test_the_export_agrees_with_the_summary(fit):
    tree = fit.to_arviz(predictive=True, prior=True)
    posterior, summary = tree["posterior"], fit.summary()
    for name in (each for each in summary.index if " | " in each):
        assert float(posterior[name].mean()) == pytest.approx(summary.loc[name, "mean"], rel=0.05, abs=0.02)
    assert all(posterior[name].sizes["g"] == 18 for name in ("mean.(1 | g)", "mean.(x | g)", "noise.(1 | g)"))


def test_a_right_model_is_reported_without_dependence(tmp_path):
    bn.report(MODEL.fit(subjects(18), "gibbs", **SHORT), tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text("utf-8")
    assert "(x | g).sd" in page
    assert "takes them as independent" not in page


@pytest.mark.release
def test_the_term_that_diagnose_names_mends_shared_errors():
    rng = np.random.default_rng(0)
    x, shared = np.repeat([rng.random(60), rng.normal(0, 0.3, 60)], 3, axis=1)
    data = {"x": x, "id": np.arange(180) // 3, "y": np.sin(6 * x) + shared + rng.normal(0, 0.03, 180)}
    assert "add (1 | id)" in str(bn.diagnose(bn.Model("y ~ s(x)").fit(data))).replace("\n", " ")
    assert not bn.diagnose(bn.Model("y ~ s(x) + (1 | id)").fit(data)).problems


def test_scores_on_new_groups_are_those_of_predict():
    data = subjects(30)
    train, test = data[data.g < 20], data[data.g >= 20]
    fits = {"groups": MODEL.fit(train), "none": bn.Model("y ~ x").fit(train)}
    expected = fits["groups"].predict(test).log_density(test.y).mean()
    assert bn.compare_fits(fits, test=test).table.loc["groups", "log_density"] == pytest.approx(expected)
    assert bn.compare(MODEL, train, test=test, methods=["laplace"]).table["log_density"].iloc[
        0
    ] == pytest.approx(expected)


def test_a_fold_of_whole_groups_takes_them_as_new():
    data = subjects(30)
    held = data.g >= 20
    folds = [(np.flatnonzero(~held), np.flatnonzero(held))]
    found = bn.compare(MODEL, data, folds=folds, methods=["laplace"]).table["log_density"].iloc[0]
    assert found == pytest.approx(MODEL.fit(data[~held]).predict(data[held]).log_density(data.y[held]).mean())


@pytest.mark.release
def test_leaving_a_row_out_agrees_with_refitting():
    data = subjects(10, 4)
    fits = {"groups": MODEL.fit(data), "none": bn.Model("y ~ x").fit(data, "type2")}
    refitted = bn.compare(MODEL, data, folds=40, methods=["laplace"]).table["log_density"].iloc[0]
    assert bn.compare_fits(fits).table.loc["groups", "log_density"] == pytest.approx(refitted, abs=0.1)


def test_the_estimator_takes_new_groups():
    data = subjects(30)
    train, test = data[data.g < 20], data[data.g >= 20]
    found = (
        bn.NoiseRegressor("x + (1 + x | g)")
        .fit(train[["x", "g"]], train.y)
        .log_density(test[["x", "g"]], test.y)
    )
    assert_allclose(found, MODEL.fit(train).predict(test).log_density(test.y))


@pytest.mark.parametrize("exclude", [(), ("g",)])
def test_the_command_line_takes_new_groups(exclude, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, new = subjects(), pd.DataFrame({"x": [1.0, 2.0], "g": ["3", "next"]})
    data.to_csv("rows.csv", index=False)
    new.to_csv("new.csv", index=False)
    assert not main(["fit", "rows.csv", "--formula", MODEL.formula, "--out", "fit.nc"])
    assert not main(["predict", "fit.nc", "new.csv", "--out", "p.csv", *(f"--exclude={x}" for x in exclude)])
    expected = MODEL.fit(data).predict(new, exclude=exclude).variance
    assert_allclose(pd.read_csv("p.csv")["variance"], expected, rtol=1e-5)


@pytest.mark.parametrize("levels", [18, 3000])
def test_the_plot_of_effects_draws_few_enough_levels(levels):
    figure = bn.plots.effects(MODEL.fit(subjects(levels)))
    panels = [ax for ax in figure.axes if "| g)" in ax.get_title() + ax.get_title("left")]
    assert [len(ax.lines[-1].get_xdata()) for ax in panels] == [min(levels, 150)] * 3


def test_the_plots_of_parameters_take_groups():
    fitted = MODEL.fit(subjects(18), "gibbs", **SHORT)
    titles = [ax.get_title() for ax in bn.plots.prior_posterior(fitted).axes]
    assert "mean.(1, x | g).corr" in titles
    assert bn.plots.approximation(fitted).axes[0].get_xlabel().startswith("noise.")


def test_fits_by_site_take_rows_without_a_group_as_new():
    data = subjects(18).assign(site=lambda rows: rows["g"] % 2)
    fits, new = bn.fit_groups(MODEL, data, "site"), pd.DataFrame({"x": 2.0, "site": [0, 1]})
    pd.testing.assert_frame_equal(fits.predict(new), fits.predict(new.assign(g=99)))
    with pytest.raises(ValueError, match="did you mean"):
        bn.fit_groups(bn.Model("y ~ (1 | child)"), data.assign(child=data["g"]), "site").predict(
            new.assign(Child=0)
        )


@pytest.mark.parametrize(
    ("terms", "said"), [("(1 | g:half)", "a new group of 'g:half'."), ("g + (1 | g)", "a new group of 'g'.")]
)
def test_the_question_is_about_the_groupings_and_not_their_columns(terms, said):
    data = subjects(18).assign(half=lambda rows: (rows["x"] > rows["x"].median()).astype(int))
    found = bn.compare(bn.Model(f"y ~ {terms}", noise="1"), data, methods="laplace", folds=data["g"] % 2)
    assert f"The scores are for {said}" in found.verdict
