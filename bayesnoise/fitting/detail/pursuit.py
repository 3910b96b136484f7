"""Patches, found one after another under calm noise, which can't take a feature for its own.

A smooth that has bent to follow a feature leaves little of it in the residuals, and pays with wiggles
everywhere else. So each smooth is also scanned as if it were stiffer. Patches are added there for as long as
each pays, and they are proposed if together they win back more than the stiffness lost.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesnoise.design.formula.syntax import Input
from bayesnoise.design.layout.detail import Detail, Host, with_detail
from bayesnoise.design.layout.layout import Layout
from bayesnoise.design.terms.patches import Patch, Points
from bayesnoise.fitting.assembly import learnt_blocks, problem_of
from bayesnoise.inference.mode import optimise, starts
from bayesnoise.inference.mode.leftover import Leftover
from bayesnoise.inference.mode.marginal import Marginal
from bayesnoise.inference.problem import STILL_SD, Problem

from .bursts import Rivals
from .leads import Field, Lead, View, views_of
from .roughness import evidence_beside_roughness
from .shaping import Shaped, best_patch, sharpened

# Nats that a patch must gain. It had some hundreds of places, widths and shapes to choose from.
PRICE = 7.0
MOST_PATCHES = 12
# In a table of many rows and inputs, patches are slow to shape and most leads are only roughness. So a round
# follows a few leads in the likeliest smooths, and each must promise a gain that would show in predictions.
_MANY_HOSTS, _MANY_ROWS, _WIDE = 3, 500, 150
_LIKELIEST, _PATCHES_A_HOST, _ROUNDS_IN_A_TABLE, _PRICE_A_ROW = 2, 3, 2, 0.015
_WITHOUT_TOP_ROW = 3.0  # nats that it must still gain without its most telling row
_OVER_BURST = 3.0  # and against a burst of noise
_COARSENESS = 1.15  # a scan's grid misses the feature a little, so a patch gains about this much more
_LOOK_AHEAD = 5  # leads, in the scan that decides whether any is worth shaping
_MOST_REFUSED = 4  # leads that were noise, after which a pursuit ends
_MAX_ROUNDS = 4
_QUIETER = 0.3  # in the noise's ln precision
_SUPPLE = 6.0  # degrees of freedom for each input, beyond which a smooth may have bent to a feature
_STIFFER = (1.5, 3.5)  # less ln sd, for s()
_LONGER = (2.5, 6.0)  # times the lengths, for gp()
_ROUGH_LEAP = 0.7  # more ln sd. Shared noise halves the rest, and a `Leftover` would halve the scales with it
_NARROW = 0.15  # of an axis
_SEARCH = optimise.Search(1e7, enough=0.2, steps=8)  # of a calm fit


class Calm(NamedTuple):
    """The noise and the mean's scales of a calm fit, on the layout without its patches."""

    layout: Layout
    marginal: Marginal
    u: np.ndarray
    w: np.ndarray
    log_sd: np.ndarray

    def leftover(self) -> Leftover:
        return Leftover.at(self.marginal, self.u, self.w, self.log_sd)


class Proposal(NamedTuple):
    gain: float  # net of the patches' prices
    layout: Layout  # whose gp() may have longer lengths
    host: Host
    patches: list[Patch]


