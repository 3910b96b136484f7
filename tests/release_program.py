"""A program written against release 8d8d950, on its public API alone. Never adapt it to a later one.

Each part yields named numbers. Run as a script, with that release on the path, it writes them to
data/release_numbers.json. It picks rows and columns by name, so that new ones do not disturb it.
"""

import contextlib
import functools
import json
import tempfile
import warnings
from pathlib import Path

import arviz_base
import numpy as np
import pandas as pd
import pymc as pm

import bayesnoise as bn
from bayesnoise.cli import main

NUMBERS = Path(__file__).parent / "data" / "release_numbers.json"
SEEDS = 30  # runs of each sampled part, whose spread is its Monte Carlo error
OPTIMISERS = ["ml", "type2", "laplace"]
COLUMNS = ["mean", "noise_variance", "model_variance", "variance", "lower", "upper"]
ROWS = ["mean.intercept", "mean.x", "noise.intercept", "noise.x"]
NEW = pd.DataFrame({"x": [1.5, 2.2, 2.9], "z": [0.7, 0.2, 0.5], "g": list("abc"), "y": [13.5, 13.0, 16.0]})
LINE = bn.Model("y ~ x")
FORMULAS = {
    "smooth": ("y ~ s(x) + z + g", "s(x)"),
    "by level": ("y ~ s(x, by=g)", "g"),
    "surface": ("y ~ s(x, z)", "log(x)"),
    "product": ("y ~ x * z + x:g", "x"),
    "bases": ("y ~ poly(x, 3) + s(z, period=1, k=6)", "rbf(x, k=3, lo=1, hi=3)"),
}


def simulate(n=150, seed=0):
    rng = np.random.default_rng(seed)
    x, z, level = rng.uniform(1, 3, n), rng.uniform(size=n), np.arange(n) % 3
    y = 10 + 2 * x + np.sin(4 * x) + z + 0.4 * level + 0.3 * x * rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "g": np.array(list("abc"))[level], "y": y})


def predicted(name, fit):
    prediction = fit.predict(NEW)
    yield f"{name}: frame", prediction.to_frame(0.8)[COLUMNS]
    yield f"{name}: log density", prediction.log_density(NEW["y"])


def summarised(name, fit, rows=ROWS):
    yield f"{name}: summary", fit.summary(0.8).loc[rows, ["mean", "sd", "lower", "upper"]]


def optimisers():
    for method in OPTIMISERS:
        for name, (formula, noise) in FORMULAS.items():
            yield from predicted(f"{method}, {name}", bn.Model(formula, noise).fit(simulate(), method))
        yield from summarised(method, LINE.fit(simulate(), method=method))


def predictions():
    prediction = bn.Model("y ~ s(x)").fit(simulate()).predict(NEW)
    yield "moments", [prediction.mean, prediction.noise_variance, prediction.model_variance]
    yield "cdf", prediction.cdf(NEW["y"])
    yield "quantile", prediction.quantile([0.05, 0.5, 0.99])
    yield "noise quantile", prediction.noise_quantile(0.3)
    for name in ("interval", "mean_interval", "noise_interval"):
        interval = getattr(prediction, name)(level=0.5)
        yield name, [interval.lower, interval.upper]
    yield "shapes", [prediction.sample(5, seed=1).shape, prediction.draws(4, seed=1).noise_variance.shape]
    beyond = bn.Model("y ~ s(x)").fit(simulate()).predict({"x": [0.5, 2, 3.5]})
    yield "beyond the data", beyond.to_frame()[[*COLUMNS, "extrapolated"]]


def priors():
    slopes = {"mean.x": bn.Normal(1.5, sd=0.1), "noise.x": bn.Normal(-1, 0.2)}
    models = {
        "slopes": bn.Model("y ~ x", priors=slopes),
        "intercept": bn.Model("y ~ x", priors={"mean.intercept": bn.Normal(10, 0.2)}),
        "wiggles": bn.Model("y ~ s(x)", "x", priors={"mean.s(x).sd": bn.Normal(0.1, 0.05)}),
        "sigma": bn.Model("y ~ x", noise="1", priors={"sigma": bn.Normal(0.7, 0.05)}),
        "known sigma": bn.Model("y ~ x", noise="1", priors={"sigma": bn.Normal(2, sd=1e-6)}),
        "paper": bn.Model("y ~ rbf(x, k=4, lo=1, hi=3)", precision=(0.01, 0.1), standardize=False),
    }
    for method in OPTIMISERS:
        for name, model in models.items():
            yield from predicted(f"{method}, {name}", model.fit(simulate(40), method))
    yield from summarised("slopes", models["slopes"].fit(simulate(40)))


