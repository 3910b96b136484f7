"""gp(): its evidence and predictions against a dense Gaussian process, and its use with everything else."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import jacobian
from scipy import stats
from sklearn.gaussian_process.kernels import Matern

import bayesnoise as bn
from bayesnoise.cli import main
from bayesnoise.design.terms.process import Sites
from bayesnoise.fitting import inducing_points
from bayesnoise.fitting.assembly import problem_of
from bayesnoise.fitting.repeats import condensed
from bayesnoise.inference.mode import optimise
from bayesnoise.inference.mode.best_points import SiteSums, best_points
from bayesnoise.inference.mode.evidence import log_evidence
from bayesnoise.inference.mode.length_scales import LengthEvidence, Linearised, length_penalty
from bayesnoise.inference.priors.prior import Prior
from bayesnoise.results.fit import fitted_of

SURFACE = bn.Model("y ~ gp(a, b, idle)", noise="gp(a, b)")


def simulated(rows=200, seed=0, repeats=1):
    rng = np.random.default_rng(seed)
    a, b, idle = rng.uniform(size=(3, rows)).repeat(repeats, axis=1)
    truth, sd = 3 + np.sin(5 * a * b) + b, 0.05 + 0.2 * a
    y = truth + sd * rng.standard_normal(len(a))
    return pd.DataFrame({"a": a, "b": b, "idle": idle, "y": y, "truth": truth, "sd": sd})


def rms(x):
    return np.sqrt(np.mean(np.square(x)))


@pytest.fixture(scope="module")
def data():
    return simulated()


@pytest.fixture(scope="module")
def new():
    return simulated(300, seed=1)


@pytest.fixture(scope="module")
def fit(data):
    return SURFACE.fit(data)


@pytest.mark.parametrize("points", [8, 20])
def test_the_evidence_is_that_of_a_dense_process_and_its_gradient_that_of_finite_differences(points):
    """On 20 sites with two rows each, between a fixed intercept and a slope whose sd is learnt."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 3)).repeat(2, axis=0)
    t, weight, line, predictor = rng.normal(size=40), rng.uniform(1, 9, 40), *rng.normal(size=(2, 40))
    group = np.array([-1, *[0] * points, 1])
    prior = Prior(np.zeros(points + 2), np.full(points + 2, 2.0), group, np.outer([0.5, 1], [0, 1, 0, 0]))
    matrix, sites = np.column_stack([np.ones(40), np.zeros((40, points)), line]), Sites.of(x)
    rows, z = Linearised(predictor, weight, weight * (t - predictor)), sites.values[:points]
    evidence = LengthEvidence(rows, matrix, slice(1, points + 1), prior, *sites, z)

    def dense(logs):
        kernel, (sd, slope_sd) = Matern(np.exp(logs[:3]), nu=2.5), np.exp(logs[3:])
        process = kernel(x) if points == 20 else kernel(x, z) @ np.linalg.solve(kernel(z), kernel(z, x))
        covariance = 4 + sd**2 * process + slope_sd**2 * np.outer(line, line) + np.diag(1 / weight)
        priors = length_penalty(np.exp(logs[:3]))[0] + 0.5 * sd + slope_sd - logs[3:].sum()
        missed = 0.5 * sd**2 * weight @ (1 - process.diagonal())
        return priors + missed - stats.multivariate_normal.logpdf(t, cov=covariance)

    logs = rng.normal(0, 0.5, (2, 5))
    one, other = (evidence.at(np.exp(each[:3]), each[3:]) for each in logs)
    assert_allclose(one.cost - other.cost, dense(logs[0]) - dense(logs[1]), rtol=1e-6)
    assert_allclose(one.gradient, jacobian(dense, logs[0]), rtol=1e-5, atol=1e-6)


