"""The priors of a crowded mean: either a few of its inputs matter, or many do a little.

Under the first, each keeps a scale of its own, and most have a prior near zero. Under the second, the slopes
share one scale and the wiggles another. The evidence chooses, and every method then holds that choice.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.side import Block
from bayesnoise.design.terms.crowding import has_own_scales, is_crowded, sparse_rate
from bayesnoise.inference.mode import optimise
from bayesnoise.inference.mode.evidence import log_evidence
from bayesnoise.inference.problem import Problem

from .assembly import problem_of

_SEARCH = optimise.Search(tolerance=1e5)
_STANDS_OUT = 5.0  # times its prior mean, for a learnt sd
_IDLE = 4.0  # times nearer zero for the rest, which could together still pass through every row
_WIDEST_SLOPE = 2  # columns: a factor of two levels counts as a slope


def pooled(layout: Layout) -> Layout:
    """Return the layout with the priors that the evidence chooses for a crowded mean, or else unchanged."""
    if not (pools := _pools(layout)):
        return layout
    few, evidence = _few_matter(layout, [block for pool in pools for block in pool])
    shared, sds = _sharing(layout, pools)
    if evidence > _evidence(shared):
        return few
    return _with(layout, {b.name: {"sd": sd} for pool, sd in zip(pools, sds, strict=True) for b in pool})


def pooled_like(layout: Layout, other: Layout) -> Layout:
    """Return the layout with the priors that `pooled` chose for `other`, of nearly the same terms."""
    names = {block.name for pool in _pools(layout) for block in pool}
    return _with(
        layout,
        {
            b.name: {"sd": b.sd, "rate": b.rate, "usual_rate": b.usual_rate}
            for b in other.mean.blocks
            if b.name in names
        },
    )


def _pools(layout: Layout) -> list[list[Block]]:
    """Return the blocks that could share a scale, in up to two pools: the slopes and the wiggles.

    A larger factor keeps its own scale, as does a block with a user's prior.
    """
    if not (layout.spec.standardize and is_crowded(layout.mean.terms, layout.table.total_weight)):
        return []
    slopes, wiggles = list[Block](), list[Block]()
    for term, _, block in layout.mean.placed_parts:
        if has_own_scales(term) and block.sd is None and f"{block.name}.sd" not in layout.priors:
            is_product = term.spec.kind == "product"
            if len(block.labels) <= (_WIDEST_SLOPE if is_product else 1):
                slopes.append(block)
            elif not is_product:
                wiggles.append(block)
    return [pool for pool in (slopes, wiggles) if pool]


def _few_matter(layout: Layout, blocks: list[Block]) -> tuple[Layout, float]:
    """Return the layout in which only a few of these blocks matter, and its log evidence.

    Blocks that stand out under a prior near zero get the usual one back. The evidence pays for the pick.
    """
    times = sparse_rate(layout.table.total_weight)
    problem = problem_of(_with(layout, {block.name: _held_down(block, times) for block in blocks}))
    sds = np.exp(optimise.type2(problem, _SEARCH).point.w.log_sd)[problem.w_prior.scale_of]
    idle = [block for block in blocks if sds[block.start] * block.rate * times < _STANDS_OUT]
    few = _with(layout, {block.name: _held_down(block, times * _IDLE) for block in idle})
    mode = optimise.type2(problem_of(few), _SEARCH)
    return few, _evidence(mode) - math.log(math.comb(len(blocks), len(idle)))


def _held_down(block: Block, times: float) -> dict[str, Any]:
    """Return the changes that give a block's sd an Exponential prior, so many times nearer zero.

    Under a heavy tail, a few of many blocks would escape.
    """
    return {"rate": block.rate * times, "usual_rate": 0.0}


def _sharing(layout: Layout, pools: list[list[Block]]) -> tuple[optimise.Mode, list[float]]:
    """The fit in which each pool follows the scale of its first block, and those scales."""
    problem = problem_of(_with(layout, {block.name: {"sd": 1.0} for pool in pools for block in pool[1:]}))
    group, place = problem.w_prior.scale_of.copy(), np.arange(problem.phi.width)
    for pool in pools:
        for block in pool:
            group[block.columns], place[block.columns] = group[pool[0].start], pool[0].start
    problem = replace(problem, w_prior=replace(problem.w_prior, scale_of=group))
    if problem.w_prior.populations:  # there the columns of one scale must be neighbours
        problem = _with_mean_in_order(problem, np.argsort(place, kind="stable"))
    mode = optimise.type2(problem, _SEARCH)
    return mode, [float(np.exp(mode.point.w.log_sd[group[pool[0].start]])) for pool in pools]


def _with_mean_in_order(problem: Problem, order: np.ndarray) -> Problem:
    """Return the problem with the mean's columns in this `order`, which moves only shared columns."""
    phi, prior, shared = problem.phi, problem.w_prior, order[: problem.phi.shared_width]
    return replace(
        problem,
        phi=replace(phi, dense=lambda rows: phi.dense(rows)[:, shared], transform=phi.transform[:, shared]),
        w_prior=replace(prior, mean=prior.mean[order], sd=prior.sd[order], scale_of=prior.scale_of[order]),
    )


def _evidence(mode: optimise.Mode) -> float:
    return log_evidence(mode) if mode.converged else -np.inf


def _with(layout: Layout, changes: Mapping[str, dict[str, Any]]) -> Layout:
    blocks = tuple(replace(block, **changes.get(block.name, {})) for block in layout.mean.blocks)
    return replace(layout, mean=replace(layout.mean, blocks=blocks))
