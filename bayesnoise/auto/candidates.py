"""The terms that could join a model, or replace one of its terms."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from bayesnoise.design import limits
from bayesnoise.design.formula.parser import right_side, summands
from bayesnoise.design.formula.spec import Spec
from bayesnoise.design.formula.syntax import Input, TermSpec, quote
from bayesnoise.design.layout.side import Side
from bayesnoise.design.terms.bases import Cycle, Spline, Surface
from bayesnoise.design.terms.builder import Training

_PERIODS = (1.0, 7.0, 365.25)  # of a date, in days
_MAX_LEVELS = 150  # the most levels of a factor that can each get a curve


def interactions(inputs: list[Input], training: Training) -> Iterator[TermSpec]:
    """Yield a term for each pair of inputs: a surface, a curve per level, or the cells of two factors."""

    def levels(each: Input) -> int:
        """Return an input's number of levels, or 0 if it can bear a curve."""
        distinct = len(training.distribution(each).values)
        return distinct if training.is_factor(each) or distinct <= 2 else 0

    for pair in itertools.combinations(inputs, 2):
        a, b = sorted(pair, key=lambda each: (levels(each) > 0, each.label))
        if not levels(b):
            yield TermSpec("s", (a, b))
        elif not levels(a) and levels(b) <= _MAX_LEVELS:
            yield TermSpec("s", (a,), by=b)
        elif levels(a) and levels(a) * levels(b) <= 2 * _MAX_LEVELS:
            yield TermSpec("product", (a, b))


def alone(each: Input, training: Training) -> TermSpec:
    """Return an input's own term: a curve, or for a factor or a switch its levels."""
    is_curve = not training.is_factor(each) and len(training.distribution(each).values) > 2
    return TermSpec("s" if is_curve else "product", (each,))


def seasons(inputs: list[Input], training: Training) -> Iterator[TermSpec]:
    """Yield a term for each daily, weekly or yearly cycle that a date spans twice and resolves."""
    for each in inputs:
        if training.columns[each.column].kind == "date":
            found = training.distribution(each)
            step = np.median(np.diff(found.values))
            periods = (p for p in _PERIODS if 3 * step <= p <= (found.hi - found.lo) / 2)
            yield from (TermSpec("s", (each,), period=period) for period in periods)


def larger_bases(side: Side, training: Training) -> Iterator[TermSpec]:
    """Yield each smooth at twice its size, and a curve also at six times, for detail that twice misses."""
    for term in side.terms:
        basis = term.bases[-1]
        if isinstance(basis, Spline | Cycle | Surface):
            distinct = np.prod([float(len(training.distribution(each).values)) for each in term.spec.inputs])
            most = int(min(limits.MAX_K, distinct + 2, training.table.total_weight / 3))
            times = (2, 6) if term.spec.is_curve and not term.spec.by else (2,)
            sizes = sorted({min(each * basis.width, most) for each in times})
            yield from (replace(term.spec, k=k) for k in sizes if k >= 1.3 * basis.width)


def with_terms(spec: Spec, terms: Mapping[str, Iterable[TermSpec]], *, groups: bool = True) -> Spec:
    """Return the spec with these terms on each side that `terms` names.

    Such a side keeps its group terms if `groups` is True. Any other side stays as it is written.
    """
    written, texts = {"mean": right_side(spec.formula), "noise": spec.noise}, {}
    for side, each in terms.items():
        kept = [text for text, is_group in summands(written[side]) if is_group and groups]
        texts[side] = " + ".join([*(term.text for term in each), *kept]) or "1"
    formula = f"{quote(spec.target)} ~ {texts['mean']}" if "mean" in texts else spec.formula
    return replace(spec, formula=formula, noise=texts.get("noise", spec.noise))


def is_counter(each: Input, training: Training) -> bool:
    """Whether an input is a run of whole numbers, each once: a row number, or perhaps a day or a year."""
    if training.columns[each.column].kind != "number":
        return False
    found = training.distribution(each)
    count = len(found.values)
    return (
        count == len(training.table) >= 10
        and found.hi - found.lo < 2 * count
        and not (found.values % 1).any()
    )