def test_predictions_are_those_of_a_dense_process_near_the_rows_and_far_from_them(data, new):
    rows, far = data[:20], pd.concat([new[:30], new[:5].assign(a=[1.2, 1.5, 2, 5, 1e3])])
    fit = bn.Model("y ~ gp(a, b)", noise="1").fit(rows, "type2")
    table, design = fit.summary()["mean"], fit.design
    kernel = Matern(table.filter(like="length").to_numpy(), nu=2.5)
    x, sd = pd.concat([rows, far])[["a", "b"]].to_numpy(), table["mean.gp(a, b).sd"]
    prior = design.scale**2 * (25 + sd**2 * kernel(x))
    gain = np.linalg.solve(prior[:20, :20] + table["sigma"] ** 2 * np.eye(20), prior[:20, 20:]).T
    found = fit.predict(far)
    assert_allclose(found.mean, design.offset + gain @ (rows["y"] - design.offset), atol=1e-4)
    assert_allclose(found.model_variance, np.diag(prior[20:, 20:] - gain @ prior[:20, 20:]), rtol=0.01)
    assert found.model_variance[-1] > (design.scale * sd) ** 2


def test_it_finds_the_surface_the_noise_and_the_input_that_is_idle(fit, new):
    found, lengths = fit.predict(new), fit.summary()["mean"].filter(like="idle).length")
    lower, upper = found.mean_interval()
    assert rms(found.mean - new["truth"]) < 0.06
    assert np.mean((lower < new["truth"]) & (new["truth"] < upper)) > 0.8
    assert rms(np.log(found.noise_variance / new["sd"] ** 2)) < 0.4
    assert lengths["mean.gp(a, b, idle).length[idle]"] > 10 * lengths.iloc[:2].max()
    assert "lengths" in repr(fit)


def test_units_and_the_order_of_rows_have_no_say(fit, data, new):
    def moved(rows):
        return rows.assign(a=1e4 * rows["a"] + 7, y=1e-3 * rows["y"])

    other = SURFACE.fit(moved(data)[::-1])
    assert_allclose(1e3 * other.predict(moved(new)).mean, fit.predict(new).mean, atol=1e-3)
    name = "mean.gp(a, b, idle).length[a]"
    assert_allclose(other.summary().loc[name, "mean"], 1e4 * fit.summary().loc[name, "mean"], rtol=0.01)


def test_condensed_repeats_leave_the_evidence_as_it_is():
    layout = fitted_of(SURFACE.fit(simulated(40, repeats=10))).layout
    assert len(condensed(layout)) == 80
    whole, short = (optimise.type2(problem_of(each)) for each in (layout, condensed(layout)))
    assert_allclose(log_evidence(short), log_evidence(whole), atol=1e-4)
    assert_allclose(short.point.w.mean, whole.point.w.mean, atol=1e-4)


@pytest.mark.filterwarnings("ignore::bayesnoise.FitWarning")
@pytest.mark.parametrize("method", ["ml", "type2", "gibbs", pytest.param("nuts", marks=pytest.mark.release)])
def test_every_method_agrees_with_laplace(fit, data, new, method):
    found, expected = SURFACE.fit(data, method, draws=150, chains=2).predict(new), fit.predict(new)
    assert rms((found.mean - expected.mean) / np.sqrt(expected.model_variance)) < 0.4
    if method == "ml":
        assert not found.model_variance.any()
    else:
        assert abs(np.mean(np.log(found.model_variance / expected.model_variance))) < 0.2


@pytest.mark.parametrize(
    "law", [{"family": "student_t"}, {"family": "skew_t"}, {"transform": "power"}, {"censored": "side"}]
)
def test_other_terms_and_laws(data, new, law):
    def shifted(rows):
        return rows.assign(g=np.where(rows.index % 2, "p", "q"), y=rows["y"] + rows.index % 2)

    rows = shifted(data)
    if "censored" in law:
        rows = rows.assign(side=(rows["y"] > 5.3).astype(int), y=rows["y"].clip(upper=5.3))
    fit = bn.Model("y ~ g + gp(a, b) + s(idle)", noise="gp(a) + g", **law).fit(rows)
    assert rms(fit.predict(shifted(new)).mean - new["truth"] - new.index % 2) < 0.08


def test_a_process_in_the_noise_alone(data, new):
    fit = bn.Model("y ~ truth", noise="gp(a, b)").fit(data)
    lengths = fit.summary()["mean"].filter(like="length")
    assert rms(np.log(fit.predict(new).noise_variance / new["sd"] ** 2)) < 0.4
    assert lengths.iloc[1] > 2 * lengths.iloc[0]


