"""The bases of local detail: a few columns that draw one sharp feature of a smooth.

A patch's position and width are learnt with the layout, and every method holds them. So that their doubt
reaches the intervals, the feature's own column is followed by its derivatives in them.
"""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from bayesnoise.design.data.table import Table

from .bases import Axis, Levels, Line, Sparse
from .profiles import PROFILES

_PLAY = 0.3  # widths by which the prior lets a feature move or stretch
_LEVER = 0.3  # of the axes' range: at this distance along a ridge, a tilt counts as much as a move
_MOST_TURNED = 3  # inputs. In more, a peak's axes stay those of the inputs
_SECANT, _FURTHEST = 0.3, 2.0  # widths: over which the slope at an end is taken, and for which it goes on
_RIPPLES = 13  # bumps in a `Ripple`


class Points(NamedTuple):
    """Rows, as a patch sees them."""

    coordinates: np.ndarray  # (rows, inputs), each on [0, 1]
    factor: np.ndarray  # on each row's columns: 1, unless the smooth has `by=`


@dataclass(frozen=True, eq=False)
class Ground:
    """The space that a smooth spans, in which a patch lies."""

    axes: tuple[Axis, ...]  # for a cycle, one that spans a period
    is_cycle: bool = False
    by: Line | Levels | None = None
    level: int = 0  # the position of the one level of `by` that has the patch

    def points(self, table: Table) -> Points:
        if self.is_cycle:
            axis = self.axes[0]
            coordinates = np.mod((table.of(axis.input)[:, None] - axis.lo) / (axis.hi - axis.lo), 1)
        else:
            coordinates = np.column_stack([axis(table.of(axis.input)) for axis in self.axes])
        if self.by is None:
            return Points(coordinates, np.ones(len(table)))
        columns, values = self.by.rows(table)
        return Points(coordinates, np.sum(values * (columns == self.level), axis=0))

    def beyond(self, table: Table) -> np.ndarray:
        """Return how far each row lies past the ends of the axes, at which `points` holds it."""
        found = np.zeros((len(table), len(self.axes)))
        for i, axis in enumerate(() if self.is_cycle else self.axes):
            x = table.of(axis.input)
            found[:, i] = np.minimum(x - axis.lo, 0) * axis.slope(axis.lo)
            found[:, i] += np.maximum(x - axis.hi, 0) * axis.slope(axis.hi)
        return found

    def offsets(self, points: Points, centre: np.ndarray) -> np.ndarray:
        """Return each row's coordinates less `centre`. On a cycle that is the shorter way round."""
        offsets = points.coordinates - centre
        return offsets - np.round(offsets) if self.is_cycle else offsets


