"""Quick fits of candidate models to one set of rows."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayesnoise.design.formula.spec import SIDES, Spec
from bayesnoise.design.layout.building import build_layout
from bayesnoise.design.layout.detail import Detail, detail_of, with_detail
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.terms.builder import Training
from bayesnoise.design.terms.process import Process
from bayesnoise.fitting.assembly import problem_of
from bayesnoise.fitting.detail.choice import detail_price
from bayesnoise.fitting.pooling import pooled, pooled_like
from bayesnoise.fitting.processes import learn_processes
from bayesnoise.fitting.warm_starts import mode_from, start_near
from bayesnoise.inference.mode import optimise
from bayesnoise.inference.mode.evidence import log_evidence
from bayesnoise.inference.mode.length_scales import occam_penalty
from bayesnoise.inference.mode.screening import Screen
from bayesnoise.inference.priors.scale_prior import ScalePrior
from bayesnoise.inference.rows.law import Law

from .budget import Budget

_SEARCH = optimise.Search(enough=0.05)  # the prices of terms are a nat or more
_ROWS_FOR_LENGTHS = 2_000
_SLOW, _STEPS_IF_SLOW = 3e7, 35  # rows × columns², and the iterations that such a fit may take
_PASSES = {True: 15, False: 40}  # passes for a fit from a near start, by whether it is Gaussian
_FEW_ROWS = 200  # on so few, the best mode may lie far from the last one, and a search from afar is quick


@dataclass(frozen=True, eq=False)
class Trial:
    layout: Layout
    mode: optimise.Mode
    evidence: float
    length_price: float  # what the evidence has paid for the length scales of a gp()

    @property
    def spec(self) -> Spec:
        return self.layout.spec

    @property
    def cost(self) -> float:
        """About how many operations another such fit takes."""
        marginal = self.mode.marginal
        return _PASSES[marginal.problem.is_gaussian] * marginal.passes.cost

    @cached_property
    def screens(self) -> dict[str, Screen]:
        return dict(zip(SIDES, Screen.both(self.mode), strict=True))

    def columns_for(self, operations: float) -> int:
        """Return how many columns could be added for a fit that takes so many operations."""
        return int(self.layout.shared_width * (math.sqrt(max(operations / self.cost, 1)) - 1))


@dataclass(frozen=True, eq=False)
class Trials:
    training: Training
    budget: Budget
    price_of_law: float = 0.0  # nats, that each richer law must also gain for making every fit slower
    stalled: set[str] = field(default_factory=set)  # families under which a slow fit did not converge
    # The columns of candidate terms, with their priors, kept from one round of screening to the next.
    screened: dict[Hashable, tuple[np.ndarray, ScalePrior]] = field(default_factory=dict)

    def fit(
        self, spec: Spec, near: Trial | None = None, detail: Sequence[Detail] = (), law: Law | None = None
    ) -> Trial:
        """Fit from the mode of `near`, and from its law unless another is given.

        Unless a gp() is added, those of `near` keep their lengths and points. Its smooths keep their patches,
        unless `detail` gives others.
        """
        layout, start = build_layout(spec, self.training), None
        if law := law or (near.mode.law if near else None):
            layout = replace(layout, law=layout.law.with_values(law.values))
        layout = pooled_like(layout, near.layout) if near else pooled(layout)
        layout = _with_patches(layout, detail or (detail_of(near.layout) if near else ()))
        if near and _processes(near.layout).keys() == _processes(layout).keys():
            for (side, index), process in _processes(near.layout).items():
                layout = layout.with_process(side, index, process)
        elif layout.has_process:
            (layout, start), near = learn_processes(layout, _ROWS_FOR_LENGTHS), None
        problem = problem_of(layout)
        if (
            near
            and not detail
            and (len(layout) > _FEW_ROWS or replace(spec, family=near.spec.family) == near.spec)
        ):
            start = start_near(layout, problem, near.layout, near.mode)
        is_slow = layout.has_process or layout.pass_cost > _SLOW
        mode = mode_from(problem, _SEARCH._replace(steps=_STEPS_IF_SLOW) if is_slow else _SEARCH, start)
        if is_slow and not mode.converged:
            self.stalled.add(spec.family)
        evidence = log_evidence(mode) - detail_price(layout, mode) if mode.converged else -math.inf
        price = sum(occam_penalty(each.process.lengths) for each in layout.mean.processes)
        return Trial(layout, mode, evidence - price, price)


def _with_patches(layout: Layout, detail: Sequence[Detail]) -> Layout:
    """Give each patch to the term of the same inputs, whatever its size, or else to a gp() that has them."""
    terms, kept = layout.spec.terms["mean"], []
    for spec, patch in detail:
        same = [term for term in terms if term.identity == spec.identity]
        same += [term for term in terms if term.kind == "gp" and set(spec.all_inputs) <= set(term.inputs)]
        kept += [Detail(term, patch) for term in same[:1]]
    return with_detail(layout, kept) if kept else layout


def _processes(layout: Layout) -> dict[tuple[str, int], Process]:
    return {(side, i): each.process for side in SIDES for i, each in enumerate(layout.side(side).processes)}
