"""Densities so far out that few draws, or none, reach them.

There the average over the draws falls off as its widest Gaussian does, and is too low by many nats. For
constant noise under a wide prior the posterior is near a Normal–Gamma, so one is fitted to each such row's
draws of y and β, and its predictive Student-t takes over. Any other such row is marked as rough.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesnoise.inference.rows.readings import Readings
from bayesnoise.inference.rows.shapes import StudentT

from .components import Components

_FEW, _ENOUGH = 5.0, 50.0  # effective draws: the fitted tail takes over between these
_FAR = 3.0  # scales of that Student-t
_LEAST_DRAWS = 200  # to fit it by
_MOST_FREEDOM = 1e7


class Estimate(NamedTuple):
    value: np.ndarray
    rough: np.ndarray  # True where too few draws reach the target


def beyond_the_draws(
    draws: Components, readings: Readings, shares: np.ndarray, value: np.ndarray, *, conjugate: bool
) -> Estimate:
    """Return the log densities, with any row that too few draws reach corrected or marked as rough.

    `value` is the log of the average of the draws' likelihoods, and `shares` are proportional to them.
    """
    with np.errstate(invalid="ignore"):
        effective = shares.sum(axis=1) ** 2 / np.einsum("ij,ij->i", shares, shares)
    rough = np.zeros(len(value), bool)
    rows = np.flatnonzero(effective < min(_ENOUGH, shares.shape[1] / 10))
    if not len(rows):
        return Estimate(value, rough)
    draws, readings = draws.take(rows), readings.take(rows)
    residuals = draws.standardised(readings.values)[0] * draws.scale
    beta = draws.scale**-2
    residual = np.average(residuals, axis=1, weights=beta)
    scale = np.sqrt((1 + np.mean(beta * (residuals - residual[:, None]) ** 2, axis=1)) / beta.mean(axis=1))
    far = np.abs(residual) > _FAR * scale
    if not (conjugate and draws.law.is_normal and shares.shape[1] >= _LEAST_DRAWS):
        rough[rows] = far & (effective[rows] < _FEW)
    else:
        tail = StudentT(1 + 2 / np.maximum(np.var(np.log(beta), axis=1, keepdims=True), 2 / _MOST_FREEDOM))
        location = draws.law.target_map.forward(readings.values[:, None])[0] - residual[:, None]
        fitted = Components(location, scale[:, None], replace(draws.law, shape=tail)).log_likelihood(readings)
        fitted = fitted.mean(axis=1)
        share = np.clip(np.log(_ENOUGH / effective[rows]) / np.log(_ENOUGH / _FEW), 0, 1)
        value[rows] += far * share * np.maximum(fitted - value[rows], 0)
    return Estimate(value, rough)