def weights_and_updates():
    data, weights = simulate(), np.arange(150) % 4 + 0.5
    for method in OPTIMISERS:
        yield from predicted(f"{method}, weights", LINE.fit(data, method, weights=weights))
    yield from predicted("weights by name", LINE.fit(data.assign(n=weights), weights="n"))
    yield from predicted("missing", LINE.fit(data.assign(x=data["x"].mask(data.index < 5)), missing="drop"))
    yield from predicted("update", LINE.fit(data).update(simulate(50, seed=1), weights=weights[:50]))


def designs():
    design = bn.Model("y ~ s(x, k=6) + g", noise="x").design(simulate())
    new = design.at(NEW)
    yield "scaling", [design.offset, design.scale, len(design)]
    yield "columns", np.column_stack([new.phi, new.psi, new.t])
    yield "blocks", [[block.start, len(block.labels), block.side == "mean"] for block in design.blocks]


def comparisons():
    data, test = simulate(), simulate(40, seed=1)
    scores = ["log_density", "median", "worst", "diff", "diff_se", "coverage90"]
    table = bn.compare(LINE, data, methods=OPTIMISERS, folds=3, seed=1).table
    yield "folds", table.loc[OPTIMISERS, [*scores, "plug_in", "failed_folds"]]
    yield "test rows", bn.compare(LINE, data, methods=["type2"], test=test).table.loc["type2", scores]
    fits = {"line": LINE.fit(data), "curve": bn.Model("y ~ s(x)").fit(data)}
    yield "fits", bn.compare_fits(fits, test=test).table.loc[list(fits), scores]
    groups = bn.fit_groups(LINE, data, by="g")
    yield "groups", groups.table.loc[list("abc"), ["rows", "noise_sd", "converged"]]
    yield "groups' predictions", groups.predict(NEW)[COLUMNS]


def generators():
    own = bn.generators.Generator("own", mean=np.sin, sd=np.exp, n=30, lo=-1, hi=1)
    for name in ("bishop_qazaz", "goldberg", "williams", "yuan_wahba"):
        yield name, getattr(bn.generators, name).sample(3, seed=2)[["x", "y"]]
    table = bn.study(LINE, own, methods=["ml", "laplace"], repeats=3, seed=1).table
    yield "study", table.loc[["ml", "laplace"], ["log_density", "mean_error", "noise_bias", "noise_error"]]
    yield "data sets", [len(bn.datasets.load(name)) for name in ("mcycle", "engel")]


def estimator():
    data = simulate()
    found = bn.NoiseRegressor("y ~ s(x) + z", noise="x", method="type2", random_state=0)
    found.fit(data[["x", "z"]], data["y"], sample_weight=np.arange(150) % 2 + 1)
    new = NEW[["x", "z"]], NEW["y"]
    yield "mean and sd", found.predict(new[0], return_std=True)
    yield "log density", found.log_density(*new)
    yield "scores", [found.score(*new), bn.NoiseRegressor.log_density_scorer(found, *new)]
    yield "auto runs", np.isfinite(bn.Model.auto(data[["x", "y"]], target="y").fit(data).predict(NEW).mean)


def command_line():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        simulate().to_csv("data.csv", sep=";", decimal=",", index=False, encoding="utf-16")
        NEW.to_csv("new.csv", index=False)
        model = "data.csv --formula y~s(x)+g --noise x --seed 1 --decimal comma --encoding utf-16"
        commands = [
            f"fit {model} --method type2 --out fit.nc",
            "predict fit.nc new.csv --level 0.8 --lines --inputs --out bands.csv",
            f"compare {model} --methods ml,laplace --folds 2 --jobs 1 --out out",
        ]
        yield "statuses", [main(command.split()) for command in commands]
        yield "predict", pd.read_csv("bands.csv")[["line", "x", *COLUMNS, "extrapolated"]]
        table = pd.read_csv("out/table.csv", index_col="method")
        yield "compare", table.loc[["ml", "laplace"], ["log_density", "coverage90"]]
        yield from predicted("loaded", bn.load("fit.nc"))


