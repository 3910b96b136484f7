"""The one kind of result that every method returns."""

import os
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from bayesnoise._util.warnings import warn
from bayesnoise.design.design import Design
from bayesnoise.design.table import Table, read_table, usable_rows
from bayesnoise.fitting.assembly import Carried, problem_of
from bayesnoise.fitting.methods import METHODS, Options, infer
from bayesnoise.inference.posterior import Posterior
from bayesnoise.inference.problem import Problem

from .prediction import Prediction


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model. `Model.fit`, `from_draws` and `load` make one, and it never changes.

    Attributes:
        design: The model laid out on the rows that it was fitted on.
        converged: Whether the optimiser reached its optimum, or the chains passed R-hat, ESS and divergences.
        warnings: Sentences on anything that needs attention. Each was also raised as a `FitWarning`.
    """

    design: Design
    _posterior: Posterior
    converged: bool
    warnings: tuple[str, ...]
    _options: Options
    _carried: Carried | None = None

    @property
    def method(self) -> str:
        """One of the five methods, or "draws" for a run that came through `from_draws`."""
        return self._options.method

    @property
    def formula(self) -> str:
        """The formula of the mean."""
        return self.design._spec.formula

    @property
    def noise(self) -> str:
        """The formula of the log precision."""
        return self.design._spec.noise

    def predict(self, data: Any) -> Prediction:
        """Predict the rows of `data`. The result is deterministic, and no row's depends on the others."""
        return self._predict(read_table(data, self.design._inputs))

    def summary(self, level: float = 0.9) -> pd.DataFrame:
        """Each parameter's posterior `mean`, `sd` and interval (`lower`, `upper`), in the units of the data.

        The column `measures` says what a row is a coefficient of: the noise's are of the log precision.
        Draws also get `r_hat` and `ess_bulk`. What a method does not average over has NaN for its spread.
        """
        from .summary import summarise

        return summarise(self, level)

    def to_arviz(self, *, log_likelihood: bool | None = None) -> Any:
        """Return what the installed ArviZ takes: an `InferenceData` before version 1, then a `DataTree`.

        `w` and `u` go with `design.phi` and `design.psi`. `coefficient` holds both in the units of the data.

        Args:
            log_likelihood: Whether draws get their pointwise log likelihood. By default they do, unless
                that takes more than 400 MB.
        """
        from .export import to_arviz

        return to_arviz(self, log_likelihood)

    def update(
        self, data: Any, *, weights: Any = None, missing: str = "drop", progress: bool | None = None
    ) -> "Fit":
        """Return a new fit on more rows, with this posterior as the prior, at the cost of those rows alone.

        This is an approximation: the old posterior is taken as Gaussian, and the bases and learnt scales stay
        as they are. With known noise and fixed priors it is exact. The new fit holds only the new rows.
        """
        self._check_own("updated")
        table, notes = usable_rows(read_table(data, self.design._columns.values(), weights), missing)
        if not len(table):
            raise ValueError("There are no complete rows to update with.")
        if outside := self.design._outside_bases(table).sum():
            notes.append(
                f"{outside:,} of the {len(table):,} new rows lie outside the bases, which stay as first "
                "fitted; fit all the rows together to follow the data there."
            )
        design = replace(self.design._on(table), _notes=tuple(notes))
        fit = fit_design(design, self._options, Carried.of(self._posterior, self._rows), progress)
        warn(fit.warnings)
        return fit

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit and its training rows to one netCDF file. A failed write leaves the old one whole."""
        from .storage import save

        save(self, path)

    def __repr__(self) -> str:
        from .summary import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from bayesnoise.reporting.notebook import fit_html

        return fit_html(self)

    @property
    def _rows(self) -> float:
        """All the rows behind the posterior, those of earlier updates included."""
        return self.design._table.total_weight + (self._carried.rows if self._carried else 0)

    def _problem(self) -> Problem:
        return problem_of(self.design, self._carried)

    def _predict(self, table: Table) -> Prediction:
        return Prediction(self.design, self._posterior, table)

    def _refit(self, table: Table, options: Options | None = None) -> "Fit":
        """The same bases and priors on other rows. Warnings are recorded but not raised."""
        self._check_own("refitted")
        return fit_design(self.design._on(table), options or self._options, self._carried)

    def _check_own(self, action: str) -> None:
        if self.method not in METHODS:
            raise ValueError(f"A fit from your own draws can't be {action} here; sample your model again.")


def fit_design(
    design: Design, options: Options, carried: Carried | None = None, progress: bool | None = False
) -> Fit:
    return Fit(design, *infer(design, options, carried, progress), options, carried)
