"""The posterior as a PyMC model, in coordinates in which it is close to a standard normal.

Given the scales, u is whitened by the Laplace fit at those scales. Given both, w is whitened by its
conditional Gaussian. The density is the plain joint one times the Jacobian, so the fit decides only how
well NUTS mixes. All data and sizes are shared variables: one compiled model serves every fold.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .frame import Frame, noise_reference
from .gaussian import inverse_factor, scale_derivatives
from .optimise import Mode, noise_quadratic
from .problem import Prior

_PAD = 16  # the state's length is rounded up to this, so that folds of slightly different widths share it
_EXACT_GRAM = 4e5  # N M² up to which w's conditional is worked out at every step; above, it hardly moves


@dataclass(frozen=True, eq=False)
class Custom:
    """A PyMC distribution in place of one of the Gaussian or Exponential priors."""

    name: str
    side: Literal["mean", "noise"]
    target: Literal["coefficients", "sd", "sigma"]
    positions: np.ndarray  # columns, or the one group
    distribution: Any
    unit: float = 1.0  # the distribution is of offset + unit × the engines' value
    offset: float = 0.0

    def to_user(self, value: np.ndarray) -> np.ndarray:
        return self.offset + self.unit * (np.exp(-value / 2) if self.target == "sigma" else value)


class Layout(NamedTuple):
    """What the graph depends on. Equal layouts share a compiled model."""

    size: int
    exact_gram: bool
    has_sigma: bool
    custom: tuple[tuple[str, int, int], ...]  # name, identity of the distribution, and size


def arrange(mode: Mode, custom: tuple[Custom, ...]) -> tuple[Layout, dict[str, np.ndarray]]:
    """Return the graph's layout, and the value of each of its shared variables."""
    problem, point = mode.marginal.problem, mode.point
    phi, psi, t, counts = problem.whole()
    u_solution = noise_quadratic(point).solve(problem.u_prior, mode.u_log_sd)
    data = {"t": t, "counts": counts, "floor": np.array(problem.floor)}
    data["sigma_prior"] = np.array(problem.u_prior.sigma or (0.0, 1.0))
    size = 0
    for side, matrix, prior, centre, solution in (
        ("mean", phi, problem.w_prior, point.w.mean, point.w),
        ("noise", psi, problem.u_prior, point.u, u_solution),
    ):
        own = [each for each in custom if each.side == side]
        frame, arrays = _arrange_side(matrix, prior, centre, solution.factor, own)
        curvature = np.maximum(scale_derivatives(prior, solution)[1].diagonal(), 1.0)
        arrays |= {"log_sd": solution.log_sd, "log_sd_unit": curvature**-0.5, "start": np.array(size)}
        if side == "mean":
            arrays["gram"] = frame.rows * (counts * np.exp(psi @ point.u)) @ frame.rows.T
        else:
            arrays["gram"], arrays["moment"] = noise_reference(mode, point.sums.expected, frame.basis)
        data |= {f"{side}_{name}": value for name, value in arrays.items()}
        size += prior.groups + int(arrays["free"])
    data["used"] = np.array(size)
    for i, each in enumerate(custom):
        data[f"units_{i}"], data[f"positions_{i}"] = np.array([each.offset, each.unit]), each.positions
    names = tuple((each.name, id(each.distribution), len(each.positions)) for each in custom)
    exact = len(t) * phi.shape[1] ** 2 <= _EXACT_GRAM or len(t) < 10 * phi.shape[1]
    return Layout(size + -size % _PAD or _PAD, exact, problem.u_prior.sigma is not None, names), data


def _arrange_side(
    matrix: np.ndarray, prior: Prior, centre: np.ndarray, factor: np.ndarray, custom: list[Custom]
) -> tuple[Frame, dict[str, np.ndarray]]:
    """Coefficients with a prior of their own come last in v, and are not mixed with the others."""
    own = [i for each in custom if each.target != "sd" for i in each.positions]
    free = np.setdiff1d(np.arange(len(centre)), own)
    basis = np.eye(len(centre))[:, [*free, *own]]
    if own and len(free):
        root = np.linalg.inv(factor)[:, free]
        factor = inverse_factor(root.T @ root)
    if len(free):
        basis[free, : len(free)] = factor
    frame = Frame.of(matrix, prior, centre, basis)
    fixed, has_hyperprior = frame.fixed_precision.copy(), np.ones(prior.groups)
    fixed[own] = 0
    has_hyperprior[[each.positions[0] for each in custom if each.target == "sd"]] = 0
    names = ("centre", "basis", "rows", "at_centre", "prior_rows", "prior_offset", "hyper")
    arrays = {name: getattr(frame, name) for name in names}
    extra = {
        "fixed": fixed,
        "members": prior.members,
        "has_hyperprior": has_hyperprior,
        "free": np.array(len(free)),
    }
    return frame, arrays | extra


