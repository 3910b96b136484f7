"""`diagnose` on tails that differ by region, noise in spells, a few far rows, and mass below zero."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesnoise as bn
from bayesnoise.diagnostics import diagnosis, sign, trust
from bayesnoise.results.fit import fitted_of

pytestmark = pytest.mark.filterwarnings("ignore::bayesnoise.FitWarning")

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(autouse=True)
def without_the_sampler(monkeypatch):
    monkeypatch.setattr(diagnosis.trust, "assess", lambda *_: trust.Trust("Not checked.", ()))


def problems(formula, data, **options):
    return " ".join(bn.diagnose(bn.Model(formula, **options).fit(data)).problems)


def skewed(rng, skewness):
    """Noise of mean 0 and sd 1, with each row's own skewness."""
    return stats.pearson3.rvs(skewness, random_state=rng)


def test_skew_that_reverses_with_age_is_found_though_the_pooled_tails_are_right():
    rng = np.random.default_rng(0)
    age = rng.uniform(0, 20, 7000)
    noise = skewed(rng, np.where(age < 8, -0.3, 0.2))
    assert [np.mean(noise < -2), np.mean(noise > 2)] == pytest.approx([0.023, 0.023], abs=0.004)
    data = pd.DataFrame({"age": age, "y": age + noise})
    said = problems("y ~ age", data)
    assert said.startswith("The tails are off where 'age' is")
    assert "The skew changes with 'age'" in said
    lo, hi, below, _, above = map(float, re.findall(r"\d+\.?\d*", said)[:5])
    scores = noise[(age > lo) & (age < hi)]
    edge = stats.norm.isf(0.004 if "0.4th" in said else 0.023)
    assert [below, above] == pytest.approx(100 * np.mean([scores < -edge, scores > edge], axis=1), abs=0.3)
    assert not problems("y ~ age", data.assign(y=age + rng.normal(size=7000)))


def test_a_level_whose_tails_differ_is_named():
    rng, site = np.random.default_rng(0), np.arange(3000) % 3
    data = pd.DataFrame(
        {"site": np.array(list("abc"))[site], "y": skewed(rng, np.array([-0.4, -0.4, 0.9])[site])}
    )
    assert "The tails are off where 'site' is c:" in problems("y ~ site", data)


def test_tails_that_are_off_in_all_rows_are_not_blamed_on_a_region():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(6000), "y": skewed(rng, np.full(6000, 0.35))})
    assert "The tails are off: " in (said := problems("y ~ x", data))
    assert "The skew changes" not in said


def returns(rows, memory, reaction, seed=0):
    """A GARCH(1, 1) series."""
    values, variance = np.random.default_rng(seed).normal(size=rows), 1.0
    for i in range(1, rows):
        variance = 1 - memory - reaction + memory * variance + reaction * values[i - 1] ** 2
        values[i] *= np.sqrt(variance)
    return pd.DataFrame({"t": np.arange(rows), "y": values})


@pytest.mark.parametrize("family", ["normal", "student_t"])
@pytest.mark.parametrize(("memory", "reaction"), [(0.88, 0.1), (0, 0.5)])
def test_noise_in_spells_is_named_with_or_without_a_column_of_time(family, memory, reaction):
    data = returns(1500, memory, reaction)
    assert "in spells down the rows" in problems("y ~ 1", data, family=family)
    shuffled = data.sample(frac=1, random_state=0)
    assert "in spells along 't'" in problems("y ~ t", shuffled, noise="1", family=family)
    assert "spells" not in problems("y ~ 1", shuffled, family=family)


def test_spells_are_found_in_the_innovations_of_a_series():
    data = returns(1500, 0.88, 0.1)
    data["y"] = data["y"].ewm(alpha=0.4).mean()
    assert "in spells along 't'" in problems("y ~ 1", data, correlation=bn.AR1("t"))


def test_the_advised_input_cures_spells():
    data = returns(1500, 0.88, 0.1)
    data["recent"] = data["y"].abs().ewm(span=15).mean().shift()
    assert "spells" not in problems("y ~ 1", data[10:], noise="log(recent)")


