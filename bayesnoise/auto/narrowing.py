"""Tables of so many inputs that a term for each, on both sides, would make every fit slow.

There the noise starts with no terms, and gains those that the evidence asks for. The mean starts with them all,
and loses those that the rows leave idle.
"""

from dataclasses import replace

import numpy as np

from bayesnoise.design.formula.spec import Spec
from bayesnoise.design.formula.syntax import TermSpec
from bayesnoise.design.layout.layout import Layout
from bayesnoise.inference.mode.starts import freedom

from .candidates import with_terms
from .trials import Trial

_WIDE_NOISE, _WIDE_MEAN = 120, 300  # columns
_MANY_ROWS = 500  # on fewer, fits are quick enough, and too little is known to call a term idle
_IDLE = 0.6  # degrees of freedom that the rows give to a block


def with_bare_noise(layout: Layout) -> Spec:
    """Return the spec, in which a wide noise keeps only the effects of missing inputs."""
    if layout.noise.shared_width <= _WIDE_NOISE or len(layout) < _MANY_ROWS:
        return layout.spec
    return with_terms(
        layout.spec, {"noise": [term for term in layout.spec.terms["noise"] if term.kind == "missing"]}
    )


def without_idle_terms(trial: Trial) -> Spec:
    """Return the spec, in which a wide mean has lines for its straight curves, and no term that does nothing."""
    side, point, prior = trial.layout.mean, trial.mode.point, trial.mode.marginal.problem.w_prior
    if side.terms_width <= _WIDE_MEAN or len(trial.layout) < _MANY_ROWS:
        return trial.spec
    busy: dict[TermSpec, list[str]] = {term.spec: [] for term in side.terms}
    for term, part, block in side.placed_parts:
        if (
            freedom(prior, point.w, np.arange(side.width)[block.columns]) > _IDLE
            or term.spec.kind == "missing"
        ):
            busy[term.spec].append(part.label)
    kept = (
        term if term.label in parts else replace(term, kind="product", k=None)
        for term, parts in busy.items()
        if parts
    )
    return with_terms(trial.spec, {"mean": kept})