def test_it_is_saved_exported_diagnosed_and_updated(fit, new, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded, far = bn.load(tmp_path / "fit.nc"), new.assign(a=3 * new["a"])
    assert_allclose(loaded.predict(far).variance, fit.predict(far).variance)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    assert fit.to_arviz().posterior["w"].shape[-1] == fit.design.phi.shape[1]
    assert not bn.diagnose(fit).problems
    inside = new[~fit.predict(new).extrapolated]
    assert fit.update(inside).predict(new).model_variance.mean() < fit.predict(new).model_variance.mean()


@pytest.mark.release
def test_the_command_line_fits_predicts_and_reports(fit, data, tmp_path):
    rows, saved, out, page = (str(tmp_path / name) for name in ("rows.csv", "fit.nc", "out.csv", "page.html"))
    data.to_csv(rows, index=False)
    formulas = ["--formula", SURFACE.formula, "--noise", SURFACE.noise]
    assert not main(["fit", rows, *formulas, "--out", saved, "--report", page])
    assert not main(["predict", saved, rows, "--out", out])
    assert_allclose(pd.read_csv(out)["mean"], fit.predict(data).mean, rtol=1e-4)
    assert "length[idle]" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ gp(a, a)", "1 to 20 different inputs"),
        (f"y ~ gp({', '.join(f'x{i}' for i in range(21))})", "1 to 20 different inputs"),
        ("y ~ gp(a, k=5000)", "2,?000"),
        ("y ~ gp(a, g)", "'g'"),
    ],
)
def test_what_makes_no_process_is_refused(data, formula, message):
    with pytest.raises(ValueError, match=message):
        bn.Model(formula).fit(data.assign(g=np.where(data["a"] > 0.5, "p", "q")))


def test_a_peak_on_a_plain_is_kept():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.uniform(size=(200, 4)), columns=list("abcd"))
    peak = 10 * np.exp(-12 * np.sum((rows.to_numpy() - 0.4) ** 2, axis=1))
    rows["y"] = peak + 0.1 * rng.standard_normal(200)
    fit = bn.Model("y ~ gp(a, b, c, d)").fit(rows, "type2")
    assert not fit.warnings
    assert np.std(fit.predict(rows).mean - peak) < 0.05


@pytest.mark.parametrize("together", [True, False])
def test_auto_keeps_a_process_only_where_the_inputs_act_together(together):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(size=(400, 3)), columns=list("abc"))
    truth = np.sin(3 * rows.sum(axis=1)) if together else np.sin(3 * rows).sum(axis=1)
    rows["y"] = truth + 0.1 * rng.standard_normal(400)
    model = bn.Model.auto(rows[:200], "y")
    assert ("gp(a, b, c)" in model.formula) == together
    assert rms(model.fit(rows[:200]).predict(rows[200:]).mean - truth[200:]) < 0.1


@pytest.mark.filterwarnings("ignore:.*are extrapolated")
def test_draws_hold_what_the_columns_leave_out(data):
    fit = bn.Model("y ~ gp(a, b, k=8)", noise="gp(a, b, k=4)").fit(data)
    a, b = (fit.summary().loc[f"mean.gp(a, b).length[{name}]", "mean"] for name in "ab")
    rows = pd.DataFrame({"a": [0.5, 50 * a, 51 * a, -50 * a], "b": [0.5, 50 * b, 50 * b, 50 * b]})
    found, sd = fit.predict(rows), fit.design.scale * fitted_of(fit).layout.mean.processes[0].process.sd
    curves = found.draws(8000)
    assert_allclose(found.sample(8000).var(axis=0), found.variance, rtol=0.15)
    assert_allclose(curves.mean.var(axis=0)[1:], found.model_variance[1:], rtol=0.07)
    assert_allclose(
        np.quantile(curves.mean, [0.05, 0.95], axis=0)[:, 0], np.array(found.mean_interval())[:, 0], 0.01
    )
    variances = found.draws(50_000).noise_variance  # their log has an sd of 3, so quantiles need more draws
    assert_allclose(np.quantile(variances, [0.05, 0.95], axis=0), found.noise_interval(), 0.15)
    assert_allclose(fit.predict(rows[2:]).draws(8000).mean, curves.mean[:, 2:], atol=1e-6)
    for other, correlation in ((2, Matern(nu=2.5)([[0.0]], [[1.0]]).item()), (3, 0)):
        upper = fit.contrast(rows.loc[[1]], rows.loc[[other]])["difference_upper"].item()
        assert_allclose(upper, stats.norm.ppf(0.95) * sd * np.sqrt(2 - 2 * correlation), rtol=0.1)


