"""Two sets of inputs against each other: the difference of their means, and the ratio of their noise."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesnoise._util.threads import slices
from bayesnoise._util.warnings import warn
from bayesnoise.design.data.columns import Source, listing
from bayesnoise.design.data.table import Table, read_table
from bayesnoise.design.layout.layout import Layout

from .fitted import Fitted
from .prediction import Curves, tails_of

_DRAWS = 8_000  # of a posterior that has none of its own
_COEFFICIENTS_A_BATCH = 10_000_000
_PAIRS_A_CHUNK = 250
_COLUMNS = [name + end for name in ("difference", "sd_ratio") for end in ("", "_lower", "_upper")]


def contrast(fit: Fitted, a: Any, b: Any, level: float) -> pd.DataFrame:
    tails = tails_of(level)
    one, other = _paired(fit.layout, _given(fit.layout, a, "a"), _given(fit.layout, b, "b"))
    if count := int(np.sum(fit.predict(one).extrapolated | fit.predict(other).extrapolated)):
        warn([f"{count:,} of {len(one):,} pairs lie outside the training data, and are extrapolated."])
    parts = [
        _of_pairs(fit, one.take(rows), other.take(rows), tails) for rows in slices(len(one), _PAIRS_A_CHUNK)
    ]
    return pd.DataFrame(np.vstack(parts), one.index, [*_COLUMNS, "prob_ratio_above_1"])


def _given(layout: Layout, data: Any, name: str) -> Table:
    """Read the inputs that one side of a contrast names.

    A frame may hold other columns, but an unknown name in a mapping is refused as a slip.
    """
    inputs = [column.name for column in layout.inputs]
    if isinstance(data, Mapping):
        if unknown := [key for key in data if key not in layout.columns]:
            raise ValueError(f"{name} names {unknown[0]!r}, but the model's inputs are {listing(inputs)}.")
        rows = max((len(each) for each in data.values() if np.ndim(each)), default=1)
        data = {key: each if np.ndim(each) else [each] * rows for key, each in data.items()}
    names = Source(data).names
    table = read_table(data, [column for column in layout.inputs if column.name in names])
    table = table.having(
        {name: np.where(gaps, np.nan, table.values[name]) for name, gaps in table.gaps.items()}
    )
    if not (table.values and len(table)):
        raise ValueError(f"{name} needs a value of at least one of the model's inputs: {listing(inputs)}.")
    return table


def _paired(layout: Layout, a: Table, b: Table) -> tuple[Table, Table]:
    """Return both sides of a contrast with every input filled in, and equally long.

    A grouping that neither names has no effect. But one that is a factor too is not left out, since its own
    effects would go with it.
    """
    longer = max(a, b, key=len)
    if {len(a), len(b)} - {1, len(longer)}:
        raise ValueError(f"a has {len(a):,} rows and b has {len(b):,}; give as many, or one for all.")
    shared = {column.name: layout.typical(column.name)[None] for column in layout.inputs}
    factors = {each.column for each in layout.spec.inputs if layout.columns[each.column].kind == "text"}
    unnamed = tuple(name for name in layout.spec.groupings if name not in {*a.values, *b.values, *factors})

    def filled(own: Table, opposite: Table) -> Table:
        values = {**shared, **opposite.values, **own.values}
        values = {name: each[np.arange(len(longer)) % len(each)] for name, each in values.items()}
        return Table(values, longer.index, excluded=unnamed)

    return filled(a, b), filled(b, a)


def _curves(fit: Fitted, table: Table) -> Curves:
    """Draw curves of the mean and the noise's variance at these rows.

    Fresh draws come in batches, since each holds the effects of every level of a grouping.
    """
    prediction = fit.predict(table)
    if fit.posterior.chains:
        return prediction.draws(fit.posterior.components)
    batches = slices(_DRAWS, _COEFFICIENTS_A_BATCH // fit.layout.width)
    found = [prediction.draws(each.stop - each.start, seed=i) for i, each in enumerate(batches)]
    return Curves(*np.concatenate(found, axis=1))


def _of_pairs(fit: Fitted, a: Table, b: Table, tails: np.ndarray) -> np.ndarray:
    posterior, n = fit.posterior, len(a)
    values = {name: np.concatenate([each, b.values[name]]) for name, each in a.values.items()}
    curves = _curves(fit, Table(values, pd.RangeIndex(2 * n), excluded=a.excluded))
    with np.errstate(invalid="ignore"):  # a Student-t's variance can be infinite
        ratio = np.sqrt(curves.noise_variance[:, :n] / curves.noise_variance[:, n:])

    def summary(draws: np.ndarray, averaged: bool) -> np.ndarray:
        found = np.quantile(draws, [0.5, *tails], axis=0)
        found[1:] = found[1:] if averaged else np.nan
        return found

    difference = summary(curves.mean[:, :n] - curves.mean[:, n:], posterior.averages_w)
    ratios = summary(ratio, posterior.averages_u)
    above = np.where(np.isnan(ratios[1]), np.nan, np.mean(ratio > 1 + 1e-9, axis=0))  # beyond rounding error
    return np.vstack([difference, ratios, above]).T
