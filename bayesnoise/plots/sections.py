"""The rows at which fits are drawn: a cut along one input, or the training rows where there is none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesnoise.design.data.columns import Source
from bayesnoise.design.data.table import Table
from bayesnoise.design.layout.layout import Layout
from bayesnoise.results.fitted import Fitted
from bayesnoise.results.prediction import Prediction
from bayesnoise.results.rows import Rows

from . import style
from .inputs import (
    PlotInput,
    Track,
    axis_called,
    held_note,
    held_table,
    thin,
    thinning_note,
    variable_called,
    variables_of,
)

_MOST_BARS = 200  # more would hide the bands
_MOST_ROWS = 400  # each costs a search for two quantiles of a mixture


@dataclass(frozen=True, eq=False)
class Dots:
    x: np.ndarray
    y: np.ndarray
    sides: np.ndarray  # of censored rows, whose y is a bound
    note: str
    errors: np.ndarray | None = None  # each row's stated error

    def draw(self, ax: Axes, colour: str = style.INK) -> style.Legend:
        entries = style.rows(ax, self.x, self.y, self.sides, colour)
        if self.errors is not None and len(self.errors) <= _MOST_BARS:
            ends = self.y - self.errors, self.y + self.errors
            entries["± stated error"] = ax.vlines(self.x, *ends, color=style.GREY, linewidth=0.8, zorder=1)
        return entries


def _stated_errors(layout: Layout) -> np.ndarray | None:
    return layout.table.values[layout.spec.errors] if layout.spec.errors else None


@dataclass(frozen=True, eq=False)
class Cut:
    """A cut through the inputs: one runs over a grid while the others are held."""

    variables: Mapping[str, PlotInput]
    varied: PlotInput
    grid: np.ndarray
    cropped: bool = False  # there were too many cycles to draw

    @property
    def track(self) -> Track:
        return Track.along(self.varied, self.grid)

    @property
    def note(self) -> str:
        held = held_note(each for each in self.variables.values() if each is not self.varied)
        return f"{held} {'The last cycles are shown; span= draws others.' * self.cropped}".strip()

    @property
    def x(self) -> np.ndarray | None:
        """The x at which to evaluate a known truth: the grid if the only input is a number, or else None."""
        return self.grid if len(self.variables) == 1 and self.varied.column.kind == "number" else None

    def predict(self, fit: Fitted) -> Prediction:
        return fit.unconditional.predict(self._table(fit, self.grid))

    def dots(self, fit: Fitted, track: Track, within: str | None = None) -> Dots | None:
        """Return the training rows as dots, or None if this fit lacks the varied input.

        With other inputs, each row keeps its standardised residual and moves to the held values.
        `within` names an input, and keeps only the rows that have its held value.
        """
        fit = fit.unconditional
        layout, name = fit.layout, self.varied.name
        if name not in layout.columns:
            return None
        if within:
            layout = layout.on(
                layout.table.take(layout.table.values[within] == self.variables[within].typical)
            )
        if self.cropped and (inside := layout.table.values[name] >= self.grid[0]).any():
            layout = layout.on(layout.table.take(inside))
        shown = layout.on(layout.table.take(thin(len(layout))))
        x = self.varied.read(layout.columns[name].decode(shown.table.values[name]))
        y, errors = shown.target, _stated_errors(shown)
        note = thinning_note(len(shown), len(layout)) + " An interval is drawn at its middle." * bool(
            layout.spec.upper
        )
        if len(layout.inputs) > 1 + bool(within):
            # A new level's band holds the spread between levels, so the rows keep their own.
            new = [
                key for key, each in self.variables.items() if each.levels and each.typical not in each.levels
            ]
            kept = {key: shown.table.values[key] for key in new if key in layout.columns}
            law = fit.posterior.centre.law
            tables = shown.table, self._table(fit, x).having(kept)
            (own, own_scale), (held, held_scale) = (
                fit.map_rows(each, _centre_and_scale, 2) for each in tables
            )
            y = law.target(held + (law.target_map.forward(y)[0] - own) * held_scale / own_scale)
            note, errors = f"Rows are adjusted to match. {note}", None
        return Dots(track.place(x, self.grid), y, shown.recorded.sides, note, errors)

    def _table(self, fit: Fitted, values: np.ndarray) -> Table:
        table = held_table(self.variables, {self.varied.name: values})
        layout = fit.layout.without_history()
        # By way of the users' form, because two fits may store one column differently.
        return layout.read(
            {name: self.variables[name].column.decode(v) for name, v in table.values.items()},
            exclude=[name for name in table.excluded if name in layout.label_columns],
        )


def _centre_and_scale(rows: Rows) -> list[np.ndarray]:
    """Return each row's centre and scale on the transformed target, where all rows' noise has one shape."""
    mixture = rows.mixture
    return [mixture.average(mixture.means), np.exp(mixture.average(np.log(mixture.noise)) / 2)]


@dataclass(frozen=True, eq=False)
class RowsInOrder:
    """Training rows with their own inputs, for a model that has no input to cut along."""

    track: Track
    positions: np.ndarray
    rows: int
    x: np.ndarray | None = None

    @property
    def note(self) -> str:
        return thinning_note(len(self.positions), self.rows)

    def predict(self, fit: Fitted) -> Prediction:
        """Predict the rows without their stated errors, which the dots show as bars."""
        table, errors = self._table(fit), fit.layout.spec.errors
        return fit.unconditional.predict(table.having({errors: np.zeros(len(table))} if errors else {}))

    def dots(self, fit: Fitted, track: Track) -> Dots:
        shown = fit.layout.on(self._table(fit))
        return Dots(track.places, shown.target, shown.recorded.sides, "", _stated_errors(shown))

    def _table(self, fit: Fitted) -> Table:
        if len(fit.layout) != self.rows:
            raise ValueError(
                "These fits can only be drawn row by row, and their rows differ; plot them apart."
            )
        return fit.layout.table.take(self.positions)


Section = Cut | RowsInOrder


def section_of(
    fits: Sequence[Fitted], x: Any, at: Mapping[str, Any] | None, span: Any, *, side: str
) -> Section:
    """Return where to draw the fits: a cut along one input, or else the training rows in order.

    `side` says which formula has the first claim on the default input.
    """
    variables = held_variables(fits, at)
    if x is None:
        x = next((name for name in plottable_inputs(fits, variables, side) if name not in (at or {})), None)
    if not isinstance(x, str):
        if at or span is not None:
            raise ValueError("at= and span= need an input left to draw along, named by x=; leave them out.")
        return _rows_in_order(fits[0], x)
    varied = axis_called(variables, x)
    if x in (at or {}) or (varied.levels and span is not None):
        raise ValueError(
            f"{x!r} runs along the axis, so at= can't hold it, and span= suits only numbers and dates."
        )
    grid = varied.grid(span)
    cropped = span is None and grid[0] > varied.span[0] + varied.period
    return Cut(variables, varied, grid, bool(cropped))


def held_variables(fits: Sequence[Fitted], at: Mapping[str, Any] | None) -> dict[str, PlotInput]:
    """The fits' inputs, with the values of `at` as their typical ones."""
    variables = variables_of(fit.layout.without_history() for fit in fits)
    if not isinstance(at, Mapping | None):
        raise TypeError(f"at is {at!r}; give a mapping from inputs to values, such as {{'site': 'north'}}.")
    for name, value in (at or {}).items():
        variables[name] = variable_called(variables, name, "at").held_at(value)
    for name in at or {}:
        if variables[name].column.is_open:
            variables |= _within_level(fits[0].layout, variables[name], variables, at or {})
    return variables


