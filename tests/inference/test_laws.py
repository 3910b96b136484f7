"""Fits under skew, heavy tails, transforms and censoring: their optimum, predictions and choice."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import bayesnoise as bn
from bayesnoise.fitting.assembly import problem_of
from bayesnoise.inference.mode import descent, optimise
from bayesnoise.inference.mode.evidence import log_evidence

LAWS = [
    {"family": "student_t"},
    {"family": "skew_t"},
    {"transform": "log"},
    {"transform": "power"},
    {"family": "skew_t", "transform": "power"},
]
NEW = {"x": [0.2, 0.9]}


def skewed(n=300, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    return pd.DataFrame({"x": x, "y": 40 * np.exp(x + (0.2 + 0.2 * x) * rng.standard_t(8, n))})


@pytest.mark.parametrize("method", ["ml", "type2", "laplace"])
@pytest.mark.parametrize("law", LAWS, ids=str)
def test_density_cdf_quantiles_samples_and_moments_agree(law, method):
    fit, grid = bn.Model("y ~ x", **law).fit(skewed(), method), np.linspace(-11, 11, 3001)
    one, many = fit.predict({"x": [0.7]}), fit.predict({"x": np.full(len(grid), 0.7)})
    t = one.median + 3 * np.sinh(grid)
    density = np.exp(many.log_density(t))
    mass, first, second = (integrate.simpson(density * (t - one.mean) ** k, x=t) for k in range(3))
    assert fit.converged
    assert_allclose([mass, first / one.mean[0], second / one.variance[0]], [1, 0, 1], atol=0.01)
    assert_allclose(integrate.cumulative_simpson(density, x=t, initial=0), many.cdf(t), atol=1e-4)
    assert_allclose(
        [one.cdf(each)[0] for each in one.quantile([1e-4, 0.3, 0.99])], [1e-4, 0.3, 0.99], rtol=1e-6
    )
    assert_allclose(one.z_score(one.quantile(0.9)), special.ndtri(0.9))
    below = (one.sample(50_000) < one.quantile([0.05, 0.5, 0.95]).T).mean(axis=0)
    assert_allclose(below, [0.05, 0.5, 0.95], atol=4 * 0.5 / np.sqrt(50_000))


def test_a_log_is_a_gaussian_fit_to_the_logs():
    data = skewed()
    ours = bn.Model("log(y) ~ s(x)").fit(data, "type2").predict(NEW)
    logs = bn.Model("y ~ s(x)").fit(data.assign(y=np.log(data.y)), "type2").predict(NEW)
    assert_allclose(ours.interval(), np.exp(logs.interval()), rtol=1e-6)
    assert_allclose(ours.log_density(70.0), logs.log_density(np.log(70)) - np.log(70), rtol=1e-6)
    assert_allclose(ours.mean, np.exp(logs.mean + logs.variance / 2), rtol=1e-3)
    assert_allclose(ours.variance, ours.mean**2 * np.expm1(logs.variance), rtol=1e-2)
    assert_allclose(ours.mean_interval(), np.exp(logs.mean_interval() + logs.noise_variance / 2), rtol=1e-3)
    assert_allclose(ours.z_score(1e-9), (np.log(1e-9) - logs.mean) / np.sqrt(logs.variance), rtol=1e-6)
    assert (ours.log_density(0.0) == -np.inf).all()


@pytest.mark.parametrize("law", LAWS, ids=str)
def test_the_intervals_of_the_moments_hold_their_share_of_the_curves(law):
    found = bn.Model("y ~ x", **law).fit(skewed()).predict(NEW)
    for curves, ends in zip(
        found.draws(4_000), (found.mean_interval(0.8), found.noise_interval(0.8)), strict=True
    ):
        assert_allclose([(curves < each).mean(axis=0) for each in ends], [[0.1] * 2, [0.9] * 2], atol=0.04)


@pytest.mark.parametrize("law", LAWS, ids=str)
def test_the_targets_units_and_the_spelling_of_weights_change_nothing(law):
    data, model, counts = skewed(100), bn.Model("y ~ x", **law), np.arange(100) % 3 + 1
    plain = model.fit(data.loc[data.index.repeat(counts)]).predict(NEW).to_frame()[["mean", "upper"]]
    for unit in (1e-6, 1e9):
        scaled = model.fit(data.assign(y=unit * data.y), weights=counts).predict(NEW).to_frame()
        assert_allclose(scaled[["mean", "upper"]] / unit, plain, rtol=1e-6)


@pytest.mark.parametrize("family", ["normal", "student_t"])
def test_a_censored_fit_is_the_direct_maximum_of_the_likelihood(family):
    data = skewed().assign(y=lambda d: np.log(d.y))
    side = np.where(data.y < 3.8, -1, np.where(data.y > 4.8, 1, 0))
    data = data.assign(y=data.y.clip(3.8, 4.8), flag=np.array(["none", "right", "left"])[side])
    fit = bn.Model("y ~ x", precision=1e-10, family=family, censored="flag").fit(data, "ml")

    def cost(p):
        scale, nu = np.exp(-(p[2] + p[3] * data.x) / 2), 2 + np.exp(p[4])
        noise = stats.norm(0, scale) if family == "normal" else stats.t(nu, 0, scale)
        r = data.y - p[0] - p[1] * data.x
        logs = np.select([side < 0, side > 0], [noise.logcdf(r), noise.logsf(r)], noise.logpdf(r))
        return -logs.sum() - stats.norm.logpdf(p[4], np.log(10), 1.5)

    best = optimize.minimize(cost, [3.7, 1, 3, -1, 2]).x
    assert_allclose(fit.summary()["mean"][:4], best[:4], atol=2e-3)
    found = fit.predict(NEW)
    assert_allclose(found.log_density(4.0, censored=["left", "right"]), np.log(abs([0, 1] - found.cdf(4.0))))


def test_the_laws_parameters_are_recovered_and_take_priors():
    rng = np.random.default_rng(0)
    x, side = rng.uniform(size=5_000), np.where(rng.random(5_000) < special.expit(0.6), 1, -1)
    noise = side * np.exp(0.3 * side) * np.abs(rng.standard_t(5, 5_000))
    data = {"x": x, "y": (10 + 10 * x + 0.3 * noise) ** 2}
    law = {"noise": "1", "family": "skew_t", "transform": "power"}
    table = bn.Model("y ~ s(x)", **law).fit(data).summary().loc[["nu", "skew", "exponent"]]
    assert (abs(table["mean"] - [5, 0.3, 0.5]) < 3 * table["sd"]).all()
    priors = {"nu": bn.Normal(7, 0.001), "skew": bn.Normal(0.1, 1e-5), "exponent": bn.Normal(0.8, 1e-5)}
    assert_allclose(
        bn.Model("y ~ s(x)", priors=priors, **law).fit(data).summary()["mean"][-3:], [7, 0.1, 0.8], atol=1e-3
    )


def precise(seed):
    """The mean absorbs all but a thousandth of what a change of exponent does to these targets."""
    rng = np.random.default_rng(seed)
    x, g = rng.uniform(size=600), rng.integers(20, size=600)
    log_y = 3 * x + 0.3 * np.sin(9 * x) + 0.01 * rng.standard_t(3, 600)
    return pd.DataFrame({"x": x, "g": g, "y": np.exp(log_y), "of_g": np.exp(log_y + 0.02 * np.sin(g))})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", ["student_t", "skew_t"])
@pytest.mark.parametrize("formula", ["y ~ s(x)", "of_g ~ s(x) + (1 | g)"])
def test_the_exponent_of_precise_heavy_tailed_rows_is_where_the_evidence_puts_it(formula, family, seed):
    def mode_of(**priors):
        model = bn.Model(formula, "1", family=family, transform="power", priors=priors)
        return optimise.type2(problem_of(model.design(precise(seed))._layout))

    fit = bn.Model(formula, "1", family=family, transform="power").fit(precise(seed))
    mean, sd = fit.summary().loc["exponent", ["mean", "sd"]]
    held = (mode_of(exponent=bn.Normal(mean + k * sd, 1e-5)) for k in (-2, 0, 2))
    below, centre, above = map(log_evidence, held)
    assert fit.converged
    # A Gaussian falls by 2. The scales, which the sd takes as known, give a little of that back.
    assert centre - (below + above) / 2 == pytest.approx(2, abs=0.6)
    assert abs(above - below) < 1


def test_an_exponent_with_no_peak_says_so(monkeypatch):
    monkeypatch.setattr(descent, "_FINAL_BUDGET", -1)
    found = descent.newton_factor
    monkeypatch.setattr(descent, "newton_factor", lambda *at: None if at[-1] < 0 else found(*at))
    assert bn.Model("y ~ x", family="student_t").fit(skewed()).converged
    with pytest.warns(bn.FitWarning, match="no clear peak, so the exponent is less certain"):
        assert not bn.Model("y ~ x", transform="power").fit(skewed()).converged


def test_an_update_holds_the_law_and_comes_near_the_whole_fit():
    data, model = skewed(1_000), bn.Model("y ~ x", family="skew_t", transform="power")
    first = model.fit(data[:700])
    updated = first.update(data[700:])
    assert updated.summary().loc["exponent", "mean"] == first._fitted.posterior.centre.law.values["exponent"]
    assert_allclose(updated.predict(NEW).interval(), model.fit(data).predict(NEW).interval(), rtol=0.02)


@pytest.mark.filterwarnings("ignore::bayesnoise.FitWarning")
def test_zeros_are_refused_by_a_log_and_can_not_run_a_power_off():
    data = skewed().assign(y=lambda d: d.y.where(d.index % 3 != 1, 0))
    with pytest.raises(ValueError, match=r"row 1 holds 0.*'power'"):
        bn.Model("log(y) ~ x").fit(data)
    fit = bn.Model("y ~ x", transform="power").fit(data)
    assert fit.converged
    assert -1 < fit.summary().loc["exponent", "mean"] < 2
    assert np.isfinite(fit.predict(NEW).log_density([-5.0, 0.0])).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"family": "gamma"}, "student_t"),
        ({"family": "auto"}, "Model.auto"),
        ({"transform": "sqrt"}, "'power'"),
        ({"censored": "x"}, "remove it"),
        ({"censored": "flag"}, "'left'"),
        ({"priors": {"nu": bn.Normal(4, 1)}}, "No parameter"),
    ],
)
def test_a_bad_law_says_what_to_write(arguments, message):
    with pytest.raises(ValueError, match=message):
        bn.Model("y ~ x", **arguments).fit(skewed(20).assign(flag="yes"))


def test_auto_chooses_the_law_and_its_repr_gives_the_same_model():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1.2, 600)
    data = {"x": x, "y": np.exp(0.8 * np.log(x) + 0.3 * rng.standard_t(3, 600))}
    model = bn.Model.auto(data, "y")
    assert (model.family, model.transform) == ("student_t", "power")
    assert model.formula.startswith("y ~ s(log(x, lo=")
    assert eval(repr(model), {"Model": bn.Model}) == model
    assert np.isfinite(model.fit(data).predict({"x": [-1.0, 0.0]}).variance).all()
    given = bn.Model.auto(data, "y", family="normal", transform="log")
    assert (given.family, given.transform) == ("normal", "log")


def test_rounding_counts_once_and_a_heap_stops_at_its_step():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=4_000)
    y = np.round(10 * x + 0.5 * rng.normal(size=4_000))
    found = bn.Model("y ~ x", noise="1").fit({"x": x, "y": y}).predict(NEW)
    assert_allclose(found.noise_variance, np.var(y - 10 * x), rtol=0.01)
    with pytest.warns(bn.FitWarning, match="collapsed"):
        heaped = bn.Model("y ~ s(x)").fit({"x": x, "y": y * (x > 0.3)})
    assert heaped.predict({"x": [0.1]}).noise_variance == pytest.approx(1 / 12, rel=0.3)


@pytest.mark.filterwarnings("error::bayesnoise.FitWarning")
def test_one_wild_target_stays_local():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(size=600), "g": np.repeat(["a", "b", "c"], 200)})
    data["y"] = data.x + 0.3 * rng.normal(size=600) + 1e9 * (data.index == 599)
    with pytest.warns(bn.FitWarning, match="Row 599 has"):
        fit = bn.Model("y ~ x", "g").fit(data)
    lower, upper = fit.predict({"x": [0.5], "g": ["a"]}).interval()
    assert upper - lower == pytest.approx(2 * 1.645 * 0.3, rel=0.2)
    robust = bn.Model("y ~ x", "1", family="student_t").fit(data).predict(NEW)
    assert_allclose(robust.mean, NEW["x"], atol=0.08)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_density_from_draws_is_right_in_the_far_tail_or_flagged(seed):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=15)
    data, new = {"x": x, "y": x + rng.normal(size=15)}, np.array([1, 5])
    columns = np.column_stack([np.ones(15), x])
    w, (squares,), *_ = np.linalg.lstsq(columns, data["y"])
    exact = stats.t(
        13, new @ w, np.sqrt(squares / 13 * (1 + new @ np.linalg.solve(columns.T @ columns, new)))
    )
    target = exact.args[1] + 10 * exact.args[2]
    found = bn.Model("y ~ x", "1", precision=1e-10).fit(data, "gibbs", seed=seed).predict({"x": [5]})
    assert found.log_density(target) == pytest.approx(exact.logpdf(target), abs=0.7)
    with pytest.warns(bn.FitWarning, match="rough"):
        bn.Model("y ~ x").fit(data, "gibbs", seed=seed).predict({"x": [0.5]}).log_density(1e3)


def test_samples_of_different_rows_are_independent_and_results_are_copies():
    fit = bn.Model("y ~ x").fit(skewed())
    a, b = (fit.predict({"x": [each]}) for each in (0.2, 0.8))
    assert abs(np.corrcoef(a.sample(4_000)[:, 0], b.sample(4_000)[:, 0])[0, 1]) < 4 / np.sqrt(4_000)
    before = a.to_frame()
    for name in ("mean", "noise_variance", "model_variance", "extrapolated"):
        getattr(a, name)[:] = 1
    assert a.to_frame().equals(before)


@pytest.mark.filterwarnings("ignore::bayesnoise.FitWarning")
@pytest.mark.parametrize("method", ["type2", "laplace", "gibbs"])
def test_the_printed_fit_has_the_numbers_of_the_summary(method):
    x, noise = np.random.default_rng(0).standard_t(8, (2, 60))
    model = bn.Model("y ~ x", "1", family="skew_t")
    fit = model.fit({"x": x, "y": x + noise}, method, draws=100, tune=100, chains=2)
    for name, row in fit.summary().loc[["nu", "skew"]].iterrows():
        interval = "" if method == "type2" else f" (90%: {row['lower']:.3g} to {row['upper']:.3g})"
        for text in (repr(fit), fit._repr_html_()):
            assert f"{name} {row['mean']:.3g}{interval}" in text
