"""The NUTS driver. nutpie calls the compiled density, with no graph in between."""

import contextlib
import threading
from typing import Any, Protocol

import numpy as np

from bayesnoise._util.progress import Report
from bayesnoise.inference.mode.descent import Mode
from bayesnoise.inference.posterior.sampled import SampledPosterior
from bayesnoise.inference.priors.custom import Custom

from .density import Density
from .effort import FIRST_RUN, Effort
from .setup import Setup

_STATS = ("energy", "step_size", "n_steps")
_TARGET_ACCEPT, _SHAPED_TARGET_ACCEPT = 0.85, 0.95  # other laws leave w less well whitened in the tails
_LEAST_TUNE = 20  # nutpie fails with none, and with a handful its steps are far too long
_PATIENCE = 0.1  # seconds between two chances for Ctrl-C and the progress bar


class Sampleable(Protocol):
    """A `Density`, with or without PyMC priors."""

    setup: Setup
    size: int

    def cost(self, x: np.ndarray) -> tuple[float, np.ndarray]: ...

    def draw(self, x: np.ndarray) -> np.ndarray: ...


def density_of(mode: Mode, custom: tuple[Custom, ...] = ()) -> Sampleable:
    if not custom:
        return Density(mode)
    from .pymc_priors import DensityWithPriors  # PyMC takes seconds to import

    return DensityWithPriors(mode, custom)


def sample(
    mode: Mode,
    draws: int,
    tune: int,
    rngs: list[np.random.Generator],
    report: Report,
    custom: tuple[Custom, ...] = (),
    effort: Effort = FIRST_RUN,
) -> SampledPosterior:
    """Run one chain for each generator. `report` hears of every finished draw."""
    density, thin = density_of(mode, custom), effort.length
    accept = _TARGET_ACCEPT if mode.marginal.problem.is_gaussian else _SHAPED_TARGET_ACCEPT
    accept = 1 - (1 - accept) / effort.caution**2  # the share of refusals goes as the square of the step
    trace = _by_nutpie(density, accept, thin * draws, thin * tune, rngs, report)
    drawn = np.array([[*map(density.draw, chain)] for chain in trace.posterior["z"].to_numpy()[:, ::thin]])
    stats = {name: trace.sample_stats[name].to_numpy()[:, ::thin].astype(float) for name in _STATS}
    diverging = trace.sample_stats["diverging"].to_numpy().reshape(len(rngs), draws, thin)
    return density.setup.posterior(drawn, stats | {"diverging": diverging.any(axis=2)})  # thinning hides none


class _Callbacks:
    """What nutpie calls, from threads of its own."""

    def __init__(self, density: Sampleable) -> None:
        self.density, self.finished = density, 0
        self._lock = threading.Lock()  # a density may keep scratch arrays

    def start(self, seed: int) -> np.ndarray:
        return np.random.default_rng(seed).uniform(-1, 1, self.density.size)

    def log_density(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        with self._lock, np.errstate(all="ignore"):
            value, gradient = self.density.cost(z)
        return (-value if np.isfinite(gradient).all() else np.nan), -gradient  # NaN counts as a divergence

    def record(self, z: np.ndarray) -> dict[str, np.ndarray]:
        with self._lock:
            self.finished += 1
        return {"z": z.copy()}


def _by_nutpie(
    density: Sampleable,
    accept: float,
    draws: int,
    tune: int,
    rngs: list[np.random.Generator],
    report: Report,
) -> Any:
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    calls, size, reported = _Callbacks(density), density.size, 0
    calls.log_density(np.zeros(size))  # compiles here, where Ctrl-C and errors reach the caller
    model = from_pyfunc(
        size,
        lambda: calls.log_density,
        lambda *seeds: calls.record,
        [np.dtype(float)],
        [(size,)],
        ["z"],
        make_initial_point_fn=calls.start,
    )
    sampler = nutpie.sample(
        model,
        draws=draws,
        tune=max(tune, _LEAST_TUNE),
        chains=len(rngs),
        cores=1,
        seed=int(rngs[0].integers(2**63)),
        target_accept=accept,
        save_warmup=False,
        progress_bar=False,
        blocking=False,
    )
    trace = None
    try:
        while trace is None:
            with contextlib.suppress(TimeoutError):
                trace = sampler.wait(timeout=_PATIENCE)
            while reported < min(calls.finished, len(rngs) * (draws + tune)):
                reported += 1
                report(1)
    except KeyboardInterrupt:
        if trace is None:
            sampler.cancel()
        raise
    return trace
