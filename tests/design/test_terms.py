"""Formulas, the terms that they name, and the stated limits."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnoise as bn
from bayesnoise.design import limits
from bayesnoise.design.terms import bspline


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y", "target ~ terms"),
        ("sqrt(y) ~ x", "one bare column"),
        ("y ~ x^2", r"poly\(x, 2\)"),
        ("y ~ x - 1", "intercept"),
        ("y ~ .", "Model.auto"),
        ("y ~ print(x)", "not a known term"),
        ("y ~ __import__('os')", "no meaning"),
        ("y ~ s(x, bs=cr)", "no option 'bs'"),
        ("y ~ s(x, k=2)", "from 4 to"),
        ("y ~ s(x, k=z)", "plain, finite number"),
        ("y ~ s(x):z", "by=g"),
        ("y ~ s(y)", "also an input"),
        ("y ~ my column", "backticks"),
        ("y ~ s(x, k=100000)", "from 4 to 500"),
        ("y ~ " + "(" * 50 + "x" + ")" * 50, "nested"),
        ("y ~ " + "+".join("x" * 5000), "limit is 1,000 terms"),
        ("y ~ " + "*".join(f"(a{i} + b{i} + c{i})" for i in range(15)), "limit|at most"),
        ("y ~ " + "x" * 30_000, "limit is 20,000"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_formula_says_what_to_write(formula, message):
    with pytest.raises(ValueError, match=message):
        bn.Model(formula)


@pytest.mark.parametrize(
    ("terms", "ours"),
    [
        ("C(site)", "factor(site)"),
        ("as.factor(site)", "factor(site)"),
        ("x + I(x^2)", "poly(x, 2)"),
        ("I(1 / x)", "new column"),
        ("x - 1", "'mean.intercept': bn.Normal(0"),
        ("0 + x", "'mean.intercept': bn.Normal(0"),
        ("te(a, b)", "s(a, b)"),
        ("s(x, bs = 'cc')", "period="),
        ('s(g, bs="re")', "(1 | g)"),
        ('s(x, g, bs="fs")', "by=factor(g)"),
        ("bs(age, df=10)", "s(age)"),
        ("pb(age)", "s(age)"),
        ("poly(x, 2, raw=TRUE)", "same curve"),
        ("scale(age)", "write age alone"),
        ("(a + b + c)^2", "a * b + a * c"),
        ("a / b", "a + a:b"),
        (". - id", "Model.auto"),
    ],
)
def test_an_idiom_of_r_gets_our_spelling(terms, ours):
    for formulas in ((f"y ~ {terms}", "1"), ("y ~ 1", terms)):
        with pytest.raises(ValueError, match=": .*" + re.escape(ours)):
            bn.Model(*formulas)


@pytest.mark.parametrize(
    "name", ["C", "`I(x^2)`", "Solar.R", "class", "s", "größe", "`a b`", "`x ~ y + 1`", r"`tick\`s`", "v0"]
)
def test_any_column_name_can_be_used(name, wavy):
    data = wavy.rename(columns={"x": name.removeprefix("`").removesuffix("`").replace("\\", "")})
    assert_allclose(bn.Model(f"y ~ s({name})").design(data).phi, bn.Model("y ~ s(x)").design(wavy).phi)


def test_a_wrong_column_gets_a_suggestion(mcycle):
    with pytest.raises(ValueError, match="did you mean 'times'"):
        bn.Model("accel ~ s(time)").fit(mcycle)


def test_a_typo_in_a_number_column_is_no_factor(wavy):
    data = wavy.astype({"x": object})
    data.loc[17, "x"] = "0.3l"
    with pytest.raises(ValueError, match=r"'x' holds '0\.3l' in row 17"):
        bn.Model("y ~ x").fit(data)


def test_the_papers_basis_is_raw_gaussians(wavy):
    design = bn.Model("y ~ rbf(x, k=4, lo=-1, hi=1)", precision=(0.1, 4), standardize=False).design(wavy)
    expected = np.exp(-((wavy.x.to_numpy()[:, None] - np.linspace(-1, 1, 4)) ** 2) / (2 * (2 / 3) ** 2))
    assert_allclose(design.phi, np.column_stack([np.ones(200), expected]))
    assert_allclose(design.t, wavy.y)
    assert design.floor == 0
    assert_allclose([block.sd for block in design.blocks], [10**0.5, 10**0.5, 0.5, 0.5])


@pytest.mark.parametrize(
    ("right", "columns"),
    [
        ("poly(x, 3)", lambda d: [d.x, d.x**2, d.x**3]),
        ("log(x) + z", lambda d: [np.log(d.x), d.z]),
        ("x:z", lambda d: [d.x * d.z]),
        ("x * z", lambda d: [d.x, d.z, d.x * d.z]),
        ("factor(z)", lambda d: [d.z == 1, d.z == 2]),
        ("x:factor(z)", lambda d: [d.x * (d.z == k) for k in range(3)]),
        ("basis(m)", lambda d: [np.sin(d.x), d.z]),
    ],
)
def test_a_flat_prior_gives_least_squares_on_the_columns_of_r(right, columns, wavy):
    data = wavy.assign(z=np.arange(200) % 3)
    matrix = np.column_stack([np.ones(200), *columns(data)])
    given = {**data, "m": matrix[:, 1:]}
    fit = bn.Model(f"y ~ {right}", noise="1", precision=1e-7).fit(given, "type2")
    assert_allclose(fit.predict(given).mean, matrix @ np.linalg.lstsq(matrix, data.y)[0], atol=1e-6)


def test_compiled_b_splines_are_scipys():
    knots = np.r_[[0] * 4, 0.1, 0.15, 0.6, [1] * 4]
    z = np.r_[knots, np.linspace(0, 1, bspline.COMPILE_FROM)]
    for compiled, plain in zip(
        bspline.cubic_bsplines(z, knots), bspline.cubic_bsplines(z[::2], knots), strict=True
    ):
        assert_allclose(compiled[:, ::2], plain, atol=1e-14)


def simulate(mean, log_sd, n=1500):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.uniform(size=n), "b": rng.uniform(size=n), "g": rng.choice(list("pqr"), n)})
    return data.assign(y=mean(data) + np.exp(log_sd(data)) * rng.normal(size=n))


@pytest.mark.parametrize(
    ("term", "shape"),
    [
        ("s(a, b)", lambda d: np.sin(4 * d.a * d.b) * np.cos(3 * d.a)),
        ("s(a, by=g)", lambda d: np.where(d.g == "p", np.sin(6 * d.a), d.a - (d.g == "q"))),
        ("s(a, by=b)", lambda d: (2 * d.b - 1) * np.sin(6 * d.a)),
        ("s(a, period=0.125)", lambda d: np.sin(16 * np.pi * d.a)),
    ],
)
def test_terms_recover_their_shapes_in_mean_and_noise(term, shape):
    data = simulate(shape, lambda d: 0.7 * shape(d) - 1.5)
    found = bn.Model(f"y ~ {term}").fit(data).predict(data)
    assert np.std(found.mean - shape(data)) < 0.05
    assert np.std(np.log(found.noise_variance) / 2 - 0.7 * shape(data)) < 0.12


def test_a_cycle_repeats_and_is_not_extrapolated(wavy):
    found = bn.Model("y ~ s(x, period=1)").fit(wavy).predict({"x": [0.3, 5.3, -1.7]})
    assert np.ptp(found.mean) + np.ptp(found.noise_variance) < 1e-10
    assert not found.extrapolated.any()


@pytest.mark.parametrize("spell", [lambda d: d, lambda d: d.dt.strftime("%Y-%m-%d"), lambda d: d.dt.date])
def test_dates_are_days(spell, wavy):
    days = (wavy.x * 3000).round()
    dates = spell(pd.Timestamp("2001-05-17") + pd.to_timedelta(days, unit="D"))
    a, b = (bn.Model("y ~ s(x)").fit(wavy.assign(x=x)).predict({"x": x}) for x in (days, dates))
    assert_allclose(b.mean, a.mean, atol=1e-7)


def test_hundreds_of_levels_are_partially_pooled():
    rng = np.random.default_rng(0)
    effect, level = rng.normal(0, 0.5, 300), np.repeat(np.arange(300), 4)
    data = pd.DataFrame({"g": [f"site {i}" for i in level], "y": effect[level] + rng.normal(size=1200)})
    pooled = bn.Model("y ~ g").fit(data).predict(data)
    apart = data.groupby("g").y.transform("mean")
    assert np.std(pooled.mean - effect[level]) < 0.8 * np.std(apart - effect[level])
    assert_allclose(np.median(pooled.noise_variance), 1, rtol=0.15)


def test_a_constant_input_is_dropped_with_a_warning(wavy):
    with pytest.warns(bn.FitWarning, match="'c' is constant"):
        fit = bn.Model("y ~ s(x) + s(c)").fit(wavy.assign(c=2.0))
    assert not any("s(c)" in block.name for block in fit.design.blocks)


def test_a_rounded_target_keeps_the_noise_of_its_rounding(wavy):
    data = wavy.assign(y=np.round(8 * np.maximum(wavy.x - 0.4, 0)))
    with pytest.warns(bn.FitWarning, match="rounding"):
        assert bn.Model("y ~ s(x)").fit(data).predict(data).noise_variance.min() >= 0.999 / 12


@pytest.mark.parametrize("right", ["factor(id)", "g:h", "s(x, by=g, k=400)"])
def test_too_wide_a_model_is_refused_before_it_takes_memory(right):
    rng, n = np.random.default_rng(0), 5 * limits.MAX_LEVELS
    data = {"y": rng.normal(size=n), "x": rng.normal(size=n), "id": np.arange(n)}
    data |= {name: np.char.add("l", rng.integers(0, 900, n).astype(str)) for name in "gh"}
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="the limit is"):
            bn.Model(f"y ~ {right}").fit(data)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
