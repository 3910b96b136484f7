"""The one kind of result that every method returns."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesnoise._util.warnings import warn
from bayesnoise.design.layout.design import Design

from .contrast import contrast
from .fitted import Fitted
from .prediction import Prediction


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model. `Model.fit`, `from_draws` and `load` make one, and it never changes."""

    _fitted: Fitted

    @property
    def design(self) -> Design:
        """The model laid out on the rows that it was fitted on."""
        return Design(self._fitted.layout)

    @property
    def converged(self) -> bool:
        """Whether the optimiser reached its optimum, or the chains passed R-hat, ESS and divergences."""
        return self._fitted.converged

    @property
    def warnings(self) -> tuple[str, ...]:
        """Sentences on anything that needs attention. Each was also raised as a `FitWarning`."""
        return self._fitted.warnings

    @property
    def method(self) -> str:
        """One of the five methods, or "draws" for a run that came through `from_draws`."""
        return self._fitted.method

    @property
    def formula(self) -> str:
        """The formula of the mean."""
        return self._fitted.formula

    @property
    def noise(self) -> str:
        """The formula of the log precision."""
        return self._fitted.noise

    def predict(
        self, data: Any, *, exclude: Iterable[str] | str = (), new_levels: str = "raise"
    ) -> Prediction:
        """Predict the rows of `data`. The result is deterministic, and no row's depends on the others.

        A group that the fit has not seen comes from the population. So do rows without the group's column.

        Args:
            data: The rows, in any form that `Model.fit` takes.
            exclude: Groups or factors to leave out, for the average level: no effect, and no variance.
            new_levels: With `"allow"`, a plain factor's unseen level is treated as a new group is.
        """
        return self._fitted.predict(self._fitted.layout.read(data, exclude, new_levels))

    def group_effects(self, group: str, level: float = 0.9) -> pd.DataFrame:
        """How far each level of a grouping, such as "id" or "a:b", lies from the average.

        Returns:
            A row for each level and effect, labelled by the level: the `side` ("mean" or "noise"), the
                `effect`, its posterior `mean`, `sd` and interval (`lower`, `upper`), and its `unit`.
        """
        from .group_effects import group_effects

        return group_effects(self._fitted, group, level)

    def summary(self, level: float = 0.9, *, baseline: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Each parameter's posterior `mean`, `sd` and interval (`lower`, `upper`), in the units of the data.

        The column `measures` says what a row is a coefficient of: the noise's are of the log precision.
        `unit` gives its unit. A coefficient applies where the other linear inputs are 0.
        A factor's levels sum to zero, so the intercept and the slopes are those of its average level.
        Draws also get `r_hat` and `ess_bulk`. What a method does not average over has NaN for its spread.

        Args:
            level: The probability that the intervals hold.
            baseline: A level for some of the factors, such as `{"sex": "M"}`. Their rows are then differences
                from that level, and the intercept and the slopes are that level's.
        """
        from .summary import summarise

        return summarise(self._fitted, level, baseline)

    def contrast(self, a: Any, b: Any, level: float = 0.9) -> pd.DataFrame:
        """Set the inputs `a` against the inputs `b`, as in `contrast({"sex": "M"}, {"sex": "F"})`.

        There is one row for each pair of rows, and one row on a side serves for all. An input that one side
        leaves out takes the other's value. If both do, it takes its median, or its most common level.

        Returns:
            The posterior medians of `difference`, a's mean less b's, and of `sd_ratio`, a's noise sd over
                b's. Each has its interval, as `_lower` and `_upper`. Last is `prob_ratio_above_1`. What a
                method does not average over has NaN for these.
        """
        return contrast(self._fitted.unconditional, a, b, level)

    def invert(
        self, t: Any, *, x: str | None = None, at: Mapping[str, Any] | None = None, level: float = 0.9
    ) -> pd.DataFrame:
        """Find the input behind each new target, such as the concentration behind an assay's reading.

        The answer is the input's posterior under a flat prior across its training range, or across its log
        if the formula takes that. So it allows for the varying noise, and for the doubt about the curve.

        Args:
            t: One reading or several.
            x: The input to find. By default, the only number that `at` leaves.
            at: The other inputs, each with one value or one a reading. A group that is left out is a new one.
            level: The probability that the intervals hold.

        Returns:
            A row for each reading, with the input's `median`, `lower` and `upper`. `ambiguous` is True where
                two separate values fit, or where the input may lie beyond the training range.
        """
        from .inversion import invert

        return invert(self._fitted, t, x, at, level)

    def to_arviz(
        self, *, log_likelihood: bool | None = None, predictive: bool = False, prior: bool = False
    ) -> Any:
        """Return what the installed ArviZ takes: an `InferenceData` before version 1, then a `DataTree`.

        `w` and `u` go with `design.phi` and `design.psi`. `coefficient` holds both in the units of the data.
        A group's effect is a variable such as `mean.(1 | g)`, with its levels along the dimension `g`.
        What the method holds fixed is a coordinate of `posterior`, and is named in its attribute `fixed`.

        Args:
            log_likelihood: Whether draws get their pointwise log likelihood. By default they do, unless
                that takes more than 400 MB, or the method is `"ml"` or `"type2"`.
            predictive: Add `posterior_predictive`: a new target for each training row at each draw.
            prior: Add `prior`, `prior_predictive` and `log_prior`, which has the top-level priors alone.
        """
        from .export import to_arviz

        export = to_arviz(self._fitted, log_likelihood, predictive, prior)
        warn(export.warnings)
        return export.data

    def update(
        self, data: Any, *, weights: Any = None, missing: str = "drop", progress: bool | None = None
    ) -> "Fit":
        """Return a new fit on more rows, with this posterior as the prior, at the cost of those rows alone.

        This is an approximation: the old posterior is taken as Gaussian, and the bases, the learnt scales,
        the shape and the transform stay as they are. With known noise and fixed priors it is exact.
        The new fit holds only the new rows. A model with group terms is instead fitted again on the old and
        the new rows, with its bases, shape and transform as they are.
        """
        fitted = self._fitted.update(data, weights, missing, progress)
        warn(fitted.warnings)
        return Fit(fitted)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit and its training rows to one netCDF file. A failed write leaves the old one whole."""
        from .storage import save

        save(self._fitted, path)

    def __repr__(self) -> str:
        from .description import as_text

        return as_text(self._fitted)

    def _repr_html_(self) -> str:
        from bayesnoise.reporting.notebook import fit_html

        return fit_html(self._fitted)


def fitted_of(fit: object, name: str = "fit") -> Fitted:
    """Return the `Fitted` inside a fit that a user passed as `name`."""
    if not isinstance(fit, Fit):
        raise TypeError(f"{name} is a {type(fit).__name__}; pass the result of Model.fit(data).")
    return fit._fitted
