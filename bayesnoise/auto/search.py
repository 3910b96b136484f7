"""Forward selection by the evidence, at a bounded cost.

Groups, a series and the law come first, or the bases would chase what neighbouring rows share, and outliers.
Then come sharp features, and the logs of long-tailed inputs.

Each round then screens every candidate term at the present fit, adds the best for the mean and for the noise,
and keeps them if the refitted evidence rises by more than their price. A term that was missing can pass for
skew or heavy tails, so at the end the law is chosen again. Last, a Gaussian process gets a search of its own.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from bayesnoise._util.progress import progress_bar
from bayesnoise._util.threads import one_blas_thread
from bayesnoise.design import limits
from bayesnoise.design.formula.spec import SIDES, Spec
from bayesnoise.design.formula.syntax import Input, TermSpec
from bayesnoise.design.layout.building import build_layout
from bayesnoise.design.layout.side import Side
from bayesnoise.design.terms.builder import TermBuilder, Training
from bayesnoise.design.terms.process import MOST_POINTS
from bayesnoise.inference.mode.screening import Screen

from . import candidates, logs, surfaces
from .detail import with_sharp_features
from .groups import fewer_groups, with_groups
from .laws import best_law, with_open_tails
from .plan import Plan
from .series import possible_series, stretch_of, with_series
from .skew import with_changing_skew
from .trials import Trial, Trials

_MAX_FITS = 12  # with more terms
_MAX_LOGS = 5  # inputs whose logs are tried one by one
_SHORT_TAIL_PRICE = 3.0  # nats, for the log of an input that has no long tail
_MAX_INPUTS = 8  # that can interact: those with the largest effects
_MAX_ADDED = 800  # columns, on each side
_CELLS, _LEAST_ROWS = 4_000_000, 10_000  # the search sees about this many rows × columns
_WORK = 1e11  # as `Trials` counts it
_FITS_A_PROCESS = 10  # learning its lengths takes about as long as so many


class Move(NamedTuple):
    side: str
    term: TermSpec
    price: float  # in nats; it grows with the number of like candidates, so that chance alone adds few
    gain: float = 0.0  # that screening foresees


def search(plan: Plan, training: Training, progress: bool | None = False) -> Spec:
    """The best model found. It may lack a counter or a group that the start has, if the target ignores it.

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
    with one_blas_thread(), progress_bar("choosing a model", None, progress) as report:
        rows = max(_LEAST_ROWS, _CELLS // build_layout(spec, training).shared_width)
        whole, training = training, _sample(fewer_groups(training, start.groupings, rows), rows)
        if training.distribution(Input(spec.target)).is_constant:
            return spec
        trials = Trials(training, report)
        series = possible_series(start, whole) if plan.correlation else []
        is_sample = len(training.table) < len(whole.table)
        first = with_groups(trials, trials.fit(spec), names, ("mean",))
        best = _best_trial(
            trials, with_series(trials, first, [] if is_sample else series), plan, names, counters
        )
        if plan.sides and (plan.family or start.family == "skew_t"):
            best = with_changing_skew(trials, best, _ranked_inputs(best, _screens(best))[:_MAX_INPUTS])
        best = with_open_tails(trials, best) if plan.family else best
        if series and is_sample:
            near = Trials(stretch_of(whole, series[0]), report)
            return with_series(near, near.fit(best.spec), series[:1]).spec
        return best.spec


def _best_trial(
    trials: Trials, start: Trial, plan: Plan, names: tuple[str, ...], counters: list[Input]
) -> Trial:
    """`names` are the columns that may be groups, and `counters` the inputs that only number the rows."""
    first = _with_best_law(trials, start, plan)
    additive = with_groups(trials, first, names, plan.sides)
    if not (plan.sides and plan.start.inputs):
        return first if additive is first else _with_best_law(trials, additive, plan)
    if "mean" in plan.sides:
        additive = with_sharp_features(trials, additive, _ranked_inputs(additive, _screens(additive)))
    additive = _with_long_tails_logged(trials, additive, plan)
    best = _with_more_terms(trials, additive, plan, counters)
    best = best if best is first else _with_best_law(trials, best, plan)
    rival = _by_way_of_process(Trials(trials.training, trials.report), additive, best, plan, counters)
    return rival if rival and rival.evidence > best.evidence + surfaces.PRICE else best


def _by_way_of_process(
    trials: Trials, additive: Trial, best: Trial, plan: Plan, counters: list[Input]
) -> Trial | None:
    """A second search, with a budget of its own, if a gp() can match the best model without one."""
    rows, widest = len(trials.training.table), additive.layout.width + MOST_POINTS["mean"]
    if additive.spec.groupings or _FITS_A_PROCESS * (rows + widest) * widest**2 > _WORK:
        return None
    found = surfaces.with_process(trials, additive, best, _ranked_inputs(additive, _screens(additive)))
    return found and _with_more_terms(trials, _with_best_law(trials, found, plan), plan, counters)


def _affords(trials: Trials, like: Trial) -> bool:
    return trials.work + trials.cost(like) <= _WORK


def _with_best_law(trials: Trials, best: Trial, plan: Plan) -> Trial:
    """Its fits don't count against the budget, which is for terms."""
    work, best = trials.work, best_law(trials, best, family=plan.family, transform=plan.transform)
    trials.work = work
    return best


def _with_long_tails_logged(trials: Trials, best: Trial, plan: Plan) -> Trial:
    """The strongest inputs first. One with no long tail is tried only if the mean wants detail near zero."""
    training, screens = trials.training, _screens(best)
    inputs = [each for each in _ranked_inputs(best, screens)[:_MAX_INPUTS] if logs.log_of(each, training)]
    for each in inputs[:_MAX_LOGS]:
        log, is_long = logs.log_of(each, training), logs.has_long_tail(each, training)
        assert log
        price = 0.0 if is_long else _SHORT_TAIL_PRICE
        if not is_long and _gain(best, "mean", TermSpec("s", (log,)), screens["mean"], training) < price:
            continue
        if _affords(trials, best):
            trial = trials.fit(logs.with_logs(best.spec, [log], plan.sides), best)
            best = trial if trial.evidence > best.evidence + price else best
    return best


def _with_more_terms(trials: Trials, best: Trial, plan: Plan, counters: list[Input]) -> Trial:
    room = {side: best.layout.side(side).shared_width + _MAX_ADDED for side in plan.sides}
    refused, moves = set[tuple[str, TermSpec]](), list[Move]()
    for _ in range(_MAX_FITS):
        if not _affords(trials, best):
            break
        moves = moves or list(_best_moves(best, trials.training, counters, refused, room))
        if not moves:
            break
        trial = trials.fit(_after(best.spec, moves), best)
        if trial.evidence > best.evidence + sum(move.price for move in moves):
            best, moves = trial, []
        elif trial.mode.struggled:  # so would any larger model
            break
        elif len(moves) > 1:
            moves = [max(moves, key=lambda move: move.gain - move.price)]
        else:
            refused.add(moves.pop()[:2])
    return best


def _screens(trial: Trial) -> dict[str, Screen]:
    return dict(zip(SIDES, Screen.both(trial.mode), strict=True))


def _gain(
    trial: Trial,
    name: str,
    term: TermSpec,
    screen: Screen,
    training: Training,
    room: int = limits.MAX_COLUMNS,
    *,
    robust: bool = False,
) -> float:
    """What screening foresees from adding a term to a side, which may grow to `room` columns."""
    built = TermBuilder(training, name, (*trial.spec.terms[name], term), True, {}).terms_of(term)
    added = Side.assemble(name, tuple(built), trial.spec, 0, 1)
    if not built or trial.layout.side(name).shared_width + added.width > min(room, limits.MAX_COLUMNS):
        return -math.inf
    widest = min(added.blocks, key=lambda block: block.rate)
    return screen.gain(added.matrix(training.table)[:, 1:], widest.sd_prior, robust=robust)


def _best_moves(
    trial: Trial,
    training: Training,
    counters: list[Input],
    refused: set[tuple[str, TermSpec]],
    room: dict[str, int],
) -> Iterator[Move]:
    screens = _screens(trial)
    inputs = _ranked_inputs(trial, screens)[:_MAX_INPUTS]
    new = [*candidates.interactions(inputs, training), *candidates.seasons(inputs, training)]
    new += [TermSpec("s", (each,)) for each in counters]
    for name in room:
        present, found = {term.identity for term in trial.spec.terms[name]}, []
        larger = list(candidates.larger_bases(trial.layout.side(name), training))
        for group, kept in ((new, [t for t in new if t.identity not in present]), (larger, larger)):
            for term in (each for each in kept if (name, each) not in refused):
                # Outliers must not bring in a row number. Detail that they add along a real input
                # thickens the predictive tails, which helps on held-out rows.
                robust = any(each in counters for each in term.all_inputs)
                gain = _gain(trial, name, term, screens[name], training, room[name], robust=robust)
                found.append(Move(name, term, 1 + 0.5 * math.log(len(group)), gain))
        move = max(found, key=lambda each: each.gain - each.price, default=None)
        if move and move.gain > move.price:
            yield move


def _ranked_inputs(trial: Trial, screens: dict[str, Screen]) -> list[Input]:
    strength: dict[Input, float] = {}
    for name, screen in screens.items():
        side = trial.layout.side(name)
        for term in dict.fromkeys(
            each.spec for each in side.terms if each.spec.kind not in ("basis", "missing")
        ):
            for each in term.all_inputs:
                strength[each] = strength.get(each, 0) + screen.strength(side.columns_of(term.label))
    return sorted(strength, key=lambda each: -strength[each])


def _after(spec: Spec, moves: list[Move]) -> Spec:
    terms = {move.side: {term.identity: term for term in spec.terms[move.side]} for move in moves}
    for move in moves:
        terms[move.side][move.term.identity] = move.term
    return candidates.with_terms(spec, {side: each.values() for side, each in terms.items()})


def _sample(training: Training, rows: int) -> Training:
    return Training(training.columns, training.table.evenly(min(rows, len(training.table))))
