"""Skew that changes with an input, which a model keeps as `skew=` where the evidence supports it."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from bayesnoise.design.formula.syntax import Input, TermSpec

from .trials import Trial, Trials

_FEWEST_ROWS = 500  # with fewer, even one skew for all the rows is hard to tell
_REGIONS, _CHANCE = 5, 1e-3  # the residuals' skew must differ so plainly between so many ranges of an input
_FAR = 2.5  # residuals are pulled in to this normal score, so that no few rows decide
_MOST_INPUTS = 2
_PRICE = 5.0  # nats


def with_changing_skew(trials: Trials, best: Trial, inputs: list[Input]) -> Trial:
    """Try the inputs along which the residuals' skew changes most."""
    layout, training = best.layout, trials.training
    if len(layout) < _FEWEST_ROWS or best.spec.correlation or not inputs or "skew_t" in trials.stalled:
        return best
    # A censored row's residual is not known, and leaving it out would skew the others.
    if not layout.readings.are_exact:
        return best
    from scipy import stats  # it takes a third of a second to import

    at = best.mode.marginal.passes.whole(best.mode.point.u, best.mode.point.w.mean, None)
    ranks = stats.rankdata((at.likelihood.z - at.y) * np.exp(at.eta / 2)) / (len(layout) + 1)
    z = np.clip(special.ndtri(ranks), -_FAR, _FAR)
    cubic = z**3 - z * (z**3 @ z) / (z @ z)  # the part of z³ that a shift of the mean can't give

    def chance(each: Input) -> float:
        values = training.table.of(each)
        regions = values if training.is_factor(each) else stats.rankdata(values) * _REGIONS // (len(z) + 1)
        groups = [part.to_numpy() for _, part in pd.Series(cubic).groupby(regions)]
        return float(stats.f_oneway(*groups).pvalue) if len(groups) > 1 else 1.0

    chances = {each: chance(each) * len(inputs) for each in inputs}
    chosen = sorted((each for each in inputs if chances[each] < _CHANCE), key=lambda each: chances[each])
    if not chosen:
        return best
    terms = (
        TermSpec("product" if training.is_factor(each) else "s", (each,)) for each in chosen[:_MOST_INPUTS]
    )
    trial = trials.fit(
        replace(best.spec, family="skew_t", skew=" + ".join(term.text for term in terms)), best
    )
    return trial if trial.evidence > best.evidence + _PRICE + trials.price_of_law else best
