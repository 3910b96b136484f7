import csv
import io
import os
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayesnoise as bn
from bayesnoise.cli import arguments
from bayesnoise.comparison import cross_validation
from bayesnoise.inference.rows.shapes import SHAPES
from bayesnoise.reporting import recipe


def test_compare_without_a_file_scores_mcycle_as_the_library_does(run, mcycle):
    done = run("compare --methods type2,laplace --folds 3 --seed 4")
    expected = bn.compare(bn.Model("accel ~ s(times)"), mcycle, methods=["type2", "laplace"], folds=3, seed=4)
    table = pd.read_csv("out/table.csv")
    assert (done.status, done.err) == (0, "")
    assert table.columns[0] == "method"
    assert_allclose(table["log_density"], expected.table["log_density"], rtol=1e-8)
    assert f"{table['log_density'][1]:.3f}" in done.out
    assert "laplace" in Path("out/report.html").read_text(encoding="utf-8")
    assert sorted(os.listdir("out")) == ["report.html", "table.csv"]


def test_compare_runs_every_method_by_default():
    assert arguments.parse(["compare"]).methods == ("ml", "type2", "laplace", "gibbs", "nuts")


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("noise", ["", "--noise 1"])
def test_a_target_alone_takes_the_other_columns(run, noise):
    done = run(f"compare data.csv --target Y --methods laplace --folds 2 --out a/b {noise}")
    mean, noise_line = done.out.splitlines()[:2]
    assert "Y ~ " in mean
    assert "s(x" in mean
    assert (noise_line.split() == ["noise", "1"]) == bool(noise)
    assert Path("a/b/table.csv").exists()


@pytest.fixture
def assay(run):
    """Skewed readings between two limits: as bounds in cells.csv, and with a column of marks in marks.csv."""
    data = replace(bn.generators.skewed, limits=(0.4, 4)).sample()
    signs, marks = (np.array(each)[data["censored"]] for each in (["", ">", "< "], ["none", "right", "left"]))
    data[["x"]].assign(y=signs + data["y"].astype(str)).to_csv("cells.csv", index=False)
    data.assign(censored=marks).to_csv("marks.csv", index=False)
    return data


@pytest.mark.parametrize("source", ["cells.csv", "marks.csv --censored censored"])
def test_a_shape_a_transform_and_censoring_reach_the_quantiles(run, assay, source):
    done = run(
        f"fit {source} --family student_t --transform log --noise 1 --out fit.nc --formula", "y ~ s(x)"
    )
    assert f"{(assay['censored'] < 0).sum()} left-censored" in done.out
    assert (f"{assay['censored'].abs().sum()} of 200 cells" in done.err) == (source == "cells.csv")
    model = bn.Model("log(y) ~ s(x)", "1", family="student_t", censored="censored")
    found = run("predict --quantiles 0.03 .5,0.97 fit.nc data.csv").frame()
    expected = model.fit(assay).predict(pd.read_csv("data.csv")).quantile([0.03, 0.5, 0.97])
    assert list(found)[-4:] == ["extrapolated", "q0.03", "q0.5", "q0.97"]
    assert_allclose(found.iloc[:, -3:].T, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("flags", "transform"),
    [
        (["--target y"], "power"),
        (["--target y --noise 1"], "power"),
        (["--target y --transform none"], None),
        (["--formula", "y ~ s(x)"], None),
        (["--transform auto --formula", "y ~ s(x)"], "power"),
    ],
)
def test_a_target_alone_has_its_shape_chosen(run, flags, transform):
    bn.generators.skewed.sample().to_csv("skewed.csv", index=False)
    assert run("fit skewed.csv --out fit.nc", *flags).status == 0
    assert bn.load("fit.nc")._fitted.layout.spec.transform == transform


def test_the_bounds_of_a_target_alone_are_no_input(run, assay):
    assert run("fit cells.csv --target y --family normal --transform log --out fit.nc").status == 0
    layout = bn.load("fit.nc")._fitted.layout
    assert [column.name for column in layout.inputs] == ["x"]
    assert_allclose(layout.recorded.sides, assay["censored"])


def test_a_bound_that_its_mark_contradicts_is_refused(run):
    Path("both.csv").write_text("x,y,flag\n1,<1,\n2,2,none\n3,>4,left\n4,3,none\n")
    assert "On line 4, 'y' is a bound" in run("fit both.csv --target y --censored flag --out fit.nc").err


