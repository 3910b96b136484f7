"""Held-out accuracy beside other tools: `python -m benchmarks.accuracy`.

The score is the log density per test row in the units of the target, so higher is better. New scores
replace older ones for the same task and system in the results file, and the tables show that whole file
for the chosen tasks. `--systems` with no names runs nothing and only prints the tables.

`--source 7b7da3f` runs our methods as they were at that commit, or as they are in a folder, and records them
as `laplace@7b7da3f` and so on. The tables then give the gain of `laplace` over that one.
"""

import argparse
import inspect
import math
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.accuracy_tables import DEFAULT_METHOD, FROM, METHODS, PEERS, report
from benchmarks.peers import RowScores
from benchmarks.tasks import GROUPS, TASKS, SimulatedTask, Split, Task

SYSTEMS = (*PEERS, "truth", *METHODS)
TIME_CAP = 120  # CPU seconds for one system on one task
RESULTS = Path(__file__).parent / "results" / "accuracy.csv"

FitPredict = Callable[[pd.DataFrame, pd.DataFrame, str], RowScores]
RunFolds = Callable[[list[Split], str, int], list[RowScores | None]]


@dataclass(frozen=True)
class Score:
    """One system's result on one task. It has figures only if every fold was scored."""

    outcome: str  # "scored", "failed" or "timed out"
    rows: int  # test rows, over all folds
    cpu_seconds: float  # everything included: loading libraries, compiling, starting R
    log_density: float = math.nan
    coverage90: float = math.nan
    coverage99: float = math.nan
    folds: str = ""  # each fold's log density, for the standard error of a lead


def score(task: Task, fit_predict: FitPredict, *, time_cap: int = TIME_CAP) -> Score:
    """Score `fit_predict(train, test, target) -> (log_density, cdf)` on every fold of a task.

    A fold fails if it raises, or gives anything but one finite density a row.
    """
    return _measure(task, partial(_each_fold, fit_predict), time_cap)


def prediction_scores(prediction: Any, t: pd.Series) -> RowScores:
    """Score targets against a `bayesnoise.Prediction`."""
    values = t.to_numpy(float)
    return prediction.log_density(values), prediction.cdf(values)


def _bayesnoise(method: str, train: pd.DataFrame, test: pd.DataFrame, target: str) -> RowScores:
    import bayesnoise as bn

    # The peers give densities, and the chance of a heap at a bound is none. An older --source has no bounds.
    open_ended = {"bounds": None} if "bounds" in inspect.signature(bn.Model.auto).parameters else {}
    fit = bn.Model.auto(train, target=target, **open_ended).fit(train, method=method, seed=0, progress=False)
    return prediction_scores(fit.predict(test), test[target])


def _truth(generator: Any, _train: pd.DataFrame, test: pd.DataFrame, target: str) -> RowScores:
    x = test["x"].to_numpy()
    return peers.gaussian_scores(test[target].to_numpy(), generator.mean(x), generator.sd(x))


def _each_fold(
    fit_predict: FitPredict, splits: list[Split], target: str, time_cap: int
) -> list[RowScores | None]:
    deadline = _cpu_seconds() + time_cap
    folds: list[RowScores | None] = [None] * len(splits)
    for k, (train, test) in enumerate(splits):
        if _cpu_seconds() > deadline:
            raise TimeoutError
        try:
            folds[k] = fit_predict(train, test, target)
        except Exception as error:
            print(f"Fold {k} failed: {error!r}", file=sys.stderr)
    return folds


def _measure(task: Task, run_folds: RunFolds, time_cap: int) -> Score:
    splits = task.splits()
    sizes = [len(test) for _, test in splits]
    start = _cpu_seconds()
    try:
        with threadpool_limits(1):
            folds = run_folds(splits, task.target, time_cap)
    except TimeoutError:
        return Score("timed out", sum(sizes), _cpu_seconds() - start)
    seconds = _cpu_seconds() - start
    sound = [
        fold
        for fold, size in zip(folds, sizes, strict=True)
        if fold is not None and np.shape(fold[0]) == (size,) and np.isfinite(fold[0]).all()
    ]
    if len(sound) < len(splits):
        return Score("failed", sum(sizes), seconds)
    log_density, cdf = np.hstack(sound)
    coverage90, coverage99 = (np.mean(np.abs(cdf - 0.5) <= level / 2) for level in (0.9, 0.99))
    each = " ".join(f"{fold[0].mean():.4f}" for fold in sound)
    return Score("scored", sum(sizes), seconds, log_density.mean(), coverage90, coverage99, each)


