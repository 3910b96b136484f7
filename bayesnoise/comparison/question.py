"""Which question a held-out score answers, and what counts as one independent piece of evidence on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesnoise._util.findings import Finding
from bayesnoise.design.data.table import Table
from bayesnoise.design.layout.layout import Layout

from .folds import Fold

_FEWEST_TIMES = 10  # of a series
_EVEN = 0.15  # the gaps of a series differ by no more than this share, as months do
_SCATTERED = 0.25  # with more of a series' neighbours in different folds, the folds are as good as random
_NEARLY_ALL = 0.95
_MOST_BLOCKS = 20


class Question(NamedTuple):
    notes: list[Finding]
    units: np.ndarray | None = None  # a number for each scored row; None where each row counts by itself
    warnings: Sequence[str] = ()


class Timeline(NamedTuple):
    """The time of each row, and the series that it belongs to."""

    name: str
    times: np.ndarray
    series: np.ndarray  # a label for each row

    @classmethod
    def of(cls, layouts: Sequence[Layout]) -> "Timeline | None":
        """Find the times from a model's correlation, or else from an input of mostly evenly spaced dates."""
        for layout in layouts:
            if given := layout.spec.correlation:
                values = layout.table.values
                return cls(given.time, values[given.time], values.get(given.by or "", np.zeros(len(layout))))
        for layout in layouts:
            for column in (each for each in layout.inputs if each.kind == "date"):
                times = layout.table.values[column.name]
                gaps = np.diff(np.unique(times))
                if len(gaps) >= _FEWEST_TIMES and np.mean(np.abs(gaps / np.median(gaps) - 1) <= _EVEN) > 0.5:
                    return cls(column.name, times, np.zeros(len(times)))
        return None

    def warning(self, remedy: str) -> str:
        return (
            f"The rows are a series in {self.name!r}, and those held out at random have neighbours on both "
            f"sides, so the scores flatter a forecast. To score the future, {remedy}."
        )

    def is_scattered_by(self, folds: Sequence[Fold]) -> bool:
        """Return whether the folds part neighbours in time so often that they are as good as random.

        It is False where rows share times, since the folds may then part series that no model names.
        """
        labels = np.full(len(self.times), -1)
        order = np.lexsort((self.times, self.series))
        for number, fold in enumerate(folds):
            labels[fold.test] = number
        neighbours = np.diff(self.series[order]) == 0
        parted = (np.diff(labels[order]) != 0)[neighbours]
        return bool(np.diff(self.times[order])[neighbours].all() and parted.sum() > _SCATTERED * len(parted))


def at_random(layouts: Sequence[Layout], remedy: str) -> Question:
    """Return the question that is answered by holding rows out singly or in random folds.

    `remedy` says how to score the future instead.
    """
    known = {name: _has_company(labels) for name, labels in _groups(layouts).items()}
    what = _of_groups(known) or "a new row among those of the data"
    if (line := Timeline.of(layouts)) is None:
        return _asked(what)
    return _asked(what, _blocks(line.times), "blocks of time")._replace(warnings=[line.warning(remedy)])


def on_test(layouts: Sequence[Layout], tests: Sequence[Table]) -> Question:
    """Return the question that a test set answers.

    Each layout holds its training rows, and `tests` has its own reading of the test set.
    """
    tested = [layout.on(table) for layout, table in zip(layouts, tests, strict=True)]
    trained, groups = _groups(layouts), _groups(tested)
    known = {name: np.isin(labels, trained[name]) for name, labels in groups.items()}
    what = _of_groups(known)
    if new := [groups[name] for name, each in known.items() if each.mean() < 0.5]:
        units = min((np.unique(labels, return_inverse=True)[1] for labels in new), key=np.max)
        return _asked(what, units, "groups")
    if (line := Timeline.of(layouts)) is None:
        return _asked(what or "rows like those of the test set")
    times = next(table.values[line.name] for table in tests if line.name in table.values)
    what = "the future" if times.min() > line.times.max() else what or "rows like those of the test set"
    return _asked(what, _blocks(times), "blocks of time")


def on_own_folds(layouts: Sequence[Layout], folds: Sequence[Fold], remedy: str) -> Question:
    """Return the question that a user's own folds answer.

    Rows that a user holds out together may belong together, so each fold counts once.
    """
    n, line = len(layouts[0]), Timeline.of(layouts)
    if len(folds) == 1:
        trained = [each.on(each.table.take(folds[0].training_rows(n))) for each in layouts]
        return on_test(trained, [each.table.take(folds[0].test) for each in layouts])
    first = np.unique(np.concatenate([fold.test for fold in folds]), return_index=True)[1]
    units = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])[first]
    times = np.arange(n) if line is None else line.times
    if all(times[fold.training_rows(n)].max() <= times[fold.test].min() for fold in folds):
        return _asked("the future: each block of rows was predicted from the rows before it", units, "blocks")
    known = {
        name: np.concatenate([np.isin(labels[fold.test], labels[fold.training_rows(n)]) for fold in folds])
        for name, labels in _groups(layouts).items()
    }
    asked = _asked(
        _of_groups(known) or "a new group: the rows of each fold were held out together", units, "folds"
    )
    return asked._replace(warnings=[line.warning(remedy)] if line and line.is_scattered_by(folds) else ())


def _asked(what: str, units: np.ndarray | None = None, called: str = "") -> Question:
    text = f"The scores are for {what}."
    if units is None or not units.any():  # one unit has no error of its own
        return Question([Finding("question", "note", text)])
    text += f" The errors count the {len(np.unique(units)):,} {called}, and not the rows."
    return Question([Finding("question", "note", text)], units)


def _groups(layouts: Sequence[Layout]) -> dict[str, np.ndarray]:
    """The rows' labels in each grouping, and in the column that tells series apart."""
    found = {}
    for layout in layouts:
        if (series := layout.spec.correlation) and series.by and layout.columns[series.by].is_open:
            found[series.by] = layout.table.values[series.by]
        for group in layout.mean.groups + layout.noise.groups:
            found[":".join(group.by)] = group.identities(layout.table)
    return found


def _has_company(labels: np.ndarray) -> np.ndarray:
    _, place, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return counts[place] > 1


def _of_groups(known: dict[str, np.ndarray]) -> str:
    """Say whether the held-out rows are of known groups or of new ones.

    `known` marks, by grouping, the held-out rows whose group has training rows.
    """

    def said(name: str, share: float) -> str:
        if share >= _NEARLY_ALL:
            return f"a new row of a known group of {name!r}"
        if share <= 1 - _NEARLY_ALL:
            return f"a new group of {name!r}"
        return f"a known group of {name!r} in {share:.0%} of the rows and a new one in the rest"

    return ", and ".join(said(name, float(each.mean())) for name, each in known.items())


def _blocks(times: np.ndarray) -> np.ndarray:
    """Number each row's block of consecutive times. There are about √(distinct times) blocks, up to 20."""
    distinct, rank = np.unique(times, return_inverse=True)
    return rank * min(round(np.sqrt(len(distinct))), _MOST_BLOCKS) // len(distinct)
