"""Reference charts: the centile curves, and the worm plot that checks them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special, stats

from bayesnoise._util import checks
from bayesnoise.diagnostics.leave_one_out import CHANCE_LEVEL, effective_rows, leave_one_out, regions_of
from bayesnoise.results.fit import Fit
from bayesnoise.results.fitted import Fitted

from . import style
from .inputs import axis_called, variable_called, variables_of
from .panels import NotApplicable, Panel, arrange, one_fit
from .sections import Cut, section_of

CENTILES = (0.004, 0.02, 0.09, 0.25, 0.5, 0.75, 0.91, 0.98, 0.996)  # two thirds of an sd apart
_MOST_LEVELS, _WORMS, _MOST_IN_A_WORM = 12, 6, 400
_BELOW_ZERO = "A curve falls below zero, though no row does; transform='log' prevents that."
_LABEL_GAP = 0.035  # of the panel's height


def centiles(
    fit: Fit,
    *,
    x: str | None = None,
    by: str | None = None,
    q: Sequence[float] = CENTILES,
    at: Mapping[str, Any] | None = None,
    span: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw the rows under the centile curves of a new target, as on a growth chart.

    Args:
        fit: The fit.
        x: The input to draw along; by default the formula's first number.
        by: An input of up to 12 values, for one panel each with its own rows.
        q: The curves' probabilities. By default nine, from the 0.4th centile to the 99.6th.
        at: Values for the other inputs, as in `predictive`.
        span: The lowest and highest x; by default, those of the rows.
        ax: Where to draw a single panel.
    """
    panels = centile_panels(one_fit(fit), x, by, q, at, span)
    return arrange(panels, ax, choose="hold one level with at= in place of by=")


def worm(fit: Fit, *, x: str | None = None, ax: Axes | None = None) -> Figure:
    """Draw how far the leave-one-out residuals lie from a Gaussian's quantiles: a worm plot.

    If the centiles are right, each worm lies flat inside the grey. A shift means a wrong centre, a slope a
    wrong spread, a U skew, and an S wrong tails.

    Args:
        fit: The fit.
        x: An input, for one worm in each of up to six ranges, or in each level. By default, one of all rows.
        ax: Where to draw a single panel.
    """
    fitted = one_fit(fit)
    layout = fitted.layout
    column = None if x is None else axis_called(variables_of([layout]), x).column
    loo = leave_one_out(fitted)
    weights = layout.weights[loo.positions]
    regions = {"All rows": np.ones(len(loo.positions), bool)}
    if column:
        found = regions_of(column, layout.table.values[column.name][loo.positions], weights, _WORMS)
        regions = {f"{style.short(column.name, 20)}: {name}": rows for name, rows in found}
    colour = style.colour_of(fit.method)
    panels = [partial(_draw_worm, name, loo.residual[r], weights[r], colour) for name, r in regions.items()]
    return arrange(panels, ax, choose="leave out x=")


def centile_panels(
    fit: Fitted, x: Any = None, by: str | None = None, q: Any = CENTILES, at: Any = None, span: Any = None
) -> list[Panel]:
    probabilities = sorted({checks.probability("q", each) for each in np.ravel(q)})
    if not probabilities:
        raise ValueError("q is empty; give probabilities, such as [0.03, 0.5, 0.97].")
    cuts = _cuts(fit, x, by, at, span)
    predictions = {title: cut.predict(fit) for title, cut in cuts.items()}
    curves = {title: each.quantile(probabilities) for title, each in predictions.items()}
    dots = {title: cut.dots(fit, cut.track, within=by) for title, cut in cuts.items()}
    heights = [curves[title][:, ~each.extrapolated].ravel() for title, each in predictions.items()]
    shown = np.concatenate([*heights, *(each.y for each in dots.values() if each)])
    limits = shown.min() - 0.04 * np.ptp(shown), shown.max() + 0.04 * np.ptp(shown)

    def draw(title: str, ax: Axes) -> None:
        track, rows, colour = cuts[title].track, dots[title], style.colour_of(fit.method)
        for probability, curve in zip(probabilities, curves[title], strict=True):
            track.line(ax, curve, colour).set(linewidth=2 if probability == 0.5 else 1)
        entries = rows.draw(ax, style.GREY) if rows else {}
        entries |= track.shade(ax, predictions[title].extrapolated)
        track.finish(ax)
        ax.set_ylim(limits)
        style.label(ax, title=title, y=fit.layout.spec.target)
        style.legend(ax, entries)
        _name_curves(ax, probabilities, curves[title][:, -1], colour)
        is_negative = curves[title].min() < 0 < fit.layout.target.min()
        style.footnote(ax, [cuts[title].note, rows.note if rows else "", _BELOW_ZERO * bool(is_negative)])

    return [partial(draw, title) for title in cuts]


