"""The checks on a sampler's chains, and the further runs that follow when those fail."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import bayesnoise as bn
from bayesnoise.diagnostics import trust
from bayesnoise.fitting import health
from bayesnoise.fitting.registry import METHODS
from bayesnoise.fitting.reruns import until_converged
from bayesnoise.inference.posterior.convergence import rhat_and_ess, tail_ess
from bayesnoise.inference.sampling import setup
from bayesnoise.inference.sampling.effort import Effort
from bayesnoise.reporting.recipe import fit_code

MODELS = {
    "gibbs": ("gibbs", bn.Model("y ~ x")),
    "gibbs, Student-t": ("gibbs", bn.Model("y ~ x", family="student_t")),
    "gibbs, groups": ("gibbs", bn.Model("y ~ x + (1 | g)", noise="1")),
    "nuts": ("nuts", bn.Model("y ~ x")),
    "nuts, PyMC prior": ("nuts", bn.Model("y ~ x", priors={"mean.x": pm.Normal.dist(0, 3)})),
}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, level = rng.uniform(size=60), np.arange(60) % 10
    y = x + rng.normal(size=10)[level] + rng.normal(size=60)
    return pd.DataFrame({"x": x, "g": level.astype(str), "y": y})


@pytest.fixture(scope="module")
def healthy(data):
    return bn.Model("y ~ x").fit(data, "gibbs")._fitted


def with_sticky_tail(draws):
    """Gather each chain's lowest 6% into one visit, and leave the others in their order."""
    order = np.argsort(draws > np.quantile(draws, 0.06, axis=1, keepdims=True), axis=1, kind="stable")
    return np.roll(np.take_along_axis(draws, order, axis=1), 470, axis=1)


def test_the_tail_ess_is_arvizs():
    noise = np.random.default_rng(0).normal(size=(3, 4, 1000))
    draws = np.array([signal.lfilter([1], [1, -r], x) for r, x in zip([0, 0.5, 0.9], noise, strict=True)])
    expected = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
    assert_allclose(tail_ess(draws.transpose(1, 2, 0)), expected, rtol=0.03)


def test_a_tail_that_mixes_badly_is_a_fault_though_the_bulk_mixes(healthy):
    w = healthy.posterior.w.copy()
    w[..., 0] = with_sticky_tail(np.random.default_rng(0).normal(size=w.shape[:2]))
    assert tail_ess(w)[0] < health.MIN_ESS / 2
    assert health.mixing(replace(healthy.posterior, w=w)).ess == tail_ess(w)[0] < rhat_and_ess(w)[1].min()


def test_divergences_that_nobody_counted_are_not_said_to_be_none(healthy):
    assert "none diverged" in bn.diagnose(bn.Fit(healthy)).findings[0]
    uncounted = replace(healthy, posterior=replace(healthy.posterior, stats={}))
    assert "divergences were not counted" in trust.assess(uncounted).sentence
    assert "divergences" not in repr(bn.Fit(uncounted))


def test_gibbs_with_groups_counts_its_divergences(data, monkeypatch):
    model = MODELS["gibbs, groups"][1]
    information = setup.noise_information  # a stand-in far too wide sends the flights astray
    monkeypatch.setattr(setup, "noise_information", lambda *mode, **how: 1e-6 * information(*mode, **how))
    with pytest.warns(bn.FitWarning) as warned:
        fit = model.fit(data, "gibbs", draws=20, tune=1)
    assert any("draws diverged" in str(each.message) for each in warned)
    assert fit.to_arviz().sample_stats["diverging"].mean() > 0.5


def test_the_limit_on_khat_falls_with_the_draws(data, monkeypatch):
    fit = bn.Model("y ~ x").fit(data)
    monkeypatch.setattr(trust, "_KHAT_DRAWS", (100, 100))
    assert "the limit of 0.50 for 100 draws" in bn.diagnose(fit).findings[0]


def slow(posterior):
    """Each draw is held for 20."""
    return replace(posterior, w=np.repeat(posterior.w[:, ::20], 20, axis=1))


