"""`Fit.invert`: the input behind a reading."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special

import bayesnoise as bn

MODEL = bn.Model("reading ~ s(log(conc)) + plate", "s(log(conc))")


def assay(n, seed=0, lo=0.0, hi=1.0):
    """The noise grows tenfold along the curve."""
    rng = np.random.default_rng(seed)
    place, plate = rng.uniform(lo, hi, n), rng.choice(["A", "B"], n)
    reading = (
        2 * special.expit(3 * (place - 0.5)) + 0.1 * (plate == "B") + 0.005 * 10**place * rng.normal(size=n)
    )
    return pd.DataFrame({"conc": 1000**place, "plate": plate, "reading": reading})


@pytest.mark.filterwarnings("ignore:.*almost no draw reaches them")
@pytest.mark.parametrize("method", ["ml", "laplace", "gibbs"])
def test_it_is_the_predictive_density_as_a_function_of_the_log(method):
    data = assay(150)
    fit, logs = MODEL.fit(data, method), np.linspace(*np.log([data.conc.min(), data.conc.max()]), 3000)
    density = np.exp(fit.predict({"conc": np.exp(logs), "plate": "A"}).log_density(1.3))
    below = integrate.cumulative_trapezoid(density, logs, initial=0)
    found = fit.invert([1.3], x="conc", at={"plate": "A"})
    assert list(found) == ["median", "lower", "upper", "ambiguous"]
    assert_allclose(
        np.log(found.iloc[0, :3].astype(float)),
        np.interp([0.5, 0.05, 0.95], below / below[-1], logs),
        atol=0.015,
    )
    assert not found.ambiguous[0]


@pytest.mark.release
@pytest.mark.parametrize("ends", [(0.02, 0.25), (0.75, 0.98)], ids=["quiet", "noisy"])
def test_the_intervals_hold_the_true_input(ends):
    covered = []
    for seed in range(30):
        test = assay(40, 100 + seed, *ends)
        found = MODEL.fit(assay(120, seed)).invert(test.reading, at={"plate": test.plate})
        covered += list((found.lower < test.conc) & (test.conc < found.upper))
    assert 0.87 <= np.mean(covered) <= 0.93


def test_two_answers_or_an_end_are_ambiguous_and_a_missing_reading_is_missing():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 2, 200)
    fit = bn.Model("y ~ s(x)").fit({"x": x, "y": x**2 + 0.02 * rng.normal(size=200)})
    found = fit.invert(pd.Series([0.5, 2.25, 4.0, 9.0, -1.0, np.nan], list("abcdef")))
    assert found.ambiguous.to_dict() == dict(
        zip("abcdef", [True, False, True, True, True, False], strict=True)
    )
    assert found["median"]["b"] == pytest.approx(1.5, abs=0.01)
    assert found.iloc[-1, :3].isna().all()


def test_a_precise_instrument_gets_a_fine_enough_grid():
    x = np.linspace(0, 1, 100)
    fit = bn.Model("y ~ x", "1").fit({"x": x, "y": x + 2e-4 * np.random.default_rng(0).normal(size=100)})
    found, new = fit.invert(0.4321), fit.predict({"x": [0.4321]}).interval()
    assert found.upper[0] - found.lower[0] == pytest.approx(new.upper[0] - new.lower[0], rel=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "conc"}, "also depends on 'plate'"),
        ({"x": "plate"}, "one of these numbers: 'conc'"),
        ({"at": {"plat": "A"}}, "at names 'plat'"),
        ({"at": {"plate": ["A", "B", "A"]}}, "give one value a row"),
    ],
)
def test_bad_arguments_say_what_to_do(options, message):
    with pytest.raises(ValueError, match=message):
        MODEL.fit(assay(60), "type2").invert([1.0, 1.1], **options)


def test_a_reading_that_heavy_tails_take_for_an_outlier_gets_no_answer():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=200)
    data = pd.DataFrame({"x": x, "y": x + 0.03 * rng.standard_t(4, 200)})
    found = bn.Model("y ~ x", "1", family="student_t").fit(data).invert([0.5, 25.0])
    assert found["ambiguous"].tolist() == [False, True]
    assert found["median"].isna().tolist() == [False, True]


@pytest.mark.filterwarnings("ignore::bayesnoise.FitWarning")
@pytest.mark.parametrize("family", ["normal", "student_t"])
def test_a_reading_above_the_curve_never_gets_the_low_end_where_the_noise_is_loudest(family):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 200)
    data = pd.DataFrame({"x": x, "y": x + 0.1 * 0.02**x * rng.standard_t(4, 200)})
    found = bn.Model("y ~ x", "x", family=family).fit(data).invert([1.05, 1.5, 4.0, 25.0])
    assert found["ambiguous"].all()
    assert not (found["median"] < 0.85).any()
