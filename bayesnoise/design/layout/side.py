"""One side of the model, the mean's Φ or the noise's Ψ: its terms laid side by side, in blocks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesnoise.design.data.table import Table
from bayesnoise.design.formula.spec import Normal, Spec
from bayesnoise.design.formula.syntax import INTERCEPT
from bayesnoise.design.terms.bases import Line, Sparse
from bayesnoise.design.terms.cells import with_empty_cells, with_more_rows
from bayesnoise.design.terms.centring import Spill, spills
from bayesnoise.design.terms.groups import Group
from bayesnoise.design.terms.level_effects import Baseline, LevelEffects
from bayesnoise.design.terms.process import Process
from bayesnoise.design.terms.term import Part, Term
from bayesnoise.inference.linalg.bordered import GroupedRows, Partition
from bayesnoise.inference.priors.scale_prior import MEAN_RATE, NOISE_GROUP_RATE, ScalePrior, noise_rate

INTERCEPT_SD = 5.0  # in standard deviations of the target, or in log precision
_WIDE = 150  # columns
_OFFSET_SD = 1e-9  # of the coefficient of an offset(), about 1


@dataclass(frozen=True)
class Block:
    """Neighbouring columns of Φ or Ψ whose coefficients have one prior, Normal(mean, sd).

    Attributes:
        name: The name that `priors=` uses, such as "mean.s(x)".
        side: "mean" for columns of Φ, "noise" for columns of Ψ. Those of `skew=` are zero columns of Ψ.
        start: The first column.
        labels: A name for each column.
        mean: The prior mean of each coefficient.
        sd: Their prior standard deviation, or None where it is learnt.
        rate: How many times nearer zero than usual the prior of a learnt sd lies. `sd_prior` is that prior.
        unit: A coefficient in the units of the data is `offset + unit *` the engines' coefficient, plus
            what higher products add to it, and less what a factor's levels have in common.
        offset: Not zero only for an intercept.
        usual_rate: The rate of the usual, heavy-tailed prior for a learnt sd of this kind of block. Where it
            is 0, the prior is Exponential(`rate`).
        has_prior: Whether `priors=` names the block. No other block then adds to its coefficients.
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
    usual_rate: float = 0.0
    has_prior: bool = False

    @property
    def sd_prior(self) -> ScalePrior:
        """The default prior of the block's sd, where that is learnt."""
        if self.usual_rate:
            return ScalePrior(heavy_rate=self.rate * self.usual_rate)
        return ScalePrior(light_rate=self.rate)

    @property
    def columns(self) -> slice:
        """The block's columns in Φ or Ψ."""
        return slice(self.start, self.start + len(self.labels))


