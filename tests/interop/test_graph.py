"""The one PyMC graph against a dense computation that shares no code with it. Nothing is compiled."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose
from pymc_models import NO_POTENTIALS, evaluator, interpreted, near_the_start, sampled
from scipy import linalg, special, stats

import bayesnoise as bn
from bayesnoise.fitting.assembly import problem_of
from bayesnoise.interop.graph.oracle import Coordinates, LogDensity
from models import hierarchical, shaped

pytestmark = [NO_POTENTIALS, pytest.mark.filterwarnings("ignore:The weights are not whole")]

AR1 = bn.AR1("time", by="g")
ROWS = {
    "plain": {},
    "weights": {},
    "censored": {"censored": "flag"},
    "censored weights": {"censored": "flag"},
    "series": {"correlation": AR1},
}
GROUPS = ("", " + (1 + x | g) + (1 | h)")
# A gp() only adds columns, so it takes turns with a line. Each other feature meets both.
COMBINATIONS = [
    (*features, term)
    for features, term in zip(
        itertools.product(("normal", "student_t", "skew_t"), (None, "log", "power"), ROWS, GROUPS),
        itertools.cycle(("x", "gp(x)", "x")),
    )
]
# Between them these have each feature, and each kind of row with and without groups.
QUICK = [
    ("normal", None, "series", GROUPS[1], "x"),
    ("student_t", None, "censored weights", GROUPS[1], "x"),
    ("skew_t", "power", "series", "", "gp(x)"),
    ("normal", "log", "censored", "", "x"),
    ("normal", "power", "weights", GROUPS[1], "gp(x)"),
]


@pytest.fixture(autouse=True)
def _interpreted():
    with interpreted():
        yield


def simulate(n=40):
    """The target is rounded so coarsely that the floor counts, and it has an outlier."""
    rng = np.random.default_rng(0)
    x, g, h = rng.uniform(1, 3, n), np.arange(n) % 5, rng.integers(4, size=n)
    y = 10 + 2 * x + rng.normal(size=5)[g] + rng.normal(size=n) + 60 * (np.arange(n) == 3)
    columns = {"x": x, "g": g, "h": h, "y": y.round(), "time": rng.uniform(0, 9, n)}
    return pd.DataFrame(columns | {"flag": np.resize([0, 0, 0, -1, 0, 0, 1], n), "z": rng.normal(size=n)})


DATA = simulate()


def a_point(design):
    problem, rng = problem_of(design._layout), np.random.default_rng(1)
    sizes = (
        len(problem.w_prior.mean),
        len(problem.u_prior.mean),
        problem.w_prior.scale_count,
        problem.u_prior.scale_count,
    )
    point = Coordinates(*(0.4 * rng.normal(size=size) for size in sizes))
    point.u[0] += 2
    return point


def dense_prior(side, coefficients, log_scales, skipped=()):
    """With each grouping's effects as one Gaussian vector. Scales and coefficients in `skipped` are flat."""
    scales, total = iter(log_scales), 0.0
    sds = {each.name: each.sd or np.exp(next(scales)) for each in side.all_blocks}
    for block in side.all_blocks:
        if block.sd is None and f"{block.name}.sd" not in skipped:
            total += block.sd_prior.distribution.logpdf(sds[block.name]) + np.log(sds[block.name])
    for block in (each for each in side.blocks if each.name not in skipped):
        total += stats.norm(block.mean, sds[block.name]).logpdf(coefficients[block.columns]).sum()
    start, of_groups = side.terms_width, iter(list(sds.values())[len(side.blocks) :])
    for group in (each for each in side.groups if each.effects):
        sd, correlation = [next(of_groups) for _ in group.effects], np.eye(len(group.effects))
        if group.pairs:  # one, which is uniform
            correlation[0, 1] = correlation[1, 0] = rho = np.tanh(next(scales))
            total += np.log((1 - rho**2) / 2)
        covariance = np.kron(correlation * np.outer(sd, sd), np.eye(len(group.keys)))
        total += stats.multivariate_normal(cov=covariance).logpdf(coefficients[start : start + group.width])
        start += group.width
    return total


