"""What an update can't follow, because it keeps the first fit's terms and takes all rows for one process."""

import numpy as np
from scipy import special

from bayesnoise.design.data.distribution import Distribution
from bayesnoise.design.data.table import Table
from bayesnoise.design.terms.bases import Spline
from bayesnoise.design.terms.term import Term

from .layout import Layout
from .support import Range

ROWS_CHECKED = 2_000
_REFIT = "fit all the rows together"
_STANDARD_ERRORS = 4.0  # before new rows count as a change
_LEAST_SHIFT = 0.5  # in predictive sds
_LEAST_RATIO = 1.5  # of spreads
_FAR = 1e-4  # a row beyond this tail probability counts as if it were at it, so that one outlier is no change
_MEDIAN_DISTANCE = float(special.ndtri(0.75))  # of a standard normal from 0
_SE_OF_LOG_MEDIAN = 1.17  # of that distance, from one row


def beyond_the_terms(layout: Layout, table: Table) -> list[str]:
    """Return warnings on new rows that the terms, as they were first fitted, can't describe."""
    notes, terms = [], layout.terms
    if outside := layout.outside_bases(table).sum():
        notes.append(
            f"{outside:,} of the {len(table):,} new rows lie outside the bases, which stay as first "
            f"fitted; {_REFIT} to follow the data there."
        )
    used = {each for term in terms for each in term.spec.all_inputs}
    for each in layout.supports:
        if (
            isinstance(each, Range)
            and each.input not in used
            and _was_constant(each)
            and each.outside(table).any()
        ):
            notes.append(
                f"{each.input.column!r} was constant in the first fit, which dropped its terms, so its "
                f"new values have no effect; {_REFIT} to learn one."
            )
    for term in filter(_was_cut_down, terms):
        name = term.spec.inputs[0].column
        if not np.isin(table.values[name], layout.table.values[name]).all():
            notes.append(
                f"{name!r} had too few values in the first fit for all of {term.spec.label}, which stays as "
                f"simple as it was; {_REFIT} to follow its new values."
            )
    return list(dict.fromkeys(notes))


def changed_process(layout: Layout, ends: np.ndarray, model_share: np.ndarray, earlier: float) -> list[str]:
    """Return a warning if the new rows, on which `layout` lies, are not as the earlier fit predicted.

    Args:
        layout: The model on the new rows.
        ends: The places of each target's two ends in the earlier fit's predictive distribution.
        model_share: The share of each row's predictive variance that is the model's, and so is shared.
        earlier: The number of rows behind that fit.
    """
    cdf = np.random.default_rng(0).uniform(ends[0], np.maximum(*ends))  # a censored truth is anywhere between
    z, weights = special.ndtri(np.clip(cdf, _FAR, 1 - _FAR)), layout.weights
    chance = (weights @ weights) / weights.sum() ** 2 + 1 / earlier
    shared = float(np.average(np.nan_to_num(model_share), weights=weights))
    shift = float(np.average(z, weights=weights))
    spread = float(np.quantile(np.abs(z), 0.5, weights=weights, method="inverted_cdf")) / _MEDIAN_DISTANCE
    ratio = max(_LEAST_RATIO, np.exp(_STANDARD_ERRORS * _SE_OF_LOG_MEDIAN * np.sqrt(chance + shared**2)))
    if abs(shift) > max(_LEAST_SHIFT, _STANDARD_ERRORS * np.sqrt(chance + shared)):
        how = f"{'above' if shift > 0 else 'below'} what the earlier fit predicts"
    elif not ratio**-2 <= spread <= ratio:  # heavy tails alone put most rows closer than a Gaussian does
        how = f"{'further from' if spread > 1 else 'closer to'} the earlier fit's predictions than it expects"
    else:
        return []
    inside = np.average(np.abs(cdf - 0.5) < 0.45, weights=weights)
    return [
        f"The new values of {layout.spec.target!r} lie {how}: {inside:.0%} are inside its 90% intervals. "
        "An update blends old and new rows as one process; if that has changed, fit the new rows alone, or "
        f"{_REFIT} with a term for the batch or the time."
    ]


def _was_constant(support: Range) -> bool:
    return Distribution.of(np.array([support.lo, support.hi]), None).is_constant


def _was_cut_down(term: Term) -> bool:
    """Whether a term is a polynomial of a lower degree than was asked, or a curve that is only a line."""
    if term.spec.kind == "poly":
        return term.width < (term.spec.k or 1)
    return isinstance(term.bases[-1], Spline) and len(term.parts) == 1