class Placed(NamedTuple):
    """A gp() term, with its process and its block on a side."""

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
    """The terms, blocks and groups of one predictor. The groups' columns follow those of the `blocks`.

    The last group is eliminated level by level. All the columns before its own are the shared ones.

    The coefficients of `skew=` are entries of u too, so the noise's `blocks` end in those of its `skew`. They
    have the priors, scales and draws of any others, but Ψ is zero in their columns.
    """

    terms: tuple[Term, ...]
    blocks: tuple[Block, ...]
    groups: tuple[Group, ...] = ()
    skew: "Side | None" = None  # its intercept is not used, since that is a parameter of the law

    @classmethod
    def assemble(
        cls,
        name: str,
        terms: tuple[Term, ...],
        spec: Spec,
        offset: float,
        unit: float,
        groups: tuple[Group, ...] = (),
        skew: "Side | None" = None,
    ) -> "Side":
        """Build a side from its terms, giving each part a block with its prior.

        The side's function is `offset + unit *` that of the engines.
        """
        fixed = None if spec.precision is None else spec.precision[name != "mean"] ** -0.5
        parts = [
            ("", Part(INTERCEPT, ("",))),
            *((term.spec.kind, part) for term in terms for part in term.parts),
        ]
        count = sum(kind not in ("", "offset", "missing") for kind, _ in parts) + sum(g.width for g in groups)
        blocks: list[Block] = []
        for kind, part in parts:
            label, start = f"{name}.{part.label}", blocks[-1].columns.stop if blocks else 0
            scale, shift = unit * part.unit, 0.0 if blocks else offset
            mean, sd = 0.0, fixed if blocks else fixed or INTERCEPT_SD
            if isinstance(prior := spec.priors.get(label), Normal):
                mean, sd = (prior.mean - shift) / scale, prior.sd / scale
            elif prior is not None:
                sd = sd or INTERCEPT_SD  # the PyMC prior takes its place, so there is no sd to learn
            elif f"{label}.sd" in spec.priors:
                sd = None
            elif kind == "offset":
                mean, sd = 1 / scale, _OFFSET_SD / scale
            # Most terms of a long noise formula are idle, but lacking an input nearly always adds noise.
            usual_rate = MEAN_RATE if name == "mean" or kind == "missing" else noise_rate(count)
            labels = tuple(f"{label}[{each}]" if each else label for each in part.names)
            blocks.append(
                Block(
                    label,
                    name,
                    start,
                    labels,
                    mean,
                    sd,
                    part.rate,
                    scale,
                    shift,
                    usual_rate,
                    prior is not None,
                )
            )
        last = blocks[-1].columns.stop - 1
        blocks += (
            [replace(each, side=name, start=last + each.start) for each in skew.blocks[1:]] if skew else []
        )
        return cls(terms, tuple(blocks), groups, skew)

    def with_scales_of(self, other: "Side", ratio: float) -> "Side":
        """Return the side with the fixed sds and rates of `other`, which has the same terms.

        Only blocks whose sd is learnt here change. An sd that `other` holds fixed is multiplied by `ratio`.
        """
        blocks = tuple(
            replace(own, sd=was.sd and ratio * was.sd, rate=was.rate, usual_rate=was.usual_rate)
            if own.sd is None
            else own
            for own, was in zip(self.blocks, other.blocks, strict=True)
        )
        return replace(self, blocks=blocks)

    @property
    def unit(self) -> float:
        return self.blocks[0].unit

    @property
    def placed_parts(self) -> list[tuple[Term, Part, Block]]:
        """Each part of each term, with its block."""
        parts = [(term, part) for term in self.terms for part in term.parts]
        return [(*pair, block) for pair, block in zip(parts, self.blocks[1:], strict=False)]

    @property
    def offsets(self) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if term.spec.kind == "offset")

    @property
    def is_constant(self) -> bool:
        """Whether nothing but an offset makes the predictor vary."""
        return self.terms == self.offsets and self.width == self.terms_width

    @property
    def skew_columns(self) -> slice:
        return slice(1 + sum(term.width for term in self.terms), self.terms_width)

    @property
    def terms_width(self) -> int:
        return self.blocks[-1].columns.stop

    @property
    def shared_width(self) -> int:
        return self.terms_width + sum(group.width for group in self.groups[:-1])

    @property
    def width(self) -> int:
        return self.terms_width + sum(group.width for group in self.groups)

    @property
    def is_bordered(self) -> bool:
        """Whether the last group is a real grouping, to be eliminated, and not a placeholder."""
        return bool(self.groups and self.groups[-1].by)

    @property
    def partition(self) -> Partition:
        return (
            Partition(len(self.groups[-1].keys), len(self.groups[-1].effects))
            if self.is_bordered
            else Partition(0, 0)
        )

    @property
    def labels(self) -> list[str]:
        """The labels of the terms' columns, without those of the groups."""
        return [label for block in self.blocks for label in block.labels]

    @property
    def all_labels(self) -> list[str]:
        return [label for block in self.all_blocks for label in block.labels]

    @cached_property
    def all_blocks(self) -> tuple[Block, ...]:
        """The `blocks`, followed by one block for each effect of each group."""
        blocks, side = list(self.blocks), self.blocks[0].side
        usual_rate = self.blocks[0].usual_rate and (MEAN_RATE if side == "mean" else NOISE_GROUP_RATE)
        for group in self.groups:
            for effect in group.effects:
                name, start = f"{side}.({effect.label} | {group.label})", blocks[-1].columns.stop
                labels = tuple(f"{name}[{each}]" for each in group.labels)
                blocks.append(
                    Block(name, side, start, labels, 0.0, None, 1.0, self.unit * effect.unit, 0.0, usual_rate)
                )
        return tuple(blocks)

    def block_called(self, label: str) -> Block:
        return next(block for block in self.blocks if block.name == f"{block.side}.{label}")

    def columns_of(self, label: str) -> np.ndarray:
        """The columns that belong to the formula's term of this label."""
        owners = np.repeat(
            [INTERCEPT, *(term.spec.label for term in self.terms)], [1, *(t.width for t in self.terms)]
        )
        return np.flatnonzero(owners == label)

    @cached_property
    def transform(self) -> np.ndarray:
        """The matrix that turns raw columns into the shared ones, which are `raw(table) @ transform`."""
        of_groups = self.shared_width - self.terms_width
        transform = np.zeros((1 + sum(term.raw_width for term in self.terms) + of_groups, self.shared_width))
        transform[0, 0] = row = column = 1
        for term in self.terms:
            rows = slice(row, row + term.raw_width)
            columns = slice(column, column + term.width)
            transform[rows, columns] = np.eye(term.width) if term.transform is None else term.transform
            transform[0, columns] = 0 if term.shift is None else -term.shift
            row, column = rows.stop, columns.stop
        transform[row:, self.terms_width :] = np.eye(of_groups)
        for columns, added in self._added_to_priors:
            transform[:, : self.terms_width] -= transform[:, columns] @ added.T
        return transform

    def raw(self, table: Table) -> Sparse:
        pieces = [Sparse.dense(np.ones((1, len(table)))), *(term.rows(table) for term in self.terms)]
        pieces += [group.sparse(table) for group in self.groups[:-1]]
        widths = [*(term.raw_width for term in self.terms), *(group.width for group in self.groups)]
        starts = np.cumsum([0, 1, *widths], dtype=np.int32)
        columns = np.concatenate(
            [piece.columns + start for piece, start in zip(pieces, starts, strict=False)]
        )
        values = np.concatenate([piece.values for piece in pieces])
        return Sparse(np.ascontiguousarray(columns), np.ascontiguousarray(values))

    def matrix(self, table: Table) -> np.ndarray:
        """Build the shared columns at these rows. A side without groups has no others."""
        if not len(table):
            return np.empty((0, self.shared_width))
        if (self.terms_width < _WIDE and not self.processes) or self._added_to_priors:
            return self.raw(table).dot(self.transform)
        # A wide transform is mostly zeros and ones, so it is quicker to go term by term.
        parts = [np.ones((len(table), 1)), *(term.matrix(table) for term in self.terms)]
        parts += [np.zeros((len(table), self.terms_width - self.skew_columns.start))]
        return np.hstack([*parts, *(each.sparse(table).dot(np.eye(each.width)) for each in self.groups[:-1])])

    def rows(self, table: Table) -> Any:
        """Build all the columns at these rows: an array, or `GroupedRows` if the side is bordered."""
        return self._with_own(self.matrix(table), table)

    def skew_matrix(self, table: Table) -> np.ndarray:
        """Return the shared columns of Ξ, which is zero wherever Ψ is not."""
        matrix = np.zeros((len(table), self.shared_width))
        if self.skew:
            matrix[:, self.skew_columns] = self.skew.matrix(table)[:, 1:]
        return matrix

    def skew_rows(self, table: Table) -> Any:
        """Return all of Ξ as `rows` does Ψ, or None without `skew=`."""
        if not self.skew:
            return None
        rows = self._with_own(self.skew_matrix(table), table)
        return replace(rows, own=0 * rows.own) if self.is_bordered else rows

    def times(self, table: Table, coefficients: np.ndarray) -> np.ndarray:
        """Return `rows(table) @ coefficients`, without forming the matrix."""
        shared, own = np.split(coefficients, [self.shared_width])
        return (
            self.raw(table).dot(self.transform @ shared)
            + self._with_own(np.empty((len(table), 0)), table) @ own
        )

    def _with_own(self, shared: np.ndarray, table: Table) -> Any:
        if not self.is_bordered:
            return shared
        level, values = self.groups[-1].rows(table)
        return GroupedRows(shared, level, values.T, self.partition.levels)

    @cached_property
    def processes(self) -> list[Placed]:
        return [
            Placed(term, term.bases[0], block)
            for term, _, block in self.placed_parts
            if isinstance(term.bases[0], Process)
        ]

    @cached_property
    def _spills(self) -> list[Spill]:
        return spills(self.terms)

    @cached_property
    def _level_effects(self) -> LevelEffects:
        return LevelEffects(self.terms)

    @cached_property
    def _units(self) -> np.ndarray:
        """The unit of each of the terms' columns, as its block states it."""
        return np.repeat([b.unit for b in self.blocks], [len(b.labels) for b in self.blocks])

    def in_user_units(
        self, coefficients: np.ndarray, *, offset: bool = True, baseline: Baseline | None = None
    ) -> np.ndarray:
        """Convert the terms' part of (..., width) coefficients to those that users are shown.

        Each applies where other inputs are 0. A factor's levels sum to zero, or else are differences from its
        `baseline`. The map is linear but for the `offset` of the intercept.
        """
        converted = self._reported(self._of_own_columns(coefficients), baseline)
        converted[..., 0] += offset * self.blocks[0].offset
        if self.skew:
            own = np.insert(coefficients[..., self.skew_columns], 0, 0.0, axis=-1)
            converted[..., self.skew_columns] = self.skew.in_user_units(own, baseline=baseline)[..., 1:]
        return converted

    def by_term(self, coefficients: np.ndarray) -> np.ndarray:
        """Convert (..., width) coefficients to those that multiply each `Term.matrix`.

        What a factor's levels have in common goes to the lower terms, as in `in_user_units`.
        """
        return self._level_effects.stated(self._of_own_columns(coefficients) * self._units, {}) / self._units

    def _of_own_columns(self, coefficients: np.ndarray) -> np.ndarray:
        """Convert the engines' coefficients to those of each term's own columns, as `Term` has them."""
        found = np.array(coefficients[..., : self.terms_width], float)
        for columns, added in reversed(self._added_to_priors):
            found[..., columns] -= found @ added
        return found

    def _reported(self, coefficients: np.ndarray, baseline: Baseline | None = None) -> np.ndarray:
        scaled = coefficients * self._units
        converted = scaled.copy()
        for source, into, factor in self._spills:
            converted[..., into] += factor * scaled[..., source]
        return self._level_effects.stated(converted, baseline or {})

    @cached_property
    def _added_to_priors(self) -> list[tuple[slice, np.ndarray]]:
        """Each block with a user's prior, as its columns and what the other coefficients would add to it.

        The prior speaks of the reported coefficient, which takes in the average level of higher terms.
        So `transform` takes that average out of those terms' columns. Lower terms come first.
        """
        given = [each for each in self.blocks if each.has_prior and each.start < self.skew_columns.start]
        if not given or not any(term.factors for term in self.terms):
            return []
        orders = [0, *(len(term.spec.all_inputs) for term in self.terms for _ in term.parts)]
        reported, found = self._reported(np.eye(self.terms_width)), []
        for block in sorted(given, key=lambda block: orders[self.blocks.index(block)]):
            added = reported[:, block.columns] / block.unit
            added[block.columns] = 0
            if added.any():
                found.append((block.columns, added))
        return found

    def with_more_rows(self, table: Table) -> "Side":
        """Unmark the empty cells that these rows fill, unless a prior has built them into the columns."""
        return self if self._added_to_priors else replace(self, terms=with_more_rows(self.terms, table))

    def with_empty_cells(self, table: Table) -> "Side":
        """Mark the empty cells, given all the training rows, unless a prior has built them in already."""
        return self if self._added_to_priors else replace(self, terms=with_empty_cells(self.terms, table))
