"""The target's side of a model: its law as a search starts from it, its floor and its censoring."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesnoise.design.data.censoring import check_bounds
from bayesnoise.design.data.distribution import Distribution
from bayesnoise.design.data.intervals import between
from bayesnoise.design.data.table import Table
from bayesnoise.design.data.uncensored import Recorded
from bayesnoise.design.formula.spec import Spec
from bayesnoise.design.formula.syntax import Input
from bayesnoise.design.terms.builder import Training
from bayesnoise.inference.rows.floor import Floor
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.readings import Bounds, Readings
from bayesnoise.inference.rows.shapes import SHAPES
from bayesnoise.inference.rows.target_map import Affine, BoxCox, Log, Logit, Power, TargetMap, YeoJohnson

LEAST_NOISE = 1e-6  # the least noise sd, relative to the spread of the bulk of the targets
_CEILING = 2.0  # times the largest target: where the moments of a log begin to run straight
_FEW_NEGATIVE = 0.1  # up to this share of the targets may lie below the bend of a Box–Cox transform
_BELOW_THE_BEND = 0.05  # of the targets above a bound, the share that lie below the bend
_FAR_END = 1e3  # times the range of the other targets: an interval so wide stands for an open one
_STARTING_EXPONENTS = np.linspace(0, 1, 5)


class Scaling(NamedTuple):
    law: Law
    floor: Floor
    raw: Affine  # as in a `Layout`


class _Units(NamedTuple):
    """Measures the target's mean and sd on any increasing scale, allowing for its censored rows."""

    target: Distribution
    recorded: Recorded | None  # None where no row is censored

    def on(self, scale: Callable[[np.ndarray], np.ndarray], *, bulk: bool) -> Affine:
        """Return the target's mean and sd on this scale. With `bulk`, wild values are pulled in first."""
        found = Distribution(scale(self.target.values), self.target.counts)
        found = found.bulk if bulk else found
        if not self.recorded:
            return Affine(found.mean, found.sd)
        return Affine(*self.recorded.gaussian(np.clip(scale(self.recorded.values), found.lo, found.hi))[:2])


def readings_of(spec: Spec, table: Table) -> Readings:
    """Return what the rows say of their targets, before any bounds. Rows without a target have NaN."""
    values = table.values[spec.target] if spec.target in table.values else np.full(len(table), np.nan)
    if spec.upper and spec.upper in table.values:
        return between(values, table.values[spec.upper])
    if spec.censored and spec.censored in table.values:
        return Readings.marked(values, table.values[spec.censored])
    return Readings.exact(values)


def scale_target(spec: Spec, training: Training) -> Scaling:
    table, target = training.table, training.distribution(Input(spec.target))
    readings = readings_of(spec, table).within(spec.limits)
    units = _Units(
        target, None if readings.are_exact else Recorded.of(readings.values, readings.sides, table.weights)
    )
    # Heavy tails are for wild targets, which must then not set the units.
    raw = units.on(np.asarray, bulk=spec.family != "normal") if spec.standardize else Affine(0.0, 1.0)
    target_map = _target_map(spec, units, raw)
    if not spec.standardize:
        return Scaling(Law(SHAPES[spec.family](), target_map, bounds=spec.limits), Floor(0.0), raw)
    target_map = _rescaled(target_map, _unit_of_what_is_left(spec, table, target_map))
    # The middles of intervals lie on a lattice too, but have not been rounded.
    exact = Distribution.of(readings.values[readings.is_exact], None) if spec.upper else target
    rounding = exact.rounding_step**2 / 12 if len(exact.values) > 1 else 0.0
    z, log_slopes = target_map.forward(target.values)
    least = (LEAST_NOISE * Distribution(z, target.counts).bulk.sd) ** 2
    floor = Floor(max(least, rounding * float(np.exp(2 * np.min(log_slopes)))), rounding)
    law = Law(SHAPES[spec.family](), target_map, bounds=spec.limits)
    return Scaling(law, floor, target_map if isinstance(target_map, Affine) else raw)


def check_targets(spec: Spec, table: Table) -> None:
    """Refuse a row that the model can't give."""
    values = table.values[spec.target]

    def refuse(bad: np.ndarray, name: str, problem: str, remedy: str) -> None:
        if bad.any():
            row = int(np.argmax(bad))
            where = f"{table.index.name or 'row'} {table.index[row]}"
            raise ValueError(f"{problem}, but {where} holds {table.values[name][row]:g}; {remedy}.")

    if spec.transform == "log":
        problem = f"The log of {spec.target!r} needs positive values"
        refuse(values <= 0, spec.target, problem, "use transform='power', which takes any number")
    problem = f"{spec.target!r} has the bounds {spec.limits.lower:g} and {spec.limits.upper:g}"
    refuse(values != spec.limits.clip(values), spec.target, problem, "correct the row, or set other bounds=")
    if spec.errors:
        problem = f"{spec.errors!r} holds stated errors, which are standard deviations"
        refuse(table.values[spec.errors] < 0, spec.errors, problem, "correct the row")
    if spec.upper and not spec.transform:
        _check_ends(readings_of(spec, table).within(spec.limits), table)
    if spec.correlation and not readings_of(spec, table).within(spec.limits).are_exact:
        raise ValueError(f"AR1 can't take rows at the bounds of {spec.target!r}; drop AR1, or widen bounds=.")


