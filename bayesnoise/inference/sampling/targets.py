"""The rows' targets and their law, as the kernels take them."""

import numpy as np

from bayesnoise.inference.problem import Problem
from bayesnoise.inference.rows.law import Law
from bayesnoise.inference.rows.shaped import finite_ends
from bayesnoise.inference.rows.shapes import NormalShape, SkewT, StudentT
from bayesnoise.inference.rows.shapes.student_t import NU
from bayesnoise.inference.rows.target_map import BoxCox, Power

from .frame import Frame, compact
from .kernels.records import Bend, Cuts, Observed, RowState

# The value of each parameter in a law that lacks it, in the kernels' order.
_ABSENT = {"nu": np.inf, "skew": 0.0, "exponent": 1.0, "rho": 0.0}


def is_compiled(law: Law) -> bool:
    """Whether the kernels know this law's shape."""
    return type(law.shape) in (NormalShape, StudentT, SkewT)


def observed_in(problem: Problem, noise: Frame) -> Observed:
    rows, law = problem.observations(problem.everything), problem.law
    cut, learnt = rows.readings.censored, [each.name for each in law.learnt]
    ends, signs = finite_ends(rows.take(cut), law)
    xi = noise.columns(problem.xi.rows(problem.everything)) if problem.xi else None
    before, gap = (problem.past.position, problem.past.gap) if problem.past else (np.empty(0), np.empty(0))
    assert NU.least is not None
    return Observed(
        compact(rows.counts * rows.readings.is_exact),
        Cuts(
            compact(cut, int), compact(rows.counts[cut]), compact(signs.ravel()), _bend(problem, ends.ravel())
        ),
        compact(problem.stated if np.ndim(problem.stated) else ()),
        xi.at_centre if xi else np.empty(0),
        xi.shared if xi else np.empty((0, 0)),
        compact(before, int),
        compact(gap),
        _bend(problem, problem.target),
        np.array([learnt.index(name) if name in learnt else -1 for name in _ABSENT]),
        NU.least,
        float(law.least_rho),
        compact(noise.centre[problem.psi.width :]),
        compact(noise.basis[problem.psi.shared_width :].T),
    )


def new_row_state(problem: Problem) -> RowState:
    """Return a chain's arrays for the rows. What does not depend on θ keeps the value that it gets here."""
    law, count = problem.law, len(problem)
    arrays = {name: np.zeros(count) for name in RowState._fields}
    arrays["law"] = compact([law.values.get(name, absent) for name, absent in _ABSENT.items()])
    arrays["theta"], arrays["by_theta"] = np.zeros((2, len(law.learnt)))
    arrays["z"][:], arrays["log_slope"][:] = law.target_map.forward(problem.target)
    arrays["floor"][:] = problem.floor.at(arrays["log_slope"])
    censored = problem.observations(problem.everything).take(problem.readings.censored)
    ends = finite_ends(censored, law)[0].ravel()
    arrays |= {name: np.zeros(len(ends)) for name in ("ends_z_slope", "ends_e", "by_ends")}
    arrays["ends_z"] = compact(law.target_map.forward(ends)[0])
    arrays |= {name: np.zeros(count * bool(problem.xi)) for name in ("tilt", "shrink", "by_tilt")}
    arrays["scatter_share"] = np.zeros(count * np.ndim(problem.stated))
    if not problem.past:
        arrays |= {name: np.empty(0) for name in ("r", "r_slope", "widening", "centring")}
        arrays |= {"e": arrays["scaled"], "by_e": arrays["by_scaled"]}
    return RowState(**arrays)


def _bend(problem: Problem, targets: np.ndarray) -> Bend:
    power, (least, rounding) = problem.law.target_map, problem.floor
    numbers = float(np.log(power.scale)), float(least), float(rounding)
    if not problem.law.learns_map:
        none = np.empty(0)
        return Bend(none, none, none, none, none, *numbers)
    assert isinstance(power, Power)
    inside = np.clip(targets, power.lo, power.hi)
    if isinstance(power, BoxCox):
        log_base, side = np.log(inside / power.offset), np.ones(len(inside))
        size = side * power.offset / power.scale
    else:
        log_base = np.log1p(np.abs(inside - power.offset) / power.scale)
        size = side = np.sign(inside - power.offset)
    return Bend(np.exp(log_base), log_base, side, size, (targets - inside) / power.scale, *numbers)
