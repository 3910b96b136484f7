"""The inputs whose log may serve better than they do."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bayesnoise.design.formula.spec import SIDES, Spec
from bayesnoise.design.formula.syntax import Input, TermSpec
from bayesnoise.design.terms.builder import Training

from .candidates import with_terms

_LEAST_RATIO = 5.0  # of the largest value to the smallest; below it a log is nearly straight
_LONG_TAIL = 0.8  # in skewness
_FEWEST_VALUES = 10


def log_of(each: Input, training: Training) -> Input | None:
    """Return the log of an input, or None where a log is not worth trying.

    The log runs straight below the smallest positive value, so that no new row is refused.
    """
    if each.wrapper or training.columns[each.column].kind != "number":
        return None
    found = training.distribution(each)
    if found.lo < 0 or len(found.values) < _FEWEST_VALUES or found.quantile(0.5) == 0:
        return None
    least = float(found.values[found.values > 0][0])
    unit = 10.0 ** (math.floor(math.log10(least)) - 2)
    lo = float(f"{math.floor(least / unit + 1e-9) * unit:.3g}")
    return Input(each.column, "log", lo) if found.hi >= _LEAST_RATIO * least else None


def has_long_tail(each: Input, training: Training) -> bool:
    found = training.distribution(each)
    return np.average(((found.values - found.mean) / found.sd) ** 3, weights=found.counts) > _LONG_TAIL


def with_logs(spec: Spec, logs: Iterable[Input], sides: tuple[str, ...] = SIDES) -> Spec:
    by_input = {Input(each.column): each for each in logs}

    def logged(term: TermSpec) -> TermSpec:
        inputs = tuple(by_input.get(each, each) for each in term.inputs)
        return term if term.kind == "missing" else replace(term, inputs=inputs)

    return with_terms(spec, {side: map(logged, spec.terms[side]) for side in sides})
