"""Plots of fits and comparisons.

Each returns a matplotlib `Figure` that pyplot does not hold: save it with `.savefig`, leave it as the last
value of a notebook cell, or pass `ax=` to draw one panel into a figure of your own.
"""

from .checks import calibration, residuals
from .curves import noise, predictive
from .overview import diagnostics
from .parameters import approximation, prior_posterior
from .precision import precision_profile
from .ranking import scores
from .reference import centiles, worm
from .style import METHOD_COLOURS
from .surfaces import surface
from .terms import effects

__all__ = [
    "METHOD_COLOURS", "approximation", "calibration", "centiles", "diagnostics", "effects", "noise",
    "precision_profile", "predictive", "prior_posterior", "residuals", "scores", "surface", "worm",
]  # fmt: skip
