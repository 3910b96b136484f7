"""The PyMC models of `models/`: their densities and priors, and in the release run their samples."""

import functools

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from pymc_models import (
    IDLE,
    LINE,
    NEW,
    NO_POTENTIALS,
    ON_A_DESIGN,
    WIDE,
    build,
    compiled_only_to_sample,  # noqa: F401
    evaluator,
    near_the_start,
    predict,
    simulate,
)
from scipy import optimize, special, stats

import bayesnoise as bn
from bayesnoise.fitting.assembly import problem_of
from bayesnoise.inference.mode.optimise import maximum_likelihood
from bayesnoise.inference.rows.shapes.student_t import NU
from models import collapsed, heteroscedastic, known_errors, linear, logistic, sparse, student_t

pytestmark = NO_POTENTIALS

SLOPE = {"mean.s(x).line": bn.Normal(2, sd=0.5)}
TRUTH = {"mean.intercept": 30, "mean.x": 20, "noise.intercept": -2 * np.log(2), "noise.x": -1.0}


def points(model, names):
    """The log density without Jacobians, and the named variables, at random points."""
    return map(evaluator(model, names), near_the_start(model, 4))


def block_prior(design, side, scales):
    """Each coefficient's mean and sd, and the log density of the learnt scales."""
    scales, mean, sd, hyperprior = iter(scales), [], [], 0.0
    for block in (block for block in design.blocks if block.side == side):
        scale = block.sd or next(scales)
        hyperprior += 0 if block.sd else block.sd_prior.distribution.logpdf(scale)
        mean, sd = mean + [block.mean] * len(block.labels), sd + [scale] * len(block.labels)
    return np.array(mean), np.array(sd), hyperprior


@pytest.fixture
def awkward(wavy):
    """Weights, a floor from a rounded target, a prior mean and learnt scales."""
    model = bn.Model("y ~ s(x, k=6)", noise="s(x, k=5)", priors=SLOPE)
    design = model.design(wavy[:40].round({"y": 1}), weights=np.arange(40) % 3 + 1)
    assert design.floor > 1e-4
    return design


# Densities


def test_heteroscedastic_has_the_engines_posterior_mode(wavy):
    model = bn.Model("y ~ s(x, k=6)", noise="x", precision=(0.1, 2), priors=SLOPE)
    design = model.design(wavy.round({"y": 1}), weights=np.arange(200) % 3)
    point = maximum_likelihood(problem_of(design._layout)).point
    plain = pm.model.transform.conditioning.remove_value_transforms(heteroscedastic.build(design))
    gradient = plain.compile_dlogp()
    at_mode, beside = (gradient({"w": point.w.mean, "u": point.u + step}) for step in (0, 0.01))
    assert np.abs(at_mode).max() < 0.01 * np.abs(beside).max()


@pytest.mark.parametrize("name", ["heteroscedastic", "student_t", "known_errors"])
def test_the_joint_density_is_the_plain_one(awkward, name):
    d, errors = awkward, np.linspace(0, 1, 40) * (name == "known_errors")
    extra = ["nu"] if name == "student_t" else []
    model = build(name, d, {"se": errors})
    for logp, w, u, w_sd, u_sd, *nu in points(model, ["w", "u", "w_sd", "u_sd", *extra]):
        variance = np.exp(-d.psi @ u) + (errors / d.scale) ** 2
        noise = stats.t(*nu, scale=variance**0.5) if nu else stats.norm(scale=variance**0.5)
        expected = d.weights @ (
            noise.logpdf(d.t - d.phi @ w) - (d.floor / variance) ** 4 / 8 - np.log(d.scale)
        )
        expected += stats.lognorm(NU.prior[1], loc=2, scale=np.exp(NU.prior[0])).logpdf(nu).sum()
        for side, values, scales in ("mean", w, w_sd), ("noise", u, u_sd):
            mean, sd, hyperprior = block_prior(d, side, scales)
            expected += stats.norm(mean, sd).logpdf(values).sum() + hyperprior
        assert logp == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("name", ["heteroscedastic", "sparse"])
def test_the_samplers_coordinates_carry_their_jacobian(awkward, name):
    model = build(name, awkward, None)
    names = [each.name for each in model.free_RVs]
    plain, whole = evaluator(model, names), evaluator(model, [], jacobian=True)
    (point,) = near_the_start(model, 1)
    ends = np.cumsum([np.size(each) for each in point.values()])[:-1]

    def variables(flat):
        parts = zip(point.items(), np.split(flat, ends), strict=True)
        return np.hstack(plain({key: part.reshape(np.shape(like)) for (key, like), part in parts})[1:])

    slopes = optimize.approx_fprime(np.hstack(list(point.values())), variables, 1e-6)
    assert whole(point)[0] - plain(point)[0] == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-3)


