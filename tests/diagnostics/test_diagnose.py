"""`diagnose`: each check fires on data that deserve it, and its numbers agree with slower routes."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import changed
from scipy import special, stats

import bayesnoise as bn
from bayesnoise.diagnostics import trust
from bayesnoise.diagnostics.leave_one_out import leave_one_out
from bayesnoise.inference.linalg.factor import Factor

pytestmark = pytest.mark.filterwarnings("ignore::bayesnoise.FitWarning")

LINE, CONSTANT = bn.Model("y ~ x"), bn.Model("y ~ x", noise="1")


def line(n, sd=lambda x: 0.2 + x, noise=lambda rng, n: rng.normal(size=n), seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    return pd.DataFrame({"x": x, "y": 2 * x + sd(x) * noise(rng, n)})


def problems(fit):
    return " ".join(bn.diagnose(fit).problems)


@pytest.mark.parametrize("method", ["laplace", "gibbs"])
def test_a_healthy_fit_passes(wavy, method):
    checks = bn.diagnose(bn.Model("y ~ s(x)").fit(wavy, method))
    assert (checks.trusted, checks.reasons, checks.problems) == (True, (), ())
    assert checks.noise_varies > 0.99
    assert abs(checks.coverage - 0.9) < 3 * np.sqrt(0.09 / 200)
    assert np.isnan(checks.khat) == (method == "gibbs")
    assert checks.regions["rows"].sum() == 200
    assert_allclose(checks.regions["coverage"] @ checks.regions["rows"] / 200, checks.coverage)
    assert "fix " not in repr(checks)


@pytest.mark.parametrize("method", ["ml", "type2", "laplace"])
def test_a_fast_fit_of_few_rows_is_not_trusted(method):
    checks = bn.diagnose(bn.Model("y ~ s(x)").fit(bn.generators.bishop_qazaz.sample(8), method))
    assert not checks.trusted
    assert "method='gibbs'" in checks.reasons[0]
    assert repr(checks).startswith("fix")


def test_short_chains_and_a_stopped_optimiser_are_not_trusted():
    checks = bn.diagnose(LINE.fit(line(50), "gibbs", draws=20, tune=20))
    assert not checks.trusted
    assert any("effective sample size" in each for each in checks.reasons)
    assert "stopped short" in bn.diagnose(changed(LINE.fit(line(50)), converged=False)).reasons[0]


@pytest.mark.parametrize("narrower", [2**0.5, 4])
def test_khat_is_the_pareto_shape_of_a_proposal_that_is_too_narrow(narrower):
    """With two weights and the sd divided by c, the importance ratios are Pareto with k = 1 − 1/c²."""
    fits = [LINE.fit(line(300), seed=seed) for seed in range(60)]
    posterior = fits[0]._fitted.posterior.at_mode
    proposal = replace(posterior, u_factor=Factor(posterior.u_factor.root / narrower))
    found = [trust._importance(fit._fitted, proposal)[0] for fit in fits]
    k, tail = 1 - narrower**-2, 3 * np.sqrt(1000)  # PSIS fits the largest 3√S of S ratios
    expected = (tail * k + 10 * 0.5) / (tail + 10)  # and adds a prior at 0.5 that is worth ten of them
    assert np.mean(found) == pytest.approx(expected, abs=3 * (1 + k) / np.sqrt(tail * len(fits)))
    assert bn.diagnose(changed(fits[0], posterior=proposal)).khat == found[0]
    assert bn.diagnose(fits[0]).khat < 0.6


def test_noise_varies_agrees_with_quadrature():
    data = line(80, sd=lambda x: np.exp(x))
    phi, y, u = np.column_stack([np.ones(80), data["x"]]), data["y"].to_numpy(), np.linspace(-5, 5, 81)

    def joint(*u):
        covariance = np.diag(np.exp(-phi[:, : len(u)] @ u)) + phi @ phi.T
        exponent = np.linalg.slogdet(covariance)[1] + y @ np.linalg.solve(covariance, y)
        return stats.norm.logpdf(u).sum() - exponent / 2

    varying = special.logsumexp([joint(a, b) for a in u for b in u]) + np.log(u[1] - u[0])
    exact = varying - special.logsumexp([joint(a) for a in u])
    found = bn.diagnose(bn.Model("y ~ x", precision=1, standardize=False).fit(data)).noise_varies
    assert_allclose(special.logit(found), exact, atol=0.05)  # Laplace's method errs by about 1/rows


def test_constant_noise_is_recognised():
    assert bn.diagnose(bn.Model("y ~ s(x)").fit(line(400, sd=np.ones_like))).noise_varies < 0.3
    assert np.isnan(bn.diagnose(bn.Model("y ~ 1").fit(line(40))).noise_varies)


def test_a_constant_model_of_varying_noise_is_told_what_to_fit():
    checks = bn.diagnose(CONSTANT.fit(line(600)))
    assert checks.trusted
    assert checks.noise_varies > 0.99
    assert "fit with noise='x'" in " ".join(checks.problems)
    first, *_, last = checks.regions.itertuples()
    assert first.coverage > first.upper
    assert last.coverage < last.lower


def test_a_larger_basis_is_not_offered_as_the_cure_for_outliers():
    data = line(4000, noise=lambda rng, n: rng.standard_t(1.5, n))
    said = problems(bn.Model("y ~ x", noise="s(x)").fit(data))
    assert "mend those first" in said
    assert "raise k" not in said
    assert "larger k" not in said


def test_heavy_tails_and_skew_get_their_remedies():
    assert "heavier tails" in (said := problems(LINE.fit(line(1000, noise=lambda r, n: r.standard_t(3, n)))))
    assert "family='student_t'" in said
    skewed = line(500, noise=lambda rng, n: rng.exponential(size=n))
    assert "skewed to the right" in (said := problems(LINE.fit(skewed)))
    assert "transform='power' or family='skew_t'" in said
    assert "skewed to the left" in problems(LINE.fit(skewed.assign(y=-skewed["y"])))


def test_a_small_basis_is_named_and_the_remedy_cures_it():
    data = line(600, sd=lambda x: 0.3)
    data["y"] += np.sin(30 * data["x"])
    assert "raise k of s(x) from 8 to 24" in problems(bn.Model("y ~ s(x, k=8)", noise="1").fit(data))
    assert not problems(bn.Model("y ~ s(x, k=24)", noise="1").fit(data))
    assert "Give the mean the term s(x)" in problems(CONSTANT.fit(data))
    logged = bn.Model("y ~ log(x)", noise="1").fit(data.assign(x=np.exp(data["x"])))
    assert "Give the mean the term s(log(x))" in problems(logged)


def test_an_outlier_and_an_influential_row_are_named_by_their_labels():
    data = line(100, sd=lambda x: 0.3).rename(index="r{}".format)
    data.loc["r7", "y"] += 3
    checks = bn.diagnose(CONSTANT.fit(data))
    assert checks.worst_rows.query("outlier").index.tolist() == ["r7"]
    assert "Row 'r7' lies" in " ".join(checks.problems)
    data.loc["r7"] = [12, 20]
    assert bn.diagnose(CONSTANT.fit(data)).worst_rows.query("influential").index.tolist() == ["r7"]


@pytest.mark.parametrize("method", ["type2", "laplace", "gibbs"])
def test_leave_one_out_agrees_with_refitting(method):
    data, model = line(60), bn.Model("y ~ x", precision=0.1, standardize=False)
    fit, slow = model.fit(data, method), "laplace" if method == "gibbs" else method
    refits = [model.fit(data.drop(i), slow).predict(data.loc[[i]]) for i in data.index]
    exact = np.ravel([each.log_density(y) for each, y in zip(refits, data["y"], strict=True)])
    loo = leave_one_out(fit._fitted)
    assert np.abs(loo.log_density - exact).mean() < 0.02
    assert np.abs(fit.predict(data).log_density(data["y"]) - exact).mean() > 0.04  # in-sample fails
    assert_allclose(loo.pit, np.ravel([p.cdf(y) for p, y in zip(refits, data["y"], strict=True)]), atol=0.02)


def test_nothing_depends_on_units_and_weights_are_frequencies():
    data, weights = line(150), np.arange(150) % 3 + 1
    one = bn.diagnose(LINE.fit(data, weights=weights))
    scaled = bn.diagnose(LINE.fit(data * [1e-3, 1e6] + 5, weights=weights))
    repeated = bn.diagnose(LINE.fit(data.loc[data.index.repeat(weights)]))
    assert_allclose(scaled.worst_rows["residual"], one.worst_rows["residual"], rtol=1e-4)
    assert_allclose(repeated.worst_rows["residual"].iloc[0], one.worst_rows["residual"].iloc[0], rtol=1e-3)
    assert_allclose([scaled.coverage, repeated.coverage], one.coverage)


def test_a_saved_fit_gets_the_same_findings_and_an_updated_one_says_what_was_checked(tmp_path):
    fit = LINE.fit(line(60))
    fit.save(tmp_path / "fit.nc")
    assert bn.diagnose(bn.load(tmp_path / "fit.nc")).findings == bn.diagnose(fit).findings
    for rows in (1, 40):
        assert f"{rows} of {60 + rows}" in " ".join(bn.diagnose(fit.update(line(rows, seed=1))).findings)


@pytest.mark.parametrize("rows", [100_000, pytest.param(1_000_000, marks=pytest.mark.release)])
def test_a_large_fit_is_searched_in_full_in_bounded_memory(rows, monkeypatch):
    data = line(rows)
    data.loc[54_321, "y"] += 15
    fit = bn.Model("y ~ s(x)").fit(data)
    monkeypatch.setattr("bayesnoise._util.threads.thread_count", lambda: 1)
    bn.diagnose(LINE.fit(data[:500]))  # so that imports are not counted
    tracemalloc.start()
    checks = bn.diagnose(fit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert checks.trusted
    assert checks.worst_rows.query("outlier").index.tolist() == [54_321]
    assert peak < 200e6  # Φ and Ψ of a million rows would take 360 MB


def test_only_a_fit_can_be_diagnosed():
    with pytest.raises(TypeError, match=r"Model\.fit"):
        bn.diagnose(LINE)
