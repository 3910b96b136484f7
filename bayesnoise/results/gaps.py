"""New rows that lack an input which every training row had, so that no effect was learnt for lacking it.

The training rows that are most like such a row each lend it their value. The row takes the loan whose
prediction is most central, and the scatter of the others about that widens its prediction.
"""

from typing import NamedTuple

import numpy as np

from bayesnoise.design.data.columns import NEW_LEVEL
from bayesnoise.design.data.table import Table
from bayesnoise.design.layout.layout import Layout
from bayesnoise.inference.posterior.base import Posterior

_DONORS = 20  # for each row


class Filled(NamedTuple):
    table: Table
    y_variance: np.ndarray = np.zeros((1, 1))  # what not knowing adds, as `Predictors` takes it
    eta_variance: np.ndarray = np.zeros((1, 1))


def filled(layout: Layout, posterior: Posterior, table: Table) -> Filled:
    """Fill in the rows' missing inputs from the donors, and find the variance that this adds.

    A row that lacks its level of a grouping is of a new level.
    """
    if layout.donors is None or not (gaps := table.missing().keys() & layout.donors.values.keys()):
        return Filled(table)
    new = {
        name: np.nan_to_num(table.values[name], nan=NEW_LEVEL)
        for name in gaps
        if layout.columns[name].is_open
    }
    table = table.having(new)
    if not (gaps := gaps - new.keys()):
        return Filled(table)
    rows = np.flatnonzero(np.any([np.isnan(table.values[name]) for name in gaps], axis=0))
    nearest = _nearest(layout, layout.donors, table.take(rows))
    copies = table.take(rows.repeat(nearest.shape[1]))
    loans = {name: layout.donors.values[name][nearest.ravel()] for name in gaps}
    copies = copies.having(
        {name: np.where(np.isnan(copies.values[name]), loans[name], copies.values[name]) for name in gaps}
    )
    w, u, _ = posterior.centre
    y, eta = (
        side.times(copies, x).reshape(nearest.shape) for side, x in ((layout.mean, w), (layout.noise, u))
    )
    central = np.arange(len(rows)), np.abs(y - y.mean(axis=1, keepdims=True)).argmin(axis=1)
    values = {name: table.values[name].copy() for name in gaps}
    variances = np.zeros((2, len(table), 1))
    for name, each in values.items():
        each[rows] = copies.values[name].reshape(nearest.shape)[central]
    variances[:, rows, 0] = [np.mean((each - each[central][:, None]) ** 2, axis=1) for each in (y, eta)]
    return Filled(table.having(values), *variances)


def _nearest(layout: Layout, donors: Table, table: Table) -> np.ndarray:
    """Return the positions of each row's nearest donors, as (rows, donors).

    Numbers are compared by their ranks, and labels by matching.
    """
    distances = np.zeros((len(table), len(donors)))
    for name, theirs in donors.values.items():
        own = table.values[name]
        if layout.columns[name].kind == "text":
            apart = (own[:, None] != theirs) / 6  # two numbers lie this far apart on average
        else:
            ranks = [np.searchsorted(np.sort(theirs), each) / len(donors) for each in (own, theirs)]
            apart = (ranks[0][:, None] - ranks[1]) ** 2
        distances += apart * ~np.isnan(own)[:, None]
    # Among donors that are equally near, a fixed shuffle keeps their spread.
    shuffle = np.random.default_rng(0).permutation(len(donors))
    return shuffle[np.argsort(distances[:, shuffle], axis=1, kind="stable")[:, :_DONORS]]
