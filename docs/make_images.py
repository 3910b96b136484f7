"""Draw the pictures of the README and the docs: `python docs/make_images.py`, with chromium on PATH."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from playwright.sync_api import sync_playwright

import bayesnoise as bn
from bayesnoise import plots

FOLDER = Path(__file__).parent / "images"
METHODS = ["ml", "type2", "laplace", "gibbs"]


def side_by_side(*panels) -> Figure:
    """Each panel is a plot, what it is given, and its options."""
    figure = Figure((5.2 * len(panels), 3.9), layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.1))
    for (plot, given, options), ax in zip(panels, figure.subplots(1, len(panels)), strict=True):
        plot(given, ax=ax, **options)
    return figure


def costs(rows: int = 400) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    age, site = rng.uniform(20, 70, rows), rng.integers(0, 3, rows)
    sd = np.exp(age / 35) * np.array([1, 1, 2])[site]
    cost = 100 + 20 * np.sin(age / 8) + np.array([-6, 0, 12])[site] + rng.normal(0, sd)
    return pd.DataFrame({"age": age, "site": np.array(["east", "north", "south"])[site], "cost": cost})


def growth(rows: int = 800) -> pd.DataFrame:
    rng = np.random.default_rng(2)
    age, male = rng.uniform(1, 18, rows), rng.integers(0, 2, rows)
    level = np.exp(np.sqrt(age) / 2 + 0.25 * male + rng.normal(0, 0.2 + age / 150))
    return pd.DataFrame({"age": age, "sex": np.array(["F", "M"])[male], "level": level})


def hill(rows: int = 500) -> pd.DataFrame:
    rng = np.random.default_rng(3)
    a, b = rng.uniform(-1, 1, (2, rows))
    return pd.DataFrame({"a": a, "b": b, "y": rng.normal(2 * np.exp(-a * a - (a - b) ** 2), 0.2 + 0.1 * b)})


def figures() -> dict[str, Figure]:
    mcycle = bn.datasets.load("mcycle").rename(columns={"times": "time (ms)", "accel": "acceleration (g)"})
    formula = "`acceleration (g)` ~ s(`time (ms)`)"
    result = bn.compare(bn.Model(formula), mcycle, methods=METHODS)
    fit, constant = result.fits["laplace"], bn.Model(formula, noise="1").fit(mcycle)
    truth = bn.generators.yuan_wahba
    small = {method: bn.Model("y ~ s(x)").fit(truth.sample(60), method) for method in ("ml", "gibbs")}
    prior = {"mean.x": bn.Normal(0, sd=2)}
    line = bn.Model("y ~ x", priors=prior).fit(bn.generators.bishop_qazaz.sample(12), "gibbs")
    plain, bent = (bn.Model("level ~ s(age) + sex", transform=each).fit(growth()) for each in (None, "power"))
    return {
        "centiles": plots.centiles(bent, by="sex"),
        "worm": side_by_side((plots.worm, plain, {}), (plots.worm, bent, {})),
        "surface": plots.surface(bn.Model("y ~ s(a, b)").fit(hill())),
        "mcycle": side_by_side((plots.predictive, fit, {}), (plots.noise, result, {})),
        "predictive": plots.predictive({"varying noise": fit, "constant noise": constant}),
        "noise": plots.noise(small, truth=truth),
        "effects": plots.effects(bn.Model("cost ~ s(age) + site").fit(costs())),
        "calibration": plots.calibration(constant),
        "residuals": side_by_side(
            (plots.residuals, constant, {}), (plots.residuals, constant, {"kind": "qq"})
        ),
        "prior_posterior": plots.prior_posterior(line, parameters=["mean.x", "noise.x"]),
        "approximation": plots.approximation(line),
        "scores": plots.scores(result),
        "trace": plots.diagnostics(line, kind="trace", parameters=["mean.x", "noise.x"]),
    }


def photograph_report() -> None:
    fit = bn.Model("cost ~ s(age) + site").fit(costs())
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 985})
        page.goto(bn.report(fit, Path(folder, "report.html")).as_uri())
        page.screenshot(path=FOLDER / "report.png")


if __name__ == "__main__":
    for name, figure in figures().items():
        figure.savefig(FOLDER / f"{name}.png", dpi=150 if name == "mcycle" else 100)
    photograph_report()
