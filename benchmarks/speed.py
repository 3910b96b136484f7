"""The default method beside mgcv and gamlss, each at its fastest fair settings: `python -m benchmarks.speed`.

Times are CPU seconds on one thread, from a data frame to a fit, with bases of the same sizes. The score is
the mean log density of new rows, and shows that both did the same job.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from threadpoolctl import threadpool_limits

import bayesnoise as bn
from benchmarks import peers
from benchmarks.timing import show, smooths, timed, waves

GAULSS, SHASH, JSU = ("gaulss", "efs"), ("shash", "efs"), ("JSU", "RS()")
SKEW_T = {"family": "skew_t"}
POWER = SKEW_T | {"transform": "power"}


class Case(NamedTuple):
    rows: int
    peer: tuple[str, str]  # its family and its optimiser
    law: dict[str, str] | None = None  # None is Gaussian noise, in the data as well
    inputs: int = 1
    sizes: tuple[int, int] = (25, 12)  # of each smooth, in the mean and in the noise
    auto: bool = False  # we choose the terms and the law as well, which the peer is given


CASES = {
    "one-smooth": Case(100_000, GAULSS),
    "five-smooths": Case(100_000, GAULSS, inputs=5, sizes=(12, 8)),
    "small": Case(200, GAULSS),
    "skewed-shash": Case(100_000, SHASH, SKEW_T),
    "skewed-gamlss": Case(100_000, JSU, SKEW_T),
    "auto": Case(1_000, JSU, SKEW_T, sizes=(23, 23), auto=True),  # the size is gamlss's default
}


def _peer(case: Case, train: pd.DataFrame, test: pd.DataFrame) -> list[float]:
    """The seconds of its first fit and of its fastest, and its score."""
    with tempfile.TemporaryDirectory() as folder:
        train.to_csv(Path(folder, "train.csv"), index=False)
        test.to_csv(Path(folder, "test.csv"), index=False)
        script, repeats = Path(__file__).with_name("timed_peer.R"), 5 if case.rows <= 1_000 else 1
        command = [peers.rscript(), *map(str, (script, folder, *case.peer, *case.sizes, repeats))]
        return [float(x) for x in subprocess.check_output(command, env=os.environ | peers.ONE_THREAD).split()]


def _fitter(case: Case, train: pd.DataFrame, law: dict[str, Any] | None) -> Callable[[], bn.Fit]:
    if case.auto:
        return lambda: bn.Model.auto(train, "y", progress=False).fit(train, progress=False)
    mean, noise = (smooths(list(train.columns.drop("y")), k) for k in case.sizes)
    return partial(bn.Model(f"y ~ {mean}", noise, **law or {}).fit, train, progress=False)


def measure(case: Case) -> dict[str, str]:
    simulate = partial(waves, inputs=case.inputs, skewed=bool(case.law))
    train, test = simulate(case.rows), simulate(20_000, seed=1)
    fit = _fitter(case, train, case.law)
    first, warm = timed(fit), timed(fit, repeats=5)
    _, theirs, their_score = _peer(case, train, test)
    return {
        "peer": case.peer[0],
        "peer, s": f"{theirs:.3g}",
        "bayesnoise, s": f"{warm.seconds:.3g}",
        "ratio": f"{theirs / warm.seconds:.1f}×",
        "first call, s": f"{first.seconds:.2f}",
        "peer's score": f"{their_score:.4f}",
        "our score": f"{warm.result.predict(test).log_density(test['y']).mean():.4f}",
    }


def cost_of_laws() -> dict[str, dict[str, str]]:
    case, laws = CASES["skewed-shash"], {"normal": {}, "skew_t": SKEW_T, "skew_t, power": POWER}
    train = waves(case.rows, skewed=True)
    seconds = {name: timed(_fitter(case, train, law), repeats=5).seconds for name, law in laws.items()}
    return {
        name: {"seconds": f"{each:.3g}", "over normal": f"{each / seconds['normal']:.1f}×"}
        for name, each in seconds.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=[*CASES, "laws"], default=[*CASES, "laws"])
    names = parser.parse_args().cases
    with threadpool_limits(1):
        if with_peer := [name for name in names if name in CASES]:
            show("case", {name: measure(CASES[name]) for name in with_peer})
        if "laws" in names:
            show("law", cost_of_laws())


if __name__ == "__main__":
    main()
