"""The range of targets over which the CRPS of censored data is a fair score.

If exact rows were scored over all values and censored ones only up to their bound, a model could gain by
moving its mass away from where the censored rows lie. Between the limits, every row is scored alike.
"""

from typing import NamedTuple

import numpy as np

from bayesnoise.design.layout.layout import Layout
from bayesnoise.inference.posterior.crps import crps
from bayesnoise.inference.posterior.mixture import Mixture

_LEAST_INSIDE = 0.5  # of the exact targets; a window that holds fewer says too little of a model


class Window(NamedTuple):
    """The range of the CRPS, from the highest left bound to the lowest right bound.

    Both ends are NaN if too little lies between.
    """

    lo: float = -np.inf
    hi: float = np.inf

    @classmethod
    def of(cls, *layouts: Layout) -> "Window":
        recorded = [each.recorded for each in layouts]
        if all(each.are_exact for each in recorded):
            return cls()
        targets, sides = (
            np.concatenate([getattr(each, name) for each in recorded]) for name in ("values", "sides")
        )
        if np.count_nonzero(sides) < sum(len(each.censored) for each in recorded):  # an interval has no score
            return cls(np.nan, np.nan)
        lo = targets[sides < 0].max(initial=-np.inf)
        hi = targets[sides > 0].min(initial=np.inf)
        exact = targets[sides == 0]
        is_wide = lo < hi and np.sum((exact >= lo) & (exact <= hi)) >= _LEAST_INSIDE * len(exact)
        return cls(lo, hi) if is_wide else cls(np.nan, np.nan)

    def crps(self, mixture: Mixture, targets: np.ndarray) -> np.ndarray:
        """Return each row's CRPS within the window, ∫ (F(x) − [x ≥ t])² dx.

        That is the whole integral, less its parts beyond each end.
        """
        if np.isnan(self.lo):
            return np.full(len(targets), np.nan)
        found = crps(mixture, np.clip(targets, self.lo, self.hi))
        ones = np.ones(len(targets))
        for end, truth_side in ((self.lo, 1), (self.hi, -1)):
            if np.isfinite(end):
                found = found - crps(mixture, end * ones, truth_side * ones)
        return np.maximum(found, 0)
