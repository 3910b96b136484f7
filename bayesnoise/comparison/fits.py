"""`compare_fits`: fits that already exist, scored on rows that each has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnoise._util import checks
from bayesnoise._util.findings import Finding, as_warnings, texts
from bayesnoise._util.parallel import Failure, Workers, seed_for
from bayesnoise._util.seeds import Seed, as_integer
from bayesnoise._util.warnings import warn
from bayesnoise.fitting.registry import METHODS
from bayesnoise.inference.rows.readings import Bounds
from bayesnoise.results.fit import Fit, fitted_of
from bayesnoise.results.fitted import Fitted

from . import question
from .folds import random_folds
from .importance import Smoothed, Trace, smooth_fit
from .names import Name
from .same_rows import ScoredTargets, difference, shared_test
from .scores import Sample, Scores, as_text, beyond_bounds, roughness, score, score_table, shared_bounds
from .verdict import Cost, unreliable, verdict

_EXACT_UP_TO, _FOLDS = 200, 20  # rows that are each left out in turn; folds for more rows than that
_BY_FOLDS = f"{_FOLDS} folds"
_ONE_STEP_FROM = 50_000  # rows, among which one has little say in the fit
_FOR_THE_FUTURE = "fit on the earlier rows and pass the later ones as test="
_HOW = {
    "test": "on the test rows",
    "psis": "by leave-one-out with Pareto-smoothed importance sampling",
    "loo": "by refitting without each row in turn",
    _BY_FOLDS: f"by refitting on {_FOLDS} shared folds",
    "one step": "by leave-one-out in one step from the fit, with no refits",
}


@dataclass(frozen=True, eq=False, repr=False)
class FitComparison:
    """What `compare_fits` found.

    Attributes:
        table: One row a name. `log_density`, `median` and `worst` summarise the held-out rows; `diff` and
            `diff_se` are the paired difference from the best; then `coverage90`. `scored_by` is "test",
            "psis", "loo", "20 folds" or "one step", and `refits` counts the fits that it took. `high_khat`
            counts the rows of too high a k̂ that were not refitted. Where `reliable` is False, `warnings` say
            why. Last is `crps`.
        scores: The log density of each held-out row, by name.
        khat: Each row's Pareto k̂ before any refit, for those scored by "psis".
        fits: The `Fit` objects among those compared, by name.
        verdict: A few sentences on which to use, whether the gaps matter, and how each was scored.
        warnings: Sentences on dropped rows and unreliable scores. Each was also raised as a `FitWarning`.
    """

    table: pd.DataFrame
    scores: pd.DataFrame
    khat: pd.DataFrame
    fits: Mapping[str, Fit]
    verdict: str
    warnings: tuple[str, ...]
    _settings: Mapping[str, Any]
    _findings: tuple[Finding, ...]  # the verdict, then the warnings that it leaves unsaid
    _reach: float  # the standard errors that chance can explain

    def __repr__(self) -> str:
        return as_text(self.table, self.verdict, "\n".join(texts(self._findings, "warning")))

    def _repr_html_(self) -> str:
        from bayesnoise.reporting.notebook import comparison_html

        return comparison_html(self)


class Scored(NamedTuple):
    scores: Scores
    by: str
    doubts: tuple[str, ...] = ()  # each ends the sentence "The score is unreliable: ..."
    refits: int = 0
    high_khat: int = 0
    khat: np.ndarray | None = None


class _Scoring(NamedTuple):
    """How the rows that are left out are scored."""

    max_refits: int
    seed: int
    workers: Workers
    bounds: Bounds


class Refit(NamedTuple):
    scores: Scores
    converged: bool


def compare_fits(
    fits: Mapping[str, Any],
    *,
    test: Any = None,
    test_weights: Any = None,
    max_refits: int = 20,
    seed: Seed = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> FitComparison:
    """Rank fits of the same rows by how well they predict rows that they have not seen.

    Without `test`, draws are scored by leave-one-out with Pareto-smoothed importance sampling, and the rows
    where that fails are refitted. Other fits are refitted without each row in turn, or beyond 200 rows on 20
    shared folds. From 50,000 rows, a formula takes each row out in one step. A refit keeps the fit's terms,
    knots and scaling. A row of weight 3 counts as three rows, of which one is left out.

    Args:
        fits: By name, each a `Fit` or the result of `pm.sample` with its `log_likelihood` group.
        test: Rows to score in place of leave-one-out. Only then may the fits' training rows differ.
        test_weights: The frequencies of those rows, or the name of their column.
        max_refits: How many rows of high k̂ to refit for each `"gibbs"` or `"nuts"` fit, worst first. If any
            are left, the score is marked as unreliable. Your own draws can't be refitted.
        seed: Fixes the folds and the draws of the refits.
        n_jobs: As in `compare`.
        progress: As in `compare`.
    """
    max_refits = checks.whole_number("max_refits", max_refits, 0)
    seed = as_integer(seed)
    entries, workers = _read(fits), Workers(n_jobs, progress)
    own = {name: each for name, each in entries.items() if isinstance(each, Fitted)}
    trained = {
        name: ScoredTargets.of(e.layout if isinstance(e, Fitted) else e) for name, e in entries.items()
    }
    bounds = shared_bounds(each.layout for each in own.values())
    if test is not None:
        rows, found, notes, asked = _on_test(entries, own, test, test_weights, bounds)
        if differ := difference(trained):
            notes.append(f"The fits were trained on different rows, which may explain their gaps: {differ}.")
    elif test_weights is not None:
        raise ValueError("test_weights go with test=. Without it, each fit's own weights are used.")
    elif differ := difference(trained):
        raise ValueError(
            f"The rows differ: {differ}. Fit all on the same rows, in the same order and units, and "
            "censored alike; drop those with a missing value in any model's columns first."
        )
    else:
        rows, notes = trained[next(iter(own or entries))], _mixed_measures(entries)
        if len(own) < len(entries) and np.isin(rows.target, bounds).any():
            notes.append(
                "Rows at a bound are scored by their probability; check that each PyMC run does so too."
            )
        scoring = _Scoring(max_refits, seed, workers, bounds)
        found = {name: _left_out(name, each, scoring) for name, each in entries.items()}
        asked = question.at_random([each.layout for each in own.values()], _FOR_THE_FUTURE)

    doubts: dict[Name, str] = {
        name: "; ".join(why) for name, each in found.items() if (why := _faults(entries[name], each))
    }
    sample = Sample(rows.weights, asked.units)
    table = score_table({name: each.scores for name, each in found.items()}, sample, "name").assign(
        scored_by=[each.by for each in found.values()],
        refits=[each.refits for each in found.values()],
        high_khat=[each.high_khat for each in found.values()],
        reliable=[name not in doubts for name in found],
        crps=[sample.mean(each.scores.crps) for each in found.values()],
    )
    costs: dict[Name, Cost] = {name: Cost.of(each.layout, each.method) for name, each in own.items()}
    said = verdict(table, sample.reach, costs, doubts).findings
    said += [*asked.notes, Finding("scoring", "note", _how(found))]
    problems = [unreliable(name, why) for name, why in doubts.items()]
    unsaid = [*notes, *asked.warnings, *(each.text for each in problems if each not in said)]
    notes += [*asked.warnings, *texts(problems)]
    warn(notes)
    return FitComparison(
        table,
        pd.DataFrame({name: each.scores.log_density for name, each in found.items()}, rows.index),
        pd.DataFrame({name: each.khat for name, each in found.items() if each.khat is not None}, rows.index),
        {name: Fit(each) for name, each in own.items()},
        "\n".join(texts(said)),
        tuple(notes),
        {"max_refits": max_refits, "seed": seed},
        (*said, *as_warnings("comparison", unsaid)),
        sample.reach,
    )


def _read(fits: Any) -> dict[str, Fitted | Trace]:
    if not isinstance(fits, Mapping) or not fits or hasattr(fits, "posterior"):
        raise TypeError("fits is a mapping from names to fits, such as {'varying': one, 'constant': other}.")
    if not all(isinstance(name, str) for name in fits):
        raise TypeError("The names of the fits must be text, as in {'varying': one, 'constant': other}.")
    return {
        name: fitted_of(each) if isinstance(each, Fit) else Trace.of(name, each)
        for name, each in fits.items()
    }


def _on_test(
    entries: Mapping[str, Fitted | Trace], fits: Mapping[str, Fitted], test: Any, weights: Any, bounds: Bounds
) -> tuple[ScoredTargets, dict[str, Scored], list[str], question.Question]:
    if traces := [name for name in entries if name not in fits]:
        raise ValueError(
            f"{traces[0]!r} is a PyMC run, which can't predict test rows here; leave out test=, or pass the "
            "run through bn.from_draws."
        )
    tables, notes = shared_test({name: fit.layout for name, fit in fits.items()}, test, weights)
    found = {name: Scored(score(fits[name], table, bounds), "test") for name, table in tables.items()}
    asked = question.on_test([fit.layout for fit in fits.values()], list(tables.values()))
    first = next(iter(fits))
    rows = ScoredTargets.of(fits[first].layout.on(tables[first]))
    return rows, found, notes + beyond_bounds(rows.target, bounds), asked


def _left_out(name: str, entry: Fitted | Trace, scoring: _Scoring) -> Scored:
    if isinstance(entry, Trace):
        return _unrefitted(entry.smooth())
    if entry.method not in METHODS:
        return _unrefitted(smooth_fit(entry, scoring.bounds))
    if entry.posterior.chains:
        return _refitted_where_needed(name, entry, scoring)
    n = len(entry.layout)
    if n >= _ONE_STEP_FROM:
        return Scored(smooth_fit(entry, scoring.bounds).scores, "one step")
    exact, scores = n <= _EXACT_UP_TO, Scores.unknown(n)
    parts = (
        list(np.arange(n)[:, None])
        if exact
        else [fold.test for fold in random_folds(n, _FOLDS, scoring.seed)]
    )
    _, doubts = _refit_into(scores, name, entry, parts, scoring)
    return Scored(scores, "loo" if exact else _BY_FOLDS, doubts, len(parts))


def _unrefitted(smoothed: Smoothed) -> Scored:
    left = len(smoothed.doubtful_rows())
    doubts = _too_high(smoothed, left, ", and your own draws can't be refitted here")
    return Scored(smoothed.scores, "psis", doubts, 0, left, smoothed.khat)


def _refitted_where_needed(name: str, fit: Fitted, scoring: _Scoring) -> Scored:
    smoothed, max_refits = smooth_fit(fit, scoring.bounds), scoring.max_refits
    high = smoothed.doubtful_rows()
    parts = list(high[:max_refits, None])
    done, doubts = _refit_into(smoothed.scores, name, fit, parts, scoring)
    remedy = f"; raise max_refits to {len(high):,}" if len(high) > max_refits else ""
    doubts += _too_high(smoothed, len(high) - done, f" after {done:,} refits{remedy}")
    return Scored(smoothed.scores, "psis", doubts, done, len(high) - done, smoothed.khat)


def _too_high(smoothed: Smoothed, count: int, ending: str) -> tuple[str, ...]:
    rows = f"{count:,} of {len(smoothed.khat):,} rows"
    return (f"k̂ is above {smoothed.limit:.2f} in {rows}{ending}",) if count else ()


def _refit_into(
    scores: Scores, name: str, fit: Fitted, parts: list[np.ndarray], scoring: _Scoring
) -> tuple[int, tuple[str, ...]]:
    """Overwrite the scores of each part's rows. Return how many refits worked, and what went wrong."""
    tasks = ((fit, rows, seed_for(scoring.seed, "without", rows[0]), scoring.bounds) for rows in parts)
    found = scoring.workers.run(f"refitting {name}", _refit, tasks, len(parts))
    for rows, refit in zip(parts, found, strict=True):
        if isinstance(refit, Refit):
            for whole, part in zip(scores, refit.scores, strict=True):
                whole[rows] = part
    failures, doubts = [each for each in found if isinstance(each, Failure)], []
    if failures:
        doubts.append(f"{len(failures):,} of {len(parts):,} refits failed ({failures[0].reason[:-1]})")
    if unconverged := sum(isinstance(each, Refit) and not each.converged for each in found):
        doubts.append(f"{unconverged:,} of {len(parts):,} refits did not converge")
    return len(parts) - len(failures), tuple(doubts)


