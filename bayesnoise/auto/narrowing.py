"""Tables of so many inputs that a term for each, on both sides, would make every fit slow.

There the noise starts with no terms, and gains those that the evidence asks for. The mean starts with them
all, and loses those that the rows leave idle.
"""

from dataclasses import replace

import numpy as np

from bayesnoise.design.formula.spec import Spec
from bayesnoise.design.formula.syntax import TermSpec
from bayesnoise.design.layout.layout import Layout
from bayesnoise.inference.mode.screening import log_bayes_factor

from .candidates import with_terms
from .trials import Trial

_WIDE_NOISE, _WIDE_MEAN = 120, 300  # columns
_MANY_ROWS = 500  # on fewer, fits are quick enough, and too little is known to call a term idle
_IDLE = 1.0  # nats


def with_bare_noise(layout: Layout) -> Spec:
    """Return the spec, in which a wide noise keeps only the effects of missing inputs."""
    if layout.noise.shared_width <= _WIDE_NOISE or len(layout) < _MANY_ROWS:
        return layout.spec
    return with_terms(
        layout.spec, {"noise": [term for term in layout.spec.terms["noise"] if term.kind == "missing"]}
    )


def is_wide(trial: Trial) -> bool:
    return trial.layout.mean.terms_width > _WIDE_MEAN and len(trial.layout) >= _MANY_ROWS


def without_idle_terms(trial: Trial) -> Spec:
    """Return the spec with a line for each curve that is straight, and no factor that does nothing."""
    idle = _idle_terms(trial)
    kept = (
        replace(term, kind="product", k=None) if term in idle else term
        for term in trial.spec.terms["mean"]
        if term not in idle or term.is_curve
    )
    return with_terms(trial.spec, {"mean": kept})


def _idle_terms(trial: Trial) -> set[TermSpec]:
    """Return the mean's terms that the evidence does not support.

    Their blocks are dropped one at a time, the weakest first, so that of two like inputs one remains.
    """
    side, w = trial.layout.mean, trial.mode.point.w
    precision = trial.mode.marginal.problem.w_prior.precision(w.log_sd)
    root = w.factor.root[: side.terms_width]
    mean, covariance = w.mean[: side.terms_width], root @ root.T
    blocks = {
        term.spec: block.columns
        for term, part, block in side.placed_parts
        if part.label == term.spec.label and block.columns.stop > block.columns.start + 1
    }

    def worth(term: TermSpec) -> float:
        own = blocks[term]
        return log_bayes_factor(mean[own], covariance[own, own], precision[own.start])

    idle = set()
    while blocks and worth(weakest := min(blocks, key=worth)) < _IDLE:
        own = blocks.pop(weakest)
        slopes = np.linalg.solve(covariance[own, own], covariance[own]).T
        mean = mean - slopes @ mean[own]
        covariance = covariance - slopes @ covariance[own]
        idle.add(weakest)
    return idle
