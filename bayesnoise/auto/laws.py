"""The choice of the noise's family and the target's transform, by the evidence."""

import itertools
from dataclasses import replace

from bayesnoise.design.syntax import Input

from .trials import Trial, Trials

_FAMILIES, _TRANSFORMS = ("normal", "student_t", "skew_t"), (None, "power")
_PRICE = 1.0  # nats, for leaving Gaussian noise on the target as it is, which the methods treat exactly
_PROMISING = -1.0  # the gain of a single step from that model, below which no two steps are tried
_CLEAR = 10.0  # standard errors
_FEWEST_VALUES = 10  # a target with fewer has no shape that a density could describe


def best_law(trials: Trials, present: Trial, *, family: bool, transform: bool) -> Trial:
    """The best of the laws under the present terms. The flags say which parts are open."""
    spec = present.spec
    if len(trials.training.distribution(Input(spec.target)).values) < _FEWEST_VALUES:
        return present
    families, transforms = (
        _FAMILIES if family else (spec.family,),
        _TRANSFORMS if transform else (spec.transform,),
    )
    steps = {
        (each, mapped): families.index(each) + transforms.index(mapped)
        for each, mapped in itertools.product(families, transforms)
    }
    simplest, found = min(steps, key=steps.__getitem__), {(spec.family, spec.transform): present}

    def worth(law: tuple[str, str | None]) -> float:
        return found[law].evidence - _PRICE * (law != simplest)

    for law in sorted(steps, key=steps.__getitem__):
        others = [each.evidence for key, each in found.items() if key != simplest]
        if steps[law] > 1 and max(others) < found[simplest].evidence + _PROMISING:
            break
        best = max(found, key=worth)
        lacks_transform = law != simplest and law[1] is None and best[1] is not None
        if law not in found and not (lacks_transform and _needs_transform(found[best])):
            found[law] = trials.fit(replace(spec, family=law[0], transform=law[1]), found[best])
    return found[max(found, key=worth)]


def _needs_transform(trial: Trial) -> bool:
    """Whether the exponent is far from 1. If it is needless after all, it costs only its own freedom."""
    sd = trial.mode.u_factor(budget=0).root[-1, -1]
    return bool(abs(trial.mode.law.values["exponent"] - 1) > _CLEAR * sd)
