"""s(): a penalised curve, which may repeat or vary by another input; or a surface."""

import numpy as np

from bayesnoise.design import limits
from bayesnoise.design.formula.syntax import TermSpec
from bayesnoise.design.terms import smooths
from bayesnoise.design.terms.bases import Axis, Cycle, Levels, Line, Spline
from bayesnoise.design.terms.builder import TermBuilder, levels_of
from bayesnoise.design.terms.term import Part, Term

# Default basis sizes, for each predictor.
_LONE_CURVE = {"mean": 25, "noise": 20, "skew": 10}
_ONE_OF_SEVERAL = {"mean": 12, "noise": 6, "skew": 5}
_PER_LEVEL = {"mean": 8, "noise": 5, "skew": 4}
_SURFACE = {"mean": 30, "noise": 10, "skew": 6}  # for each input after the first
_PER_LEVEL_COLUMNS = 600  # the default per-level curves get simpler to stay near this


def build(builder: TermBuilder, spec: TermSpec) -> list[Term]:
    if not spec.is_curve:
        return [_surface(builder, spec)]
    each, found = spec.inputs[0], builder.training.distribution(spec.inputs[0])
    by: tuple[Line | Levels, ...] = ()
    if spec.by:
        by = (
            levels_of(builder.training, spec.by)
            if builder.training.is_factor(spec.by)
            else builder.line(spec.by, centre=not builder.has_prior(f"s({each.label}).line")),
        )
    copies = by[0].width if by else 1
    groups = by[0].labels if by and isinstance(by[0], Levels) else ("",)
    unit = 1 / by[0].scale if by and isinstance(by[0], Line) else 1.0
    k = spec.k or _curve_size(builder, spec, copies, len(found.values))
    limits.check_width(spec.label, copies * (k - 1))

    def wiggles(count: int) -> Part:
        names = (f"{group}, {i}".removeprefix(", ") for group in groups for i in range(1, count + 1))
        # A wave needs an sd that grows with its squared frequency, and larger bases are for faster waves.
        return Part(spec.label, tuple(names), unit, rate=min(1, _LONE_CURVE["mean"] / k) ** 2)

    def term(basis: Cycle | Spline, parts: tuple[Part, ...], *columns: np.ndarray) -> Term:
        return Term(spec, (*by, basis), parts, np.hstack([np.kron(np.eye(copies), each) for each in columns]))

    if spec.period:
        cycle = Cycle(each, found.lo, spec.period, k)
        return [term(cycle, (wiggles(k - 1),), smooths.whiten_cycle(cycle, found).wiggles)]
    line_label = spec.block_labels[0]
    raw_line = Term(
        spec, (*by, Line(each, found.mean, found.sd)), (Part(line_label, groups, unit / found.sd),)
    )
    axis = Axis.over(each, found, squash=builder.standardize and not builder.has_prior(line_label))
    spline = smooths.spline_over(axis, found, k, extend=builder.side == "mean")
    if len(found.values) == 2:
        ramp = (np.arange(4)[:, None] / 3 - axis(np.array(found.mean))) * (found.hi - found.lo) / found.sd
        return [term(smooths.spline_over(axis, found, 4, extend=spline.extend), raw_line.parts, ramp)]
    line, curves, line_scale = smooths.whiten_spline(spline, found)
    assert line is not None
    slope = unit * axis.slope(float(found.distinct_quantile(np.array([0.5]))[0])) / line_scale
    terms = [term(spline, (Part(line_label, groups, slope), wiggles(k - 2)), line, curves)]
    # A straight line in x is no line on a squashed axis.
    if axis.squash and builder.side == "mean" and not by:
        terms.append(Term(spec, raw_line.bases, (Part(f"{spec.label}.tail", groups, 1 / found.sd),)))
    return terms


def is_kept_simple(spec: TermSpec) -> bool:
    """Whether the formula asks for so few B-splines that it wants a curve without detail."""
    return spec.is_curve and spec.k is not None and spec.k <= _PER_LEVEL["mean"]


def _curve_size(builder: TermBuilder, spec: TermSpec, copies: int, distinct: int) -> int:
    if spec.by:
        k = min(_PER_LEVEL[builder.side], _PER_LEVEL_COLUMNS // copies)
    else:
        curves = sum(each.is_curve and not each.by for each in builder.specs)
        k = (_LONE_CURVE if curves == 1 else _ONE_OF_SEVERAL)[builder.side]
    return max(4, k if spec.period else min(k, distinct + 2))


def _surface(builder: TermBuilder, spec: TermSpec) -> Term:
    found = [builder.training.distribution(each) for each in spec.inputs]
    axes = tuple(
        Axis.over(*pair, squash=builder.standardize) for pair in zip(spec.inputs, found, strict=True)
    )
    surface, sd = smooths.surface_over(axes, found, spec.k or _SURFACE[builder.side] * (len(axes) - 1))
    return Term(spec, (surface,), (Part.numbered(spec.label, len(sd)),), np.diag(sd))
