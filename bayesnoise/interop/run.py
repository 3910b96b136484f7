"""The draws of a PyMC run, read and checked."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.side import Block, Side
from bayesnoise.fitting.assembly import learnt_blocks, pair_labels
from bayesnoise.inference.posterior.sampled import SampledPosterior

_CHECKED_DRAWS = 20
_MIN_DRAWS = 4  # of a chain, for R-hat
_STATS = ("diverging", "energy", "step_size", "n_steps", "acceptance_rate")
_SIGNS_OF_MCMC = {"diverging", "accept", "accepted", "accept_rate", "acceptance_rate", "nstep_in"}


@dataclass(frozen=True)
class Run:
    """The groups of an ArviZ result, as xarray datasets. One that it lacks is empty."""

    posterior: Any
    sample_stats: Any
    log_likelihood: Any
    constant_data: Any

    @classmethod
    def of(cls, trace: Any) -> "Run":
        import arviz_base
        import xarray as xr

        if isinstance(trace, xr.DataTree) and trace.name == "posterior":  # a dataset before ArviZ 1
            trace = trace.to_dataset()
        if not isinstance(trace, xr.Dataset) and not hasattr(trace, "posterior"):
            raise TypeError(
                f"trace is a {type(trace).__name__} with no posterior group; pass the result of pm.sample, "
                "or for ADVI of pm.fit(...).sample(1000)."
            )
        tree = arviz_base.convert_to_datatree(trace)
        groups = {name: node.to_dataset() for name, node in tree.children.items()}
        run = cls(*(groups.get(name, xr.Dataset()) for name in cls.__annotations__))
        if "chain" not in run.posterior.dims or run.posterior.sizes.get("draw", 0) < _MIN_DRAWS:
            raise ValueError(f"The run needs the dimensions chain and draw, and at least {_MIN_DRAWS} draws.")
        return run

    @property
    def is_mcmc(self) -> bool:
        return bool(_SIGNS_OF_MCMC & set(self.sample_stats))

    @property
    def step(self) -> int:
        """The stride between the draws of each chain at which the likelihood is worked out again."""
        sizes = self.posterior.sizes
        return max(int(sizes["chain"] * sizes["draw"]) // _CHECKED_DRAWS, 1)

    def draws(self, name: str, width: int) -> np.ndarray:
        """Return a variable's draws as (chain, draw, width). Refuse absent, ill-sized or non-finite ones."""
        if name not in self.posterior:
            raise ValueError(
                f"The run has no variable {name!r}; see from_draws for the names that it needs. A run with a "
                "mean of its own goes to compare_fits as it is, after pm.compute_log_likelihood."
            )
        values = by_draw(self.posterior[name])
        if values.shape[2] != width:
            raise ValueError(
                f"The run's {name!r} has {values.shape[2]} entries, but this design needs {width}; pass the "
                "design that the model was built on."
            )
        if not np.isfinite(values).all():
            raise ValueError(f"The run's {name!r} has missing or infinite draws; sample again.")
        return values

    def has_number(self, name: str) -> bool:
        """Whether each draw has one finite number of this name."""
        values = by_draw(self.posterior[name]) if name in self.posterior else np.empty((0, 0, 0))
        return values.shape[2] == 1 and bool(np.isfinite(values).all())

    def as_posterior(self, layout: Layout, w: np.ndarray) -> SampledPosterior:
        """Return the draws without their scales, which play no part in the likelihood."""
        stats = {
            name: by_draw(self.sample_stats[name])[..., 0] for name in _STATS if name in self.sample_stats
        }
        if "diverging" in stats:  # a compound step has one for each of its samplers
            stats["diverging"] = np.any(by_draw(self.sample_stats["diverging"]), axis=2)
        none = np.empty((*w.shape[:2], 0))
        return SampledPosterior(w, self.draws("u", layout.noise.width), none, none, layout.law, stats)

    def with_scales(self, letter: str, side: Side, coefficients: np.ndarray) -> tuple[Side, np.ndarray]:
        """Return the side of "w" or "u" and the draws of its learnt scales, or none if the run has others.

        A run that gave the terms a prior of its own has only the scales of the groups. Each term then counts
        as having a fixed sd, which is that of its drawn coefficients.
        """

        def held(block: Block) -> Block:
            return replace(
                block, sd=block.sd or float(np.sqrt(np.mean(coefficients[..., block.columns] ** 2)))
            )

        sds, correlations, pairs = f"{letter}_sd", f"{letter}_corr", pair_labels(side)
        for each in side, replace(side, blocks=tuple(map(held, side.blocks))):
            names = [block.name for block in learnt_blocks(each)]
            if not self._has(sds, f"{letter}_block", names):
                continue
            if not pairs:
                return each, self.draws(sds, len(names))
            if self._has(correlations, f"{letter}_pair", pairs):
                of_pairs = np.exp(np.arctanh(self.draws(correlations, len(pairs))))
                return each, np.concatenate([self.draws(sds, len(names)), of_pairs], axis=2)
        return side, np.empty((*coefficients.shape[:2], 0))

    def _has(self, name: str, dim: str, labels: list[str]) -> bool:
        return name in self.posterior and list(self.posterior[name].coords.get(dim, ())) == labels


def by_draw(variable: Any) -> np.ndarray:
    """Return an xarray variable as floats of shape (chain, draw, all other dimensions as one)."""
    values = variable.transpose("chain", "draw", ...).to_numpy().astype(float)
    return values.reshape(*values.shape[:2], -1)
