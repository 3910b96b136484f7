"""The description of a model, and the way from it to a fit."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from ._util import checks
from ._util.seeds import Seed, generator
from ._util.warnings import warn
from .auto import Plan, identifier_note, idle_group_note, plan_for, search
from .auto.candidates import is_counter
from .design.data.series import AR1
from .design.formula.group_formula import default_noise
from .design.formula.parser import logs_target, right_side
from .design.formula.spec import Spec, checked_bounds, describe_prior
from .design.formula.syntax import quote
from .design.layout.building import build_layout, read_training
from .design.layout.design import Design
from .design.layout.layout import Layout
from .design.terms.builder import Training
from .fitting.laying_out import lay_out
from .fitting.methods import Options, check_fittable
from .fitting.processes import with_sds_of
from .results.fit import Fit
from .results.fitted import fit_layout
from .results.prediction import Prediction


class Model:
    """An immutable description of a regression whose noise depends on the input.

    Args:
        formula: The target and the terms of its mean, such as `"accel ~ s(times)"`.
        noise: The terms of the log precision. `"1"` is constant noise. By default, those of the mean,
            with `(1 | g)` for `(1 + x | g)`.
        priors: Priors for single parameters, by the names in `parameters`. `Normal` works with every
            method, and a PyMC distribution with `"nuts"`.
        precision: A fixed prior precision for all weights, or a pair for w and u, in place of learnt scales.
        standardize: With False, inputs and target stay in raw units and the noise has no floor. Together
            with `precision=0.1` that is the model of Bishop and Qazaz.
        family: The shape of the noise: `"normal"`, `"student_t"` or `"skew_t"`. Its parameters are learnt.
        transform: `"log"` models the log of the target, as does `"log(y) ~ ..."`, and `"power"` learns an
            exponent. `"logit"` is for a share between two `bounds`. Predictions and scores stay in the
            units of the target.
        censored: The column that marks each target as a bound: `"left"` (the truth is below it), `"right"`
            or `"none"`; or −1, 1 or 0; or `"<"`, `">"` and blanks.
        correlation: `AR1(time, by=)` where the noise carries over from row to row of a series.
        errors: The column of each row's stated error, an sd in the target's units. The noise is then the
            scatter beyond those errors. New rows without the column have none.
        bounds: The least and the greatest target, such as `(0, None)`. Rows may pile up at a bound, and no
            prediction passes one. Under `"logit"` they are `(0, 1)` by default.
        upper: The column of upper ends, where the target's own column holds lower ends. An upper end that is
            equal or missing means an exact target, and either end may be infinite.
        skew: The terms of the skew, such as `"s(age)"`, for `family="skew_t"`. By default it is constant.
    """

    __slots__ = ("_plan", "_spec")

    def __init__(
        self,
        formula: str,
        noise: str | None = None,
        *,
        priors: Mapping[str, Any] | None = None,
        precision: float | tuple[float, float] | None = None,
        standardize: bool = True,
        family: str = "normal",
        transform: str | None = None,
        censored: str | None = None,
        correlation: AR1 | None = None,
        errors: str | None = None,
        bounds: tuple[float | None, float | None] | None = None,
        upper: str | None = None,
        skew: str | None = None,
    ) -> None:
        if not isinstance(formula, str) or not all(isinstance(each, str | None) for each in (noise, skew)):
            raise TypeError("A formula is text, as in Model('y ~ s(x)', noise='s(x)').")
        noise = default_noise(right_side(formula)) if noise is None else _terms(noise)
        if "auto" in (family, transform):
            raise ValueError("Choosing a family or a transform takes data; use Model.auto(data, target).")
        if logs_target(formula):
            if transform not in (None, "log"):
                raise ValueError(f"The formula takes a log and transform is {transform!r}; keep one of them.")
            transform = "log"
        self._spec = Spec(
            formula.strip(),
            noise,
            precision=_precision_pair(precision),
            standardize=bool(standardize),
            priors=dict(priors or {}),
            family=family,
            transform=transform,
            censored=censored,
            correlation=correlation,
            errors=errors,
            bounds=checked_bounds(bounds),
            upper=upper,
            skew=None if skew is None else _terms(skew),
        )
        self._plan: Plan | None = None  # of the search that chose this model

    @classmethod
    def auto(
        cls,
        data: Any,
        target: str,
        *,
        weights: Any = None,
        progress: bool | None = None,
        family: str = "auto",
        transform: str | None = "auto",
        censored: str | None = None,
        errors: str | None = None,
        upper: str | None = None,
        bounds: tuple[float | None, float | None] | str | None = "auto",
        effort: float = 1.0,
    ) -> "Model":
        """Choose a model for `target` from all the other columns.

        Each number gets a smooth and each text column a factor. The evidence chooses the family and the
        transform, unless they are given, and then logs of inputs, interactions and larger bases. It tries
        `AR1` along a column of dates or times, within an identifier if there is one. An
        identifier stays as `(1 | id)` if its rows are alike, and is otherwise left out, with a warning.
        A missing input is kept, as `missing(x)`. `compare` chooses again on each fold's training rows.

        Args:
            data: As in `fit`.
            target: The name of the column to predict.
            weights: As in `fit`.
            progress: As in `fit`.
            family: `"auto"`, or as in `Model`.
            transform: `"auto"`, or as in `Model`.
            censored: As in `Model`.
            errors: As in `Model`.
            upper: As in `Model`.
            bounds: As in `Model`. `"auto"` sets one where rows pile up at the lowest or the highest target.
            effort: Multiplies the budget of the search. That is counted in operations and not in seconds, so
                the choice is the same on every machine.
        """
        given = Spec(f"{quote(target)} ~ 1", "1", censored=censored, errors=errors, upper=upper)
        return chosen_model(
            plan_for(data, given, weights, family, transform, bounds, effort), data, weights, progress, cls
        )

    @property
    def formula(self) -> str:
        """The formula of the mean."""
        return self._spec.formula

    @property
    def noise(self) -> str:
        """The formula of the log precision."""
        return self._spec.noise

    @property
    def family(self) -> str:
        """The shape of the noise."""
        return self._spec.family

    @property
    def transform(self) -> str | None:
        """The transform of the target: None, "log", "power" or "logit"."""
        return self._spec.transform

    @property
    def censored(self) -> str | None:
        """The column that marks censored rows."""
        return self._spec.censored

    @property
    def correlation(self) -> AR1 | None:
        """How the noise is correlated in time."""
        return self._spec.correlation

    @property
    def errors(self) -> str | None:
        """The column of stated errors."""
        return self._spec.errors

    @property
    def bounds(self) -> tuple[float | None, float | None] | None:
        """The least and the greatest target."""
        return self._spec.bounds

    @property
    def upper(self) -> str | None:
        """The column of the targets' upper ends."""
        return self._spec.upper

    @property
    def skew(self) -> str | None:
        """The formula of the skew."""
        return self._spec.skew

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names that `priors=` takes."""
        return self._spec.parameters

    def fit(
        self,
        data: Any,
        method: str = "laplace",
        *,
        seed: Seed = 0,
        weights: Any = None,
        missing: str = "drop",
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        optimizer: str = "newton",
        progress: bool | None = None,
    ) -> Fit:
        """Fit the model.

        Args:
            data: A pandas or polars data frame, a mapping of arrays, or an array with columns x0, x1, ...
            method: `"ml"`, `"type2"`, `"laplace"`, `"gibbs"` or `"nuts"`.
            seed: Fixes all draws. None takes a fresh seed.
            weights: Frequencies, or the name of their column: weight 2 is the row twice.
            missing: `"drop"` leaves out rows with a missing value, and warns. `"raise"` refuses them.
            draws: Kept from each chain. By default `"gibbs"` keeps 1,000 and `"nuts"` 750, and each runs
                again, up to 8 times as long, until it has converged. A number that you give is run once. For
                `"type2"` and `"laplace"`, how many `to_arviz` makes.
            tune: Warm-up draws of each chain, by default 300 for `"gibbs"` and 150 for `"nuts"`.
            chains: The number of chains.
            optimizer: `"newton"`, or `"scg"` for the paper's scaled conjugate gradients.
            progress: Whether to show a bar. By default, long work shows one on a terminal or in a notebook.
        """
        options = Options.checked(method, seed, draws, tune, chains, optimizer)
        check_fittable(self._spec, method)
        fit = fit_layout(self._layout(data, weights, missing), options, progress=progress)
        warn(fit.warnings)
        return Fit(fit)

    def design(self, data: Any, *, weights: Any = None, missing: str = "drop") -> Design:
        """Lay the model out on `data`: Φ, Ψ, t and the blocks, as the engines and `models/` see them."""
        layout = self._layout(data, weights, missing)
        warn(layout.notes)
        return Design(layout)

    def prior_predictive(
        self, data: Any, new: Any = None, *, draws: int = 1000, seed: Seed = 0
    ) -> Prediction:
        """Predict from the prior alone, to see what it means: `.draws(20)` of the result gives prior curves.

        Args:
            data: The training rows. They set the knots and the units, and are not fitted.
            new: The rows to predict; by default, `data`.
            draws: How many draws from the prior to average over.
            seed: Fixes those draws.
        """
        from .fitting.prior_draws import draw_prior, without_past

        layout = build_layout(self._spec, read_training(self._spec, data))
        prior = draw_prior(layout, checks.whole_number("draws", draws, 1), generator(seed))
        table = layout.read(data if new is None else new)
        return Prediction(without_past(with_sds_of(layout, prior), table), prior, table)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._spec == other._spec

    def __hash__(self) -> int:
        return hash((self.formula, self.noise))

    def __repr__(self) -> str:
        spec = self._spec
        arguments = [repr(spec.formula), f"noise={spec.noise!r}"]
        if spec.priors:
            priors = ", ".join(f"{name!r}: {describe_prior(prior)}" for name, prior in spec.priors.items())
            arguments.append(f"priors={{{priors}}}")
        said = ("transform",) if logs_target(spec.formula) else ()
        arguments += [f"{name}={value!r}" for name, value in spec.options.items() if name not in said]
        return f"Model({', '.join(arguments)})"

    def _layout(self, data: Any, weights: Any, missing: str) -> Layout:
        return lay_out(self._spec, read_training(self._spec, data, weights, missing))


def fold_layout(model: Model, training: Training) -> Layout:
    """Lay a model out on a fold's training rows.

    An automatic model chooses its terms again, so that held-out rows have no say in them.
    """
    return lay_out(search(model._plan, training) if model._plan else model._spec, training)


def chosen_model(
    plan: Plan, data: Any, weights: Any = None, progress: bool | None = None, kind: type[Model] = Model
) -> Model:
    training = read_training(plan.start, data, weights)
    chosen = search(plan, training, progress)
    dropped = [each for each in plan.start.inputs if each.column not in chosen.kinds]
    warn(identifier_note(each.column) for each in dropped if is_counter(each, training))
    warn(idle_group_note(name) for name in plan.start.groupings if name not in chosen.kinds)
    return model_of(chosen, plan, kind)


def model_of(spec: Spec, plan: Plan | None = None, kind: type[Model] = Model) -> Model:
    model = kind(spec.formula, spec.noise)
    model._spec, model._plan = spec, plan
    return model


def spec_of(model: Model) -> Spec:
    return model._spec


def plan_of(model: Model) -> Plan | None:
    """Return the plan of the search that chose the model, or None if no search did."""
    return model._plan


def widest_spec(model: Model) -> Spec:
    """Return a spec with every column that the model could use, were it chosen again on other rows."""
    return model._plan.start if model._plan else model._spec


def _terms(text: str) -> str:
    return text.strip().removeprefix("~").strip()


def _precision_pair(precision: Any) -> tuple[float, float] | None:
    if precision is None:
        return None
    pair = tuple(precision) if isinstance(precision, tuple | list) else (precision, precision)
    if len(pair) != 2 or not all(isinstance(each, Real) and 0 < float(each) < math.inf for each in pair):
        raise ValueError(
            f"precision is {precision!r}; give a positive number (1e-12 is all but flat) or a pair."
        )
    return float(pair[0]), float(pair[1])
