"""A Gaussian process of all the numeric inputs, beside their curves or in their place.

Beside the curves it has only their interplay to explain. A small one looks for that first, at little cost.
"""

from dataclasses import replace

from bayesnoise.design import limits
from bayesnoise.design.syntax import Input, TermSpec

from .candidates import with_terms
from .trials import Trial, Trials

PRICE = 6.0  # nats: a process is slower to fit than curves, and harder to read
_FEWEST_ROWS = 30
_PROBE_POINTS = 100


def with_process(trials: Trials, additive: Trial, ranked: list[Input]) -> Trial | None:
    """The better of the two, if it beats the additive model. The strongest inputs are first in `ranked`."""
    terms = additive.spec.terms["mean"]
    curves = {term.inputs[0]: term for term in terms if term.is_curve and not (term.by or term.period)}
    strongest = [each for each in ranked if each in curves][: limits.MAX_GP_INPUTS]
    if len(strongest) < 2 or trials.training.table.total_weight < _FEWEST_ROWS:
        return None

    def fit(*mean: TermSpec) -> Trial:
        return trials.fit(with_terms(additive.spec, {"mean": mean}), additive)

    process = TermSpec("gp", tuple(each for each in curves if each in strongest))
    probe = fit(*terms, replace(process, k=_PROBE_POINTS))
    if probe.evidence + probe.length_price < additive.evidence:
        return None
    best = fit(*(term for term in terms if term not in map(curves.get, strongest)), process)
    if probe.evidence > max(best.evidence, additive.evidence + PRICE):
        best = fit(*terms, process)
    return best if best.evidence > additive.evidence + PRICE else None
