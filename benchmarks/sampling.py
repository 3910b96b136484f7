"""The samplers beside nutpie on a PyMC model of the same posterior: `python -m benchmarks.sampling`.

The figure is the least of the bulk and the tail ESS, by ArviZ, over w, u and their prior sds, per CPU second
on one thread: the median of several seeds. Each runs four chains with its default warm-up, which counts.
Compiling does not. Our time is all of `Model.fit`, with the design, the mode and the convergence checks.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import nutpie
import pymc as pm
from arviz_stats.base import array_stats
from threadpoolctl import threadpool_limits

import bayesnoise as bn
from benchmarks.tasks import RealTask
from benchmarks.timing import show, timed, waves
from models import heteroscedastic

ENOUGH = 400  # effective draws
DIAMONDS = RealTask("core", "ggplot2", "diamonds", "price", "carat cut color clarity")
LAWS = {"diamonds-gaussian": {"family": "normal", "transform": None}, "diamonds": {}}
CASES: dict[str, tuple[bn.Model, Callable[[], Any]]] = {
    "fixed": (
        bn.Model("y ~ rbf(x0, k=15)", "rbf(x0, k=8)", precision=0.1, standardize=False),
        partial(waves, 1_000),
    ),
    "mcycle": (bn.Model("accel ~ s(times)"), partial(bn.datasets.load, "mcycle")),
}


def plain_model(design: bn.Design) -> pm.Model:
    """Non-centred, as one would write it by hand."""

    def coefficients(name: str, side: str) -> Any:
        blocks = [block for block in design.blocks if block.side == side]
        sizes, rates = (
            [len(b.labels) for b in blocks],
            [b.sd_prior.heavy_rate for b in blocks if b.sd is None],
        )
        scales: Any = iter(())
        if rates:  # the default prior is logistic in ln sd
            log_sd = pm.Logistic(f"{name}_log_sd", -np.log(rates), 1)
            scales = iter(pm.Deterministic(f"{name}_sd", pm.math.exp(log_sd)))
        sd = pm.math.stack([block.sd or next(scales) for block in blocks])
        raw = pm.Normal(f"{name}_raw", shape=sum(sizes))
        return pm.Deterministic(name, raw * sd[np.repeat(range(len(blocks)), sizes)])

    with pm.Model() as model:
        mean, log_beta = design.phi @ coefficients("w", "mean"), design.psi @ coefficients("u", "noise")
        pm.Normal("t", mean, pm.math.exp(-log_beta / 2), observed=design.t)
    return model


def least_ess(result: Any) -> float:
    tree = result.to_arviz(log_likelihood=False) if isinstance(result, bn.Fit) else result
    names = [
        name for name in ("w", "u", "sd", "w_sd", "u_sd", "nu", "skew", "exponent") if name in tree.posterior
    ]
    draws = np.moveaxis(np.dstack([tree.posterior[name] for name in names]), 2, 0)
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
    return float(min(array_stats.ess(draws, method="bulk").min(), tail.min()))


def _rate(run: Callable[[int], Any], seeds: int) -> float:
    runs = (timed(partial(run, seed)) for seed in range(seeds))
    return float(np.median([least_ess(result) / seconds for seconds, result in runs]))


def _ours(model: bn.Model, data: Any, method: str, seed: int, **options: int) -> bn.Fit:
    return model.fit(data, method, seed=seed, progress=False, **options)


def _nutpie(compiled: Any, seed: int) -> Any:
    return nutpie.sample(compiled, chains=4, cores=1, seed=seed, progress_bar=False, adaptation="low_rank")


def measure(model: bn.Model, data: Any, seeds: int) -> dict[str, dict[str, str]]:
    design, found = model.design(data), {}
    graphs = {"plain model": plain_model}
    if any(block.sd is None for block in design.blocks):  # the graph that could take the place of ours
        graphs["models.heteroscedastic"] = heteroscedastic.build
    for name, build in graphs.items():
        seconds, compiled = timed(lambda build=build: nutpie.compile_pymc_model(build(design)))
        found[f"nutpie, {name}"] = _rate(partial(_nutpie, compiled), seeds), seconds
        print(f"Timed nutpie on the {name}.", file=sys.stderr)
    for method in ("gibbs", "nuts"):
        run = partial(_ours, model, data, method)
        with warnings.catch_warnings(action="ignore"):  # four draws don't converge
            first = timed(partial(run, 0, draws=4, tune=0, chains=1)).seconds
        found[method] = _rate(run, seeds), first
    plain = found["nutpie, plain model"][0]
    return {
        name: {"ESS a second": f"{rate:,.0f}", "ratio": f"{rate / plain:.1f}×", "start, s": f"{first:.1f}"}
        for name, (rate, first) in found.items()
    }


def on_diamonds(law: dict[str, Any]) -> dict[str, dict[str, str]]:
    """The terms are the automatic ones under this law of the noise."""
    data = DIAMONDS.load()
    model = bn.Model.auto(data, DIAMONDS.target, progress=False, **law)
    print(f"Chose {model!r}.", file=sys.stderr)
    laplace = timed(partial(_ours, model, data, "laplace", 0), repeats=3).seconds
    with warnings.catch_warnings(action="ignore"):
        _ours(model, data, "gibbs", 0, draws=4, tune=0, chains=1)  # compiles
    seconds, fit = timed(partial(_ours, model, data, "gibbs", 0, draws=250))
    needed = seconds * max(ENOUGH / (ess := least_ess(fit)), 1)
    return {
        "gibbs": {
            "seconds": f"{seconds:.0f}",
            "least ESS": f"{ess:.0f}",
            "laplace, s": f"{laplace:.2f}",
            f"ratio at ESS {ENOUGH}": f"{needed / laplace:.0f}×",
        }
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sampling", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=[*CASES, *LAWS], default=[*CASES, *LAWS])
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    with threadpool_limits(1):
        for name in args.cases:
            if name in LAWS:
                show(name, on_diamonds(LAWS[name]))
            else:
                model, load = CASES[name]
                show(name, measure(model, load(), args.seeds))


if __name__ == "__main__":
    main()