def _check_ends(readings: Readings, table: Table) -> None:
    """Refuse an end such as 1e9 for an open one, since its interval's middle would set the priors' units."""
    widths = np.nan_to_num(readings.upper - readings.lower, posinf=0)
    others = readings.values[widths < widths.max() / _FAR_END]
    row = int(widths.argmax())
    if len(others) > len(widths) / 2 and 0 < np.ptp(others) < widths[row] / _FAR_END:
        raise ValueError(
            f"In {table.index.name or 'row'} {table.index[row]}, the target's interval is {widths[row]:g} "
            "wide, which dwarfs the other rows; write inf or -inf for an end that is open."
        )


def check_informative(spec: Spec, table: Table) -> None:
    """Refuse rows that are all censored in a way that can't show the noise."""
    readings = readings_of(spec, table).within(spec.limits)
    if not readings.are_exact:
        check_bounds(spec.censored or spec.upper or "bounds", readings.values, readings.sides)


def _unit_of_what_is_left(spec: Spec, table: Table, target_map: TargetMap) -> float:
    """Return the spread in z that any offset leaves, or the median stated error if that is larger."""
    unit = 1.0
    if offsets := [table.of(term.inputs[0]) for term in spec.terms["mean"] if term.kind == "offset"]:
        z = target_map.forward(table.values[spec.target])[0]
        left, whole = (
            Distribution.of(x, table.weights).bulk.sd for x in (z - sum(offsets) / target_map.scale, z)
        )
        unit = max(left / whole, LEAST_NOISE)
    if spec.errors:
        errors = Distribution.of(table.values[spec.errors], table.weights)
        unit = max(unit, errors.quantile(0.5) / target_map.scale)
    return unit


def _rescaled(target_map: TargetMap, unit: float) -> TargetMap:
    if isinstance(target_map, Log):
        target_map = replace(target_map, ceiling=target_map.ceiling / unit)
    return replace(target_map, scale=unit * target_map.scale)


def _target_map(spec: Spec, units: _Units, raw: Affine) -> TargetMap:
    if spec.transform == "log":
        logs = units.on(np.log, bulk=True) if spec.standardize else Affine(0.0, 1.0)
        return Log(logs.offset, logs.scale, (np.log(_CEILING * units.target.hi) - logs.offset) / logs.scale)
    if spec.transform == "logit":
        logit = _logit(units.target, spec.limits)
        found = units.on(lambda t: logit.forward(t)[0], bulk=True) if spec.standardize else Affine(0.0, 1.0)
        return replace(logit, offset=found.offset, scale=found.scale)
    return _power(units, spec.limits) if spec.transform == "power" else raw


def _logit(target: Distribution, bounds: Bounds) -> Logit:
    """Return the logit map for a target between these bounds.

    Rows at a bound would have an infinite logit, so there the curve ends beyond the bound, and is clipped. It
    ends as far beyond as the heap's rows would lie, if they mirrored those next to it.
    """
    margins = []
    for gaps in (target.values - bounds.lower, bounds.upper - target.values):
        inside = Distribution.of(gaps[gaps > 0], target.counts[gaps > 0])
        heap = target.counts[gaps == 0].sum()
        margins.append(inside.quantile(min(heap / inside.counts.sum(), 0.5)) if heap else 0.0)
    return Logit(0.0, 1.0, bounds.lower - margins[0], bounds.upper + margins[1])


def _power(units: _Units, bounds: Bounds) -> Power:
    """Return the power transform that a search starts from.

    That is Yeo–Johnson if many targets are negative or none is positive. Otherwise it is Box–Cox, with the
    exponent that makes the targets most like one Gaussian.
    """
    target, recorded = units
    share = target.share_up_to(max(target.lo, 0))
    if target.hi <= 0 or (target.lo < 0 and share > _FEW_NEGATIVE):
        return YeoJohnson(
            target.quantile(0.5), units.on(np.asarray, bulk=True).scale, target.lo, target.hi, 1.0
        )
    # The bend ends above a heap at the bottom, by as many rows again, so its slope there is bounded.
    positive = Distribution(target.values[target.values > 0], target.counts[target.values > 0])
    lo = max(positive.lo, min(target.quantile(min(2 * share, 1)), positive.quantile(0.5)))
    centre, (points, probability) = max(target.quantile(0.5), lo), target.grid
    if target.lo == bounds.lower:  # those rows enter by their probability, which no slope can inflate
        above = positive.values > bounds.lower
        inside = Distribution(positive.values[above], positive.counts[above])
        lo, centre = inside.quantile(_BELOW_THE_BEND), inside.quantile(0.5)

    def tried(exponent: float) -> tuple[float, BoxCox]:
        bend = BoxCox(centre, 1.0, lo, target.hi, exponent)
        bent, log_slope = bend.forward(recorded.values if recorded else points)
        if recorded:
            _, scale, log_likelihood = recorded.gaussian(bent)
            cost = -log_likelihood - np.average(log_slope * (recorded.sides == 0), weights=recorded.counts)
        else:
            scale = Distribution(bent, probability).bulk.sd or target.sd
            cost = np.log(scale) - probability @ log_slope
        return cost, replace(bend, scale=scale)

    return min(map(tried, _STARTING_EXPONENTS), key=lambda each: round(each[0], 9))[1]
