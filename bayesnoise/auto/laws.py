"""The choice of the noise's family and the target's transform, by the evidence."""

from dataclasses import replace

import numpy as np

from bayesnoise.design.syntax import Input

from .trials import Trial, Trials

_FAMILIES = ("normal", "student_t", "skew_t")
_PRICE = 3.0  # nats: only strong evidence leaves plain Gaussian noise, which the methods treat exactly
_CLEAR = 6.0  # standard errors from 1, at which an exponent is kept untested
_HEAVY = 5.0  # degrees of freedom, below which heavy tails are kept likewise
_FEWEST_VALUES = 10  # a target with fewer has no shape that a density could describe


def best_law(trials: Trials, best: Trial, *, family: bool, transform: bool) -> Trial:
    """Under the terms of `best`: the transform, the family, and then the transform under that family.

    The flags say which of them are open.
    """
    if len(trials.training.distribution(Input(best.spec.target)).values) < _FEWEST_VALUES:
        return best
    best = before = _best_transform(trials, best) if transform else best
    for each in _FAMILIES if family else ():
        needless = each == "normal" and best.mode.law.values.get("nu", _HEAVY) < _HEAVY
        if each != before.spec.family and not needless:
            best = max(best, trials.fit(replace(best.spec, family=each), best), key=_worth)
    return _best_transform(trials, best) if transform and best is not before else best


def _best_transform(trials: Trials, best: Trial) -> Trial:
    if best.spec.transform is not None:
        last = np.eye(1, len(best.mode.point.u), len(best.mode.point.u) - 1)[0]
        error = np.linalg.norm(best.mode.u_factor(budget=0).whiten(last))
        if abs(best.mode.law.values["exponent"] - 1) > _CLEAR * error:
            return best
    other = replace(best.spec, transform=None if best.spec.transform else "power")
    return max(best, trials.fit(other, best), key=_worth)


def _worth(trial: Trial) -> float:
    return trial.evidence - _PRICE * (not trial.layout.law.is_plain)
