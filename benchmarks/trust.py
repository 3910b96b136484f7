"""How often `bn.diagnose` is wrong, on simulated data: `python -m benchmarks.trust`.

`laplace` and `gibbs` disagree materially when the ends of their 90% predictive intervals differ by more than
5% of the width of the exact interval, as a root mean square over new inputs that are not extrapolated. That
is a 10% error in the predictive sd, or a shift of a sixth of it. The `gibbs` fit here has the default length,
and another seed than the one inside `diagnose`. Each set's result goes to results/trust.csv.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import bayesnoise as bn
from bayesnoise._util.parallel import seed_for
from bayesnoise._util.threads import one_blas_thread
from bayesnoise.diagnostics import variation

MATERIAL = 0.05
SETS = {
    8: 6,
    15: 8,
    30: 14,
    60: 14,
    120: 8,
    500: 4,
    2000: 2,
}  # of each size; most are where the verdict turns


def two_inputs(n: int, *, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(size=n), rng.normal(size=n)
    return pd.DataFrame({"a": a, "b": b, "y": np.sin(6 * a) + b / 2 + rng.normal(0, 0.2 * np.exp(a + b / 4))})


PROBLEMS: dict[str, tuple[str, Callable[..., pd.DataFrame]]] = {
    **{
        name: ("y ~ s(x)", getattr(bn.generators, name).sample)
        for name in ("bishop_qazaz", "goldberg", "yuan_wahba", "williams")
    },
    "two_inputs": ("y ~ s(a) + s(b)", two_inputs),
}


def noise_varies(growth: float, seed: int) -> float:
    """`diagnose(fit).noise_varies` without the other checks, on 200 rows whose sd grows along x."""
    generator = bn.generators.Generator(
        "ramp", mean=lambda x: np.sin(2 * np.pi * x), sd=lambda x: 0.3 * (1 + (growth - 1) * x), n=200
    )
    fit = bn.Model("y ~ s(x)").fit(generator.sample(seed=seed))
    with one_blas_thread():
        return variation.assess(fit._fitted).probability


def trial(problem: str, n: int, seed: Callable[..., int]) -> dict[str, object]:
    formula, sample = PROBLEMS[problem]
    model, data, new = bn.Model(formula), sample(n, seed=seed("train")), sample(300, seed=seed("new"))
    fast, exact = model.fit(data), model.fit(data, "gibbs", seed=seed("gibbs"))
    new = new[~fast.predict(new).extrapolated]
    ours, theirs = (np.array(fit.predict(new).interval(0.9)) for fit in (fast, exact))
    checks = bn.diagnose(fast)
    return {
        "problem": problem,
        "rows": n,
        "gap": np.sqrt(np.mean(((ours - theirs) / (theirs[1] - theirs[0])) ** 2)),
        "trusted": checks.trusted,
        "khat": checks.khat,
        "alarm": any(each != checks.findings[0] for each in checks.problems),
    }


def rate(what: str, events: np.ndarray | pd.Series) -> None:
    count, total = int(np.sum(events)), len(events)
    upper = stats.beta.ppf(0.95, count + 1, total - count) if count < total else 1
    lower = stats.beta.ppf(0.05, count, total - count + 1) if count else 0
    print(f"{what:58}{count:4} of {total:<4}{count / total:7.1%}  (90% interval {lower:.1%} to {upper:.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results" / "trust.csv")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", bn.FitWarning)
    seed = partial(seed_for, arguments.seed)

    for growth, noise in ((1, "constant noise"), (3, "sd triples")):
        found = np.array([noise_varies(growth, seed(growth, i)) for i in range(200)])
        rate(f"noise_varies > 0.9, {noise}", found > 0.9)

    runs = pd.DataFrame(
        trial(problem, n, partial(seed, problem, n, i))
        for n, sets in SETS.items()
        for problem in PROBLEMS
        for i in range(sets)
    )
    runs.to_csv(arguments.out, index=False, float_format="%.4f")
    runs["disagree"] = runs["gap"] > MATERIAL
    runs["wrongly_trusted"] = runs["trusted"] & runs["disagree"]
    runs["wrongly_doubted"] = ~runs["trusted"] & ~runs["disagree"]
    counts = {name: (name, "sum") for name in ("disagree", "trusted", "wrongly_trusted", "wrongly_doubted")}
    table = runs.groupby("rows").agg(sets=("gap", "size"), median_gap=("gap", "median"), **counts)
    print(f"\n{table.round(3).to_string()}\n")
    rate("trusted while they disagree, of all sets", runs["wrongly_trusted"])
    rate("  of the sets where they disagree", runs["trusted"][runs["disagree"]])
    rate("not trusted while they agree, of all sets", runs["wrongly_doubted"])
    rate("  of the sets where they agree", ~runs["trusted"][~runs["disagree"]])
    rate("k-hat alone would trust while they disagree, of all sets", (runs["khat"] <= 0.7) & runs["disagree"])
    rate("any other check reports a problem, of all sets", runs["alarm"])
    print(f"\n{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
