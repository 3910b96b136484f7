"""What a fit says of its groups, in the units of the data: their spread, and each level's effects."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesnoise._util.threads import slices
from bayesnoise.design.data.columns import listing
from bayesnoise.design.formula.spec import SIDES
from bayesnoise.design.layout.units import effect_unit
from bayesnoise.design.terms.groups import Group
from bayesnoise.fitting.assembly import populations
from bayesnoise.inference.linalg.bordered import GroupedRows
from bayesnoise.inference.priors.population import Population

from .fitted import Fitted
from .new_levels import Scales
from .prediction import tails_of

_CELLS_A_CHUNK = 2_000_000


class Spread(NamedTuple):
    values: np.ndarray  # one, or (chain, draw)
    measures: str
    unit: str


def spreads(fit: Fitted, drawn: Scales | None = None) -> dict[str, Spread]:
    """Return the groups' sds and correlations, by their names in the summary.

    They are at the `drawn` scales, or else at the posterior's own.
    """
    found, (w_sd, u_sd) = {}, drawn or (fit.posterior.w_sd, fit.posterior.u_sd)
    for name, group, population in _groups(fit):
        scales = w_sd if name == "mean" else u_sd
        if not scales.shape[-1]:  # as in a fit from a user's own draws
            continue
        root = _to_user(fit, name, group) @ population.root(np.log(scales[..., population.scales]))
        covariance, between = root @ root.swapaxes(-1, -2), f"between levels of {group.label}"
        sds = np.sqrt(covariance.diagonal(axis1=-2, axis2=-1))
        for i, effect in enumerate(group.effects):
            unit = effect_unit(fit.layout, name, effect)
            found[f"{name}.({effect.label} | {group.label}).sd"] = Spread(sds[..., i], f"sd {between}", unit)
        for i, j in group.pairs:
            label = f"{name}.({group.effects[j].label}, {group.effects[i].label} | {group.label}).corr"
            correlation = covariance[..., i, j] / (sds[..., i] * sds[..., j])
            found[label] = Spread(correlation, f"correlation {between}", "pure number")
    return found


def group_effects(fit: Fitted, grouping: str, level: float) -> pd.DataFrame:
    tails = tails_of(level)
    tables = []
    for name, group, population in _groups(fit):
        if grouping in (group.label, ":".join(group.by)):
            for effect, weights in zip(group.effects, _to_user(fit, name, group), strict=True):
                found = _of_levels(fit, name, population, weights, tails)
                table = pd.DataFrame(found, columns=["mean", "sd", "lower", "upper"])
                names = {
                    "level": group.labels,
                    "side": name,
                    "effect": "intercept" if effect.label == "1" else effect.label,
                }
                tables.append(
                    pd.DataFrame(names).join(table).assign(unit=effect_unit(fit.layout, name, effect))
                )
    if not tables:
        known = dict.fromkeys(group.label for _, group, _ in _groups(fit))
        raise ValueError(
            f"The model has no group term for {grouping!r}; its groupings are: {listing(known)}."
        )
    return pd.concat(tables, ignore_index=True).set_index("level").rename_axis(grouping)


def effects_by_level(fit: Fitted, w: np.ndarray, u: np.ndarray) -> dict[str, tuple[Group, np.ndarray]]:
    """Return each effect's grouping and its (..., levels) draws, by a name such as "mean.(x | g)"."""
    found = {}
    for name, group, population in _groups(fit):
        values = _to_user(fit, name, group) @ population.of(w if name == "mean" else u)
        for i, effect in enumerate(group.effects):
            found[f"{name}.({effect.label} | {group.label})"] = group, values[..., i, :]
    return found


def _groups(fit: Fitted) -> Iterator[tuple[str, Group, Population]]:
    for name in SIDES:
        side = fit.layout.side(name)
        yield from (
            (name, *pair) for pair in zip(side.groups, populations(side), strict=True) if pair[0].effects
        )


def _to_user(fit: Fitted, side: str, group: Group) -> np.ndarray:
    return fit.layout.side(side).unit * group.to_user


def _of_levels(
    fit: Fitted, name: str, population: Population, weights: np.ndarray, tails: np.ndarray
) -> np.ndarray:
    """Summarise one weighted sum of each level's effects, as (levels, 4): mean, sd, lower and upper."""
    side, posterior, found = fit.layout.side(name), fit.posterior, []
    eliminated = side.partition
    for part in slices(population.levels, _CELLS_A_CHUNK // (fit.layout.shared_width + posterior.components)):
        level = np.arange(part.start, part.stop)
        shared = np.zeros((len(level), side.shared_width))
        own = np.zeros((len(level), eliminated.effects))
        if population.start == side.shared_width:
            rows = GroupedRows(shared, level, own + weights, eliminated.levels)
        else:
            columns = population.of(np.arange(side.width))[:, level]
            shared[np.arange(len(level)), columns] = weights[:, None]
            rows = GroupedRows(shared, 0 * level, own, eliminated.levels)
        ends = (posterior.linear_quantile(name, rows, q) for q in tails)
        found.append(np.column_stack([*posterior.linear_moments(name, rows), *ends]))
    return np.vstack(found)