def _cpu_seconds() -> float:
    used = os.times()
    return used.user + used.system + used.children_user + used.children_system


def _applies(system: str, task: Task) -> bool:
    if system == "gaulss_log":
        return all(test[task.target].min() > 0 for _, test in task.splits())
    if system == "hetgpy":
        return len(task.splits()[0][0]) <= peers.HETGPY_ROWS
    return system != "truth" or isinstance(task, SimulatedTask)


def _run(task: Task, system: str, time_cap: int) -> dict[str, Any]:
    if system == "least_squares":
        result = score(task, peers.least_squares, time_cap=time_cap)
    elif system in peers.IN_R:
        result = _measure(task, partial(peers.in_r, system), time_cap)
    elif system in peers.IN_PYTHON:
        result = score(task, partial(peers.in_python, system), time_cap=time_cap)
    elif system == "truth" and isinstance(task, SimulatedTask):
        result = score(task, partial(_truth, task.generator), time_cap=time_cap)
    else:
        result = score(task, partial(_bayesnoise, system.partition(FROM)[0]), time_cap=time_cap)
    return {"task": task.name, "group": task.group, "system": system, **asdict(result)}


@contextmanager
def _importing_from(source: str) -> Iterator[None]:
    """Make `import bayesnoise` find a folder's or a commit's code. Workers inherit the search path."""
    assert "bayesnoise" not in sys.modules, "the present code would be scored under another name"
    with tempfile.TemporaryDirectory() as folder:
        if Path(source, "bayesnoise").is_dir():
            shutil.copytree(Path(source, "bayesnoise"), Path(folder, "bayesnoise"))
        else:
            archive = Path(folder, "source.zip")
            export = ["git", "archive", "--output", str(archive), source, "bayesnoise"]
            if subprocess.run(export, cwd=Path(__file__).parents[1], check=False).returncode:
                sys.exit(f"--source {source} is neither a commit nor a folder that holds bayesnoise/.")
            shutil.unpack_archive(archive, folder)
        sys.path.insert(0, folder)
        yield


def _read(path: Path) -> pd.DataFrame:
    if path.exists():
        return pd.read_csv(path)
    return pd.DataFrame(columns=["task", "group", "system", *(field.name for field in fields(Score))])


def _merge(row: dict[str, Any], path: Path) -> None:
    """Write a row into the results file, in place of any older one for its task and system."""
    rows = {(each["task"], each["system"]): each for each in [*_read(path).to_dict("records"), row]}
    from_other_sources = sorted({system for _, system in rows if FROM in system})
    order = [(task.name, system) for task in TASKS for system in (*SYSTEMS, *from_other_sources)]
    table = pd.DataFrame([rows[key] for key in order if key in rows])
    path.parent.mkdir(parents=True, exist_ok=True)
    table.round(4).round({"cpu_seconds": 1}).to_csv(path, index=False)


def _parser() -> argparse.ArgumentParser:
    names = [task.name for task in TASKS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--systems", nargs="*", choices=SYSTEMS, default=[*PEERS, "truth", DEFAULT_METHOD])
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--tasks", nargs="+", choices=names, default=names, metavar="TASK")
    parser.add_argument("--source", help="a commit or a folder, whose code runs our methods")
    parser.add_argument("--jobs", type=int, default=1, help="processes to run at once")
    parser.add_argument("--time-cap", type=int, default=TIME_CAP, help="CPU seconds for a system on a task")
    parser.add_argument("--out", type=Path, default=RESULTS, help="the CSV file to merge scores into")
    return parser


def main() -> None:
    parser = _parser()
    args = parser.parse_args()
    tasks = [task for task in TASKS if task.group in args.groups and task.name in args.tasks]
    if not tasks:
        parser.error("none of these tasks is in these groups; give only one of --tasks and --groups")
    suffix = FROM + Path(args.source).resolve().name if args.source else ""
    systems = [system + suffix if system in METHODS else system for system in args.systems]
    runs = [
        delayed(_run)(task, each, args.time_cap) for task in tasks for each in systems if _applies(each, task)
    ]
    with _importing_from(args.source) if args.source else nullcontext():
        for row in Parallel(args.jobs, batch_size=1, return_as="generator_unordered")(runs):
            _merge(row, args.out)
            line = "{task}, {system}: {outcome}, {log_density:.3f}, {cpu_seconds:.1f} s"
            print(line.format(**row), flush=True)
    results = _read(args.out)
    for group, rows in results[results["task"].isin(task.name for task in tasks)].groupby("group"):
        print(f"\n## {group}\n\n{report(rows)}")


if __name__ == "__main__":
    main()
