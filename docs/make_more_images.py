"""Draw the pictures of comparing.md and command-line.md: `python docs/make_more_images.py`."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import bayesnoise as bn
from bayesnoise import plots

FOLDER = Path(__file__).parent / "images"


def children(rows: int = 2000) -> pd.DataFrame:
    """The file children.csv of command-line.md: body mass index, whose skew grows with age."""
    rng = np.random.default_rng(4)
    age, z = rng.uniform(1, 18, rows), rng.standard_t(20, rows)
    median = 15.5 + 2.5 * np.exp(-age / 2) + 6 / (1 + np.exp((13 - age) / 2.2))
    skew = 0.5 * np.tanh((age - 3) / 5)
    return pd.DataFrame(
        {"age": age, "bmi": median + (1.1 + age / 18) * np.sinh(np.arcsinh(z) + skew) - np.sinh(skew)}
    ).round(2)


def growth_chart() -> Figure:
    return plots.centiles(bn.Model("bmi ~ s(age)", family="skew_t", skew="s(age)").fit(children()))


def comparing_methods() -> Figure:
    model, data = bn.Model("accel ~ s(times)"), bn.datasets.load("mcycle")
    return plots.scores(bn.compare(model, data, methods=["ml", "type2", "laplace"]))


if __name__ == "__main__":
    for draw in (growth_chart, comparing_methods):
        draw().savefig(FOLDER / f"{draw.__name__}.png", dpi=100)
