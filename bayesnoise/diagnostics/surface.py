"""A pattern across several inputs: residuals that are alike at neighbouring sites."""

from collections.abc import Collection
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse, spatial, stats

from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.limits import MAX_GP_INPUTS
from bayesnoise.results.fitted import Fitted

from .leave_one_out import LeaveOneOut, quantile_bins, sample_of
from .repeats import site_labels
from .residuals import FALSE_ALARM, numeric_inputs

_LEAST_SITES, _MOST_SITES = 30, 1_500
_LEAST_VALUES, _MOST_FOR_TRIPLES = 4, 10
_LEAST_CORRELATION = 0.04  # the smallest that matters


class MissedSurface(NamedTuple):
    inputs: tuple[str, ...]  # across which it is plainest
    correlation: float  # of neighbouring residuals


def surface_inputs(layout: Layout) -> list[str]:
    """Return the names of the numeric inputs that take enough values to lie along a surface."""
    table = layout.table.take(sample_of(len(layout), _MOST_SITES))
    found = [name for name in numeric_inputs(layout) if len(np.unique(table.values[name])) >= _LEAST_VALUES]
    return found[:MAX_GP_INPUTS]


def find_surface(fit: Fitted, loo: LeaveOneOut, curved: Collection[str]) -> MissedSurface | None:
    """Find the inputs across which neighbouring residuals are most plainly alike, or return None.

    Idle inputs scatter the neighbours, so pairs and triples are searched too.
    `curved` names the inputs that have a pattern of their own, which is taken out first.
    """
    layout, names = fit.layout, surface_inputs(fit.layout)
    if len(names) < 2:
        return None
    table, weights = layout.table.take(loo.positions), layout.weights[loo.positions]
    labels = site_labels(table, [each.name for each in layout.inputs])
    z = np.bincount(labels, weights * np.clip(loo.residual, -3, 3)) / np.bincount(labels, weights)
    if len(z) < _LEAST_SITES:
        return None
    kept = sample_of(len(z), _MOST_SITES)
    z = z[kept] - z[kept].mean()
    sites = table.take(np.unique(labels, return_index=True)[1][kept])
    for name in curved:
        bins = quantile_bins(sites.values[name], np.ones(len(z)), round(2 * np.sqrt(len(z))))
        z = z - (np.bincount(bins, z) / np.bincount(bins))[bins]
    rng = np.random.default_rng(0)  # breaks ties, so that the order of the rows does not
    ranks = {name: stats.rankdata(sites.values[name]) + rng.uniform(0, 0.01, len(z)) for name in names}
    sizes = {2, 3 if len(names) <= _MOST_FOR_TRIPLES else 2, len(names)}
    subsets = [each for size in sorted(sizes) for each in combinations(names, size)]
    tests = {each: _neighbours(z, np.column_stack([ranks[name] for name in each])) for each in subsets}
    best = min(tests, key=tests.__getitem__)
    chance, correlation = tests[best]
    is_plain = chance * len(tests) < FALSE_ALARM and correlation > _LEAST_CORRELATION
    return MissedSurface(best, correlation) if is_plain else None


def _neighbours(z: np.ndarray, points: np.ndarray) -> tuple[float, float]:
    """Moran's test: the chance of so much correlation between neighbours, and that correlation.

    The sum is set against its own squares, so unequal variances don't matter. Its tail is a χ²'s, with a
    degree of freedom for each neighbourhood.
    """
    n, count = len(z), round(0.7 * np.sqrt(len(z)))
    nearest = spatial.KDTree(points).query(points, count + 1)[1][:, 1:].ravel()
    own = np.repeat(np.arange(n), count)
    products = sparse.csr_array((z[own] * z[nearest], (own, nearest)), (n, n))
    score = 2 * products.sum() / np.sqrt(max(2 * (products + products.T).power(2).sum(), 1e-300))
    freedom = n / count
    chance = stats.chi2.sf(freedom + score * np.sqrt(2 * freedom), freedom)
    return float(chance), float(products.sum() / max(count * (z @ z), 1e-300))
