"""Panels as pictures that live inside a page."""

import base64
import io
import warnings
from dataclasses import dataclass

import matplotlib.style

from bayesnoise.plots.panels import PANEL_SIZE, Figure, Panel

# The browser sets the text, so it is sharp at any width and in any script. The salt makes files repeatable.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "bayesnoise"}


@dataclass(frozen=True)
class Picture:
    source: str
    description: str

    @classmethod
    def of(cls, panel: Panel) -> "Picture":
        buffer = io.BytesIO()
        with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure = Figure(PANEL_SIZE, layout="constrained")
            panel(ax := figure.add_subplot())
            figure.savefig(buffer, format="svg", dpi=200, metadata=dict.fromkeys(("Date", "Creator", "Type")))
        source = f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
        return cls(
            source, f"{ax.get_title()}. {ax.get_ylabel()} against {ax.get_xlabel()}.".replace("\n", " ")
        )
