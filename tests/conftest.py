import os

os.environ.setdefault("MPLBACKEND", "Agg")

import numpy as np
import pandas as pd
import pytest

import bayesnoise as bn


@pytest.fixture
def wavy():
    """A sine wave whose noise sd grows from 0.1 to 0.5."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 200)
    return pd.DataFrame({"x": x, "y": np.sin(6 * x) + (0.1 + 0.4 * x) * rng.normal(size=200)})


@pytest.fixture
def grid():
    return pd.DataFrame({"x": np.linspace(0.05, 0.95, 19)})


@pytest.fixture
def mcycle():
    return bn.datasets.load("mcycle")
