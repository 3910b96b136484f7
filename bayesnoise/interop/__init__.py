"""The way out to a user's own PyMC model, and the way back from its draws."""
