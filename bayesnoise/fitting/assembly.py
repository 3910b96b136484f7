"""From a design to the arrays and priors that the engines take."""

from typing import Any, NamedTuple

import numpy as np

from bayesnoise.design.layout import Layout
from bayesnoise.design.side import Block, Side
from bayesnoise.design.spec import Described, Normal
from bayesnoise.inference.mode.quadratic import IllConditioned, inverse_factor
from bayesnoise.inference.posterior import Gaussian, Posterior
from bayesnoise.inference.problem import Custom, Matrix, Prior, Problem


class Carried(NamedTuple):
    """An earlier posterior, which is the prior of an updated fit."""

    w: Gaussian
    u: Gaussian
    rows: float  # that it was fitted on

    @classmethod
    def of(cls, posterior: Posterior, rows: float) -> "Carried":
        return cls(*posterior.moments(), rows)


def problem_of(layout: Layout, carried: Carried | None = None) -> Problem:
    table = layout.table

    def matrix(side: Side) -> Matrix:
        return Matrix(
            lambda rows: side.matrix(table.take(rows)),
            lambda rows: side.raw(table.take(rows)),
            side.transform,
        )

    if carried:
        priors = _carried_prior(carried.w), _carried_prior(carried.u)
    else:
        priors = _prior(layout, layout.mean), _prior(layout, layout.noise)
    return Problem(matrix(layout.mean), matrix(layout.noise), layout.t, table.weights, layout.floor, *priors)


def learnt_blocks(side: Side) -> list[Block]:
    return [block for block in side.blocks if block.sd is None]


def _prior(layout: Layout, side: Side) -> Prior:
    priors, learnt = layout.spec.priors, learnt_blocks(side)
    mean, sd, group = np.empty(side.width), np.empty(side.width), np.full(side.width, -1)
    for block in side.blocks:
        mean[block.columns], sd[block.columns] = block.mean, block.sd or 1.0
    hyper = np.zeros((len(learnt), 3))
    for j, block in enumerate(learnt):
        given = priors.get(f"{block.name}.sd")
        group[block.columns] = j
        hyper[j] = (0, given.mean, given.sd**-2.0) if isinstance(given, Normal) else (block.rate, 0, 0)
    sigma = None
    if side is layout.noise and isinstance(given := priors.get("sigma"), Normal):
        sigma, sd[0] = (given.mean / layout.scale, given.sd / layout.scale), np.inf
    return Prior(mean, sd, group, hyper, sigma=sigma)


def _carried_prior(earlier: Gaussian) -> Prior:
    size = len(earlier.mean)
    try:
        root = inverse_factor(earlier.covariance).T
    except IllConditioned:
        raise ValueError(
            "This posterior is too narrow in some direction to serve as a prior, because it has too few "
            "draws or its noise collapsed; fit all the rows together instead."
        ) from None
    return Prior(earlier.mean, np.ones(size), np.full(size, -1), np.zeros((0, 3)), root)


def custom_priors(layout: Layout) -> tuple[Custom, ...]:
    """The priors that are PyMC distributions, placed among the engines' coefficients and scales."""
    if not (given := layout.spec.pymc_priors):
        return ()
    if any(isinstance(prior, Described) for prior in given.values()):
        raise ValueError("A saved fit can't hold its PyMC priors; make the Model again and fit that.")
    found = []
    if "sigma" in given:
        found.append(Custom("sigma", "noise", "sigma", np.zeros(1, int), given["sigma"], layout.scale))
    side_name: Any
    for side_name, side in (("mean", layout.mean), ("noise", layout.noise)):
        for block in side.blocks:
            if block.name in given:
                columns = np.arange(side.width)[block.columns]
                found.append(
                    Custom(
                        block.name,
                        side_name,
                        "coefficients",
                        columns,
                        given[block.name],
                        block.unit,
                        block.offset,
                    )
                )
        for j, block in enumerate(learnt_blocks(side)):
            if (name := f"{block.name}.sd") in given:
                found.append(Custom(name, side_name, "sd", np.array([j]), given[name]))
    return tuple(found)
