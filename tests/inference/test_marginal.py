"""M(u), its derivatives, the scales and the evidence, each against an independent route."""

from dataclasses import replace

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import bayesnoise as bn
from bayesnoise.fitting.assembly import problem_of
from bayesnoise.inference.mode import descent, optimise
from bayesnoise.inference.mode.columns.cells import CellColumns
from bayesnoise.inference.mode.columns.views import SparseColumns
from bayesnoise.inference.mode.evidence import log_evidence
from bayesnoise.inference.mode.marginal import Marginal
from bayesnoise.inference.mode.passes import Passes
from bayesnoise.inference.mode.quadratic import scale_derivatives
from bayesnoise.inference.mode.screening import Screen
from bayesnoise.inference.priors.scale_prior import ScalePrior

MODELS = {
    "paper": bn.Model("y ~ rbf(x, k=4)", precision=0.1, standardize=False),
    "splines": bn.Model("y ~ s(x, k=7)", noise="s(x, k=5)"),
    "priors": bn.Model("y ~ x", priors={"mean.x": bn.Normal(2, 0.5), "noise.x": bn.Normal(-1, 2)}),
}


def setting(name, wavy, rows=30):
    """A design with weights and a rounded target, and a point away from its mode."""
    rng = np.random.default_rng(1)
    design = MODELS[name].design(wavy[:rows].round({"y": 1}), weights=rng.integers(1, 4, rows))
    problem = problem_of(design._layout)
    log_sds = [rng.normal(0, 0.4, prior.scale_count) for prior in (problem.w_prior, problem.u_prior)]
    return design, problem, rng.normal(0, 0.5, problem.psi.width), *log_sds


@pytest.mark.parametrize("name", MODELS)
def test_m_is_the_dense_gaussian_density_up_to_a_constant(name, wavy):
    design, problem, u, w_log_sd, u_log_sd = setting(name, wavy)
    gaps = []
    for shift in (0.0, 0.3, -0.7):
        here, w_scales, u_scales = u * (1 + shift), np.exp(w_log_sd + shift), np.exp(u_log_sd - shift)
        point = Marginal(problem).at(here, np.zeros(problem.phi.width), np.log(w_scales))
        ours = point.value + problem.u_prior.penalty(here, np.log(u_scales))[0]
        ours += problem.u_prior.scale_penalty(np.log(u_scales))
        sds = oracles.prior_sds(design, "mean", w_scales), oracles.prior_sds(design, "noise", u_scales)
        hyper = oracles.log_hyperprior(design, "mean", w_scales) + oracles.log_hyperprior(
            design, "noise", u_scales
        )
        gaps.append(ours + oracles.log_marginal(design, here, *sds) + hyper)
    assert np.ptp(gaps) < 1e-9


@pytest.mark.parametrize("integrate", [True, False])
@pytest.mark.parametrize("rows", [12, 200])  # the trace is summed by rows, and by columns
@pytest.mark.parametrize("name", MODELS)
def test_gradient_and_hessian_match_finite_differences(name, rows, integrate, wavy):
    _, problem, u, w_log_sd, _ = setting(name, wavy, rows)
    marginal = Marginal(problem, integrate=integrate)

    def at(u):
        return marginal.at(u, np.zeros(problem.phi.width), w_log_sd)

    assert_allclose(at(u).sums.gradient, oracles.jacobian(lambda u: at(u).value, u), atol=1e-6)
    hessian = oracles.jacobian(lambda u: at(u).sums.gradient, u)
    assert_allclose(marginal.curvature(at(u), np.inf), hessian, atol=1e-6)


@pytest.mark.parametrize("priors", [{}, {"mean.s(x).sd": bn.Normal(0.5, 0.2)}])
def test_derivatives_in_the_scales_match_finite_differences(priors, wavy):
    problem = problem_of(bn.Model("y ~ s(x, k=7)", noise="x", priors=priors).design(wavy)._layout)
    quadratic, prior = (
        Passes(problem, sparse=False).quadratic(np.array([1.0, -0.4]), np.zeros(7)),
        problem.w_prior,
    )
    log_sd = np.array([-0.3, 0.2])
    gradient, hessian = scale_derivatives(prior, quadratic.solve(prior, log_sd))
    assert_allclose(gradient, oracles.jacobian(lambda x: quadratic.solve(prior, x).cost, log_sd), atol=1e-6)
    slopes = oracles.jacobian(lambda x: scale_derivatives(prior, quadratic.solve(prior, x))[0], log_sd)
    assert_allclose(hessian, slopes, atol=1e-6)


@pytest.mark.parametrize(
    ("mean", "noise", "kind"),
    [
        ("s(x, by=g) + s(x, z) + s(z, period=0.5) + poly(z, 2)", "s(x) + g:z", SparseColumns),
        ("s(x, k=30) + s(z, k=30) + g", "poly(x, 3) + s(z, k=9) + s(x)", SparseColumns),
        ("s(x, k=12) + g + z", "s(x, k=6)", CellColumns),
    ],
)
@pytest.mark.filterwarnings("ignore:The weights are not whole")
def test_the_sparse_and_qr_paths_give_the_plain_paths_sums(mean, noise, kind):
    rng = np.random.default_rng(0)
    n = 6_000  # enough for the compiled B-splines
    data = pd.DataFrame(
        {"x": rng.lognormal(size=n), "z": rng.uniform(size=n), "g": rng.choice(list("abc"), n)}
    )
    data["y"] = np.sin(data.x) + rng.normal(size=n)
    model = bn.Model(f"y ~ {mean}", noise=noise)
    problem = problem_of(model.design(data, weights=rng.uniform(0.5, 2, n))._layout)
    u, w = rng.normal(0, 0.2, problem.psi.width), rng.normal(0, 0.2, problem.phi.width)
    log_sd = np.zeros(problem.w_prior.scale_count)
    plain = Passes(problem, sparse=False)
    expected = plain.quadratic(u, w).solve(problem.w_prior, log_sd)
    sparse = Passes(problem, sparse=True)
    assert isinstance(sparse._kept[0].phi, kind)
    for passes in (sparse, Passes(problem, sparse=False, by_qr=True)):
        found = passes.quadratic(u, w).solve(problem.w_prior, log_sd)
        assert_allclose(found.mean, expected.mean, atol=1e-7)
        assert_allclose(found.factor.half_log_det, expected.factor.half_log_det, rtol=1e-10)
        for ours, theirs in zip(*(each.sums(u, w, expected.factor) for each in (passes, plain)), strict=True):
            assert_allclose(ours, theirs, rtol=1e-8, atol=1e-7)


