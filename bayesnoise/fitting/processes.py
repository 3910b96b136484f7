"""Learn each gp() term's length scales and inducing points. Every method then holds them as they are.

A round fits the model by type-II MAP. Under that fit's weights it then chooses each process's points, and
searches its lengths. The points at most double in a round, so the early rounds, which move most, are cheap.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesnoise.design.data.table import Table
from bayesnoise.design.formula.spec import SIDES
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.layout.side import Placed, Side
from bayesnoise.design.terms.process import FIRST_POINTS, MOST_POINTS
from bayesnoise.inference.linalg.bordered import GroupedRows
from bayesnoise.inference.mode import optimise
from bayesnoise.inference.mode.evidence import log_evidence
from bayesnoise.inference.mode.leftover import Leftover
from bayesnoise.inference.mode.length_scales import LengthEvidence, Linearised, absorbed_by, length_penalty
from bayesnoise.inference.mode.screening import Screen
from bayesnoise.inference.mode.starts import Start, as_gaussian, gaussian_entries, released, without_outliers
from bayesnoise.inference.posterior.sampled import SampledPosterior
from bayesnoise.inference.priors.prior import Prior

from .assembly import populations, problem_of
from .repeats import condensed

MOST_ROWS = 4_000  # that the lengths are learnt on
_ROWS_A_LEVEL = 8  # that those keep, on average, where levels have more
_MAX_ROUNDS = 8
_COSTLY = 4e8  # rows × columns²
_SEARCH = optimise.Search(enough=0.2, steps=12)  # of each round's fit
_LAST_SEARCH = optimise.Search(1e5, steps=12)  # which gives the processes' sds
_SETTLED, _SETTLED_A_ROW = 1.0, 0.004  # nats, gained in a round
_GROWING = 1.2  # a basis that widened by more than this has not settled
_SHORTER = (4, 16, 64)  # times, than the prior's lengths: other places to start from
_CLEAR_GAIN = 5.0  # nats, for starting there, with the noise and the process's sd at their best
_FURTHEST_PULL = 3.0  # in sds of a row's linearised likelihood


class Learnt(NamedTuple):
    layout: Layout
    start: Start | None  # near its mode


def with_lengths(layout: Layout) -> Layout:
    """Return the layout with its gp() terms learnt, if it has any."""
    return learn_processes(layout).layout if layout.has_process else layout


def learn_processes(layout: Layout, most_rows: int = MOST_ROWS) -> Learnt:
    """Learn the lengths, inducing points and sd of each gp() term, on at most `most_rows` rows.

    The mean's terms come first, under still noise, which can't take a peak that they miss for its own.
    """
    sample = thinned(condensed(layout), most_rows)
    share, start = sample.table.total_weight / layout.table.total_weight, None
    if sample.mean.processes:
        found = [_rounds(each, None, share, still=True) for each in _beginnings(sample)]
        sample, start = max(found, key=lambda each: _evidence(*each)) if len(found) > 1 else found[0]
        start = released(problem_of(sample), start)
    if sample.noise.processes or (sample.noise.terms and not _is_costly(sample)):
        sample, start = _rounds(sample, start, share, still=False)
    assert start
    start = start if _is_costly(sample) else optimise.type2(problem_of(sample), _LAST_SEARCH, start).start
    for name, log_sd in zip(SIDES, (start.w_log_sd, start.u_log_sd), strict=True):
        for index, placed in enumerate(sample.side(name).processes):
            process = replace(placed.process, sd=_sd(sample, name, index, log_sd))
            layout = layout.with_process(name, index, process)
    return Learnt(layout, start if sample.width == layout.width else None)


def _is_costly(layout: Layout) -> bool:
    """Whether a pass over the rows is costly enough to skip further rounds.

    So many rows fix the lengths well, and further rounds would change little and take most of the time.
    """
    return layout.pass_cost > _COSTLY


def with_sds_of(layout: Layout, drawn: SampledPosterior) -> Layout:
    """Return the layout in which each process has the sd of its drawn weights.

    This is for draws of the prior or of a user's model.
    """

    def changed(side: Side, coefficients: np.ndarray) -> Side:
        terms = list(side.terms)
        for term, process, block in side.processes:
            sd = float(np.sqrt(np.mean(coefficients[..., block.columns] ** 2)))
            terms[terms.index(term)] = replace(term, bases=(replace(process, sd=sd),))
        return replace(side, terms=tuple(terms))

    return replace(layout, mean=changed(layout.mean, drawn.w), noise=changed(layout.noise, drawn.u))


def thinned(layout: Layout, rows: int) -> Layout:
    """Return the layout on at most so many of its rows.

    Whole levels are dropped first, since thinner ones would hide what their rows share.
    """
    if len(layout) <= rows:
        return layout
    if not layout.mean.is_bordered:
        return layout.with_levels_of(layout.table.evenly(rows))
    level = layout.mean.groups[-1].rows(layout.table)[0]
    levels = layout.mean.partition.levels
    kept = max(levels * rows // len(layout), rows // _ROWS_A_LEVEL)
    table = layout.table.take(np.isin(level, np.linspace(0, levels - 1, kept).round()))
    return layout.with_levels_of(table.evenly(min(rows, len(table))))


def _beginnings(layout: Layout) -> list[Layout]:
    """Return the layouts from which to learn the mean's lengths: this one, and any with shorter ones.

    Under long lengths a wave passes for correlated noise. So a series also starts as if it had none.
    """
    if not layout.history:
        return [layout]
    other = replace(layout, history=None, law=replace(layout.law, rho=None))
    mode = optimise.type2(problem_of(other).with_still_noise(), _SEARCH)
    shorter = _with_all_first_lengths(other, mode)
    return [layout, replace(layout, mean=shorter.mean)] if shorter else [layout]


def _evidence(layout: Layout, start: Start) -> float:
    mode = optimise.type2(problem_of(layout).with_still_noise(), optimise.Search(enough=0.05), start)
    return evidence_with_lengths(layout, mode)


def evidence_with_lengths(layout: Layout, mode: optimise.Mode) -> float:
    """Return the log evidence at a mode, plus the log prior of the mean's length scales."""
    return log_evidence(mode) - sum(length_penalty(each.process.lengths)[0] for each in layout.mean.processes)