def _refit(fit: Fitted, rows: np.ndarray, seed: int, bounds: Bounds) -> Refit | Failure:
    table = fit.layout.table
    try:
        refit = fit.refit(table.without(rows), replace(fit.options, seed=seed))
        return Refit(score(refit, table.take(rows), bounds), refit.converged)
    except Exception as error:
        return Failure.of(error)


def _faults(entry: Fitted | Trace, scored: Scored) -> list[str]:
    if isinstance(entry, Trace):
        return [*entry.faults(), *scored.doubts]
    return [
        *([] if entry.converged else ["the fit has not converged, as its warnings explain"]),
        *scored.doubts,
        *roughness(scored.scores.rough_rows),
    ]


def _mixed_measures(entries: Mapping[str, Fitted | Trace]) -> list[str]:
    discrete = [name for name, e in entries.items() if isinstance(e, Trace) and e.target.dtype.kind in "biu"]
    if len(discrete) in (0, len(entries)):
        return []
    return [
        f"{discrete[0]!r} observes whole numbers, so its score may be a log probability, where the others' "
        "are log densities. The two are comparable only if the noise spans many whole numbers."
    ]


def _how(found: Mapping[str, Scored]) -> str:
    sentences = []
    for by, words in _HOW.items():
        if names := [repr(name) for name, each in found.items() if each.by == by]:
            sentences.append(f"{', '.join(names)} {'was' if len(names) == 1 else 'were'} scored {words}.")
    return " ".join(sentences)
