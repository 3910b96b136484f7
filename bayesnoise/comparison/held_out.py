"""Models laid out on the same training and held-out rows, and their attempts there."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from bayesnoise._util.parallel import Failure, Workers, seed_for
from bayesnoise.design.data.columns import Source
from bayesnoise.design.data.table import Table
from bayesnoise.design.layout.building import read_training
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.terms.builder import Training
from bayesnoise.fitting.laying_out import lay_out
from bayesnoise.fitting.methods import Options
from bayesnoise.inference.rows.readings import Bounds
from bayesnoise.model import Model, fold_layout, spec_of, widest_spec
from bayesnoise.results.fitted import Fitted

from . import question
from .folds import Fold, Kept, as_setting, check_training_rows, read_folds
from .same_rows import ScoredTargets, difference, shared_test
from .scores import Scores, beyond_bounds, score, shared_bounds
from .trials import timed_fit
from .truth import TruthEstimate

_FOR_THE_FUTURE = (
    "sort the rows by time and pass folds=TimeSeriesSplit(5), or give --rolling on the command line"
)


class Attempt(NamedTuple):
    """One method on one set of training rows. Only the attempt on all the rows keeps its fit."""

    seconds: float
    converged: bool
    scores: Scores | None
    fit: Fitted | None
    estimate: TruthEstimate | None


class Attempts(NamedTuple):
    """A model's fit by one method on all the rows, and its attempts at the held-out ones."""

    whole: Attempt | Failure
    held_out: Sequence[Attempt | Failure]

    @property
    def failures(self) -> list[Failure]:
        return [each for each in self.held_out if isinstance(each, Failure)]

    @property
    def unconverged(self) -> int:
        return sum(isinstance(each, Attempt) and not each.converged for each in self.held_out)

    @property
    def seconds(self) -> float:
        times = [each.seconds for each in (self.whole, *self.held_out) if isinstance(each, Attempt)]
        return float(np.median(times)) if times else np.nan


class Entrant(NamedTuple):
    """One model in a comparison: its layouts, and the rows that may be held out."""

    layout: Layout  # on all the training rows
    rows: Table  # those among which the folds count: the training rows, or else the test set
    of_folds: Sequence[Layout] = ()  # without their rows, so that many folds take little memory


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The models of a comparison, and the folds on which they are scored.

    A test set is one fold, which the fit on all the training rows predicts.
    """

    entrants: Mapping[str, Entrant]
    folds: Sequence[Fold]
    question: question.Question
    notes: Sequence[str]
    setting: Any = None  # `folds` in plain form; None with a test set

    @classmethod
    def by_folds(
        cls, models: Mapping[str, Model], data: Any, weights: Any, folds: Any, seed: int, workers: Workers
    ) -> "HeldOut":
        trainings, kept, notes = _shared_training(models, data, weights)
        layouts = {}
        for name, model in models.items():
            with _naming(name):
                layouts[name] = lay_out(spec_of(model), trainings[name])
        _check_targets(layouts)
        splits, n = read_folds(folds, kept, seed), len(kept.positions)
        check_training_rows(splits, next(iter(layouts.values())).table)
        parts = (
            (name, model, trainings[name].take(fold.training_rows(n)), number)
            for name, model in models.items()
            for number, fold in enumerate(splits, 1)
        )
        found = iter(workers.run("preparing folds", _layout, parts, len(models) * len(splits)))
        entrants = {
            name: Entrant(each, trainings[name].table, [next(found) for _ in splits])
            for name, each in layouts.items()
        }
        whole = list(layouts.values())
        if isinstance(folds, Integral):
            return cls(entrants, splits, question.at_random(whole, _FOR_THE_FUTURE), notes, int(folds))
        asked = question.on_own_folds(whole, splits, _FOR_THE_FUTURE)
        return cls(entrants, splits, asked, notes, as_setting(splits, kept))

    @classmethod
    def by_test(cls, models: Mapping[str, Model], data: Any, weights: Any, test: Any) -> "HeldOut":
        trainings, _, notes = _shared_training(models, data, weights)
        layouts = {}
        for name, model in models.items():
            with _naming(name):
                layouts[name] = fold_layout(model, trainings[name])
        _check_targets(layouts)
        is_column = isinstance(weights, str) and weights in Source(test).names
        tables, dropped = shared_test(layouts, test, weights if is_column else None)
        entrants = {name: Entrant(layouts[name], table) for name, table in tables.items()}
        everything = Fold(np.arange(len(next(iter(tables.values())))))
        asked = question.on_test(list(layouts.values()), list(tables.values()))
        target = next(iter(tables.values())).values[next(iter(layouts.values())).spec.target]
        notes += dropped + beyond_bounds(target, shared_bounds(layouts.values()))
        return cls(entrants, [everything], asked, notes)

    def run(self, options: Sequence[Options], workers: Workers) -> dict[tuple[str, str], Attempts]:
        """Fit and score every model by every method. Return the attempts, keyed by model and method."""
        pairs = {
            (name, each.method): (entrant, each)
            for name, entrant in self.entrants.items()
            for each in options
        }
        refitted = () if self.setting is None else self.folds
        bounds = shared_bounds(each.layout for each in self.entrants.values())

        def tasks() -> Iterator[tuple[Layout, Options, Table | None, Bounds, bool]]:
            for entrant, each in pairs.values():
                yield entrant.layout, each, None if refitted else entrant.rows, bounds, True
            for number, fold in enumerate(refitted):
                for (_, rows, of_folds), each in pairs.values():
                    part = of_folds[number].on(rows.take(fold.training_rows(len(rows))))
                    seeded = replace(each, seed=seed_for(each.seed, "fold", number))
                    yield part, seeded, rows.take(fold.test), bounds, False

        count = len(pairs)
        found = workers.run("comparing", _attempt, tasks(), count * (len(refitted) + 1))
        return {
            pair: Attempts(found[i], found[count + i :: count] or [found[i]]) for i, pair in enumerate(pairs)
        }

    @property
    def positions(self) -> np.ndarray:
        """The sorted positions of the rows that are scored."""
        return np.unique(np.concatenate([fold.test for fold in self.folds]))

    def pooled(self, attempts: Attempts) -> Scores:
        """Pool the folds' scores by row. A row that several folds hold out gets the mean of its scores."""
        tested = np.concatenate([fold.test for fold in self.folds])
        _, place, repeats = np.unique(tested, return_inverse=True, return_counts=True)
        parts = [
            each.scores if isinstance(each, Attempt) and each.scores else Scores.unknown(len(fold.test))
            for each, fold in zip(attempts.held_out, self.folds, strict=True)
        ]
        return Scores(*(np.bincount(place, values) / repeats for values in np.hstack(parts)))


