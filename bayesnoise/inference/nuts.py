"""PyMC's NUTS on the whitened model, which is compiled once for each layout."""

import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm

from .optimise import Mode
from .posterior import SampledPosterior
from .pymc_model import Custom, Layout, arrange, build

_STATS = {"diverging": "diverging", "energy": "energy", "step_size": "step_size", "n_steps": "tree_size"}
_TARGET_ACCEPT = 0.9
_KEPT = 8  # compiled models
_lock = threading.Lock()  # a compiled model holds the data of one run at a time
_compiled: dict[Layout, "Compiled"] = {}


class Compiled:
    def __init__(self, layout: Layout, data: dict[str, np.ndarray], custom: tuple[Custom, ...]) -> None:
        self.custom = custom  # keeps the distributions alive, whose identities are in the layout
        self.model, outputs = build(layout, data, custom)
        # numba on both PyMC 5 and 6: it needs no C compiler, and calls LAPACK without going through Python.
        self.density = self.model.logp_dlogp_function(ravel_inputs=True, mode="NUMBA")
        self.density.trust_input = True
        outputs = self.model.replace_rvs_by_values(outputs)
        self.unwhiten = self.model.compile_fn(
            outputs, inputs=self.model.value_vars, on_unused_input="ignore", mode="FAST_COMPILE"
        )


def sample(
    mode: Mode,
    draws: int,
    tune: int,
    rngs: list[np.random.Generator],
    report: Callable[[int], object],
    custom: tuple[Custom, ...] = (),
) -> SampledPosterior:
    """One chain for each generator. `report` hears of every finished draw."""
    layout, data = arrange(mode, custom)
    with _lock, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", message=".*(BLAS|contiguous arrays|samples per chain).*")
        compiled = _compiled.pop(layout, None) or Compiled(layout, data, custom)
        _compiled[layout] = compiled
        if len(_compiled) > _KEPT:
            del _compiled[next(iter(_compiled))]
        model = compiled.model
        for name, value in data.items():
            model[name].set_value(value.astype(model[name].dtype))
        start = _start(mode, custom)
        trace = pm.sample(
            draws,
            tune=tune,
            chains=len(rngs),
            cores=1,
            step=pm.NUTS(model=model, target_accept=_TARGET_ACCEPT, logp_dlogp_func=compiled.density),
            nuts_sampler="pymc",
            initvals=[start | {"z": rng.uniform(-1, 1, layout.size)} for rng in rngs],
            random_seed=[int(rng.integers(2**30)) for rng in rngs],
            callback=lambda **_: report(1),
            progressbar=False,
            quiet=True,
            compute_convergence_checks=False,
            return_inferencedata=False,
            compile_kwargs={"mode": "FAST_COMPILE"},
            model=model,
        )
        if trace.nchains < len(rngs) or any(len(each) < draws for each in trace._straces.values()):
            raise KeyboardInterrupt  # PyMC catches it, and returns what it has
        names = [each.name for each in model.value_vars]
        points = [compiled.unwhiten({name: point[name] for name in names}) for point in trace.points()]
    w, u, w_sd, u_sd = (
        np.reshape(each, (len(rngs), draws, len(each[0]))) for each in zip(*points, strict=True)
    )
    stats = {
        name: np.array(trace.get_sampler_stats(key, combine=False, squeeze=False))
        for name, key in _STATS.items()
    }
    return SampledPosterior(w, u, w_sd, u_sd, stats)


def _start(mode: Mode, custom: tuple[Custom, ...]) -> dict[str, Any]:
    """Start a variable with a prior of its own at the type-II estimate, if the prior finds that plausible."""
    point, start = mode.point, {}
    for i, each in enumerate(custom):
        if each.target == "sd":
            estimate = np.exp(point.w.log_sd if each.side == "mean" else mode.u_log_sd)
        else:
            estimate = point.w.mean if each.side == "mean" else point.u
        plausible = np.quantile(prior_draws(each, 1000, np.random.default_rng(0)), [0.002, 0.998])
        start[f"custom_{i}"] = np.clip(each.to_user(estimate[each.positions]), *plausible)
    return start


def prior_draws(custom: Custom, n: int, rng: np.random.Generator) -> np.ndarray:
    """(n, positions), in the user's units."""
    from pymc.distributions.shape_utils import change_dist_size

    distribution = custom.distribution
    if distribution.ndim or not distribution.dtype.startswith("float"):
        raise ValueError(f"The prior for {custom.name!r} must be a continuous distribution of one number.")
    try:
        values = pm.draw(
            change_dist_size(distribution, (n, len(custom.positions))), random_seed=rng, mode="FAST_COMPILE"
        )
    except NotImplementedError:
        raise ValueError(f"The prior for {custom.name!r} is improper; use a wide proper one.") from None
    if custom.target != "coefficients" and values.min() < 0:
        raise ValueError(
            f"The prior for {custom.name!r} allows negative values; use one such as pm.HalfNormal."
        )
    return values
