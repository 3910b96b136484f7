"""The four figures of "Bayesian Learning for Machine Learning, Part II" (2018)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesnoise._util.parallel import seed_for
from bayesnoise.design.formula.spec import Normal
from bayesnoise.model import Model
from bayesnoise.plots.style import GREY, INK, METHOD_COLOURS, label
from bayesnoise.results.fit import Fit

SIZES = (10, 100)
TRUTH = {
    "intercept": 0.5,
    "slope": 2.0,
    "σ": 0.5,
}  # the line is the tutorial's; σ and the range of x are ours
_X = np.linspace(0, 1, 11)
_BAYES, _LEAST_SQUARES = METHOD_COLOURS["laplace"], METHOD_COLOURS["ml"]


class Case(NamedTuple):
    data: pd.DataFrame
    fit: Fit

    @classmethod
    def simulate(cls, n: int, seed: int) -> "Case":
        import pymc as pm

        x = np.linspace(0, 1, n)
        noise = np.random.default_rng(seed_for(seed, n)).standard_normal(n)
        data = pd.DataFrame({"x": x, "y": _true_line(x) + TRUTH["σ"] * noise})
        priors = {"mean.intercept": Normal(0, 20), "mean.x": Normal(0, 20), "sigma": pm.HalfCauchy.dist(10)}
        return cls(data, Model("y ~ x", noise="1", priors=priors).fit(data, "nuts", seed=seed, draws=2000))

    def least_squares(self, x: np.ndarray) -> np.ndarray:
        return np.polynomial.Polynomial.fit(self.data["x"], self.data["y"], 1)(x)

    def parameters(self) -> pd.DataFrame:
        """Return posterior draws of the intercept, the slope and σ, from the predictions at x = 0 and 1."""
        mean, variance = self.fit.predict({"x": [0.0, 1.0]}).draws(8000)
        return pd.DataFrame(np.c_[mean[:, 0], np.diff(mean), np.sqrt(variance[:, 0])], columns=list(TRUTH))


def least_squares(cases: Sequence[Case]) -> Figure:
    figure = _figure("Least squares gives one line, however few the rows")
    for case, ax in _scatter_panels(figure, cases):
        ax.plot(_X, case.least_squares(_X), color=_LEAST_SQUARES, lw=2, label="least squares")
    return figure


def posteriors(cases: Sequence[Case]) -> Figure:
    figure = _figure("The posteriors narrow as rows are added", height=5.4)
    panels = figure.subplots(len(cases), 3, sharex="col")
    draws = [case.parameters() for case in cases]
    for (name, true), column in zip(TRUTH.items(), panels.T, strict=True):
        lo, hi = pd.concat(draws)[name].quantile([0.001, 0.997])
        bins = np.linspace(lo, hi, 70)
        for case, drawn, ax in zip(cases, draws, column, strict=True):
            lower, upper = drawn[name].quantile([0.05, 0.95])
            ax.hist(drawn[name], bins, density=True, color=_BAYES, alpha=0.7, label="posterior, by NUTS")
            ax.axvline(true, color=INK, ls="--", lw=1.2, label="truth")
            label(ax, title=f"n = {len(case.data)}: 90% in {lower:.2f} to {upper:.2f}")
        label(column[-1], x=name)
    for ax in panels[:, 0]:
        label(ax, y="density")
    panels[-1, -1].legend(frameon=False, fontsize=9)
    return figure


def lines(cases: Sequence[Case]) -> Figure:
    figure = _figure("Each posterior draw is a line that could have made the data")
    for case, ax in _scatter_panels(figure, cases):
        ax.plot(_X, case.fit.predict({"x": _X}).draws(100).mean.T, color=_BAYES, lw=0.8, alpha=0.15)
        ax.plot([], [], color=_BAYES, lw=0.8, label="100 posterior lines")
    return figure


def predictions(cases: Sequence[Case]) -> Figure:
    figure = _figure("Every Bayesian prediction comes with its uncertainty")
    for case, ax in _scatter_panels(figure, cases):
        prediction = case.fit.predict({"x": _X})
        reach = np.abs(np.array(prediction.interval(0.9)) - prediction.mean)
        text = "prediction, 90% interval"
        ax.errorbar(_X, prediction.mean, reach, fmt="s", ms=4, capsize=3, color=_BAYES, label=text)
        ax.plot(_X, case.least_squares(_X), color=_LEAST_SQUARES, lw=1.5, label="least squares")
    return figure


def _true_line(x: np.ndarray) -> np.ndarray:
    return TRUTH["intercept"] + TRUTH["slope"] * x


def _figure(title: str, height: float = 4.2) -> Figure:
    figure = Figure(figsize=(9.5, height), layout="constrained")
    figure.suptitle(f"{title}\ny = {TRUTH['slope']:g}x + {TRUTH['intercept']:g} + noise of sd {TRUTH['σ']:g}")
    return figure


def _scatter_panels(figure: Figure, cases: Sequence[Case]) -> Iterator[tuple[Case, Axes]]:
    """Yield a panel for each case, with its rows and the true line. The legend comes last."""
    panels = figure.subplots(1, len(cases), sharey=True)
    for case, ax in zip(cases, panels, strict=True):
        ax.plot(case.data["x"], case.data["y"], "o", color=GREY, ms=4, mew=0, label="data")
        ax.plot(_X, _true_line(_X), "--", color=INK, lw=1.4, zorder=3, label="true line")
        label(ax, title=f"n = {len(case.data)}", x="x", y="y" if ax is panels[0] else "")
        yield case, ax
    panels[-1].legend(frameon=False, fontsize=9, loc="lower right")
