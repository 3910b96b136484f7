"""rbf(): the paper's evenly spaced Gaussians."""

from bayesnoise.design.formula.syntax import TermSpec
from bayesnoise.design.terms.bases import Gaussians
from bayesnoise.design.terms.builder import TermBuilder
from bayesnoise.design.terms.term import Part, Term


def build(builder: TermBuilder, spec: TermSpec) -> list[Term]:
    found = builder.training.distribution(spec.inputs[0])
    lo = found.lo if spec.lo is None else spec.lo
    hi = found.hi if spec.hi is None else spec.hi
    if lo >= hi:
        raise ValueError(f"{spec.label} needs lo below hi, but they are {lo:g} and {hi:g}.")
    basis = Gaussians(spec.inputs[0], lo, hi, spec.k or 4)
    return [Term(spec, (basis,), (Part.numbered(spec.label, basis.width),))]