class Pursuit:
    def __init__(self, layout: Layout, hosts: list[Host]) -> None:
        self.layout, self.hosts = _with_calm_noise(layout), hosts
        self.points = {each: each.points(layout.table) for host in hosts for each in host.grounds}
        self.rivals = Rivals(layout.target, layout.weights)
        self.target = _without_lone_wild_rows(layout, list(self.points.values()))
        columns = layout.mean.terms_width - sum(each.process.width for each in layout.mean.processes)
        self.is_table = len(layout) > _MANY_ROWS and (len(hosts) > _MANY_HOSTS or columns > _WIDE)
        self.price_of_lead = max(PRICE, self.is_table * _PRICE_A_ROW * len(layout))
        self.views = {host: self._views(host) for host in hosts}

    def run(self) -> tuple[Layout, list[Detail]]:
        """Return the patches that pay under calm noise, after the layout that they were found on.

        Each round fits again and reshapes the patches so far. It looks again at the smooths that made a
        proposal, and at all of them once the noise has fallen enough to show more.
        """
        layout = self.layout
        detail = list[Detail]()
        live = list[Host]()
        quietest = -np.inf
        first = calm = self._fitted(layout, detail)
        for is_last in [False] * (_ROUNDS_IN_A_TABLE if self.is_table else _MAX_ROUNDS) + [True]:
            detail = self._reshaped(calm, detail)
            if calm.u[0] > quietest + _QUIETER:
                live, quietest = self.hosts, calm.u[0]
            proposals = [] if is_last else sorted(self._proposals(calm, detail, live), key=lambda p: -p.gain)
            if not proposals:
                break
            layout = proposals[0].layout
            live = list(dict.fromkeys(p.host for p in proposals))
            taken = set[Input]()
            for each in proposals:
                if each.layout is layout and taken.isdisjoint(each.host.spec.inputs):
                    detail += [Detail(each.host.spec, patch) for patch in each.patches]
                    taken.update(each.host.spec.inputs)
            calm = self._fitted(layout, detail)
        if not detail:
            return layout, detail
        rough = first._replace(u=calm.u, log_sd=first.log_sd + _ROUGH_LEAP)
        return layout, self._above_roughness([calm, rough], detail)

    def _above_roughness(self, fits: list[Calm], detail: list[Detail]) -> list[Detail]:
        """Keep, on each ground, as many of the strongest patches as stand out from shared noise there.

        The smooths are as stiff as in whichever of the `fits` suits each choice best.
        """
        bare = [each.leftover() for each in fits]
        for ground in dict.fromkeys(patch.ground for _, patch in detail):
            own = [each for each in detail if each.patch.ground is ground]
            others = [each for each in detail if each.patch.ground is not ground]
            own.sort(key=lambda each: -bare[0].adding(self._columns(each.patch)).gain)
            worths = np.empty((len(own) + 1, len(bare)))
            for count, i in np.ndindex(worths.shape):
                leftover = self._with(bare[i], others + own[:count])
                worths[count, i] = evidence_beside_roughness(leftover, self.points[ground])
            kept = np.argmax(worths.max(axis=1) - PRICE * np.arange(len(worths)))
            dropped = {each.patch for each in own[kept:]}
            detail = [each for each in detail if each.patch not in dropped]
        return detail

    def _views(self, host: Host) -> list[View]:
        if host.is_guess:
            return [Field(each, self.points[each], np.ones(len(each.axes))) for each in host.grounds]
        own = [each.process.lengths for each in self.layout.mean.processes if each.term.spec == host.spec]
        lengths = own[0] if own else None
        return [view for each in host.grounds for view in views_of(each, self.points[each], lengths)]

    def _problem(self, layout: Layout) -> Problem:
        return starts.as_gaussian(problem_of(layout), self.target)

    def _fitted(self, layout: Layout, detail: list[Detail]) -> Calm:
        problem = self._problem(with_detail(layout, detail) if detail else layout)
        mode = optimise.type2(problem, _SEARCH)
        u, w, _, log_sd = mode.start
        if not detail:
            return Calm(layout, mode.marginal, u, w, log_sd)
        marginal = optimise.marginal_of(self._problem(layout))
        first = sum(block.sd is None for block in layout.mean.blocks)
        log_sd = np.delete(log_sd, np.s_[first : first + len(detail)])
        return Calm(layout, marginal, u, marginal.problem.w_prior.mean, log_sd)

    def _columns(self, patch: Patch) -> np.ndarray:
        return patch.columns(self.points[patch.ground])

    def _with(self, leftover: Leftover, detail: list[Detail]) -> Leftover:
        """Return the leftover with these patches in the mean, each under a prior as wide as its feature."""
        for _, patch in detail:
            columns = self._columns(patch)
            leftover = leftover.with_columns(columns, leftover.adding(columns).variance)
        return leftover

    def _reshaped(self, calm: Calm, detail: list[Detail]) -> list[Detail]:
        """Shape each patch anew beside the others, the latest first, and drop any that no longer pays."""
        detail, bare = list(detail), calm.leftover() if detail else None
        for i in reversed(range(len(detail))):
            assert bare
            (spec, patch), leftover = detail.pop(i), self._with(bare, detail)
            shaped = best_patch(patch, self.points[patch.ground], leftover)
            if shaped and shaped.addition.gain > PRICE and self._is_signal(shaped, leftover):
                detail.insert(i, Detail(spec, shaped.patch))
        return detail

    def _proposals(self, calm: Calm, detail: list[Detail], hosts: list[Host]) -> Iterator[Proposal]:
        present = self._with(calm.leftover(), detail)
        hosts = [host for host in hosts if self.views[host]]
        most = MOST_PATCHES - len(detail)
        if self.is_table:
            hosts.sort(key=lambda host: -_best_lead(self.views[host], present)[1].gain)
            hosts, most = hosts[:_LIKELIEST], min(most, _PATCHES_A_HOST)
        for host in hosts:
            views = self.views[host]
            for variant in [calm, *self._stiffer(calm, host, present)]:
                leftover = present if variant is calm else self._with(variant.leftover(), detail)
                deficit = present.evidence - leftover.evidence
                if self._is_promising(views, leftover, deficit):
                    gain, patches = self._pursued(views, leftover, most)
                    if patches and gain > deficit and (not host.is_guess or _is_narrow(patches[0])):
                        yield Proposal(gain - deficit, variant.layout, host, patches)

    def _stiffer(self, calm: Calm, host: Host, present: Leftover) -> Iterator[Calm]:
        """Yield variants of the calm fit with this smooth and its margins stiffer, if it is supple."""
        side, prior = calm.layout.mean, calm.marginal.problem.w_prior
        inputs = set(host.spec.inputs)
        names = {
            f"mean.{term.spec.label}"
            for term in side.terms
            if term.spec.kind in ("s", "gp") and set(term.spec.inputs) <= inputs
        }
        blocks = [block for block in side.blocks if block.name in names]
        columns = np.concatenate([np.arange(side.terms_width)[block.columns] for block in blocks])
        freedom = starts.freedom(prior, present.mean, columns)
        if host.is_guess or freedom < min(_SUPPLE * len(inputs), len(columns) / 2):
            return
        for index, (term, process, _) in enumerate(side.processes):
            for times in _LONGER if term.spec == host.spec else ():
                layout = calm.layout.with_process(
                    "mean", index, replace(process, lengths=times * process.lengths)
                )
                yield calm._replace(layout=layout, marginal=optimise.marginal_of(self._problem(layout)))
        moved = [j for j, block in enumerate(learnt_blocks(side)) if block in blocks]
        for less in _STIFFER if moved and host.spec.kind == "s" else ():
            yield calm._replace(log_sd=calm.log_sd - less * np.isin(np.arange(len(calm.log_sd)), moved))

    def _is_promising(self, views: list[View], leftover: Leftover, deficit: float) -> bool:
        """Whether a few leads, as rough as the scan gives them, could win back the deficit."""
        for left in range(_LOOK_AHEAD, 0, -1):
            view, lead = _best_lead(views, leftover)
            if lead.is_broad and deficit > 0:
                break
            if len(view.ground.axes) > 1 and lead.gain > max(deficit / 2, 2 * PRICE):
                lead = sharpened(lead, view.points, leftover)
            gain = _COARSENESS * lead.gain - self.price_of_lead
            if gain > max(deficit, 0):
                return True
            if gain <= 0 or left * gain < deficit / 2:
                break
            column = lead.column[:, None]
            leftover = leftover.with_columns(column, leftover.adding(column).variance)
            deficit, views = deficit - gain, [view] if view.ground.by is None else views
        return False

    def _pursued(self, views: list[View], leftover: Leftover, most: int) -> tuple[float, list[Patch]]:
        """Add patches while they pay. Return them, after their gain net of their prices."""
        total, patches, refused = 0.0, list[Patch](), 0
        while len(patches) < most and refused < _MOST_REFUSED:
            view, lead = _best_lead(views, leftover)
            if _COARSENESS * lead.gain < self.price_of_lead:
                break
            muted = self.rivals.without_top_row(leftover, lead.column, view.points)
            if muted.gains(lead.column[:, None])[0] < _WITHOUT_TOP_ROW / 2:
                # That row had inflated the noise.
                level = np.full(len(muted.root), muted.squares / muted.rows)
                leftover, refused = muted.reweighted(level, self.rivals.counts), refused + 1
                continue
            shaped = best_patch(lead.feature, view.points, leftover)
            if shaped and shaped.addition.gain > PRICE and self._is_signal(shaped, leftover):
                total, patches = total + shaped.addition.gain - PRICE, [*patches, shaped.patch]
                leftover = leftover.with_columns(self._columns(shaped.patch), shaped.addition.variance)
            else:
                distances = (shaped.patch if shaped else lead.feature).distances(view.points)
                leftover, refused = self.rivals.with_burst(leftover, distances), refused + 1
        return total, patches

    def _is_signal(self, shaped: Shaped, leftover: Leftover) -> bool:
        (patch, addition), points = shaped, self.points[shaped.patch.ground]
        columns = patch.columns(points)
        muted = self.rivals.without_top_row(leftover, columns @ addition.coefficients, points)
        if muted.adding(columns).gain < _WITHOUT_TOP_ROW:
            return False
        after = leftover.with_columns(columns, addition.variance)
        by_height = -np.abs(columns @ addition.coefficients)  # a burst need not be even about the centre
        return self.rivals.lead_over_burst(leftover, after, patch.distances(points), by_height) > _OVER_BURST


