"""Rows of levels that the fit has not seen. Their effects come from the population."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesnoise.design.data.table import Table
from bayesnoise.design.formula.spec import SIDES
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.side import Side
from bayesnoise.design.terms.bases import Levels
from bayesnoise.design.terms.groups import identities
from bayesnoise.fitting.assembly import learnt_blocks, populations

Scales = tuple[np.ndarray, np.ndarray]  # the learnt scales of the mean and of the noise, each (draws, scales)


class _Unseen(NamedTuple):
    """One term's effects on the rows of new levels.

    A row's effect is `values @ root @ z`, where rows of one identity share the standard normal z.
    """

    values: np.ndarray  # (rows, effects); 0 where the level is known
    root: np.ndarray  # (draws, effects, effects)
    identities: np.ndarray


def new_level_variances(layout: Layout, scales: Scales) -> list[np.ndarray]:
    """Return what new levels add to the variance of y and of η, as `Predictors` takes it."""
    found = [np.zeros((1, 1)), np.zeros((1, 1))]
    for _, side, (values, root, _) in _unseen(layout, scales):
        products = np.einsum("ni,nj->nij", values, values)
        variance = np.tensordot(products, root @ root.swapaxes(1, 2), ((1, 2), (1, 2)))
        found[side] = found[side] + np.maximum(variance, 0)
    return found


def new_level_draws(layout: Layout, scales: Scales, n: int, seed: int) -> np.ndarray:
    """Draw what new levels add to y and to η, as (2, rows, n).

    A level's draws depend only on its label and the seed.
    """
    found = np.zeros((2, len(layout), n))
    for number, side, (values, root, of_rows) in _unseen(layout, scales):
        rows = np.flatnonzero(values.any(axis=1))
        distinct, position = np.unique(of_rows[rows], return_inverse=True)
        shape = n, values.shape[1]
        z = np.array(
            [np.random.default_rng([seed, number, each]).standard_normal(shape) for each in distinct]
        )
        found[side, rows] += np.einsum("ni,ndi->nd", values[rows], (root @ z[..., None])[position, :, :, 0])
    return found


def _unseen(layout: Layout, scales: Scales) -> Iterator[tuple[int, int, _Unseen]]:
    """Yield (number, side, effects) for each term with new levels. The number is the same on any rows."""
    for i, (name, own) in enumerate(zip(SIDES, scales, strict=True)):
        side = layout.side(name)
        for number, each in (*_of_groups(side, layout.table, own), *_of_factors(side, layout.table, own)):
            yield 2 * number + i, i, each


def _of_groups(side: Side, table: Table, scales: np.ndarray) -> Iterator[tuple[int, _Unseen]]:
    for number, group in enumerate(side.groups):
        if (values := group.unseen(table)).any():
            population = populations(side)[number]
            _check_scales(scales, group.label)
            root = population.root(np.log(scales[:, population.scales]))
            yield number, _Unseen(values.T, root, group.identities(table))


def _of_factors(side: Side, table: Table, scales: np.ndarray) -> Iterator[tuple[int, _Unseen]]:
    """Yield the effects of plain factors' new levels, whose prior stands in for a population."""
    if not table.allows_new:
        return
    for number, term in enumerate(side.terms, len(side.groups)):
        factors = [basis for basis in term.bases if isinstance(basis, Levels)]
        unseen = np.any([~each.find(table)[1] for each in factors], axis=0)
        if not unseen.any() or any(each.column in table.excluded for each in factors):
            continue
        first_cell = {each.column: np.full(len(table), each.values[0]) for each in factors}
        values = term.rows(table.having(first_cell)).dot(
            np.eye(term.raw_width) if term.transform is None else term.transform
        )
        blocks = [side.block_called(part.label) for part in term.parts]
        if any(block.mean for block in blocks):
            raise ValueError(
                f"The prior of {term.spec.label} is not centred on 0, so it can't serve a new level; "
                "drop those rows."
            )
        sds, learnt = np.empty((len(scales), len(blocks))), learnt_blocks(side)
        for i, block in enumerate(blocks):
            if block.sd is None:
                _check_scales(scales, term.spec.label)
            sds[:, i] = block.sd or scales[:, learnt.index(block)]
        used = np.flatnonzero(values.any(axis=0))
        sds = np.repeat(sds, [len(block.labels) for block in blocks], axis=1)[:, used]
        of_rows = identities(table.values[each.column] for each in factors)
        yield number, _Unseen(values[:, used] * unseen[:, None], sds[:, None] * np.eye(len(used)), of_rows)


def _check_scales(scales: np.ndarray, label: str) -> None:
    if not scales.shape[1]:
        raise ValueError(
            f"A fit from an update or from your own draws does not keep the spread of {label}, so it can't "
            "predict a new level; drop those rows, or pass the column in exclude=."
        )
