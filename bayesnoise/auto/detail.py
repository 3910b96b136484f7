"""Sharp features, found once and then carried from trial to trial.

A feature that the mean lacks would pass for heavy tails, for skew, or for a reason to take a log. The chosen
model is only a formula, and finds its detail again when it is fitted.
"""

import itertools
from collections.abc import Iterator

from bayesnoise.design.formula.syntax import Input, TermSpec
from bayesnoise.design.layout.detail import Host, detail_of, hosts
from bayesnoise.design.terms.bases import Spline
from bayesnoise.design.terms.patches import Ground
from bayesnoise.fitting.detail.choice import learn_detail

from .candidates import with_terms
from .trials import Trial, Trials

_MOST_PAIRED = 4  # of the strongest inputs, in whose planes a peak is sought
_FEWEST_VALUES = 10  # of such an input


def with_sharp_features(trials: Trials, additive: Trial, ranked: list[Input]) -> Trial:
    """Add the curves' detail, and a surface wherever one holds a peak. `ranked` has the strongest first."""
    surfaces = list(_surfaces(trials, additive, ranked))
    layout = learn_detail(additive.layout, [*hosts(additive.layout), *surfaces])
    if layout is None:
        return additive
    detail = detail_of(layout)
    terms = dict.fromkeys([*additive.spec.terms["mean"], *(each.spec for each in detail)])
    trial = trials.fit(with_terms(additive.spec, {"mean": terms}), additive, detail)
    return trial if trial.evidence > additive.evidence else additive


def _surfaces(trials: Trials, additive: Trial, ranked: list[Input]) -> Iterator[Host]:
    """Yield a surface for each pair of the strongest inputs, as a host in which to seek a peak."""
    axes = {
        basis.axis.input: basis.axis
        for term in additive.layout.mean.terms
        if isinstance(basis := term.bases[0], Spline)
        and len(trials.training.distribution(basis.axis.input).values) >= _FEWEST_VALUES
    }
    strongest = [each for each in ranked if each in axes][:_MOST_PAIRED]
    for inputs in itertools.combinations(strongest, 2):
        in_order = tuple(each for each in axes if each in inputs)
        yield Host(TermSpec("s", in_order), (Ground(tuple(axes[each] for each in in_order)),), is_guess=True)
