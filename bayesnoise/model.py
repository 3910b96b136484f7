"""The description of a model, and the way from it to a fit."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from ._util import checks
from ._util.seeds import Seed, generator
from ._util.threads import one_blas_thread
from ._util.warnings import warn
from .auto import additive_spec, identifier_note, search
from .design.design import Design
from .design.formula import right_side
from .design.layout import Layout, build_layout, read_training
from .design.spec import Spec, describe_prior
from .design.terms import Training
from .fitting.methods import Options, check_priors
from .results.fit import Fit
from .results.fitted import fit_layout
from .results.prediction import Prediction


class Model:
    """An immutable description of a regression whose noise depends on the input.

    Args:
        formula: The target and the terms of its mean, such as `"accel ~ s(times)"`.
        noise: The terms of the log precision. `"1"` is constant noise. By default, those of the mean.
        priors: Priors for single parameters, by the names in `parameters`. `Normal` works with every
            method, and a PyMC distribution with `"nuts"`.
        precision: A fixed prior precision for all weights, or a pair for w and u, in place of learnt scales.
        standardize: With False, inputs and target stay in raw units and the noise has no floor. Together
            with `precision=0.1` that is the model of Bishop and Qazaz.
    """

    __slots__ = ("_additive", "_spec")

    def __init__(
        self,
        formula: str,
        noise: str | None = None,
        *,
        priors: Mapping[str, Any] | None = None,
        precision: float | tuple[float, float] | None = None,
        standardize: bool = True,
    ) -> None:
        if not isinstance(formula, str) or not isinstance(noise, str | None):
            raise TypeError("A formula is text, as in Model('y ~ s(x)', noise='s(x)').")
        noise = right_side(formula) if noise is None else noise.strip().removeprefix("~").strip()
        self._spec = Spec(
            formula.strip(), noise, _precision_pair(precision), bool(standardize), dict(priors or {})
        )
        self._additive: Spec | None = None  # where `auto` began its search

    @classmethod
    def auto(cls, data: Any, target: str, *, weights: Any = None, progress: bool | None = None) -> "Model":
        """Choose the terms for `target` from all the other columns.

        Each number gets a smooth and each text column a factor. Interactions are added, and bases grown,
        where the evidence supports it. Identifier columns are left out, with a warning. `compare` makes the
        choice again on each fold's training rows.
        """
        additive, notes = additive_spec(data, target, weights)
        warn(notes)
        chosen = search(additive, read_training(additive, data, weights), progress)
        warn(identifier_note(each.column) for each in additive.inputs if each not in chosen.inputs)
        model = cls(chosen.formula, chosen.noise)
        model._additive = additive
        return model

    @property
    def formula(self) -> str:
        """The formula of the mean."""
        return self._spec.formula

    @property
    def noise(self) -> str:
        """The formula of the log precision."""
        return self._spec.noise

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
            draws: Kept from each chain: by default 1,000 for `"gibbs"` and 750 for `"nuts"`. For `"type2"`
                and `"laplace"`, how many `to_arviz` makes.
            tune: Warm-up draws of each chain, by default 300 for `"gibbs"` and 150 for `"nuts"`.
            chains: The number of chains.
            optimizer: `"newton"`, or `"scg"` for the paper's scaled conjugate gradients.
            progress: Whether to show a bar. By default, long work shows one on a terminal or in a notebook.
        """
        options = Options.checked(method, seed, draws, tune, chains, optimizer)
        check_priors(self._spec.pymc_priors, method)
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
            seed: Fixes them.
        """
        from .fitting.prior_draws import draw_prior

        layout = self._layout(data, None, "drop")
        prior = draw_prior(layout, checks.whole_number("draws", draws, 1), generator(seed))
        return Prediction(layout, prior, layout.read(data if new is None else new))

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
        arguments += [f"precision={spec.precision}"] if spec.precision else []
        arguments += [] if spec.standardize else ["standardize=False"]
        return f"Model({', '.join(arguments)})"

    def _layout(self, data: Any, weights: Any, missing: str) -> Layout:
        with one_blas_thread():
            return build_layout(self._spec, read_training(self._spec, data, weights, missing))

    def _layout_of_fold(self, training: Training) -> Layout:
        """An automatic model chooses its terms again, so that held-out rows have no say in them."""
        with one_blas_thread():
            return build_layout(search(self._additive, training) if self._additive else self._spec, training)


def _precision_pair(precision: Any) -> tuple[float, float] | None:
    if precision is None:
        return None
    pair = tuple(precision) if isinstance(precision, tuple | list) else (precision, precision)
    if len(pair) != 2 or not all(isinstance(each, Real) and 0 < float(each) < math.inf for each in pair):
        raise ValueError(
            f"precision is {precision!r}; give a positive number (1e-12 is all but flat) or a pair."
        )
    return float(pair[0]), float(pair[1])
