"""Group terms that have met their training rows: the levels, and the effects that each level has."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesnoise.design import limits
from bayesnoise.design.data.columns import Column
from bayesnoise.design.data.kinds import level_label
from bayesnoise.design.data.series import AR1
from bayesnoise.design.data.table import Table
from bayesnoise.design.formula.group_formula import GroupSpec, Product
from bayesnoise.design.formula.spec import SIDES, Spec
from bayesnoise.design.formula.syntax import Input

from .bases import Levels, Line, Sparse
from .builder import Training, levels_of


@dataclass(frozen=True, eq=False)
class Effect:
    """A product of scaled numbers and of the indicators of some factors' levels. The empty one is 1."""

    label: str
    name: str  # as `priors=` has it, where one name serves all the levels of a factor
    lines: tuple[Line, ...] = ()
    cells: tuple[tuple[Levels, int], ...] = ()

    @property
    def unit(self) -> float:
        return 1 / math.prod(line.scale for line in self.lines)

    def values(self, table: Table) -> np.ndarray:
        found = np.ones(len(table))
        for line in self.lines:
            found *= line.rows(table).values[0]
        for levels, position in self.cells:
            found *= levels.rows(table).dot(1.0 * (np.arange(levels.width) == position))
        return found


@dataclass(frozen=True, eq=False)
class Group:
    """A grouping's levels and effects. Its columns hold one effect for all the levels, and then the next."""

    by: tuple[str, ...]
    keys: np.ndarray  # (levels, len(by)): each level, as the table stores its columns
    labels: tuple[str, ...]
    effects: tuple[Effect, ...] = ()
    pairs: tuple[tuple[int, int], ...] = ()  # of correlated effects, the later one first

    @property
    def label(self) -> str:
        return ":".join(Input(name).label for name in self.by)

    @property
    def width(self) -> int:
        return len(self.keys) * len(self.effects)

    @property
    def to_user(self) -> np.ndarray:
        """The matrix that takes a level's effects to the inputs' units, with the intercept at inputs of 0."""
        matrix = np.diag([effect.unit for effect in self.effects])
        for i, j in self.pairs:
            if not (self.effects[j].lines or self.effects[j].cells):
                matrix[j, i] -= sum(line.centre / line.scale for line in self.effects[i].lines)
        return matrix

    def identities(self, table: Table) -> np.ndarray:
        """Return a number for each row that identifies its level, whether or not the fit has seen it."""
        return identities(table.values[name] for name in self.by)

    def rows(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's level, and the (effects, rows) values of its columns, 0 for a new level."""
        level, known = self._find(table)
        return level, self._values(table) * known

    def unseen(self, table: Table) -> np.ndarray:
        """Return the (effects, rows) values that `rows` leaves out: those of the rows whose level is new."""
        return self._values(table) * ~self._find(table)[1]

    def sparse(self, table: Table) -> Sparse:
        level, values = self.rows(table)
        return Sparse(level + len(self.keys) * np.arange(len(values), dtype=np.int32)[:, None], values)

    def with_levels_of(self, table: Table, columns: Mapping[str, Column]) -> "Group":
        keys = np.column_stack([table.values[name] for name in self.by])
        keys = keys[np.unique(self.identities(table), return_index=True)[1]]
        keys = keys[np.lexsort(keys.T[::-1])]
        parts = (
            map(level_label, columns[name].decode(each)) for name, each in zip(self.by, keys.T, strict=True)
        )
        return replace(self, keys=keys, labels=tuple(map(":".join, zip(*parts, strict=True))))

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        own = identities(self.keys.T)
        return np.sort(own), np.argsort(own).astype(np.int32)

    def _find(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        known, order = self._sorted
        sought = np.broadcast_to(self.identities(table), len(table))
        place = np.minimum(np.searchsorted(known, sought), len(known) - 1)
        return order[place], known[place] == sought

    def _values(self, table: Table) -> np.ndarray:
        values = np.reshape(
            [effect.values(table) for effect in self.effects], (len(self.effects), len(table))
        )
        return values * set(self.by).isdisjoint(table.excluded)


def identities(columns: Iterable[np.ndarray]) -> np.ndarray:
    found = np.zeros(1, np.uint64)
    for values in columns:
        found = pd.util.hash_array(found ^ pd.util.hash_array(values + 0.0))  # adding turns −0 into 0
    return found


def build_groups(spec: Spec, training: Training) -> tuple[dict[str, tuple[Group, ...]], list[str]]:
    """Build each side's groups, and return them with notes on doubtful ones."""
    built = {side: [_group(each, side, spec, training) for each in spec.groups[side]] for side in SIDES}
    notes = []
    for group in built["mean"] + built["noise"]:
        if len(group.keys) < limits.FEW_GROUPS:
            notes.append(
                f"{group.label} has only {len(group.keys)} level{'s' * (len(group.keys) > 1)}, so the spread "
                "between its levels, and any prediction for a new one, rests mostly on the prior."
            )
        elif len(group.keys) == training.table.total_weight:
            notes.append(
                f"Each level of {group.label} has one row, so its effects can't be told from the noise; "
                "leave its group terms out."
            )
    return largest_last(built, spec.correlation, training.table), list(dict.fromkeys(notes))


def largest_last(
    groups: Mapping[str, Iterable[Group]], correlation: AR1 | None, table: Table
) -> dict[str, tuple[Group, ...]]:
    """Order each side's groups so that the one to eliminate comes last, even on a side where it is idle.

    That is the grouping with the most columns, of those that keep each series within one level. If there is
    none, a grouping by no column takes its place.
    """
    everything = [group for side in SIDES for group in groups[side]]
    if not everything:
        return dict.fromkeys(SIDES, ())
    largest = max(
        (each for each in everything if each.effects and _keeps_series_whole(each, correlation, table)),
        key=lambda group: sum(each.width for each in everything if each.by == group.by),
        default=Group((), np.empty((1, 0)), ("",)),
    )
    found = {}
    for side in SIDES:
        present = [group for group in groups[side] if group.effects]
        last = next(
            (each for each in present if each.by == largest.by), replace(largest, effects=(), pairs=())
        )
        found[side] = (*(each for each in present if each is not last), last)
    return found


def _keeps_series_whole(group: Group, correlation: AR1 | None, table: Table) -> bool:
    if not correlation:
        return True
    series = table.values[correlation.by] if correlation.by else np.zeros(len(table))
    return bool((pd.Series(group.identities(table)).groupby(series).nunique() == 1).all())


def _group(group: GroupSpec, side: str, spec: Spec, training: Training) -> Group:
    effects: list[Effect] = []
    pairs: list[tuple[int, int]] = []
    for term in group.terms:
        # Centring moves the intercept, which changes nothing only where it is correlated with the slope.
        centre = () in term and f"{side}.{group.name_of(())}.sd" not in spec.priors
        first = len(effects)
        for product in term:
            effects += _effects(group, product, training, spec.standardize, centre)
        if group.independent.isdisjoint(term):  # the levels of one factor would make pairs too
            pairs += [(i, j) for i in range(first, len(effects)) for j in range(first, i)]
    limits.check_effects(group.label, len(effects))
    by = next(each.by for name in SIDES for each in spec.groups[name] if set(each.by) == set(group.by))
    bare = Group(by, np.empty((0, len(by))), (), tuple(effects), tuple(pairs))
    return bare.with_levels_of(training.table, training.columns)


def _effects(
    group: GroupSpec, product: Product, training: Training, standardize: bool, centre: bool
) -> Iterator[Effect]:
    """Yield the effects that one product before the bar gives each level.

    As in R, a factor's first level is the baseline wherever the rest of its product is an effect too.
    """
    if any(training.distribution(each).is_constant for each in product):
        training.note(f"{group.name_of(product)} was dropped, as its input is constant in the training rows.")
        return
    lines, choices, present = [], [], {frozenset(each) for each in group.products}
    for each in product:
        found = training.distribution(each)
        if training.is_factor(each):
            levels = levels_of(training, each)
            skipped = frozenset(product) - {each} in present
            limits.check_effects(group.label, levels.width - skipped)
            choices.append([(levels, position) for position in range(skipped, levels.width)])
        elif centre and len(product) == 1 and standardize:
            lines.append(Line(each, found.mean, found.sd))
        else:
            lines.append(Line(each, 0.0, math.hypot(found.mean, found.sd) if standardize else 1.0))
    limits.check_effects(group.label, math.prod(map(len, choices)))
    for cells in itertools.product(*choices):
        chosen = ", ".join(levels.labels[position] for levels, position in cells)
        label = (":".join(each.label for each in product) or "1") + (f"[{chosen}]" if cells else "")
        yield Effect(label, group.name_of(product), tuple(lines), cells)