def own_draws():
    """The run is made up, so that its numbers do not depend on PyMC's sampler."""
    design, rng = LINE.design(simulate(60)), np.random.default_rng(0)
    with pm.Model() as mine:
        w, u, nu = pm.Normal("w", shape=2), pm.Normal("u", shape=2), pm.Exponential("nu", 0.1)
        sigma = pm.math.exp(-(design.psi @ u) / 2)
        pm.StudentT("t", nu=nu, mu=design.phi @ w, sigma=sigma, observed=design.t)
    draws = {
        "w": rng.normal([0, 0.7], 0.1, (2, 200, 2)),
        "u": rng.normal([1, -0.3], 0.2, (2, 200, 2)),
        "nu": rng.uniform(4, 9, (2, 200)),
    }
    fit = bn.from_draws(design, arviz_base.from_dict({"posterior": draws}), model=mine)
    yield from (*predicted("Student-t", fit), *summarised("Student-t", fit))


def checked(name, fit):
    diagnosis = bn.diagnose(fit)
    yield f"{name}: trusted", diagnosis.trusted
    yield f"{name}: noise varies", diagnosis.noise_varies
    yield f"{name}: worst residual", diagnosis.worst_rows["residual"].abs().max()
    yield f"{name}: left out", bn.compare_fits({"a": fit, "b": fit}).table.loc["a", "log_density"]


def draws_from_laplace(seed):
    fit = bn.Model("y ~ s(x)", noise="x").fit(simulate(), seed=seed)
    yield from checked("laplace", fit)
    curves = fit.predict(NEW).draws(1000, seed=seed)
    yield "curves", [curves.mean.std(axis=0), curves.noise_variance.mean(axis=0)]
    yield "export", fit.to_arviz().posterior["u"].mean(["chain", "draw"])
    model = bn.Model("y ~ x", priors={"mean.x": bn.Normal(1.5, 0.1)})
    yield "prior", model.prior_predictive(simulate(), NEW, draws=1000, seed=seed).mean_interval(0.5).upper


def gibbs(seed):
    fit = functools.partial(bn.Model.fit, method="gibbs", seed=seed, draws=1000, tune=300, chains=2)
    line = fit(LINE, simulate(60), weights=np.arange(60) % 2 + 1)
    yield from (*predicted("line", line), *summarised("line", line))
    curve = fit(bn.Model("y ~ s(x, k=8) + g", noise="x"), simulate())
    yield from (*predicted("curve", curve), *checked("curve", curve))
    sigma = bn.Model("y ~ x", noise="1", priors={"sigma": bn.Normal(0.7, 0.05)})
    yield from summarised("sigma", fit(sigma, simulate(40)), ["mean.x", "sigma"])


def nuts(seed):
    model = bn.Model("y ~ x", priors={"mean.x": pm.Gamma.dist(mu=1.5, sigma=0.2)})
    fit = model.fit(simulate(60), "nuts", seed=seed, draws=400, tune=200, chains=2)
    yield from (*predicted("line", fit), *summarised("line", fit))


EXACT = [
    optimisers, predictions, priors, weights_and_updates, designs, comparisons, generators, estimator,
    command_line, own_draws,
]  # fmt: skip
SAMPLED = [draws_from_laplace, gibbs, nuts]


def run(part, *arguments):
    with warnings.catch_warnings(action="ignore", category=bn.FitWarning):
        return {name: np.ravel(np.asarray(value, float)) for name, value in part(*arguments)}


def record():
    """A line for each name: its numbers, or their mean and sd over the seeds."""
    for part in EXACT:
        yield from ((f"{part.__name__}: {name}", value) for name, value in run(part).items())
    for part in SAMPLED:
        runs = [run(part, seed) for seed in range(1, SEEDS + 1)]
        for name in runs[0]:
            values = [each[name] for each in runs]
            yield f"{part.__name__}: {name}", np.array([np.mean(values, 0), np.std(values, 0, ddof=1)])


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(value.tolist())}" for name, value in record())
    NUMBERS.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
