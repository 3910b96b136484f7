"""A design as a PyMC model with a likelihood of its own sees it: with no family, and no transform."""

import math
from dataclasses import replace

from bayesnoise.design.formula.parser import right_side
from bayesnoise.design.formula.syntax import quote
from bayesnoise.inference.rows.shapes import NormalShape

from .layout import Layout
from .side import Side


def with_raw_target(layout: Layout) -> Layout:
    """Return the layout with Gaussian noise on `Design.t` and the same columns, for a user's own model."""
    if layout.law.is_plain:
        return layout
    spec, raw = layout.spec, layout.raw
    law = replace(layout.law, shape=NormalShape(), target_map=raw)
    if layout.law.is_affine:
        return replace(layout, law=law)
    left_out = layout.law.values.keys() - law.values.keys()
    priors = {name: prior for name, prior in spec.priors.items() if name.partition(".")[0] not in left_out}
    formula = f"{quote(spec.target)} ~ {right_side(spec.formula)}"
    spec = replace(spec, formula=formula, priors=priors, family="normal", transform=None, skew=None)
    mean = Side.assemble("mean", layout.mean.terms, spec, raw.offset, raw.scale, layout.mean.groups)
    # The scales that a crowded mean shares keep their size in the target's units, which a log does not have.
    ratio = 1.0 if layout.spec.transform == "log" else layout.scale / raw.scale
    mean = mean.with_scales_of(layout.mean, ratio)
    noise = Side.assemble(
        "noise",
        layout.noise.terms,
        spec,
        -2 * math.log(raw.scale),
        1.0,
        layout.noise.groups,
        layout.noise.skew,
    )
    mean = _with_columns_of(mean, layout.mean)
    noise = _with_columns_of(noise, layout.noise)
    return replace(layout, law=law, floor=layout.raw_floor, spec=spec, mean=mean, noise=noise)


def _with_columns_of(side: Side, other: Side) -> Side:
    """Return `side` with the `has_prior` marks of `other`. They shape the columns, so must not change."""
    pairs = zip(side.blocks, other.blocks, strict=True)
    return replace(side, blocks=tuple(replace(own, has_prior=was.has_prior) for own, was in pairs))
