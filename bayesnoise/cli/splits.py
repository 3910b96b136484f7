"""From `--folds`, `--group` and `--rolling` to the rows that are held out."""

from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnoise._util.warnings import warn


class Split(NamedTuple):
    data: pd.DataFrame
    folds: Any  # as `compare` takes them
    words: str


def split(arguments: Namespace, data: pd.DataFrame) -> Split:
    name = arguments.rolling if arguments.group is None else arguments.group
    if name is None:
        return Split(data, arguments.folds, f"in {arguments.folds} folds")
    if lacking := data[name].isna().sum():
        warn([f"Dropped {lacking:,} of {len(data):,} rows with missing values in {name!r}."])
        data = data.dropna(subset=name)
    if data[name].nunique() < 2:
        raise ValueError(f"{name!r} has one value, so it can't part the rows; name another column.")
    if arguments.group is None:
        return _rolling(data, name, arguments.folds)
    codes, groups = pd.factorize(data[name], sort=True)
    count = min(arguments.folds, len(groups))
    labels = np.random.default_rng(arguments.seed).permutation(len(groups))[codes] % count
    return Split(data, labels, f"with {len(groups):,} groups by {name} in {count} folds")


def _rolling(data: pd.DataFrame, name: str, most: int) -> Split:
    """Hold out the later half of the times, in blocks. Each is predicted from all the rows before it."""
    data = data.sort_values(name, kind="stable")
    starts = np.flatnonzero(~data[name].duplicated())
    later = starts[len(starts) // 2 :]
    edges = [block[0] for block in np.array_split(later, min(most, len(later)))]
    folds = [
        (np.arange(start), np.arange(start, end))
        for start, end in zip(edges, [*edges[1:], len(data)], strict=True)
    ]
    return Split(data, folds, f"in {len(folds)} blocks by {name}, each predicted from the rows before it")
