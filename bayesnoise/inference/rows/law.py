"""How a target follows from its row's two predictors: z = g(t), and (z − y)√β has a given shape."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from bayesnoise.inference.reals import Reals

from .parameter import Parameter
from .readings import Bounds, Readings
from .series import RHO
from .shapes import NormalShape, Shape
from .target_map import Affine, TargetMap

Part = TypeVar("Part", Shape, TargetMap)


@dataclass(frozen=True, eq=False)
class Law:
    """The distribution of a target given y and η: the noise's shape, the target's map, ρ and any bounds.

    Its parameters hold one value each, or arrays of draws.
    """

    shape: Shape
    target_map: TargetMap
    held: bool = False  # the parameters are given, and not learnt
    rho: Any = None  # in a series; None where the rows are independent
    least_rho: float = 0.0  # −1 where the series moves in whole steps, so that its sign can alternate
    bounds: Bounds = Bounds()  # noqa: RUF009  (a tuple is immutable)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (
            self.shape.parameters
            + self.target_map.parameters
            + (RHO._replace(least=self.least_rho),) * self.is_series
        )

    @property
    def learnt(self) -> tuple[Parameter, ...]:
        return () if self.held else self.parameters

    @property
    def learns_map(self) -> bool:
        return not self.held and bool(self.target_map.parameters)

    @property
    def is_series(self) -> bool:
        return self.rho is not None

    @property
    def is_normal(self) -> bool:
        return isinstance(self.shape, NormalShape)

    @property
    def is_affine(self) -> bool:
        return isinstance(self.target_map, Affine)

    @property
    def is_linear(self) -> bool:
        """Whether the target is a straight function of z, with neither a transform nor a bound."""
        return self.is_affine and self.bounds.are_open

    @property
    def is_plain(self) -> bool:
        """Whether the noise is Gaussian and the target has no transform."""
        return self.is_normal and self.is_affine

    @property
    def values(self) -> dict[str, Any]:
        parts = (self.shape, self.target_map)
        found = {each.name: getattr(part, each.name) for part in parts for each in part.parameters}
        return found | {RHO.name: self.rho} if self.is_series else found

    @property
    def theta(self) -> np.ndarray:
        """The learnt parameters as the engines have them, on a last axis."""
        found = [each.theta(self.values[each.name]) for each in self.learnt]
        return np.stack(found, axis=-1) if found else np.empty(0)

    def leaves_w_gaussian(self, readings: Readings) -> bool:
        """Whether these readings make w exactly Gaussian given u."""
        return self.is_normal and not self.learns_map and readings.are_exact

    def target(self, z: np.ndarray) -> np.ndarray:
        """Return the target that z stands for, clipped to the bounds."""
        return self.bounds.clip(self.target_map.inverse(z))

    def tilted(self, tilt: Reals) -> "Law":
        """Return the law with this added to its skew."""
        return replace(self, shape=self.shape.tilted(tilt))

    def at(self, theta: np.ndarray) -> "Law":
        return self.with_values({each.name: each.value(theta[..., i]) for i, each in enumerate(self.learnt)})

    def nudged(self, step: np.ndarray) -> "Law":
        """Return the law with θ moved by `step`. A shape or map that does not move stays the same object."""
        moves = zip(self.learnt, self.theta + step, step, strict=True)
        return self.with_values({each.name: each.value(theta) for each, theta, by in moves if by})

    def with_values(self, values: Mapping[str, Any]) -> "Law":
        """Return the law with these values of its parameters. Names that it lacks are ignored."""

        def changed(part: Part) -> Part:
            own = {each.name: values[each.name] for each in part.parameters if each.name in values}
            return replace(part, **own) if own else part

        rho = values.get(RHO.name, self.rho) if self.is_series else None
        return Law(changed(self.shape), changed(self.target_map), self.held, rho, self.least_rho, self.bounds)

    def arranged(self, change: Callable[[np.ndarray], Any]) -> "Law":
        """Return the law with `change` applied to each array of values, to reshape, index or average it."""
        return self.with_values({name: change(each) for name, each in self.values.items() if np.ndim(each)})
