"""A term that has met its training rows: frozen bases, and the parts whose columns share a prior."""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from bayesnoise.design.data.table import Table
from bayesnoise.design.formula.syntax import Input, TermSpec

from .bases import Basis, Levels, Sparse
from .patches import Patch


@dataclass(frozen=True, eq=False)
class Part:
    """Neighbouring columns of a term that share a prior."""

    label: str
    names: tuple[str, ...]  # one for each column
    unit: float = 1.0  # a coefficient per unit of the input is this times the column's coefficient
    origin: np.ndarray | None = None  # the columns' values where a user's matrix, or an offset, is 0
    rate: float = 1.0  # as in `Block`

    @classmethod
    def numbered(cls, label: str, count: int, rate: float = 1.0) -> "Part":
        return cls(label, tuple(str(i) for i in range(1, count + 1)), rate=rate)


@dataclass(frozen=True, eq=False)
class Term:
    """One fitted term, whose columns are (row-wise Kronecker product of the bases) @ transform − shift."""

    spec: TermSpec
    bases: tuple[Basis, ...]
    parts: tuple[Part, ...]
    transform: np.ndarray | None = None  # None is the identity
    shift: np.ndarray | None = None
    empty: np.ndarray | None = None  # marks the cells of its factors that lack data, if any do

    @property
    def factors(self) -> dict[Input, Levels]:
        """The term's inputs that have levels, in the order of its columns."""
        inputs = (self.spec.by,) if self.spec.by else self.spec.inputs
        return {
            each: basis for each, basis in zip(inputs, self.bases, strict=False) if isinstance(basis, Levels)
        }

    @property
    def numbers(self) -> tuple[Input, ...]:
        """The term's inputs that are not `factors`."""
        return tuple(each for each in self.spec.all_inputs if each not in self.factors)

    @property
    def is_detail(self) -> bool:
        """Whether it is a patch of local detail, beside the smooth that has the same `spec`."""
        return isinstance(self.bases[0], Patch)

    @property
    def raw_width(self) -> int:
        return math.prod(basis.width for basis in self.bases)

    @property
    def width(self) -> int:
        return sum(len(part.names) for part in self.parts)

    def matrix(self, table: Table) -> np.ndarray:
        """Build the term's own columns, as a dense (rows, width) array."""
        rows = self.rows(table)
        if len(rows.values) == self.raw_width and (np.arange(self.raw_width) == rows.columns.T).all():
            columns = rows.values.T if self.transform is None else rows.values.T @ self.transform
        else:
            columns = rows.dot(np.eye(self.raw_width) if self.transform is None else self.transform)
        return columns if self.shift is None else columns - self.shift

    def rows(self, table: Table) -> Sparse:
        first, *others = self.bases
        return reduce(
            lambda rows, basis: rows.times(basis.rows(table), basis.width), others, first.rows(table)
        )
