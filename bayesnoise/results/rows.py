"""Work on many rows under a posterior, a chunk at a time. Memory is bounded, whatever the draws."""

import math
from collections.abc import Callable, Container
from functools import cached_property, reduce
from typing import Any

import numpy as np

from bayesnoise._util.progress import progress_bar
from bayesnoise._util.threads import in_threads, one_blas_thread, slices
from bayesnoise.design.layout.layout import Layout
from bayesnoise.inference.posterior.base import Posterior, Predictors
from bayesnoise.inference.posterior.mixture import Mixture

from .gaps import filled
from .new_levels import new_level_variances
from .remainders import with_remainders

_CELLS_A_CHUNK, _ROWS_A_CHUNK = 250_000, 50_000
_FEW_ROWS, _MOST_CELLS = 250, 1_000_000  # laying out fewer rows than these takes no less time


class Rows:
    """A chunk of rows, in which any missing input has been filled."""

    def __init__(self, layout: Layout, posterior: Posterior, positions: np.ndarray) -> None:
        self.filled = filled(layout, posterior, layout.table.take(positions))
        self.layout = layout.on(self.filled.table)
        self.posterior, self.positions = posterior, positions

    @cached_property
    def predictors(self) -> Predictors:
        """The rows' predictors, widened by what no coefficient holds: gp() remainders, new levels, gaps."""
        w_sd, u_sd = (
            each.reshape(math.prod(each.shape[:-1]), each.shape[-1])
            for each in (self.posterior.w_sd, self.posterior.u_sd)
        )
        rows = with_remainders(self.layout.predictors(self.layout.table), self.layout, self.posterior)
        return rows.widened(*new_level_variances(self.layout, (w_sd, u_sd))).widened(*self.filled[1:])

    @cached_property
    def mixture(self) -> Mixture:
        return self.posterior.mixture(self.predictors)


def complete_positions(layout: Layout, rows: slice, spared: Container[str] = ()) -> np.ndarray:
    """Return those of the rows that have all their inputs, but for the `spared` ones."""
    masks = layout.table.take(rows).missing()
    lacking = [
        masks[column.name] for column in layout.inputs if column.name in masks and column.name not in spared
    ]
    return rows.start + np.flatnonzero(
        ~np.logical_or.reduce([np.zeros(rows.stop - rows.start, bool), *lacking])
    )


def map_rows(
    layout: Layout, posterior: Posterior, work: Callable[[Rows], Any], *shape: int, lean: bool = False
) -> np.ndarray:
    """Gather `work`'s (*shape, rows) results over the layout's rows. One that lacks an input gets NaN.

    `lean` work holds few arrays of rows × draws at once, and so can take more rows at a time.
    """
    out = np.full((*shape, len(layout)), np.nan)
    cells = posterior.components + layout.shared_width + int(np.prod(shape))
    size = max(_CELLS_A_CHUNK // cells, min(_FEW_ROWS, _MOST_CELLS // cells) * lean)

    def fill(rows: slice) -> int:
        if len(positions := complete_positions(layout, rows, layout.donors.values if layout.donors else ())):
            out[..., positions] = work(Rows(layout, posterior, positions))
        return rows.stop - rows.start

    with one_blas_thread(), progress_bar("predicting", len(layout), None) as report:
        for count in in_threads(fill, slices(len(layout), size)):
            report(count)
    return out


def outside_training(layout: Layout, posterior: Posterior) -> np.ndarray:
    """Mark the layout's rows that are extrapolated. One that lacks an input is judged as it is filled in."""
    outside, has_gap = np.zeros(len(layout), bool), np.ones(len(layout), bool)
    for rows in slices(len(layout), _ROWS_A_CHUNK):
        positions = complete_positions(layout, rows)
        outside[positions], has_gap[positions] = layout.outside(layout.table.take(positions)), False
    if layout.donors and has_gap.any():
        gapped = layout.on(layout.table.take(has_gap))
        outside[has_gap] = map_rows(gapped, posterior, lambda rows: layout.outside(rows.filled.table)) == 1
    return outside


def sum_rows(layout: Layout, posterior: Posterior, work: Callable[[Rows], np.ndarray]) -> np.ndarray:
    """Add up `work`'s results over chunks of the training rows."""

    def of_chunk(rows: slice) -> np.ndarray:
        return work(Rows(layout, posterior, np.arange(rows.start, rows.stop)))

    chunks = slices(len(layout), _CELLS_A_CHUNK // (posterior.components + layout.shared_width))
    with one_blas_thread():
        return reduce(np.add, in_threads(of_chunk, chunks))