def _shared_training(
    models: Mapping[str, Model], data: Any, weights: Any
) -> tuple[dict[str, Training], Kept, list[str]]:
    """Return each model's training rows, their positions in the data, and any note on dropped rows.

    A row that any model can't use is dropped for all.
    """
    trainings, kept = {}, {}
    for name, model in models.items():
        with _naming(name):
            trainings[name] = read_training(widest_spec(model), data, weights)
        kept[name] = Kept.of(trainings[name].table, widest_spec(model), data, weights)
    positions = reduce(np.intersect1d, (each.positions for each in kept.values()))
    shared = next(iter(kept.values()))._replace(positions=positions)
    if all(len(each.positions) == len(positions) for each in kept.values()):
        return trainings, shared, []
    for name, each in trainings.items():
        rows = np.isin(kept[name].positions, positions)
        trainings[name] = Training(each.columns, each.table.take(rows), each.notes)
    return trainings, shared, [f"Every model is fitted on the {len(positions):,} rows that all can use."]


def _check_targets(layouts: Mapping[str, Layout]) -> None:
    if differ := difference({name: ScoredTargets.of(layout) for name, layout in layouts.items()}):
        raise ValueError(
            f"The models can't be compared: {differ}. Give all the same target and censoring; for a model of "
            "its log, write 'log(y) ~ ...'."
        )


@contextmanager
def _naming(name: str, where: str = "") -> Iterator[None]:
    """Add to an error which model it is about, unless there is only one, whose name is empty."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name and f'In the model {name!r}: '}{where}{error}") from None


def _layout(name: str, model: Model, training: Training, number: int) -> Layout:
    with _naming(name, f"On the training rows of fold {number}: "):
        layout = fold_layout(model, training)
    return layout.on(layout.table.take(np.arange(0)))


def _attempt(
    layout: Layout, options: Options, held_out: Table | None, bounds: Bounds, keep: bool
) -> Attempt | Failure:
    try:
        fit, seconds = timed_fit(layout, options)
        scores = None if held_out is None else score(fit, held_out, bounds)
        estimate = TruthEstimate.of(fit, layout.table) if keep else None
    except Exception as error:
        return Failure.of(error)
    return Attempt(seconds, fit.converged, scores, fit if keep else None, estimate)
