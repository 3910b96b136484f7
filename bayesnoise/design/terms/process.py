"""The basis of gp(): a Matérn 5/2 Gaussian process on inducing points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesnoise.design.data.table import Table
from bayesnoise.inference.linalg import matern
from bayesnoise.inference.linalg.factor import Factor
from bayesnoise.inference.mode.length_scales import typical_length

from .bases import Line, Sparse

MOST_POINTS = {"mean": 500, "noise": 40}  # by default
SD_RATE = {"mean": 0.25, "noise": 1.0}  # a smooth trend is a small piece of a process with a large sd
FIRST_POINTS = 50  # the most points before the lengths are learnt
_FIRST_SITES = 2_000  # about the most sites that the first points are chosen from


class Sites(NamedTuple):
    """The distinct rows of a matrix, sorted, so that the order of the rows has no say."""

    values: np.ndarray
    of_row: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Sites":
        order = np.lexsort(matrix.T)
        is_new = np.append(True, np.diff(matrix[order], axis=0).any(axis=1))
        of_row = np.empty(len(matrix), int)
        of_row[order] = np.cumsum(is_new) - 1
        return cls(matrix[order[is_new]], of_row)

    def sums(self, values: np.ndarray | None) -> np.ndarray:
        """Sum `values` over each site's rows. With None, count the rows."""
        return np.bincount(self.of_row, values)


@dataclass(frozen=True, eq=False)
class Process:
    """The basis of a Gaussian process on inducing points.

    Under standard normal weights its columns have a variance of 1 at the points, and less elsewhere.
    """

    axes: tuple[Line, ...]  # each input, standardised
    points: np.ndarray  # (width, inputs), on those axes
    lengths: np.ndarray  # on those axes
    sd: float = 1.0  # of the process, at the mode: it scales what the columns leave out
    in_noise: float = 0.0  # the share of its variance that they leave out of the average training row

    @classmethod
    def over(cls, axes: Sequence[Line], table: Table, most: int) -> "Process":
        """Make a first process on these rows, with the lengths and the sd that the prior expects."""
        empty = cls(tuple(axes), np.empty((0, len(axes))), np.full(len(axes), typical_length(len(axes))))
        sites = empty.sites(table).values
        sites = sites[:: len(sites) // _FIRST_SITES + 1]
        return empty.placed(sites, np.full(len(sites), 1e6), min(most, FIRST_POINTS))

    @property
    def width(self) -> int:
        return len(self.points)

    def placed(self, sites: np.ndarray, importance: np.ndarray, most: int) -> "Process":
        """Return the process with at most `most` points, chosen anew from `sites`."""
        return replace(self, points=sites[matern.choose_points(sites / self.lengths, importance, most)])

    def sites(self, table: Table) -> Sites:
        return Sites.of(self._coordinates(table))

    def rows(self, table: Table) -> Sparse:
        return Sparse.dense(self._whitening.loadings(self._correlation(self._coordinates(table))).T)

    def having_met(self, table: Table) -> "Process":
        """Return the process with `in_noise` set to the variance that a fit to these rows takes for noise."""
        left_out = matern.left_out(self.rows(table).values.T)
        return replace(self, in_noise=float(np.average(left_out, weights=table.weights)))

    def correlation(self, one: Table, other: Table) -> np.ndarray:
        """Return the process's correlation between each row of `one` and the same row of `other`."""
        apart = (self._coordinates(one) - self._coordinates(other)) / self.lengths
        return matern.Correlation.at(np.linalg.norm(apart, axis=1)).value

    def _coordinates(self, table: Table) -> np.ndarray:
        return np.column_stack([axis.rows(table).values[0] for axis in self.axes])

    def _correlation(self, coordinates: np.ndarray) -> np.ndarray:
        return matern.Correlation.between(coordinates / self.lengths, self.points / self.lengths).value

    @cached_property
    def _whitening(self) -> Factor:
        return matern.whitening(self._correlation(self.points))
