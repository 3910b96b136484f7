"""A start for a model with crossed groupings of many levels, where each factorisation takes seconds.

It makes MacKay's updates of the scales and of the noise's level, with no factorisation. The mean comes from
conjugate gradients, and each coefficient's variance is taken as if all the others were known. With several
rows a level, that ends within a standard error or so of the mode.
"""

import numpy as np
from scipy.sparse import linalg

from bayesnoise.inference.priors import scale_prior
from bayesnoise.inference.problem import Problem

from .passes import Passes
from .starts import Start

_MANY_LEVELS = 400  # outside the grouping that is eliminated
_ROUNDS, _STEPS, _LEAST_FREEDOM = 6, 5, 0.5
_LOG_SDS = np.arange(-6, 4, 0.02)


def is_widely_crossed(problem: Problem) -> bool:
    prior = problem.w_prior
    others = sum(each.levels * each.effects for each in prior.populations if each is not prior.eliminated)
    return others > _MANY_LEVELS and prior.root is None and not problem.past


def crossed_start(problem: Problem, cold: Start) -> Start:
    prior, u, log_sd = problem.w_prior, cold.u.copy(), cold.w_log_sd.copy()
    rows = Passes.fastest(problem).quadratic(u, cold.w)
    z = problem.law.target_map.forward(problem.target)[0]
    counts = problem.observations(problem.everything).counts
    squares = np.exp(u[0]) * counts @ (z - problem.phi.times(cold.w, len(problem))) ** 2
    scales = [j for each in prior.populations for j in each.scales[: each.effects]]
    step, beta = np.zeros(len(cold.w)), 1.0  # from the cold start's w, and as a multiple of its precision
    for _ in range(_ROUNDS):
        precision = prior.precision(log_sd)
        diagonal = beta * rows.gram.diagonal() + precision
        shape = (len(step), len(step))
        whole = linalg.LinearOperator(shape, lambda x, b=beta, p=precision: b * (rows.gram @ x) + p * x)
        jacobi = linalg.LinearOperator(shape, lambda x, d=diagonal: x / d)
        step = linalg.cg(whole, beta * rows.moment, step, maxiter=_STEPS, M=jacobi)[0]
        freedom = 1 - precision / diagonal
        variances = (prior.members @ step**2 + 1e-12) / np.maximum(prior.members @ freedom, _LEAST_FREEDOM)
        log_sd[scales] = np.maximum(0.5 * np.log(variances), log_sd - 1)[scales]
        for j in prior.term_scales:  # a term has so few coefficients that its scale's own prior has a say
            members = prior.members[j]
            spread = members @ (step**2 + 1 / diagonal) * np.exp(-2 * _LOG_SDS) / 2
            cost = members.sum() * _LOG_SDS + spread + scale_prior.penalty(prior.hyper[j], _LOG_SDS)
            log_sd[j] = _LOG_SDS[np.argmin(cost)]
        left = squares - step @ (2 * rows.moment - rows.gram @ step)
        beta = max(problem.total - freedom.sum(), 1) / max(left, 1e-6 * squares)
    u[0] += np.log(beta)
    return cold._replace(u=u, w=cold.w + step, w_log_sd=log_sd)
