"""Scaled conjugate gradients (Møller 1993), the optimiser that Bishop and Qazaz used."""

from collections.abc import Callable

import numpy as np


def minimise(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]], x: np.ndarray, tolerance: float, steps: int
) -> np.ndarray:
    """Descend from x until the gradient's norm is below `tolerance`. `function` gives value and gradient."""
    value, gradient = function(x)
    direction, damping, successes = -gradient, 1.0, 0
    curvature = None
    for _ in range(steps):
        if np.linalg.norm(gradient) < tolerance:
            break
        if direction @ gradient >= 0:
            direction, curvature = -gradient, None
        slope, length = direction @ gradient, direction @ direction
        if curvature is None:  # along the direction, by a difference of gradients
            probe = 1e-5 / np.sqrt(length)
            curvature = direction @ (function(x + probe * direction)[1] - gradient) / probe
        damping = max(damping, -2 * curvature / length)
        step = -slope / (curvature + damping * length)
        new_value, new_gradient = function(x + step * direction)
        foreseen = -0.5 * step * slope
        # Near the optimum the change in value is lost in rounding, and the two slopes measure it better.
        gain = value - new_value if foreseen > 1e-8 else -0.5 * step * (slope + direction @ new_gradient)
        agreement = gain / foreseen
        if agreement >= 0:
            successes += 1
            turn = new_gradient @ (new_gradient - gradient) / -slope if successes % len(x) else 0
            x, value, gradient = x + step * direction, new_value, new_gradient
            direction, curvature = turn * direction - gradient, None
        damping *= 0.25 if agreement > 0.75 else 1 if agreement > 0.25 else 4
    return x
