"""Arguments that carry a value a row: a pandas object goes with its labels, and anything else by position."""

from typing import Any

import numpy as np
import pandas as pd

from bayesnoise._util.warnings import warn


def labels_of(values: Any) -> pd.Index | None:
    return values.index if isinstance(values, pd.Series | pd.DataFrame) else None


def are_positions(labels: pd.Index) -> bool:
    return labels.equals(pd.RangeIndex(len(labels)))


def order_of(own: pd.Index, rows: pd.Index) -> np.ndarray | None:
    """Return the position of each of `rows` among the labels `own`, or None unless each is there once."""
    if not (own.is_unique and rows.is_unique) or own.nlevels != rows.nlevels:
        return None
    order = own.get_indexer(rows)
    return order if (order >= 0).all() else None


def aligned(values: Any, rows: pd.Index | None, name: str) -> Any:
    """Return `values` in the order of `rows`, if both have the same set of labels.

    `rows` is None where the rows have no labels.
    """
    own = labels_of(values)
    if own is None or rows is None or len(own) != len(rows) or own.equals(rows):
        return values
    if (order := order_of(own, rows)) is not None:
        return values.iloc[order]
    shared = rows.to_flat_index().isin(own.to_flat_index())
    # A fresh index of 0, 1, 2, ... shares some labels with a filtered frame by chance.
    if shared.all() or (shared.any() and not are_positions(own) and not are_positions(rows)):
        warn(
            [
                f"The row labels of {name} repeat, or agree with the data's only in part, so it was matched "
                "by position. Give both one index without repeats, or pass .to_numpy() if position is meant."
            ]
        )
    return values


def unmasked(values: Any) -> Any:
    """Turn a masked array's masked entries into missing values. NumPy's conversions would unmask them."""
    if not np.ma.isMaskedArray(values):
        return values
    if not np.ma.is_masked(values):
        return values.data
    masked: Any = values
    if values.dtype.kind in "mM":
        return masked.filled(np.array("NaT", values.dtype))
    return masked.astype(float if values.dtype.kind in "biuf" else object).filled(np.nan)
