"""`compare`: one model, several methods, the same held-out rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnoise._util.findings import Finding, as_warnings, texts
from bayesnoise._util.parallel import Failure, Workers, seed_for
from bayesnoise._util.seeds import Seed, as_integer
from bayesnoise._util.threads import one_blas_thread
from bayesnoise._util.warnings import warn
from bayesnoise.design.columns import Source
from bayesnoise.design.layout import Layout, build_layout, read_training
from bayesnoise.design.table import Table
from bayesnoise.design.terms import Training
from bayesnoise.fitting.methods import Options
from bayesnoise.fitting.registry import COMPARED
from bayesnoise.model import Model, widest_spec
from bayesnoise.results.fit import Fit
from bayesnoise.results.fitted import Fitted

from .folds import Fold, Kept, as_setting, check_training_rows, read_folds, read_test, usable_test
from .scores import Scores, as_text, score, score_table, verdict
from .trials import check_model, method_options, timed_fit, trouble
from .truth import Estimate, errors


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` found.

    Attributes:
        table: One row a method. `log_density`, `median` and `worst` summarise the held-out rows; `diff` and
            `diff_se` are the paired difference from the best; then `coverage90`, the paper's `plug_in` score,
            the `seconds` of one fit and `failed_folds`. A `truth` adds `mean_error`, `noise_bias` and
            `noise_error`. A method that failed on any fold has NaN for its scores.
        noise: Each method's median noise variance at the rows of the data, from its fit on them all.
        fits: Those fits, by method. A method that failed there is absent.
        scores: The log density of each held-out row, by method.
        verdict: A few sentences on which method leads, and whether the gaps matter.
        warnings: Sentences on dropped rows, failures and convergence. Each was also raised as a `FitWarning`.
        truth: The `truth` that was passed, or None.
        settings: The keyword arguments that run this comparison again, apart from `test`, `truth` and an
            array of `weights`.
    """

    table: pd.DataFrame
    noise: pd.DataFrame
    fits: Mapping[str, Fit]
    scores: pd.DataFrame
    verdict: str
    warnings: tuple[str, ...]
    truth: Any
    settings: Mapping[str, Any]
    _model: Model
    _findings: tuple[Finding, ...]  # the verdict, then the warnings

    def __repr__(self) -> str:
        return as_text(self.table, self.verdict, "\n".join(self.warnings))

    def _repr_html_(self) -> str:
        from bayesnoise.reporting.notebook import comparison_html

        return comparison_html(self)


class Trial(NamedTuple):
    """One method on one set of training rows. Only the trial on all the rows keeps its fit."""

    seconds: float
    converged: bool
    scores: Scores | None
    fit: Fitted | None
    estimate: Estimate | None


class Trials(NamedTuple):
    """One method's fit on all the rows, and its tries at the held-out ones."""

    whole: Trial | Failure
    held_out: Sequence[Trial | Failure]

    @property
    def failures(self) -> list[Failure]:
        return [each for each in self.held_out if isinstance(each, Failure)]

    @property
    def unconverged(self) -> int:
        return sum(isinstance(each, Trial) and not each.converged for each in self.held_out)

    @property
    def seconds(self) -> float:
        times = [each.seconds for each in (self.whole, *self.held_out) if isinstance(each, Trial)]
        return float(np.median(times)) if times else np.nan


def compare(
    model: Model,
    data: Any,
    *,
    methods: Iterable[str] = COMPARED,
    folds: Any = 10,
    test: Any = None,
    truth: Any = None,
    seed: Seed = 0,
    weights: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
) -> Comparison:
    """Fit one model by several methods, and score them all on the same held-out rows.

    Args:
        model: The model. One from `Model.auto` chooses its terms again on each fold's training rows.
        data: The rows, as `Model.fit` takes them.
        methods: Any of `"ml"`, `"type2"`, `"laplace"`, `"gibbs"` and `"nuts"`.
        folds: A number of random folds, one fold label a row, `(train, test)` pairs of row positions, or a
            scikit-learn splitter. Labels and positions count all the rows of `data`, incomplete ones too.
        test: Rows to score in place of folds, after fitting on all of `data`.
        truth: For simulated data with one input: an object with `mean(x)` and `sd(x)`, such as a generator.
        seed: Fixes the folds and all draws.
        weights: Frequencies, or the name of their column. A row is held out with all its weight. If `test`
            has that column too, its rows count by it.
        n_jobs: The number of processes, or -1 for one a core. By default it is one, or what an enclosing
            `joblib.parallel_config` sets. It changes no result.
        progress: Whether to show a bar. By default, long work shows one on a terminal or in a notebook.
        draws: As in `Model.fit`.
        tune: As in `Model.fit`.
        chains: As in `Model.fit`.
    """
    check_model(model)
    seed, workers, spec = as_integer(seed), Workers(n_jobs, progress), widest_spec(model)
    options = method_options(spec, methods, seed, draws, tune, chains)
    training = read_training(spec, data, weights)
    true = None if truth is None else _true_values(truth, training, spec.target)
    settings: dict[str, Any] = {"methods": [each.method for each in options]}
    notes: list[str] = []
    if test is None:
        with one_blas_thread():
            layout = build_layout(model._spec, training)
        kept = Kept.of(training.table, spec, data, weights)
        splits = read_folds(folds, kept, seed)
        settings["folds"] = int(folds) if isinstance(folds, Integral) else as_setting(splits, kept)
        trials = _cross_validate(model, training, layout, splits, options, workers)
        rows, tested = training.table, [fold.test for fold in splits]
    else:
        layout = model._layout_of_fold(training)
        named = isinstance(weights, str) and weights in Source(test).names
        rows, notes = usable_test(read_test(layout, test, weights if named else None))
        found = workers.run(
            "comparing", _trial, ((layout, each, rows, True) for each in options), len(options)
        )
        trials = {each.method: Trials(trial, [trial]) for each, trial in zip(options, found, strict=True)}
        tested = [np.arange(len(rows))]
    given = {"draws": draws, "tune": tune, "weights": weights if isinstance(weights, str) else None}
    settings |= {"seed": seed, "chains": chains} | {k: v for k, v in given.items() if v is not None}

    table, scores = _tabulate(trials, rows, tested)
    whole = {method: each.whole for method, each in trials.items() if isinstance(each.whole, Trial)}
    estimates = {method: each.estimate for method, each in whole.items() if each.estimate}
    if true and estimates:
        found_errors = {m: errors(each, true, training.table.weights) for m, each in estimates.items()}
        table = table.join(pd.DataFrame.from_dict(found_errors, orient="index"))
    said = verdict(table, {m: "not all its fits converged" for m, each in trials.items() if each.unconverged})
    warnings = (*layout.notes, *notes, *_warnings(trials, on_folds=test is None))
    result = Comparison(
        table,
        pd.DataFrame({method: each.noise_variance for method, each in estimates.items()}, layout.index),
        {method: Fit(each.fit) for method, each in whole.items() if each.fit},
        scores,
        " ".join(texts(said)),
        warnings,
        truth,
        settings,
        model,
        (*said, *as_warnings("comparison", warnings)),
    )
    warn(result.warnings)
    return result


