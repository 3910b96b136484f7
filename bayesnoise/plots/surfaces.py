"""Maps over two inputs, with the others held."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure

from bayesnoise._util import checks
from bayesnoise.design.data.table import Table
from bayesnoise.design.formula.spec import SIDES
from bayesnoise.results.fit import Fit
from bayesnoise.results.fitted import Fitted

from . import style
from .inputs import PlotInput, Track, axis_called, date_ticks, held_note, held_table, thin
from .panels import NotApplicable, Panel, arrange, one_fit
from .sections import held_variables, plottable_inputs

_MAP_POINTS = 32  # along each side of a map


def surface(
    fit: Fit,
    *,
    x: str | None = None,
    y: str | None = None,
    at: Mapping[str, Any] | None = None,
    side: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw the mean and the noise's sd as maps over two inputs. Grey covers where they are extrapolated.

    Args:
        fit: A fit with at least two inputs that are numbers or dates.
        x: The input that runs across; by default the formula's first number.
        y: The input that runs up; by default the next.
        at: Values for the other inputs, as in `predictive`.
        side: Only `"mean"` or only `"noise"`.
        ax: Where to draw a single panel.
    """
    sides = SIDES if side is None else (checks.one_of("side", side, SIDES),)
    return arrange(surface_panels(one_fit(fit), x, y, at, sides), ax, choose="choose it with side=")


@dataclass(frozen=True, eq=False)
class Plane:
    """A plane through the inputs: two run over a grid while the others are held."""

    variables: Mapping[str, PlotInput]
    across: PlotInput
    up: PlotInput

    @cached_property
    def table(self) -> Table:
        x, y = np.meshgrid(*self._grids)
        return held_table(self.variables, {self.across.name: x.ravel(), self.up.name: y.ravel()})

    def draw(self, ax: Axes, values: np.ndarray, outside: np.ndarray, **look: Any) -> Colorbar:
        """Draw `values` as a map, greyed where `outside`. Both have an entry for each row of `table`."""
        grids, shape = self._grids, (_MAP_POINTS, _MAP_POINTS)
        x, y = Track.along(self.across, grids[0]), Track.along(self.up, grids[1])
        mesh = ax.pcolormesh(
            x.places, y.places, values.reshape(shape), shading="gouraud", rasterized=True, **look
        )
        if outside.any():
            shaded = outside.reshape(shape).astype(float)
            ax.contourf(x.places, y.places, shaded, [0.5, 1.5], colors=["#BBBBBB"], alpha=0.6)
        rows = thin(len(self.across.sample), 500)
        places = x.place(self.across.sample[rows], grids[0]), y.place(self.up.sample[rows], grids[1])
        style.dots(ax, *places).set(markersize=2)
        x.finish(ax)
        style.label(ax, y=self.up.name)
        if y.log:
            ax.set_yscale("log")
            style.log_ticks(ax.yaxis)
        if y.date:
            date_ticks(ax.yaxis, y.zone)
        ax.set_ylim(y.places[0], y.places[-1])
        return ax.figure.colorbar(mesh, ax=ax)

    @property
    def _grids(self) -> list[np.ndarray]:
        return [each.even(*each.span, _MAP_POINTS) for each in (self.across, self.up)]


def surface_panels(
    fit: Fitted, x: str | None = None, y: str | None = None, at: Any = None, sides: tuple[str, ...] = SIDES
) -> list[Panel]:
    plane, target = _plane(fit, x, y, at), fit.layout.spec.target
    prediction = fit.unconditional.predict(plane.table)
    note = held_note(each for each in plane.variables.values() if each not in (plane.across, plane.up))

    def draw(side: str, ax: Axes) -> None:
        if side == "mean":
            bar = plane.draw(ax, prediction.mean, prediction.extrapolated, cmap="viridis")
        else:
            sd = np.sqrt(prediction.noise_quantile(0.5))
            bar = plane.draw(ax, sd, prediction.extrapolated, cmap="YlOrBr", vmin=0)
        style.label(bar.ax, y=f"{'mean' if side == 'mean' else 'noise sd'} of {target}")
        style.label(ax, title=side.capitalize())
        style.footnote(ax, [note])

    return [partial(draw, side) for side in sides]


def _plane(fit: Fitted, x: str | None, y: str | None, at: Any) -> Plane:
    variables = held_variables([fit], at)
    free = [name for name in plottable_inputs([fit], variables, "mean") if name not in (at or {})]
    free = [name for name in free if not variables[name].levels and np.ptp(variables[name].span)]
    for name in filter(None, (x, y)):
        if axis_called(variables, name).name not in free or x == y:
            raise ValueError(
                f"{name!r} can't run along an axis; x= and y= take two different numbers or dates, which "
                "vary and which at= does not hold."
            )
    others = iter([name for name in free if name not in (x, y)])
    x, y = x or next(others, None), y or next(others, None)
    if x is None or y is None:
        raise NotApplicable("A surface needs two inputs that are numbers or dates; use predictive and noise.")
    return Plane(variables, variables[x], variables[y])
