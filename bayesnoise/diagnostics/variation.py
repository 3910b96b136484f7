"""Whether the noise varies at all: the evidence for varying noise against that for constant noise."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesnoise.design.formula.group_formula import default_noise, offsets_in
from bayesnoise.design.formula.parser import right_side
from bayesnoise.design.layout.building import build_layout
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.side import Side
from bayesnoise.design.limits import MIN_ROWS
from bayesnoise.design.terms.builder import Training
from bayesnoise.design.terms.crowding import is_crowded
from bayesnoise.fitting.assembly import problem_of
from bayesnoise.fitting.registry import OWN_DRAWS
from bayesnoise.inference.mode import laplace, optimise
from bayesnoise.inference.mode.evidence import log_evidence
from bayesnoise.inference.posterior.base import Posterior
from bayesnoise.inference.rows.shapes import SkewT
from bayesnoise.results.fitted import Fitted
from bayesnoise.results.prediction import Prediction

from .leave_one_out import sample_of

SURE = 0.9
_ROWS = 1_000  # over which the size of the variation is measured
_FREER_ROWS = 10_000  # on which the evidence is found under a freer shape than the model's
_SEARCH = optimise.Search(tolerance=1e3)  # the evidence is needed to a hundredth of a nat


class Variation(NamedTuple):
    probability: float
    sentence: str
    is_problem: bool = False


def assess(fit: Fitted, *, misshapen: bool = False) -> Variation:
    """Return the probability that the noise varies, and a sentence on it.

    `misshapen` says that the residuals show skew, heavy tails or outliers that the model lacks.
    """
    layout, posterior = fit.layout, fit.posterior
    is_constant = layout.noise.is_constant
    if fit.method == OWN_DRAWS and not posterior.law.is_normal:
        size = "is constant in this model" if is_constant else _range(layout, posterior)
        return Variation(
            math.nan,
            f"The noise's sd {size}. With Student-t noise there is no evidence to test "
            "that by; sample both a varying and a constant model, and use compare_fits.",
        )
    if fit.carried and (layout.table.total_weight < MIN_ROWS or not np.ptp(layout.target)):
        return Variation(
            math.nan, "The last update has too few distinct rows to tell whether the noise varies."
        )
    varying = _with_terms_of_mean(layout) if is_constant else layout
    if varying.noise.is_constant:
        return Variation(math.nan, "The model has no input that the noise could vary with.")
    no_groups = tuple(replace(each, effects=(), pairs=()) for each in varying.noise.groups[-1:])
    side, level = varying.noise, varying.noise.blocks[0].offset
    constant = replace(
        varying, noise=Side.assemble("noise", side.offsets, varying.spec, level, 1.0, no_groups, side.skew)
    )
    freer = misshapen and not (layout.law.held or isinstance(layout.law.shape, SkewT))
    pair = [_with_freest_shape(each) if freer else each for each in (varying, constant)]
    modes = [optimise.type2(problem_of(each), _SEARCH) for each in pair]
    if not all(mode.converged for mode in modes):
        return Variation(
            math.nan,
            "Whether the noise varies can't be told, because an optimiser stopped short. Use fewer terms.",
        )
    probability = float(special.expit(log_evidence(modes[0]) - log_evidence(modes[1])))
    if is_constant:
        posterior = laplace.gaussian_at(modes[0], averages_w=False, averages_u=False)
    size = _range(pair[0] if is_constant else varying, posterior)
    # Under a transform, noise that is constant still gives the target an sd that follows its mean.
    noise = "noise" if layout.law.is_affine else f"noise of {layout.subject}"
    noise = "scatter beyond the stated errors" if layout.spec.errors else noise
    noise += ", apart from its offset," * bool(layout.noise.offsets)
    sd = "its sd" if layout.law.is_affine else f"the sd of {layout.spec.target}"
    odds = f"probability {_spelled(probability)}{_caveat(fit)}"
    odds += ", with skew and heavy tails allowed for" if freer else ""
    if probability > SURE:
        remedy = (
            f" This model holds it constant; fit with noise={varying.spec.noise!r}." if is_constant else ""
        )
        return Variation(probability, f"The {noise} varies ({odds}): {sd} {size}.{remedy}", is_constant)
    if probability < 1 - SURE:
        remedy = "" if is_constant else f" In this fit {sd} {size}; noise='1' is simpler and would do."
        return Variation(probability, f"The {noise} looks constant: it varies with {odds}.{remedy}")
    when = "If it does," if layout.law.is_affine else "Either way the scatter follows the mean:"
    return Variation(
        probability, f"The data don't settle whether the {noise} varies ({odds}). {when} {sd} {size}."
    )


def _with_terms_of_mean(layout: Layout) -> Layout:
    """The design with the default noise, which has the terms of the mean."""
    spec = layout.spec
    priors = {name: prior for name, prior in spec.priors.items() if not name.startswith(("noise.", "sigma"))}
    terms = " + ".join([default_noise(right_side(spec.formula)), *offsets_in(spec.noise)])
    spec = replace(spec, noise=terms, priors=priors)
    built = build_layout(spec, Training(layout.columns, layout.table))
    keeps_mean = (
        layout.law.held
        or layout.has_process
        or layout.has_detail
        or is_crowded(layout.mean.terms, layout.table.total_weight)
    )
    mean = replace(layout.mean, groups=built.mean.groups)  # both sides must end in the same grouping
    return replace(layout, spec=spec, mean=mean, noise=built.noise) if keeps_mean else built


def _with_freest_shape(layout: Layout) -> Layout:
    """Return the layout with skew-t noise, on a sample of its rows if they are many.

    Under too thin a tail, the few places where far rows happen to fall would pass for more noise.
    """
    layout = layout.on(layout.table.take(sample_of(len(layout), _FREER_ROWS)))
    return replace(layout, spec=replace(layout.spec, family="skew_t"), law=replace(layout.law, shape=SkewT()))


def _range(layout: Layout, posterior: Posterior) -> str:
    """Describe the range of the noise's sd over the rows, in the units of the target.

    Any offset of the noise is held at its median.
    """
    table = layout.table.take(sample_of(len(layout), _ROWS))
    held = (term.spec.inputs[0].column for term in layout.noise.offsets)
    table = table.having({name: np.full(len(table), layout.typical(name)) for name in held})
    variance = Prediction(
        replace(layout, spec=replace(layout.spec, errors=None)), posterior, table
    ).noise_quantile(0.5)
    lo, hi = np.sqrt(np.quantile(variance, [0.05, 0.95], weights=table.weights, method="inverted_cdf"))
    if not np.isfinite(hi):
        return "is infinite, because its tails are so heavy"
    return f"runs from {lo:.3g} to {hi:.3g} over 90% of the rows, a factor of {hi / lo:,.1f}"


def _spelled(probability: float) -> str:
    return (
        "above 0.99" if probability > 0.99 else "below 0.01" if probability < 0.01 else f"{probability:.2f}"
    )


def _caveat(fit: Fitted) -> str:
    if fit.method == OWN_DRAWS:
        return ", under the design's priors"
    if fit.layout.spec.pymc_priors:
        return ", with Gaussian priors in place of the PyMC ones"
    return ", which depends strongly on the fixed precision" if fit.layout.spec.precision else ""
