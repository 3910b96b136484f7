"""A model laid out on rows of data. `Design` is its public face."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesnoise._util import checks
from bayesnoise._util.warnings import warn
from bayesnoise.design import limits
from bayesnoise.design.data.columns import Column, listing
from bayesnoise.design.data.distribution import Distribution
from bayesnoise.design.data.series import History, kinds_of
from bayesnoise.design.data.table import Table, read_table
from bayesnoise.design.formula.spec import SIDES, Normal, Spec
from bayesnoise.design.formula.syntax import Input
from bayesnoise.design.terms.cells import in_empty_cell
from bayesnoise.design.terms.groups import largest_last
from bayesnoise.design.terms.process import Process
from bayesnoise.design.terms.term import Part, Term
from bayesnoise.inference.posterior.base import Predictors
from bayesnoise.inference.reals import Reals
from bayesnoise.inference.rows.floor import Floor
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.likelihood import Observations
from bayesnoise.inference.rows.readings import Readings
from bayesnoise.inference.rows.series import Past
from bayesnoise.inference.rows.target_map import Affine

from .level_sites import LevelSites, find_level_sites
from .side import INTERCEPT_SD, Block, Side
from .summer_time import doubts_on_cycles
from .support import Support, curve_supports
from .target import LEAST_NOISE, readings_of

_DONORS = 1_000


@dataclass(frozen=True, eq=False, repr=False)
class Layout:
    law: Law  # with the values that a search starts from, or those that it holds
    floor: Floor
    raw: Affine  # the units of `Design.t`, which are those of the law unless it transforms the target
    spec: Spec
    columns: Mapping[str, Column]
    mean: Side
    noise: Side
    supports: tuple[Support, ...]
    table: Table
    notes: tuple[str, ...] = ()
    history: History | None = None  # what the rows of a series are conditioned on
    level_sites: tuple[LevelSites, ...] = ()  # where levels' effects hold what the gp() terms leave out
    donors: Table | None = None  # training rows that lend their inputs to new rows which lack some

    def __len__(self) -> int:
        return len(self.table)

    @property
    def scale(self) -> float:
        """One unit of z on the scale of g(t), which is that of the coefficients."""
        return self.law.target_map.scale

    @property
    def raw_floor(self) -> Floor:
        """The floor for the target as `raw` maps it."""
        if self.law.is_affine:
            return self.floor
        least = min(self.floor.least, LEAST_NOISE**2) * min(self.scale / self.raw.scale, 1) ** 2
        return Floor(max(least, self.floor.rounding / self.raw.scale**2))

    @property
    def subject(self) -> str:
        """The transformed target g(t) in words, for labels."""
        return self.law.target_map.describe(self.spec.target)

    @property
    def phi(self) -> np.ndarray:
        return _dense(self.mean, self.table)

    @property
    def psi(self) -> np.ndarray:
        return _dense(self.noise, self.table)

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.table.weights is None else self.table.weights

    @property
    def index(self) -> pd.Index:
        return self.table.index

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.mean.all_blocks + self.noise.all_blocks

    @property
    def width(self) -> int:
        return self.mean.width + self.noise.width

    @property
    def shared_width(self) -> int:
        """The number of shared columns on both sides. Each row's cost grows with it."""
        return self.mean.shared_width + self.noise.shared_width

    @property
    def pass_cost(self) -> int:
        """Rows × columns²: about how many multiplications one pass over the rows takes."""
        return len(self) * self.shared_width**2

    @property
    def is_grouped(self) -> bool:
        return bool(self.mean.groups)

    @property
    def priors(self) -> Mapping[str, Any]:
        """The model's `priors=`, and the default prior of the scatter beyond stated errors.

        Rows can't tell a small scatter from none. The usual prior, which is nearly flat in its log, would put
        most of its mass there, and make the intervals too narrow. This one is nearly flat in the sd itself.
        """
        spec = self.spec
        if not spec.errors or spec.precision or spec.priors.keys() & {"sigma", "noise.intercept"}:
            return spec.priors
        return {**spec.priors, "sigma": Normal(0.0, self.scale)} if spec.standardize else spec.priors

    @property
    def terms(self) -> tuple[Term, ...]:
        """The terms of the mean, the noise and the skew."""
        return self.mean.terms + self.noise.terms + (self.noise.skew.terms if self.noise.skew else ())

    def side(self, name: str) -> Side:
        return self.mean if name == "mean" else self.noise

    @property
    def target(self) -> np.ndarray:
        values = self.table.values
        return values[self.spec.target] if self.spec.target in values else np.full(len(self), np.nan)

    @property
    def inputs(self) -> list[Column]:
        others = ("censoring", "reach", "error")
        return [
            each
            for each in self.columns.values()
            if each.name != self.spec.target and each.kind not in others
        ]

    @property
    def readable(self) -> dict[str, Column]:
        """The columns that a prediction reads: the inputs, and any stated errors."""
        return {
            each.name: each
            for each in (*self.inputs, *(c for c in self.columns.values() if c.kind == "error"))
        }

    @property
    def recorded(self) -> Readings:
        """What the data say of each row's target."""
        return readings_of(self.spec, self.table)

    @property
    def readings(self) -> Readings:
        """Each row's target as the likelihood takes it: as `recorded`, but a row at a bound is censored."""
        return self.recorded.within(self.law.bounds)

    @property
    def observations(self) -> Observations:
        return Observations(self.readings, self.weights, self.floor)

    def predictors(self, table: Table) -> Predictors:
        matrices = self.mean.rows(table), self.noise.rows(table)
        intercept, past = self.noise.blocks[0], self.past(table, Side.rows)
        is_wide = (intercept.sd or 0) >= INTERCEPT_SD and not self.priors.keys() & {"sigma", intercept.name}
        conjugate = is_wide and self.noise.width == 1 and not (self.spec.errors or past)
        stated = np.reshape(self.stated_variance(table), (-1, 1))
        return Predictors(
            *matrices, self.floor.least, stated, conjugate, past=past, xi=self.noise.skew_rows(table)
        )

    def past(self, table: Table, columns: Callable[[Side, Table], Any]) -> Past | None:
        """Return the training row before each of these in its series, with Φ and Ψ made by `columns`."""
        if not self.history:
            return None
        position, gap = self.history.before(table)
        earlier = self.history.table.take(position)
        return Past(
            columns(self.mean, earlier),
            columns(self.noise, earlier),
            earlier.values[self.spec.target],
            gap,
            position,
        )

    def with_own_history(self) -> "Layout":
        """Return the layout with its own rows as the whole past of its series, as a fit needs."""
        if not self.history:
            return self
        history = History.of(self.history.correlation, self.table, self.columns, self.history.step)
        # Fewer rows may keep to whole steps, by chance.
        least = history.least_rho if self.law.least_rho else 0.0
        return replace(self, history=history, law=replace(self.law, least_rho=least))

    def with_level_sites(self) -> "Layout":
        """Return the layout, for a fit, with the levels that each sit at one place on a gp()'s surface."""
        found = find_level_sites(self.mean, self.table) + find_level_sites(self.noise, self.table)
        return replace(self, level_sites=found)

    def with_donors(self) -> "Layout":
        """Return the layout with a few rows kept as `donors`, if the fit takes missing inputs.

        The columns of a series can't be missing, and are not kept.
        """
        if not (self.spec.fills_gaps or self.spec.filled):
            return self
        needed = kinds_of(self.spec.correlation) if self.spec.correlation else {}
        names = [each.name for each in self.inputs if each.kind != "matrix" and each.name not in needed]
        table = self.table.evenly(min(len(self), _DONORS))
        return replace(
            self, donors=Table({name: table.values[name] for name in names}, pd.RangeIndex(len(table)))
        )

    def without_history(self) -> "Layout":
        """Return the layout with no past, for the trend of a series and its whole noise.

        Those need only the columns of the formulas, so the others are dropped.
        """
        if not self.history:
            return self
        used = replace(self.spec, correlation=None, priors={}).kinds
        return replace(self, history=None, columns={name: self.columns[name] for name in used})

    @property
    def has_process(self) -> bool:
        return bool(self.mean.processes or self.noise.processes)

    @property
    def has_detail(self) -> bool:
        return any(term.is_detail for term in self.mean.terms)

    @property
    def length_scales(self) -> dict[str, float]:
        """The length scales of the gp() terms, in the units of their inputs."""
        found = (pair for each in self.mean.processes + self.noise.processes for pair in each.lengths.items())
        return {name: axis.scale * length for name, (axis, length) in found}

    def with_process(self, name: str, index: int, process: Process) -> "Layout":
        """Return the layout with `process` as the basis of gp() term number `index` on the side `name`."""
        side = self.side(name)
        (old, _, block), intercept = side.processes[index], side.blocks[0]
        new = replace(
            old, bases=(process,), parts=(Part.numbered(old.spec.label, process.width, block.rate),)
        )
        terms = tuple(new if term is old else term for term in side.terms)
        blocks = Side.assemble(name, terms, self.spec, intercept.offset, intercept.unit, (), side.skew).blocks
        pairs = zip(blocks, side.blocks, strict=True)
        side = Side(
            terms,
            tuple(replace(each, sd=was.sd, rate=was.rate, usual_rate=was.usual_rate) for each, was in pairs),
            side.groups,
            side.skew,
        )
        limits.check_width(f"The {name}", side.shared_width)
        return within_limits(replace(self, mean=side) if name == "mean" else replace(self, noise=side))

    def typical(self, name: str) -> np.ndarray:
        """An input's median, a factor's most common level, or a matrix's mean row, as a `Table` stores it."""
        values, weights, kind = self.table.values[name], self.table.weights, self.columns[name].kind
        if kind == "matrix":
            return np.average(values, axis=0, weights=weights)
        found = Distribution.of(values, weights)
        if kind == "text" or Input(name, "factor") in self.spec.inputs:
            return found.values[found.counts.argmax()]
        return np.array(found.quantile(0.5))

    def read(self, data: Any, exclude: Iterable[str] | str = (), new_levels: str = "raise") -> Table:
        """Read the inputs of new rows into a table. The options are those of `Fit.predict`."""
        allows_new = checks.one_of("new_levels", new_levels, ("raise", "allow")) == "allow"
        excluded = (exclude,) if isinstance(exclude, str) else tuple(exclude or ())
        labels = self.label_columns
        if unknown := [name for name in excluded if name not in labels]:
            raise ValueError(
                f"exclude names {unknown[0]!r}, but the model's groups and factors are: {listing(labels)}."
            )
        unread = [name for name in excluded if self.columns[name].kind == "text"]
        columns = [
            replace(each, is_open=True) if each.kind == "text" and allows_new else each
            for each in self.readable.values()
            if each.name not in unread
        ]
        table = read_table(data, columns)
        table = table.having({name: np.zeros(len(table)) for name in unread})
        warn(doubts_on_cycles(self.spec, self.columns, self.table, table))
        return replace(table, excluded=excluded, allows_new=allows_new)

    @property
    def label_columns(self) -> list[str]:
        """The names of the columns whose levels have effects: the factors and the groupings."""
        factors = [each.column for each in self.spec.inputs if each.wrapper == "factor"]
        return [
            each.name
            for each in self.inputs
            if each.kind == "text" or each.name in (*factors, *self.spec.groupings)
        ]

    def with_levels_of(self, table: Table) -> "Layout":
        """Return the layout on other rows, with the same bases, but with those rows' levels in its groups."""
        groups = largest_last(
            {
                name: [each.with_levels_of(table, self.columns) for each in self.side(name).groups if each.by]
                for name in SIDES
            },
            self.spec.correlation,
            table,
        )
        mean, noise = (replace(self.side(name), groups=groups[name]) for name in SIDES)
        return within_limits(replace(self.on(table), mean=mean, noise=noise).with_own_history())

    def on(self, table: Table) -> "Layout":
        return replace(self, table=table, notes=())

    def stated_variance(self, table: Table) -> Reals:
        """Return the variance of each row's stated error, in z, or a bare 0 where the rows state none."""
        errors = table.values.get(self.spec.errors or "")
        return 0.0 if errors is None else (np.nan_to_num(errors) / self.scale) ** 2

    def outside(self, table: Table) -> np.ndarray:
        outside = np.zeros(len(table), dtype=bool)
        for support in self.supports:
            outside |= support.outside(table)
        for term in self.terms:
            outside |= in_empty_cell(term, table)
        return outside

    def outside_bases(self, table: Table) -> np.ndarray:
        """Mark the extrapolated rows that a curve can't follow. A line or a polynomial serves anywhere."""
        curves = curve_supports(self.supports, self.terms)
        return np.any([np.zeros(len(table), bool), *(each.outside(table) for each in curves)], axis=0)


def within_limits(layout: Layout) -> Layout:
    if layout.mean.is_bordered:
        largest = layout.mean.groups[-1].label
        for name in SIDES:
            limits.check_width(
                f"Apart from the effects of {largest}, the {name}", layout.side(name).shared_width
            )
        limits.check_border(largest, layout.width - layout.shared_width, layout.shared_width)
    elif layout.is_grouped:
        for name in SIDES:
            limits.check_width(f"With groups that cut across the series, the {name}", layout.side(name).width)
    return layout


def _dense(side: Side, table: Table) -> np.ndarray:
    if not side.is_bordered:
        return side.matrix(table)
    limits.check_dense(len(table), side.width)
    return side.rows(table).dense()
