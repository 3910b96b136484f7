"""One side of a design, the mean's or the noise's, as its graph sees it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesnoise._util import checks
from bayesnoise.design.formula.spec import SIDES
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.side import Side
from bayesnoise.design.terms.groups import Group
from bayesnoise.fitting.assembly import learnt_blocks, populations
from bayesnoise.inference.priors.custom import Custom
from bayesnoise.inference.priors.population import Population

from .priors import stated_priors

LETTERS = ("w", "u")


@dataclass(frozen=True, eq=False)
class GraphSide:
    """The mean's or the noise's side of a layout, with the coefficients and priors that the engines have."""

    layout: Layout
    letter: str  # "w" or "u"

    def __post_init__(self) -> None:
        checks.one_of("name", self.letter, LETTERS)

    @property
    def name(self) -> str:
        return SIDES[LETTERS.index(self.letter)]

    @property
    def side(self) -> Side:
        return self.layout.side(self.name)

    @cached_property
    def groups(self) -> list[tuple[Group, Population]]:
        """The groupings that have effects on this side."""
        pairs = zip(self.side.groups, populations(self.side), strict=True)
        return [(group, population) for group, population in pairs if group.effects]

    @cached_property
    def stated_coefficients(self) -> list[Custom]:
        """The priors that take some coefficients out of the Gaussian. That on σ is one of them."""
        return [each for each in self._stated if not each.on_scale and each.positions[0] < self.side.width]

    @cached_property
    def stated_sds(self) -> list[Custom]:
        return [each for each in self._stated if each.on_scale]

    @property
    def other_coefficients(self) -> np.ndarray:
        """The positions of the coefficients that no stated prior holds."""
        return _others(self.side.width, self.stated_coefficients)

    @property
    def other_sds(self) -> np.ndarray:
        """The positions, among the learnt sds, of those that have the default prior."""
        return _others(len(learnt_blocks(self.side)), self.stated_sds)

    @cached_property
    def _stated(self) -> list[Custom]:
        return [each for each in stated_priors(self.layout) if each.side == self.name]


def _others(size: int, stated: list[Custom]) -> np.ndarray:
    return np.setdiff1d(np.arange(size), [position for each in stated for position in each.positions])
