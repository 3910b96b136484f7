"""The rows on which detail is sought. Of many, that is a sample, denser where the target turns sharply."""

import numpy as np

from bayesnoise.design.layout.detail import Host
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.terms.patches import Ground
from bayesnoise.fitting.processes import thinned
from bayesnoise.inference.mode.starts import pulled_in

_MOST_ROWS = 2_000
_MOST_ADDED = 1_500  # rows at sharp turns
_GLANCE_FROM = 10_000  # rows. Among so many, a feature that matters shows in the means of bins
_FINEST, _COARSEST = 2_048, 32  # numbers of bins
_ROWS_A_BIN = 10  # at least, for its mean to have a standard error
_SHARP = 6.0  # standard errors
# A feature adds to the variance within its own bins, so that is held to so many times the usual nearby.
_MOST_INFLATED, _NEIGHBOURHOOD = 4.0, 9
_FOURTH_DIFFERENCE = np.array([1, -4, 6, -4, 1])  # it is zero on a cubic


def rows_to_search(layout: Layout, hosts: list[Host]) -> Layout | None:
    """Return the layout on the rows to search, or None if a glance at many rows shows only smooth curves."""
    if len(layout) <= _MOST_ROWS:
        return layout
    curves = [host.grounds[0] for host in hosts if len(host.grounds[0].axes) == 1 and not host.spec.by]
    z = layout.law.target_map.forward(layout.target)[0]
    z = z if layout.law.is_normal else pulled_in(z)
    sharpness = np.zeros(len(layout), int)
    for ground in curves:
        sharpness = np.maximum(sharpness, _sharp_turns(ground, layout, z))
    if len(layout) >= _GLANCE_FROM and len(curves) == len(hosts) and not sharpness.any():
        return None
    sample = thinned(layout, _MOST_ROWS)
    if not sharpness.any():
        return sample
    table, added = layout.table.take(sharpness == 0), 0
    table = table.evenly(min(_MOST_ROWS, len(table))) if len(table) else table
    for bins in np.unique(sharpness[sharpness > 0])[::-1]:
        rows = layout.table.take(sharpness == bins)
        count = min(len(rows), max(_MOST_ADDED - added, 0) + -(-len(rows) * _MOST_ROWS // len(layout)))
        table, added = table.followed_by(rows.evenly(count)), added + count
    return layout.with_levels_of(table)


def _sharp_turns(ground: Ground, layout: Layout, z: np.ndarray) -> np.ndarray | int:
    """Return for each row the most bins at which no cubic can follow the bins' means near it, or else 0."""
    from scipy import ndimage  # only long tables pay for importing it

    place = ground.points(layout.table).coordinates[:, 0]
    own = np.minimum((place * _FINEST).astype(int), _FINEST - 1)
    weights = layout.table.weights
    weighted = z if weights is None else weights * z
    sums = np.array([np.bincount(own, each, _FINEST) for each in (weights, weighted, weighted * z)])
    found, bins = np.zeros(_FINEST, int), _COARSEST
    while bins <= _FINEST:
        counts, totals, squares = sums.reshape(3, bins, -1).sum(axis=2)
        if len(full := np.flatnonzero(counts >= _ROWS_A_BIN)) >= len(_FOURTH_DIFFERENCE):
            means = totals[full] / counts[full]
            variances = np.maximum(squares[full] / counts[full] - means**2, 1e-12)
            usual = ndimage.median_filter(variances, _NEIGHBOURHOOD, mode="mirror")
            variances = np.minimum(variances, _MOST_INFLATED * usual) / (counts[full] - 1)
            turns = np.convolve(means, _FOURTH_DIFFERENCE, "valid")
            is_sharp = turns**2 > _SHARP**2 * np.convolve(variances, _FOURTH_DIFFERENCE**2, "valid")
            marked = full[np.convolve(is_sharp, np.ones(len(_FOURTH_DIFFERENCE))) > 0]
            found.reshape(bins, -1)[marked] = bins
        bins *= 2
    return found[own] if found.any() else 0
