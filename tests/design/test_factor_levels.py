"""A factor's levels sum to zero, or are differences from a baseline, wherever a fit shows them."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from numpy.testing import assert_allclose
from test_coefficients import formulas

import bayesnoise as bn
from bayesnoise.plots.terms import effects_of
from bayesnoise.results.fit import fitted_of

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
FACTORS, BASELINE = ["g", "f", "factor(h)"], {"g": "q", "f": "a", "h": 1}
INTERVAL = ["mean", "lower", "upper"]


def simulate(n=400):
    """The levels are far from balanced."""
    rng = np.random.default_rng(0)
    x, z = rng.uniform(2, 10, (2, n))
    g, f = rng.choice(list("pqr"), n, p=[0.5, 0.3, 0.2]), rng.choice(list("ab"), n, p=[0.6, 0.4])
    y = 1 + 2 * x - z + (g == "p") * (3 + x) + 2 * (g == "r") * (f == "b")
    y += rng.normal(size=n) * np.where(f == "a", 0.5, 1)
    return pd.DataFrame({"x": x, "z": z, "g": g, "f": f, "h": rng.integers(0, 2, n), "y": y})


DATA = simulate()
GAPPED = DATA[(DATA.g != "r") | (DATA.f != "b")]


def coefficients(fit, side="mean", **options):
    table = fit.summary(**options)
    return table[table.index.str.startswith(side) & ~table.index.str.endswith((".sd", ".corr"))]


def columns(names, data):
    """What each row of a summary multiplies, worked out from its name alone."""
    values, found = data.assign(intercept=1.0, **{"factor(h)": data.h.astype(str)}), []
    for name in names:
        term, _, cell = name.split(".", 1)[1].removesuffix("]").partition("[")
        levels = iter(cell.split(", "))
        parts = (
            values[each] == next(levels) if each in FACTORS else values[each] for each in term.split(":")
        )
        found.append(math.prod(parts))
    return np.column_stack(found).astype(float)


def least_squares(matrix, y):
    assert np.linalg.matrix_rank(matrix) == matrix.shape[1]
    estimates, (squares,), *_ = np.linalg.lstsq(matrix, y)
    return estimates, np.sqrt(
        squares / (len(y) - len(estimates)) * np.linalg.inv(matrix.T @ matrix).diagonal()
    )


def flat(terms, data=DATA):
    return bn.Model(f"y ~ {terms}", "1", precision=1e-8).fit(data, "type2")


@quick
@given(formulas(["x", "z", *FACTORS]))
@example("x * g * f * factor(h)")
@example("g:f")
@example("g + f:g + x:g + x:f")
@example("g:f + f:factor(h) + x:z:g")
def test_under_flat_priors_a_baseline_gives_least_squares_with_treatment_contrasts(terms):
    fit = flat(terms)
    baseline = {name: level for name, level in BASELINE.items() if name in terms.replace("factor", "")}
    found = coefficients(fit, baseline=baseline)
    free = found[found["measures"] != "mean of y (the baseline)"]
    assert not found.drop(free.index)[["mean", "sd"]].to_numpy().any()
    matrix = columns(free.index, DATA)
    assert matrix.shape[1] == np.linalg.matrix_rank(columns(found.index, DATA))
    estimates, errors = least_squares(matrix, DATA.y)
    assert_allclose(free["mean"], estimates, rtol=1e-4, atol=1e-4)
    assert_allclose(free["sd"], errors, rtol=1e-3)


def test_the_rows_that_a_baseline_leaves_are_those_of_r():
    def free(terms):
        found = coefficients(flat(terms), baseline={"g": "p", "f": "a"})
        return [name.removeprefix("mean.") for name in found.index[found["sd"] > 0]]

    assert free("g * f") == ["intercept", "g[q]", "g[r]", "f[b]", "g:f[q, b]", "g:f[r, b]"]
    assert free("g + g:f") == ["intercept", "g[q]", "g[r]", "g:f[p, b]", "g:f[q, b]", "g:f[r, b]"]
    assert free("x:g + x:f") == ["intercept", "x:g[p]", "x:g[q]", "x:g[r]", "x:f[b]"]


@pytest.mark.parametrize("baseline", [None, {"f": "b"}])
def test_without_a_baseline_a_factor_has_sum_contrasts(baseline):
    p, q, r, a, b = (1.0 * (DATA.g + DATA.f).str.contains(level) for level in "pqrab")
    of_f, x = a if baseline else a - b, DATA.x
    expected = {"intercept": x**0, "x": x, "g[p]": p - r, "g[q]": q - r, "f[a]": of_f}
    expected |= {"x:g[p]": x * (p - r), "x:g[q]": x * (q - r)}
    expected |= {"f:g[a, p]": of_f * (p - r), "f:g[a, q]": of_f * (q - r)}
    found = flat("x * g + f * g").summary(baseline=baseline).loc[[f"mean.{name}" for name in expected]]
    assert_allclose(
        found[["mean", "sd"]].T, least_squares(np.column_stack([*expected.values()]), DATA.y), 1e-3
    )


@pytest.mark.parametrize("data", [DATA, GAPPED], ids=["full", "an empty cell"])
@pytest.mark.parametrize("baseline", [None, {"g": "r"}, BASELINE])
@pytest.mark.parametrize("priors", [(), ("mean.intercept", "mean.g", "noise.intercept", "noise.x")])
def test_the_coefficients_add_up_to_the_prediction(data, baseline, priors):
    priors = dict.fromkeys(priors, bn.Normal(0, 1))
    model = bn.Model("y ~ x * g * f + z:g:factor(h)", "x + x:f + g:f", priors=priors, precision=1)
    fit = model.fit(data, "type2")
    found = fit.predict(DATA)
    for side, expected in (("mean", found.mean), ("noise", -np.log(found.noise_variance))):
        table = coefficients(fit, side, baseline=baseline)
        assert_allclose(columns(table.index, DATA) @ table["mean"], expected, atol=1e-7)


def test_an_empty_cell_of_the_skew_is_noted():
    summary = bn.Model("y ~ x", "1", family="skew_t", skew="g * f").fit(GAPPED, "type2").summary()
    assert list(summary.index[summary["measures"].str.contains("no data")]) == ["skew.g:f[r, b]"]


@pytest.mark.parametrize("baseline", [None, {"g": "p"}, {"g": "p", "f": "a"}, {"g": "r", "f": "a"}])
def test_an_empty_cell_blurs_only_its_own_row(baseline):
    found = coefficients(flat("g * f + x", GAPPED), baseline=baseline)
    assert list(found.index[found["sd"] > 1]) == ["mean.g:f[r, b]"]
    assert "rests on the prior" in found.loc["mean.g:f[r, b]", "measures"]
    if len(baseline or ()) == 2 and baseline["g"] == "p":
        free = found[found["sd"].between(1e-9, 1)]
        assert_allclose(free[["mean", "sd"]].T, least_squares(columns(free.index, GAPPED), GAPPED.y), 1e-3)


def test_a_placebo_arm_has_no_say_in_the_average_slope():
    data = DATA.assign(x=DATA.x * (DATA.g != "q"))
    found = coefficients(flat("x * g", data))
    slopes = [np.polyfit(data.x[data.g == level], data.y[data.g == level], 1)[0] for level in "pr"]
    assert found.loc["mean.x", "mean"] == pytest.approx(np.mean(slopes), rel=1e-4)
    assert list(found.index[found["sd"] > 1]) == ["mean.x:g[q]"]


@pytest.mark.filterwarnings("ignore::bayesnoise.FitWarning")
@pytest.mark.parametrize("method", ["ml", "type2", "laplace", "gibbs", "nuts"])
def test_the_table_the_plot_the_export_and_a_contrast_agree(method):
    fit = bn.Model("y ~ x + g", "f").fit(DATA, method, draws=300, tune=100, chains=2)
    table, names = fit.summary(), ["mean.g[p]", "mean.g[q]", "mean.g[r]"]
    assert table.loc[names, "mean"].sum() == pytest.approx(0, abs=1e-9)
    assert table["mean"].filter(like="noise.f[").sum() == pytest.approx(0, abs=1e-9)
    assert not (table.loc[names, "sd"] > 0.3).any()

    exported = fit.to_arviz().posterior["coefficient"].sel(parameter=names)
    assert_allclose(exported.sum("parameter"), 0, atol=1e-9)
    assert_allclose(exported.mean(["chain", "draw"]), table.loc[names, "mean"], atol=0.04)

    effect = next(each for each in effects_of(fitted_of(fit)) if each.label == "g")
    levels = fitted_of(fit).layout.read({"x": 5, "f": "a", "g": list("pqr")})
    assert_allclose(effect.at(levels, [0.5, 0.05, 0.95]).T, table.loc[names, INTERVAL], atol=0.02)

    table = fit.summary(baseline={"g": "q", "f": "a"})
    difference = fit.contrast({"g": "p"}, {"g": "q"}).filter(like="difference").iloc[0]
    assert_allclose(difference, table.loc["mean.g[p]", INTERVAL].astype(float), atol=0.04)
    ratio = fit.contrast({"f": "b"}, {"f": "a"})["sd_ratio"].iloc[0]
    assert ratio == pytest.approx(np.exp(-table.loc["noise.f[b]", "mean"] / 2), rel=0.02)


def test_the_plot_and_an_excluded_factor_have_the_slope_of_the_average_level():
    fit = bn.Model("y ~ x * g", "1").fit(DATA)
    table, rows = fit.summary(), {"x": [0, 1], "g": "p"}
    average = fit.predict(rows, exclude="g")
    assert_allclose(average.mean, np.cumsum(table["mean"][:2]), rtol=1e-3)
    assert np.sqrt(average.model_variance[0]) == pytest.approx(table["sd"].iloc[0], rel=0.02)
    for effect in effects_of(fitted_of(fit)):
        slope = np.diff(effect.at(fitted_of(fit).layout.read(rows), [0.5])[0])[0]
        name = {"x": "mean.x", "x:g": "mean.x:g[p]"}.get(effect.label)
        assert slope == pytest.approx(table.loc[name, "mean"] if name else 0, rel=1e-3)


@pytest.mark.parametrize(("terms", "slopes"), [("s(x, by=g)", "s(x, by=g).line"), ("s(x) + g + x:g", "x:g")])
def test_a_curves_line_takes_the_average_slope_of_its_levels(terms, slopes):
    fit = bn.Model(f"y ~ {terms} + z + g * f", "f").fit(DATA)
    table = fit.summary()
    assert_allclose(table.loc["mean.s(x).line", ["mean", "sd"]].astype(float), [2 + 1 / 3, 0], atol=0.08)
    assert table["mean"].filter(like=f"{slopes}[").sum() == pytest.approx(0, abs=1e-9)
    assert fit.summary(baseline={"g": "q"}).loc[f"mean.{slopes}[p]", "mean"] == pytest.approx(1, abs=0.15)


def test_a_curve_and_slopes_by_level_add_up_to_the_prediction():
    fit = bn.Model("y ~ poly(x, 2) + g + x:g", "1").fit(DATA, "type2")
    found = coefficients(fit, baseline={"g": "r"})["mean"]
    matrix = np.hstack([fit.design.phi[:, :3], columns(found.index[3:], DATA)])
    assert_allclose(matrix @ found, fit.predict(DATA).mean, atol=1e-6)


@pytest.mark.parametrize("terms", ["x * g * f", "x + g + x:g:f", "x + g:f + x:g"])
@pytest.mark.parametrize("name", ["mean.intercept", "mean.x", "noise.intercept"])
def test_a_prior_holds_for_the_average_level(terms, name):
    fit = bn.Model(f"y ~ {terms}", "f", priors={name: bn.Normal(0.25, 1e-6)}).fit(DATA, "type2")
    assert fit.summary().loc[name, "mean"] == pytest.approx(0.25, abs=1e-5)


def test_a_prior_on_a_factor_holds_beside_its_products(tmp_path):
    fit = bn.Model("y ~ g * f + x * g", "1", priors={"mean.g": bn.Normal(0, 1e-6)}).fit(DATA, "type2")
    fit.save(tmp_path / "fit.nc")
    grid = pd.DataFrame([{"g": g, "f": f, "x": 0} for g in "pqr" for f in "ab"])
    assert np.ptp(bn.load(tmp_path / "fit.nc").predict(grid).mean.reshape(3, 2).mean(axis=1)) < 1e-4


def test_the_growth_of_girls_and_boys_is_that_of_nlme():
    """nlme's lme, with varIdent by sex, has girls less boys at −2.32 ± 0.76."""
    data = pd.read_csv(Path(__file__).parents[1] / "data" / "orthodont.csv").assign(
        a=lambda rows: rows.age - 11
    )
    fit = bn.Model("distance ~ a * Sex + (a | Subject)", noise="Sex").fit(data)
    assert_allclose(fit.summary().loc["mean.a", ["mean", "sd"]].astype(float), [0.63, 0.065], atol=0.02)
    girls = fit.summary(baseline={"Sex": "Male"}).loc["mean.Sex[Female]"]
    assert girls["mean"] == pytest.approx(-2.32, abs=0.76)
    assert girls["upper"] < 0
    assert girls["measures"] == "mean of distance (baseline Sex = Male)"


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("data/format[12]/*.nc")), ids=lambda p: p.name
)
def test_the_levels_of_an_earlier_file_sum_to_zero(path):
    fit = bn.load(path)
    table, layout = fit.summary()["mean"], fitted_of(fit).layout
    for side in (layout.mean, layout.noise):
        for term in side.terms:
            if term.factors and not term.numbers:
                assert table[list(side.block_called(term.spec.label).labels)].sum() == pytest.approx(
                    0, abs=1e-9
                )


