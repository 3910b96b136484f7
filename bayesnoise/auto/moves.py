"""Further terms.

Each round screens every candidate at the present fit, which takes no refit. It then fits the best for the
mean and for the noise, and keeps them if the evidence rises by more than their price.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from bayesnoise.design import limits
from bayesnoise.design.formula.spec import Spec
from bayesnoise.design.formula.syntax import Input, TermSpec
from bayesnoise.design.layout.side import Side
from bayesnoise.design.terms.builder import TermBuilder
from bayesnoise.inference.mode.screening import Screen

from . import candidates, logs
from .budget import Budget
from .plan import Plan
from .trials import Trial, Trials

_MAX_FITS, _MAX_REFUSALS = 12, 3  # a refusal is a fit that gains too little; they count in a row
_MAX_LOGS = 5  # inputs whose logs are tried one by one
_SHORT_TAIL_PRICE = 3.0  # nats, for the log of an input that has no long tail
_MAX_INPUTS = 8  # that can interact: those with the largest effects
_KEPT_CELLS = 100_000  # a candidate's columns are kept for the next round if they hold fewer numbers
_MANY_ROWS = 500  # beyond which no surface is offered beside a gp() of its inputs
_MAX_ADDED = 800  # columns, on each side
_PRICE_A_ROW = 5e-4  # nats. A term that gains less would slow every fit, and hardly change a prediction
_MOST_AT_ONCE, _PLAIN_GAIN = 3, 10.0  # so many terms join a side in one round, if each gains so many nats


class Move(NamedTuple):
    side: str
    term: TermSpec
    price: float  # in nats; it grows with the number of like candidates, so that chance alone adds few
    gain: float  # that screening foresees
    columns: int

    @property
    def profit(self) -> float:
        return self.gain - self.price


def with_long_tails_logged(trials: Trials, best: Trial, plan: Plan, share: float) -> Trial:
    """Try the log of each of the strongest inputs in turn, and keep those that raise the evidence.

    An input with no long tail is tried only if the mean wants detail near zero.
    """
    training, screens = trials.training, best.screens
    found = ((each, logs.log_of(each, training)) for each in _ranked_inputs(best)[:_MAX_INPUTS])
    for each, log in [(each, log) for each, log in found if log][:_MAX_LOGS]:
        price = 0.0 if logs.has_long_tail(each, training) else _SHORT_TAIL_PRICE
        if price and _gain(trials, best, "mean", TermSpec("s", (log,)), screens["mean"])[0] < price:
            continue
        if trials.budget.allows(best.cost, share):
            trial = trials.fit(logs.with_logs(best.spec, [log], plan.sides), best)
            best = trial if trial.evidence > best.evidence + price else best
    return best


def with_more_terms(
    trials: Trials, best: Trial, plan: Plan, counters: list[Input], share: float = 1.0
) -> Trial:
    """Add terms while they pay, stopping before the work would pass that `share` of the budget."""
    room = {side: best.layout.side(side).shared_width + _MAX_ADDED for side in plan.sides}
    offers, refusals = None, 0
    for _ in range(_MAX_FITS):
        if (
            refusals >= _MAX_REFUSALS
            or _spare(best, trials.budget) <= 0
            or not trials.budget.allows(best.cost, share)
        ):
            break
        if offers is None:
            most = min(best.columns_for(trials.budget.left(share)), _spare(best, trials.budget))
            within = {side: min(room[side], best.layout.side(side).shared_width + most) for side in room}
            offers = sorted(_offers(trials, best, counters, within), key=lambda move: -move.profit)
        if not (moves := offers[:1] if refusals else _together(offers, _spare(best, trials.budget))):
            break
        trial = trials.fit(_after(best.spec, moves), best)
        if trial.evidence > best.evidence + sum(move.price for move in moves):
            best, offers, refusals = trial, None, 0
        elif trial.mode.struggled:  # so would any larger model
            break
        else:
            offers, refusals = offers[1:] if len(moves) == 1 else offers, refusals + 1
    return best


def strongest_inputs(trial: Trial, most: int = _MAX_INPUTS) -> list[Input]:
    """Return the inputs with the largest effects on the mean and the noise, the largest first."""
    return _ranked_inputs(trial)[:most]


def _spare(trial: Trial, budget: Budget) -> int:
    return budget.widest - trial.layout.shared_width


def _together(offers: list[Move], columns: int) -> list[Move]:
    """Return each side's best move, and any that are plainly good and share no input with a better one."""
    taken: list[Move] = []
    for move in offers:
        earlier = [each for each in taken if each.side == move.side]
        is_apart = all(set(each.term.all_inputs).isdisjoint(move.term.all_inputs) for each in earlier)
        if taken and sum(each.columns for each in (*taken, move)) > columns:
            continue
        if not earlier or (is_apart and move.profit > _PLAIN_GAIN and len(earlier) < _MOST_AT_ONCE):
            taken.append(move)
    return taken


