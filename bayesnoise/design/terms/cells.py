"""The cells of a term, which are the combinations of its factors' levels, and those that lack data."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesnoise.design.data.table import Table
from bayesnoise.design.formula.syntax import Input

from .bases import Levels
from .term import Term


def find_cells(factors: Sequence[Levels], table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Find each row's cell, in the order of a term's columns, and whether all its levels are known."""
    positions, known = zip(*(each.find(replace(table, allows_new=True)) for each in factors), strict=True)
    cell = np.ravel_multi_index(positions, [each.width for each in factors])
    return np.asarray(cell), np.all(known, axis=0)


def ranges_by_cell(factors: Sequence[Levels], x: np.ndarray, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Find the least and the greatest x in each cell. One without rows runs from ∞ to −∞."""
    cell = find_cells(factors, table)[0]
    count = math.prod(each.width for each in factors)
    lo, hi = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(lo, cell, x)
    np.maximum.at(hi, cell, x)
    return lo, hi


def with_empty_cells(terms: tuple[Term, ...], table: Table) -> tuple[Term, ...]:
    """Mark the cells of each term whose coefficients these rows say nothing about."""
    written = {frozenset(term.spec.all_inputs) for term in terms}
    return tuple(_marked(term, _empty_cells(term, table, written)) for term in terms)


def with_more_rows(terms: tuple[Term, ...], table: Table) -> tuple[Term, ...]:
    """Keep the mark only on the cells that these further rows leave empty too."""
    pairs = zip(terms, with_empty_cells(terms, table), strict=True)
    return tuple(
        replace(old, empty=None)
        if old.empty is None or new.empty is None
        else _marked(old, old.empty & new.empty)
        for old, new in pairs
    )


def in_empty_cell(term: Term, table: Table) -> np.ndarray:
    """Tell which rows fall in a cell of a product of factors that had no training rows."""
    if term.empty is None or term.numbers:
        return np.zeros(len(table), bool)
    cell, known = find_cells(list(term.factors.values()), table)
    return known & term.empty[cell]


def _empty_cells(term: Term, table: Table, written: set[frozenset[Input]]) -> np.ndarray:
    """Mark a term's cells that have no rows, or for a slope those in which its input stands still."""
    if not (factors := list(term.factors.values())):
        return np.zeros(0, bool)
    count = math.prod(each.width for each in factors)
    empty = np.bincount(find_cells(factors, table)[0], minlength=count) == 0
    for each in term.numbers:
        lo, hi = ranges_by_cell(factors, table.of(each), table)
        has_own_intercept = frozenset(term.spec.all_inputs) - {each} in written
        empty |= (lo == hi) & (has_own_intercept | (lo == 0))
    return empty


def _marked(term: Term, empty: np.ndarray) -> Term:
    return replace(term, empty=empty if empty.any() else None)
