"""A target that is known only to lie between two columns.

A table keeps such a target as a finite value and a reach, so that all else can take it for a number. The
reach is 0 for an exact target, half the width of an interval about its middle, ∞ for a target that is at
least its value, and −∞ for one that is at most that.
"""

import numpy as np
import pandas as pd

from bayesnoise.inference.rows.readings import Readings

_ROUNDING = 1e-12  # two ends that are this close, relative to their size, are one value


def value_and_reach(lower: pd.Series, upper: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Convert each row's lower and upper end to a value and a reach.

    A missing upper end means an exact target. A row with no finite end says nothing, and is missing.
    """
    lo, hi = lower.to_numpy(), upper.fillna(lower).to_numpy()
    if (bad := (lo > hi) | (lo == np.inf) | (hi == -np.inf)).any():
        row = int(np.argmax(bad))
        raise ValueError(
            f"In {lower.index.name or 'row'} {lower.index[row]}, {lower.name!r} is {lo[row]:g} and "
            f"{upper.name!r} is {hi[row]:g}. The target holds the lower ends, and upper= the upper ones."
        )
    with np.errstate(invalid="ignore"):
        value = np.select([lo == -np.inf, hi == np.inf], [hi, lo], (lo + hi) / 2)
        reach = np.where(lo == -np.inf, -np.inf, (hi - lo) / 2)
    value = np.where(np.isfinite(value) & ~np.isnan(lo), value, np.nan)
    return value, np.where(np.abs(reach) > _ROUNDING * np.abs(value), reach, 0.0)


def doubts_on_ends(lower: pd.Series, upper: pd.Series) -> list[str]:
    """Return a warning if some rows have an upper end but no lower one.

    R's `Surv` reads a missing end as an open one, and dropping such rows would bias the fit.
    """
    if not (count := int(np.sum(lower.isna().to_numpy() & upper.notna().to_numpy()))):
        return []
    return [
        f"{upper.name!r} has a value in {count:,} of the rows that lack {lower.name!r}. If their lower end "
        f"is open, write -inf there. Likewise an open upper end is inf, and a missing one means exact."
    ]


def between(value: np.ndarray, reach: np.ndarray) -> Readings:
    """Convert each row's value and reach back to readings, which have a lower and an upper end."""
    half = np.where(np.isinf(reach), 0, reach)
    return Readings(
        value,
        np.where(reach == -np.inf, -np.inf, value - half),
        np.where(reach == np.inf, np.inf, value + half),
    )
