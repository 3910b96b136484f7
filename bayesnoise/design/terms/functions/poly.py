"""poly(): orthogonal polynomials."""

import numpy as np

from bayesnoise.design.formula.syntax import TermSpec
from bayesnoise.design.terms.bases import Polynomials
from bayesnoise.design.terms.builder import TermBuilder
from bayesnoise.design.terms.term import Part, Term


def build(builder: TermBuilder, spec: TermSpec) -> list[Term]:
    """Build polynomials that are orthogonal over the training rows, as in R, each of variance 1."""
    found = builder.training.distribution(spec.inputs[0])
    points, probability = found.grid
    basis = Polynomials(spec.inputs[0], found.lo, found.hi, spec.k or 1)
    raw = basis.at(points).values.T
    means = probability @ raw
    root = np.asarray(np.linalg.qr((raw - means) * np.sqrt(probability)[:, None], mode="r"))
    pivots = np.abs(np.diag(root))
    degree = int(np.argmin([*(pivots > 1e-8 * pivots[0]), False]))
    if degree < basis.width:
        builder.training.note(f"The values of its input support {spec.label} only up to degree {degree}.")
    transform = np.linalg.inv(root[:degree, :degree]) * np.sign(np.diag(root)[:degree])
    basis = Polynomials(basis.input, basis.lo, basis.hi, degree)
    return [Term(spec, (basis,), (Part.numbered(spec.label, degree),), transform, means[:degree] @ transform)]
