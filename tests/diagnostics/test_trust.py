"""The verdict on trust covers new levels and parameters, and a healthy fit passes every check."""

import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import bayesnoise as bn
from bayesnoise.diagnostics import gaps, trust

pytestmark = pytest.mark.filterwarnings("ignore::bayesnoise.FitWarning")

healthy = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "benchmarks/healthy.py"))


def three_groups(rows):
    rng, g = np.random.default_rng(0), np.arange(rows) % 3
    return pd.DataFrame({"g": g, "y": np.array([-1, 0.2, 1])[g] + rng.normal(size=rows)})


@pytest.mark.parametrize("rows", [300, 30_000])
def test_a_fit_that_is_right_for_known_levels_is_not_trusted_if_it_is_wrong_for_new_ones(rows):
    checks = bn.diagnose(bn.Model("y ~ (1 | g)", "1").fit(three_groups(rows), "type2"))
    known, new = (float(each.split()[-1]) for each in checks.findings[0].split("%")[1:4:2])
    assert known < 2 < 7 < new
    assert not checks.trusted
    assert ("1,000 of the rows" in checks.reasons[0]) == (rows > 1000)


def test_a_curve_that_competes_with_correlated_noise_is_judged_far_ahead_too():
    noise = signal.lfilter([1], [1, -0.9], np.random.default_rng(3).normal(size=100))
    model = bn.Model("y ~ s(t)", "1", correlation=bn.AR1("t"))
    checks = bn.diagnose(model.fit({"t": np.arange(100), "y": noise}, "type2"))
    assert "Far ahead" in checks.reasons[0]


def test_a_wrong_shape_is_named_though_the_predictions_agree():
    data = healthy.heavy_tails(np.random.default_rng(0), 150)
    exact = bn.Model("y ~ x", family="student_t").fit(data, "gibbs", draws=300)._fitted
    law = exact.posterior.law
    too_sure = law.at(law.theta.mean() + 0.3 * (law.theta - law.theta.mean()))
    wrong = replace(exact, posterior=replace(exact.posterior, law=too_sure))
    (fault,) = (each for each in gaps.gaps_between(wrong, exact) if each.is_too_large)
    assert "interval for 'nu'" in fault.sentence


@pytest.mark.parametrize(("shift", "ratio"), [(0.8, 1), (0, 0.5), (0, 2)])
def test_a_parameters_gap_is_the_mass_beyond_an_end(shift, ratio):
    scores, end = stats.norm.ppf((np.arange(4000) + 0.5) / 4000), stats.norm.isf(0.05)
    found = gaps._parameter_gap("sd", np.exp(shift + ratio * scores), np.exp(scores))
    assert found.size == pytest.approx(stats.norm.sf(end * min(ratio, 1 / ratio) - shift), abs=0.001)
    assert found.is_too_large


def test_ends_that_read_the_same_are_no_gap_though_mass_piles_up_between_them():
    exact = np.linspace(0, 0.9, 4000) ** 3
    assert not gaps._parameter_gap("rho", 0.04 + 0.95 * exact, exact).is_too_large


def test_the_check_of_a_small_fit_with_groups_takes_few_draws_even_when_it_is_close(monkeypatch):
    runs, fit_layout = [], trust.fit_layout

    def counted(layout, options, *rest):
        runs.append(options.chains * (options.tune + options.draws))
        return fit_layout(layout, options, *rest)

    monkeypatch.setattr(trust, "fit_layout", counted)
    monkeypatch.setattr(gaps.GapToExact, "is_clear", False)
    data = three_groups(72)
    trust.assess(bn.Model("y ~ (1 | g)", transform="power").fit(data.assign(y=np.exp(data["y"])))._fitted)
    assert 0 < sum(runs) <= 1000


def test_healthy_fits_of_every_kind_pass():
    """If 5% of healthy fits raise an alarm, two of these seven do so with a chance of 4%."""
    alarms = [healthy.alarms(kind, (40, 200)[i % 2], seed=0) for i, kind in enumerate(healthy.KINDS)]
    assert sum(map(bool, alarms)) <= 1, alarms
