"""Run a method on a design, and the engines of the five that the package has."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesnoise._util import checks
from bayesnoise._util.findings import Finding, as_warnings
from bayesnoise._util.progress import progress_bar
from bayesnoise._util.seeds import Seed, as_integer
from bayesnoise._util.threads import one_blas_thread
from bayesnoise.design.formula.spec import Spec
from bayesnoise.design.layout.layout import Layout
from bayesnoise.inference.mode import averaging, laplace, optimise
from bayesnoise.inference.posterior.base import Posterior
from bayesnoise.inference.posterior.sampled import SampledPosterior
from bayesnoise.inference.problem import Problem
from bayesnoise.inference.sampling.effort import FIRST_RUN, Effort

from . import health
from .assembly import Carried, custom_priors, problem_of
from .registry import METHODS
from .repeats import condensed
from .reruns import until_converged
from .wild_rows import wild_rows

MAX_CELLS = 60_000_000  # rows × columns that a sampler will hold in memory
_MAX_PRIOR_CELLS = 200_000_000  # learnt scales × columns², likewise
_MAX_DRAWN_NUMBERS = 500_000_000


@dataclass(frozen=True)
class Options:
    """The settings of a fit. With `reruns`, a sampler runs again with more effort until it has converged."""

    method: str
    seed: int
    draws: int
    tune: int
    chains: int
    optimizer: str
    reruns: bool = False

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
        default = METHODS[checks.one_of("method", method, METHODS)]
        return cls(
            method,
            as_integer(seed),
            checks.whole_number("draws", default.draws if draws is None else draws, 4),
            checks.whole_number("tune", default.tune if tune is None else tune, 0),
            checks.whole_number("chains", chains, 1),
            checks.one_of("optimizer", optimizer, ("newton", "scg")),
            reruns=default.samples and draws is None,
        )


class Job(NamedTuple):
    """What an engine is given."""

    layout: Layout
    problem: Problem
    options: Options
    carried: Carried | None
    progress: bool | None


class Outcome(NamedTuple):
    posterior: Posterior
    converged: bool
    findings: tuple[Finding, ...]


def check_fittable(spec: Spec, method: str) -> None:
    """Refuse a model that this method can't fit, before any work is spent on it."""
    if spec.pymc_priors and not METHODS[method].uses_pymc:
        raise ValueError(
            f"The prior for {next(iter(spec.pymc_priors))!r} is a PyMC distribution, which {method!r} "
            "can't use; fit with method='nuts', or give it as bn.Normal(mean, sd=...)."
        )


def infer(
    layout: Layout, options: Options, carried: Carried | None = None, progress: bool | None = False
) -> Outcome:
    method = options.method
    if not carried:
        check_fittable(layout.spec, method)
    with one_blas_thread():
        problem = problem_of(condensed(layout), carried)
        if options.optimizer == "scg" and not problem.is_gaussian:
            raise ValueError(
                "optimizer='scg' is the paper's, for Gaussian noise with no learnt transform, no "
                "censoring and no rows at a bound; use optimizer='newton'."
            )
        engine = pkgutil.resolve_name(METHODS[method].engine)
        posterior, faults = engine(Job(layout, problem, options, carried, progress))
        cautions = health.collapse(layout, posterior) + ([] if carried else health.few_rows(layout, method))
        cautions += health.frozen_noise(layout, posterior) + wild_rows(layout, posterior)
    return Outcome(posterior, not faults, (*as_warnings("data", layout.notes), *faults, *cautions))


def run_ml(job: Job) -> tuple[Posterior, list[Finding]]:
    return _search(job, optimise.maximum_likelihood, averages_w=False, averages_u=False)


def run_type2(job: Job) -> tuple[Posterior, list[Finding]]:
    return _search(job, optimise.type2, averages_w=True, averages_u=False)


def run_laplace(job: Job) -> tuple[Posterior, list[Finding]]:
    with progress_bar(job.options.method, None, job.progress) as report:
        modes = optimise.modes(job.problem, optimise.Search(optimizer=job.options.optimizer, report=report))
        return averaging.averaged(modes), health.search_faults(modes[0], job.options.method)


def run_sampler(job: Job) -> tuple[Posterior, list[Finding]]:
    posterior = _sample(*job)
    return posterior, health.sampling_faults(posterior, was_rerun=job.options.reruns)


def _search(
    job: Job, find: Callable[..., optimise.Mode], *, averages_w: bool, averages_u: bool
) -> tuple[Posterior, list[Finding]]:
    with progress_bar(job.options.method, None, job.progress) as report:
        mode = find(job.problem, optimise.Search(optimizer=job.options.optimizer, report=report))
    posterior = laplace.gaussian_at(mode, averages_w=averages_w, averages_u=averages_u)
    return posterior, health.search_faults(mode, job.options.method)


def _sample(
    layout: Layout, problem: Problem, options: Options, carried: Carried | None, progress: bool | None
) -> SampledPosterior:
    width = problem.phi.width + problem.psi.width
    length = options.chains * (options.draws + options.tune)
    if len(problem) * problem.shared_width > MAX_CELLS:
        raise ValueError(
            f"{options.method!r} keeps all {len(problem):,} rows × {problem.shared_width:,} columns in "
            f"memory, and its limit is {MAX_CELLS:,} numbers; use method='laplace', which has no such limit."
        )
    sides = (problem.w_prior, problem.phi), (problem.u_prior, problem.psi)
    if (
        cells := sum(prior.scale_count * matrix.shared_width**2 for prior, matrix in sides)
    ) > _MAX_PRIOR_CELLS:
        raise ValueError(
            f"{options.method!r} keeps a square of all the columns for each learnt scale, {cells:,} numbers "
            f"in all, and its limit is {_MAX_PRIOR_CELLS:,}; use method='laplace', or fewer terms."
        )
    if length * width > _MAX_DRAWN_NUMBERS:
        raise ValueError(
            f"{length:,} draws of {width:,} numbers pass the limit of {_MAX_DRAWN_NUMBERS:,}; lower draws."
        )
    custom = () if carried else custom_priors(layout)
    if custom:
        from bayesnoise.inference.sampling.pymc_priors import with_stand_ins

        problem = with_stand_ins(problem, custom)
    # The mode is only a source of coordinates and starting points.
    mode = optimise.type2(problem, optimise.Search(tolerance=1e5))
    seeds = np.random.default_rng(options.seed)

    def run(effort: Effort) -> SampledPosterior:
        rngs = seeds.spawn(options.chains)
        title = options.method if effort == FIRST_RUN else f"{options.method}, again to converge"
        with progress_bar(title, length * effort.length, progress) as report:
            if options.method == "gibbs":
                from bayesnoise.inference.sampling import gibbs

                return gibbs.sample(mode, options.draws, options.tune, rngs, report, effort)
            from bayesnoise.inference.sampling import nuts

            return nuts.sample(mode, options.draws, options.tune, rngs, report, custom, effort)

    return until_converged(run, _MAX_DRAWN_NUMBERS // (length * width)) if options.reruns else run(FIRST_RUN)
