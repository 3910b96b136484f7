"""The default fit beside mgcv's `gaulss`, with bases of the same sizes: `python -m benchmarks.speed`.

Times are CPU seconds on one thread, from a data frame to a fit. The held-out score shows that both did the
same job.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from threadpoolctl import threadpool_limits

import bayesnoise as bn
from benchmarks import peers
from benchmarks.timing import show, smooths, timed, waves


class Case(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    sizes: tuple[int, int]  # of each smooth, in the mean and in the noise
    peer_repeats: int = 1


def _mcycle() -> Case:
    """All 133 rows are timed, so the score is in-sample. The accuracy benchmark has the held-out one."""
    data = bn.datasets.load("mcycle")
    data = pd.DataFrame({"x0": data["times"], "y": data["accel"] / data["accel"].std()})
    return Case(data, data, (25, 12), peer_repeats=15)


CASES = {
    "one-smooth": lambda: Case(waves(100_000), waves(20_000, seed=1), (25, 12)),
    "mcycle": _mcycle,
    "five-smooths": lambda: Case(waves(100_000, 5), waves(20_000, 5, seed=1), (12, 8)),
}


def _mgcv(case: Case, mean: str, noise: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        case.train.to_csv(Path(folder, "train.csv"), index=False)
        case.test.to_csv(Path(folder, "test.csv"), index=False)
        script = str(Path(__file__).with_name("gaulss_timed.R"))
        command = [peers.rscript(), script, folder, f"y ~ {mean}", f"~ {noise}", str(case.peer_repeats)]
        seconds = float(subprocess.check_output(command, env=os.environ | peers.ONE_THREAD))
        predicted = pd.read_csv(Path(folder, "predicted.csv"))
    return seconds, peers.gaussian_scores(case.test["y"], predicted["mean"], predicted["sd"])[0].mean()


def measure(case: Case, basis: str) -> dict[str, str]:
    mean, noise = (smooths([name for name in case.train if name != "y"], k) for k in case.sizes)

    def fit() -> bn.Fit:
        return bn.Model(f"y ~ {mean}", noise).fit(case.train, progress=False)

    first, warm = timed(fit), timed(fit, repeats=15)
    theirs, their_score = _mgcv(case, *(side.replace(")", f', bs="{basis}")') for side in (mean, noise)))
    return {
        "mgcv, s": f"{theirs:.3g}",
        "bayesnoise, s": f"{warm.seconds:.3g}",
        "ratio": f"{theirs / warm.seconds:.0f}×",
        "first call, s": f"{first.seconds:.2f}",
        "mgcv's score": f"{their_score:.4f}",
        "our score": f"{warm.result.predict(case.test).log_density(case.test['y']).mean():.4f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--basis", default="tp", choices=["tp", "cr"], help="mgcv's; tp is its default")
    args = parser.parse_args()
    with threadpool_limits(1):
        show("case", {name: measure(CASES[name](), args.basis) for name in args.cases})


if __name__ == "__main__":
    main()
