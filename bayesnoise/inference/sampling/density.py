"""The posterior's cost and its gradient in whitened coordinates, which is all that NUTS asks for.

The gradient is written out, because PyTensor takes over a minute to compile that of the two Cholesky factors.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from bayesnoise._util.jit import specialised
from bayesnoise.inference.mode.descent import Mode
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.local import BetweenEnds

from .kernels.density import FROM_THE_SHAPE, UP_TO_THE_SHAPE, WHOLE, Tape, evaluate
from .setup import NOT_PINNED, Setup, zeros_like
from .targets import is_compiled

_EXACT_GRAM = 4e6  # N M² up to which w's precision is worked out at every step; above, it hardly moves
_ROWS_A_COLUMN = 10  # with fewer, it moves whatever the size
_PIN = 1e30  # a precision that holds a coordinate exactly, and leaves the others as they are given it
_STEP = 1e-5  # in θ, of the differences of a shape that has no compiled twin


class Density:
    """The posterior's cost, −ln density up to a constant, as a function of the whitened coordinates x.

    x holds w's z and scales, and then those of u and θ.

    A caller can set some coefficients directly, to give them a prior of its own. They are `pinned`, by their
    places in w followed by u and θ. The cost then ignores their entries of x, and leaves out their priors.
    """

    def __init__(self, mode: Mode, pinned: np.ndarray = NOT_PINNED) -> None:
        problem = mode.marginal.problem
        rows, width = (len(mode.marginal.problem), len(mode.point.w.mean))
        is_held = rows * width**2 > _EXACT_GRAM and rows >= _ROWS_A_COLUMN * width
        reweighs = not (is_held or problem.past or problem.phi.partition.effects)
        self._is_of_w = pinned < width
        by_side = pinned[self._is_of_w], pinned[~self._is_of_w] - width
        self.setup = setup = Setup(mode, given_w=not reweighs, pinned=by_side)
        self.state = state = setup.new_state()
        by_grams = zeros_like(state.w.factor), zeros_like(state.u.factor)
        self._tape = Tape(reweighs, np.zeros(rows), np.zeros(rows), *by_grams)
        self._is_compiled = is_compiled(problem.law)
        self.size = sum(len(side.z) + len(side.log_sd) for side in (state.w, state.u))
        self._pins = []
        for frame, side, own, mask in zip(
            (setup.mean, setup.noise),
            (state.w, state.u),
            by_side,
            (self._is_of_w, ~self._is_of_w),
            strict=True,
        ):
            side.pin[frame.places[own]] = _PIN
            self._pins += (
                [(side, mask, frame.places[own], frame.centre[own], frame.units[own])] if len(own) else []
            )

    def places_in_x(self, coefficients: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the entries of x for these coefficients and scales, each counted from w's to u's."""
        w, u = self.state.w, self.state.u
        of_coefficients = np.append(
            self.setup.mean.places, len(w.z) + len(w.log_sd) + self.setup.noise.places
        )
        of_scales = np.append(
            len(w.z) + np.arange(len(w.log_sd)), self.size - len(u.log_sd) + np.arange(len(u.log_sd))
        )
        return of_coefficients[coefficients], of_scales[scales]

    def pin(self, values: np.ndarray) -> None:
        """Set the pinned coefficients."""
        for side, mask, places, centre, unit in self._pins:
            side.pin_at[places] = (values[mask] - centre) / unit

    def pinned_slopes(self) -> np.ndarray:
        """Return the last cost's slopes in the pinned coefficients."""
        slopes = np.empty(len(self._is_of_w))
        for side, mask, places, _, unit in self._pins:
            slopes[mask] = _PIN * side.slope[places] / unit
        return slopes

    def cost(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the cost and its gradient."""
        gradient = np.empty(self.size)
        if self._is_compiled:
            return self._evaluate(np.array(x, float), gradient, WHOLE, 0.0), gradient
        value = self._evaluate(np.array(x, float), gradient, UP_TO_THE_SHAPE, 0.0)
        of_shape, shape_mean = self._shape_cost()
        return value + of_shape + self._evaluate(
            np.array(x, float), gradient, FROM_THE_SHAPE, shape_mean
        ), gradient

    def draw(self, x: np.ndarray) -> np.ndarray:
        """Return what x stands for, as `Setup.posterior` takes it."""
        self._evaluate(np.array(x, float), np.empty(0), UP_TO_THE_SHAPE, 0.0)
        return np.concatenate([self.state.w.v, self.state.u.v, self.state.w.log_sd, self.state.u.log_sd])

    @cached_property
    def _evaluate(self) -> Callable[[np.ndarray, np.ndarray, int, float], float]:
        records = self.setup.target, self.state, self._tape
        return partial(specialised(evaluate, *records, np.empty(0), np.empty(0), WHOLE, 0.0), *records)

    def _shape_cost(self) -> tuple[float, float]:
        """Do the work of the kernel `shape_cost` for any shape."""
        problem, rows, observed = self.setup.problem, self.state.rows, self.setup.target.observed
        law, cuts = problem.law.at(rows.theta), observed.cuts

        def costs(law: Law) -> tuple[float, np.ndarray, np.ndarray]:
            cost, slope = law.shape.cost_and_slope(
                rows.e + law.shape.mean * rows.centring if problem.past else rows.e
            )
            ends = BetweenEnds(law.shape, rows.ends_e.reshape(2, -1), cuts.signs.reshape(2, -1))
            value = float(observed.exact @ cost + cuts.counts @ ends.cost)
            return value, observed.exact * slope, np.ravel(cuts.counts * ends.by_end)

        value, rows.by_e[:], rows.by_ends[:] = costs(law)
        for i, step in enumerate(_STEP * np.eye(len(law.shape.parameters) * (not law.held), len(rows.theta))):
            rows.by_theta[i] = (costs(law.nudged(step))[0] - costs(law.nudged(-step))[0]) / (2 * _STEP)
        return value, float(law.shape.mean)
