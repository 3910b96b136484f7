"""`compare`: models and methods on the same held-out rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesnoise._util.findings import Finding, as_warnings, texts
from bayesnoise._util.parallel import Failure, Workers
from bayesnoise._util.seeds import Seed, as_integer
from bayesnoise._util.warnings import warn
from bayesnoise.design.layout.layout import Layout
from bayesnoise.fitting.registry import COMPARED
from bayesnoise.model import Model, widest_spec
from bayesnoise.results.fit import Fit

from .held_out import Attempt, Attempts, HeldOut
from .names import Name, spoken
from .scores import Sample, Scores, as_text, roughness, score_table
from .trials import check_model, method_options, trouble
from .truth import TruthEstimate, errors
from .verdict import Cost, noise_differences, unreliable, verdict


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` found.

    An entry is named by its method. With a mapping of models it is named by its model, or, if there are
    several methods too, by the pair `(model, method)`.

    Attributes:
        table: One row an entry. `log_density`, `median` and `worst` summarise the held-out rows; `diff` and
            `diff_se` are the paired difference from the best; then `coverage90`, the paper's `plug_in` score,
            the `seconds` of one fit and `failed_folds`. A `truth` adds `mean_error`, `noise_bias` and
            `noise_error`. Last is `crps`. An entry that failed on any fold has NaN for its scores.
        noise: Each entry's median noise variance at the rows of the data, from its fit on them all.
        fits: Those fits. An entry that failed there is absent.
        scores: The log density of each held-out row, by entry.
        verdict: A few sentences: which entry to use, whether the gaps matter, where the estimates of the
            noise differ, and which question the scores answer.
        warnings: Sentences on dropped rows, failures and convergence. Each was also raised as a `FitWarning`.
        truth: The `truth` that was passed, or None.
        settings: The keyword arguments that run this comparison again, apart from `test`, `truth` and an
            array of `weights`.
    """

    table: pd.DataFrame
    noise: pd.DataFrame
    fits: Mapping[Any, Fit]
    scores: pd.DataFrame
    verdict: str
    warnings: tuple[str, ...]
    truth: Any
    settings: Mapping[str, Any]
    _models: Mapping[str, Model]  # a lone model's name is empty
    _findings: tuple[Finding, ...]  # the verdict, then the warnings that it leaves unsaid
    _reach: float  # the standard errors that chance can explain

    def __repr__(self) -> str:
        return as_text(self.table, self.verdict, "\n".join(texts(self._findings, "warning")))

    def _repr_html_(self) -> str:
        from bayesnoise.reporting.notebook import comparison_html

        return comparison_html(self)