def _is_narrow(patch: Patch) -> bool:
    """Whether a patch is narrow in every direction, as one in a surface that is only a guess must be.

    A wider peak there is an ordinary interaction, which has its own search.
    """
    return bool(np.linalg.svd(patch.frame, compute_uv=False).min() * _NARROW > 1)


def _best_lead(views: list[View], leftover: Leftover) -> tuple[View, Lead]:
    return max(((view, view.lead(leftover)) for view in views), key=lambda pair: pair[1].gain)


def _with_calm_noise(layout: Layout) -> Layout:
    """Return the layout with the noise's wiggles held near zero, since they could follow a feature.

    The noise keeps its lines and its factors.
    """
    side = layout.noise
    still = {
        block.name
        for term, _, block in side.placed_parts
        if term.spec.kind not in ("product", "offset", "missing") and not block.name.endswith(".line")
    }
    blocks = tuple(replace(block, sd=STILL_SD) if block.name in still else block for block in side.blocks)
    return replace(layout, noise=replace(side, blocks=blocks))


def _without_lone_wild_rows(layout: Layout, grounds: list[Points]) -> np.ndarray:
    """Return z with wild rows pulled in, unless a nearest neighbour is far out on the same side too."""
    z = layout.law.target_map.forward(layout.target)[0]
    tame = starts.pulled_in(z)
    offsets = tame - np.median(z)
    for row in np.flatnonzero(tame != z):
        for points in grounds:
            squares = np.sum((points.coordinates - points.coordinates[row]) ** 2, axis=1)
            nearest = np.argsort(np.where(z == z[row], np.inf, squares))[:2]
            if (offsets[nearest] / offsets[row]).max() > 0.5:
                tame[row] = z[row]
    return tame
