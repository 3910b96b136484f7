"""Held-out accuracy of bayesnoise's methods beside mgcv and NGBoost: `python -m benchmarks.accuracy`.

The score is the log density per test row in the units of the target, so higher is better. New scores
replace older ones for the same task and system in the results file, and the tables show that whole file
for the chosen tasks. `--systems` with no names runs nothing and only prints the tables.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.peers import RowScores
from benchmarks.tasks import GROUPS, REFERENCES, TASKS, SimulatedTask, Split, Task
from benchmarks.timing import markdown

PEERS = ("mgcv", "ngboost")
METHODS = ("ml", "type2", "laplace", "gibbs", "nuts")
SYSTEMS = (*PEERS, "truth", *METHODS)
DEFAULT_METHOD = "laplace"
TIME_CAP = 900.0  # seconds for one system on one task
RESULTS = Path(__file__).parent / "results" / "accuracy.csv"

FitPredict = Callable[[pd.DataFrame, pd.DataFrame, str], RowScores]


@dataclass(frozen=True)
class Score:
    """One system's result on one task. If any fold failed, `log_density` and `coverage90` are NaN."""

    rows: int  # test rows, over all folds
    log_density: float
    coverage90: float
    failed_folds: int
    cpu_seconds: float  # everything included: loading libraries, compiling, starting R


def score(task: Task, fit_predict: FitPredict, *, time_cap: float = TIME_CAP) -> Score:
    """Score `fit_predict(train, test, target) -> (log_density, covered)` on every fold of a task.

    A fold fails if it raises, gives anything but one finite density a row, or would start after `time_cap`.
    """
    return _measure(task, partial(_each_fold, fit_predict), time_cap)


def prediction_scores(prediction: Any, t: pd.Series) -> RowScores:
    """Score targets against a `bayesnoise.Prediction`."""
    values = t.to_numpy(float)
    lower, upper = prediction.interval(0.9)
    return prediction.log_density(values), (lower <= values) & (values <= upper)


def _bayesnoise(method: str, train: pd.DataFrame, test: pd.DataFrame, target: str) -> RowScores:
    import bayesnoise as bn

    fit = bn.Model.auto(train, target=target).fit(train, method=method, seed=0, progress=False)
    return prediction_scores(fit.predict(test), test[target])


def _truth(generator: Any, _train: pd.DataFrame, test: pd.DataFrame, target: str) -> RowScores:
    x = test["x"].to_numpy()
    return peers.gaussian_scores(test[target].to_numpy(), generator.mean(x), generator.sd(x))


def _each_fold(
    fit_predict: FitPredict, splits: list[Split], target: str, time_cap: float
) -> list[RowScores | None]:
    deadline = time.monotonic() + time_cap
    folds: list[RowScores | None] = [None] * len(splits)
    for k, (train, test) in enumerate(splits):
        if time.monotonic() > deadline:
            print(f"Stopped before fold {k}, after {time_cap:g} s.", file=sys.stderr)
            break
        try:
            folds[k] = fit_predict(train, test, target)
        except Exception as error:
            print(f"Fold {k} failed: {error!r}", file=sys.stderr)
    return folds


def _measure(
    task: Task, run_folds: Callable[[list[Split], str, float], list[RowScores | None]], time_cap: float
) -> Score:
    splits = task.splits()
    sizes = [len(test) for _, test in splits]
    start = _cpu_seconds()
    with threadpool_limits(1):
        folds = run_folds(splits, task.target, time_cap)
    seconds = _cpu_seconds() - start
    sound = [
        fold
        for fold, size in zip(folds, sizes, strict=True)
        if fold is not None and np.shape(fold[0]) == (size,) and np.isfinite(fold[0]).all()
    ]
    failed = len(splits) - len(sound)
    log_density, coverage = (np.nan, np.nan) if failed else np.hstack(sound).mean(axis=1)
    return Score(sum(sizes), float(log_density), float(coverage), failed, seconds)


def _cpu_seconds() -> float:
    used = os.times()
    return used.user + used.system + used.children_user + used.children_system


def _run(task: Task, system: str, time_cap: float) -> dict[str, Any]:
    if system == "mgcv":
        result = _measure(task, peers.mgcv, time_cap)
    elif system == "ngboost":
        result = score(task, peers.ngboost, time_cap=time_cap)
    elif system == "truth" and isinstance(task, SimulatedTask):
        result = score(task, partial(_truth, task.generator), time_cap=time_cap)
    else:
        result = score(task, partial(_bayesnoise, system), time_cap=time_cap)
    return {"task": task.name, "group": task.group, "system": system, **asdict(result)}


