"""A user's PyMC priors, as one more term of the density that NUTS samples.

Each has PyMC's own unbounded coordinate t, so a bounded prior puts no wall in the sampler's way. Only the
small graph from t to the values and their log density is compiled, and one serves every fold.
"""

import threading
import warnings
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import graph_replace

from bayesnoise.inference.mode.descent import Mode
from bayesnoise.inference.priors.custom import Custom
from bayesnoise.inference.priors.scale_prior import ScalePrior
from bayesnoise.inference.problem import Problem

from .density import Density

_KEPT = 8  # compiled graphs
_DRAWS = 1_000  # from a prior, to find where it lies
_UNITS = np.geomspace(1e-15, 1e15, 150)  # of t, among which its posterior sd is sought
_lock = threading.Lock()  # a compiled function keeps its results in arrays of its own
_compiled: dict[tuple[object, ...], "_Graph"] = {}


class _Graph:
    """A compiled map from t to the priors' cost, the values in the user's units, and the slopes of both."""

    def __init__(self, custom: tuple[Custom, ...]) -> None:
        self._custom = custom  # keeps alive the distributions that the cache's key names
        with pm.Model(model=None) as model:  # not part of one that the caller has open
            for i, each in enumerate(custom):
                model.register_rv(change_dist_size(each.distribution, len(each.positions)), f"prior_{i}")
        self._model, t = model, pt.dvector("t")
        ends = np.cumsum([0, *(len(each.positions) for each in custom)])
        parts = {
            own: own.type.filter_variable(t[ends[i] : ends[i + 1]]) for i, own in enumerate(model.value_vars)
        }
        values = pt.concatenate(model.replace_rvs_by_values(model.free_RVs))
        cost, values = graph_replace([-model.logp(), values], parts)
        slopes = (pt.grad(each.sum(), t, disconnected_inputs="ignore") for each in (cost, values))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*(BLAS|object mode).*")
            self.function = pm.pytensorf.compile([t], [cost, values, *slopes])
        self.function.trust_input = True

    def unbounded(self, values: list[np.ndarray]) -> np.ndarray:
        """Return the t of these values."""
        found = []
        for variable, each in zip(self._model.free_RVs, values, strict=True):
            transform = self._model.rvs_to_transforms[variable]
            t = (
                transform.forward(pt.as_tensor(each), *variable.owner.inputs)
                if transform
                else pt.as_tensor(each)
            )
            found.append(pytensor.function([], t, mode="FAST_COMPILE")())
        return np.concatenate(found)


