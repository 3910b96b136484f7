"""What `Model.auto` adds, grows and leaves out."""

import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesnoise as bn
from bayesnoise.auto.additive import additive_spec
from bayesnoise.design.formula.spec import Spec


def simulate(mean, sd=lambda d: 0.3, n=600, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(size=(n, 3)), columns=list("abc"))
    data = data.assign(g=rng.choice(list("pqr"), n), h=rng.choice(["on", "off"], n))
    return data.assign(y=mean(data) + sd(data) * rng.normal(size=n))


ADDITIVE = "s(a) + s(b) + s(c) + g + h"


@pytest.mark.parametrize(
    ("mean", "term"),
    [
        (lambda d: 4 * d.a * d.c, "s(a, c)"),
        (lambda d: np.sin(6 * d.b) * (d.g == "p"), "s(b, by=g)"),
        (lambda d: (d.g == "p") ^ (d.h == "on"), "g:h"),
    ],
)
def test_an_interaction_in_the_mean_is_found(mean, term):
    model = bn.Model.auto(simulate(mean), target="y")
    assert model.formula == f"y ~ {ADDITIVE} + {term}"
    assert model.formula in repr(model)


def test_an_interaction_in_the_noise_is_found():
    data = simulate(lambda d: d.a, lambda d: np.exp(np.where(d.h == "on", 2, -2) * (d.b - 0.5)))
    model = bn.Model.auto(data, target="y")
    assert (model.formula, model.noise) == (f"y ~ {ADDITIVE}", f"{ADDITIVE} + s(b, by=h)")


def test_additive_data_seldom_get_more():
    """Chance should add a term to at most 1% of such sets. It did to 1 of the 200 with seeds 100 to 299."""
    sets = [simulate(lambda d: np.sin(5 * d.a) + d.b, n=200, seed=seed) for seed in range(20)]
    more = sum(bn.Model.auto(data, "y") != bn.Model(f"y ~ {ADDITIVE}", family="student_t") for data in sets)
    assert stats.binomtest(more, len(sets), 0.01, alternative="greater").pvalue > 0.01  # allows two


def test_a_basis_that_is_too_small_grows():
    data = simulate(lambda d: np.sin(130 * d.a), n=2000)[["a", "y"]]
    found = bn.Model.auto(data, target="y").fit(data).predict(data)
    assert np.sqrt(np.median(found.noise_variance)) == pytest.approx(0.3, rel=0.1)


def test_dates_get_their_cycles():
    days = pd.date_range("2020-01-01", periods=500)
    data = {"day": days, "y": (days.day_of_week > 4) + np.random.default_rng(0).normal(0, 0.3, 500)}
    assert "s(day, period=7" in bn.Model.auto(data, target="y").formula


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("name", [f"p{i}" for i in range(200)], "identifier"),
        ("patient_id", np.random.default_rng(0).choice(10**6, 200, replace=False), "identifier"),
        ("Unnamed: 0", np.arange(200), "identifier"),
        ("specimen", np.arange(1001, 1201), "identifier"),
        ("empty", np.nan, "missing"),
        ("unit", "mg", "constant"),
    ],
)
def test_a_column_that_is_no_input_is_left_out_and_named(name, values, reason, wavy):
    with pytest.warns(bn.FitWarning, match=f"Left out '{name}'.*{reason}"):
        assert bn.Model.auto(wavy.assign(**{name: values}), target="y") == bn.Model(
            "y ~ s(x)", family="student_t"
        )


def test_a_counter_that_the_target_follows_is_kept(wavy):
    data = wavy.assign(week=np.arange(200), y=wavy.y + np.arange(200) / 100)
    assert "s(week)" in bn.Model.auto(data, target="y").formula


