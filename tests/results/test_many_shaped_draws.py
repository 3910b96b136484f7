"""Many rows under many draws take shortcuts, which must give what a few rows get without them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnoise as bn


@pytest.mark.parametrize(
    ("family", "transform"),
    [("student_t", None), ("skew_t", "log"), ("skew_t", "power"), ("normal", "power")],
)
def test_the_quantiles_of_many_rows_invert_the_cdf(family, transform):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=80)
    data = pd.DataFrame({"x": x, "y": np.exp(x + 0.3 * rng.standard_t(4, 80))})
    fit = bn.Model("y ~ x", family=family, transform=transform).fit(data, "gibbs")
    new = pd.DataFrame({"x": np.linspace(-0.5, 1.5, 3000)})
    many, few = fit.predict(new), fit.predict(new[::300])
    for q in (0.001, 0.05, 0.5, 0.95):
        assert_allclose(few.cdf(many.quantile(q)[::300]), q, rtol=1e-4)
    assert_allclose(many.mean[::300], few.mean, rtol=0.005)
