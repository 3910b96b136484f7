"""Noise that is correlated in time, which a model keeps as `AR1` where the evidence supports it.

Without it, a large smooth of the time would follow that noise, and be far too sure of the mean.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesnoise.design.data.series import AR1
from bayesnoise.design.formula.spec import Spec
from bayesnoise.design.formula.syntax import Input
from bayesnoise.design.terms.builder import Training

from .candidates import is_counter
from .trials import Trial, Trials

_PRICE = 3.0  # nats
_MOST_TRIED = 3
_FEWEST_STEPS = 20  # from one row of a series to the next
_STRETCH = 5_000  # neighbouring rows on which a table is tried, if the search sees only a sample of it
_TIME_WORD = re.compile(
    r"(^|[\W_])(t|time|date|(year|month|week|day|hour|minute|second|visit|wave)s?)($|[\W_\d])", re.I
)


def possible_series(start: Spec, training: Training) -> list[AR1]:
    """Return the ways to order the rows in time, each within the fewest series that leave no ties."""
    table = training.table
    is_refused = start.censored or start.upper or start.errors or start.bounds
    if is_refused or (table.weights is not None and (table.weights != 1).any()):
        return []
    labels = [*start.groupings, *(each.column for each in start.inputs if training.is_factor(each))]
    rows = pd.DataFrame({name: values for name, values in table.values.items() if values.ndim == 1})
    found = []
    labels = [name for name in labels if name not in start.filled]
    labels.sort(key=lambda name: rows[name].nunique())
    for time in (
        each.column
        for each in start.inputs
        if each.column not in start.filled and _may_be_time(each, training, labels)
    ):
        for by in (None, *labels):
            series = 1 if by is None else rows[by].nunique()
            if len(rows) - series >= _FEWEST_STEPS and not rows.duplicated([time, by or time]).any():
                found.append(AR1(time, by))
                break
    return found[:_MOST_TRIED]


def with_series(trials: Trials, best: Trial, possible: list[AR1]) -> Trial:
    tried = (trials.fit(replace(best.spec, correlation=each), best) for each in possible)
    found = max(tried, key=lambda trial: trial.evidence, default=best)
    return found if found.evidence > best.evidence + _PRICE else best


def stretch_of(training: Training, series: AR1) -> Training:
    """Return some neighbouring rows. A sample from all over would have lost their correlation."""
    values = training.table.values
    order = np.lexsort([values[series.time], values[series.by or series.time]])
    return training.take(np.sort(order[:_STRETCH]))


def _may_be_time(each: Input, training: Training, labels: list[str]) -> bool:
    kind = training.columns[each.column].kind
    if each.column in labels or kind in ("matrix", "text"):
        return False
    spaced = re.sub(r"([a-z])([A-Z])", r"\1 \2", each.column)
    is_age = bool(labels) and spaced.lower() == "age"  # of one subject
    return kind == "date" or is_age or bool(_TIME_WORD.search(spaced)) or is_counter(each, training)
