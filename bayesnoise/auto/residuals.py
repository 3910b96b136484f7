"""A small problem that stands in for a costly one while its law is chosen.

The costly fit's two predictors become the inputs of a line on each side. A family or a skew can then be tried
in a fraction of the time.
"""

from dataclasses import replace

from bayesnoise.design.data.columns import Column
from bayesnoise.design.formula.spec import Spec
from bayesnoise.design.formula.syntax import Input, TermSpec
from bayesnoise.design.terms.builder import Training

from .candidates import with_terms
from .trials import Trial, Trials

_COSTLY = 1e8  # rows × columns²
_ROWS_A_COLUMN = 4  # with fewer, the fit has taken so much of each residual that they would look too tame
_PRICE_A_ROW = 0.008  # nats
_NAMES = {"mean": "fitted_mean_", "noise": "fitted_noise_"}


def can_stand_in(trial: Trial) -> bool:
    layout, spec = trial.layout, trial.spec
    is_simple = not (spec.groupings or spec.correlation or set(_NAMES.values()) & set(layout.columns))
    return is_simple and layout.pass_cost > _COSTLY and len(layout) > _ROWS_A_COLUMN * layout.shared_width


def of_predictors(trials: Trials, fitted: Trial, like: Trial) -> tuple[Trials, Trial]:
    """Return the trials of the stand-in for `fitted`, and its fit under the law of `like`."""
    table, layout, point = trials.training.table, fitted.layout, fitted.mode.point
    predictors = {
        "mean": layout.mean.times(table, point.w.mean),
        "noise": layout.noise.times(table, point.u[: layout.noise.width]),
    }
    varying = {side: _NAMES[side] for side, values in predictors.items() if values.std() > 0}
    training = Training(
        {**trials.training.columns, **{name: Column(name, "number") for name in varying.values()}},
        table.having({name: predictors[side] for side, name in varying.items()}),
    )
    lines = {side: [TermSpec("product", (Input(_NAMES[side]),))] * (side in varying) for side in _NAMES}
    stand_in = Trials(training, trials.budget, _PRICE_A_ROW * len(table), trials.stalled)
    return stand_in, stand_in.fit(with_terms(like.spec, lines), law=like.mode.law)


def with_law_of(spec: Spec, other: Spec) -> Spec:
    return replace(spec, family=other.family, transform=other.transform, bounds=other.bounds, skew=other.skew)
