"""Targets that pile up at their lowest or highest value, as dry days do at no rain."""

from typing import NamedTuple

import numpy as np

from bayesnoise.inference.rows.readings import Readings

_LEAST_ROWS, _LEAST_SHARE = 8, 0.02  # in a heap
_NEIGHBOURS, _RATIO = 10, 4  # a heap has so many times the rows of each of the values next to it


class Heap(NamedTuple):
    is_lowest: bool
    value: float
    rows: float


def heaps(readings: Readings, weights: np.ndarray) -> list[Heap]:
    """Return the heaps among the exact targets, the lower one first."""
    exact, found = readings.is_exact, []
    values, position = np.unique(readings.values[exact], return_inverse=True)
    counts = np.bincount(position, weights[exact])
    for step in (1, -1) if len(values) >= _NEIGHBOURS else ():
        rows, *others = counts[::step][:_NEIGHBOURS]
        is_outermost = step * values[::step][0] <= np.min(step * readings.values)
        if is_outermost and rows >= max(_LEAST_ROWS, _LEAST_SHARE * counts.sum(), _RATIO * max(others)):
            found.append(Heap(step == 1, float(values[::step][0]), float(rows)))
    return found


def bounds_at(found: list[Heap]) -> tuple[float | None, float | None]:
    """Return the `bounds=` that lie at these heaps."""
    ends = {heap.is_lowest: heap.value for heap in found}
    return ends.get(True), ends.get(False)