def test_a_large_censored_and_skewed_fit_is_the_same_by_the_plain_path(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=40_000)
    y = 3 + np.sin(5 * x) + np.exp(x - 2) * rng.gumbel(size=len(x))
    data = {"x": x, "y": np.maximum(y, 2.2), "cut": np.where(y < 2.2, "left", "none")}
    model = bn.Model("y ~ s(x, k=8)", "x", family="skew_t", transform="power", censored="cut")
    problem = problem_of(model.design(data)._layout)
    fast = optimise.type2(problem)
    monkeypatch.setattr(Passes, "fastest", lambda problem: Passes(problem, sparse=False))
    monkeypatch.setattr(descent, "_MANY_ROWS", np.inf)
    plain = optimise.type2(problem, start=fast.start)
    assert_allclose(log_evidence(fast), log_evidence(plain), atol=0.01, rtol=0)
    assert np.linalg.norm(np.linalg.solve(plain.u_factor().root, fast.point.u - plain.point.u)) < 0.01


def test_a_scale_that_creeps_along_a_plateau_costs_a_large_fit_few_passes():
    rng = np.random.default_rng(0)
    data = {f"x{i}": rng.uniform(size=50_000) for i in range(4)}
    data["y"] = sum(np.sin((6 + i) * data[f"x{i}"]) for i in range(4)) + 0.4 * rng.normal(size=50_000)
    model = bn.Model("y ~ " + " + ".join(f"s(x{i}, k=12)" for i in range(4)), "1")
    mode = optimise.type2(problem_of(model.design(data)._layout))
    assert mode.converged
    assert mode.iterations <= 5


def test_a_large_fit_is_the_same_by_the_plain_path_from_a_cold_start(monkeypatch, grid):
    data, model = bn.generators.yuan_wahba.sample(60_000), bn.Model("y ~ s(x)")
    assert Passes.fastest(problem_of(model.design(data)._layout)).sparse
    fast = model.fit(data).predict(grid)
    monkeypatch.setattr(Passes, "fastest", lambda problem: Passes(problem, sparse=False))
    monkeypatch.setattr(descent, "_MANY_ROWS", np.inf)
    plain = model.fit(data).predict(grid)
    assert_allclose(fast.mean, plain.mean, atol=1e-5)
    assert_allclose(fast.noise_variance, plain.noise_variance, rtol=1e-4)
    assert_allclose(fast.model_variance, plain.model_variance, rtol=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        bn.Model("y ~ s(x, k=6)", noise="1", priors={"mean.s(x).line": bn.Normal(0, 2)}),
        bn.Model("y ~ factor(bin)", noise="1"),  # many levels, so the scale is known much more closely
    ],
)
def test_the_evidence_is_near_its_value_by_quadrature(model, wavy):
    design = model.design(wavy.assign(bin=wavy["x"] // 0.07)[:60])
    mode = optimise.type2(problem_of(design._layout))
    us, log_sds = mode.point.u + np.linspace(-1.2, 1.2, 17), mode.point.w.log_sd + np.linspace(-2, 2.5, 19)
    u_sd = oracles.prior_sds(design, "noise")
    values = [
        oracles.log_marginal(design, np.array([u]), oracles.prior_sds(design, "mean", [sd]), u_sd)
        + oracles.log_hyperprior(design, "mean", np.array([sd]))
        for u in us
        for sd in np.exp(log_sds)
    ]
    exact = special.logsumexp(values) + np.log(np.diff(us)[0] * np.diff(log_sds)[0])
    exact -= len(design) * np.log(design.scale)
    assert log_evidence(mode) == pytest.approx(exact, abs=0.06)


def test_screening_gives_the_bayes_factor_of_new_mean_columns(wavy):
    design = bn.Model("y ~ x", noise="x", precision=1.0).design(wavy[:40])
    mode = optimise.type2(problem_of(design._layout))
    extra = bn.Model("y ~ poly(x, 3)").design(wavy[:40]).phi[:, 2:]

    class Wider:
        phi, psi, t, weights, floor = np.hstack([design.phi, extra]), design.psi, design.t, design.weights, 0
        blocks = (design.blocks[0], replace(design.blocks[1], labels="abc"), *design.blocks[2:])

    def evidence(sd):
        return oracles.log_marginal(Wider, mode.point.u, np.array([1, 1, sd, sd]), 1.0)

    sds = np.linspace(0.005, 6, 600)
    exact = (
        special.logsumexp([evidence(sd) - 2 * sd for sd in sds]) + np.log(2 * np.diff(sds)[0]) - evidence(0)
    )
    assert Screen.both(mode)[0].gain(extra, ScalePrior(light_rate=2.0)) == pytest.approx(exact, abs=0.01)
