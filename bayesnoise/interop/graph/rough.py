"""A Gaussian that is near one side's likelihood, from a quick type-II fit. It only guides the sampler."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bayesnoise._util.threads import one_blas_thread
from bayesnoise.design.layout.layout import Layout
from bayesnoise.fitting.assembly import custom_priors, problem_of
from bayesnoise.inference.linalg.bordered import GroupedRows
from bayesnoise.inference.mode import optimise
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.likelihood import with_errors
from bayesnoise.inference.rows.series import Carry
from bayesnoise.inference.rows.shaped import likelihood_of
from bayesnoise.inference.sampling.pymc_priors import with_stand_ins

from .side import GraphSide

_SEARCH = optimise.Search(tolerance=1e5)
_MAX_LOG_PRECISION = 18.0  # relative to the target's; a collapsed noise would break the Cholesky factor
_NOISE_INFORMATION = 0.5  # what one Gaussian row says of its log precision
_SKEW_COLUMN = 0.6  # a row says about as much of its skew as of a log precision with this column


class Rough(NamedTuple):
    """A quadratic approximation to the log likelihood of one side's coefficients x.

    Near the fit `centre` it is slopeᵀd − ½ dᵀ gram d, with d = x − centre.
    """

    centre: np.ndarray
    slope: np.ndarray
    gram: Any  # sparse, since two levels of a grouping share no row
    precisions: list[np.ndarray]  # for each grouping, that of a level's effects under the fit's scales


def rough_likelihood(own: GraphSide) -> Rough:
    layout = own.layout
    with one_blas_thread():
        stated = tuple(each for each in custom_priors(layout) if each.name not in layout.law.values)
        problem = with_stand_ins(problem_of(layout), stated)
        mode = optimise.type2(problem, _SEARCH)
        w, (u, law) = mode.point.w.mean, problem.split(mode.point.u)
        y = layout.mean.times(layout.table, w)
        eta, share = with_errors(layout.noise.times(layout.table, u), problem.stated)
        columns = _columns(own)
        weights = layout.weights * _uncensored_share(layout, law, y, eta)
        if own.name == "noise":
            centre, prior, log_scales = mode.point.u, problem.u_prior, mode.u_log_sd
            weights = weights * _NOISE_INFORMATION * share**2
        else:
            centre, prior, log_scales = w, problem.w_prior, mode.point.w.log_sd
            z = law.target_map.forward(layout.target)[0]
            if layout.history:
                before, carry = _carry(own, law, eta)
                columns = [each - sparse.diags_array(carry.share) @ each[before] for each in columns]
                eta = eta + carry.gain
            weights = weights * np.exp(np.minimum(eta, _MAX_LOG_PRECISION - np.log(z.var())))
        weighted = [sparse.diags_array(weights) @ each for each in columns]
        gram = sparse.block_array([[sparse.coo_array(a.T @ b) for b in columns] for a in weighted])
    slope = prior.penalty(centre, log_scales)[1]  # at a mode, the likelihood's pull balances the prior's
    precisions = [each.precision(log_scales[each.scales]) for _, each in own.groups]
    return Rough(centre[: own.side.width], slope[: own.side.width], gram.tocsr(), precisions)


def _columns(own: GraphSide) -> list[Any]:
    """Return the terms' columns as an array, and then each grouping's as a sparse matrix."""
    table = own.layout.table
    terms = replace(own.side, groups=())
    found = [terms.matrix(table) + _SKEW_COLUMN * terms.skew_matrix(table)]
    for group, population in own.groups:
        level, values = group.rows(table)
        found.append(GroupedRows(np.empty((len(table), 0)), level, values.T, population.levels).by_level())
    return found


def _uncensored_share(layout: Layout, law: Law, y: np.ndarray, eta: np.ndarray) -> Any:
    """Return how much each row says, as a share of what an exact one would."""
    if layout.readings.are_exact:
        return 1.0
    curvature = likelihood_of(layout.observations, law).on_mean(y, eta, 0.0).weight / (
        layout.weights * np.exp(eta)
    )
    return np.where(layout.readings.is_exact, 1.0, np.clip(np.nan_to_num(curvature), 0, 1))


def _carry(own: GraphSide, law: Law, eta: np.ndarray) -> tuple[np.ndarray, Carry]:
    """Return the row before each row of a series, and what each takes over from it."""
    table, history = own.layout.table, own.layout.history
    assert history
    before, gap = history.before(table)
    for group, _ in own.groups[-1:]:  # the whitening needs the levels of this grouping to stay apart
        level = group.rows(table)[0]
        gap = np.where(level == level[before], gap, np.inf)
    return before, Carry.of(law.rho, gap, eta, eta[before])
