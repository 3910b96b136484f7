"""A program written against release 8d8d950 still runs, and gives the numbers that it gave then."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_less
from release_program import EXACT, NUMBERS, SAMPLED, run

PINNED = json.loads(NUMBERS.read_text(encoding="utf-8"))
CONVERGED = 1e-5  # how closely the optimisers settle
ERRORS = 5  # Monte Carlo errors, since over 100 numbers are checked, each with an error known from 30 runs
# Leave-one-out of a Laplace fit draws under a seed of its own, so the runs show no spread. Gibbs's stands in.
UNSEEN_SD = {"laplace: worst residual": 0.008, "laplace: left out": 0.0008}


def pinned(part):
    prefix = f"{part.__name__}: "
    return {name.removeprefix(prefix): value for name, value in PINNED.items() if name.startswith(prefix)}


@pytest.mark.parametrize("part", EXACT)
def test_exact_numbers_are_those_of_the_release(part):
    found, expected = run(part), pinned(part)
    assert list(found) == list(expected)
    for name, value in expected.items():
        assert_allclose(found[name], value, rtol=CONVERGED, atol=CONVERGED, err_msg=name)


@pytest.mark.parametrize("part", SAMPLED)
def test_sampled_numbers_are_those_of_the_release_to_monte_carlo_error(part):
    found, expected = run(part, 0), pinned(part)
    assert list(found) == list(expected)
    for name, (mean, sd) in expected.items():
        allowed = ERRORS * np.array(UNSEEN_SD.get(name, sd)) + CONVERGED
        assert_array_less(np.abs(found[name] - mean), allowed, err_msg=name)