def test_the_horseshoe_has_its_density():
    d = WIDE.design(simulate(n=30))
    model = sparse.build(d, w_prior=bn.Normal(0, sd=2), u_prior=bn.Normal(0, sd=3), nonzero=1)
    for logp, w, u, tau, local in points(model, ["w", "u", "tau", "local"]):
        noise, guess = np.exp(-d.psi @ u / 2), np.exp(-np.mean(d.psi @ u) / 2) / 8 / np.sqrt(30)
        sd = np.r_[d.blocks[0].sd, 2 * tau * local / np.sqrt(4 + (tau * local) ** 2)]
        expected = np.sum(
            stats.norm(d.phi @ w, noise).logpdf(d.t) - np.log(d.scale) - (d.floor / noise**2) ** 4 / 8
        )
        expected += stats.norm(0, sd).logpdf(w).sum() + stats.norm(0, 3).logpdf(u).sum()
        expected += stats.halfcauchy(scale=guess).logpdf(tau) + stats.halfcauchy.logpdf(local).sum()
        assert logp == pytest.approx(expected, rel=1e-7)


def test_collapsed_has_the_dense_marginal_density(awkward):
    d, rows = awkward, np.repeat(np.arange(40), awkward.weights.astype(int))
    model = collapsed.build(d, u_prior=pm.Normal.dist(0, 2))
    assert {each.name for each in model.free_RVs} == {"u", "w_sd"}
    for logp, u, w_sd in points(model, ["u", "w_sd"]):
        mean, sd, hyperprior = block_prior(d, "mean", w_sd)
        phi, beta = d.phi[rows], np.exp(d.psi[rows] @ u)
        dense = stats.multivariate_normal(phi @ mean, np.diag(1 / beta) + phi * sd**2 @ phi.T)
        expected = dense.logpdf(d.t[rows]) - np.sum((d.floor * beta) ** 4) / 8 - len(rows) * np.log(d.scale)
        assert logp == pytest.approx(expected + hyperprior + stats.norm(0, 2).logpdf(u).sum(), rel=1e-7)


def test_the_tutorials_priors_are_the_defaults():
    x, y = np.array([-1.0, 0.5, 2.0]), np.array([0, 1, 1])
    for logp, a, b, sigma in points(linear.build(x, y), ["intercept", "slope", "sigma"]):
        prior = stats.norm(0, 20).logpdf([a, b]).sum() + stats.halfcauchy(scale=10).logpdf(sigma)
        assert logp == pytest.approx(prior + stats.norm(a + b * x, sigma).logpdf(y).sum())
    for logp, a, b in points(logistic.build(x, y), ["intercept", "slope"]):
        likelihood = stats.bernoulli(special.expit(a + b * x)).logpmf(y).sum()
        assert logp == pytest.approx(stats.norm(0, 20).logpdf([a, b]).sum() + likelihood)


# Priors


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (bn.Normal(1, sd=2), stats.norm(1, 2)),
        (pm.Laplace.dist(0, 3), stats.laplace(0, 3)),
        (pm.Normal.dist([0, 1], [2, 3]), stats.norm([0, 1], [2, 3])),
        (lambda name, dims: pm.Cauchy(name, 0, 2, dims=dims), stats.cauchy(0, 2)),
    ],
)
def test_each_form_of_prior_is_honoured(prior, expected):
    data, at = simulate(n=20), np.array([0.3, -0.4])
    own = heteroscedastic.build(LINE.design(data), w_prior=prior, u_prior=prior)
    slopes = (
        module.build(data[["x", "se"]], data.y > 30, slope_prior=prior) for module in (linear, logistic)
    )
    for variable in own["w"], own["u"], *(model["slope"] for model in slopes):
        assert_allclose(pm.logp(variable, at).eval(), expected.logpdf(at), rtol=1e-6)


