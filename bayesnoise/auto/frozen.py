"""A Gaussian problem that stands in for a costly one while its terms are chosen.

The target is put through the transform as it has been learnt so far, and outliers are pulled in. A fit to
that takes a third of the time. The law is freed again at the end.
"""

from dataclasses import replace

import numpy as np

from bayesnoise.design.terms.builder import Training

from .residuals import with_law_of
from .trials import Trial, Trials

_COSTLY = 1e7  # rows × columns²
_FAR = 3.0  # scales of the noise, to which a residual is pulled in


def is_worth_freezing(trial: Trial) -> bool:
    """Whether a trial is costly enough for a Gaussian stand-in. Censored rows and stated errors have none."""
    layout = trial.layout
    can_freeze = layout.readings.are_exact and not layout.spec.errors and not layout.law.is_plain
    return can_freeze and layout.pass_cost > _COSTLY


def frozen(trials: Trials, trial: Trial) -> tuple[Trials, Trial]:
    """Return the trials of the stand-in, and its fit with the same terms."""
    layout = trial.layout
    u, law = trial.mode.marginal.problem.split(trial.mode.point.u)
    table = trials.training.table
    y = layout.mean.times(table, trial.mode.point.w.mean)
    scale = np.exp(-layout.noise.times(table, u) / 2)
    z = law.target_map.forward(layout.target)[0]
    if not law.is_normal:
        ends = law.shape.mean + _FAR * np.array([[-1], [1]]) * np.sqrt(min(law.shape.variance, 2))
        z = np.clip(z, *(y + scale * ends))
    stand_in = replace(
        trials, training=Training(trials.training.columns, table.having({layout.spec.target: z}))
    )
    return stand_in, stand_in.fit(replace(trial.spec, family="normal", transform=None, bounds=None), trial)


def thawed(trials: Trials, like: Trial, found: Trial) -> Trial:
    """Return the terms that were found for the stand-in, under the law of `like`."""
    spec = with_law_of(found.spec, like.spec)
    return like if spec == like.spec else trials.fit(spec, found, law=like.mode.law)
