"""Whether a user's own priors matter, by ArviZ's power-scaling (Kallioinen et al. 2024).

A prior matters to a parameter whose posterior changes as that prior is raised to a power near 1. ArviZ
suspects a conflict wherever the likelihood matters too, which is so of any prior that is about as sharp as
the data. So a conflict must also put the data far out in the prior. Power-scaling is local, and misses a
prior so far out that the noise swells to absorb it; that shows in the likelihood of a fit without the prior.
"""

import warnings
from dataclasses import replace

import numpy as np
from scipy import special

from bayesnoise._util.findings import Finding
from bayesnoise.design.data.columns import listing
from bayesnoise.design.formula.spec import Described
from bayesnoise.design.terms.builder import Training
from bayesnoise.fitting import prior_density
from bayesnoise.fitting.laying_out import lay_out
from bayesnoise.fitting.methods import Options
from bayesnoise.fitting.prior_draws import draw_prior
from bayesnoise.fitting.registry import METHODS
from bayesnoise.inference.posterior.gaussian import GaussianPosterior
from bayesnoise.inference.posterior.sampled import SampledPosterior
from bayesnoise.results.export.draws import chains_of, total_log_likelihood
from bayesnoise.results.fitted import Fitted, fit_layout
from bayesnoise.results.parameters import named_draws

SENSITIVE = 0.05  # ArviZ's threshold
_FAR = 3.0  # sds between the prior and what the data alone would say
_LEAST_LEARNT = 0.1  # of the prior's variance: a smaller fall than this is lost in Monte Carlo error
_MOST_LOST, _LOSS_DRAWS = 10.0, 40  # nats, and one more for each parameter
_DRAWS, _LEAST_DRAWS, _MOST_OTHERS = 2_000, 100, 100


def assess(fit: Fitted) -> list[Finding]:
    """Return the findings on whether each of the user's priors matters, and whether the data contradict it.

    There are none for a fit that has only the default priors, or whose prior is an earlier posterior.
    """
    layout, posterior = fit.layout, fit.posterior
    if not layout.spec.priors or fit.carried or fit.method not in METHODS:
        return []
    if any(isinstance(each, Described) for each in layout.priors.values()):
        return [Finding("prior", "ok", "A saved fit can't hold its PyMC priors, so they were not checked.")]
    if isinstance(posterior, GaussianPosterior):  # every optimiser keeps the curvature
        posterior = replace(posterior, averages_w=True, averages_u=True)
    rng = np.random.default_rng(0)
    drawn = chains_of(posterior, _DRAWS, rng)
    if drawn.components < _LEAST_DRAWS:
        return [Finding("prior", "ok", "There are too few draws to check your priors.")]
    values = {name: each for name, each in named_draws(fit, drawn).items() if np.ptp(each)}
    logs = prior_density.by_name(layout, prior_density.log_prior(layout, drawn))
    before, found, idle = named_draws(fit, draw_prior(layout, _DRAWS, rng)), [], []
    for name in (each for each in layout.spec.priors if each in logs):  # a dropped term has no prior
        own = [each for each in values if each == name or each.startswith(f"{name}[")]
        if not own:
            text = f"{fit.method!r} holds {name!r} fixed, so checking its prior takes method='gibbs'."
            found.append(Finding("prior", "ok", text))
        elif moved := _moved(
            {each: values[each] for each in [*own, *list(values)[:_MOST_OTHERS]]}, logs[name]
        ):
            far = {
                each: values[each] for each in own if each in moved and _is_far(values[each], before[each])
            }
            conflicts = bool(far) and _data_matter(fit, drawn, far)
            found.append(_finding(name, moved, conflicts or _loss(fit, drawn, name) > _MOST_LOST + len(own)))
        else:
            idle.append(name)
    if idle:
        text = f"The data outweigh your prior for {listing(idle)}: no sensitivity reaches {SENSITIVE}."
        found.append(Finding("prior", "ok", text))
    return found


def _finding(name: str, moved: dict[str, float], conflicts: bool) -> Finding:
    moves = f"moves {listing(list(moved), most=5)}, with a sensitivity of up to {max(moved.values()):.2f}"
    if not conflicts:
        return Finding("prior", "ok", f"Your prior for {name!r} {moves}, and the data don't contradict it.")
    advice = "Check its units, and widen it unless you are sure of it."
    return Finding(
        "prior", "problem", f"Your prior for {name!r} conflicts with the data. It {moves}. {advice}"
    )


def _data_matter(fit: Fitted, drawn: SampledPosterior, values: dict[str, np.ndarray]) -> bool:
    return bool(_moved(values, total_log_likelihood(fit, drawn)))


def _loss(fit: Fitted, drawn: SampledPosterior, name: str) -> float:
    """The log likelihood that a typical draw would gain under the default prior."""
    layout, spec = fit.layout, fit.layout.spec
    others = {key: each for key, each in spec.priors.items() if key not in (name, *spec.pymc_priors)}
    free = lay_out(replace(spec, priors=others), Training(layout.columns, layout.table))
    refit = fit_layout(free, Options.checked("laplace", fit.options.seed, None, None))
    without = total_log_likelihood(refit, chains_of(refit.posterior, _LOSS_DRAWS, np.random.default_rng(0)))
    own = total_log_likelihood(fit, drawn.every(max(drawn.components // _LOSS_DRAWS, 1)))
    return float(np.median(without) - np.median(own))


def _moved(values: dict[str, np.ndarray], log_density: np.ndarray) -> dict[str, float]:
    """Return the sensitivity of each parameter that this factor of the posterior moves, largest first."""
    import arviz_base
    import arviz_stats

    scores = np.stack([(each - each.mean()) / each.std() for each in values.values()], axis=2)
    groups = {"posterior": {"scores": scores}, "log_prior": {"factor": log_density - log_density.mean()}}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # from ArviZ 1's use of xarray
        found = arviz_stats.psense(arviz_base.from_dict(groups), group="prior")["scores"].to_numpy()
    names = list(values)
    return {names[i]: float(found[i]) for i in np.argsort(-found) if found[i] > SENSITIVE}


def _is_far(after: np.ndarray, before: np.ndarray) -> bool:
    """Return whether the data lie far out in the prior, from draws of the posterior and of the prior.

    In the prior's normal scores, a posterior of mean m and variance v puts the data at m/√(1 − v).
    """
    ranks = np.searchsorted(np.sort(before, axis=None), after)
    scores = special.ndtri((ranks + 0.5) / (before.size + 1))
    return bool(abs(scores.mean()) > _FAR * np.sqrt(max(1 - scores.var(), _LEAST_LEARNT)))