@pytest.mark.parametrize(
    ("baseline", "error", "message"),
    [
        ({"x": 1}, ValueError, "names 'x', but the model's factors are 'g', 'h'"),
        ({"g": "P"}, ValueError, "use one of: 'p', 'q', 'r'"),
        ("p", TypeError, "a level for each factor"),
    ],
)
def test_a_bad_baseline(baseline, error, message):
    with pytest.raises(error, match=message):
        flat("x + g + factor(h)").summary(baseline=baseline)


def trial():
    """Arm b never had the top dose."""
    rows = pd.DataFrame([{"arm": arm, "dose": dose} for arm in "ab" for dose in range(1, 6)][:-1] * 8)
    return rows.assign(y=rows.dose + np.random.default_rng(0).normal(size=len(rows)))


def with_codes(rows):
    return rows.assign(treated=1 * (rows.arm == "b"), top=1 * (rows.dose == 5))


@pytest.mark.parametrize(
    ("mean", "noise"),
    [
        ("arm * factor(dose)", "1"),
        ("factor(dose):arm", "1"),
        ("arm + dose", "arm * factor(dose)"),
        ("arm * dose", "1"),
        ("treated * dose", "1"),
        ("treated * log(dose)", "1"),
        ("treated * top", "1"),
    ],
)
def test_a_cell_without_rows_is_extrapolated(mean, noise, tmp_path):
    new = with_codes(pd.DataFrame({"arm": list("bba"), "dose": [5, 4, 5]}))
    bn.Model(f"y ~ {mean}", noise).fit(with_codes(trial()), "type2").save(tmp_path / "fit.nc")
    assert list(bn.load(tmp_path / "fit.nc").predict(new).extrapolated) == [True, False, False]


def test_so_is_an_empty_corner_of_two_numbers_but_not_of_a_sum():
    data, new = DATA[DATA.x + DATA.z < 14], {"x": [9.5, 3], "z": 9.5}
    assert list(flat("x * z", data).predict(new).extrapolated) == [True, False]
    assert not flat("x + z", data).predict(new).extrapolated.any()


@pytest.mark.filterwarnings("ignore::bayesnoise.FitWarning")
def test_an_update_fills_an_empty_cell():
    first, new = bn.Model("y ~ x + g * f", "1").fit(GAPPED), {"x": 5, "g": ["r"], "f": "b"}
    assert first.predict(new).extrapolated.all()
    assert first.update(GAPPED[:20]).predict(new).extrapolated.all()
    assert not first.update(DATA[:100]).predict(new).extrapolated.any()
