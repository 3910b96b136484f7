"""gp() beside group terms and under AR1, against dense Gaussians and on rows that could fool its lengths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import jacobian
from scipy import signal, special, stats
from sklearn.gaussian_process.kernels import Matern

import bayesnoise as bn
from bayesnoise.fitting import processes
from bayesnoise.fitting.assembly import problem_of
from bayesnoise.fitting.repeats import condensed
from bayesnoise.inference.mode import optimise
from bayesnoise.inference.mode.evidence import log_evidence
from bayesnoise.inference.mode.length_scales import LengthEvidence, absorbed_by, length_penalty
from bayesnoise.inference.mode.screening import Screen
from bayesnoise.results.fit import fitted_of

pytestmark = pytest.mark.filterwarnings("ignore:.*are extrapolated")
IN_TIME = bn.AR1("t")


def grouped(levels, rows, *, constant=False, noise=0.15, seed=0):
    """With `constant`, the rows of a level have the same inputs."""
    rng = np.random.default_rng(seed)
    g = np.arange(levels).repeat(rows)
    a, b = rng.uniform(size=(2, levels))[:, g] if constant else rng.uniform(size=(2, len(g)))
    truth, effect = np.sin(8 * a) * np.cos(5 * b), 0.3 * rng.standard_normal(levels)[g]
    y = truth + effect + noise * rng.standard_normal(len(g))
    return pd.DataFrame({"a": a, "b": b, "g": g, "h": np.arange(len(g)) % 5, "y": y, "truth": truth})


def correlated(rows, rho, seed=0):
    noise = np.random.default_rng(seed).standard_normal(rows)
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise)


def series(rows):
    data = grouped(rows, 1)
    return data.assign(t=np.arange(rows) ** 1.1, y=data["truth"] + 0.3 * correlated(rows, 0.8))


def rms(x):
    return np.sqrt(np.mean(np.square(x)))


@pytest.mark.parametrize("others", ["(1 + a | g)", "(1 | g) + (1 | h)", "AR1"])
def test_the_evidence_and_its_gradient_are_those_of_the_dense_bound(others):
    """With fewer points than sites, some of which repeat, and noise that varies."""
    is_series = others == "AR1"
    data = (series(40) if is_series else grouped(10, 4)).round({"a": 1, "b": 1})
    formula = "y ~ gp(a, b, k=8)" + ("" if is_series else f" + {others}")
    layout = fitted_of(bn.Model(formula, "a", correlation=IN_TIME if is_series else None).fit(data)).layout
    mode, (_, process, block) = optimise.type2(problem_of(layout)), layout.mean.processes[0]
    prior, sites, scales = mode.marginal.problem.w_prior, process.sites(layout.table), mode.start.w_log_sd
    rows = processes._linearised(Screen.both(mode)[0], layout, exact=True)
    groupings = list(processes._groupings(layout.mean, layout.table, scales))[-1:]
    absorbed = absorbed_by(groupings, rows.weight, sites.of_row, sites.values, process.points)
    matrix, z = layout.mean.rows(layout.table), process.points
    evidence = LengthEvidence(rows, matrix, block.columns, prior, *sites, z, absorbed)

    x, t = sites.values[sites.of_row], layout.law.target_map.forward(layout.target)[0]
    sd = np.exp(-layout.psi @ mode.point.u[: layout.noise.width] / 2)
    noise = np.diag(sd**2)
    if is_series:
        times = data["t"].to_numpy()
        noise = np.outer(sd, sd) * mode.law.rho ** (np.abs(times[:, None] - times) / layout.history.step)

    def of_groups(log_sd):
        for each in () if is_series else prior.populations:
            root = np.kron(each.root(log_sd[each.scales]), np.eye(each.levels))
            yield (columns := layout.phi[:, each.columns] @ root) @ columns.T

    held = noise + sum(list(of_groups(scales))[-1:])

    def dense(logs):
        kernel, variance = Matern(np.exp(logs[:2]), nu=2.5), np.exp(2 * logs[2])
        kept = kernel(x, z) @ np.linalg.solve(kernel(z), kernel(z, x))
        covariance = 25 + variance * kept + sum(of_groups(logs[2:])) + noise
        missed = 0.5 * variance * np.trace(np.linalg.solve(held, kernel(x) - kept))
        priors = length_penalty(np.exp(logs[:2]))[0] + prior.scale_penalty(logs[2:])
        for each in () if is_series else prior.populations:  # the dense density has these normalisers
            priors -= each.levels * np.log(each.root(logs[2:][each.scales]).diagonal()).sum()
        return priors - len(z) * logs[2] + missed - stats.multivariate_normal.logpdf(t, cov=covariance)

    logs = np.random.default_rng(0).normal(0, 0.5, (2, 2 + len(scales)))
    one, other = (evidence.at(np.exp(each[:2]), each[2:]) for each in logs)
    assert_allclose(one.cost - other.cost, dense(logs[0]) - dense(logs[1]), rtol=1e-6)
    assert_allclose(one.gradient, jacobian(dense, logs[0]), rtol=1e-5, atol=1e-5)


def test_the_noise_of_a_series_is_linearised_with_the_slope_and_the_curvature_of_its_fit():
    fit = bn.Model("y ~ a", noise="gp(a, b, k=6)", correlation=IN_TIME).fit(series(60))
    mode = optimise.type2(fitted_of(fit).problem())
    rows, sums = Screen.both(mode)[1], mode.point.sums
    assert_allclose(rows.slope @ rows.matrix, -sums.gradient[:-1], atol=1e-9)
    assert_allclose(rows.matrix.T * rows.curvature @ rows.matrix, sums.expected[:-1, :-1], atol=1e-9)


@pytest.mark.parametrize(("constant", "noise"), [(False, 0.15), (True, 0.15), (True, 0.001)])
def test_groups_do_not_take_the_surface(constant, noise):
    """The last has far fewer points than its precise repeats call for."""
    model, new = bn.Model("y ~ gp(a, b, k=50) + (1 | g)", noise="1"), grouped(300, 1, seed=1)
    fit = model.fit(grouped(200, 3, constant=constant, noise=noise))
    assert rms(fit.predict(new, exclude="g").mean - new["truth"]) < 0.15
    assert fit.summary().loc["mean.(1 | g).sd", "mean"] == pytest.approx(0.3, abs=3 * 0.3 / np.sqrt(200))


def test_nor_do_large_groups_whose_inputs_are_nearly_constant():
    data, new = grouped(100, 34, constant=True, noise=0.003), grouped(300, 1, seed=1)
    data["a"] += 1e-4 * np.random.default_rng(1).standard_normal(len(data))
    fit = bn.Model("y ~ gp(a, b, k=30) + (1 | g)", noise="1").fit(data)
    assert rms(fit.predict(new, exclude="g").mean - new["truth"]) < rms(new["truth"]) / 2


@pytest.mark.parametrize("height", [0, 1])
def test_a_wave_is_told_from_correlated_noise(height):
    t = np.arange(400)
    data = {"t": t, "y": height * np.sin(t / 10) + 0.4 * correlated(400, 0.5)}
    found = bn.Model("y ~ gp(t)", noise="1", correlation=IN_TIME).fit(data).summary()["mean"]
    assert found["rho"] == pytest.approx(0.5, abs=3 * np.sqrt(0.75 / 400))
    assert (found["mean.gp(t).length[t]"] < 100) == height


def test_a_forecast_holds_what_the_columns_leave_out_of_both_rows():
    data = series(60)
    fit = bn.Model("y ~ gp(a, b, k=5)", noise="1", correlation=IN_TIME).fit(data, "type2")
    last, fitted = data.iloc[-1], fitted_of(fit)
    layout, posterior, rho = fitted.layout, fitted.posterior, fit.summary().loc["rho", "mean"]
    process, gap = layout.mean.processes[0].process, 0.1
    new = pd.DataFrame({"a": last["a"] + np.array([0, 0.1, 9]), "b": last["b"]})
    new["t"] = last["t"] + gap * layout.history.step
    both = layout.read(pd.concat([new, data[-1:]]))
    sites, kernel, z = process.sites(both), Matern(process.lengths, nu=2.5), process.points
    x, phi = sites.values[sites.of_row], layout.mean.matrix(both)
    left = process.sd**2 * (kernel(x) - kernel(x, z) @ np.linalg.solve(kernel(z), kernel(z, x)))
    step = np.column_stack([np.eye(3), np.full(3, -(rho**gap))])
    expected = layout.scale**2 * np.diag(step @ (phi @ posterior.w_factor.covariance @ phi.T + left) @ step.T)
    half_width = np.ptp(fit.predict(new).mean_interval(), axis=0) / 2
    assert_allclose(half_width, special.ndtri(0.95) * np.sqrt(expected), rtol=1e-4)
    assert_allclose(fit.predict(new).draws(8000).mean.var(axis=0)[[0, 2]], expected[[0, 2]], rtol=0.07)


def test_condensed_repeats_leave_the_evidence_of_groups_as_it_is():
    fit = bn.Model("y ~ gp(a, b, k=20) + (1 | g)", noise="(1 | g)").fit(grouped(30, 6, constant=True))
    layout = fitted_of(fit).layout
    assert len(condensed(layout)) == 60
    whole, short = (optimise.type2(problem_of(each)) for each in (layout, condensed(layout)))
    assert_allclose(log_evidence(short), log_evidence(whole), atol=1e-4)


def test_lengths_from_some_of_the_rows_serve_all_of_them():
    for formula, data, correlation in (("+ (1 | g)", grouped(150, 4), None), ("", series(600), IN_TIME)):
        fitted = fitted_of(bn.Model(f"y ~ gp(a, b, k=40) {formula}", "1", correlation=correlation).fit(data))
        layout = processes.learn_processes(fitted.layout, 300).layout
        assert (len(layout), layout.mean.groups) == (600, fitted.layout.mean.groups)
        # A longer length and a larger sd draw much the same surface, so the surfaces are compared.
        problems = [problem_of(each) for each in (layout, fitted.layout)]
        some, whole = (each.whole()[0] @ optimise.type2(each).start.w for each in problems)
        assert rms(some - whole) * layout.scale < 0.15 * np.sqrt(40 / 600)  # the error of a fit


def test_new_levels_updates_and_files(tmp_path):
    data = grouped(40, 6)
    fit = bn.Model("y ~ gp(a, b, k=40) + (1 | g)", noise="gp(a, k=5) + (1 | g)").fit(data[:180], "type2")
    rows, sd = data[180:], fit.summary().loc["mean.(1 | g).sd", "mean"]
    found = fit.predict(rows)
    assert_allclose(found.model_variance, fit.predict(rows, exclude="g").model_variance + sd**2)
    assert_allclose(found.draws(8000).mean.var(axis=0), found.model_variance, rtol=0.08)
    assert (fit.update(rows).predict(rows).model_variance < found.model_variance).all()
    fit.save(tmp_path / "fit.nc")
    assert_allclose(bn.load(tmp_path / "fit.nc").predict(rows).variance, found.variance)
