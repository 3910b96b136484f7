"""Rows at one site, which have the same inputs: do they share more than the model allows?

Their spread is pure noise. If their common residual is larger than that allows, they share an error, or
the mean is too stiff to pass through the sites.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from bayesnoise.design.data.table import Table
from bayesnoise.results.fitted import Fitted

from .leave_one_out import LeaveOneOut
from .residuals import FALSE_ALARM, numeric_inputs

_LEAST_SITES, _LEAST_VALUES = 4, 20  # the second is for one input of several to identify a subject
_LEAST_RATIO, _LEAST_CORRELATION = 1.5, 0.03  # the smallest that matter
_LEAST_FREEDOM = 0.15  # leverages are too rough to tell a smaller share of a site's residual
_ALIKE = 2.3  # standard errors, from which neighbouring sites count as alike


class Repeats(NamedTuple):
    inputs: tuple[str, ...]  # those that the rows of a site share
    sites: int
    rows: int
    ratio: float  # of the sites' residuals to what the spread within them allows, as sds
    follows_a_curve: bool  # the sites' residuals change smoothly along some input


def site_labels(table: Table, names: Sequence[str]) -> np.ndarray:
    """Number each row's site from 0. Rows share a site where they agree in all the named inputs."""
    frame = pd.DataFrame(np.column_stack([table.values[name] for name in names]))
    return pd.factorize(pd.util.hash_pandas_object(frame, index=False))[0]


def find_repeats(fit: Fitted, loo: LeaveOneOut) -> Repeats | None:
    """Find sites whose rows miss the mean together, or return None.

    A site's rows share all the inputs, or one that has many values, such as each subject's age.
    """
    layout, table = fit.layout, fit.layout.table.take(loo.positions)
    names = tuple(each.name for each in layout.inputs)
    numbers = numeric_inputs(layout)
    singles = [(name,) for name in numbers if len(np.unique(table.values[name])) >= _LEAST_VALUES]
    keys = dict.fromkeys([names, *singles] if names else [])
    for key in keys:
        labels = site_labels(table, key)
        repeated = np.bincount(labels)[labels] > 1
        sites, labels = np.unique(labels[repeated], return_inverse=True)
        if len(sites) < _LEAST_SITES:
            continue
        rows, z = table.take(repeated), np.clip(loo.residual[repeated], -4, 4)
        leverage = loo.leverage[repeated] if key == names else np.zeros(len(z))
        scores, ratio, chance = _between_sites(z, layout.weights[loo.positions[repeated]], leverage, labels)
        needed = max(_LEAST_RATIO, 1 + _LEAST_CORRELATION * len(z) / len(sites))
        if chance * len(keys) < FALSE_ALARM and ratio > needed:
            first = np.unique(labels, return_index=True)[1]
            curved = any(_alike(scores, rows.values[name][first]) for name in numbers if name in key)
            return Repeats(key, len(sites), len(z), float(np.sqrt(ratio)), curved)
    return None


def _between_sites(
    z: np.ndarray, weights: np.ndarray, leverage: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """Each site's standardised residual, their variance over that within sites, and the chance of so much.

    Of m rows of leverage h, the fit absorbs the share mh of their common residual. With that restored, a
    site's part of its own sum of squares is Beta(½, (m − 1)/2), whatever the noise's size there.
    """
    m, total = np.bincount(labels), np.bincount(labels, weights)
    sums = np.bincount(labels, weights * z)
    absorbed = np.bincount(labels, weights * leverage)
    freedom, own = (np.maximum(1 - each, _LEAST_FREEDOM) for each in (absorbed, absorbed / total))
    scores = sums / np.sqrt(np.bincount(labels, weights**2) * freedom / own)
    within = np.bincount(labels, (z - (sums / total)[labels]) ** 2) * own
    statistic = np.sum(m * scores**2 / np.maximum(scores**2 + within, 1e-300))
    variance = np.sum(2 * (m - 1) / (m + 2)) / freedom.mean()  # the sites' residuals share the fit's errors
    scale = variance / (2 * len(m))
    ratio = np.mean(scores**2) / max(within.sum() / np.sum(m - 1), 1e-6)
    return scores, float(ratio), float(stats.chi2.sf(statistic / scale, len(m) / scale))


def _alike(scores: np.ndarray, values: np.ndarray) -> bool:
    ordered = scores[np.argsort(values, kind="stable")] - scores.mean()
    return bool(ordered[1:] @ ordered[:-1] * np.sqrt(len(scores)) > _ALIKE * (ordered @ ordered))