def _within_level(
    layout: Layout, grouping: PlotInput, variables: Mapping[str, PlotInput], at: Mapping[str, Any]
) -> dict[str, PlotInput]:
    """Return the inputs that have one value in all the rows of the held level, as a subject's arm has."""
    if grouping.name not in layout.table.values:
        return {}
    rows = layout.table.take(layout.table.values[grouping.name] == grouping.typical)
    return {
        name: replace(variables[name], typical=values[0], averaged=False)
        for name, values in rows.values.items()
        if name in variables and name not in at and len(values) > 1 and (values == values[0]).all()
    }


def plottable_inputs(fits: Sequence[Fitted], variables: Mapping[str, PlotInput], side: str) -> list[str]:
    """Name the inputs that can run along an axis, those of `side` first; in each, numbers before factors."""
    names: list[str] = []
    for each in (side, "noise" if side == "mean" else "mean"):
        terms = (term for fit in fits for term in fit.layout.side(each).terms)
        used = [one.column for term in terms if term.spec.kind != "basis" for one in term.spec.all_inputs]
        names += sorted(used, key=lambda name: bool(variables[name].levels))
    return list(dict.fromkeys(names))


def row_values(fit: Fitted, x: Any) -> tuple[PlotInput, np.ndarray]:
    """Read a user's own x, one number or date for each training row. Return its input and its values."""
    rows, name = len(fit.layout), str(getattr(x, "name", None) or "x")
    x = fit.layout.table.align(x, "x")
    if np.shape(x) != (rows,):
        raise ValueError(
            f"x has shape {np.shape(x)}; name an input, or give a value for each of the {rows:,} rows."
        )
    column, values = Source({name: x}).learn(name, "number")
    if np.isnan(values).any():
        raise ValueError("x has missing values; give one for each training row.")
    return PlotInput(column, values, np.median(values), (values.min(), values.max())), values


def _rows_in_order(fit: Fitted, x: Any) -> RowsInOrder:
    layout, positions = fit.layout, thin(len(fit.layout), _MOST_ROWS)
    if x is not None:
        variable, values = row_values(fit, x)
        positions = positions[np.argsort(values[positions])]
        track = replace(Track.along(variable, values[positions]), has_margins=True)
        return RowsInOrder(track, positions, len(layout), values[positions])
    if not layout.mean.terms:
        return RowsInOrder(Track("row", positions, has_margins=True), positions, len(layout))
    mean = fit.unconditional.predict(layout.table.take(positions)).mean
    track = Track(f"fitted mean of {layout.spec.target}", np.sort(mean), has_margins=True)
    return RowsInOrder(track, positions[np.argsort(mean)], len(layout))