def build(
    layout: Layout, data: dict[str, np.ndarray], custom: tuple[Custom, ...]
) -> tuple[pm.Model, list[Any]]:
    """Return the model, and the expressions for w, u and the two sides' scales."""
    with pm.Model() as model:
        shared = {name: pm.Data(name, value) for name, value in data.items()}
        z = pm.Flat("z", shape=layout.size)
        values = [
            (each, shared[f"positions_{i}"], _register(model, i, each)) for i, each in enumerate(custom)
        ]
        mean, noise = _Side("mean", shared, z, values), _Side("noise", shared, z, values)

        u = noise.whiten(noise.get("gram"), noise.get("moment"))
        eta = noise.get("at_centre") + u @ noise.get("rows")
        weight, rows = shared["counts"] * pt.exp(eta), mean.get("rows")
        residual = shared["t"] - mean.get("at_centre")
        gram = (rows * weight) @ rows.T if layout.exact_gram else mean.get("gram")
        w = mean.whiten(gram, rows @ (weight * residual))

        squares = (residual - w @ rows) ** 2 + shared["floor"]
        pm.Potential("likelihood", 0.5 * (shared["counts"] * eta - weight * squares).sum())
        pm.Potential("priors", mean.log_density + noise.log_density - 0.5 * (z[shared["used"] :] ** 2).sum())
        if layout.has_sigma:
            centre, sd = shared["sigma_prior"][0], shared["sigma_prior"][1]
            pm.Potential("sigma", -0.5 * ((pt.exp(-eta[0] / 2) - centre) / sd) ** 2 - eta[0] / 2)
    outputs = [mean.coefficients(w), noise.coefficients(u), pt.exp(mean.log_sd), pt.exp(noise.log_sd)]
    return model, outputs


def _register(model: pm.Model, i: int, custom: Custom) -> Any:
    """Add the user's distribution to the model, and return its value in the engines' units."""
    from pymc.distributions.shape_utils import change_dist_size

    variable = model.register_rv(change_dist_size(custom.distribution, len(custom.positions)), f"custom_{i}")
    value = (variable - model[f"units_{i}"][0]) / model[f"units_{i}"][1]
    return {"coefficients": value, "sd": pt.log(value), "sigma": -2 * pt.log(value)}[custom.target]


class _Side:
    """Builds one side's part of the graph, and gathers its log prior and Jacobian."""

    def __init__(
        self, name: str, shared: dict[str, Any], z: Any, values: list[tuple[Custom, Any, Any]]
    ) -> None:
        self.get: Callable[[str], Any] = lambda key: shared[f"{name}_{key}"]
        start, groups = self.get("start"), self.get("log_sd").shape[0]
        z_sd, self.z = z[start : start + groups], z[start + groups : start + groups + self.get("free")]
        self.log_sd = self.get("log_sd") + self.get("log_sd_unit") * z_sd
        self.own = []
        for each, positions, value in values:
            if each.side == name and each.target == "sd":
                self.log_sd = pt.set_subtensor(self.log_sd[positions], value)
            elif each.side == name:
                self.own.append(value - self.get("centre")[positions])
        sd, hyper, used = pt.exp(self.log_sd), self.get("hyper"), self.get("has_hyperprior")
        hyperprior = self.log_sd - hyper[:, 0] * sd - 0.5 * hyper[:, 2] * (sd - hyper[:, 1]) ** 2
        normaliser = self.get("members").sum(axis=1) * self.log_sd
        self.log_density = (used * hyperprior - (1 - used) * 0.5 * z_sd**2 - normaliser).sum()

    def whiten(self, gram: Any, moment: Any) -> Any:
        """Return v, which z makes a draw from the Gaussian of this likelihood and the prior."""
        rows, offset = self.get("prior_rows"), self.get("prior_offset")
        precision = self.get("fixed") + (pt.exp(-2 * self.log_sd)[:, None] * self.get("members")).sum(axis=0)
        matrix, pull = gram + (rows * precision) @ rows.T, moment - rows @ (precision * offset)
        if self.own:
            free = self.get("free")
            matrix, pull = matrix[:free, :free], pull[:free] - matrix[:free, free:] @ pt.concatenate(self.own)
        factor = pt.linalg.cholesky(matrix)
        shift = pt.linalg.solve_triangular(factor, pull, lower=True, check_finite=False)
        v = pt.linalg.solve_triangular(factor.T, shift + self.z, lower=False, check_finite=False)
        v = pt.concatenate([v, *self.own])
        self.log_density -= (
            0.5 * (precision * (v @ rows + offset) ** 2).sum() + pt.log(pt.diagonal(factor)).sum()
        )
        return v

    def coefficients(self, v: Any) -> Any:
        return self.get("centre") + self.get("basis") @ v
