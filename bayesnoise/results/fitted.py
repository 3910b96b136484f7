"""A layout with its posterior. `Fit` is its public face."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesnoise._util.findings import Finding, texts
from bayesnoise.design.data.columns import Source
from bayesnoise.design.data.table import Table, read_table, usable_rows
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.mismarking import doubts_on_marks
from bayesnoise.design.layout.summer_time import doubts_on_cycles
from bayesnoise.design.layout.target import check_targets
from bayesnoise.design.layout.updating import ROWS_CHECKED, beyond_the_terms, changed_process
from bayesnoise.fitting.assembly import Carried, problem_of
from bayesnoise.fitting.methods import Options, infer
from bayesnoise.fitting.registry import METHODS
from bayesnoise.inference.posterior.base import Posterior
from bayesnoise.inference.problem import Problem

from .prediction import Prediction
from .rows import Rows, map_rows


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    layout: Layout
    posterior: Posterior
    converged: bool
    findings: tuple[Finding, ...]
    options: Options
    carried: Carried | None = None

    @property
    def warnings(self) -> tuple[str, ...]:
        return texts(self.findings)

    @property
    def method(self) -> str:
        return self.options.method

    @property
    def formula(self) -> str:
        return self.layout.spec.formula

    @property
    def noise(self) -> str:
        return self.layout.spec.noise

    @property
    def rows(self) -> float:
        """The number of rows behind the posterior, by their weights, with those of earlier updates."""
        return self.layout.table.total_weight + (self.carried.rows if self.carried else 0)

    @property
    def unconditional(self) -> "Fitted":
        """A view whose predictions ignore the past of a series."""
        return replace(self, layout=self.layout.without_history()) if self.layout.history else self

    def problem(self) -> Problem:
        return problem_of(self.layout, self.carried)

    def predict(self, table: Table) -> Prediction:
        return Prediction(self.layout, self.posterior, table)

    def map_rows(self, table: Table, work: Callable[[Rows], Any], *shape: int) -> np.ndarray:
        return map_rows(self.layout.on(table), self.posterior, work, *shape)

    def refit(self, table: Table, options: Options | None = None) -> "Fitted":
        """Fit the same bases and priors to other rows. Warnings are recorded but not raised."""
        self.check_own("refitted")
        return fit_layout(self.layout.on(table), options or self.options, self.carried)

    def update(self, data: Any, weights: Any, missing: str, progress: bool | None) -> "Fitted":
        self.check_own("updated")
        columns = {name: Source(data).with_new_levels(each) for name, each in self.layout.columns.items()}
        table, notes = usable_rows(read_table(data, columns.values(), weights), missing)
        if not len(table):
            raise ValueError("There are no complete rows to update with.")
        check_targets(self.layout.spec, table)
        notes += beyond_the_terms(self.layout, table) + self._changes(table)
        notes += doubts_on_marks(self.layout.spec, data, table)
        notes += doubts_on_cycles(self.layout.spec, columns, self.layout.table, table)
        held = replace(self.posterior.centre.law, held=True)
        mean, noise = (side.with_more_rows(table) for side in (self.layout.mean, self.layout.noise))
        layout = replace(self.layout, mean=mean, noise=noise)
        if layout.is_grouped or layout.history:  # new rows tell of old levels, and follow old rows
            layout = replace(layout, columns=columns).with_levels_of(layout.table.followed_by(table))
            return fit_layout(
                replace(layout, law=layout.law if layout.history else held, notes=tuple(notes)),
                self.options,
                None,
                progress,
            )
        layout = replace(layout.on(table), law=held, notes=tuple(notes))
        return fit_layout(layout, self.options, Carried.of(self.posterior, self.rows), progress)

    def _changes(self, table: Table) -> list[str]:
        table = table.take(slice(None, None, len(table) // ROWS_CHECKED + 1))
        layout, found = self.layout.on(table), self.predict(table)
        with np.errstate(invalid="ignore"):  # a Student-t's variance can be infinite
            model_share = found.model_variance / found.variance
        ends = self.map_rows(table, lambda rows: rows.mixture.places(rows.layout.readings), 2)
        return changed_process(layout, ends, model_share, self.rows)

    def check_own(self, action: str) -> None:
        if self.method not in METHODS:
            raise ValueError(f"A fit from your own draws can't be {action} here; sample your model again.")


def fit_layout(
    layout: Layout, options: Options, carried: Carried | None = None, progress: bool | None = False
) -> Fitted:
    layout = layout.with_own_history()
    layout = layout if carried else layout.with_level_sites().with_donors()
    return Fitted(layout, *infer(layout, options, carried, progress), options, carried)
