"""w and u as variables of a user's own PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import Transform
from pytensor.tensor.random.basic import NormalRV

from bayesnoise._util import checks
from bayesnoise._util.threads import one_blas_thread
from bayesnoise._util.warnings import warn
from bayesnoise.design.design import Design, independent_layout_of
from bayesnoise.design.layout import Layout
from bayesnoise.design.raw_units import in_raw_units, with_raw_target
from bayesnoise.design.side import Block
from bayesnoise.design.spec import Normal
from bayesnoise.fitting.assembly import problem_of
from bayesnoise.inference.mode import optimise

_MAX_LOG_PRECISION = 18.0  # relative to the target's; a collapsed noise would break the Cholesky factor


def pymc_coefficients(design: Design, name: str, *, prior: Any = None, shaped: bool = False) -> Any:
    """Add w or u to the PyMC model whose `with` block is open, and return it.

    Its dimension is `w_dim` or `u_dim`. By default it has the priors that the five methods use, and the
    learnt scales become the variable `w_sd` or `u_sd`. Under any Normal prior the sampler moves in whitened
    coordinates, which changes how fast it mixes and not the posterior.

    Args:
        design: From `Model.design`.
        name: "w" for the coefficients of `design.phi`, or "u" for those of `design.psi`.
        prior: In place of the default priors, and in the units of `design.t`: a `Normal`, a distribution
            such as `pm.Laplace.dist(0, 1)`, or a function of `(name, dims)` that makes the variable. A
            `Normal` in the Model's own `priors=` keeps its place beside a Normal given here. Any other
            prior on the Model is refused, since it would be lost.
        shaped: Whether the model follows the design's family, transform and censoring, as `pymc_target`
            does by default. Under a transform, w and u are then on its standardised scale. Otherwise they are
            for `design.t`: a family or a transform gets a warning, and censored rows are refused.
    """
    layout = independent_layout_of(design)
    if not shaped:
        refuse_censoring(layout)
        warn(_left_out(layout) if name == "u" else [])  # once for a model, which may have integrated w out
    layout = in_raw_units(layout) if shaped else with_raw_target(layout)
    side = layout.mean if checks.one_of("name", name, ("w", "u")) == "w" else layout.noise
    model, dims, owners = pm.modelcontext(None), (f"{name}_dim",), [b for b in side.blocks for _ in b.labels]
    if isinstance(prior, Normal):
        prior = pm.Normal.dist(prior.mean, prior.sd)
    if not (prior is None or callable(prior)):
        prior = _with_width(name, prior, side.width)
    is_normal = prior is None or (not callable(prior) and isinstance(prior.owner.op, NormalRV))
    _refuse_lost_priors(layout, name, [block.name for block in side.blocks] if is_normal else [])
    model.add_coord(dims[0], side.labels)
    if not is_normal:
        return prior(name, dims=dims) if callable(prior) else model.register_rv(prior, name, dims=dims)

    mean, sd = np.array([(block.mean, block.sd or 0.0) for block in owners]).T
    if prior is None:
        sd = sd + _learnt_sds(name, side.blocks, owners)
    else:
        kept = np.array([block.name in layout.priors for block in owners])
        given_mean, given_sd = prior.owner.op.dist_params(prior.owner)
        mean, sd = pt.where(kept, mean, given_mean), pt.where(kept, sd, given_sd)
    # Not pm.Normal, which could start at z = 0 only by `initval=`, and PyMC refuses to copy such a model.
    whitening = _Whitening(*_rough_likelihood(layout, name))
    return pm.CustomDist(
        name, mean, sd, dist=_normal, support_point=whitening.start, default_transform=whitening, dims=dims
    )


def refuse_censoring(layout: Layout) -> None:
    if layout.censored is not None:
        raise ValueError(
            f"This model would take the {np.count_nonzero(layout.censored):,} rows that "
            f"{layout.spec.censored!r} marks as censored for exact. Use models.shaped, or a copy of it."
        )


def _left_out(layout: Layout) -> list[str]:
    law, spec = layout.law, layout.spec
    if law.is_plain:
        return []
    parts = [] if law.is_normal else [f"family {spec.family!r}"]
    parts += [] if law.is_affine else [f"transform {spec.transform!r}"]
    parts += [f"prior for {name!r}" for name in law.values if name in spec.priors]
    rereads = not law.is_affine and spec.priors.keys() - law.values.keys()
    return [
        f"This model has its own likelihood, on {spec.target!r} as it is, and leaves out the design's "
        f"{' and '.join(parts)}. "
        + (f"It reads the priors in the units of {spec.target!r}. " if rereads else "")
        + "To follow the design, use models.shaped."
    ]


def _normal(mean: Any, sd: Any, size: Any) -> Any:
    return pm.Normal.dist(mean, sd, size=size)


def _with_width(name: str, prior: Any, width: int) -> Any:
    is_random = hasattr(getattr(getattr(prior, "owner", None), "op", None), "ndim_supp")
    if not is_random or tuple(prior.shape.eval(mode="FAST_COMPILE")) not in ((), (width,)):
        raise ValueError(f"{name}_prior must be a bn.Normal, or a PyMC .dist() of shape () or ({width},).")
    return change_dist_size(prior, () if prior.ndim else (width,), expand=True)


def _refuse_lost_priors(layout: Layout, name: str, honoured: list[str]) -> None:
    for key, given in layout.priors.items():
        if key in layout.law.values:
            continue
        if key.startswith("mean.") == (name == "w") and not (isinstance(given, Normal) and key in honoured):
            raise ValueError(
                f"This model would ignore the prior for {key!r}. Take it off the Model and put it in "
                f"{name}_prior, or use Model.fit(method='nuts')."
            )


def _learnt_sds(name: str, blocks: tuple[Block, ...], owners: list[Block]) -> Any:
    """Add the learnt scales. Return each coefficient's, or 0 where its sd is fixed."""
    if not (learnt := [block for block in blocks if block.sd is None]):
        return 0.0
    pm.modelcontext(None).add_coord(f"{name}_block", [block.name for block in learnt])
    scales = pm.Exponential(f"{name}_sd", [block.rate for block in learnt], dims=f"{name}_block")
    return (np.array([[owner is block for block in learnt] for owner in owners]) * scales).sum(axis=1)


def _rough_likelihood(layout: Layout, name: str) -> tuple[np.ndarray, np.ndarray]:
    """G and b such that the log likelihood of x is near bᵀx − ½ xᵀGx, from a quick type-II fit."""
    with one_blas_thread():
        problem = problem_of(layout)
        mode = optimise.type2(problem, tolerance=1e5)
        psi, (u, law) = layout.psi, problem.split(mode.point.u)
        log_precision, z = psi @ u, law.target_map.forward(layout.target)[0]
        if name == "w":
            columns, limit = layout.phi, _MAX_LOG_PRECISION - np.log(z.var())
            values = z if problem.is_gaussian else columns @ mode.point.w.mean  # outliers and bounds mislead
            precision = np.exp(np.minimum(log_precision, limit))
        else:
            columns, values, precision = psi, log_precision, 0.5
        weighted = columns.T * (layout.weights * precision)
        return weighted @ columns, weighted @ values


class _Whitening(Transform):
    """x = m + S L⁻ᵀ(h + z), with L Lᵀ = I + S G S and h = L⁻¹ S (b − G m), for a prior Normal(m, S²).

    Were the rough likelihood exact, z would be standard normal at every S. So the columns' correlations and
    the funnel of a learnt scale both go.
    """

    name, ndim_supp = "whitened", 1

    def __init__(self, gram: np.ndarray, pull: np.ndarray) -> None:
        self.gram, self.pull = gram, pull

    def start(self, rv: Any, *inputs: Any) -> Any:
        return self.backward(np.zeros(len(self.gram)), *inputs)

    def backward(self, value: Any, *inputs: Any) -> Any:
        mean, sd, factor, shift = self._parts(inputs)
        return mean + sd * pt.linalg.solve_triangular(factor.T, shift + value, lower=False)

    def forward(self, value: Any, *inputs: Any) -> Any:
        mean, sd, factor, shift = self._parts(inputs)
        return factor.T @ ((value - mean) / sd) - shift

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        _, sd, factor, _ = self._parts(inputs)
        return (pt.log(sd) - pt.log(pt.diagonal(factor))).sum()

    def _parts(self, inputs: tuple[Any, ...]) -> tuple[Any, Any, Any, Any]:
        # PyMC also passes the size and the generator, in an order that changes as it rewrites the graph.
        mean, sd = (each for each in inputs if getattr(each, "dtype", "").startswith("float"))
        factor = pt.linalg.cholesky(self.gram * sd * sd[:, None] + np.eye(len(self.gram)))
        pull = sd * (self.pull - pt.dot(self.gram, mean))
        return mean, sd, factor, pt.linalg.solve_triangular(factor, pull, lower=True)
