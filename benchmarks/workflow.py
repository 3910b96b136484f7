"""What follows a large fit, beside the fit itself: `python -m benchmarks.workflow [ROWS]`.

Times are CPU seconds on one thread. Each line is a fresh process, whose peak of memory includes its data.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bayesnoise as bn
from benchmarks.scale import against_the_first, alone
from benchmarks.timing import show, timed, waves

FORMULA = "y ~ s(x0)"
STEPS: dict[str, Callable[[bn.Fit, Path], Any]] = {
    "diagnose": lambda fit, folder: bn.diagnose(fit, progress=False),
    "report": lambda fit, folder: bn.report(fit, folder / "report.html"),
    "compare_fits": lambda fit, folder: bn.compare_fits({"fit": fit}, progress=False),
    "to_arviz": lambda fit, folder: fit.to_arviz(),
}


def _seconds(step: str, rows: int, folder: Path) -> float:
    """A run on a few rows first loads the libraries and the compiled code."""
    model, data = bn.Model(FORMULA), waves(rows)
    small = model.fit(waves(50_000), progress=False)
    if step == "fit":
        return timed(lambda: model.fit(data, progress=False), repeats=3).seconds
    STEPS[step](small, folder)
    fit = model.fit(data, progress=False)
    return timed(lambda: STEPS[step](fit, folder)).seconds


def _command(*arguments: object) -> dict[str, str]:
    words = [sys.executable, "-m", "bayesnoise", *map(str, arguments)]
    child = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=os.environ | {"OMP_NUM_THREADS": "1"})
    _, status, used = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, words)
    peak = used.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return {"seconds": f"{used.ru_utime + used.ru_stime:.3g}", "peak, GiB": f"{peak:.2f}"}


def _show(title: str, lines: dict[str, dict[str, str]]) -> None:
    show(title, against_the_first(lines, "times the fit"))


def main(rows: int = 1_000_000) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _show(f"{rows:,} rows", {step: alone(_seconds, step, rows, folder) for step in ("fit", *STEPS)})
        data, saved = folder / "rows.csv", folder / "fit.nc"
        waves(rows).to_csv(data, index=False)
        commands = {
            "bayesnoise fit": _command("fit", data, "--formula", FORMULA, "--out", saved),
            "bayesnoise predict": _command("predict", saved, data, "--out", folder / "predictions.csv"),
        }
        _show("from file to file", commands)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
