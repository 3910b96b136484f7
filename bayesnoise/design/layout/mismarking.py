"""Censoring marks that may not mean what they are read as.

A 1 is read as right-censored. But a lab writes 1 for "below the limit", and R's `Surv` writes it for "seen".
The rows often give that away: true bounds pile up at a limit, at their own end of the targets.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from bayesnoise.design.data.censoring import USE_WORDS
from bayesnoise.design.data.columns import Source
from bayesnoise.design.data.table import Table
from bayesnoise.design.formula.spec import Spec

# Words in the name of a column whose 1 usually marks a target that was seen, or one that is below a limit.
_OTHER_CODING = re.compile(
    r"status|event|seen|observed|dead|died|death|fail|delta|detect|below|left|\b(b?l?lo[dq]|blq|bql|bdl|nd)\b"
)
_LOW, _HIGH = 0, -1  # the positions of the ends of a sorted Series
_FEW = 3  # rows; fewer can tie by chance
_RARE = 0.01  # the chance below which it is no accident that all the bounds lie at one end
_HEAP_SHARE, _HEAP_RATIO = 0.1, 4  # a limit holds this share of its rows, and this many times a usual tie
# Bounds are low if, on average, at most this share of the exact targets lies below them. Units that leave a
# study early are somewhat low too, but do not share a few values as the limits of several assays do.
_LOW_SHARE, _LOW_SHARE_IF_TIED = 0.1, 0.35
_MOSTLY = 0.6  # above this share of the rows, a 1 is more often an event than a bound


def doubts_on_marks(spec: Spec, data: Any, table: Table) -> list[str]:
    """Return a sentence if the rows of `table` contradict their marks in `data`, or leave a 1 in doubt."""
    if not spec.censored:
        return []
    if (sides := table.values[spec.censored]).all():
        return _doubts_on_bounds_alone(spec.censored, table.values[spec.target], sides)
    marks = Source(data).series(spec.censored).dropna().unique()
    are_codes = pd.to_numeric(pd.Series(marks, dtype=object), errors="coerce").notna().any()
    weights = pd.Series(1.0 if table.weights is None else table.weights, range(len(table)))
    used = np.unique(sides[sides != 0])
    for side in used:
        # With the sign turned for the left, true bounds belong at the high end.
        turned = side * table.values[spec.target]
        bounds, exact = (weights[sides == each].groupby(turned[sides == each]).sum() for each in (side, 0))
        if _is_limit(bounds, exact, _HIGH):
            continue
        doubt = _wrong_end(bounds, exact, side, are_codes)
        if len(used) == 1:
            doubt = doubt or _inverted(bounds, exact, side, are_codes)
        if list(used) == [1] and are_codes:
            doubt = doubt or _other_coding(spec.censored, bounds, exact)
        if doubt:
            truth = "above" if side > 0 else "below"
            return [
                f"{spec.censored!r} marks {(sides == side).sum():,} of {len(sides):,} rows as censored, "
                f"with the truth {truth} the target, but {doubt}. Check the marks, and {USE_WORDS}."
            ]
    return []


def _doubts_on_bounds_alone(name: str, bounds: np.ndarray, sides: np.ndarray) -> list[str]:
    """Return a warning if every row is a bound, and the sides seem to be swapped.

    The truth should lie below the high bounds more often than below the low ones.
    """
    left, right = bounds[sides < 0], bounds[sides > 0]
    if not len(left) or not len(right) or left.mean() >= right.mean():
        return []
    return [
        f"{name!r} marks every row as censored, but puts the truth below the lower targets and above the "
        f"higher ones, as if its sides were swapped. Check the marks, and {USE_WORDS}."
    ]


# Below, `bounds` and `exact` count the rows at each value of side × target, in order.


def _wrong_end(bounds: pd.Series, exact: pd.Series, side: float, are_codes: bool) -> str | None:
    """Say if the bounds lie where the other side's would. Words are doubted only if all the bounds do."""
    below = np.append(0, exact.cumsum())[exact.index.searchsorted(bounds.index)] / exact.sum()
    share, count = np.average(below, weights=bounds), bounds.sum()
    are_lowest = share == 0 and (count / (count + exact.sum())) ** count < _RARE
    are_tied = bounds.mean() >= 2 * _usual_tie(bounds, exact, _LOW)
    are_low = min(count, exact.sum()) >= _FEW and share <= (_LOW_SHARE_IF_TIED if are_tied else _LOW_SHARE)
    if are_lowest or (are_codes and (are_low or _is_limit(bounds, exact, _LOW))):
        end = "lowest" if side > 0 else "highest"
        return f"they lie among the {end} targets, as rows censored on the other side would"
    return None


def _inverted(bounds: pd.Series, exact: pd.Series, side: float, are_codes: bool) -> str | None:
    """Say if it is the rows marked as exact that sit at a limit."""
    for end in (_HIGH, _LOW) if are_codes else (_HIGH,):
        if _is_limit(exact, bounds, end):
            return (
                f"it is the other rows that pile up at a limit, {side * exact.index[end]:g}, as if the mark "
                "meant 'seen', like the 1 of R's Surv"
            )
    return None


def _other_coding(name: str, bounds: pd.Series, exact: pd.Series) -> str | None:
    """Say why a column of 0 and 1 is in doubt, where the rows show no limit that would settle it."""
    if _OTHER_CODING.search(name.lower().replace("_", " ")):
        return "under such a name a 1 often means 'seen', as in R's Surv, or 'below the limit'"
    if bounds.sum() > _MOSTLY * (bounds.sum() + exact.sum()):
        return "they share no limit, and so common a 1 often means 'seen', as in R's Surv"
    return None


def _is_limit(rows: pd.Series, others: pd.Series, end: int) -> bool:
    """Whether `rows` pile up on one value, at that end of all the targets."""
    value, count = rows.index[end], rows.iloc[end]
    is_outermost = value <= others.index[end] if end == _LOW else value >= others.index[end]
    is_heap = count >= max(_FEW, _HEAP_SHARE * rows.sum())
    stands_out = len(rows) == 1 or others.max() <= 1 or count >= _HEAP_RATIO * _usual_tie(rows, others, end)
    return bool(is_outermost and is_heap and stands_out)


def _usual_tie(rows: pd.Series, others: pd.Series, end: int) -> float:
    """Return how many of `rows` rounding alone may put on one value, going by the ties of the `others`."""
    return float(max(others.mean(), others.iloc[end]) * max(1, rows.sum() / others.sum()))
