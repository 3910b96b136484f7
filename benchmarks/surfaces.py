"""`Model.auto` beside two Gaussian processes, on several inputs: `python -m benchmarks.surfaces`.

The peers are scikit-learn's Matérn 5/2 process, with a length scale for each input and constant noise, and
hetGPy's, whose noise varies (`pip install hetgpy`). The noise's sd rises sixfold along the first input, from
5% of the function's sd. Each result replaces its row of results/surfaces.csv.
"""

import argparse
import multiprocessing
import resource
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import bayesnoise as bn
from bayesnoise._util.threads import one_blas_thread

from .timing import markdown, timed

RESULTS = Path(__file__).parent / "results" / "surfaces.csv"
KEY = ["rows", "function", "seed", "system"]
TEST_ROWS = 2_000


def hartmann(x: np.ndarray, widths: list[list[float]], centres: list[list[int]]) -> np.ndarray:
    distances = np.sum(np.array(widths) * (x[:, None] - 1e-4 * np.array(centres)) ** 2, axis=2)
    return -np.exp(-distances) @ [1, 1.2, 3, 3.2]


def hartmann3(x: np.ndarray) -> np.ndarray:
    centres = [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    return hartmann(x, [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]], centres)


def hartmann6(x: np.ndarray) -> np.ndarray:
    widths = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
    return hartmann(x, widths, centres)


def friedman(x: np.ndarray) -> np.ndarray:
    return 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]


def borehole(x: np.ndarray) -> np.ndarray:
    lo = np.array([0.05, 100, 63_070, 990, 63.1, 700, 1_120, 9_855])
    hi = np.array([0.15, 50_000, 115_600, 1_110, 116, 820, 1_680, 12_045])
    rw, r, tu, hu, tl, hl, length, kw = (lo + x * (hi - lo)).T
    log = np.log(r / rw)
    return 2 * np.pi * tu * (hu - hl) / (log * (1 + 2 * length * tu / (log * rw**2 * kw) + tu / tl))


def piston(x: np.ndarray) -> np.ndarray:
    lo = np.array([30, 0.005, 0.002, 1_000, 90_000, 290, 340])
    hi = np.array([60, 0.02, 0.01, 5_000, 110_000, 296, 360])
    mass, area, volume, spring, pressure, ambient, gas = (lo + x * (hi - lo)).T
    force, energy = pressure * area + 19.62 * mass - spring * volume / area, pressure * volume * ambient / gas
    final = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * energy) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * energy / final**2))


def ishigami(x: np.ndarray) -> np.ndarray:
    a, b, c = (np.pi * (2 * x - 1)).T
    return np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)


FUNCTIONS = {
    "hartmann3": (hartmann3, 3),
    "hartmann6": (hartmann6, 6),
    "friedman": (friedman, 10),
    "borehole": (borehole, 8),
    # Never tune on these: they show whether tuning carries over.
    "piston": (piston, 7),
    "ishigami": (ishigami, 3),
}


class Answer(NamedTuple):
    mean: np.ndarray
    interval: tuple[np.ndarray, np.ndarray]  # 90%, for the mean
    log_density: np.ndarray

    @classmethod
    def gaussian(cls, t: np.ndarray, mean: np.ndarray, model: np.ndarray, noise: np.ndarray) -> "Answer":
        interval = stats.norm.interval(0.9, mean, np.sqrt(np.maximum(model, 1e-300)))
        return cls(mean, interval, stats.norm.logpdf(t, mean, np.sqrt(model + noise)))


Predict = Callable[[np.ndarray, np.ndarray], Answer]


def draw(name: str, rows: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Inputs on the unit cube, the true mean in units of its own sd, and targets."""
    (function, inputs), rng = FUNCTIONS[name], np.random.default_rng(seed)
    x = rng.uniform(size=(rows + TEST_ROWS, inputs))
    truth = function(x) / function(x).std()
    return x, truth, truth + (0.05 + 0.25 * x[:, 0]) * rng.standard_normal(len(x))


def fit_auto(x: np.ndarray, y: np.ndarray) -> Predict:
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    fit = bn.Model.auto(data, "y").fit(data)

    def predict(new: np.ndarray, t: np.ndarray) -> Answer:
        found = fit.predict(new)
        return Answer(found.mean, found.mean_interval(), found.log_density(t))

    return predict


def fit_sklearn(x: np.ndarray, y: np.ndarray) -> Predict:
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    kernel = kernels.ConstantKernel() * kernels.Matern(np.ones(x.shape[1]), nu=2.5) + kernels.WhiteKernel(0.1)
    process = GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y)

    def predict(new: np.ndarray, t: np.ndarray) -> Answer:
        (mean, sd), noise = process.predict(new, return_std=True), process.kernel_.k2.noise_level * y.var()
        return Answer.gaussian(t, mean, sd**2 - noise, noise)

    return predict


def fit_hetgpy(x: np.ndarray, y: np.ndarray) -> Predict:
    from hetgpy import hetGP

    process = hetGP()
    process.mle(x, y, covtype="Matern5_2")

    def predict(new: np.ndarray, t: np.ndarray) -> Answer:
        found = process.predict(new)
        return Answer.gaussian(t, found["mean"], found["sd2"], found["nugs"])

    return predict


SYSTEMS = {"auto": fit_auto, "sklearn": fit_sklearn, "hetgpy": fit_hetgpy}


def score(rows: int, name: str, seed: int, system: str, cap: int) -> dict[str, float]:
    """In a process of its own, which ends after `cap` CPU seconds."""
    resource.setrlimit(resource.RLIMIT_CPU, (cap, cap))
    warnings.simplefilter("ignore")
    x, truth, y = draw(name, rows, seed)
    with one_blas_thread():
        seconds, predict = timed(lambda: SYSTEMS[system](x[:rows], y[:rows]))
        mean, (lower, upper), log_density = predict(x[rows:], y[rows:])
    return {
        "error": np.sqrt(np.mean((mean - truth[rows:]) ** 2)),
        "coverage": np.mean((lower <= truth[rows:]) & (truth[rows:] <= upper)),
        "log_density": log_density.mean(),
        "seconds": seconds,
    }


def record(key: tuple[int, str, int, str], cap: int) -> None:
    """A system that reached the cap gets that as its time, and no scores."""
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            found = pool.submit(score, *key, cap).result()
    except BrokenProcessPool:
        found = {"seconds": cap}
    row = pd.DataFrame([dict(zip(KEY, key, strict=True)) | found])
    table = pd.concat([pd.read_csv(RESULTS), row]) if RESULTS.exists() else row
    table.drop_duplicates(KEY, keep="last").sort_values(KEY).round(4).to_csv(RESULTS, index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--functions", nargs="*", choices=FUNCTIONS, default=list(FUNCTIONS))
    parser.add_argument("--systems", nargs="*", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--cap", type=int, default=600, help="CPU seconds for one system on one data set")
    given = parser.parse_args()
    for name in given.functions:
        for seed in range(given.seeds):
            for system in given.systems:
                record((given.rows, name, seed, system), given.cap)
    means = pd.read_csv(RESULTS).drop(columns="seed").groupby(["rows", "function", "system"]).mean()
    print(markdown(means.round(3).reset_index().set_index("rows")))


if __name__ == "__main__":
    main()
