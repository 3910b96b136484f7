"""The baseline levels that a user asks a summary for, and the notes that say how a factor's rows read."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesnoise.design.data.columns import listing
from bayesnoise.design.data.kinds import level_label
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.side import Side
from bayesnoise.design.terms.level_effects import Baseline


def read_baseline(layout: Layout, given: Mapping[str, Any] | None) -> Baseline:
    """Check `baseline=`. A factor goes by the name of its column, or as the formula spells it."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TypeError(f"baseline is {given!r}; give a level for each factor, such as {{'sex': 'M'}}.")
    factors = {each: levels for term in layout.terms for each, levels in term.factors.items()}
    by_name = {name: levels for each, levels in factors.items() for name in (each.label, each.column)}
    found = {}
    for name, level in given.items():
        if name not in by_name:
            columns = dict.fromkeys(each.column for each in factors)
            known = f"the model's factors are {listing(columns)}" if columns else "the model has no factor"
            raise ValueError(
                f"baseline names {name!r}, but {known}. Only a factor has one: a column of labels, or "
                "factor(x), outside a group term."
            )
        levels = by_name[name]
        if level_label(level) not in levels.labels:
            raise ValueError(
                f"baseline gives {name!r} the level {level!r}; use one of: {listing(levels.labels)}."
            )
        found[levels.column] = level_label(level)
    return found


def notes_on_levels(layout: Layout, baseline: Baseline) -> dict[str, str]:
    """Say which coefficients depend on the baseline, and which belong to a cell without data."""
    notes: dict[str, str] = {}
    for side in (layout.mean, layout.noise):
        notes |= _notes_on_baseline(side, baseline) if baseline else {}
    for side in filter(None, (layout.mean, layout.noise, layout.noise.skew)):
        for term in side.terms:
            if term.empty is not None:
                labels = np.reshape(side.block_called(term.parts[0].label).labels, (len(term.empty), -1))
                notes |= dict.fromkeys(labels[term.empty].ravel(), "no data: rests on the prior")
    return notes


def _notes_on_baseline(side: Side, baseline: Baseline) -> dict[str, str]:
    """Return a note for each coefficient that depends on a baseline, or is the baseline's own.

    A coefficient depends on a factor's baseline if it changes when that one is left out.
    """
    probe = np.random.default_rng(0).standard_normal(side.terms_width)
    stated = side.in_user_units(probe, offset=False, baseline=baseline)
    depends: list[list[str]] = [[] for _ in stated]
    for column, level in baseline.items():
        others = {name: each for name, each in baseline.items() if name != column}
        without = side.in_user_units(probe, offset=False, baseline=others)
        for position in np.flatnonzero(~np.isclose(stated, without, atol=0)):
            depends[position].append(f"{column} = {level}")
    return {
        label: f"baseline {', '.join(levels)}" if value else "the baseline"
        for label, levels, value in zip(side.labels, depends, stated, strict=True)
        if levels or not value
    }