def test_several_formulas_are_compared_as_models(run):
    formulas = ["y ~ x + site", "y ~ s(x)"]
    done = run(
        "compare data.csv --methods laplace --folds 3 --formula", formulas[0], "--formula", formulas[1]
    )
    models = {each: bn.Model(each) for each in formulas}
    expected = bn.compare(models, pd.read_csv("data.csv"), methods="laplace", folds=3).table
    found = pd.read_csv("out/table.csv", index_col="model")
    assert_frame_equal(found.drop(columns="seconds"), expected.drop(columns="seconds"))
    assert "use 'y ~ s(x)'" in " ".join(done.out.split())


@pytest.mark.usefixtures("no_report")
def test_several_noises_and_methods_give_a_row_for_each_pair(run):
    run("compare data.csv --methods ml,type2 --folds 2 --noise 1 --noise x --formula", "y ~ x")
    table = pd.read_csv("out/table.csv")
    assert table["model"].tolist() == ["y ~ x; noise 1"] * 2 + ["y ~ x; noise x"] * 2
    assert table["method"].tolist() == ["ml", "type2"] * 2


@pytest.mark.usefixtures("no_report")
def test_folds_by_group_and_by_rolling_origin(run, wavy):
    data = pd.read_csv("data.csv").assign(day=np.random.default_rng(0).permutation(200) // 20)
    data.to_csv("data.csv", index=False)
    later = [(np.flatnonzero(data["day"] < day), np.flatnonzero(data["day"] == day)) for day in range(5, 10)]
    for flag, folds, question in (
        ("--group", data["day"], "a new group"),
        ("--rolling", later, "the future"),
    ):
        done = run(f"compare data.csv --methods ml,type2 {flag} day --formula", "y ~ x")
        expected = bn.compare(bn.Model("y ~ x"), data, methods=["ml", "type2"], folds=folds).table
        columns = ["log_density", "diff_se"]
        assert_allclose(pd.read_csv("out/table.csv")[columns], expected[columns], rtol=1e-5)
        assert question in " ".join(done.out.split())


@pytest.mark.usefixtures("no_report")
def test_the_question_names_a_group_term_and_random_folds_on_a_series_get_a_warning(run):
    pd.read_csv("data.csv").assign(g=np.arange(200) % 10, t=np.arange(200)).to_csv("data.csv", index=False)
    for flags, question in (("", "a new row of a known group of 'g'"), ("--group g", "a new group of 'g'")):
        done = run(f"compare data.csv --methods laplace --folds 2 {flags} --formula", "y ~ x + (1 | g)")
        assert question in " ".join(done.out.split())
    for flags, warns in (("", True), ("--rolling t", False)):
        done = run(f"compare data.csv --methods laplace --folds 2 --ar1 t {flags} --formula", "y ~ x")
        assert (done.status, "give --rolling" in " ".join(done.err.split())) == (0, warns)


@pytest.mark.usefixtures("no_report")
def test_the_demo_shows_the_fast_methods_first(run):
    done = run("compare --methods type2,gibbs --folds 2 --draws 20 --tune 20")
    early = done.err.split("warning:")[0]
    assert "type2" in early
    assert "gibbs" not in early


def test_fit_can_write_its_report(run):
    assert run("fit data.csv --out fit.nc --report a/fit.html --formula", "y ~ x").status == 0
    assert "Verdict" in Path("a/fit.html").read_text(encoding="utf-8")


def test_the_flag_offers_every_family():
    assert tuple(SHAPES) == arguments.FAMILIES


def test_predictions_are_the_librarys(run, fit):
    data = pd.read_csv("data.csv")
    expected = bn.Model("y ~ s(x) + site").fit(data).predict(data).to_frame(0.8)
    assert_frame_equal(run("predict fit.nc data.csv --level 0.8").frame(), expected, rtol=1e-6)
    assert run("predict fit.nc data.csv --level 0.8 --out p.csv")[:2] == (0, "")
    assert_frame_equal(pd.read_csv("p.csv"), expected, rtol=1e-6)


def test_predict_keeps_every_row_and_matches_spellings(run, fit):
    Path("new.csv").write_text(
        "Visit\n SITE ; X \nnorthbay;0,5\nSOUTH;\nn/a;0,25\nSouth ;7\n", encoding="utf-16"
    )
    done = run("predict fit.nc new.csv --lines")
    new = pd.DataFrame({"site": ["North Bay", "south", None, "south"], "x": [0.5, np.nan, 0.25, 7]})
    assert done.frame()["line"].tolist() == [3, 4, 5, 6]
    assert_allclose(done.frame()["mean"], fit.predict(new).mean)
    missing, matched, *counts = done.err.splitlines()
    assert "'n/a' is read as missing" in missing
    assert "'northbay' is read as 'North Bay'" in matched
    assert counts == [
        "warning: 1 of 4 rows lie outside the training data and are extrapolated; the first is line 6.",
        "warning: 2 of 4 rows lack a value in 'x', 'site', and have empty predictions; the first is line 4.",
    ]


def test_predictions_can_carry_their_inputs_as_text(run):
    data = pd.read_csv("data.csv").rename(columns={"x": "mean"}).replace("south", "=1+1")
    data.to_csv("odd.csv", index=False)
    run("fit odd.csv --out fit.nc --formula", "y ~ mean + site")
    found = run("predict fit.nc odd.csv --inputs").frame()
    assert_allclose(found.pop("mean (input)"), data["mean"])
    assert set(found.pop("site")) == {"North Bay", "'=1+1"}
    assert_frame_equal(found, run("predict fit.nc odd.csv").frame())


@pytest.mark.parametrize("methods", ["ml,gibbs", "ml gibbs", "ml, Gibbs"])
def test_methods_may_be_separated_by_spaces(methods):
    found = arguments.parse(f"compare --methods {methods} data.csv --target y".split())
    assert (found.methods, found.file) == (["ml", "gibbs"], Path("data.csv"))


def test_the_default_methods_on_many_rows_come_with_a_warning(run, monkeypatch):
    def stopped(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(cross_validation, "compare", stopped)
    pd.concat([pd.read_csv("data.csv")] * 11).to_csv("many.csv", index=False)
    assert "slow on 2,200 rows" in run("compare many.csv --formula", "y ~ x").err
    assert "slow" not in run("compare many.csv --methods gibbs --formula", "y ~ x").err


def test_predict_keeps_a_row_that_happens_to_be_a_sum_and_owns_up_to_a_gap(run, fit):
    Path("new.csv").write_text("x,site\n" + "0.125,south\n" * 5 + "\n0.625,south\n")
    done = run("predict fit.nc new.csv")
    assert len(done.frame()) == 6
    assert "Line 7 is not a row of data" in done.err


def test_predict_keeps_apart_the_levels_that_the_fit_does(run, wavy):
    fit = bn.Model("y ~ g", noise="1").fit(wavy.assign(g=np.where(wavy["y"] > 0, "AA", "Aa")))
    fit.save("fit.nc")
    Path("new.csv").write_text("g\nAa\nAA\nAA\n")
    assert_allclose(
        run("predict fit.nc new.csv").frame()["mean"], fit.predict({"g": ["Aa", "AA", "AA"]}).mean
    )
    Path("new.csv").write_text("g\naa\n")
    assert run("predict fit.nc new.csv").status == 1


def test_a_level_called_total_keeps_its_rows(run):
    data = pd.read_csv("data.csv").assign(surgery=["total", "partial", "total", "partial", "partial"] * 40)
    data.to_csv("data.csv", index=False)
    for formula in ("y ~ x", "y ~ x + surgery"):
        assert run("fit data.csv --out fit.nc --formula", formula).err == ""
        expected = bn.Model(formula).fit(data).predict(data)
        assert_allclose(run("predict fit.nc data.csv").frame()["mean"], expected.mean, atol=1e-6)


@pytest.mark.parametrize("genes", [["AA", "Aa", "aa", "AA"], ["AaBb", "AABB", "aabb", "NA"]])
def test_as_typed_keeps_the_labels_that_a_warning_names(run, wavy, genes):
    wavy.assign(gene=genes * 50).to_csv("data.csv", index=False)
    command = ["fit data.csv --out fit.nc --formula", "y ~ x + gene"]
    assert "--as-typed" in run(*command).err
    assert run(*command, "--as-typed").err == ""
    found = run("predict fit.nc data.csv --inputs --as-typed")
    assert [line.split(",")[1] for line in found.out.splitlines()[1:5]] == genes
    assert found.frame()["mean"].notna().all()


def test_predict_takes_a_cell_of_two_lines_for_one(run, fit):
    Path("new.csv").write_text('x,site,remark\n0.5,south,"windy,\nthen wet"\n0.25,south,dry\n')
    done = run("predict fit.nc new.csv --lines")
    assert done.frame()["line"].tolist() == [2, 4]
    assert run("predict fit.nc new.csv").err == ""


def test_predictions_are_utf8_whatever_the_locale(run, monkeypatch):
    pd.read_csv("data.csv").replace("south", "Zürich").to_csv("data.csv", index=False)
    run("fit data.csv --out fit.nc --formula", "y ~ site")
    written = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written, "ascii"))
    assert run("predict fit.nc data.csv --inputs").status == 0
    assert "Zürich" in written.getvalue().decode()


