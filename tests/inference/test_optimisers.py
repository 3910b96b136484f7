"""Type-II MAP and maximum likelihood against other programs and closed forms."""

from functools import partial
from pathlib import Path

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnoise as bn
from bayesnoise.inference.mode import descent, optimise

DATA = Path(__file__).parents[1] / "data"
FLAT = {"precision": 1e-12, "standardize": False}
CARS = "cars", "dist ~ speed", "speed"


@pytest.mark.parametrize("optimizer", ["newton", "scg"])
@pytest.mark.parametrize(
    ("name", "formula", "noise", "method", "mean", "log_variance"),
    [  # REML by R's statmod::remlscore, and maximum likelihood by nlme::gls
        (*CARS, "type2", [-12.12347163, 3.53889073], [3.522185904, 0.117145795]),
        (*CARS, "ml", [-11.91916, 3.522028], [3.39087, 0.123001]),
        (
            *("GAGurine", "GAG ~ Age + Age2", "Age", "type2"),
            [21.5982589622, -2.5402931163, 0.0921974509],
            [3.914991992, -0.162213898],
        ),
    ],
)
def test_a_flat_prior_gives_the_answers_of_r(name, formula, noise, method, mean, log_variance, optimizer):
    data = pd.read_csv(DATA / f"{name}.csv").assign(Age2=lambda d: d.get("Age", 0) ** 2)
    fit = bn.Model(formula, noise, **FLAT).fit(data, method, optimizer=optimizer)
    assert fit.converged
    assert_allclose(fit.summary()["mean"], [*mean, *-np.array(log_variance)], rtol=5e-5)


@pytest.mark.parametrize(("method", "ddof"), [("type2", 1), ("ml", 0)])
def test_constants_alone_give_the_sample_variances(method, ddof):
    y = np.random.default_rng(0).normal(3, 2, 5)
    prediction = bn.Model("y ~ 1", **FLAT).fit({"y": y}, method).predict({"y": y})
    assert_allclose(prediction.noise_variance, y.var(ddof=ddof), rtol=1e-5)
    assert_allclose(prediction.model_variance, ddof * y.var(ddof=1) / 5, rtol=1e-5)


@pytest.mark.parametrize("method", ["ml", "type2"])
@pytest.mark.parametrize(
    "model", [bn.Model("y ~ s(x)"), bn.Model("y ~ rbf(x, k=4)", precision=0.1, standardize=False)], ids=repr
)
def test_both_optimisers_reach_one_optimum(model, method, wavy, grid):
    newton, scg = (model.fit(wavy, method, optimizer=each).predict(grid) for each in ("newton", "scg"))
    assert_allclose(scg.mean, newton.mean, atol=2e-5)
    assert_allclose(scg.noise_variance, newton.noise_variance, rtol=1e-4)


def test_the_mode_is_stationary_in_u_and_in_the_scales_of_the_mean(wavy):
    fit = bn.Model("y ~ s(x, k=8)", noise="s(x, k=5)").fit(wavy[:50], "type2")
    design, found, k = fit.design, fit._fitted.posterior, 5

    def density(x):
        sds = oracles.prior_sds(design, "mean", np.exp(x[k:])), oracles.prior_sds(design, "noise", found.u_sd)
        return oracles.log_marginal(design, x[:k], *sds) + oracles.log_hyperprior(
            design, "mean", np.exp(x[k:])
        )

    assert_allclose(oracles.jacobian(density, np.concatenate([found.u, np.log(found.w_sd)])), 0, atol=2e-3)


def test_ml_takes_the_scales_of_type2_and_finds_less_noise(wavy, grid):
    ml, type2 = (bn.Model("y ~ s(x)").fit(wavy[:40], method) for method in ("ml", "type2"))
    assert_allclose(ml._fitted.posterior.w_sd, type2._fitted.posterior.w_sd)
    assert np.log(ml.predict(grid).noise_variance / type2.predict(grid).noise_variance).mean() < -0.05


def test_a_search_that_stops_early_says_so(monkeypatch, wavy):
    monkeypatch.setattr(optimise, "Search", partial(optimise.Search, steps=1))
    with pytest.warns(bn.FitWarning, match="stopped short"):
        assert not bn.Model("y ~ s(x)").fit(wavy).converged


@pytest.mark.parametrize(("method", "least"), [("laplace", -4.33), ("gibbs", -4.28)])
@pytest.mark.filterwarnings("ignore:The noise collapsed to its floor in 2")
def test_held_out_score_on_mcycle(method, least, mcycle):
    fold, scores = np.random.default_rng(0).permutation(len(mcycle)) % 10, []
    for k in range(10):
        fit, test = bn.Model("accel ~ s(times)").fit(mcycle[fold != k], method), mcycle[fold == k]
        scores.extend(fit.predict(test).log_density(test.accel))
    assert np.mean(scores) > least


@pytest.mark.parametrize(("frequency", "k"), [(45, 25), (130, 100), (400, 300)])
def test_a_fast_wave_is_not_taken_for_noise(frequency, k):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=10 * k)
    fit = bn.Model(f"y ~ s(x, k={k})", "1").fit(
        {"x": x, "y": np.sin(frequency * x) + rng.normal(0, 0.3, 10 * k)}
    )
    assert fit.summary().loc["sigma", "mean"] == pytest.approx(0.3, rel=0.12)


def test_a_search_whose_inner_steps_run_out_stops_and_says_so(monkeypatch):
    model, data = bn.Model("y ~ s(x)", family="skew_t"), bn.generators.skewed.sample()
    assert model.fit(data).converged
    monkeypatch.setattr(descent, "_INNER_STEPS", 0.01)  # three in all
    with pytest.warns(bn.FitWarning, match="stopped short"):
        assert not model.fit(data).converged
