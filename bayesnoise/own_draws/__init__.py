"""The way out to a user's own PyMC model, and the way back from its draws."""

from .runs import from_draws

__all__ = ["from_draws"]
