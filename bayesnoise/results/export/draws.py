"""The draws that stand for a fit. A method that has none of its own draws only what it averages over."""

import copy
from dataclasses import replace

import numpy as np

from bayesnoise.design.layout.layout import Layout
from bayesnoise.inference.mode import laplace
from bayesnoise.inference.posterior import psis
from bayesnoise.inference.posterior.averaged import Approximation
from bayesnoise.inference.posterior.base import Coefficients, Posterior
from bayesnoise.inference.posterior.gaussian import GaussianPosterior
from bayesnoise.inference.posterior.sampled import SampledPosterior
from bayesnoise.inference.rows.floor import wall
from bayesnoise.results.fitted import Fitted
from bayesnoise.results.rows import Rows, sum_rows

_ROW_VISITS, _LEAST_WEIGHED = 100_000_000, 100  # over all the draws that are weighed against the posterior
_MOST_DRAWN = 20_000_000  # coefficients, over all the draws
_MANY_ROWS, _MANY_A_COLUMN = 10_000, 100  # beyond both, the best w is as good as linear in u


def draws_of(fit: Fitted) -> tuple[SampledPosterior, float | None]:
    """Return the draws that stand for a fit, and the k̂ of their importance ratios.

    k̂ is None except for a Laplace approximation without groups.
    """
    posterior = fit.posterior
    rows = len(fit.layout)
    rng = np.random.default_rng(fit.options.seed)
    if fit.layout.is_grouped or not (isinstance(posterior, Approximation) and posterior.averages_u):
        n = min(fit.options.draws, max(_MOST_DRAWN // fit.layout.width, _LEAST_WEIGHED))
        return chains_of(posterior, n if posterior.averages_w else 1, rng), None
    n = min(fit.options.draws, max(_ROW_VISITS // rows, _LEAST_WEIGHED))
    w_sd, u_sd = _scales_of_next_draws(posterior, n, rng)
    if isinstance(posterior, GaussianPosterior) and rows > max(_MANY_ROWS, _MANY_A_COLUMN * fit.layout.width):
        w, u, law, log_ratio = _joint_draws(fit, posterior, n, rng)
    else:
        w, u, law, log_ratio = laplace.solved_draws(fit.problem(), posterior, n, rng)
    drawn = SampledPosterior(w[None], u[None], w_sd, u_sd, law.arranged(lambda each: each[None]))
    stats = {"log_importance_ratio": log_ratio[None]}
    return replace(drawn, stats=stats), float(psis.smooth(log_ratio[None])[1][0])


def chains_of(posterior: Posterior, n: int, rng: np.random.Generator) -> SampledPosterior:
    """Return a posterior's own chains, or else one chain of n fresh draws."""
    if isinstance(posterior, SampledPosterior):
        return posterior
    w_sd, u_sd = _scales_of_next_draws(posterior, n, rng)
    w, u, law = posterior.by_chain(n, rng)
    return SampledPosterior(w, u, w_sd, u_sd, law)


def _scales_of_next_draws(posterior: Posterior, n: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return each side's scales, (1, n, scales), for the n draws that `rng` will make next."""
    return [np.broadcast_to(each, (1, n, each.shape[1])) for each in posterior.scales(n, copy.deepcopy(rng))]


def log_likelihood_and_walls(layout: Layout, drawn: SampledPosterior) -> tuple[np.ndarray, np.ndarray]:
    """Return the log likelihood of one copy of each row, and the cost of its floor. Both are (draws, rows).

    As in the engines, the floor is on the whole noise of a series, and a censored row has none.
    """
    rows = layout.predictors(layout.table)._replace(floor=0.0)
    components = drawn.mixture(rows).components
    variance = rows.noise(rows.psi @ drawn.flat.u.T) if layout.history else components.scale**2
    walls = wall(1 / variance, layout.floor.at(components.standardised(layout.target)[1])).T
    return components.log_likelihood(layout.readings).T, layout.readings.is_exact * walls


def pointwise_log_likelihood(rows: Rows, drawn: SampledPosterior) -> np.ndarray:
    """Return each row's share of the engines' log likelihood, as (draws, rows)."""
    each, walls = log_likelihood_and_walls(rows.layout, drawn)
    return (each - walls) * rows.layout.weights


def total_log_likelihood(fit: Fitted, drawn: SampledPosterior) -> np.ndarray:
    """Return the engines' log likelihood, as (chain, draw)."""
    totals = sum_rows(fit.layout, drawn, lambda rows: pointwise_log_likelihood(rows, drawn).sum(axis=1))
    return totals.reshape(drawn.w.shape[:2])


def _with_scales(posterior: Posterior, draws: Coefficients) -> SampledPosterior:
    w_sd, u_sd = (np.tile(each, (*draws.w.shape[:2], 1)) for each in (posterior.w_sd, posterior.u_sd))
    return SampledPosterior(draws.w, draws.u, w_sd, u_sd, draws.law)


def _joint_draws(
    fit: Fitted, posterior: GaussianPosterior, n: int, rng: np.random.Generator
) -> laplace.WeightedDraws:
    """Draw from the joint Gaussian in w, u and θ, so that one pass over the rows weighs all the draws."""
    problem = fit.problem()
    of_w, of_u = posterior.joint_loadings()
    of_theta = posterior.law_spread.theta
    z = rng.standard_normal((n, of_w.shape[1]))
    theta = posterior.law.theta + z[:, z.shape[1] - len(of_theta) :] @ of_theta.T
    w = posterior.w + z @ of_w.T
    extended = np.hstack([posterior.u + z @ of_u.T, theta])
    u, law = problem.split(extended)
    drawn = _with_scales(posterior, Coefficients(w[None], u[None], law.arranged(lambda each: each[None])))
    log_ratio = total_log_likelihood(fit, drawn)[0] + 0.5 * np.sum(z**2, axis=1)
    for i in range(n):
        log_ratio[i] -= problem.w_prior.penalty(w[i], np.log(posterior.w_sd))[0]
        log_ratio[i] -= problem.u_prior.penalty(extended[i], np.log(posterior.u_sd))[0]
        log_ratio[i] -= problem.u_prior.linked_penalty(extended[i])[0]
    return laplace.WeightedDraws(w, u, law, log_ratio)
