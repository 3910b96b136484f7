"""A model laid out on rows of data: what the engines, and a user's own PyMC model, see."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from bayesnoise.design.data.columns import Source
from bayesnoise.design.data.series import AR1
from bayesnoise.design.data.table import read_table

from .layout import Layout
from .side import Block
from .untransformed import with_raw_target


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """The matrices, target and priors that every method works on. `Model.design` makes one."""

    _layout: Layout

    @property
    def offset(self) -> float:
        """The target's offset: in the units of the data, the target is `offset + scale * t`."""
        return self._layout.raw.offset

    @property
    def scale(self) -> float:
        """The target's scale: in the units of the data, the target is `offset + scale * t`."""
        return self._layout.raw.scale

    @property
    def floor(self) -> float:
        """δ², the least variance of the noise in `t`. Each row costs (βδ²)⁴/8, so that it can't collapse."""
        return self._layout.raw_floor.least

    @property
    def phi(self) -> np.ndarray:
        """Φ, the columns of the mean: (rows, M). It is built on each call."""
        return self._layout.phi

    @property
    def psi(self) -> np.ndarray:
        """Ψ, the columns of the log precision: (rows, K). It is built on each call."""
        return self._layout.psi

    @property
    def t(self) -> np.ndarray:
        """The standardised target; NaN for rows that came without one."""
        return self._layout.raw.forward(self._layout.target)[0]

    @property
    def weights(self) -> np.ndarray:
        """Each row's frequency."""
        return self._layout.weights.copy()

    @property
    def index(self) -> pd.Index:
        """The labels, in the data, of the rows that were kept."""
        return self._layout.index

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The blocks of Φ, then those of Ψ. Each side starts with its intercept."""
        return with_raw_target(self._layout).blocks

    @property
    def term_blocks(self) -> tuple[Block, ...]:
        """The `blocks` that belong to no group term."""
        layout = with_raw_target(self._layout)
        return layout.mean.blocks + layout.noise.blocks

    @property
    def correlation(self) -> AR1 | None:
        """How the noise is correlated in time."""
        return self._layout.spec.correlation

    @property
    def inputs(self) -> dict[str, np.ndarray]:
        """Each input by its name. A date is in days since 1970, and a label is its position in `levels`."""
        values = self._layout.table.values
        return {
            each.name: values[each.name].astype(int if each.kind == "text" else float)
            for each in self._layout.inputs
        }

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The labels of each input that holds text."""
        return {each.name: each.levels for each in self._layout.inputs if each.kind == "text"}

    @property
    def priors(self) -> Mapping[str, Any]:
        """The model's `priors=`. Those that are a `Normal` on coefficients are already in `blocks`."""
        return MappingProxyType(self._layout.priors)

    def at(self, data: Any) -> "Design":
        """Return the design on other rows, with the same knots, levels and scaling. They need no target."""
        layout = self._layout
        inputs, names = layout.readable.values(), Source(data).names
        table = read_table(
            data, [each for each in layout.columns.values() if each in inputs or each.name in names]
        )
        if masks := {name: mask for name, mask in table.missing().items() if name != layout.spec.target}:
            raise ValueError(f"{next(iter(masks))!r} has missing values; drop those rows or fill them in.")
        return Design(layout.on(table))

    def align(self, values: Any) -> Any:
        """Return another column of the data on the rows that were kept. A Series goes by its row labels."""
        return self._layout.table.align(values, "the column")

    def __len__(self) -> int:
        return len(self._layout)

    def __repr__(self) -> str:
        mean, noise = self._layout.mean, self._layout.noise
        return f"<Design: {len(self):,} rows, {mean.width} mean and {noise.width} noise columns>"


def layout_of(design: object) -> Layout:
    """Return the `Layout` inside a design that a user passed."""
    if not isinstance(design, Design):
        raise TypeError(f"design is a {type(design).__name__}; pass the result of Model.design(data).")
    return design._layout
