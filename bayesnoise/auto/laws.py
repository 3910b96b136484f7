"""The choice of the noise's family and the target's transform, by the evidence."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayesnoise.design.formula.syntax import Input

from .plan import Plan
from .trials import Trial, Trials

_FAMILIES = ("normal", "student_t", "skew_t")
_PRICE = 3.0  # nats: only strong evidence takes the search from Gaussian noise, whose fits are quickest
_CLEAR = 6.0  # standard errors from 1, at which an exponent is kept untested
_HEAVY = 5.0  # degrees of freedom, below which heavy tails are kept likewise
_SURE_ROWS = 2_000  # more Gaussian rows than these rule out any ν whose tails would help
_FEWEST_VALUES = 10  # a target with fewer has no shape that a density could describe


def best_law(trials: Trials, best: Trial, plan: Plan) -> Trial:
    """Choose the transform, the family, and then the transform again, keeping the terms of `best`."""
    family, transform = plan.family, plan.transform
    if len(trials.training.distribution(Input(best.spec.target)).values) < _FEWEST_VALUES:
        return best
    best = before = _best_transform(trials, best) if transform else best
    for each in _FAMILIES if family else ():
        needless = each == "normal" and best.mode.law.values.get("nu", _HEAVY) < _HEAVY
        if each != before.spec.family and not needless and each not in trials.stalled - {"normal"}:
            best = max(best, trials.fit(replace(best.spec, family=each), best), key=partial(_worth, trials))
    return _best_transform(trials, best) if transform and best is not before else best


def with_open_tails(trials: Trials, best: Trial) -> Trial:
    """Return the same model under Student-t noise, if it is Gaussian on too few rows to be sure of that.

    Gaussian noise calls a typing error in a new row impossible. Where the rows are Gaussian, ν comes out
    large, and the doubt costs about 0.002 nats a row.
    """
    target = trials.training.distribution(Input(best.spec.target))
    if (
        best.spec.family != "normal"
        or len(target.values) < _FEWEST_VALUES
        or target.counts.sum() > _SURE_ROWS
    ):
        return best
    heavier = trials.fit(replace(best.spec, family="student_t"), best)
    return heavier if heavier.mode.converged else best


def _best_transform(trials: Trials, best: Trial) -> Trial:
    if best.spec.transform is not None:
        last = np.eye(
            1, len(best.mode.point.u), best.layout.noise.width + len(best.mode.law.shape.parameters)
        )[0]
        error = np.linalg.norm(best.mode.u_factor(budget=0).whiten(last))
        if abs(best.mode.law.values["exponent"] - 1) > _CLEAR * error:
            return best
    other = replace(best.spec, transform=None if best.spec.transform else "power")
    return max(best, trials.fit(other, best), key=partial(_worth, trials))


def _worth(trials: Trials, trial: Trial) -> float:
    is_rich, is_skewed = not trial.layout.law.is_plain, trial.spec.family == "skew_t"
    return trial.evidence - _PRICE * is_rich - trials.price_of_law * (is_rich + is_skewed)
