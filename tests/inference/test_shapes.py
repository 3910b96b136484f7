"""Shapes, target maps and the row likelihood, each against quadrature or finite differences."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from bayesnoise.inference.posterior.mixture import Mixture
from bayesnoise.inference.rows.floor import Floor
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.likelihood import Observations
from bayesnoise.inference.rows.readings import Readings
from bayesnoise.inference.rows.shaped import ShapedRows
from bayesnoise.inference.rows.shapes import SHAPES, NormalShape, SkewT, StudentT
from bayesnoise.inference.rows.target_map import Affine, BoxCox, Log, YeoJohnson

EVERY_SHAPE = [*(each() for each in SHAPES.values()), StudentT(2.6), SkewT(3.5, 0.6), SkewT(40.0, -0.4)]
MAPS = [
    Affine(3.0, 2.0),
    Log(1.0, 0.7, 4.0),
    *(BoxCox(2.0, 1.5, 0.5, 9.0, exponent) for exponent in (-1.2, 0.0, 0.4, 2.5)),
    *(YeoJohnson(2.0, 1.5, -3.0, 9.0, exponent) for exponent in (-0.5, 0.0, 2.0)),
]


def integral(function, lo=-np.inf, hi=np.inf):
    middle = min(max(0, lo), hi)
    return sum(
        integrate.quad(lambda e: function(np.array([e]))[0], *ends)[0]
        for ends in ((lo, middle), (middle, hi))
    )


@pytest.mark.parametrize("shape", EVERY_SHAPE, ids=repr)
def test_a_shape_is_one_distribution(shape):
    def density(e):
        return np.exp(shape.log_density(e))

    e = np.array([-6.0, -0.7, 0.3, 2.5])
    assert_allclose(shape.cdf(e), [integral(density, hi=each) for each in e], atol=1e-8)
    assert_allclose(shape.tail(e, 1), [integral(density, lo=each) for each in e], atol=1e-8)
    assert_allclose(shape.quantile(shape.cdf(e)), e, rtol=1e-6)
    assert_allclose(shape.mean, integral(lambda e: e * density(e)), atol=1e-7)
    assert_allclose(shape.variance, integral(lambda e: (e - shape.mean) ** 2 * density(e)), rtol=1e-5)
    assert_allclose(shape.slope(e), -oracles.jacobian(shape.log_density, e).diagonal(), rtol=1e-6)
    assert_allclose(shape.curvature(e), oracles.jacobian(shape.slope, e).diagonal(), atol=1e-6)
    assert_allclose(shape.information[0], integral(lambda e: shape.curvature(e) * density(e)), rtol=2e-3)
    assert stats.kstest(shape.draw(np.random.default_rng(0), (5_000,)), shape.cdf).pvalue > 0.001
    nodes, weights = shape.quadrature()
    assert_allclose(weights @ nodes**2, shape.variance + shape.mean**2, rtol=2e-3)


@pytest.mark.parametrize("shape", [StudentT(4.0), SkewT(4.0, 0.5)], ids=repr)
@pytest.mark.parametrize("variance", [0.3, 3.0])
def test_an_uncertain_mean_widens_a_shape_as_their_convolution_does(shape, variance):
    """To a hundredth of a nat a row. If the tails and the skew did not fade, up to 0.06 would be lost."""
    t, step = np.linspace(-60, 60, 2401, retstep=True)
    exact = np.convolve(
        np.exp(shape.log_density(t)), stats.norm.pdf(t[900:-900], scale=variance**0.5), "same"
    )
    one, law = np.ones((len(t), 1)), Law(shape, Affine(0.0, 1.0))
    found = Mixture(0 * one, variance * one, one, np.ones(1), law).log_density(Readings.exact(t)).value
    loss = step**2 * exact @ (np.log(exact * step) - found)
    assert abs(loss) < 0.01


def test_a_tail_is_right_where_its_probability_underflows():
    e = np.array([-60.0])
    assert_allclose(StudentT(1e7).log_tail(e, -1), special.log_ndtr(e), rtol=1e-3)


@pytest.mark.parametrize("target_map", MAPS, ids=repr)
def test_a_target_map_inverts_and_states_its_slope(target_map):
    t = np.array([0.1, 0.7, 2.3, 8.0, 30.0] + ([] if isinstance(target_map, Log) else [-7.0, -1.0]))
    z, log_slope = target_map.forward(t)
    assert_allclose(target_map.inverse(z), t, rtol=1e-9)
    slopes = oracles.jacobian(lambda t: target_map.forward(t)[0], t).diagonal()
    assert_allclose(np.exp(log_slope), slopes, rtol=1e-6)


def rows(censored):
    rng = np.random.default_rng(0)
    t = rng.uniform(0.6, 8, 6)
    readings = Readings.marked(t, np.array([0.0, -1, 1, 0, 0, 1]) * bool(censored))
    if censored == "intervals":
        readings = Readings(
            t, readings.lower - [0, 0, 0, 0.5, 0.01, 0], readings.upper + np.array([0, 0, 0, 3, 0, 0])
        )
    observed = Observations(readings, rng.uniform(0.5, 2, 6), Floor(1e-12, 0.3))
    return observed, rng.normal(size=6), rng.normal(0, 0.5, 6), rng.uniform(0.05, 0.6, 6)


@pytest.mark.parametrize("censored", [False, True, "intervals"])
@pytest.mark.parametrize("shape", [NormalShape(), SkewT(4.0, 0.3)], ids=repr)
def test_the_rows_derivatives_match_finite_differences(shape, censored):
    (observed, y, eta, v), law = rows(censored), Law(shape, MAPS[4])

    def cost(y=y, eta=eta, v=v, theta=law.theta):
        return ShapedRows(observed, law.at(theta)).on_mean(y, eta, v).cost

    def slope(name, at):
        return oracles.jacobian(lambda x: cost(**{name: x}), at)

    mean, noise = (getattr(ShapedRows(observed, law), name)(y, eta, v) for name in ("on_mean", "on_noise"))
    assert_allclose(mean.pull, -slope("y", y), atol=1e-6)
    assert_allclose(mean.weight, 2 * slope("v", v), atol=1e-6)
    assert_allclose(noise.slope, slope("eta", eta), atol=1e-6)
    assert_allclose(noise.law.slopes.sum(axis=1), slope("theta", law.theta), atol=1e-5)
    pulls = oracles.jacobian(lambda x: ShapedRows(observed, law).on_mean(y, x, v).pull, eta)
    assert_allclose(noise.cross, pulls.diagonal(), atol=1e-6)
    of_law = (
        ShapedRows(observed, law.at(x)).on_noise(y, eta, v).law
        for x in law.theta + 1e-3 * np.eye(len(law.theta))
    )
    changes = [(each.slopes - noise.law.slopes) / 1e-3 for each in of_law]
    assert_allclose(noise.law.curvature, changes, atol=0.02, rtol=0.02)


def test_the_closed_form_is_the_general_one_under_gaussian_noise():
    (observed, *predictors), law = rows(censored=False), Law(NormalShape(), MAPS[1])
    closed, general = observed.as_gaussian(law), ShapedRows(observed, law)
    assert_allclose(general.on_mean(*predictors)[1:], closed.on_mean(*predictors)[1:])
    for name in ("slope", "cross"):
        assert_allclose(*(getattr(each.on_noise(*predictors), name) for each in (general, closed)))
