"""Panels, and the figures that hold them. A plot lays its panels out in a grid, and a report one by one."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib.figure
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine

from bayesnoise.comparison.names import written
from bayesnoise.results.fit import Fit, fitted_of
from bayesnoise.results.fitted import Fitted

Panel = Callable[[Axes], None]
PANEL_SIZE = (5.0, 3.6)  # inches; the text is still readable when a phone shrinks a panel to its width


class NotApplicable(ValueError):
    """The plot has no meaning for this fit. A report leaves such a plot out."""


class Figure(matplotlib.figure.Figure):
    """A figure that pyplot does not hold on to, and that a notebook shows as a cell's value."""

    def _repr_png_(self) -> bytes:
        return as_png(self)


def as_png(figure: matplotlib.figure.Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi="figure")
    return buffer.getvalue()


def arrange(
    panels: Sequence[Panel], ax: Axes | None = None, *, choose: str = "", columns: int | None = None
) -> matplotlib.figure.Figure:
    """Draw the panels in a new figure, or the only one on `ax`. `choose` says how to ask for one panel."""
    if ax is not None:
        if not isinstance(ax, Axes):
            raise TypeError(f"ax is a {type(ax).__name__}; pass one matplotlib Axes.")
        if len(panels) > 1:
            raise ValueError(f"This plot has {len(panels)} panels and ax= takes one; {choose}.")
        panels[0](ax)
        return ax.figure.figure
    columns = min(columns or (2 if len(panels) <= 4 else 3), len(panels))
    rows = math.ceil(len(panels) / columns)
    size = (6.8, 4.2) if len(panels) == 1 else (columns * PANEL_SIZE[0], rows * PANEL_SIZE[1])
    figure = Figure(size, layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.1))
    for position, panel in enumerate(panels, 1):
        panel(figure.add_subplot(rows, columns, position))
    return figure


def one_fit(fit: Any) -> Fitted:
    if not isinstance(fit, Fit):
        hint = ", such as one of its .fits" if hasattr(fit, "fits") else ", which Model.fit returns"
        raise TypeError(f"This plot takes one Fit, not a {type(fit).__name__}; pass a Fit{hint}.")
    return fitted_of(fit)


def named_fits(result: Any) -> dict[str, Fitted]:
    """The fits of a comparison or a mapping by name, or a lone fit under its method's."""
    fits = {result.method: result} if isinstance(result, Fit | Fitted) else getattr(result, "fits", result)
    if not isinstance(fits, Mapping) or not all(isinstance(each, Fit | Fitted) for each in fits.values()):
        raise TypeError(
            f"Can't plot this {type(result).__name__}; pass a Fit, a comparison or a mapping of fits."
        )
    if not fits:
        raise NotApplicable("There is no fit to plot; if this is a comparison, its .warnings say why.")
    found = {written(name): fitted_of(fit) if isinstance(fit, Fit) else fit for name, fit in fits.items()}
    if len(targets := {fit.layout.spec.target for fit in found.values()}) > 1:
        raise NotApplicable(f"The fits have different targets, {sorted(targets)}; plot them one by one.")
    return found
