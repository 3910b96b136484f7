"""Gibbs beside nutpie, on a plain PyMC model of the same posterior: `python -m benchmarks.sampling`.

The figure is the smallest bulk ESS over w and u, by ArviZ, per CPU second on one thread: the median of
several seeds. Both run four chains of 1,000 draws after their default warm-up, which counts. Compiling does
not. Our time is all of `Model.fit`, with the design, the mode and the convergence checks.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import nutpie
import pymc as pm
from arviz_stats.base import array_stats
from threadpoolctl import threadpool_limits

import bayesnoise as bn
from benchmarks.timing import show, timed, waves

FIXED = {"precision": 0.1, "standardize": False}
WIDE = bn.Model("y ~ rbf(x0, k=15)", "rbf(x0, k=8)", **FIXED)


def _mcycle() -> Any:
    data = bn.datasets.load("mcycle")
    return {"x0": data["times"], "y": (data["accel"] - data["accel"].mean()) / data["accel"].std()}


CASES: dict[str, tuple[bn.Model, Callable[[], Any]]] = {
    "10": (bn.Model("y ~ rbf(x, k=4, lo=-1, hi=1)", **FIXED), bn.generators.bishop_qazaz.sample),
    "133": (WIDE, _mcycle),
    "1000": (WIDE, partial(waves, 1_000)),
    "5000": (WIDE, partial(waves, 5_000)),
}


def _plain_model(design: bn.Design) -> pm.Model:
    phi, psi, sd = design.phi, design.psi, FIXED["precision"] ** -0.5
    with pm.Model() as model:
        w, u = pm.Normal("w", 0, sd, shape=phi.shape[1]), pm.Normal("u", 0, sd, shape=psi.shape[1])
        pm.Normal("t", phi @ w, pm.math.exp(-0.5 * (psi @ u)), observed=design.t)
    return model


def _rate(run: Callable[[int], Any], export: Callable[[Any], Any], seeds: int) -> float:
    rates = []
    for seed in range(seeds):
        seconds, result = timed(partial(run, seed))
        posterior = export(result).posterior
        draws = np.concatenate([posterior["w"], posterior["u"]], axis=2)
        rates.append(array_stats.ess(np.moveaxis(draws, 2, 0), method="bulk").min() / seconds)
    return float(np.median(rates))


def measure(model: bn.Model, data: Any, seeds: int) -> dict[str, str]:
    design = model.design(data)
    compile_seconds, compiled = timed(lambda: nutpie.compile_pymc_model(_plain_model(design)))

    def ours(seed: int) -> bn.Fit:
        return model.fit(data, "gibbs", seed=seed, progress=False)

    def theirs(low_rank: bool, seed: int) -> Any:
        return nutpie.sample(
            compiled, chains=4, cores=1, seed=seed, progress_bar=False, low_rank_modified_mass_matrix=low_rank
        )

    first = timed(partial(ours, 0)).seconds
    gibbs = _rate(ours, lambda fit: fit.to_arviz(log_likelihood=False), seeds)
    low_rank = _rate(partial(theirs, True), lambda trace: trace, seeds)
    default = _rate(partial(theirs, False), lambda trace: trace, 1)  # it takes minutes, and is far behind
    return {
        "M, K": f"{design.phi.shape[1]}, {design.psi.shape[1]}",
        "nutpie": f"{default:,.0f}",
        "nutpie, low-rank": f"{low_rank:,.0f}",
        "gibbs": f"{gibbs:,.0f}",
        "ratio to the better": f"{gibbs / max(default, low_rank):.0f}×",
        "nutpie's compile, s": f"{compile_seconds:.1f}",
        "our first call, s": f"{first:.2f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sampling", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    with threadpool_limits(1):
        show("N", {n: measure(CASES[n][0], CASES[n][1](), args.seeds) for n in args.rows})


if __name__ == "__main__":
    main()
