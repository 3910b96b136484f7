"""Each way of measuring a target works in every method, and with all that a fit can do."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pymc_models import NO_POTENTIALS, interpreted

import bayesnoise as bn
from bayesnoise.cli import main
from models import shaped

# name: the formula, its options, and the flags that say the same
MODELS = {
    "errors": ("y ~ x + (1 | g)", {"errors": "se"}, ["--errors", "se"]),
    "offsets": (
        "y ~ x + offset(z) + (1 | g)",
        {"noise": "x + offset(log(se))"},
        ["--noise", "x + offset(log(se))"],
    ),
    "bounds": ("capped ~ x + (1 | g)", {"bounds": (-1.0, None)}, ["--bounds", "-1,none"]),
    "logit": ("share ~ s(x)", {"transform": "logit"}, ["--transform", "logit"]),
    "upper": ("low ~ x + (1 | g)", {"upper": "high"}, ["--upper", "high"]),
    "skew": ("y ~ x + (1 | g)", {"family": "skew_t", "skew": "x"}, ["--family", "skew_t", "--skew", "x"]),
    "gaps": ("y ~ x + s(patchy) + missing(patchy)", {}, []),
}


def rows(n=60, seed=0):
    rng = np.random.default_rng(seed)
    x, se, g = rng.uniform(size=n), rng.uniform(0.2, 0.6, n), np.arange(n) % 6
    y = 4 * x - 2 + 0.4 * np.sin(3 * g) + np.hypot(se, 0.3) * rng.normal(size=n)
    low, z = np.floor(2 * y) / 2, 0.2 * rng.normal(size=n)
    columns = {
        "x": x,
        "z": z,
        "g": g,
        "se": se,
        "y": y,
        "capped": np.maximum(y, -1),
        "share": 1 / (1 + np.exp(-y)),
    }
    ends = {"low": np.where(low < -2, -np.inf, low), "high": np.where(low > 1.9, np.inf, low + 0.5)}
    return pd.DataFrame(columns | ends | {"patchy": np.where(np.arange(n) % 5, z, np.nan)})


DATA, NEW = rows(), rows(12, 1)


def model_called(name):
    formula, options, _ = MODELS[name]
    return bn.Model(formula, **{"noise": "x"} | options)


@cache
def fitted(name, method):
    return model_called(name).fit(DATA, method)


@pytest.mark.parametrize("name", MODELS)
def test_the_five_methods_agree(name):
    fits = {method: fitted(name, method) for method in ("ml", "type2", "laplace", "gibbs", "nuts")}
    exact = fits["nuts"].predict(NEW)
    for method, fit in fits.items():
        found, slack = fit.predict(NEW), {"ml": 0.5, "type2": 0.35}.get(method, 0.15)
        assert fit.converged
        assert (
            np.abs(np.subtract(found.interval(0.8), exact.interval(0.8)))
            <= slack * np.sqrt(exact.variance) + 0.02
        ).all()


@pytest.mark.filterwarnings("ignore:.*only bounds")
@pytest.mark.parametrize("method", ["laplace", "gibbs"])
@pytest.mark.parametrize("name", MODELS)
def test_a_fit_is_saved_checked_drawn_exported_and_updated(name, method, tmp_path):
    model = model_called(name)
    assert eval(repr(model), {"Model": bn.Model}) == model
    fit = fitted(name, method)
    fit.save(tmp_path / "fit.nc")
    loaded = bn.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(NEW).to_frame(), fit.predict(NEW).to_frame())
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    assert 0.8 < bn.diagnose(fit).coverage <= 1
    assert fit.contrast({"x": 0.9}, {"x": 0.1}).difference_lower[0] > 0
    assert np.isfinite(fit.to_arviz(predictive=True, prior=True).log_likelihood["t"]).all()
    assert len(fit.update(NEW).design) in (len(NEW), len(DATA) + len(NEW))
    if method == "laplace":
        bn.report(fit, tmp_path / "report.html")
        at = {name: 0.3 for name in fit.design.inputs if name not in ("x", "g")}
        assert all(plot(fit).axes for plot in (bn.plots.centiles, bn.plots.worm, bn.plots.prior_posterior))
        assert bn.plots.precision_profile(fit, x="x", at=at).axes[0].lines


@pytest.mark.parametrize("name", MODELS)
def test_comparisons_score_it(name):
    model = model_called(name)
    table = bn.compare(model, DATA, methods=["type2"], folds=3).table
    fits = bn.compare_fits({"gibbs": fitted(name, "gibbs")}, max_refits=3, n_jobs=1).table
    assert table.log_density.iloc[0] == pytest.approx(fits.log_density.iloc[0], abs=0.25)
    assert 0.75 < table.coverage90.iloc[0] <= 1


@pytest.mark.parametrize("name", MODELS)
def test_the_command_line_gives_the_same_fit(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)
    NEW.to_csv("new.csv", index=False)
    formula, options, flags = MODELS[name]
    noise = [] if "noise" in options else ["--noise", "x"]
    assert (
        main(
            ["fit", "data.csv", "--formula", formula, *noise, *flags, "--method", "type2", "--out", "fit.nc"]
        )
        == 0
    )
    assert main(["predict", "fit.nc", "new.csv", "--scores", "--out", "found.csv"]) == 0
    expected = model_called(name).fit(DATA, "type2").predict(NEW).to_frame()
    assert_allclose(
        pd.read_csv("found.csv")[["mean", "lower", "upper"]], expected[["mean", "lower", "upper"]], atol=1e-6
    )


def test_the_command_line_inverts_readings(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fit = model_called("errors").fit(DATA, "type2")
    fit.save("fit.nc")
    NEW[["g", "se", "y"]].to_csv("new.csv", index=False)
    assert main(["invert", "fit.nc", "new.csv", "--x", "x", "--keep", "y", "--out", "found.csv"]) == 0
    expected = fit.invert(NEW.y, at={"g": NEW.g, "se": NEW.se})
    pd.testing.assert_frame_equal(pd.read_csv("found.csv"), pd.concat([NEW.y, expected], axis=1))
    assert main(["invert", "fit.nc", "new.csv", "--x", "ex"]) == 1
    assert "x is 'ex'; name the input to find" in capsys.readouterr().err


@NO_POTENTIALS
@pytest.mark.filterwarnings("ignore:.*(chains disagree|effective sample|no sampler statistics)")
@pytest.mark.parametrize("name", MODELS)
def test_the_pymc_graph_has_the_same_likelihood(name):
    """`from_draws` refuses a run unless the graph's log likelihood is the engines' own."""
    fit = model_called(name).fit(DATA, "gibbs", draws=5, tune=100, chains=1)
    with interpreted():
        own = bn.from_draws(fit.design, fit.to_arviz().posterior, model=shaped.build(fit.design))
    assert_allclose(own.predict(NEW).mean, fit.predict(NEW).mean)
