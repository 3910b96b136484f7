"""A Gaussian process of all the numeric inputs, beside their curves or in their place.

Beside the curves it has only their interplay to explain. A small one looks for that first, at little cost.
"""

from dataclasses import replace

from bayesnoise.design import limits
from bayesnoise.design.formula.syntax import Input, TermSpec
from bayesnoise.design.layout.detail import detail_of, takes_patches

from .candidates import with_terms
from .moves import strongest_inputs
from .trials import Trial, Trials

PRICE = 10.0  # nats: a process is slower than curves, and leads below this did not show in held-out rows
_FEWEST_ROWS, _MANY_ROWS = 30, 4_000
_PROBE_POINTS, _FITS_A_PROBE = 100, 10  # the small one has so many points, and costs as much as so many fits
_NEAR = 10.0  # nats behind, from which the noise's terms may still take a process ahead
_INTERPLAY, _INTERPLAY_A_ROW = 3.0, 0.005  # nats, that the small one must gain before it pays for its lengths


def inputs_of_process(trials: Trials, additive: Trial) -> tuple[Input, ...]:
    """Return the inputs of a process that is worth a try, or none."""
    curves = [term.inputs[0] for term in additive.spec.terms["mean"] if _is_smooth(term) and term.is_curve]
    rows = trials.training.table.total_weight
    if len(curves) < 2 or rows < _FEWEST_ROWS or additive.spec.groupings:
        return ()
    if not trials.budget.allows(_FITS_A_PROBE * additive.cost):
        return ()
    strongest = [each for each in strongest_inputs(additive, limits.MAX_TERMS) if each in curves]
    return tuple(each for each in curves if each in strongest[: limits.MAX_GP_INPUTS])


def with_process(trials: Trials, additive: Trial, best: Trial, strongest: tuple[Input, ...]) -> Trial | None:
    """Return `best` with a process of these inputs in place of its surfaces, if that is no worse."""

    def fit(near: Trial, *mean: TermSpec) -> Trial:
        return trials.fit(with_terms(replace(near.spec, noise=noise), {"mean": mean}), near)

    noise = additive.spec.noise
    process = TermSpec("gp", strongest)
    probe = fit(additive, *additive.spec.terms["mean"], replace(process, k=_PROBE_POINTS))
    interplay = max(_INTERPLAY, _INTERPLAY_A_ROW * len(additive.layout))
    if probe.evidence + probe.length_price < additive.evidence + interplay:
        return None
    # The noise's further terms may have followed only what the mean lacked. They can be chosen again.
    noise = best.spec.noise if len(best.layout) > _MANY_ROWS and best.evidence > probe.evidence else noise
    terms = best.spec.terms["mean"]
    covered = [term for term in terms if _is_smooth(term) and set(term.inputs) <= set(strongest)]
    covered = [term for term in covered if not (term.is_curve and term.k)]  # finer than a process can follow
    if not takes_patches(len(strongest), len(best.layout)):  # so the terms that hold patches stay
        hosts = {each.spec for each in detail_of(best.layout)}
        covered = [term for term in covered if term not in hosts]
    found = fit(best, *(term for term in terms if term not in covered), process)
    if probe.evidence > max(found.evidence, best.evidence):
        found = fit(best, *(term for term in terms if term.is_curve or term not in covered), process)
    return found if found.evidence > best.evidence - _NEAR * (noise != best.spec.noise) else None


def _is_smooth(term: TermSpec) -> bool:
    return term.kind == "s" and not (term.by or term.period)
