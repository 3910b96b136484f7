"""Each term's effect on the mean and on the noise."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from bayesnoise._util import checks
from bayesnoise.design.data.columns import listing
from bayesnoise.design.data.table import Table
from bayesnoise.design.formula.spec import SIDES
from bayesnoise.design.layout.side import Side
from bayesnoise.design.layout.support import Cells, Range
from bayesnoise.design.layout.units import centres_of
from bayesnoise.design.terms.bases import GivenColumns, Levels
from bayesnoise.design.terms.process import Process
from bayesnoise.design.terms.term import Term
from bayesnoise.results.fit import Fit
from bayesnoise.results.fitted import Fitted

from . import style
from .groups import group_panels
from .inputs import PlotInput, Track, held_note, held_table, strongest, sway, thin, variables_of
from .panels import NotApplicable, Panel, arrange, one_fit
from .surfaces import Plane

_MOST_PANELS = 18
_MOST_CURVES = 40
_CYCLE_POINTS, _WEEK = 169, 7


def effects(
    fit: Fit,
    *,
    term: str | None = None,
    side: str | None = None,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Figure:
    """Draw what each term adds to the mean, and the factor by which it multiplies the noise's sd.

    A factor's levels sum to zero, as in the summary, and other effects average zero over the training rows.
    Of more than 18, the largest are drawn.
    A cycle is drawn once. A group term, such as `"(1 | id)"`, has its levels ranked.
    Under a transform, an effect on the mean is what it adds to a target at the median.

    Args:
        fit: The fit.
        term: Only this term, such as `"s(age)"`: its spelling in the formula, less `k=`, `lo=` and `hi=`.
        side: Only `"mean"` or only `"noise"`.
        level: The probability that the intervals hold.
        ax: Where to draw a single panel.
    """
    fitted = one_fit(fit)
    sides = SIDES if side is None else (checks.one_of("side", side, SIDES),)
    groups = group_panels(fitted, sides, level)
    found = effects_of(fitted, sides) if not groups or any(fitted.layout.side(s).terms for s in sides) else []
    if term is not None:
        labels = dict.fromkeys([*(each.label for each in found), *(label for label, _ in groups)])
        groups = [each for each in groups if each[0] == term]
        found = [each for each in found if each.label == term]
        if not found and not groups:
            raise ValueError(f"term is {term!r}; use one of: {listing(labels)}.")
    shown = largest(found, _MOST_PANELS)
    panels = (effect_panels(shown, level) if shown else []) + [panel for _, panel in groups]
    figure = arrange(panels, ax, choose="choose it with term= and side=")
    if len(shown) < len(found):
        figure.suptitle(f"The {len(shown)} largest of {len(found)} effects; term= draws any other")
    return figure


@dataclass(frozen=True, eq=False)
class DrawnEffect:
    """The effect of one term on the mean or on the noise, as a panel draws it."""

    fit: Fitted
    side: str
    term: Term
    columns: np.ndarray
    average: np.ndarray  # of its columns over the training rows; 0 for a term whose levels sum to zero
    size: float  # the effect's sd over the rows: in sds of the target, or in ln sd of the noise

    @property
    def label(self) -> str:
        return self.term.spec.label

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs that the term follows. A Gaussian process has dropped any constant one."""
        inputs = self.term.spec.all_inputs
        if isinstance(basis := self.term.bases[0], Process):
            inputs = tuple(axis.input for axis in basis.axes)
        return list(dict.fromkeys(each.column for each in inputs))

    @property
    def measure(self) -> str:
        layout = self.fit.layout
        if self.side == "noise":
            return f"factor on the noise sd of {layout.subject}"
        return f"change in {layout.spec.target}" + (
            "" if layout.law.is_affine else f" from {self._origin:.3g}"
        )

    def at(self, table: Table, probabilities: Any) -> np.ndarray:
        """Return the effect's posterior quantiles at the table's rows, as (probabilities, rows).

        The data can't tell a shared curve from what all its levels add, so that counts as shared.
        """
        matrix = np.zeros((len(table), self._side.terms_width))
        matrix[:, self.columns] = _own_columns(self._side, self.label, table) - self.average
        for term in self._side.terms:
            is_shared = replace(term.spec, by=None).identity == self.term.spec.identity
            levels = term.bases[0]
            if term.spec.by and isinstance(levels, Levels) and (is_shared or term is self.term):
                of_levels = np.zeros_like(matrix)
                of_levels[:, self._side.columns_of(term.spec.label)[: term.width]] = term.matrix(table)
                for part in term.parts:
                    columns = self._side.block_called(part.label).columns
                    common = _over_levels(of_levels[:, columns], levels)
                    matrix[:, columns] += common if is_shared else -common
        return self._quantiles(matrix @ self._by_term.T, probabilities)

    def of_columns(self, values: np.ndarray, probabilities: Any) -> np.ndarray:
        matrix = np.zeros((len(values), self._side.terms_width))
        matrix[:, self.columns] = values
        return self._quantiles(matrix, probabilities)

    @cached_property
    def _by_term(self) -> np.ndarray:
        """The map from the engines' coefficients to the terms' own. Row i is what coefficient i adds."""
        return self._side.by_term(np.eye(self._side.terms_width))

    def _quantiles(self, matrix: np.ndarray, probabilities: Any) -> np.ndarray:
        """Return posterior quantiles of the effect, (probabilities, rows), at these rows of the columns.

        In the mean, the median gives way to the posterior mean, so that the curves add up to the prediction.
        """
        posterior = self.fit.posterior
        if self.side == "mean":
            mean = posterior.linear_moments("mean", matrix)[0]
            found = [
                mean if q == 0.5 else posterior.linear_quantile("mean", matrix, q) for q in probabilities
            ]
            if posterior.law.is_affine:
                return self.fit.layout.scale * np.array(found)
            target_map, origin = posterior.centre.law.target_map, np.array(self._origin)
            return target_map.inverse(target_map.forward(origin)[0] + np.array(found)) - origin
        return np.exp([posterior.linear_quantile("noise", -matrix / 2, q) for q in probabilities])

    @cached_property
    def _origin(self) -> float:
        """The median target. Under a transform, an effect in the target's units is measured from there."""
        layout = self.fit.layout
        return float(np.quantile(layout.target, 0.5, weights=layout.table.weights, method="inverted_cdf"))

    @cached_property
    def _side(self) -> Side:
        return self.fit.layout.side(self.side)


