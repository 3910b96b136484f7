"""Draws of w, u and the scales from the prior alone."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from bayesnoise.design.data.table import Table
from bayesnoise.design.layout.layout import Layout
from bayesnoise.inference.posterior.sampled import SampledPosterior
from bayesnoise.inference.priors.linked import Linked
from bayesnoise.inference.priors.prior import Prior

from .assembly import Carried, custom_priors, problem_of


def draw_prior(
    layout: Layout, n: int, rng: np.random.Generator, carried: Carried | None = None
) -> SampledPosterior:
    problem = problem_of(layout, carried)
    priors = {"mean": problem.w_prior, "noise": problem.u_prior}
    scales = {side: _scales(prior, n, rng) for side, prior in priors.items()}
    own = []
    for each in () if carried else custom_priors(layout):
        from bayesnoise.inference.sampling.pymc_priors import prior_draws

        values = each.to_engine(prior_draws(each, n, rng))[0]
        if each.on_scale:
            scales[each.side][:, each.positions] = np.exp(values)
        else:
            own.append((each, values))
    drawn = {side: _coefficients(prior, scales[side], rng) for side, prior in priors.items()}
    for each, values in own:
        drawn[each.side][:, each.positions] = values
    u, law = problem.split(drawn["noise"][None])
    return SampledPosterior(drawn["mean"][None], u, scales["mean"][None], scales["noise"][None], law)


def without_past(layout: Layout, table: Table) -> Layout:
    """Return a layout under which the rows of `table` still make series, but none follows a training row."""
    if not (history := layout.history):
        return layout
    time, row = history.correlation.time, history.table.take(slice(1))
    latest = np.nanmax(np.append(table.values[time], row.values[time]), keepdims=True)
    return replace(layout, history=replace(history, table=row.having({time: latest})))


def priors_of_sds(prior: Prior) -> list[Any]:
    """A SciPy distribution for each learnt sd."""
    return [each.distribution for each in prior.sd_priors]


def prior_of_excess(link: Linked) -> Any:
    """The SciPy distribution of a linked value, less its lower bound."""
    return _positive_normal(link.mean - link.least, link.sd, 1 - link.least if link.bounded else np.inf)


def _scales(prior: Prior, n: int, rng: np.random.Generator) -> np.ndarray:
    scales = np.empty((n, prior.scale_count))
    for j, each in enumerate(priors_of_sds(prior)):
        scales[:, j] = each.rvs(n, rng)
    for each in prior.populations:
        share = rng.beta(each.shapes, each.shapes, (n, len(each.pairs)))  # (1 + ρ)/2
        scales[:, each.scales[each.effects :]] = np.sqrt(share / (1 - share))
    return scales


def _coefficients(prior: Prior, scales: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sd = np.where(prior.scale_of < 0, prior.sd, scales @ prior.members)
    offsets = sd * rng.standard_normal(sd.shape)
    drawn = prior.mean + (offsets if prior.root is None else np.linalg.solve(prior.root, offsets.T).T)
    for group in prior.populations:
        z = rng.standard_normal((len(drawn), group.effects, group.levels))
        drawn[:, group.columns] = (group.root(np.log(scales[:, group.scales])) @ z).reshape(len(z), z[0].size)
    for each in prior.linked:
        excess = prior_of_excess(each).rvs(len(drawn), rng)
        drawn[:, each.position] = each.entry(excess)
    return drawn


def _positive_normal(mean: float, sd: float, most: float = np.inf) -> Any:
    return stats.truncnorm(-mean / sd, (most - mean) / sd, mean, sd)
