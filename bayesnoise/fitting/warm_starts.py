"""A start for one model from the mode of another, which has the same rows and other terms or another law."""

import contextlib

import numpy as np

from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.side import Side
from bayesnoise.inference.linalg.factor import IllConditioned
from bayesnoise.inference.mode.descent import Mode, Search
from bayesnoise.inference.mode.optimise import type2
from bayesnoise.inference.mode.starts import Start, closest_to, unpinned
from bayesnoise.inference.priors.prior import Prior
from bayesnoise.inference.problem import Problem

from .assembly import learnt_blocks

_NEARLY_STRAIGHT = 0.98  # a correlation
_NEW_SD = 0.2  # of a new block: in the mean, as a share of the typical sd of the noise


def start_near(layout: Layout, problem: Problem, other: Layout, mode: Mode) -> Start | None:
    """Return the start whose predictors are nearest to those at the mode, or None if their z differ.

    One z may be a straight function of the other, as that of a stand-in is.
    """
    law = layout.law.with_values(mode.law.values)
    z = law.target_map.forward(layout.target)[0]
    other_z = mode.law.target_map.forward(other.target)[0]
    if not mode.converged or not np.corrcoef(z, other_z)[0, 1] > _NEARLY_STRAIGHT:
        return None
    slope = z.std() / other_z.std()
    u, w = mode.point.u[: other.noise.width].copy(), slope * mode.point.w.mean
    u[0] = u[0] - 2 * np.log(slope)
    w[0] = w[0] + z.mean() - slope * other_z.mean()
    y, eta = other.mean.times(other.table, w), other.noise.times(other.table, u)
    new_sd = _NEW_SD * np.exp(-np.median(eta) / 2)
    w_log_sd = _scales(layout.mean, problem.w_prior, other.mean, mode.point.w.log_sd + np.log(slope), new_sd)
    u_log_sd = _scales(layout.noise, problem.u_prior, other.noise, mode.u_log_sd, _NEW_SD)
    if not _has_same_columns(layout.noise, other.noise):
        prior = problem.u_prior.leading(layout.noise.width)
        u = closest_to(problem.psi, eta, layout.weights / 2, prior, u_log_sd)
    if not _has_same_columns(layout.mean, other.mean):
        w = closest_to(problem.phi, y, layout.weights * np.exp(eta), problem.w_prior, w_log_sd)
    return unpinned(problem, Start(np.append(u, law.theta), w, u_log_sd, w_log_sd))


def mode_from(problem: Problem, search: Search, start: Start | None) -> Mode:
    """Search from this start. A wild row can make it a bad one, and then the search makes its own."""
    if start:
        with contextlib.suppress(IllConditioned):
            return type2(problem, search, start)
    return type2(problem, search)


def _has_same_columns(side: Side, other: Side) -> bool:
    """Whether two sides surely have the same columns. A patch of detail may move under the same name."""
    return side.all_labels == other.all_labels and not any(term.is_detail for term in side.terms)


def _scales(side: Side, prior: Prior, other: Side, log_sd: np.ndarray, new_sd: float) -> np.ndarray:
    """Return the log scales of the blocks that the other side has too, and a modest one for the rest."""
    known = dict(zip((each.name for each in learnt_blocks(other)), log_sd, strict=False))
    found = prior.starting_log_sd(new_sd)
    for j, block in enumerate(learnt_blocks(side)):
        found[j] = known.get(block.name, found[j])
    return found