@pytest.mark.filterwarnings("ignore::bayesnoise.FitWarning")
def test_outliers_do_not_bring_a_counter_into_the_noise_but_a_drift_does():
    rng = np.random.default_rng(0)
    x, run = rng.uniform(size=1000), np.arange(1000)
    wild = {"x": x, "run": run, "y": x + rng.standard_t(2, 1000)}
    assert "run" not in bn.Model.auto(wild, target="y").noise
    drifting = wild | {"y": x + rng.normal(size=1000) * (1 + run / 1000)}
    assert "s(run)" in bn.Model.auto(drifting, target="y").noise


def test_an_identifier_of_few_levels_is_a_factor_and_weights_are_no_input(wavy):
    data = wavy.assign(site_id=np.arange(200) % 4, n=np.arange(200) % 3 + 1)
    assert bn.Model.auto(data, target="y", weights="n").formula.startswith("y ~ s(x) + factor(site_id)")
    assert "s(n)" not in bn.Model.auto(data, target="y", weights="n").formula


def visits(shared=0.0, varied=0.0, levels=60, rows=5, seed=0):
    rng = np.random.default_rng(seed)
    age, own, spread = np.repeat([rng.random(levels), *rng.normal(size=(2, levels))], rows, axis=1)
    y = np.sin(6 * age) + shared * own + 0.3 * np.exp(varied * spread) * rng.normal(size=len(age))
    return pd.DataFrame({"patient": np.arange(len(age)) // rows, "age": age, "y": y})


@pytest.mark.parametrize(("varied", "noise"), [(0.0, "s(age)"), (0.7, "s(age) + (1 | patient)")])
def test_a_repeated_identifier_is_a_group_where_its_rows_are_alike(varied, noise):
    model = bn.Model.auto(visits(0.4, varied, rows=10), "y")
    assert (model.formula, model.noise) == ("y ~ s(age) + (1 | patient)", noise)


def test_a_repeated_identifier_whose_rows_share_nothing_is_left_out():
    with pytest.warns(bn.FitWarning, match="Left out 'patient'.*no more alike"):
        assert bn.Model.auto(visits(), "y") == bn.Model("y ~ s(age)", family="student_t")


def test_a_large_search_keeps_whole_groups(monkeypatch):
    monkeypatch.setattr(sys.modules["bayesnoise.auto.search"], "_CELLS", 0)
    monkeypatch.setattr(sys.modules["bayesnoise.auto.search"], "_LEAST_ROWS", 600)
    assert "(1 | patient)" in bn.Model.auto(visits(0.4, levels=2500, rows=2), "y").formula


@pytest.mark.parametrize(
    ("cells", "advice"),
    [
        (pd.date_range("2024-01-01", periods=200).strftime("%d/%m/%Y"), "pd.to_datetime"),
        (pd.date_range("2024-01-01", periods=200).strftime("%d %b %Y"), "pd.to_datetime"),
        (pd.date_range("2024-01-01", periods=160).strftime("%d.%m.%Y").repeat(2), "pd.to_datetime"),
        ([f"${1000 + 7 * i:,}" for i in range(200)], "pd.to_numeric"),
        ([f"{i:05d}" for i in range(200)], "an identifier"),
    ],
)
def test_dates_and_numbers_in_text_are_not_called_identifiers(cells, advice):
    (note,) = additive_spec({"when": list(cells), "y": np.arange(len(cells))}, Spec("y ~ 1", "1"), None)[1]
    assert advice in note


def test_a_run_that_repeats_is_a_unit():
    repeated = np.arange(60) // 6
    data = {"run": repeated, "home_run": repeated, "y": np.arange(60)}
    assert additive_spec(data, Spec("y ~ 1", "1"), None)[0].formula == "y ~ s(home_run) + (1 | run)"


@pytest.mark.parametrize("seed", range(3))
def test_a_typing_error_in_a_new_row_is_not_called_impossible(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.uniform(size=150)}).assign(y=lambda d: 2 * d.x + rng.normal(size=150))
    assert bn.Model.auto(data, "y").fit(data).predict({"x": [0.5]}).log_density(26)[0] > -40
    assert bn.Model.auto(data, "y", family="normal").family == "normal"