def compare(
    model: Model | Mapping[str, Model],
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
    """Fit each model by each method, and score them all on the same held-out rows.

    Args:
        model: A model, or several of one target by name. All are fitted on the rows that all can use. One
            from `Model.auto` is chosen again on each fold's training rows.
        data: The rows, as `Model.fit` takes them.
        methods: Any of `"ml"`, `"type2"`, `"laplace"`, `"gibbs"` and `"nuts"`.
        folds: A number of random folds, one fold label a row, `(train, test)` pairs of row positions, or a
            scikit-learn splitter. Labels and positions count all the rows of `data`, incomplete ones too.
            With folds of your own, `diff_se` counts the folds, and not the rows.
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
    models = _named_models(model)
    seed = as_integer(seed)
    workers = Workers(n_jobs, progress)
    options = method_options(map(widest_spec, models.values()), methods, seed, draws, tune, chains)
    if test is None:
        held_out = HeldOut.by_folds(models, data, weights, folds, seed, workers)
    else:
        held_out = HeldOut.by_test(models, data, weights, test)
    layouts = [each.layout for each in held_out.entrants.values()]
    true = None if truth is None else _true_values(truth, layouts)
    by_pair = held_out.run(options, workers)
    names = {pair: _name(*pair, len(options)) for pair in by_pair}
    attempts = {names[pair]: each for pair, each in by_pair.items()}

    rows = next(iter(held_out.entrants.values())).rows.take(held_out.positions)
    sample = Sample(layouts[0].on(rows).weights, held_out.question.units)
    scores = {name: held_out.pooled(each) for name, each in attempts.items()}
    whole = {name: each.whole for name, each in attempts.items() if isinstance(each.whole, Attempt)}
    estimates = {name: each.estimate for name, each in whole.items() if each.estimate}
    table = score_table(scores, sample, "method" if "" in models else "model").assign(
        plug_in=[sample.mean(each.plug_in) for each in scores.values()],
        seconds=[each.seconds for each in attempts.values()],
        failed_folds=[len(each.failures) for each in attempts.values()],
    )
    if true and estimates:
        found = (errors(estimates[n], true, layouts[0].weights) if n in estimates else {} for n in attempts)
        table = table.join(pd.DataFrame(list(found), table.index))
    table["crps"] = [sample.mean(each.crps) for each in scores.values()]

    costs = {names[m, method]: Cost.of(held_out.entrants[m].layout, method) for m, method in by_pair}
    choice, said = verdict(table, sample.reach, costs, _doubts(attempts, scores))
    variances = {name: each.noise_variance for name, each in estimates.items()}
    if choice is not None and choice in variances:
        said += noise_differences(variances, choice, max(layouts, key=lambda each: len(each.inputs)))
    said += held_out.question.notes
    unsaid = [*dict.fromkeys(note for each in layouts for note in each.notes), *held_out.notes]
    unsaid += [*held_out.question.warnings, *_warnings(by_pair, names, on_folds=test is None)]
    rough = [
        unreliable(name, why).text for name, each in scores.items() for why in roughness(each.rough_rows)
    ]
    settings = {"methods": [each.method for each in options], "folds": held_out.setting, "seed": seed}
    settings |= {"chains": chains, "draws": draws, "tune": tune}
    settings |= {"weights": weights if isinstance(weights, str) else None}
    warn([*unsaid, *rough])
    return Comparison(
        table,
        pd.DataFrame(variances, layouts[0].index),
        {name: Fit(each.fit) for name, each in whole.items() if each.fit},
        pd.DataFrame({name: each.log_density for name, each in scores.items()}, rows.index),
        "\n".join(texts(said)),
        (*unsaid, *rough),
        truth,
        {name: value for name, value in settings.items() if value is not None},
        models,
        (*said, *as_warnings("comparison", unsaid)),
        sample.reach,
    )


def _named_models(model: Any) -> dict[str, Model]:
    if not isinstance(model, Mapping):
        check_model(model)
        return {"": model}
    if not model or not all(isinstance(name, str) and name for name in model):
        raise TypeError("Give each model a name, as in {'log': one, 'student': other}.")
    for name, each in model.items():
        check_model(each, repr(name))
    return dict(model)


def _name(model: str, method: str, methods: int) -> Name:
    return (model, method) if model and methods > 1 else model or method


def _true_values(truth: Any, layouts: list[Layout]) -> TruthEstimate:
    if not all(callable(getattr(truth, name, None)) for name in ("mean", "sd")):
        raise TypeError("truth needs the functions mean(x) and sd(x); see bn.generators.Generator.")
    inputs = {column: each.table.values[column.name] for each in layouts for column in each.inputs}
    if [column.kind for column in inputs] != ["number"]:
        raise ValueError("truth is a function of one numeric input, and this model has others; leave it out.")
    return TruthEstimate.true(truth, next(iter(inputs.values())))


def _doubts(attempts: Mapping[Name, Attempts], scores: Mapping[Name, Scores]) -> dict[Name, str]:
    found = {
        name: ["not all its fits converged"] * bool(each.unconverged) + roughness(scores[name].rough_rows)
        for name, each in attempts.items()
    }
    return {name: "; ".join(why) for name, why in found.items() if why}


def _warnings(
    attempts: Mapping[tuple[str, str], Attempts], names: Mapping[tuple[str, str], Name], *, on_folds: bool
) -> Iterator[str]:
    raised_by: dict[Finding, list[str]] = {}
    for pair, each in attempts.items():
        if isinstance(each.whole, Failure):
            yield f"{spoken(names[pair])} failed on the whole data: {each.whole.reason}"
        elif each.whole.fit:
            for finding in each.whole.fit.findings:
                raised_by.setdefault(finding, []).append(spoken(names[pair]))
        if on_folds:
            yield from trouble(
                names[pair], pair[1], each.failures, each.unconverged, len(each.held_out), "folds"
            )
    for finding, who in raised_by.items():
        if finding.code != "data":
            yield f"{', '.join(who)}: {finding.text}"
