"""From a design to the arrays and priors that the engines take."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesnoise.design.data.table import Table
from bayesnoise.design.formula.spec import Described, Normal
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.side import Block, Side
from bayesnoise.inference.linalg.factor import Factor, IllConditioned
from bayesnoise.inference.posterior.base import Gaussian, Posterior
from bayesnoise.inference.priors.custom import Custom
from bayesnoise.inference.priors.linked import Linked
from bayesnoise.inference.priors.population import Population
from bayesnoise.inference.priors.prior import Prior
from bayesnoise.inference.priors.scale_prior import ScalePrior, stacked
from bayesnoise.inference.problem import Matrix, Problem


class Carried(NamedTuple):
    """An earlier posterior, which is the prior of an updated fit."""

    w: Gaussian
    u: Gaussian
    rows: float  # that it was fitted on

    @classmethod
    def of(cls, posterior: Posterior, rows: float) -> "Carried":
        return cls(*posterior.moments(given_law=True), rows)


def problem_of(layout: Layout, carried: Carried | None = None) -> Problem:
    table = layout.table

    def matrix(side: Side, table: Table) -> Matrix:
        return Matrix(
            lambda rows: side.matrix(table.take(rows)),
            lambda rows: side.raw(table.take(rows)),
            side.transform,
            _looked_up(side, table) if side.is_bordered else None,
            side.partition,
        )

    if carried:
        w_prior, u_prior = _carried_prior(carried.w), _carried_prior(carried.u)
    else:
        w_prior = _prior(layout, layout.mean)
        u_prior = _with_law(layout, _prior(layout, layout.noise))
    psi = matrix(layout.noise, table)
    return Problem(
        phi=matrix(layout.mean, table),
        psi=psi,
        readings=layout.readings,
        counts=table.weights,
        floor=layout.floor,
        law=layout.law,
        w_prior=w_prior,
        u_prior=u_prior,
        past=layout.past(table, matrix),
        mean_first=bool(layout.mean.processes) or layout.has_detail,
        stated=layout.stated_variance(table),
        xi=_skew_matrix(layout.noise, table, psi),
    )


def _skew_matrix(noise: Side, table: Table, psi: Matrix) -> Matrix | None:
    """Return Ξ. Its rows are in the same levels as those of Ψ, and have no effects there."""

    def own(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        assert psi.own
        level, values = psi.own(rows)
        return level, 0 * values

    xi = replace(psi, dense=lambda rows: noise.skew_matrix(table.take(rows)), own=psi.own and own)
    return xi if noise.skew else None


def _looked_up(side: Side, table: Table) -> Callable[[slice], tuple[np.ndarray, np.ndarray]]:
    """Return a function that gives some rows' levels and values in the eliminated grouping.

    The levels are found once, since among many levels that costs more than a pass.
    """
    level, values = side.groups[-1].rows(table)
    return lambda rows: (level[rows], values[:, rows])


def learnt_blocks(side: Side) -> list[Block]:
    return [block for block in side.all_blocks if block.sd is None]


def populations(side: Side) -> tuple[Population, ...]:
    """Return a `Population` for each of the side's groups.

    Their sds follow the terms' among the side's scales, and the pairs come last.
    """
    start, found = side.terms_width, []
    sd = sum(block.sd is None for block in side.blocks)
    pair = len(learnt_blocks(side))
    for group in side.groups:
        q, pairs = len(group.effects), len(group.pairs)
        found.append(Population(start, len(group.keys), np.r_[sd : sd + q, pair : pair + pairs], group.pairs))
        start, sd, pair = start + group.width, sd + q, pair + pairs
    return tuple(found)


def pair_labels(side: Side) -> list[str]:
    """Return a label for each correlation among a side's scales, such as "mean.(1, x | g)"."""
    return [
        f"{side.blocks[0].side}.({group.effects[j].label}, {group.effects[i].label} | {group.label})"
        for group in side.groups
        for i, j in group.pairs
    ]


def sd_priors(side: Side) -> list[tuple[str, float]]:
    """For each learnt sd, its name in `priors=` and its unit there. Only a group's is not standardised."""
    name = side.blocks[0].side
    effects = [effect for group in side.groups for effect in group.effects]
    of_terms = [(f"{block.name}.sd", 1.0) for block in side.blocks if block.sd is None]
    return of_terms + [(f"{name}.{effect.name}.sd", side.unit * effect.unit) for effect in effects]