@pytest.mark.parametrize("name", ON_A_DESIGN)
def test_a_prior_that_would_be_lost_is_refused(name):
    data, normal = simulate(name, 20), bn.Normal(1, sd=1)
    for key, prior, options in [
        ("mean.x.sd", normal, {"w_prior": bn.Normal(0, sd=1)}),
        ("sigma", normal, {"u_prior": pm.Laplace.dist(0, 1)}),
        ("noise.intercept", normal, {"u_prior": pm.Laplace.dist(0, 1)}),
    ]:
        design = bn.Model("y ~ x + z0", noise="1", priors={key: prior}).design(data)
        with pytest.raises(ValueError, match=f"would ignore the prior for '{key}'"):
            build(name, design, data, **options)
    for bad in 3.0, pm.Normal.dist(np.zeros(7)):
        with pytest.raises(ValueError, match="u_prior must be"):
            build(name, LINE.design(data), data, u_prior=bad)


def test_the_horseshoe_spares_a_weight_that_has_its_own_prior():
    design = bn.Model("y ~ x + z0", noise="1", priors={"mean.x": bn.Normal(5, sd=0.1)}).design(simulate(n=30))
    model = sparse.build(design, w_prior=bn.Normal(0, sd=0.01))
    w = pm.draw(model["w"], 400, random_seed=0)
    slope = w[:, 1] * design.blocks[1].unit
    assert model.coords["shrunk"] == ("mean.z0",)
    assert (slope.mean(), slope.std()) == pytest.approx((5, 0.1), abs=0.02)
    assert 0 < w[:, 2].std() < 0.011


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda design, d: linear.build(d.x, d.y[1:]), "one y for each row"),
        (lambda design, d: linear.build(d.x.shift(), d.y), "missing or infinite"),
        (lambda design, d: logistic.build(d.x, d.y), "only 0 and 1"),
        (lambda design, d: known_errors.build(design, errors=-d.se), "missing or negative"),
        (lambda design, d: known_errors.build(design, errors="se"), "a number for each"),
        (lambda design, d: collapsed.build(design, w_prior=pm.Laplace.dist(0, 1)), "Only a Normal"),
        (lambda design, d: sparse.build(design, nonzero=3), "nonzero must lie"),
        (lambda design, d: sparse.build(design, w_prior=pm.Laplace.dist(0, 1)), "slab"),
        (lambda design, d: student_t.build(design, nu_prior=4), "nu_prior must be"),
    ],
)
def test_bad_input_says_what_to_do(call, message):
    data = simulate(n=20)
    with pytest.raises(ValueError, match=message):
        call(LINE.design(data), data)


@pytest.mark.filterwarnings("ignore:Dropped 1 of 20")
def test_stated_errors_follow_their_rows():
    data = simulate(n=20)
    data.loc[3, "y"] = np.nan
    model = known_errors.build(LINE.design(data), errors=data["se"][::-1])
    assert_allclose(model["errors"].get_value()[:, 0], data["se"].drop(3))


# Runs

ONE_PROCESS = pytest.mark.xdist_group("runs")  # or each process would sample every model again


def sample(model, **options):
    settings = {"tune": 500, "chains": 2, "cores": 1, "nuts_sampler": "pymc", "random_seed": 0}
    return pm.sample(500, model=model, progressbar=False, quiet=True, **settings, **options)


def advi(model):
    optimiser = pm.adam(learning_rate=0.01)
    found = pm.fit(5000, model=model, obj_optimizer=optimiser, progressbar=False, random_seed=0)
    return found.sample(1000, random_seed=0)


@functools.cache
def run(name):
    """The data, and the fit of the one run of this model."""
    data = simulate(name)
    design = (WIDE if name == "sparse" else LINE).design(data)
    return data, bn.from_draws(design, sample(build(name, design, data), target_accept=0.9))


@pytest.mark.release
@ONE_PROCESS
@pytest.mark.parametrize("name", ON_A_DESIGN)
def test_recovers_known_parameters(name):
    summary = run(name)[1].summary()
    for key, value in (TRUTH | ({"nu": 4} if name == "student_t" else {})).items():
        assert abs(summary.loc[key, "mean"] - value) < 4 * summary.loc[key, "sd"], key
    assert (summary.loc[list(TRUTH), "sd"] < 0.5).all()
    assert ("nu" in summary.index) == (name == "student_t")


@pytest.mark.release
@ONE_PROCESS
@pytest.mark.parametrize("name", ["heteroscedastic", "collapsed"])
def test_the_run_agrees_with_gibbs(name):
    data, fit = run(name)
    ours, gibbs = fit.summary(), LINE.fit(data, "gibbs", draws=5000).summary()
    error = np.sqrt(1 / ours["ess_bulk"] + 1 / gibbs["ess_bulk"])
    assert (abs(ours["mean"] - gibbs["mean"]) < 4 * error * gibbs["sd"]).all()
    assert (abs(np.log(ours["sd"] / gibbs["sd"])) < 4 * error)[list(TRUTH)].all()


