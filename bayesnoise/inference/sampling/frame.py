"""Coordinates for the samplers: coefficients = centre + basis @ v, with v near standard normal at the mode.

Basis columns are strongly correlated, and where the noise collapses their precision spans twelve orders of
magnitude. In these coordinates neither matters.
"""

from typing import NamedTuple

import numpy as np

from bayesnoise.inference.mode.optimise import Mode
from bayesnoise.inference.problem import Linked, Prior

MAX_CELLS = 60_000_000  # rows × (M + K) that a sampler will hold in memory


class Frame(NamedTuple):
    """One side of the model. Its prior is Gaussian on `prior_rows.T @ v + prior_offset`."""

    centre: np.ndarray
    basis: np.ndarray
    rows: np.ndarray  # (coordinates, N): the side's matrix times the basis, transposed
    at_centre: np.ndarray  # (N,): the side's matrix times the centre
    prior_rows: np.ndarray
    prior_offset: np.ndarray
    fixed_precision: np.ndarray
    group: np.ndarray
    hyper: np.ndarray
    linked: np.ndarray  # a row for each `Linked`: its entry's row of the basis, its centre, its five numbers

    @classmethod
    def of(cls, matrix: np.ndarray, prior: Prior, centre: np.ndarray, basis: np.ndarray) -> "Frame":
        """The entries of `centre` beyond the matrix's width are θ, which no row multiplies."""
        width = matrix.shape[1]
        linked = [(*basis[each.position], centre[each.position], *each[1:]) for each in prior.linked]
        arrays = (
            centre,
            basis,
            basis[:width].T @ matrix.T,
            matrix @ centre[:width],
            prior.rooted(basis).T,
            prior.rooted(centre - prior.mean),
            prior.fixed_precision,
            prior.group,
            prior.hyper,
            np.reshape(linked, (len(linked), len(centre) + len(Linked._fields))),
        )
        return cls(*(np.require(each, requirements=["C", "W"]) for each in arrays))  # one type to compile

    def coefficients(self, v: np.ndarray) -> np.ndarray:
        return self.centre + v @ self.basis.T


def noise_reference(mode: Mode, curvature: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gram and moment, in v, of a Gaussian that stands in for the likelihood of u."""
    return basis.T @ curvature @ basis, -mode.point.sums.gradient @ basis
