"""basis(): a user's own matrix."""

import numpy as np

from bayesnoise.design.formula.syntax import TermSpec
from bayesnoise.design.terms.bases import GivenColumns
from bayesnoise.design.terms.builder import TermBuilder
from bayesnoise.design.terms.term import Part, Term


def build(builder: TermBuilder, spec: TermSpec) -> list[Term]:
    """Build the term of a user's matrix.

    One scale serves all its columns: their relative sizes are the user's choice of prior.
    """
    name, weights = spec.inputs[0].column, builder.training.table.weights
    values = builder.training.table.values[name]
    means = np.average(values, axis=0, weights=weights)
    spread = float(np.sqrt(np.average((values - means) ** 2, axis=0, weights=weights).mean()))
    varies = builder.standardize and spread > 1e-12 * np.abs(means).max()
    matrix = GivenColumns(
        name, means * (builder.standardize and not builder.anchored), spread if varies else 1.0
    )
    part = Part(
        spec.label,
        Part.numbered(spec.label, matrix.width).names,
        1 / matrix.scale,
        -matrix.centre / matrix.scale,
    )
    return [Term(spec, (matrix,), (part,))]