@pytest.mark.release
@ONE_PROCESS
def test_the_horseshoe_shrinks_the_inputs_that_do_not_matter():
    (data, fit), idle = run("sparse"), [f"mean.{name}" for name in IDLE]
    plain = bn.Model(fit.formula, noise="x", precision=1e-6).fit(data)
    shrunk, unshrunk = (np.linalg.norm(each.summary().loc[idle, "mean"]) for each in (fit, plain))
    assert shrunk < 0.7 * unshrunk


@pytest.mark.release
@ONE_PROCESS
@pytest.mark.parametrize("name", ON_A_DESIGN)
def test_each_run_is_compared_beside_our_own_fits(name):
    data, fit = run(name)
    scores = bn.compare_fits({name: fit, "flat": bn.Model("y ~ x", noise="1").fit(data)}).table["log_density"]
    assert scores[name] > scores["flat"]


@pytest.mark.release
@ONE_PROCESS
@pytest.mark.parametrize("name", ON_A_DESIGN)
def test_advi_is_compared_as_an_unchecked_approximation(name):
    data, exact = run(name)
    trace = advi(build(name, exact.design, data))
    with pytest.warns(bn.FitWarning, match="unchecked approximation"):
        rough = bn.from_draws(exact.design, trace)
    assert_allclose(rough.predict(NEW).mean, 30 + 20 * NEW["x"], atol=1.5)
    table = bn.compare_fits({"advi": rough, "nuts": exact, "type2": LINE.fit(data, "type2")}).table
    assert abs(table.loc["advi", "log_density"] - table.loc["nuts", "log_density"]) < 0.05
    assert not table.loc["advi", "reliable"]


def assert_recovers(draws, truth, widest):
    assert abs(float(draws.mean()) - truth) < 4 * float(draws.std()) < 4 * widest


def assert_compared(model, trace, others):
    """With 300 rows and three parameters, leaving one out costs about 0.01 nats a row."""
    runs = {"nuts": trace, "advi": advi(model)}
    for each in runs.values():
        pm.compute_log_likelihood(each, model=model, progressbar=False)
    scores = bn.compare_fits(runs | others).table["log_density"]
    assert_allclose(scores, float(trace.log_likelihood["y"].mean()), atol=0.03)


@pytest.mark.release
@ONE_PROCESS
def test_linear_recovers_its_line_and_is_compared_and_predicts():
    data = simulate()
    data["y"] = 0.5 + 2 * data["x"] + 0.7 * data["z1"]
    trace = sample(model := linear.build(data["x"], data["y"]))
    for name, truth in {"intercept": 0.5, "slope": 2, "sigma": 0.7}.items():
        assert_recovers(trace.posterior[name], truth, 0.1)
    assert_compared(model, trace, {"laplace": bn.Model("y ~ x", noise="1").fit(data)})
    assert_allclose(predict(model, trace, {"x": [-3.0, 3.0]}, "y").mean(axis=0), [-5.5, 6.5], atol=0.9)


@pytest.mark.release
@ONE_PROCESS
def test_logistic_recovers_its_line_and_is_compared_and_predicts():
    data = simulate()
    outcome = special.ndtr(data["z1"]) < special.expit(0.5 + 2 * data["x"])
    trace = sample(model := logistic.build(data[["x", "z0"]], outcome))
    assert_recovers(trace.posterior["intercept"], 0.5, 0.2)
    for name, truth in {"x": 2, "z0": 0}.items():
        assert_recovers(trace.posterior["slope"].sel(input=name), truth, 0.4)
    assert_compared(model, trace, {})
    assert_allclose(predict(model, trace, {"x": [[-3.0, 0], [3.0, 0]]}, "y").mean(axis=0), [0, 1], atol=0.05)


@pytest.mark.release
@ONE_PROCESS
def test_student_t_wins_with_gross_outliers(wavy):
    wavy.loc[::20, "y"] += 6 * np.random.default_rng(0).choice([-1, 1], 10)
    model = bn.Model("y ~ s(x, k=10)", noise="s(x, k=5)")
    design = model.design(wavy)
    robust = bn.from_draws(design, sample(student_t.build(design)))
    scores = bn.compare_fits({"student_t": robust, "gaussian": model.fit(wavy, method="gibbs")}).scores
    # One outlier can cost the Gaussian a thousand nats, and swamp the error. The win must not rest on it.
    lead = (scores["student_t"] - scores["gaussian"]).clip(upper=2)
    assert lead.mean() > 3 * lead.sem() > 0
