"""Repeated identifiers, which a model keeps as (1 | id) where the evidence supports it."""

from dataclasses import replace

import numpy as np

from bayesnoise.design import limits
from bayesnoise.design.formula.spec import Spec
from bayesnoise.design.formula.syntax import quote
from bayesnoise.design.terms.builder import Training

from .trials import Trial, Trials

_PRICE = 1.0  # nats
_MAX_SHARED = 800  # levels, of all the groupings but the largest
_FEWEST_LEVELS = 200  # that a sample of the rows keeps


def group_term(name: str) -> str:
    return f"(1 | {quote(name)})"


def with_groups(trials: Trials, best: Trial, names: tuple[str, ...], sides: tuple[str, ...]) -> Trial:
    """Try a group term for each of `names` on each side that lacks it, and keep those that pay.

    The grouping with the most levels is tried first.
    """
    levels = {name: len(np.unique(trials.training.table.values[name])) for name in names}
    for side in sides:
        for name in sorted(names, key=lambda name: (-levels[name], name)):
            sizes = [levels.get(each, 0) for each in {*best.spec.groupings, name}]
            present = any(each.by == (name,) for each in best.spec.groups[side])
            if present or levels[name] < limits.FEW_GROUPS or sum(sizes) - max(sizes) > _MAX_SHARED:
                continue
            if (max(sizes) * 2) * (best.layout.shared_width + sum(sizes) - max(sizes)) > limits.MAX_BORDER:
                continue
            trial = trials.fit(_with_term(best.spec, side, group_term(name)), best)
            best = trial if trial.evidence > best.evidence + _PRICE else best
    return best


def fewer_groups(training: Training, names: tuple[str, ...], rows: int) -> Training:
    """Cut the table down towards `rows` rows, by dropping whole levels of the largest grouping.

    Thinning each level instead would hide what its rows share.
    """
    found = (np.unique(training.table.values[name], return_inverse=True)[1] for name in names)
    level = max(found, key=np.max, default=np.zeros(1, int))
    step = min(-(-len(level) // rows), (level.max() + 1) // _FEWEST_LEVELS)
    return training.take(np.flatnonzero(level % step == 0)) if step > 1 else training


def _with_term(spec: Spec, side: str, term: str) -> Spec:
    if side == "mean":
        return replace(spec, formula=f"{spec.formula} + {term}".replace("~ 1 + (", "~ ("))
    return replace(spec, noise=term if spec.noise == "1" else f"{spec.noise} + {term}")
