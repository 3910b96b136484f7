"""A plot that is held at one subject keeps what is fixed for that subject."""

import numpy as np
import pandas as pd

import bayesnoise as bn


def test_a_subject_is_drawn_in_its_own_arm():
    rng = np.random.default_rng(0)
    subject, day = np.repeat(np.arange(9), 6), np.tile(np.arange(6.0), 9)
    data = pd.DataFrame({"id": subject, "day": day, "arm": np.where(subject < 6, "control", "treated")})
    data["y"] = 100 * (data.arm == "treated") + day + rng.normal(size=9)[subject] + rng.normal(size=54)
    fit = bn.Model("y ~ day + arm + (1 | id)", "1").fit(data, "type2")
    curve = bn.plots.predictive(fit, x="day", at={"id": 8}).axes[0].lines[0]
    assert 95 < np.min(curve.get_ydata()) < 110