def _read(path: Path) -> pd.DataFrame:
    if path.exists():
        return pd.read_csv(path)
    return pd.DataFrame(columns=["task", "group", "system", *(field.name for field in fields(Score))])


def _merge(row: dict[str, Any], path: Path) -> None:
    """Write a row into the results file, in place of any older one for its task and system."""
    rows = {(each["task"], each["system"]): each for each in [*_read(path).to_dict("records"), row]}
    order = [(task.name, system) for task in TASKS for system in SYSTEMS]
    table = pd.DataFrame([rows[key] for key in order if key in rows])
    path.parent.mkdir(parents=True, exist_ok=True)
    table.round({"log_density": 4, "coverage90": 4, "cpu_seconds": 2}).to_csv(path, index=False)


def report(results: pd.DataFrame) -> str:
    """Return one group's results as a Markdown table, with the leads of the default method below it."""
    systems = [system for system in SYSTEMS if system in set(results["system"])]
    wide = results.pivot(index="task", columns="system").reindex(results["task"].unique())
    scores, failed = wide["log_density"][systems], wide["failed_folds"][systems]
    cells = _formatted(scores, ".3f").mask(failed > 0, _formatted(failed, ".0f") + " failed")
    rivals = {"best peer": scores.reindex(columns=PEERS).max(axis=1)}
    if scores.index.isin(REFERENCES).all():
        references = [REFERENCES[task] for task in scores.index]
        cells["reference"] = [f"{each.log_density:.3f} ({each.tool})" for each in references]
        rivals["reference"] = pd.Series([each.log_density for each in references], scores.index)
    notes = []
    if DEFAULT_METHOD in systems:
        leads = pd.DataFrame({f"lead over {name}": scores[DEFAULT_METHOD] - x for name, x in rivals.items()})
        cells = cells.join(_formatted(leads, "+.3f"))
        notes = [f"- `{DEFAULT_METHOD}`, {name}: {_lead_summary(lead)}" for name, lead in leads.items()]
    coverage = (
        f"{system} {_coverage(results[results['system'] == system], len(cells))}" for system in systems
    )
    return "\n".join([markdown(cells), "", *notes, f"- Pooled 90% coverage: {', '.join(coverage)}"])


def _lead_summary(lead: pd.Series) -> str:
    if lead.isna().any():
        return f"unknown, with a score missing on {', '.join(lead.index[lead.isna()])}"
    return f"mean {lead.mean():+.3f}, worst {lead.min():+.3f} ({lead.idxmin()})"


def _coverage(results: pd.DataFrame, tasks: int) -> str:
    scored = results.dropna(subset="coverage90")
    if scored.empty:
        return "unknown"
    share = np.average(scored["coverage90"], weights=scored["rows"])
    return f"{share:.1%}" + (f" (on {len(scored)} of {tasks} tasks)" if len(scored) < tasks else "")


def _formatted(numbers: pd.DataFrame, spec: str) -> pd.DataFrame:
    return numbers.map(lambda x: "" if np.isnan(x) else format(x, spec))


def _parser() -> argparse.ArgumentParser:
    names = [task.name for task in TASKS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--systems", nargs="*", choices=SYSTEMS, default=[*PEERS, "truth", DEFAULT_METHOD])
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--tasks", nargs="+", choices=names, default=names, metavar="TASK")
    parser.add_argument("--jobs", type=int, default=1, help="processes to run at once")
    parser.add_argument("--time-cap", type=float, default=TIME_CAP, help="seconds for a system on a task")
    parser.add_argument("--out", type=Path, default=RESULTS, help="the CSV file to merge scores into")
    return parser


def main() -> None:
    parser = _parser()
    args = parser.parse_args()
    tasks = [task for task in TASKS if task.group in args.groups and task.name in args.tasks]
    if not tasks:
        parser.error("none of these tasks is in these groups; give only one of --tasks and --groups")
    runs = [
        delayed(_run)(task, system, args.time_cap)
        for task in tasks
        for system in args.systems
        if system != "truth" or isinstance(task, SimulatedTask)
    ]
    for row in Parallel(args.jobs, batch_size=1, return_as="generator_unordered")(runs):
        _merge(row, args.out)
        print("{task}, {system}: {log_density:.3f} in {cpu_seconds:.1f} s".format(**row), file=sys.stderr)
    results = _read(args.out)
    for group, rows in results[results["task"].isin(task.name for task in tasks)].groupby("group"):
        print(f"## {group}\n\n{report(rows)}\n")


if __name__ == "__main__":
    main()
