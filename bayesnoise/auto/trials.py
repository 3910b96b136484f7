"""Quick fits of candidate models to one set of rows, within a budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesnoise.design.layout import Layout, build_layout
from bayesnoise.design.spec import Spec
from bayesnoise.design.terms import Training
from bayesnoise.fitting.assembly import problem_of
from bayesnoise.inference.mode import laplace, optimise

_TOLERANCE = 1e4  # the evidence is needed to a tenth of a nat


@dataclass(frozen=True, eq=False)
class Trial:
    layout: Layout
    mode: optimise.Mode
    evidence: float

    @property
    def spec(self) -> Spec:
        return self.layout.spec


class Trials:
    def __init__(self, training: Training, report: Callable[[int], object]) -> None:
        self.training, self._report = training, report
        self.work = 0.0  # rows × columns², summed over the fits

    def cost(self, like: Trial) -> float:
        return (len(self.training.table) + like.layout.width) * like.layout.shared_width**2

    def fit(self, spec: Spec, near: Trial | None = None) -> Trial:
        """The law starts from that of `near`, and so does all the rest if only the family differs."""
        layout, start = build_layout(spec, self.training), None
        if near:
            layout = replace(layout, law=layout.law.with_values(near.mode.law.values))
            if (
                near.mode.converged
                and replace(spec, family=near.spec.family) == near.spec
                and layout.scale == near.layout.scale
            ):
                start = near.mode.start
                start = start._replace(u=np.concatenate([start.u[: layout.noise.width], layout.law.theta]))
        mode = optimise.type2(problem_of(layout), tolerance=_TOLERANCE, start=start)
        trial = Trial(layout, mode, laplace.log_evidence(mode) if mode.converged else -math.inf)
        self.work += self.cost(trial)
        self._report(1)
        return trial
