"""Noise that carries over from one row of a series to the next.

The standardised residuals e = (z − y)√β of two rows have the correlation r = ρ^gap. With ′ for the row
before,

    e − μ = r (e′ − μ) + √(1 − r²) (ξ − μ)

where the innovation ξ has the noise's shape, and μ is that shape's mean. Without μ, skewed innovations would
pile up, and the noise's mean would depend on the gaps. So given the rows before it, a row has that shape
about

    y + k (z′ − y′) − μ c / √β̃,   where k = r √(β′/β),   β̃ = β / (1 − r²)   and   c = 1 − √((1 − r)/(1 + r))

Gaps are in units of the median gap. The first row of a series stands for its own past, at an infinite gap.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesnoise.inference.reals import Reals

from .parameter import Parameter

if TYPE_CHECKING:
    from .law import Law

# On the logit, this prior leaves room near 1. A short series can't tell a high ρ from a higher one, and a
# prior that is flat in ρ would then leave the mean's intervals far too narrow.
RHO = Parameter("rho", "correlation of the noise at the median gap", (0.0, 4.0), least=0.0, bounded=True)
STARTING_RHO = 0.5
_LOG_RATIO_LIMIT = 100.0  # keeps k finite
_TINY = 1e-150  # stands in for a ρ of exactly 0, whose log is needed


def correlation(rho: Reals, gap: np.ndarray) -> np.ndarray:
    """Return ρ^gap. A negative ρ changes its sign with each whole step."""
    is_odd = np.round(np.nan_to_num(gap, posinf=0)) % 2 == 1
    return np.exp(_log_size(rho, gap)) * np.where(is_odd & (rho < 0), -1, 1)


def rho_slopes(rho: float, least: float, gap: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and second derivatives of ρ^gap in ρ's entry of θ."""
    r = correlation(rho, gap)
    steps = np.nan_to_num(gap, posinf=0)
    share = (rho - least) / (1 - least)
    relative = (1 - rho) * share / (rho or _TINY)  # the slope of ln ρ
    return steps * r * relative, steps * r * relative * ((steps - 1) * relative + 1 - 2 * share)


def _log_size(rho: Reals, gap: np.ndarray) -> np.ndarray:
    return gap * np.log(np.maximum(np.abs(rho), _TINY))


def _fresh_share(rho: Reals, gap: np.ndarray) -> np.ndarray:
    """Return 1 − r², the share of a row's variance that the row before it leaves."""
    return -np.expm1(2 * _log_size(rho, gap))


class Carry(NamedTuple):
    """What each row takes over from the row before it."""

    correlation: np.ndarray  # r
    ratio: np.ndarray  # √(β′/β)
    gain: np.ndarray  # in log precision

    @classmethod
    def of(cls, rho: Reals, gap: np.ndarray, eta: np.ndarray, earlier_eta: np.ndarray) -> "Carry":
        ratio = np.exp(np.minimum((earlier_eta - eta) / 2, _LOG_RATIO_LIMIT))
        return cls(correlation(rho, gap), ratio, -np.log(_fresh_share(rho, gap)))

    @property
    def share(self) -> np.ndarray:
        """The share k = r √(β′/β) of the earlier row's residual that carries over."""
        return self.correlation * self.ratio

    @property
    def centring(self) -> np.ndarray:
        """The share c = 1 − √((1 − r)/(1 + r)) of the shape's mean that is taken from the row's location."""
        return 1 - (1 - self.correlation) * np.exp(self.gain / 2)


class Earlier(NamedTuple):
    """What the likelihood of some rows needs of the rows before them."""

    target: np.ndarray  # in its own units
    carry: Carry


class Past(NamedTuple):
    """For each of some rows, the one before it in its series."""

    phi: Any
    psi: Any
    target: np.ndarray  # in its own units
    gap: np.ndarray
    position: np.ndarray  # among all the training rows

    def condition(
        self,
        y: np.ndarray,
        eta: np.ndarray,
        w: np.ndarray,
        u: np.ndarray,
        law: "Law",
        added: Any = (0.0, 0.0),
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the later rows' location and log precision given these earlier rows, and k.

        All three have draws on the last axis. `added` adds to the y and to the η of these earlier rows.
        """
        carry = Carry.of(law.rho, self.gap[:, None], eta, self.psi @ u + added[1])
        residual = law.target_map.forward(self.target[:, None])[0] - self.phi @ w - added[0]
        eta = eta + carry.gain
        centring = law.shape.mean * carry.centring * np.exp(-eta / 2) if np.any(law.shape.mean) else 0.0
        return y + carry.share * residual - centring, eta, carry.share


class Links(NamedTuple):
    """How new rows follow each other, where no training row lies between them."""

    steps: list[np.ndarray]  # the second row of every path, then the third, and so on
    before: np.ndarray  # the row that each follows
    gap: np.ndarray  # its gap from that row
    horizon: np.ndarray  # its gap from the training rows


def joined(noise: np.ndarray, law: "Law", links: Links) -> np.ndarray:
    """Turn independent innovations, (draws, rows), into paths. Each row keeps their mean and variance.

    Given the same training row, two new rows have the correlation r √(v′/v), where v is a row's 1 − r² to it.
    """
    paths = noise - law.shape.mean
    for rows in links.steps:
        earlier = links.before[rows]
        of_earlier, own = (_fresh_share(law.rho, links.horizon[each]) for each in (earlier, rows))
        r = np.clip(correlation(law.rho, links.gap[rows]) * np.sqrt(of_earlier / own), -1, 1)
        paths[:, rows] = r * paths[:, earlier] + np.sqrt(1 - r * r) * paths[:, rows]
    return paths + law.shape.mean
