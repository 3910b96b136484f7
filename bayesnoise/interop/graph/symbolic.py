"""The shapes of the noise and the maps of the target, as PyTensor graphs.

`from_draws` holds every run to the NumPy forms in `inference/`, so the two can't part unnoticed.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesnoise.inference.rows.shapes import Shape
from bayesnoise.inference.rows.target_map import Affine, BoxCox, Log, Logit, Power, TargetMap

Values = Mapping[str, Any]  # the law's parameters, by name


@dataclass(frozen=True)
class Noise:
    """A PyMC distribution at its default location and scale."""

    kind: Any
    parameters: tuple[str, ...] = ()

    def draw(self, values: Values, size: Any) -> Any:
        return self.kind.dist(**{name: values[name] for name in self.parameters}, size=size)

    def mean(self, values: Values) -> Any:
        return 0.0

    def log_density(self, values: Values, e: Any) -> Any:
        return pm.logp(Noise.draw(self, values, None), e)

    def log_tail(self, values: Values, e: Any, sides: np.ndarray) -> Any:
        """Return the log probability below e where `sides` is −1, and above it where 1.

        This form holds only for a symmetric noise.
        """
        return pm.logcdf(Noise.draw(self, values, None), -sides * e)

    def log_between(self, values: Values, lower: Any, upper: Any) -> Any:
        """Return ln of the probability between two finite ends, from the nearer tail."""
        side = pt.where(lower + upper > 0, np.float64(1), np.float64(-1))
        near, far = (
            self.log_tail(values, pt.where(side > 0, *ends), side)
            for ends in ((lower, upper), (upper, lower))
        )
        return near + pt.log1mexp(far - near)


class GaussianNoise(Noise):
    def log_tail(self, values: Values, e: Any, sides: np.ndarray) -> Any:
        """Return the log probability of a tail, in place of PyMC's own, which has √2 in single precision.

        Each branch gets only the arguments that are safe for it.
        """
        beyond = sides * e / np.sqrt(2.0)
        far, near = pt.maximum(beyond, 0.0), pt.minimum(beyond, 0.0)
        return pt.where(beyond > 0, pt.log(pt.erfcx(far) / 2) - far**2, pt.log1p(-pt.erfc(-near) / 2))


class TwoPiece(Noise):
    """A symmetric noise, stretched by exp(skew) above 0 and by exp(−skew) below."""

    def draw(self, values: Values, size: Any) -> Any:
        side = pt.where(pm.Uniform.dist(size=size) < pt.sigmoid(-2 * values["skew"]), -1.0, 1.0)
        return side * pt.exp(side * values["skew"]) * abs(super().draw(values, size))

    def mean(self, values: Values) -> Any:
        nu = values["nu"]
        mean_size = (
            2
            * pt.sqrt(nu / np.float64(np.pi))
            * pt.exp(pt.gammaln((nu + 1) / 2) - pt.gammaln(nu / 2))
            / (nu - 1)
        )
        return 2 * pt.sinh(values["skew"]) * mean_size

    def log_density(self, values: Values, e: Any) -> Any:
        skew = values["skew"]
        return super().log_density(values, e * pt.exp(pt.where(e < 0, skew, -skew))) - pt.log(pt.cosh(skew))

    def log_tail(self, values: Values, e: Any, sides: np.ndarray) -> Any:
        skew, own_side = values["skew"], pt.where(e < 0, -1.0, 1.0)
        outward = super().log_tail(values, e * pt.exp(-own_side * skew), own_side)
        outward += own_side * skew - pt.log(pt.cosh(skew))
        return pt.where(pt.eq(own_side, sides), outward, pt.log1mexp(outward))


_NOISES = {
    "normal": GaussianNoise(pm.Normal),
    "student_t": Noise(pm.StudentT, ("nu",)),
    "skew_t": TwoPiece(pm.StudentT, ("nu",)),
}


def noise_of(shape: Shape) -> Noise:
    if shape.name not in _NOISES:
        raise ValueError(f"The family {shape.name!r} has no PyMC form; fit it with Model.fit.")
    return _NOISES[shape.name]


def forward(target_map: TargetMap, values: Values, t: Any) -> tuple[Any, Any]:
    """Map the target t to z. Return z and the log Jacobian ln(dz/dt)."""
    offset, scale = np.float64(target_map.offset), np.float64(target_map.scale)
    if isinstance(target_map, Affine):
        return (t - offset) / scale, -np.log(scale)
    if isinstance(target_map, Log):
        return (pt.log(t) - offset) / scale, -pt.log(t * scale)
    if isinstance(target_map, Logit):
        above = pt.log(t - np.float64(target_map.lo))
        below = pt.log(np.float64(target_map.hi) - t)
        return (above - below - offset) / scale, np.log(
            (target_map.hi - target_map.lo) / scale
        ) - above - below
    assert isinstance(target_map, Power)
    inside = pt.clip(t, np.float64(target_map.lo), np.float64(target_map.hi))
    bent, log_slope = _bend(target_map, values["exponent"], inside)
    return (bent + (t - inside) * pt.exp(log_slope)) / scale, log_slope - np.log(scale)


def inverse(target_map: TargetMap, values: Values, z: Any) -> Any:
    offset, scale = target_map.offset, target_map.scale
    if isinstance(target_map, Logit):
        return target_map.lo + (target_map.hi - target_map.lo) * pt.sigmoid(offset + scale * z)
    if not isinstance(target_map, Power):
        return pt.exp(offset + scale * z) if isinstance(target_map, Log) else offset + scale * z
    exponent, bent = values["exponent"], scale * z
    ends, log_slopes = _bend(target_map, exponent, pt.as_tensor(np.array([target_map.lo, target_map.hi])))
    inside = pt.clip(bent, ends[0], ends[1])
    beyond = (bent - inside) * pt.exp(-pt.where(bent < ends[0], log_slopes[0], log_slopes[1]))
    if isinstance(target_map, BoxCox):
        return offset * pt.exp(_lowered(inside / offset, exponent)) + beyond
    side = pt.sign(inside)
    return offset + side * scale * pt.expm1(_lowered(abs(inside) / scale, 1 + side * (exponent - 1))) + beyond


def _bend(target_map: Power, exponent: Any, t: Any) -> tuple[Any, Any]:
    offset, scale = target_map.offset, target_map.scale
    if isinstance(target_map, BoxCox):
        log = pt.log(t / offset)
        return offset * _raised(log, exponent), (exponent - 1) * log
    side, log = pt.sign(t - offset), pt.log1p(abs(t - offset) / scale)
    return side * scale * _raised(log, 1 + side * (exponent - 1)), side * (exponent - 1) * log


def _raised(log: Any, power: Any) -> Any:
    return pt.expm1(_not_zero(power) * log) / _not_zero(power)


def _lowered(raised: Any, power: Any) -> Any:
    return pt.log1p(_not_zero(power) * raised) / _not_zero(power)


def _not_zero(power: Any) -> Any:
    return pt.where(pt.eq(power, 0), 1e-30, power)
