"""A fit's inputs as plot axes: their ranges, their typical values, and how to draw along them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes

from bayesnoise.design.data.columns import Column, Source, listing
from bayesnoise.design.data.kinds import level_label
from bayesnoise.design.data.table import Table
from bayesnoise.design.data.times import zone_of
from bayesnoise.design.formula.syntax import Input
from bayesnoise.design.layout.detail import rows_in_detail
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.support import Range
from bayesnoise.design.terms.bases import Levels
from bayesnoise.diagnostics.leave_one_out import sample_of
from bayesnoise.results.fitted import Fitted

from . import style

MOST_DOTS = 2_000
_SHUFFLED = 500  # rows
_GRID_POINTS = 120
_FEW_CYCLES, _POINTS_A_CYCLE = 4, 12
_CYCLIC_POINTS = 2_000  # by default; a span that is asked for gets ten times as many
_DENSE = 400  # points, from which a thick line would hide its band
_FEW_LEVELS = 30
_LONG_NUMBER = 1e4  # from here on, the usual number of ticks would run together in a small panel
_MARGIN = 0.04  # of the range, drawn beyond each end


def thin(n: int, most: int = MOST_DOTS) -> np.ndarray:
    return sample_of(n, most)


def thinning_note(shown: int, rows: int) -> str:
    return f"{shown:,} of {rows:,} rows are shown." if shown < rows else ""


@dataclass(frozen=True, eq=False)
class PlotInput:
    """An input column. Values are as a `Table` stores them."""

    column: Column
    sample: np.ndarray  # its values in a thinning of the training rows
    typical: Any  # the median, or a factor's most common level
    span: tuple[float, float] = (0.0, 0.0)
    levels: Mapping[float, str] | None = None  # a factor's
    log: bool = False
    averaged: bool = False  # a grouping that is held at no level, and so has no effect
    period: float = np.inf  # of its shortest cycle
    sharp: tuple[float, ...] = ()  # its values in rows that lie on local detail

    @classmethod
    def of(cls, layout: Layout, name: str) -> "PlotInput":
        column = layout.columns[name]
        table = layout.table.take(thin(len(layout), 10 * MOST_DOTS))
        sample = table.values[name]
        if column.kind == "matrix":
            return cls(column, sample, np.average(sample, axis=0, weights=table.weights))
        if levels := _levels(layout, column):
            values, codes = np.unique(sample, return_inverse=True)
            commonest = values[np.bincount(codes, table.weights).argmax()]
            return cls(column, sample, commonest, levels=levels, averaged=column.is_optional)
        ends = [layout.table.values[name].min(), layout.table.values[name].max()]
        for each in layout.supports:  # an updated fit holds only its new rows, but knows the first range
            if isinstance(each, Range) and each.input.column == name and not each.period:
                ends += [_stored(each.input, end) for end in (each.lo, each.hi)]
        is_logged = any(each.column == name and each.wrapper == "log" for each in layout.spec.inputs)
        log = is_logged and min(ends) > 0  # with lo=, a log takes any number
        median = np.quantile(sample, 0.5, weights=table.weights, method="inverted_cdf")
        own = [each.spec for each in layout.terms if each.spec.period]
        periods = [each.period or np.inf for each in own if each.inputs[0] == Input(name)]
        sharp = np.unique(layout.table.values[name][rows_in_detail(layout)])
        found = cls(column, sample, median, (min(ends), max(ends)), log=log, period=min([np.inf, *periods]))
        return replace(found, sharp=tuple(sharp[:: len(sharp) // _GRID_POINTS + 1]))

    @property
    def name(self) -> str:
        return self.column.name

    def read(self, values: Iterable[Any]) -> np.ndarray:
        """Convert a user's values of this input to their stored form."""
        stored = Source({self.name: list(values)}).read(self.column)
        if np.isnan(stored).any():
            raise ValueError(f"A value given for {self.name!r} is missing; give one that it could take.")
        return stored

    def held_at(self, value: Any) -> "PlotInput":
        """Return this input with `value` as its typical one. A grouping may be held at a new level."""
        held = replace(self, column=Source({self.name: [value]}).with_new_levels(self.column), averaged=False)
        return replace(held, typical=held.read([value])[0])

    def grid(self, span: Any = None) -> np.ndarray:
        """Return the values to draw at: every level, or points over the span, denser where the rows are."""
        if self.levels:
            return np.array(list(self.levels))
        lo, hi = self._with_margins() if span is None else self._checked(span)
        if hi - lo > _FEW_CYCLES * self.period and len(points := self._steps(lo, hi, span is None)) > 1:
            return points
        even = self.even(lo, hi, _GRID_POINTS)
        points = np.concatenate(
            [even, self.span, self.sharp, np.quantile(self.sample, np.linspace(0, 1, _GRID_POINTS // 3))]
        )
        return np.unique(points[(points >= lo) & (points <= hi)])

    def even(self, lo: float, hi: float, n: int) -> np.ndarray:
        return np.geomspace(lo, hi, n) if self.log else np.linspace(lo, hi, n)

    def describe(self, value: Any) -> str:
        if self.column.kind == "matrix":
            return "fixed values"
        if self.levels:
            return style.short(level_label(self.column.decode(np.array([value]))[0]), 24)
        if self.column.kind == "date":
            return f"{self.column.decode(np.array([value]))[0]:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"

    def _steps(self, lo: float, hi: float, may_crop: bool) -> np.ndarray:
        """Return evenly spaced points from lo to hi, close enough to follow the cycle.

        They keep in step with evenly spaced rows, so that none lies between two of those.
        """
        gap, last = np.diff(np.unique(self.sample)).min(initial=self.period / 2), self.span[1]
        step = gap * max(self.period / _POINTS_A_CYCLE // gap, 1)
        if may_crop and hi - lo > _CYCLIC_POINTS * step:
            lo, hi = last - _CYCLIC_POINTS * step, last
        step = max(step, (hi - lo) / (10 * _CYCLIC_POINTS))
        return last + step * np.arange(np.ceil((lo - last) / step), np.floor((hi - last) / step) + 1)

    def _with_margins(self) -> tuple[float, float]:
        lo, hi = self.span
        if self.log:
            return lo / (hi / lo) ** _MARGIN, hi * (hi / lo) ** _MARGIN
        margin = _MARGIN * (hi - lo) or 1.0
        return max(lo - margin, 0 if lo >= 0 else -np.inf), hi + margin

    def _checked(self, span: Any) -> tuple[float, float]:
        ends = self.read(span) if np.shape(span) == (2,) else None
        if ends is None or ends[0] >= ends[1] or (self.log and ends[0] <= 0):
            which = "positive values" if self.log else "values"
            raise ValueError(f"span is {span!r}; give two {which} of {self.name!r}, the lower one first.")
        return ends[0], ends[1]


def variables_of(layouts: Iterable[Layout]) -> dict[str, PlotInput]:
    """All the designs' inputs. One that is a factor or under a log in any design is so here."""
    found: dict[str, PlotInput] = {}
    for layout in layouts:
        for column in layout.inputs:
            new = PlotInput.of(layout, column.name)
            old = found.setdefault(column.name, new)
            if new.averaged or (new.levels and not old.levels):
                found[column.name] = new
            elif not old.levels:
                span = min(old.span[0], new.span[0]), max(old.span[1], new.span[1])
                log = (old.log or new.log) and span[0] > 0
                period = min(old.period, new.period)
                found[column.name] = replace(old, span=span, log=log, period=period)
    return found


def variable_called(variables: Mapping[str, PlotInput], name: str, argument: str) -> PlotInput:
    if name not in variables:
        raise ValueError(
            f"{argument} names {name!r}, which is not an input; the inputs are {listing(variables)}."
        )
    return variables[name]


def axis_called(variables: Mapping[str, PlotInput], x: str) -> PlotInput:
    if variable_called(variables, x, "x").column.kind == "matrix":
        raise ValueError(f"{x!r} is a matrix; give x= as one number for each training row instead.")
    return variables[x]


def held_table(variables: Mapping[str, PlotInput], varied: Mapping[str, np.ndarray]) -> Table:
    """Rows in which the `varied` inputs take those values, and the others their typical ones."""
    n = len(next(iter(varied.values())))
    held = {name: np.repeat([each.typical], n, axis=0) for name, each in variables.items()}
    averaged = tuple(name for name, each in variables.items() if each.averaged and name not in varied)
    return Table(held | dict(varied), pd.RangeIndex(n), excluded=averaged)


def sway(fit: Fitted, side: str) -> dict[str, float]:
    """How much each input matters to a side's terms: the sd of the change when its column is shuffled."""
    table = fit.layout.table.take(thin(len(fit.layout), _SHUFFLED))
    order = np.random.default_rng(0).permutation(len(table))
    coefficients = fit.posterior.centre.w if side == "mean" else fit.posterior.centre.u
    start = 1
    changes: dict[str, np.ndarray] = {}
    for term in fit.layout.side(side).terms:
        own = coefficients[start : start + term.width, None]
        start = start + term.width
        own = own if term.transform is None else term.transform @ own
        before = term.rows(table).dot(own)
        for name in {each.column for each in term.spec.all_inputs}:
            after = term.rows(table.having({name: table.values[name][order]})).dot(own)
            changes[name] = changes.get(name, 0) + after - before
    return {name: float(np.std(each)) for name, each in changes.items()}


def strongest(names: Sequence[str], sways: Mapping[str, float], most: int) -> list[str]:
    """Return the `most` names of greatest sway, in the order given."""
    kept = sorted(names, key=lambda name: -sways[name])[:most]
    return [name for name in names if name in kept]


def held_note(held: Iterable[PlotInput], most: int = 5) -> str:
    parts = [
        f"{style.short(each.name, 24)} = {'its average' if each.averaged else each.describe(each.typical)}"
        for each in held
    ]
    more = f" and {len(parts) - most} more" if len(parts) > most else ""
    return f"Held at {', '.join(parts[:most])}{more}." if parts else ""


@dataclass(frozen=True, eq=False)
class Track:
    """The x axis of a panel, and the places along it at which curves have values."""

    title: str
    places: np.ndarray
    names: tuple[str, ...] = ()  # of a factor's levels, from left to right
    log: bool = False
    date: bool = False
    zone: str | None = None
    has_margins: bool = False  # its ends are rows, which the frame would cut in half

    @classmethod
    def along(cls, variable: PlotInput, values: np.ndarray) -> "Track":
        if variable.levels:
            return cls(variable.name, np.arange(len(values)), tuple(variable.levels[each] for each in values))
        date = variable.column.kind == "date"
        places, zone = values + date * _epoch(), zone_of(variable.column.clock)
        return cls(variable.name, places, log=variable.log and not date, date=date, zone=zone)

    def sorted_by(self, curve: np.ndarray) -> "Track":
        """Return the track with its levels in the order of `curve`, if they are many. That reads better."""
        if len(self.names) <= _FEW_LEVELS:
            return self
        order = np.argsort(curve, kind="stable")
        title = f"{self.title} ({len(order):,} levels, sorted)"
        return Track(title, np.argsort(order), tuple(self.names[i] for i in order))

    def dodged(self, position: int, count: int) -> "Track":
        """Return the track shifted for one of `count` series, which stand side by side at each level."""
        shift = (position - (count - 1) / 2) * 0.7 / count if self._few_levels else 0
        return replace(self, places=self.places + shift)

    def place(self, values: np.ndarray, grid: np.ndarray) -> np.ndarray:
        """Return the places of rows on the axis. Rows of one level are spread out.

        `grid` has the input's value at each of this track's places.
        """
        if not self.names:
            return values + self.date * _epoch()
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(values))
        return self.places[np.searchsorted(grid, values)] + jitter

    def line(self, ax: Axes, y: np.ndarray, colour: str, *, width: float = 0.6, dashes: Any = "-") -> Any:
        if self._few_levels:
            return ax.hlines(y, self.places - width / 2, self.places + width / 2, colour, lw=2.2, zorder=3)
        order = np.argsort(self.places)
        weight = 1.8 if self.names or len(y) < _DENSE else 0.6
        return ax.plot(self.places[order], y[order], color=colour, lw=weight, ls=dashes, zorder=3)[0]

    def band(self, ax: Axes, ends: Any, colour: str, alpha: float, *, width: float = 0.6) -> Any:
        """Fill between two curves. None where the method gives no interval."""
        lower, upper = np.where(np.isfinite(ends), ends, np.nan)
        if np.isnan(lower + upper).all():
            return None
        look: dict[str, Any] = {"color": colour, "alpha": alpha, "lw": 0}
        if self._few_levels:
            x = (self.places[:, None] + [-width / 2, width / 2, np.nan]).ravel()
            return ax.fill_between(x, np.repeat(lower, 3), np.repeat(upper, 3), **look)
        order = np.argsort(self.places)
        step: Any = "mid" if self.names else None
        return ax.fill_between(self.places[order], lower[order], upper[order], step=step, **look)

    def shade(self, ax: Axes, outside: np.ndarray) -> style.Legend:
        """Shade where the curves are extrapolated, up to the nearest place where they are not."""
        if not outside.any():
            return {}
        if self.names:
            x = (self.places[:, None] + [-0.5, 0.5, np.nan]).ravel()
            where = np.repeat(outside, 3)
        else:
            x, where = self.places, np.convolve(outside, np.ones(3))[1:-1] > 0
        whole_height = ax.get_xaxis_transform()
        area = ax.fill_between(
            x, 0, 1, where.tolist(), transform=whole_height, color=style.SHADE, lw=0, zorder=0
        )
        return {"extrapolated": area}

    def finish(self, ax: Axes) -> None:
        style.label(ax, x=f"{self.title} (log scale)" if self.log else self.title)
        if self.names:
            style.name_ticks(ax, self.names)
            return
        if self.log:
            ax.set_xscale("log")
        elif not self.date and np.abs(self.places).max() >= _LONG_NUMBER:
            ax.locator_params("x", nbins=4)
        if np.ptp(self.places) > 0 and not self.has_margins:
            ax.set_xlim(self.places.min(), self.places.max())
        if self.log:
            style.log_ticks(ax.xaxis)
        if self.date:
            date_ticks(ax.xaxis, self.zone)

    @property
    def _few_levels(self) -> bool:
        return 0 < len(self.names) <= _FEW_LEVELS


def date_ticks(axis: Any, zone: str | None) -> None:
    tz = pd.Timestamp(0, tz=zone).tzinfo
    locator = dates.AutoDateLocator(tz, minticks=3, maxticks=8)
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, tz))


def _epoch() -> float:
    """Return matplotlib's number for 1 January 1970, from which stored dates count days.

    Matplotlib counts from an epoch that a user can move.
    """
    return float(dates.date2num(np.datetime64("1970-01-01")))


def _stored(each: Input, value: float) -> float:
    """Return the stored value behind a term's input, undoing `Table.of`. Rounding keeps a zero a zero."""
    if each.wrapper != "log":
        return value
    if each.lo is not None and value < np.log(each.lo):
        return each.lo * round(1 + value - np.log(each.lo), 12)
    return np.exp(value)


def _levels(layout: Layout, column: Column) -> dict[float, str]:
    for term in layout.terms:
        for basis in term.bases:
            if isinstance(basis, Levels) and basis.column == column.name:
                return dict(zip(basis.values, basis.labels, strict=True))
    return {float(i): level for i, level in enumerate(column.levels)}
