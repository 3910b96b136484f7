"""`from_draws`. The runs here are a model's own variables at scattered points, so that nothing is sampled."""

import functools
import runpy
from pathlib import Path

import arviz_base
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from pymc_models import (
    LINE,
    NEW,
    NO_POTENTIALS,
    ON_A_DESIGN,
    WIDE,
    build,
    interpreted,
    predict,
    scattered,
    simulate,
)
from scipy import special, stats

import bayesnoise as bn
from models import heteroscedastic

pytestmark = [NO_POTENTIALS, pytest.mark.filterwarnings("ignore:These draws carry no sampler statistics")]


@pytest.fixture(autouse=True)
def _interpreted():
    with interpreted():
        yield


@functools.cache
def run(name):
    data = simulate(name, 40)
    design = (WIDE if name == "sparse" else LINE).design(data, weights=np.arange(40) % 2 + 1)
    return data, design, scattered(build(name, design, data))


def from_scratch(design, likelihood=pm.Normal):
    """A model as a user might write it, with none of the records that those of `models/` keep."""
    with pm.Model() as model:
        w, u = pm.Normal("w", shape=2), pm.Normal("u", shape=2)
        likelihood("t", design.phi @ w, pm.math.exp(-(design.psi @ u) / 2), observed=design.t)
    return model


@pytest.mark.parametrize("name", ON_A_DESIGN)
def test_pymc_and_the_fit_predict_the_same_distribution(name):
    data, design, trace = run(name)
    model = build(name, design, data, **({"predict": True} if name == "collapsed" else {}))
    assert [model.named_vars_to_dims[each] for each in "wu"] == [("w_dim",), ("u_dim",)]
    rows = pd.concat([NEW] * 10)
    values = {"phi": design.at(rows).phi, "psi": design.at(rows).psi}
    values |= {"errors": rows[["se"]].to_numpy()} if name == "known_errors" else {}
    prediction = bn.from_draws(design, trace).predict(rows)
    pit = np.array([prediction.cdf(t) for t in predict(model, trace, values, "t")])
    assert all(stats.kstest(pit[:, i::3].ravel(), "uniform").pvalue > 1e-4 for i in range(3))


@pytest.mark.filterwarnings("ignore:.*targets lie so far out")
def test_student_t_draws_are_scored_as_student_t():
    _, design, trace = run("student_t")
    (w,), (u,), (nu,) = (trace.posterior[name].to_numpy() for name in ("w", "u", "nu"))
    new = design.at(NEW.assign(y=60.0))
    each = stats.t(nu, new.phi @ w.T, np.exp(-new.psi @ u.T / 2)).logpdf(new.t[:, None])
    expected = special.logsumexp(each, axis=1, b=1 / len(nu)) - np.log(design.scale)
    assert_allclose(bn.from_draws(design, trace).predict(NEW).log_density(60), expected)


def test_collapsed_draws_get_w_from_its_conditional():
    _, d, trace = run("collapsed")
    w, scores = bn.from_draws(d, trace)._fitted.posterior.w[0], []
    given = (trace.posterior[name].to_numpy()[0] for name in ("u", "w_prior_sd"))
    for drawn, u, sd in zip(w, *given, strict=True):
        weighted = d.phi.T * d.weights * np.exp(d.psi @ u)
        precision = weighted @ d.phi + np.diag(sd**-2)
        scores += [*np.linalg.cholesky(precision).T @ (drawn - np.linalg.solve(precision, weighted @ d.t))]
    assert stats.kstest(scores, "norm").pvalue > 1e-4


@pytest.mark.parametrize("name", ON_A_DESIGN)
@pytest.mark.filterwarnings("ignore:The score of .* is unreliable")
def test_each_run_is_saved_and_compared(name, tmp_path):
    data, design, trace = run(name)
    with pytest.warns(bn.FitWarning, match="unchecked approximation"):
        fit = bn.from_draws(design, trace)
    fit.save(tmp_path / "fit.nc")
    loaded = bn.load(tmp_path / "fit.nc")
    assert loaded.predict(NEW).to_frame().equals(fit.predict(NEW).to_frame())
    table = bn.compare_fits({name: loaded, "ours": LINE.fit(data, weights=design.weights)}).table
    assert np.isfinite(table["log_density"]).all()
    assert not table.loc[name, "reliable"]


@pytest.mark.parametrize("name", ON_A_DESIGN)
def test_draws_from_another_design_are_refused(name):
    data, design, trace = run(name)
    model = WIDE if name == "sparse" else LINE
    other_target = model.design(data.assign(y=data.y + (data.index == 5)), weights=design.weights)
    for other in other_target, model.design(data), bn.Model("y ~ x + se").design(data):
        with pytest.raises(ValueError, match="design that the model was built on"):
            bn.from_draws(other, trace)


def test_a_fit_with_stated_errors_predicts_from_their_column():
    fit = bn.from_draws(*run("known_errors")[1:])
    added = fit.predict(NEW).noise_variance - fit.predict(NEW.assign(se=0)).noise_variance
    assert_allclose(added, NEW["se"] ** 2, atol=1e-9)
    assert_allclose(fit.predict(NEW[["x"]]).variance, fit.predict(NEW.assign(se=0)).variance)


