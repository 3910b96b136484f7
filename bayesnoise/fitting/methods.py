"""Run one of the five methods on a design."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesnoise._util import checks
from bayesnoise._util.progress import progress_bar
from bayesnoise._util.seeds import Seed, as_integer
from bayesnoise._util.threads import one_blas_thread
from bayesnoise.design.layout import Layout
from bayesnoise.inference.mode import laplace, optimise
from bayesnoise.inference.posterior import Posterior
from bayesnoise.inference.problem import Problem
from bayesnoise.inference.sampled_posterior import SampledPosterior
from bayesnoise.inference.sampling.frame import MAX_CELLS

from . import health
from .assembly import Carried, custom_priors, problem_of

METHODS = ("ml", "type2", "laplace", "gibbs", "nuts")
SAMPLERS = ("gibbs", "nuts")
_DEFAULT_LENGTHS = {"gibbs": (1000, 300), "nuts": (750, 150)}  # draws and warm-up of each chain
_MAX_DRAWN_NUMBERS = 500_000_000


@dataclass(frozen=True)
class Options:
    method: str
    seed: int
    draws: int
    tune: int
    chains: int
    optimizer: str

    @classmethod
    def checked(
        cls,
        method: str = "laplace",
        seed: Seed = 0,
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        optimizer: str = "newton",
    ) -> "Options":
        default_draws, default_tune = _DEFAULT_LENGTHS.get(
            checks.one_of("method", method, METHODS), (1000, 0)
        )
        return cls(
            method,
            as_integer(seed),
            checks.whole_number("draws", default_draws if draws is None else draws, 4),
            checks.whole_number("tune", default_tune if tune is None else tune, 0),
            checks.whole_number("chains", chains, 1),
            checks.one_of("optimizer", optimizer, ("newton", "scg")),
        )


class Outcome(NamedTuple):
    posterior: Posterior
    converged: bool
    warnings: tuple[str, ...]


def check_priors(pymc_priors: dict[str, object], method: str) -> None:
    if pymc_priors and method != "nuts":
        raise ValueError(
            f"The prior for {next(iter(pymc_priors))!r} is a PyMC distribution, which {method!r} "
            "can't use; fit with method='nuts', or give it as bn.Normal(mean, sd=...)."
        )


def infer(
    layout: Layout, options: Options, carried: Carried | None = None, progress: bool | None = False
) -> Outcome:
    method = options.method
    if not carried:
        check_priors(layout.spec.pymc_priors, method)
    with one_blas_thread():
        problem = problem_of(layout, carried)
        if options.optimizer == "scg" and not problem.is_gaussian:
            raise ValueError(
                "optimizer='scg' is the paper's, for Gaussian noise with no learnt transform and no "
                "censoring; use optimizer='newton'."
            )
        posterior: Posterior
        if method in SAMPLERS:
            posterior = _sample(layout, problem, options, carried, progress)
            faults = health.sampling_faults(posterior)
        else:
            find = optimise.maximum_likelihood if method == "ml" else optimise.type2
            with progress_bar(method, None, progress) as report:
                mode = find(problem, options.optimizer, report=report)
            posterior = laplace.gaussian_at(mode, averages_w=method != "ml", averages_u=method == "laplace")
            faults = health.search_faults(mode, method)
        cautions = health.collapse(layout, posterior) + ([] if carried else health.few_rows(layout, method))
    return Outcome(posterior, not faults, (*layout.notes, *faults, *cautions))


def _sample(
    layout: Layout, problem: Problem, options: Options, carried: Carried | None, progress: bool | None
) -> SampledPosterior:
    width, length = problem.phi.width + problem.psi.width, options.chains * (options.draws + options.tune)
    if len(problem) * width > MAX_CELLS:
        raise ValueError(
            f"{options.method!r} keeps all {len(problem):,} rows × {width:,} columns in memory, and its "
            f"limit is {MAX_CELLS:,} numbers; use method='laplace', which has no limit on rows."
        )
    if length * width > _MAX_DRAWN_NUMBERS:
        raise ValueError(
            f"{length:,} draws of {width:,} numbers pass the limit of {_MAX_DRAWN_NUMBERS:,}; lower draws."
        )
    if not problem.is_gaussian:
        raise ValueError(f"{options.method!r} takes Gaussian noise alone; use method='laplace'.")
    custom = () if carried else custom_priors(layout)
    if custom:
        from bayesnoise.inference.sampling.nuts import with_stand_ins

        problem = with_stand_ins(problem, custom)
    mode = optimise.type2(problem, tolerance=1e5)  # only a source of coordinates and starting points
    rngs = np.random.default_rng(options.seed).spawn(options.chains)
    with progress_bar(options.method, length, progress) as report:
        if options.method == "gibbs":
            from bayesnoise.inference.sampling import gibbs

            return gibbs.sample(mode, options.draws, options.tune, rngs, report)
        from bayesnoise.inference.sampling import nuts

        return nuts.sample(mode, options.draws, options.tune, rngs, report, custom)