def _true_values(truth: Any, training: Training, target: str) -> Estimate:
    if not all(callable(getattr(truth, name, None)) for name in ("mean", "sd")):
        raise TypeError("truth needs the functions mean(x) and sd(x); see bn.generators.Generator.")
    inputs = [column for name, column in training.columns.items() if name != target]
    if [column.kind for column in inputs] != ["number"]:
        raise ValueError("truth is a function of one numeric input, and this model has others; leave it out.")
    return Estimate.true(truth, training.table.values[inputs[0].name])


def _cross_validate(
    model: Model,
    training: Training,
    layout: Layout,
    folds: list[Fold],
    options: list[Options],
    workers: Workers,
) -> dict[str, Trials]:
    table, n = training.table, len(training.table)
    check_training_rows(folds, table)
    parts = ((model, training.take(fold.training_rows(n)), number) for number, fold in enumerate(folds, 1))
    layouts = workers.run("preparing folds", _layout, parts, len(folds))

    def tasks() -> Iterator[tuple[Layout, Options, Table | None, bool]]:
        yield from ((layout, each, None, True) for each in options)
        for number, (fold, own) in enumerate(zip(folds, layouts, strict=True)):
            part, held_out = own.on(table.take(fold.training_rows(n))), table.take(fold.test)
            for each in options:
                yield part, replace(each, seed=seed_for(each.seed, "fold", number)), held_out, False

    count = len(options)
    found = workers.run("comparing", _trial, tasks(), count * (len(folds) + 1))
    return {each.method: Trials(found[i], found[count + i :: count]) for i, each in enumerate(options)}


def _layout(model: Model, training: Training, number: int) -> Layout:
    """A fold's terms, knots and scaling without its rows, so that many folds take little memory."""
    try:
        layout = model._layout_of_fold(training)
    except ValueError as error:
        raise ValueError(f"On the training rows of fold {number}: {error}") from None
    return layout.on(layout.table.take(np.arange(0)))


def _trial(layout: Layout, options: Options, held_out: Table | None, keep: bool) -> Trial | Failure:
    try:
        fit, seconds = timed_fit(layout, options)
        scores = None if held_out is None else score(fit, held_out)
        estimate = Estimate.of(fit, layout.table) if keep else None
    except Exception as error:
        return Failure.of(error)
    return Trial(seconds, fit.converged, scores, fit if keep else None, estimate)


def _tabulate(
    trials: Mapping[str, Trials], rows: Table, tested: list[np.ndarray]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table and the pointwise scores. A row that several folds hold out gets the mean of its scores."""
    positions, place, repeats = np.unique(np.concatenate(tested), return_inverse=True, return_counts=True)
    scored, pooled = rows.take(positions), {}
    for method, each in trials.items():
        parts = [
            trial.scores if isinstance(trial, Trial) and trial.scores else Scores.unknown(len(held_out))
            for trial, held_out in zip(each.held_out, tested, strict=True)
        ]
        pooled[method] = Scores(*(np.bincount(place, values) / repeats for values in np.hstack(parts)))
    table = score_table(pooled, scored.weights, "method").assign(
        plug_in=[np.average(each.plug_in, weights=scored.weights) for each in pooled.values()],
        seconds=[each.seconds for each in trials.values()],
        failed_folds=[len(each.failures) for each in trials.values()],
    )
    return table, pd.DataFrame({method: each.log_density for method, each in pooled.items()}, scored.index)


def _warnings(trials: Mapping[str, Trials], *, on_folds: bool) -> Iterator[str]:
    methods_of: dict[Finding, list[str]] = {}
    for method, each in trials.items():
        if isinstance(each.whole, Failure):
            yield f"{method!r} failed on the whole data: {each.whole.reason}"
        elif each.whole.fit:
            for finding in each.whole.fit.findings:
                methods_of.setdefault(finding, []).append(method)
        if on_folds:
            yield from trouble(method, each.failures, each.unconverged, len(each.held_out), "folds")
    for finding, methods in methods_of.items():
        if finding.code != "data":
            yield f"{', '.join(map(repr, methods))}: {finding.text}"
