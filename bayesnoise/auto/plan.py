"""Where a search starts, and what it may choose."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from bayesnoise._util.warnings import warn
from bayesnoise.design.data.heaps import bounds_at, heaps
from bayesnoise.design.data.table import learn_table
from bayesnoise.design.formula.spec import SIDES, Spec, checked_bounds
from bayesnoise.design.layout.target import readings_of

from .additive import additive_spec


@dataclass(frozen=True)
class Plan:
    start: Spec
    sides: tuple[str, ...] = SIDES  # whose terms are open
    family: bool = False
    transform: bool = False
    correlation: bool = False
    effort: float = 1.0

    @classmethod
    def of(cls, start: Spec, family: str, transform: str | None, sides: tuple[str, ...] = SIDES) -> "Plan":
        """Make a plan from a user's `family` and `transform`. The search chooses whichever is "auto"."""
        given: dict[str, Any] = {
            name: each for name, each in (("family", family), ("transform", transform)) if each != "auto"
        }
        can_transform = not (start.errors or any(term.kind == "offset" for term in start.terms["mean"]))
        return cls(
            replace(start, **given), sides, "family" not in given, "transform" not in given and can_transform
        )


def plan_for(
    data: Any, given: Spec, weights: Any, family: str, transform: str | None, bounds: Any, effort: float
) -> Plan:
    """Return the plan of `Model.auto`. `given` has the target, and the columns on how it was measured."""
    if isinstance(effort, bool) or not (isinstance(effort, Real) and 0 < float(effort) < math.inf):
        raise ValueError(f"effort is {effort!r}; give a positive number, such as 0.3 for a quicker search.")
    start, notes = additive_spec(data, given, weights)
    warn(notes)
    if not (transform == "logit" and isinstance(bounds, str)):
        start = with_bounds(start, data, weights, bounds)
    return replace(Plan.of(start, family, transform), correlation=True, effort=float(effort))


def with_bounds(spec: Spec, data: Any, weights: Any, bounds: Any) -> Spec:
    """Return the spec with a user's `bounds`. "auto" puts a bound at each heap of the target."""
    if isinstance(bounds, str) and bounds == "auto":
        outcomes = (spec.target, spec.censored, spec.upper)
        table = learn_table(
            data, {name: need for name, need in spec.kinds.items() if name in outcomes}, weights, "drop"
        )[1]
        bounds = bounds_at(
            heaps(readings_of(spec, table), np.ones(len(table)) if table.weights is None else table.weights)
        )
    return replace(spec, bounds=checked_bounds(bounds))
