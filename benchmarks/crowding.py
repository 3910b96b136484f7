"""The default model on many linear inputs and few rows: `python -m benchmarks.crowding`."""

import itertools

import numpy as np
import pandas as pd

import bayesnoise as bn

from .timing import markdown

SIZES = ((100, 30), (40, 60))  # rows, inputs
SETS, TEST_ROWS = 20, 500


def score(rows: int, inputs: int, matter: str, seed: int) -> tuple[float, float]:
    """The coverage and the mean width of the 90% interval for new rows. The truth's is 1.64 wide."""
    rng = np.random.default_rng(1_000 + seed)  # the priors were chosen on the seeds from 0 to 5
    x, slopes = rng.standard_normal((rows + TEST_ROWS, inputs)), 2 * rng.standard_normal(inputs) / inputs**0.5
    y = rng.normal(x @ slopes if matter == "all" else 2 * x[:, 0] - x[:, 1], 0.5)
    data = pd.DataFrame(x).add_prefix("x")
    fit = bn.Model("y ~ " + " + ".join(data)).fit(data.assign(y=y)[:rows])
    lower, upper = fit.predict(data[rows:]).interval()
    return np.mean((lower <= y[rows:]) & (y[rows:] <= upper)), np.mean(upper - lower)


def main() -> None:
    found = [
        (*size, matter, *np.mean([score(*size, matter, seed) for seed in range(SETS)], axis=0))
        for size, matter in itertools.product(SIZES, ("two", "all"))
    ]
    table = pd.DataFrame(found, columns=["rows", "inputs", "that matter", "coverage", "width"])
    print(markdown(table.round(3).set_index("rows")))


if __name__ == "__main__":
    main()
