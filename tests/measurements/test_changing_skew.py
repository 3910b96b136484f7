"""`skew=`: a skew that reverses along an input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesnoise as bn

MODEL = bn.Model("y ~ s(x)", "1", family="skew_t", skew="s(x)")
ENDS = pd.DataFrame({"x": [0.1, 0.9]})


def reversing(n, seed=0, size=1.2, along=lambda x: x - 0.5):
    """By default, the log of the upper scale over the lower runs from −size to size."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    upper = np.exp(size * along(x))
    is_above = rng.uniform(size=n) < upper**2 / (1 + upper**2)
    return pd.DataFrame(
        {"x": x, "y": np.sin(3 * x) + np.abs(rng.normal(size=n)) * np.where(is_above, upper, -1 / upper)}
    )


@pytest.mark.parametrize("method", ["ml", "type2", "laplace"])
def test_each_tail_holds_its_share_at_both_ends(method):
    fit, x = MODEL.fit(reversing(4000), method), np.r_[0:0.3:50j, 0.7:1:50j]
    lower, upper = (each - np.sin(3 * x) for each in fit.predict({"x": x}).interval(1 - 2 * 0.0228))
    scale = np.exp(1.2 * (x - 0.5))
    tails = stats.norm.cdf(lower * scale), scale**2 * stats.norm.sf(upper / scale)
    shares = np.reshape(2 * np.array(tails) / (1 + scale**2), (4, 50)).mean(axis=1)
    assert fit.converged
    assert_allclose(shares, 0.0228, atol=0.008)


@pytest.mark.parametrize("method", ["gibbs", "nuts"])
def test_the_samplers_agree_with_laplace(method):
    model, data = bn.Model("y ~ x", "1", family="skew_t", skew="x"), reversing(400)
    fits = model.fit(data), model.fit(data, method)
    approximate, exact = (each.predict(ENDS) for each in fits)
    assert_allclose(approximate.interval(), exact.interval(), atol=0.06)
    assert_allclose(approximate.mean_interval(), exact.mean_interval(), atol=0.04)
    rows = [each.summary().loc["skew.x"] for each in fits]
    assert rows[0]["mean"] == pytest.approx(rows[1]["mean"], abs=0.3 * rows[1]["sd"])
    assert rows[0]["sd"] == pytest.approx(rows[1]["sd"], rel=0.2)
    assert rows[1]["mean"] == pytest.approx(1.2, abs=3 * rows[1]["sd"])
    sample = exact.sample(20_000)
    assert_allclose(np.mean(sample < exact.quantile(0.05), axis=0), 0.05, atol=0.007)
    assert list(np.sign(stats.skew(sample))) == [-1, 1]


@pytest.mark.release
def test_diagnose_advises_it_and_auto_finds_it_only_where_it_is():
    data = reversing(3000)
    advice = bn.diagnose(bn.Model("y ~ s(x)", family="skew_t").fit(data)).problems
    assert any("family='skew_t' and skew='s(x)'" in each for each in advice)
    assert not bn.diagnose(bn.Model("y ~ s(x)", family="skew_t", skew="s(x)").fit(data)).problems
    assert bn.Model.auto(data, "y").skew == "s(x)"
    assert bn.Model.auto(reversing(3000, size=0), "y").skew is None


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_line_in_the_skew_stays_finite_far_away():
    fit = bn.Model("y ~ 1", family="skew_t", skew="x").fit(reversing(200))
    assert np.isfinite(fit.predict({"x": [-1e6, 1e6]}).to_frame().astype(float)).all(axis=None)


def test_a_factors_levels_sum_to_zero_and_take_a_prior():
    data = reversing(1500, size=0.6, along=lambda x: (x > 0.7) - 0.5)
    data["arm"] = np.where(data.x > 0.7, "late", "early")
    summary = (
        bn.Model("y ~ s(x)", "1", family="skew_t", skew="arm", priors={"skew.arm.sd": bn.Normal(0, 1)})
        .fit(data)
        .summary()
    )
    early, late = summary.loc[["skew.arm[early]", "skew.arm[late]"], "mean"]
    assert late == pytest.approx(-early)
    assert late - early == pytest.approx(0.6, abs=0.25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "student_t", "skew": "x"}, "needs family='skew_t'"),
        ({"family": "skew_t", "skew": "(1 | g)"}, "can't take a group term"),
        ({"family": "skew_t", "skew": "gp(x)"}, r"can't take gp\(x\)"),
        ({"family": "skew_t", "skew": "x", "correlation": bn.AR1("x")}, "AR1 can't take skew="),
    ],
)
def test_what_cannot_work_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        bn.Model("y ~ x", **options)