WRITERS = {
    "csv": lambda data, path: data.to_csv(path, index=False),
    "semicolons": lambda data, path: data.to_csv(path, index=False, sep=";", decimal=",", encoding="cp1252"),
    "tabs": lambda data, path: data.to_csv(path, sep="\t", encoding="utf-16", quoting=csv.QUOTE_ALL),
    "xlsx": lambda data, path: data.to_excel(path, index=False, engine="openpyxl"),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("seed", range(3))
def test_a_file_and_the_frame_that_it_was_written_from_give_the_same_fit(run, writer, seed):
    rng, n = np.random.default_rng(seed), 80
    words = ["total", "Average", "None", "Na", "# 2", "a, b", 'say "x"', "two\nlines", "Zürich", "Note: x"]
    data = pd.DataFrame(
        {
            "word": rng.choice(rng.choice(words, 6, replace=False), n),
            "x": np.where(rng.random(n) < 0.05, np.nan, rng.normal(size=n) * 10.0 ** rng.integers(-8, 8)),
            "count": rng.integers(-3, 2000, n),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 9000, n), unit="h"),
            "wait": pd.to_timedelta(rng.integers(0, 200_000, n), unit="s"),
            "flag": rng.random(n) < 0.5,
            "code": pd.Categorical(rng.choice(["00060", "00065", "12000"], n)),
        }
    )
    effects = sum(
        rng.normal() * column.rank(pct=True).fillna(0) for _, column in data.astype({"code": str}).items()
    )
    data["y"] = effects + rng.normal(0, 0.2, n)
    formula = f"y ~ {' + '.join(data.columns[:-1])}"
    path = f"frame.{writer}"
    WRITERS[writer](data, path)
    assert run(f"fit {path} --out fit.nc --noise 1 --method type2 --formula", formula).status == 0
    with warnings.catch_warnings(action="ignore"):
        expected = bn.Model(formula, noise="1").fit(data, "type2").predict(data).to_frame()
    found = run(f"predict fit.nc {path}").frame()
    assert_allclose(found[["mean", "variance"]], expected[["mean", "variance"]], rtol=1e-5, atol=1e-7)