def _own_columns(side: Side, label: str, table: Table) -> np.ndarray:
    return np.hstack([term.matrix(table) for term in side.terms if term.spec.label == label])


def _over_levels(values: np.ndarray, levels: Levels) -> np.ndarray:
    """Average columns that come level by level over the levels, and repeat the average for each level."""
    return np.tile(values.reshape(len(values), levels.width, -1).mean(axis=1), levels.width)


def _is_drawn(term: Term) -> bool:
    """Return whether a term gets a panel of its own.

    A patch is drawn with its smooth. An offset is not learnt, and missing() has no axis to run along.
    """
    return not term.is_detail and term.spec.kind not in ("offset", "missing")


def effects_of(fit: Fitted, sides: tuple[str, ...] = SIDES) -> list[DrawnEffect]:
    """Return the effects to draw, in the formulas' order, with each term's on the mean first."""
    layout, found = fit.layout, []
    table = layout.table.take(thin(len(layout)))
    w, u, law = fit.posterior.centre
    spread = np.std(law.target_map.forward(table.values[layout.spec.target])[0]) or 1.0
    scaled = {"mean": (layout.mean, w / spread), "noise": (layout.noise, u / 2)}
    for name in sides:
        side, coefficients = scaled[name]
        coefficients = side.by_term(coefficients)
        for label, term in {each.spec.label: each for each in side.terms if _is_drawn(each)}.items():
            columns, matrix = side.columns_of(label), _own_columns(side, label, table)
            average = np.average(matrix, axis=0, weights=table.weights) * (not term.factors)
            size = float(np.std(matrix @ coefficients[columns]))
            found.append(DrawnEffect(fit, name, term, columns, average, size))
    if not found:
        raise NotApplicable(
            f"There is no term in the {' or the '.join(sides)}, only a constant: no effect to draw."
        )
    order = [each.label for each in found]
    return sorted(found, key=lambda each: order.index(each.label))


def largest(found: list[DrawnEffect], most: int) -> list[DrawnEffect]:
    kept = sorted(found, key=lambda each: -each.size)[:most]
    return [each for each in found if each in kept]


def effect_panels(found: list[DrawnEffect], level: float = 0.9) -> list[Panel]:
    variables = variables_of([found[0].fit.layout.without_history()])
    return [partial(_draw, each, variables, style.median_and_ends(level)) for each in found]


def _draw(effect: DrawnEffect, variables: dict[str, PlotInput], probabilities: np.ndarray, ax: Axes) -> None:
    # The axis takes a number, or else the factor with most levels. A factor may split it into curves.
    inputs = [variables[name] for name in effect.inputs]
    if effect.term.spec.kind in ("s", "gp") and len(inputs) > 2:
        chosen = strongest(effect.inputs, sway(effect.fit, effect.side), 2)
        inputs.sort(key=lambda each: each.name not in chosen)
    first, *others = sorted(inputs, key=lambda each: -len(each.levels) if each.levels else -np.inf)
    second = min(others, key=lambda each: not each.levels, default=None)
    notes = [held_note(each for each in others if each is not second)]
    style.label(ax, title=f"{effect.side.capitalize()}: {effect.label}")
    if second and not second.levels:
        _draw_map(effect, variables, first, second, ax)
    else:
        if isinstance(basis := effect.term.bases[0], GivenColumns):
            _draw_columns(effect, basis, probabilities, ax)
            entries = {}
        else:
            entries = _draw_curves(effect, variables, first, second, probabilities, ax)
        _effect_axis(effect, ax)
        style.legend(ax, entries)
        if second and second.levels and len(second.levels) > len(style.PALETTE):
            notes.append(
                f"Curves for {min(len(second.levels), _MOST_CURVES)} of {len(second.levels):,} levels."
            )
    if effect.term.spec.kind == "s" and others:
        notes.append("This adds to its inputs' own effects.")
    side = effect.fit.layout.side(effect.side)
    if effect.term.spec.kind == "product" and (centres := centres_of(effect.fit.layout, side, effect.term)):
        notes.append(f"At {centres}; the summary gives it at 0.")
    style.footnote(ax, notes)


