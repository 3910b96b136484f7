"""One side of the model, the mean's Φ or the noise's Ψ: its terms laid side by side, in blocks."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesnoise.inference import matern

from .bases import Line, Sparse
from .centring import Spill, spills
from .process import Process
from .spec import Normal, Spec
from .syntax import INTERCEPT
from .table import Table
from .term import Part, Term

INTERCEPT_SD = 5.0  # in standard deviations of the target, or in log precision


@dataclass(frozen=True)
class Block:
    """Neighbouring columns of Φ or Ψ whose coefficients have one prior, Normal(mean, sd).

    Attributes:
        name: The name that `priors=` uses, such as "mean.s(x)".
        side: "mean" for columns of Φ, "noise" for columns of Ψ.
        start: The first column.
        labels: A name for each column.
        mean: The prior mean of each coefficient.
        sd: Their prior standard deviation, or None where it is learnt.
        rate: A learnt sd has an Exponential prior of this rate.
        unit: A coefficient in the units of the data is `offset + unit *` the engines' coefficient, plus
            what the centring of higher products adds to it. Nothing adds to a block that has a prior.
        offset: Not zero only for an intercept.
    """

    name: str
    side: str
    start: int
    labels: tuple[str, ...]
    mean: float
    sd: float | None
    rate: float
    unit: float
    offset: float

    @property
    def columns(self) -> slice:
        """The block's columns in Φ or Ψ."""
        return slice(self.start, self.start + len(self.labels))


class Placed(NamedTuple):
    """A gp() term on its side."""

    term: Term
    process: Process
    block: Block

    @property
    def lengths(self) -> dict[str, tuple[Line, float]]:
        """Each input's axis and its length scale on that, by the names in a summary."""
        pairs = zip(self.process.axes, self.process.lengths, strict=True)
        return {f"{self.block.name}.length[{axis.input.label}]": (axis, float(each)) for axis, each in pairs}


@dataclass(frozen=True, eq=False)
class Side:
    terms: tuple[Term, ...]
    blocks: tuple[Block, ...]

    @classmethod
    def assemble(cls, name: str, terms: tuple[Term, ...], spec: Spec, offset: float, unit: float) -> "Side":
        """Give each part its prior. The side's function is `offset + unit *` that of the engines."""
        fixed = None if spec.precision is None else spec.precision[name == "noise"] ** -0.5
        blocks: list[Block] = []
        for part in (Part(INTERCEPT, ("",)), *(part for term in terms for part in term.parts)):
            label, start = f"{name}.{part.label}", blocks[-1].columns.stop if blocks else 0
            scale, shift = unit * part.unit, 0.0 if blocks else offset
            mean, sd = 0.0, fixed if blocks else fixed or INTERCEPT_SD
            if isinstance(prior := spec.priors.get(label), Normal):
                mean, sd = (prior.mean - shift) / scale, prior.sd / scale
            elif prior is not None:
                sd = sd or INTERCEPT_SD  # the PyMC prior takes its place, so there is no sd to learn
            elif f"{label}.sd" in spec.priors:
                sd = None
            labels = tuple(f"{label}[{each}]" if each else label for each in part.names)
            blocks.append(Block(label, name, start, labels, mean, sd, part.rate, scale, shift))
        return cls(terms, tuple(blocks))

    @property
    def width(self) -> int:
        return self.blocks[-1].columns.stop

    @property
    def labels(self) -> list[str]:
        return [label for block in self.blocks for label in block.labels]

    def columns_of(self, label: str) -> np.ndarray:
        """The columns that belong to the formula's term of this label."""
        owners = np.repeat(
            [INTERCEPT, *(term.spec.label for term in self.terms)], [1, *(t.width for t in self.terms)]
        )
        return np.flatnonzero(owners == label)

    @cached_property
    def transform(self) -> np.ndarray:
        """The side's matrix is `raw(table) @ transform`."""
        transform = np.zeros((1 + sum(term.raw_width for term in self.terms), self.width))
        transform[0, 0] = row = column = 1
        for term in self.terms:
            rows, columns = slice(row, row + term.raw_width), slice(column, column + term.width)
            transform[rows, columns] = np.eye(term.width) if term.transform is None else term.transform
            transform[0, columns] = 0 if term.shift is None else -term.shift
            row, column = rows.stop, columns.stop
        return transform

    def raw(self, table: Table) -> Sparse:
        pieces = [Sparse.dense(np.ones((1, len(table)))), *(term.rows(table) for term in self.terms)]
        starts = np.cumsum([0, 1, *(term.raw_width for term in self.terms)], dtype=np.int32)
        columns = np.concatenate(
            [piece.columns + start for piece, start in zip(pieces, starts, strict=False)]
        )
        values = np.concatenate([piece.values for piece in pieces])
        return Sparse(np.ascontiguousarray(columns), np.ascontiguousarray(values))

    def matrix(self, table: Table) -> np.ndarray:
        return self.raw(table).dot(self.transform) if len(table) else np.empty((0, self.width))

    @cached_property
    def processes(self) -> list[Placed]:
        owners = (term for term in self.terms for _ in term.parts)
        pairs = zip(owners, self.blocks[1:], strict=True)
        return [
            Placed(term, term.bases[0], block) for term, block in pairs if isinstance(term.bases[0], Process)
        ]

    def left_out(self, matrix: np.ndarray) -> np.ndarray:
        """(rows, 1): the variance of the side's processes that these rows of its matrix don't hold."""
        found = [
            each.process.sd**2 * matern.left_out(matrix[:, each.block.columns]) for each in self.processes
        ]
        return np.sum(found, axis=0)[:, None] if found else np.zeros((1, 1))

    @cached_property
    def _spills(self) -> list[Spill]:
        return spills(self.terms)

    def in_user_units(self, coefficients: np.ndarray, *, offset: bool = True) -> np.ndarray:
        """Convert (..., width) coefficients. Each then applies where the other linear inputs are 0."""
        units = np.repeat([b.unit for b in self.blocks], [len(b.labels) for b in self.blocks])
        scaled = coefficients * units
        converted = scaled.copy()
        for source, into, factor in self._spills:
            converted[..., into] += factor * scaled[..., source]
        converted[..., 0] += offset * self.blocks[0].offset
        return converted
