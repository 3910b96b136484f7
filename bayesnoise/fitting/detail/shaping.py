"""From a rough feature to the patch that the evidence likes best there."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesnoise.design.terms.patches import Feature, Jump, Patch, Points, Ripple
from bayesnoise.design.terms.profiles import PROFILES
from bayesnoise.inference.mode.leftover import Addition, Leftover

from .leads import WIDEST_RIDGE, Lead, widest_peak

_MAX_STEPS, _MAX_HALVINGS = 20, 3
_SMALL_GAIN = 0.05  # nats, of a step
_CORE = 2.5  # widths, within which a feature must hold rows at two places
_OUTSIDE = 0.5  # widths, by which a peak's centre may lie beyond the data
_SOFT = 0.05  # a width from which a cliff can still feel its way round to the right angle
_NEARBY_GAPS = 12  # on either side, in which a jump is sought
_DECAYS = 2.0 ** np.arange(-1, 3.1, 0.5)  # the widths tried for a jump's decay, over that of the lead
_RIPPLE_WIDTHS = 0.03 * 2.0 ** -np.arange(0, 3.1, 0.5)
_ROWS_A_BUMP = 1.5  # places with rows, at least, for each bump of a ripple
# Nats by which a rarer shape must beat a peak or a jump. Otherwise chance would often choose it.
_SURCHARGES = {"step": 1.0, "spike": 0.5, "cusp": 0.5, "plateau": 2.0, "decay": 1.5}


class Shaped(NamedTuple):
    patch: Patch
    addition: Addition

    @property
    def worth(self) -> float:
        patch = self.patch
        kind = (
            patch.profile
            if isinstance(patch, Feature)
            else "decay" * (isinstance(patch, Jump) and patch.decays)
        )
        return self.addition.gain - _SURCHARGES.get(kind, 0.0)


def best_patch(near: Patch, points: Points, leftover: Leftover) -> Shaped | None:
    """Try every kind of patch about `near`, and return the best."""
    is_ridge = near.frame.shape[1] == 1
    profiles = [name for name, profile in PROFILES.items() if is_ridge or profile.is_even]
    found: list[Patch] = [] if isinstance(near, Feature) else [near]
    if is_ridge and len(near.centre) > 1 and (wider := _SOFT * np.linalg.norm(near.frame)) > 1:
        soft = Feature(near.ground, near.centre, near.frame / wider, getattr(near, "profile", "step"))
        found += filter(None, [refined(soft, points, leftover)])
    for name in profiles:
        if feature := refined(Feature(near.ground, near.centre, near.frame, name), points, leftover):
            found.append(feature)
    if len(near.centre) == 1:
        found += [*_jumps(near, points, leftover), *_ripples(near, points)]
    shaped = (Shaped(each, leftover.adding(each.columns(points))) for each in found)
    return max(shaped, key=lambda each: each.worth, default=None)


def sharpened(lead: Lead, points: Points, leftover: Leftover) -> Lead:
    """Refine a lead in several inputs, where the scan's few angles and places can miss much of a feature."""
    if not (feature := refined(lead.feature, points, leftover)):
        return lead
    columns = feature.columns(points)[:, :1]
    return max(
        lead, Lead(float(leftover.gains(columns)[0]), feature, columns[:, 0]), key=lambda each: each.gain
    )


def refined(feature: Feature, points: Points, leftover: Leftover) -> Feature | None:
    """Move and stretch a feature by Gauss–Newton steps. Return None if it finds no allowed place."""
    columns = feature.columns(points)
    gain = leftover.gains(columns[:, :1])[0] if is_allowed(feature, points) else -np.inf
    for _ in range(_MAX_STEPS):
        coefficients, before = leftover.adding(columns).coefficients, gain
        coefficients[0] = np.copysign(
            max(abs(coefficients[0]), np.abs(coefficients).max() / 3, 1e-99), coefficients[0]
        )
        for _ in range(_MAX_HALVINGS):
            if is_allowed(moved := feature.moved(coefficients), points):
                tried = moved.columns(points)
                if (reached := leftover.gains(tried[:, :1])[0]) > gain:
                    feature, columns, gain = moved, tried, reached
                    break
            coefficients[0] *= 2.5
        if not gain > before + _SMALL_GAIN:
            break
    return feature if np.isfinite(gain) else None


def is_allowed(feature: Feature, points: Points) -> bool:
    """Whether the feature is local, lies among the rows, and is not so narrow that it slips between them."""
    inputs, spanned = feature.frame.shape
    narrowest = 1 / np.linalg.norm(feature.frame, 2 if spanned > 1 else None)
    if narrowest > 1.001 * (WIDEST_RIDGE if spanned == 1 else widest_peak(inputs)):
        return False
    beyond = (feature.centre - np.clip(feature.centre, 0, 1)) @ feature.frame
    if inputs == spanned and np.linalg.norm(beyond) > _OUTSIDE:
        return False
    distances = feature.distances(points)
    core = points.coordinates[distances < _CORE]
    return bool(distances.min() < 1.5 and (core != core[0]).any())


def _jumps(near: Patch, points: Points, leftover: Leftover) -> Iterator[Jump]:
    """The best plain jump nearby, and the best that decays to either side."""
    values = np.unique(points.coordinates[points.factor != 0])
    width = 1 / abs(near.frame[0, 0])
    if near.ground.is_cycle:
        values = np.append(values, values[0] + 1)
    middles, gaps = (values[1:] + values[:-1]) / 2, np.diff(values)
    away = np.abs(near.ground.offsets(Points(middles[:, None], gaps), near.centre)[:, 0])
    nearby = np.argsort(away, kind="stable")[: max(2 * _NEARBY_GAPS, min(np.sum(away < 1.5 * width), 100))]
    nearby = nearby[gaps[nearby] > 1e-9]

    def best(jumps: list[Jump]) -> Jump:
        columns = np.column_stack([each.columns(points)[:, 0] for each in jumps])
        return jumps[int(leftover.gains(columns).argmax())]

    for side, decays in ((1, False), (1, True), (-1, True)) if len(nearby) else ():
        frame = np.array([[side / min(width * (1 + decays), WIDEST_RIDGE)]])
        jump = best([Jump(near.ground, middles[[i]], frame, float(gaps[i]), decays) for i in nearby])
        if decays:
            widths = np.minimum(max(width, 2 * jump.gap) * _DECAYS, WIDEST_RIDGE)
            jump = best([replace(jump, frame=np.array([[side / each]])) for each in widths])
        yield jump


def _ripples(near: Patch, points: Points) -> Iterator[Ripple]:
    for width in _RIPPLE_WIDTHS:
        for shift in (-2, 0, 2):
            ripple = Ripple(near.ground, near.centre + shift * width, np.array([[1 / width]]))
            places = np.unique(points.coordinates[ripple.distances(points) < ripple.width / 2])
            if len(places) >= _ROWS_A_BUMP * ripple.width:
                yield ripple