@dataclass(frozen=True, eq=False)
class Patch:
    """A feature at `centre`, from which a row lies `offsets @ frame` widths away.

    A frame of one column makes a ridge or a cliff across several inputs, and a square one a peak.
    """

    ground: Ground
    centre: np.ndarray
    frame: np.ndarray
    _goes_on: ClassVar[bool] = True

    @property
    def names(self) -> tuple[str, ...]:
        raise NotImplementedError

    @property
    def width(self) -> int:
        """The number of columns, as for any basis."""
        return len(self.names)

    def rows(self, table: Table) -> Sparse:
        """Build the patch's columns at these rows.

        Past the end of an axis a patch goes on straight for a short way, and then holds its value.
        """
        points, beyond = self.ground.points(table), self.ground.beyond(table)
        columns = self.columns(points)
        if self._goes_on and beyond.any():
            widths = np.linalg.norm(beyond @ self.frame, axis=1, keepdims=True)
            inside = points._replace(
                coordinates=points.coordinates - _SECANT * beyond / np.maximum(widths, 1e-9)
            )
            columns += (columns - self.columns(inside)) * np.minimum(widths, _FURTHEST) / _SECANT
        return Sparse.dense(columns.T)

    def columns(self, points: Points) -> np.ndarray:
        return (
            np.column_stack(self._columns(self.ground.offsets(points, self.centre))) * points.factor[:, None]
        )

    def distances(self, points: Points) -> np.ndarray:
        """Return each row's distance in widths. The rows of other levels are infinitely far."""
        scaled = self.ground.offsets(points, self.centre) @ self.frame
        return np.where(points.factor != 0, np.sqrt(np.sum(scaled * scaled, axis=1)), np.inf)

    def _columns(self, offsets: np.ndarray) -> list[np.ndarray]:
        raise NotImplementedError

    def _closed(self, step: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """On a cycle, take an even slope from a step so that it comes back to where it began."""
        return step - offsets[:, 0] * np.sign(self.frame[0, 0]) if self.ground.is_cycle else step


@dataclass(frozen=True, eq=False)
class Feature(Patch):
    """A patch that has the shape of one of the `PROFILES`, with columns for its derivatives."""

    profile: str

    @property
    def names(self) -> tuple[str, ...]:
        inputs, spanned = self.frame.shape
        counts = {"position": spanned, "width": len(self._stretches), "tilt": inputs - spanned}
        numbered = (f"{name} {i + 1}" if n > 1 else name for name, n in counts.items() for i in range(n))
        return ("height", *numbered)

    def moved(self, coefficients: np.ndarray) -> "Feature":
        """Return the feature whose own column alone is, to first order, these columns so weighted."""
        step = _PLAY * coefficients[1:] / coefficients[0]
        step /= max(1, np.abs(step).max())
        spanned = self.frame.shape[1]
        shift, stretch, tilt = np.split(step, [spanned, spanned + len(self._stretches)])
        change = np.eye(spanned)
        for (i, j), each in zip(self._stretches, stretch, strict=True):
            change[j, i] = np.exp(-each) if i == j else -each
        frame = self.frame @ change + (self._along @ tilt)[:, None] / _LEVER
        centre = self.centre + self.frame @ np.linalg.solve(self.frame.T @ self.frame, shift)
        return replace(self, centre=np.mod(centre, 1) if self.ground.is_cycle else centre, frame=frame)

    @cached_property
    def _stretches(self) -> list[tuple[int, int]]:
        pairs = itertools.combinations_with_replacement(range(spanned := self.frame.shape[1]), 2)
        return [(i, j) for i, j in pairs if i == j or spanned <= _MOST_TURNED]

    @cached_property
    def _along(self) -> np.ndarray:
        """The directions in which the feature does not change, as columns."""
        inputs, spanned = self.frame.shape
        if inputs == spanned:
            return np.empty((inputs, 0))
        # A reflection takes the first axis to the frame's direction, and so the others to these.
        mirror = self.frame[:, 0] / np.linalg.norm(self.frame)
        mirror[0] += np.copysign(1, mirror[0])
        return (np.eye(inputs) - np.outer(mirror, mirror) / abs(mirror[0]))[:, 1:]

    def _columns(self, offsets: np.ndarray) -> list[np.ndarray]:
        profile, scaled = PROFILES[self.profile], (offsets @ self.frame).T
        t = scaled[0] if len(scaled) == 1 else np.sqrt(np.sum(scaled * scaled, axis=0)) + 1e-12
        value = profile.value(t)
        gradient = _PLAY * profile.slope(t, value) * (np.ones((1, 1)) if len(scaled) == 1 else scaled / t)
        return [
            value if profile.is_even else self._closed(value, offsets),
            *-gradient,
            *(-gradient[i] * scaled[j] for i, j in self._stretches),
            *(gradient[0] * (offsets @ self._along).T / _LEVER),
        ]


@dataclass(frozen=True, eq=False)
class Jump(Patch):
    """A jump somewhere in the gap between two neighbouring rows, after which the curve may fall back.

    Averaged over where it lies, a jump is a ramp across the gap. The column `position` is the sd about that
    ramp. No training row sees it, so it keeps its prior, and a new row in the gap gets a wide interval.
    """

    gap: float
    decays: bool  # then it halves with each width, on the side to which the frame points
    _goes_on = False  # a jump near the end is no slope

    @property
    def names(self) -> tuple[str, ...]:
        return ("height", "position", "width") if self.decays else ("height", "position")

    def _columns(self, offsets: np.ndarray) -> list[np.ndarray]:
        ramp = np.clip(0.5 + offsets[:, 0] * np.sign(self.frame[0, 0]) / self.gap, 0, 1)
        doubt = np.sqrt(np.maximum(ramp * (1 - ramp) - 1e-9, 0))  # exactly 0 at the rows on either side
        if not self.decays:
            return [self._closed(ramp, offsets), doubt]
        t = np.maximum(offsets[:, 0] * self.frame[0, 0], 0)
        value = PROFILES["cusp"].value(t)
        return [ramp * value, doubt, -_PLAY * ramp * t * PROFILES["cusp"].slope(t, value)]


@dataclass(frozen=True, eq=False)
class Ripple(Patch):
    """A row of bumps a width apart, for detail of any other shape."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(str(i + 1) for i in range(_RIPPLES))

    def _columns(self, offsets: np.ndarray) -> list[np.ndarray]:
        places = np.arange(_RIPPLES)[:, None] - _RIPPLES // 2
        taper = np.cos(np.pi * places / (_RIPPLES + 1))
        return list(taper * PROFILES["peak"].value(offsets[:, 0] * self.frame[0, 0] - places))
