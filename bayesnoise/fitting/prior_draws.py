"""Draws of w, u and the scales from the prior alone."""

import numpy as np
from scipy import special, stats

from bayesnoise.design.layout import Layout
from bayesnoise.inference.population import GroupedPrior
from bayesnoise.inference.problem import Prior
from bayesnoise.inference.sampled_posterior import SampledPosterior

from .assembly import Carried, custom_priors, problem_of


def draw_prior(
    layout: Layout, n: int, rng: np.random.Generator, carried: Carried | None = None
) -> SampledPosterior:
    problem = problem_of(layout, carried)
    priors = {"mean": problem.w_prior, "noise": problem.u_prior}
    scales = {side: _scales(prior, n, rng) for side, prior in priors.items()}
    own = []
    for each in () if carried else custom_priors(layout):
        from bayesnoise.inference.sampling.pymc_nuts import prior_draws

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


def _scales(prior: Prior, n: int, rng: np.random.Generator) -> np.ndarray:
    scales = np.empty((n, prior.groups))
    for j, (rate, centre, precision) in enumerate(prior.hyper):
        scales[:, j] = (
            _positive_normal(centre, precision**-0.5, n, rng) if precision else rng.exponential(1 / rate, n)
        )
    for each in prior.populations if isinstance(prior, GroupedPrior) else ():
        share = rng.beta(each.shapes, each.shapes, (n, len(each.pairs)))  # (1 + ρ)/2
        scales[:, each.scales[each.effects :]] = np.sqrt(share / (1 - share))
    return scales


def _coefficients(prior: Prior, scales: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sd = np.where(prior.group < 0, prior.sd, scales @ prior.members)
    offsets = sd * rng.standard_normal(sd.shape)
    drawn = prior.mean + (offsets if prior.root is None else np.linalg.solve(prior.root, offsets.T).T)
    for group in prior.populations if isinstance(prior, GroupedPrior) else ():
        z = rng.standard_normal((len(drawn), group.effects, group.levels))
        drawn[:, group.columns] = (group.root(np.log(scales[:, group.scales])) @ z).reshape(len(z), z[0].size)
    for each in prior.linked:
        excess = _positive_normal(
            each.mean - each.least, each.sd, len(drawn), rng, 1 if each.bounded else np.inf
        )
        drawn[:, each.position] = special.logit(excess) if each.bounded else np.log(excess) / each.power
    return drawn


def _positive_normal(
    mean: float, sd: float, n: int, rng: np.random.Generator, most: float = np.inf
) -> np.ndarray:
    return stats.truncnorm.rvs(-mean / sd, (most - mean) / sd, mean, sd, size=n, random_state=rng)
