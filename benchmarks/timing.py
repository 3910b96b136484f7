"""What the speed benchmarks share: CPU time on one thread, simulated rows and Markdown tables."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Timed(NamedTuple):
    seconds: float
    result: Any


def timed(work: Callable[[], Any], repeats: int = 1) -> Timed:
    """The median CPU time of `work`, and its last result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return Timed(float(np.median(times)), result)


def waves(n: int, inputs: int = 1, seed: int = 0, *, skewed: bool = False) -> pd.DataFrame:
    """Inputs x0, x1, ... that each add a wave to the mean of y and another to the log of its noise sd.

    Skewed noise is a non-central t with 5 degrees of freedom, which is none of the families that are timed.
    """
    rng = np.random.default_rng(seed)
    data, mean, log_sd = {}, np.zeros(n), np.full(n, -1.0)
    for i in range(inputs):
        data[f"x{i}"] = x = rng.uniform(size=n)
        mean += np.sin((6 + i) * x)
        log_sd += np.cos((4 + i) * x) / (1 + i)
    noise = rng.standard_normal(n)
    if skewed:
        noise = (noise + 2) / np.sqrt(rng.chisquare(5, n) / 5) - 2
    return pd.DataFrame(data | {"y": mean + np.exp(log_sd) * noise})


def smooths(inputs: list[str], k: int) -> str:
    """A right side that mgcv and bayesnoise both read."""
    return " + ".join(f"s({name}, k={k})" for name in inputs)


def markdown(cells: pd.DataFrame) -> str:
    """A table of text, whose index is the first column."""
    lines = [[cells.index.name, *cells.columns], ["---", *["---:"] * cells.shape[1]], *cells.itertuples()]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def show(first_column: str, rows: dict[Any, dict[str, str]]) -> None:
    print(markdown(pd.DataFrame(rows).T.rename_axis(first_column)), end="\n\n", flush=True)