def dense_likelihood(design, w, u, values):
    layout, t = design._layout, DATA["y"].to_numpy()
    z, log_slope = layout.law.with_values(values).target_map.forward(t)
    sd, root = np.exp(-design.psi @ u / 2), np.eye(len(t))
    order = np.argsort(DATA["time"].to_numpy()) if "rho" in values else np.arange(len(t))
    if "rho" in values:
        time, series = DATA["time"].to_numpy()[order], DATA["g"].to_numpy()[order]
        step = DATA.sort_values("time").groupby("g")["time"].diff().median()
        root = np.linalg.cholesky(
            values["rho"] ** (abs(time - time[:, None]) / step) * (series == series[:, None])
        )
    piece, upper = stats.t(values["nu"]) if "nu" in values else stats.norm(), np.exp(values.get("skew", 0))
    mean = (upper - 1 / upper) * 2 * piece.expect(lb=0, epsabs=1e-13) if "skew" in values else 0.0
    e = mean + linalg.solve_triangular(root, ((z - design.phi @ w) / sd - mean)[order], lower=True)
    stretch, mass = np.where(e < 0, 1 / upper, upper), upper + 1 / upper
    logs = piece.logpdf(e / stretch) + np.log(2 / mass) - np.log(root.diagonal() * sd[order])
    floor = np.maximum(layout.floor.least, layout.floor.rounding * np.exp(2 * log_slope))
    logs += (log_slope - (floor / sd**2) ** 4 / 8)[order]
    if layout.spec.censored:
        outward = 2 * stretch / mass * piece.sf(abs(e) / stretch)
        tail = np.where(np.sign(e) == DATA["flag"], outward, 1 - outward)
        logs = np.where(DATA["flag"], np.log(tail), logs)
    return design.weights @ logs


def dense_density(design, point, skipped=()):
    layout, width = design._layout, design.psi.shape[1]
    learnt = list(zip(layout.law.learnt, point.u[width:], strict=True))
    total = sum(stats.norm(*each.prior).logpdf(theta) for each, theta in learnt if each.name not in skipped)
    total += dense_prior(layout.mean, point.w, point.w_log_sd, skipped)
    total += dense_prior(layout.noise, point.u, point.u_log_sd, skipped)
    values = {each.name: each.value(theta) for each, theta in learnt}
    return total + dense_likelihood(design, point.w, point.u[:width], values)


def assert_same_density(design, dense, gradient=True):
    point, graph = a_point(design), LogDensity(shaped.build(design), design)
    assert graph.value(point) == pytest.approx(dense(point), abs=1e-8, rel=0)
    if gradient:
        rng = np.random.default_rng(2)
        step = [1e-6 * rng.normal(size=len(each)) for each in point]
        up, down = (
            Coordinates(*(a + sign * b for a, b in zip(point, step, strict=True))) for sign in (1, -1)
        )
        change = np.concatenate(graph.gradient(point)) @ np.concatenate(step)
        assert change == pytest.approx((dense(up) - dense(down)) / 2, rel=1e-4)


def check_combination(family, transform, rows, groups, term, gradient=True):
    options = {"family": family, "transform": transform} | ROWS[rows]
    model = bn.Model(f"y ~ {term}{groups}", noise="x + (1 | g)" if groups else term, **options)
    design = model.design(DATA, weights=1 + np.arange(40) % 3 / 2 if "weights" in rows else None)
    assert_same_density(design, lambda point: dense_density(design, point), gradient)


@pytest.mark.parametrize("features", QUICK, ids=str)
def test_the_log_density_is_the_dense_one(features):
    check_combination(*features)


@pytest.mark.parametrize(
    "features", sampled([[each] for each in COMBINATIONS if each not in QUICK], 7), ids=str
)
def test_the_log_density_is_the_dense_one_in_every_combination(features):
    check_combination(*features, gradient=False)


