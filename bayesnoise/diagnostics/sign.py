"""Predictions that reach below zero, for a target that has only ever been positive."""

import math

import numpy as np

from bayesnoise._util.findings import Finding
from bayesnoise.design.layout.layout import Layout
from bayesnoise.results.fitted import Fitted

from .leave_one_out import effective_rows, sample_of
from .residuals import FALSE_ALARM
from .shape import FAR

_ROWS = 1_000  # whose predictions are examined
_DECISIVE = -math.log(FALSE_ALARM)  # nats


def assess(fit: Fitted) -> list[Finding]:
    """Return a finding if the targets are all positive, but a chart's lowest centile is negative somewhere.

    A target can be all positive by chance. So this is a fault only if the targets show a bound at zero: the
    model expects too many negative ones to have missed them all, or they are spread as a positive amount is.
    """
    layout, name = fit.layout, fit.layout.spec.target
    if layout.target.min() <= 0 or layout.spec.transform == "log" or layout.law.bounds.lower >= 0:
        return []
    table = layout.table.take(sample_of(len(layout), _ROWS))
    below = fit.predict(table).cdf(0)
    if below.max() <= FAR:
        return []
    rows = effective_rows(layout.weights)
    expected = rows * float(np.average(below, weights=table.weights))
    has_limit = layout.readings.sides.min() < 0  # which hides any negative target
    is_bounded = not has_limit and max(expected, rows * _gain_of_log(layout)) > _DECISIVE
    is_resolved = below.max() * rows > 1  # few rows say little of any centile so far out
    remedy = "bounds=(0, None)" if layout.spec.errors else "transform='log'"
    failed = is_bounded and is_resolved
    text = (
        f"Every {name!r} is positive, but the predictions put up to {below.max():.1%} of their mass below "
        f"zero. The {100 * FAR:g}th centile is negative at {np.mean(below > FAR):.1%} of the rows. "
        f"{'' if failed else 'The rows do not rule that out. '}"
        f"If {name!r} can't be negative, fit with {remedy}."
    )
    return [Finding.of_check("sign", text, failed=failed)]


def _gain_of_log(layout: Layout) -> float:
    """Return a row's mean log likelihood under one log-normal for all targets, less that under a Gaussian."""
    targets, logs = layout.target, np.log(layout.target)
    if not np.ptp(logs):
        return 0.0
    of_targets, of_logs = np.cov([targets, logs], aweights=layout.weights, ddof=0).diagonal()
    return float(0.5 * np.log(of_targets / of_logs) - np.average(logs, weights=layout.weights))
