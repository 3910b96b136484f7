"""How the command line ends on bad input, a full disk or a closed pipe, and what it keeps quiet."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import bayesnoise as bn
from bayesnoise.cli import commands
from bayesnoise.comparison import held_out


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ([""], 2, "COMMAND"),
        (["compare data.csv"], 2, "--target COLUMN or --formula"),
        (["compare --methods laplace,mcmc"], 2, "'mcmc' is not one of"),
        (["compare --folds 1"], 2, "at least 2"),
        (["compare --seed -1"], 2, "at least 0"),
        (["compare data.csv --target x --formula", "y ~ x"], 2, "keep one"),
        (["compare data.csv --formula", "y ~ x", "--formula", "x ~ y"], 2, "the same target"),
        (
            ["compare --noise 1 --noise x --noise 1 --formula", "y ~ x", "--formula", "y ~ 1"],
            2,
            "one for each",
        ),
        (["compare data.csv --transform none --formula", "log(y) ~ x"], 2, "keep one"),
        (["compare --group site --rolling x"], 2, "not allowed with"),
        (["fit data.csv --target y --out fit.nc --report ./fit.nc"], 2, "the same file"),
        (["predict fit.nc data.csv --quantiles 3,50,97"], 2, "not a list of probabilities"),
        (["compare data.csv --censored site --formula", "y ~ x"], 1, "says nothing of a side"),
        (["fit data.csv --target y"], 2, "--out"),
        (["compare nowhere.csv --target y"], 1, "nowhere.csv: no such file"),
        (["compare data.csv --target sight"], 1, "Did you mean 'site'?"),
        (["compare data.csv --formula", "y ~ s(x"], 1, "can't be read"),
        (["compare data.csv --formula", "y ~ s(site)"], 1, "'North Bay' in line 2"),
        (["compare data.csv --formula", "y ~ basis(x)"], 1, "from Python"),
        (["compare typo.csv --target y"], 1, "line 3, column 'x': '2o' is not a number"),
        (["compare four.csv --formula", "y ~ x"], 1, "too few for 10 folds"),
        (["fit two.csv --out fit.nc --formula", "y ~ x"], 1, "at least 3"),
        (["predict nowhere.nc data.csv"], 1, "no file nowhere.nc"),
        (["predict two.csv data.csv"], 1, "not a fit"),
        (["predict two.csv data.csv --level 90"], 1, "between 0 and 1"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(run, command, status, message):
    Path("typo.csv").write_text("x,y\n1,1\n2o,2\n3,4\n4,3\n")
    Path("four.csv").write_text("x,y\n1,1\n2,2\n3,4\n4,3\n")
    Path("two.csv").write_text("x,y\n1,1\n2,3\n")
    before = sorted(os.listdir())
    done = run(*command)
    assert (done.status, done.out) == (status, "")
    (line,) = done.err.splitlines()
    assert line.startswith("error: ")
    assert message in line
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit data.csv --target y --out ./data.csv", "overwrite the input"),
        ("fit data.csv --target y --out link.csv", "overwrite the input"),
        ("compare data.csv --target y --out .", "overwrite the input"),
        ("predict fit.nc data.csv --out fit.nc", "overwrite the input"),
        ("predict fit.nc data.csv --out data.csv", "overwrite the input"),
        ("fit data.csv --target y --out new.nc --report data.csv", "overwrite the input"),
        ("fit data.csv --target y --out .", "folder"),
        ("compare --out data.csv/results", "Can't write"),
    ],
)
def test_a_bad_output_is_refused_before_the_work(run, monkeypatch, command, message):
    Path("link.csv").symlink_to("data.csv")
    Path("table.csv").hardlink_to("data.csv")
    Path("fit.nc").write_text("a fit")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for work in ("models_and_rows", "load"):
        monkeypatch.setattr(commands, work, lambda *_: pytest.fail("the work began"))
    done = run(command)
    assert done.status == 1
    assert message in done.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_interrupted_write_keeps_the_old_file(run, fit, monkeypatch):
    def interrupted(frame, path, **_):
        path.write_text("half")
        raise KeyboardInterrupt

    Path("p.csv").write_text("old")
    monkeypatch.setattr(commands, "write_csv", interrupted)
    assert run("predict fit.nc data.csv --out p.csv") == (130, "", "error: Interrupted.\n")
    assert Path("p.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["data.csv", "fit.nc", "p.csv"]


def test_a_full_disk_still_shows_the_table(run, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(commands, "write_csv", full)
    done = run("compare --methods type2 --folds 2")
    assert (done.status, done.err) == (1, f"error: {Path('out/table.csv')}: No space left on device.\n")
    assert "log_density" in done.out


def test_compare_fails_when_every_method_does(run, monkeypatch):
    monkeypatch.setattr(held_out, "timed_fit", lambda *_: 1 / 0)
    done = run("compare --methods type2 --folds 2")
    assert done.status == 1
    assert "No method could be scored" in done.err.splitlines()[-1]


def test_a_closed_pipe_gets_no_traceback(fit):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "bayesnoise", "predict", "fit.nc", "data.csv"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.returncode == 141
    assert done.stderr == "error: The pipe was closed before all the output was written.\n"


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "bayesnoise", "compare", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--formula" in done.stdout
    assert "argparse" in loaded
    assert not loaded & {"numpy", "pandas", "scipy", "matplotlib", "numba", "pymc"}


def test_a_librarys_notice_of_future_changes_is_not_shown(run, monkeypatch):
    def noisy(_):
        warnings.warn("A refactor is coming.", FutureWarning, stacklevel=1)
        warnings.warn("Check the fit.", bn.FitWarning, stacklevel=1)

    monkeypatch.setattr(commands, "compare", noisy)
    with warnings.catch_warnings(action="always"):
        assert run("compare").err == "warning: Check the fit.\n"
