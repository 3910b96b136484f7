"""Plots of fits and comparisons.

Each returns a matplotlib `Figure` that pyplot does not hold: save it with `.savefig`, leave it as the last
value of a notebook cell, or pass `ax=` to draw one panel into a figure of your own.
"""

from .curves import noise, predictive
from .style import METHOD_COLOURS

__all__ = ["METHOD_COLOURS", "noise", "predictive"]
