"""The unit of each coefficient and learnt scale, in words."""

from collections.abc import Iterator

import numpy as np

from bayesnoise.design.data.times import DURATION
from bayesnoise.design.formula.syntax import Input
from bayesnoise.design.terms.bases import Line
from bayesnoise.design.terms.centring import pivots
from bayesnoise.design.terms.groups import Effect
from bayesnoise.design.terms.patches import Patch
from bayesnoise.design.terms.term import Part, Term

from .layout import Layout
from .side import Side


def units_of(layout: Layout) -> dict[str, str]:
    """Return each parameter's unit in words, by its name in a summary."""
    target = _of_target(layout)
    units = dict(_of_side(layout, layout.mean, target)) | dict(
        _of_side(layout, layout.noise, "log precision")
    )
    if layout.noise.skew:
        units |= _of_side(layout, layout.noise.skew, "skew")
    return units | {"sigma": target}


def effect_unit(layout: Layout, side: str, effect: Effect) -> str:
    outcome = _of_target(layout) if side == "mean" else "log precision"
    return " per ".join([outcome, *(_amount(layout, line.input) for line in effect.lines)])


def centres_of(layout: Layout, side: Side, term: Term, *, straight: bool = True) -> str:
    """Say where the engines' coefficients of a term apply, if higher terms make them vary with an input."""
    return " and ".join(_place(layout, line) for line in pivots(side.terms, term, straight=straight))


def _of_target(layout: Layout) -> str:
    return _amount(layout, Input(layout.spec.target)) if layout.law.is_affine else layout.subject


def _of_side(layout: Layout, side: Side, outcome: str) -> Iterator[tuple[str, str]]:
    yield side.blocks[0].name, outcome
    for term, part, block in side.placed_parts:
        unit = " per ".join([outcome, *_divisors(layout, term, part)])
        straight = term.spec.kind in ("product", "poly") or part.label != term.spec.label
        centres = "" if term.is_detail else centres_of(layout, side, term, straight=straight)
        centred = f"{unit}, at {centres}" if centres else unit
        yield from ((label, unit if straight else centred) for label in block.labels)
        yield f"{block.name}.sd", f"standardised: 1 is {block.unit:.4g} × {centred}"
    for placed in side.processes:
        for name, (axis, _) in placed.lengths.items():
            yield name, f"{_amount(layout, axis.input)}, whose sd is {axis.scale:.4g}"


def _divisors(layout: Layout, term: Term, part: Part) -> list[str]:
    spec = term.spec
    if isinstance(patch := term.bases[0], Patch):
        return [f"sd of {patch.ground.by.input.label}"] if isinstance(patch.ground.by, Line) else []
    if spec.kind == "poly":
        return ["sd of the orthogonal polynomial"]
    inputs = [basis.input for basis in term.bases if isinstance(basis, Line)]
    if spec.kind == "basis" or part.label != spec.label:  # the latter is a curve's line
        inputs += spec.inputs
    return [_amount(layout, each) for each in dict.fromkeys(inputs)]


def _amount(layout: Layout, each: Input) -> str:
    column = layout.columns[each.column]
    in_days = not each.wrapper and (column.kind == "date" or column.clock == DURATION)
    return f"day of {each.label}" if in_days else each.label


def _place(layout: Layout, line: Line) -> str:
    column = layout.columns[line.input.column]
    if column.kind == "date" and not line.input.wrapper:
        return f"{line.input.label} = {column.decode(np.array([line.centre]))[0]:%Y-%m-%d %H:%M}"
    return f"{line.input.label} = {line.centre:.6g}"
