"""Levels that each sit at one place on a gp() term's surface, as a field's plots or a survey's stations do.

A fit has no column for what the term's points leave out of the surface. Where a level's rows share their
inputs they share that remainder too, so the level's own effect takes it in. A prediction counts it once.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesnoise._util.threads import slices
from bayesnoise.design.data.table import Table
from bayesnoise.design.terms.groups import identities
from bayesnoise.design.terms.process import Process

from .side import Side

_SITES_A_LEVEL = 16  # the most sites of one level that are examined
_ROWS_A_CHUNK = 2_000
_NOTHING = 1e-8  # a remainder with less of the process's variance than this is rounding error
_USUAL_SITES = 0.95  # the spread between levels serves a new one as near the points as this share of them
_LEAST_HELD = 0.3  # of the remainder's variance; two unrelated sites in each level would give 0.25


@dataclass(frozen=True, eq=False)
class LevelSites:
    """The sites of one grouping's levels on a gp() term's surface.

    Each level's effect holds its entry in `shares` of the remainder at its central row.
    """

    block: str  # the name of the gp() term's block
    by: tuple[str, ...]  # the columns whose values make a level
    central: Table  # a training row for each level
    shares: np.ndarray
    held: float  # the levels' spread stands for a remainder of up to this variance, where the process has 1

    def find(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """Find each row's level among the central rows, and whether it is there."""
        level = self._identities.get_indexer(pd.Index(identities(table.values[name] for name in self.by)))
        return np.maximum(level, 0), level >= 0

    @cached_property
    def _identities(self) -> pd.Index:
        return pd.Index(identities(self.central.values[name] for name in self.by))


def find_level_sites(side: Side, table: Table) -> tuple[LevelSites, ...]:
    """For each gp() term, choose the grouping or factor that holds most of its remainder, if any does."""
    groupings = [
        group.by for group in side.groups if any(not (each.lines or each.cells) for each in group.effects)
    ]
    groupings += [tuple(each.column for each in term.factors) for term in side.terms if not term.numbers]
    found = []
    for _, process, block in side.processes:
        options = [_level_sites(block.name, process, by, table) for by in groupings]
        # Of nested groupings that hold as much, the outer one serves a new level of the inner one too.
        options.sort(key=lambda option: (-round(option[1], 2), len(option[0].central)))
        found += [sites for sites, fraction in options[:1] if fraction > _LEAST_HELD]
    return tuple(found)


def _level_sites(block: str, process: Process, by: tuple[str, ...], table: Table) -> tuple[LevelSites, float]:
    """Return the sites of the levels of `by`, and the fraction of the remainder's variance that they hold."""
    rows, level = _rows_from_the_centre(process, by, table)
    centres = rows[np.unique(level, return_index=True)[1]]
    needed = {*by, *(axis.input.column for axis in process.axes)}
    table = replace(table, values={name: table.values[name] for name in sorted(needed)}, weights=None)
    variance = _remainder_covariance(process, table.take(centres), table.take(centres))
    covariance = _remainder_covariance(process, table.take(rows), table.take(centres[level]))
    # A level's effect takes in the average remainder of its rows, which is regressed on that at its centre.
    average = np.bincount(level, covariance) / np.bincount(level)
    shares = np.clip(average / np.maximum(variance, _NOTHING), 0, 1)
    held = shares**2 * variance
    usual = float(np.quantile(held, _USUAL_SITES))
    fraction = held.mean() / variance.mean() if usual > _NOTHING else 0.0
    return LevelSites(block, by, table.take(centres), shares, usual), fraction


def _rows_from_the_centre(
    process: Process, by: tuple[str, ...], table: Table
) -> tuple[np.ndarray, np.ndarray]:
    """Pick rows at distinct sites of each level, from its centre outward, and give the level of each."""
    sites = process.sites(table)
    level = np.unique(identities(table.values[name] for name in by), return_inverse=True)[1]
    rows = np.unique(level * len(sites.values) + sites.of_row, return_index=True)[1]
    level, places, counts = (
        level[rows],
        sites.values[sites.of_row[rows]] / process.lengths,
        np.bincount(level[rows]),
    )
    centres = np.column_stack([np.bincount(level, each) / counts for each in places.T])
    order = np.lexsort([np.linalg.norm(places - centres[level], axis=1).round(9), level])
    rank = np.arange(len(rows)) - (np.cumsum(counts) - counts)[level]
    kept = rank % np.ceil(counts / _SITES_A_LEVEL)[level] == 0
    return rows[order][kept], level[kept]


def _remainder_covariance(process: Process, one: Table, other: Table) -> np.ndarray:
    """Return the remainder's covariance between matching rows of two tables, for a process of variance 1."""

    def of_chunk(a: Table, b: Table) -> np.ndarray:
        return process.correlation(a, b) - np.einsum(
            "mn,mn->n", process.rows(a).values, process.rows(b).values
        )

    return np.concatenate(
        [of_chunk(one.take(rows), other.take(rows)) for rows in slices(len(one), _ROWS_A_CHUNK)]
    )
