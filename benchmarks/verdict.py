"""How often a verdict calls the gap between equally good models clear: `python -m benchmarks.verdict [SETS]`.

Each site is held out in turn. The inputs a and b are exchangeable, so neither `y ~ a` nor `y ~ b` is better.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd

import bayesnoise as bn

MODELS = {name: bn.Model(f"y ~ {name}", noise="1") for name in "ab"}


def features(rng: np.random.Generator, sites: int, effect: float) -> pd.DataFrame:
    """a and b belong to the site, as does half of the noise."""
    site = np.arange(20 * sites) // 20
    a, b, own = rng.normal(size=(3, sites))[:, site]
    y = effect * (a + b) + own + rng.normal(size=len(site))
    return pd.DataFrame({"site": site, "a": a, "b": b, "y": y})


def slopes(rng: np.random.Generator, sites: int) -> pd.DataFrame:
    """a and b belong to the row, and their slopes differ by site."""
    site = np.arange(20 * sites) // 20
    inputs, slope = rng.normal(size=(2, len(site))), rng.normal(1, 0.7, size=(2, sites))[:, site]
    y = np.sum(slope * inputs, axis=0) + rng.normal(size=len(site))
    return pd.DataFrame({"site": site, "a": inputs[0], "b": inputs[1], "y": y})


PROBLEMS = {
    "12 sites, two features that matter": partial(features, sites=12, effect=1),
    "12 sites, two features that don't": partial(features, sites=12, effect=0),
    "12 sites, slopes that vary": partial(slopes, sites=12),
    "5 sites, two features that matter": partial(features, sites=5, effect=1),
}


def main(sets: int = 100) -> None:
    warnings.simplefilter("ignore", bn.FitWarning)
    for name, make in PROBLEMS.items():
        clear = by_rows = 0
        for seed in range(sets):
            data = make(np.random.default_rng(seed))
            result = bn.compare(MODELS, data, methods="laplace", folds=data["site"], progress=False)
            gaps = result.scores["a"] - result.scores["b"]
            clear += "a clear gap" in result.verdict
            by_rows += abs(gaps.mean()) > max(2 * gaps.sem(), 0.01)
        print(f"{name:36} clear in {clear} of {sets}; counting rows, it would be {by_rows}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