def _rounds(layout: Layout, start: Start | None, share: float, *, still: bool) -> tuple[Layout, Start]:
    """Alternate fits with moves of each process until they settle. Return the layout and a start for it.

    The layout holds this `share` of all the rows.
    """
    for _ in range(_MAX_ROUNDS):
        problem = problem_of(layout).with_still_noise() if still else problem_of(layout)
        mode = optimise.type2(problem, _SEARCH, start)
        if not start and (shorter := _with_all_first_lengths(layout, mode)):
            layout = shorter
            problem = problem_of(shorter).with_still_noise() if still else problem_of(shorter)
            mode = optimise.type2(problem, _SEARCH)
        screens = dict(zip(SIDES, Screen.both(mode), strict=True))
        start, settled = mode.start, True
        for name in ("mean",) if still else SIDES:
            rows = _linearised(screens[name], layout, exact=name == "noise" or problem.is_gaussian)
            for index in range(len(layout.side(name).processes)):
                layout, start, done = _improved(layout, name, index, rows, start, share)
                settled &= done
        is_full = all(each.process.width == most_points(each, "mean") for each in layout.mean.processes)
        if settled or mode.struggled or (is_full and _is_costly(layout)):
            break
    assert start
    return layout, start


def _linearised(screen: Screen, layout: Layout, *, exact: bool) -> Linearised:
    """Return one side's rows to second order. Unless `exact`, each has a least weight for its pull.

    Under heavy tails a row can pull with no weight, and a search would follow it without end.
    """
    least = 0 if exact else (screen.slope / _FURTHEST_PULL) ** 2 / layout.weights
    weight = np.maximum(screen.curvature, least)
    return Linearised(screen.matrix @ screen.coefficients, weight, screen.slope, screen.mixing)


def _with_all_first_lengths(layout: Layout, mode: optimise.Mode) -> Layout | None:
    """Return the layout with any of the mean's processes that should start from shorter lengths, or None."""
    shorter = layout
    for index in range(len(layout.mean.processes)):
        shorter = _with_first_lengths(shorter, index, mode)
    return None if shorter is layout else shorter


