"""How time and memory grow, and how long the package takes to start: `python -m benchmarks.scale`.

Times are CPU seconds on one thread. Each peak of memory is that of a fresh process, with its data.
"""

import argparse
import multiprocessing
import resource
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import bayesnoise as bn
from benchmarks.timing import show, timed, waves


def _with_peak(work: Callable[..., float], *arguments: Any) -> tuple[float, float]:
    with threadpool_limits(1):
        seconds = work(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (2**30 if sys.platform == "darwin" else 2**20)


def alone(work: Callable[..., float], *arguments: Any) -> dict[str, str]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        seconds, peak = pool.apply(_with_peak, (work, *arguments))
    return {"seconds": f"{seconds:.3g}", "peak, GiB": f"{peak:.2f}"}


def against_the_first(lines: dict[str, dict[str, str]], name: str) -> dict[str, dict[str, str]]:
    first, *_ = (float(each["seconds"]) for each in lines.values())
    return {key: each | {name: f"{float(each['seconds']) / first:.1f}"} for key, each in lines.items()}


def _fit_seconds(n: int, m: int = 25, k: int = 20) -> float:
    model, data = bn.Model(f"y ~ s(x0, k={m})", f"s(x0, k={k})"), waves(n)
    model.fit(waves(50_000), progress=False)  # loads the compiled code
    return timed(lambda: model.fit(data, progress=False).converged, repeats=3).seconds


def _predict_seconds(method: str, draws: int, law: dict[str, Any], rows: int) -> float:
    fit, new = bn.Model("y ~ s(x0)", **law).fit(waves(500), method, draws=draws, progress=False), waves(rows)
    fit.predict(new[:5_000]).to_frame()  # loads the compiled code
    return timed(lambda: fit.predict(new).to_frame()).seconds


def rows() -> None:
    """The floor is one dense ΦᵀBΦ over all the rows, with Φ given: what one step of a plain fit must do."""
    phi = bn.Model("y ~ s(x0)").design(waves(10_000)).phi
    a_row = timed(lambda: phi.T * phi[:, 0] @ phi, repeats=200).seconds / len(phi)
    table = {}
    for n in (10**power for power in range(2, 8)):
        found = alone(_fit_seconds, n)
        table[f"{n:,}"] = found | {"in passes of ΦᵀBΦ": f"{float(found['seconds']) / (a_row * n):,.0f}"}
    show("N", table)


def columns() -> None:
    sizes = (10, 25, 50, 100, 200, 400)
    show(
        "100,000 rows, seconds",
        {
            "by M, with K = 20": {str(m): f"{_fit_seconds(100_000, m=m):.2g}" for m in sizes},
            "by K, with M = 25": {str(k): f"{_fit_seconds(100_000, k=k):.2g}" for k in sizes},
        },
    )


def predict(rows: int = 20_000) -> None:
    cases = {
        "gibbs, 4,000 draws": ("gibbs", 1000, {}),
        "the same, student_t": ("gibbs", 1000, {"family": "student_t"}),
        "the same, skew_t": ("gibbs", 1000, {"family": "skew_t"}),
        "the same, a power": ("gibbs", 1000, {"transform": "power"}),
        "the same, skew_t and a power": ("gibbs", 1000, {"family": "skew_t", "transform": "power"}),
        "gibbs, 400 draws": ("gibbs", 100, {}),
        "laplace": ("laplace", 4, {}),
    }
    found = {name: alone(_predict_seconds, *case, rows) for name, case in cases.items()}
    show(f"{rows:,} rows, with intervals", against_the_first(found, "times the first"))


def start() -> None:
    def seconds(*arguments: str) -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    commands = {each: ("-c", each) for each in ("import pandas", "import bayesnoise")}
    commands["from bayesnoise import Model"] = "-c", "from bayesnoise import Model"
    commands["bayesnoise --help"] = "-m", "bayesnoise", "--help"
    times = {name: np.median([seconds(*command) for _ in range(7)]) for name, command in commands.items()}
    pandas = times["import pandas"]
    show("start", {name: {"seconds": f"{t:.2f}", "ratio": f"{t / pandas:.2f}"} for name, t in times.items()})


def main() -> None:
    parts = {part.__name__: part for part in (rows, columns, predict, start)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    with threadpool_limits(1):
        for name in parser.parse_args().parts:
            parts[name]()


if __name__ == "__main__":
    main()