class DensityWithPriors:
    """A `Density` in which each entry of x that has a PyMC prior is that prior's t, standardised."""

    def __init__(self, mode: Mode, custom: tuple[Custom, ...]) -> None:
        problem, point = mode.marginal.problem, mode.point
        self._custom = custom
        self._ends = np.cumsum([len(each.positions) for each in custom])[:-1]
        self._on_scale = np.concatenate([[each.on_scale] * len(each.positions) for each in custom])
        of_w = {False: problem.phi.width, True: problem.w_prior.scale_count}
        places = np.concatenate(
            [each.positions + of_w[each.on_scale] * (each.side == "noise") for each in custom]
        )
        pinned, scales = places[~self._on_scale], places[self._on_scale]
        self._inner = Density(mode, pinned)
        self.setup = self._inner.setup
        self.size = self._inner.size
        self._places = np.empty(len(places), int)
        self._places[~self._on_scale], self._places[self._on_scale] = self._inner.places_in_x(pinned, scales)
        priors = self.setup.target.w_prior, self.setup.target.u_prior
        self._log_sd = np.concatenate([each.log_sd for each in priors])[scales]
        self._log_sd_unit = np.concatenate([each.log_sd_unit for each in priors])[scales]
        for each in custom:  # the default prior of such a scale becomes flat in the sd
            priors[each.side == "noise"].populations.sd_priors[
                each.positions[: len(each.positions) * each.on_scale]
            ] = 0

        key = tuple((id(each.distribution), len(each.positions)) for each in custom)
        with _lock:
            self._graph = _compiled[key] = _compiled.pop(key) if key in _compiled else _Graph(custom)
            if len(_compiled) > _KEPT:
                del _compiled[next(iter(_compiled))]
        estimates = np.empty(len(places))
        estimates[~self._on_scale], estimates[self._on_scale] = (
            np.append(point.w.mean, point.u)[pinned],
            self._log_sd,
        )
        self._origin = self._graph.unbounded([*map(_plausible, custom, np.split(estimates, self._ends))])
        self._unit = np.ones(len(places))
        with np.errstate(all="ignore"):
            self._unit = np.array([self._width(place) for place in self._places])

    def cost(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        inner, of_priors, by_t, slopes = self._set(x)
        value, gradient = self._inner.cost(inner)
        by_entry, of_scales = np.empty(len(slopes)), self._places[self._on_scale]
        by_entry[~self._on_scale] = self._inner.pinned_slopes()
        # The kernel's density is of a ln sd, with a Jacobian that the prior's own t has already.
        by_entry[self._on_scale] = gradient[of_scales] / self._log_sd_unit + 1
        gradient[self._places] = (by_t + by_entry * slopes) * self._unit
        return value + of_priors + inner[of_scales] @ self._log_sd_unit, gradient

    def draw(self, x: np.ndarray) -> np.ndarray:
        return self._inner.draw(self._set(x)[0])

    def _set(self, x: np.ndarray) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
        """Pin the coefficients. Return the inner x, the priors' cost, its slopes in t, and the entries'."""
        with _lock:
            cost, values, by_t, value_slopes = self._graph.function(
                self._origin + self._unit * x[self._places]
            )
        found = [
            each.to_engine(own) for each, own in zip(self._custom, np.split(values, self._ends), strict=True)
        ]
        entries, slopes = np.hstack([np.broadcast_arrays(*each) for each in found])
        inner = np.array(x)
        inner[self._places[~self._on_scale]] = 0
        inner[self._places[self._on_scale]] = (entries[self._on_scale] - self._log_sd) / self._log_sd_unit
        self._inner.pin(entries[~self._on_scale])
        return inner, float(cost), by_t, slopes * value_slopes

    def _width(self, place: int) -> float:
        """Return about the posterior sd of one t, which in the user's units may have any size."""
        axis = np.eye(1, self.size, place)[0]
        least = self.cost(np.zeros(self.size))[0]
        rises = (min(self.cost(sign * step * axis)[0] for sign in (1, -1)) - least for step in _UNITS)
        return next((step for step, rise in zip(_UNITS, rises, strict=True) if not rise < 0.5), 1.0)


def _plausible(custom: Custom, estimate: np.ndarray) -> np.ndarray:
    """Return the estimate in the user's units, or the nearest value that its prior finds plausible."""
    ends = np.quantile(prior_draws(custom, _DRAWS, np.random.default_rng(0)), [0.002, 0.998])
    return np.clip(custom.to_user(estimate), *ends)


def with_stand_ins(problem: Problem, custom: tuple[Custom, ...]) -> Problem:
    """Swap each custom prior for a Gaussian with the same middle two thirds, to find a mode near theirs."""
    priors = {"mean": problem.w_prior, "noise": problem.u_prior}
    for each in custom:
        prior = priors[each.side]
        values = each.to_engine(prior_draws(each, _DRAWS, np.random.default_rng(0)))[0]
        low, middle, high = np.quantile(np.exp(values) if each.on_scale else values, [0.16, 0.5, 0.84])
        mean, sd, hyper = prior.mean.copy(), prior.sd.copy(), prior.hyper.copy()
        if each.on_scale:
            hyper[each.positions] = ScalePrior.normal(middle, (high - low) / 2)
        else:
            mean[each.positions], sd[each.positions] = middle, (high - low) / 2
        priors[each.side] = replace(prior, mean=mean, sd=sd, hyper=hyper)
    return replace(problem, w_prior=priors["mean"], u_prior=priors["noise"])


def prior_draws(custom: Custom, n: int, rng: np.random.Generator) -> np.ndarray:
    """Return n draws from a custom prior, as (n, positions) in the user's units."""
    distribution = custom.distribution
    if distribution.ndim or not distribution.dtype.startswith("float"):
        raise ValueError(f"The prior for {custom.name!r} must be a continuous distribution of one number.")
    try:
        values = pm.draw(
            change_dist_size(distribution, (n, len(custom.positions))), random_seed=rng, mode="FAST_COMPILE"
        )
    except NotImplementedError:
        raise ValueError(f"The prior for {custom.name!r} is improper; use a wide proper one.") from None
    if custom.bounded and (values.min() < custom.offset or values.max() > 1):
        below = "values below −1" if custom.offset else "negative values"
        beyond = "values above 1" if values.max() > 1 else below
        raise ValueError(f"The prior for {custom.name!r} allows {beyond}; use one such as pm.Beta.")
    if custom.power is not None and values.min() < custom.offset:
        what, example = "negative values", "pm.HalfNormal"
        if custom.offset:
            what = f"values below {custom.offset:g}"
            example = f"pm.Truncated.dist(..., lower={custom.offset:g})"
        raise ValueError(f"The prior for {custom.name!r} allows {what}; use one such as {example}.")
    return values
