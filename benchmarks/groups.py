"""Group terms: speed beside lme4 and glmmTMB, scaling and coverage. `python -m benchmarks.groups`.

Times are CPU seconds on one thread. Each peak of memory is that of a fresh process, with its data.
"""

import argparse
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import bayesnoise as bn
from benchmarks.peers import rscript
from benchmarks.scale import alone
from benchmarks.timing import show, timed

FORMULA, VARYING = "y ~ x + (1 + x | g)", "x + (1 | g)"
CROSSED = "y ~ x + (1 | g) + (1 | h)"
SPREADS = ["mean.(1 | g).sd", "mean.(x | g).sd", "mean.(1, x | g).corr"]


def subjects(levels: int, rows: int = 10, noise: str = VARYING, seed: int = 0) -> pd.DataFrame:
    """Intercepts of sd 2 and slopes of sd 0.5, correlated at 0.6. Varying noise has an sd of 0.6 in ln β."""
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(levels), rows), rng.uniform(0, 4, levels * rows)
    a, b, c = rng.normal(size=(3, levels))[:, g]
    sd = np.exp(0.3 * c + 0.1 * x) if noise == VARYING else 1.0
    y = 10 + 2 * a + (1 + 0.3 * a + 0.4 * b) * x + sd * rng.normal(size=len(g))
    return pd.DataFrame({"g": g, "x": x, "y": y})


def crossed_levels(rows: int = 30_000, first: int = 3_000, second: int = 2_000) -> pd.DataFrame:
    """Two groupings that are crossed at random, with sds of 1 and 0.5, under noise of sd 1."""
    rng = np.random.default_rng(0)
    g, h, x = rng.integers(first, size=rows), rng.integers(second, size=rows), rng.uniform(0, 4, rows)
    y = x + rng.normal(size=first)[g] + 0.5 * rng.normal(size=second)[h] + rng.normal(size=rows)
    return pd.DataFrame({"g": g, "h": h, "x": x, "y": y})


def _fit_seconds(levels: int, noise: str = VARYING) -> float:
    model, data = bn.Model(FORMULA, noise), subjects(levels, noise=noise)
    return timed(lambda: model.fit(data, progress=False), repeats=3 if levels < 100_000 else 1).seconds


def _beside(peer: str, model: bn.Model, data: pd.DataFrame, spreads: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "rows.csv", index=False)
        command = [rscript(), str(Path(__file__).with_suffix(".R")), str(path), peer, model.formula]
        theirs = list(map(float, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()))
    bn.Model(FORMULA).fit(subjects(1_000))  # loads what a first fit loads
    seconds, fit = timed(lambda: model.fit(data, progress=False))
    found = {"bayesnoise": [seconds, *fit.summary().loc[spreads, "mean"]], peer: theirs}
    show(
        f"{model.formula}, noise={model.noise!r}: {theirs[0] / seconds:.1f} times as fast",
        {
            who: dict(zip(["seconds", *spreads], (f"{x:.4g}" for x in row), strict=True))
            for who, row in found.items()
        },
    )


def lme4() -> None:
    _beside("lme4", bn.Model(FORMULA, "1"), subjects(20_000, noise="1"), SPREADS)


def glmmtmb() -> None:
    _beside("glmmTMB", bn.Model(FORMULA, VARYING), subjects(20_000), SPREADS)


def crossed() -> None:
    _beside("lme4", bn.Model(CROSSED, "1"), crossed_levels(), ["mean.(1 | g).sd", "mean.(1 | h).sd"])


def scaling() -> None:
    show("subjects of 10 rows", {f"{n:,}": alone(_fit_seconds, n) for n in (2_000, 20_000, 200_000)})


def coverage() -> None:
    """Each set holds out one more row of every subject, and as many new subjects."""
    table = {}
    for method, levels, rows, sets in [
        *(("laplace", *each) for each in ((10, 5, 80), (30, 3, 40), (30, 10, 30), (1000, 3, 4))),
        ("gibbs", 10, 5, 40),
    ]:
        shares = []
        for seed in range(sets):
            data = subjects(2 * levels, rows + 1, seed=seed)
            held = (data.g >= levels) | (data.index % (rows + 1) == 0)
            options = {"draws": 200, "tune": 40, "chains": 1} if method == "gibbs" else {}
            fit = bn.Model(FORMULA).fit(data[~held], method, progress=False, **options)
            inside = data.y[held].between(*fit.predict(data[held]).interval())
            shares.append(100 * inside.groupby(data.g >= levels).mean())
        found = zip(np.mean(shares, axis=0), np.std(shares, axis=0, ddof=1) / np.sqrt(sets), strict=True)
        cells = (f"{mean:.1f} ± {error:.1f}" for mean, error in found)
        table[f"{method}, {levels:,} × {rows}"] = dict(zip(("known", "new"), cells, strict=True))
    show("% inside 90% intervals; subjects × rows", table)


def main() -> None:
    parts = {part.__name__: part for part in (lme4, glmmtmb, crossed, scaling, coverage)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.groups", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    warnings.simplefilter("ignore", bn.FitWarning)
    with threadpool_limits(1):
        for name in parser.parse_args().parts:
            parts[name]()


if __name__ == "__main__":
    main()
