"""Many inputs on few rows. A free scale for each would let every one of them fit a little of the noise."""

import math
from collections.abc import Iterable
from dataclasses import replace

from .term import Term

_FREE_INPUTS = 8  # so many keep the usual priors, however few the rows
_NOISE_SHRINKAGE = 150.0  # chosen by simulation, with 12 to 70 inputs on 40 to 300 rows
_ROWS_AN_INPUT = 10  # with fewer than this, for each input past the free ones, the mean is crowded


def has_own_scales(term: Term) -> bool:
    """Whether a term has scales of its own for crowding to shrink.

    The inputs of gp() or basis() share one already, and offset() and missing() have priors of their own.
    """
    return term.spec.kind not in ("gp", "basis", "offset", "missing")


def crowding(terms: Iterable[Term], rows: float) -> float:
    """Return the number of inputs per row, not counting the first `_FREE_INPUTS`."""
    inputs = {each.column for term in terms if has_own_scales(term) for each in term.spec.all_inputs}
    return max(len(inputs) - _FREE_INPUTS, 0) / rows


def is_crowded(terms: Iterable[Term], rows: float) -> bool:
    return crowding(terms, rows) * _ROWS_AN_INPUT > 1


def sparse_rate(rows: float) -> float:
    """Return the prior rate that keeps a term near zero unless it is several standard errors from it."""
    return 16 * math.sqrt(rows)


def shrunk_noise(terms: tuple[Term, ...], rows: float) -> tuple[Term, ...]:
    times = min(1 + _NOISE_SHRINKAGE * crowding(terms, rows), sparse_rate(rows))
    return tuple(
        replace(term, parts=tuple(replace(part, rate=times * part.rate) for part in term.parts))
        if has_own_scales(term)
        else term
        for term in terms
    )