def test_noise_that_follows_an_input_is_no_spell():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 1000)
    data = pd.DataFrame(
        {"x": x, "g": np.repeat(list("abcd"), 250), "y": rng.normal(0, np.exp(np.sin(6 * x)))}
    )
    assert "spells" not in problems("y ~ x", data, noise="1")
    data["y"] = rng.normal(0, np.repeat([1, 3, 1, 2], 250))
    assert "spells" not in problems("y ~ g", data, noise="1")


def test_a_few_far_rows_are_too_many_together_though_each_is_allowed_alone():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.permutation(special.ndtri((np.arange(180) + 0.5) / 180)).clip(-2.2, 2.2)})
    data.loc[10, "y"] = 3.9
    assert not problems("y ~ 1", data)
    data.loc[[50, 90], "y"] = -4.2, -3.8
    checks = bn.diagnose(bn.Model("y ~ 1").fit(data))
    assert sorted(checks.worst_rows.query("outlier").index) == [10, 50, 90]
    assert "family='student_t'" in " ".join(checks.problems)


def test_sleepstudy_is_advised_heavy_tails():
    data = pd.read_csv(DATA / "sleepstudy.csv")
    assert "family='student_t'" in problems("Reaction ~ Days + (1 + Days | Subject)", data)


def test_mass_below_zero_is_a_fault_for_a_concentration_and_the_log_cures_it():
    data, formula = pd.read_csv(DATA / "GAGurine.csv"), "GAG ~ s(log(Age, lo=0.01))"
    assert "of their mass below zero" in problems(formula, data, family="student_t")
    assert "below zero" not in problems(formula, data, family="student_t", transform="log")


def test_whether_targets_are_spread_as_a_positive_amount_is_judged_by_their_weights():
    y = np.linspace(0.02, 12, 600)
    weights = np.round(300 * stats.lognorm(0.7).pdf(y))
    gain = sign._gain_of_log(fitted_of(bn.Model("y ~ 1").fit({"y": y}, weights=weights)).layout)
    rows = y.repeat(weights.astype(int))
    of_log = stats.lognorm(*stats.lognorm.fit(rows, floc=0)).logpdf(rows)
    assert gain == pytest.approx(np.mean(of_log - stats.norm(*stats.norm.fit(rows)).logpdf(rows)))


def test_a_target_that_is_positive_by_chance_gets_only_a_mention():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 100)
    data = pd.DataFrame({"x": x, "y": 1 + 2 * x + 0.5 * rng.normal(size=100)})
    assert data["y"].min() > 0
    checks = bn.diagnose(bn.Model("y ~ x").fit(data))
    assert "below zero" in " ".join(checks.findings)
    assert not checks.problems


@pytest.mark.parametrize("noise", [stats.t(2.5), stats.lognorm(0.8)], ids=["heavy", "skewed"])
def test_a_shape_that_the_model_lacks_does_not_pass_for_varying_noise(noise):
    def varies(seed, growth):
        rng = np.random.default_rng(seed)
        x = rng.random(300)
        y = np.sin(6 * x) + 0.3 * (1 + growth * x) * noise.rvs(300, random_state=rng)
        return bn.diagnose(bn.Model("y ~ s(x)").fit({"x": x, "y": y}, "type2")).noise_varies > 0.9

    assert not any(varies(seed, 0) for seed in range(4))
    assert varies(0, 4)


@pytest.mark.release
def test_thin_tails_of_the_approximation_are_sent_to_the_exact_sampler():
    rng, g = np.random.default_rng(0), np.arange(6000) // 3
    level, own_noise = rng.normal(size=(2, 2000))[:, g]
    data = pd.DataFrame({"g": g, "y": level + 0.5 * np.exp(0.5 * own_noise) * rng.normal(size=6000)})
    said = " ".join(bn.diagnose(bn.Model("y ~ (1 | g)").fit(data, "type2")).problems)
    assert said.index("try method='gibbs' first") < said.index("student_t")
