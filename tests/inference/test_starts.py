"""The search does not stop at a flat mean under loud noise where the evidence prefers a wave."""

import gc

import numpy as np
import pandas as pd
import pytest

import bayesnoise as bn
from bayesnoise.fitting.assembly import problem_of
from bayesnoise.inference.mode import optimise, starts
from bayesnoise.inference.mode.evidence import log_evidence
from bayesnoise.inference.mode.passes import Passes


def wave(seed, rows=40):
    x = np.linspace(-2, 2, rows)
    truth = np.cos(4.5 * x) * np.exp(-(x**2))
    y = truth + 0.1 * np.random.default_rng(seed).standard_normal(rows)
    return pd.DataFrame({"x": x, "y": y, "g": np.arange(rows) % 5}), truth


def error(model, data, truth, method="type2"):
    return np.sqrt(np.mean((model.fit(data, method).predict(data).quantile(0.5) - truth) ** 2))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ s(x)", {}),
        ("y ~ gp(x)", {}),
        ("y ~ s(x) + (1 | g)", {}),
        ("y ~ s(x)", {"family": "skew_t", "transform": "power"}),
    ],
)
def test_a_wave_on_few_rows_is_found(formula, options):
    assert max(error(bn.Model(formula, **options), *wave(seed)) for seed in range(5)) < 0.1


def test_an_outlier_does_not_hide_the_wave_from_heavy_tails():
    for seed, row in enumerate([26, 30, 21]):
        data, truth = wave(seed)
        data.loc[row, "y"] += 3
        assert error(bn.Model("y ~ s(x)", family="student_t"), data, truth) < 0.1


def test_the_modes_are_distinct_and_best_first():
    """In a series the wave can be the mean, or noise that carries over."""
    model = bn.Model("y ~ s(x)", correlation=bn.AR1("x"))
    found = optimise.modes(problem_of(model.design(wave(4)[0])._layout))
    evidence = [log_evidence(each) for each in found]
    assert evidence == sorted(evidence, reverse=True)
    lower, higher = sorted(each.law.rho for each in found)
    assert lower < 0.3 < 0.6 < higher


def test_an_ordinary_fit_needs_no_second_search():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=200)
    data = {"x": x, "y": rng.normal(np.sin(6 * x), 0.1 + 0.5 * x)}
    (mode,) = optimise.modes(problem_of(bn.Model("y ~ s(x)").design(data)._layout))
    assert starts.supple_start(mode.marginal.passes, mode.point.w) is None


def test_a_search_frees_its_rows_without_the_garbage_collector():
    def alive():
        return sum(type(each) is Passes for each in gc.get_objects())  # isinstance fails on a dead proxy

    gc.collect()
    gc.disable()
    try:
        before = alive()
        bn.Model("accel ~ s(times)").fit(bn.datasets.load("mcycle"))
        assert alive() == before
    finally:
        gc.enable()
