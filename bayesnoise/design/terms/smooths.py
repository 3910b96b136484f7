"""Smoothness penalties, whitened into columns so that one Gaussian prior a block does the penalising."""

import itertools
from typing import NamedTuple

import numpy as np

from bayesnoise.design.data.distribution import Distribution

from .bases import Axis, Cycle, Spline, Surface


class WhitenedBasis(NamedTuple):
    """The matrices that whiten a smooth: its columns are the raw rows @ `line`, and @ `wiggles`.

    Over the training rows those columns average zero, and for each matrix their mean squares sum to 1 (only
    roughly, on a cycle).
    """

    line: np.ndarray | None  # (k, 1)
    wiggles: np.ndarray  # (k, k − 2), or (k, k − 1) on a circle
    line_scale: float = 1.0  # the line column's standard deviation before it was scaled, on the axis


def spline_over(axis: Axis, found: Distribution, k: int, *, extend: bool) -> Spline:
    """Return k B-splines, with knots halfway between even spacing and the distinct values' quantiles."""
    even = np.linspace(0, 1, k - 2)[1:-1]
    inner = (even + axis(found.distinct_quantile(even))) / 2
    return Spline(axis, np.concatenate([np.zeros(4), inner, np.ones(4)]), extend)


def whiten_spline(spline: Spline, found: Distribution) -> WhitenedBasis:
    """Split a spline into a straight line and whitened wiggles.

    Under the penalty, the slope of the coefficients over their Greville points is a random walk.
    """
    knots, k = spline.knots, spline.width
    greville = (knots[1:-3] + knots[2:-2] + knots[3:-1]) / 3
    # A unit change of slope at a Greville point adds a hinge. Its variance is the length that it stands for.
    length = (greville[2:] - greville[:-2]) / 2
    hinges = np.maximum(greville[:, None] - greville[1:-1], 0) * np.sqrt(length)
    points, probability = found.grid
    basis = spline.at(points).dot(np.eye(k))
    gram = basis.T * probability @ basis
    line = greville - probability @ basis @ greville  # B-splines sum to 1, so this subtracts a constant
    line_scale = float(np.sqrt(line @ gram @ line))
    line = line[:, None] / line_scale
    hinges -= probability @ basis @ hinges + line @ (line.T @ gram @ hinges)
    return WhitenedBasis(line, _principal(hinges, gram), line_scale)


def whiten_cycle(cycle: Cycle, found: Distribution) -> WhitenedBasis:
    """Whiten a cycle by the eigenvectors of its second-difference penalty, which are sines and cosines."""
    k = cycle.width
    second_difference = np.roll(np.eye(k), 1, axis=0) - 2 * np.eye(k) + np.roll(np.eye(k), -1, axis=0)
    penalties, vectors = np.linalg.eigh(-second_difference)
    waves = vectors[:, 1:] / penalties[1:]
    waves /= np.sqrt(np.sum(waves**2) / k)
    points, probability = found.grid
    return WhitenedBasis(None, waves - probability @ cycle.at(points).dot(waves))


def _principal(columns: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """Rotate to columns that are uncorrelated over the rows, largest first. The prior stays the same."""
    variances, rotation = np.linalg.eigh(columns.T @ gram @ columns)
    rotated = columns @ rotation[:, ::-1]
    return rotated * np.where(rotated[0] < 0, -1, 1) / np.sqrt(variances.sum())


def surface_over(axes: tuple[Axis, ...], found: list[Distribution], k: int) -> tuple[Surface, np.ndarray]:
    """Return the interaction of several inputs as its k smoothest waves, and the prior sd of each.

    The sd falls with the squared frequency, as under a thin-plate penalty. Waves of equal frequency are
    kept or dropped together, so the order of the inputs does not matter.
    """
    orders = _lowest_orders(len(axes), k)
    means = np.array(
        [
            Surface.waves(axis(each.grid[0]), orders.max()) @ each.grid[1]
            for axis, each in zip(axes, found, strict=True)
        ]
    )
    means[:, 0] = 0
    sd = 1 / np.sum(orders**2, axis=1)
    return Surface(axes, orders, means), sd / np.linalg.norm(sd)


def _lowest_orders(inputs: int, k: int) -> np.ndarray:
    """Return the (waves, inputs) orders of a surface's smoothest waves.

    Whole shells of equal squared frequency are taken, from the lowest, while they fit in k (and at least
    one).
    """
    kept: list[tuple[int, ...]] = []
    for squared in itertools.count(2):
        shell = [order for order in _shell(inputs, squared) if np.count_nonzero(order) > 1]
        if kept and len(kept) + len(shell) > k:
            break
        kept += shell
    return np.array(kept)


def _shell(inputs: int, squared: int) -> list[tuple[int, ...]]:
    if inputs == 0:
        return [()] if squared == 0 else []
    return [(i, *rest) for i in range(int(squared**0.5) + 1) for rest in _shell(inputs - 1, squared - i * i)]
