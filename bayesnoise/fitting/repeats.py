"""Repeats at one site, condensed so that a wide basis is not worked out for each."""

import numpy as np
import pandas as pd

from bayesnoise.design.data.table import Table
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.terms.process import Sites


def condensed(layout: Layout) -> Layout:
    """A layout with the same likelihood, and two rows for each site if that makes fewer.

    Gaussian noise sees only the count, mean and variance of a site's targets. Two rows of half the weight,
    one sd either side of the mean, have the same three.
    """
    is_gaussian = layout.law.is_normal and layout.law.is_linear and layout.readings.are_exact
    if not (layout.has_process and is_gaussian) or layout.table.gaps:
        return layout
    table, weights, target = layout.table, layout.weights, layout.target
    sites = Sites.of(
        np.column_stack([each for name, each in table.values.items() if name != layout.spec.target])
    )
    if 2 * len(sites.values) >= len(table):
        return layout
    counts = sites.sums(weights)
    mean = sites.sums(weights * target) / counts
    sd = np.sqrt(sites.sums(weights * (target - mean[sites.of_row]) ** 2) / counts)
    pairs = table.take(np.unique(sites.of_row, return_index=True)[1].repeat(2))
    values = {**pairs.values, layout.spec.target: np.column_stack([mean - sd, mean + sd]).ravel()}
    return layout.on(Table(values, pd.RangeIndex(len(pairs)), counts.repeat(2) / 2))