def _prior(layout: Layout, side: Side) -> Prior:
    priors, learnt = layout.priors, learnt_blocks(side)
    mean = np.empty(side.width)
    sd = np.empty(side.width)
    group = np.full(side.width, -1)
    for block in side.all_blocks:
        mean[block.columns], sd[block.columns] = block.mean, block.sd or 1.0
    hyper = []
    for j, (block, (name, unit)) in enumerate(zip(learnt, sd_priors(side), strict=True)):
        given = priors.get(name)
        group[block.columns] = j
        hyper.append(
            ScalePrior.normal(given.mean / unit, given.sd / unit)
            if isinstance(given, Normal)
            else block.sd_prior
        )
    linked: tuple[Linked, ...] = ()
    if side is layout.noise and isinstance(given := priors.get("sigma"), Normal):
        linked = (Linked(0, 0.0, -0.5, given.mean / layout.scale, given.sd / layout.scale),)
        sd[0] = np.inf
    own = populations(side)
    return Prior(mean, sd, group, stacked(hyper), None, linked, own, own[-1] if side.is_bordered else None)


def _with_law(layout: Layout, prior: Prior) -> Prior:
    """The prior of u, followed by that of θ."""
    for parameter in layout.law.learnt:
        (mean, sd), linked = parameter.prior, prior.linked
        if isinstance(given := layout.priors.get(parameter.name), Normal):
            if parameter.least is None:
                mean, sd = given.mean, given.sd
            else:
                own = Linked(len(prior.mean), parameter.least, 1.0, given.mean, given.sd, parameter.bounded)
                sd, linked = np.inf, (*linked, own)
        means = np.append(prior.mean, mean)
        sds = np.append(prior.sd, sd)
        group = np.append(prior.scale_of, -1)
        prior = replace(prior, mean=means, sd=sds, scale_of=group, linked=linked)
    return prior


def _carried_prior(earlier: Gaussian) -> Prior:
    size = len(earlier.mean)
    try:
        root = Factor.of(earlier.covariance).root.T
    except IllConditioned:
        raise ValueError(
            "This posterior is too narrow in some direction to serve as a prior, because it has too few "
            "draws or its noise collapsed; fit all the rows together instead."
        ) from None
    return Prior(earlier.mean, np.ones(size), np.full(size, -1), stacked([]), root)


def custom_priors(layout: Layout) -> tuple[Custom, ...]:
    """The priors that are PyMC distributions, placed among the engines' coefficients and scales."""
    return placed_priors(layout, layout.spec.pymc_priors)


def placed_priors(layout: Layout, given: Mapping[str, Any]) -> tuple[Custom, ...]:
    if any(isinstance(prior, Described) for prior in given.values()):
        raise ValueError("A saved fit can't hold its PyMC priors; make the Model again and fit that.")
    found = (_custom(layout, name, distribution) for name, distribution in sorted(given.items()))
    return tuple(each for each in found if len(each.positions))  # a dropped term has none


def _custom(layout: Layout, name: str, distribution: Any) -> Custom:
    if name == "sigma":
        return Custom(name, "noise", False, np.zeros(1, int), distribution, layout.scale, power=-0.5)
    for position, parameter in enumerate(layout.law.learnt, layout.noise.width):
        if parameter.name == name:
            least, power = (0.0, None) if parameter.least is None else (parameter.least, 1.0)
            return Custom(
                name,
                "noise",
                False,
                np.array([position]),
                distribution,
                parameter.span,
                least,
                power,
                parameter.bounded,
            )
    side: Any = "mean" if name.startswith("mean.") else "noise"
    for block in layout.side(side).blocks:
        if block.name == name:
            columns = np.arange(block.columns.start, block.columns.stop)
            return Custom(name, side, False, columns, distribution, block.unit, block.offset)
    units = {j: unit for j, (each, unit) in enumerate(sd_priors(layout.side(side))) if each == name}
    return Custom(
        name,
        side,
        True,
        np.array(list(units), int),
        distribution,
        max(units.values(), default=1.0),
        power=1.0,
    )
