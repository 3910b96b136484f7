"""gp(): a Gaussian process."""

from bayesnoise.design.formula.syntax import TermSpec
from bayesnoise.design.terms.bases import Line
from bayesnoise.design.terms.builder import TermBuilder
from bayesnoise.design.terms.process import MOST_POINTS, SD_RATE, Process
from bayesnoise.design.terms.term import Part, Term


def build(builder: TermBuilder, spec: TermSpec) -> list[Term]:
    """Build a gp() term with the lengths that the prior expects.

    Its lengths and its points are learnt once the whole model is laid out.
    """
    varying = [each for each in spec.inputs if not builder.drops_constant(TermSpec("gp", (each,)))]
    if not varying:
        return []
    found = [builder.training.distribution(each).bulk for each in varying]
    axes = [Line(each, bulk.mean, bulk.sd) for each, bulk in zip(varying, found, strict=True)]
    process = Process.over(axes, builder.training.table, spec.k or MOST_POINTS[builder.side])
    return [Term(spec, (process,), (Part.numbered(spec.label, process.width, SD_RATE[builder.side]),))]
