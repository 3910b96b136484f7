"""Which smooths of the mean can take local detail, and a layout with some added."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesnoise.design import limits
from bayesnoise.design.formula.syntax import TermSpec
from bayesnoise.design.terms.bases import Axis, Cycle, Levels, Line, Spline, Surface
from bayesnoise.design.terms.builder import Training
from bayesnoise.design.terms.functions.s import is_kept_simple
from bayesnoise.design.terms.patches import Ground, Patch
from bayesnoise.design.terms.process import Process
from bayesnoise.design.terms.term import Part, Term

from .layout import Layout, within_limits
from .side import Side

_EXTENT = 6.0  # widths from its centre, within which a patch has any shape
_MOST_INPUTS, _MOST_INPUTS_ON_FEW_ROWS, _FEW_ROWS = 3, 6, 500  # of a gp() that takes patches
_FINE_CURVE = 60  # columns. Beside a large gp(), patches on such a curve take a minute and add little
_MOST_LEVELS = 30  # of a `by=`, for each to be searched by itself


class Detail(NamedTuple):
    """A patch, and the term of the formula that it belongs to."""

    spec: TermSpec
    patch: Patch


class Host(NamedTuple):
    """A smooth that can take detail."""

    spec: TermSpec
    grounds: tuple[Ground, ...]  # one, or one for each level of its `by=`
    is_guess: bool = False  # the formula lacks the term, and would gain it for a narrow peak


def hosts(layout: Layout) -> list[Host]:
    """Return the mean's s() and gp() terms, but for those whose suppleness the user has set."""
    spec, training = layout.spec, Training(layout.columns, layout.table)
    if spec.precision or not spec.standardize:
        return []
    found, rows = [], len(layout)
    is_slow = any(not takes_patches(len(each.process.axes), rows) for each in layout.mean.processes)
    for term in layout.mean.terms:
        name = f"mean.{term.spec.label}"
        is_set = is_kept_simple(term.spec) or spec.priors.keys() & {name, f"{name}.sd"}
        is_fine_enough = is_slow and term.spec.is_curve and (term.spec.k or 0) >= _FINE_CURVE
        if not (is_set or is_fine_enough) and (grounds := _grounds(term, training)):
            found.append(Host(term.spec, grounds))
    return found


def takes_patches(inputs: int, rows: int) -> bool:
    """Whether a gp() of so many inputs, on so many rows, takes patches.

    In a large table of many inputs they are slow to find, and follow few rows.
    """
    return inputs <= (_MOST_INPUTS_ON_FEW_ROWS if rows <= _FEW_ROWS else _MOST_INPUTS)


def _grounds(term: Term, training: Training) -> tuple[Ground, ...]:
    first, basis = term.bases[0], term.bases[-1]
    if isinstance(basis, Spline) and len(term.parts) > 1:  # on two values a curve is only a line
        ground = Ground((basis.axis,))
    elif isinstance(basis, Cycle):
        ground = Ground((Axis(basis.input, basis.origin, basis.origin + basis.period, None),), is_cycle=True)
    elif isinstance(basis, Surface):
        ground = Ground(basis.axes)
    elif isinstance(basis, Process) and takes_patches(len(basis.axes), len(training.table)):
        ground = Ground(
            tuple(Axis.over(each.input, training.distribution(each.input)) for each in basis.axes)
        )
    else:
        return ()
    if isinstance(first, Levels):
        levels = range(first.width if first.width <= _MOST_LEVELS else 0)
        return tuple(replace(ground, by=first, level=level) for level in levels)
    return (replace(ground, by=first) if isinstance(first, Line) else ground,)


def detail_of(layout: Layout) -> list[Detail]:
    return [
        Detail(term.spec, term.bases[0]) for term in layout.mean.terms if isinstance(term.bases[0], Patch)
    ]


def rows_in_detail(layout: Layout) -> np.ndarray:
    """Mark the training rows that lie on a patch, which a plot must pass through to show it."""
    near = [patch.distances(patch.ground.points(layout.table)) < _EXTENT for _, patch in detail_of(layout)]
    return np.any([np.zeros(len(layout), bool), *near], axis=0)


def with_detail(layout: Layout, detail: Sequence[Detail]) -> Layout:
    """Return the layout with these patches in place of any that it has. Each is a block, after the others."""
    side = layout.mean
    terms = [term for term in side.terms if not term.is_detail]
    kept = side.blocks[: 1 + sum(len(term.parts) for term in terms)]
    for i, (spec, patch) in enumerate(detail):
        number = 1 + sum(each.spec.label == spec.label for each in detail[:i])
        part = Part(f"{spec.label}.detail{number}", patch.names)
        terms.append(Term(spec, (patch,), (part,), shift=_average(patch, layout)))
    blocks = Side.assemble("mean", tuple(terms), layout.spec, kept[0].offset, kept[0].unit).blocks
    side = replace(side, terms=tuple(terms), blocks=(*kept, *blocks[len(kept) :]))
    limits.check_width("The mean", side.shared_width)
    return within_limits(replace(layout, mean=side))


def _average(patch: Patch, layout: Layout) -> np.ndarray | None:
    """Return the means of a patch's columns over the rows, or None if it has a `by=`.

    They are subtracted, so that those columns average zero like the smooth's others.
    """
    if patch.ground.by:
        return None
    return np.average(patch.rows(layout.table).values, axis=1, weights=layout.table.weights)
