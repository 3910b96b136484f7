"""The target's side of a model: its law as a search starts from it, its floor and its censoring."""

from typing import NamedTuple

import numpy as np

from bayesnoise.inference.law import Law
from bayesnoise.inference.likelihood import Floor
from bayesnoise.inference.shapes import SHAPES
from bayesnoise.inference.target_map import Affine, BoxCox, Log, Power, TargetMap, YeoJohnson

from .distribution import Distribution
from .spec import Spec
from .table import Table

LEAST_NOISE = 1e-6  # the least noise sd, relative to the spread of the bulk of the targets
_CEILING = 2.0  # times the largest target: where the moments of a log begin to run straight
_FEW_NEGATIVE = 0.1  # up to this share of the targets may lie below the bend of a Box–Cox transform
_STARTING_EXPONENTS = np.linspace(0, 1, 5)


class Scaling(NamedTuple):
    law: Law
    floor: Floor
    raw: Affine  # what the public `Design` states, whatever the law


def scale_target(spec: Spec, target: Distribution) -> Scaling:
    raw = Affine(target.mean, target.sd) if spec.standardize else Affine(0.0, 1.0)
    shape, target_map = SHAPES[spec.family](), _target_map(spec, target, raw)
    if not spec.standardize:
        return Scaling(Law(shape, target_map), Floor(0.0), raw)
    (z, log_slopes), rounding = target_map.forward(target.values), target.rounding_step**2 / 12
    least = (LEAST_NOISE * Distribution(z, target.counts).bulk.sd) ** 2
    floor = Floor(max(least, rounding * float(np.exp(2 * np.min(log_slopes)))), rounding)
    return Scaling(Law(shape, target_map), floor, raw)


def check_targets(spec: Spec, table: Table) -> None:
    values = table.values[spec.target]
    if spec.transform == "log" and (bad := values <= 0).any():
        row = int(np.argmax(bad))
        raise ValueError(
            f"The log of {spec.target!r} needs positive values, but {table.index.name or 'row'} "
            f"{table.index[row]} holds {values[row]:g}; use transform='power', which takes any number."
        )


def _target_map(spec: Spec, target: Distribution, raw: Affine) -> TargetMap:
    """Heavy tails are for wild targets, which must then not set the units."""
    if spec.transform == "log":
        logs = Distribution(np.log(target.values), target.counts)
        offset, scale = (logs.bulk.mean, logs.bulk.sd) if spec.standardize else (0.0, 1.0)
        return Log(offset, scale, (logs.hi + np.log(_CEILING) - offset) / scale)
    if spec.transform == "power":
        return _power(target)
    return Affine(target.bulk.mean, target.bulk.sd) if spec.standardize and spec.family != "normal" else raw


def _power(target: Distribution) -> Power:
    """It starts from the exponent that makes the targets most like one Gaussian."""
    share = target.share_up_to(max(target.lo, 0))
    if target.hi <= 0 or (target.lo < 0 and share > _FEW_NEGATIVE):
        return YeoJohnson(target.quantile(0.5), target.bulk.sd, target.lo, target.hi, 1.0)
    # The bend ends above a heap at the bottom, by as many rows again, so its slope there is bounded.
    positive = Distribution(target.values[target.values > 0], target.counts[target.values > 0])
    lo = max(positive.lo, min(target.quantile(min(2 * share, 1)), positive.quantile(0.5)))
    centre, (points, probability) = max(target.quantile(0.5), lo), target.grid

    def tried(exponent: float) -> tuple[float, BoxCox]:
        bent, log_slope = BoxCox(centre, 1.0, lo, target.hi, exponent).forward(points)
        scale = Distribution(bent, probability).bulk.sd or target.sd
        return np.log(scale) - probability @ log_slope, BoxCox(centre, scale, lo, target.hi, exponent)

    return min(map(tried, _STARTING_EXPONENTS), key=lambda each: round(each[0], 9))[1]
