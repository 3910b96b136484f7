"""A run's own log likelihood, set against ours at the same draws."""

from typing import Any, NamedTuple

import numpy as np

from bayesnoise.design.layout.layout import Layout
from bayesnoise.inference.posterior.sampled import SampledPosterior
from bayesnoise.results.export.draws import log_likelihood_and_walls

from .run import Run, by_draw

_NO_EVIDENCE = (
    "The run does not show what its likelihood is. Pass its PyMC model as model=, or add a log_likelihood "
    "group with pm.compute_log_likelihood."
)


class Evidence(NamedTuple):
    """A run's own log likelihood at the checked draws.

    `total` has shape (draws,), and `pointwise` has a (draws, rows) array for each observed variable.
    """

    step: int
    total: np.ndarray | None
    pointwise: list[np.ndarray]

    @classmethod
    def of(cls, run: Run, model: Any) -> "Evidence":
        draws, total = run.posterior.isel(draw=slice(None, None, run.step)), None
        if "total_log_likelihood" in draws:
            total = by_draw(draws["total_log_likelihood"]).ravel()
        if model is not None:
            group = _log_likelihood_under(model, draws)
        elif run.log_likelihood:
            group = run.log_likelihood.sel(chain=draws["chain"], draw=draws["draw"])
        else:
            group = {}
        if total is None and not group:
            raise ValueError(_NO_EVIDENCE)
        return cls(run.step, total, [np.concatenate(by_draw(each)) for each in group.values()])

    def confirms(self, layout: Layout, posterior: SampledPosterior) -> bool:
        """Return whether our log likelihood under this layout and posterior equals the run's.

        A run may be written in the units of the data or in those of `design.t`.
        """
        ours, walls = log_likelihood_and_walls(layout, posterior.every(self.step))
        exact = layout.readings.is_exact
        shifts = (0.0, np.log(layout.scale)) if posterior.law.is_affine else (0.0,)
        return any(self._equals(ours + exact * shift, walls, layout) for shift in shifts)

    def _equals(self, ours: np.ndarray, walls: np.ndarray, layout: Layout) -> bool:
        weights = layout.weights
        if self.total is not None and not close(
            self.total, ours @ weights, (1 + abs(ours)) @ weights, layout
        ):
            return False
        counts = [weights] if self.total is None else [weights, 1]  # a total has shown that weights were used
        return not self.pointwise or any(
            close(theirs, each * count, (1 + abs(each)) * count, layout)
            for theirs in self.pointwise
            for each in (ours, ours - walls)
            for count in counts
        )


def close(theirs: np.ndarray, ours: np.ndarray, size: np.ndarray, layout: Layout) -> bool:
    """Return whether two arrays are equal but for the rounding of numbers of this size.

    The allowance grows when the target lies far from zero.
    """
    slack = (1e-7 + 1e-13 * abs(layout.raw.offset) / layout.raw.scale) * size
    return theirs.shape == ours.shape and bool(np.all(np.abs(theirs - ours) <= slack))


def _log_likelihood_under(model: Any, draws: Any) -> Any:
    import pymc as pm

    if not isinstance(model, pm.Model):
        raise TypeError(f"model is a {type(model).__name__}; pass the PyMC model that was sampled.")
    if lacking := [each.name for each in model.free_RVs if each.name not in draws]:
        raise ValueError(f"The run has no draws of {lacking[0]!r}; pass the model that was sampled.")
    if not model.observed_RVs:
        raise ValueError("The model has no observed variable; write its likelihood with observed=.")
    try:
        return pm.compute_log_likelihood(
            {"posterior": draws},
            model=model,
            extend_inferencedata=False,
            progressbar=False,
            compile_kwargs={"mode": "FAST_COMPILE"},
        )
    except (ValueError, TypeError, AssertionError) as error:
        raise ValueError(
            "The model can't be evaluated at these draws; pass the one that was sampled, and undo any "
            "pm.set_data."
        ) from error