def _cuts(fit: Fitted, x: Any, by: str | None, at: Any, span: Any) -> dict[str, Cut]:
    """Return the cut along x for each panel, keyed by the panel's title."""

    def cut(held: Any) -> Cut:
        if isinstance(section := section_of([fit], x, held, span, side="mean"), Cut):
            return _within_rows(section) if span is None else section
        raise NotApplicable("Centile curves run along an input; name one of the model's with x=.")

    if by is None:
        return {"Centiles": cut(at)}
    split = variable_called(cut(at).variables, by, "by")
    if by == x or by in (at or {}):
        raise ValueError(f"by= gives each value of {by!r} a panel, so leave it out of x= and at=.")
    values = np.unique(fit.layout.table.values[by])
    if len(values) > _MOST_LEVELS or split.column.kind == "matrix":
        raise ValueError(
            f"{by!r} takes {len(values):,} values, and by= draws up to {_MOST_LEVELS}; hold one with at=."
        )
    return {
        f"Centiles: {style.short(by, 16)} = {split.describe(value)}": cut({**(at or {}), by: given})
        for value, given in zip(values, split.column.decode(values), strict=True)
    }


def _within_rows(cut: Cut) -> Cut:
    """Trim a cut to the range of the rows, with no extrapolated margin: a chart is read to its very edge."""
    lo, hi = cut.varied.span
    if cut.varied.levels or lo == hi:
        return cut
    return replace(cut, grid=cut.grid[(cut.grid >= lo) & (cut.grid <= hi)])


def _name_curves(ax: Axes, probabilities: list[float], ends: np.ndarray, colour: str) -> None:
    """Label the curves at their right ends, moving labels outward from the middle one if they overlap."""
    bottom, top = ax.get_ylim()
    steps, middle = _LABEL_GAP * np.arange(len(ends)), len(ends) // 2
    places = np.clip((ends - bottom) / (top - bottom), 0, 1) - steps
    places[middle:] = np.maximum.accumulate(places[middle:])
    places[middle::-1] = np.minimum.accumulate(places[middle::-1])
    for probability, place in zip(probabilities, places + steps, strict=True):
        text = style.percent(probability)
        ax.text(1.01, place, text, transform=ax.transAxes, va="center", fontsize=7.5, color=colour)


def _draw_worm(title: str, z: np.ndarray, weights: np.ndarray, colour: str, ax: Axes) -> None:
    order, rows = np.argsort(z), effective_rows(weights)
    expected = special.ndtri((np.cumsum(weights[order]) - weights[order] / 2) / weights.sum())
    deviation, reach = z[order] - expected, max(np.abs(expected).max(), 1)
    grid = np.linspace(-reach, reach, _MOST_IN_A_WORM)
    error = np.sqrt(special.ndtr(grid) * special.ndtr(-grid) / rows) / stats.norm.pdf(grid)
    edge = special.ndtri((1 + CHANCE_LEVEL) / 2) * error
    band = ax.fill_between(grid, -edge, edge, color=style.CHANCE, lw=0)
    ax.axhline(0, color=style.INK, lw=1)
    # Every row in the tails, and fewer in between.
    shown = np.unique(np.searchsorted(expected, grid).clip(max=len(z) - 1))
    style.dots(ax, expected[shown], deviation[shown], colour).set(alpha=0.8)
    height = 1.1 * max(np.abs(deviation).max(), edge.max())
    ax.set_ylim(-height, height)
    style.label(ax, title=title, x="Gaussian quantile", y="residual less that quantile")
    style.legend(ax, {f"range by chance ({style.percent(CHANCE_LEVEL)}), {rows:,} rows": band})
