"""offset(): a term whose coefficient is 1. It is a column like any other, and its prior holds it there."""

import numpy as np

from bayesnoise.design.formula.syntax import TermSpec
from bayesnoise.design.terms.bases import Line
from bayesnoise.design.terms.builder import TermBuilder
from bayesnoise.design.terms.term import Part, Term


def build(builder: TermBuilder, spec: TermSpec) -> list[Term]:
    each = spec.inputs[0]
    if builder.training.columns[each.column].kind != "number":
        raise ValueError(f"{spec.label} needs numbers, but {each.column!r} holds dates; convert the column.")
    line = builder.line(each, centre=not builder.anchored)
    if builder.training.distribution(each).is_constant:
        line = Line(each, line.centre, 1.0)
    return [
        Term(spec, (line,), (Part(spec.label, ("",), 1 / line.scale, np.array([-line.centre / line.scale])),))
    ]
