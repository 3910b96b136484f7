"""The rows that fit worst, and those that sway the fit."""

import numpy as np
import pandas as pd
from scipy import special, stats

from bayesnoise._util.findings import Finding
from bayesnoise._util.threads import slices
from bayesnoise.inference.posterior import psis
from bayesnoise.results.fitted import Fitted

from .leave_one_out import LeaveOneOut, leave_one_out
from .residuals import FALSE_ALARM, numeric_inputs
from .shape import heavy_tail_remedy

_LISTED, _NAMED, _SCREENED = 10, 5, 100
_FAR_OUT = 3.0  # the least residual of a row that is named with others
_INFLUENTIAL = 1.0  # such a row is named, but is no fault by itself: healthy fits of few rows have several


def examine(fit: Fitted, loo: LeaveOneOut, first: str) -> tuple[pd.DataFrame, Finding]:
    """Return the table of notable rows, and what there is to say of them. `first` is a likelier remedy."""
    layout = fit.layout
    if len(loo.positions) < len(layout):
        loo = leave_one_out(
            fit, np.union1d(_suspects(fit), loo.positions[np.argsort(-loo.influence)[:_LISTED]])
        )
    size = np.abs(loo.residual)
    by_size, by_influence = (np.argsort(-each, kind="stable") for each in (size, loo.influence))
    outlier = _outliers(size, len(layout))
    influential = loo.influence > _INFLUENTIAL
    listed = by_size[np.isin(by_size, [*by_size[:_LISTED], *by_influence[:_NAMED]])]
    columns = {name: getattr(loo, name) for name in ("residual", "log_density", "influence", "khat")}
    table = pd.DataFrame(
        {"target": layout.target[loo.positions], **columns, "outlier": outlier, "influential": influential},
        index=layout.index[loo.positions],
    )
    if not layout.recorded.are_exact:
        recorded = layout.recorded.take(loo.positions)
        kinds = [recorded.is_exact, recorded.sides < 0, recorded.sides > 0]
        table["censored"] = np.select(kinds, ["none", "left", "right"], "interval")

    def named(order: np.ndarray, chosen: np.ndarray, verbs: tuple[str, str]) -> str:
        labels = table.index[order[chosen[order]]].tolist()
        text = ", ".join(repr(each) if isinstance(each, str) else str(each) for each in labels[:_NAMED])
        more = " and others" if len(labels) > _NAMED else ""
        return f"Row {text} {verbs[0]}" if len(labels) == 1 else f"Rows {text}{more} {verbs[1]}"

    if outlier.any():
        sentence = (
            f"{named(by_size, outlier, ('lies', 'lie'))} further from the others' prediction than chance "
            f"allows, with a standardised residual of {'up to ' * int(outlier.sum() > 1)}{size.max():.1f}."
        )
    else:
        sentence = (
            f"{named(by_size, size == size.max(), ('fits', 'fit'))} worst, with a standardised residual of "
            f"{loo.residual[by_size[0]]:.1f}, which chance allows."
        )
        if "censored" in table and table["censored"].iloc[by_size[0]] != "none":
            sentence += (
                " Its target is known only to a range, so that residual is a random one from the range."
            )
    if influential.any():
        sentence += (
            f" {named(by_influence, influential, ('is', 'are'))} influential: the prediction there would be "
            "quite different without that row."
        )
    if outlier.any():
        sentence += f" Check the data; they may be right. {first or heavy_tail_remedy(fit)}"
    limit = psis.limit(fit.posterior.components)
    if rough := int(np.sum(loo.khat > limit)):
        sentence += (
            f" Leave-one-out is rough and too kind for {rough:,} of the {len(size):,} rows examined, "
            f"whose k̂ is above {limit:.2g}."
        )
    return table.iloc[listed], Finding.of_check("rows", sentence, failed=bool(outlier.any()))


def _outliers(size: np.ndarray, rows: int) -> np.ndarray:
    """Mark the residuals that are too large for so many rows: each alone, or the largest few together.

    Chance may allow one residual of 3.6 in 180 rows, but not three.
    """
    largest = np.sort(size)[::-1][:_LISTED]
    together = stats.binom.sf(np.arange(len(largest)), rows, 2 * special.ndtr(-largest))
    too_many = largest[(together < FALSE_ALARM / _LISTED) & (largest > _FAR_OUT)]
    return size >= too_many.min(initial=-special.ndtri(FALSE_ALARM / (2 * rows)))


def _suspects(fit: Fitted) -> np.ndarray:
    """Return the positions of a large fit's rows that lie furthest from the mean, or at an input's ends."""
    layout, centre = fit.layout, fit.posterior.centre
    distance = centre.law.target_map.forward(layout.target)[0]
    for rows in slices(len(layout), 4_000_000 // layout.shared_width):
        table = layout.table.take(rows)
        variance = np.exp(-layout.noise.times(table, centre.u)) + layout.stated_variance(table)
        scale = np.sqrt(np.maximum(variance, layout.floor.least))
        distance[rows] = (distance[rows] - layout.mean.times(table, centre.w)) / scale
    sides = layout.readings.sides
    distance = np.where(sides == 0, np.abs(distance), sides * distance)  # a bound surprises on one side only
    inputs = [layout.table.values[name] for name in numeric_inputs(layout)]
    ends = [find(values) for values in inputs for find in (np.argmin, np.argmax)]
    return np.array([*np.argpartition(distance, -_SCREENED)[-_SCREENED:], *ends])
