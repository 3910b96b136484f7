"""The one density of the samplers: against the PyMC graph, its own Jacobian, and finite differences."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import oracles
import pymc as pm
import pytest
from engine_models import BY_G, GROUPS, MODELS, model_called, visits
from numpy.testing import assert_allclose
from pymc_models import NO_POTENTIALS, interpreted, sampled
from scipy import stats

import bayesnoise as bn
from bayesnoise.design.terms.groups import Group
from bayesnoise.fitting.assembly import custom_priors, problem_of
from bayesnoise.inference.mode import optimise
from bayesnoise.inference.mode.evidence import log_evidence
from bayesnoise.inference.rows.shapes import SHAPES, NormalShape, SkewT
from bayesnoise.inference.sampling import nuts, pymc_priors
from bayesnoise.inference.sampling.density import Density
from bayesnoise.inference.sampling.kernels.shapes import log_tail
from bayesnoise.interop.graph.oracle import Coordinates, LogDensity
from models import shaped

pytestmark = [NO_POTENTIALS, pytest.mark.filterwarnings("ignore:. has only . levels")]
DATA = visits()
ROWS = {"plain": {}, "censored": {"censored": "cut"}, "series": {"correlation": BY_G}}
COMBINATIONS = list(
    itertools.product(("normal", "student_t", "skew_t"), (None, "log", "power"), ROWS, ("x", GROUPS))
)
PYMC_PRIORS = {
    "plain": {
        "mean.s(x).line": pm.Laplace.dist(0, 1),
        "mean.s(x).sd": pm.HalfNormal.dist(1),
        "noise.intercept": pm.Normal.dist(0, 3),
    },
    "sigma": {"sigma": pm.HalfCauchy.dist(10)},
    "everything": {
        "exponent": pm.Uniform.dist(-1, 3),
        "nu": pm.Uniform.dist(2, 30),
        "rho": pm.Uniform.dist(-1, 1),
        "mean.x": pm.Gamma.dist(2, 1),
        "mean.(1 | h).sd": pm.HalfCauchy.dist(1),
        "noise.(1 | g).sd": pm.HalfNormal.dist(1),
    },
}


def mode_of(design):
    layout = design._layout
    return optimise.type2(pymc_priors.with_stand_ins(problem_of(layout), custom_priors(layout)))


def coordinates(density, x):
    """What x stands for, as the graph takes it."""
    setup, sizes = density.setup, (len(density.setup.mean.centre), len(density.setup.noise.centre))
    w, u, *log_sds = np.split(density.draw(x), np.cumsum([*sizes, setup.problem.w_prior.scale_count]))
    return Coordinates(setup.mean.coefficients(w), setup.noise.coefficients(u), *log_sds)


def joint_density(mode, point):
    """The kernels' log density and gradient at a point, with its constants. All coefficients are pinned."""
    problem, values = mode.marginal.problem, np.append(point.w, point.u)
    density = Density(mode, np.arange(len(values)))
    priors = density.setup.target.w_prior, density.setup.target.u_prior
    for own, given in zip(priors, (problem.w_prior, problem.u_prior), strict=True):
        frame = density.setup.mean if given is problem.w_prior else density.setup.noise
        own.fixed_precision[:] = given.fixed_precision[frame.order][: len(own.rows)]
    origin, unit = (
        np.concatenate([getattr(each, name) for each in priors]) for name in ("log_sd", "log_sd_unit")
    )
    x, places = np.zeros(density.size), density.places_in_x([], np.arange(len(unit)))[1]
    x[places] = (np.append(point.w_log_sd, point.u_log_sd) - origin) / unit
    density.pin(values)
    cost, gradient = density.cost(x)
    constant = problem.w_prior.log_normaliser + problem.u_prior.log_normaliser
    constant += (
        len(values) * np.log(1e30 / (2 * np.pi)) / 2
    )  # the pins' share of the Jacobian, and the priors' 2π
    return constant - cost, -np.append(density.pinned_slopes(), gradient[places] / unit)