def diverged(posterior):
    return replace(posterior, stats={"diverging": np.eye(*posterior.w.shape[:2], dtype=bool)})


def apart(posterior):
    return replace(posterior, w=posterior.w + 10 * np.arange(4)[:, None, None])


@pytest.mark.parametrize(
    ("faults", "most_length", "efforts"),
    [
        ([], 99, [(1, 1)]),
        ([slow], 99, [(1, 1), (2, 1)]),
        ([diverged, slow], 99, [(1, 1), (1, 2), (2, 2)]),
        ([slow] * 9, 99, [(1, 1), (2, 1), (4, 1), (8, 1)]),
        ([slow] * 9, 2, [(1, 1), (2, 1)]),
        ([apart] * 9, 99, [(1, 1), (2, 1)]),
    ],
)
def test_each_fault_gets_its_own_remedy_up_to_the_cap(faults, most_length, efforts, healthy):
    runs, tried = iter(faults), []

    def run(effort):
        tried.append(effort)
        return next(runs, lambda posterior: posterior)(healthy.posterior)

    until_converged(run, most_length)
    assert tried == [Effort(*each) for each in efforts]


@pytest.mark.parametrize("name", MODELS)
def test_default_chains_go_on_until_they_converge_and_given_ones_do_not(name, data, monkeypatch):
    """The first run is judged to have mixed slowly and diverged, so the second is longer and more careful."""
    method, model = MODELS[name]
    verdicts, mixing = [], health.mixing
    monkeypatch.setattr(health, "mixing", lambda run: verdicts.pop() if verdicts else mixing(run))
    monkeypatch.setitem(METHODS, method, replace(METHODS[method], draws=400))
    verdicts.append(health.ChainHealth(rhat=1.05, ess=100, divergences=3))
    with pytest.warns(bn.FitWarning, match="Raise (draws|tune)"):
        once = model.fit(data, method, draws=400)
    verdicts.append(health.ChainHealth(rhat=1.05, ess=100, divergences=3))
    again = model.fit(data, method)
    assert (once.converged, again.converged) == (False, True)
    first, second = (each.to_arviz() for each in (once, again))
    assert second.posterior["w"].shape == first.posterior["w"].shape
    if method == "gibbs":
        assert second.sample_stats["acceptance_rate"].mean() > first.sample_stats["acceptance_rate"].mean()
    else:
        assert second.sample_stats["step_size"].mean() < 0.8 * first.sample_stats["step_size"].mean()
    first, second = once.summary().loc["mean.x"], again.summary().loc["mean.x"]
    assert abs(first["mean"] - second["mean"]) < 4 * first["sd"] * np.sqrt(2 / health.MIN_ESS)


def test_a_fit_that_was_rerun_is_saved_and_repeated_as_one(data, tmp_path, monkeypatch):
    monkeypatch.setitem(METHODS, "gibbs", replace(METHODS["gibbs"], draws=150))
    bn.Model("y ~ x").fit(data, "gibbs").save(tmp_path / "fit.nc")
    loaded, names = bn.load(tmp_path / "fit.nc")._fitted, {"bn": bn, "data": data}
    exec("\n".join(fit_code(loaded)), names)
    assert names["fit"].converged
    assert_array_equal(names["fit"]._fitted.posterior.w, loaded.posterior.w)


def test_chains_that_reach_the_cap_say_so(data, monkeypatch):
    monkeypatch.setitem(METHODS, "gibbs", replace(METHODS["gibbs"], draws=30))
    with pytest.warns(bn.FitWarning, match="Further runs did not mend it"):
        assert not bn.Model("y ~ x").fit(data, "gibbs").converged


@pytest.mark.parametrize("seed", [0, 1])
def test_on_few_rows_no_chain_is_trapped_at_a_scale_near_zero(seed):
    """A wide proposal reaches ln sd = −30, where rounding error once carried u off to −10⁷."""
    data = bn.generators.heavy_tailed.sample(15, seed=15)
    fit = bn.Model("y ~ s(x)", family="student_t").fit(data, "gibbs", seed=seed)
    assert fit.converged
    assert np.abs(fit._fitted.posterior.u).max() < 50
