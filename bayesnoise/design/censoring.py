"""The column that says which targets are only bounds."""

import numpy as np
import pandas as pd

_SIDES = {"left": -1.0, "-1": -1.0, "none": 0.0, "0": 0.0, "-0": 0.0, "right": 1.0, "1": 1.0}


def marks_name(target: str) -> str:
    """Of the column that the command line makes from a target's cells such as <0.5."""
    return f"{target} (censored)"


def read_sides(series: pd.Series) -> np.ndarray:
    """−1 where the truth is below the target, 1 where it is above, 0 where it is the target; or NaN."""
    codes, values = pd.factorize(series)
    labels = [str(value).strip().lower().removesuffix(".0").replace("−", "-") for value in values]
    if unknown := [value for value, label in zip(values, labels, strict=True) if label not in _SIDES]:
        raise ValueError(
            f"{series.name!r} holds {str(unknown[0])!r}, which says nothing of a side. Mark each row 'left' "
            "(the truth is below the target), 'right' (above it) or 'none'; or -1, 1 or 0."
        )
    return np.array([*(_SIDES[label] for label in labels), np.nan])[codes]