def test_a_model_without_inputs_predicts_each_row(run):
    run("fit data.csv --out fit.nc --formula", "y ~ 1")
    assert len(run("predict fit.nc data.csv").frame()) == 200


def test_flags_settle_an_ambiguous_file(run):
    rows = "".join(f"0{day}/02/2024;{day * 7 % 5 + 1},{day}00\n" for day in range(1, 10))
    Path("odd.csv").write_text(f"день;y\n{rows}", encoding="cp1251")
    command = ["fit odd.csv --out fit.nc --noise 1 --formula", "y ~ день"]
    for flag in ("--encoding cp1251", "--decimal comma", "--dates dmy"):
        refused = run(*command)
        assert refused.status == 1
        assert flag.split()[0] in refused.err
        command.append(flag)
    assert run(*command).status == 0
    layout = bn.load("fit.nc")._fitted.layout
    first = {name: each.decode(layout.table.values[name])[0] for name, each in layout.columns.items()}
    assert (first["день"], first["y"]) == (pd.Timestamp("2024-02-01"), 3.1)


@pytest.mark.parametrize("terms", ["x + (1 | plate)", "(1 | plate)"])
def test_a_file_without_a_grouping_is_of_a_new_level(run, wavy, terms):
    wavy.assign(plate=np.arange(200) // 20).to_csv("plates.csv", index=False)
    assert run("fit plates.csv --noise 1 --out fit.nc --formula", f"y ~ {terms}").status == 0
    done = run("predict fit.nc data.csv")
    assert_allclose(done.frame()["variance"], bn.load("fit.nc").predict(wavy).variance)
    assert "no column 'plate'" in done.err
    assert "no column" not in run("predict fit.nc plates.csv").err


def test_the_code_of_a_report_makes_the_marks_of_bounds(run, assay):
    assert run("fit cells.csv --noise 1 --out fit.nc --formula", "y ~ x").status == 0
    fit, names = bn.load("fit.nc"), {"bn": bn, "data": pd.read_csv("cells.csv")}
    exec("\n".join(recipe.fit_code(fit._fitted)), names)
    assert_allclose(names["fit"].summary()["mean"], fit.summary()["mean"], rtol=1e-6)
    result = bn.compare(names["model"], names["data"], methods="ml", folds=2)
    names["data"] = pd.read_csv("cells.csv")
    exec("\n".join(recipe.comparison_code(result)), names)
    assert_allclose(names["result"].scores, result.scores)