def _draw_curves(
    effect: DrawnEffect,
    variables: dict[str, PlotInput],
    along: PlotInput,
    by: PlotInput | None,
    probabilities: np.ndarray,
    ax: Axes,
) -> style.Legend:
    period = None if effect.term.spec.inputs[0].wrapper else effect.term.spec.period
    along = replace(along, period=np.inf)
    if period and np.ptp(along.span) > period:
        along = _one_cycle(along, period)
        grid = along.even(*along.span, _CYCLE_POINTS)
    else:
        grid = along.grid()
    colour = style.colour_of(effect.fit.method)
    track = Track.along(along, grid)
    tables = {"": held_table(variables, {along.name: grid})}
    if by and by.levels:
        levels = by.grid()[thin(len(by.levels), _MOST_CURVES)]
        tables = {
            by.levels[each]: held_table(variables, {along.name: grid, by.name: np.full(len(grid), each)})
            for each in levels
        }
    few, width = len(tables) <= len(style.PALETTE), 0.6 / len(tables)
    curves = {name: effect.at(each, probabilities if few else [0.5]) for name, each in tables.items()}
    track, entries = track.sorted_by(next(iter(curves.values()))[0]), {}
    for position, (name, (median, *ends)) in enumerate(curves.items()):
        own = track.dodged(position, len(tables))
        if not few:
            own.line(ax, median, colour, width=width).set(linewidth=1, alpha=0.5)
            continue
        colour = style.PALETTE[position] if by else colour
        own.band(ax, ends, colour, 0.25 / len(tables) ** 0.4, width=width)
        entries[name] = own.line(ax, median, colour, width=width)
    outside = _outside(effect, next(iter(tables.values())), [along.name])
    entries = (entries if by else {}) | track.shade(ax, outside)
    if not along.levels:
        rug = track.place(along.sample[thin(len(along.sample), 300)], grid)
        floor = ax.get_xaxis_transform()
        ax.plot(rug, np.zeros(len(rug)), "|", color=style.GREY, alpha=0.4, ms=9, transform=floor)
    track.finish(ax)
    if track.date and period == _WEEK:
        zone = pd.Timestamp(0, tz=track.zone).tzinfo
        ax.xaxis.set(major_locator=dates.DayLocator(tz=zone), major_formatter=dates.DateFormatter("%a", zone))
    return entries


def _one_cycle(along: PlotInput, period: float) -> PlotInput:
    """Return the input cut down to its first cycle, with every row moved to its phase there."""
    lo = along.span[0]
    return replace(along, span=(lo, lo + period), sample=lo + np.mod(along.sample - lo, period))


def _draw_columns(effect: DrawnEffect, basis: GivenColumns, probabilities: np.ndarray, ax: Axes) -> None:
    median, *ends = effect.of_columns(np.eye(basis.width) / basis.scale, probabilities)
    names = tuple(map(str, range(1, basis.width + 1)))
    track = Track(f"column of {basis.column}, raised by 1", np.arange(basis.width), names)
    track.band(ax, ends, style.colour_of(effect.fit.method), 0.25)
    track.line(ax, median, style.colour_of(effect.fit.method))
    track.finish(ax)


def _draw_map(
    effect: DrawnEffect, variables: dict[str, PlotInput], across: PlotInput, up: PlotInput, ax: Axes
) -> None:
    plane = Plane(variables, across, up)
    median = effect.at(plane.table, [0.5])[0]
    outside = _outside(effect, plane.table, [across.name, up.name])
    values = np.log(median) if effect.side == "noise" else median
    bar = plane.draw(ax, values, outside, cmap="PuOr_r", norm=CenteredNorm())
    if effect.side == "noise":
        bar.ax.yaxis.set_major_formatter(lambda value, _: f"{np.exp(value):.3g}")
    style.label(bar.ax, y=effect.measure)


def _outside(effect: DrawnEffect, table: Table, names: list[str]) -> np.ndarray:
    """Mark the rows that are extrapolated in the named inputs, whatever the others are held at."""
    outside, period = np.zeros(len(table), bool), effect.term.spec.period
    for support in effect.fit.layout.supports:
        if (isinstance(support, Range) and support.input.column in names and support.period == period) or (
            isinstance(support, Cells) and {axis.input.column for axis in support.axes} <= set(names)
        ):
            outside |= support.outside(table)
    return outside


def _effect_axis(effect: DrawnEffect, ax: Axes) -> None:
    ax.axhline(effect.side == "noise", color=style.GREY, lw=0.8, zorder=1)
    style.label(ax, y=effect.measure)
    if effect.side == "noise":
        ax.set_yscale("log")
        ax.set_ylim(min(ax.get_ylim()[0], 0.8), max(ax.get_ylim()[1], 1.25))
        style.log_ticks(ax.yaxis)
