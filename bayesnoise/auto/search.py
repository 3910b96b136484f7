"""Forward selection by the evidence, within a budget.

Groups, a series and the law come first, or the bases would chase what neighbouring rows share, and outliers.
Then come sharp features, the logs of long-tailed inputs, and further terms. A Gaussian process gets a search
of its own. A term that was missing can pass for skew or heavy tails, so at the end the law is chosen again.
"""

from dataclasses import replace

from bayesnoise._util.progress import progress_bar
from bayesnoise._util.threads import one_blas_thread
from bayesnoise._util.work import counted
from bayesnoise.design.formula.spec import Spec
from bayesnoise.design.formula.syntax import Input, TermSpec
from bayesnoise.design.layout.building import build_layout
from bayesnoise.design.terms.builder import Training

from . import candidates, frozen, residuals, surfaces
from .budget import STEPS, Budget
from .detail import with_sharp_features
from .groups import fewer_groups, with_groups
from .laws import best_law, with_open_tails
from .moves import strongest_inputs, with_long_tails_logged, with_more_terms
from .narrowing import is_wide, with_bare_noise, without_idle_terms
from .plan import Plan
from .series import possible_series, stretch_of, with_series
from .skew import with_changing_skew
from .trials import Trial, Trials

_CELLS, _LEAST_ROWS = 1_000_000, 10_000  # the search sees about this many rows × columns
_BEFORE_A_PROCESS = 0.6  # the share of the budget that may go on further terms before a process is tried


def search(plan: Plan, training: Training, progress: bool | None = False) -> Spec:
    """Return the best model found. It may drop a counter or group of the start that the target ignores.

    A strongly skewed fit to few rows magnifies rounding error, and that can turn a choice. So the search sees
    the rows and the terms sorted, in whatever order they came.
    """
    start = plan.start
    by_name = {side: sorted(start.terms[side], key=lambda term: term.label) for side in plan.sides}
    best = _search(replace(plan, start=candidates.with_terms(start, by_name)), training, progress)
    columns = {each.column: place for place, each in enumerate(start.inputs)}

    def place(term: TermSpec) -> int:
        is_added = len(term.all_inputs) > 1 or term.period or term.kind == "missing"
        return len(columns) if is_added else columns[term.inputs[0].column]

    return candidates.with_terms(best, {side: sorted(best.terms[side], key=place) for side in plan.sides})


def _search(plan: Plan, training: Training, progress: bool | None) -> Spec:
    training, start = replace(training, notes=[]), plan.start
    counters = [each for each in start.inputs if plan.sides and candidates.is_counter(each, training)]
    counters = counters if len(counters) < len(start.inputs) else []
    kept = {side: [t for t in start.terms[side] if t.inputs[0] not in counters] for side in plan.sides}
    spec = candidates.with_terms(start, kept, groups=False)
    names = tuple(each.by[0] for each in start.groups["mean"]) if plan.sides else ()
    with one_blas_thread(), progress_bar("choosing a model", STEPS, progress) as report:
        layout = build_layout(spec, training)
        budget = Budget(len(training.table), plan.effort, report)
        spec = with_bare_noise(layout) if "noise" in plan.sides else spec
        rows = max(_LEAST_ROWS, _CELLS // layout.shared_width)
        whole, training = training, _sample(fewer_groups(training, start.groupings, rows), rows)
        if training.distribution(Input(spec.target)).is_constant:
            return spec
        with counted(budget.spend):
            trials = Trials(training, budget)
            is_sample = len(training.table) < len(whole.table)
            series = possible_series(start, whole) if plan.correlation else []
            first = with_groups(trials, trials.fit(spec), names, ("mean",))
            best = _best_spec(
                trials, with_series(trials, first, [] if is_sample else series), plan, names, counters
            )
            if series and is_sample and not best.skew:
                near = Trials(stretch_of(whole, series[0]), budget)
                best = with_series(near, near.fit(best), series[:1]).spec
        budget.finish()
        return best


def _best_spec(
    trials: Trials, start: Trial, plan: Plan, names: tuple[str, ...], counters: list[Input]
) -> Spec:
    """Choose the law, the groups and the terms, from `start`, and return the best spec.

    `names` are the columns that may be groups, and `counters` the inputs that only number the rows.
    """
    if "mean" in plan.sides and is_wide(start):
        start = best_law(trials, start, replace(plan, family=False))
        start = trials.fit(without_idle_terms(start), start)
    first = best_law(trials, start, plan)
    best = additive = with_groups(trials, first, names, plan.sides)
    trials.budget.begin()
    if not (plan.sides and plan.start.inputs):
        return _with_last_law(trials, additive, plan, [], is_new=additive is not first).spec
    is_frozen = frozen.is_worth_freezing(additive)
    best = _with_best_terms(
        *(frozen.frozen(trials, additive) if is_frozen else (trials, additive)), plan, counters
    )
    inputs = strongest_inputs(best)
    if best.mode.converged and residuals.can_stand_in(best):
        # A new transform would change the units of the predictors that the stand-in holds.
        small = _with_last_law(
            *residuals.of_predictors(trials, best, additive), replace(plan, transform=False), inputs
        )
        return residuals.with_law_of(best.spec, small.spec)
    best = frozen.thawed(trials, additive, best) if is_frozen else best
    best = _with_last_law(trials, best, plan, inputs, is_new=best is not first)
    return (best if best.mode.converged or not additive.mode.converged else additive).spec


def _with_last_law(
    trials: Trials, best: Trial, plan: Plan, inputs: list[Input], *, is_new: bool = True
) -> Trial:
    """Choose the law again if the terms are new, and let its skew change with these inputs."""
    best = best_law(trials, best, plan) if is_new else best
    if plan.family or plan.start.family == "skew_t":
        best = with_changing_skew(trials, best, inputs)
    return with_open_tails(trials, best) if plan.family else best


def _with_best_terms(trials: Trials, additive: Trial, plan: Plan, counters: list[Input]) -> Trial:
    if "mean" in plan.sides:
        additive = with_sharp_features(trials, additive, strongest_inputs(additive))
    additive = with_long_tails_logged(trials, additive, plan, _BEFORE_A_PROCESS)
    inputs = surfaces.inputs_of_process(trials, additive)
    best = with_more_terms(trials, additive, plan, counters, _BEFORE_A_PROCESS if inputs else 1.0)
    rival = surfaces.with_process(trials, additive, best, inputs) if inputs else None
    if (
        rival
        and (rival := with_more_terms(trials, rival, plan, counters)).evidence
        > best.evidence + surfaces.PRICE
    ):
        return rival
    was_cut_short = inputs and not trials.budget.allows(best.cost, _BEFORE_A_PROCESS)
    return with_more_terms(trials, best, plan, counters) if was_cut_short else best


def _sample(training: Training, rows: int) -> Training:
    return Training(training.columns, training.table.evenly(min(rows, len(training.table))))