def test_every_kind_of_prior_is_honoured_in_its_own_units():
    """PyMC works out a distribution's constants in the precision of its arguments."""
    two = np.float64(2)
    priors = {
        "mean.x": pm.Laplace.dist(two, two),
        "mean.intercept": bn.Normal(9, sd=3),
        "mean.z.sd": pm.HalfNormal.dist(two),
        "mean.(1 | g).sd": pm.HalfCauchy.dist(two),
        "mean.(x | g).sd": bn.Normal(1, sd=2),
        "sigma": bn.Normal(2, sd=1),
        "nu": pm.Gamma.dist(two, two / 20),
        "rho": bn.Normal(0.5, sd=0.4),
    }
    model = bn.Model("y ~ x + z + (1 + x | g)", noise="1", family="student_t", correlation=AR1, priors=priors)
    design = model.design(DATA)
    unit, x = design._layout.scale, DATA["x"]

    def dense(point):
        per_x = unit * (design.phi[1, 1] - design.phi[0, 1]) / (x[1] - x[0])
        sds = np.exp(point.w_log_sd[:3]) * [1, unit, unit / np.sqrt(np.mean(x**2))]
        sigma, excess, rho = unit * np.exp(-point.u[0] / 2), np.exp(point.u[1]), special.expit(point.u[2])
        own = [
            stats.laplace(2, 2).pdf(per_x * point.w[1]) * per_x,
            stats.halfnorm(0, 2).pdf(sds[0]) * sds[0],
            stats.halfcauchy(0, 2).pdf(sds[1]) * sds[1],
            stats.truncnorm(-0.5, np.inf, 1, 2).pdf(sds[2]) * sds[2],
            stats.truncnorm(-2, np.inf, 2, 1).pdf(sigma) * sigma / 2,
            stats.gamma(2, scale=10).pdf(2 + excess) * excess,
            stats.truncnorm(-1.25, 1.25, 0.5, 0.4).pdf(rho) * rho * (1 - rho),
        ]
        skipped = {*priors, "noise.intercept"} - {"mean.intercept"}
        return dense_density(design, point, skipped) + np.log(own).sum()

    assert_same_density(design, dense)


@pytest.mark.parametrize(
    ("formula", "priors", "options"),
    [
        ("y ~ x + (1 + x + z | g) + (1 + x | h)", {"mean.x": pm.Laplace.dist(0, 3)}, {"lkj": 2}),
        ("y ~ x + (1 | g) + (1 | h)", {}, {"w_prior": pm.Laplace.dist(0, 1)}),
    ],
)
def test_the_whitening_has_its_inverse_and_its_jacobian(formula, priors, options):
    model = hierarchical.build(bn.Model(formula, noise="1", priors=priors).design(DATA), **options)
    variable, (point,) = model["w_rest"], near_the_start(model, 1)
    assert_allclose(model.initial_point()["w_rest_whitened__"], 0, atol=1e-8)
    (z, x), whitening = (
        (model.rvs_to_values[variable], model.replace_rvs_by_values([variable])[0]),
        model.rvs_to_transforms[variable],
    )
    inputs = model.replace_rvs_by_values(variable.owner.inputs)
    graphs = [whitening.forward(x, *inputs), whitening.log_jac_det(z, *inputs), x]
    function = model.compile_fn(graphs, inputs=model.value_vars, on_unused_input="ignore")
    back, log_det, at = function(point)
    assert_allclose(back, point[z.name], atol=1e-8)
    slopes = [function(point | {z.name: point[z.name] + step})[2] - at for step in np.eye(len(at))]
    assert log_det == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-7)


def test_for_gaussian_noise_the_whitened_mean_is_standard_normal_at_any_scales():
    """The noise is held at its true level, so that the rough likelihood is exact."""
    priors = {"noise.intercept": bn.Normal(0, sd=1e-7), "rho": bn.Normal(0.6, sd=1e-7)}
    for formula, correlation in ("y ~ x + (1 + x | g)", None), ("y ~ x", AR1):
        given = priors if correlation else {"noise.intercept": priors["noise.intercept"]}
        model = shaped.build(bn.Model(formula, "1", priors=given, correlation=correlation).design(DATA))
        start, (point,) = model.initial_point(), near_the_start(model, 1)
        point |= {name: each for name, each in start.items() if not name.startswith("w")}
        point |= {"rho_interval__": special.logit(0.6)} if correlation else {}
        density, z = evaluator(model, []), point["w_whitened__"]
        drop = density(point | {"w_whitened__": 0 * z})[0] - density(point)[0]
        assert drop == pytest.approx(z @ z / 2, rel=1e-3)


@pytest.mark.release
def test_the_graph_grows_in_step_with_the_rows_and_the_levels():
    def numbers(levels):
        rng, n = np.random.default_rng(0), 6 * levels
        data = {"a": np.arange(n) % levels, "b": rng.integers(levels // 2, size=n), "x": rng.normal(size=n)}
        data["y"] = rng.normal(size=n) + rng.normal(size=levels)[data["a"]]
        model = shaped.build(bn.Model("y ~ x + (1 + x | a) + (1 | b)", noise="1").design(data))
        nodes = [each for each in pytensor.graph.ancestors([model.logp()]) if getattr(each, "ndim", 0)]
        sizes = model.compile_fn(
            [each.size for each in nodes], inputs=model.value_vars, on_unused_input="ignore"
        )
        return max(sizes(model.initial_point()))

    assert numbers(160) < 4.5 * numbers(40)
