"""Which question a held-out score answers, and what counts as one independent piece of evidence on it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bayesnoise._util.findings import Finding
from bayesnoise.design.layout import Layout

from .folds import Fold

_FEWEST_TIMES = 10  # of a series
_EVEN = 0.15  # the gaps of a series differ by no more than this share, as months do


class Question(NamedTuple):
    notes: list[Finding]
    units: np.ndarray | None = None  # a label for each scored row; None where each row counts by itself
    warnings: Sequence[str] = ()


def at_random(layouts: Iterable[Layout], remedy: str) -> Question:
    """Rows are held out singly or in random folds. `remedy` says how to score the future instead."""
    warnings = [
        f"The rows are a series in {time!r}, and those held out at random have neighbours on both sides, so "
        f"the scores flatter a forecast. To score the future, {remedy}."
        for time in filter(None, map(_time_of, layouts))
    ]
    return Question([_answers("a new row among those of the data")], None, warnings[:1])


def on_test() -> Question:
    return Question([_answers("rows like those of the test set")])


def on_own_folds(layouts: Sequence[Layout], folds: Sequence[Fold]) -> Question:
    """Rows that a user holds out together may belong together, so each fold counts once."""
    n, count = len(layouts[0]), len(folds)
    first = np.unique(np.concatenate([fold.test for fold in folds]), return_index=True)[1]
    units = np.repeat(np.arange(count), [len(fold.test) for fold in folds])[first]
    if count == 1:
        return on_test()
    if all(fold.training_rows(n).max() < fold.test.min() for fold in folds):
        what = "the future: each block of rows was predicted from the rows before it"
        return Question([_answers(what, f"{count:,} blocks")], units)
    what = "a new group: the rows of each fold were held out together"
    return Question([_answers(what, f"{count:,} folds")], units)


def _answers(what: str, counted: str = "") -> Finding:
    errors = f" The errors count the {counted}, and not the rows." if counted else ""
    return Finding("question", "note", f"The scores are for {what}.{errors}")


def _time_of(layout: Layout) -> str | None:
    """The time of `AR1`, or an input of dates, most of them evenly spaced."""
    if layout.history:
        return layout.history.correlation.time
    for column in (each for each in layout.inputs if each.kind == "date"):
        gaps = np.diff(np.unique(layout.table.values[column.name]))
        if len(gaps) >= _FEWEST_TIMES and np.mean(np.abs(gaps / np.median(gaps) - 1) <= _EVEN) > 0.5:
            return column.name
    return None
