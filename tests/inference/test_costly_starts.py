"""The starts that only large problems take lead to the mode that the plain search finds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesnoise as bn
from bayesnoise.inference.mode import crossed, optimise


def test_crossed_groups_end_where_a_cold_start_does(monkeypatch):
    rng = np.random.default_rng(0)
    g, h, x = rng.integers(60, size=700), rng.integers(45, size=700), rng.uniform(size=700)
    y = x + rng.normal(size=60)[g] + 0.5 * rng.normal(size=45)[h] + rng.normal(size=700)
    model, data = bn.Model("y ~ x + (1 | g) + (1 | h)", "x"), pd.DataFrame({"g": g, "h": h, "x": x, "y": y})
    cold, starts = model.fit(data, "type2").summary(), []
    monkeypatch.setattr(crossed, "_MANY_LEVELS", 10)
    monkeypatch.setattr(
        optimise, "crossed_start", lambda *given: starts.append(crossed.crossed_start(*given)) or starts[-1]
    )
    assert_allclose(model.fit(data, "type2").summary()["mean"], cold["mean"], rtol=1e-3, atol=1e-4)
    started = np.sort(np.exp(starts[0].w_log_sd[-2:]) * y.std())
    assert_allclose(started, np.sort(cold.loc[["mean.(1 | g).sd", "mean.(1 | h).sd"], "mean"]), rtol=0.1)


@pytest.mark.filterwarnings("ignore:Row 1 has", "ignore:The noise collapsed")
def test_a_wild_input_that_the_first_rows_lack_does_not_stall_the_search(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=800)
    data = pd.DataFrame({"x": x, "y": np.round(100 * (x + np.exp(-2 * x) * rng.standard_t(5, 800)))})
    data.loc[1, "x"] = 12.0
    model = bn.Model("y ~ x", "x", family="student_t")
    plain = model.fit(data, "type2")
    monkeypatch.setattr(optimise, "_SLOW_PASS", 5000)
    thinned = model.fit(data, "type2")
    assert thinned.converged
    new = {"x": [0.1, 0.5, 0.9]}
    assert_allclose(thinned.predict(new).interval(), plain.predict(new).interval(), atol=0.01 * data.y.std())