def rugged(rows, seed):
    """A surface that 40 points can't follow, on inputs with long tails."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.standard_t(4, (3, rows))
    truth = np.sin(2 * a + b) * np.cos(b * c) + np.tanh(a * c)
    return pd.DataFrame(
        {"a": a, "b": b, "c": c, "truth": truth, "y": truth + 0.05 * rng.standard_normal(rows)}
    )


@pytest.mark.filterwarnings("ignore:.*are extrapolated")
def test_too_few_points_go_where_they_serve_the_rows(monkeypatch):
    rows, new, model = rugged(1500, 0), rugged(3000, 1), bn.Model("y ~ gp(a, b, c, k=40)", noise="1")
    chosen = model.fit(rows).predict(new)
    monkeypatch.setattr(inducing_points, "_SITES_A_POINT", np.inf)
    covering = model.fit(rows).predict(new)
    assert chosen.log_density(new["y"]).mean() > covering.log_density(new["y"]).mean() + 0.03


@pytest.mark.filterwarnings("ignore:.*are extrapolated")
def test_what_too_few_points_miss_counts_once_for_a_new_target_and_in_full_for_the_mean():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 4500))
    truth = np.sin(a + b) * np.cos(c + a / 2) + np.sin(b * c / 2)
    rows = pd.DataFrame({"a": a, "b": b, "c": c, "y": truth + 0.05 * rng.normal(size=4500)})
    found = bn.Model("y ~ gp(a, b, c, k=40)", noise="1").fit(rows[:1500]).predict(rows[1500:])
    assert np.mean((rows["y"][1500:] - found.mean) ** 2 / found.variance) == pytest.approx(1, abs=0.25)
    lower, upper = found.mean_interval()
    assert np.mean((lower < truth[1500:]) & (truth[1500:] < upper)) > 0.87


def test_each_point_is_the_one_that_raises_the_dense_bound_most():
    rng = np.random.default_rng(0)
    sites, weight, target = rng.normal(size=(40, 2)), rng.uniform(1, 9, 40), rng.normal(size=40)
    kernel, sums = Matern(nu=2.5), SiteSums(sites, weight, weight * target)

    def dense(points):
        held = kernel(sites, points) @ np.linalg.solve(kernel(points), kernel(points, sites))
        evidence = stats.multivariate_normal(cov=held + np.diag(1 / weight)).logpdf(target)
        return evidence - weight @ (1 - held.diagonal()) / 2

    chosen = []
    for _ in range(8):
        chosen.append(max(set(range(25)) - set(chosen), key=lambda j: dense(sites[[*chosen, j]])))
    assert best_points(sums, sites[:25], 8).tolist() == chosen
    gain = sums.bound(sites[chosen]) - sums.bound(sites[:3])
    assert gain == pytest.approx(dense(sites[chosen]) - dense(sites[:3]))


def test_the_fits_of_a_comparison_have_learnt_their_lengths(data):
    model = bn.Model("y ~ gp(a, b, k=20)", noise="1")
    found = bn.compare(model, data, methods="laplace", folds=2).fits["laplace"]
    pd.testing.assert_frame_equal(found.summary(), model.fit(data).summary())


def test_the_estimator_chooses_a_mean_under_a_process_in_the_noise(data):
    estimator = bn.NoiseRegressor(noise="gp(a, b, k=6)", family="normal").fit(data[["a", "b"]], data["y"])
    assert rms(estimator.predict(data[["a", "b"]]) - data["truth"]) < 0.07


def test_the_prior_is_as_wide_far_from_the_rows_as_among_them(data):
    model = bn.Model("y ~ gp(a, b)", noise="1", priors={"mean.gp(a, b).sd": bn.Normal(10, sd=1)})
    near, far = model.prior_predictive(data, {"a": [0.5, 99], "b": [0.5, 99]}, draws=4000).model_variance
    assert far == pytest.approx(near, rel=0.1)