def test_a_copy_with_another_likelihood_is_refused(tmp_path):
    copy, design = tmp_path / "mine.py", LINE.design(simulate(n=20))
    source = Path(heteroscedastic.__file__).read_text(encoding="utf-8")
    copy.write_text(source.replace("pm.Normal)", "pm.Logistic)"), encoding="utf-8")
    with pytest.raises(ValueError, match="declares Logistic noise, which is none of those"):
        bn.from_draws(design, scattered(runpy.run_path(str(copy))["build"](design), 5))


def test_a_declaration_is_verified_and_not_believed():
    _, design, trace = run("student_t")
    false = trace.copy()
    false["constant_data"] = trace["constant_data"].to_dataset().assign_coords(declared_noise=["Normal"])
    with pytest.raises(ValueError, match="not that of Normal noise, as its model declares"):
        bn.from_draws(design, false)
    undeclared = bn.from_draws(design, trace.posterior.to_dataset())
    assert undeclared.summary().equals(bn.from_draws(design, trace).summary())


@pytest.mark.parametrize("name", ["student_t", "known_errors"])
def test_a_copy_of_a_released_model_declares_nothing_and_is_accepted(name):
    data, design, _ = run(name)
    released = runpy.run_path(str(Path(__file__).parents[1] / "data" / f"released_{name}.py"))["build"]
    model = released(design, **({"errors": data["se"]} if name == "known_errors" else {}))
    trace = scattered(model, 5)
    assert "declared_noise" not in model.coords
    for fit in bn.from_draws(design, trace), bn.from_draws(design, trace, model=model):
        total = fit.to_arviz().log_likelihood["t"].sum("row")
        assert_allclose(total, trace.posterior["total_log_likelihood"])


def test_weights_and_the_floor_are_in_the_pointwise_log_likelihood():
    data = simulate(n=20).assign(y=lambda d: (d.y / 4).round())
    design = LINE.design(data, weights=np.arange(20) % 2 + 1)
    trace = scattered(model := heteroscedastic.build(design), 5)
    fit = bn.from_draws(design, trace.posterior.to_dataset().drop_vars("total_log_likelihood"), model=model)
    assert not model.potentials
    assert_allclose(fit.predict(NEW).variance, bn.from_draws(design, trace).predict(NEW).variance)


def test_a_fixed_nu_is_marked_and_has_not_failed():
    design = LINE.design(data := simulate("student_t", 100))
    exact = LINE.fit(data, "gibbs").to_arviz().posterior
    with pm.Model() as model:
        w, u = pm.Normal("w", shape=2), pm.Normal("u", shape=2)
        bn.pymc_target(design, design.phi @ w, pm.math.exp(-(design.psi @ u) / 2), pm.StudentT, nu=4)
    assert model["nu"].eval() == 4
    shape = exact["w"].shape[:2]
    draws = {"w": exact["w"].to_numpy(), "u": exact["u"].to_numpy(), "nu": np.full(shape, 4.0)}
    trace = arviz_base.from_dict({"posterior": draws, "sample_stats": {"diverging": np.zeros(shape, bool)}})
    fit = bn.from_draws(design, trace, model=model)
    row = fit.summary().loc["nu"]
    assert fit.converged
    assert "nu 4 (fixed)" in repr(fit)
    assert (row["mean"], row["measures"]) == (4, "degrees of freedom (fixed)")
    assert row[["sd", "r_hat", "ess_bulk"]].isna().all()
    assert bn.diagnose(fit).trusted


@pytest.mark.filterwarnings(
    "ignore:The chains disagree", "ignore:The smallest effective", "ignore:.*draws diverged"
)
def test_a_model_from_scratch_must_show_its_likelihood():
    design = LINE.design(simulate(n=20))
    model, short = from_scratch(design), {"tune": 5, "chains": 1, "progressbar": False, "quiet": True}
    trace = pm.sample(10, model=model, nuts_sampler="pymc", cores=1, random_seed=0, **short)
    with pytest.raises(ValueError, match="does not show what its likelihood is"):
        bn.from_draws(design, trace)
    with pytest.raises(ValueError, match="none of those"):
        bn.from_draws(design, trace, model=from_scratch(design, pm.Laplace))
    with pytest.warns(bn.FitWarning) as caught:
        fit = bn.from_draws(design, trace, model=model)
    assert any("effective sample size" in str(each.message) for each in caught)
    mean = design.at(NEW).phi @ trace.posterior["w"].mean(["chain", "draw"]).to_numpy()
    assert_allclose(fit.predict(NEW).mean, design.offset + design.scale * mean)
    pm.compute_log_likelihood(trace, model=model, progressbar=False)
    assert_allclose(bn.from_draws(design, trace).predict(NEW).mean, fit.predict(NEW).mean)


def test_bad_arguments():
    data, design, trace = run("heteroscedastic")
    with pytest.raises(TypeError, match=r"Model\.design"):
        bn.from_draws(LINE, trace)
    with pytest.raises(TypeError, match="no posterior group"):
        bn.from_draws(design, {"w": 1})
    with pytest.raises(ValueError, match="no variable 'w'"):
        bn.from_draws(design, trace.posterior.to_dataset().drop_vars("w"))
    with pytest.raises(ValueError, match="sample your model again"):
        bn.from_draws(design, trace).update(data)
