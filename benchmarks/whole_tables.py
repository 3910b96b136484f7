"""What the benchmarks of whole tables share: one system's run on one split, and a file of such runs.

Each run is saved as soon as it ends, and a run that the file already holds is skipped, so that a long
benchmark can be stopped and resumed.
"""

import argparse
import resource
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import boosting
from benchmarks.peers import RowScores
from benchmarks.tasks import Split
from benchmarks.timing import timed, waves

TARGET = "y"
OURS = "bayesnoise"
_KEY = ["table", "split", "system"]


def _bayesnoise(train: pd.DataFrame, test: pd.DataFrame, target: str) -> RowScores:
    """With `bounds=None` every score is a density, as the peers' are, and none is the chance of a heap."""
    import bayesnoise as bn

    warnings.simplefilter("ignore", bn.FitWarning)
    fit = bn.Model.auto(train, target, bounds=None, progress=False).fit(train, progress=False)
    if not fit.converged:
        print("This fit did not converge.")
    prediction = fit.predict(test, new_levels="allow")
    return prediction.log_density(test[target]), prediction.cdf(test[target])


SYSTEMS = {
    OURS: _bayesnoise,
    "NGBoost": partial(boosting.scores, boosting.ngboost),
    "CatBoost": partial(boosting.scores, boosting.catboost),
}


def add_options(parser: argparse.ArgumentParser, tables: Iterable[str], results: Path) -> None:
    parser.add_argument("--tables", nargs="*", choices=list(tables), default=list(tables))
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--again", action="store_true", help="replace the chosen runs, and keep the others")
    parser.add_argument("--out", type=Path, default=results, help="the CSV file that holds the runs")


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path) if path.exists() else pd.DataFrame(columns=_KEY)


def run(
    args: argparse.Namespace, table: str, system: str, load: Callable[[int], Split], splits: Iterable[int]
) -> None:
    """Run a system on these splits in a fresh process, whose peak of memory is then its own."""
    done = set() if args.again else set(read(args.out)[_KEY].itertuples(index=False))
    if not (wanted := [split for split in splits if (table, split, system) not in done]):
        return
    with ProcessPoolExecutor(1, initializer=_warm_up, initargs=(system,)) as process:
        for split in wanted:
            row = {"table": table, "split": split, "system": system}
            row |= process.submit(_measure, system, *load(split)).result()
            runs = pd.DataFrame([*read(args.out).to_dict("records"), row]).drop_duplicates(_KEY, keep="last")
            runs.sort_values(_KEY).round(4).to_csv(args.out, index=False)
            print(f"{table} {split}, {system}: {row['log_density']:.3f}, {row['seconds']:.1f} s", flush=True)


def _warm_up(system: str) -> None:
    """Load the system's libraries, so that no run is timed with that."""
    rows = waves(100)
    SYSTEMS[system](rows, rows, TARGET)


def _measure(system: str, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    with threadpool_limits(1):
        seconds, (log_density, cdf) = timed(lambda: SYSTEMS[system](train, test, TARGET))
    is_inside, has_gap = np.abs(cdf - 0.5) <= 0.45, test.isna().any(axis=1).to_numpy()
    return {
        "log_density": np.mean(log_density),
        "rows": len(test),
        "inside": is_inside.sum(),
        "rows_with_gaps": has_gap.sum(),
        "inside_with_gaps": is_inside[has_gap].sum(),
        "seconds": round(seconds, 2),
        "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }
