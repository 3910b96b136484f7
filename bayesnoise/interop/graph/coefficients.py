"""w and u as variables of a PyMC model."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.tensor.random.basic import NormalRV

from bayesnoise._util.warnings import warn
from bayesnoise.design.data.columns import listing
from bayesnoise.design.formula.spec import Normal
from bayesnoise.design.layout.design import Design, layout_of
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.untransformed import with_raw_target
from bayesnoise.fitting.assembly import sd_priors

from .priors import add_stated, with_priors
from .scales import add_scales
from .side import GraphSide
from .whitening import Given, Whitening, split


def pymc_coefficients(
    design: Design,
    name: str,
    *,
    prior: Any = None,
    shaped: bool = False,
    sd_prior: Any = None,
    lkj: float | None = None,
) -> Any:
    """Add w or u to the PyMC model whose `with` block is open, and return it.

    Its dimension is `w_dim` or `u_dim`, and the effects of any group terms come last. By default it has the
    priors that the five methods use, the Model's `priors=` included, and the learnt scales become `w_sd` and
    `w_corr`, or `u_sd` and `u_corr`. Under any Normal prior the sampler moves in whitened coordinates, which
    changes how fast it mixes and not the posterior.

    Args:
        design: From `Model.design`.
        name: "w" for the coefficients of `design.phi`, or "u" for those of `design.psi`.
        prior: In place of the default priors of all but the group terms, and in the units of `design.t`: a
            `Normal`, a distribution such as `pm.Laplace.dist(0, 1)`, or a function of `(name, dims)` that
            makes the variable. The Model's own priors on coefficients keep their place beside a Normal given
            here. Any other prior on these terms is refused, since it would be lost.
        shaped: Whether the model follows the design's family, transform and censoring, as `pymc_target`
            does by default. Under a transform, w and u are then on its standardised scale. Otherwise they are
            for `design.t`: a family or a transform gets a warning, and censored rows are refused.
        sd_prior: For the sds between the levels of this side's group terms, in the units of the summary: a
            `Normal` or a distribution for all that have no prior on the Model, or a mapping from their names.
        lkj: The η of an LKJ prior on the correlations between a level's effects, as the summary has them.
            At 1 it is uniform, and above 1 it favours weak ones.
    """
    layout = _followed(design, name, shaped)
    added = _group_sd_priors(GraphSide(layout, name), sd_prior)
    own = GraphSide(with_priors(layout, added), name)
    if lkj is not None and not (isinstance(lkj, Real) and 0 < float(lkj) < math.inf):
        raise ValueError(f"lkj is {lkj!r}; give the η of the LKJ prior, a positive number such as 2.")
    prior = _checked(own, prior)
    pm.modelcontext(None).add_coord(f"{name}_dim", own.side.all_labels)
    scales, width = add_scales(_learning(own, prior), lkj, added), own.side.terms_width

    stated = pt.zeros(width)
    if _is_normal(prior):
        mean, sd = _moments(own, prior, scales.sds)
        terms = own.other_coefficients[own.other_coefficients < width]
        for each in own.stated_coefficients:
            stated = stated[each.positions].set(add_stated(each))
    elif own.groups:
        pm.modelcontext(None).add_coord(f"{name}_term", own.side.labels)
        mean, sd, terms = pt.zeros(width), pt.ones(width), np.empty(0, int)
        stated = _add_own_prior(prior, f"{name}_terms", f"{name}_term")
    else:
        return _add_own_prior(prior, name, f"{name}_dim")
    return _add_gaussian(own, terms, Given(mean, sd, stated, tuple(scales.roots)))


def pymc_prior(design: Design, name: str, *, prior: Any = None) -> tuple[Any, Any]:
    """Return the prior mean and sd of each entry of w or u, for a model that integrates them out.

    The dimension `w_dim` or `u_dim` and the learnt scales are added to the open PyMC model. The arguments are
    those of `pymc_coefficients`, but every prior on a coefficient must be a Normal.
    """
    own = GraphSide(_followed(design, name, shaped=False), name)
    if own.layout.spec.errors:
        raise ValueError("This model would ignore the stated errors; use models.heteroscedastic.")
    if own.groups:
        raise ValueError("The effects of group terms can't be integrated out; use models.hierarchical.")
    if not _is_normal(prior := _checked(own, prior)):
        raise ValueError(f"Only a Normal {name}_prior can be integrated out; use models.heteroscedastic.")
    if own.stated_coefficients:
        raise ValueError(
            f"This model would ignore the prior for {own.stated_coefficients[0].name!r}, since only a "
            "bn.Normal can be integrated out; use models.heteroscedastic."
        )
    pm.modelcontext(None).add_coord(f"{name}_dim", own.side.labels)
    return _moments(own, prior, add_scales(_learning(own, prior)).sds)


def refuse_censoring(layout: Layout) -> None:
    if count := len(layout.readings.censored):
        marker = layout.spec.censored or layout.spec.upper
        why = f"that {marker!r} marks as censored" if marker else "at the bounds"
        raise ValueError(
            f"This model would take the {count:,} rows {why} for exact. Use models.shaped, or a copy of it."
        )


def _followed(design: Design, name: str, shaped: bool) -> Layout:
    """Return the layout whose priors the model follows, and say what it leaves out of the design's."""
    layout = layout_of(design)
    if shaped:
        return layout
    refuse_censoring(layout)
    law, spec = layout.law, layout.spec
    if name == "u" and not law.is_plain:  # once for a model, which may have integrated w out
        left_out = law.values.keys() - with_raw_target(layout).law.values.keys()
        parts = [] if law.is_normal else [f"family {spec.family!r}"]
        parts += [] if law.is_affine else [f"transform {spec.transform!r}"]
        parts += [f"prior for {each!r}" for each in spec.priors if each in left_out]
        rereads = not law.is_affine and spec.priors.keys() - law.values.keys()
        text = (
            f"This model has its own likelihood, on {spec.target!r} as it is, and leaves out the design's "
            f"{' and '.join(parts)}. "
            + (f"It reads the priors in the units of {spec.target!r}. " if rereads else "")
            + "To follow the design, use models.shaped."
        )
        warn([text])
    return with_raw_target(layout)


def _group_sd_priors(own: GraphSide, sd_prior: Any) -> dict[str, Any]:
    """Return `sd_prior` as a mapping from names in `priors=`."""
    if sd_prior is None:
        return {}
    of_terms = sum(block.sd is None for block in own.side.blocks)
    names = list(dict.fromkeys(name for name, _ in sd_priors(own.side)[of_terms:]))
    if not names:
        raise ValueError(f"The {own.name} has no group term, such as (1 | g), to take a prior on its sd.")
    if not isinstance(sd_prior, Mapping):
        return {name: sd_prior for name in names if name not in own.layout.priors}
    if unknown := [name for name in sd_prior if name not in names]:
        raise ValueError(f"No group sd of the {own.name} is called {unknown[0]!r}; use: {listing(names)}.")
    return dict(sd_prior)


def _checked(own: GraphSide, prior: Any) -> Any:
    """Return `prior` as None, a function or a distribution of the terms' width, if it loses no other."""
    if prior is None:
        return None
    if own.side.offsets:
        raise ValueError(
            f"{own.letter}_prior would free the coefficient of {own.side.offsets[0].spec.label}; give the "
            "other terms their priors in Model(priors=)."
        )
    if isinstance(prior, Normal):
        prior = pm.Normal.dist(np.float64(prior.mean), np.float64(prior.sd))
    if not callable(prior):
        width = own.side.terms_width
        is_random = hasattr(getattr(getattr(prior, "owner", None), "op", None), "ndim_supp")
        if not is_random or tuple(prior.shape.eval(mode="FAST_COMPILE")) not in ((), (width,)):
            raise ValueError(
                f"{own.letter}_prior must be a bn.Normal, or a PyMC .dist() of shape () or ({width},)."
            )
        prior = change_dist_size(prior, () if prior.ndim else (width,), expand=True)
    lost = [f"{block.name}.sd" for block in own.side.blocks]
    if not _is_normal(prior):
        lost += [block.name for block in own.side.blocks] + [each.name for each in own.stated_coefficients]
    if name := next((name for name in own.layout.spec.priors if name in lost), None):
        raise ValueError(
            f"This model would ignore the prior for {name!r}, since {own.letter}_prior takes its place. "
            "Keep one of the two."
        )
    return prior


def _learning(own: GraphSide, prior: Any) -> GraphSide:
    """Return the side whose scales are learnt. A `prior` leaves only those of the groups."""
    if prior is None:
        return own
    side = replace(own.side, blocks=tuple(replace(each, sd=each.sd or 1.0) for each in own.side.blocks))
    changes: dict[str, Any] = {own.name: side}
    return GraphSide(replace(own.layout, **changes), own.letter)


def _is_normal(prior: Any) -> bool:
    return prior is None or (not callable(prior) and isinstance(prior.owner.op, NormalRV))


def _moments(own: GraphSide, prior: Any, learnt_sds: Any) -> tuple[Any, Any]:
    """Return the prior mean and sd of each of the terms' coefficients."""
    blocks = own.side.blocks
    owner = np.repeat(np.arange(len(blocks)), [len(block.labels) for block in blocks])
    mean = pt.as_tensor(np.array([block.mean for block in blocks], float)[owner])
    sds = pt.as_tensor(np.array([block.sd or 1.0 for block in blocks], float))
    if prior is not None:
        kept = np.array([block.name in own.layout.priors for block in blocks])[owner]
        given_mean, given_sd = prior.owner.op.dist_params(prior.owner)
        return pt.where(kept, mean, given_mean), pt.where(kept, sds[owner], given_sd)
    if learnt := [i for i, block in enumerate(blocks) if block.sd is None]:
        sds = sds[np.array(learnt)].set(learnt_sds[: len(learnt)])
    return mean, sds[owner]


def _add_own_prior(prior: Any, name: str, dim: str) -> Any:
    if callable(prior):
        return prior(name, dims=(dim,))
    return pm.modelcontext(None).register_rv(prior, name, dims=(dim,))


def _add_gaussian(own: GraphSide, terms: np.ndarray, given: Given) -> Any:
    """Add the coefficients that are Gaussian given the scales, and return all of w or u.

    If some others are variables of their own, these are `w_rest` or `u_rest`.
    """
    side = own.side
    name = own.letter
    populations = [population for _, population in own.groups]
    held = np.r_[terms, side.terms_width : side.width]
    if not len(held):
        return pm.Deterministic(name, given.stated, dims=f"{name}_dim")

    def draw(*inputs: Any) -> Any:
        mean, sd, _, roots = Given.among(inputs)
        of_terms, *of_groups = split(pm.Normal.dist(size=len(held)), len(terms), populations)
        effects = (pt.dot(root, each).ravel() for root, each in zip(roots, of_groups, strict=True))
        return pt.concatenate([mean[terms] + sd[terms] * of_terms, *effects])

    def logp(value: Any, *inputs: Any) -> Any:
        """Return the log prior of each coefficient. An effect is taken given its level's earlier ones."""
        mean, sd, _, roots = Given.among(inputs)
        of_terms, *of_groups = split(value, len(terms), populations)
        logs = [pm.logp(pm.Normal.dist(mean[terms], sd[terms]), of_terms)] if len(terms) else []
        for root, effects in zip(roots, of_groups, strict=True):
            scores = pt.linalg.solve_triangular(root, effects, lower=True)
            logs.append((-(scores**2 + np.log(2 * np.pi)) / 2 - pt.log(pt.diagonal(root))[:, None]).ravel())
        return pt.concatenate(logs)

    def add(name: str, dim: str) -> Any:
        # A Normal could start at z = 0 only by `initval=`, and PyMC refuses to copy such a model.
        whitening = Whitening(own, terms)
        inputs = (given.mean, given.sd, given.stated, *given.roots)
        options = {"support_point": whitening.start, "default_transform": whitening, "dims": (dim,)}
        return pm.CustomDist(name, *inputs, dist=draw, logp=logp, **options)

    if len(held) == side.width:
        return add(name, f"{name}_dim")
    pm.modelcontext(None).add_coord(f"{name}_dim_rest", np.take(side.all_labels, held).tolist())
    whole = pt.zeros(side.width)[: side.terms_width].set(given.stated)
    return pm.Deterministic(
        name, whole[held].set(add(f"{name}_rest", f"{name}_dim_rest")), dims=f"{name}_dim"
    )