def assert_equals_the_graph(model, weights=None):
    design, rng = model.design(DATA, weights=weights), np.random.default_rng(0)
    mode = mode_of(design)
    start = mode.start
    point = Coordinates(
        *(
            each + 0.1 * rng.normal(size=len(each))
            for each in (start.w, start.u, start.w_log_sd, start.u_log_sd)
        )
    )
    value, gradient = joint_density(mode, point)
    with interpreted():
        graph = LogDensity(shaped.build(design), design)
        assert value == pytest.approx(graph.value(point), abs=1e-8, rel=0)
        assert_allclose(gradient, np.concatenate(graph.gradient(point)), atol=1e-8, rtol=1e-8)


@pytest.mark.parametrize(
    "name",
    [
        "sigma",
        "skewed",
        "uneven series",
        "series across groups",
        "everything",
        "logit",
        "changing skew",
        "measured",
    ],
)
def test_the_density_and_its_gradient_are_the_graphs(name):
    assert_equals_the_graph(
        model_called(name), None if "series" in name or name == "everything" else 1 + DATA.index % 2
    )


@pytest.mark.parametrize(("family", "transform", "rows", "terms"), sampled(COMBINATIONS, 5))
def test_so_they_are_in_every_combination(family, transform, rows, terms):
    noise = "x" if terms == "x" else "x + (1 | g)"
    assert_equals_the_graph(bn.Model(f"y ~ {terms}", noise, family=family, transform=transform, **ROWS[rows]))


@pytest.mark.parametrize("name", PYMC_PRIORS)
def test_with_pymc_priors_the_density_is_the_graphs_times_its_jacobian(name):
    assert_is_the_graph_times_its_jacobian(model_called(name, priors=PYMC_PRIORS[name]).design(DATA))


@pytest.mark.parametrize(("family", "transform", "rows", "terms"), sampled(COMBINATIONS, 18))
def test_so_it_is_with_pymc_priors_in_every_combination(family, transform, rows, terms):
    noise, options = (
        "x" if terms == "x" else "x + (1 | g)",
        {"family": family, "transform": transform, **ROWS[rows]},
    )
    names = bn.Model(f"y ~ {terms}", noise, **options).parameters
    priors = {name: prior for name, prior in PYMC_PRIORS["everything"].items() if name in names}
    design = bn.Model(f"y ~ {terms}", noise, priors=priors, **options).design(DATA)
    assert_is_the_graph_times_its_jacobian(design)