def _gain(
    trials: Trials,
    trial: Trial,
    name: str,
    term: TermSpec,
    screen: Screen,
    room: int = limits.MAX_COLUMNS,
    *,
    robust: bool = False,
) -> tuple[float, int]:
    """Return the gain that screening foresees from a term, and its columns. The side may grow to `room`."""
    training, others = trials.training, trial.spec.terms[name]
    key = name, term, sum(each.is_curve and not each.by for each in others)  # all that its basis depends on
    spare = min(room, limits.MAX_COLUMNS) - trial.layout.side(name).shared_width
    if (found := trials.screened.get(key)) is None:
        built = TermBuilder(training, name, (*others, term), True, {}).terms_of(term)
        added = Side.assemble(name, tuple(built), trial.spec, 0, 1)
        if not built or added.width > spare:
            return -math.inf, added.width
        found = added.matrix(training.table)[:, 1:], min(added.blocks, key=lambda block: block.rate).sd_prior
        if found[0].size < _KEPT_CELLS:
            trials.screened[key] = found
    width = found[0].shape[1] + 1
    return -math.inf if width > spare else screen.gain(*found, robust=robust), width


def _offers(trials: Trials, trial: Trial, counters: list[Input], room: dict[str, int]) -> Iterator[Move]:
    """Yield the moves that screening expects to pay."""
    training, screens = trials.training, trial.screens
    ranked = _ranked_inputs(trial)
    new = [
        *candidates.interactions(ranked[:_MAX_INPUTS], training),
        *candidates.seasons(ranked[:_MAX_INPUTS], training),
    ]
    new += [TermSpec("s", (each,)) for each in counters]
    for name in room:
        present = trial.spec.terms[name]
        larger = list(candidates.larger_bases(trial.layout.side(name), training))
        used = {each for term in present if term.kind != "missing" for each in term.all_inputs}
        alone = [candidates.alone(each, training) for each in ranked if each not in used]  # in a wide table
        for group in (
            [t for t in new if t.identity not in {each.identity for each in present}],
            larger,
            alone,
        ):
            for term in (each for each in group if not _is_in_a_process(trial, name, each)):
                # Outliers must not bring in a row number. Detail that they add along a real input
                # thickens the predictive tails, which helps on held-out rows.
                robust = any(each in counters for each in term.all_inputs)
                gain, columns = _gain(trials, trial, name, term, screens[name], room[name], robust=robust)
                price = max(1 + 0.5 * math.log(len(group)), _PRICE_A_ROW * len(training.table))
                if gain > price:
                    yield Move(name, term, price, gain, columns)


def _is_in_a_process(trial: Trial, name: str, term: TermSpec) -> bool:
    """Whether a term is a surface of inputs that a gp() already has, in a long table.

    There it would add much time and little else.
    """
    if len(trial.layout) <= _MANY_ROWS or term.kind != "s" or term.is_curve or term.by:
        return False
    return any(each.kind == "gp" and set(term.inputs) <= set(each.inputs) for each in trial.spec.terms[name])


def _ranked_inputs(trial: Trial) -> list[Input]:
    strength: dict[Input, float] = {}
    for name, screen in trial.screens.items():
        side = trial.layout.side(name)
        for term in dict.fromkeys(
            each.spec for each in side.terms if each.spec.kind not in ("basis", "missing")
        ):
            of_term = screen.strength(side.columns_of(term.label))
            for each in term.all_inputs:
                strength[each] = strength.get(each, 0) + of_term
    return sorted(strength, key=lambda each: -strength[each])


def _after(spec: Spec, moves: list[Move]) -> Spec:
    terms = {move.side: {term.identity: term for term in spec.terms[move.side]} for move in moves}
    for move in moves:
        terms[move.side][move.term.identity] = move.term
    return candidates.with_terms(spec, {side: each.values() for side, each in terms.items()})