def _with_first_lengths(layout: Layout, index: int, mode: optimise.Mode) -> Layout:
    """Return the layout with one process at shorter lengths, if those gain clearly, or else unchanged.

    Fast waves pass for noise under long lengths, and no gradient leads from there to them.
    """
    placed = layout.mean.processes[index]
    screen = Screen.both(mode)[0]
    problem = mode.marginal.problem
    u, w, _, log_sd = mode.start
    if problem.is_gaussian:
        leftover = Leftover.at(mode.marginal, u, w, log_sd)
    else:
        tamed = as_gaussian(problem, without_outliers(problem, w, u))
        leftover = Leftover.at(optimise.marginal_of(tamed), u[gaussian_entries(problem)], w, log_sd)
    sites = placed.process.sites(layout.table)
    most = min(most_points(placed, "mean"), 2 * FIRST_POINTS)
    best, highest = placed.process, _CLEAR_GAIN
    importance = _linearised(screen, layout, exact=True).site_weights(sites.of_row)
    for times in _SHORTER:
        shorter = replace(placed.process, lengths=placed.process.lengths / times)
        shorter = shorter.placed(sites.values, importance, most)
        if (gain := leftover.adding(shorter.rows(layout.table).values.T).gain) > highest:
            best, highest = shorter, gain
    return layout if best is placed.process else layout.with_process("mean", index, best)


def _improved(
    layout: Layout, name: str, index: int, rows: Linearised, start: Start, share: float
) -> tuple[Layout, Start, bool]:
    """Choose one process's points and search its lengths.

    Return the new layout, the new start, and whether the process has settled.
    """
    placed = layout.side(name).processes[index]
    log_sd = start.w_log_sd if name == "mean" else start.u_log_sd
    before, sites = placed.process, placed.process.sites(layout.table)
    importance = rows.site_weights(sites.of_row) * _sd(layout, name, index, log_sd) ** 2 / share
    most = min(most_points(placed, name), 2 * max(before.width, FIRST_POINTS))
    process = before.placed(sites.values, importance, most)
    layout = layout.with_process(name, index, process)
    side = layout.side(name)
    own, matrix = side.processes[index].block.columns, side.rows(layout.table)
    x, z = sites.values / process.lengths, process.points / process.lengths
    absorbed = absorbed_by(_groupings(side, layout.table, log_sd), rows.weight, sites.of_row, x, z)
    evidence = LengthEvidence(rows, matrix, own, _prior(layout, name), *sites, process.points, absorbed)
    found, gain = evidence.improve(process.lengths, log_sd)
    coefficients, log_sd = found.solution.mean, found.solution.log_sd
    if name == "mean":
        start = start._replace(w=coefficients, w_log_sd=log_sd)
    else:
        theta = start.u[len(start.u) - len(layout.law.learnt) :]
        start = start._replace(u=np.concatenate([coefficients, theta]), u_log_sd=log_sd)
    process = replace(process, lengths=found.lengths, sd=_sd(layout, name, index, log_sd))
    settled = (
        gain < max(_SETTLED, _SETTLED_A_ROW * evidence.units) and process.width <= _GROWING * before.width
    )
    return layout.with_process(name, index, process), start, settled


def _groupings(side: Side, table: Table, log_sd: np.ndarray) -> Iterator[tuple[GroupedRows, np.ndarray]]:
    for group, population in zip(side.groups, populations(side), strict=True):
        if group.effects:
            level, values = group.rows(table)
            rows = GroupedRows(np.empty((len(table), 0)), level, values.T, population.levels)
            yield rows, population.precision(log_sd[population.scales])


def most_points(placed: Placed, name: str) -> int:
    return placed.term.spec.k or MOST_POINTS[name]


def _prior(layout: Layout, name: str) -> Prior:
    problem = problem_of(layout)
    return problem.w_prior if name == "mean" else problem.u_prior.leading(layout.noise.width)


def _sd(layout: Layout, name: str, index: int, log_sd: np.ndarray) -> float:
    return float(
        _prior(layout, name).precision(log_sd)[layout.side(name).processes[index].block.start] ** -0.5
    )
