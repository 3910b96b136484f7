"""The model as a scikit-learn estimator."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from ._util.seeds import Seed, as_integer
from ._util.warnings import warn
from .auto import plan_for
from .design.data.alignment import aligned, are_positions, labels_of, unmasked
from .design.data.columns import Source, listing
from .design.formula.parser import logs_target, right_side
from .design.formula.spec import Spec, checked_bounds
from .design.formula.syntax import quote
from .design.limits import MIN_ROWS
from .fitting.methods import Options
from .model import Model, chosen_model, spec_of
from .results.fit import Fit, fitted_of
from .results.prediction import Prediction


class _Unreadable:
    """A descriptor that lets `transform` be set but not read.

    scikit-learn takes any estimator with an attribute `transform` for a transformer.
    """

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        raise AttributeError("NoiseRegressor is no transformer; read get_params()['transform'].")

    def __set__(self, instance: object, value: Any) -> None:
        vars(instance)["transform"] = value


class NoiseRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A scikit-learn regressor whose noise level depends on the input.

    `X` is a pandas or polars data frame, which may hold text, categories and dates, or an array of numbers,
    whose columns are called x0, x1, ... Each column of a two-dimensional `y` gets a fit of its own.
    A level that the fit has not seen is predicted as a new one, with a wider interval. So is a missing cell,
    unless a `formula` is given that has no `missing()`.

    Args:
        formula: The terms of the mean, such as `"s(age) + sex"`. A left side may be written, but the target
            is always `y` of `fit`. By default `Model.auto` chooses the terms.
        noise: The terms of the log precision. `"1"` is constant noise. By default they are those of
            `formula`, or without one those that `Model.auto` chooses.
        method: `"ml"`, `"type2"`, `"laplace"`, `"gibbs"` or `"nuts"`.
        random_state: Fixes the draws of the samplers.
        family: The shape of the noise, as in `Model`. `"auto"` lets `Model.auto` choose, so with a
            `formula` it is Gaussian.
        transform: The transform of the target, likewise. Predictions stay in the target's units.
        bounds: The target's bounds, likewise. At a bound, `log_density` is the log of a probability.
        effort: Multiplies the budget of `Model.auto`.

    Attributes:
        fits_: A tuple with one `Fit` for each target, for intervals, plots and diagnostics.
        n_features_in_: The number of columns of `X`.
        feature_names_in_: Their names, if `X` was a data frame with text for names.
    """

    transform = _Unreadable()

    def __init__(
        self,
        formula: str | None = None,
        noise: str | None = None,
        *,
        method: str = "laplace",
        random_state: Seed = 0,
        family: str = "auto",
        transform: str | None = "auto",
        bounds: tuple[float | None, float | None] | str | None = "auto",
        effort: float = 1.0,
    ) -> None:
        self.formula = formula
        self.noise = noise
        self.method = method
        self.random_state = random_state
        self.family = family
        self.transform = transform
        self.bounds = bounds
        self.effort = effort

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.formula is None or "missing(" in str(self.formula)
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments of the constructor. This is the only way to read `transform`."""
        return {name: vars(self)[name] for name in self._get_param_names()}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit each target.

        Args:
            X: The inputs.
            y: The target, (rows,) or (rows, targets).
            sample_weight: Frequencies: weight 2 is the row twice, so their scale matters.
        """
        options = Options.checked(self.method, as_integer(self.random_state))
        if not isinstance(self.formula, str | None):
            raise TypeError(f"formula is {self.formula!r}; give text, such as 's(x0) + x1'.")
        if y is None:
            raise ValueError("NoiseRegressor requires y to be passed, but the target y is None.")
        inputs = self._inputs(X, reset=True)
        targets = self._targets(_on_rows(y, X, "y"), inputs, least=MIN_ROWS)
        weights = None if sample_weight is None else np.asarray(_on_rows(sample_weight, X, "sample_weight"))
        self.fits_ = tuple(
            self._fit_one(inputs, name, values, weights, options)
            for name, values in zip(_target_names(y, targets, inputs), _columns(targets), strict=True)
        )
        self._target_shape = targets.shape[1:]
        return self

    def predict(self, X: Any, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Return the posterior mean, shaped like `y`.

        Args:
            X: The inputs.
            return_std: Whether to return, second, the standard deviation of a new target. It includes both
                the noise and the uncertainty of the mean.
        """
        check_is_fitted(self)
        predictions = self._predictions(self._inputs(X))
        mean = self._like_y([each.mean for each in predictions])
        if not return_std:
            return mean
        return mean, np.sqrt(self._like_y([each.variance for each in predictions]))

    def log_density(self, X: Any, y: Any) -> np.ndarray:
        """Return each row's log predictive density of `y`, summed over the targets."""
        check_is_fitted(self)
        inputs = self._inputs(X)
        targets = _columns(self._targets(_on_rows(y, X, "y"), inputs))
        if len(targets) != len(self.fits_):
            raise ValueError(f"y has {len(targets)} columns, but the fit was to {len(self.fits_)}.")
        pairs = zip(self._predictions(inputs), targets, strict=True)
        return np.sum([prediction.log_density(t) for prediction, t in pairs], axis=0)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², which does not judge the error bars as `log_density_scorer` does."""
        return float(super().score(X, _on_rows(y, X, "y"), _on_rows(sample_weight, X, "sample_weight")))

    @staticmethod
    def log_density_scorer(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean log predictive density, to pass as `scoring=`. Unlike R², it rewards honest error bars.

        Args:
            estimator: A `NoiseRegressor`, a `Pipeline` that ends in one, or a fitted search over either.
            X: The inputs.
            y: The target.
            sample_weight: Each row's weight in the mean.
        """
        y = _on_rows(y, X, "y")
        sample_weight = _on_rows(sample_weight, X, "sample_weight")
        while not isinstance(estimator, NoiseRegressor):
            if isinstance(estimator, Pipeline):
                X = estimator[:-1].transform(X) if len(estimator) > 1 else X
                estimator = estimator[-1]
            elif hasattr(estimator, "best_estimator_"):
                estimator = estimator.best_estimator_
            else:
                raise TypeError(
                    f"A {type(estimator).__name__} has no log density; score a NoiseRegressor, or a "
                    "Pipeline that ends in one."
                )
        return float(np.average(estimator.log_density(X, np.asarray(y)), weights=sample_weight))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fits_")

    def _inputs(self, X: Any, *, reset: bool = False) -> pd.DataFrame:
        """Check X, and return it as a pandas frame under the names that the formulas use."""
        is_frame = hasattr(X, "columns")
        X = validate_data(
            self,
            unmasked(X),
            reset=reset,
            skip_check_array=is_frame,
            **({} if is_frame else {"ensure_all_finite": "allow-nan"}),
        )
        if not is_frame:
            X = pd.DataFrame(X)
        elif not isinstance(X, pd.DataFrame):
            source = Source(X)
            X = pd.DataFrame({name: source.series(name) for name in source.names})
        by_position = [f"x{i}" for i in range(self.n_features_in_)]
        return X.set_axis(list(getattr(self, "feature_names_in_", by_position)), axis=1)

    def _targets(self, y: Any, inputs: pd.DataFrame, least: int = 1) -> np.ndarray:
        targets = check_array(
            y, dtype=float, ensure_2d=False, ensure_min_samples=least, input_name="y", estimator=self
        )
        check_consistent_length(inputs, targets)
        return targets

    def _fit_one(
        self, inputs: pd.DataFrame, name: str, values: np.ndarray, weights: Any, options: Options
    ) -> Fit:
        data = inputs.copy(deep=False)
        data[name] = values
        family, transform = self.family, self.get_params()["transform"]
        if self.formula is None:
            given = Spec(f"{quote(name)} ~ 1", "1")
            plan = plan_for(data, given, weights, family, transform, self.bounds, self.effort)
            plan = replace(plan, correlation=False)  # the rows of a fold need not follow each other
            if self.noise is not None:
                noise = Model(plan.start.formula, self.noise).noise
                plan = replace(plan, start=replace(plan.start, noise=noise), sides=("mean",))
            _refuse_missing(data, plan.start.kinds.keys() - plan.start.filled)
            model = chosen_model(plan, data, weights)
        else:
            logged = _has_left_side(self.formula) and logs_target(self.formula)
            left = f"log({quote(name)})" if logged else quote(name)
            model = Model(
                f"{left} ~ {_terms(self.formula)}",
                self.noise,
                family="normal" if family == "auto" else family,
                transform=None if transform == "auto" else transform,
                bounds=None if str(self.bounds) == "auto" else checked_bounds(self.bounds),
            )
            _refuse_missing(
                data, [name for name in spec_of(model).kinds if name not in spec_of(model).filled]
            )
        return model.fit(data, options.method, seed=options.seed, weights=weights)

    def _predictions(self, inputs: pd.DataFrame) -> list[Prediction]:
        layouts = [fitted_of(fit).layout for fit in self.fits_]
        _refuse_missing(
            inputs, (column.name for each in layouts if not each.donors for column in each.inputs)
        )
        return [fit.predict(inputs, new_levels="allow") for fit in self.fits_]

    def _like_y(self, columns: list[np.ndarray]) -> np.ndarray:
        return np.column_stack(columns).reshape(len(columns[0]), *self._target_shape)


def _weights_request() -> MetadataRequest:
    request = MetadataRequest(owner="log_density_scorer")
    request.score.add_request(param="sample_weight", alias=True)
    return request


# A search hands its weights only to a scorer that asks: in the first way with routing on, else in the second.
vars(NoiseRegressor.log_density_scorer).update(
    get_metadata_routing=_weights_request, _accept_sample_weight=lambda: True
)


def _on_rows(values: Any, X: Any, name: str) -> Any:
    """Return an argument in the order of the rows of X."""
    rows = labels_of(X)
    found = aligned(values, rows, name)
    if found is not values and are_positions(rows):  # as when a transformer has dropped the labels of X
        advice = "If X lost its own labels on the way, pass .to_numpy() to match by position"
        warn([f"{name} was reordered to follow the row labels of X, which are 0, 1, 2, ... {advice}."])
    return unmasked(found)


def _has_left_side(formula: str) -> bool:
    return bool(re.match(r"\s*(?:`[^`]*`\s*|[^`~\s][^`~]*)~", formula))


def _terms(formula: str) -> str:
    return right_side(formula) if _has_left_side(formula) else formula.strip().removeprefix("~")


def _columns(targets: np.ndarray) -> np.ndarray:
    return np.atleast_2d(targets.T)


def _target_names(y: Any, targets: np.ndarray, inputs: pd.DataFrame) -> list[str]:
    """Return the targets' own names, for messages and plots, or else y or y0, y1, ...

    A name that an input already has gains an underscore.
    """
    given = list(getattr(y, "columns", [getattr(y, "name", None)]))
    if not all(isinstance(name, str) and name for name in given):
        given = ["y"] if targets.ndim == 1 else [f"y{i}" for i in range(targets.shape[1])]
    names = []
    for name in given:
        while name in inputs:
            name += "_"
        names.append(name)
    return names


def _refuse_missing(data: pd.DataFrame, used: Iterable[str]) -> None:
    """Refuse missing values in the `used` columns.

    scikit-learn's metrics take no NaN, and a dropped row would not show in a search's results.
    """
    if lacking := [name for name in dict.fromkeys(used) if name in data and data[name].isna().any()]:
        raise ValueError(
            f"X has missing values (NaN) in {listing(lacking)}; drop those rows, add a term such as "
            f"missing({quote(lacking[0])}) to the formula, or put an imputer before NoiseRegressor in a "
            "Pipeline."
        )
