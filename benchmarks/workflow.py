"""What follows a large fit, beside the fit itself: `python -m benchmarks.workflow [ROWS]`.

Times are CPU seconds on one thread. In Python they leave imports out, and a peak of memory is the highest so
far, with the data. Each command is a process of its own, and its time includes starting and reading the file.
"""

import importlib
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

import bayesnoise as bn
from benchmarks.scale import against_the_first
from benchmarks.timing import show, timed, waves

FORMULA = "y ~ s(x0)"
STEPS: dict[str, Callable[[bn.Fit, Path], Any]] = {
    "diagnose": lambda fit, folder: bn.diagnose(fit, progress=False),
    "report": lambda fit, folder: bn.report(fit, folder / "report.html"),
    "compare_fits": lambda fit, folder: bn.compare_fits({"fit": fit}, progress=False),
    "to_arviz": lambda fit, folder: fit.to_arviz(),
}


def _in_python(rows: int, folder: Path) -> dict[str, dict[str, str]]:
    model, data = bn.Model(FORMULA), waves(rows)
    seconds, fit = timed(lambda: model.fit(data, progress=False), repeats=3)
    lines = {"fit": _line(seconds, resource.getrusage(resource.RUSAGE_SELF))}
    for name, step in STEPS.items():
        seconds = timed(partial(step, fit, folder)).seconds
        lines[name] = _line(seconds, resource.getrusage(resource.RUSAGE_SELF))
    return lines


def _command(*arguments: object) -> dict[str, str]:
    words = [sys.executable, "-m", "bayesnoise", *map(str, arguments)]
    child = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=os.environ | {"OMP_NUM_THREADS": "1"})
    _, status, used = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, words)
    return _line(used.ru_utime + used.ru_stime, used)


def _line(seconds: float, used: resource.struct_rusage) -> dict[str, str]:
    peak = used.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return {"seconds": f"{seconds:.3g}", "peak, GiB": f"{peak:.2f}"}


def _show(title: str, lines: dict[str, dict[str, str]]) -> None:
    show(title, against_the_first(lines, "times the fit"))


def main(rows: int = 1_000_000) -> None:
    for module in ("arviz", "arviz_stats", "bayesnoise.reporting.pages"):
        importlib.import_module(module)
    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        folder = Path(name)
        _show(f"{rows:,} rows", _in_python(rows, folder))
        data, saved = folder / "rows.csv", folder / "fit.nc"
        waves(rows).to_csv(data, index=False)
        commands = {
            "bayesnoise fit": _command("fit", data, "--formula", FORMULA, "--out", saved),
            "bayesnoise predict": _command("predict", saved, data, "--out", folder / "predictions.csv"),
        }
        _show("from file to file", commands)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