def assert_is_the_graph_times_its_jacobian(design):
    density, gaps = nuts.density_of(mode_of(design), custom_priors(design._layout)), []
    with interpreted():
        graph = LogDensity(shaped.build(design), design)
        for x in np.random.default_rng(0).normal(0, 0.3, (2, density.size)):
            jacobian = oracles.jacobian(lambda x: np.concatenate(coordinates(density, x)), x)
            gaps.append(
                density.cost(x)[0] + graph.value(coordinates(density, x)) + np.linalg.slogdet(jacobian)[1]
            )
            assert_allclose(
                density.cost(x)[1], oracles.jacobian(lambda x: density.cost(x)[0], x), rtol=1e-5, atol=1e-5
            )
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("held", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_the_whitened_density_is_the_joint_one_times_its_jacobian(name, held, monkeypatch):
    if held:
        monkeypatch.setattr("bayesnoise.inference.sampling.density._EXACT_GRAM", 0)
        monkeypatch.setattr("bayesnoise.inference.sampling.density._ROWS_A_COLUMN", 0)
    mode, gaps = mode_of(model_called(name).design(DATA)), []
    density = Density(mode)
    for x in np.random.default_rng(0).normal(0, 0.5, (2, density.size)):
        jacobian = oracles.jacobian(lambda x: np.concatenate(coordinates(density, x)), x)
        gaps.append(
            density.cost(x)[0]
            + joint_density(mode, coordinates(density, x))[0]
            + np.linalg.slogdet(jacobian)[1]
        )
        assert_allclose(
            density.cost(x)[1], oracles.jacobian(lambda x: density.cost(x)[0], x), rtol=1e-5, atol=1e-5
        )
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("name", MODELS)
def test_the_optimisers_gradient_matches_finite_differences(name):
    mode, rng = mode_of(model_called(name).design(DATA)), np.random.default_rng(0)

    def settled(u):
        point = mode.marginal.at(u, mode.point.w.mean, mode.point.w.log_sd)
        for _ in range(3):
            point = mode.marginal.moved(point, 0 * u)
        return point

    u, step = (
        mode.point.u + 0.05 * rng.normal(size=len(mode.point.u)),
        1e-4 * rng.normal(size=len(mode.point.u)),
    )
    change = (settled(u + step).value - settled(u - step).value) / 2
    assert settled(u).sums.gradient @ step == pytest.approx(change, rel=1e-3)


@pytest.mark.parametrize("name", ["plain", "skewed", "series"])
def test_an_empty_grouping_changes_nothing(name):
    layout, none = model_called(name).design(DATA)._layout, Group((), np.empty((1, 0)), ("",))
    grouped = replace(
        layout, mean=replace(layout.mean, groups=(none,)), noise=replace(layout.noise, groups=(none,))
    )
    plain, other = (log_evidence(optimise.type2(problem_of(each))) for each in (layout, grouped))
    assert other == pytest.approx(plain, abs=1e-6)


def test_a_grouping_has_the_same_mode_in_the_border_as_eliminated():
    layout, none = model_called("grouped series").design(DATA)._layout, Group((), np.empty((1, 0)), ("",))
    sides = {
        name: replace(layout.side(name), groups=(*layout.side(name).groups, none))
        for name in ("mean", "noise")
    }
    problems = [problem_of(each) for each in (layout, replace(layout, **sides))]
    assert [each.is_bordered for each in problems] == [True, False]
    start = optimise.type2(problems[0]).start
    bordered, dense = (optimise.marginal_of(each).at(start.u, start.w, start.w_log_sd) for each in problems)
    assert dense.value == pytest.approx(bordered.value, abs=1e-8)
    assert_allclose(dense.sums.gradient, bordered.sums.gradient, atol=1e-8)


@dataclass(frozen=True, eq=False)
class UnknownNormal(NormalShape):
    name = "unknown_normal"


@dataclass(frozen=True, eq=False)
class UnknownSkewT(SkewT):
    name = "unknown_skew_t"


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("plain", UnknownNormal),
        ("censored", UnknownNormal),
        ("skewed", UnknownSkewT),
        ("everything", UnknownSkewT),
    ],
)
def test_a_shape_with_no_twin_is_served_by_nuts_and_refused_by_gibbs(name, shape, monkeypatch):
    monkeypatch.setitem(SHAPES, shape.name, shape)
    model = model_called(name, family=shape.name)
    with pytest.raises(ValueError, match=f"no compiled code for family='{shape.name}'; use method='nuts'"):
        model.fit(DATA, "gibbs")
    found, expected = (Density(mode_of(each.design(DATA))) for each in (model, model_called(name)))
    x = np.random.default_rng(0).normal(0, 0.5, found.size)
    if found.setup.problem.law.target_map.scale == expected.setup.problem.law.target_map.scale:
        assert_allclose(np.hstack(found.cost(x)), np.hstack(expected.cost(x)), rtol=1e-6, atol=1e-6)
    assert_allclose(found.cost(x)[1], oracles.jacobian(lambda x: found.cost(x)[0], x), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("nu", [2.0, 3.3, 15.9, 16.1, 200.0, 3e6, np.inf])
def test_the_compiled_tail_is_scipys(nu):
    x, t = np.array([0, 0.3, 1.4, 1.5, 3.99, 4.01, 9, 34, 36]), stats.norm if nu == np.inf else stats.t(nu)
    found = [log_tail(nu, *each) for each in zip(x, t.logpdf(x), strict=True)]
    assert_allclose(found, t.logsf(x), rtol=1e-9 if nu != 3e6 else 1e-5)
