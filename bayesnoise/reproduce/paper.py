"""Bishop and Qazaz, "Bayesian Inference of Noise Levels in Regression" (ICANN 1996): Figures 1 and 2."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesnoise.comparison.simulation import Study, study
from bayesnoise.fitting.methods import Options
from bayesnoise.fitting.registry import COMPARED
from bayesnoise.generators import bishop_qazaz
from bayesnoise.model import Model
from bayesnoise.plots.style import GREY, INK, METHOD_COLOURS, label
from bayesnoise.results.fitted import fit_layout

# Four Gaussians and a constant on each side. The paper doesn't give the centres; they are reconstructed.
MODEL = Model("y ~ rbf(x, k=4, lo=-1, hi=1)", precision=0.1, standardize=False)

# The published "Bayesian" method is type2. Its curve was read off the figure in the authors' NIPS 1996 paper.
PUBLISHED_SCORES = {"ml": -17.1, "type2": -1.38}
PUBLISHED_VARIANCE = {-3: 0.288, -2: 0.244, -1: 0.103, 0: 0.047, 1: 0.101, 2: 0.246, 3: 0.325}

_NAMES = {
    "ml": "Maximum likelihood (ml)",
    "type2": "The paper's Bayesian method (type2)",
    "laplace": "Laplace",
    "gibbs": "Gibbs",
    "nuts": "NUTS",
}


def likelihoods(seed: int) -> Figure:
    """Draw Figure 1. The curves are written out here, and the peaks marked are the package's own fits."""
    t = np.random.default_rng(seed).standard_normal(4)
    n, centre, spread = len(t), t.mean(), t.var()
    layout = Model("t ~ 1", precision=1e-12, standardize=False)._layout({"t": t}, None, "drop")
    peaks = {
        method: fit_layout(layout, Options.checked(method)).predict(layout.table).noise_variance[0]
        for method in ("ml", "type2")
    }
    variance = spread * np.linspace(0.02, 5, 400)
    mean = centre + np.sqrt(spread) * np.linspace(-2.6, 2.6, 300)

    def likelihood(mu: np.ndarray, var: np.ndarray) -> np.ndarray:
        return var ** (-n / 2) * np.exp(-n * (spread + (mu - centre) ** 2) / (2 * var))

    conditional = likelihood(centre, variance)
    marginal = conditional * np.sqrt(variance)  # the integral over μ is proportional to σ
    figure = Figure(figsize=(9.5, 4.2), layout="constrained")
    figure.suptitle("Figure 1 of Bishop and Qazaz (1996), from four new draws of Normal(0, 1)")
    left, right = figure.subplots(1, 2)
    joint = likelihood(mean, variance[:, None])
    left.contour(mean, variance, joint / joint.max(), np.arange(0.1, 1, 0.1), colors=GREY, linewidths=0.9)
    left.plot(centre, peaks["ml"], "x", color=METHOD_COLOURS["ml"], ms=8, mew=2, label="maximum likelihood")
    left.plot(t, np.zeros(n), "o", color=INK, clip_on=False, label="the four draws")
    left.set_ylim(0, variance[-1] * 1.15)
    left.legend(frameon=False, ncols=2, loc="upper center", fontsize=9)
    label(left, title="Contours of the likelihood", x="mean μ", y="variance σ²")
    for method, curve, dashes, text in (
        ("ml", conditional, "--", "at the sample mean: peak at the 1/N estimate"),
        ("type2", marginal, "-", "μ integrated out: peak at the 1/(N − 1) estimate"),
    ):
        right.plot(variance, curve / curve.max(), dashes, color=METHOD_COLOURS[method], lw=2, label=text)
        right.vlines(peaks[method], 0, 1, METHOD_COLOURS[method], ":")
    right.set(xlim=(0, variance[-1]), ylim=(0, 1.25))
    right.legend(frameon=False, loc="upper right", fontsize=9)
    label(right, title="Conditional and marginal likelihood", x="variance σ²", y="likelihood ÷ its peak")
    return figure


def experiment(seed: int, repeats: int, n_jobs: int | None, methods: Sequence[str] = COMPARED) -> Study:
    """Run the paper's simulation study: sets of ten rows, each fit tested on 99 others."""
    return study(MODEL, bishop_qazaz, methods=methods, repeats=repeats, seed=seed, n_jobs=n_jobs)


def averages(found: Study, methods: Sequence[str], title: str) -> Figure:
    """Figure 2: a column for each method, with its mean and its noise variance averaged over the sets."""
    figure = Figure(figsize=(2 + 3.4 * len(methods), 6.6), layout="constrained")
    sets = len(found.runs) // len(found.table)
    figure.suptitle(f"{title}\n{sets} sets of {found.n} rows from a reconstructed generator")
    panels = figure.subplots(2, len(methods), sharex=True, sharey="row", squeeze=False)
    for method, (upper, lower) in zip(methods, panels.T, strict=True):
        curve, colour = found.curves.loc[method], METHOD_COLOURS[method]
        for ax, name in ((upper, "mean"), (lower, "noise_variance")):
            ax.plot(curve[f"true_{name}"], "--", color=INK, lw=1.2, label="truth")
            ax.plot(curve[name], color=colour, lw=2, label="average over the sets, ± 2 standard errors")
            ends = curve[name] - 2 * curve[f"{name}_se"], curve[name] + 2 * curve[f"{name}_se"]
            ax.fill_between(curve.index, *ends, color=colour, alpha=0.2, lw=0)
        lower.plot(curve["median_noise_variance"], ":", color=colour, lw=1.6, label="median over the sets")
        if method == "type2":
            published = pd.Series(PUBLISHED_VARIANCE)
            lower.plot(published, "o", color=INK, ms=4, label="published, read off the figure")
        upper.set_ylim(-1.3, 1.3)
        lower.set_ylim(0, 0.7)
        first = method == methods[0]
        label(upper, title=_NAMES[method], y="regression function" if first else "")
        label(lower, x="x", y="noise variance" if first else "")
    key = figure.legend(
        *lower.get_legend_handles_labels(), frameon=False, loc="outside lower center", ncols=2
    )
    for line in key.get_lines():
        line.set_color(INK)
    return figure


def curves(found: Study) -> pd.DataFrame:
    """The averaged noise variance where the published curve was read."""
    x = list(PUBLISHED_VARIANCE)
    ours = {
        method: np.interp(x, curve.index.get_level_values("x"), curve["noise_variance"])
        for method, curve in found.curves.groupby("method", sort=False)
    }
    known = {"truth": bishop_qazaz.sd(np.array(x)) ** 2, "published": list(PUBLISHED_VARIANCE.values())}
    return pd.DataFrame(known | ours, pd.Index(x, name="x"))


def scores(found: Study) -> pd.DataFrame:
    """Return each method's test log likelihood a point, beside the published one.

    No run is dropped, though the paper dropped ml's worst.
    """
    columns = ["log_density", "log_density_se", "median", "worst", "plug_in", "coverage90", "failed_runs"]
    return found.table[columns].assign(published=pd.Series(PUBLISHED_SCORES))
