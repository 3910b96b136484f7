"""Quick fits of candidate models to one set of rows, within a budget."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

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
from bayesnoise.inference.mode import laplace, optimise
from bayesnoise.inference.mode.length_scales import occam_penalty

_TOLERANCE = 1e4  # the evidence is needed to a tenth of a nat
_ROWS_FOR_LENGTHS, _STEPS_WITH_PROCESS = 2_000, 40


@dataclass(frozen=True, eq=False)
class Trial:
    layout: Layout
    mode: optimise.Mode
    evidence: float
    length_price: float  # what the evidence has paid for the length scales of a gp()

    @property
    def spec(self) -> Spec:
        return self.layout.spec


class Trials:
    def __init__(self, training: Training, report: Callable[[int], object]) -> None:
        self.training, self.report = training, report
        self.work = 0.0  # rows × columns², summed over the fits

    def cost(self, like: Trial) -> float:
        return (len(self.training.table) + like.layout.width) * like.layout.shared_width**2

    def fit(self, spec: Spec, near: Trial | None = None, detail: Sequence[Detail] = ()) -> Trial:
        """The law starts from that of `near`, and so does all the rest if only the family differs.

        Unless a gp() is added, those of `near` keep their lengths and points. Its smooths keep their patches,
        unless `detail` gives others.
        """
        layout, start = build_layout(spec, self.training), None
        if near:
            layout = replace(layout, law=layout.law.with_values(near.mode.law.values))
        layout = pooled_like(layout, near.layout) if near else pooled(layout)
        layout = _with_patches(layout, detail or (detail_of(near.layout) if near else ()))
        if near and _processes(near.layout).keys() == _processes(layout).keys():
            for (side, index), process in _processes(near.layout).items():
                layout = layout.with_process(side, index, process)
        elif layout.has_process:
            layout, start = learn_processes(layout, _ROWS_FOR_LENGTHS)
        if near and not detail and _differs_in_family_alone(layout, near):
            start = near.mode.start
            start = start._replace(u=np.concatenate([start.u[: layout.noise.width], layout.law.theta]))
        search = partial(optimise.type2, problem_of(layout), tolerance=_TOLERANCE, start=start)
        mode = search(steps=_STEPS_WITH_PROCESS) if layout.has_process else search()
        evidence = laplace.log_evidence(mode) - detail_price(layout, mode) if mode.converged else -math.inf
        price = sum(occam_penalty(each.process.lengths) for each in layout.mean.processes)
        trial = Trial(layout, mode, evidence - price, price)
        self.work += self.cost(trial)
        self.report(1)
        return trial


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


def _differs_in_family_alone(layout: Layout, near: Trial) -> bool:
    same_terms = (
        replace(layout.spec, family=near.spec.family, skew=None) == near.spec and not layout.spec.skew
    )
    return near.mode.converged and same_terms and layout.scale == near.layout.scale
